//! A task's `history`: a list of turns, or a file that holds one.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::{Problems, Source};
use crate::base::host;
use crate::base::transcript::Planted;
use crate::base::yaml::{self, Node};

#[derive(Clone, Debug)]
pub struct History {
    /// The file that the turns are in, unless they are in the spec.
    pub path: Option<PathBuf>,
    pub turns: Vec<Planted>,
}

impl History {
    pub(super) fn read(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Self> {
        if node.as_text().is_none() {
            return Self::of_list(node, None, problems);
        }
        let written = node.text("`history`", problems)?;
        let path = host::resolve(folder, written.trim());
        let source = problems.absorb(Some(&written.place), Source::read(&path))?;
        Self::of_list(&yaml::parse_file(&source, problems)?, Some(path), problems)
    }

    fn of_list(root: &Node, path: Option<PathBuf>, problems: &mut Problems) -> Option<Self> {
        let nodes = root.list("a history", problems)?;
        if nodes.first().is_none_or(|first| first.get("user").is_none()) {
            problems.error(&root.place, "a history must start with a `user` turn");
        }
        let turns = nodes.iter().filter_map(|node| turn(node, problems)).flatten().collect();
        Some(Self { path, turns })
    }
}

fn turn(node: &Node, problems: &mut Problems) -> Option<Vec<Planted>> {
    let fields = node.fields("a turn", &["user", "assistant", "shell"], problems)?;
    let by_assistant = node.get("assistant").is_some() || node.get("shell").is_some();
    if node.get("user").is_some() == by_assistant {
        problems
            .error(fields.place, "a turn is either the user's or the assistant's")
            .hint("give it `user:`, or `assistant:` with an optional `shell:`");
        return None;
    }
    if !by_assistant {
        return Some(vec![Planted::User(fields.required("user", "the turn", problems)?.value)]);
    }
    let commands = fields.list("shell", problems);
    let mut turns: Vec<_> = commands.iter().filter_map(|node| shell(node, problems)).collect();
    let text = fields.string("assistant", problems);
    match text.filter(|text| !text.trim().is_empty()) {
        Some(text) => turns.push(Planted::Assistant(text.value)),
        None if commands.is_empty() => _ = problems.error(fields.place, "an assistant turn needs text or `shell`"),
        None => {}
    }
    Some(turns)
}

fn shell(node: &Node, problems: &mut Problems) -> Option<Planted> {
    let fields = node.fields("a shell command", &["run", "output"], problems)?;
    let run = fields.required("run", "the shell command", problems);
    let Some(output) = fields.get("output") else {
        problems.error(fields.place, "the shell command has no `output`").hint("write `output: ''` for none");
        return None;
    };
    Some(Planted::Shell { output: output.string("`output`", problems)?.value, run: run?.value })
}
