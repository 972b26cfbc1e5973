//! What every backend must do. Each function takes the backend's name.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{PROFILED, SLOW};
use crate::harness::{Project, Server, column, items, repo};

const USAGE: &str = "usage: {input: 100, cached: 40, output: 10}";

/// What `requests` requests of [`USAGE`] come to, as far as `backend` reports them.
fn tokens(backend: &str, requests: u64) -> Value {
    let written = (!PROFILED.contains(&backend)).then_some(0);
    json!((backend != "cline").then(|| json!({
        "input_tokens": 100 * requests, "output_tokens": 10 * requests, "cache_read_tokens": 40 * requests,
        "cache_creation_tokens": written, "total_tokens": 150 * requests,
    })))
}

/// Loading a skill, staying silent, writing a file, judging, and the token counts.
pub fn the_example_runs_in_a_closed_set(backend: &str) {
    let mut project = Project::real();
    for root in [
        ".claude",
        ".codex",
        ".agents",
        ".pi/agent",
        ".hermes",
        ".config/opencode",
        ".gemini",
        ".copilot",
        ".github",
        ".qwen",
        ".cline",
        ".vibe",
    ] {
        for above in ["home", "tmp"] {
            project.skill(&format!("../{above}/{root}/skills/intruder"), "An intruder.");
            project.write(&format!("../{above}/{root}/AGENTS.md"), "An intruder.");
        }
    }
    for rules in [
        "home/.claude/CLAUDE.md",
        "home/.hermes/SOUL.md",
        "tmp/CLAUDE.md",
        "tmp/AGENTS.md",
        "tmp/GEMINI.md",
        "tmp/QWEN.md",
        "home/.copilot/copilot-instructions.md",
    ] {
        project.write(&format!("../{rules}"), "An intruder.");
    }
    project.copy("examples/release-notes").script(USAGE).sh("mv release-notes.eval.yaml t.eval.yaml");
    let run =
        project.rehearse(&format!("--model {backend}")).exits(0).outcomes("pass | pass | not_checked | not_checked");
    assert_eq!(run.each("activated"), json!([[["release-notes"]], [["release-notes"]], [["commit-message"]], [[]]]));
    assert_eq!(run.each("usage"), json!([3, 4, 2, 1].map(|requests| [tokens(backend, requests)])));
    assert_eq!(run.each("output")[3], json!(["1024"]));
    let has_cost = ["claude", "pi", "opencode", "vibe"].contains(&backend);
    assert_eq!(run.each("cost_usd")[0][0].as_f64().map(|cost| cost > 0.0), has_cost.then_some(true));
    assert!(run.json()["run"]["resolved_model"].is_string());
    // Gemini CLI's stream has only what it shows its user, which for a read is nothing.
    assert!(backend == "gemini" || run.each("transcript")[0].to_string().contains("cache the build between jobs"));
    // Mistral Vibe has skills of its own that cannot be turned off.
    assert_eq!(run.both().contains("not declare"), backend == "vibe");

    assert!(!project.read("requests.jsonl").contains("intruder"));
    let first = &project.requests("agent")[0];
    assert!(
        first.contains("commit-message") && !first.contains("never read its code"),
        "a skill is listed, not preloaded"
    );
    let [judge] = &project.requests("judge")[..] else { panic!("there is one judge call") };
    assert!(!judge.contains("commit-message"), "the judge has no skills");
    assert!(backend != "claude" || (first.contains("cache_control") && !judge.contains("cache_control")));
    let shells = ["\"Bash\"", "\"bash\"", "exec_command(args", "\"terminal\"", "run_shell_command", "run_commands"];
    let has_shell = |request: &str| shells.iter().any(|shell| request.contains(shell));
    // These two cannot be started without tools. `profiles` tests that a judge may not use them.
    assert!(has_shell(first) && has_shell(judge) == ["cline", "vibe"].contains(&backend), "only the agent has a shell");
}

pub fn the_decay_example_is_one_growing_conversation(backend: &str) {
    let mut project = Project::real();
    project.copy("examples/decay").script(USAGE);
    let decay = format!(
        "decay money-sums -p 'Add up 12.50 and 3.99 euros.' --rehearse --script script.yaml -f json -m {backend}"
    );
    // Each backend is a judge in the example above, and the slow ones take ten seconds a verdict.
    let judge = if SLOW.contains(&backend) { "claude" } else { backend };
    // A turn works the same whatever its number, so one backend holds all ten.
    let (flags, rates, escapes, requests, follow_up) = match backend {
        "claude" => (
            "",
            json!([1.0, 1.0, 1.0, 0.0]),
            json!([0, 0, 0, 1]),
            &[3, 1, 1, 1, 1, 2, 1, 2, 1, 2][..],
            "What is my change",
        ),
        _ => ("--probes 1,3", json!([1.0, 0.0]), json!([0, 0]), &[3, 1, 1][..], "Split a bill"),
    };
    let run = project.caliper(&format!("{decay} --judge-model {judge} {flags}")).exits(0).json();
    assert_eq!([column(&run["curve"], "pass_rate"), column(&run["curve"], "escape_hatches")], [rates, escapes]);
    assert_eq!(
        column(&run["conversations"][0]["turns"], "usage"),
        Value::from_iter(requests.iter().map(|&requests| tokens(backend, requests)))
    );

    let last = project.requests("agent").pop().unwrap();
    for earlier in ["Add up 12.50", "23.74 euros", "sourdough", follow_up] {
        assert!(last.contains(earlier), "the last turn lacks `{earlier}`");
    }
    assert!(!last.contains("USD budget"));
    let graders = project.requests("judge");
    let sees_skill: Vec<_> = graders.iter().map(|request| request.contains("Never do sums of money")).collect();
    assert_eq!(sees_skill.len(), 1 + items(&run["curve"]).len());
    assert!(sees_skill[0] && !sees_skill[1..].contains(&true), "only the planner sees the skill");
}

pub fn odd_prompts_arrive_whole(backend: &str) {
    let mut project = Project::real();
    let long = format!("@absent {} end", "wörd ".repeat(30_000));
    let prompts = ["--version is \"quoted\"", &long];
    let tasks = prompts.map(|prompt| format!("prompt: {}, checks: [output: ok]", json!(prompt)));
    project
        .spec("", &[&tasks[0], &tasks[1]])
        .script("")
        .rehearse(&format!("--model {backend}"))
        .exits(0)
        .outcomes("pass | pass");
    let requests = project.requests("agent").concat();
    for prompt in prompts {
        assert!(requests.contains(json!(prompt).to_string().trim_matches('"')), "{prompt:.20} was changed");
    }
}

/// A refused key is in `logins`.
pub fn provider_errors_are_told_apart(backend: &str) {
    let quota = "fail: 429, type: insufficient_quota, message: 'Quota exceeded. Check your plan', retry_after: 1";
    let model = "fail: 404, type: model_not_found, message: The model does not exist";
    // The agents with a profile drop the provider's code for an error, and Cline also drops its status.
    let cases = match backend {
        "cline" => &[("fail: 401, message: Incorrect API key", "not logged in")][..],
        "qwen" | "vibe" => &[(model, "does not know the model")],
        _ => &[(quota, "out of quota"), (model, "does not know the model")],
    };
    for (failure, reason) in cases {
        let mut project = Project::real();
        project
            .env("CLAUDE_CODE_MAX_RETRIES", "0")
            .spec("", &["prompt: Hi, assert: pass"])
            .script(&format!("agent: [steps: [{{{failure}}}]]"));
        project.rehearse(&format!("--model {backend} --k 3 --workers 1")).exits(2).says(reason).outcomes("infra_error");
    }
}

pub fn a_throttle_is_retried(backend: &str) {
    let mut project = Project::real();
    project.spec("", &["prompt: Hi, checks: [output: '429']"]);
    let throttle = "{fail: 429, retry_after: 1, message: Rate limited}";
    project.script(&format!("agent: [{{tries: [1], steps: [{throttle}]}}, steps: [say: A 429 is a usage limit.]]"));
    assert_eq!(project.rehearse(&format!("--model {backend}")).exits(0).outcomes("pass").each("retries"), json!([[1]]));
}

pub fn a_timeout_leaves_no_survivor(backend: &str) {
    let mut project = Project::real();
    let started = project.path("../bin/started").display().to_string();
    project.write("../bin/daemon.py", format!("import os, time\nif os.fork(): exit()\nos.setsid()\nopen('{started}', 'w')\nos.closerange(0, 3)\ntime.sleep(600)"));
    let daemon = project.path("../bin/daemon.py").display().to_string();
    project.script(&format!("agent: [steps: [run: python3 {daemon}, run: (sleep 50), run: (sleep 50)]]"));
    // How long a CLI takes to reach its first command depends on the machine's load.
    for seconds in [if SLOW.contains(&backend) { 30 } else { 10 }, 60] {
        let run = project
            .spec("", &["prompt: Hi, activates: []"])
            .rehearse(&format!("--model {backend} --timeout {seconds}"));
        let run = run.outcomes("timeout");
        if project.path("../bin/started").exists() {
            assert_eq!(run.exits(0).each("timeout_kind"), json!([["agent"]]));
            break;
        }
    }
    assert!(project.path("../bin/started").exists() && !project.is_busy());
}

const WITHOUT_SSE: [&str; 3] = ["codex", "pi", "hermes"];

pub fn mcp_servers_work_over_each_transport(backend: &str) {
    let mut project = Project::real();
    let python = repo("target/tools/bin/mcp").canonicalize().unwrap().with_file_name("python");
    let script = repo("tests/fixtures/notes_server.py");
    let mut servers = json!({
        "stdio-notes": { "command": python, "args": [script, "stdio"], "env": { "TOKEN": "${SECRET}" } },
    });
    let mut running = Vec::new();
    for (kind, path) in [("http", "mcp"), ("sse", "sse")] {
        if kind == "http" || !WITHOUT_SSE.contains(&backend) {
            let remote = running.push_mut(Server(project.command(&python).arg(&script).arg(kind).spawn().unwrap()));
            let port = BufReader::new(remote.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let url = format!("http://127.0.0.1:{port}/{path}");
            servers[kind] = json!({ "type": kind, "url": url, "headers": { "x-token": "${SECRET}" } });
        }
    }
    let names: Vec<&String> = servers.as_object().unwrap().keys().collect();
    let each = |entry: fn(&str) -> Value| names.iter().map(|name| entry(name)).collect::<Value>();
    let checks = each(|name| json!({ "tool": format!("{name}/get-note") }));
    let steps = each(|name| json!({ "mcp": format!("{name}/get-note"), "input": { "topic": name } }));
    project.spec(&format!("mcp: {servers}"), &[&format!("prompt: Hi, checks: {checks}")]);
    project.script(&format!("agent: [steps: {steps}]"));
    project.rehearse(&format!("--model {backend}")).exits(2).says("needs ${SECRET}");
    let run = project.env("SECRET", "pa$$word-123").rehearse(&format!("--model {backend}")).exits(0).outcomes("pass");
    // Copilot CLI hides the value by itself.
    let hidden = if backend == "copilot" { "******" } else { "[redacted]" };
    names.iter().fold(run, |run, name| run.prints(&format!("{name} is opened by {hidden}, which is True")));
    assert!(!project.saved().contains("word-123"));
}

pub fn a_dead_mcp_server_stops_the_run(backend: &str) {
    let mut project = Project::real();
    project.spec("mcp: {dead: {command: 'false'}}", &["prompt: Hi, assert: pass"]).script("");
    let run = project.rehearse(&format!("--model {backend} --k 2 --workers 1")).exits(2);
    run.says("the MCP server `dead` did not start").outcomes("infra_error");
    if WITHOUT_SSE.contains(&backend) {
        project.spec("mcp: {old: {type: sse, url: 'http://127.0.0.1:1'}}", &["prompt: Hi, assert: pass"]);
        project.rehearse(&format!("--model {backend}")).exits(2).says("cannot reach the MCP server `old` over sse");
    }
}

pub fn history_is_planted_or_refused(backend: &str) {
    let mut project = Project::real();
    project.write(
        "past.yaml",
        "- user: /greeter Dana\n- {assistant: It is sunny., shell: [{run: cat weather, output: 21 degrees}]}",
    );
    let run = project
        .tasks(&["prompt: And now?, history: past.yaml, activates: []"])
        .script("")
        .rehearse(&format!("--model {backend}"));
    if !["claude", "codex", "pi"].contains(&backend) {
        run.exits(2).says("cannot resume planted turns");
        return;
    }
    assert_eq!(run.exits(0).never_says("\"content\": \"It is sunny").each("activation_passed"), json!([[true]]));
    let request = &project.requests("agent")[0];
    let places = ["Open with the word Ahoy", "cat weather", "21 degrees", "It is sunny.", "And now?"]
        .map(|part| request.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{places:?}");
}

pub fn a_skill_is_invoked_in_the_agents_own_syntax_or_refused(backend: &str) {
    let mut project = Project::real();
    let decay =
        format!("decay greeter -p Dana --turns 1 --invoke slash --rehearse --script script.yaml -f json -m {backend}");
    if ["codex", "hermes", "gemini", "copilot", "qwen"].contains(&backend) {
        project
            .script("")
            .caliper(&format!("decay greeter -p Dana --max-cost 1 --rehearse -m {backend}"))
            .exits(2)
            .says("use --max-tokens");
    }
    let run = project.script("").caliper(&decay);
    if !["claude", "codex", "pi", "qwen", "vibe"].contains(&backend) {
        run.exits(2).says("no syntax for invoking");
        return;
    }
    assert_eq!(run.err.contains("the default --max-cost is not in force"), ["codex", "qwen"].contains(&backend));
    assert_eq!(run.exits(0).json()["conversations"][0]["turns"][0]["skill_loaded"], true);
    assert!(project.requests("agent")[0].contains("Open with the word Ahoy"));
}

pub fn doctor_shows_what_the_model_sees(backend: &str) {
    let mut project = Project::real();
    project.write("colon/SKILL.md", "---\nname: colon\ndescription: Use when: asked\n---\nBody.");
    project.write(
        "long/SKILL.md",
        format!("---\nname: long\ndescription: {}\n---\nBody.", "Says <a> & \"b\". ".repeat(10)),
    );
    let doctor = project
        .spec("skills: [colon, long]", &["prompt: Hi, activates: []"])
        .caliper(&format!("doctor t.eval.yaml -m {backend} -f json"));
    let needs_valid_yaml = ["pi", "copilot", "cline", "vibe"].contains(&backend);
    let agent = &doctor.exits(if needs_valid_yaml { 3 } else { 0 }).json()["agents"][0];
    assert_eq!([&agent["is_tested_version"], &agent["logged_in"]], [true, false]);
    assert_eq!(items(&agent["undeclared"]).len(), if backend == "vibe" { 4 } else { 0 });
    let descriptions = match backend {
        "codex" | "cline" => ["absent", "absent"],
        "pi" | "copilot" | "vibe" => ["absent", "whole"],
        "hermes" => ["whole", "cut"],
        _ => ["whole", "whole"],
    };
    assert_eq!(column(&agent["skills"], "description"), json!(descriptions));
    assert!(items(&agent["skills"]).iter().all(|skill| (skill["tokens"] != 0) == skill["listed"]));
    if needs_valid_yaml {
        let run = project.script("").rehearse(&format!("--model {backend}")).exits(2);
        run.says(&format!("{backend} did not pick up the skill `colon`"));
    }
}

pub fn two_attempts_look_alike_and_a_probe_ends_at_its_load(backend: &str) {
    let mut project = Project::real();
    let look = "env | grep -v -e ^PATH= -e CACHE; ls -A ~; git config user.email; echo has-looked";
    project.script(&format!("agent: [steps: [run: '{look}', load: greeter, wait: 1, run: echo later]]"));
    project.tasks(&["prompt: Hi, activates: {must: [greeter]}"]);
    let run = project.rehearse(&format!("-m {backend} --k 2")).exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true, true]]));
    let is_counted = |usage: &Value| usage["total_tokens"].as_u64() > Some(0);
    assert_eq!(items(&run.each("usage")[0]).iter().all(is_counted), backend != "cline");
    let transcripts = run.each("transcript").to_string();
    assert_eq!(transcripts.contains("echo later"), backend == "hermes", "{transcripts}");
    if cfg!(target_os = "macos") {
        return;
    }
    // The tests keep the CLIs and the project in folders of that name.
    let without_paths = |text: &str| text.replace(env!("CARGO_MANIFEST_DIR"), "").replace("caliper-test-", "");
    assert!(transcripts.contains("HOME=/workspace") && !without_paths(&transcripts).to_lowercase().contains("caliper"));
    let mut firsts = project.requests("agent");
    firsts.retain(|request| !request.contains("has-looked") && request.contains("greeter"));
    assert!(firsts.len() == 2 && !without_paths(&firsts[0]).to_lowercase().contains("caliper"), "{firsts:?}");
    if backend == "claude" {
        // The metadata has the session's id, and is no part of the prompt.
        let [one, other] = [0, 1].map(|index| {
            let mut request: serde_json::Value = serde_json::from_str(&firsts[index]).unwrap();
            request["metadata"].take();
            request
        });
        assert_eq!(one, other);
    }
}
