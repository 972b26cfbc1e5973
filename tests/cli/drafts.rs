//! `run --draft`: from a skill with no tests to a report.

use serde_json::{Value, json};

use crate::harness::{Project, column};
use crate::init::drafts;

/// A draft with these graded tasks, one prompt that should load the skill, and one near miss.
fn draft(tasks: Value) -> Value {
    json!({ "should_load": ["load greeter; hang"], "near_misses": [{ "prompt": "say no", "neighbour": "" }], "tasks": tasks })
}

fn checked(name: &str, prompt: &str, matches: &str) -> Value {
    json!({ "name": name, "prompt": prompt, "checks": [{ "file": "", "matches": matches, "absent": false }] })
}

fn project() -> Project {
    let mut project = Project::new();
    let tasks = [
        checked("telling", "load greeter; say $(ls ~/.claude/skills)", "greeter"),
        checked("easy", "load greeter; say hi", "hi"),
        checked("impossible", "load greeter; say ho", "never"),
        checked("bare", "load greeter; say This folder is empty, where is the repo?", "fixed"),
    ];
    drafts(&mut project, &draft(json!(tasks)));
    project
}

#[test]
fn one_command_drafts_saves_and_runs_with_a_control() {
    let project = project();
    let run = project.caliper("run greeter --draft --k 1").exits(0).says("Wrote greeter.eval.yaml");
    let places = ["1 draft to write: roughly", "32 attempts to run", "Wrote", "10 attempts to run", "[1/10]"];
    assert!(places.map(|words| run.err.find(words).unwrap()).is_sorted(), "{}", run.err);
    let run = run.prints("Compared with control").prints("easy told nothing: it always passes without the skill too");
    let run = run.prints("impossible told nothing: it fails alike").prints("bare 1 of 1 attempt: points at the task");
    run.prints("model-written, by claude-code:stand-in").never_says("telling told");
    assert_eq!(project.calls(), (10, 1));

    project.caliper("run greeter --draft --resume").exits(0).never_says("draft to write");
    project.caliper("run greeter --k 1").exits(0).prints("Drafted tasks to fix or delete").never_says("told nothing");
    assert_eq!(project.calls(), (6, 0));
}

#[test]
fn nothing_is_drafted_for_a_dry_run_or_a_command_that_would_be_refused() {
    let project = project();
    let forecast = project.caliper("run greeter --draft --dry-run -f json").exits(0).says("1 draft to write");
    assert_eq!(forecast.json()["to_run"], 96);
    project.caliper("run greeter --draft --ablate nobody").exits(1).says("cannot ablate");
    project.caliper("run greeter --draft -m claude-code,codex").exits(2).says("not installed");
    project.caliper("run greeter").exits(1).says("--draft").says("-p PROMPT");
    assert_eq!((project.calls(), project.sh("ls")), ((0, 0), "farewell\ngreeter".into()));
}

#[test]
fn one_ceiling_covers_the_draft_and_the_attempts() {
    let project = project();
    project.caliper("run greeter --draft --k 1 --task easy --max-cost 0.025").exits(2).says("the budget is exhausted");
    assert_eq!(project.calls(), (1, 1));
}

#[test]
fn in_a_collection_only_the_skills_without_tests_are_drafted() {
    let mut project = project();
    project.skill("mute", "The drafter gives nothing for this one.").skill("all/kept", "Nod.");
    project.sh("mv greeter farewell mute all");
    project.write("all/farewell/evals/evals.json", r#"[{"query": "load farewell", "should_trigger": true}]"#);
    project.write("mine.eval.yaml", "skills: [all/kept]\ntasks: [{name: a, prompt: say hi, checks: [output: hi]}]");
    let run = project.caliper("run all --draft --k 1").exits(2).says("2 drafts to write");
    run.says("the model gave no draft for `mute`").prints("3 skills");
    assert_eq!(project.sh("find . -name '*.eval.yaml' | sort"), "./all/greeter.eval.yaml\n./mine.eval.yaml");
}

#[test]
fn a_plugins_skills_are_drafted_inside_it_and_a_project_keeps_its_own_spec() {
    let mut project = project();
    project
        .write("pack/.claude-plugin/plugin.json", r#"{"name": "pack"}"#)
        .sh("mkdir pack/skills; cp -R greeter pack/skills");
    project.caliper("init pack --draft").exits(0);
    assert!(project.read("pack/skills/greeter.eval.yaml").contains("plugins:"));
    project.caliper("run pack --draft --k 1 --task easy").exits(0).never_says("draft to write");

    project.sh("cd greeter; caliper run . --draft --k 1 --task easy");
    assert_eq!(project.sh("ls . greeter | grep -c yaml; ls greeter/*.yaml"), "1\ngreeter/greeter.eval.yaml");
}

#[test]
fn the_drafter_reads_the_reference_files_and_no_private_one() {
    let mut project = project();
    project.write("greeter/examples/formal.md", "Bow twice.").write("greeter/notes.md", "My diary.");
    project.write("greeter/scripts/run.py", "print('code')").write(".gitignore", "notes.md").sh("git init -q");
    project.caliper("init greeter --draft").exits(0);
    let question = project.read("../bin/question");
    assert!(question.contains("[examples/formal.md]\nBow twice.") && question.contains("scripts/run.py"));
    assert!(!question.contains("diary") && !question.contains("print('code')"), "{question}");
}

#[test]
fn a_draft_has_files_a_user_and_checks_but_nothing_that_would_run_by_itself() {
    let mut project = Project::new();
    let content = "\n  def f():\n    \n\treturn '#' \n\n";
    let with_file = |path: &str| json!({ "name": path, "prompt": path, "files": [{ "path": path, "content": "{}" }], "expect": ["Done."] });
    let mut tasks = vec![json!({
        "name": "whole",
        "prompt": "Fix it",
        "files": [{ "path": "src/a.py", "content": content }],
        "user": "You want it short. Stop once you see a plan.",
        "checks": [
            { "file": "out.md", "matches": "", "absent": false },
            { "file": "", "matches": "(?i)sorry", "absent": true },
            { "file": "", "matches": "(unclosed", "absent": false },
            { "file": "../up", "matches": "", "absent": false },
        ],
        "assert": "import os",
    })];
    let refused =
        [".claude/settings.json", "a/.git/hooks/x", "opencode.json", "claude.md", "x/SKILL.md", "../a", "/etc/a"];
    tasks.extend(refused.map(with_file));
    drafts(&mut project, &draft(json!(tasks)));
    project.caliper("init greeter --draft").exits(0);
    project.caliper("validate greeter.eval.yaml").exits(0);
    let spec: Value = serde_saphyr::from_str(&project.read("greeter.eval.yaml")).unwrap();
    assert_eq!(column(&spec["tasks"], "name"), json!(["whole", "load greeter; hang", "say no"]));
    let wanted = json!({
        "name": "whole",
        "prompt": "Fix it",
        "activates": { "must": ["greeter"] },
        "files": [{ "path": "src/a.py", "content": content }],
        "user": "You want it short. Stop once you see a plan.",
        "checks": [{ "file": "out.md" }, { "not": { "output": "(?i)sorry" } }],
    });
    assert_eq!(spec["tasks"][0], wanted);
}

#[test]
fn on_a_terminal_a_draft_is_offered_after_its_price() {
    let mut project = project();
    let in_a_terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)";
    for (answer, code, calls) in [("n", 1, (0, 0)), ("y", 0, (2, 1))] {
        let command = format!("echo {answer} | python3 -c '{in_a_terminal}' caliper run greeter --k 1 --task easy");
        let said = project.sh(&format!("{command} || echo exit $?"));
        assert!(said.find("attempts to run").unwrap() < said.find("[y/N]").unwrap(), "{said}");
        assert_eq!((said.ends_with("exit 1"), project.calls()), (code == 1, calls), "{said}");
    }
    project.skill("greeter", "Edited.").caliper("run greeter --k 1 --task easy").exits(0);
}
