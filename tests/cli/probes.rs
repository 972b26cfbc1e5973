//! Trigger probes cost no more than their verdicts need.

use serde_json::json;

use crate::harness::Project;

#[test]
fn a_probe_ends_when_its_verdict_cannot_change_and_no_sooner() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: load greeter; hang, activates: {must: [greeter]}",
        "prompt: shell ls; load greeter; hang, activates: {never: [greeter]}",
        "prompt: load greeter; load farewell; hang, activates: [greeter, farewell]",
        "prompt: load greeter; shell ls; load farewell; hang, activates: [greeter]",
        "prompt: load greeter; shell ls, activates: [greeter]",
        "prompt: load farewell; shell ls; load greeter; hang, activates: {must: [greeter]}",
        "prompt: load greeter; say done, activates: {must: [greeter]}, checks: [output: done]",
    ]);
    let run = project.run("").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [false], [true], [false], [true], [true], [true]]));
    assert_eq!(run.each("probe_cut"), json!([[true], [true], [true], [true], [false], [true], [false]]));
    run.outcomes(&format!("{}pass", "not_checked | ".repeat(6)));
}

#[test]
fn a_probe_with_several_turns_counts_the_loads_of_them_all() {
    let mut project = Project::new();
    project.tasks(&["prompt: load greeter, replies: [load farewell, hang], activates: [greeter, farewell]"]);
    let run = project.run("").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true]]));
    assert_eq!((&run.each("conversation")[0][0]["ended"], project.calls()), (&json!("verdict_known"), (2, 0)));
}

#[test]
fn a_load_that_was_seen_stands_although_the_provider_then_fails() {
    let mut project = Project::new();
    // The reply never ends, so caliper cannot stop the CLI before the error.
    project.write("../bin/begun", "{\"type\": \"stream_event\", \"event\": {\"type\": \"message_start\"}}\n");
    project.tasks(&[
        "prompt: cat $STATE/begun; load greeter; fail 500 Down, activates: {must: [greeter]}",
        "prompt: cat $STATE/begun; load greeter; fail 500 Down, activates: [greeter]",
    ]);
    let run = project.run("").outcomes("not_checked | infra_error");
    assert_eq!(run.each("activation_passed"), json!([[true], [null]]));
}

#[test]
fn a_control_runs_no_probes() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: load greeter, activates: [greeter]",
        "prompt: say hi, checks: [output: hi, output: h], control: false",
        "prompt: say hi, checks: [output: hi, output: ho]",
    ]);
    assert_eq!(project.run("--control --k 2 --dry-run").json()["to_run"], 8);
    let run = project.table("--control --k 2").exits(0).never_says("--resume").never_says("control: a");
    assert_eq!(project.calls(), (8, 0));
    assert_eq!(run.out.matches("in every arm").count(), 1, "{}", run.out);
    project.table("--control --resume").exits(0).says("with 0 attempts to go");

    project.tasks(&["prompt: load greeter, activates: [greeter]"]).table("--control --k 2").exits(0);
    assert_eq!(project.calls(), (2, 0));
}

#[test]
fn until_sure_with_a_control_does_not_repeat_the_probes_in_every_round() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: load greeter, activates: [greeter]",
        "prompt: say $(ls ~/.claude/skills), checks: [output: greeter]",
    ]);
    project.table("--control --until-sure").exits(0).prints("improved").prints("3/3 100%").never_says("--resume");
    let (agent, _) = project.calls();
    assert!(agent > 3 + 2 * 3 && agent < 3 + 2 * 20 && agent % 2 == 1, "{agent}");
    project.table("--control --until-sure --min-activation 0.5").never_says("3/3");
}
