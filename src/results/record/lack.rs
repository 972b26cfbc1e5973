//! What an agent needed and did not have.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that the machine or the task should have provided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub enum Lack {
    /// The name of a program that is not installed.
    Program(String),
    /// The name of a package that a script could not import.
    Package(String),
    /// The words in which the agent said that its files were not there.
    Files(String),
    /// The question with which the agent ended, when nobody was there to answer.
    Reply(String),
}

impl fmt::Display for Lack {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Program(name) => write!(formatter, "a program is missing, `{name}`"),
            Self::Package(name) => write!(formatter, "a package is missing, `{name}`"),
            Self::Files(_) => formatter.write_str("the agent asked for files that it was not given"),
            Self::Reply(_) => formatter.write_str("the agent asked a question, and the task has no user to answer it"),
        }
    }
}

impl Lack {
    /// The name of the program or the package, if it is the machine that lacks something.
    pub fn software(&self) -> Option<&str> {
        if let Self::Program(name) | Self::Package(name) = self { Some(name) } else { None }
    }

    /// What the user should change.
    pub fn remedy(&self) -> String {
        match self {
            Self::Program(name) => format!("install `{name}`, or list its folder under `sandbox.extra_path`"),
            Self::Package(name) => format!("install `{name}` for the interpreter on your PATH"),
            Self::Files(_) => "list what the task needs under `files`, or put it in the prompt".to_owned(),
            Self::Reply(_) => "give the task a `user` or `replies`".to_owned(),
        }
    }
}
