//! `init --from-logs` and `init --from-log`.

use serde_json::{Value, json};

use crate::git::COMMIT;
use crate::harness::{Project, items};

const LISTING: [&str; 2] = ["greeter: Use as a greeter.", "farewell: Use as a farewell."];

impl Project {
    pub fn yaml(&self, name: &str) -> Value {
        serde_saphyr::from_str(&self.read(name)).unwrap()
    }

    /// The `activates` of each prompt that `--from-logs` takes for `greeter`.
    fn labels(&self) -> Value {
        let spec: Value = serde_saphyr::from_str(&self.caliper("init greeter --from-logs -o -").exits(0).out).unwrap();
        items(&spec["tasks"]).iter().map(|task| (task["prompt"].as_str().unwrap(), task["activates"].clone())).collect()
    }
}

#[test]
fn real_prompts_become_probes_with_their_origins() {
    let mut project = Project::new();
    project.install("tides", "Tells the tides.");
    let listing = [&LISTING[..], &["tides: Tells the tides."]].concat();
    let log = project.log("a", "2026-03-01").prompt("Count the guests").list(&listing).answer("Six.");
    log.invoke("greeter", "Say hello to Al")
        .answer("Ahoy")
        .prompt("When is high water?")
        .load("tides")
        .save(&mut project);
    let log = project.log("b", "2026-03-02").prompt("Welcome Dana").list(&listing).load("greeter").answer("Ahoy");
    log.prompt("Use the greeter skill to hail the crew")
        .load("greeter")
        .answer("Ahoy")
        .invoke("loop", "Ring the bell")
        .save(&mut project);
    project
        .caliper("init greeter --from-logs")
        .exits(0)
        .says("Took 6 prompts from 2 conversations")
        .says("caliper tune");
    insta::assert_snapshot!(project.read("greeter.eval.yaml"));
    project.caliper("validate greeter.eval.yaml --strict").exits(0);
    project.caliper("tune greeter.eval.yaml --dry-run").exits(0);
    assert_eq!(project.calls(), (0, 0));
    project.caliper("init greeter --from-logs").exits(1).says("exists already");
    project.caliper("init tides --from-logs -o -").exits(0).prints("../home/.claude/skills/tides/SKILL.md");
}

#[test]
fn a_prompt_is_a_near_miss_only_if_the_skill_could_have_loaded_and_was_not_wanted() {
    let mut project = Project::new();
    let start = |project: &Project, id, prompt| project.log(id, "2026-03-01").prompt(prompt);
    let log = start(&project, "a", "Welcome Dana").list(&LISTING).load("greeter").answer("Ahoy");
    log.prompt("Now do the same for Bo").answer("Shall I?").prompt("Yes, go ahead").load("greeter").save(&mut project);
    start(&project, "b", "Hail the new cook").list(&LISTING).interrupt().invoke("greeter", "").save(&mut project);
    start(&project, "c", "From before it was installed").list(&LISTING[1..]).answer("Hi").save(&mut project);
    let log = start(&project, "d", "welcome dana!").list(&LISTING).answer("Hi").prompt("Cut off too early").interrupt();
    log.prompt("The provider failed").save(&mut project);
    start(&project, "e", "/usage").list(&LISTING).invoke("farewell", "See Al off").load("greeter").save(&mut project);
    start(&project, "f", "Count the guests").list(&LISTING).answer("Six").save(&mut project);
    start(&project, "g", "Work that came first").list(&LISTING).answer("Done").invoke("greeter", "").save(&mut project);
    let log = start(&project, "h", "Hail the crew").list(&LISTING).answer("I will look").shell("ls", "");
    log.prompt("and keep it short").load("greeter").answer("Ahoy").save(&mut project);
    let log = start(&project, "i", "Do not use the greeter skill").list(&LISTING).load("greeter").answer("Ahoy");
    log.prompt("There is a bug in the greeter skill").load("greeter").save(&mut project);
    project
        .write("other/.claude/skills/greeter/SKILL.md", "---\nname: greeter\ndescription: Prints a banner.\n---\nGo.");
    let log = project.log("j", "2026-03-01").in_folder(&project.path("other").display().to_string());
    log.prompt("Print the banner").list(&LISTING).load("greeter").save(&mut project);
    let [must, never] = ["must", "never"].map(|key| json!({ key: ["greeter"] }));
    assert_eq!(project.labels(), json!({ "Hail the new cook": must, "Welcome Dana": must, "Count the guests": never }));
}

#[test]
fn the_nearest_misses_are_chosen() {
    let mut project = Project::new();
    let mut log = project.log("a", "2026-03-01").prompt("Is the welcome mat dirty?").list(&LISTING).answer("No");
    for number in 0..30 {
        log = log.prompt(&format!("Fix bug {number}")).answer("Done");
    }
    log.prompt("Welcome Dana aboard").load("greeter").save(&mut project);
    let labels = project.labels();
    assert_eq!((labels.as_object().unwrap().len(), labels["Is the welcome mat dirty?"].is_object()), (11, true));
}

#[test]
fn a_skill_with_no_prompts_gets_no_spec() {
    let mut project = Project::new();
    project.log("a", "2026-03-01").invoke("greeter", "").list(&LISTING).save(&mut project);
    project.caliper("init greeter --from-logs").exits(1).says("can stand alone").says("greeter --draft");
    project.caliper("init farewell --from-logs").exits(1).says("never used");
    project.caliper("init greeter --from-logs --draft").exits(2);
    assert_eq!(project.read("greeter.eval.yaml") + &project.read("farewell.eval.yaml"), "");
}

/// With a conversation that goes wrong in turn 3, after a rewind and before a later commit.
fn with_conversation() -> (Project, String) {
    let mut project = Project::new();
    project.write("guests", "Dana\n").write(".gitignore", ".caliper\n").sh(&format!("git init -q; {COMMIT}"));
    let (commit, top) = (project.sh("git rev-parse --short HEAD"), project.folder.display().to_string());
    let log = project.log("abc-1", "2026-03-01").prompt("Welcome the guests").list(&LISTING).at_commit(&commit);
    let log = log.load("greeter").shell(&format!("cat {top}/guests"), "Dana\n").answer("Ahoy Dana");
    let log = log.prompt("Abandoned").answer("Gone").rewind(2).prompt("cat guests > seen").answer("Hello");
    let file = log.prompt("No, say Ahoy first").answer("Sorry").save(&mut project).file();
    project.write("guests", "Later\n").sh(COMMIT);
    (project, file)
}

#[test]
fn a_turn_becomes_a_task_with_its_history_and_its_commit() {
    let (mut project, file) = with_conversation();
    let ran = project.caliper("init greeter --from-log abc").exits(0).prints("1 Welcome the guests greeter Ahoy Dana");
    ran.prints("caliper init greeter --from-log abc --turn 3");
    assert_eq!(project.read("greeter.eval.yaml"), "");

    project.caliper(&format!("init greeter --from-log {file} --turn 3 -o t.eval.yaml")).exits(0).says("t.history.yaml");
    let shell = json!({ "shell": [{ "run": "cat ./guests", "output": "Dana\n" }] });
    let history = json!([{ "user": "/greeter Welcome the guests" }, shell, { "assistant": "Ahoy Dana" }]);
    assert_eq!(project.yaml("t.history.yaml"), history);
    let spec = project.read("t.eval.yaml");
    assert!(spec.contains("No, say Ahoy first") && !spec.contains("activates"), "{spec}");
    assert_eq!(project.calls(), (0, 0));

    // On stdout there is no second file, so the history is in the spec.
    let printed = project.caliper("init greeter --from-log abc --turn 3 -o -").exits(0).out;
    for spec in [spec, printed] {
        let (start, _) = spec.split_once("expect: TODO").unwrap();
        project.write("t.eval.yaml", format!("{start}checks: [{{file: seen, matches: Dana}}]"));
        let run = project.run("").exits(0).outcomes("pass").json();
        assert_eq!(items(&run["task_results"][0]["history"]).len(), 3);
    }
    project.sh("rm t.eval.yaml");
    project
        .caliper("init greeter --from-log abc --turn 3 -o t.eval.yaml")
        .exits(1)
        .says("t.history.yaml exists already");
}

#[test]
fn a_conversation_or_a_turn_that_is_not_there_is_refused_with_the_choices() {
    let (mut project, file) = with_conversation();
    project.log("abc-2", "2026-03-02").prompt("Hi").at_commit("1234567").save(&mut project);
    project.caliper("init greeter --from-log abc").exits(1).says("means 2 conversations").says("abc-2");
    project.caliper("init greeter --from-log x").exits(1).says("abc-1 claude-code, 2026-03-01, used the skill");
    project.caliper("init greeter --from-log x.jsonl").exits(1).says("is not a file");
    project.caliper("init greeter --from-log abc-1 --turn 9").exits(1).says("has 4 turns");
    project.caliper("init greeter --from-log abc-1 --turn 4 --draft").exits(1).says("no correction");
    project.caliper(&format!("init {file}")).exits(1).says("--from-log");
    project.caliper("init greeter --from-log abc-2 --turn 1").exits(0).says("the commit 1234567 was not found");
    assert_eq!(project.yaml("greeter.eval.yaml")["tasks"][0]["activates"], json!({ "must": ["greeter"] }));
    project.write("AGENTS.md", "Be kind.").caliper("init AGENTS.md --from-log abc-1 --turn 3").exits(0);
    project.caliper("validate AGENTS.eval.yaml").exits(0);
}

#[test]
fn secrets_are_redacted_in_all_that_is_written_and_odd_text_stays_whole() {
    let mut project = Project::new();
    let secrets = ["sk-ant-Zq81hTx04LmPv7", "plum-orchard", "hunter2024x", "f3A9kQ0zX7mB2vL8pR4t", "tok-73hq-of-mine"];
    let [marked, in_file, typed, random, variable] = secrets;
    let odd = "a: b\n\t- \"c\" \u{1b}[1m\0 # é \r\n ${HOME} \n";
    let log =
        project.log("a", "2026-03-01").prompt(&format!("Welcome {marked}, {random} and {variable}")).list(&LISTING);
    let log = log.load("greeter").shell("cat .env", &format!("DB_PASSWORD={in_file}\n")).shell("odd", odd);
    let log =
        log.answer(&format!("It is {in_file}")).prompt(&format!("My password is {typed}. Hail me")).load("greeter");
    log.prompt(&format!("No, not {typed}")).save(&mut project);
    project.env("SERVICE_TOKEN", variable);
    let mut written = String::new();
    for flags in ["--from-logs -o p.eval.yaml", "--from-log a", "--from-log a --turn 2"] {
        written += &project.caliper(&format!("init greeter {flags}")).exits(0).both();
    }
    written += &project.sh("cat *.yaml");
    assert!(written.contains("[redacted]") && !secrets.iter().any(|secret| written.contains(secret)), "{written}");
    assert_eq!(project.yaml("greeter.history.yaml")[2]["shell"][0]["output"], odd.replace('\0', ""));
    project.caliper("validate greeter.eval.yaml p.eval.yaml").exits(0);
}

#[test]
fn a_long_history_loses_its_earliest_turns() {
    let mut project = Project::new();
    let mut log = project.log("a", "2026-03-01");
    for number in 1..=12 {
        log = log.prompt(&format!("Turn {number}")).answer(&"word ".repeat(9_000)).shell("yes", &"y\n".repeat(9_000));
    }
    log.save(&mut project);
    project.caliper("init greeter --from-log a --turn 12").exits(0);
    assert_eq!(project.yaml("greeter.history.yaml")[0]["user"], "Turn 7");
    assert!(crate::harness::has(&project.read("greeter.eval.yaml").replace('#', ""), "leaves out the first 6 turns"));
}
