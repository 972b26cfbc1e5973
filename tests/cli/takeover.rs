//! Who takes whose prompts, where no task has `activates`.

use serde_json::json;

use crate::harness::{Project, column};

/// Three skills with four evals each. While its description says Greedy, `wide` takes the prompts of `a`, and one of `b`.
fn collection() -> Project {
    let mut project = Project::new();
    project.sh("rm -r greeter farewell");
    for (name, taken) in [("a", 4), ("b", 1), ("wide", 0)] {
        let eval = |id: usize| {
            let word = if id <= taken { "Greedy" } else { "Absent" };
            let prompt = format!(
                "trap true INT; : {name}{id}; if grep -q {word} ~/.claude/skills/wid*/SKILL.md; then load wid$(echo e); else load {name}; say good; fi"
            );
            json!({ "id": id, "prompt": prompt, "expected_output": "It is right." })
        };
        let mut evals: Vec<_> = (1..=4).map(eval).collect();
        evals
            .extend((name == "b").then(
                || json!({ "id": 5, "prompt": "load a; say good", "expected_output": "Defers to the a skill." }),
            ));
        project.skill(&format!("skills/{name}"), "Body.");
        project.write(&format!("skills/{name}/evals/evals.json"), json!({ "evals": evals }).to_string());
    }
    project.write("skills/wide/SKILL.md", "---\nname: wide\ndescription: Greedy words.\n---\nBody.\n");
    project
}

#[test]
fn the_skill_that_takes_the_others_prompts_is_the_first_finding() {
    let project = collection();
    let run = project.caliper("run skills --neighbours all -k 1 -o all.json").exits(0);
    assert!(run.out.starts_with("wide took 5 of the 8 attempts meant for other skills."), "{}", run.out);
    let run = run.prints("a 0/4 0% wide (4) b 3/4 75% wide (1) wide 4/4 100%").prints("Narrow the description of wide");
    let all = project.caliper("report all.json -f json").json();
    assert_eq!(all["takeover"], json!({ "skill": "wide", "taken": 5, "attempts": 8 }));
    assert_eq!(column(&all["wanted_against_loaded"], "hits"), json!([0, 3, 4]));
    assert_eq!(all["runs"][0]["aggregate"]["activation"]["total"], 0, "no score and no gate rests on it");
    project.caliper("report a").prints("not scored; a loaded in 0 of 4 attempts").prints("a did not load; wide did");

    let command = run.out.lines().find_map(|line| line.strip_prefix("    caliper ")).unwrap();
    let tuning = project.caliper(&format!("{command} --candidate 'Narrow words.' -f json")).exits(0);
    assert_eq!(tuning.says("taking 8 prompts from the neighbours' tests").json()["recommended"], "Narrow words.");
}

#[test]
fn a_task_of_a_spec_that_tests_two_skills_alike_is_meant_for_neither() {
    let mut project = Project::new();
    let task = "prompt: load farewell, checks: [output: good]";
    project.tasks(&[task]).table("--k 2").exits(0).never_says("took").prints("Activation not measured");
    project.spec("skills: [greeter, farewell]\nunder_test: greeter", &[task]);
    project.table("--k 2").prints("farewell took 2 of the 2 attempts");
}

#[test]
fn a_skill_that_loads_beside_the_wanted_one_has_taken_nothing() {
    let mut project = Project::new();
    project.spec("skills: [greeter]", &["prompt: load greeter; load farewell, assert: pass"]);
    project.table("--k 2 --neighbours all -v").exits(0).never_says("took").prints("Also loaded").prints("farewell (2)");
}
