//! A marketplace's plugin gives the model the same under caliper as after `claude plugin install`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{CALIPER, Project};

/// Each part of a plugin shows in the first request as a word that starts with `mark_`.
fn marks(request: &str) -> BTreeSet<String> {
    let word = |rest: &str| rest.chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect();
    request.split("mark_").skip(1).map(word).collect()
}

fn hooks(event: &str, mark: &str) -> Value {
    json!({ event: [{ "hooks": [{ "type": "command", "command": format!("echo mark_{mark}") }] }] })
}

fn server(name: &str, tools: &str) -> Value {
    json!({ name: { "command": CALIPER, "args": ["__mock", format!("${{CLAUDE_PLUGIN_ROOT}}/{tools}.json")] } })
}

/// The marks after a real install, and what caliper makes of the same marketplace.
fn both_ways(mut entry: Value, own: Option<Value>) -> (BTreeSet<String>, Result<BTreeSet<String>, String>) {
    let mut project = Project::real();
    let provider = project.log_in("claude");
    project.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    for (file, name) in [
        ("p/skills/usual/SKILL.md", "usual_skill"),
        ("p/own/a/SKILL.md", "own_skill"),
        ("p/extra/b/SKILL.md", "entry_skill"),
        ("p/commands/c.md", "usual_command"),
        ("p/more/d.md", "entry_command"),
        ("p/agents/e.md", "usual_agent"),
        ("p/f.md", "entry_agent"),
        ("lib/skills/g/SKILL.md", "dependency"),
    ] {
        let text = format!("---\nname: {}\ndescription: Use for mark_{name}.\n---\nDo it.", name.replace('_', "-"));
        project.write(&format!("m/{file}"), text);
    }
    for name in ["usual_server", "entry_server", "default_server"] {
        let mock = json!({ "result": "", "description": "", "is_error": false, "expect": {}, "files": {} });
        project.write(&format!("m/p/{name}.json"), json!({ format!("mark_{name}"): mock }).to_string());
    }
    project.write("m/p/hooks/hooks.json", json!({ "hooks": hooks("SessionStart", "usual_hook") }).to_string());
    project.write("m/p/listed.json", json!({ "hooks": hooks("SessionStart", "listed_hook") }).to_string());
    project.write("m/p/.mcp.json", json!({ "mcpServers": server("usual", "usual_server") }).to_string());
    if let Some(mut own) = own {
        own["name"] = json!("p");
        project.write("m/p/.claude-plugin/plugin.json", own.to_string());
    }
    (entry["name"], entry["source"]) = (json!("p"), json!("./p"));
    let marketplace =
        json!({ "name": "m", "owner": { "name": "o" }, "plugins": [entry, { "name": "lib", "source": "./lib" }] });
    project.write("m/.claude-plugin/marketplace.json", marketplace.to_string());

    let run = project.spec("plugins: [{path: m, name: p}]", &["prompt: Hi, activates: []"]).run("");
    let ours = if run.code == Some(0) { Ok(marks(&provider.model_requests()[0])) } else { Err(run.both()) };
    project.sh("claude plugin marketplace add ./m; claude plugin install p@m; claude -p Hi </dev/null");
    (marks(&provider.model_requests().concat()), ours)
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_entry_adds_to_a_plugins_own_manifest() {
    let entry = json!({
        "skills": ["./extra"], "commands": ["./more"], "agents": ["./f.md"], "hooks": hooks("SessionStart", "entry_hook"),
        "mcpServers": server("entry", "entry_server"), "dependencies": ["lib@m"],
    });
    let option = json!({ "type": "string", "title": "Tools", "description": "Which", "default": "default_server" });
    let own = json!({
        "skills": ["./own"], "hooks": hooks("UserPromptSubmit", "own_hook"),
        "userConfig": { "tools": option }, "mcpServers": server("own", "${user_config.tools}"),
    });
    let (installed, ours) = both_ways(entry, Some(own));
    let wanted = "default_server dependency entry_agent entry_command entry_hook entry_skill own_hook own_skill \
        usual_agent usual_command usual_server usual_skill";
    assert_eq!(installed, wanted.split(' ').map(str::to_owned).collect());
    assert_eq!(ours, Ok(installed));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_entry_stands_for_a_manifest_but_names_no_file_of_hooks() {
    let entry = json!({
        "strict": false, "commands": "./more", "hooks": "./listed.json", "mcpServers": server("entry", "entry_server"),
    });
    let (installed, ours) = both_ways(entry, None);
    assert!(installed.contains("entry_server") && !installed.contains("listed_hook"), "{installed:?}");
    assert_eq!(ours, Ok(installed));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_plugin_that_is_defined_twice_is_refused() {
    let (installed, ours) = both_ways(json!({ "strict": false, "skills": ["./extra"] }), Some(json!({})));
    assert_eq!(installed, BTreeSet::new());
    assert!(ours.unwrap_err().contains("Claude Code would load nothing of the plugin `p`"));
}
