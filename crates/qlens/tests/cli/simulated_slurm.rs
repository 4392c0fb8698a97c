//! A fake Slurm with accounting, whose commands tell of a list of jobs as they stood at any instant.

use jiff::Timestamp;

use crate::fake_slurm::{CONFIG, NOW, login_node};
use crate::support::Sandbox;

pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;
/// The instant that the simulation's times are counted from.
pub(crate) const T0: i64 = NOW.cast_signed();

/// Each job is a line of `NAME=VALUE` words, from which the columns that were asked for are printed.
const FIELDS: &str = r#"{ split("", f); for (i = 1; i <= NF; i++) { at = index($i, "="); f[substr($i, 1, at - 1)] = substr($i, at + 1) } }"#;
const SQUEUE: &str = r#"{ n = split(format, columns, ","); for (i = 1; i <= n; i++) { split(columns[i], c, ":"); printf "%s%s", ((c[1] in f) ? f[c[1]] : "N/A"), c[2] } print "" }"#;
const SACCT: &str = r#"f["Submit"] <= until && f["End"] >= since { n = split(format, c, ","); for (i = 1; i <= n; i++) printf "%s%s", f[c[i]], bar; print "" }"#;

/// A job's whole life. It is cancelled in the queue if it has no start.
#[derive(Clone, Copy)]
pub(crate) struct Life {
    pub id: i64,
    pub submit: i64,
    pub start: Option<i64>,
    pub end: i64,
}

impl Life {
    /// It waits a minute and runs for nine.
    pub(crate) fn short(id: i64, submit: i64) -> Self {
        Self { id, submit, start: Some(submit + 60), end: submit + 600 }
    }

    /// Every fourth job is a task of array 1000, and every fifth is preempted.
    fn fields_at(self, now: i64) -> String {
        let Self { id, submit, .. } = self;
        let (start, end) = (self.start.filter(|at| *at <= now), Some(self.end).filter(|at| *at <= now));
        let (state, exit) = match (start, end) {
            (None, None) => ("PENDING", "0:0"),
            (Some(_), None) => ("RUNNING", "0:0"),
            (None, Some(_)) => ("CANCELLED", "0:0"),
            _ if id % 5 == 0 => ("PREEMPTED", "0:15"),
            _ if id % 3 == 0 => ("FAILED", "2:0"),
            _ => ("COMPLETED", "0:0"),
        };
        let nodes = if start.is_some() { "n1" } else { "" };
        let [submit, start, end] = [Some(submit), start, end].map(|at| {
            at.map_or("Unknown".into(), |at| {
                Timestamp::from_second(at).unwrap().strftime("%FT%T").to_string()
            })
        });
        let array = if id % 4 == 0 { format!("ArrayJobID=1000 ArrayTaskID={id}") } else { String::new() };
        let (priority, tres) = (100 + id, "cpu=1,node=1,gres/gpu=1,gres/gpu:a100=1");
        format!(
            "JobID={id} JobIDRaw={id} {array} Name=train JobName=train UserName=ada User=ada Account=lab Partition=gpu \
             QOS=normal State={state} ExitCode={exit} Reason=None Priority={priority} PriorityLong={priority} \
             SubmitTime={submit} Submit={submit} EligibleTime={submit} Eligible={submit} StartTime={start} Start={start} \
             EndTime={end} End={end} TimeLimit=9-00:00:00 Timelimit=9-00:00:00 NumNodes=1 Exclusive=NO \
             tres-per-node=gres/gpu:a100:1 tres-alloc={tres} ReqTRES={tres} AllocTRES={tres} NodeList={nodes}\n"
        )
    }
}

pub(crate) struct SimulatedSlurm {
    pub sandbox: Sandbox,
    pub lives: Vec<Life>,
}

impl SimulatedSlurm {
    pub(crate) fn new(lives: impl IntoIterator<Item = Life>) -> Self {
        let sandbox = login_node(&[], &[]);
        let sacct = format!(
            r#"reply() {{ awk -v bar="${{6#*=}}" -v since="$8" -v until="${{10}}" -v format="${{12}}" '{FIELDS} "ArrayJobID" in f {{ f["JobID"] = "1000_" f["JobID"] }} {SACCT}' "$HOME/accounting"; }}"#
        );
        let replies = [
            ("sacct", sacct),
            ("squeue", format!(r#"reply() {{ awk -v format="$4" '{FIELDS} {SQUEUE}' "$HOME/queue"; }}"#)),
            ("scontrol", r#"reply() { words=$*; cat "$HOME/replies/${words#*show }"; }"#.to_owned()),
        ];
        for (command, reply) in replies {
            let run = r#"fault=$HOME/faults/${0##*/}.$(grep -c . "$0.calls")
                if [ -f "$fault" ]; then . "$fault"; else reply "$@"; fi"#;
            sandbox.fake(command, format!("{reply}\n{run}"));
        }
        sandbox.write(
            "replies/config",
            format!("{CONFIG}AccountingStorageType = accounting_storage/slurmdbd\n"),
        );
        let cluster = Self { sandbox, lives: lives.into_iter().collect() };
        cluster.at(T0);
        cluster
    }

    /// Puts the clock, the queue and accounting at `now`, with no fault to come.
    pub(crate) fn at(&self, now: i64) -> &Self {
        let _none_yet = std::fs::remove_dir_all(self.sandbox.path("faults"));
        for command in ["sacct", "squeue", "scontrol"] {
            self.sandbox.calls(command);
        }
        self.clock_at(now).queue_at(now).accounting_at(now)
    }

    pub(crate) fn clock_at(&self, now: i64) -> &Self {
        self.sandbox.fake("date", format!("echo {now}"));
        self
    }

    /// The controller forgets a job five minutes after its end.
    pub(crate) fn queue_at(&self, now: i64) -> &Self {
        self.list("queue", now, now - 300)
    }

    pub(crate) fn accounting_at(&self, now: i64) -> &Self {
        self.list("accounting", now, 0)
    }

    fn list(&self, file: &str, now: i64, ended_after: i64) -> &Self {
        let known = self.lives.iter().filter(|life| life.submit <= now && life.end > ended_after);
        self.sandbox.write(file, known.map(|life| life.fields_at(now)).collect::<String>());
        self
    }

    /// Runs `script` in place of the command's call of this number. In it, `reply "$@"` prints the right reply.
    pub(crate) fn fault(&self, command: &str, call: u32, script: &str) -> &Self {
        self.sandbox.write(&format!("faults/{command}.{call}"), script);
        self
    }

    pub(crate) fn sync(&self) -> crate::support::Run {
        self.sandbox.run("sync --since 6d --history history.db")
    }

    pub(crate) fn select(&self, query: &str) -> Vec<String> {
        select(&self.sandbox, query)
    }
}

/// Rows of the sandbox's `history.db`, with bars between their values.
pub(crate) fn select(sandbox: &Sandbox, query: &str) -> Vec<String> {
    use rusqlite::types::Value;
    let connection = rusqlite::Connection::open(sandbox.path("history.db")).unwrap();
    let mut query = connection.prepare(query).unwrap();
    let width = query.column_count();
    let text = |value| match value {
        Value::Null => String::new(),
        Value::Integer(number) => number.to_string(),
        Value::Text(text) => text,
        other => format!("{other:?}"),
    };
    let rows = query.query_map([], |row| {
        Ok(Vec::from_iter((0..width).map(|column| text(row.get_unwrap(column)))).join("|"))
    });
    rows.unwrap().map(Result::unwrap).collect()
}
