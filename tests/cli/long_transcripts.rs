//! Transcripts that are too long to save or to show whole.

use serde_json::json;

use crate::harness::{Project, items};

const MIB: usize = 1 << 20;
const SAVED: &str = "bytes of this transcript were cut when it was saved";

/// The stand-in's `. $STATE/long` makes a call whose result has 5 MB, with a needle in the middle.
fn long_winded() -> Project {
    let mut project = Project::new();
    let half = "x".repeat(2_500_000);
    project.write("../bin/long", format!("tool Bash '{{\"command\":\"cat log\"}}' 'start{half}needle{half}end'"));
    project
}

#[test]
fn a_long_transcript_is_graded_whole_and_saved_with_a_mark() {
    let mut project = long_winded();
    let checks = "checks: [{output: needle}], expect: It is good.";
    project.write("../bin/answer", format!("say good{0}needle{0}", "y".repeat(1_500_000)));
    project.tasks(&[&format!("prompt: '. $STATE/long; . $STATE/answer', {checks}")]);
    let run = project.run("").exits(0).outcomes("pass").json();
    let attempt = &run["task_results"][0]["attempts"][0];
    assert!(attempt["cut_bytes"].as_u64().unwrap() > 8_000_000);
    assert_eq!(attempt["transcript"][0]["role"], "cut");
    let result = attempt["transcript"][2]["tool_output"].as_str().unwrap();
    assert!(result.starts_with("start") && result.contains("bytes cut …]") && result.ends_with("end"));
    assert!(project.saved().len() < 4 * MIB);
    assert!(!project.read("../bin/question").contains(SAVED), "the first judge is shown the attempt itself");

    for format in ["table -v", "markdown -v", "html", "atif"] {
        assert!(project.caliper(&format!("report t -f {format}")).exits(0).prints(SAVED).out.len() < 3 * MIB);
    }
    project.caliper("report t").prints("in 1 attempt, the transcript was too long to save whole");
    project.caliper("report t -f junit").prints("bytes of the transcript were cut");

    let regraded = project.caliper("regrade t -f json").exits(0).outcomes("pass");
    assert!(regraded.each("evidence_gaps")[0][0][0].as_str().unwrap().contains(SAVED));
    assert!(project.read("../bin/question").contains(SAVED));
}

#[test]
fn an_attempt_past_the_output_limit_is_saved_cut() {
    let mut project = long_winded();
    project.tasks(&["prompt: '. $STATE/long; cat /dev/zero', checks: [output: ok]"]);
    project.run("").exits(0).outcomes("task_fail").prints("limit of 64 MiB").prints(SAVED);
    assert!(project.saved().len() < 5 * MIB);
}

#[test]
fn of_very_many_steps_the_first_and_the_last_are_saved() {
    let mut project = Project::new();
    project.tasks(&["prompt: 'for n in $(seq 6000); do shell step$n; done', checks: [{tool: Bash, input: step3000}]"]);
    let saved = project.run("").exits(0).outcomes("pass").each("transcript");
    let steps = items(&saved[0][0]);
    let has = |command: &str| steps.iter().any(|step| step["tool_input"]["command"] == command);
    assert_eq!(["step1", "step3000", "step6000"].map(has), [true, false, true]);
    assert!(steps.iter().any(|step| step["role"] == "cut" && step["content"].to_string().contains("steps left out")));
}

#[test]
fn a_long_transcript_that_was_saved_whole_is_cut_in_a_page_alone() {
    let mut project = Project::new();
    let mut run = project.tasks(&["prompt: say bad, checks: [output: good]"]).run("").json();
    let step = json!({ "role": "assistant", "content": "x".repeat(40_000) });
    run["task_results"][0]["attempts"][0]["transcript"] = vec![step; 100].into();
    project.write("old.json", run.to_string());
    assert!(project.caliper("report old.json -f html").prints("were cut to fit this report").out.len() < 3 * MIB);
    assert!(project.caliper("report old.json -f json").never_says("bytes cut").out.len() > 4_000_000);
}

#[test]
fn a_long_turn_of_decay_is_cut_too() {
    let mut project = long_winded();
    project.write("plan.json", json!({ "rubric": ["Is good"], "follow_ups": ["say good"] }).to_string());
    let run = project.caliper(
        "decay greeter --plan plan.json -p 'load greeter; . $STATE/long; say good' --turns 2 --probes 1,2 -f json",
    );
    let conversation = &run.exits(0).json()["conversations"][0];
    assert_eq!(conversation["probes"][0]["passed"], true);
    assert_eq!(conversation["turns"][0]["transcript"][0]["role"], "cut");

    let saved = project.sh("ls .caliper/results/greeter.decay/*.json");
    project.caliper(&format!("regrade {saved}")).exits(0).prints("at 1 checkpoint, some evidence was cut");
    assert!(project.read(&saved).len() < 5 * MIB);
}
