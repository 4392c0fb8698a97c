//! A loopback receiver of records, and OTLP read back by its official message definitions.

#![allow(dead_code, reason = "each test target uses its own part")]

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Typed;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1::ResourceLogs;
use prost::Message;
use serde_json::Value;

pub(crate) struct Receiver {
    pub url: String,
    posts: mpsc::Receiver<Post>,
}

pub(crate) struct Post {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Receiver {
    pub(crate) fn accepting() -> Self {
        Self::answering(|_| (200, Vec::new()))
    }

    /// `answer` is given each request's number, from 0, and returns a status and a body.
    pub(crate) fn answering(answer: impl Fn(usize) -> (u16, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, posts) = mpsc::channel();
        thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                // A test that has ended, or a client that has given up, is no fault of the receiver's.
                let _ = sender.send(Post::read(BufReader::new(&stream)));
                let (status, body) = answer(number);
                let head = format!(
                    "HTTP/1.1 {status} Mock\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self { url, posts }
    }

    /// Those that have come since this was last asked.
    pub(crate) fn posts(&self) -> Vec<Post> {
        self.posts.try_iter().collect()
    }

    pub(crate) fn next_post(&self) -> Post {
        self.posts.recv_timeout(Duration::from_secs(60)).expect("a request should have come")
    }
}

impl Post {
    fn read(mut stream: impl BufRead) -> Self {
        let head: Vec<String> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let fields = head[1..].iter().map(|line| line.split_once(": ").unwrap());
        let headers: BTreeMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        if headers.get("content-encoding").is_some_and(|method| method == "gzip") {
            let zipped = std::mem::take(&mut body);
            flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut body).unwrap();
        }
        let path = head[0].strip_prefix("POST ").unwrap().split(' ').next().unwrap().to_owned();
        Self { path, headers, body }
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_slice(&self.body).unwrap()
    }

    pub(crate) fn logs(&self) -> ResourceLogs {
        assert_eq!(self.headers["content-type"], "application/x-protobuf");
        let [only] =
            ExportLogsServiceRequest::decode(&self.body[..]).unwrap().resource_logs.try_into().unwrap();
        only
    }

    pub(crate) fn resource(&self) -> Value {
        object(&self.logs().resource.unwrap().attributes)
    }

    /// The attributes of each log record.
    pub(crate) fn log_records(&self) -> Vec<Value> {
        self.logs().scope_logs[0].log_records.iter().map(|record| object(&record.attributes)).collect()
    }
}

fn object(attributes: &[KeyValue]) -> Value {
    attributes.iter().map(|pair| (pair.key.clone(), json(pair.value.as_ref().unwrap()))).collect()
}

/// JSON tells `1` from `1.0`, so comparing these compares types too.
pub(crate) fn json(value: &AnyValue) -> Value {
    match value.value.clone().unwrap() {
        Typed::StringValue(text) => text.into(),
        Typed::BoolValue(truth) => truth.into(),
        Typed::IntValue(number) => number.into(),
        Typed::DoubleValue(number) => number.into(),
        Typed::ArrayValue(array) => array.values.iter().map(json).collect(),
        Typed::KvlistValue(list) => object(&list.values),
        other => panic!("qlens sends no {other:?}"),
    }
}
