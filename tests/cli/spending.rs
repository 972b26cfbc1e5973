//! Nothing is paid for twice: resume, reuse, regrade, budgets, gates and shards.

use serde_json::json;

use crate::harness::Project;

const PASSES: &str = "prompt: say good, checks: [output: good]";
const FAILS: &str = "prompt: say bad, checks: [output: good]";
const JUDGED: &str = "prompt: say good, expect: fine";

#[test]
fn resume_pays_only_for_what_is_unusable() {
    let mut project = Project::new();
    project.tasks(&[
        FAILS,
        "prompt: nth 1 a && fail 500 oops, assert: pass",
        "prompt: say good, expect: 'do: nth 3 b || say Hmm'",
    ]);
    project.run("").outcomes("task_fail | infra_error | judge_error");
    project.calls();
    project.run("--resume").exits(0).outcomes("task_fail | pass | pass");
    assert_eq!(project.calls(), (1, 1));
}

#[test]
fn resume_names_what_changed() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--resume").exits(1).says("no run of `t` to resume");
    project.run("").exits(0);
    project.run("--resume --model opus").exits(1).says("the engine changed: claude-code → claude-code:opus");
    project.tasks(&[FAILS]).run("--resume").exits(1).says("the prompt of the task `a` changed");
    project.tasks(&[PASSES]).skill("greeter", "Edited.").run("--resume").exits(1).says("the skill `greeter` changed");
    assert_eq!(project.calls(), (1, 0));
}

#[test]
fn reuse_runs_only_what_has_changed() {
    let mut project = Project::new();
    let paid = |project: &Project, flags: &str| {
        project.run(&format!("--reuse {flags}")).exits(0);
        project.calls().0
    };
    let with_file = format!("{FAILS}, files: [input.txt]");
    project.write("input.txt", "1").tasks(&[JUDGED, &with_file]);
    assert_eq!(paid(&project, "--k 3"), 6);
    assert_eq!(paid(&project, "--k 5"), 4);
    assert_eq!(paid(project.tasks(&[PASSES, &with_file]), "--k 5"), 5);
    assert_eq!(paid(project.write("input.txt", "2"), ""), 1);
    assert_eq!(paid(&project, "--ablate greeter"), 2);
    assert_eq!(paid(project.skill("greeter", "Edited."), "--ablate greeter"), 0);
    assert_eq!(paid(&project, ""), 2);
    assert_eq!(paid(&project, "--model opus"), 2);
    assert_eq!(paid(project.write("../bin/version", "2.0.0"), ""), 2);
}

#[test]
fn shared_attempts_are_marked_and_are_no_evidence() {
    let mut project = Project::new();
    let first = project.tasks(&[PASSES]).run("--k 3").json();
    let id = &first["run"]["id"];
    assert_eq!(project.run("--k 4 --reuse").each("reused_from"), json!([[id, id, id, null]]));
    let comparison = project.caliper("compare t@previous t -f json").json();
    assert_eq!([&comparison["shared_attempts"], &comparison["success_test"]["tasks"]], [3, 0]);
}

#[test]
fn regrade_asks_the_judge_alone_and_keeps_the_asserts() {
    let mut project = Project::new();
    project.tasks(&[JUDGED, &format!("{JUDGED}, assert: assert False")]).run("").outcomes("pass | task_fail");
    let harsher =
        r#"prompt: say good, expect: 'do: say "{\\\"passed\\\": false, \\\"reasoning\\\": \\\"Too short.\\\"}"'"#;
    project.tasks(&[harsher, JUDGED]).calls();
    project.caliper("regrade t --spec t.eval.yaml").exits(0).prints("a #1 pass → fail Too short.");
    assert_eq!(project.calls(), (0, 1));
    project.caliper("report t -f json").outcomes("task_fail | task_fail");
    project.caliper("report t@previous -f json").outcomes("pass | task_fail");
}

#[test]
fn probe_steps_end_probes_only() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: load greeter; sleep 600, activates: [greeter]",
        "prompt: shell a; shell b; say good, checks: [output: good]",
    ]);
    let run = project.run("--probe-steps 1").exits(0).outcomes("not_checked | pass");
    assert_eq!(
        [run.each("probe_cut"), run.each("activation_passed")],
        [json!([[true], [false]]), json!([[true], [null]])]
    );
    project.run("--task b").exits(0);
    project.caliper("compare t@previous t").prints("--probe-steps changed: 1 → off");
}

#[test]
fn a_ceiling_cuts_the_run_short_and_it_can_be_resumed() {
    for ceiling in ["--max-cost 0.035", "--max-tokens 350"] {
        let mut project = Project::new();
        project
            .tasks(&[PASSES])
            .run(&format!("--k 5 {ceiling}"))
            .exits(2)
            .says("the budget is exhausted")
            .outcomes("pass pass pass");
        project.run("--resume").exits(0).outcomes("pass pass pass pass pass");
        assert_eq!(project.calls(), (5, 0));
    }
}

#[test]
fn a_gate_exits_3_and_never_passes_on_nothing() {
    let mut project = Project::new();
    project.tasks(&[PASSES, &format!("{FAILS}, activates: [greeter]")]).run("--min-score 0.5").exits(0);
    project.run("--min-score 0.51").exits(3).says("success is 50.0%, below --min-score 0.51");
    project.run("--min-activation 0.1").exits(3);
    project
        .tasks(&["prompt: fail 500 oops, assert: pass", "prompt: x, activates: []"])
        .run("--min-score 0")
        .exits(2)
        .says("not measured");
}

#[test]
fn stop_early_stops_once_the_gate_is_decided() {
    let mut project = Project::new();
    project
        .tasks(&[FAILS])
        .run("--k 10 --workers 1 --min-score 0.85 --stop-early")
        .exits(3)
        .outcomes("task_fail task_fail");
    project.tasks(&[PASSES]).run("--k 10 --workers 1 --min-score 0.3 --stop-early").exits(0).outcomes("pass pass pass");
    project.run("--stop-early").exits(2).says("--min-score");
}

#[test]
fn a_dry_run_estimates_and_spends_nothing() {
    let mut project = Project::new();
    project
        .tasks(&[JUDGED])
        .caliper("run t.eval.yaml --dry-run")
        .exits(0)
        .prints("3 attempts to run")
        .prints("no earlier run");
    project.run("--k 2").exits(0);
    project.calls();
    let plan = project.run("--k 5 --reuse --dry-run").exits(0).json();
    assert_eq!([&plan["to_run"], &plan["reused"], &plan["estimate"]["tokens"]], [3, 2, 600]);
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_run_starts_without_reading_a_large_earlier_one() {
    let mut project = Project::new();
    let id = project.tasks(&[PASSES]).run("").json()["run"]["id"].as_str().unwrap().to_owned();
    let file = format!(".caliper/results/t/{id}.json");
    let padded = project.read(&file) + &" ".repeat(9 << 20);
    project.write(&file, padded);
    // A run gets into the index when it is first read.
    let is_indexed = || project.sh("cat .caliper/index/* || true").contains(&format!("\"{id}\""));
    project.run("").exits(0);
    assert!(!is_indexed());
    project.caliper("list t").exits(0);
    project.run("").exits(0);
    project.run("").exits(0);
    assert!(is_indexed());
}

#[test]
fn judging_does_not_hold_an_agents_slot() {
    let tasks = ["prompt: say good, expect: 'do: await second'", "prompt: touch $STATE/second, activates: []"];
    Project::new().tasks(&tasks).run("--workers 1").exits(0).outcomes("pass | not_checked");
}

#[test]
fn a_throttle_holds_back_every_worker() {
    let mut project = Project::new();
    let retry = r#"{"type":"system","subtype":"api_retry","error_status":429,"retry_delay_ms":1500}"#;
    let stamp = "python3 -c \"import time; print(time.time())\" >> $STATE/times";
    project.executable("../bin/stamp", &stamp.replace("$STATE", "${0%/*}")).write("../bin/retry", format!("{retry}\n"));
    project
        .tasks(&["prompt: stamp; cat $STATE/retry, activates: []", "prompt: stamp, activates: []"])
        .run("--workers 1")
        .exits(0);
    let times: Vec<f64> = project.read("../bin/times").lines().map(|time| time.parse().unwrap()).collect();
    assert!(times[1] - times[0] >= 1.5, "{times:?}");
}

#[test]
fn shards_merge_into_one_ordinary_run() {
    let mut project = Project::new();
    project.tasks(&[PASSES, FAILS]);
    for shard in 1..=3 {
        project.run(&format!("--k 4 --shard {shard}/3 --output {shard}.json")).exits(0);
    }
    assert_eq!(project.calls(), (8, 0));
    project.caliper("merge 3.json 1.json 2.json --output all.json --min-score 0.6").exits(3);
    let all = project
        .caliper("report all.json -f json")
        .outcomes("pass pass pass pass | task_fail task_fail task_fail task_fail");
    assert_eq!(all.json()["run"]["shard"], json!(null));

    project.caliper("merge 1.json 2.json -o x.json").exits(1).says("missing: 3/3");
    project.caliper("merge 1.json 1.json 2.json 3.json -o x.json").exits(1).says("1/3 is repeated");
    project.run("--k 4 --shard 2/3 --max-tokens 1 --output cut.json").exits(2);
    project.caliper("merge 1.json cut.json 3.json -o x.json").exits(2).says("a shard was interrupted: cut.json");
    project.skill("greeter", "Edited.").run("--k 4 --shard 3/3 --output 3.json").exits(0);
    project.caliper("merge 1.json 2.json 3.json -o x.json").exits(1).says("the skill `greeter` changed");
    project.run("--shard 4/3").exits(2);
}

#[test]
fn reuse_follows_the_files_that_an_assert_reads() {
    let python = r#"'import os; assert open(os.path.join(os.environ["CALIPER_SPEC_DIR"], "want")).read() == "1"'"#;
    let mut project = Project::new();
    project.write("want", "1").executable("check", r#"grep -q 1 "${CALIPER_SPEC_DIR}/want""#);
    project
        .tasks(&["prompt: x, assert: ./check", &format!("prompt: x, assert: {python}")])
        .run("")
        .outcomes("pass | pass");
    project.write("want", "2").run("--reuse").outcomes("task_fail | task_fail");
}

#[test]
fn resume_keeps_the_choice_of_tasks_and_may_replace_a_judge_that_gave_no_verdict() {
    let mut project = Project::new();
    project.tasks(&[PASSES, "prompt: say good, expect: 'do: nth 1 a && fail 404 unknown'"]);
    project.run("--task b --judge-model sonet").exits(2).outcomes("judge_error");
    project.run("--resume --judge-model sonnet").exits(0).outcomes("pass");
    project.run("--task b --reuse --judge-model sonnet").exits(0);
    assert_eq!(project.calls(), (1, 2));
    project.run("--resume --judge-model opus").exits(1).says("the judge changed");
}

#[test]
fn two_resumes_at_once_pay_once() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--k 5 --max-tokens 1").exits(2);
    for resume in [(); 4].map(|()| project.start("run t.eval.yaml --resume")) {
        project.finish(resume);
    }
    project.run("--resume").exits(0).outcomes("pass pass pass pass pass");
    assert_eq!(project.calls(), (5, 0));
}

#[test]
fn a_ceiling_stops_calls_that_report_no_usage() {
    let mut project = Project::new();
    let run = project.tasks(&["prompt: fail 500 oops, assert: pass"]).run("--k 9 --max-tokens 100000");
    run.exits(2).says("reported no usage").outcomes("infra_error infra_error infra_error");
}

#[test]
fn no_reused_attempt_goes_to_two_shards() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: nth 1 a && fail 500 oops, assert: pass"])
        .run("--k 2 --workers 1")
        .outcomes("infra_error pass");
    project.run("--reuse").outcomes("pass");
    for shard in [1, 2] {
        project.run(&format!("--k 2 --reuse --shard {shard}/2 -o {shard}.json")).exits(0);
    }
    let ids = project.caliper("merge 1.json 2.json -o all.json -f json").exits(0).each("id");
    assert_ne!(ids[0][0], ids[0][1]);
}

#[test]
fn the_price_comes_before_the_first_attempt_and_the_spend_with_each() {
    let mut project = Project::new();
    project.tasks(&["prompt: say hi, checks: [output: hi]"]);
    let run = project.table("--k 4 --workers 1").says("4 attempts to run: roughly").says("$0.0100 of about $0.0400");
    assert!(run.err.find("4 attempts to run").unwrap() < run.err.find("[1/4]").unwrap());
    project.table("--k 2").says("2 attempts to run: about 200 tokens, $0.0200, going by earlier runs.");
    project.table("--k 2 --rehearse").says("2 attempts to rehearse, at no cost. A real run would take roughly");
}

#[test]
fn a_shard_that_is_told_to_resume_starts_if_it_has_not_and_otherwise_goes_on() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, checks: [output: good]"]);
    for (shard, paid) in [("1/2", 2), ("2/2", 2), ("1/2", 0), ("2/2", 0)] {
        project.run(&format!("--k 4 --shard {shard} --resume")).exits(0).outcomes("pass pass");
        assert_eq!(project.calls().0, paid, "{shard}");
    }
    project.run("--k 4 --shard 1/3 --resume").exits(1).says("cannot resume");
}
