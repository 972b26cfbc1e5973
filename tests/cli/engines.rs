//! A run's scores are those of the engine that was asked for.

use serde_json::json;

use crate::harness::Project;

const TASK: &str = "prompt: say good, checks: [output: good]";

#[test]
fn another_family_of_model_stops_the_run_and_a_doubtful_name_is_saved() {
    let mut project = Project::new();
    project.tasks(&[TASK]).sh("sed 's/stand-in/claude-haiku-4-5/' ../bin/claude >../bin/haiku; chmod +x ../bin/haiku");
    project.env("CLAUDE_CLI_PATH", "haiku");
    let run = project.run("-m opus --k 5 --workers 1").exits(2).outcomes("infra_error");
    run.says("was to use the model opus, and claude-haiku-4-5 answered");
    let run = project.run("-m claude-haiku-3-5").exits(0).json();
    assert_eq!(
        run["warnings"],
        json!(["claude-code was to use the model claude-haiku-3-5, and claude-haiku-4-5 answered"])
    );
    project.env("ANTHROPIC_DEFAULT_OPUS_MODEL", "claude-haiku-4-5").run("-m opus").exits(0).never_says("was to use");
}

#[test]
fn an_agent_that_caliper_does_not_know_is_no_model() {
    let mut project = Project::new();
    for engine in ["cursor", "./my-agent.sh", "Aider"] {
        project.tasks(&[TASK]).run(&format!("-m {engine}")).exits(2).says("unknown backend").says("opencode");
    }
    project.run("-m vendor/model-2").exits(0);
    project.run("-m claude:cursor").exits(0);
}

#[test]
fn a_cli_that_is_too_old_is_refused_and_an_untested_one_is_recorded() {
    let mut project = Project::new();
    project.tasks(&[TASK]).write("../bin/version", "2.1.287 (Claude Code)");
    project.run("").exits(2).says("claude-code 2.1.287 is too old: caliper needs 2.1.334 or later");
    project.caliper("doctor -m claude").prints("too old");
    assert_eq!(project.calls(), (0, 0));
    assert_eq!(
        project.write("../bin/version", "2.2.0 (Claude Code)").run("").json()["run"]["tested_cli_version"],
        "2.1.358"
    );
    project.caliper("report t").prints("2.2.0 (Claude Code) · untested");
    project.write("../bin/version", "2.1.358 (Claude Code)").table("").exits(0).never_says("untested");
}

#[test]
fn the_previous_run_is_never_another_engines() {
    let mut project = Project::new();
    project.tasks(&[TASK]).run("-m one").exits(0);
    project.run("-m other").exits(0);
    project
        .caliper("compare t@previous t --fail-on-regression")
        .exits(1)
        .says("only one run on the engine of its latest");
}

#[test]
fn a_prompt_that_invokes_no_installed_skill_is_refused() {
    let mut project = Project::new();
    for task in ["prompt: /greetr Dana, expect: x", "prompt: /hello Dana, activates: [greeter]"] {
        project.tasks(&[task]).run("").exits(1).says("which is not installed");
    }
    project.tasks(&["prompt: /tmp is full, activates: [greeter]"]).caliper("validate t.eval.yaml").exits(0);
    assert_eq!(project.calls(), (0, 0));
}
