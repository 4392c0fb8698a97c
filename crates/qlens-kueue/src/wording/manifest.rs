//! Why a manifest cannot be read, and what of it an answer leaves out.

use derive_more::Display;
use qlens_model::words::{count, list};

#[derive(Debug, Display)]
pub(crate) enum ManifestFault {
    /// In the parser's words.
    Syntax(String),
    #[display("it holds no batch Job or other kind of job that qlens reads, only {}", list(_0, 6))]
    NoJob(Vec<String>),
    #[display("it holds {}, {}; give one at a time", count(_0.len() as u64, "job"), list(_0, 6))]
    SeveralJobs(Vec<String>),
    #[display("{_0} has no pod template where that kind keeps it")]
    NoTemplate(String),
    #[display("its pod template has no containers")]
    NoContainers,
    #[display("{} is not a whole number", _0.rsplit('/').next().unwrap_or(_0))]
    NotANumber(&'static str),
    #[display(
        "its size is in runtime {_0}, which qlens does not read; set trainer.resourcesPerNode and numNodes"
    )]
    SizeInRuntime(String),
    #[display("its pod group has a total count of {total}, but the file holds {} that differ", count(*given, "Pod"))]
    PartOfGroup { given: u64, total: u32 },
}

/// The words follow "The counts leave out".
#[derive(Debug, Display)]
pub(crate) enum Omission {
    /// By kind and name.
    Document(String),
    #[display("all but one of its {_0} replicas (Kueue admits each by itself)")]
    OtherReplicas(u32),
    #[display("its DRA claims")]
    Claims,
    #[display("whatever runtime {_0} adds")]
    Runtime(String),
    #[display("Ray's {_0} container")]
    RaySidecar(&'static str),
    #[display("differences in pod size outside Kueue")]
    PodSizes,
    #[display("node selectors outside Kueue")]
    Selectors,
}
