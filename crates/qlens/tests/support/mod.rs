//! Runs the real binary, cut off from the machine's configuration, variables and commands.

#![allow(dead_code, reason = "each test target uses its own part")]

pub(crate) mod ci;
pub(crate) mod mcp;
pub(crate) mod serving;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_qlens");
pub(crate) const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// A folder that is qlens's home and working directory, and whose `bin` is all of its `PATH`.
pub(crate) struct Sandbox(TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self(TempDir::new().unwrap());
        // The live tests run qlens as other users.
        fs::set_permissions(sandbox.0.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        // An empty file keeps the machine's own in /etc from being read.
        sandbox.configure("");
        symlink(Path::new(FIXTURES).join("odd"), sandbox.path("odd")).unwrap();
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub(crate) fn configure(&self, toml: &str) -> &Self {
        self.write(".config/qlens/config.toml", toml)
    }

    /// Puts a shell script on `PATH`. Each call of it is logged, for [`Sandbox::calls`].
    pub(crate) fn fake(&self, command: &str, script: impl AsRef<[u8]>) -> &Self {
        let logged = [b"echo \"$*\" >>\"$0.calls\"\n", script.as_ref()].concat();
        self.write(&format!("bin/{command}.sh"), logged);
        let link = self.path(&format!("bin/{command}"));
        if !link.exists() {
            symlink(Path::new(FIXTURES).join("fake-command"), link).unwrap();
        }
        self
    }

    /// The arguments of each call of a fake command since this was last asked.
    pub(crate) fn calls(&self, command: &str) -> Vec<String> {
        let log = format!("bin/{command}.calls");
        let calls = fs::read_to_string(self.path(&log)).unwrap_or_default();
        self.write(&log, "");
        calls.lines().map(str::to_owned).collect()
    }

    /// All the files of a folder, as one text to search.
    pub(crate) fn text_of(&self, folder: &str) -> String {
        let files =
            fs::read_dir(self.path(folder)).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
    }

    /// `arguments` are split as by a shell.
    pub(crate) fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("HOME", self.0.path()).env("TZ", "UTC").env("COLUMNS", "80");
        command.env("PATH", self.path("bin")).env("XDG_CONFIG_HOME", self.path(".config"));
        command.env("QLENS_SOCKET", self.path("qlens.sock"));
        // Nothing can listen on port 0.
        command.env("KUBECONFIG", self.path("kubeconfig")).env("GITHUB_API_URL", "http://127.0.0.1:0");
        command
    }

    /// For a run that needs variables or input; end it with [`Finish::finish`].
    pub(crate) fn command(&self, arguments: &str) -> Command {
        self.program(BINARY, arguments)
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.command(arguments).finish()
    }

    pub(crate) fn rows(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("{arguments} --json")).rows()
    }
}

pub(crate) trait Finish {
    fn finish(&mut self) -> Run;
}

impl Finish for Command {
    fn finish(&mut self) -> Run {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).expect("qlens writes only UTF-8");
        let arguments = self.get_args().map(|word| word.to_string_lossy().into_owned()).collect();
        Run {
            arguments,
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Run {
    arguments: Vec<String>,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{:?}: {}", self.arguments, self.stderr);
        self
    }

    /// Asserts a phrase on stdout, wherever lines were wrapped or columns padded.
    #[track_caller]
    pub(crate) fn shows(&self, phrase: &str) -> &Self {
        assert!(
            unwrapped(&self.stdout).contains(phrase),
            "no {phrase:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The same on stderr, where notes and errors go.
    #[track_caller]
    pub(crate) fn says(&self, phrase: &str) -> &Self {
        assert!(unwrapped(&self.stderr).contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {self:?}"))
    }

    /// The rows of an answer in JSON, which must have succeeded.
    #[track_caller]
    pub(crate) fn rows(&self) -> Vec<Value> {
        self.exits(0).json()["rows"].as_array().unwrap().clone()
    }
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn has_fields(row: &Value, fields: &Value) -> bool {
    fields.as_object().unwrap().iter().all(|(name, wanted)| match row.get(name) {
        Some(inner) if wanted.is_object() && inner.is_object() => has_fields(inner, wanted),
        found => found == Some(wanted),
    })
}

/// The one row that has these fields.
#[track_caller]
pub(crate) fn row(rows: &[Value], fields: Value) -> &Value {
    match rows.iter().filter(|row| has_fields(row, &fields)).collect::<Vec<_>>()[..] {
        [only] => only,
        ref found => {
            panic!("{} rows have {fields}, among: {:.4000}", found.len(), Value::from(rows).to_string())
        }
    }
}

/// Asserts these fields, nested ones too, and ignores the rest.
#[track_caller]
pub(crate) fn assert_has(row: &Value, fields: Value) {
    assert!(has_fields(row, &fields), "expected {fields}\nin {row}");
}

/// These fields of each row.
pub(crate) fn columns(rows: &[Value], names: &[&str]) -> Vec<Vec<Value>> {
    let cell = |row: &Value, name| row.get(name).unwrap_or_else(|| panic!("no {name} in {row}")).clone();
    rows.iter().map(|row| names.iter().map(|name| cell(row, *name)).collect()).collect()
}

pub(crate) fn sum(rows: &[Value], name: &str) -> u64 {
    rows.iter().map(|row| row[name].as_u64().unwrap_or_else(|| panic!("no {name} in {row}"))).sum()
}

/// A file's bytes, unzipped if its name ends in `.gz`.
pub(crate) fn unzipped(path: impl AsRef<Path>) -> Vec<u8> {
    let path = path.as_ref();
    let stored = fs::read(path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    if path.extension().is_none_or(|extension| extension != "gz") {
        return stored;
    }
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(&stored[..]), &mut bytes).unwrap();
    bytes
}

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    unzipped(Path::new(FIXTURES).join(name))
}
