//! `decay` on the real Claude Code CLI.

use serde_json::{Value, json};

use crate::harness::{Project, Ran, column, items};

fn decay(project: &Project, args: &str) -> Ran {
    project.caliper(&format!("decay {args} --rehearse --script script.yaml -f json"))
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn each_status_occurs_and_is_explained() {
    let mut project = Project::real();
    project.env("CLAUDE_CODE_MAX_RETRIES", "0").script(
        "agent:
  - {when: ignores, steps: [say: Ahoy]}
  - {when: bungles, steps: [load: greeter, say: Hello]}
  - {when: breaks, steps: [fail: 500]}
  - {turns: [1], steps: [load: greeter, say: Ahoy]}
  - {steps: [say: Ahoy]}
judge: [{turns: [2], steps: [say: Hmm]}, {answer: Ahoy, passed: true}]",
    );
    let run = decay(&project, "greeter -p works -p ignores -p bungles -p breaks --probes 1,2,3").exits(0).json();
    assert_eq!(
        column(&run["conversations"], "status"),
        json!(["completed", "never-engaged", "baseline-failed", "error"])
    );
    assert_eq!(column(&run["curve"], "pass_rate"), json!([0.5, null, 1.0]));
    project
        .caliper("report greeter.decay.rehearsal")
        .prints("a discovery problem")
        .prints("--no-baseline-gate")
        .prints("says nothing of the skill");

    let run = decay(&project, "greeter -p bungles --turns 3 --no-baseline-gate --sequential").exits(0).json();
    assert_eq!(column(&run["conversations"], "status"), json!(["completed"]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_ceiling_stops_the_conversations_and_the_report_is_written() {
    let mut project = Project::real();
    project.copy("examples/decay").script("usage: {input: 10000, output: 100}");
    let run =
        decay(&project, "money-sums -p '3 euros' --k 3 --max-cost 0.4").exits(2).says("the budget is exhausted").json();
    assert_eq!(column(&run["conversations"], "status"), json!(vec!["budget-exhausted"; 3]));
    let spent: f64 =
        ["cost_usd", "judge_cost_usd"].iter().map(|part| run["usage_totals"][part].as_f64().unwrap()).sum();
    assert!((0.3..=0.4).contains(&spent), "{spent}");
    assert!(std::fs::read(project.path("skill-vibe-report/curve.png")).unwrap().starts_with(b"\x89PNG"));
    assert!(project.read("skill-vibe-report/report.md").contains("![Pass rate by turn](curve.png)"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_saved_plan_faces_a_compacted_context_and_a_control() {
    let mut project = Project::real();
    project.copy("examples/decay").script("");
    let first = decay(&project, "money-sums -p '3 euros' --turns 1").exits(0).json();
    let mut plan: Value = serde_json::from_str(&project.read("skill-vibe-report/plan.json")).unwrap();
    assert_eq!(plan, first["decay"]["plan"]);
    plan["follow_ups"] = json!(["An edited follow-up"]);
    project.write("edited.json", plan.to_string()).write("requests.jsonl", "");

    let run = decay(&project, "money-sums -p '3 euros' --plan edited.json --probes 1,3 --compact-after 2 --control")
        .exits(0)
        .json();
    assert_eq!(
        [column(&run["conversations"], "arm"), column(&run["conversations"], "status")],
        [json!(["skill", "control"]), json!(["completed", "completed"])]
    );
    assert_eq!(project.requests("judge").len(), 4, "there is no planner call");
    let late: Vec<_> =
        project.requests("agent").into_iter().filter(|request| request.contains("An edited follow-up")).collect();
    assert!(late.iter().all(|request| request.contains("A scripted summary") && !request.contains("sourdough")));
    assert_eq!((late.len(), late.iter().filter(|request| request.contains("money-sums")).count()), (2, 1));
    assert_eq!(run["curve"][1]["compactions"], json!([{ "turn": 2, "forced": true, "conversations": 1 }]));
    project.caliper("report money-sums.decay.rehearsal").prints("compacted after turn 2").prints("Compacted");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_rules_file_is_in_force_in_a_workspace_with_only_the_included_files() {
    let mut project = Project::real();
    project.copy("examples/rules-decay").script("").write("data/a.txt", "a");
    let run = decay(&project, "rules.md -p Draft --include data:in --keep-workspace").exits(0).json();
    assert_eq!(column(&run["curve"], "pass_rate"), json!([1.0, 1.0, 0.0, 0.0]));
    assert!(project.requests("agent")[0].contains("House rules"));
    let workspace = items(&run["conversations"])[0]["workspace"].as_str().unwrap().replace("[ROOT]", "..");
    assert_eq!(project.sh(&format!("cd {workspace}/work; find . -type f | sort")), "./CLAUDE.md\n./in/a.txt");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_compaction_that_a_cli_makes_by_itself_is_noticed() {
    let mut project = Project::real();
    let long: Vec<_> = (0..20_000).map(|number| (number * 7919).to_string()).collect();
    project.script(&format!("usage: {{input: 990000, output: 10}}\nagent: [steps: [say: {}]]", long.join(" ")));
    for backend in ["codex", "pi"] {
        let flags = "--invoke slash --no-baseline-gate --probes 1,3 --max-tokens 90000000 --judge-model codex";
        let run = decay(&project, &format!("greeter -p Hi -m {backend} {flags}")).exits(0).json();
        assert_eq!(run["curve"][1]["compactions"][0]["forced"], false, "{backend}");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn fill_grows_the_context_before_the_later_checkpoints() {
    let mut project = Project::real();
    project.script("agent: [{when: Greet, steps: [load: greeter, say: Ahoy]}]\njudge: [passed: true]");
    let decay = "decay greeter -p 'Greet Al' --probes 1,2 --rehearse --script script.yaml";
    let run = project.caliper(&format!("{decay} --fill 60000 -f json")).exits(0).json();
    let [first, last] = [0, 1].map(|index| run["curve"][index]["context_tokens"].as_u64().unwrap());
    assert!(first < 15_000 && (60_000..63_000).contains(&last), "{first} and {last}");
    assert!(run.to_string().len() < 30_000, "the filler is not saved");
    let headline = format!("The context held {:.1}k tokens at turn 2.", last as f64 / 1000.0);
    project.caliper("report greeter.decay.rehearsal").prints(&headline);
    project.caliper(&format!("{decay} --fill 70000 --resume")).exits(1).says("--fill changed");
    project.caliper(&format!("{decay} --fill 0")).exits(1).says("--fill must be from 1");
}
