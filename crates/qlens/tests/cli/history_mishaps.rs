//! The history neither loses nor doubles a job when replies and clocks go wrong.

use fastrand::Rng;

use crate::simulated_slurm::{DAY, HOUR, Life, SimulatedSlurm, T0};
use crate::support::serving::Serving;

const COUNT: &str = "SELECT count(*) FROM jobs";
const REFUSED: &str = "echo 'error: Problem talking to the database: Connection refused' >&2";

/// Job `n` is submitted `n` hours before `T0`.
fn hourly(jobs: i64) -> SimulatedSlurm {
    SimulatedSlurm::new((1..=jobs).map(|id| Life::short(id, T0 - id * HOUR)))
}

#[test]
fn a_year_that_the_clock_jumps_deletes_no_job_and_no_trend() {
    let mut cluster = hourly(10);
    cluster.sync().exits(0);
    cluster.lives.push(Life::short(99, T0 + 365 * DAY));
    cluster.at(T0 + 365 * DAY + 90).sync().exits(0);
    cluster.at(T0 + HOUR).sync().exits(0);
    assert_eq!(cluster.select(COUNT), ["11"]);
    assert_eq!(cluster.select("SELECT min(at) FROM pool_samples"), [T0.to_string()]);
}

#[test]
fn a_year_that_really_passed_is_believed_on_the_fourth_day() {
    let cluster =
        SimulatedSlurm::new((0..=4).map(|id| Life::short(id + 1, T0 + id.signum() * 365 * DAY + id * DAY)));
    let jobs_after = |day: i64| {
        cluster.at(T0 + day * DAY + HOUR).sync().exits(0);
        cluster.select("SELECT min(id), (SELECT count(*) FROM pool_samples) FROM jobs").concat()
    };
    assert_eq!([0, 366, 367, 368, 369].map(jobs_after), ["1|1", "1|2", "1|3", "1|4", "2|4"]);
}

#[test]
fn a_clock_that_is_ahead_or_accounting_that_is_behind_leaves_no_hole() {
    let cluster = hourly(60);
    cluster.at(T0 - 2 * DAY).clock_at(T0 - DAY).sync().exits(0);
    cluster.at(T0 - 10 * HOUR).accounting_at(T0 - 20 * HOUR).sync().exits(0);
    cluster.at(T0).sync().exits(0);
    assert_eq!(cluster.select(COUNT), ["60"]);
}

#[test]
fn a_stretch_of_which_sacct_complained_is_read_again() {
    let cluster = hourly(20);
    for call in 1..=6 {
        cluster.fault("sacct", call, REFUSED);
    }
    cluster.sync().exits(1).says("Connection refused");
    cluster.at(T0).fault("sacct", 6, &format!(r#"reply "$@" | head -n 3; {REFUSED}"#));
    cluster.sync().exits(0).says("may be missing, because `sacct` says");
    assert_eq!(cluster.select(COUNT), ["3"]);
    cluster.at(T0).sync().exits(0);
    assert_eq!(cluster.select(COUNT), ["20"]);
}

#[test]
fn an_error_that_every_command_prints_is_no_failure_of_sacct() {
    let cluster = SimulatedSlurm::new([]);
    for (command, call) in (1..20).flat_map(|call| [("sacct", call), ("scontrol", call)]) {
        let script = format!(r#"echo '{command}: error: Ignoring obsolete option' >&2; reply "$@""#);
        cluster.fault(command, call, &script);
    }
    cluster.sync().exits(0);
    assert_eq!(cluster.select("SELECT synced_until FROM sources"), [T0.to_string()]);
}

#[test]
fn an_import_closes_nothing_and_doubles_no_task() {
    let running = Life { end: T0 + DAY, ..Life::short(1, T0 - HOUR) };
    let cluster =
        SimulatedSlurm::new([running, Life { id: 2, start: None, ..running }, Life::short(4, T0 - DAY)]);
    let [submit, start, end] = [0, 60, 600].map(|seconds| T0 - DAY + seconds);
    cluster.sandbox.write(
        "past.txt",
        format!(
            "JobID|User|Partition|State|Submit|Eligible|Start|End|NodeList\n\
             1000_4|ada|gpu|COMPLETED|{submit}|{submit}|{start}|{end}|n1\n"
        ),
    );
    let import = "sync --from past.txt --as fake --now 2027-01-15T09:00:00Z --history history.db";
    cluster.sandbox.run(import).exits(0);
    cluster.sync().exits(0);
    cluster.sandbox.run(import).exits(0);
    assert_eq!(cluster.select("SELECT id, ended IS NULL FROM jobs ORDER BY id"), ["1|1", "2|1", "4|0"]);
    assert_eq!(cluster.select("SELECT at FROM pool_samples"), [T0.to_string()]);
}

#[test]
fn a_cluster_that_does_not_tell_its_name_begins_no_second_history() {
    let cluster = hourly(3);
    cluster.sync().exits(0);
    cluster.at(T0).fault("scontrol", 1, "echo 'Socket timed out' >&2; exit 1");
    cluster.sync().exits(1).says("did not tell its name").says("Socket timed out");
    cluster.at(T0).fault("scontrol", 1, "exit 1");
    serve_until_synced(&cluster);
    cluster.at(T0).fault("scontrol", 1, "exit 1");
    cluster.sandbox.run("sync --as fake --since 6d --history history.db").exits(0);
    assert_eq!(cluster.select("SELECT name FROM sources"), ["fake"]);
}

#[test]
fn a_job_that_one_reply_left_out_runs_on() {
    let cluster = SimulatedSlurm::new([Life { end: T0 + DAY, ..Life::short(1, T0 - HOUR) }]);
    cluster.sync().exits(0);
    cluster.at(T0 + HOUR).fault("squeue", 1, "").sync().exits(0);
    assert_eq!(cluster.select("SELECT ended, outcome FROM jobs"), [format!("{T0}|vanished")]);
    cluster.at(T0 + 2 * HOUR).sync().exits(0);
    assert_eq!(cluster.select("SELECT ended, outcome FROM jobs"), ["|"]);
}

/// Whether or not its sync succeeds.
fn serve_until_synced(cluster: &SimulatedSlurm) {
    let server = Serving::start(cluster.sandbox.command("serve --interval 1s --history history.db"));
    server.until("it has synced", || server.log().contains("up to date"));
    assert_eq!(server.terminate(), Some(0));
}

fn random_life(id: i64, rng: &mut Rng) -> Life {
    let submit = T0 + rng.i64(-DAY..4 * DAY);
    let start = submit + rng.i64(0..8 * HOUR);
    Life { id, submit, start: (rng.u8(..8) > 0).then_some(start), end: start + rng.i64(60..20 * HOUR) }
}

const FAULTS: usize = 12;

/// Sets up the fault of this number, and gives the flags that `sync` needs for it.
fn inflict(cluster: &SimulatedSlurm, fault: usize, now: i64, rng: &mut Rng) -> &'static str {
    let (command, call) =
        [("sacct", rng.u32(1..=2)), ("squeue", 1), ("scontrol", rng.u32(1..=4))][rng.usize(..3)];
    let earlier = now - rng.i64(2 * HOUR..DAY);
    match fault {
        // Failed
        0 => cluster.fault(command, call, &format!("{REFUSED}; exit 1")),
        1 => cluster.fault("sacct", 1, REFUSED),
        2 => cluster.fault("scontrol", 1, "exit 1"),
        // Cut
        3 => cluster.fault(command, call, r#"reply "$@" | head -c 61"#),
        4 => cluster.fault("sacct", 1, &format!(r#"reply "$@" | tail -n 2; {REFUSED}"#)),
        5 => cluster.fault("squeue", 1, r#"reply "$@" | head -n 1"#),
        // Late
        6 => cluster.fault(command, call, r#"sleep 2; reply "$@""#),
        7 => cluster.accounting_at(earlier),
        // Repeated
        8 => cluster.fault(command, call, r#"reply "$@"; reply "$@""#).queue_at(earlier),
        // Clocks
        9 => cluster.clock_at(now + rng.i64(2 * HOUR..2 * DAY)),
        10 => cluster.clock_at(now + 400 * DAY),
        _ => cluster.clock_at(now - [3 * HOUR, 2 * DAY, 400 * DAY][rng.usize(..3)]),
    };
    if fault == 6 { "--source-timeout 1" } else { "" }
}

/// `QLENS_FAULT_SEEDS` picks other runs, as in `2,3,4`.
#[test]
fn any_run_of_faults_ends_with_the_jobs_of_a_faultless_run() {
    const JOBS: &str = "SELECT * FROM jobs ORDER BY submitted, id";
    let seeds = std::env::var("QLENS_FAULT_SEEDS").unwrap_or("0,5".into());
    for seed in seeds.split(',').map(|seed| seed.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let lives: Vec<Life> = (1..=90).map(|id| random_life(id, &mut rng)).collect();
        let [faulty, faultless] = [(); 2].map(|()| SimulatedSlurm::new(lives.clone()));
        let mut faults = Vec::from_iter(0..FAULTS);
        rng.shuffle(&mut faults);
        for (step, &fault) in (0..).zip(&faults) {
            let now = T0 + step * 8 * HOUR;
            faultless.at(now).sync().exits(0);
            let flags = inflict(faulty.at(now), fault, now, &mut rng);
            if rng.u8(..3) == 0 {
                serve_until_synced(&faulty);
            } else {
                let run = faulty.sandbox.run(&format!("sync --since 6d --history history.db {flags}"));
                assert!(matches!(run.status, Some(0 | 1)), "seed {seed}, fault {fault}: {run:?}");
            }
        }
        for cluster in [&faulty, &faultless] {
            cluster.at(T0 + 4 * DAY).sync().exits(0);
        }
        let expected = faultless.select(JOBS);
        assert_eq!(expected.len(), lives.len());
        let found = faulty.select(JOBS);
        let [wrong, missing] = [(&found, &expected), (&expected, &found)]
            .map(|(rows, others)| Vec::from_iter(rows.iter().filter(|row| !others.contains(row))));
        assert!(found == expected, "seed {seed}, faults {faults:?}: has {wrong:#?}, lacks {missing:#?}");
    }
}
