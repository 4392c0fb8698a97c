use std::path::PathBuf;

use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
#[error("the history {} {cause}", path.display())]
pub struct Error {
    pub(crate) path: PathBuf,
    pub(crate) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("is damaged ({0}), and was left as it is. Move it away and run `qlens sync` to start anew")]
    Damaged(String),
    #[error("is another program's database, and was left as it is")]
    Foreign,
    #[error("is of version {0}, from a newer qlens, and was left as it is")]
    Newer(usize),
    #[error("is in use by another qlens; try again")]
    Busy,
    #[error("could not be written, and keeps what it had: {0}")]
    Unwritable(String),
    #[error("could not be used: {0}")]
    Other(String),
}

impl From<rusqlite::Error> for Cause {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Self::Busy,
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure | ErrorCode::ReadOnly) => {
                Self::Unwritable(error.to_string())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<std::io::Error> for Cause {
    fn from(error: std::io::Error) -> Self {
        Self::Other(error.to_string())
    }
}
