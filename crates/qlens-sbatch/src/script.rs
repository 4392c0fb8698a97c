//! The `#SBATCH` lines of a batch script.

use lexopt::Arg;
use qlens_model::{Error, Shape};

use crate::options::SHAPE_OPTIONS;

/// Options that change where or when a job starts, and that a shape does not hold.
#[rustfmt::skip]
const UNMODELLED: [&str; 29] = [
    "array", "bb", "bbf", "begin", "cluster-constraint", "clusters", "contiguous", "core-spec", "cores-per-socket",
    "deadline", "dependency", "extra-node-info", "gres-flags", "hint", "hold", "nodefile", "ntasks-per-core",
    "ntasks-per-socket", "overcommit", "oversubscribe", "prefer", "segment", "sockets-per-node", "spread-job",
    "switches", "thread-spec", "time-min", "tmp", "tres-per-task",
];
/// Options with no bearing on what fits, which a script may hold without comment.
#[rustfmt::skip]
const IRRELEVANT: [&str; 41] = [
    "acctg-freq", "batch", "chdir", "comment", "container", "container-id", "cpu-freq", "delay-boot",
    "distribution", "error", "export", "export-file", "extra", "get-user-env", "gid", "gpu-bind", "gpu-freq",
    "ignore-pbs", "input", "job-name", "kill-on-invalid-dep", "mail-type", "mail-user", "mem-bind", "network",
    "nice", "no-kill", "no-requeue", "open-mode", "output", "parsable", "profile", "propagate", "quiet",
    "requeue", "signal", "tres-bind", "verbose", "wait", "wait-all-nodes", "wckey",
];
#[rustfmt::skip]
const OTHER_SHORTS: [(char, &str); 21] = [
    ('a', "array"), ('B', "extra-node-info"), ('b', "begin"), ('D', "chdir"), ('d', "dependency"), ('e', "error"),
    ('F', "nodefile"), ('H', "hold"), ('i', "input"), ('J', "job-name"), ('k', "no-kill"), ('M', "clusters"),
    ('m', "distribution"), ('O', "overcommit"), ('o', "output"), ('p', "partition"), ('Q', "quiet"),
    ('S', "core-spec"), ('s', "oversubscribe"), ('v', "verbose"), ('W', "wait"),
];

/// Of the options above, those that take a value only after `=`, if at all.
#[rustfmt::skip]
const SWITCHES: [&str; 16] = [
    "contiguous", "get-user-env", "hold", "ignore-pbs", "nice", "no-kill", "no-requeue", "overcommit",
    "oversubscribe", "parsable", "propagate", "quiet", "requeue", "spread-job", "verbose", "wait",
];

/// sbatch's options besides [`SHAPE_OPTIONS`] and the partition: each one's name, its letter,
/// and whether it needs a value.
pub fn other_options() -> impl Iterator<Item = (&'static str, Option<char>, bool)> {
    let short = |long| OTHER_SHORTS.iter().find(|(_, own)| *own == long).map(|(short, _)| *short);
    UNMODELLED.into_iter().chain(IRRELEVANT).map(move |long| (long, short(long), !SWITCHES.contains(&long)))
}

/// Applies any of sbatch's options, by its long name.
pub fn set_option(shape: &mut Shape, long: &str, value: &str) -> Result<(), Error> {
    match SHAPE_OPTIONS.iter().find(|option| option.long == long) {
        Some(option) => option.apply(shape, value)?,
        None if long == "partition" => shape.pools = value.split(',').map(str::to_owned).collect(),
        None if long == "hint" && value == "nomultithread" => set_option(shape, "threads-per-core", "1")?,
        None if IRRELEVANT.contains(&long) => {}
        None => shape.unmodelled.push(format!("--{long}")),
    }
    Ok(())
}

/// Reads a script as sbatch does: directives count until the first command.
pub fn read_script(script: &str) -> Result<Shape, Error> {
    let mut shape = Shape::default();
    let (mut directives, mut in_header) = (0, true);
    for (index, line) in script.lines().enumerate() {
        let number = index + 1;
        let text = line.trim_start();
        in_header &= text.is_empty() || text.starts_with('#');
        let Some(options) = text.strip_prefix("#SBATCH") else { continue };
        if !in_header || text.len() < line.len() {
            let fault = if in_header { "is indented" } else { "follows a command" };
            shape.unmodelled.push(format!("line {number}, which sbatch ignores because it {fault}"));
            continue;
        }
        directives += 1;
        read_directive(&mut shape, options)
            .map_err(|cause| Error::Usage(format!("line {number}: {cause}")))?;
    }
    if directives == 0 && script.contains("\r#SBATCH") {
        return Err(Error::Usage(
            "its lines end in a bare carriage return; save it with Unix line ends".into(),
        ));
    }
    if directives == 0 {
        return Err(Error::Usage("no #SBATCH line stands before the first command".into()));
    }
    Ok(shape)
}

/// Reads the flags of one directive, without its `#SBATCH`.
pub fn read_flags(flags: &str) -> Result<Shape, Error> {
    let mut shape = Shape::default();
    read_directive(&mut shape, flags).map_err(|cause| Error::Usage(cause.to_string()))?;
    Ok(shape)
}

fn read_directive(shape: &mut Shape, options: &str) -> Result<(), Box<dyn std::error::Error>> {
    let words = shlex::split(options).ok_or("a quote is not closed")?;
    let mut parser = lexopt::Parser::from_args(words);
    while let Some(argument) = parser.next()? {
        let is_short = matches!(argument, Arg::Short(_));
        let long = match argument {
            Arg::Short(letter) => {
                long_for(letter).ok_or(format!("sbatch has no option -{letter}"))?.to_owned()
            }
            Arg::Long(name) => completed(name),
            Arg::Value(word) if word == "hetjob" || word == "packjob" => {
                return Err("a heterogeneous job has several shapes; give each part's flags in turn".into());
            }
            Arg::Value(word) => return Err(format!("{word:?} is not an option").into()),
        };
        let value = match SHAPE_OPTIONS.iter().find(|option| option.long == long) {
            Some(option) if option.value.is_none() => parser.optional_value(),
            Some(_) => Some(parser.value()?),
            // In `-HN2`, the rest of the word is more options.
            None if SWITCHES.contains(&long.as_str()) && is_short => None,
            None => parser.optional_value().or_else(|| parser.values().ok()?.next()),
        };
        set_option(shape, &long, &value.unwrap_or_default().to_string_lossy())?;
    }
    Ok(())
}

fn long_for(letter: char) -> Option<&'static str> {
    let shorts = SHAPE_OPTIONS.iter().filter_map(|option| Some((option.short?, option.long)));
    shorts.chain(OTHER_SHORTS).find(|(short, _)| *short == letter).map(|(_, long)| long)
}

/// sbatch takes any prefix that only one option has, such as `--part`.
fn completed(name: &str) -> String {
    let name = if name == "tasks-per-node" { "ntasks-per-node" } else { name };
    let all = SHAPE_OPTIONS
        .iter()
        .map(|option| option.long)
        .chain(UNMODELLED)
        .chain(IRRELEVANT)
        .chain(["partition"]);
    match all.filter(|long| long.starts_with(name)).collect::<Vec<_>>()[..] {
        [only] => only.to_owned(),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use qlens_model::Memory;

    #[test]
    fn directives_are_read_as_sbatch_reads_them() {
        let script = "#!/bin/bash\r\n\r\n#SBATCH -J 'my job' -N2 --part GPUQ,short # it's two nodes\r\n\
            #SBATCH --mem 1G --mem-per-cpu=\"1.5G\"\r\n##SBATCH -c 99\r\n#SBATCH -C 'a100|h100' -t 4h --exclusive\r\n\
            #SBATCH --array=1-9 --requeue\r\nsrun train\r\n#SBATCH -c 8\r\n";
        let shape = read_script(script).unwrap();
        assert_eq!(shape.pools, ["GPUQ", "short"]);
        assert_eq!((shape.memory, shape.cpus_per_task), (Some(Memory::PerCpu(1536)), None));
        assert_eq!(
            shape.flags().join(" "),
            "--nodes=2 --mem-per-cpu=1536M --constraint='a100|h100' --time=4:00:00 --exclusive"
        );
        assert_eq!(
            shape.unmodelled,
            ["--array", "line 9, which sbatch ignores because it follows a command"]
        );
    }

    #[test]
    fn counts_follow_from_one_another() {
        let totals = |flags: &str| {
            let totals = read_script(&format!("#SBATCH {flags}")).unwrap().totals();
            (totals.nodes, totals.gpus, totals.cpus)
        };
        assert_eq!(totals("-n16 --ntasks-per-node=8 --gres=gpu:2"), (2, 4, Some(16)));
        assert_eq!(totals("--gpus=8 --gpus-per-node=4"), (2, 8, None));
        assert_eq!(totals("-N2 --ntasks-per-node=2 --gpus-per-task=1 -c5"), (2, 4, Some(20)));
        assert_eq!(totals("-N4 -n2 --gres=gpu:1 --cpus-per-gpu=3"), (2, 2, Some(6)));
    }

    #[test]
    fn switches_can_be_joined_and_a_hint_is_written_back() {
        let shape = read_script("#SBATCH -QN2 --hint=nomultithread").unwrap();
        assert_eq!(shape.flags(), ["--nodes=2", "--threads-per-core=1"]);
    }

    #[test]
    fn a_bad_directive_is_named_by_its_line() {
        let error = |script| read_script(script).unwrap_err().to_string();
        assert!(error("#!/bin/sh\n#SBATCH --mem=lots").starts_with("line 2: cannot read --mem \"lots\""));
        assert!(error("#SBATCH --time = 5").starts_with("line 1: cannot read --time \"=\""));
        assert!(error("#SBATCH -c1\n#SBATCH hetjob").contains("heterogeneous"));
        assert!(error("echo hello").contains("no #SBATCH line"));
    }
}
