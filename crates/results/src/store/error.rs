use std::{fmt::Display, io, path::Path};

use rusqlite::ErrorCode;

/// Why a store could not be used. The message names its file.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// The file is no store that this release can use, or the run is not in it.
    #[error("{0}")]
    BadInput(String),
    /// The store could not be read or written.
    #[error("{0}")]
    Failed(String),
}

/// An error whose file is not known yet.
pub(super) enum Fault {
    BadInput(String),
    Failed(String),
}

impl Fault {
    pub fn damaged(cause: impl Display) -> Self {
        let cause = cause.to_string().replace(char::is_control, " ");
        Self::BadInput(format!("it is damaged ({cause}); restore it from a copy, or name another file"))
    }

    pub fn not_a_store(what: &str) -> Self {
        Self::BadInput(format!("it is {what}; name a file that `penstock bench` wrote, or a new one"))
    }

    pub fn at(self, path: &Path) -> StoreError {
        let placed = |message| format!("result store {}: {message}", path.display());
        match self {
            Self::BadInput(message) => StoreError::BadInput(placed(message)),
            Self::Failed(message) => StoreError::Failed(placed(message)),
        }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::not_a_store("not a database"),
            Some(ErrorCode::DatabaseCorrupt) => Self::damaged(error),
            Some(ErrorCode::DatabaseBusy) => Self::Failed("another program keeps it locked".into()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
