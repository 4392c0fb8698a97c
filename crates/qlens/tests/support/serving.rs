//! A `qlens serve` that a test started, and plain HTTP requests to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) struct Serving {
    child: Child,
    /// As `127.0.0.1:PORT`.
    pub address: String,
    log: Arc<Mutex<String>>,
}

impl Serving {
    /// `command` is `qlens serve` with any flags but `--listen`.
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command
            .args(["--listen", "127.0.0.1:0"])
            .env_remove("COLUMNS")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = lines.next().unwrap();
        let address = first.strip_prefix("serving: ").and_then(|url| url.split('/').nth(2));
        let address = address.unwrap_or_else(|| panic!("{first}")).to_owned();
        let log = Arc::<Mutex<String>>::default();
        let kept = Arc::clone(&log);
        std::thread::spawn(move || lines.for_each(|line| *kept.lock().unwrap() += &(line + "\n")));
        Self { child, address, log }
    }

    pub(crate) fn ready(command: Command) -> Self {
        let serving = Self::start(command);
        serving.until("it is ready", || serving.get("/readyz").0 == 200);
        serving
    }

    pub(crate) fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let began = Instant::now();
        while !holds() {
            assert!(
                began.elapsed() < Duration::from_secs(90),
                "gave up waiting until {what}:\n{}",
                self.log()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Sends a request line and headers as they are. Gives the status and the body.
    pub(crate) fn send(&self, head: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let _refused_early =
            write!(stream, "{head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut response = Vec::new();
        let _reset_after_refusing = stream.read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}", self.address), "")
    }

    /// With one more header line.
    pub(crate) fn get_with(&self, path: &str, header: &str) -> (u16, String) {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}\r\n{header}", self.address), "")
    }

    #[track_caller]
    pub(crate) fn json(&self, route: &str) -> Value {
        let (status, body) = self.get(&format!("/api/v1/{route}"));
        assert_eq!(status, 200, "{route}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Sends SIGTERM, and gives the exit status.
    pub(crate) fn terminate(mut self) -> Option<i32> {
        assert!(
            Command::new("/bin/sh")
                .args(["-c", &format!("kill {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
        self.child.wait().unwrap().code()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _already_ended = self.child.kill();
        let _reaped = self.child.wait();
    }
}

/// The metrics, and each route of the API's description with each way of asking it. `jobs` are ids to ask about.
pub(crate) fn every_path(jobs: &[&str]) -> Vec<String> {
    let description: Value = serde_json::from_str(include_str!("../../../../docs/openapi.json")).unwrap();
    let about_jobs = jobs.iter().flat_map(|job| [format!("job={job}"), format!("id={job}")]);
    let usual =
        ["", "all=true&since=all", "by=user", "by=account", "mine=true", "gres=gpu:8&time=4h", "parent=root"];
    let queries = Vec::from_iter(usual.map(String::from).into_iter().chain(about_jobs));
    let routes =
        description["paths"].as_object().unwrap().iter().filter(|(_, route)| route["get"].is_object());
    routes.flat_map(|(path, _)| queries.iter().map(move |query| format!("{path}?{query}"))).collect()
}
