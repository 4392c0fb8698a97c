use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// No source knows a job of that name.
    #[error("{0}")]
    NoSuchJob(String),
    /// A server does not know the asker, or refuses them.
    #[error("{0}")]
    Unauthorized(String),
}

/// Why there is no answer, for programs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// A flag, a parameter, a setting or a shape is wrong.
    Usage,
    /// No source knows a job of that name.
    NoSuchJob,
    /// A reply or a saved file is cut, foreign or too large.
    Unreadable,
    /// A server does not know the asker, or refuses them.
    Unauthorized,
    /// Anything else: a source failed, or does not have what was asked for.
    #[default]
    #[serde(other)]
    Unavailable,
}

impl Error {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Usage(_) => ErrorCode::Usage,
            Self::NoSuchJob(_) => ErrorCode::NoSuchJob,
            Self::Unreadable { .. } => ErrorCode::Unreadable,
            Self::Unauthorized(_) => ErrorCode::Unauthorized,
            Self::Unavailable(_) | Self::NotReadYet(_) => ErrorCode::Unavailable,
        }
    }

    pub fn unreadable(file: impl ToString, cause: impl ToString) -> Self {
        Self::Unreadable { file: file.to_string(), cause: cause.to_string() }
    }
}
