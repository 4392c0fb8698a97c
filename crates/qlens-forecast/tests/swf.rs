use qlens_forecast::{SwfError, parse_swf};

const TRACE: &str = "; MaxProcs: 64\n; UnixStartTime: 1000\n; Note: a: b\n\
    1 10 5 100 4 -1 -1 8 3600 -1 1 7 2 -1 1 -1 -1 -1\n\
    2 20 30 -1 -1 -1 -1 2 -1 -1 5 -1 -1 -1 2 -1 -1 -1\n\
    3 30 -1 -1 -1 -1 -1 2 -1 -1 5 -1 -1 -1 2 -1 -1 -1\n";

#[test]
fn reads_started_and_withdrawn_jobs_on_queues_that_share_a_machine() {
    let trace = parse_swf(TRACE).unwrap();
    let [ran, withdrawn] = trace.records.as_slice() else { panic!("{:?}", trace.records) };
    let times = |record: &qlens_model::JobRecord| {
        [Some(record.eligible), record.started, record.ended].map(|at| at.map(|at| at.as_second()))
    };
    assert_eq!(times(ran), [Some(1010), Some(1015), Some(1115)]);
    assert_eq!((ran.cpus, ran.user.as_deref()), (Some(8), Some("7")));
    assert_eq!(times(withdrawn), [Some(1020), None, Some(1050)]);
    assert_eq!((withdrawn.time_limit, &withdrawn.user), (None, &None));
    assert_eq!(trace.pools[0].total, Some(64));
    assert_eq!(trace.pools[0].overlaps, ["queue 2"]);
}

#[test]
fn a_trace_saved_by_another_editor_reads_the_same() {
    let saved = format!("\u{feff}{}\r\n", TRACE.replace('\n', " \r\n").replace(" -1", "\t-1"));
    assert_eq!(parse_swf(&saved), parse_swf(TRACE));
}

#[test]
fn a_bad_line_is_named_with_its_fault() {
    for (good, bad, message) in [
        ("1 10 5", "1 10", "line 4: a job in the Standard Workload Format has 18 fields, not 17"),
        ("1 10 5", "1 10 soon", "line 4: field 3 (wait) is not a number: \"soon\""),
        ("1 10 5", "1 10 NaN", "line 4: field 3 (wait) is out of range"),
        ("1 10 5", "1 -1 5", "line 4: field 2 (submit time) is negative"),
        ("1 10 5", "1 9e14 5", "line 4: its times are out of range"),
        ("2 20 30", "1 20 30", "line 5: job 1 appears twice"),
        (": 64", ": many", "line 1: MaxProcs is not a number: \"many\""),
    ] {
        assert_eq!(parse_swf(&TRACE.replace(good, bad)).unwrap_err().to_string(), message);
    }
    assert_eq!(parse_swf("; MaxProcs: 64\n"), Err(SwfError::Empty));
}
