//! The cases of `claude plugin eval`, through that command and through caliper.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{KEY, Project, items};

/// By case: its score, and the result of each grader. A judged one is called `judged`.
type Results = BTreeMap<String, (f64, BTreeMap<String, bool>)>;

/// What the model does in the suite `tests/fixtures/cases`. `verdict` words the judge's answer, which is the one thing
/// that the two tools ask for in different ways. With a new `round`, no reply is used up yet.
fn replies(round: u32, verdict: impl Fn(bool) -> String) -> Value {
    let judged = [("The greeting is cheerful", false), ("The log tells of", true), ("the hour of high water", true)];
    let mut replies = judged.map(|(when, passed)| json!({"when": when, "say": verdict(passed), "times": 3})).to_vec();
    let lookup = "mcp__plugin_harbour_tides__lookup";
    let turns = [
        (
            "Welcome Ada aboard.",
            vec![json!(["Skill", {"skill": "nobody"}]), json!(["Skill", {"skill": "harbour:greeter"}])],
            "Ahoy, Ada Løvelace. Come aboard, Ada. 😀",
        ),
        (
            "Write up the log.",
            vec![
                json!(["Read", {"file_path": "log.txt"}]),
                json!(["Write", {"file_path": "out/b.txt", "content": "b"}]),
                json!(["Read", {"file_path": "out/b.txt"}]),
                json!(["Write", {"file_path": "out/a.md", "content": "Calm seas."}]),
            ],
            "Done.",
        ),
        (
            "Look up the tide.",
            vec![json!([lookup, {"port": "dover", "days": 1}]), json!(["mcp__radio__call", {}])],
            "At noon.",
        ),
        ("Ask about Le Havre.", vec![json!([lookup, {"port": "Le Havre", "days": 1}])], "No table."),
        ("Search for ever.", vec![json!(["Glob", {"pattern": "*"}]); 3], "Found."),
        ("Call me Ishmael.", Vec::new(), "Ishmael."),
    ];
    for (when, calls, answer) in turns {
        replies.extend(calls.into_iter().map(|call| json!({"when": when, "call": call})));
        replies.push(json!({"when": when, "say": answer}));
    }
    for reply in &mut replies {
        reply["tokens"] = round.into();
    }
    replies.into()
}

fn of_claude(report: &Value) -> Results {
    let of_case = |case: &Value| {
        let run = &case["arms"]["with"][0];
        let result = |grader: &Value| {
            let name = if grader["judgeVotes"].is_array() { "judged" } else { grader["name"].as_str().unwrap() };
            (name.to_owned(), grader["passed"] == true)
        };
        let graders = items(&run["graders"]).iter().map(result).collect();
        (case["name"].as_str().unwrap().to_owned(), (run["score"].as_f64().unwrap(), graders))
    };
    items(&report["cases"]).iter().map(of_case).collect()
}

fn of_caliper(run: &Value) -> Results {
    let of_task = |task: &Value| {
        let attempt = &task["attempts"][0];
        let result = |check: &Value| {
            let (name, _) = check["check"].as_str().unwrap().split_once(": ").unwrap();
            (name.to_owned(), check["passed"].as_bool().unwrap())
        };
        let judged = attempt["autorater_passed"].as_bool().map(|passed| ("judged".to_owned(), passed));
        let graders = items(&attempt["check_results"]).iter().map(result).chain(judged).collect();
        (task["task_name"].as_str().unwrap().to_owned(), (task["weighted_score"].as_f64().unwrap(), graders))
    };
    items(&run["task_results"]).iter().map(of_task).collect()
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn every_grader_agrees_with_claude_plugin_eval() {
    let mut project = Project::real();
    let provider = project.copy("tests/fixtures/cases").provider();
    project.env("ANTHROPIC_BASE_URL", &provider.url).env("ANTHROPIC_API_KEY", KEY);
    project.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");

    provider.reply(replies(1, |passed| if passed { "PASS" } else { "FAIL" }.to_owned()));
    project.sh(
        "claude plugin eval harbour --trust-plugin --no-publish --scaffold --json theirs.json --allow-tools Write || true",
    );
    let theirs = of_claude(&serde_json::from_str(&project.read("theirs.json")).unwrap());
    let results: Vec<_> = theirs.values().flat_map(|(_, graders)| graders.values()).collect();
    assert_eq!(
        (theirs.len(), results.len(), results.iter().filter(|passed| ***passed).count()),
        (6, 35, 23),
        "{theirs:#?}"
    );
    provider.requests();

    project.caliper("import harbour").exits(0);
    for (round, path) in [(2, "harbour/evals"), (3, "harbour.eval.yaml")] {
        provider.reply(replies(round, |passed| json!({"quote": "", "reasoning": "", "passed": passed}).to_string()));
        let run = project.caliper(&format!("run {path} --scaffold -f json")).exits(0);
        assert_eq!(of_caliper(&run.json()), theirs, "{path}");
        run.outcomes("task_fail | task_fail | task_fail | pass | task_fail | pass");
    }
    let requests = provider.model_requests();
    let request = |part: &str| requests.iter().find(|request| request.contains(part)).unwrap();
    assert!(request("Welcome Ada aboard.").contains("Speak as a bosun."));
    assert!(request("Look up the tide.").contains("Gives a tide table."));
    assert!(request("The log tells of").contains("[log.txt: unchanged]"));
    assert!(request("the hour of high water").contains("High water is at twelve."));
    let tools =
        |part| ["Bash", "Write", "Grep", "Read"].map(|tool| request(part).contains(&format!(r#"{{"name":"{tool}","#)));
    assert_eq!(
        [tools("Search for ever."), tools("Write up the log.")],
        [[false, false, false, true], [false, true, true, true]]
    );
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_task_is_held_to_the_commands_that_it_allows() {
    let mut project = Project::real();
    project
        .tasks(&["prompt: Go, claude_code: {tools: [Skill, 'Bash(touch a)']}, checks: [file: a, not: {file: b}]"])
        .script("agent: [steps: [run: touch a, run: touch b]]");
    project.rehearse("").exits(0).says("denied a call of Bash").outcomes("pass");
    project.rehearse("--allow-tools Bash").exits(0).outcomes("task_fail");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_case_runs_on_another_agent_as_far_as_its_graders_mean_anything_there() {
    let mut project = Project::real();
    let graders = [
        ("a", "{type: tool_used, tool: Skill, input_match: '\"greeter:greeter\"'}"),
        ("b", r#"{type: tool_used, tool: Bash, input_match: '"command":"ls'}"#),
        ("c", "{type: tool_used, tool: Glob, min: 0, max: 0}"),
    ];
    for (name, grader) in graders {
        project.write(
            &format!("greeter/evals/{name}/case.yaml"),
            format!("execution: {{prompt: Hi}}\ngraders: [{grader}]"),
        );
    }
    project.script("agent: [steps: [load: greeter, run: ls]]");
    let run = project.caliper("run greeter -m pi -k 1 --rehearse --script script.yaml -f json");
    let run = run.says("pi ignores these settings for Claude Code").says("`Glob` is a tool of Claude Code");
    run.outcomes("pass | pass | judge_error");
}
