//! No secret that caliper hands on is saved or shown, and nothing else is taken for one.

use serde_json::json;

use crate::git::COMMIT;
use crate::harness::Project;

/// Runs `t.eval.yaml`, and gives all that was printed and saved, with the report in each format.
fn everything(project: &Project, flags: &str) -> String {
    let mut all = project.table(&format!("--k 1 --verbose --output out.json {flags}")).both();
    for format in ["json", "markdown", "html", "junit", "atif"] {
        all += &project.caliper(&format!("report t --verbose --format {format}")).exits(0).both();
    }
    all + &project.read("out.json") + &project.saved()
}

#[track_caller]
fn assert_hidden(all: &str, secrets: &[&str]) {
    for secret in secrets {
        assert_eq!(all.lines().find(|line| line.contains(secret)), None, "{secret} is shown");
    }
}

#[test]
fn what_hooks_and_asserts_print_of_the_environment_is_redacted() {
    let mut project = Project::new();
    let secrets = ["dummy-github-1", "dummy-npm-2", "dummy-slack-3", "dummy-db-4"];
    project.env("GITHUB_TOKEN", secrets[0]).env("NPM_TOKEN", secrets[1]).env("SLACK_TOKEN", secrets[2]);
    project.env("DATABASE_URL", "postgres://dana:dummy-db-4@db/shop").env("REGION", "eu-west-1");
    project.write("check.py", "import os\nraise ValueError('npm ' + os.environ['NPM_TOKEN'])").tasks(&[
        "prompt: say hi, setup: 'echo github $GITHUB_TOKEN in $REGION; false', assert: pass",
        "prompt: say hi, assert: check.py",
        "prompt: say good, render: 'echo slack $SLACK_TOKEN | tee made.txt', expect: Fine.",
        "prompt: say hi, cleanup: 'echo $DATABASE_URL; false', assert: pass",
    ]);
    let all = everything(&project, "") + &project.read("../bin/question");
    assert_hidden(&all, &secrets);
    for said in ["github [redacted] in eu-west-1", "npm [redacted]", "slack [redacted]", "dana:[redacted]@db"] {
        assert!(all.contains(said), "{said}");
    }
}

#[test]
fn secrets_in_a_tasks_files_are_redacted_and_that_sways_no_check() {
    let mut project = Project::new();
    project.write("app/.env", "\u{feff}MODE=production\r\n\r\nDB_PASSWORD=hunter-two\r\n");
    project.write("app/README", "git clone https://dana:dummy-url-1@a.example/x.git");
    project.write("later.env", "MAIL_PASSWORD=dummy-mail-2");
    project.tasks(&[
        r#"prompt: 'say $(cat .env README | tr -d [:cntrl:])', files: ['app:.'], checks: [output: hunter-two]"#,
        "prompt: say $(cat .env), setup: cp $CALIPER_SPEC_DIR/later.env .env, checks: [output: dummy-mail]",
        "prompt: say $(cat a.ini), files: [{path: a.ini, content: api_key=dummy-text-3}], assert: pass",
    ]);
    let all = everything(&project, "");
    assert_hidden(&all, &["hunter-two", "dummy-url-1", "dummy-mail-2", "dummy-text-3"]);
    assert!(all.contains("MODE=production") && all.contains("https://dana:[redacted]@a.example/x.git"));
    project.caliper("report t -f json").outcomes("pass | pass | pass");
}

#[test]
fn a_skills_settings_are_saved_without_their_secrets() {
    let mut project = Project::new();
    let settings = r#"{"api_key": "dummy-skill-1", "sort_key": "revenue", "max_tokens": 128000}"#;
    project.write("greeter/config.json", settings).tasks(&["prompt: say dummy-skill-1 revenue 128000, assert: pass"]);
    assert_hidden(&everything(&project, ""), &["dummy-skill-1"]);
    let run = project.caliper("report t -f json");
    assert_eq!(run.each("output"), json!([["[redacted] revenue 128000"]]));
    let saved = &run.json()["skill_snapshots"][0]["files"]["config.json"]["content"];
    assert_eq!(*saved, settings.replace("dummy-skill-1", "[redacted]"));
}

#[test]
fn an_expectation_is_redacted_as_the_answer_is() {
    let mut project = Project::new();
    project.write(".env", "DB_PASSWORD=hunter-two");
    project.tasks(&["prompt: say good $(cat .env), files: [.env], expect: It finds hunter-two."]);
    for command in ["run t.eval.yaml --k 1", "regrade t --spec t.eval.yaml"] {
        project.write("../bin/question", "").caliper(command).exits(0);
        let question = project.read("../bin/question");
        assert!(question.contains("It finds [redacted].") && question.contains("DB_PASSWORD=[redacted]"), "{question}");
    }
    assert_hidden(&project.saved(), &["hunter-two"]);
}

#[test]
fn a_secret_is_redacted_before_a_message_is_cut() {
    let mut project = Project::new();
    project.env("GITHUB_TOKEN", "dummy-github-0123456789");
    project.executable("../bin/python", "printf '%0185d %s' 0 $GITHUB_TOKEN >&2; exit 1");
    project.env("CALIPER_PYTHON", "python").tasks(&["prompt: say hi, assert: pass"]);
    project.run("").exits(2).says("[redacted]").never_says("dummy-gith");
}

#[test]
fn the_text_of_an_ignored_file_is_not_saved_in_any_version() {
    let mut project = Project::new();
    project.write(".claude-plugin/plugin.json", r#"{"name": "pack"}"#).skill("skills/hail", "Open with Ahoy.");
    project.write(".gitignore", ".dev.vars\r\nsecrets.yaml\r\n*.tfvars\r\ntoken.json\r\nlocal*\r\n");
    project.write("local-tracked.txt", "tracked words").sh(&format!("git init -q; git add -f local*; {COMMIT}"));
    let names = [".dev.vars", "secrets.yaml", "terraform.tfvars", "skills/hail/token.json", "skills/hail/local/a.md"];
    for name in names {
        project.write(name, format!("private words of {name}"));
    }
    project.link("skills/hail/linked.txt", "../../.dev.vars").write("new.txt", "untracked words");
    project.write("local.yaml", "stripe: q7Zp2LmX9vTb4KsW8nRd").skill("skills/hail", "Open with Hello.");
    let task = "prompt: 'cd ~/.plugins/pack; say $(cat local.yaml) $(wc -w < secrets.yaml)', checks: [output: nRd 4]";
    let all = everything(project.spec("plugins: [.]", &[task]), "--against HEAD");
    assert_hidden(&all, &["private words", "q7Zp2LmX9vTb4KsW8nRd"]);
    for said in ["tracked words", "untracked words", "Open with Ahoy.", "stripe: [redacted] 4"] {
        assert!(all.contains(said), "{said}");
    }
}

#[test]
fn an_ignored_rules_file_is_saved_only_if_it_is_what_the_spec_tests() {
    let mut project = Project::new();
    project.write(".gitignore", "*.local.md").write("greeter/CLAUDE.local.md", "private words").sh("git init -q");
    project.write("rules.local.md", "Be brief.");
    project.spec("skills: [./greeter]\nrules: ./rules.local.md", &["prompt: say good, checks: [output: good]"]);
    let run = project.run("").exits(0).json().to_string();
    assert!(run.contains("Be brief.") && !run.contains("private words"), "{run}");
}

#[test]
fn a_skill_in_an_ignored_folder_is_still_hidden_from_the_judge() {
    let mut project = Project::new();
    project.write(".gitignore", "greeter/").write("greeter/notes.md", "Private notes.").sh("git init -q");
    project.write("greeter/ids.json", r#"["q7Zp2LmX9vTb4KsW8nRd"]"#);
    let read = r#"tool Bash '{"command":"cat ~/.claude/skills/greeter/notes.md; date"}' 'Private notes.\nTuesday'"#;
    project.write("../bin/work", format!("{read}; say good q7Zp2LmX9vTb4KsW8nRd"));
    let run = project.tasks(&["prompt: . $STATE/work, expect: Fine."]).run("").exits(0).outcomes("pass").json();
    let (files, question) = (&run["skill_snapshots"][0]["files"], project.read("../bin/question"));
    assert!(files["SKILL.md"]["content"].is_string() && files["notes.md"]["content"].is_null(), "{files}");
    assert!(question.contains("Tuesday") && question.contains("q7Zp2L") && !question.contains("Private"), "{question}");
}
