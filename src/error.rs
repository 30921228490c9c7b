//! Everything that can go wrong. Messages name the cause and the remedy.

use std::path::{Path, PathBuf};

use arrow_schema::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job is wrong, whatever its rows.
    #[error("{0}")]
    Plan(String),
    /// The text of a query or expression is wrong.
    #[error("{0}")]
    Sql(String),
    /// The rows are wrong.
    #[error("{0}")]
    Data(String),
    #[error("{0}")]
    Checkpoint(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// What a user's function raised, to be handed back unchanged.
    #[error(transparent)]
    User(Box<dyn std::error::Error + Send + Sync>),
    /// A source guessed a column's type wrongly and has widened it: the run must start again.
    #[error("a column's type changed while it was read")]
    Retyped,
    /// Another thread of this run failed, and reports why.
    #[error("the run was abandoned")]
    Abandoned,
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, cause) => Self::Io(cause),
            other => Self::Data(other.to_string()),
        }
    }
}

/// What an [`Error::Io`] holds when it concerns a file or an address.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: std::io::Error,
}

/// Names the file or address in a failure: `File::open(path).map_err(in_file(path))`.
pub fn in_file(path: impl AsRef<Path>) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::Io(std::io::Error::new(cause.kind(), FileError { path: path.as_ref().into(), cause }))
}

/// Returns early with a formatted error: `bail!(Plan, "size must be positive, got {size}")`.
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::Error::$kind(format!($($message)+)))
    };
}

/// The choice that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(&name, &choice.to_lowercase()), choice));
    // The score is harsh on two letters swapped in a short name.
    let is_one_slip = |choice: &str| name.len() > 2 && strsim::osa_distance(&name, &choice.to_lowercase()) == 1;
    scored
        .filter(|(score, choice)| *score > 0.75 || is_one_slip(choice))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}
