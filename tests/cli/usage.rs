//! `usage`.

use serde_json::{Value, json};

use crate::harness::{Project, Ran, column, items};

const LISTING: [&str; 3] = ["tides: Tells the tides.", "knots: Ties a knot.", "stars: Names a star."];

fn with_skills() -> Project {
    let mut project = Project::bare();
    for (name, description) in LISTING.map(|entry| entry.split_once(": ").unwrap()) {
        project.install(name, description);
    }
    project
}

impl Project {
    pub fn usage(&self, flags: &str) -> Ran {
        self.caliper(&format!("usage --format json {flags}")).exits(0)
    }
}

impl Ran {
    /// How often the skill `name` was offered, loaded, invoked and interrupted.
    #[track_caller]
    pub fn counts(&self, name: &str) -> Value {
        let json = self.json();
        let skill =
            items(&json["skills"]).iter().find(|skill| skill["name"] == name).unwrap_or_else(|| panic!("{json}"));
        json!(["offered", "loaded", "invoked", "interrupted"].map(|key| &skill[key]))
    }

    fn findings(&self) -> Value {
        items(&self.json()["findings"]).iter().map(|finding| json!([finding["kind"], finding["skills"]])).collect()
    }
}

#[test]
fn one_screen_gives_the_counts_and_then_the_findings() {
    let mut project = with_skills();
    project.install("ties", "Ties a knot!").skill(".claude/skills/tides", "Another body.");
    let listing = [&LISTING[..], &["ties", "init: Built in.", "loop: Built in."]].concat();
    let first = project.log("a", "2026-03-01").prompt("High water?").list(&listing).load("tides").load("tides");
    first.invoke("knots", "a bowline").invoke("init", "").save(&mut project);
    project.log("b", "2026-03-09").prompt("Low water?").list(&listing).load("tides").interrupt().save(&mut project);
    insta::assert_snapshot!(project.caliper("usage").exits(0).both());
    project.caliper("usage -v").prints("loop*");

    // Each command works as it is printed, also once the spec's usual name is taken.
    for _ in 0..2 {
        for kind in ["only_invoked", "interrupted"] {
            let json = project.usage("").json();
            project.sh(items(&json["findings"]).iter().find(|it| it["kind"] == kind).unwrap()["command"]
                .as_str()
                .unwrap());
        }
    }
    project.caliper("validate knots.eval.yaml knots-2.eval.yaml tides.eval.yaml tides-2.eval.yaml").exits(0);
}

#[test]
fn what_copies_of_a_conversation_share_counts_once() {
    let mut project = with_skills();
    let original = project.log("a", "2026-03-01").prompt("High water?").list(&LISTING).load("tides").save(&mut project);
    original.fork("untouched").save(&mut project);
    assert_eq!(project.usage("").counts("tides"), json!([1, 1, 0, 0]));
    original.fork("continued").prompt("And tomorrow?").load("tides").save(&mut project);
    assert_eq!(project.usage("").counts("tides"), json!([2, 2, 0, 0]));
}

#[test]
fn a_load_that_the_prompt_asks_for_is_the_users_and_a_late_interruption_is_not_about_the_skill() {
    let mut project = with_skills();
    let log = project.log("a", "2026-03-01").prompt("Use the tides skill for Dover").list(&LISTING).load("tides");
    log.prompt("What are the tides at Hull?").load("tides").wait(3).interrupt().save(&mut project);
    assert_eq!(project.usage("").counts("tides"), json!([1, 1, 1, 0]));
}

#[test]
fn the_flags_narrow_the_conversations() {
    let mut project = with_skills();
    let old = project.log("a", "2020-03-01").prompt("High water?").list(&LISTING).load("tides");
    let file = old.wait(48 * 60).prompt("Low water?").load("tides").save(&mut project).file();
    project.log("b", "2020-04-01").in_folder("/gone").prompt("Hi").list(&LISTING).save(&mut project);
    for (flags, offered, loaded) in [
        ("", 2, 2),
        ("--since 2020-03-02", 2, 1),
        ("--since 2020-03-20T00:00:00Z", 1, 0),
        ("--since 99y", 2, 2),
        (".", 1, 2),
        ("/gone", 1, 0),
        (&file, 1, 2),
        ("-m claude,codex", 2, 2),
        ("-m opus", 1, 2),
    ] {
        assert_eq!(project.usage(flags).counts("tides"), json!([offered, loaded, 0, 0]), "{flags}");
    }
    project.caliper("usage --since 2020-03-02").prints("2 conversations from 2020-03-03 to 2020-04-01");
    for flags in ["--since 2w", "-m sonnet", "-m codex"] {
        assert_eq!(project.usage(flags).json()["conversations"], 0, "{flags}");
    }
    project.caliper("usage -m gpt-5").prints("No conversation in your logs fits `-m claude-code:gpt-5`");
    project.caliper("usage --since soon").exits(2).says("write a date such as");
    project.caliper("usage --since 3m").exits(2).says("3mo for months");
    project.caliper("usage nowhere").exits(1).says("does not exist");
    project.caliper("usage ../home/.claude/skills/tides").exits(1).says("is a skill, and not a project");
    project.write("notes.jsonl", "{}").caliper("usage notes.jsonl").exits(1).says("has no conversation");
}

#[test]
fn what_no_log_records_is_unknown() {
    let mut project = with_skills();
    let ran = project.usage("");
    assert_eq!((ran.counts("tides"), ran.findings()), (json!([null, null, null, null]), json!([])));
    project.caliper("usage").exits(0).prints("No conversation was found").prints("tides").never_says("never");
    project.log("a", "2026-03-01").prompt("High water?").load("tides").save(&mut project);
    assert_eq!(project.usage("").counts("tides"), json!([null, 1, 0, 0]));
    // A skill has had no chance in a conversation that was held before it was installed.
    project.log("a", "2020-03-01").prompt("High water?").load("tides").save(&mut project);
    assert_eq!(project.usage("").findings(), json!([]));
    project.log("a", "2999-03-01").prompt("High water?").load("tides").save(&mut project);
    assert_eq!(project.usage("").findings(), json!([["never_used", ["knots"]], ["never_used", ["stars"]]]));
    project.log("b", "2026-03-02").prompt("Hi").list(&LISTING).save(&mut project);
    project.caliper("usage").prints("tides 1+ 1 0");
}

#[test]
fn a_damaged_log_is_named_and_the_rest_is_counted() {
    let mut project = with_skills();
    let log = project.log("a", "2026-03-01").prompt("High water?").add(json!({ "type": "new-kind", "message": 7 }));
    let file = log.list(&LISTING).load("tides").save(&mut project).file();
    let text = project.read(&file);
    project.write(&file, format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n")));
    assert_eq!(project.usage("").json()["warnings"], json!([]));

    let long = json!({ "type": "user", "padding": "x".repeat(17 << 20) });
    project.write(&file, format!("{long}\n{text}{{\"type\":\"user\",\"mess"));
    project
        .write("../home/.claude/projects/p/binary.jsonl", [0xff, 0, 1])
        .write("../home/.hermes/state.db", "no database");
    assert_eq!(project.usage("").counts("tides"), json!([1, 1, 0, 0]));
    let ran = project.caliper("usage").exits(0).prints("a.jsonl has 2 lines that cannot be read");
    ran.prints("binary.jsonl has 1 line").prints("state.db: file is not a database");
}

#[test]
fn a_database_that_is_in_use_is_read_whole_and_left_as_it_is() {
    let mut project = Project::bare();
    let file = project
        .write("../home/a ?#%/opencode/other", "")
        .env("XDG_DATA_HOME", "../home/a ?#%")
        .path("../home/a ?#%/opencode/opencode.db");
    let database = rusqlite::Connection::open(&file).unwrap();
    let load =
        json!({ "type": "tool", "tool": "skill", "state": { "status": "completed", "input": { "name": "tides" } } });
    database
        .execute_batch(&format!(
            r#"PRAGMA journal_mode = WAL; PRAGMA locking_mode = EXCLUSIVE;
            CREATE TABLE session (id, parent_id, directory); CREATE TABLE part (id, message_id, data);
            CREATE TABLE message (id, session_id, time_created, data); INSERT INTO session VALUES ('s', NULL, '/p');
            INSERT INTO message VALUES ('a', 's', 1, '{{"role":"user"}}'), ('b', 's', 2, '{{"role":"assist');
            INSERT INTO part VALUES ('c', 'a', '{{"type":"text","text":"High water?"}}'), ('d', 'b', '{load}');"#
        ))
        .unwrap();
    let fingerprint =
        |project: &Project| project.sh("cd ../home; find . -type f | sort | tr '\\n' '\\0' | xargs -0 cksum");
    let mut writer = Some(database);
    // At first the writer holds its lock, and all that it has written is in the write-ahead log.
    for _ in 0..2 {
        let before = fingerprint(&project);
        assert_eq!(
            project.usage("").prints("opencode.db has 1 line that cannot").counts("tides"),
            json!([null, 1, 0, 0])
        );
        assert_eq!(fingerprint(&project), before);
        drop(writer.take());
    }
}

#[test]
fn a_listing_that_cuts_or_drops_a_skill_is_found_and_an_edit_is_no_cut() {
    let mut project = with_skills();
    project.install("sails", "Trims a sail.").install("mine", "Only for me.\ndisable-model-invocation: true");
    let listing = ["tides: Tells the…", "knots: Ties a", "stars", "loop: Built in."];
    let of_listing = |project: &mut Project, date| {
        project.log("a", date).prompt("Hi").list(&listing).invoke("mine", "").save(project);
        items(&project.usage("").findings()).iter().filter(|it| it[0] != "never_used").cloned().collect::<Value>()
    };
    // The skills were installed after the first of these conversations.
    assert_eq!(of_listing(&mut project, "2020-01-01"), json!([["hidden", ["stars", "tides"]]]));
    assert_eq!(
        of_listing(&mut project, "2999-01-01"),
        json!([["hidden", ["knots", "stars", "tides"]], ["not_offered", ["sails"]]])
    );
}

#[test]
fn a_link_is_no_rival_and_nor_is_a_skill_of_another_project() {
    let mut project = with_skills();
    project.link(".claude/skills/tides", "../../../home/.claude/skills/tides");
    for folder in ["one", "other"] {
        project.skill(&format!("{folder}/.claude/skills/deploy"), folder);
        let log = project.log(folder, "2020-01-01").in_folder(&project.path(folder).display().to_string());
        log.prompt("Go").list(&["deploy: Use as a deploy."]).load("deploy").save(&mut project);
    }
    assert_eq!(project.usage("").findings(), json!([]));
}

#[test]
fn a_skill_is_one_row_under_either_of_its_names_and_its_name_stays_text() {
    let mut project = Project::bare();
    project.write("../home/.claude/skills/folder/SKILL.md", "---\nname: tides\ndescription: Tells.\n---\nBody");
    let log = project.log("a", "2020-01-01").prompt("Go").list(&["folder (tides): Tells."]).load("folder");
    log.load("\u{1b}[2Jx").save(&mut project);
    let ran = project.usage("");
    assert_eq!(
        (ran.counts("tides"), column(&ran.json()["skills"], "name")[2].clone()),
        (json!([1, 1, 0, 0]), json!(null))
    );
    project.caliper("usage").never_says("\u{1b}");
}

#[test]
fn a_finding_names_only_a_command_that_can_work() {
    let mut project = with_skills();
    let log = project.log("a", "2020-01-01").invoke("knots", "").list(&LISTING).prompt("High water?").load("tides");
    let file = log.interrupt().save(&mut project).file();
    project.sh(&format!("mv {file} sent.jsonl; touch tides.history.yaml"));
    let ran = project.caliper("usage sent.jsonl").prints("knots --draft");
    ran.prints("tides --from-log sent.jsonl --turn 2 -o tides-2.eval.yaml");
}

#[test]
fn an_interrupted_turn_is_tested_with_its_own_projects_skill() {
    let mut project = Project::bare();
    for folder in ["one", "other"] {
        project.skill(&format!("{folder}/.claude/skills/deploy"), folder);
    }
    let start = |project: &Project, folder, date| {
        project
            .log(folder, date)
            .in_folder(&project.path(folder).display().to_string())
            .prompt("Ship it")
            .load("deploy")
    };
    start(&project, "one", "2020-01-01").interrupt().save(&mut project);
    start(&project, "other", "2020-01-02").save(&mut project);
    project.caliper("usage").prints("caliper init one/.claude/skills/deploy --from-log");
}
