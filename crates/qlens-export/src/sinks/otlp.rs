//! OTLP over HTTP, in protobuf: one log record for each of ours.

use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzEncoder;
use jiff::Timestamp;
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{
    AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList,
};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs, SeverityNumber};
use opentelemetry_proto::tonic::resource::v1::Resource;
use percent_encoding::percent_decode_str;
use prost::Message;
use qlens_model::Error;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Identity, Url};
use serde_json::Value;

use super::http::{self, Endpoint, variable};
use super::options::{self, Options};
use super::{Chunk, Dialect, WriteError};
use crate::JsonRecord;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SERVICE_NAME: &str = "service.name";

pub(super) struct Exporter {
    endpoint: Endpoint,
    dialect: Dialect,
    resource: Vec<KeyValue>,
    compresses: bool,
}

/// The name and value of one of the exporter's variables. The one for logs beats the general one.
fn setting(name: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_LOGS_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

/// A variable's `a=b,c=d`, percent-encoded.
fn pairs(name: &str, list: &str) -> Result<Vec<(String, String)>, Error> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    let pairs = entries.map(|entry| entry.split_once('=').map(|(key, value)| (decoded(key), decoded(value))));
    pairs.collect::<Option<_>>().ok_or_else(|| Error::Usage(format!("{name} takes KEY=VALUE,KEY=VALUE")))
}

fn logs_url(options: &mut Options) -> Result<Url, Error> {
    let base = options.text("otel_endpoint");
    if let (None, Some(whole)) = (&base, variable("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")) {
        return http::url(&whole);
    }
    let missing =
        || Error::Usage("the otel sink needs OTEL_EXPORTER_OTLP_ENDPOINT or -o otel_endpoint=URL".into());
    let mut url = http::url(&base.or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT")).ok_or_else(missing)?)?;
    url.set_path(&format!("{}/v1/logs", url.path().trim_end_matches('/')));
    Ok(url)
}

fn timeout(options: &mut Options, dialect: Dialect) -> Result<Duration, Error> {
    // The standard counts in milliseconds, but GCM reads the same variable as seconds.
    let unit_s = if dialect == Dialect::Gcm { 1.0 } else { 0.001 };
    match (options.seconds("otel_timeout")?, setting("TIMEOUT")) {
        (Some(timeout), _) => Ok(timeout),
        (None, Some((name, count))) => options::timeout(&name, &count, unit_s),
        (None, None) => Ok(DEFAULT_TIMEOUT),
    }
}

fn headers(compresses: bool) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    if let Some((name, list)) = setting("HEADERS") {
        for (key, value) in pairs(&name, &list)? {
            let key = HeaderName::try_from(key)
                .map_err(|_| Error::Usage(format!("{name} has a bad header name")))?;
            headers.insert(key, http::secret(&value)?);
        }
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
    if compresses {
        headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Ok(headers)
}

fn with_certificates(mut client: ClientBuilder) -> Result<ClientBuilder, Error> {
    let pem = |name| {
        let read = |(name, path): (String, String)| {
            std::fs::read(&path).map_err(|cause| Error::Usage(format!("{name}: {path}: {cause}")))
        };
        setting(name).map(read).transpose()
    };
    let bad = |what: &str| Error::Usage(format!("cannot read OTLP's {what} as PEM"));
    if let Some(roots) = pem("CERTIFICATE")? {
        let roots = Certificate::from_pem_bundle(&roots).ok().filter(|roots| !roots.is_empty());
        client = client.tls_certs_only(roots.ok_or_else(|| bad("certificate"))?);
    }
    let own: Vec<Vec<u8>> = [pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?].into_iter().flatten().collect();
    if !own.is_empty() {
        client = client
            .identity(Identity::from_pem(&own.join(&b'\n')).map_err(|_| bad("client certificate and key"))?);
    }
    Ok(client)
}

fn resource(options: &mut Options, dialect: Dialect) -> Result<JsonRecord, Error> {
    let given = options.map("log_resource_attributes")?;
    let mut resource = JsonRecord::new();
    if dialect == Dialect::Gcm {
        // GCM takes this too, though sprio sends no metrics.
        options.map("metric_resource_attributes")?;
        if let Some(given) = given {
            resource = given;
            resource.insert(SERVICE_NAME.into(), "gcm".into());
        }
        return Ok(resource);
    }
    let name = "OTEL_RESOURCE_ATTRIBUTES";
    let standard = pairs(name, &variable(name).unwrap_or_default())?;
    resource.insert(SERVICE_NAME.into(), "qlens".into());
    resource.extend(standard.into_iter().map(|(key, value)| (key, value.into())));
    resource.extend(variable("OTEL_SERVICE_NAME").map(|service| (SERVICE_NAME.into(), service.into())));
    resource.extend(given.unwrap_or_default());
    Ok(resource)
}

impl Exporter {
    pub(super) fn new(options: &mut Options, dialect: Dialect) -> Result<Self, Error> {
        // GCM speaks HTTP whatever this says.
        if let Some((name, protocol)) = setting("PROTOCOL")
            && protocol != "http/protobuf"
            && dialect == Dialect::Qlens
        {
            return Err(Error::Usage(format!("{name} is {protocol}, but qlens speaks only http/protobuf")));
        }
        let compresses = match setting("COMPRESSION") {
            Some((_, method)) if method == "gzip" => true,
            Some((name, method)) if method != "none" => {
                return Err(Error::Usage(format!("{name} takes gzip or none")));
            }
            _ => false,
        };
        let url = logs_url(options)?;
        let client = with_certificates(Client::builder().default_headers(headers(compresses)?))?;
        // The protocol allows a retry after these alone.
        let endpoint = Endpoint::new(url, client, timeout(options, dialect)?, |status| {
            matches!(status, 429 | 502..=504)
        })?;
        Ok(Self { endpoint, dialect, resource: attributes(&resource(options, dialect)?.into()), compresses })
    }

    pub(super) fn export(&self, chunk: &Chunk) -> Result<(), WriteError> {
        if chunk.records.is_empty() {
            return Ok(());
        }
        let mut body = self.request(chunk).encode_to_vec();
        if self.compresses {
            let plain = std::mem::take(&mut body);
            GzEncoder::new(&plain[..], Compression::fast())
                .read_to_end(&mut body)
                .expect("it is all in memory");
        }
        let reply = self.endpoint.post(body, chunk.len())?;
        let origin = self.endpoint.origin();
        // Sending them again could double them, so records that may be lost count as lost.
        let unconfirmed = |why| WriteError::Refused { records: chunk.len(), why };
        let reply = reply.map_err(|cause| {
            unconfirmed(format!("the reply of {origin} was cut short ({cause}), and may have rejected them"))
        })?;
        let partial = partial_success(&reply).ok_or_else(|| {
            unconfirmed(format!("the reply of {origin} is not OTLP, so they may not have arrived"))
        })?;
        match partial.rejected_log_records {
            ..=0 => Ok(()),
            rejected => Err(WriteError::Refused {
                records: rejected.unsigned_abs().min(chunk.len()),
                why: format!("{origin} rejected them: {}", partial.error_message),
            }),
        }
    }

    fn request(&self, chunk: &Chunk) -> ExportLogsServiceRequest {
        let nanoseconds = |instant: Timestamp| u64::try_from(instant.as_nanosecond()).unwrap_or(0);
        let now = nanoseconds(Timestamp::now());
        let (scope, time, round) = match self.dialect {
            Dialect::Qlens => ("qlens", nanoseconds(chunk.collected_at), None),
            Dialect::Gcm => ("gcm", now, Some(attribute("time", &chunk.collected_at.as_second().into()))),
        };
        let log_record = |record: &Value| LogRecord {
            time_unix_nano: time,
            observed_time_unix_nano: now,
            severity_number: SeverityNumber::Info.into(),
            severity_text: "INFO".into(),
            body: Some(typed(&"".into())),
            attributes: attributes(record).into_iter().chain(round.clone()).collect(),
            ..LogRecord::default()
        };
        let scope_logs = ScopeLogs {
            scope: Some(InstrumentationScope { name: scope.into(), ..InstrumentationScope::default() }),
            log_records: chunk.records.iter().map(log_record).collect(),
            ..ScopeLogs::default()
        };
        let resource_logs = ResourceLogs {
            resource: Some(Resource { attributes: self.resource.clone(), ..Resource::default() }),
            scope_logs: vec![scope_logs],
            ..ResourceLogs::default()
        };
        ExportLogsServiceRequest { resource_logs: vec![resource_logs] }
    }
}

/// `None` if the reply is not OTLP. Some receivers answer protobuf in JSON, where a count may be a string.
fn partial_success(reply: &[u8]) -> Option<ExportLogsPartialSuccess> {
    let Ok(json @ Value::Object(_)) = serde_json::from_slice(reply) else {
        return Some(ExportLogsServiceResponse::decode(reply).ok()?.partial_success.unwrap_or_default());
    };
    let field = |object: &Value, names: [&str; 2]| {
        names.iter().find_map(|name| object.get(name)).cloned().unwrap_or_default()
    };
    let partial = field(&json, ["partialSuccess", "partial_success"]);
    let rejected_log_records = match field(&partial, ["rejectedLogRecords", "rejected_log_records"]) {
        Value::Null => 0,
        Value::String(count) => count.parse().ok()?,
        count => count.as_i64()?,
    };
    let message = field(&partial, ["errorMessage", "error_message"]);
    Some(ExportLogsPartialSuccess {
        rejected_log_records,
        error_message: message.as_str().unwrap_or("no reason was given").into(),
    })
}

/// An object's fields, flat: nested names are joined by dots, and nulls are left out.
fn attributes(object: &Value) -> Vec<KeyValue> {
    let mut flat = Vec::new();
    for (name, value) in object.as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::Object(_) => flat.extend(
                attributes(value)
                    .into_iter()
                    .map(|inner| KeyValue { key: format!("{name}.{}", inner.key), ..inner }),
            ),
            _ => flat.push(attribute(name, value)),
        }
    }
    flat
}

fn attribute(name: &str, value: &Value) -> KeyValue {
    KeyValue { key: name.to_owned(), value: Some(typed(value)), ..KeyValue::default() }
}

fn typed(value: &Value) -> AnyValue {
    let value = match value {
        Value::Null => None,
        Value::Bool(truth) => Some(Typed::BoolValue(*truth)),
        Value::Number(number) => {
            number.as_i64().map(Typed::IntValue).or(number.as_f64().map(Typed::DoubleValue))
        }
        Value::String(text) => Some(Typed::StringValue(text.clone())),
        Value::Array(items) => {
            Some(Typed::ArrayValue(ArrayValue { values: items.iter().map(typed).collect() }))
        }
        Value::Object(_) => Some(Typed::KvlistValue(KeyValueList { values: attributes(value) })),
    };
    AnyValue { value }
}
