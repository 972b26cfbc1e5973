//! Claude Code plugins, on the real CLIs.

use serde_json::{Value, json};

use crate::harness::{Project, column, each, repo};

const GREETER: &str = "---\nname: greeter\ndescription: Use as a greeter.\n---\n\n\
    Run ${CLAUDE_PLUGIN_ROOT}/scripts/word.sh and open with the word that it prints.\nThen give the name.\n";

/// With the plugin `pack`, which has one of each part, and a spec of its own among its files.
fn with_plugin() -> Project {
    let mut project = Project::real();
    let hook = json!({"type": "command", "command": "echo The tide is high at ${CLAUDE_PLUGIN_ROOT}"});
    let server =
        json!({"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"], "env": {"A": "${UNSET:-b}"}});
    project
        .write("pack/.claude-plugin/plugin.json", "\u{feff}{\"name\": \"pack\", \"skills\": \"./more/tides\"}\r\n")
        .write("pack/skills/greet/SKILL.md", GREETER)
        .write("pack/skills/greet/evals/gold.txt", "gold")
        .write("pack/more/tides/SKILL.md", "---\ndescription: Use for tides.\n---\nGive the time of high water.\n")
        .write("pack/commands/hail.md", "Hail the ship that is named, loudly and at some length.\n")
        .write("pack/agents/lookout.md", "---\nname: lookout\ndescription: Keeps watch.\n---\nWatch.\n")
        .write("pack/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string())
        .write("pack/.mcp.json", format!("\u{feff}{}", json!({"mcpServers": {"stock": server}})))
        .write("pack/server.py", std::fs::read(repo("examples/mcp-tool/stock_server.py")).unwrap())
        .write("pack/evals/answers.txt", "gold")
        .write("pack/own.eval.yaml", "tasks: [{name: a, prompt: b, expect: gold}]")
        .executable("pack/scripts/word.sh", "echo Ahoy");
    project
}

fn outputs(run: &Value) -> String {
    each(run, "transcript").to_string()
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_code_loads_a_whole_plugin_from_a_copy_without_the_answer_key() {
    let mut project = with_plugin();
    project
        .spec(
            "plugins: [pack]",
            &[
                "prompt: Full, activates: [greeter], checks: [tool: mcp__stock__count, tool: mcp__plugin_pack_stock__count]",
                "prompt: Bare, activates: ['pack:greeter', tides]",
                "prompt: /pack:greet Ada, activates: ['pack:greet']",
                "prompt: Command, activates: ['pack:hail']",
            ],
        )
        .script(
            "agent:
  - {when: Full, steps: [load: 'pack:greet', {mcp: stock/count, input: {item: rope}}, run: cd ~/.plugins/pack; find . -type f]}
  - {when: Bare, steps: [load: greeter, load: 'pack:tides']}
  - {when: Command, steps: [load: 'pack:hail']}",
        );
    let run = project.rehearse("").exits(0).never_says("does not declare").never_says("stays as typed");
    let run = run.outcomes("pass | not_checked | not_checked | not_checked").json();
    assert_eq!(each(&run, "activated"), json!([[["greeter"]], [["greeter", "tides"]], [["greeter"]], [["pack:hail"]]]));
    assert_eq!(each(&run, "activation_passed"), json!([[true], [true], [true], [true]]));
    let (listed, requests) = (outputs(&run), project.requests("agent").concat());
    assert!(listed.contains("./scripts/word.sh") && listed.contains("./skills/greet/SKILL.md"), "{listed}");
    assert!(!listed.contains("evals/") && !listed.contains("own.eval"), "{listed}");
    for part in ["The tide is high at /", "/.plugins/pack/scripts/word.sh", "pack:lookout"] {
        assert!(requests.contains(part), "{part}");
    }
    assert!(!requests.contains("${CLAUDE_PLUGIN_ROOT}"));
    assert_eq!(column(&run["plugin_snapshots"], "name"), json!(["plugin:pack"]));

    let seen = project.caliper("doctor pack -m claude-code -f json").exits(0).json();
    assert_eq!(column(&seen["agents"][0]["skills"], "description"), json!(["whole", "whole"]));
    assert_eq!(seen["agents"][0]["undeclared"], json!([]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_plugin_or_one_part_of_it_can_be_left_out() {
    let mut project = with_plugin();
    project.spec("plugins: [pack]", &["prompt: Hi, checks: [output: ok]"]).script("");
    let offered = |flags: &str| {
        std::fs::write(project.path("requests.jsonl"), "").unwrap();
        let ablated = project.rehearse(flags).exits(0).json()["run"]["ablated"].clone();
        let request = project.requests("agent").concat();
        let parts = ["pack:greet", "pack:tides", "The tide is high", "mcp__plugin_pack_stock__count"];
        (ablated, parts.map(|part| request.contains(part)))
    };
    assert_eq!(offered("--ablate pack"), (json!(["plugin:pack"]), [false; 4]));
    assert_eq!(offered("--ablate pack:tides"), (json!(["tides"]), [true, false, true, true]));
    assert_eq!(offered("--ablate mcp:stock"), (json!(["mcp:plugin:pack:stock"]), [true, true, true, false]));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_plugin_that_did_not_load_stops_the_run() {
    let mut project = with_plugin();
    project.spec("plugins: [pack]", &["prompt: Hi, checks: [output: ok]"]).script("");
    project.write("pack/hooks/hooks.json", r#"{"hooks": 3}"#);
    project
        .rehearse("--k 9 --workers 1")
        .exits(2)
        .says("did not load the plugin `pack`: Failed to load plugin: hooks")
        .never_says("another provider");
    assert!(project.saved().matches("infra_error").count() < 9 && !project.saved().contains("task_fail"));
    project.write("pack/hooks/hooks.json", r#"{"hooks": {}}"#);
    project.write("pack/.claude-plugin/plugin.json", r#"{"name": "pack", "author": "me"}"#);
    project.rehearse("").exits(0).says("claude-code says of the plugin `pack`: \"author\" in plugin.json is malformed");
}

pub fn a_plugins_skill_and_server_work_beside_a_mock(backend: &str) {
    let mut project = with_plugin();
    let checks = "[tool: mcp__plugin_pack_stock__count, {output: 'At Dover', in: mock_calls}]";
    project
        .spec(
            "plugins: [pack]\nmocks: {port-tides: {look-up: 'At {{input.port}}: noon'}}",
            &[&format!("prompt: Hi, activates: [greeter], checks: {checks}")],
        )
        .script(
            "agent: [steps: [load: 'pack:greeter', {mcp: stock/count, input: {item: rope}}, \
             {mcp: port-tides/look-up, input: {port: Dover}}]]",
        );
    let run = project.rehearse(&format!("-m {backend}")).exits(0).outcomes("pass").json();
    assert_eq!(each(&run, "activation_passed"), json!([[true]]));
    let requests = project.requests("agent").concat();
    assert!(requests.contains("/.plugins/pack/scripts/word.sh") && requests.contains("At Dover: noon"));

    let lacks = "of `pack` it lacks hooks, 1 command, 1 agent";
    assert_eq!(run["warnings"].to_string().contains(lacks), backend != "claude");
    if backend != "claude" {
        project.spec("plugins: [pack]", &["prompt: /pack:hail, checks: [output: ok]"]);
        project.rehearse(&format!("-m {backend}")).exits(2).says("loads no commands");
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_skill_is_tuned_inside_its_plugin() {
    let mut project = with_plugin();
    let prompts = (0..8).map(|number| match number % 2 {
        0 => format!("prompt: Welcome guest {number}, activates: [greeter]"),
        _ => format!("prompt: Add {number} and 2, activates: []"),
    });
    let prompts: Vec<_> = prompts.collect();
    project
        .spec("plugins: [pack]", &prompts.iter().map(String::as_str).collect::<Vec<_>>())
        .script("agent: [{when: Welcome, description: {'pack:greeter': guests}, steps: [load: 'pack:greet']}]");
    let tune = "tune t.eval.yaml --rehearse --script script.yaml --candidate 'Use for guests.'";
    project.caliper(tune).exits(1).says("the plugin `pack` has several skills").says("--skill NAME");
    project
        .caliper(&format!("{tune} --skill pack:greeter --k 8"))
        .exits(0)
        .prints("Use for guests.")
        .prints("Use candidate 1");
    assert!(project.requests("agent").concat().contains("pack:greet (pack:greeter): Use for guests."));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_body_is_not_blamed_for_a_hook_that_failed() {
    let mut project = with_plugin();
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "exit 7"}]}]}});
    project.write("pack/hooks/hooks.json", hooks.to_string());
    project.spec("plugins: [pack]", &["prompt: Hi, checks: [output: Ahoy]"]).script("agent: [steps: [load: greeter]]");
    project.rehearse("").exits(0).says("a SessionStart hook exited 7");
    project.caliper("report t.rehearsal").prints("failed with greeter loaded, but a SessionStart hook failed");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_hook_that_exits_2_at_the_start_of_a_session_is_reported() {
    let mut project = with_plugin();
    let hook = json!({"type": "command", "command": "python3 absent.py"});
    project.write("pack/hooks/hooks.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    project.spec("plugins: [pack]", &["prompt: Hi, activates: []"]).script("");
    project.rehearse("").exits(0).says("a SessionStart hook exited 2");
}
