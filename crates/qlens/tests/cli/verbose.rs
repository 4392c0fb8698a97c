//! `--verbose`, on each transport.

use regex::Regex;

use crate::fake_slurm::{CONFIG, Job, login_node};
use crate::http_mock::{Mock, response};
use crate::support::{BINARY, Run, Sandbox};
use crate::top_terminal::Terminal;
use crate::transports::{SOURCES, TOKEN};

/// Each line of the log, without its label and its time.
fn logged(run: &Run) -> Vec<String> {
    let line = Regex::new(r"(?m)^request: (.*), \d+ ms$").unwrap();
    line.captures_iter(&run.stderr).map(|found| found[1].to_owned()).collect()
}

fn cluster() -> Sandbox {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.fake("ssh", r#"PATH=$HOME/bin:$PATH exec sh -c "$4""#);
    cluster
}

#[test]
fn each_slurm_command_has_a_line_and_the_answer_is_the_same() {
    for (flag, prefix) in [("--slurm", ""), ("--ssh login", "ssh login ")] {
        let cluster = cluster();
        cluster.fake("squeue", "exit 3");
        let run = cluster.run(&format!("-v queue {flag}"));
        let lines = logged(&run);
        assert!(
            lines.contains(&format!("{prefix}scontrol show config: exit 0, {} bytes", CONFIG.len())),
            "{run:?}"
        );
        run.says(": exit 3, 0 bytes");
        for command in ["scontrol", "squeue"] {
            let count = lines.iter().filter(|line| line.starts_with(&format!("{prefix}{command} "))).count();
            assert_eq!(count, cluster.calls(command).len(), "{run:?}");
        }
    }
    let (quiet, verbose) = (cluster().run("queue --slurm"), cluster().run("queue --slurm --verbose"));
    assert!(logged(quiet.exits(0)).is_empty() && quiet.stdout == verbose.stdout, "{quiet:?}");
}

#[test]
fn a_request_that_gets_no_answer_has_a_line() {
    let run = cluster().fake("scontrol", "exec sleep 20").run("queue -v --slurm --source-timeout 1");
    run.exits(1).says("request: scontrol show config: no answer");
    cluster().fake("ssh", "exit 255").run("queue -v --ssh login").says("request: ssh login: no answer");
    for transport in SOURCES {
        let (sandbox, arguments) = transport.to(&Mock::serve(|_| Vec::new()).url);
        let run = sandbox.run(&format!("{arguments} -v"));
        assert!(logged(&run)[0].ends_with(": no answer"), "{run:?}");
    }
}

#[test]
fn each_http_request_has_a_line_and_libraries_have_none() {
    for transport in SOURCES {
        let mock = Mock::serve(|_| response(404, &[], TOKEN));
        let (sandbox, arguments) = transport.to(&mock.url);
        let run = sandbox.run(&format!("{arguments} -v"));
        let line = |head: &String| {
            format!("GET {}{}: HTTP 404, {} bytes", mock.url, head.split(' ').nth(1).unwrap(), TOKEN.len())
        };
        let expected: Vec<String> = mock.requests().iter().map(line).collect();
        assert!(!expected.is_empty() && !run.stderr.contains(TOKEN), "{run:?}");
        assert_eq!(logged(&run), expected);
        let others: Vec<&str> = run.stderr.lines().filter(|line| !line.starts_with("request: ")).collect();
        assert_eq!(others, Vec::from_iter(sandbox.run(&arguments).stderr.lines()));
    }
}

#[test]
fn no_secret_of_a_url_or_of_a_pasted_command_is_logged() {
    let mock = Mock::serve(|_| response(500, &[], ""));
    for url in [mock.url.replace("//", "//ada:hunter2@"), format!("{}/?token=hunter2", mock.url)] {
        for transport in SOURCES {
            let (sandbox, arguments) = transport.to(&url);
            let run = sandbox.run(&format!("{arguments} -v"));
            assert!(!run.stderr.contains("hunter2"), "{run:?}");
        }
    }
    let run = Sandbox::new().run(&format!("fit -v -G1 --export=KEY=hunter2 --server {}", mock.url));
    assert!(logged(&run).len() == 1 && !run.stderr.contains("hunter2"), "{run:?}");
}

#[test]
fn control_characters_are_written_as_escapes() {
    let run = cluster().run("queue -v --ssh 'a\x1b[2J\nb'");
    assert!(!run.says(r"request: ssh a\u{1b}[2J\nb date").stderr.contains('\x1b'), "{run:?}");
}

#[test]
fn fit_takes_it_among_the_flags_of_sbatch() {
    for flags in ["-v -G1", "-G1 --verbose", "-vv -G1 -v", "-vG1"] {
        let run = cluster().run(&format!("fit --slurm {flags}"));
        assert!(!logged(run.exits(0)).is_empty(), "{run:?}");
    }
    let cluster = cluster();
    let run = cluster.write("job.sh", "#!/bin/sh\n#SBATCH -v -G1\n").run("fit --slurm job.sh");
    assert!(logged(run.exits(0)).is_empty(), "{run:?}");
}

#[test]
fn top_logs_to_a_file_and_never_over_its_screen() {
    let cluster = cluster();
    let mut refused = Terminal::start(&cluster.command("top -v --slurm"));
    refused.shows("2>FILE");
    assert_eq!(refused.ending().code(), Some(2));

    let mut shell = cluster.program("/bin/sh", r#"-c 'exec "$0" top -v --slurm 2>log'"#);
    let terminal = Terminal::start(shell.arg(BINARY));
    assert!(!terminal.press("2").shows("train").screen().contents().contains("request:"));
    assert!(std::fs::read_to_string(cluster.path("log")).unwrap().contains("request: squeue"));
}
