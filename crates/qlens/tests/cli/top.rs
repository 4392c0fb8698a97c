//! `qlens top` in a real pseudo-terminal. Its screens and keys are tested beside its code.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rustix::process::Signal;
use sysinfo::{Pid, ProcessStatus, ProcessesToUpdate, System};

use crate::fake_slurm::{Job, login_node};
use crate::support::Sandbox;
use crate::support::serving::Serving;
use crate::top_terminal::Terminal;

fn on_the_demo(change: impl FnOnce(&mut Command) -> &mut Command) -> (Terminal, Sandbox) {
    let sandbox = Sandbox::new();
    let terminal = Terminal::start(change(&mut sandbox.command("top --from odd --source kueue")));
    assert!(!terminal.shows("Free now").press("1").shows("saturated").is_restored());
    (terminal, sandbox)
}

#[test]
fn it_refuses_a_pipe_and_too_short_an_interval() {
    Sandbox::new().run("top --from odd").exits(2).says("needs a terminal").says("qlens queue");
    Sandbox::new().run("top --from odd --interval 1s").exits(2).says("the shortest interval is 10s");
}

#[test]
fn ssh_may_not_ask_for_a_password_over_the_screen() {
    let sandbox = Sandbox::new();
    sandbox.fake("ssh", "echo 'Permission denied' >&2; exit 255");
    Terminal::start(&sandbox.command("top --ssh login")).shows("Permission denied");
    assert!(sandbox.calls("ssh")[0].contains("BatchMode=yes"));
}

#[test]
fn every_way_out_restores_the_terminal() {
    for keys in ["q", "\x03"] {
        let (mut terminal, _sandbox) = on_the_demo(|command| command);
        terminal.press(keys);
        assert_eq!(terminal.ending().code(), Some(0));
    }
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let (mut terminal, _sandbox) = on_the_demo(|command| command);
        terminal.signal(signal);
        assert_eq!(terminal.ending().signal(), Some(signal.as_raw()));
    }
}

#[test]
fn it_can_be_suspended_and_resized() {
    let (terminal, _sandbox) = on_the_demo(|command| command);
    terminal.press("\x1a").until("the shell's turn", || terminal.is_restored());
    terminal.until("it to come back", || {
        terminal.signal(Signal::CONT);
        !terminal.is_restored()
    });
    terminal.shows("saturated").resize(5, 20).shows("Too small").resize(40, 160).shows("ONLINE");
}

#[test]
fn no_color_takes_away_the_colours_and_nothing_else() {
    let cells = |terminal: &Terminal| {
        let screen = terminal.screen();
        (0..24 * 80).map(|at| screen.cell(at / 80, at % 80).unwrap().clone()).collect::<Vec<_>>()
    };
    let has_colour = |cell: &vt100::Cell| cell.fgcolor() != vt100::Color::Default;
    assert!(cells(&on_the_demo(|command| command).0).iter().any(has_colour));
    let plain = cells(&on_the_demo(|command| command.env("NO_COLOR", "1")).0);
    assert!(!plain.iter().any(has_colour));
    assert!(plain.iter().any(|cell| cell.contents() == "›" && cell.inverse()));
}

#[test]
fn a_source_that_hangs_holds_up_nothing_and_is_not_left_running() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    // The sleep is a grandchild, as under a site's wrapper script, and outlives a hang-up.
    cluster.fake("ssh", "trap '' HUP; /bin/sleep 300 & echo $! >\"$HOME/pid\"; wait");
    cluster.configure("[sources.far]\nkind = \"slurm\"\nssh = \"login\"\n[sources.near]\nkind = \"slurm\"\n");
    let mut terminal = Terminal::start(&cluster.command("top"));
    let sleeper = || std::fs::read_to_string(cluster.path("pid")).ok()?.trim().parse::<Pid>().ok();
    let is_running = || {
        let (mut system, pid) = (System::new().unwrap(), sleeper()?);
        system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
        Some(system.process(pid).is_some_and(|process| process.status() != ProcessStatus::Zombie))
    };
    terminal.until("ssh to hang", || is_running() == Some(true));
    terminal.press("2").shows("train").shows("far not read yet").press("\r").shows("Job 7").press("q");
    assert_eq!(terminal.ending().code(), Some(0));
    terminal.until("ssh to end", || is_running() == Some(false));
}

#[test]
fn keys_cause_no_call_to_the_scheduler() {
    let cluster = login_node(&[], &[Job::pending(7), Job::running(8, "n1").with("Name", "busy")]);
    let terminal = Terminal::start(&cluster.command("top --interval 1h"));
    terminal.shows("Free now");
    let calls = || [cluster.calls("squeue").len(), cluster.calls("scontrol").len()];
    let first = calls();
    terminal.press("2ms\r").shows("Job 7").press("3").shows("busy").press("5?").shows("Marks");
    terminal.press("4\r--gres=gpu:2\r").shows("EXIST");
    assert_eq!(calls(), [0, 0]);
    cluster.run("snapshot once").exits(0);
    assert!(first[0] == 1 && first[1] <= calls()[1], "{first:?}");
}

#[test]
fn a_refresh_follows_the_selected_job_and_a_failure_leaves_it_stale() {
    let cluster = login_node(&[], &[Job::pending(7).with("Name", "first"), Job::pending(8)]);
    let terminal = Terminal::start(&cluster.command("top --interval 10s"));
    terminal.press("2").shows("1 of 2");
    let later =
        login_node(&[], &[Job::pending(6).with("PriorityLong", "900"), Job::pending(7), Job::pending(8)]);
    cluster.write("bin/squeue.sh", std::fs::read(later.path("bin/squeue.sh")).unwrap());
    terminal.shows("2 of 3").press("\r").shows("Job 7").shows("Number 2 of 3");
    cluster.fake("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1");
    terminal.shows("STALE").shows("Unable to contact").shows("Number 2 of 3");
}

#[test]
fn a_server_answers_everything_and_its_loss_leaves_the_answers_stale() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(sandbox.command("serve --from odd"));
    let top = format!("top --server {} --source demo-kueue --interval 10s", server.address);
    let terminal = Terminal::start(&sandbox.command(&top));
    terminal.shows("Free now").press("4\r--gpus=1\r").shows("EXIST");
    terminal.press("2\r").shows("Job w-a63a");
    drop(server);
    terminal.shows("STALE").shows("gave no answer").shows("Job w-a63a").press("2").shows("w-080c");
    terminal.press("4").shows("EXIST").press("2j\r").shows("No answer");
}

#[test]
fn the_schedulers_start_stands_in_for_a_planned_one() {
    let cluster = crate::scheduler_start::cluster();
    let terminal = Terminal::start(&cluster.command("top"));
    terminal.press("2").shows("Slurm says 10:00").press("j\r").shows("estimate is 10:00");
}

#[test]
fn a_start_and_a_failure_are_told_on_a_line_of_events() {
    let cluster = login_node(&[], &[Job::pending(7), Job::running(8, "n1")]);
    let terminal = Terminal::start(&cluster.command("top --interval 10s"));
    // The loading screen says "Waiting" too, and events are only told after a first read.
    terminal.shows("Free now").shows("Waiting");
    let failed =
        Job::running(8, "n1").with("State", "FAILED").with("EndTime", crate::fake_queue::in_minutes(-1));
    let later = login_node(&[], &[Job::running(7, "n1"), failed.with("Name", "eval")]);
    cluster.write("bin/squeue.sh", std::fs::read(later.path("bin/squeue.sh")).unwrap());
    terminal.shows("07:59 8 FAILED").shows("07:50 7 started").shows("Needs you");
}
