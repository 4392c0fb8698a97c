//! What `--from` names: snapshot folders, and loose files that are known by their content.

use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use qlens_model::{Body, Capture, Error, Origin, Reply};

use crate::cli::ReadingFlags;
use crate::schedulers::Scheduler;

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

/// A pipe can be read only once, so it is taken into memory; a file is streamed when needed.
pub(crate) fn body(path: &Path) -> Result<(String, Body), Error> {
    let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
    let body = match () {
        () if path == "-" => Body::read(io::stdin().lock()),
        () if path.is_file() => Ok(Body::File(path.to_owned())),
        () => fs::File::open(path).and_then(Body::read),
    };
    body.map(|body| (name.clone(), body)).map_err(|cause| Error::unreadable(name, cause))
}

fn recognized(path: &Path) -> Result<(&'static str, Reply), Error> {
    let (name, body) = body(path)?;
    let reply = Reply::new(name, Vec::new(), body);
    let head = reply.body.head().map_err(|cause| reply.unreadable(cause))?;
    let mut sources = Scheduler::all().into_iter().map(|scheduler| scheduler.source(None));
    match sources.find(|source| source.recognizes(&head)) {
        _ if path.ends_with(Capture::MANIFEST) => {
            Err(reply.unreadable("give the snapshot's folder, not its manifest"))
        }
        Some(source) => Ok((source.kind(), reply)),
        None if head.trim().is_empty() => {
            Err(reply.unreadable("it is empty; did the command that made it fail?"))
        }
        None => Err(reply.unreadable(
            "not a scheduler's reply that qlens knows. It reads JSON such as that of `squeue --json` or \
             `sinfo -N --json`, the text of `scontrol show`, `kubectl get -o json` or `-o yaml`, GitHub's lists \
             of runs, jobs and runners, and folders made by `qlens snapshot`",
        )),
    }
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
