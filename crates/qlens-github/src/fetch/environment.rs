//! The environment variables that a source sees, and the programs that it finds through them.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use wait_timeout::ChildExt;

pub(crate) struct Environment(BTreeMap<String, String>);

impl Environment {
    pub(crate) fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self(variables.into_iter().collect())
    }

    /// An empty variable counts as not set.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The folder in an XDG variable, else its default under the home folder.
    pub(super) fn folder(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        self.get(variable).map(PathBuf::from).or_else(|| Some(PathBuf::from(self.get("HOME")?).join(in_home)))
    }

    /// The few lines that a program prints, if it is installed and succeeds in time.
    pub(super) fn output(&self, program: &str, arguments: &[&str], timeout: Duration) -> Option<String> {
        let mut child = Command::new(which::which_in_global(program, Some(self.get("PATH")?)).ok()?.next()?)
            .args(arguments)
            .env_clear()
            .envs(&self.0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let Ok(Some(status)) = child.wait_timeout(timeout) else {
            child.kill().and_then(|()| child.wait()).ok();
            return None;
        };
        io::read_to_string(child.stdout.take()?).ok().filter(|_| status.success())
    }
}
