//! The whole command that submits a shape.

use std::path::Path;

use qlens_model::words::shell_word;

use crate::options::shape_option;
use crate::setting::{Aspect, OptionOrigin, Setting};

/// What a command needs besides a shape's own flags. It stays with the asker, since a server has no use for it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SbatchCall {
    /// What stands before `sbatch`.
    before: Vec<String>,
    /// The job's other flags, and its script.
    after: Vec<String>,
    /// The command is `srun`, which takes the same flags.
    is_interactive: bool,
    /// Whether the command names what to run.
    pub has_script: bool,
    /// Those that the job may go to; empty for the one at hand.
    pub clusters: Vec<String>,
    /// Sentences on how the options were read.
    pub remarks: Vec<String>,
}

/// What a command must know of a batch script.
#[derive(Debug, Default)]
pub(crate) struct ScriptFile {
    /// `None` if it was pasted or piped.
    pub path: Option<String>,
    /// The number of the last line that sbatch reads as `#SBATCH`.
    pub last_directive: usize,
    pub has_windows_line_ends: bool,
    pub has_byte_order_mark: bool,
    pub has_pbs_lines: bool,
}

impl SbatchCall {
    /// `replaced` are the options that another took the place of. sbatch would still obey them, or refuse the two.
    pub(crate) fn new(script: Option<&ScriptFile>, kept: &[Setting], replaced: &[Setting]) -> Self {
        let has = |long: &str| kept.iter().any(|setting| setting.long == long);
        let is_in_script = |setting: &&Setting| matches!(setting.origin, OptionOrigin::Script(_));
        let to_undo = || replaced.iter().filter(is_in_script);
        // No flag undoes the other options, so sbatch must not see the script's directives at all.
        let undoing: Option<Vec<String>> = to_undo().map(undoing).collect();
        let hides_directives = undoing.is_none();
        let is_repeated = |setting: &&Setting| {
            let is_own = shape_option(&setting.long).is_some() && !setting.is_cleared();
            let is_written_later = is_own || ["partition", "clusters", "nodefile"].contains(&&*setting.long);
            !is_written_later
                && (setting.origin == OptionOrigin::Flag || (hides_directives && is_in_script(setting)))
        };
        let mut call =
            Self { has_script: has("wrap"), after: undoing.unwrap_or_default(), ..Self::default() };
        call.after.extend(kept.iter().filter(is_repeated).map(Setting::flag));
        if let Some(script) = script {
            call.add_script(script, hides_directives, has("job-name"));
        }
        // sbatch itself drops a variable's memory for another option's.
        for setting in replaced.iter().filter(|setting| !setting.decides(Aspect::Memory)) {
            if let OptionOrigin::Variable(name) = setting.origin {
                call.before.push(format!("env -u {name}"));
            }
        }
        call
    }

    fn add_script(&mut self, script: &ScriptFile, hides_directives: bool, has_name: bool) {
        let mut edits = Vec::from_iter(script.has_windows_line_ends.then(|| r"s/\r$//".to_owned()));
        edits.extend(script.has_byte_order_mark.then(|| "1s/^[^#]*//".to_owned()));
        if hides_directives {
            edits.extend(
                (script.last_directive > 0)
                    .then(|| format!("1,{}s/^#SBATCH/##SBATCH/", script.last_directive)),
            );
            self.after.extend(script.has_pbs_lines.then(|| "--ignore-pbs".to_owned()));
        }
        let path = script.path.as_deref();
        self.has_script = path.is_some() || !edits.is_empty();
        if edits.is_empty() {
            return self.after.extend(path.map(shell_word));
        }
        // The web page puts its own name for SCRIPT.
        self.before.push(format!("sed '{}' {} |", edits.join(";"), path.map_or("SCRIPT".into(), shell_word)));
        // A job that comes through a pipe would be named `sbatch`.
        let name = path.and_then(|path| Path::new(path).file_name()?.to_str()).filter(|_| !has_name);
        self.after.extend(name.map(|name| format!("--job-name={}", shell_word(name))));
    }

    pub fn make_interactive(&mut self, shell: &str) {
        self.after.extend(["--pty".into(), shell_word(shell)]);
        (self.is_interactive, self.has_script) = (true, true);
    }

    /// `sbatch` is that word with a pool's and the shape's flags.
    pub fn around(&self, sbatch: &str) -> String {
        let sbatch = &if self.is_interactive { sbatch.replacen("sbatch", "srun", 1) } else { sbatch.into() };
        let words = self
            .before
            .iter()
            .map(String::as_str)
            .chain([sbatch.as_str()])
            .chain(self.after.iter().map(String::as_str));
        words.collect::<Vec<_>>().join(" ")
    }
}

/// The flag that takes back a script's option, if sbatch has one. On 26.05 an empty `--gpus-per-node` still
/// rules out `--gres`.
fn undoing(setting: &Setting) -> Option<String> {
    match setting.long.as_str() {
        "gres" => Some("--gres=none".into()),
        "gpus" => Some("--gpus=".into()),
        _ => None,
    }
}
