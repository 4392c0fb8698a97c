//! One option as it was given.

use qlens_model::words::shell_word;
use qlens_model::{Error, Per, Shape};

use crate::options::{needs_value, shape_option};
use crate::wording::Rejection;

/// Where an option was given. Each beats those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OptionOrigin {
    Manifest,
    /// With the line's number.
    Script(usize),
    Variable(&'static str),
    Flag,
}

#[derive(Debug, Clone)]
pub(crate) struct Setting {
    pub long: String,
    pub value: String,
    pub origin: OptionOrigin,
}

/// What several options can each decide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aspect {
    Memory,
    Cpus,
    Gpus,
    Hosts,
    Sharing,
}

impl OptionOrigin {
    pub(crate) fn error(self, rejection: &Rejection) -> Error {
        Error::Usage(match self {
            Self::Script(number) => format!("line {number}: {rejection}"),
            Self::Variable(name) => format!("{name}: {rejection}"),
            Self::Manifest | Self::Flag => rejection.to_string(),
        })
    }
}

impl Setting {
    pub(crate) fn new(long: &str, value: impl Into<String>, origin: OptionOrigin) -> Self {
        Self { long: long.to_owned(), value: value.into(), origin }
    }

    pub(crate) fn is_variable(&self) -> bool {
        matches!(self.origin, OptionOrigin::Variable(_))
    }

    /// An empty value, as templates leave them, undoes these options. sbatch refuses it for the shape's others.
    pub(crate) fn is_cleared(&self) -> bool {
        const CLEARABLE: [&str; 6] =
            ["array", "constraint", "exclude", "licenses", "nodelist", "reservation"];
        let long = self.long.as_str();
        let may_be_empty =
            CLEARABLE.contains(&long) || long.starts_with("gpus") || shape_option(long).is_none();
        self.value.trim().is_empty() && needs_value(long) && may_be_empty
    }

    /// The shape of this option by itself.
    pub(crate) fn alone(&self) -> Shape {
        let mut shape = Shape::default();
        let is_read =
            shape_option(&self.long).is_some_and(|option| option.apply(&mut shape, &self.value).is_ok());
        if is_read { shape } else { Shape::default() }
    }

    pub(crate) fn gpus_per_node(&self) -> Option<u64> {
        self.alone().gpus_per(Per::Node)
    }

    pub(crate) fn decides(&self, aspect: Aspect) -> bool {
        let shape = self.alone();
        match aspect {
            Aspect::Memory => shape.memory.is_some(),
            Aspect::Cpus => shape.cpus_per_task.or(shape.cpus_per_gpu).is_some(),
            Aspect::Gpus => shape.devices.iter().any(|device| device.is_gpu()),
            Aspect::Hosts => ["nodelist", "nodefile"].contains(&&*self.long),
            Aspect::Sharing => ["exclusive", "oversubscribe"].contains(&&*self.long),
        }
    }

    /// The entries of its list that say nothing of the aspect.
    pub(crate) fn without(&self, aspect: Aspect) -> Option<Self> {
        let entries = self.value.split(',').filter(|_| ["gres", "tres-per-task"].contains(&&*self.long));
        let kept: Vec<&str> =
            entries.filter(|entry| !Self::new(&self.long, *entry, self.origin).decides(aspect)).collect();
        (!kept.is_empty()).then(|| Self::new(&self.long, kept.join(","), self.origin))
    }

    /// For a shell.
    pub(crate) fn flag(&self) -> String {
        match self.value.as_str() {
            "" if self.is_cleared() && crate::options::completed(&self.long).is_ok() => {
                format!("--{}=", self.long)
            }
            "" => shell_word(&format!("--{}", self.long)),
            value => format!("{}={}", shell_word(&format!("--{}", self.long)), shell_word(value)),
        }
    }

    /// For a sentence.
    pub(crate) fn named(&self) -> String {
        match self.origin {
            OptionOrigin::Manifest => format!("the manifest's {}", self.flag()),
            OptionOrigin::Script(number) => format!("{} (line {number})", self.flag()),
            OptionOrigin::Variable(name) => format!("{name}={}", shell_word(&self.value)),
            OptionOrigin::Flag => self.flag(),
        }
    }
}
