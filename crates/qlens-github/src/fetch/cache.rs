//! What one read leaves for the next: replies with their ETags, open runs, and a rate limit's end.
//!
//! Losing an entry costs a request and never an answer, so failures here are passed over.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

const EXTENSION: &str = "qlens-cache";
const KEPT_FOR: Duration = Duration::from_secs(14 * 86_400);

pub(super) struct Cache {
    folder: PathBuf,
    /// ETags, and what may be seen, differ from one token to the next. Only a hash of this is stored.
    identity: String,
}

impl Cache {
    /// Fails if nothing can be written in `folder`.
    pub(super) fn open(folder: &Path, identity: &str) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        NamedTempFile::new_in(folder)?;
        for entry in fs::read_dir(folder)?.flatten() {
            let age = entry.metadata().and_then(|data| data.modified()).ok().and_then(|at| at.elapsed().ok());
            if age > Some(KEPT_FOR)
                && entry.path().extension().is_some_and(|extension| extension == EXTENSION)
            {
                fs::remove_file(entry.path()).ok();
            }
        }
        Ok(Self { folder: folder.to_owned(), identity: identity.to_owned() })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.path(key).exists()
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(key)).ok()?).ok()
    }

    /// The file appears whole or not at all, and only its owner can read it.
    pub(super) fn put(&self, key: &str, value: &impl Serialize) {
        let write = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(value)?)?;
            file.persist(self.path(key))?;
            Ok(())
        };
        write().ok();
    }

    fn path(&self, key: &str) -> PathBuf {
        let hash = digest(&SHA256, format!("{}\n{key}", self.identity).as_bytes());
        self.folder.join(URL_SAFE_NO_PAD.encode(hash)).with_extension(EXTENSION)
    }
}
