//! The API's OpenAPI description. The schemas are made from the types that the answers are written from.

use qlens_model::SiteChange;
use qlens_report::Answer;
use qlens_report::questions::{self, Question};
use qlens_sbatch::SHAPE_OPTIONS;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::webhook;
use crate::wire::{About, DEFAULT_LIMIT, LARGEST_LIMIT, Refusal, Sent};

const COMMON_PARAMETERS: [&str; 6] = ["source", "pool", "me", "offset", "limit", "fields"];

fn parameter(name: &str) -> Value {
    let (kind, description) = match name {
        "source" => ("string", "Names or kinds of sources, joined by commas".into()),
        "pool" => ("string", "Exact names of pools, joined by commas".into()),
        "me" => ("string", "Who asks, as NAME or KIND:NAME; repeatable. A filter, not a permission".into()),
        "offset" => ("integer", "Rows to skip. Pages of one reading have the same taken_at".into()),
        "limit" => {
            ("integer", format!("Rows in a page: by default {DEFAULT_LIMIT}, and at most {LARGEST_LIMIT}"))
        }
        "fields" => {
            ("string", "Keeps only these fields of each row, joined by commas; a.b is a field of a".into())
        }
        "match" => ("string", "A regular expression for pool names".into()),
        "user" => ("string", "Only these users' jobs; for a shape, whose limits apply".into()),
        "mine" => ("boolean", "Only the jobs of `me`".into()),
        "all" => ("boolean", "Also pools with no capacity and no jobs".into()),
        "job" => ("string", "An id, a form such as 111_7, a name or a URL".into()),
        "id" => (
            "string",
            "The `followed_as` of an earlier answer; repeatable. One that is not listed is no error".into(),
        ),
        "since" => ("string", "A span such as 7d (the default), a date, an instant or `all`".into()),
        "until" => ("string", "The period's end, in the same forms; by default the present".into()),
        "size" => ("integer", "Only jobs of exactly so many GPUs".into()),
        "never" => ("boolean", "Only jobs that will never start".into()),
        "add-nodes" => {
            ("string", "NODE:N, for N more like it; a simulation takes a list of counts. Repeatable".into())
        }
        "remove-nodes" => ("string", "A host list to drain. Repeatable".into()),
        "add-runners" => ("string", "POOL:N; a simulation takes a list of counts. Repeatable".into()),
        "apply" => ("string", "Kueue's objects, as YAML or JSON. Repeatable".into()),
        "set" => ("string", "KEY=VALUE, as for `--set`. Repeatable".into()),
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

fn response(description: &str, schema: &Schema) -> Value {
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}

/// A question's path, with what it takes and gives. `own` are its parameters besides the common ones.
fn route<A: Answer>(
    types: &mut SchemaGenerator,
    question: &Question<A>,
    summary: &str,
    own: &[&str],
) -> (String, Value) {
    let takes_shape = question.name == questions::FIT.name;
    let shape = SHAPE_OPTIONS.iter().filter(|_| takes_shape).map(|option| option.long);
    let changes = SiteChange::FLAGS.into_iter().filter(|_| question.takes_changes());
    let parameters: Vec<Value> =
        own.iter().copied().chain(shape).chain(changes).chain(COMMON_PARAMETERS).map(parameter).collect();
    let refusal = types.subschema_for::<Refusal>();
    let mut get = json!({"operationId": question.name, "summary": summary, "parameters": parameters, "responses": {
        "200": response("The answer. A source may have failed, or be stale", &types.subschema_for::<Sent<A>>()),
        "400": response("A parameter is wrong", &refusal),
        "401": response("The caller is not known, or is refused", &refusal),
        "404": response("There is no such job, or no source has what is asked about", &refusal),
        "503": response("No source could be read, or the server is too busy", &refusal),
    }});
    let mut path = json!({"get": get});
    if takes_shape {
        get["operationId"] = "fitDocument".into();
        get["requestBody"] = json!({"description": "A batch script or a manifest", "content": {"text/plain": {"schema": {"type": "string"}}}});
        path["post"] = get;
    }
    (format!("/api/v1/{}", question.name), path)
}

/// A later release may add a value to any enum, so each takes any other string too.
fn open_enum(schema: &mut Schema) {
    let values = match schema.remove("enum") {
        Some(names) => json!([{"type": schema.remove("type"), "enum": names}]),
        // schemars gives each documented variant a schema of its own.
        None => schema.remove("oneOf").or_else(|| schema.remove("anyOf")).unwrap_or_default(),
    };
    let Value::Array(mut values) = values else { return };
    values.push(json!({"type": "string", "description": "A value of a later release.", "x-later": true}));
    schema.insert("anyOf".into(), values.into());
}

/// Doc comments speak of Rust's values.
fn in_json_terms(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace("`None`", "`null`").replace('\n', " ");
    }
}

pub(crate) fn document() -> Value {
    let types = &mut SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .with_transform(open_enum)
        .with_transform(RecursiveTransform(in_json_terms))
        .into_generator();
    let about = response("This server's own sources", &types.subschema_for::<About>());
    let plain = |summary| json!({"get": {"summary": summary, "responses": {"200": {"description": "Plain text"}, "default": {"description": "Not so"}}}});
    #[rustfmt::skip]
    let paths = Map::from_iter([
        route(types, &questions::OVERVIEW, "One person's jobs, and the pools", &["user"]),
        route(types, &questions::STATUS, "Each pool's capacity, demand and diagnosis", &["match", "all"]),
        route(types, &questions::QUEUE, "Waiting jobs in order", &["match", "user", "mine", "search", "sort", "never"]),
        route(types, &questions::RUNNING, "Running jobs", &["match", "user", "mine", "search"]),
        route(types, &questions::NODES, "Nodes or runners", &["match"]),
        route(types, &questions::SHAPES, "The table of all shapes", &["user"]),
        route(types, &questions::FIT, "Where a shape would start, best first", &["user"]),
        route(types, &questions::WHY, "The explanation for one job, by default the asker's next", &["job"]),
        route(types, &questions::WORK, "One person's work, a row for each piece", &["user"]),
        route(types, &questions::RUNS, "The pull requests and CI runs that have a job in a queue", &["match", "user", "mine", "search"]),
        route(types, &questions::PROGRESS, "Each task of some jobs, or of one person's", &["job", "id", "user"]),
        route(types, &questions::LIMITS, "The limits that bind one person", &["user"]),
        route(types, &questions::PRIORITY, "The factors of each priority, or of one job's", &["job", "user", "mine"]),
        route(types, &questions::SHARES, "The fair-share tree", &["user", "mine"]),
        route(types, &questions::WAITS, "Past waits", &["match", "user", "mine", "since", "until", "size", "by", "timezone"]),
        route(types, &questions::USAGE, "What was used in a period", &["match", "user", "mine", "since", "until", "by", "timezone"]),
        route(types, &questions::SIMULATE, "The past played again, as the site is and with changes", &["match", "user", "mine", "since", "until", "by", "timezone"]),
        route(types, &questions::TRENDS, "Each pool's use and queue over time", &["match", "since", "until", "timezone"]),
        route(types, &questions::SHARE_TRENDS, "The usage of one share's children over time", &["parent", "since", "until", "timezone"]),
        ("/api/v1/about".into(), json!({"get": {"operationId": "about", "responses": {"200": about}}})),
        (webhook::ROUTE.into(), json!({"post": {
            "summary": "Takes GitHub's workflow_job and workflow_run events; needs their signature, and no token",
            "responses": {"200": {"description": "Taken, or ignored"}, "400": {"description": "It cannot be read"}, "401": {"description": "The signature is missing or wrong"}},
        }})),
        ("/healthz".into(), plain("Whether the server runs; needs no token")),
        ("/readyz".into(), plain("Whether every source has been tried, and one has answered; needs no token")),
        ("/metrics".into(), plain("Metrics for Prometheus")),
    ]);
    let description = "Unknown is null, and fields that end in _s are seconds. Rows hold further fields of their scheduler's own.";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "qlens", "version": "1", "description": description},
        "security": [{"token": []}, {}],
        "paths": paths,
        "components": {"schemas": types.take_definitions(true), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}
