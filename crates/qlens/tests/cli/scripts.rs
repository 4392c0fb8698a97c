//! `fit` on a batch script.

use serde_json::json;

use crate::SLURM_DEMO;
use crate::support::{Run, Sandbox, assert_has, columns};

const SCRIPT: &str = "#!/bin/bash\n#SBATCH --job-name='my job' -p GPUQ\n#SBATCH --gres=gpu:a100:2 # two\n\
    #SBATCH -c 16 --mem 120G\n\n#SBATCH --time=0:30:00\nsrun python train.py\n";

fn fit(script: &str, flags: &str) -> Run {
    Sandbox::new().write("job.sbatch", script).run(&format!("fit job.sbatch {flags} {SLURM_DEMO} --json"))
}

#[test]
fn a_script_gives_the_answer_of_its_flags_however_it_was_saved() {
    let flags =
        Sandbox::new().rows(&format!("fit -p GPUQ --gres=gpu:a100:2 -c16 --mem=120G -t30 {SLURM_DEMO}"));
    let fields = ["pool", "exists", "free", "now", "nodes"];
    for script in [SCRIPT.to_owned(), format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n"))] {
        assert_eq!(columns(&fit(&script, "").rows(), &fields), columns(&flags, &fields));
    }
}

#[test]
fn flags_override_the_script() {
    let submit = "--partition=short --gres=gpu:a100:2 --cpus-per-task=16 --time=0:30:00 --mem=1G";
    assert_has(&fit(SCRIPT, "-p short --mem=1G").rows()[0], json!({"pool": "short", "submit": submit}));
}

#[test]
fn what_is_left_out_is_said() {
    fit(&format!("{SCRIPT}#SBATCH -N2\n"), "").exits(0).says("line 8");
    fit("#SBATCH -c1 --contiguous\n", "").exits(0).says("--contiguous");
}

#[test]
fn a_bad_script_is_refused_by_name_and_line() {
    fit("#!/bin/sh\n#SBATCH --mem=lots\n", "").exits(2).says("job.sbatch: line 2");
    fit("print('hello')\n", "").exits(2).says("no #SBATCH line");
}

#[test]
fn a_dash_from_a_word_processor_is_refused() {
    fit("#SBATCH \u{2013}gres=gpu:1\n", "").exits(2).says("line 1");
}

#[test]
fn a_choice_between_licences_is_not_taken_for_a_missing_one() {
    assert_has(&fit(SCRIPT, "-L 'a:1|b:1'").rows()[0], json!({"now": null}));
}

#[test]
fn mincpus_on_several_nodes_is_said_to_be_a_least_count() {
    fit("#SBATCH -N2 --mincpus=8\n", "").exits(0).says("more copies may start");
}

#[test]
fn a_script_with_bare_carriage_returns_is_told_so() {
    let sandbox = Sandbox::new();
    sandbox
        .write("job.sbatch", "#!/bin/sh\r#SBATCH -c2\r")
        .run("fit job.sbatch --demo")
        .exits(2)
        .says("carriage return");
}
