//! Tells from what a program said and did whether the sandbox kept it from a file.
//!
//! No isolation reports that itself. So the paths that the program named are looked up outside the sandbox.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::{Access, Confinement, TEMP_FOLDERS};
use crate::base::{host, text};

/// What programs print when a path is refused. Some lack a first letter, which may be a capital or not.
const REFUSED: [&str; 9] = [
    "ermission denied",
    "ead-only file system",
    "peration not permitted",
    "EACCES",
    "EROFS",
    "EPERM",
    "File exists",
    "unable to open database",
    "readonly database",
];
/// What programs print when a path does not exist, which is how bubblewrap hides one.
const MISSING: [&str; 8] = [
    "o such file",
    "ENOENT",
    "not found",
    "not exist",
    "nonexistent",
    "Cannot find",
    "Cannot connect",
    "not appear to be a git repository",
];
/// Finds any phrase of [`REFUSED`] or [`MISSING`] in one pass, since all the output of every tool is searched.
static COMPLAINT: LazyLock<AhoCorasick> =
    LazyLock::new(|| AhoCorasick::new(REFUSED.iter().chain(&MISSING)).expect("the patterns are fixed"));
/// The paths that every sandbox provides without a rule.
const PROVIDED: [&str; 9] =
    ["/proc", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/std", "/dev/fd", "/dev/tty", "/dev/pt"];
const MOST_PATHS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub struct Denial {
    pub path: PathBuf,
    /// Whether only `sandbox.writable` would allow it. If not, it was hidden, and may have been wanted for either use.
    needs_writing: bool,
}

impl Denial {
    /// The start of every denial's message.
    pub const START: &str = "the sandbox ";
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let path = text::excerpt(&self.path.to_string_lossy(), 200);
        formatter.write_str(Self::START)?;
        if !self.needs_writing {
            return write!(
                formatter,
                "hid {path}; list it under `sandbox.readable`, or under `sandbox.writable` to let it be changed"
            );
        }
        let existing = nearest_existing(&self.path);
        let what = if existing == self.path { "it".into() } else { existing.to_string_lossy() };
        write!(formatter, "denied a write to {path}; to allow it, list {what} under `sandbox.writable`")
    }
}

impl Confinement {
    /// The first path that was denied to a command, or a call of a tool, which had these `inputs` and this `output`.
    pub fn denial(&self, inputs: &[&str], output: &str) -> Option<Denial> {
        let real_paths_in = |text| paths_in(text).map(|path| self.view.real(path));
        let named: Vec<_> = inputs.iter().copied().flat_map(real_paths_in).take(MOST_PATHS).collect();
        let complains = |text: &&str| COMPLAINT.is_match(text);
        for line in Some(output).filter(complains).into_iter().flat_map(str::lines).filter(complains).take(MOST_PATHS) {
            let quoted: Vec<_> = real_paths_in(line).take(MOST_PATHS).collect();
            let was_refused = REFUSED.iter().any(|complaint| line.contains(complaint));
            // A line starts with the program that complains, and goes on to the path that it complains of.
            let mut suspects = if quoted.is_empty() { &named } else { &quoted }.iter().rev();
            if let Some(denial) = suspects.find_map(|path| self.explain(path, was_refused)) {
                return Some(denial);
            }
        }
        // A command may look for a file, and say nothing when it finds none.
        let is_wholly_hidden = |path: &PathBuf| {
            path.exists()
                && self.access(path) == Access::None
                && !self.rules.iter().any(|it| it.path().starts_with(path))
        };
        let mut silent = named.iter().map(|path| host::real(path)).filter(is_wholly_hidden);
        silent.find_map(|path| self.explain(&path, false))
    }

    /// The denial, if the user could have used `path` and the program could not.
    fn explain(&self, path: &Path, was_refused: bool) -> Option<Denial> {
        let existing = nearest_existing(path);
        let (real, is_new) = (host::real(existing), existing != path);
        let is_temp_folder = TEMP_FOLDERS.iter().any(|folder| real == host::real(folder.as_ref()));
        if is_temp_folder && self.isolation.has_private_tmp() {
            return None;
        }
        let may_write = rustix::fs::access(&real, rustix::fs::Access::WRITE_OK).is_ok();
        let is_socket = real.metadata().is_ok_and(|file| file.file_type().is_socket());
        let needs_writing = match self.access(&real) {
            Access::Write => return None,
            Access::None if !is_new => is_socket,
            _ if was_refused && may_write => true,
            // Bubblewrap hides the folder in which the file was to be made.
            Access::None if may_write && path.parent() == Some(existing) && !is_temp_folder && real != *"/" => true,
            Access::None | Access::Read => return None,
        };
        Some(Denial { path: if is_new { path.to_owned() } else { real }, needs_writing })
    }
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|above| above.exists()).unwrap_or(path)
}

/// The absolute paths in `text`. One with a space in it is found only between quotes or colons, and only if it exists.
fn paths_in(text: &str) -> impl Iterator<Item = &Path> {
    let pieces = text.split(['"', '\'', '`', '‘', '’', ':', '\n']).map(str::trim);
    pieces.flat_map(|piece| {
        let is_whole = piece.starts_with('/') && Path::new(piece).exists();
        let words = piece.split(move |c: char| !is_whole && (c.is_whitespace() || "()<>=,;|&".contains(c)));
        let paths = words.filter(|word| word.len() > 1 && word.starts_with('/') && !word.starts_with("//"));
        paths.filter(|path| !PROVIDED.iter().any(|start| path.starts_with(start))).map(Path::new)
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sys::sandbox::{Isolation, Policy, Sandbox, View};

    #[test]
    fn only_a_path_that_would_have_worked_outside_is_a_denial() {
        let scratch = tempfile::tempdir().unwrap();
        let root = host::real(scratch.path());
        for folder in ["my data", "tools", "work"] {
            fs::create_dir(root.join(folder)).unwrap();
            fs::write(root.join(folder).join("a"), "").unwrap();
        }
        let mut policy = Policy::default();
        policy.allow(&root.join("tools"), Access::Read);
        policy.allow(&root.join("work"), Access::Write);
        let sandbox =
            Sandbox { isolation: Isolation::Bubblewrap, launcher: PathBuf::new(), policy, has_local_server: false };
        let confinement = sandbox.confinement(&Policy::default(), &root, &View::default());
        for (input, output, denied) in [
            ("", "cat: '@/my data/a': No such file or directory", Some(("my data/a", false))),
            ("@/my data/a", "File does not exist.", Some(("my data/a", false))),
            ("test -e '@/my data/a'", "", Some(("my data/a", false))),
            ("", "@/tools/a: line 2: @/tools/log: Read-only file system", Some(("tools/log", true))),
            ("", "sh: 1: cannot create @/new: Directory nonexistent", Some(("new", true))),
            ("cat @/tools/b", "cat: @/tools/b: No such file or directory", None),
            ("@/work/a", "sh: 1: @/work/a: Permission denied", None),
            ("curl http://localhost/api/users", "404: /api/users not found", None),
            ("ls @", "tools work", None),
        ] {
            let [input, output] = [input, output].map(|text| text.replace('@', root.to_str().unwrap()));
            let denied = denied.map(|(name, needs_writing)| Denial { path: root.join(name), needs_writing });
            assert_eq!(confinement.denial(&[&input], &output), denied, "{input} {output}");
        }
    }
}
