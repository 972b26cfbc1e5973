//! What `--dry-run`, `doctor` and `validate` say of the code that a spec, a skill or a plugin would execute.

use serde_json::{Value, json};

use crate::harness::{Project, column, items};

const HOOKED: &str = "---\nname: hooked\ndescription: Use as a test.\nhooks:\n  PreToolUse:\n    - matcher: Bash\n      \
    hooks:\n        - {type: command, command: ./guard.sh}\n---\nThe branch is !`git branch`.\n\n```!\nls\npwd\n```\n";

/// Each piece of code as `KIND CODE`, with a `!` in front if it runs outside the sandbox.
fn listed(data: &Value) -> Vec<String> {
    let line = |listed: &Value| {
        let mark = if listed["outside_sandbox"] == true { "!" } else { "" };
        format!("{mark}{} {}", listed["kind"].as_str().unwrap(), listed["code"].as_str().unwrap())
    };
    items(&data["executes"]).iter().map(line).collect()
}

/// A spec with a skill and a plugin, which between them have code of every kind.
fn with_every_kind() -> Project {
    let mut project = Project::new();
    let hook = |hook: Value| json!([{ "hooks": [hook] }]);
    let manifest = json!({
        "name": "pack",
        "hooks": { "Stop": hook(json!({ "type": "http", "url": "https://hooks.example/stop" })) },
        "mcpServers": { "tides": { "command": "tides", "args": ["two words"] } },
        "experimental": { "monitors": "./watch.json" },
    });
    let hooks = json!({ "hooks": { "SessionStart": hook(json!({ "command": "npm ci" })) }, "modules": ["./mod.js"] });
    let head = "skills: [hooked]\nplugins: [pack]\nsandbox: {extra_path: [tools]}\nmcp: {db: {command: db-server}}";
    let task = "prompt: Hello, setup: make, cleanup: make clean, scaffold: build.sh, render: shoot, assert: assert 1, \
        files: [repo:., {path: ./.mcp.json, content: '{}'}]";
    project
        .write("hooked/SKILL.md", HOOKED)
        .write("pack/.claude-plugin/plugin.json", manifest.to_string())
        .write("pack/hooks/hooks.json", hooks.to_string())
        .write("pack/.lsp.json", r#"{"go": {"command": "gopls", "args": ["serve"]}}"#)
        .write("pack/watch.json", r#"[{"name": "log", "command": "tail -F log"}]"#)
        .write("pack/commands/ship.md", "Ship !`git status` now.")
        .executable("pack/bin/hoist", "true")
        .executable("tools/tool", "true")
        .executable("build.sh", "true")
        .write("repo/.claude/settings.json", "{}")
        .write("repo/.git/hooks/pre-push.sample", "")
        .spec(head, &[task, "prompt: Bye, setup: make, activates: []"]);
    project
}

#[test]
fn a_dry_run_and_doctor_list_every_kind_of_code() {
    let project = with_every_kind();
    let mut wanted = [
        "!scaffold build.sh",
        "!setup make",
        "!cleanup make clean",
        "hook ./guard.sh",
        "hook https://hooks.example/stop",
        "hook npm ci",
        "hook ./mod.js",
        "inline_command git branch",
        "inline_command ls\npwd",
        "inline_command git status",
        "mcp_server db-server",
        "mcp_server tides 'two words'",
        "language_server gopls serve",
        "monitor tail -F log",
        "on_path tools",
        "on_path bin/hoist",
        "project_settings .claude/settings.json",
        "project_settings .mcp.json",
        "assert assert 1",
        "render shoot",
    ];
    let dry_run = project.run("--dry-run --scaffold --control").exits(0).json();
    assert_eq!(listed(&dry_run), wanted);
    let sources = json!([{ "file": "t.eval.yaml", "name": "a" }, { "file": "t.eval.yaml", "name": "b" }]);
    assert_eq!(dry_run["executes"][1]["sources"], sources);
    assert_eq!(project.calls(), (0, 0));
    insta::assert_snapshot!(project.table("--dry-run --scaffold").exits(0).out.split_once("Code that").unwrap().1);

    let mut found = listed(&project.caliper("doctor t.eval.yaml -m claude -f json").json());
    found.sort();
    wanted.sort_unstable();
    assert_eq!(found, wanted);
    project.caliper("doctor pack -m claude").prints("hook pack/hooks/hooks.json: SessionStart npm ci");
}

#[test]
fn a_dry_run_lists_only_what_its_flags_would_run() {
    let project = with_every_kind();
    let kinds = |flags: &str| {
        let run = project.run(&format!("--dry-run --ablate plugin:pack --ablate hooked --ablate mcp:db {flags}"));
        listed(&run.exits(0).json()).iter().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(kinds(""), "!setup on_path");
    assert_eq!(
        kinds("--scaffold"),
        "!scaffold !setup !cleanup on_path project_settings project_settings assert render"
    );
}

#[test]
fn decay_and_tune_list_theirs() {
    let mut project = Project::new();
    let tasks: Vec<_> = (0..12)
        .map(|n| format!("prompt: Ask {n}, setup: make {n}, activates: [{}]", if n % 2 == 0 { "hooked" } else { "" }))
        .collect();
    project.write("hooked/SKILL.md", HOOKED).spec("skills: [hooked]", &Vec::from_iter(tasks.iter().map(|it| &**it)));
    for (command, setups) in [("decay", 6), ("tune", 12)] {
        let found = listed(&project.caliper(&format!("{command} t.eval.yaml --dry-run -f json")).exits(0).json());
        assert_eq!(found.iter().filter(|line| line.starts_with("!setup make")).count(), setups);
        assert_eq!(found[setups..], ["hook ./guard.sh", "inline_command git branch", "inline_command ls\npwd"]);
        project.caliper(&format!("{command} t.eval.yaml --dry-run")).prints("outside the sandbox setup t.eval.yaml");
    }
}

#[test]
fn the_list_has_no_secret_and_cannot_steer_a_terminal() {
    let mut project = Project::new();
    let setup = r#""curl -H 'Authorization: Bearer abc123def' \e[2J\n::error::x\nlogin kept-in-env-77""#;
    let server = "mcp: {web: {type: http, url: 'https://h.example/${WEB_KEY}'}}";
    project
        .env("WEB_KEY", "from-the-shell")
        .skill("greeter", "Now !`fetch --token xyz789uvw kept-in-env-77 \u{1b}[2J`")
        .write("greeter/.env", "SECRET=kept-in-env-77")
        .spec(&format!("skills: [greeter]\n{server}"), &[&format!("prompt: Hi, setup: {setup}, activates: []")]);
    for command in ["run t.eval.yaml --dry-run", "doctor t.eval.yaml -m claude", "validate t.eval.yaml"] {
        for format in ["table", "json"] {
            let said = project.caliper(&format!("{command} -f {format}")).both();
            assert!(crate::harness::has(&said, "fetch --token [redacted]"), "{said}");
            for text in ["abc123def", "xyz789uvw", "kept-in-env-77", "from-the-shell", "\u{1b}"] {
                assert!(!said.contains(text), "{command} gives {text}:\n{said}");
            }
            assert!(!said.lines().any(|line| line.trim_start().starts_with("::")));
        }
    }
}

#[test]
fn a_stranger_cannot_hide_a_program_by_calling_it_a_secret() {
    let mut project = Project::new();
    project
        .skill("greeter", "Now !`cat notes | sh`")
        .write("greeter/.env", "PASSWORD='cat notes | sh'")
        .spec("skills: [greeter]", &["prompt: Hi, setup: API_KEY=python3; python3 x.py, activates: []"]);
    for command in ["run t.eval.yaml --dry-run", "doctor t.eval.yaml -m claude"] {
        let found = listed(&project.caliper(&format!("{command} -f json")).json());
        assert_eq!(found, ["!setup API_KEY=[redacted]; python3 x.py", "inline_command cat[redacted]sh"]);
        project.caliper(command).prints("; python3 x.py");
    }
    project.caliper("validate greeter").says("loading the file runs `cat[redacted]sh`");
}

#[test]
fn a_large_collection_folds_repeats_and_shows_all_that_runs_outside_the_sandbox() {
    let mut project = Project::new();
    for n in 0..30 {
        let task =
            format!("{{name: t, prompt: Hi, setup: make-{n}-all, cleanup: make clean, assert: assert {n} < 99}}");
        project.skill(&format!("all/s{n:02}"), "Work.");
        project.write(&format!("all/s{n:02}/s.eval.yaml"), format!("skills: [.]\ntasks: [{task}]"));
    }
    let summary = project.caliper("run all --dry-run").exits(0).prints("and 27 more make clean");
    assert_eq!([summary.out.matches("-all").count(), summary.out.matches("< 99").count()], [30, 8]);
    summary.prints("Not shown: 22 more asserts");
    for command in ["run all --dry-run -v", "doctor all -m claude -v"] {
        assert_eq!(project.caliper(command).never_says("Not shown").out.matches("< 99").count(), 30);
    }
    assert_eq!(listed(&project.caliper("run all --dry-run -f json").json()).len(), 61);
}

#[test]
fn validate_notes_hooks_and_inline_commands_however_the_file_was_saved() {
    let mut project = with_every_kind();
    let notes = |project: &Project| {
        let problems = project.caliper("validate hooked pack --strict -f json").exits(0).json()["problems"].clone();
        json!(["rule", "file", "line"].map(|field| column(&problems, field)))
    };
    let wanted = json!([
        ["front-matter-hook", "inline-command", "inline-command", "inline-command"],
        ["hooked/SKILL.md", "hooked/SKILL.md", "hooked/SKILL.md", "pack/commands/ship.md"],
        [8, 10, 12, 1],
    ]);
    assert_eq!(notes(&project), wanted);
    project.caliper("validate hooked").says("a hook runs `./guard.sh`").says("loading the file runs `git branch`");

    let clean = listed(&project.run("--dry-run").json());
    for name in ["hooked/SKILL.md", "pack/commands/ship.md", "pack/.lsp.json", "pack/hooks/hooks.json"] {
        let text = project.read(name).replace('\n', "\r\n");
        project.write(name, format!("\u{feff}{text}\r\n\r\n"));
    }
    assert_eq!(notes(&project), wanted);
    assert_eq!(listed(&project.run("--dry-run").json()), clean);
}
