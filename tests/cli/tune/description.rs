//! `caliper tune` on a description.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{answer, held_out, tune};
use crate::harness::{Project, column, items};

/// The agent loads `greeter` if its installed text has `word`, and otherwise does `fallback`.
fn prompt(number: usize, word: &str, fallback: &str) -> String {
    // Like the real CLI, it reports its usage although it is interrupted.
    format!(
        "trap true INT; say prompt{number}x; if grep -q {word} ~/.claude/skills/gree*/SKILL.md; then load greet$(echo er); else {fallback}; fi"
    )
}

/// Six prompts for `greeter`, which need the word Sharp, four for `farewell` and two for none. Greedy takes those.
fn project_with(own: impl Fn(usize) -> String, neighbours: impl Fn(usize) -> String) -> Project {
    let task = |number| match number {
        0..6 => format!("prompt: {}, activates: [greeter], expect: It is good.", own(number)),
        6..10 => format!("prompt: {}, activates: [farewell]", neighbours(number)),
        _ => format!("prompt: {}, activates: []", prompt(number, "Greedy", "true")),
    };
    let (mut project, tasks) = (Project::new(), (0..12).map(task).collect::<Vec<_>>());
    project.tasks(&tasks.iter().map(String::as_str).collect::<Vec<_>>());
    project
}

fn own(number: usize) -> String {
    prompt(number, "Sharp", "true")
}

fn neighbours(number: usize) -> String {
    prompt(number, "Greedy", "load fare$(echo well)")
}

fn project() -> Project {
    project_with(own, neighbours)
}

/// Has the stand-in answer with `descriptions` whenever it is shown the skill's body.
fn rewrites(project: &mut Project, descriptions: &[&str]) {
    answer(project, "rewrites", &json!({ "descriptions": descriptions }));
    project.skill("greeter", "Say Ahoy.\ndo: cat $STATE/question >>$STATE/questions; say \"$(sed s/MARK/$(sed -n 's/^<body-//p' $STATE/question | tr -d '>')/ $STATE/rewrites)\"");
}

#[test]
fn a_rewrite_is_proved_on_prompts_that_the_rewriter_never_saw() {
    let mut project = project();
    rewrites(&mut project, &["Sharp and Greedy.", "Dull words.", "Sharp words."]);
    let before = project.read("greeter/SKILL.md");
    let tuned = tune(&project, "").exits(0).json();
    assert_eq!((&tuned["recommended"], &tuned["verdict"]), (&json!("Sharp words."), &json!("won")));
    assert_eq!(column(&tuned["candidates"], "status"), json!(["robs", "dropped", "best"]));
    let figures = &tuned["held_out"]["results"][0];
    assert_eq!(
        figures["own"],
        json!({ "original": { "passed": 0, "total": 9 }, "candidate": { "passed": 9, "total": 9 } })
    );
    assert_eq!(project.calls(), (tuned["paid"]["attempts"].as_u64().unwrap() as usize, 1));
    assert_eq!(project.read("greeter/SKILL.md"), before);

    let question = project.read("../bin/questions");
    let is_shown = |prompt: &&Value| question.contains(prompt.as_str().unwrap());
    assert_eq!(items(&tuned["held_out"]["prompts"]).iter().filter(is_shown).count(), 0);
    assert_eq!(items(&tuned["learning"]["prompts"]).iter().filter(is_shown).count(), 3);
    assert!(question.contains("- farewell: Use as a farewell."));

    let again = project.caliper("tune t.eval.yaml --resume").exits(0);
    insta::with_settings!({ filters => vec![(r"@\d\S+", "@ID")] }, { insta::assert_snapshot!(again.out) });
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_candidate_that_wins_only_where_it_was_picked_is_not_recommended() {
    // A prompt's part goes by its text, so the stand-in is told in a file which are held out.
    let mut project = project_with(|number| format!("test -e $STATE/held{number} || ({})", own(number)), neighbours);
    for number in held_out(&project, "") {
        project.write(&format!("../bin/held{number}"), "");
    }
    let tuned = tune(&project, "--candidate Sharp --write").exits(0).json();
    assert_eq!(tuned["candidates"][0]["learning"], json!({ "passed": 18, "total": 18 }));
    assert_eq!(
        [&tuned["recommended"], &tuned["verdict"], &tuned["written"]],
        [&Value::Null, &json!("no_gain"), &json!(false)]
    );
    assert_eq!(tuned["held_out"]["rounds"], 3);
    assert!(!project.read("greeter/SKILL.md").contains("Sharp"));
}

#[test]
fn a_candidate_that_also_triggers_on_a_neighbours_held_out_prompt_is_not_recommended() {
    let mut project = project_with(own, |number| {
        prompt(number, &format!("$(cat $STATE/word{number} || echo Greedy)"), "load fare$(echo well)")
    });
    let robbed = held_out(&project, "").into_iter().find(|number| *number >= 6).unwrap();
    project.write(&format!("../bin/word{robbed}"), "Sharp");
    let report = project.caliper("tune t.eval.yaml --candidate Sharp").exits(0);
    report.prints("Keep the description. Candidate 1 also triggers on other prompts: with it, the skill takes 100% of the attempts");
    assert_eq!(tune(&project, "--resume").json()["verdict"], "robs");
}

#[test]
fn attempts_without_a_verdict_prove_nothing() {
    let mut project =
        project_with(own, |number| format!("test -e $STATE/broken{number} && exit 0; {}", neighbours(number)));
    let broken = format!("../bin/broken{}", held_out(&project, "").into_iter().find(|number| *number >= 6).unwrap());
    project.write(&broken, "");
    let tuned = tune(&project, "--candidate Sharp").exits(2).says("--resume").json();
    assert_eq!((&tuned["recommended"], &tuned["verdict"]), (&Value::Null, &json!("unmeasured")));
    std::fs::remove_file(project.path(&broken)).unwrap();
    assert_eq!(tune(&project, "--resume").exits(0).json()["recommended"], "Sharp");
}

#[test]
fn attempts_without_a_verdict_are_not_learnt_from() {
    let breaks =
        |number| format!("grep -q $(cat $STATE/fatal) ~/.claude/skills/gree*/SKILL.md && exit 0; {}", own(number));
    let mut project = project_with(breaks, neighbours);
    tune(project.write("../bin/fatal", "Ahoy"), "--candidate Risky --candidate Sharp").exits(2).says("was usable");
    let tuned = tune(project.write("../bin/fatal", "Risky"), "--resume").exits(0).json();
    assert_eq!(column(&tuned["candidates"], "status"), json!(["dropped", "best"]));
}

#[test]
fn write_changes_the_description_and_no_other_byte() {
    let mut project = project();
    let file = |description: &str| {
        format!(
            "\u{feff}---\r\n# Ours\r\nname: greeter\r\ndescription: {description}\r\nlicense: MIT\r\n---\r\n\r\nSay Ahoy.  \r\n"
        )
    };
    project
        .write("real.md", file(">-\r\n  Old\r\n  words."))
        .sh("chmod 600 real.md; ln -sf ../real.md greeter/SKILL.md");
    tune(&project, "--candidate 'Sharp: use #1'").exits(0);
    assert_eq!(tune(&project, "--resume --dry-run").exits(0).json()["to_run"], 0);
    tune(&project, "--resume --k 2").exits(1).says("k changed").never_says("recommended");
    project.calls();
    assert_eq!(tune(&project, "--resume --write").exits(0).json()["written"], true);
    assert_eq!((project.read("real.md"), project.calls()), (file("\"Sharp: use #1\""), (0, 0)));
    assert_eq!(project.path("real.md").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    tune(&project, "--resume").exits(1).says("the description changed").says("start anew without --resume");
}

#[test]
fn a_ceiling_holds_over_all_the_stages_and_resume_pays_for_nothing_twice() {
    let mut project = project();
    rewrites(&mut project, &["Dull words.", "Sharp words."]);
    let most = tune(&project, "--dry-run").exits(0).json();
    assert_eq!((&most["to_run"], &most["rewriter_calls"], project.calls()), (&json!(7 * 18 + 120), &json!(2), (0, 0)));
    let whole = tune(&project, "").exits(0).json();
    let (attempts, _) = project.calls();

    let stopped = tune(&project, "--max-cost 0.25").exits(2).says("the budget is exhausted").json();
    assert_eq!((&stopped["verdict"], project.calls()), (&json!("unfinished"), (24, 1)));
    assert_eq!(tune(&project, "--resume --dry-run").exits(0).json()["to_run"], 5 * 18 - 6 + 120);
    tune(&project, "--resume --seed 1").exits(1).says("--seed changed");
    tune(&project, "--resume --max-cost 0.3").exits(2);
    let resumed = tune(&project, "--resume").exits(0).json();
    assert_eq!(project.calls(), (attempts - 24, 0));
    assert_eq!((&resumed["recommended"], &resumed["paid"]["attempts"]), (&whole["recommended"], &json!(attempts)));
}

#[test]
fn a_second_generation_builds_on_the_best_so_far_and_hears_what_was_unfit() {
    let mut project =
        project_with(|number| prompt(number, &format!("$(cat $STATE/word{number} || echo Sharp)"), "true"), neighbours);
    let missed = (0..6).find(|number| !held_out(&project, "").contains(number)).unwrap();
    project.write(&format!("../bin/word{missed}"), "Keen");
    rewrites(&mut project, &["Sharp words.", &"long ".repeat(300), "Keen words."]);
    let tuned = tune(&project, "").exits(0).json();
    assert_eq!(tuned["candidates"][1]["why"], "it has 1499 characters, over the limit of 1,024");
    assert_eq!((&tuned["candidates"][3]["why"], project.calls().1), (&json!("it was tried already"), 2));
    let question = project.read("../bin/question");
    assert!(
        question.contains("description: Sharp words.\n</skill") && question.contains("over the limit"),
        "{question}"
    );
}

#[test]
fn a_description_that_never_misses_costs_no_rewrite() {
    let project = project_with(|number| prompt(number, "Ahoy", "true"), neighbours);
    project.caliper("tune t.eval.yaml").exits(0).prints("there is no miss to fix");
    assert_eq!(project.calls(), (18, 0));
}

#[test]
fn a_rewriter_that_fails_loses_nothing() {
    let mut project = project();
    rewrites(&mut project, &["", "Sharp MARK"]);
    tune(&project, "--rewriter-model wise").exits(2).says("the rewriter gave no candidates");
    assert_eq!(project.calls(), (18, 2));
    rewrites(&mut project, &["Sharp words."]);
    assert_eq!(tune(&project, "--resume").exits(0).says("on wise").json()["learning"]["original"]["total"], 18);
}

#[test]
fn what_could_never_show_a_gain_is_refused_before_any_call() {
    let mut project = project();
    tune(&project, "--k 1").exits(1).says("too few prompts").says("--k 2 or more");
    tune(&project, "--candidate ''").exits(1).says("it is empty");
    tune(&project, &format!("--candidate {}", "x".repeat(1025))).exits(1).says("over the limit of 1,024");
    tune(&project, "--resume").exits(1).says("there is no tuning");
    tune(&project, "--skill greter").exits(1).says("did you mean `greeter`");
    tune(&project, "--output t.eval.yaml").exits(1).says("would replace");
    assert_eq!(tune(&project, "--candidate 'Use as a greeter.'").exits(0).json()["verdict"], "no_better_candidate");
    project.write("greeter/SKILL.md", project.read("greeter/SKILL.md").replace('\n', "\r"));
    tune(&project, "--write").exits(1).says("ends its lines with CR alone");
    let tasks: Vec<_> = (0..8).map(|number| format!("prompt: say {number}, activates: [greeter]")).collect();
    let tasks: Vec<_> = tasks.iter().map(String::as_str).collect();
    tune(project.tasks(&tasks), "").exits(1).says("a description that takes every prompt would win");
    tune(project.tasks(&tasks[..3]), "").exits(1).says("it has 3, and tune needs at least 6");
    tune(project.tasks(&["prompt: say, expect: Good."]), "").exits(1).says("no task shows which skill it is meant for");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_skill_is_tuned_by_its_trigger_set_among_the_skills_beside_it_on_each_engine() {
    let mut project = Project::new();
    let entry = |number| json!({ "query": if number < 6 { own(number) } else { neighbours(number) }, "should_trigger": number < 6 });
    project.write("greeter/evals/triggers.json", Value::from_iter((0..10).map(entry)).to_string());
    let tuned = project.caliper("tune greeter --candidate Sharp -m one,two --format json").exits(0).json();
    assert_eq!((&tuned["recommended"], items(&tuned["held_out"]["results"]).len()), (&json!("Sharp"), 2));
    project.caliper("report greeter-triggers.held-out -v").exits(0).prints("farewell");
}

#[test]
fn a_late_load_on_a_neighbours_prompt_is_seen_before_anything_is_written() {
    let late =
        |number| format!("load fare$(echo well); shell a; shell b; shell c; {}", prompt(number, "Sharp", "true"));
    let project = project_with(own, late);
    let tuned = tune(&project, "--candidate Sharp --write").exits(0).json();
    assert_eq!((&tuned["verdict"], &tuned["recommended"]), (&json!("robs"), &Value::Null));
    assert!(!project.read("greeter/SKILL.md").contains("Sharp"));
}

#[test]
fn a_probe_ends_once_the_skill_has_loaded_or_its_steps_are_over() {
    let stalls = |prompt: String| format!("{}; await never", prompt.replace("trap true INT; ", ""));
    let project = project_with(
        |number| stalls(prompt(number, "Sharp", "shell a; shell b; shell c")),
        |number| stalls(neighbours(number) + "; shell a; shell b"),
    );
    let tuned = tune(&project, "--candidate Sharp --timeout 30 --probe-steps 3").exits(0).json();
    assert_eq!((&tuned["recommended"], &tuned["paid"]["unusable_attempts"]), (&json!("Sharp"), &json!(0)));
}
