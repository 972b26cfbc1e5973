//! `tune` with what real agents show their models.

use serde_json::json;

use crate::harness::Project;

/// Six probes, at which the scripted model loads `greeter` only by a description that says "Sharp", and then hangs.
fn project() -> Project {
    let mut project = Project::real();
    let tasks =
        ["Hello 1", "Hello 2", "Hello 3", "Hello 4"].map(|prompt| format!("prompt: {prompt}, activates: [greeter]"));
    let tasks =
        [&tasks.each_ref().map(String::as_str)[..], &["prompt: Sum, activates: []", "prompt: Sort, activates: []"]];
    project
        .tasks(&tasks.concat())
        .script("agent: [{when: Hello, description: {greeter: Sharp}, steps: [load: greeter, wait: 600]}]");
    project
}

const TUNE: &str = "tune t.eval.yaml --rehearse --script script.yaml --format json";

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn codex_is_refused_until_it_shows_descriptions() {
    let mut project = project();
    project
        .caliper(&format!("{TUNE} -m codex"))
        .exits(2)
        .says("no description can help: codex shows the model skill names only");
    assert_eq!(project.read("requests.jsonl"), "");

    project.write("../home/.codex/config.toml", "[features]\nomit_skill_descriptions = false\n");
    let tuned =
        project.script("rewriter: [descriptions: [Sharp words.]]").caliper(&format!("{TUNE} -m codex")).exits(0).json();
    assert_eq!((&tuned["recommended"], &tuned["paid"]["unusable_attempts"]), (&json!("Sharp words."), &json!(0)));
    let asked = project.requests("rewriter").concat();
    assert!(!tuned["held_out"]["prompts"].as_array().unwrap().iter().any(|it| asked.contains(it.as_str().unwrap())));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_candidate_that_hermes_would_cut_is_refused() {
    let project = project();
    project
        .caliper(&format!("{TUNE} -m hermes --candidate '{}'", "Sharp words. ".repeat(6)))
        .exits(1)
        .says("only 57 of its 77 characters");
    assert_eq!(project.read("requests.jsonl"), "");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_script_says_which_passages_are_untested() {
    let mut project = Project::real();
    let tasks = [1, 2, 3, 4].map(|guest| format!("prompt: Greet guest {guest}, checks: [output: AHOY]"));
    project.skill("greeter", "Say AHOY.\n\nSign each letter.").tasks(&tasks.each_ref().map(String::as_str)).script(
        "untested: letter
rewriter: [candidates: [edits: [{old: Sign each letter., new: '', reason: Unused.}]]]
agent: [steps: [load: greeter, say: AHOY]]",
    );
    let tuned = project.caliper(&format!("{TUNE} --shorten")).exits(0).json();
    assert_eq!(tuned["untested"], json!([{ "file": "SKILL.md", "heading": null, "text": "Sign each letter." }]));
    assert_eq!(tuned["candidates"][0]["why"], "it changes \"Sign each letter.\", which no task exercises");
    assert_eq!(project.requests("coverage").len(), 1);
}
