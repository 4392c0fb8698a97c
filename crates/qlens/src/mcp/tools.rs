//! The tools, each as a command with the fields that answer it.

use qlens_model::{Error, words};
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

const USUAL_BYTES: usize = 4000;
/// The parameter that is no flag.
const JOB: &str = "job";

pub(super) struct Tool {
    pub name: &'static str,
    description: &'static str,
    pub command: Option<&'static str>,
    /// The list of the command's JSON that has the rows.
    pub list: &'static str,
    /// Each is the flag of its name.
    parameters: &'static [(&'static str, &'static str)],
    fields: &'static str,
}

const POOL: (&str, &str) = ("pool", "Only this partition, ClusterQueue or runner pool");
const USER: (&str, &str) = ("user", "A login name, namespace or GitHub login");

pub(super) const TOOLS: [Tool; 6] = [
    Tool {
        name: "my_work",
        description: "The user's jobs, arrays, chains and CI runs: which failed or need them, and when each starts and is done.",
        command: None,
        list: "work",
        parameters: &[USER],
        fields: "followed_as,name,state,position,planned_start,forecast.p50,ending,trouble.text,work.succeeded,\
                 work.failed,work.running,work.queued,work.planned_finish,work.forecast.p50",
    },
    Tool {
        name: "why",
        description: "Why one job waits, when it starts and is done, and what would help; or how it ended. \
                      planned_start holds if every job runs to its limit, and forecast is what is likely.",
        command: Some("why"),
        list: "rows",
        parameters: &[(JOB, "Its id, name or URL, or a pull request or branch; by default the user's next")],
        fields: "id,name,pool,state,position,ahead,reason,planned_start,start_condition,forecast,ending,exit_code,\
                 work.kind,work.succeeded,work.failed,work.running,work.queued,work.planned_finish,work.forecast,\
                 obstacles.text,advice.text,advice.command,advice.planned_start",
    },
    Tool {
        name: "fit",
        description: "Where a job of this size would start soonest, best first. now counts the copies that would start at once.",
        command: Some("fit"),
        list: "rows",
        parameters: &[
            ("gres", "GPUs for each node, as gpu:2 or gpu:a100:2"),
            ("nodes", "How many nodes"),
            ("cpus-per-task", "CPUs for each node"),
            ("mem", "Memory for each node, as 64G"),
            ("time", "The time limit, as 4:00:00"),
            ("account", "A Slurm account"),
            ("qos", "A Slurm QOS"),
            POOL,
        ],
        fields: "source,pool,now,free,exists,planned_start,forecast.p50,start_condition.text,short.text,command,left_out",
    },
    Tool {
        name: "status",
        description: "Each pool's size, what is free, how many jobs wait, and a diagnosis.",
        command: Some("status"),
        list: "rows",
        parameters: &[POOL],
        fields: "source,pool,unit,total,free,running,waiting,diagnosis.code",
    },
    Tool {
        name: "queue",
        description: "The waiting jobs, in the order that the scheduler tries them.",
        command: Some("queue"),
        list: "rows",
        parameters: &[POOL, USER],
        fields: "pool,position,label,name,user,request,reason.code,planned_start",
    },
    Tool {
        name: "limits",
        description: "The limits and budgets that bind the user, and how much of each is used.",
        command: Some("limits"),
        list: "rows",
        parameters: &[USER],
        fields: "scope,name,limit,resource,used,max,exhausted_at",
    },
];

pub(super) struct Call {
    /// What follows the command.
    pub words: Vec<String>,
    pub fields: Vec<String>,
    pub most_bytes: usize,
}

impl Tool {
    pub(super) fn described(&self) -> rmcp::model::Tool {
        let own = self
            .parameters
            .iter()
            .map(|(name, text)| (*name, json!({"type": "string", "description": text})));
        let common = [
            (
                "fields",
                json!({"type": "string", "description": "Other fields of each row, joined by commas; * for all"}),
            ),
            ("max_bytes", json!({"type": "integer", "description": format!("For more than {USUAL_BYTES}")})),
        ];
        let properties = Value::from_iter(own.chain(common));
        let schema =
            [("type", json!("object")), ("properties", properties), ("additionalProperties", json!(false))];
        let schema = JsonObject::from_iter(schema.map(|(name, value)| (name.into(), value)));
        rmcp::model::Tool::new(self.name, self.description, schema)
            .with_annotations(ToolAnnotations::new().read_only(true))
    }

    /// No value can become a flag: each is joined to its own, or stands after `--`.
    pub(super) fn call(&self, arguments: JsonObject) -> Result<Call, Error> {
        let list =
            |text: &str| text.split(',').map(str::trim).filter(|name| *name != "*").map(Into::into).collect();
        let mut call = Call { words: Vec::new(), fields: list(self.fields), most_bytes: USUAL_BYTES };
        let known = Vec::from_iter(self.parameters.iter().map(|(name, _)| *name));
        for (name, value) in arguments.into_iter().filter(|(_, value)| !value.is_null()) {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            match name.as_str() {
                "fields" => call.fields = list(&text),
                "max_bytes" => {
                    call.most_bytes =
                        text.parse().map_err(|_| Error::Usage("max_bytes is a whole number".into()))?;
                }
                name if !known.contains(&name) => {
                    return Err(Error::Usage(format!(
                        "{} takes {}, not {name:.40?}",
                        self.name,
                        words::list(&known, 9)
                    )));
                }
                JOB => call.words.extend(["--".into(), text]),
                _ => call.words.push(format!("--{name}={text}")),
            }
        }
        // With no shape at all, the command gives another table.
        if self.name == "fit" {
            call.words.insert(0, "--nodes=1".into());
        }
        Ok(call)
    }
}
