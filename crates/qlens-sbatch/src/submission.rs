//! A job's options from every place that sbatch reads, and which of them count.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use qlens_model::{Error, Shape};

use crate::begin::parse_begin;
use crate::call::{SbatchCall, ScriptFile};
use crate::options::{is_unmodelled, shape_option};
use crate::pbs::PbsLines;
use crate::setting::{Aspect, OptionOrigin, Setting};
use crate::values::hosts_in;
use crate::wording::{Omission, Rejection, Remark};
use crate::{directives, variables, verify};

/// sbatch drops `--hint` beside any of these.
const OVERRIDE_HINT: [&str; 3] = ["extra-node-info", "ntasks-per-core", "threads-per-core"];
/// 26.05 drops it beside these too, and 22.05 does not. Written as `--threads-per-core`, it holds on both.
const OVERRIDE_HINT_LATELY: [&str; 2] = ["cores-per-socket", "sockets-per-node"];

/// Gives the text of a host file.
pub type FileReader = fn(&str) -> std::io::Result<String>;

/// What is given to sbatch. Flags beat variables, which beat a script.
#[derive(Debug, Default)]
pub struct Submission {
    /// Holds a manifest's text, and what is left out so far.
    base: Shape,
    script: Option<ScriptFile>,
    directives: Vec<Setting>,
    pbs: PbsLines,
    variables: Vec<Setting>,
    flags: Vec<Setting>,
    remarks: Vec<String>,
}

/// The shape of a script by itself, whether or not sbatch would take its options together.
pub fn read_script(script: &str) -> Result<Shape, Error> {
    let mut submission = Submission::of_script(script, None, &[])?;
    let mut settings = submission.in_order()?;
    keep_last(&mut settings);
    submission.shape_of(&settings, &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), None)
}

impl Submission {
    /// `#SBATCH` lines count until the first command. `plugin_options` are those that the site adds to sbatch.
    pub fn of_script(text: &str, path: Option<&str>, plugin_options: &[String]) -> Result<Self, Error> {
        let (has_byte_order_mark, text) = (text.starts_with('\u{feff}'), text.trim_start_matches('\u{feff}'));
        let mut new = Self { pbs: PbsLines::of(text), ..Self::default() };
        let (mut last_directive, mut in_header) = (0, true);
        for (line, number) in text.lines().zip(1..) {
            let trimmed = line.trim_start();
            in_header &= trimmed.is_empty() || trimmed.starts_with('#');
            let Some(options) = trimmed.strip_prefix("#SBATCH") else { continue };
            if !in_header || trimmed.len() < line.len() {
                let ignored = if in_header { Omission::Indented } else { Omission::AfterCommand };
                new.base.unmodelled.push(ignored(number).to_string());
                continue;
            }
            let origin = OptionOrigin::Script(number);
            let settings = directives::settings(options, origin, plugin_options).and_then(|settings| {
                settings.iter().try_for_each(readable)?;
                Ok(settings)
            });
            new.directives.extend(settings.map_err(|rejection| origin.error(&rejection))?);
            last_directive = number;
        }
        if last_directive == 0 && !new.pbs.are_present {
            let rejection = if text.contains("\r#SBATCH") {
                Rejection::BareCarriageReturns
            } else {
                Rejection::NoDirective
            };
            return Err(OptionOrigin::Flag.error(&rejection));
        }
        let (path, has_windows_line_ends) = (path.map(str::to_owned), text.contains("\r\n"));
        new.remarks.extend(
            (has_windows_line_ends || has_byte_order_mark).then(|| Remark::SavedOnWindows.to_string()),
        );
        new.remarks
            .extend((path.is_some() && !text.starts_with("#!")).then(|| Remark::NoInterpreter.to_string()));
        new.script = Some(ScriptFile {
            path,
            last_directive,
            has_windows_line_ends,
            has_byte_order_mark,
            has_pbs_lines: new.pbs.are_present,
        });
        Ok(new)
    }

    /// `shape` is what another scheduler read from a file of its own.
    pub fn of_manifest(shape: Shape) -> Self {
        let directives = shape
            .given
            .into_iter()
            .map(|(long, value)| Setting::new(long, value, OptionOrigin::Manifest))
            .collect();
        let base = Shape {
            document: shape.document,
            unmodelled: shape.unmodelled,
            pools: shape.pools,
            ..Shape::default()
        };
        Self { base, directives, ..Self::default() }
    }

    /// A manifest does not go through sbatch, so they leave it alone.
    pub fn add_variables(&mut self, lookup: impl Fn(&str) -> Option<String>) {
        if self.base.document.is_none() {
            self.variables = variables::settings(lookup);
        }
    }

    pub fn add_flag(&mut self, long: &str, value: &str) {
        self.flags.push(Setting::new(long, value, OptionOrigin::Flag));
    }

    /// As they stand after `sbatch`.
    pub fn add_flags(&mut self, line: &str) -> Result<(), Error> {
        self.flags.extend(
            directives::settings(line, OptionOrigin::Flag, &[])
                .map_err(|rejection| OptionOrigin::Flag.error(&rejection))?,
        );
        Ok(())
    }

    /// Names something that the asker has found the shape to lack.
    pub fn leave_out(&mut self, what: &str) {
        self.base.unmodelled.push(what.to_owned());
    }

    /// Whether it asks for nothing that bears on what fits. Variables alone make no job.
    pub fn is_empty(&self) -> bool {
        let bears = |flag: &Setting| {
            shape_option(&flag.long).is_some() || is_unmodelled(&flag.long) || flag.long == "nodefile"
        };
        self.script.is_none() && self.base.document.is_none() && !self.flags.iter().any(bears)
    }

    /// The error is what sbatch would refuse. With no `read_file`, as on a server, a host file is refused too.
    pub fn resolve(
        mut self,
        now: &ZonedDateTime,
        read_file: Option<FileReader>,
    ) -> Result<(Shape, SbatchCall), Error> {
        let mut settings = self.in_order()?;
        for setting in &settings {
            verify::value(setting).map_err(|rejection| setting.origin.error(&rejection))?;
        }
        let mut replaced = settings.clone();
        keep_last(&mut settings);
        let gone =
            self.settle_rivals(&mut settings).map_err(|rejection| OptionOrigin::Flag.error(&rejection))?;
        // With an option's last value gone, sbatch would fall back on an earlier one.
        replaced.retain(|setting| gone.contains(&setting.long));
        let shape = self.shape_of(&settings, now, read_file)?;
        verify::together(&shape, &settings).map_err(|rejection| OptionOrigin::Flag.error(&rejection))?;
        let find = |long| settings.iter().find(|setting| setting.long == long);
        if let Some(wrap) =
            find("wrap").filter(|wrap| wrap.origin == OptionOrigin::Flag && self.script.is_some())
        {
            return Err(OptionOrigin::Flag.error(&Rejection::Exclusive(wrap.named(), "a script".into())));
        }
        let applied = settings.iter().filter(|setting| setting.is_variable() && setting.long != "job-name");
        let applied: Vec<String> = applied.map(Setting::named).collect();
        self.remarks.extend((!applied.is_empty()).then(|| Remark::Variables(&applied).to_string()));
        let mut call = SbatchCall::new(self.script.as_ref(), &settings, &replaced);
        (call.clusters, call.remarks) = (find("clusters").map(names).unwrap_or_default(), self.remarks);
        Ok((shape, call))
    }

    /// As sbatch applies them. `#PBS` lines come after `#SBATCH` lines, wherever they stand.
    fn in_order(&mut self) -> Result<Vec<Setting>, Error> {
        let given = || self.directives.iter().chain(&self.variables).chain(&self.flags);
        let pbs = if given().any(|setting| setting.long == "ignore-pbs") {
            &PbsLines::default()
        } else {
            &self.pbs
        };
        if let Some((origin, rejection)) = &pbs.rejection {
            return Err(origin.error(rejection));
        }
        self.base.unmodelled.extend(pbs.left_out.iter().cloned());
        Ok([&self.directives, &pbs.settings, &self.variables, &self.flags]
            .into_iter()
            .flatten()
            .cloned()
            .collect())
    }

    /// Where two options decide one thing, takes out the one that gives way, and returns the names of those.
    fn settle_rivals(&mut self, settings: &mut Vec<Setting>) -> Result<Vec<String>, Rejection> {
        let mut replaced = Vec::new();
        for aspect in [Aspect::Memory, Aspect::Cpus, Aspect::Gpus, Aspect::Hosts, Aspect::Sharing] {
            while let Some((loser, winner)) = contest(settings, aspect)? {
                let (new, old) = (settings[winner].named(), settings.remove(loser));
                self.remarks.push(Remark::Replaced { new, old: old.named() }.to_string());
                match old.without(aspect) {
                    Some(rest) => settings.insert(loser, rest),
                    None => replaced.push(old.long),
                }
            }
        }
        if let Some(hint) = settings.iter().find(|setting| setting.long == "hint").cloned() {
            let overrides = |setting: &Setting| OVERRIDE_HINT.contains(&&*setting.long);
            settings.retain(|setting| !(overrides(setting) && setting.is_variable() && !hint.is_variable()));
            let is_overridden = settings.iter().any(overrides);
            let is_in_doubt = settings.iter().any(|setting| OVERRIDE_HINT_LATELY.contains(&&*setting.long));
            settings.retain(|setting| !((is_overridden || is_in_doubt) && setting.long == "hint"));
            if is_in_doubt && !is_overridden && hint.alone().threads_per_core.is_some() {
                settings.push(Setting::new("threads-per-core", "1", OptionOrigin::Flag));
            }
        }
        Ok(replaced)
    }

    fn shape_of(
        &self,
        settings: &[Setting],
        now: &ZonedDateTime,
        read_file: Option<FileReader>,
    ) -> Result<Shape, Error> {
        let mut shape = self.base.clone();
        for setting in settings.iter().filter(|setting| !setting.is_cleared()) {
            apply(&mut shape, setting, now, read_file)
                .map_err(|rejection| setting.origin.error(&rejection))?;
        }
        let mut seen = std::collections::HashSet::new();
        shape.unmodelled.retain(|what| seen.insert(what.clone()));
        Ok(shape)
    }
}

fn readable(setting: &Setting) -> Result<(), Rejection> {
    let option = shape_option(&setting.long).filter(|_| !setting.is_cleared());
    option.map_or(Ok(()), |option| option.apply(&mut Shape::default(), &setting.value))
}

/// A later value of an option replaces an earlier one.
fn keep_last(settings: &mut Vec<Setting>) {
    let mut seen = std::collections::HashSet::new();
    settings.reverse();
    settings.retain(|setting| seen.insert(setting.long.clone()));
    settings.reverse();
}

/// The indexes of an option that gives way on this aspect, and of the one that it gives way to.
fn contest(settings: &[Setting], aspect: Aspect) -> Result<Option<(usize, usize)>, Rejection> {
    let rivals: Vec<usize> = (0..settings.len()).filter(|at| settings[*at].decides(aspect)).collect();
    let pairs = || {
        rivals.iter().flat_map(|early| {
            rivals.iter().filter(move |late| early < *late).map(move |late| (*early, *late))
        })
    };
    // sbatch would add a flag to the script's other form, or refuse the two. One who types it means it instead.
    let is_flag = |at: usize| settings[at].origin == OptionOrigin::Flag;
    if let Some(pair) = pairs().find(|(early, late)| is_flag(*late) && !is_flag(*early)) {
        return Ok(Some(pair));
    }
    for (early, late) in pairs() {
        let (one, other) = (&settings[early], &settings[late]);
        return Ok(Some(match aspect {
            // 22.05 takes the larger of `--gres` and `--gpus-per-node`, and 26.05 only one. The other forms bound one another.
            Aspect::Gpus => match one.gpus_per_node().zip(other.gpus_per_node()) {
                Some((first, second)) if first > second => (late, early),
                Some(_) => (early, late),
                None => continue,
            },
            Aspect::Hosts if one.long == "nodefile" => (late, early),
            Aspect::Hosts | Aspect::Sharing => (early, late),
            Aspect::Memory | Aspect::Cpus if other.is_variable() && !one.is_variable() => (late, early),
            Aspect::Memory | Aspect::Cpus => return Err(Rejection::Exclusive(one.named(), other.named())),
        }));
    }
    Ok(None)
}

fn apply(
    shape: &mut Shape,
    setting: &Setting,
    now: &ZonedDateTime,
    read_file: Option<FileReader>,
) -> Result<(), Rejection> {
    let (long, value) = (setting.long.as_str(), setting.value.as_str());
    let left_out = match long {
        "nodes" if value.contains([',', ':']) => Some(Omission::NodeSizes),
        "hint" if value == "memory_bound" => Some(Omission::MemoryBound),
        "tres-per-task" if value.contains("license") => Some(Omission::TaskLicenses),
        _ => is_unmodelled(long).then_some(Omission::Option(long)),
    };
    shape.unmodelled.extend(left_out.map(|omission| omission.to_string()));
    if long == "partition" {
        shape.pools = names(setting);
    }
    let Some(option) = shape_option(if long == "nodefile" { "nodelist" } else { long }) else {
        return Ok(());
    };
    if long == "begin" {
        shape.begin = Some(parse_begin(value, now).ok_or_else(|| option.unreadable(value))?);
    }
    if long != "nodefile" && !(["nodelist", "exclude"].contains(&long) && value.contains('/')) {
        return option.apply(shape, value);
    }
    let read = read_file.ok_or_else(|| Rejection::FileOnServer(value.into()))?;
    match hosts_in(&read(value).map_err(|cause| Rejection::HostFile(value.into(), cause.to_string()))?) {
        hosts if hosts.is_empty() => Err(Rejection::NoHosts(value.into())),
        hosts => option.apply(shape, &hosts),
    }
}

fn names(setting: &Setting) -> Vec<String> {
    setting.value.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}
