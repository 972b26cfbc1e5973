//! The keys of one case, from its `prompt.md`, its `case.yaml` and its graders' files.

use std::path::{Path, PathBuf};

use super::find::{CASE_FILE, PROMPT_FILE};
use crate::base::diagnostic::{Located, Place, Problems, Rule, Source};
use crate::base::yaml::{self, Node, Value};
use crate::base::{host, text};

const TOP_KEYS: &[&str] =
    &["schema_version", "name", "description", "expected_outcome", "tags", "plugins", "runs", "graders"];
const EXECUTION_KEYS: &[&str] = &[
    "prompt",
    "model",
    "max_turns",
    "timeout_seconds",
    "allowed_tools",
    "disallowed_tools",
    "append_system_prompt",
    "env",
    "artifact_publish",
    "growthbook_overrides",
];
const CONTEXT_KEYS: &[&str] = &["scaffold_script", "history_file", "add_dirs"];

pub struct PluginCase {
    /// The case's folder, with links resolved.
    pub folder: PathBuf,
    /// The first line of the case's first file, for problems with the case as a whole.
    pub place: Place,
    /// The keys of both files, flattened. Those from `prompt.md` come last and take precedence.
    keys: Vec<(String, Node)>,
    pub graders: Vec<CaseGrader>,
    /// The files that the case was read from.
    pub files: Vec<PathBuf>,
}

pub struct CaseGrader {
    pub keys: Node,
    /// If the grader has a file of its own: that file's stem, and its text after the front matter.
    pub file: Option<(String, Located<String>)>,
}

impl PluginCase {
    pub fn read(folder: &Path, problems: &mut Problems) -> Option<Self> {
        let mut sources = Vec::new();
        for file in [CASE_FILE, PROMPT_FILE].map(|name| folder.join(name)).iter().filter(|file| file.is_file()) {
            sources.push(problems.absorb(None, Source::read_found(file))?);
        }
        let first = sources.first()?;
        let mut case = Self {
            folder: host::real(folder),
            place: Place::new(first, 0..first.text.lines().next().map_or(0, str::len)),
            keys: Vec::new(),
            graders: Vec::new(),
            files: sources.iter().map(|source| host::real(&source.path)).collect(),
        };
        for source in &sources {
            if source.path.ends_with(CASE_FILE) {
                case.add_nested(&yaml::parse_file(source, problems)?, problems)?;
            } else {
                let (head, prompt) = yaml::parse_markdown(source, problems)?;
                head.fields("a case's front matter", &[TOP_KEYS, EXECUTION_KEYS].concat(), problems)?;
                case.add(&head, &[TOP_KEYS, EXECUTION_KEYS].concat(), &mut Problems::default());
                if !prompt.is_empty() {
                    case.keys.push(("prompt".to_owned(), prompt.place.holding(Value::Text(prompt.value))));
                }
            }
        }
        let listed = case.get("graders").and_then(|node| node.list("`graders`", problems)).unwrap_or_default();
        case.graders = listed.iter().map(|keys| CaseGrader { keys: keys.clone(), file: None }).collect();
        case.add_grader_files(problems)?;
        Some(case)
    }

    fn add_nested(&mut self, root: &Node, problems: &mut Problems) -> Option<()> {
        root.entries("a case", problems)?;
        self.add(root, &[TOP_KEYS, &["execution", "context"]].concat(), problems);
        for (key, known) in [("execution", EXECUTION_KEYS), ("context", CONTEXT_KEYS)] {
            if let Some(node) = root.get(key).filter(|node| !node.is_null()) {
                self.add(node, known, problems);
            }
        }
        let version = self.get("schema_version").and_then(|node| node.text("`schema_version`", problems));
        if let Some(version) = version.filter(|version| version.trim().split('.').next() != Some("1")) {
            problems.error(&version.place, "caliper reads only cases whose `schema_version` is 1.x");
            return None;
        }
        Some(())
    }

    fn add(&mut self, mapping: &Node, known: &[&str], problems: &mut Problems) {
        for (key, node) in mapping.entries("this part of a case", problems).unwrap_or_default() {
            if !known.contains(&key.as_str()) {
                let message = format!("the key `{}` means nothing here, and is ignored", key.value);
                problems.warn(Rule::NotCarriedOver, &key.place, message).hint(text::suggest(key, known, "known keys"));
            } else if !node.is_null() {
                self.keys.push((key.value.clone(), node.clone()));
            }
        }
    }

    fn add_grader_files(&mut self, problems: &mut Problems) -> Option<()> {
        let is_grader = |path: &PathBuf| path.is_file() && path.extension().is_some_and(|end| end == "md");
        let mut files: Vec<_> = host::entries(&self.folder.join("graders")).filter(is_grader).collect();
        files.sort();
        for file in files {
            let source = problems.absorb(None, Source::read_found(&file))?;
            let (keys, body) = yaml::parse_markdown(&source, problems)?;
            if body.value == source.text.trim() {
                problems
                    .warn(Rule::NotCarriedOver, &keys.place, "this file has no front matter, so it is no grader")
                    .hint("start it with a `---` line, `type: llm` and another `---` line");
                continue;
            }
            if !source.text.starts_with("---") {
                let message = "white space stands before the front matter, so `claude plugin eval` skips this grader";
                problems
                    .warn(Rule::LeadingSpace, &keys.place, message)
                    .hint("caliper runs it; make `---` the first line");
            }
            let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            self.graders.push(CaseGrader { keys, file: Some((stem, body)) });
            self.files.push(host::real(&file));
        }
        Some(())
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.keys.iter().rfind(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub fn texts(&self, key: &str, problems: &mut Problems) -> Vec<Located<String>> {
        self.get(key).and_then(|node| node.texts(&format!("`{key}`"), problems)).unwrap_or_default()
    }

    /// The file or the folder that `written` names, which must be in the case.
    pub fn path(&self, written: &Located<String>, problems: &mut Problems) -> Option<Located<PathBuf>> {
        let path = host::tidy(&self.folder.join(written.trim()));
        if !path.starts_with(&self.folder) {
            problems.error(&written.place, "this path leaves the case's folder");
            return None;
        }
        Some(written.place.holding(path))
    }

    /// The folders under `plugins`, if it has that key.
    pub fn plugin_folders(&self, problems: &mut Problems) -> Option<Vec<Located<PathBuf>>> {
        let written = self.get("plugins")?.texts("`plugins`", problems)?;
        Some(written.iter().map(|path| path.place.holding(host::real(&self.folder.join(path.trim())))).collect())
    }
}
