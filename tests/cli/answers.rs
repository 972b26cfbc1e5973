//! A report opens with its answer, groups its failures by cause, and ends with its warnings and what to do.

use serde_json::json;

use crate::collection::COMMIT;
use crate::harness::{Project, has};

/// Checks that `parts` come in this order in `report`.
#[track_caller]
fn in_order(report: &str, parts: &[&str]) {
    let places: Vec<_> =
        parts.iter().map(|part| report.find(part).unwrap_or_else(|| panic!("{part}: {report}"))).collect();
    assert!(places.is_sorted(), "{parts:?}: {report}");
}

#[test]
fn every_format_opens_with_the_answer() {
    let mut project = Project::new();
    let fails = "prompt: load greeter; say bad, checks: [output: good]";
    project.spec(
        "skills: [greeter]",
        &[fails, "prompt: say good, checks: [output: good]", "prompt: 'false', setup: 'false', assert: pass"],
    );
    let answer =
        "With greeter, the agent passed 2 of 4 attempts (2 more gave no verdict). Every failure points at the body.";
    let table = project.table("--k 2").out;
    assert!(table.starts_with("With greeter") && has(&table, answer), "{table}");
    for format in ["table", "markdown", "html"] {
        let report = project.caliper(&format!("report t -f {format}")).prints(answer).out;
        let report = &report[report.find("With greeter").unwrap()..];
        in_order(
            report,
            &["Success", "What went wrong", "The body", "No verdict", "repeat the command with", "Edit the body"],
        );
    }
    project.caliper("report t -f junit").prints(answer);
    let json = project.caliper("report t -f json").json();
    assert_eq!([&json["answer"], &json["failures_by_cause"]], [&json!(answer), &json!({ "body": 2, "no_verdict": 2 })]);
}

#[test]
fn failed_puts_the_failures_before_any_figure() {
    let mut project = Project::new();
    let checks = format!("checks: [{}output: absent]", "output: ok, ".repeat(20));
    project.tasks(&[
        &format!("prompt: load greeter, {checks}"),
        "prompt: say ok, activates: [greeter]",
        "prompt: say ok, assert: pass",
    ]);
    project.table("--k 1").exits(0).prints("Items that were missed most").never_says("1/1 100% a");
    let report = project.caliper("report t --failed").exits(0).out;
    assert!(report.starts_with("2 attempts went wrong, in 2 tasks."), "{report}");
    in_order(&report, &["The description", "The body", "Success", "Items that"]);
}

#[test]
fn warnings_of_one_kind_are_added_up_and_say_what_to_do() {
    let mut project = Project::collection(&["a", "b"]);
    for (name, tasks) in [("a", 1), ("b", 2)] {
        let task =
            |number| json!({ "name": number, "prompt": "say good", "expect": [{ "text": "x", "blind": false }] });
        let spec = json!({ "skills": ["."], "tasks": Vec::from_iter((0..tasks).map(task)) });
        project.write(&format!("skills/{name}/{name}.eval.yaml"), spec.to_string());
    }
    let run = project.caliper("run skills -k 1").exits(0);
    assert!(run.out.starts_with("All 2 skills passed every attempt.") && run.out.matches("not blind").count() == 1);
    run.prints("a, b: in 3 attempts, the judge of some item was not blind to the arm. To keep it blind");
}

#[test]
fn each_printed_command_works_as_printed() {
    let mut project = Project::collection(&["a b", "c"]);
    project.sh("mv 'skills/a b' skills/a; rm skills/a/*; mv skills 'my skills'; ln -s 'my skills' skills");
    project.member("a", "good").sh(COMMIT);
    project
        .member("a", &"[x](../gone.md)\n".repeat(7))
        .executable("../bin/xdg-open", "true")
        .executable("../bin/open", "true");
    let mut commands = Vec::new();
    for args in ["run 'my skills' --against HEAD -k 4", "run 'my skills/c' -k 1"] {
        let ran = project.caliper(args).exits(0);
        commands.extend(ran.out.lines().filter_map(|line| line.strip_prefix("    caliper ")).map(str::to_owned));
        commands
            .extend(ran.err.split("`caliper ").skip(1).filter_map(|rest| rest.split('`').next()).map(str::to_owned));
    }
    let subcommands: Vec<_> = commands.iter().filter_map(|command| command.split(' ').next()).collect();
    assert_eq!(subcommands, ["compare", "report", "report", "validate", "run", "report"], "{commands:?}");
    let outputs: Vec<_> = commands.iter().map(|command| project.caliper(command).exits(0)).collect();
    assert!(has(&outputs[0].out, "agent good") && outputs[3].both().matches("warning:").count() == 7);

    project.write("CLAUDE.md", "Be brief.");
    let refusal = project.caliper("doctor CLAUDE.md").exits(1).says("is a rules file").never_says("move it").err;
    project.caliper(refusal.split("`caliper ").nth(1).unwrap().split('`').next().unwrap()).exits(0);
}

#[test]
fn changed_warns_only_of_what_runs() {
    let mut project = Project::collection(&["a", "b"]);
    project.member("b", "[x](../of-b.md)").skill("skills/untested", "x").sh(COMMIT);
    project.member("a", "[x](../of-a.md)");
    let run = project.caliper("run skills --changed HEAD --neighbours all -k 1").exits(0);
    run.says("of-a.md").never_says("of-b.md").never_says("no spec tests");
}

#[test]
fn an_audit_says_first_whether_to_trust_the_judge() {
    let mut project = Project::new();
    for (expect, answer) in [
        ("'do: verdict true'", "Do not trust this judge: it passed 1 of 1 empty answer."),
        ("x", "The audit found no fault"),
    ] {
        project.tasks(&[&format!("prompt: say good, expect: {expect}")]).run("").exits(0);
        let audit = project.caliper("regrade t --audit").exits(0).out;
        assert!(audit.starts_with(answer), "{audit}");
    }
}
