//! `--ablate 'NAME#Heading'` and `--each-section`.

use serde_json::json;

use crate::harness::{Project, column};

const BODY: &str = "# Greeter\n\n## Opening\nOpen with Ahoy.\n```\n## No heading\n```\n### Tone\nBe warm.\n\n\
    ## History\nSailors said it first.\n\n## Closing\nClose with Fair winds.";

/// A task that passes if the installed skill holds `word`.
fn needs(word: &str) -> String {
    format!(
        "prompt: load greeter; grep -q {word} ~/.claude/skills/greeter/SKILL.md && say good, activates: [greeter], \
         checks: [output: good]"
    )
}

fn project(words: &[&str]) -> Project {
    let (mut project, tasks) = (Project::new(), words.iter().map(|word| needs(word)).collect::<Vec<_>>());
    project.skill("greeter", BODY).tasks(&tasks.iter().map(String::as_str).collect::<Vec<_>>());
    project
}

#[test]
fn a_section_is_left_out_with_all_that_is_under_it() {
    let project = project(&["Ahoy", "warm", "Sailors"]);
    project.run("").exits(0).outcomes("pass | pass | pass");
    let run = project.run("--ablate greeter#opening").exits(0).outcomes("task_fail | task_fail | pass");
    assert_eq!(run.json()["run"]["ablated"], json!(["greeter#Opening"]));
    assert_eq!(run.each("activation_passed"), json!([[true], [true], [true]]));
    project
        .caliper("compare t@ablated t@full")
        .says("without greeter#Opening")
        .says("do not need the section: both arms pass. They say nothing of greeter#Opening: c")
        .never_says("changed:");
    project.run("--ablate 'greeter#### Tone'").exits(0).outcomes("pass | task_fail | pass");
}

#[test]
fn a_heading_that_is_not_there_is_refused_before_any_attempt() {
    let project = project(&["Ahoy"]);
    project.run("--ablate greeter#Histroy").exits(1).says("it has no such heading").says("did you mean `History`");
    project.run("--ablate 'greeter#No heading'").exits(1).says("it has no such heading");
    project.run("--ablate farewell#History").exits(1).says("its body has no headings");
    project.run("--ablate greter#History").exits(1).says("the spec does not declare it");
    assert_eq!(project.calls(), (0, 0));
}
