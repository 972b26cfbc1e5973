//! `run --prompt`: a skill is tried with no spec.

use serde_json::json;

use crate::harness::Project;

#[test]
fn a_prompt_runs_to_its_end_and_expects_the_skill() {
    let project = Project::new();
    let command = "run greeter -p 'load greeter; shell ls; say Ahoy Al' -p 'say Hello Bo' --k 2";
    let run = project.caliper(command).exits(0).prints("Ahoy Al").prints("Bash ls").prints("2 more answers");
    run.prints("points at the description: greeter did not load");
    let saved = project.caliper("report greeter.prompts -f json").exits(0);
    assert_eq!(saved.each("activation_passed"), json!([[true, true], [false, false]]));
    project.caliper(&format!("{command} --resume")).exits(0);
    assert_eq!((project.calls(), project.sh("ls")), ((4, 0), "farewell\ngreeter".into()));
}

#[test]
fn with_a_control_both_answers_are_shown() {
    let project = Project::new();
    let prompt = "load greeter; say I have $(ls ~/.claude/skills | wc -l) skills";
    let run = project.caliper(&format!("run greeter/SKILL.md -p '{prompt}' --control --k 1")).exits(0);
    let run = run.prints("With greeter #1 loaded greeter").prints("answer I have 1 skills");
    run.prints("Without greeter #1 loaded no skill").prints("answer I have 0 skills").never_says("→ current");
}

#[test]
fn prompts_that_cannot_run_are_refused() {
    let project = Project::new();
    project.caliper("run greeter -p ' '").exits(1).says("a prompt is blank");
    project.caliper("run greeter farewell -p Hi").exits(1).says("one skill");
    project.caliper("run . -p Hi").exits(1).says("SKILL.md");
    project.caliper("run greeter -p '/greter Al'").exits(1).says("did you mean `greeter`");
    project.caliper("run greeter -p Hi --min-score 0.5").exits(2);
    assert_eq!(project.calls(), (0, 0));
}
