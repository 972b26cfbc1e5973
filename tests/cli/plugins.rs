//! Plugins and marketplaces, with the stand-in agent.

use serde_json::json;

use crate::git::COMMIT;
use crate::harness::{Project, column};

/// Answers with what the plugin's script prints.
const RUNS_THE_SCRIPT: &str = "prompt: 'load pack:hail; say $(cat ~/.plugins/pack/word)', checks: [output: Ahoy]";

fn with_plugin() -> Project {
    let mut project = Project::new();
    project
        .write("pack/.claude-plugin/plugin.json", r#"{"name": "pack"}"#)
        .skill("pack/skills/hail", "Open with the word that is in ${CLAUDE_PLUGIN_ROOT}/word, then the name.")
        .skill("pack/skills/tides", "Give the time of high water at the port that is named.")
        .write("pack/word", "Ahoy")
        .spec("plugins: [pack]", &[RUNS_THE_SCRIPT]);
    project
}

#[test]
fn the_control_lacks_the_plugin_or_the_skill_that_is_under_test() {
    let mut project = with_plugin();
    let arms = |project: &Project| {
        let experiment = project.run("--control").exits(0).json();
        let control = experiment["runs"][1]["path"].as_str().unwrap().replace("[ROOT]", "..");
        let control = project.caliper(&format!("report {control} -f json")).json();
        assert_eq!(experiment["comparisons"][0]["warnings"], json!([]));
        json!([control["run"]["ablated"], column(&control["skill_snapshots"], "name")])
    };
    assert_eq!(arms(&project), json!([["plugin:pack"], []]));
    project.spec("plugins: [pack]\nunder_test: pack:hail", &[RUNS_THE_SCRIPT]);
    assert_eq!(arms(&project), json!([["hail"], ["tides"]]));
    project.run("--ablate pack --control").exits(1).says("--ablate leaves out `hail`");
    project
        .skill("pack/skills/pack", "Carry the bags.")
        .run("--ablate pack")
        .exits(1)
        .says("skill:pack or plugin:pack");
}

#[test]
fn an_edit_anywhere_in_the_plugin_ends_reuse_and_is_named() {
    let mut project = with_plugin();
    project.run("").outcomes("pass");
    project.write("pack/evals/notes.md", "No part of the plugin.").run("--reuse").outcomes("pass");
    assert_eq!(project.calls(), (1, 0));
    project.write("pack/word", "Hello").run("--reuse").outcomes("task_fail");
    let drift = project.caliper("compare t@previous t@latest -f json").exits(0).json()["skill_drift"].clone();
    assert_eq!(column(&drift, "name"), json!(["plugin:pack"]));
}

#[test]
fn against_takes_the_whole_plugin_from_a_ref_or_a_folder() {
    let mut project = with_plugin();
    project.write("pack/word", "Hello").write(".gitignore", "built\n").write("pack/built", "");
    project.sh(&format!("git init -q .; {COMMIT}; cp -R pack ../old"));
    let task = RUNS_THE_SCRIPT.replace("say ", "test -f ~/.plugins/pack/built && say ");
    project
        .write("pack/word", "Ahoy")
        .spec("plugins: [pack]\nunder_test: hail", &[&task, &task.replace("Ahoy", "Hello")]);
    for version in ["HEAD", "../old"] {
        let runs = project.run(&format!("--against {version}")).exits(0).json()["runs"].clone();
        let scores = |run: usize| column(&runs[run]["aggregate"]["per_task"], "score");
        assert_eq!([scores(0), scores(1)], [json!([1.0, 0.0]), json!([0.0, 1.0])], "{version}");
    }
    project.run("--against ../old/skills/hail").exits(0);
    project.run("--against pack").exits(1).says("that path holds the plugin itself");
    project.run("--changed HEAD").exits(0).says("1 of 1 spec changed");
}

#[test]
fn a_plugin_comes_from_git_too() {
    let mut project = with_plugin();
    project.sh(&format!("cd pack; git init -q .; {COMMIT}; git tag v1; printf Hello >word; {COMMIT}"));
    project.spec("plugins: [{repo: ./pack, ref: v1}]", &[RUNS_THE_SCRIPT]);
    project.run("").exits(0).outcomes("pass");
    project.spec("plugins: [{repo: ./pack}]", &[RUNS_THE_SCRIPT]);
    let runs = project.run("--against v1").exits(0).json()["runs"].clone();
    assert_eq!(column(&column(&runs, "aggregate"), "avg_score"), json!([0.0, 1.0]));
}

#[test]
fn a_marketplace_stands_for_its_plugins() {
    let mut project = with_plugin();
    let entries = json!([
        {"name": "pack", "source": "./pack"},
        {"name": "docs", "source": "./", "strict": false, "skills": ["./skills/hail"]},
        {"name": "far", "source": {"source": "github", "repo": "a/b"}},
    ]);
    project.write(".claude-plugin/marketplace.json", json!({"name": "m", "plugins": entries}).to_string());
    project.skill("skills/hail", "Greet in writing.").skill("skills/other", "Belongs to no plugin.");
    project.spec("plugins: [.]", &["prompt: 'load docs:hail', activates: ['docs:hail']"]);
    let run = project.run("").exits(0).says("somewhere else, so they are left out: far").never_says("does not declare");
    assert_eq!(column(&run.json()["skill_snapshots"], "name"), json!(["pack:hail", "tides", "docs:hail"]));
    assert_eq!(run.each("activated"), json!([[["docs:hail"]]]));

    project.spec("plugins: [{path: ., name: docs}]", &["prompt: load hail, activates: [hail]"]);
    assert_eq!(project.run("").exits(0).each("activation_passed"), json!([[true]]));
    project.spec("plugins: [{path: ., name: doc}]", &[RUNS_THE_SCRIPT]).run("").exits(1).says("did you mean `docs`");
    project.spec("plugins: [{path: ., name: far}]", &[RUNS_THE_SCRIPT]).run("").exits(1).says("its own repository");
}

#[test]
fn a_skill_that_needs_its_plugin_runs_in_it_or_is_warned_of() {
    let mut project = with_plugin();
    let evals = |prompt: &str| json!([{"prompt": prompt, "expected_output": "Fine."}]).to_string();
    project.write("pack/skills/hail/evals/evals.json", evals("say good"));
    project.write("pack/skills/tides/evals/evals.json", evals("say good"));
    let plugins = |path: &str| {
        let run = project.caliper(&format!("run {path} --k 1 -f json")).exits(0).never_says("stays as typed").json();
        run["plugin_snapshots"][0]["name"].clone()
    };
    assert_eq!([plugins("pack/skills/hail"), plugins("pack/skills/tides")], [json!("plugin:pack"), json!(null)]);
    project.caliper("run pack --k 1").exits(0);
    assert_eq!(project.caliper("report tides -f json").json()["plugin_snapshots"][0]["name"], "plugin:pack");

    project.spec("skills: [pack/skills/hail]", &["prompt: say a, checks: [output: a]"]);
    project.run("").exits(0).says("${CLAUDE_PLUGIN_ROOT} stays as typed").says("list pack under `plugins:`");
}

#[test]
fn an_eval_file_at_the_top_of_a_plugin_tests_the_skill_that_it_names_or_else_the_plugin() {
    let mut project = with_plugin();
    let entry = json!({"prompt": "load pack:hail; load pack:tides; say good", "expected_output": "Fine."});
    project.skill("pack/for-the-web/tides", "Give the tides, with no shell.");
    project.write("pack/evals/evals.json", json!({"skill_name": "tides", "evals": [entry]}).to_string());
    project.caliper("import pack/evals/evals.json -o -").exits(0).prints("./pack/skills/tides/SKILL.md");

    project.write("pack/evals/evals.json", json!([entry]).to_string());
    let run = project.caliper("run pack --k 1 -f json").exits(0).outcomes("pass");
    assert_eq!(run.each("activated"), json!([[["hail", "tides"]]]));
    project.caliper("run pack --k 1 --control").exits(0).prints("without the plugin pack");
    project.caliper("report pack/evals/evals.json").exits(0).prints("pack-evals");

    let probe = json!({"query": "Hi", "should_trigger": true});
    for entries in [json!([probe]), json!([entry, probe])] {
        project.write("pack/evals/evals.json", entries.to_string());
        project.caliper("validate pack/evals/evals.json").exits(1).says("--skill PATH");
    }
}

#[test]
fn a_plugin_that_cannot_load_is_refused_before_any_attempt() {
    let mut project = with_plugin();
    for (file, contents, cause) in [
        (".claude-plugin/plugin.json", r#"{"name": "pack",}"#, "plugin.json is not a JSON object"),
        (".claude-plugin/plugin.json", r#"{"name": "../x"}"#, "a plugin cannot be called \"../x\""),
        (".claude-plugin/plugin.json", r#"{"name": "pack", "skills": "../greeter"}"#, "stay inside the plugin"),
        (".claude-plugin/plugin.json", r#"{"name": "pack", "skills": "./word"}"#, "has no such folder"),
        ("hooks/hooks.json", "[", "hooks.json is not a JSON object"),
        (".mcp.json", r#"{"s": {"command": "${user_config.path}"}}"#, "cannot ask a user"),
    ] {
        project.write(&format!("pack/{file}"), contents).run("").exits(1).says(cause);
        project.sh(&format!("rm pack/{file}"));
    }
    project.write("bare/commands/a.md", "A.").spec("plugins: [bare]", &[RUNS_THE_SCRIPT]);
    project.run("-m codex").exits(2).says("codex would get nothing of `bare`");
    project.spec("plugins: [../bin]", &[RUNS_THE_SCRIPT]).run("").exits(1).says("is no plugin");
    project.spec("plugins: [pack]\nskills: [pack/skills/tides]", &[RUNS_THE_SCRIPT]).run("").exits(1).says("twice");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn init_writes_a_spec_that_runs_the_plugin() {
    let project = with_plugin();
    project.caliper("init pack").exits(0);
    project.caliper("init pack/skills/hail").exits(0);
    assert!(project.read("hail.eval.yaml").contains("plugins:\n  - ./pack\nunder_test: hail\n"));
    let run = project.caliper("run pack --k 1 -f json").never_says("no spec tests").json();
    assert_eq!(
        column(&run["task_results"], "task_name"),
        json!(["hail does its job", "tides does its job", "Stays out of other work"])
    );
    project.caliper("validate hail.eval.yaml").exits(0);
}

#[test]
fn validate_checks_a_plugin_with_no_spec() {
    let mut project = with_plugin();
    project.write("pack/skills/plain/SKILL.md", "---\ndescription: Has no name.\n---\nRead [the word](../../word).\n");
    for path in ["pack", "pack/.claude-plugin/plugin.json", "pack/skills/plain/SKILL.md", "pack/skills/hail"] {
        project.caliper(&format!("validate --strict {path}")).exits(0);
    }
    let hooks = |command: &str| json!({"Stop": [{"hooks": [{"type": "command", "command": command}]}]});
    project.executable("pack/good", "true").write("pack/crlf", "#!/bin/sh\r\n").sh("chmod +x pack/crlf");
    for (command, flaw) in [
        ("\"${CLAUDE_PLUGIN_ROOT}/word\" a", "word, which is not executable"),
        ("sh ${CLAUDE_PLUGIN_ROOT}/gone.sh", "gone.sh, which does not exist"),
        ("$CLAUDE_PLUGIN_ROOT/crlf", "crlf, which has Windows line ends"),
    ] {
        project.write("pack/hooks/hooks.json", json!({"hooks": hooks(command)}).to_string());
        project.caliper("validate --strict pack").exits(1).says(flaw);
    }
    project.write("pack/hooks/hooks.json", json!({"hooks": hooks("${CLAUDE_PLUGIN_ROOT}/good")}).to_string());
    project.caliper("validate --strict pack").exits(0);
    project
        .write("pack/hooks/hooks.json", hooks("true").to_string())
        .caliper("validate pack")
        .exits(1)
        .says("no `hooks`");
    project
        .write("pack/hooks/hooks.json", "{\n,}")
        .caliper("validate pack -f github")
        .prints("file=pack/hooks/hooks.json,line=2");
    project
        .write("pack/hooks/hooks.json", "{")
        .caliper("validate pack")
        .exits(1)
        .says("hooks.json is not a JSON object");
}

#[test]
fn a_credential_in_a_plugins_settings_is_not_saved() {
    let mut project = with_plugin();
    project.write("pack/.mcp.json", r#"{"s": {"command": "true", "env": {"API_TOKEN": "first-dummy-123"}}}"#);
    project.write("pack/.claude/settings.local.json", r#"{"env": {"GH_TOKEN": "second-dummy-123"}}"#);
    project.run("").outcomes("pass");
    assert!(project.saved().contains("GH_TOKEN") && !project.saved().contains("dummy-123"));
}

#[test]
fn the_plugins_of_a_marketplace_are_tested_together_or_each_by_its_own_files() {
    let mut project = with_plugin();
    let entries = json!([
        {"name": "a", "source": "./", "skills": ["./greeter"]},
        {"name": "b", "source": "./", "skills": ["./skills/tide"]},
        {"name": "c", "source": "./", "skills": ["./skills/wind"]},
    ]);
    project
        .skill("m/greeter", "Greet.")
        .skill("m/skills/tide", "Give the tide.")
        .skill("m/skills/wind", "Give the wind.");
    project.write("m/.claude-plugin/marketplace.json", json!({"plugins": entries}).to_string());
    project.write("m/skills/tide/evals/evals.json", r#"[{"prompt": "say good", "expected_output": "Fine."}]"#);
    project.spec("plugins: [{path: m, name: b}, pack]", &[RUNS_THE_SCRIPT]).sh(&format!("git init -q .; {COMMIT}"));

    project.write("pack/word", "Hello").skill("m/skills/wind", "Give the force of the wind.");
    project.run("--k 5 --changed HEAD --against HEAD --fail-on-regression").exits(3);
    project.table("--k 1 --control").prints("without the plugin b, the plugin pack").never_says("tide did not load");
    project.caliper("run m --changed HEAD").exits(0).says("Nothing has changed");
}

#[test]
fn a_plugins_folder_of_tests_and_its_reports_are_not_installed() {
    let mut project = with_plugin();
    let spec = "plugins: [..]\ntasks: [{name: a, prompt: 'say $(cd ~/.plugins/pack; grep -rl gold .)', checks: [output: gold]}]";
    project
        .write("pack/tests/t.eval.yaml", spec)
        .write("pack/tests/expected.txt", "gold")
        .write("pack/test/own.txt", "gold");
    project.sh("cd pack; caliper run tests -k 1 >/dev/null; caliper report t -f atif -o all; caliper report t -f atif >all.jsonl");
    assert_eq!(project.caliper("run pack/tests -k 1 -f json").each("output"), json!([["./test/own.txt"]]));
}

#[test]
fn decay_takes_a_plugin_or_a_skill_that_needs_its_plugin() {
    let project = with_plugin();
    let decay = |path: &str| project.caliper(&format!("decay {path} -p 'say a' --turns 2 --dry-run"));
    decay("pack/skills/hail").exits(0).never_says("stays as typed");
    decay("pack").exits(1).says("the plugin `pack` has several skills");
    project.sh("rm -r pack/skills/tides");
    decay("pack").exits(0);
}

#[test]
fn what_claude_code_passes_over_in_a_plugin_stops_no_run() {
    let mut project = with_plugin();
    project.write("pack/.mcp.json", r#"{"mcpServers": {"crm": {"type": "http", "url": ""}, "odd": {}}}"#);
    project.write("pack/skills/web/SKILL.md", "---\nname: charts/web\ndescription: Use for charts.\n---\nPlot.");
    project.write("pack/skills/web/ios/SKILL.md", "---\nname: web/ios\ndescription: A further page.\n---\nPlot.");
    project.write("pack/tests/fixtures/x/SKILL.md", "---\nname: x\n---\nA sample.");
    project.caliper("validate .").exits(0).never_says("fixtures");
    let run = project.run("").exits(0).outcomes("pass").says("`plugin:pack:crm` has no command or address").json();
    assert_eq!(column(&run["skill_snapshots"], "name"), json!(["hail", "tides", "web"]));
}

#[test]
fn naming_a_plugin_or_its_skills_folder_gives_the_same_findings() {
    let mut project = with_plugin();
    project.write("pack/notes.md", "Notes.").skill("pack/skills/tides", "Read [the notes](../../notes.md) first.");
    project.write("pack/skills/tides/evals/evals.json", r#"[{"prompt": "Hi", "expected_output": "Noon"}]"#);
    let whole = project.caliper("validate pack --strict").exits(0).both();
    assert_eq!(project.caliper("validate pack/skills --strict").exits(0).both(), whole);
    project.caliper("validate pack/skills/tides --strict").exits(0);
}

#[test]
fn a_renamed_skill_or_plugin_is_set_against_what_stood_in_its_folder() {
    let mut project = with_plugin();
    project.sh(&format!("git init -q; {COMMIT}; sed -i.old 's/name: hail/name: ahoy/' pack/skills/hail/SKILL.md"));
    project.write("pack/.claude-plugin/plugin.json", r#"{"name": "crate"}"#).write("pack/word", "Hello");
    let task = "prompt: 'load crate:hail; say $(cat ~/.plugins/crate/word)', checks: [output: Ahoy], activates: [ahoy]";
    let run =
        project.spec("plugins: [pack]", &[task]).run("--k 4 --against HEAD --fail-on-regression --min-activation 1");
    assert_eq!(run.exits(3).arms(), ["t full 0/4", "t against:HEAD 4/4"]);
    assert_eq!(
        project.caliper("report t@against -f json").each("activation_passed"),
        json!([[true, true, true, true]])
    );
}
