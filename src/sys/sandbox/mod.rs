//! Confines a program to the files that it needs.
//!
//! A [`Policy`] says what may be read and written, and an [`Isolation`] is the part of the system that enforces it.
//! caliper sends a [`Confinement`] along with each command, and the supervisor starts the program under that.

mod bubblewrap;
mod denial;
#[cfg(target_os = "linux")]
mod landlock;
mod policy;
pub mod programs;
mod seatbelt;
pub mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub use denial::Denial;
pub use policy::{Access, PathRule, Policy};
pub use view::View;

/// The folders in which any program may keep files under a name of its own choosing.
pub const TEMP_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

impl Isolation {
    /// The kinds of isolation that this operating system may have, the strongest first.
    pub const OF_THIS_SYSTEM: &[Self] =
        if cfg!(target_os = "linux") { &[Self::Bubblewrap, Self::Landlock] } else { &[Self::Seatbelt] };

    /// The program that starts a confined one. Landlock needs none.
    pub fn launcher(self) -> Option<&'static str> {
        match self {
            Self::Bubblewrap => Some("bwrap"),
            Self::Landlock => None,
            Self::Seatbelt => Some("/usr/bin/sandbox-exec"),
        }
    }

    /// Whether the launcher stays, with the program in another process group below it.
    pub fn stays_as_parent(self) -> bool {
        self == Self::Bubblewrap
    }

    /// Whether `stderr` is from the launcher, which could not start the program.
    pub fn is_author_of(self, stderr: &[u8]) -> bool {
        let name = self.launcher().and_then(|launcher| launcher.rsplit('/').next());
        name.is_some_and(|name| stderr.starts_with(format!("{name}: ").as_bytes()))
    }

    /// Whether it can show a program another folder in place of `/tmp`.
    pub fn has_private_tmp(self) -> bool {
        self == Self::Bubblewrap
    }

    /// Whether a confined program can start a sandbox of its own.
    pub fn allows_nesting(self) -> bool {
        self == Self::Bubblewrap
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "Landlock",
            Self::Seatbelt => "Seatbelt",
        })
    }
}

/// A policy, and the means to enforce it.
#[derive(Clone)]
pub struct Sandbox {
    pub isolation: Isolation,
    /// Where [`Isolation::launcher`] is.
    pub launcher: PathBuf,
    pub policy: Policy,
    /// Whether the agent is given the address of a server on this machine.
    pub has_local_server: bool,
}

impl Sandbox {
    /// Whether a workspace's `folders` can be shown at a neutral path. A server outside, such as Docker, could not
    /// follow that. Nor can they be moved out of a folder that is open as a whole.
    pub fn can_move(&self, folders: &[&Path]) -> bool {
        self.isolation == Isolation::Bubblewrap
            && folders.iter().all(|folder| self.policy.access(folder) == Access::None)
            && !self.policy.opens_a_socket()
            && !self.has_local_server
    }

    /// The confinement of a program that also has the access in `more`, and whose `/tmp` is `private_tmp`.
    pub fn confinement(&self, more: &Policy, private_tmp: &Path, view: &View) -> Confinement {
        let mut policy = self.policy.clone();
        policy.extend(more);
        Confinement {
            isolation: self.isolation,
            launcher: self.launcher.clone().into(),
            rules: policy.rules(),
            links: policy
                .hidden_links()
                .map(|(link, target)| (link.into(), target.into()))
                .chain(view.links())
                .collect(),
            private_tmp: private_tmp.into(),
            view: view.clone(),
        }
    }
}

/// All that it takes to confine one program. Its paths are not `PathBuf`s, since JSON could not hold every one of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    pub isolation: Isolation,
    launcher: OsString,
    rules: Vec<PathRule>,
    /// The links that lead to what the rules allow, each with its target.
    links: Vec<(OsString, OsString)>,
    private_tmp: OsString,
    view: View,
}

impl Confinement {
    /// The words to put in front of a program that is to start in `cwd`.
    pub fn wrapper(&self, cwd: &Path) -> Vec<OsString> {
        let arguments = match self.isolation {
            Isolation::Bubblewrap => bubblewrap::arguments(self, cwd),
            Isolation::Seatbelt => seatbelt::arguments(&self.rules),
            Isolation::Landlock => return Vec::new(),
        };
        [vec![self.launcher.clone()], arguments].concat()
    }

    /// Starts `command`, which begins with the [`Self::wrapper`].
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        match self.isolation {
            Isolation::Bubblewrap | Isolation::Seatbelt => command.spawn(),
            #[cfg(target_os = "linux")]
            Isolation::Landlock => landlock::spawn(&self.rules, command),
            #[cfg(not(target_os = "linux"))]
            Isolation::Landlock => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// What the rules allow at `path`, which has no links in it.
    fn access(&self, path: &Path) -> Access {
        self.rules.iter().rfind(|rule| path.starts_with(rule.path())).map_or(Access::None, |rule| rule.access)
    }
}
