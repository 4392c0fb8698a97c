//! `fit` on a batch script.

use serde_json::json;

use crate::ODD_SLURM;
use crate::fake_slurm::login_node;
use crate::support::serving::Serving;
use crate::support::{Finish, Run, Sandbox, assert_has, columns};

const SCRIPT: &str = "#!/bin/bash\n#SBATCH --job-name='my job' -p GPUQ\n#SBATCH --gres=gpu:a100:2 # two\n\
    #SBATCH -c 16 --mem 120G\n\n#SBATCH --time=0:30:00\nsrun python train.py\n";

fn fit(script: &str, flags: &str) -> Run {
    Sandbox::new().write("job.sbatch", script).run(&format!("fit job.sbatch {flags} {ODD_SLURM} --json"))
}

#[test]
fn a_script_gives_the_answer_of_its_flags_however_it_was_saved() {
    let flags =
        Sandbox::new().rows(&format!("fit -p GPUQ --gres=gpu:a100:2 -c16 --mem=120G -t30 {ODD_SLURM}"));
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
    let run = |flags: &str| Sandbox::new().run(&format!("fit --from odd {flags}"));
    run("--source slurm -c1 --contiguous --hold").shows("These counts leave out --contiguous and --hold.");
    for source in ["kueue", "github"] {
        run(&format!("--source {source} -t5 --nice --begin=now+60 -a 1-4"))
            .shows("leave out --nice, --begin and --array.");
    }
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
        .run("fit job.sbatch --from odd")
        .exits(2)
        .says("carriage return");
}

#[test]
fn the_command_has_the_script_and_the_other_flags() {
    let shape = "--partition=short --cpus-per-task=16 --mem=120G --time=0:30:00 --gpus=1";
    let command = format!("sbatch {shape} --gres=none --job-name='a b' job.sbatch");
    let run = fit(SCRIPT, "-p short -G1 -J 'a b'");
    assert_has(&run.rows()[0], json!({"submit": shape, "command": command}));
    run.says("--gpus=1 takes the place of --gres=gpu:a100:2 (line 3).");
    Sandbox::new()
        .run(&format!("fit -p CPUQ -c1 {ODD_SLURM}"))
        .shows("Add your script to: sbatch --partition=CPUQ");
}

#[test]
fn what_sbatch_would_refuse_has_no_answer() {
    fit("#SBATCH -G1 --mem=1G\n#SBATCH --mem-per-gpu=1G\n", "").exits(2).says("--mem-per-gpu=1G (line 2)");
    fit("#SBATCH --partiton=GPUQ\n", "").exits(2).says("did you mean --partition?");
    fit(SCRIPT, "--gpus-per-socket=1").exits(2).says("without --sockets-per-node");
}

#[test]
fn a_plugins_option_is_taken_once_it_is_configured() {
    let sandbox = Sandbox::new();
    sandbox
        .write("job", "#SBATCH -c1 --image=centos\n")
        .run("fit job --from odd")
        .exits(2)
        .says("plugin_options");
    sandbox.configure("[fit]\nplugin_options = ['image']").run("fit job --from odd").exits(0);
}

#[test]
fn variables_and_host_files_are_the_askers_and_never_the_servers() {
    let nodes = ["n1", "n2", "n3"].map(|name| crate::fake_slurm::node(name, "Gres=gpu:4"));
    let (site, asker) = (login_node(&nodes, &[]), Sandbox::new());
    site.write("hosts", "n1\nn2\n");
    let mut serve = site.command("serve --slurm");
    serve.env("SBATCH_GRES", "gpu:4");
    let server = Serving::ready(serve);
    assert_has(&server.json("fit?cpus-per-task=16")["rows"][0], json!({"free": 6}));
    let (status, body) = server.get("/api/v1/fit?exclude=./hosts");
    assert!(status == 400 && body.contains("a server reads none"), "{body}");

    asker.write("hosts", "# flaky\r\nn3\r\n").write("job", "#!/bin/sh\n#SBATCH --gres=gpu:1 -x ./hosts\n");
    let run = asker
        .command(&format!("fit job --json --server {}", server.address))
        .env("SBATCH_GRES", "gpu:2")
        .finish();
    let command = "sbatch --partition=gpu --exclude=n3 --gres=gpu:2 job";
    assert_has(&run.says("SBATCH_GRES=gpu:2").rows()[0], json!({"free": 4, "command": command}));
}

#[test]
fn a_server_answers_for_every_option_as_the_command_does() {
    let site = login_node(&[], &[]);
    let server = Serving::ready(site.command("serve --slurm"));
    let flags = "-n2 --tres-per-task=gres/gpu=1 --nice=5 -a 1-9%1 --switches=1@5 --segment=1 --sockets-per-node=2 \
        -b 2027-01-15T12:00 --timezone Asia/Tokyo --contiguous -o log --wrap=true";
    let rows = site.rows(&format!("fit {flags} --slurm"));
    assert_eq!(rows, site.rows(&format!("fit {flags} --server {}", server.address)));
    assert_has(&rows[0], json!({"exists": 2, "left_out": ["--contiguous"]}));
}
