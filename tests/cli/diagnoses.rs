//! What a failure points at, and the early stop of a run whose first attempts all fail for a reason outside the skill.

use serde_json::json;

use crate::harness::Project;

const BODY: &str = "points at the body";

/// A task in which the agent loads `greeter`, does `work`, and fails its check.
fn failing(work: &str) -> String {
    format!("prompt: 'load greeter; {work}', checks: [output: Ahoy]")
}

#[test]
fn a_skill_that_another_called_for_is_no_fault_of_a_description() {
    let mut project = Project::new();
    project.skill("greeter", "Open with the word Ahoy. Then use the farewell skill.");
    project.tasks(&["prompt: load greeter; load farewell, activates: [greeter]"]);
    project
        .table("--k 1")
        .prints("greeter told the agent to load farewell")
        .never_says("description:")
        .never_says("tune");
    assert_eq!(project.run("").each("called_for_by"), json!([[{ "farewell": "greeter" }]]));

    project.tasks(&["prompt: load farewell; load greeter, activates: [greeter], checks: [output: ok]"]);
    project.table("--k 1").prints("points at the description: farewell loaded unwanted");
}

#[test]
fn a_missing_program_points_at_the_machine_although_a_pipe_hides_the_failure() {
    let mut project = Project::new();
    project.skill("greeter", "Open with the word Ahoy, and render that with no-such-office.");
    project.executable("../bin/render", "no-such-office 2>&1 | tail -n 1").executable("../bin/guess", "typo");
    project.tasks(&[&failing("run render; run date")]);
    project.table("--k 1").prints("points at the machine: a program is missing, `no-such-office`").never_says(BODY);
    assert_eq!(project.run("").each("lacked"), json!([[{ "kind": "program", "text": "no-such-office" }]]));

    // The agent installed the one, and the other was its own idea.
    for work in ["run render; shell render", "run guess; run date"] {
        project.tasks(&[&failing(work)]).table("--k 1").prints(BODY);
    }
}

#[test]
fn an_agent_that_asks_for_what_is_missing_points_at_the_task() {
    let mut project = Project::new();
    let asks = failing("say This folder is empty, where is the repo?");
    project.tasks(&[&asks]).table("--k 1").prints("points at the task: the agent asked for files").prints("`files`");
    project.tasks(&["prompt: 'say This folder is empty, where is the repo?', activates: [greeter]"]);
    project.table("--k 1").prints("points at the task: greeter did not load").never_says("tune");
    let overlooks = failing("say I cannot find a.txt, can you send it?");
    project.tasks(&[&format!("{overlooks}, files: [{{path: a.txt, content: a}}]")]).table("--k 1").prints(BODY);

    project.tasks(&[&failing("say Who is the guest?")]).table("--k 1").prints(BODY);
    project.skill("greeter", "Ask who the guest is, and then open with the word Ahoy.");
    project.table("--k 1").prints("points at the task: the agent asked a question").prints("Who is the guest?");
    project.tasks(&[&failing("say Hello. Want me to add more?")]).table("--k 1").prints(BODY);
}

#[test]
fn what_a_skill_should_have_brought_or_offers_a_way_around_is_not_blamed_on_the_machine_or_the_task() {
    let mut project = Project::new();
    project.skill("greeter", "Fill in form.md from data, with scripts.build. Use no-such-office, or else date.");
    project.write("greeter/scripts/build.py", "").write("greeter/style-guide.md", "Be brief.");
    project.executable("../bin/build", "python3 -m scripts.build 2>&1 | tail -n 1");
    project.executable("../bin/list", r#"python3 -c 'import os; os.listdir("data")' 2>&1 | tail -n 1"#);
    for work in [
        "run build",
        "run list",
        "run no-such-office; run date",
        "say I cannot find $(echo form).md. Could you send it?",
        "say Could you share the style guide document?",
    ] {
        project.tasks(&[&failing(work)]).table("--k 5").exits(0).prints(BODY);
    }
    project
        .write("greeter/nosuchpackage.md", "Notes.")
        .executable("../bin/convert-it", "python3 -c 'import nosuchpackage' 2>&1 | tail -n 1");
    project.skill("greeter", "Use nosuchpackage.").tasks(&[&failing("run convert-it")]);
    project.table("--k 1").prints("a package is missing");
    let nested = format!("{}, files: [{{path: src/a.txt, content: a}}]", failing("say Where is a.txt?"));
    project.tasks(&[&nested]).table("--k 1").prints(BODY);
}

#[test]
fn a_rehearsal_with_no_script_diagnoses_nothing() {
    let mut project = Project::new();
    project.tasks(&["prompt: say hi, activates: [greeter]", &failing("say hi")]);
    project.table("--k 1 --rehearse").exits(0).prints("the rehearsal has no script").never_says("points at");
}

#[test]
fn a_type_of_file_in_a_prompt_does_not_name_the_skill() {
    let mut project = Project::new();
    project.skill("xlsx", "Use formulas.").skill("tsv", "Use tabs.");
    let tasks = ["prompt: Make an xlsx or a .xlsx, activates: [xlsx]", "prompt: Fix a.tsv, activates: [tsv]"];
    project.spec("skills: [xlsx, tsv]", &tasks).caliper("validate t.eval.yaml").exits(0).never_says("names-skill");
}

#[test]
fn a_run_stops_if_its_first_attempts_all_lack_the_same() {
    for (work, why, remedy) in [
        ("run render", "a program is missing, `no-such-office`", "install `no-such-office`"),
        ("say I do not see any workbook here. Could you attach it?", "asked for files", "under `files`"),
    ] {
        let mut project = Project::new();
        project.executable("../bin/render", "no-such-office");
        project.tasks(&["prompt: load greeter, activates: {must: [greeter]}", &failing(work), &failing(work)]);
        project.table("--k 5 --workers 1").exits(2).says("the first 4 attempts").says(why).says(remedy);
        assert_eq!(project.calls(), (6, 0));
        project.table("--resume").exits(0);
        assert_eq!(project.calls(), (9, 0));
    }
}

#[test]
fn a_run_stops_if_its_first_attempts_all_time_out_and_names_the_flag() {
    let mut project = Project::new();
    project.tasks(&[&failing("hang"), &failing("hang")]);
    let run = project.table("--k 6 --timeout 1 --control").exits(2).says("all ran out of time, after 1 s");
    run.says("raise --timeout").never_says("missing or unusable");
    assert!(project.calls().0 <= 7);
}

#[test]
fn one_sound_attempt_among_the_first_keeps_the_run_going() {
    let mut project = Project::new();
    project.executable("../bin/render", "no-such-office");
    project.tasks(&[&failing("run render"), &failing("sleep 0.5")]).table("--k 5").exits(0);
    project.tasks(&[&failing("run render")]).table("--k 10 --fail-fast 0").exits(0);
    project.tasks(&["prompt: run render, checks: [output: Ahoy]"]).table("--k 6 --ablate greeter").exits(0);
    assert_eq!(project.calls(), (26, 0));
}

#[test]
fn a_comparison_says_what_the_machine_lacks_and_gives_no_verdict_once_it_has_given_up() {
    let mut project = Project::new();
    project.executable("../bin/render", "no-such-office");
    project.spec("skills: [greeter]\ndrafted_by: a model", &[&failing("run render")]);
    let run = project.table("--control --k 9 --workers 1").exits(2).prints("cannot tell");
    run.never_says("No difference").never_says("--margin").never_says("fix or delete");
    let run = project.table("--control --k 2").exits(0).never_says("fix or delete");
    run.prints("4 attempts failed where this machine lacks no-such-office");
}

#[test]
fn an_experiments_summary_names_each_kind_of_failure() {
    let mut project = Project::new();
    project.tasks(&[
        &failing("say There is nothing in this folder. Can you paste it?"),
        "prompt: load greeter, activates: []",
    ]);
    project
        .table("--control --k 1")
        .prints("The task 1 attempt ✗ a #1 points at the task")
        .prints("The description 1 attempt ✗ b #1 points at the description");
}
