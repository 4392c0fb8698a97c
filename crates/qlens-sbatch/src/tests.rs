use jiff::{SignedDuration, ZonedDateTime};
use qlens_model::{Begin, Error, Memory, Per, Shape};

use crate::{SbatchCall, Submission, read_script};

fn now() -> ZonedDateTime {
    "2027-01-15T12:30:00+01:00[Europe/Oslo]".parse().unwrap()
}

fn resolve(script: &str, variables: &[(&str, &str)], flags: &str) -> Result<(Shape, SbatchCall), Error> {
    let mut submission = match script {
        "" => Submission::default(),
        _ => Submission::of_script(&format!("#!/bin/sh\n{script}\n"), Some("in/job.sh"), &["image".into()])?,
    };
    submission.add_variables(|name| {
        variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into())
    });
    submission.add_flags(flags)?;
    submission.resolve(&now(), Some(|_| Ok("n1\n# spare\nn[2,4],n1 # twice\nn5*2\n".into())))
}

fn shape(flags: &str) -> Shape {
    resolve("", &[], flags).unwrap().0
}

fn command(script: &str, variables: &[(&str, &str)], flags: &str) -> String {
    let (shape, call) = resolve(script, variables, flags).unwrap();
    call.around(&[vec!["sbatch".into()], shape.flags()].concat().join(" "))
}

#[test]
fn directives_are_read_as_sbatch_reads_them() {
    let script = "#!/bin/bash\r\n\r\n#SBATCH -J 'my #1' -QN2 --part GPUQ,short # it's two nodes\r\n\
        #SBATCH --mem 1G --mem=\"1536M\"#less\r\n##SBATCH -c 99\r\n#SBATCH -C 'a100|h100' -t 4:00:00 --exclusive\r\n\
        #SBATCH --contiguous --requeue\r\nsrun train\r\n#SBATCH -c 8\r\n";
    let shape = read_script(script).unwrap();
    assert_eq!(shape.pools, ["GPUQ", "short"]);
    assert_eq!(
        shape.flags().join(" "),
        "--nodes=2 --mem=1536M --constraint='a100|h100' --time=4:00:00 --exclusive"
    );
    assert_eq!(
        shape.unmodelled,
        ["line 9, which sbatch ignores because it follows a command", "--contiguous"]
    );
}

#[test]
fn counts_follow_from_one_another() {
    let totals = |flags| {
        let totals = shape(flags).totals();
        (totals.nodes, totals.gpus, totals.cpus)
    };
    assert_eq!(totals("-n16 --ntasks-per-node=8 --gres=gpu:2"), (2, 4, Some(16)));
    assert_eq!(totals("--gpus=8 --gpus-per-node=4"), (2, 8, None));
    assert_eq!(totals("-N2 --ntasks-per-node=2 --gpus-per-task=1 -c5"), (2, 4, Some(20)));
    assert_eq!(totals("-N4 -n2 --gres=gpu:1 --cpus-per-gpu=3"), (2, 2, Some(6)));
    assert_eq!(totals("-n3 --tres-per-task=cpu=4,gres/gpu:a100=2"), (1, 6, Some(12)));
    assert_eq!(totals("--gpus-per-socket=2 --sockets-per-node=2"), (1, 4, None));
    assert_eq!(totals("--gres=gpu:4 --gpus-per-node=2"), (1, 4, None));
    assert_eq!(totals("--gres=gpu:1,gpu:2"), (1, 2, None));
}

#[test]
fn the_options_of_scheduling_fill_the_shape() {
    let all = shape("--nice -a 1-9:2,20%4 --switches=2@5 --segment=2 -N4 --hint=nomultithread");
    assert_eq!((all.nice, all.array_tasks_at_once, all.segment), (Some(100), Some(4), Some(2)));
    assert_eq!(
        (all.switches, all.threads_per_core),
        (Some((2, Some(SignedDuration::from_mins(5)))), Some(1))
    );
    assert_eq!(shape("--array=0-9:3,15").array_tasks_at_once, Some(5));
    assert_eq!(shape("--hint=nomultithread --threads-per-core=2").flags(), ["--threads-per-core=2"]);
    assert_eq!(
        [shape("-N2-4").nodes, shape("-N8,2,4").nodes, shape("-N1-15:4").nodes],
        [(2, 4), (2, 8), (1, 13)].map(Some)
    );
    assert_eq!(shape("-N2,4").unmodelled, ["the gaps between the sizes of --nodes"]);
}

#[test]
fn a_beginning_is_in_the_askers_zone() {
    let begin = |text| shape(&format!("--begin='{text}'")).begin.unwrap();
    for (text, seconds) in [("now", 0), ("now+60", 60), ("now+1hour", 3600), ("NOW+2days", 172_800)] {
        assert_eq!(begin(text), Begin::In(SignedDuration::from_secs(seconds)), "{text}");
    }
    #[rustfmt::skip]
    let instants = [
        ("16:00", "2027-01-15T15:00Z"), ("teatime", "2027-01-15T15:00Z"), ("4:00 PM", "2027-01-15T15:00Z"),
        ("noon", "2027-01-16T11:00Z"), ("tomorrow", "2027-01-15T23:00Z"), ("2027-07-01T08:00:30", "2027-07-01T06:00:30Z"),
        ("02/01/27-08:00", "2027-02-01T07:00Z"), ("020127", "2027-01-31T23:00Z"), ("01/10", "2028-01-09T23:00Z"),
        ("2020-01-02", "2020-01-01T23:00Z"),
    ];
    for (text, instant) in instants {
        assert_eq!(begin(text), Begin::At(instant.parse().unwrap()), "{text}");
    }
}

#[test]
fn pbs_lines_beat_sbatch_lines_unless_they_are_ignored() {
    let script = "#SBATCH -N1 -t 5\necho\n#PBS -q gpu -l nodes=2:ppn=4:gpus=2,walltime=02:00:00 -V\n#PBS -l mem=4gb,pmem=1gb";
    let (shape, _) = resolve(script, &[], "").unwrap();
    assert_eq!(shape.flags().join(" "), "--nodes=2 --ntasks=8 --gpus-per-node=2 --time=02:00:00 --mem=4G");
    assert_eq!(
        (shape.pools.concat(), shape.unmodelled.concat()),
        ("gpu".into(), "#PBS -l pmem, which sbatch ignores".into())
    );
    let ignored = "sbatch --nodes=1 --time=5 --ignore-pbs in/job.sh";
    assert_eq!(command(&format!("{script}\n#PBS -X"), &[], "--ignore-pbs"), ignored);
    assert_eq!(resolve(script, &[("SBATCH_IGNORE_PBS", "1")], "").unwrap().0.nodes, Some((1, 1)));
    let chunks = command("#PBS -l select=2:ncpus=8:mpiprocs=2", &[], "");
    assert_eq!(chunks, "sbatch --nodes=2 --mincpus=8 --ntasks-per-node=2 --cpus-per-task=4 in/job.sh");
}

#[test]
fn variables_beat_the_script_and_flags_beat_them() {
    let variables = [("SBATCH_MEM_PER_NODE", "30G"), ("SBATCH_TIMELIMIT", "10"), ("SBATCH_OVERCOMMIT", "0")];
    let (shape, call) = resolve("#SBATCH --mem=1G -t 5", &variables, "-t 20").unwrap();
    assert_eq!((shape.flags().join(" "), shape.unmodelled.len()), ("--mem=30G --time=20".into(), 0));
    assert_eq!(call.remarks, ["As sbatch would, this applies SBATCH_MEM_PER_NODE=30G from the environment."]);
    // Only the same option is beaten: another form of memory in the script stands.
    assert_eq!(
        resolve("#SBATCH --mem-per-cpu=1G", &variables, "").unwrap().0.memory,
        Some(Memory::PerCpu(1024))
    );
}

#[test]
fn an_empty_value_undoes_an_option() {
    let script = "#SBATCH -C a100 --exclude= --reservation=\"\" --dependency= --array=";
    assert_eq!(resolve(script, &[], "").unwrap().0.unmodelled, [""; 0]);
    assert_eq!(command(script, &[], "--constraint="), "sbatch --constraint= in/job.sh");
}

#[test]
fn host_files_are_read_only_where_there_is_a_reader() {
    assert_eq!(shape("-x ./hosts").excluded_nodes.unwrap(), "n1,n[2,4],n5");
    assert_eq!(shape("-F hosts").flags(), ["--nodelist='n1,n[2,4],n5'"]);
    assert!(read_script("#SBATCH -w /etc/hosts").unwrap_err().to_string().contains("a server reads none"));
}

#[test]
fn what_sbatch_refuses_is_refused() {
    #[rustfmt::skip]
    let refused = [
        ("--mem=lots", "line 2: cannot read --mem \"lots\""), ("--time = 5", "line 2: \"5\" is not an option"),
        ("hetjob", "heterogeneous"), ("--gpus-per-nod=1 --partiton=a", "did you mean --partition?"),
        ("--gpu=1", "could be --gpu-bind"), ("--frobnicate", "plugin_options"), ("-c=2", "cannot read"),
        ("--hold=1", "takes no value"), ("--comment \"\" -c2", "needs a value"), ("-J 'a", "quote"),
        ("-t 4h", "write --time=4:00:00"), ("--mem=1.5G", "write --mem=1536M"), ("--mem=", "cannot read"),
        ("--mail-type=finish", "cannot read --mail-type"), ("--begin=now+1fortnight", "cannot read --begin"),
        ("--array=5-1", "cannot read --array"), ("--tres-per-task=mem=3", "cannot read"), ("--hint=fast", "cannot read"),
        ("--mem=1G --mem-per-cpu=1G", "--mem=1G (line 2) together with --mem-per-cpu=1G"),
        ("-G1 -c2 --cpus-per-gpu=4", "together"), ("-c2 --tres-per-task=cpu=3", "together"),
        ("-G2 --ntasks-per-gpu=1 --ntasks-per-node=2", "together"), ("--gpus-per-socket=1", "without --sockets-per-node"),
        ("--gpus-per-task=1", "without --ntasks"), ("--mem-per-gpu=1G", "without GPUs"), ("--ntasks-per-gpu=2 -n3", "multiple"),
        ("-G2 --gres=gpu:4", "--gpus (2) is less"), ("-G2 -N3", "less than --nodes"), ("-G3 --gpus-per-node=2", "multiple"),
        ("-N2 -G8 --gpus-per-node=2", "make 4 nodes"), ("-G2 --gpus-per-task=1 -n3", "make 2 tasks"),
        ("-G a100:4 --gres=gpu:2", "with and without a model"), ("-N3 --segment=2", "multiple"), ("-t30 --time-min=90", "less"),
    ];
    for (options, cause) in refused {
        let error = resolve(&format!("#SBATCH {options}"), &[], "").map(drop).unwrap_err().to_string();
        assert!(error.contains(cause), "{options}: {error}");
    }
    assert!(read_script("echo hello").unwrap_err().to_string().contains("no #SBATCH line"));
}

#[test]
fn a_command_keeps_other_flags_and_takes_back_what_a_flag_replaced() {
    assert_eq!(
        command("", &[], "-G1 -J 'a b' -H --wrap=true"),
        "sbatch --gpus=1 --job-name='a b' --hold --wrap=true"
    );
    assert_eq!(command("#SBATCH -G2 -o log", &[], "--gres=gpu:4"), "sbatch --gres=gpu:4 --gpus= in/job.sh");
    assert_eq!(command("#SBATCH --gres=gpu:2", &[], "-G4"), "sbatch --gpus=4 --gres=none in/job.sh");
    assert_eq!(command("#SBATCH --gres=gpu:2,tmp:1G", &[], "-G4"), "sbatch --gres=tmp:1G --gpus=4 in/job.sh");
    assert_eq!(
        command("", &[("SBATCH_GPUS", "2")], "--gres=gpu:4"),
        "env -u SBATCH_GPUS sbatch --gres=gpu:4"
    );
    let both = "env -u SBATCH_GPUS sbatch --gres=gpu:4 --gpus= in/job.sh";
    assert_eq!(command("#SBATCH -G1", &[("SBATCH_GPUS", "2")], "--gres=gpu:4"), both);
    assert_eq!(resolve("#SBATCH -G2", &[], "--gres=gpu:4").unwrap().0.gpus_per(Per::Job), None);
}

#[test]
fn a_command_hides_directives_that_no_flag_takes_back() {
    assert_eq!(
        command("#SBATCH --mem-per-cpu=1G -o log\n#SBATCH --image x --container-writable", &[], "--mem=3G"),
        "sed '1,3s/^#SBATCH/##SBATCH/' in/job.sh | sbatch --mem=3G --output=log --image=x --container-writable --job-name=job.sh"
    );
}
