//! Finds the files that an entry gives the agent.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::keys::{self, Keys};
use super::owner;
use super::placement::{self, Input};
use super::remarks::Remarks;
use crate::base::diagnostic::Rule;
use crate::base::{host, text};

const FILES: &[&str] = &["files", "input_files", "context_files", "fixtures", "fixture"];
/// Where NVIDIA's SkillEvaluator puts the files, in its container.
const CONTAINER_INPUT: &str = "/workspace/input";

pub struct Finder {
    /// What a path may be relative to, in the order in which they are tried.
    bases: Vec<PathBuf>,
    eval_folder: PathBuf,
    spec_folder: PathBuf,
}

/// Whether `entry` gets all of `evals/files`, as one with no `files` does in the dialect that has `ground_truth`.
pub fn stages_all(entry: &Keys) -> bool {
    entry.has(&["expected_skill", "ground_truth"]) && !entry.has(FILES)
}

/// The words of `prompt` that hold a `/`.
fn paths_in(prompt: &str) -> impl Iterator<Item = &str> {
    let words = prompt.split(|c: char| !(c.is_ascii_alphanumeric() || "/._-:~".contains(c)));
    words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| word.contains('/'))
}

/// A mapping from names to contents, as the list of `{path, content}` that it stands for.
fn listed(files: Value) -> Vec<Value> {
    match files {
        Value::Object(fields) if fields.keys().all(|name| name.contains(['.', '/'])) => {
            fields.into_iter().map(|(path, content)| json!({ "path": path, "content": content })).collect()
        }
        other => keys::items(other),
    }
}

impl Finder {
    pub fn new(skill_folder: &Path, eval_file: &Path, spec_folder: &Path) -> Self {
        let eval_folder = host::real(host::absolute(eval_file).parent().unwrap_or(eval_file));
        let mut bases = vec![skill_folder.to_owned(), eval_folder.clone()];
        bases.extend(["files", "fixtures"].map(|name| eval_folder.join(name)));
        bases.extend(eval_folder.parent().filter(|_| eval_folder.ends_with("evals")).map(Path::to_owned));
        bases.push(host::real(&owner::top_above(eval_file)));
        Self { bases, eval_folder, spec_folder: host::real(spec_folder) }
    }

    /// The entries of the task's `files`.
    pub fn take(&self, entry: &mut Keys, prompt: &str, stages_all: bool, remarks: &mut Remarks) -> Vec<Value> {
        let mut files = Vec::new();
        let mut inputs = Vec::new();
        while let Some((key, value)) = entry.take(FILES) {
            for item in listed(value) {
                let mut fields = Keys(item.as_object().cloned().unwrap_or_default());
                let path = keys::scalar(&item).or_else(|| fields.take_text(&["path", "filename", "file", "name"]));
                let content = fields.take_if(&["content", "contents"], |content| !content.is_null());
                match (path, content) {
                    (Some(path), Some((_, content))) => {
                        let content = content.as_str().map_or_else(|| format!("{content:#}"), str::to_owned);
                        files.push(json!({ "path": path.replace('\\', "/"), "content": content }));
                    }
                    (Some(path), None) => inputs.extend(self.find(&path, remarks)),
                    (None, _) => {
                        let message = format!(
                            "the file {} has no `path`, so it is left out",
                            text::excerpt(&item.to_string(), 60)
                        );
                        remarks.warn(Rule::NotCarriedOver, &key, message);
                        continue;
                    }
                }
                remarks.unread(&fields);
            }
        }
        // Beside a list of its inputs, a path in the prompt may be that of the expected output.
        if inputs.is_empty() && files.is_empty() {
            self.add_spelled(prompt, &mut inputs);
        }
        for (input, destination) in inputs.iter().zip(placement::destinations(&inputs, prompt)) {
            files.push(self.entry(&input.source, &destination));
        }
        let all = self.eval_folder.join("files");
        if stages_all && all.is_dir() {
            files.push(self.entry(&all, "input"));
        }
        warn_of_absolute_paths(prompt, &inputs, remarks);
        if let Some(placeholder) =
            ["<SKILL_PATH>", "{skill_path}", "<skill-path>"].iter().find(|word| prompt.contains(**word))
        {
            remarks.warn(Rule::NotCarriedOver, prompt, format!("the prompt has {placeholder}, which stays as typed"));
        }
        files
    }

    fn entry(&self, source: &Path, destination: &str) -> Value {
        let written = pathdiff::diff_paths(source, &self.spec_folder).unwrap_or_else(|| source.to_owned());
        let written = if written.as_os_str().is_empty() { ".".into() } else { written.display().to_string() };
        if source.file_name().is_some_and(|name| name == destination) {
            written.into()
        } else {
            format!("{written}:{destination}").into()
        }
    }

    /// The files that `path` could mean.
    fn candidates(&self, path: &str) -> Vec<PathBuf> {
        let found = self.bases.iter().map(|base| host::tidy(&host::resolve(base, path)));
        found.filter(|source| source.exists()).collect()
    }

    fn find(&self, written: &str, remarks: &mut Remarks) -> Option<Input> {
        let mut path = written.trim().replace('\\', "/");
        let mut found = self.candidates(&path);
        // A path from the author's machine or an earlier layout still tells where the file is among the evals.
        if found.is_empty()
            && let Some(start) = path.rfind("/evals/")
        {
            found = self.candidates(&path[start + 1..]);
            // A drive letter cannot be part of a destination.
            if path.contains(':') {
                path = path.split_off(start + 1);
            }
        }
        let Some(source) = found.first() else {
            remarks
                .error(written, format!("{written} does not exist"))
                .hint("a path in an eval file is relative to the skill, the eval file or the top of the repository");
            return None;
        };
        if let Some(other) = found.iter().find(|other| host::real(other) != host::real(source)) {
            let [taken, other] = [source, other].map(|path| host::shown(path));
            remarks
                .warn(Rule::AmbiguousFile, written, format!("{taken} is taken, and not {other}"))
                .hint("write the path so that it fits only one of them");
        }
        Some(Input { source: source.clone(), written: path })
    }

    /// Adds the fixtures that the prompt names by their paths.
    fn add_spelled(&self, prompt: &str, inputs: &mut Vec<Input>) {
        for path in paths_in(prompt).map(|path| path.trim_start_matches("./")) {
            let is_fixture =
                placement::FIXTURE_FOLDERS.iter().any(|name| Path::new(path).starts_with(format!("evals/{name}")));
            if is_fixture
                && host::stays_inside(Path::new(path))
                && let Some(source) = self.candidates(path).into_iter().next()
                && !inputs.iter().any(|input| source.starts_with(&input.source) || input.source.starts_with(&source))
            {
                inputs.push(Input { source, written: path.to_owned() });
            }
        }
    }
}

fn warn_of_absolute_paths(prompt: &str, inputs: &[Input], remarks: &mut Remarks) {
    let is_input =
        |path: &Path| inputs.iter().any(|input| input.source != path && input.source.file_name() == path.file_name());
    let is_absent =
        |path: &&str| path.starts_with(CONTAINER_INPUT) || (path.starts_with(['/', '~']) && is_input(Path::new(path)));
    if let Some(path) = paths_in(prompt).find(is_absent) {
        remarks
            .warn(
                Rule::AbsolutePath,
                prompt,
                format!("the prompt names {path}, but the files are in the agent's workdir"),
            )
            .hint("name them by a relative path; the agent may not look for them there");
    }
}
