//! The snapshot folder: a capture's replies as files, beside `manifest.json`.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::stream::{self, Skipped};
use crate::{Body, Capture, Error, Origin, Reply};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    format: u32,
    #[serde(rename = "replies")]
    _replies: Option<Skipped>,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    kind: String,
    name: String,
    taken_at: Timestamp,
    #[serde(default)]
    user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(default)]
    timezone: Option<String>,
    /// The replies were someone's saved files, which may have been filtered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    saved_files: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    demo: bool,
    #[serde(deserialize_with = "entries")]
    replies: Vec<StoredReply>,
}

fn entries<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<StoredReply>, D::Error> {
    Ok(Vec::deserialize(deserializer)?.into_iter().map(|stream::Bounded(entry)| entry).collect())
}

#[derive(Serialize, Deserialize)]
struct StoredReply {
    file: String,
    #[serde(default)]
    request: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<i32>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    stderr: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
}

impl Capture {
    pub const MANIFEST: &str = "manifest.json";

    /// Opens a snapshot folder. A reply whose file is gone is left out, as if never asked for.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let shown = folder.join(Self::MANIFEST).display().to_string();
        let root = folder.canonicalize().map_err(|cause| Error::unreadable(folder.display(), cause))?;
        let body_of = |file: &str| {
            let outside = || Error::unreadable(&shown, format!("{file:?} is not a file inside the folder"));
            // By its name first, or the error would tell which files exist elsewhere.
            if !Path::new(file)
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                return Err(outside());
            }
            match root.join(file).canonicalize() {
                Ok(path) if path.starts_with(&root) && path.is_file() => Ok(Some(Body::File(path))),
                Ok(_) => Err(outside()),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                Err(cause) => Err(Error::unreadable(folder.join(file).display(), cause)),
            }
        };
        let manifest = body_of(Self::MANIFEST)?.ok_or_else(|| Error::unreadable(&shown, "it is missing"))?;
        let mut capture = Self::from_manifest(&Reply::new(&shown, Vec::new(), manifest), body_of)?;
        // Or a small folder could stand for any amount.
        let mut named = HashSet::new();
        let is_repeated =
            |reply: &&Reply| matches!(&reply.body, Body::File(path) if !named.insert(path.clone()));
        if let Some(reply) = capture.replies.iter().find(is_repeated) {
            return Err(Error::unreadable(shown, format!("it names {:?} twice", reply.file)));
        }
        for reply in &mut capture.replies {
            reply.file = folder.join(&reply.file).display().to_string();
        }
        Ok(capture)
    }

    /// Reads a manifest whose files `body_of` supplies, as for a snapshot built into the binary.
    pub fn from_manifest(
        manifest: &Reply,
        body_of: impl Fn(&str) -> Result<Option<Body>, Error>,
    ) -> Result<Self, Error> {
        let Versioned { format, .. } = manifest.json()?;
        if format != FORMAT {
            return Err(manifest.unreadable(format!(
                "snapshot format {format} needs a newer qlens; this one reads {FORMAT}"
            )));
        }
        let stored: Manifest = manifest.json()?;
        let mut capture = Self::new(&stored.kind, &stored.name, stored.taken_at);
        capture.user = stored.user;
        capture.groups = stored.groups;
        capture.is_demo = stored.demo;
        capture.namespace = stored.namespace;
        if stored.saved_files {
            capture.origin = Origin::Files { dated: true };
        }
        if let Some(zone) = stored.timezone {
            capture.timezone = crate::zone::parse(&zone).map_err(|cause| manifest.unreadable(cause))?;
        }
        for StoredReply { file, request, status, stderr, headers } in stored.replies {
            if let Some(body) = body_of(&file)? {
                capture.replies.push(Reply { file, request, status, stderr, headers, body });
            }
        }
        Ok(capture)
    }

    /// Writes a snapshot folder. It never replaces a file, and writes the manifest last, so that
    /// a folder cut short is not taken for a snapshot.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut replies: Vec<StoredReply> = Vec::new();
        for (index, reply) in self.replies.iter().enumerate() {
            let name = reply.file.rsplit('/').next().unwrap_or_default().trim_end_matches(".gz");
            let mut file = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
            if file.starts_with('.') || file == Self::MANIFEST || folder.join(&file).exists() {
                file = format!("{index}-{file}");
            }
            io::copy(&mut reply.body.bytes()?, &mut File::create_new(folder.join(&file))?)?;
            let Reply { request, status, stderr, headers, .. } = reply.clone();
            replies.push(StoredReply { file, request, status, stderr, headers });
        }
        let manifest = Manifest {
            format: FORMAT,
            kind: self.kind.clone(),
            name: self.name.clone(),
            taken_at: self.taken_at,
            user: self.user.clone(),
            groups: self.groups.clone(),
            namespace: self.namespace.clone(),
            timezone: crate::zone::written(&self.timezone, self.taken_at),
            saved_files: self.origin != Origin::Requested,
            demo: self.is_demo,
            replies,
        };
        let text = serde_json::to_string_pretty(&manifest)? + "\n";
        io::Write::write_all(&mut File::create_new(folder.join(Self::MANIFEST))?, text.as_bytes())
    }
}

/// The capture of a snapshot folder that is built into the binary. The folder is relative to the calling file.
#[macro_export]
macro_rules! built_in_snapshot {
    ($folder:literal: $($file:literal),+) => {{
        let files = [$(($file, include_bytes!(concat!($folder, $file)).as_slice())),+];
        let manifest = include_bytes!(concat!($folder, "manifest.json")).as_slice();
        let body_of = |file: &str| Ok(files.iter().find(|(name, _)| *name == file).map(|(_, bytes)| (*bytes).into()));
        $crate::Capture::from_manifest(&$crate::Reply::new($crate::Capture::MANIFEST, Vec::new(), manifest), body_of)
            .expect("the built-in manifest is valid")
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_replays_and_bytes_are_kept() {
        let mut capture = Capture::new("slurm", "lab", Timestamp::UNIX_EPOCH);
        let mut reply = Reply::new("squeue.txt", vec!["squeue".into()], &b"\xe5"[..]);
        (reply.status, reply.stderr) = (Some(1), "timed out".into());
        capture.replies = vec![reply.clone(), reply];
        let folder = tempfile::tempdir().unwrap();
        capture.save(folder.path()).unwrap();

        let loaded = Capture::load(folder.path()).unwrap();
        assert_eq!(fs::read(folder.path().join("squeue.txt")).unwrap(), b"\xe5");
        assert_eq!(loaded.replies.len(), 2);
        assert!(!loaded.replies[1].succeeded());
        assert_eq!(loaded.replies[1].stderr, "timed out");
    }

    #[test]
    fn a_manifest_cannot_reach_outside_its_folder() {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("snapshot");
        fs::create_dir(&folder).unwrap();
        fs::write(outer.path().join("secret"), "x").unwrap();
        std::os::unix::fs::symlink("../secret", folder.join("link")).unwrap();
        for file in [
            "../secret",
            "../absent",
            "link",
            "/dev/zero",
            ".",
            outer.path().join("secret").to_str().unwrap(),
        ] {
            let manifest = serde_json::json!({"format": 1, "kind": "slurm", "name": "lab",
                "taken_at": "2026-01-01T00:00:00Z", "replies": [{"file": file}]});
            fs::write(folder.join("manifest.json"), manifest.to_string()).unwrap();
            let error = Capture::load(&folder).unwrap_err().to_string();
            assert!(error.contains("not a file inside the folder"), "{error}");
        }
    }
}
