//! The real sbatch runs `fit`'s command as the shape that was counted, and refuses what `fit` refuses.

use crate::slurm_lab::{GUEST, Lab, until};
use crate::support::Finish;

fn write_script(lab: &Lab, directives: &str) {
    lab.write("hosts", "a100-03\n# and\na100-04\n");
    lab.write(
        "job.sh",
        format!("#!/bin/sh\n#SBATCH -J probe -p GPUQ -o /dev/null -t 30\n{directives}\nexec sleep 1d\n"),
    );
}

/// Pastes the command into a shell, and finds each of `settings` in the job that starts.
#[track_caller]
fn runs_with(directives: &str, variables: &[(&str, &str)], flags: &str, settings: &[&str]) {
    let lab = Lab::enter();
    write_script(&lab, directives);
    let rows =
        lab.qlens_as(GUEST, &format!("fit job.sh {flags} --json")).envs(variables.to_vec()).finish().rows();
    let command = rows[0]["command"].as_str().unwrap();
    lab.command_as(GUEST, "sh", "-c").arg(command).envs(variables.to_vec()).finish().exits(0);
    until("the job to start", || lab.submitted_in("RUNNING") == 1);
    let id = lab.slurm("root", "squeue -h -n probe -o %i");
    let job = lab.slurm("root", &format!("scontrol -o show job {id}"));
    for setting in settings {
        assert!(job.split([' ', ',']).any(|word| word == *setting), "no {setting} after {command}: {job}");
    }
}

#[test]
fn other_flags_are_kept() {
    let flags = "--comment 'a#b' --nice=7 --mem=1.5G -t 1h";
    runs_with(
        "#SBATCH -G1#one",
        &[],
        flags,
        &["Comment=a#b", "Nice=7", "mem=1.50G", "TimeLimit=01:00:00", "gres/gpu=1"],
    );
}

#[test]
fn a_flag_replaces_another_form_of_gpus() {
    runs_with("#SBATCH --gpus=2", &[], "--gres=gpu:1", &["NumNodes=1", "gres/gpu=1"]);
    runs_with("#SBATCH --gres=gpu:2", &[], "--gpus=a100:1", &["gres/gpu=1"]);
    runs_with("#SBATCH --gpus-per-node=2", &[], "--gres=gpu:1", &["gres/gpu=1", "StdOut=/dev/null"]);
    runs_with("", &[("SBATCH_GPUS", "2")], "--gres=gpu:1", &["gres/gpu=1"]);
}

#[test]
fn a_flag_replaces_another_form_of_memory_or_cpus() {
    runs_with("#SBATCH -c2 --mem-per-cpu=1G --comment=kept", &[], "--mem=3G", &["mem=3G", "Comment=kept"]);
    runs_with("#SBATCH -G1 --cpus-per-gpu=4", &[], "-c2", &["NumCPUs=2"]);
    runs_with(
        "#PBS -l nodes=1:ppn=2,mem=4gb -m a",
        &[],
        "--mem-per-cpu=1G",
        &["NumTasks=2", "mem=2G", "MailType=FAIL"],
    );
}

#[test]
fn variables_host_files_and_windows_line_ends() {
    let variables = [("SBATCH_MEM_PER_NODE", "2G")];
    runs_with("#SBATCH --mem=1G -x ./hosts\r", &variables, "", &["ExcNodeList=a100-[03-04]", "mem=2G"]);
}

#[test]
fn a_named_cluster() {
    runs_with("#SBATCH -M lab -c2", &[], "", &["NumCPUs=2"]);
    let lab = Lab::enter();
    for command in ["nodes", "shares"] {
        let names =
            |flags| crate::support::columns(&lab.rows(&format!("{command} {flags}")), &["source", "name"]);
        assert_eq!([names("-M all"), names("-M lab --ssh login")], [names(""), names("")]);
    }
}

#[test]
fn fit_and_sbatch_refuse_the_same() {
    let lab = Lab::enter();
    #[rustfmt::skip]
    let directives = [
        "--mem=1G --mem-per-cpu=1G", "--gpu=1", "--gress=gpu:1", "--gpus-per-socket=1", "--gpus-per-socket=1 --sockets-per-node=2",
        "--gpus-per-task=1", "--gpus-per-task=1 -N2", "-G2 --gres=gpu:4", "-G4 --gres=gpu:2", "-G3 --gpus-per-node=2", "-G2 -N3",
        "-N2 -n1", "-G1 -c2 --cpus-per-gpu=2", "--mem-per-gpu=1G", "--cpus-per-gpu=2", "--ntasks-per-gpu=2 -n4", "-t 4h",
        "--mem=1.5G", "--mem=1GB", "--constraint= --exclude=", "--mem=", "--array=5-1", "--begin=teatime", "--begin=now+1h",
        "--begin=01/20/37-16:00", "-w ./missing", "--hold=1", "--mail-type=done", "-c=2", "--tasks=2",
    ];
    for options in directives {
        write_script(&lab, &format!("#SBATCH {options}"));
        let real = lab.command_as(GUEST, "sbatch", "--hold job.sh").finish();
        let own = lab.run("fit job.sh");
        assert_eq!(
            own.status,
            Some(if real.status == Some(0) { 0 } else { 2 }),
            "{options}: {}{}",
            real.stderr,
            own.stderr
        );
    }
}
