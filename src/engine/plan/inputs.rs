//! The files that a task's hooks and assert may read, so that an edit to one is noticed.
//!
//! What a script reads cannot be told from its text. So unless `inputs:` names the files, a task
//! that can reach the spec's folder is taken to read all of it, less specs, skills and results.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde_json::{Value, json};

use super::suite::Suite;
use crate::base::host::{self, Stamp};
use crate::base::{Blamed, Result, digest};
use crate::input::skill::{self, SKILL_FILE};
use crate::input::spec::{self, Assert, Spec, Task};
use crate::results::record::FileDigests;
use crate::sys::bundle::{self, Listing};

/// Where a task's inputs are.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct InputScope {
    roots: Vec<PathBuf>,
    /// Whether `inputs:` gave the roots.
    pub is_named: bool,
}

impl InputScope {
    pub fn of(task: &Task, spec: &Spec) -> Self {
        let mut commands = task.prepare.iter().chain(task.check_commands());
        let can_reach = commands.any(|command| spec::names_spec_folder(command))
            || task.hooks().next().is_some()
            || task.scaffold.is_some()
            || task.assert.as_ref().is_some_and(can_reach);
        if let Some(named) =
            task.inputs.as_ref().or(spec.inputs.as_ref().filter(|_| can_reach || task.prepare.is_some()))
        {
            return Self { roots: named.iter().chain(&task.scaffold).cloned().collect(), is_named: true };
        }
        let mut roots = Vec::new();
        if can_reach {
            roots.push(spec.folder.clone());
        }
        roots.extend(task.scaffold.clone().filter(|script| !script.starts_with(&spec.folder)));
        // An assert finds the modules that stand beside it.
        let script = task.assert.as_ref().and_then(Assert::file).map(host::real);
        let folder = script.as_deref().and_then(Path::parent);
        roots.extend(folder.filter(|folder| !folder.starts_with(&spec.folder)).map(Path::to_owned));
        Self { roots, is_named: false }
    }

    /// Whether there are roots that `inputs:` did not give.
    pub fn is_nearby(&self) -> bool {
        !self.is_named && !self.roots.is_empty()
    }

    /// Whether the file at `path`, which need not exist any more, is among the inputs.
    pub fn holds(&self, path: &Path, suite: &Suite) -> bool {
        let is_under = |root: &PathBuf| {
            let mut below = path.ancestors().take_while(|part| part != root);
            path.starts_with(root) && !below.any(|part| self.leaves_out(part, suite))
        };
        self.roots.iter().any(is_under)
    }

    /// Whether a file or a folder below a root is no input.
    fn leaves_out(&self, path: &Path, suite: &Suite) -> bool {
        if self.is_named {
            return bundle::is_generated(path);
        }
        let real = host::real(path);
        if path.is_dir() {
            let is_declared = suite.skills.iter().any(|skill| skill.folder == real);
            return bundle::is_generated_or_cache(path) || (path.join(SKILL_FILE).exists() && !is_declared);
        }
        skill::has_spec_name(path)
            || real == suite.spec.path
            || suite.skills.iter().any(|skill| skill.sources.contains(&real))
            || suite.plugins.iter().any(|plugin| plugin.sources.contains(&real))
            || suite.rules.iter().any(|rules| rules.sources.contains(&real))
            || suite.own_files.contains(&real)
            || bundle::is_report(path)
            || host::receives_our_output(path)
    }
}

/// Inline Python runs in the workdir, so the environment is its only way to the spec's folder.
fn can_reach(assert: &Assert) -> bool {
    static ANY_OTHER_VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let harmless = r#"(\.get)?\s*[\[(]\s*["']CALIPER_(OUTPUT|TRANSCRIPT|WORKDIR)["']"#;
        Regex::new(&format!("SPEC_DIR|expandvars|(environ|getenv)(?!{harmless})")).ok()
    });
    let Assert::Inline(code) = assert else { return true };
    ANY_OTHER_VARIABLE.as_ref().is_none_or(|pattern| pattern.is_match(&code.value).unwrap_or(true))
}

/// The files in a [`InputScope`], as they were when the run was planned.
#[derive(Default)]
pub struct Inputs {
    /// The digest of each file, by its path from the spec's folder.
    pub digests: FileDigests,
    pub scope: InputScope,
    /// Why they could not be read, in which case no attempt that depends on them is reused.
    pub unknown: Option<String>,
    stamps: Vec<(PathBuf, Stamp)>,
}

impl Inputs {
    /// What a digest holds of them. If they are not known, it is like no other.
    pub fn identity(&self) -> Value {
        json!([self.digests, self.unknown.as_ref().map(|_| uuid::Uuid::new_v4().to_string())])
    }

    /// Whether they are known, and none but `frozen` has been written to since.
    pub fn are_as_planned(&self, frozen: Option<&Path>) -> bool {
        let frozen = frozen.map(host::real);
        let is_same = |(path, then): &(PathBuf, Stamp)| host::stamp(path) == *then || Some(host::real(path)) == frozen;
        self.unknown.is_none() && self.stamps.iter().all(is_same)
    }
}

/// Hashes each file once, however many specs stand beside it.
#[derive(Default)]
pub struct InputReader(HashMap<PathBuf, (Stamp, String)>);

impl InputReader {
    pub fn read(&mut self, scope: &InputScope, suite: &Suite) -> Inputs {
        let mut inputs = Inputs { scope: scope.clone(), ..Inputs::default() };
        match scope.roots.iter().try_for_each(|root| self.add(root, scope, suite, &mut inputs)) {
            Ok(()) => inputs,
            Err(error) => Inputs { unknown: Some(error.message), scope: inputs.scope, ..Inputs::default() },
        }
    }

    fn add(&mut self, root: &Path, scope: &InputScope, suite: &Suite, inputs: &mut Inputs) -> Result<()> {
        let at = pathdiff::diff_paths(root, &suite.spec.folder).unwrap_or_default();
        let listing = Listing::of(root, &at, |_, path| Ok(path.exists() && !scope.leaves_out(path, suite)))?;
        for file in listing.files {
            if !self.0.contains_key(&file.source) {
                let stamp = host::stamp(&file.source);
                let sha256 = File::open(&file.source).and_then(|opened| digest::copy(opened, io::sink()));
                self.0.insert(file.source.clone(), (stamp, sha256.bad_input(host::shown(&file.source))?));
            }
            let (stamp, sha256) = &self.0[&file.source];
            inputs.digests.insert(file.name.display().to_string(), sha256[..16].to_owned());
            inputs.stamps.push((file.source, *stamp));
        }
        Ok(())
    }
}
