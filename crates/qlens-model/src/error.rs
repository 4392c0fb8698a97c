/// Why a source gave no answer. Each message is shown to the user as it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The scheduler could not be asked, or it refused.
    #[error("{0}")]
    Unavailable(String),
    /// The source's first read is still under way.
    #[error("{0}")]
    NotReadYet(String),
    /// A reply or a saved file is cut, foreign or too large.
    #[error("{file}: {cause}")]
    Unreadable { file: String, cause: String },
    /// A flag, a setting or a shape is wrong.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    pub fn unreadable(file: impl ToString, cause: impl ToString) -> Self {
        Self::Unreadable { file: file.to_string(), cause: cause.to_string() }
    }
}
