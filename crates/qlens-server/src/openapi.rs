//! The API's OpenAPI description. A test holds real answers against it.

use qlens_sbatch::SHAPE_OPTIONS;
use serde_json::{Map, Value, json};

use crate::wire::{DEFAULT_LIMIT, LARGEST_LIMIT};

/// Each object's fields as `name:type`. `?` allows null, and `[x]` is a list. Rows hold further
/// fields of their scheduler's own.
#[rustfmt::skip]
const SCHEMAS: &[(&str, &str)] = &[
    ("Reason", "code:string text:string"),
    ("Forecast", "p10:instant p50:instant p90:instant samples:integer"),
    ("Ahead", "jobs:integer gpus:integer? pods:integer?"),
    ("Advice", "text:string command:string gain_s:integer? planned_start:instant? forecast:Forecast?"),
    ("Headroom", "cpus_per_gpu:integer? memory_mib_per_gpu:integer? memory_mib_per_cpu:integer?"),
    ("Source", "name:string kind:string ok:boolean stale:boolean origin:string own_jobs_only:boolean partial:boolean taken_at:instant? notes:[string]"),
    ("Page", "offset:integer total:integer next_offset:integer?"),
    ("Refusal", "error:string"),
    ("Status", "source:string pool:string unit:string total:integer? online:integer? busy:integer? free:integer? unusable:integer? running:integer? \
        waiting:integer? blocked:integer? stuck:integer? oldest_wait_s:integer? diagnosis:Reason parts:[object] overlaps:[string]"),
    ("Queued", "source:string pool:string id:string label:string name:string user:string? account:string? mine:boolean state:string \
        tasks:integer gpus:integer? pods:integer? request:string time_limit_s:integer? priority:integer? position:integer? \
        position_basis:string? line_length:integer? ahead:Ahead? waited_s:integer? reason:Reason? scheduler_start:instant? \
        planned_start:instant? start_condition:Reason? forecast:Forecast?"),
    ("Running", "source:string pool:string id:string label:string name:string user:string? account:string? mine:boolean gpus:integer? \
        pods:integer? request:string waited_s:integer? running_s:integer? ends_by:instant?"),
    ("Node", "source:string name:string pools:[string] state:string gpus:integer? gpus_used:integer? gpus_usable:integer?"),
    ("Shape", "source:string pool:string class:string unit:string size:integer exists:integer? free:integer? no_starve:Headroom \
        no_starve_now:Headroom select:string?"),
    ("Fit", "source:string pool:string exists:integer? free:integer? now:integer? nodes:object short:Reason? submit:string? \
        planned_start:instant? start_condition:Reason? forecast:Forecast?"),
    ("Explained", "obstacles:[Reason] advice:[Advice] ahead_by_user:[object] track_record:TrackRecord? plan_leaves_out:[string] \
        timeline:Timeline? started:instant? ended:instant? ends_by:instant?"),
    ("Priority", "source:string pool:string id:string user:string? account:string? position:integer? total:integer? factors:object"),
    ("Share", "source:string name:string kind:string parent:string? depth:integer weight:number? share:number? unbounded:boolean \
        dominant_resource:string?"),
    ("Waits", "source:string pool:string group:string? jobs:integer abandoned:integer p50_s:integer? p90_s:integer? max_s:integer? \
        waiting:integer oldest_waiting_s:integer? p50_with_waiting_s:integer? p90_with_waiting_s:integer? histogram:[object] \
        track_record:TrackRecord?"),
    ("TrackRecord", "samples:integer median_error_s:integer within_p90:number?"),
    ("Turn", "id:string label:string name:string user:string? request:string is_running:boolean starts:instant ends:instant?"),
    ("Timeline", "before:[Turn] earlier:integer own:Turn?"),
    ("PoolPoint", "at:instant total:number? busy:number? waiting:number?"),
    ("PoolTrend", "source:string pool:string unit:string step_s:integer points:[PoolPoint]"),
    ("SharePoint", "at:instant used:number"),
    ("ShareTrend", "source:string name:string parent:string? step_s:integer points:[SharePoint]"),
    ("Schedule", "name:string kind:string interval_s:integer? demo_user:string?"),
    ("Envelope", "taken_at:instant sources:[Source] page:Page"),
];

/// Each route's summary, the fields of its answer beside the envelope, and its own parameters.
#[rustfmt::skip]
const ROUTES: [(&str, &str, &str, &[&str]); 13] = [
    ("overview", "One person's jobs, and the pools", "rows:[Queued] running:[Running] pools:[Status]", &["user"]),
    ("status", "Each pool's capacity, demand and diagnosis", "rows:[Status]", &["match", "all"]),
    ("queue", "Waiting jobs in order", "rows:[Queued]", &["match", "user", "mine", "search", "sort"]),
    ("running", "Running jobs", "rows:[Running]", &["match", "user", "mine", "search"]),
    ("nodes", "Nodes or runners", "rows:[Node]", &["match"]),
    ("shapes", "The table of all shapes", "rows:[Shape]", &["user"]),
    ("fit", "Where a shape would start, best first", "rows:[Fit]", &["user"]),
    ("why", "The explanation for one job", "rows:[Queued&Explained]", &["job"]),
    ("priority", "The factors of each priority, or of one job's", "rows:[Priority]", &["job", "user", "mine"]),
    ("shares", "The fair-share tree", "rows:[Share]", &["user", "mine"]),
    ("waits", "Past waits", "rows:[Waits]", &["match", "user", "mine", "since", "by", "timezone"]),
    ("trends", "Each pool's use and queue over time", "rows:[PoolTrend]", &["match", "since", "timezone"]),
    ("share-trends", "The usage of one share's children over time", "rows:[ShareTrend]", &["parent", "since", "timezone"]),
];
const COMMON_PARAMETERS: [&str; 5] = ["source", "pool", "me", "offset", "limit"];

fn parameter(name: &str) -> Value {
    let (kind, description) = match name {
        "source" => ("string", "Names or kinds of sources, joined by commas".into()),
        "pool" => ("string", "Exact names of pools, joined by commas".into()),
        "me" => ("string", "Who asks, as NAME or KIND:NAME; repeatable. A filter, not a permission".into()),
        "offset" => ("integer", "Rows to skip. Pages of one reading have the same taken_at".into()),
        "limit" => {
            ("integer", format!("Rows in a page: by default {DEFAULT_LIMIT}, and at most {LARGEST_LIMIT}"))
        }
        "match" => ("string", "A regular expression for pool names".into()),
        "user" => ("string", "Only these users' jobs; for a shape, whose limits apply".into()),
        "mine" => ("boolean", "Only the jobs of `me`".into()),
        "all" => ("boolean", "Also pools with no capacity and no jobs".into()),
        "job" => ("string", "An id, a form such as 111_7, a name or a URL".into()),
        "since" => ("string", "A span such as 7d (the default), a date, an instant or `all`".into()),
        "by" => ("string", "pool, size, user, account, hour or day".into()),
        "parent" => ("string", "The name of a share; by default the roots are meant".into()),
        "search" => (
            "string",
            "Words that a job's id, name, pool, size, user, account or reason code must hold".into(),
        ),
        "sort" => ("string", "line (the default), or start for the soonest first".into()),
        "timezone" => ("string", "For dates and hours; by default UTC".into()),
        _ => (
            "string",
            SHAPE_OPTIONS
                .iter()
                .filter(|option| option.long == name)
                .map(|option| option.help)
                .collect::<String>(),
        ),
    };
    json!({"name": name, "in": "query", "description": description, "schema": {"type": kind}})
}

fn schema(kind: &str) -> Value {
    match (kind.strip_suffix('?'), kind.strip_prefix('['), kind.split_once('&')) {
        (Some(kind), ..) => json!({"anyOf": [schema(kind), {"type": "null"}]}),
        (_, Some(item), _) => json!({"type": "array", "items": schema(item.trim_end_matches(']'))}),
        (.., Some((one, other))) => json!({"allOf": [schema(one), schema(other)]}),
        _ if kind == "instant" => json!({"type": "string", "format": "date-time"}),
        _ if kind.starts_with(char::is_uppercase) => json!({"$ref": format!("#/components/schemas/{kind}")}),
        _ => json!({"type": kind}),
    }
}

fn object(fields: &str) -> Value {
    let fields = fields.split_whitespace().filter_map(|field| field.split_once(':'));
    let properties: Map<String, Value> = fields.map(|(name, kind)| (name.to_owned(), schema(kind))).collect();
    json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})
}

fn response(description: &str, schema: &Value) -> Value {
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}

pub(crate) fn document() -> Value {
    let mut paths = Map::new();
    for (name, summary, fields, own) in ROUTES {
        let shape = SHAPE_OPTIONS.iter().filter(|_| name == "fit").map(|option| option.long);
        let parameters: Vec<Value> =
            own.iter().copied().chain(shape).chain(COMMON_PARAMETERS).map(parameter).collect();
        let refusal = |description| response(description, &schema("Refusal"));
        let mut get = json!({"operationId": name, "summary": summary, "parameters": parameters, "responses": {
            "200": response("The answer. A source may have failed, or be stale", &json!({"allOf": [schema("Envelope"), object(fields)]})),
            "400": refusal("A parameter is wrong"),
            "401": refusal("The token is missing or wrong"),
            "404": refusal("There is no such job, or no source has what is asked about"),
            "503": refusal("No source could be read, or the server is too busy"),
        }});
        let mut path = json!({"get": get});
        if name == "fit" {
            get["operationId"] = "fitDocument".into();
            get["requestBody"] = json!({"description": "A batch script or a manifest", "content": {"text/plain": {"schema": schema("string")}}});
            path["post"] = get;
        }
        paths.insert(format!("/api/v1/{name}"), path);
    }
    let about = response(
        "This server's own sources. A recording has no interval",
        &object("version:string sources:[Schedule]"),
    );
    paths.insert(
        "/api/v1/about".into(),
        json!({"get": {"operationId": "about", "responses": {"200": about}}}),
    );
    let plain = |summary| json!({"get": {"summary": summary, "responses": {"200": {"description": "Plain text"}, "default": {"description": "Not so"}}}});
    paths.insert("/healthz".into(), plain("Whether the server runs; needs no token"));
    paths.insert(
        "/readyz".into(),
        plain("Whether every source has been tried, and one has answered; needs no token"),
    );
    paths.insert("/metrics".into(), plain("Metrics for Prometheus"));
    let schemas: Map<String, Value> =
        SCHEMAS.iter().map(|(name, fields)| ((*name).to_owned(), object(fields))).collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "qlens", "version": "1", "description": "Unknown is null, and fields that end in _s are seconds."},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}
