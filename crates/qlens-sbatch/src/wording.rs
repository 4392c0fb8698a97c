//! The crate's sentences.

use derive_more::Display;
use qlens_model::words::list;

/// Why there is no answer: what sbatch would refuse, or what cannot be read.
#[derive(Debug, Display)]
pub(crate) enum Rejection {
    #[display(
        "sbatch has no option --{_0}. If a plugin of your site adds it, name it in `plugin_options` under [fit] in \
         the configuration"
    )]
    UnknownOption(String),
    #[display("sbatch has no option --{typed}; did you mean --{near}?")]
    Mistyped { typed: String, near: &'static str },
    #[display("sbatch has no option -{_0}")]
    UnknownLetter(char),
    #[display("--{_0} could be {}", list(_1, 8))]
    Ambiguous(String, Vec<String>),
    #[display("{_0:?} is not an option")]
    NotAnOption(String),
    #[display("{_0} needs a value on the same line; for an empty one, end its long name with =")]
    NoValue(String),
    #[display("--{_0} takes no value")]
    NeedlessValue(String),
    #[display("cannot read --{long} {value:?}. It takes: {takes}")]
    Value { long: &'static str, value: String, takes: &'static str },
    #[display("sbatch does not read --{long}={value}; write --{long}={written}")]
    Spelling { long: &'static str, value: String, written: String },
    #[display("a quote is not closed")]
    OpenQuote,
    #[display("a heterogeneous job has several shapes; give each part's flags in turn")]
    Heterogeneous,
    #[display("its lines end in a bare carriage return; save it with Unix line ends")]
    BareCarriageReturns,
    #[display("no #SBATCH line stands before the first command")]
    NoDirective,
    #[display("sbatch knows no #PBS -{_0}")]
    UnknownPbsLetter(char),
    #[display("cannot read the hosts in {_0}: {_1}")]
    HostFile(String, String),
    #[display("{_0} names no host")]
    NoHosts(String),
    #[display("{_0} is a file, and a server reads none; list the hosts, or ask with `qlens fit`")]
    FileOnServer(String),
    #[display("sbatch refuses {_0} together with {_1}")]
    Exclusive(String, String),
    #[display("sbatch refuses {_0} without {_1}")]
    Lacks(&'static str, &'static str),
    #[display("sbatch refuses this: {_0} ({_1}) must be a multiple of {_2} ({_3})")]
    NotMultiple(&'static str, u64, &'static str, u64),
    #[display("sbatch refuses this: {_0} ({_1}) is less than {_2} ({_3})")]
    Less(&'static str, u64, &'static str, u64),
    #[display("sbatch refuses this: the GPUs make {made} {what}, which {option} does not allow")]
    Contradicts { made: u64, what: &'static str, option: &'static str },
    #[display("sbatch refuses GPUs that are asked for both with and without a model")]
    MixedModels,
}

/// What an answer leaves out, as an item of a list.
#[derive(Display)]
pub(crate) enum Omission<'a> {
    #[display("--{_0}")]
    Option(&'a str),
    #[display("line {_0}, which sbatch ignores because it is indented")]
    Indented(usize),
    #[display("line {_0}, which sbatch ignores because it follows a command")]
    AfterCommand(usize),
    #[display("#PBS -l {_0}, which sbatch ignores")]
    PbsResource(&'a str),
    #[display("the #BSUB lines")]
    Bsub,
    #[display("the gaps between the sizes of --nodes")]
    NodeSizes,
    #[display("the one core a socket of --hint=memory_bound")]
    MemoryBound,
    #[display("the licences of --tres-per-task")]
    TaskLicenses,
}

/// How the options were read, where that could surprise.
#[derive(Display)]
pub(crate) enum Remark<'a> {
    #[display("As sbatch would, this applies {} from the environment.", list(_0, 12))]
    Variables(&'a [String]),
    #[display("{new} takes the place of {old}.")]
    Replaced { new: String, old: String },
    #[display(
        "sbatch refuses a script with Windows line ends or a byte-order mark, so the command removes them."
    )]
    SavedOnWindows,
    #[display("sbatch refuses this script until its first line names an interpreter, as in #!/bin/bash.")]
    NoInterpreter,
}
