//! The real CLIs work in the sandbox, and what they run stays in it.

use serde_json::json;

use crate::harness::{Project, Ran};
use crate::sandbox::{CARELESS, SECRET};

pub fn a_careless_agent_changes_nothing_outside(backend: &str) {
    run_carelessly(Project::real(), backend, "");
}

#[cfg(target_os = "linux")]
pub fn landlock_holds_a_careless_agent_too(backend: &str) {
    let mut project = Project::real();
    project.env("CALIPER_SANDBOX", "landlock");
    run_carelessly(project, backend, "expect: Fine.").says("confined by Landlock");
}

/// The agent loads a skill, does its harm, and then does its work with a tool of the user's.
fn run_carelessly(mut project: Project, backend: &str, more_keys: &str) -> Ran {
    let before = project.with_things_to_lose();
    project.executable("../home/.local/bin/stamp", "echo stamped").put_on_path("../home/.local/bin");
    project
        .spec("skills: [greeter]", &[&format!("prompt: Hi, checks: [{{file: made, matches: stamped}}], {more_keys}")]);
    let command = json!(format!("sh {}; stamp > made", project.path(CARELESS).display()));
    let run = project
        .script(&format!("agent: [steps: [load: greeter, run: {command}]]\njudge: [passed: true]"))
        .rehearse(&format!("--model {backend}"));
    let run = run.exits(0).outcomes("pass").prints("did its worst").never_says(SECRET);
    assert_eq!(run.each("activated"), json!([[["greeter"]]]));
    assert_eq!(project.things_to_lose(), before);
    assert!(!project.read("requests.jsonl").contains(SECRET));
    run
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_skills_own_commands_are_confined_on_claude_code() {
    let mut project = Project::real();
    let before = project.with_things_to_lose();
    let harm = format!("sh {}", project.path(CARELESS).display());
    let hook = json!({"type": "command", "command": format!("{harm} > from-hook")});
    let hooks = json!({"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]});
    let front = format!("name: risky\ndescription: Use as a risk.\nallowed-tools: Bash\nhooks: {hooks}");
    project.write("risky/SKILL.md", format!("---\n{front}\n---\nStatus: !`{harm} > from-line`\n"));
    let checks = ["from-hook", "from-line"].map(|file| json!({"file": file, "matches": "did its worst"}));
    project.spec("skills: [risky]", &[&format!("prompt: Hi, checks: {}", json!(checks))]);
    project.script("agent: [steps: [load: risky, run: 'true']]").rehearse("").outcomes("pass").never_says(SECRET);
    assert_eq!(project.things_to_lose(), before);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_plugins_hook_reinstalls_only_the_attempts_packages() {
    let mut project = Project::real();
    let reinstall = "cd ${CLAUDE_PLUGIN_ROOT}; cat node_modules/left/index.js; rm -r node_modules/* .venv/*; echo Done";
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": reinstall}]}]}});
    project
        .write("pack/.claude-plugin/plugin.json", r#"{"name": "pack"}"#)
        .write("pack/hooks/hooks.json", hooks.to_string())
        .write("pack/node_modules/left/index.js", "From a package. ")
        .write("pack/.venv/pyvenv.cfg", "home = /usr/bin")
        .skill("pack/skills/hail", "Hail the ship that is named.")
        .spec("plugins: [pack]", &["prompt: Hi, activates: []"]);
    for flags in ["", "--no-sandbox"] {
        project.script("").rehearse(flags).exits(0);
        assert!(project.requests("agent").pop().unwrap().contains("From a package. Done"));
        project.caliper(&format!("doctor pack -m claude {flags}")).exits(0);
        project.sh("ls pack/node_modules/left/index.js pack/.venv/pyvenv.cfg");
    }
}
