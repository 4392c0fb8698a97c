//! Raw replies, which a live read, a snapshot folder, saved files and the demo all become.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;

use crate::{Body, Error};

/// What one source replied at one instant.
#[derive(Debug, Clone)]
pub struct Capture {
    pub kind: String,
    /// The cluster's own name, or the one that the configuration gives it.
    pub name: String,
    pub taken_at: Timestamp,
    /// Who asked.
    pub user: Option<String>,
    /// That user's Unix groups.
    pub groups: Option<Vec<String>>,
    /// Where they work, if the scheduler has such places and `user` does not already name it.
    pub namespace: Option<String>,
    /// The zone of any time that is written without one.
    pub timezone: TimeZone,
    pub origin: Origin,
    /// It is of no real site, and every answer says so.
    pub is_demo: bool,
    pub replies: Vec<Reply>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// qlens made the requests, so each reply has its request and nothing was filtered.
    Requested,
    /// Files that someone saved: known by content alone, and perhaps filtered. Unless `dated`,
    /// [`Capture::taken_at`] is only the present, and an instant inside a file is better.
    Files { dated: bool },
}

impl Capture {
    pub fn new(kind: &str, name: &str, taken_at: Timestamp) -> Self {
        Self {
            kind: kind.to_owned(),
            name: name.to_owned(),
            // Schedulers count in whole seconds.
            taken_at: Timestamp::from_second(taken_at.as_second()).unwrap_or(taken_at),
            user: None,
            groups: None,
            namespace: None,
            timezone: TimeZone::UTC,
            origin: Origin::Requested,
            is_demo: false,
            replies: Vec::new(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Reply {
    /// Its name in a snapshot folder, or the path that the user gave. Errors quote it.
    pub file: String,
    /// A command's arguments, or `["GET", path]`. Empty for a saved file.
    pub request: Vec<String>,
    /// The exit status or the HTTP status; `None` is success.
    pub status: Option<i32>,
    pub stderr: String,
    /// Only the headers that matter, in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Body,
}

impl Reply {
    pub fn new(file: impl Into<String>, request: Vec<String>, body: impl Into<Body>) -> Self {
        Self {
            file: file.into(),
            request,
            status: None,
            stderr: String::new(),
            headers: BTreeMap::new(),
            body: body.into(),
        }
    }

    /// The reply to an HTTP request.
    pub fn to_get(file: impl Into<String>, path: impl Into<String>, body: impl Into<Body>) -> Self {
        Self::new(file, vec!["GET".into(), path.into()], body)
    }

    /// The path, if this answers an HTTP request.
    pub fn path(&self) -> Option<&str> {
        match self.request.as_slice() {
            [method, path] if method == "GET" => Some(path),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        match self.status {
            None => true,
            Some(status) if self.path().is_some() => (200..300).contains(&status) || status == 304,
            Some(status) => status == 0,
        }
    }

    pub fn text(&self) -> Result<String, Error> {
        self.body.text().map_err(|cause| self.unreadable(cause))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.body.json().map_err(|cause| self.unreadable(crate::stream::json_fault(&cause)))
    }

    pub fn unreadable(&self, cause: impl ToString) -> Error {
        Error::unreadable(&self.file, cause)
    }
}
