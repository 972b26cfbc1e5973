//! What the agent's own work caused counts against it, and no good verdict rests on what was left out.

use serde_json::json;

use crate::harness::Project;

const HAS_THE_SKILL: &str = "test -d $HOME/.claude/skills/greeter";
/// Succeeds every other time that it runs in one arm, given one worker.
const ALTERNATES: &str = "flag=$STATE/odd-$(ls $HOME/.claude/skills | wc -l); mkdir $flag || ! rmdir $flag";

#[test]
fn a_skill_that_hangs_where_the_control_answers_wrongly_is_no_better() {
    let mut project = Project::new();
    let prompt = format!("if {ALTERNATES}; then say good; elif {HAS_THE_SKILL}; then hang; fi");
    let ran = project.tasks(&[&format!("prompt: '{prompt}', checks: [output: good]")]);
    let ran = ran.table("--control --k 4 --workers 1 --timeout 1").exits(0);
    ran.prints("No difference seen").prints("50% → 50%").never_says("--resume");
    let run = project.caliper("report t -f json").outcomes("pass timeout pass timeout");
    assert_eq!(run.each("timeout_kind"), json!([[null, "agent", null, "agent"]]));
    assert_eq!(run.each("usable"), json!([[true, true, true, true]]));
    project.caliper("report t").prints("the agent used up its time").prints("raise --timeout");
}

#[test]
fn a_counted_timeout_gets_a_fresh_try_only_under_a_longer_limit() {
    let mut project = Project::new();
    project.tasks(&["prompt: 'nth 1 a && hang; say good', checks: [output: good]"]);
    project.run("--k 2 --workers 1 --timeout 1 --min-score 0.9").exits(3).outcomes("timeout pass");
    for again in ["--k 2 --reuse --timeout 1", "--resume --timeout 1", "--resume"] {
        project.run(&format!("{again} --min-score 0.9")).exits(3).outcomes("timeout pass");
    }
    assert_eq!(project.calls(), (2, 0));
    project.table("--resume --timeout 9").prints("2/2 100%").prints("1 attempt timed out before --resume");
    assert_eq!(project.calls(), (1, 0));
}

#[test]
fn a_timeout_that_was_saved_without_its_kind_stays_unusable() {
    let mut project = Project::new();
    let mut run = project.tasks(&["prompt: hang, checks: [output: good]"]).run("--timeout 1").exits(0).json();
    run["task_results"][0]["attempts"][0].as_object_mut().unwrap().remove("timeout_kind");
    let read = project.write("old.json", run.to_string()).caliper("report old.json -f json");
    assert_eq!([read.each("usable"), read.each("timeout_kind")], [json!([[false]]), json!([[null]])]);
}

#[test]
fn a_probe_that_uses_up_its_time_is_scored_by_what_it_loaded() {
    let mut project = Project::new();
    project.tasks(&["prompt: load greeter; hang, activates: [greeter]", "prompt: load greeter; hang, activates: []"]);
    let run = project.run("--timeout 2").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [false]]));
    assert_eq!(run.json()["aggregate"]["success"]["total"], 0);
}

#[test]
fn work_that_overflows_the_context_fails_and_a_prompt_that_does_is_unusable() {
    let mut project = Project::new();
    let tasks = ["shell cat big;", ""].map(|work| format!("prompt: {work} fail 400 prompt is too long, assert: pass"));
    let run = project.tasks(&[&tasks[0], &tasks[1]]).run("").outcomes("task_fail | infra_error");
    assert_eq!(run.each("limit_reached"), json!([["prompt is too long"], [null]]));
}

#[test]
fn a_turn_of_decay_that_hangs_fails_each_later_probe() {
    let mut project = Project::new();
    project.write("plan.json", r#"{"rubric": ["Is good"], "follow_ups": ["hang"]}"#);
    let decay = "decay greeter --plan plan.json --turns 2 --k 1 --timeout 2 -p 'load greeter; say good'";
    for command in [decay.to_owned(), format!("{decay} --resume"), "regrade greeter.decay".to_owned()] {
        let run = project.caliper(&format!("{command} -f json")).exits(0).json();
        assert_eq!(
            [&run["conversations"][0]["status"], &run["curve"][1]["pass_rate"]],
            [&json!("over-limit"), &json!(0.0)]
        );
    }
    assert_eq!(project.calls(), (2, 2));
}

#[test]
fn a_gain_that_rests_on_attempts_without_a_verdict_is_none() {
    let mut project = Project::new();
    let prompt = format!("if {ALTERNATES}; then say good; elif {HAS_THE_SKILL}; then say vague; fi");
    let expect = "do: case $question in *'vague'$(echo)?'</answer'*) verdict null ;; esac";
    project.tasks(&[&format!("prompt: '{prompt}', expect: \"{expect}\"")]);
    let ran = project.table("--control --k 16 --workers 1").exits(0);
    ran.prints("Cannot tell: the agent seems to do better")
        .prints("Success is 50 to 100% with greeter")
        .never_says("improved");
    project.caliper("report t").prints("Success 50 to 100%");
    project.caliper("list t").prints("50 to 100%");
    assert_eq!(project.calls(), (32, 32));
    project.table("--k 16 --reuse --min-score 0.9").exits(2);
    assert_eq!(project.calls(), (0, 8));
}

#[test]
fn in_a_comparison_every_item_is_graded() {
    let mut project = Project::new();
    let prompt = "prompt: 'grep -q Edited $HOME/.claude/skills/greeter/* || say good'";
    let verdicts = |first: &str| {
        format!(r#"{{\"items\": [{}{{\"passed\": false}}]}}"#, format!(r#"{{\"passed\": {first}}}, "#).repeat(3))
    };
    project.write("../bin/true", verdicts("true")).write("../bin/false", verdicts("false"));
    let expect =
        r#"["x\ndo: case $answer in *true*) say $(cat $STATE/true) ;; *) say $(cat $STATE/false) ;; esac", y, z, w]"#;
    let task = format!("{prompt}, checks: [output: good], expect: {expect}");
    project.tasks(&[&task]).sh("cp -R greeter ../bin/greeter");
    project.run("--k 5").exits(0);
    project.skill("greeter", "Edited.").run("--k 5").exits(0);
    assert_eq!(project.calls(), (10, 5));
    project
        .caliper("compare t@previous t --margin 25 --fail-on-regression")
        .exits(3)
        .prints("Worse")
        .prints("80% → 0 to 80%");
    let gate = "--against ../bin/greeter --k 5 --margin 25 --fail-on-regression --reuse";
    project.table(gate).exits(3).prints("Worse").prints("80% → 0%");
    assert_eq!(project.calls(), (0, 5));
}

#[test]
fn a_row_of_an_experiment_has_one_figure_for_success() {
    let mut project = Project::new();
    let passes = "prompt: say good, checks: [output: good]";
    project.tasks(&[&format!("{passes}, control: false"), "prompt: say bad, checks: [output: good]"]);
    project.table("--control").exits(0).prints("greeter 3/6 50% 0 points");
}

#[test]
fn a_judge_that_cannot_tell_fails_an_attempt_that_made_a_damaged_file() {
    let mut project = Project::new();
    let task = |work| format!("prompt: {work}, expect: 'do: verdict null'");
    project.documents().tasks(&[&task("cp $STATE/made/blank.pdf ."), &task("echo Title > report.docx")]);
    project.run("--workers 1").outcomes("judge_error | task_fail");
    assert!(project.read("../bin/question").contains("[report.docx: created; is damaged: it is not in the format"));
}

#[test]
fn an_assert_has_the_time_of_a_turn_and_fails_if_the_agents_program_hangs_or_crashes_it() {
    let mut project = Project::new();
    let runs_it = r#"assert: "import os; os.execlp('sh', 'sh', 'work.sh')""#;
    project.tasks(&[
        &format!("prompt: echo sleep 600 > work.sh, timeout: 9, {runs_it}"),
        &format!("prompt: echo 'kill -SEGV $$' > work.sh, {runs_it}"),
        "prompt: say nothing, timeout: 9, assert: 'import time; time.sleep(600)'",
        "prompt: say nothing, assert: 'import time; time.sleep(31)'",
    ]);
    project.run("").outcomes("task_fail | task_fail | judge_error | pass");
}

#[test]
fn a_program_that_the_agents_script_lacks_is_the_agents_failure() {
    let mut project = Project::new();
    let writes = "prompt: echo ecoh >run.sh; say bad";
    project.executable("check.sh", "sh run.sh");
    project.tasks(&[
        &format!("{writes}, assert: ./check.sh"),
        &format!("{writes}, render: sh run.sh, expect: x"),
        "prompt: touch solution.py, assert: import solution",
    ]);
    project
        .run("")
        .exits(0)
        .outcomes("task_fail | task_fail | judge_error")
        .prints("needs the workdir on its `sys.path`");
}

#[test]
fn a_damaged_image_or_text_file_fails_where_the_judge_cannot_tell() {
    let mut project = Project::new();
    project.documents().tasks(&[
        "prompt: echo hello >chart.png, expect: 'do: verdict null'",
        "prompt: head -c 50 red.png >chart.png, files: [../bin/made/red.png], expect: 'do: verdict null'",
        "prompt: head -c 50 /dev/zero >r.txt, checks: [not: {file: r.txt, matches: x}]",
        "prompt: cp red.png chart.png, files: [../bin/made/red.png], expect: 'do: verdict null'",
    ]);
    project.run("").outcomes("task_fail | task_fail | task_fail | judge_error");
}
