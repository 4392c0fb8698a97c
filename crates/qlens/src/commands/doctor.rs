//! Reads everything once, and lists what worked.

use anyhow::Result;
use jiff::Timestamp;
use qlens_model::{Capture, JobState, Needs, Note, NoteKind, Reply, Rules, Scenario, TimeLimits, words};
use qlens_report::questions::{self, Question};
use qlens_report::{Answer, Report, SourceState, Sourced};
use qlens_server::Unanswered;
use serde::Serialize;

use super::Invocation;
use crate::Outcome;
use crate::output::Page;
use crate::sources::Sources;

#[derive(Debug, Default, Serialize)]
struct Check {
    /// `ok`, `note` or `failed`.
    result: &'static str,
    text: String,
    /// For a source's note.
    kind: Option<NoteKind>,
}

impl Check {
    fn new(result: &'static str, text: impl ToString) -> Self {
        Self { result, text: text.to_string(), kind: None }
    }

    fn of_note(result: &'static str, note: &Note) -> Self {
        Self { kind: Some(note.kind), ..Self::new(result, &note.text) }
    }

    fn label(&self) -> &'static str {
        if self.kind == Some(NoteKind::LeftOut) { "left out" } else { self.result }
    }
}

pub(super) fn run(invocation: &Invocation) -> Result<Outcome> {
    let needs = Needs::present();
    let mut report = Report { taken_at: Timestamp::UNIX_EPOCH, sources: Vec::new(), rows: Vec::new() };
    for (input, (name, capture)) in invocation.sources.inputs.iter().zip(invocation.sources.capture(&needs)) {
        let mut checks: Vec<Check> = capture.iter().flat_map(replies).collect();
        let rules = capture.and_then(|capture| input.source.parse(&capture, &needs));
        match &rules {
            Ok(rules) => checks.extend(findings(&**rules, &needs)),
            Err(error) => checks.push(Check::new("failed", error)),
        }
        let taken_at = rules.as_ref().ok().map(|rules| rules.snapshot().taken_at);
        report.taken_at = report.taken_at.max(taken_at.unwrap_or_else(Timestamp::now));
        report.rows.extend(checks.into_iter().map(|row| Sourced { source: name.clone(), row }));
        report.sources.push(SourceState {
            name,
            kind: input.source.kind().into(),
            ok: rules.is_ok(),
            taken_at,
            notes: Vec::new(),
            ..SourceState::default()
        });
    }
    if !invocation.sources.servers.is_empty() {
        ask_servers(invocation, &mut report);
    }
    invocation.printer.print(&report, &report.rows, || {
        let config = invocation
            .config
            .path
            .as_ref()
            .map_or("none, and none is needed".into(), |path| path.display().to_string());
        let mut page =
            Page::default().text(format!("qlens {}. Configuration: {config}.", env!("CARGO_PKG_VERSION")));
        for source in &report.sources {
            let checks = report.rows.iter().filter(|check| check.source == source.name);
            page = page
                .title(format!("{} ({})", source.name, source.kind))
                .items(checks.map(|check| (check.label(), &check.text)));
        }
        page
    })?;
    Ok(Outcome::of_sources(report.sources.len(), report.sources.iter().filter(|source| !source.ok).count()))
}

/// A server has done the reading, and tells how each of its sources stands.
fn ask_servers(invocation: &Invocation, report: &mut Report<Check>) {
    let status = sources_for(invocation, &questions::STATUS);
    // What qlens cannot model is noted only where it could change the answer.
    let others = [sources_for(invocation, &questions::OVERVIEW), sources_for(invocation, &questions::SHAPES)];
    let unreached = |Unanswered { error, .. }| SourceState::failed("server", "qlens", &error);
    for mut source in status.unwrap_or_else(|error| vec![unreached(error)]) {
        let same = others.iter().flatten().flatten().filter(|other| other.name == source.name);
        for note in same
            .flat_map(|other| &other.notes)
            .filter(|note| matches!(note.kind, NoteKind::LeftOut | NoteKind::General))
        {
            source.notes.extend((!source.notes.contains(note)).then(|| note.clone()));
        }
        source.ok &= !source.stale;
        let answered = source.ok.then(|| Check::new("ok", "The server has read it."));
        let notes = source
            .notes
            .drain(..)
            .map(|note| Check::of_note(if source.ok { "note" } else { "failed" }, &note));
        report.rows.extend(
            answered.into_iter().chain(notes).map(|row| Sourced { source: source.name.clone(), row }),
        );
        report.taken_at = report.taken_at.max(source.taken_at.unwrap_or_else(Timestamp::now));
        report.sources.push(source);
    }
}

fn sources_for<A: Answer>(
    invocation: &Invocation,
    question: &Question<A>,
) -> Result<Vec<SourceState>, Unanswered> {
    let Sources { servers, picked, .. } = &invocation.sources;
    let answer = qlens_server::ask(question, &invocation.terms(None), &[], servers, picked)?;
    Ok(answer.report().sources.clone())
}

fn replies(capture: &Capture) -> Vec<Check> {
    let (good, bad): (Vec<&Reply>, Vec<&Reply>) = capture.replies.iter().partition(|reply| reply.succeeded());
    let answered =
        format!("{} of {} answered.", good.len(), words::count(capture.replies.len() as u64, "request"));
    let failure = |reply: &&Reply| {
        let asked: Vec<&str> =
            reply.request.iter().map(String::as_str).filter(|word| word.len() < 80).collect();
        let said = reply.stderr.lines().last().map(|line| format!(": {line}")).unwrap_or_default();
        Check::new(
            "note",
            format!("`{}` gave status {}{said}", asked.join(" "), reply.status.unwrap_or_default()),
        )
    };
    let summary = Check::new(if bad.is_empty() { "ok" } else { "note" }, answered);
    std::iter::once(summary).chain(bad.iter().take(20).map(failure)).collect()
}

fn findings(rules: &dyn Rules, needs: &Needs) -> Vec<Check> {
    let (snapshot, plan) = (rules.snapshot(), rules.plan(Scenario::of(&TimeLimits)));
    let jobs = |is_counted: fn(JobState) -> bool| {
        snapshot.jobs.iter().filter(|job| is_counted(job.state)).map(|job| job.tasks).sum()
    };
    let mut seen = vec![words::count(snapshot.pools.len() as u64, "pool")];
    seen.extend(snapshot.nodes.as_ref().map(|nodes| words::count(nodes.len() as u64, "node")));
    if snapshot.visibility != qlens_model::Visibility::Nothing {
        seen.push(words::count(jobs(JobState::is_queued), "queued job"));
        seen.push(words::count(jobs(|state| state == JobState::Running), "running job"));
    }
    let me = match &snapshot.me {
        Some(me) => Check::new("ok", format!("Your jobs are those of {me}.")),
        None => Check::new("note", "It does not say who you are, so use --user NAME for your jobs."),
    };
    let of_plan = plan.leaves_out.iter().filter(|note| note.kind == NoteKind::General);
    let notes = snapshot.notes_on(needs).chain(of_plan).map(|note| Check::of_note("note", note));
    [Check::new("ok", format!("It shows {}.", words::list(&seen, 4))), me].into_iter().chain(notes).collect()
}
