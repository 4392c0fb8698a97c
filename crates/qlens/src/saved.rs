//! What `--from` names: snapshot folders, and loose files that are known by their content.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use qlens_model::{Body, Capture, Error, Origin, Reply};

use crate::cli::ReadingFlags;
use crate::schedulers::SchedulerSettings;

/// One for each snapshot, and one for all the loose files of each scheduler.
pub(crate) fn captures(paths: &[PathBuf], flags: &ReadingFlags) -> Result<Vec<Capture>, Error> {
    let mut captures = Vec::new();
    let mut loose: Vec<Capture> = Vec::new();
    for path in paths {
        if path.is_dir() {
            captures.extend(snapshots(path)?);
            continue;
        }
        let (kind, reply) = recognized(path)?;
        if loose.iter().all(|capture| capture.kind != kind) {
            let mut capture = Capture::new(kind, kind, flags.now.unwrap_or_else(Timestamp::now));
            (capture.timezone, capture.origin) = (flags.zone(), Origin::Files { dated: flags.now.is_some() });
            loose.push(capture);
        }
        loose
            .iter_mut()
            .filter(|capture| capture.kind == kind)
            .for_each(|capture| capture.replies.push(reply.clone()));
    }
    captures.extend(loose);
    Ok(captures)
}

pub(crate) fn name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// A terminal would wait in silence.
pub(crate) fn stdin() -> io::StdinLock<'static> {
    if io::stdin().is_terminal() {
        crate::output::say("note", "Reading from the terminal. Paste the text, and end it with Ctrl-D.");
    }
    io::stdin().lock()
}

/// A pipe can be read only once, so it is taken into memory; a file is streamed when needed.
pub(crate) fn body(path: &Path) -> Result<(String, Body), Error> {
    let name = name(path);
    let body = match () {
        () if path == "-" => Body::read(stdin()),
        () if path.is_file() => Ok(Body::File(path.to_owned())),
        () => fs::File::open(path).and_then(Body::read),
    };
    body.map(|body| (name.clone(), body)).map_err(|cause| Error::unreadable(name, cause))
}

fn recognized(path: &Path) -> Result<(&'static str, Reply), Error> {
    let (name, body) = body(path)?;
    let reply = Reply::new(name, Vec::new(), body);
    let head = reply.body.head().map_err(|cause| reply.unreadable(cause))?;
    let mut sources = SchedulerSettings::all().into_iter().map(|scheduler| scheduler.source(None));
    match sources.find(|source| source.recognizes(&head)) {
        _ if path.ends_with(Capture::MANIFEST) => {
            Err(reply.unreadable("give the snapshot's folder, not its manifest"))
        }
        _ if head.trim_end().contains('\r') && !head.contains('\n') && !head.starts_with(['{', '[']) => {
            Err(reply.unreadable(
                "its lines end in a bare carriage return; save it with Unix or Windows line ends",
            ))
        }
        Some(source) => Ok((source.kind(), reply)),
        None => Err(reply.unreadable(why_unknown(&head))),
    }
}

fn is_known(head: &str) -> bool {
    SchedulerSettings::all().into_iter().any(|scheduler| scheduler.source(None).recognizes(head))
}

/// The likely mistake behind a file that no scheduler knows.
fn why_unknown(head: &str) -> String {
    const MOST_STRAY_LINES: usize = 20;
    let has_key = |keys: &[&str]| head.lines().any(|line| keys.iter().any(|key| line.starts_with(key)));
    let first = head.trim_start().lines().next().unwrap_or_default().to_lowercase();
    let mut rests = head.match_indices('\n').take(MOST_STRAY_LINES).map(|(at, _)| &head[at + 1..]);
    // A prompt can begin with a bracket too.
    let is_json = first.starts_with('{')
        || first.strip_prefix('[').is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
    let cause = if head.trim().is_empty() {
        "it is empty; did the command that made it fail?"
    } else if head.contains('\u{1b}') {
        "it holds a terminal's colour codes; save the command's output with > and no colours"
    } else if !is_json && let Some(index) = rests.position(is_known) {
        return format!("the reply begins at line {}; remove what stands before it, and after it", index + 2);
    } else if has_key(&["meta:", "jobs:", "nodes:", "sinfo:", "runners:", "workflow_runs:", "total_count:"]) {
        "it is YAML, which qlens reads only from kubectl; save it as JSON, as with `squeue --json`"
    } else if ["jobid", "partition", "nodelist", "account"].iter().any(|column| first.contains(column)) {
        "it is a table that qlens cannot read. Save `squeue --json` or `sinfo -N --json`; or `sacct -P` (with \
         JobID and State) or `sshare -P` as printed, with its header and its | between columns"
    } else {
        "not a scheduler's reply that qlens knows. It reads JSON such as that of `squeue --json` or \
         `sinfo -N --json`, the text of `scontrol show`, `kubectl get -o json` or `-o yaml`, GitHub's lists \
         of runs, jobs and runners, and folders made by `qlens snapshot`"
    };
    cause.to_owned()
}

fn snapshots(folder: &Path) -> Result<Vec<Capture>, Error> {
    let is_snapshot = |folder: &Path| folder.join(Capture::MANIFEST).is_file();
    if is_snapshot(folder) {
        return Ok(vec![Capture::load(folder)?]);
    }
    let entries = fs::read_dir(folder).map_err(|cause| Error::unreadable(folder.display(), cause))?;
    let mut inner: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| is_snapshot(path)).collect();
    inner.sort();
    if inner.is_empty() {
        return Err(Error::unreadable(
            folder.display(),
            "not a snapshot: it has no manifest.json. Give each saved file its own --from",
        ));
    }
    inner.iter().map(|folder| Capture::load(folder)).collect()
}
