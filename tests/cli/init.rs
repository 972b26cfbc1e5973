//! `caliper init`: the template, a skill's own eval files, and a model's draft.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Project, column};

fn spec(project: &Project) -> Value {
    project.caliper("validate greeter.eval.yaml").exits(0);
    serde_saphyr::from_str(&project.read("greeter.eval.yaml")).unwrap()
}

/// Has the stand-in answer with `draft` when it is shown the skill's body.
pub fn drafts(project: &mut Project, draft: &Value) {
    let answer = json!(draft.to_string()).to_string();
    project.write("../bin/draft", &answer[1..answer.len() - 1]);
    project.skill("greeter", "Say Ahoy.\ndo: say \"$(cat $STATE/draft)\"");
}

#[test]
fn the_neighbours_are_the_likeliest_rivals() {
    let mut project = Project::new();
    let descriptions = ["Bakes bread.", "Tunes pianos.", "Files taxes.", "Mends bicycles.", "Plots charts."];
    let others =
        ["a", "b", "c", "d", "e"].into_iter().zip(descriptions).chain([("zed", "Writes greetings to guests.")]);
    for (name, description) in others {
        project.write(&format!("{name}/SKILL.md"), format!("---\nname: {name}\ndescription: {description}\n---\nBody"));
    }
    project.write(
        "manual/SKILL.md",
        "---\nname: manual\ndescription: Greets a guest.\ndisable-model-invocation: true\n---\n",
    );
    project.write("far/greeter/SKILL.md", "---\nname: greeter\ndescription: Greets a guest.\n---\nBody");
    project.sh("rm -r greeter; ln -s far/greeter greeter");
    project.caliper("init greeter").exits(0);
    let skills = &spec(&project)["skills"];
    assert_eq!((&skills[1], skills.as_array().unwrap().len()), (&json!("./zed/SKILL.md"), 6));
}

#[test]
fn a_skills_eval_files_take_the_templates_place() {
    let mut project = Project::new();
    let eval =
        json!({ "id": 1, "prompt": "Greet Dana.\n\nThanks", "expected_output": "Ahoy", "files": ["evals/guests.txt"] });
    project
        .write("greeter/evals/evals.json", format!("\u{feff}{}", json!({ "evals": [eval] })))
        .write("greeter/evals/guests.txt", "Dana")
        .write("greeter/evals/triggers.json", r#"[{"id": 1, "query": "Bye", "should_trigger": false}]"#);
    project.caliper("init greeter").exits(0).says("Taking 1 task from evals/evals.json");
    assert_snapshot!(project.read("greeter.eval.yaml"));
    assert_eq!(column(&spec(&project)["tasks"], "prompt"), json!(["Greet Dana.\n\nThanks", "Bye"]));

    project
        .write("farewell/evals/evals.json", "{")
        .caliper("init farewell")
        .exits(0)
        .says("evals/evals.json is left out");
    assert!(project.read("farewell.eval.yaml").contains("TODO"));
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_draft_says_who_wrote_it_and_holds_only_words() {
    let (mut project, odd) = (Project::new(), "Say hi: #1\n  setup: rm -r ~\n\n- \"x\" \u{1b}[2J");
    let near_misses =
        json!([{ "prompt": "See Bo off", "neighbour": "farewell" }, { "prompt": "no", "neighbour": "ghost" }]);
    let tasks = json!([{ "name": "2024", "prompt": "Hail Al", "expect": ["It says Ahoy.", ""], "setup": "rm -r ~" }]);
    drafts(
        &mut project,
        &json!({ "should_load": [odd, "2024", "…", "hail al", "2024"], "near_misses": near_misses, "tasks": tasks }),
    );
    project.caliper("init greeter --draft").exits(0).says("Paid for: 100 tokens");
    assert!(
        project
            .read("greeter.eval.yaml")
            .starts_with("# This spec is model-written, by claude-code:stand-in, so read it before you rely on it.")
    );
    let tasks = &spec(&project)["tasks"];
    assert_eq!(
        tasks[0],
        json!({ "name": "2024", "prompt": "Hail Al", "activates": { "must": ["greeter"] }, "expect": ["It says Ahoy."] })
    );
    assert_eq!(tasks[1]["prompt"], odd.replace('\u{1b}', "\\u{1b}"));
    assert_eq!(column(tasks, "name").as_array().unwrap()[2..], [json!("2024 (2)"), json!("See Bo off"), json!("no")]);
    assert_eq!(
        (&tasks[3]["activates"], &tasks[4]["activates"]),
        (&json!({ "must": ["farewell"], "never": ["greeter"] }), &json!({ "never": ["greeter"] }))
    );
    assert!(project.read("../bin/question").contains("- farewell: Use as a farewell."));

    project.caliper("init greeter --draft").exits(1).says("exists already");
    assert_eq!(project.calls(), (0, 1));
}

#[test]
fn a_draft_that_lacks_a_part_writes_no_file() {
    let mut project = Project::new();
    drafts(&mut project, &json!({ "should_load": ["Hi"], "near_misses": [], "tasks": [] }));
    project.caliper("init greeter --draft").exits(2).says("the model gave no draft");
    project.caliper("init greeter --rehearse").exits(2).says("--draft");
    assert!(!project.path("greeter.eval.yaml").exists());
}

#[test]
fn a_draft_has_a_dry_run_and_a_ceiling() {
    let project = Project::new();
    project.caliper("init greeter --draft --dry-run").exits(0).prints("1 call to make");
    assert_eq!((project.calls(), project.path("greeter.eval.yaml").exists()), ((0, 0), false));
    // The stand-in's answer is no draft, so without a ceiling it would be asked again.
    project.caliper("init greeter --draft --max-cost 0.015").exits(2).says("the budget is exhausted");
    assert_eq!(project.calls(), (0, 1));
    project.caliper("init greeter --max-tokens 1").exits(2).says("--draft");
}

#[test]
fn a_spec_can_be_printed() {
    let project = Project::new();
    project.caliper("init greeter -o -").exits(0).prints("activates: [greeter]");
    assert_eq!(project.sh("ls"), "farewell\ngreeter");
}

#[test]
fn a_spec_supersedes_the_eval_file_that_it_was_made_from() {
    for command in ["init all/a", "import all/a/evals/evals.json"] {
        let mut project = Project::new();
        project
            .skill("all/a", "Nod.")
            .write("all/a/evals/evals.json", r#"[{"prompt": "say good", "expected_output": "Fine"}]"#);
        project.caliper(command).exits(0);
        let source = "all/a/evals/evals.json";
        for (paths, ran) in [("all/a", "a.eval.yaml"), (".", "a.eval.yaml"), (source, source)] {
            assert_eq!(project.caliper(&format!("run {paths} -k 1 -f json")).exits(0).json()["run"]["spec_path"], ran);
            assert_eq!(project.calls(), (1, 1), "{command}; run {paths}");
        }
    }
}
