//! One command with many arms: collections, engines, a control, and what covers them all.

use serde_json::json;

use crate::harness::{Project, column, items};

#[test]
fn a_folder_runs_each_spec_and_eval_file_once() {
    let mut project = Project::collection(&["a"]);
    project.skill("skills/b", "x").skill("skills/untested", "x").skill("skills/b/evals/files/sample", "x");
    project.write("skills/b/evals/evals.json", r#"{"evals": [{"prompt": "say good", "expected_output": "fine"}]}"#);
    project.write("skills/b/evals/triggers.json", r#"[{"query": "load b", "should_trigger": true}]"#);
    project.write("skills/b/evals/files/sample/evals.json", "not JSON").link("skills/z", "a");
    let run = project
        .caliper("run skills skills/a/a.eval.yaml -k 1 -f json")
        .exits(0)
        .says("no spec tests 1 skill: untested");
    assert_eq!(run.arms(), ["a full 1/1", "b full 1/1", "b-triggers full 0/0"]);
    assert_eq!(project.calls(), (3, 1));
    project.caliper("run skills/untested").exits(1).says("skills/untested holds no *.eval.yaml");
    assert_eq!(project.sh("git status --short"), "?? skills/");
}

#[test]
fn one_arm_prints_one_run_however_it_is_named() {
    let mut project = Project::collection(&["a"]);
    for path in ["skills", "skills/a/", "skills/a/SKILL.md", "skills/a -m claude,claude-code"] {
        project.caliper(&format!("run {path} -k 1 -f json")).exits(0).outcomes("pass");
    }
    project.skill("b", "x").write("b.eval.yaml", "skills: [b]\ntasks: [{name: a, prompt: x, activates: []}]");
    project.caliper("run b -k 1 -f json").exits(0).outcomes("not_checked");
}

#[test]
fn one_bad_file_is_named_before_anything_is_spent() {
    let mut project = Project::collection(&["a", "b"]);
    project.write("skills/b/b.eval.yaml", "skills: [.]\ntasks: [{name: x, promt: y, activates: []}]");
    for command in ["run", "doctor -m claude"] {
        project.caliper(&format!("{command} skills")).exits(1).says("skills/b/b.eval.yaml has 2 errors");
    }
    project.write("skills/b/b.eval.yaml", "sandbox: {env: [UNSET]}\ntasks: [{name: x, prompt: y, activates: []}]");
    project.caliper("run skills").says("skills/b/b.eval.yaml: ").says("UNSET");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_control_is_compared_and_each_arm_is_an_ordinary_run() {
    let project = Project::collection(&["a"]);
    let run = project.caliper("run skills --control -k 4 -f json -o all.json").exits(0);
    assert_eq!(run.arms(), ["a full 4/4", "a control 0/4"]);
    let (all, saved): (_, serde_json::Value) = (run.json(), serde_json::from_str(&project.read("all.json")).unwrap());
    let comparison = &all["comparisons"][0];
    assert_eq!(["spec", "a_arm", "b_arm", "verdict"].map(|key| &comparison[key]), ["a", "control", "full", "improved"]);
    assert_eq!(all["paid"]["attempts"], 8);
    let control = saved["runs"][1]["path"].as_str().unwrap();
    project.caliper(&format!("report {control} -f json")).outcomes("task_fail task_fail task_fail task_fail");
    project.caliper("report a -f json").outcomes("pass pass pass pass");
    assert_eq!(project.caliper("compare a@ablated a@full -f json").json()["p_value"], comparison["p_value"]);
    project.caliper("report all.json").prints("Success improved: 0% → 100%, +100 points");
    project.sh("python3 -m json.tool --sort-keys --compact all.json sorted.json; caliper report sorted.json");
    project.sh(&format!("cat {control} | caliper report /dev/stdin"));
    project.caliper("regrade all.json").exits(1).says("holds an experiment");
}

#[test]
fn the_skill_under_test_is_the_named_one_else_the_namesake_else_the_first() {
    let mut project = Project::new();
    let ablated = |project: &Project, spec: &str| {
        project.caliper(&format!("run {spec} --control -k 1 -f json")).exits(0).json()["comparisons"][0]["a"]["ablated"]
            .clone()
    };
    let task = ["prompt: x, checks: [output: ok]"];
    assert_eq!(ablated(project.tasks(&task), "t.eval.yaml"), json!(["greeter"]));
    project.sh("cp t.eval.yaml farewell.eval.yaml");
    assert_eq!(ablated(&project, "farewell.eval.yaml"), json!(["farewell"]));
    project.spec("skills: [greeter, farewell]\nunder_test: farewell", &task);
    assert_eq!(ablated(&project, "t.eval.yaml"), json!(["farewell"]));
    project.run("--control --ablate farewell").exits(1).says("nothing to compare");
    project.spec("skills: [greeter]\nunder_test: greter", &task).run("").exits(1).says("did you mean `greeter`?");
    project.spec("", &task).run("--control").exits(1).says("the spec has no skill");
}

#[test]
fn engines_may_be_listed_or_repeated() {
    let project = Project::collection(&["a"]);
    let run = project.caliper("run skills -k 1 -m opus,haiku -m sonnet -m opus -f json").exits(0).json();
    assert_eq!(column(&run["runs"], "model"), json!(["opus", "haiku", "sonnet"]));
    project.calls();
    project.caliper("run skills -m claude,codex").exits(2).says("codex CLI is not installed");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn neighbours_are_installed_and_their_text_is_saved_once() {
    let mut project = Project::collection(&["a", "b", "c"]);
    project.skill("elsewhere/d", "The words of the neighbour.");
    project.write(
        "skills/a/a.eval.yaml",
        "skills: [.]\ntasks: [{name: x, prompt: 'say $(ls $HOME/.claude/skills)', checks: [output: a]}]",
    );
    let listed = |flags: &str| project.caliper(&format!("run skills/a -k 1 -f json {flags}")).exits(0).each("output");
    assert_eq!(listed(""), json!([["a"]]));
    assert_eq!(listed("--neighbours all"), json!([["a b c"]]));
    assert_eq!(listed("--neighbours elsewhere --neighbours skills/c"), json!([["a c d"]]));
    project.caliper("run skills --neighbours elsewhere --control -k 1").exits(0);
    assert_eq!(project.saved().matches("The words of the neighbour.").count(), 1);
    project.skill("elsewhere/d", "Other words.").caliper("run skills/b --neighbours elsewhere -k 1").exits(0);
    project.caliper("compare b@previous b -v").prints("-The words of the neighbour. +Other words.");
    project.caliper("run skills --neighbours nowhere").exits(1).says("no SKILL.md in nowhere");
}

#[test]
fn a_trigger_set_speaks_of_its_own_skill_only() {
    let mut project = Project::collection(&["other"]);
    let queries = json!([
        {"query": "load a; load other", "should_trigger": true},
        {"query": "load other", "should_trigger": false},
        {"query": "load other # too", "should_trigger": true},
    ]);
    project.skill("skills/a", "x").write("skills/a/evals/triggers.json", queries.to_string());
    let run = project.caliper("run skills/a --neighbours all -k 1 -f json").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [true], [false]]));
    assert_eq!(run.json()["aggregate"]["activation_per_skill"][1]["unwanted"], 0);
}

#[test]
fn arms_take_turns_and_one_ceiling_covers_them_all() {
    let project = Project::collection(&["a", "b"]);
    let cut = project.caliper("run skills --control -k 3 --workers 1 --max-tokens 650 -f json").exits(2);
    assert_eq!(cut.arms(), ["a full 2/2", "a control 0/2", "b full 1/1", "b control 0/1"]);
    assert_eq!(project.read("../bin/order").replace('\n', ""), "aabbaa");
    assert_eq!(cut.err.matches("error: the budget is exhausted").count(), 1);
    let resumed = project
        .caliper("run skills --control --resume -f json")
        .exits(0)
        .says("resuming 4 of 4 runs, with 6 attempts to go");
    assert_eq!(resumed.arms(), ["a full 3/3", "a control 0/3", "b full 3/3", "b control 0/3"]);
    assert_eq!(project.calls(), (12, 0));
    project.caliper("run skills --control --reuse -k 4").exits(0).says("reusing 12 attempts");
    assert_eq!(project.calls(), (4, 0));
}

#[test]
fn workers_are_shared_by_all_arms() {
    let mut project = Project::collection(&["a", "b", "c"]);
    let alone = "mkdir $STATE/busy && say good && sleep 0.02 && rmdir $STATE/busy";
    for name in ["a", "b", "c"] {
        project.write(
            &format!("skills/{name}/{name}.eval.yaml"),
            format!("skills: [.]\ntasks: [{{name: x, prompt: '{alone}', checks: [output: good]}}]"),
        );
    }
    let run = project.caliper("run skills -k 2 --workers 1 -f json").exits(0);
    assert_eq!(run.arms(), ["a full 2/2", "b full 2/2", "c full 2/2"]);
}

#[test]
fn a_gate_holds_for_each_skill_and_never_for_a_control() {
    let mut project = Project::collection(&["a", "b"]);
    project.write("skills/a/evals/triggers.json", r#"[{"query": "load a", "should_trigger": true}]"#);
    project.caliper("run skills --control -k 1 --min-score 1 --min-activation 1 --fail-on-regression").exits(0);
    project.member("b", "bad").caliper("run skills -k 1 --min-score 0.5").exits(3).says("b: success is 0.0%");
    project.calls();
    project.caliper("run skills/b --control --min-activation 1").exits(2).says("no task of this run measures");
    project.caliper("run skills --fail-on-regression").exits(2).says("add --against REF or --control");
    assert_eq!(project.calls(), (0, 0));
    let run = project.caliper("run skills -k 9 --workers 1 --min-score 0.9 --stop-early -f json").exits(3);
    assert_eq!(run.arms(), ["a full 9/9", "a-triggers full 0/0", "b full 0/1"]);
}

#[test]
fn a_shard_advises_a_merge_and_no_flag_that_it_would_refuse() {
    let project = Project::collection(&["a"]);
    project
        .caliper("run skills --control -k 2 --shard 1/2")
        .exits(0)
        .prints("merge the shards")
        .never_says("--until-sure");
}

#[test]
fn shards_split_the_whole_command_and_merge_elsewhere() {
    let project = Project::collection(&["a", "b", "c", "d"]);
    for shard in [1, 2] {
        project.caliper(&format!("run skills --control -k 1 --shard {shard}/2 -o {shard}.json")).exits(0);
        assert_eq!(project.calls(), (4, 0));
    }
    project.sh("rm -r .caliper");
    let merged = project.caliper("merge 2.json 1.json -o all.json -f json --min-score 1 --fail-on-regression").exits(0);
    assert_eq!(merged.arms()[..4], ["a full 1/1", "a control 0/1", "b full 1/1", "b control 0/1"]);
    assert_eq!(items(&merged.json()["comparisons"]).len(), 4);
    project.caliper("report all.json").exits(0).prints("4 skills");
    project.caliper("report d -f json").outcomes("pass");
    project.caliper("merge 1.json -o x.json").exits(1).says("missing: 2/2");
}

#[test]
fn a_dry_run_gives_a_range_until_there_is_a_run_to_go_by() {
    let project = Project::collection(&["a", "b"]);
    project
        .caliper("run skills --control --dry-run")
        .exits(0)
        .prints("12 attempts to run")
        .prints("The range rests on");
    project.caliper("run skills/a -k 1").exits(0);
    let plan = project.caliper("run skills --control --dry-run -f json").exits(0).json();
    assert_eq!([&plan["estimate"]["tokens"], &plan["rough"]["attempts"]], [600, 6]);
    let [low, high] = ["tokens_low", "tokens_high"].map(|end| plan["rough"][end].as_u64().unwrap());
    assert!(6 * 2 * 8_000 < low && low * 5 < high, "{low} to {high}");
    assert_eq!(project.calls(), (1, 0));
}

#[test]
fn the_report_puts_the_worst_first_and_leads_to_the_details() {
    let mut project = Project::collection(&["fine", "broken"]);
    project.member("broken", "<b>bad</b>");
    let run = project.caliper("run skills --control -k 4 -o all.json").exits(0);
    insta::with_settings!({filters => vec![(r"\d{4}-[\d-]+T[\d-]+Z(-\d)?", "[ID]")]}, { insta::assert_snapshot!(run.out) });
    let next = run
        .out
        .lines()
        .find_map(|line| line.split_once("    caliper ").filter(|_| line.ends_with("--failed")))
        .unwrap()
        .1;
    project.caliper(next).exits(0).prints("answer <b>bad</b>");

    project
        .caliper("report all.json --failed")
        .prints("What went wrong")
        .prints("of broken")
        .never_says("of fine")
        .never_says("inconclusive");
    project.caliper("report all.json -v").prints("fine, control: of fine #4");
    project.caliper("report all.json --task fine").prints("fine 4/4").never_says("broken");
    project.caliper("report all.json --task nothing").exits(1).says("matches no task");
    project.caliper("report fine --failed").prints("No attempt went wrong.");
    project.caliper("report all.json -f markdown").prints("| broken | 0/4 0% |");
    let junit = project.caliper("report all.json -f junit").prints(r#"name="fine.comparisons""#).out;
    assert_eq!(junit.matches("<failure").count(), 4, "a control's failures are none");

    let html = project.caliper("report all.json -f html").never_says("<b>bad").out;
    assert_eq!(html.matches("<article").count(), 16);
    let mut anchors = html.split(" href=\"#").skip(1).map(|rest| rest.split('"').next().unwrap());
    assert!(anchors.all(|anchor| html.matches(&format!("id=\"{anchor}\"")).count() == 1));
}

#[test]
fn a_report_of_some_tasks_keeps_each_of_them_whole() {
    let mut project = Project::new();
    project.tasks(&["prompt: nth 1 a && say good, checks: [output: good]", "prompt: x, checks: [output: ok]"]);
    project.run("--k 2 --workers 1").exits(0);
    project.caliper("report t --failed -f json").outcomes("pass task_fail").prints("the totals are of those alone");
    project.caliper("report t --task b -f json").outcomes("pass pass");
}

#[test]
fn no_attempt_finds_what_an_earlier_one_did_to_a_skill() {
    let look = "cd $HOME/.claude/skills; say $(find . -type f -perm -600 ! -perm -100 | sort | xargs cat | cksum) $(find . | wc -l)";
    let changes = [
        "true",
        "echo 2 > greeter/deep/data",
        "touch greeter/deep/new",
        "mkdir greeter/new",
        "touch stray",
        "cp -R greeter another",
        "rm greeter/deep/data",
        "chmod +x greeter/deep/data",
        "cp -R greeter $STATE/copy; rm -r greeter; ln -s $STATE/copy greeter",
        "cd ..; mv skills $STATE/own; ln -s $STATE/own skills",
        "true",
    ];
    let tasks = changes.map(|change| format!("prompt: '{look}; {change}', activates: []"));
    let mut project = Project::new();
    project.write("greeter/deep/data", "1\n").tasks(&tasks.each_ref().map(String::as_str));
    let seen = project.run("--workers 1").exits(0).each("output");
    assert!(items(&seen).iter().all(|output| *output == seen[0]), "{seen}");
    assert!(["copy", "own/greeter"].iter().all(|kept| project.path(&format!("../bin/{kept}/SKILL.md")).exists()));
}

#[test]
fn a_control_has_its_neighbours_and_not_the_skill_that_the_attempt_before_it_had() {
    let mut project = Project::collection(&["a", "b"]);
    project.write(
        "skills/a/a.eval.yaml",
        "skills: [.]\ntasks: [{name: t, prompt: 'say $(ls $HOME/.claude/skills)', checks: [output: b]}]\n",
    );
    project.caliper("run skills/a --neighbours skills --control -k 2 --workers 1").exits(0);
    assert_eq!(project.caliper("report a -f json").each("output"), json!([["a b", "a b"]]));
    assert_eq!(project.caliper("report a@control -f json").each("output"), json!([["b", "b"]]));
}

#[test]
fn resume_goes_on_with_the_experiment_whatever_was_run_since() {
    let project = Project::collection(&["a", "b"]);
    project.caliper("run skills --control -k 2 --workers 1 --max-tokens 300").exits(2);
    project.caliper("run skills/b --task 'of b' -k 2").exits(0);
    project.caliper("run skills/b -k 1").exits(0);
    project.calls();
    let resumed = project.caliper("run skills --control --resume -f json").exits(0);
    assert_eq!(resumed.arms(), ["a full 2/2", "a control 0/2", "b full 2/2", "b control 0/2"]);
    assert_eq!(project.calls(), (5, 0));
}

#[test]
fn another_arm_of_the_same_command_is_not_the_previous_run() {
    let project = Project::collection(&["a"]);
    project.caliper("run skills -m opus,haiku --control -k 1").exits(0);
    project.caliper("report a@previous").exits(1).says("only one run");
    project.caliper("report a@control -f json").outcomes("task_fail");
}

#[test]
fn an_experiment_opens_after_its_project_has_moved() {
    let project = Project::collection(&["a", "b"]);
    project.caliper("run skills -k 1").exits(0);
    assert!(
        project.sh("mkdir moved; mv .caliper moved; caliper report moved/.caliper/experiments/*").contains("2 skills")
    );
}

#[test]
fn a_forecast_counts_each_earlier_attempt_once() {
    let mut project = Project::new();
    project.tasks(&["prompt: say a, checks: [output: a]"]).run("--k 2 --control").exits(0);
    project.table("--control --dry-run").prints("going by 4 earlier attempts");
}
