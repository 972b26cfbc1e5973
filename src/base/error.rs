//! The error that every module below `cli` returns: what is at fault, and what to do next.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who can fix an error. `cli` turns this into the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// A file or argument that the user gave.
    Input,
    /// The surroundings: an agent, a login, a disk.
    Environment,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub blame: Blame,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self { blame: Blame::Input, message: message.into(), hint: None }
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self { blame: Blame::Environment, message: message.into(), hint: None }
    }

    /// The message and the hint together.
    pub fn to_line(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.message.clone(), |hint| format!("{}: {hint}", self.message))
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The error with `place` and a colon in front of its message, unless `place` is empty.
    pub fn within(self, place: &str) -> Self {
        if place.is_empty() { self } else { Self { message: format!("{place}: {}", self.message), ..self } }
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Names the thing at fault in front of a foreign error.
pub trait Blamed<T> {
    fn bad_input(self, what: impl Display) -> Result<T>;
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Blamed<T> for Result<T, E> {
    fn bad_input(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::input(format!("{what}: {cause}")))
    }

    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Error::environment(format!("cannot {action}: {cause}")))
    }
}
