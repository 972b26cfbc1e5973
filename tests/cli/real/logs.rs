//! `usage` and `init --from-log`, on logs that the real CLIs have written.

use serde_json::{Value, json};

use super::provider::{Provider, shell};
use super::terminal::Terminal;
use crate::git::COMMIT;
use crate::harness::{KEY, Project, column, eventually, items};

/// A user of one CLI, who has three skills and a repository.
struct User {
    project: Project,
    provider: Provider,
    backend: &'static str,
    /// The folder of the skills.
    root: String,
}

impl User {
    fn of(backend: &'static str) -> Self {
        let mut project = Project::real();
        project.write("pyproject.toml", "").sh(&format!("git init -q; {COMMIT}"));
        let provider = project.log_in(backend);
        let root = match backend {
            "claude" => "../home/.claude/skills",
            "hermes" | "copilot" => "own/skills",
            _ => "../home/.agents/skills",
        };
        for name in ["greeter", "farewell", "idler"] {
            project.skill(&format!("{root}/{name}"), &format!("The body of {name}."));
        }
        let folder = project.folder.display().to_string();
        let approved = json!({ "approved": [&KEY[KEY.len() - 20..]] });
        let projects = json!({ &folder: { "hasTrustDialogAccepted": true } });
        let state = json!({ "hasCompletedOnboarding": true, "customApiKeyResponses": approved, "projects": projects, "hasSeenAutoDefaultNudge": true });
        let security = json!({ "auth": { "selectedType": "gemini-api-key" }, "folderTrust": { "enabled": false } });
        match backend {
            "claude" => {
                // Its side requests would take the replies that are meant for the next turn.
                project
                    .env("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false")
                    .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
                project.write("../home/.claude.json", state.to_string())
            }
            "hermes" => project.env("HERMES_HOME", &format!("{folder}/own")),
            "codex" => {
                let config =
                    project.read("own/config.toml") + &format!("\n[projects.'{folder}']\ntrust_level = 'trusted'");
                project.write("own/config.toml", config)
            }
            // The login's system prompt would take the place of pi's own.
            "pi" => project.write("own/SYSTEM.md", ""),
            "gemini" => project.write("../home/.gemini/settings.json", json!({ "security": security }).to_string()),
            "copilot" => project.env("COPILOT_OFFLINE", "true").env("COPILOT_ALLOW_ALL", "true"),
            _ => &mut project,
        };
        let root = project.path(root).display().to_string();
        Self { project, provider, backend, root }
    }

    /// The command that starts the CLI, with leave to run commands.
    fn program(&self) -> &str {
        match self.backend {
            "claude" => "claude --permission-mode default --allowedTools=Bash,Skill,Agent",
            "codex" => "codex --dangerously-bypass-approvals-and-sandbox",
            "hermes" => "hermes --yolo",
            "gemini" => "gemini --yolo",
            "copilot" => "copilot --allow-all",
            other => other,
        }
    }

    fn terminal(&self) -> Terminal<'_> {
        let (flags, ready) = match self.backend {
            "claude" => ("", "for shortcuts"),
            "codex" => ("--no-daemon", "Ask Codex"),
            "pi" => ("", "(auto)"),
            "hermes" => ("", "❯"),
            "opencode" => ("", "Ask anything"),
            "gemini" => ("", "Type your message"),
            _ => ("", "commands"),
        };
        let terminal = Terminal::start(&self.project, &format!("{} {flags}", self.program()));
        terminal.wait_for(ready);
        terminal
    }

    /// Sends `prompt` with no terminal, in a new conversation or in the last one.
    fn send(&self, prompt: &str, continues: bool) {
        let [new, continued] = match self.backend {
            "codex" => ["exec", "exec resume --last"],
            "hermes" => ["chat -Q -q", "chat -Q -c -q"],
            "opencode" => ["run", "run -c"],
            "gemini" => ["-p", "--resume latest -p"],
            _ => ["-p", "--continue -p"],
        };
        self.project.sh(&format!("{} {} '{prompt}'", self.program(), if continues { continued } else { new }));
    }

    fn load(&self, skill: &str) -> Value {
        let file = format!("{}/{skill}/SKILL.md", self.root);
        let (tool, input) = match self.backend {
            "claude" => ("Skill", json!({ "skill": skill })),
            "codex" => return shell("codex", &format!("sed -n '1,200p' {file}")),
            "pi" => ("read", json!({ "path": file })),
            "hermes" => ("skill_view", json!({ "name": skill })),
            "gemini" => ("activate_skill", json!({ "name": skill })),
            "copilot" => ("skill", json!({ "skill": skill })),
            _ => ("skill", json!({ "name": skill })),
        };
        json!({ "call": [tool, input] })
    }

    fn run(&self, command: &str) -> Value {
        let mut reply = shell(self.backend, command);
        if self.backend == "copilot" {
            reply["call"][1]["description"] = json!("Run a command");
        }
        reply
    }

    /// Has the model take `steps` and then say `answer`. A request for a title has no skills, and gets none of these.
    fn will(&self, steps: &[Value], answer: &str) {
        let reply = |step: &Value| {
            let mut step = step.clone();
            // The provider counts the uses of each reply by its text, so those of two turns must differ.
            (step["when"], step["turn"]) = (json!("idler"), json!(answer));
            step
        };
        self.provider.reply(steps.iter().chain([&json!({ "say": answer })]).map(reply).collect());
    }

    /// The counts of `skill` in one conversation. OpenCode does not record what it offers.
    #[track_caller]
    fn has_counts(&self, skill: &str, [loaded, invoked, interrupted]: [u32; 3]) {
        let offered = (self.backend != "opencode").then_some(1);
        assert_eq!(self.project.usage("").counts(skill), json!([offered, loaded, invoked, interrupted]), "{skill}");
    }
}

pub fn a_resumed_conversation_is_counted_and_becomes_tests(backend: &'static str) {
    let user = User::of(backend);
    user.will(&[user.load("nosuch"), user.load("greeter"), user.run("echo $((6 * 7))")], "Ahoy Dana");
    user.send("Welcome Dana", false);
    user.will(&[user.load("farewell")], "Fair winds");
    user.send("Use the farewell skill to see Al off", true);
    user.has_counts("greeter", [1, 0, 0]);
    user.has_counts("farewell", [0, 1, 0]);
    user.has_counts("idler", [0, 0, 0]);

    let project = &user.project;
    let usage = project.usage(&format!(". --since 1d -m {backend}")).json();
    assert_eq!((&usage["conversations"], &usage["warnings"]), (&json!(1), &json!([])));
    assert_eq!(items(&column(&usage["findings"], "kind"))[..2], ["never_used", "only_invoked"]);
    let model = match backend {
        "claude" => "opus",
        "gemini" => "gemini-2.5-pro",
        _ => "m",
    };
    assert_eq!(
        [model, "another"].map(|it| project.usage(&format!("-m {backend}:{it}")).json()["conversations"].clone()),
        [1, 0]
    );

    project.caliper("init farewell --from-logs").exits(0);
    assert_eq!(column(&project.yaml("farewell.eval.yaml")["tasks"], "prompt"), json!(["see Al off", "Welcome Dana"]));
    let id = usage["skills"][0]["last_conversation"].as_str().unwrap();
    project.caliper(&format!("init greeter --from-log {id} --turn 2")).exits(0);
    let history = project.yaml("greeter.history.yaml");
    let [first, .., shell, last] = items(&history) else { panic!("{history}") };
    assert_eq!([first, last], [&json!({ "user": "/greeter Welcome Dana" }), &json!({ "assistant": "Ahoy Dana" })]);
    assert!(
        shell["shell"][0]["output"].as_str().unwrap().starts_with("42") && !history.to_string().contains("The body")
    );
    let has_commit = ["claude", "codex", "hermes", "copilot"].contains(&backend);
    assert_eq!(project.yaml("greeter.eval.yaml")["repo"]["ref"] == project.sh("git rev-parse HEAD"), has_commit);
}

pub fn commands_and_interruptions_in_a_terminal_are_counted(backend: &'static str) {
    let user = User::of(backend);
    let (command, stop): (_, &[_]) = match backend {
        "claude" | "gemini" => ("/", &["Escape"]),
        "codex" => ("$", &["Escape"]),
        "pi" => ("/skill:", &["Escape"]),
        "opencode" => ("/", &["Escape", "Escape"]),
        _ => ("/", &["C-c"]),
    };
    let terminal = user.terminal();
    user.will(&[], "Sixteen");
    terminal.say("Count the guests", "Sixteen");
    user.will(&[], "Godspeed");
    terminal.say(&format!("{command}farewell Al is leaving"), "Godspeed");
    user.will(&[user.load("greeter"), user.run("touch started; sleep 20")], "Too late");
    terminal.say("Welcome Dana", "Welcome Dana");
    eventually("the command", || user.project.path("started").exists());
    stop.iter().for_each(|key| terminal.press(key));
    eventually("the interruption", || user.project.usage("").counts("greeter")[3] == 1);
    user.has_counts("greeter", [1, 0, 1]);
    user.has_counts("farewell", [0, 1, 0]);
    user.project.caliper("init farewell --from-logs").exits(0);
    let prompts = column(&user.project.yaml("farewell.eval.yaml")["tasks"], "prompt");
    assert_eq!(prompts, json!(["Al is leaving", "Welcome Dana", "Count the guests"]));
}

pub fn a_turn_that_is_rewound_in_a_terminal_is_no_history(backend: &'static str) {
    let user = User::of(backend);
    let terminal = user.terminal();
    for (prompt, answer) in [("Count the guests", "Sixteen"), ("Count the cats", "Eleven")] {
        user.will(&[user.load("greeter")], answer);
        terminal.say(prompt, answer);
    }
    let (command, keys): (_, &[_]) = match backend {
        "claude" | "gemini" => ("/rewind", &["Up", "Enter", "Enter"]),
        "codex" => ("", &["Escape", "Escape", "Enter"]),
        "pi" => ("/tree", &["Up", "Up", "Enter", "Enter"]),
        "hermes" => ("/undo", &["Enter"]),
        "opencode" => ("/undo", &[]),
        _ => ("/rewind", &["Enter", "Enter"]),
    };
    if !command.is_empty() {
        terminal.say(command, "");
    }
    for key in keys.iter().chain(&["C-u"]) {
        std::thread::sleep(std::time::Duration::from_secs(2));
        terminal.press(key);
    }
    user.will(&[user.load("farewell")], "Godspeed");
    terminal.say("See Al off", "Godspeed");

    let project = &user.project;
    eventually("the load", || project.usage("").counts("farewell")[1] == 1);
    let usage = project.usage("").json();
    assert_eq!(usage["conversations"], 1);
    let skill = items(&usage["skills"]).iter().find(|skill| skill["name"] == "farewell").unwrap();
    // Some CLIs keep the turn in the log, where it has a number.
    let turn = if ["claude", "pi", "hermes", "gemini"].contains(&backend) { 3 } else { 2 };
    project.caliper(&format!("init greeter --from-log {} --turn {turn}", skill["last_conversation"])).exits(0);
    assert_eq!(project.yaml("greeter.eval.yaml")["tasks"][0]["prompt"], "See Al off");
    assert_eq!(
        project.yaml("greeter.history.yaml"),
        json!([{ "user": "/greeter Count the guests" }, { "assistant": "Sixteen" }])
    );
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn claude_codes_plugins_subagents_forks_and_budget_are_understood() {
    let mut user = User::of("claude");
    let entry = json!({ "name": "kit", "source": "./", "strict": false, "skills": ["./skills/solder"] });
    let marketplace = json!({ "name": "shop", "owner": { "name": "a" }, "plugins": [entry] });
    user.project.write("shop/.claude-plugin/marketplace.json", marketplace.to_string());
    user.project.skill("shop/skills/solder", "Heat it.").skill("shop/skills/of-another-plugin", "Glue it.");
    user.project
        .write(".claude/skills/apart/SKILL.md", "---\nname: apart\ndescription: Forks.\ncontext: fork\n---\nGo.");
    user.project.sh("claude plugin marketplace add ./shop; claude plugin install kit@shop");
    user.project.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1").env("SLASH_COMMAND_TOOL_CHAR_BUDGET", "100");

    let delegate = json!({ "call": ["Agent", { "description": "a", "prompt": "See Bo off" }] });
    user.will(&[user.load("kit:solder"), delegate, user.load("farewell"), json!({ "say": "Seen off" })], "Done");
    user.send("Fix the wire", false);
    user.send("/apart now", true);
    user.project.sh(&format!("{} --continue --fork-session -p 'Once more'", user.program()));
    let ran = user.project.usage("");
    let counts = ["kit:solder", "farewell", "apart"].map(|skill| ran.counts(skill));
    assert_eq!(counts, [json!([2, 1, 0, 0]), json!([2, 1, 0, 0]), json!([2, 0, 1, 0])]);
    ran.never_says("of-another-plugin");
    user.project.caliper("usage").prints("3 of your 5 skills").prints("Hidden by the listing budget");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_correction_becomes_an_expectation_and_the_task_runs_after_its_history() {
    let mut project = Project::real();
    let log = project.log("a", "2026-03-01").prompt("An unrelated start").load("greeter").answer("Ready");
    log.prompt("Welcome Dana")
        .answer("Hello Dana")
        .prompt("No, say Ahoy. The key is ghp_a1B2c3D4e5F6g7H8i9J0")
        .save(&mut project);
    let init = "init greeter --from-log a --turn 2 --draft --rehearse";
    project.caliper(&format!("{init} --dry-run")).exits(0).prints("1 call to make");
    project.caliper(init).exits(0).prints("The script has no expectation.");
    assert_eq!(project.read("greeter.eval.yaml"), "");

    project.script("drafter: {expect: [It opens with Ahoy.]}\njudge: [passed: true]");
    project.caliper(&format!("{init} --script script.yaml -o t.eval.yaml")).exits(0);
    let asked = project.requests("drafter").concat();
    assert!(["Welcome Dana", "Hello Dana", "No, say Ahoy."].iter().all(|text| asked.contains(text)));
    assert!(!asked.contains("ghp_") && !asked.contains("unrelated"));
    let spec = project.yaml("t.eval.yaml");
    assert_eq!((&spec["tasks"][0]["expect"], spec["drafted_by"].is_string()), (&json!(["It opens with Ahoy."]), true));

    project.rehearse("").exits(0).outcomes("pass");
    let request = &project.requests("agent")[0];
    assert!(request.contains("Open with the word Ahoy") && request.contains("An unrelated start"));
    assert!(!request.contains("Hello Dana") && !request.contains("No, say Ahoy."));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_read_that_serves_an_edit_is_no_load() {
    for user in ["codex", "pi"].map(User::of) {
        let file = format!("{}/greeter/SKILL.md", user.root);
        let patch =
            format!("apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: {file}\n@@\n+More.\n*** End Patch\nEOF");
        let write = json!({ "call": ["write", { "path": file, "content": user.project.read(&file) + "More." }] });
        let edit = if user.backend == "codex" { user.run(&patch) } else { write };
        user.will(&[user.load("greeter"), edit, user.load("farewell")], "Done");
        user.send("Lengthen the welcome. The farewell skill should help", false);
        assert!(user.project.read(&file).contains("More."));
        user.has_counts("greeter", [0, 0, 0]);
        user.has_counts("farewell", [0, 1, 0]);
    }
}
