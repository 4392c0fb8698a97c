//! `#PBS` lines, as the options that sbatch makes of them (sbatch/xlate.c).

use lexopt::Arg;

use crate::directives::parser;
use crate::setting::{OptionOrigin, Setting};
use crate::values::parse_count;
use crate::wording::{Omission, Rejection};

/// sbatch looks for them through this many lines that are no comments.
const MOST_COMMANDS: usize = 100;
#[rustfmt::skip]
const SAME_VALUE: [(char, &str); 11] = [
    ('a', "begin"), ('A', "account"), ('e', "error"), ('J', "array"), ('M', "mail-user"), ('N', "job-name"),
    ('o', "output"), ('p', "nice"), ('q', "partition"), ('t', "array"), ('v', "export"),
];
const MAIL_TYPES: [(char, &str); 4] = [('a', "FAIL"), ('b', "BEGIN"), ('e', "END"), ('n', "NONE")];

/// What a script's `#PBS` lines come to.
#[derive(Debug, Default)]
pub(crate) struct PbsLines {
    pub settings: Vec<Setting>,
    pub left_out: Vec<String>,
    /// sbatch refuses it only if it reads these lines at all.
    pub rejection: Option<(OptionOrigin, Rejection)>,
    pub are_present: bool,
}

impl PbsLines {
    pub(crate) fn of(script: &str) -> Self {
        let (mut lines, mut commands) = (Self::default(), 0);
        for (line, number) in script.lines().zip(1..) {
            commands += usize::from(!line.starts_with('#'));
            if commands > MOST_COMMANDS {
                break;
            }
            if line.starts_with("#BSUB") {
                lines.left_out.push(Omission::Bsub.to_string());
            }
            let Some(options) = line.strip_prefix("#PBS") else { continue };
            lines.are_present = true;
            if let Err(rejection) = lines.read(options, OptionOrigin::Script(number)) {
                lines.rejection.get_or_insert((OptionOrigin::Script(number), rejection));
            }
        }
        lines
    }

    fn read(&mut self, line: &str, origin: OptionOrigin) -> Result<(), Rejection> {
        let mut parser = parser(line)?;
        while let Some(argument) = parser.next().map_err(|cause| Rejection::NotAnOption(cause.to_string()))? {
            let letter = match argument {
                Arg::Short(letter) => letter,
                Arg::Long(name) => return Err(Rejection::NotAnOption(format!("--{name}"))),
                Arg::Value(word) => return Err(Rejection::NotAnOption(word.to_string_lossy().into())),
            };
            let mut value = || match parser.value() {
                Ok(value) => Ok(value.to_string_lossy().into_owned()),
                Err(_) => Err(Rejection::NoValue(format!("#PBS -{letter}"))),
            };
            let mut set = |long, value: String| self.settings.push(Setting::new(long, value, origin));
            match letter {
                _ if let Some((_, long)) = SAME_VALUE.iter().find(|(own, _)| *own == letter) => {
                    set(long, value()?)
                }
                'h' => set("hold", String::new()),
                'l' => self.read_resources(&value()?, origin),
                'm' => {
                    let events = value()?.to_lowercase();
                    let types =
                        MAIL_TYPES.iter().filter(|(own, _)| events.contains(*own)).map(|(_, name)| *name);
                    set("mail-type", types.collect::<Vec<_>>().join(","));
                }
                'W' => value()?
                    .strip_prefix("depend=")
                    .into_iter()
                    .for_each(|jobs| set("dependency", jobs.into())),
                'c' | 'C' | 'j' | 'k' | 'r' | 'S' | 'u' => drop(value()?),
                'I' | 'V' | 'z' => {}
                _ => return Err(Rejection::UnknownPbsLetter(letter)),
            }
        }
        Ok(())
    }

    /// PBS Pro's values end at a colon, and all others only at a comma.
    fn read_resources(&mut self, mut list: &str, origin: OptionOrigin) {
        let (mut options, mut chunk) = (Vec::<(&str, String)>::new(), [None; 3]);
        while let Some((name, rest)) = list.split_once('=') {
            let of_chunk = ["select", "ncpus", "mpiprocs"].iter().position(|own| *own == name);
            let is_read =
                ["walltime", "cput", "pcput", "mem", "file", "nodes", "nice", "proc"].contains(&name);
            let ends: &[char] = if is_read { &[','] } else { &[',', ':'] };
            let value;
            (value, list) = rest.split_once(ends).unwrap_or((rest, ""));
            let long = match name {
                _ if let Some(at) = of_chunk => {
                    chunk[at] = parse_count(value);
                    ["nodes", "mincpus", "ntasks-per-node"][at]
                }
                "walltime" | "cput" | "pcput" => "time",
                "mem" => "mem",
                "nice" => "nice",
                "file" => "tmp",
                "proc" => "constraint",
                "nodes" => {
                    options.extend(node_options(value));
                    continue;
                }
                "naccelerators" => {
                    options.push(("gres", format!("gpu:{value}")));
                    continue;
                }
                "accelerator" => {
                    let is_first = options.iter().all(|(long, _)| *long != "gres");
                    options.extend(
                        (is_first && value.eq_ignore_ascii_case("true")).then(|| ("gres", "gpu:1".into())),
                    );
                    continue;
                }
                _ => {
                    self.left_out.push(Omission::PbsResource(name).to_string());
                    continue;
                }
            };
            options.push((long, value.to_owned()));
        }
        if let [Some(_), Some(cpus), Some(tasks)] = chunk
            && cpus > tasks
        {
            options.push(("cpus-per-task", (cpus / tasks).to_string()));
        }
        self.settings.extend(options.into_iter().map(|(long, value)| Setting::new(long, value, origin)));
    }
}

/// `2:ppn=16:gpus=2`, or `n1+n2`. sbatch takes every other word for a host.
fn node_options(value: &str) -> impl Iterator<Item = (&'static str, String)> {
    let parts = || value.split([':', '+']);
    let sum = |prefix| parts().filter_map(|part| parse_count(part.strip_prefix(prefix)?)).sum::<u64>();
    let (nodes, per_node, gpus) = (sum(""), sum("ppn="), sum("gpus="));
    let hosts: Vec<&str> =
        parts().filter(|part| part.starts_with(char::is_alphabetic) && !part.contains('=')).collect();
    let options = [
        (nodes > 0).then(|| ("nodes", nodes.to_string())),
        (per_node > 0).then(|| ("ntasks", per_node.saturating_mul(nodes.max(1)).to_string())),
        (gpus > 0).then(|| ("gpus-per-node", gpus.to_string())),
        (!hosts.is_empty()).then(|| ("nodelist", hosts.join(","))),
    ];
    options.into_iter().flatten()
}
