//! `report --format atif`. Every trajectory here is held to the format's rules, without Harbor.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use crate::harness::{Project, column, items, repo};

/// `object` has every key of `required`, no other but those of `optional`, and no null.
#[track_caller]
fn has_keys(object: &Value, required: &str, optional: &str) {
    let fields = object.as_object().unwrap();
    assert!(required.split_whitespace().all(|key| fields.contains_key(key)), "{object} lacks one of {required}");
    for (key, value) in fields {
        let mut allowed = required.split_whitespace().chain(optional.split_whitespace());
        assert!(allowed.any(|name| name == key) && !value.is_null(), "`{key}` is wrong in {object}");
    }
}

fn check_rules(trajectory: &Value) {
    has_keys(trajectory, "schema_version session_id agent steps", "trajectory_id notes final_metrics extra");
    has_keys(&trajectory["agent"], "name version", "model_name");
    let totals = "total_prompt_tokens total_completion_tokens total_cached_tokens total_cost_usd";
    has_keys(&trajectory["final_metrics"], "total_steps", totals);
    let steps = items(&trajectory["steps"]);
    assert!(!steps.is_empty() && trajectory["final_metrics"]["total_steps"] == steps.len());
    let mut ids = HashSet::new();
    for (step, number) in steps.iter().zip(1..) {
        let of_an_agent = if step["source"] == "agent" { "tool_calls" } else { "" };
        has_keys(step, "step_id source message", &format!("observation is_copied_context extra {of_an_agent}"));
        assert!(step["step_id"] == number && step["message"].is_string());
        assert!(["system", "user", "agent"].contains(&step["source"].as_str().unwrap()));
        let calls = step.get("tool_calls").map_or(&[][..], items);
        for call in calls {
            has_keys(call, "tool_call_id function_name arguments", "");
            assert!(call["arguments"].is_object() && call["tool_call_id"] != "" && ids.insert(&call["tool_call_id"]));
        }
        let Some(observation) = step.get("observation") else { continue };
        has_keys(observation, "results", "");
        for result in items(&observation["results"]) {
            has_keys(result, "content", "source_call_id extra");
            assert!(result.get("source_call_id").is_none_or(|id| calls.iter().any(|call| call["tool_call_id"] == *id)));
        }
    }
}

/// The trajectories that `report ARGS` prints.
fn printed(project: &Project, args: &str) -> Vec<Value> {
    let report = project.caliper(&format!("report {args} --format atif")).exits(0);
    let trajectories: Vec<Value> = report.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    trajectories.iter().for_each(check_rules);
    trajectories
}

/// The same from the files that it writes, by their attempts' folders.
fn written(project: &Project, args: &str) -> BTreeMap<String, Value> {
    let report = project.caliper(&format!("report {args} --format atif --output out/atif")).exits(0);
    assert_eq!(report.out, "");
    let mut trajectories = BTreeMap::new();
    for file in project.sh("cd out/atif; find * -type f").lines() {
        let trajectory = serde_json::from_str(&project.read(&format!("out/atif/{file}"))).unwrap();
        check_rules(&trajectory);
        trajectories.insert(file.strip_suffix("/agent/trajectory.json").unwrap().to_owned(), trajectory);
    }
    report.says(&format!("wrote {} traj", trajectories.len()));
    trajectories
}

/// A line for each step: its source and message, then its calls and their results.
fn outline(trajectory: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines = Vec::new();
    for step in items(&trajectory["steps"]) {
        let mut line = format!("{}: {}", text(&step["source"]), text(&step["message"]));
        let results = step["observation"].get("results").map_or(&[][..], items);
        for call in step.get("tool_calls").map_or(&[][..], items) {
            let result = results.iter().find(|result| result["source_call_id"] == call["tool_call_id"]);
            let output = result.map_or("?".to_owned(), |result| text(&result["content"]));
            line += &format!("[{} {output}]", text(&call["function_name"]));
        }
        lines.push(line);
    }
    lines
}

fn fixture(name: &str) -> String {
    repo(&format!("tests/fixtures/{name}")).display().to_string()
}

#[test]
fn a_conversation_follows_its_planted_history() {
    let mut project = Project::new();
    project.write("past.yaml", "- user: Hello\n- {assistant: Sunny., shell: [{run: cat weather, output: warm}]}");
    project.tasks(&["prompt: load greeter; say one, history: past.yaml, replies: [say two], activates: [greeter]"]);
    let run = project.run("").exits(0);
    let [trajectory] = &printed(&project, "t")[..] else { panic!("there is one attempt") };
    let planted = ["user: Hello", "agent: [shell warm]", "agent: Sunny."];
    let held = ["user: load greeter; say one", "agent: [Skill ]", "agent: one", "user: say two", "agent: two"];
    assert_eq!(outline(trajectory), [&planted[..], &held].concat());
    let steps = &trajectory["steps"];
    assert_eq!(column(steps, "is_copied_context"), json!([true, true, true, null, null, null, null, null]));
    assert_eq!([&steps[3]["extra"]["opened_by"], &steps[6]["extra"]["opened_by"]], ["prompt", "reply"]);
    assert_eq!(trajectory["session_id"], run.each("id")[0][0]);
    assert_eq!(trajectory["agent"], json!({ "name": "claude-code", "version": "1.0.0", "model_name": "stand-in" }));
    assert_eq!(trajectory["final_metrics"]["total_cost_usd"], run.each("cost_usd")[0][0]);
    assert_eq!(trajectory["extra"]["caliper"]["activated"], json!(["greeter"]));
}

#[test]
fn an_unusable_attempt_has_no_score_and_no_tokens() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say good, checks: [output: good]",
        "prompt: 'say bad##[error]', checks: [output: good]",
        "prompt: say good, setup: exit 1, checks: [output: good]",
    ]);
    project.run("").outcomes("pass | task_fail | infra_error");
    let all = json!(printed(&project, "t"));
    let verdicts = column(&column(&all, "extra"), "caliper");
    assert_eq!(column(&verdicts, "success"), json!([true, false, null]));
    assert!(verdicts[2]["outcome"] == "infra_error" && verdicts[2].get("activated").is_none());
    assert_eq!(all[2]["final_metrics"], json!({ "total_steps": 1 }));
    assert_eq!(outline(&all[1])[1], "agent: bad##[error]");
    project.caliper("report t -f atif").never_says("##[");
    assert_eq!(printed(&project, "t --failed").len(), 2);
    assert_eq!(printed(&project, "t --task a --failed").len(), 0);
}

#[test]
fn each_attempt_of_an_experiment_gets_a_folder_whatever_its_name() {
    let mut project = Project::new();
    let names = ["../../Up: Über", "..", &"é".repeat(200)];
    let tasks = names.map(|name| json!({ "name": name, "prompt": "say good", "checks": [{ "output": "good" }] }));
    project.write("t.eval.yaml", json!({ "skills": ["greeter"], "tasks": tasks }).to_string());
    project.table("--control --k 1 --output both.json").exits(0);
    let trajectories = written(&project, "both.json");
    let folders: Vec<_> = trajectories.keys().map(|folder| folder.split_once('/').unwrap()).collect();
    assert!(folders[0].0.starts_with("t_claude-code_control_") && folders[3].0.starts_with("t_claude-code_full_"));
    let attempts = ["task-001_up-über_1", "task-002_1", &format!("task-003_{}_1", "é".repeat(30))];
    assert_eq!(Vec::from_iter(folders.iter().map(|(_, attempt)| *attempt)), attempts.repeat(2));
    assert_eq!(written(&project, "both.json"), trajectories);

    project.caliper("report both.json -f atif -o t.eval.yaml").exits(1).says("is a file");
    project.table("-f atif").exits(2).says("invalid value 'atif'");
}

#[test]
fn runs_of_every_earlier_format_are_written() {
    let project = Project::bare();
    let saved: Value = serde_json::from_str(&project.read(&fixture("format-1/run.json"))).unwrap();
    let usage = |name: &str| saved["task_results"][0]["attempts"][0]["usage"][name].as_u64().unwrap();
    let first = &printed(&project, &fixture("format-1/run.json"))[0];
    assert_eq!(first["final_metrics"]["total_prompt_tokens"], usage("total_tokens") - usage("output_tokens"));
    assert_eq!(column(&first["steps"], "source"), json!(["user", "agent", "agent", "agent"]));

    let decay = &printed(&project, &fixture("format-1/decay.json"))[0];
    let turns: Value = items(&decay["steps"]).iter().filter_map(|step| step["extra"].get("turn")).cloned().collect();
    assert_eq!(turns, json!([1, 2, 2, 3]), "a compaction has the number of the turn before it");
    assert_eq!(column(&decay["extra"]["caliper"]["probes"], "passed"), json!([true, false]));

    for name in ["v0.9/baseline", "v0.10/full", "v0.21/full", "v0.21/mixed"] {
        assert!(!printed(&project, &fixture(&format!("python/results/{name}.json"))).is_empty());
    }
}

#[test]
fn a_result_joins_its_call_however_late_it_comes() {
    let mut project = Project::bare();
    let call = |id, name| json!({ "role": "tool_use", "content": "", "tool_id": id, "tool_name": name });
    let result = |id, output| json!({ "role": "tool_result", "content": output, "tool_id": id, "is_error": id == "b" });
    let mut delegation = call("a", "Agent");
    (delegation["tool_kind"], delegation["tool_input"]) = (json!("note"), json!({ "prompt": "Go", "model": null }));
    let mut run: Value = serde_json::from_str(&project.read(&fixture("format-1/run.json"))).unwrap();
    run["task_results"][0]["prompt"] = json!("Hi");
    run["task_results"][0]["attempts"][0]["transcript"] = json!([
        { "role": "user", "content": "", "injected_skill": "greeter" },
        { "role": "assistant", "content": "Wait." },
        delegation, call("b", "Read"), result("b", "inner"), result("a", "outer"),
        call("", "One"), call("", "Two"), result("", "1"), result("", "2"),
        result("z", "stray"), call("a", "Again"),
    ]);
    let trajectory = &printed(project.write("run.json", run.to_string()), "run.json")[0];
    let lines = ["user: Hi", "system: [skill: greeter]", "agent: Wait.[Agent outer]", "agent: [Read inner]"];
    assert_eq!(outline(trajectory), [&lines[..], &["agent: [One 1][Two 2]", "system: ", "agent: [Again ?]"]].concat());
    let steps = &trajectory["steps"];
    assert_eq!(steps[2]["tool_calls"][0]["arguments"], json!({ "prompt": "Go", "model": null }));
    assert_eq!(steps[3]["observation"]["results"][0]["extra"], json!({ "is_error": true }));
    assert!(trajectory["notes"].as_str().unwrap().contains("started a subagent"));
}
