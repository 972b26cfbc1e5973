//! A rules file and a `repo`, on the real CLIs.

use crate::git::COMMIT;
use crate::harness::Project;

/// The model gets the rules once, and nothing of the repository's own rules or skills.
pub fn the_rules_replace_a_repositorys_own_in_a_closed_set(backend: &str) {
    let mut project = Project::real();
    for root in [".claude", ".codex", ".agents", ".pi", ".opencode", ".gemini", ".github", ".qwen", ".cline", ".vibe"] {
        project.skill(&format!("{root}/skills/intruder"), "An intruder.");
    }
    for name in [
        "AGENTS.md",
        "AGENTS.override.md",
        "GEMINI.md",
        "QWEN.md",
        ".clinerules",
        ".claude/CLAUDE.md",
        ".github/copilot-instructions.md",
        ".cursorrules",
    ] {
        project.write(name, "An intruder.");
    }
    project.link("CLAUDE.md", "AGENTS.md").sh(&format!("git init -q; {COMMIT}"));
    project.write("AGENTS.md", "Count in cents. See @docs/money.md\n").write("docs/money.md", "Round down.");
    project.script("agent: [{steps: [run: git status --short > status; test -f docs/money.md && touch found]}]");
    project
        .spec("rules: AGENTS.md\nrepo: .", &["prompt: Go., checks: [{run: test -e found && ! grep -v status status}]"]);
    project.rehearse(&format!("--model {backend}")).exits(0).outcomes("pass").never_says("not declare");
    let first = &project.requests("agent")[0];
    assert_eq!(first.matches("Count in cents.").count(), 1);
    assert_eq!(first.contains("Round down."), ["claude", "gemini", "copilot", "qwen"].contains(&backend));
    assert!(!project.read("requests.jsonl").contains("intruder"));

    project.write("requests.jsonl", "");
    project.rehearse(&format!("--model {backend} --ablate AGENTS.md")).exits(0).outcomes("task_fail");
    assert!(["intruder", "Count in cents."].iter().all(|text| !project.read("requests.jsonl").contains(text)));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_example_goes_from_commits_to_an_answer() {
    let mut project = Project::real();
    project.copy("examples/agents-md").sh("./make-repository prices");
    let init = "init prices/AGENTS.md --from-git --test 'python3 -m unittest discover tests'";
    project.caliper(init).exits(0).says("3 of 6 commits became tasks");
    let run = project.caliper("run AGENTS.eval.yaml --control --k 2 --rehearse --script script.yaml");
    run.exits(0).prints("Better: the agent succeeds more often with AGENTS.md than without AGENTS.md.");
}
