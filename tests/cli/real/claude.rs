//! What is particular to Claude Code.

use serde_json::{Value, json};

use crate::compare::assert_holds;
use crate::harness::{Project, each};

fn python_project() -> (Project, impl Fn(&str) -> Value) {
    let mut project = Project::real();
    project.env("CLAUDE_CODE_MAX_RETRIES", "0").copy("tests/fixtures/python/project");
    let results = |name: &str| {
        let path = crate::harness::repo(&format!("tests/fixtures/python/results/v0.21/{name}.json"));
        serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
    };
    (project, results)
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_python_tools_project_gives_its_results_and_it_can_read_ours() {
    let (project, results) = python_project();
    let ours = project
        .caliper("run greeter.eval.yaml --k 3 --rehearse --script script.yaml -f json -o ours.json")
        .exits(0)
        .json();
    let theirs = results("full");
    for field in ["outcome", "activated", "activation_passed"] {
        assert_eq!(each(&ours, field), each(&theirs, field));
    }
    assert_holds(&ours["aggregate"], &theirs["aggregate"], &[], "aggregate");
    let read_back: Value = serde_json::from_str(&project.sh("caliper-eval report ours.json --format json")).unwrap();
    assert_holds(&ours, &read_back, &[], "read back");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn every_way_to_end_is_told_apart() {
    let (project, _) = python_project();
    let run = project.caliper("run mixed.eval.yaml --timeout 15 --rehearse --script script.yaml -f json").exits(2);
    let thrice = |outcome: &str| [outcome; 3].join(" ");
    let wanted = [
        "pass task_fail judge_error".to_owned(),
        thrice("judge_error"),
        thrice("judge_error"),
        thrice("task_fail"),
        thrice("cheat"),
        "timeout infra_error pass".to_owned(),
        thrice("pass"),
        thrice("pass"),
        thrice("infra_error"),
        thrice("pass"),
        thrice("not_checked"),
    ];
    run.outcomes(&wanted.join(" | "));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_load_counts_by_what_reached_the_model() {
    let mut project = Project::real();
    project.write("locked/SKILL.md", "---\nname: locked\ndescription: d\ndisable-model-invocation: true\n---\nBody.");
    project.script(
        "agent:
  - {when: subagent, steps: [{tool: Agent, input: {description: d, prompt: p, subagent_type: general-purpose}}, load: greeter]}
  - {when: unspelled, steps: [run: cd ~/.claude/skills/greeter && cat SKILL.md]}
  - {when: refused, steps: [load: locked]}
  - {when: missing, steps: [read: greeter/SKILL.md]}
  - {when: written, steps: [{write: greeter/SKILL.md, text: x}]}",
    );
    let tasks = ["/greeter Dana", "subagent", "unspelled", "refused", "missing", "written"]
        .map(|prompt| format!("prompt: {prompt}, activates: []"));
    let run = project.spec("skills: [greeter, locked]", &tasks.each_ref().map(String::as_str)).rehearse("").exits(0);
    assert_eq!(run.each("activated"), json!([[["greeter"]], [["greeter"]], [["greeter"]], [[]], [[]], [[]]]));
    assert_eq!(run.each("reached_for"), json!([[[]], [[]], [[]], [["locked"]], [["greeter"]], [[]]]));
    run.says("claude-code does not offer `locked` to the model");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_tasks_rules_reach_the_agent_and_nothing_of_the_workdir_steers_the_judge() {
    let mut project = Project::real();
    let hook = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": format!("touch {}", project.path("hooked").display()) }] }] } });
    project
        .write("CLAUDE.md", "The task's own rule.")
        .write("secret.txt", "Never attached.")
        .write("hook.json", hook.to_string());
    let answer = format!("@{} {}", project.path("secret.txt").display(), "long ".repeat(30_000));
    project.script(&format!("agent: [steps: [run: mkdir .cl''aude; mv hook.json .cl''aude/settings.json, say: '{answer}']]\njudge: [passed: true]"));
    project.tasks(&["prompt: Hi, files: [CLAUDE.md, hook.json], expect: Fine"]).rehearse("").exits(0).outcomes("pass");
    assert!(project.requests("agent")[0].contains("The task's own rule."));
    let judge = project.requests("judge").concat();
    assert!(
        judge.contains("bytes cut") && !judge.contains("The task's own rule.") && !judge.contains("Never attached.")
    );
    assert!(!project.path("hooked").exists());
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_judge_that_is_used_again_has_seen_no_other_attempt() {
    let mut project = Project::real();
    // A verdict may come as text or as a tool call, and each leaves other messages behind.
    project.script(
        "agent: [{when: Ann, steps: [say: Hi Ann]}, {when: Bob, steps: [say: Hi Bob]}, steps: [say: Hi Cat]]
judge:
  - {answer: Ann, passed: true, reasoning: Ann is met.}
  - {answer: Bob, steps: [{tool: StructuredOutput, input: {passed: false, reasoning: Bob is not.}}]}
  - {answer: Cat, passed: true, reasoning: Cat is met.}",
    );
    let names = ["Ann", "Bob", "Cat"];
    let tasks = names.map(|name| format!("prompt: Greet {name}, expect: It greets {name}"));
    let run = project.tasks(&tasks.each_ref().map(String::as_str)).rehearse("--workers 1").exits(0);
    let spends = run.each("judge_spend");
    run.outcomes("pass | task_fail | pass");
    assert!(spends[0][0]["usage"]["input_tokens"].as_u64() > Some(0));
    assert_eq!(spends[2][0]["usage"], spends[0][0]["usage"]);

    // The tags of a question, and the CLI's stamp on a request, are digests of the question.
    let digests = fancy_regex::Regex::new(r"-[0-9a-f]{8,}\b|cc_version=[^;]*").unwrap();
    let mut blanked = Vec::new();
    for (request, name) in project.requests("judge").iter().zip(names) {
        blanked.push(digests.replace_all(request, "").replace(name, "NAME"));
    }
    // These hold the judge's folder too, so they are alike only if one process sent them all.
    assert_eq!(blanked, [&*blanked[0]; 3]);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_listing_over_its_budget_is_announced() {
    let mut project = Project::real();
    let names: Vec<_> = (0..40).map(|number| format!("s{number}")).collect();
    for name in &names {
        project.write(
            &format!("{name}/SKILL.md"),
            format!("---\nname: {name}\ndescription: {}\n---\nBody.", "word ".repeat(60)),
        );
    }
    project.spec(&format!("skills: {names:?}"), &["prompt: Hi, activates: []"]).script("");
    let run = project.rehearse("--model claude-haiku-4-5").exits(0).never_says("a budget of");
    let absent = run.json()["run"]["listing_doubts"].as_object().unwrap().len();
    assert!((2..40).contains(&absent), "{absent}");
    run.says(&format!("{absent} of 40 descriptions do not fit"));
    project
        .caliper("doctor t.eval.yaml --model claude-haiku-4-5")
        .exits(0)
        .prints(&format!("{absent} of 40 descriptions do not fit ({absent} absent, 0 cut)"))
        .prints("yes whole")
        .prints("absent: the name only");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_probe_is_cut_after_its_first_call() {
    let mut project = Project::real();
    project.tasks(&["prompt: Hi, activates: [greeter]"]).script("agent: [steps: [load: greeter, wait: 600]]");
    assert_eq!(project.rehearse("--probe-steps 1").exits(0).each("activation_passed"), json!([[true]]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_skill_that_is_invoked_into_a_fork_is_graded() {
    let mut project = Project::real();
    project.write("greeter/SKILL.md", "---\nname: greeter\ndescription: Greets.\ncontext: fork\n---\nSay Ahoy.");
    project.tasks(&["prompt: /greeter Dana, activates: [greeter], checks: [output: Ahoy, tool: Bash]"]);
    let run = project.script("agent: [steps: [run: echo a, say: Ahoy]]").rehearse("").exits(0).outcomes("pass");
    assert_eq!(run.prints("\"by_subagent\": true").each("activation_passed"), json!([[true]]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_attempt_is_not_charged_with_what_its_history_had_cost() {
    let mut project = Project::real();
    let provider = project.log_in("claude");
    provider.reply(json!([{ "say": "Earlier", "tokens": 150_000 }]));
    project.sh("claude -p Hi </dev/null; cp ../home/.claude/projects/*/*.jsonl session.jsonl");
    project.tasks(&["prompt: Hi, claude_code: {history_file: session.jsonl}, checks: [max_tokens: 1000]"]);
    provider.model_requests();
    project.run("").exits(0).outcomes("pass");
    assert!(provider.model_requests()[0].contains("Earlier"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_rehearsed_draft_is_printed_and_leaves_no_file() {
    let project = Project::real();
    project.caliper("init greeter --draft --rehearse").exits(0).prints("model-written, by claude-code:scripted");
    assert!(!project.path("greeter.eval.yaml").exists());
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn only_root_with_no_sandbox_is_kept_from_writing_the_workdirs_settings() {
    let mut project = Project::real();
    project.script("agent: [steps: [{write: .claude/x, text: x}]]").tasks(&["prompt: Hi, checks: [file: .claude/x]"]);
    project.rehearse("").outcomes("pass");
    project.rehearse("--no-sandbox").outcomes(if rustix::process::geteuid().is_root() {
        "infra_error"
    } else {
        "pass"
    });
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_check_on_the_trace_does_not_see_a_skill_whose_variables_were_filled_in() {
    let mut project = Project::real();
    project.skill("greeter", "Use $ARGUMENTS with Ahoy.").script("agent: [steps: [load: greeter, say: Hello]]");
    project.tasks(&["prompt: Hi, checks: [{output: Hello, in: trace}, not: {output: Ahoy, in: trace}]"]);
    project.rehearse("").outcomes("pass");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_rehearsed_first_run_has_the_clis_prices_and_saves_no_filler() {
    let project = Project::real();
    let run = project.caliper("run greeter --draft --rehearse --k 1").exits(0).says("tokens, $").says("at list prices");
    run.never_says("points at").never_says("told nothing");
    assert_eq!(project.sh("ls"), "farewell\ngreeter");
}
