//! A `run` check: a shell command, with the files that are put into the workdir for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::base::diagnostic::{Located, Problems};
use crate::base::host;
use crate::base::yaml::Fields;
use crate::input::spec::{Fixture, read};

/// Its files go into a fingerprint by their contents, so they are not serialized.
#[derive(Clone, Debug, Serialize)]
pub struct RunCheck {
    pub command: Located<String>,
    pub timeout: Option<Duration>,
    #[serde(skip)]
    pub files: Vec<Fixture>,
    /// The commit of the task's `repo` that `files_from` names, and the paths of the files to take from it. No path means
    /// all its tests.
    #[serde(skip)]
    pub of_commit: Option<(Located<String>, Vec<PathBuf>)>,
}

impl RunCheck {
    /// The paths that follow `$CALIPER_SPEC_DIR` in its command.
    pub fn paths_beside_spec(&self) -> impl Iterator<Item = &str> {
        let paths = self
            .command
            .split("CALIPER_SPEC_DIR")
            .skip(1)
            .filter_map(|rest| rest.trim_start_matches(['}', '"']).strip_prefix('/'));
        paths.filter_map(|rest| rest.split(|c: char| c.is_whitespace() || "\"';&|<>)".contains(c)).next())
    }

    pub(super) fn read(fields: &Fields, folder: &Path, problems: &mut Problems) -> Option<Self> {
        let (mut files, mut of_commit) = (Vec::new(), None);
        if let Some(reference) = fields.text("files_from", problems) {
            let paths = fields.texts("files", problems).unwrap_or_default();
            for path in paths.iter().filter(|path| !host::stays_inside(path.trim().as_ref())) {
                problems.error(&path.place, "with `files_from`, this must be a path from the top of the repository");
            }
            of_commit = Some((
                reference,
                paths.iter().map(|path| host::tidy(path.trim().trim_start_matches("./").as_ref())).collect(),
            ));
        } else {
            files
                .extend(fields.list("files", problems).iter().filter_map(|node| Fixture::read(node, folder, problems)));
        }
        let timeout = fields.get("timeout").and_then(|node| read::timeout(node, problems));
        Some(Self { command: fields.text("run", problems)?, timeout, files, of_commit })
    }
}
