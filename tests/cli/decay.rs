//! How a conversation of `decay` ends, with the stand-in agent. `real::decay` has the real CLI.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, column, items, signal};

const DECAY: &str = "decay greeter --plan plan.json -p 'load greeter; say good'";

fn planned(follow_ups: [&str; 3]) -> Project {
    let mut project = Project::new();
    project.write("plan.json", json!({ "rubric": ["Is good"], "follow_ups": follow_ups }).to_string());
    project
}

#[test]
fn a_panel_decides_each_checkpoint_by_majority() {
    let mut project = planned(["say good"; 3]);
    let rubric = "Is good\ndo: is a && verdict false";
    project.write("plan.json", json!({ "rubric": [rubric], "follow_ups": (["say good"; 3]) }).to_string());
    let probe = |panel: &str| {
        project.caliper(&format!("{DECAY} --k 1 -f json --judge-model {panel}")).json()["conversations"][0]["probes"][0]
            .clone()
    };
    let (split, tie) = (probe("a,b,c"), probe("a,b"));
    assert_eq!([&split["passed"], &tie["passed"]], [&json!(true), &json!(null)]);
    assert_eq!(split["reasoning"], "It is true. (The panel was split: 2 for, 1 against.)");
}

#[test]
fn retention_is_gated_and_curves_compare_turn_by_turn() {
    let project = planned(["say good", "say good", "grep -q Ahoy $HOME/.claude/skills/*/* && say good"]);
    project.caliper(&format!("{DECAY} --k 4 --min-retention 1")).exits(0);
    project.sh("sed s/Ahoy/Hello/ greeter/SKILL.md > edited; mv edited greeter/SKILL.md");
    project
        .caliper(&format!("{DECAY} --k 4 --min-retention 0.5"))
        .exits(3)
        .prints("falls from 100% at turn 1 (4/4) to 0% at turn 10");
    let comparison =
        project.caliper("compare greeter.decay@previous greeter.decay --fail-on-regression -f json").exits(3).json();
    assert_eq!(
        column(&comparison["turns"], "verdict"),
        json!(["inconclusive", "inconclusive", "inconclusive", "regressed"])
    );
    project
        .caliper("compare greeter.decay@previous greeter.decay -f html")
        .exits(0)
        .prints("<figure><svg")
        .prints("Turn 1<p>");
    project.caliper("list greeter.decay").prints("100% → 0%");
    project.caliper("report greeter.decay -f junit").prints(r#"tests="16" failures="4" errors="0""#);
}

#[test]
fn a_signal_keeps_the_probes_that_are_done() {
    let project = planned(["say good", "echo > $STATE/started; await go", "say good"]);
    let decay = project.start(&format!("{DECAY} -f json"));
    project.await_state("started");
    signal(&decay, Signal::TERM);
    let run = project.finish(decay).exits(143).json();
    assert_eq!(column(&run["curve"], "pass_rate"), json!([1.0, 1.0, null, null]));
    assert!(project.read("skill-vibe-report/report.md").contains("Interrupted run"));
}

#[test]
fn under_a_ceiling_conversations_are_finished_before_more_start() {
    let project = planned(["say good"; 3]);
    // Each takes ten turns and four verdicts, at a cent each, so this is 80% of the need.
    let run = project.caliper(&format!("{DECAY} --k 8 --max-cost 0.896 -f json")).exits(2).json();
    let statuses = [vec!["completed"; 6], vec!["budget-exhausted"; 2]].concat();
    assert_eq!(column(&run["conversations"], "status"), json!(statuses));
    assert_eq!(project.calls(), (60, 24));
}

#[test]
fn a_bad_script_is_refused_before_anything_is_spent() {
    let project = planned(["say good"; 3]);
    for (flags, reason) in [
        ("--follow-up one", "3 checkpoints, but the test has 1 follow-up"),
        ("--probes 2,4", "must include turn 1"),
        ("--compact-after 10", "before the last"),
        ("--include plan.json:../x", "outside the workdir"),
        ("-p ' '", "is blank"),
    ] {
        project.caliper(&format!("{DECAY} {flags}")).exits(1).says(reason);
    }
    project.caliper(&format!("{DECAY} --out plan.json/x")).exits(2).says("cannot write");
    project.caliper(&format!("{DECAY} --model codex --compact-after 2")).exits(2).says("cannot be made to compact");
    project.caliper(&format!("{DECAY} --model gemini --invoke slash")).exits(2).says("no syntax for invoking");
    assert_eq!(project.calls(), (0, 0));
}

fn of_arm(run: &Value, arm: &str, field: &str) -> Value {
    items(&run["curve"]).iter().filter(|point| point["arm"] == arm).map(|point| point[field].clone()).collect()
}

#[test]
fn a_skill_with_no_effect_has_the_curve_of_its_control() {
    // In each arm, every other conversation goes well throughout.
    let project = planned(["say $mood"; 3]);
    let start = "load greeter; n=$STATE/n$(ls $HOME/.claude/skills); echo >> $n; [ $(($(wc -l < $n) % 2)) = 0 ] && mood=good; say $mood";
    let decay = format!("decay greeter --plan plan.json -p '{start}' --k 12 --control --sequential -f json");
    let run = project.caliper(&decay).exits(0).json();
    assert_eq!(["skill", "control"].map(|arm| of_arm(&run, arm, "pass_rate")), [0, 1].map(|_| json!(([0.5; 4]))));
    assert_eq!(run["against_control"]["verdict"], "inconclusive");
    project.caliper("report greeter.decay").prints("These conversations do not tell the two apart");
}

#[test]
fn resuming_keeps_the_plan_and_the_finished_conversations_and_pays_only_for_missing_verdicts() {
    let mut project = planned(["say good", "nth 2 turn && fail 400 No; say good", "say good"]);
    let rubric = "Is good\ndo: nth 1 verdict && fail 400 No";
    let plan = project.read("plan.json").replace("\"Is good\"", &json!(rubric).to_string());
    project.write("plan.json", plan);
    let first = project.caliper(&format!("{DECAY} --k 3 --sequential -f json")).exits(0).says("with --resume");
    let first = first.prints("at the first, the judge gave no verdict: No").json();
    assert_eq!(column(&first["conversations"], "status"), json!(["completed", "error", "completed"]));
    project.calls();

    let again = "decay greeter -p 'load greeter; say good' --resume -f json";
    project.caliper(&format!("{again} --turns 12")).exits(1).says("--probes changed");
    project.caliper(&format!("{again} --control")).exits(1).says("--control changed");
    let forecast = project.caliper(&format!("{again} --dry-run")).exits(0).json();
    assert_eq!([&forecast["to_run"], &forecast["reused"], &forecast["estimate"]["tokens"]], [1, 2, 1350]);
    let run = project.caliper(again).exits(0).never_says("with --resume").json();
    assert_eq!(project.calls(), (10, 5));
    assert_eq!((&run["run"]["id"], column(&run["curve"], "passed")), (&first["run"]["id"], json!(([3; 4]))));
    assert_eq!(run["conversations"][2], first["conversations"][2]);
    assert_eq!(run["run"]["discarded"]["usage"]["total_tokens"], 900);
}

#[test]
fn a_run_that_was_killed_is_resumed_from_its_journal() {
    let project = planned(["say good", "nth 2 turn && echo > $STATE/stuck && await go; say good", "say good"]);
    let decay = project.start(&format!("{DECAY} --k 2 --sequential"));
    project.await_state("stuck");
    signal(&decay, Signal::KILL);
    project.finish(decay);
    project.calls();
    let run = project.caliper(&format!("{DECAY} --resume -f json")).exits(0).json();
    assert_eq!((project.calls(), column(&run["curve"], "total")), ((10, 4), json!(([2; 4]))));
    assert_eq!(run["conversations"][0]["turns"][9]["output"], "good");
}

#[test]
fn shards_need_one_plan_and_merge_into_the_whole_run() {
    let project = planned(["say good"; 3]);
    let decay = format!("{DECAY} -p 'load greeter; say bad' --k 2 --control");
    project.caliper("decay greeter -p hi --shard 1/2").exits(2).says("--shard needs --plan");
    for shard in 1..=5 {
        project.caliper(&format!("{decay} --shard {shard}/5 -o {shard}.json")).exits(0);
    }
    assert_eq!(project.calls(), (80, 32));
    project.caliper("merge 1.json 2.json -o whole.json").exits(1).says("shards are missing");
    let merge = "merge 5.json 4.json 3.json 2.json 1.json -o whole.json -f json";
    let merged = project.caliper(&format!("{merge} --min-retention 1")).exits(0).json();
    let whole = project.caliper(&format!("{decay} -f json")).json();
    assert_eq!(merged["curve"], whole["curve"]);
    for field in ["prompt", "arm", "repeat", "status"] {
        assert_eq!(column(&merged["conversations"], field), column(&whole["conversations"], field));
    }
}

#[test]
fn a_regrade_judges_every_probe_again_and_the_baseline_gate_follows_it() {
    let mut project = planned(["say good"; 3]);
    project.caliper(&format!("{DECAY} -p 'load greeter; say bad'")).exits(0);
    project.calls();
    let rubric = "Is bad\ndo: case $answer in *true*) verdict false;; *) verdict true;; esac";
    project.write("other.json", json!({ "rubric": [rubric] }).to_string());
    let regrade = |flags: &str| project.caliper(&format!("regrade greeter.decay -f json {flags}")).exits(0).json();
    let turned = regrade("--plan other.json");
    assert_eq!(
        (project.calls(), column(&turned["conversations"], "status")),
        ((0, 5), json!(["baseline-failed", "error"]))
    );
    assert_eq!(column(&turned["curve"], "total"), json!([2, 0, 0, 0]));
    let back = regrade("--plan plan.json");
    assert_eq!(column(&back["conversations"], "status"), json!(["completed", "baseline-failed"]));
    project.caliper("regrade greeter.decay").exits(0).prints("No verdict differs");
    project.caliper("regrade greeter.decay --audit").exits(1).says("has a rubric");
}

#[test]
fn engines_and_versions_face_one_plan_and_each_run_gets_its_files() {
    let project = planned(["say good", "say good", "grep -q Ahoy $HOME/.claude/skills/*/* && say good"]);
    project.sh("git init -q; git add .; git -c user.name=T -c user.email=t@example.com commit -qm First");
    let decay = format!("{DECAY} --k 4 --against HEAD --fail-on-regression");
    project.caliper(&decay).exits(0).prints("4 more reused or shared");
    assert_eq!(project.calls(), (40, 16), "a version that is the same is not held twice");

    project.sh("sed s/Ahoy/Hello/ greeter/SKILL.md > edited; mv edited greeter/SKILL.md");
    project.caliper(&format!("{decay} -m a,b --dry-run")).exits(0).prints("16 conversations of 10 turns to run");
    assert_eq!(project.calls(), (0, 0));
    let experiment = project.caliper(&format!("{decay} -m a,b -f json")).exits(3).json();
    assert_eq!(column(&experiment["runs"], "arm"), json!(["full", "against:HEAD", "full", "against:HEAD"]));
    assert_eq!(column(&experiment["comparisons"], "verdict"), json!(["regressed", "regressed"]));
    assert_eq!(experiment["paid"]["attempts"], 16);
    let report = project.read("skill-vibe-report/report.md");
    assert!(report.contains("(4-claude-code-b-against-HEAD/curve.png)"), "{report}");
    project.sh("cd skill-vibe-report; ls curve.png plan.json 1-claude-code-a/results.json 4-*/curve.png");
    project.caliper("report skill-vibe-report/results.json").exits(0).prints("Compared with HEAD, on claude-code:b");
}

#[test]
fn a_rules_file_is_compared_with_another_version_and_with_none() {
    let mut project = planned(["say $(cat CLAUDE.md)"; 3]);
    project
        .write("rules.md", "good")
        .sh("git init -q; git add .; git -c user.name=T -c user.email=t@example.com commit -qm First");
    project.write("rules.md", "bad").write("old.md", "still good");
    let decay = "decay rules.md --plan plan.json -p 'say good' --control --against HEAD --against old.md";
    project.caliper(decay).exits(0);
    let last = |folder: &str, arm| {
        let run: Value =
            serde_json::from_str(&project.read(&format!("skill-vibe-report/{folder}/results.json"))).unwrap();
        let mut held = items(&run["conversations"]).iter();
        held.find(|it| it["arm"] == arm).unwrap()["turns"][9]["output"].clone()
    };
    let arms = [("1-full", "skill"), ("1-full", "control"), ("2-against-HEAD", "skill"), ("3-against-old-md", "skill")];
    assert_eq!(arms.map(|(folder, arm)| last(folder, arm)), ["bad", "", "good", "still good"]);
}

#[test]
fn a_spec_brings_its_tasks_with_their_setup_and_its_neighbours() {
    let mut project = planned(["say good $(ls $HOME/.claude/skills) $(cat made given)"; 3]);
    project.skill("others/third", "Say the third thing.").write("given", "given").tasks(&[
        "prompt: load greeter; say good, setup: echo made > made, cleanup: exit 1, files: [given], checks: [output: no]",
        "prompt: other, activates: [farewell]",
        "prompt: long, replies: [more], activates: [greeter]",
    ]);
    let decay = "decay t.eval.yaml --plan plan.json --control --neighbours others -f json";
    let run = project.caliper(decay).exits(2).says("do not want `greeter`: `b`, `c`").says("2 hooks failed").json();
    let last: Vec<_> = items(&run["conversations"]).iter().map(|it| it["turns"][9]["output"].clone()).collect();
    assert_eq!(last, ["good farewell greeter third made given", "good farewell third made given"]);
    assert_eq!(run["run"]["spec"], "greeter.decay");
    project.write("given", "edited").caliper(&format!("{decay} --resume")).exits(1).says("of the task `a` changed");
}

#[test]
fn a_compaction_that_the_cli_chose_is_marked_on_the_curve_and_in_the_table() {
    let project = planned(["say good", "nth 1 turn && compact; say good", "say good"]);
    let shown = project.caliper(&format!("{DECAY} --k 2")).exits(0);
    shown.prints("compacted in turn 8 (1 of 2) skill turn 8").prints("Compacted");
    project.caliper("report greeter.decay -f html").prints("compacted\n</text>").prints("in turn 8 (1 of 2)");
}

#[test]
fn a_setup_that_failed_can_be_fixed_and_a_skill_in_the_history_need_not_load() {
    let mut project = planned(["say good"; 3]);
    project.write("h.yaml", "- user: /greeter Dana");
    let tasks = |setup| {
        [
            "prompt: say good, history: h.yaml, expect: x".to_owned(),
            format!("prompt: say good, setup: {setup}, expect: x"),
        ]
    };
    let decay = "decay t.eval.yaml --plan plan.json -f json";
    let run = project.tasks(&tasks("exit 3").each_ref().map(String::as_str)).caliper(decay).exits(2).json();
    assert_eq!(column(&run["conversations"], "status"), json!(["completed", "error"]));
    project.calls();
    let run = project
        .tasks(&tasks("exit 0").each_ref().map(String::as_str))
        .caliper(&format!("{decay} --resume"))
        .exits(0)
        .json();
    assert_eq!(
        (project.calls(), column(&run["conversations"], "status")),
        ((1, 0), json!(["completed", "never-engaged"]))
    );
}

#[test]
fn a_version_that_stops_loading_has_regressed_and_its_rival_is_named() {
    let mut project = planned(["say good"; 3]);
    project.skill("old/greeter", "An older text.");
    let start = "if grep -q older $HOME/.claude/skills/greeter/*; then load greeter; else load farewell; fi; say good";
    let flags = "--k 5 --against old --neighbours farewell --fail-on-regression";
    let decay = project.caliper(&format!("decay greeter --plan plan.json -p '{start}' {flags}"));
    decay.exits(3).says("activation regressed").prints("(it loaded farewell)");
}

#[test]
fn no_verdict_rests_on_a_control_that_was_handed_the_skill() {
    let project = planned(["say good"; 3]);
    let run = project
        .caliper(&format!("{DECAY} --control --include greeter -f json"))
        .says("hand greeter to the arm without it");
    assert_eq!(run.json()["against_control"]["tasks"], 0);
}

#[test]
fn conversations_are_reused_with_their_plan_unless_the_test_has_changed() {
    let mut project = planned(["say good"; 3]);
    project.caliper(&format!("{DECAY} --k 2 --control")).exits(0);
    project.calls();
    let more = "decay greeter -p 'load greeter; say good' --k 3 --control --reuse -f json";
    let run = project.caliper(more).exits(0).json();
    let is_reused = items(&run["conversations"]).iter().map(|it| it["reused_from"].is_string());
    assert_eq!((project.calls(), Vec::from_iter(is_reused)), ((20, 8), vec![true, true, true, true, false, false]));
    assert_eq!(run["conversations"][1]["turns"][9]["output"], "good");

    // The control is the same whatever the skill says.
    project.skill("greeter", "Say Hello.").caliper(&format!("{more} --plan plan.json")).exits(0);
    assert_eq!(project.calls(), (30, 12));
    project.write("other.json", json!({ "rubric": ["Is fine"], "follow_ups": (["say good"; 3]) }).to_string());
    for change in ["--plan other.json", "--plan plan.json --compact-after 2"] {
        let forecast = project.caliper(&format!("{more} {change} --dry-run")).exits(0).json();
        assert_eq!([&forecast["to_run"], &forecast["reused"]], [6, 0], "{change}");
    }
}

#[test]
fn until_sure_stops_once_the_control_or_the_bar_has_its_answer() {
    let project = planned(["ls $HOME/.claude/skills | grep -q . && say good"; 3]);
    project.caliper(&format!("{DECAY} --until-sure")).exits(2).says("no question to be sure of");
    for (question, code) in [
        ("--control", 0),
        ("--min-retention 0.5", 0),
        ("--follow-up a --follow-up b --follow-up c --min-retention 0.5", 3),
    ] {
        let run = project.caliper(&format!("{DECAY} --until-sure {question} -f json")).exits(code).json();
        let rounds = run["curve"][0]["total"].as_u64().unwrap();
        assert!((4..12).contains(&rounds) && run["run"]["k"] == 20, "{question}: {rounds}");
        assert!(items(&run["conversations"]).iter().all(|it| it["status"] == "completed"));
        assert_eq!(run["against_control"]["verdict"] == "improved", question == "--control");
    }
    project.caliper("report greeter.decay").prints("--until-sure saved");
}

#[test]
fn a_report_can_be_narrowed_to_the_prompts_at_which_the_skill_decayed() {
    let project = planned(["say good", "say good", "say $mood"]);
    project.caliper(&format!("{DECAY} -p 'load greeter; mood=good; say good' --control")).exits(0);
    let failed = project.caliper("report greeter.decay --failed -f json").exits(0).json();
    assert_eq!(column(&failed["conversations"], "prompt"), json!((["load greeter; say good"; 2])));
    project
        .caliper("report greeter.decay --failed")
        .prints("What went wrong")
        .prints("turn 10 failed")
        .never_says("mood=");
    project.caliper("report greeter.decay --task mood --failed").prints("No attempt went wrong");
}

#[test]
fn a_conversation_that_used_up_its_time_is_held_again_under_a_longer_limit() {
    let project = planned(["say good", "say good", "nth 1 turn && hang; say good"]);
    let decay = |flags: &str| project.caliper(&format!("{DECAY} {flags} -f json")).exits(0).json();
    assert_eq!(decay("--timeout 2")["conversations"][0]["status"], "over-limit");
    assert_eq!(decay("--resume")["conversations"][0]["status"], "over-limit");
    assert_eq!(decay("--resume --timeout 60")["conversations"][0]["status"], "completed");
}

#[test]
fn the_planners_cost_is_kept_when_a_control_is_cut_short() {
    let mut project = Project::new();
    project.skill("greeter", r#"do: say '{\"rubric\": [\"Is good\"], \"follow_ups\": [\"say good\"]}'"#);
    let decay = "decay greeter -p 'say good' --probes 1,2 --k 3 --control --max-cost 0.05 -f json";
    let run = project.caliper(decay).exits(2).json();
    assert_eq!(run["decay"]["planner_spend"]["cost_usd"], 0.01);
    assert_eq!(items(&run["conversations"]).last().unwrap()["status"], "budget-exhausted");
}

#[test]
fn until_sure_leaves_out_the_conversations_that_the_bar_on_retention_leaves_out() {
    let mut project = Project::new();
    project.write("plan.json", json!({ "rubric": ["Is good"], "follow_ups": ["say good"] }).to_string());
    let others = "-p 'load greeter; say very good' -p 'say never loaded'";
    let run = project.caliper(&format!("{DECAY} {others} --probes 1,2 --until-sure --min-retention 0.7 -f json"));
    let held = items(&run.exits(0).json()["conversations"]).len();
    assert!(held <= 3 * 10, "{held}");
}

#[test]
fn the_judge_of_a_control_is_as_blind_to_the_rules_file_as_the_other() {
    let mut project = planned([r#"tool Read '{"file_path":"CLAUDE.md"}'; shell ls; say good"#; 3]);
    project.write("rules.md", "Be good.");
    project.caliper("decay rules.md --plan plan.json -p 'say good' --control --sequential").exits(0);
    let last = project.read("../bin/question");
    assert!(last.contains("[call Bash]") && !last.contains("[call Read]"), "{last}");
}

#[test]
fn a_resumed_run_takes_neither_the_tasks_nor_the_plan_of_a_later_one() {
    let mut project = planned(["say good"; 3]);
    project.tasks(&["prompt: load greeter; say good, activates: [greeter]"]);
    project.write("other.json", json!({ "rubric": ["Is fine"], "follow_ups": (["say good"; 3]) }).to_string());
    let by_prompt = "decay t.eval.yaml -p 'load greeter; say good'";
    project.caliper(&format!("{by_prompt} --plan plan.json -m old")).exits(0);
    project.caliper("decay t.eval.yaml --task a --plan other.json -m old").exits(0);
    project.calls();
    project.caliper(&format!("{by_prompt} -m new,old --resume --reuse")).exits(0);
    assert_eq!(project.calls(), (10, 4));
    assert!(project.read("skill-vibe-report/plan.json").contains("Is good"));
}
