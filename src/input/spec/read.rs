//! From the YAML tree to a [`Spec`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::repo::Start;
use super::{
    Activates, Assert, Check, Fixture, History, Parts, Sandbox, Spec, Task, claude_code, conversation, expect, mocks,
    servers, sources, variables,
};
use crate::base::diagnostic::{Located, Place, Problems, Rule};
use crate::base::pattern::Pattern;
use crate::base::yaml::{Fields, Node, Value};
use crate::base::{host, limits, text};
use crate::input::mock::Mocks;

pub const SPEC_KEYS: &[&str] = &[
    "skills",
    "plugins",
    "rules",
    "under_test",
    "repo",
    "prepare",
    "sandbox",
    "mcp",
    "mocks",
    "real_servers",
    "user_customizations",
    "inputs",
    "supersedes",
    "drafted_by",
    "tasks",
];
pub const TASK_KEYS: &[&str] = &[
    "name",
    "prompt",
    "replies",
    "user",
    "max_turns",
    "expect",
    "assert",
    "checks",
    "activates",
    "repo",
    "prepare",
    "setup",
    "render",
    "cleanup",
    "files",
    "inputs",
    "timeout",
    "history",
    "tags",
    "k",
    "control",
    "scaffold",
    "env",
    "mocks",
    "claude_code",
    "id",
];

pub fn spec(mut root: Node, name: String, folder: &Path, problems: &mut Problems) -> Option<Spec> {
    let legacy_skill = take_removed_keys(&mut root, problems);
    let fields = root.fields("the spec", SPEC_KEYS, problems)?;
    let entries = fields.list("skills", problems).iter().chain(&legacy_skill);
    let plugins = fields.list("plugins", problems);
    let mut parts = Parts { folder, paths: Vec::new() };
    let mocks = mocks::read(&fields, &Mocks::new(), &mut parts, problems);
    let start = Start::read(&fields, &Start::default(), folder, problems);
    let tasks = tasks(&fields, &mocks, &start, &mut parts, problems);
    if let Some(prepare) =
        start.prepare.as_ref().filter(|_| tasks.iter().all(|task| task.repo.is_none()) && !problems.has_errors())
    {
        refuse_without_repo("prepare", &prepare.place, problems);
    }
    Some(Spec {
        repo: start.repo,
        prepare: start.prepare,
        skills: entries.filter_map(|node| sources::skill(node, folder, problems)).collect(),
        plugins: plugins.iter().filter_map(|node| sources::plugin(node, folder, problems)).collect(),
        rules: fields.text("rules", problems).map(|path| path.place.holding(host::resolve(folder, path.trim()))),
        under_test: fields.text("under_test", problems),
        sandbox: fields.get("sandbox").and_then(|node| sandbox(node, folder, problems)).unwrap_or_default(),
        mcp: fields.get("mcp").map(|node| servers::read(node, folder, problems)).unwrap_or_default(),
        user_customizations: fields.flag("user_customizations", problems),
        inputs: inputs(&fields, folder, problems),
        real_servers: fields.flag("real_servers", problems),
        tasks,
        supersedes: supersedes(&root, folder, problems),
        drafted_by: fields.text("drafted_by", problems).map(|engine| engine.value),
        mocks,
        parts: parts.paths,
        caveats: Vec::new(),
        name,
        path: host::real(&root.place.source.path),
        given_path: host::absolute(&root.place.source.path),
        folder: folder.to_owned(),
    })
}

pub fn supersedes(root: &Node, folder: &Path, problems: &mut Problems) -> Vec<PathBuf> {
    let written =
        root.get("supersedes").filter(|node| !node.is_null()).and_then(|node| node.texts("`supersedes`", problems));
    written.unwrap_or_default().iter().map(|path| host::real(&host::resolve(folder, path.trim()))).collect()
}

fn take(node: &mut Node, key: &str) -> Option<(Located<String>, Node)> {
    let Value::Map(entries) = &mut node.value else { return None };
    Some(entries.remove(entries.iter().position(|(name, _)| name.value == key)?))
}

/// Explains the keys that belong to the old format or on the command line,
/// and gives the old skill's path so that it is checked too.
fn take_removed_keys(root: &mut Node, problems: &mut Problems) -> Option<Node> {
    if let Some((key, _)) = take(root, "judge") {
        problems
            .error(&key.place, "`judge:` is no longer part of a spec")
            .hint("remove it, and pass --judge-model BACKEND[:MODEL] to `caliper run`");
    }
    for (key, _) in ["k", "model", "workers", "timeout"].iter().filter_map(|key| take(root, key)) {
        problems
            .error(&key.place, format!("`{}` is a flag, not a key of the spec", key.value))
            .hint(format!("pass --{} to `caliper run`", key.value));
    }
    let (key, mut skill) = take(root, "skill")?;
    for (engine, _) in ["backend", "model"].iter().filter_map(|key| take(&mut skill, key)) {
        problems
            .error(&engine.place, format!("`skill.{}` is no longer part of a spec", engine.value))
            .hint("remove it, and pass --model BACKEND[:MODEL] to `caliper run`");
    }
    let path = Some(skill.get("path").unwrap_or(&skill)).filter(|path| path.as_text().is_some());
    let written = path.and_then(Node::as_text).unwrap_or("./SKILL.md");
    problems
        .error(&key.place, "`skill:` has become the list `skills:`")
        .hint(format!("replace it with\n\nskills:\n  - {written}\n"));
    path.cloned()
}

fn sandbox(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Sandbox> {
    let fields =
        node.fields("`sandbox`", &["forbidden_files", "extra_path", "readable", "writable", "env"], problems)?;
    let mut sandbox = Sandbox { env: variables::passed(&fields, problems), ..Sandbox::default() };
    for written in fields.texts("forbidden_files", problems).unwrap_or_default() {
        sandbox.forbidden_files.extend(problems.absorb(Some(&written.place), Pattern::new(&written)));
    }
    for written in fields.texts("extra_path", problems).unwrap_or_default() {
        let path = host::real(&host::resolve(folder, &written));
        if path.to_string_lossy().contains(':') {
            problems.error(&written.place, "a folder on PATH cannot have `:` in its path");
        } else if !path.is_dir() {
            problems
                .warn(Rule::MissingExtraPath, &written.place, format!("{} is not a folder", host::shown(&path)))
                .hint("`extra_path` is relative to the spec");
        }
        sandbox.extra_path.push(path);
    }
    for (key, paths) in [("readable", &mut sandbox.readable), ("writable", &mut sandbox.writable)] {
        for written in fields.texts(key, problems).unwrap_or_default() {
            let named = host::resolve(folder, &written);
            let path = paths.push_mut(host::real(&named));
            if !path.exists() {
                problems.error(&written.place, format!("{} does not exist", host::shown(path)));
            }
            // The agent may be told either name.
            if named != *path && Path::new(&*written).is_absolute() {
                sandbox.linked.push(named);
            }
        }
    }
    Some(sandbox)
}

fn tasks(spec: &Fields, mocks: &Mocks, start: &Start, parts: &mut Parts, problems: &mut Problems) -> Vec<Task> {
    let nodes = spec.list("tasks", problems);
    let listed = spec.get("tasks");
    let place = listed.map_or(spec.place, |node| &node.place);
    if listed.is_none_or(|node| matches!(&node.value, Value::List(tasks) if tasks.is_empty())) {
        problems.error(place, "the spec has no `tasks`").hint("add a task with a `name`, a `prompt` and a check");
    } else if nodes.len() > limits::TASKS {
        problems.error(place, format!("{} tasks are over the limit of 10,000", nodes.len()));
        return Vec::new();
    }
    let mut seen = HashSet::new();
    for name in nodes.iter().filter_map(|node| node.get("name")) {
        if let Some(text) = name.as_text()
            && !seen.insert(text.trim())
        {
            problems
                .error(&name.place, format!("two tasks are called `{text}`"))
                .hint("runs are compared by task name, so each needs its own");
        }
    }
    (1..).zip(nodes).filter_map(|(number, node)| task(number, node, mocks, start, parts, problems)).collect()
}

fn task(
    number: usize,
    node: &Node,
    mocks: &Mocks,
    start: &Start,
    parts: &mut Parts,
    problems: &mut Problems,
) -> Option<Task> {
    let folder = parts.folder;
    let mut node = node.clone();
    let has_assert = node.get("assert").is_some();
    if let Value::Map(entries) = &mut node.value
        && let Some((key, _)) = entries.iter_mut().find(|(key, _)| key.value == "assert_script" && !has_assert)
    {
        key.value = "assert".to_owned();
    }
    let fields = node.fields("a task", TASK_KEYS, problems)?;
    let has_checks = fields.get("checks").is_some_and(|node| !matches!(&node.value, Value::List(c) if c.is_empty()));
    if !has_checks && ["expect", "assert", "activates"].iter().all(|key| fields.get(key).is_none()) {
        problems
            .error(fields.place, "the task checks nothing")
            .hint("add `expect`, `assert`, `checks` or `activates` (`activates: []` asserts silence)");
    }
    let mut required = |key| fields.required(key, "the task", problems).unwrap_or(fields.place.holding(String::new()));
    let (name, prompt) = (required("name"), required("prompt"));
    let files = fields.list("files", problems);
    if let Some(second) = fields.get("history").and(fields.get("claude_code")).and_then(|node| node.get("history_file"))
    {
        problems.error(&second.place, "the task has both `history` and `history_file`");
    }
    let expect = expect::read(&fields, problems);
    let checks: Vec<_> =
        fields.list("checks", problems).iter().filter_map(|node| Check::read(node, folder, problems)).collect();
    let Start { repo, prepare } = Start::read(&fields, start, folder, problems);
    if repo.is_none() && !problems.has_errors() {
        let commits = checks.iter().filter_map(|check| check.as_run()?.of_commit.as_ref());
        commits.for_each(|(reference, _)| refuse_without_repo("files_from", &reference.place, problems));
        fields.get("prepare").into_iter().for_each(|node| refuse_without_repo("prepare", &node.place, problems));
    }
    Some(Task {
        id: format!("task-{number:03}"),
        name: name.place.holding(name.trim().to_owned()),
        prompt,
        later: conversation::read(&fields, problems),
        weights: expect::weights(&fields, &checks, &expect, problems),
        shown_files: expect.iter().filter_map(|item| item.file.clone()).collect(),
        unblinded: (0..expect.len()).filter(|&index| !expect[index].is_blind).collect(),
        expect: expect.into_iter().map(|item| item.text).collect(),
        assert: fields.text("assert", problems).and_then(|text| Assert::read(text, folder, problems)),
        checks,
        activates: fields.get("activates").and_then(|node| Activates::read(node, problems)),
        prepare: prepare.filter(|_| repo.is_some()),
        repo,
        setup: fields.string("setup", problems),
        render: fields.string("render", problems),
        cleanup: fields.string("cleanup", problems),
        files: files.iter().filter_map(|node| Fixture::read(node, folder, problems)).collect(),
        inputs: inputs(&fields, folder, problems),
        timeout: fields.get("timeout").and_then(|node| timeout(node, problems)),
        history: fields.get("history").and_then(|node| History::read(node, folder, problems)),
        tags: fields.texts("tags", problems).unwrap_or_default().iter().map(|tag| tag.trim().to_owned()).collect(),
        k: fields.number_up_to("k", limits::ATTEMPTS, problems).map(|k| k.value),
        has_control: fields.flag("control", problems).unwrap_or(true),
        scaffold: fields.text("scaffold", problems).and_then(|path| scaffold(&path, folder, problems)),
        env: variables::values(&fields, problems),
        mocks: mocks::read(&fields, mocks, parts, problems),
        claude_code: fields.get("claude_code").and_then(|node| claude_code::read(node, parts, problems)),
    })
}

fn refuse_without_repo(key: &str, place: &Place, problems: &mut Problems) {
    problems
        .error(place, format!("`{key}` needs a `repo`"))
        .hint("add `repo: .` for the repository that the spec is in");
}

fn inputs(owner: &Fields, folder: &Path, problems: &mut Problems) -> Option<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for written in owner.texts("inputs", problems)? {
        let path = host::resolve(folder, written.trim());
        if !path.exists() {
            problems
                .error(&written.place, format!("{} does not exist", host::shown(&path)))
                .hint("`inputs` lists files and folders, relative to the spec and with no wildcards");
        }
        paths.push(host::tidy(&path));
    }
    Some(paths)
}

fn scaffold(written: &Located<String>, folder: &Path, problems: &mut Problems) -> Option<PathBuf> {
    let path = host::real(&host::resolve(folder, written.trim()));
    let script = problems.absorb(Some(&written.place), text::read_bytes(&path, limits::TEXT_FILE_BYTES))?;
    // It runs where it is, so that it can find the files beside it.
    if script.split(|byte| *byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r")) {
        let message = format!("{} has Windows line ends, which Bash cannot run", host::shown(&path));
        problems.error(&written.place, message).hint("save it with LF line ends");
    }
    Some(path)
}

pub(super) fn timeout(node: &Node, problems: &mut Problems) -> Option<Duration> {
    let seconds = node.number("`timeout`, in seconds,", problems)?;
    if !(1..=u64::from(limits::TIMEOUT_SECONDS)).contains(&seconds) {
        problems.error(&node.place, "`timeout` must be from 1 second to a week");
    }
    Some(Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::diagnostic::Source;
    use crate::testing;

    fn is_read_or_refused(text: String) -> bool {
        let mut problems = Problems::default();
        let source = Source::new(Path::new("t.eval.yaml"), text);
        let spec = Spec::read(&source, "t".into(), Path::new("/nonexistent"), &mut problems);
        problems.has_errors() || spec.is_some_and(|spec| !spec.tasks.is_empty())
    }

    fn full_spec() -> serde_json::Value {
        serde_json::json!({
            "skills": ["a", {"repo": "a/b", "ref": "v1", "path": "c"}],
            "plugins": ["p", {"path": "m", "name": "p"}, {"repo": "a/b"}],
            "sandbox": {"forbidden_files": ["x"], "extra_path": ["bin"], "env": ["A"]},
            "mcp": {"a": {"command": "x", "args": ["./y"], "env": {"A": "b"}}, "b": {"type": "http", "url": "u"}},
            "rules": "r.md", "repo": {"path": ".", "ref": "main"}, "prepare": "p",
            "user_customizations": false, "real_servers": false,
            "mocks": {"s": {"a": "x", "b": {"result": "{{input.a}}", "error": true, "expect": {"a": "/x/", "b": [1]}}}},
            "tasks": [{
                "name": "n", "prompt": "é /tmp/x", "expect": ["e", {"text": "t", "weight": 2}], "assert": "assert 1", "activates": ["a"],
                "setup": "s", "cleanup": "c", "timeout": 3, "replies": ["r"], "user": "u", "max_turns": 4,
                "tags": ["t"], "k": 2, "control": false, "env": {"A": 1}, "claude_code": {"max_turns": 2, "tools": ["Read"]},
                "checks": [{"not": {"tool": "shell", "input": "x"}}, {"file": "f", "matches": "m"}, {"max_tokens": 5, "turn": 2},
                           {"tool": "a", "count": {"min": 1}}, {"order": ["a", {"tool": "b", "input": "c"}]},
                           {"output": {"js": "a", "flags": "i"}, "in": "files", "weight": 0}, {"first": ["a", "b"]}, {"created": "*"},
                           {"run": "t", "files": ["a"], "files_from": "b", "timeout": 3}],
            }],
        })
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn any_text_gives_a_spec_or_an_error(text in testing::yaml_soup(&["tasks", "skills", "skill", "name", "prompt", "assert"])) {
            prop_assert!(is_read_or_refused(text));
        }

        #[test]
        fn any_shape_gives_a_spec_or_an_error(document in testing::damaged(full_spec())) {
            let text = document.to_string();
            prop_assert!(is_read_or_refused(text));
        }
    }
}
