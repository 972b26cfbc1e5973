//! skill-creator's eval files.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::harness::{Project, column};

#[test]
fn an_evals_file_runs_as_it_is_and_is_not_installed() {
    let mut project = Project::new();
    let prompt = "[ -e a.txt -a ! -e $HOME/.claude/skills/greeter/evals ] && say good";
    let evals = json!({ "skill_name": "greeter", "evals": [{ "id": 1, "prompt": prompt, "expected_output": "Fine", "files": ["evals/files/a.txt"] }] });
    project
        .write("greeter/evals/files/a.txt", "")
        .write("greeter/evals/evals.json", format!("\u{feff}{evals:#}").replace('\n', "\r\n"));
    project.caliper("validate --strict greeter").exits(0).prints("evals.json: valid: 1 task");
    project.caliper("run greeter/evals/evals.json --k 1 -f json").exits(0).outcomes("pass");
    project.caliper("report greeter").exits(0).prints("1. ").never_says("eval 1");
    for pattern in ["'^eval 1$'", "'1. '"] {
        project.caliper(&format!("report greeter --task {pattern}")).exits(0);
    }
}

#[test]
fn a_trigger_set_is_probes_for_the_skill_that_is_named() {
    let mut project = Project::new();
    let set = json!([{ "query": "load greeter", "should_trigger": true }, { "prompt": "load greeter; true", "should_trigger": false }]);
    project
        .write("sets/deep/queries.json", set.to_string())
        .caliper("run sets/deep/queries.json")
        .exits(1)
        .says("--skill PATH");
    let run = project.caliper("run sets/deep/queries.json --skill greeter --k 1 -f json").exits(0);
    assert_eq!(run.each("activation_passed"), json!([[true], [false]]));
    assert_eq!(column(&run.json()["task_results"], "activation_expected"), json!([["greeter"], []]));
}

#[test]
fn import_writes_the_spec_and_reports_what_it_lacks() {
    let mut project = Project::new();
    let evals = json!([
        { "id": "a", "prompt": "Greet: Dana\nplease", "assertions": ["Says Ahoy", { "name": "card", "description": "Saves a card", "path": "card.txt" }], "weight": 2 },
        { "id": 2, "prompt": 2024, "expectations": ["no"] },
        { "id": 3, "prompt": "Expects nothing" },
    ]);
    let imported = project.write("greeter/evals.json", evals.to_string()).caliper("import greeter/evals.json").exits(0);
    assert_snapshot!(imported.both() + &project.read("greeter.eval.yaml"));
    project.caliper("validate --strict greeter.eval.yaml").exits(0).prints("2 tasks");
    project.caliper("import greeter/evals.json").exits(1).says("exists already");
}

#[test]
fn a_spec_may_write_a_file_out() {
    let mut project = Project::new();
    let task = "prompt: 'say $(cat src/a.txt)', files: [{path: src/a.txt, content: 0123}], checks: [output: '^0123']";
    project.tasks(&[task]).run("").exits(0).outcomes("pass");
    project.tasks(&[&task.replace("content: 0123", "content: 4")]).run("--reuse").exits(0).outcomes("task_fail");
    for (file, why) in [
        ("{path: ../a, content: x}", "outside the workdir"),
        ("{path: a}", "no `content`"),
        ("{path: a/, content: x}", "not a folder"),
    ] {
        project.tasks(&[&format!("prompt: x, activates: [], files: [{file}]")]).run("").exits(1).says(why);
    }
}

impl Project {
    /// The tasks of the spec that `import` makes of `evals`, saved as `file`.
    fn imported(&mut self, file: &str, evals: &Value) -> Value {
        let spec = self.write(file, evals.to_string()).caliper(&format!("import {file} -o -")).exits(0).out;
        serde_saphyr::from_str::<Value>(&spec).unwrap()["tasks"].take()
    }
}

#[test]
fn files_are_found_and_are_where_the_prompt_expects_them() {
    let mut project = Project::new();
    for name in ["old/c.json", "new/c.json", "app/src/main.js", "a b.txt"] {
        project.write(&format!("greeter/evals/files/{name}"), name);
    }
    let odd = "  a\r\n\tb: #c \n\n";
    project.write("../bin/odd", odd);
    let cases = [
        (json!(["evals/files/old/c.json", "evals/files/new/c.json"]), "grep -r ^old old && grep -r ^new new"),
        (json!("evals/files/app/src/main.js"), "cd app && cd src && ls *.js"),
        (json!(["evals/files/app"]), "ls src/main.js"),
        (json!(["evals/files/app"]), "ls ./src"),
        (json!(["moved/evals/files/old/c.json"]), "ls moved/evals/files/old/c.json"),
        (json!(["files/a b.txt"]), "ls 'a b.txt'"),
        (json!([{ "path": "evals\\files\\old\\c.json" }]), "ls old/c.json"),
        (json!(["C:\\Users\\me\\greeter\\evals\\files\\new\\c.json"]), "ls c.json"),
        (json!([]), "ls evals/files/old/c.json && [ ! -e evals/evals.json ]"),
        (
            json!([{ "path": "lib/app.js", "content": odd }, { "name": "empty", "content": "" }]),
            "cmp lib/app.js $STATE/odd && ls empty",
        ),
        (json!({ "p.json": { "a": 1 } }), "grep '\"a\": 1' p.json"),
    ];
    let entry = |(files, test): &(Value, &str)| json!({ "prompt": format!("{test} && say good"), "expected_output": "Fine", "files": files });
    project.write("greeter/evals/evals.json", Value::from_iter(cases.iter().map(entry)).to_string());
    project.caliper("validate --strict greeter").exits(0);
    project.caliper("run greeter -k 1 -f json").exits(0).outcomes(&["pass"; 11].join(" | "));
}

#[test]
fn a_skill_that_is_elsewhere_is_found_or_the_choice_is_named() {
    let entry = json!({ "prompt": "Hi", "expected_output": "Fine" });
    let mut project = Project::new();
    project.sh("git init -q; mkdir skills; mv greeter farewell skills; cp -R skills .claude");
    for (file, evals) in [
        ("evals/evals.json", json!({ "skill_name": "greeter", "evals": [entry] })),
        ("evals/greeter/evals.json", json!([entry])),
        ("skills/greeter/tests/deep/evals.json", json!([entry])),
        ("evals/routing.json", json!([{ "query": "Hi", "expected_skill": "pack:greeter" }])),
        ("evals/listed.json", json!([{ "query": "Hi", "skills": ["greeter"], "scoring_criteria": ["Greets"] }])),
    ] {
        project
            .write(file, evals.to_string())
            .caliper(&format!("import {file} -o -"))
            .exits(0)
            .prints("./skills/greeter/SKILL.md");
    }
    project.write("evals/evals.json", json!([entry]).to_string());
    project.caliper("validate evals/evals.json").exits(1).says("could be for any of these").says("--skill PATH");
    project.sh("rm -r .claude skills/greeter evals/greeter evals/routing.json evals/listed.json");
    project.write("evals/triggers.json", json!([{ "query": "Hi", "should_trigger": true }]).to_string());
    project.caliper("validate --strict .").exits(0).prints("2 specs, 2 tasks, 1 skill");
}

#[test]
fn questions_with_a_ground_truth_run() {
    let mut project = Project::new();
    let mut evals = json!([
        { "id": "a", "question": "load greeter; ls input/*.txt && say good", "ground_truth": "Greets", "expected_behavior": ["Says Ahoy"], "expected_skill": "greeter", "expected_script": null },
        { "id": "b", "question": "load greeter; say good", "ground_truth": "Answers", "expected_skill": null },
    ]);
    project.write("greeter/evals/files/a.txt", "");
    assert_eq!(project.imported("greeter/evals/evals.json", &evals)[0]["expect"], json!(["Greets", "Says Ahoy"]));
    // The stand-in's judge rules on one item only.
    evals[0]["expected_behavior"] = json!([]);
    project.write("greeter/evals/evals.json", evals.to_string());
    let run =
        project.caliper("run greeter -k 1 -f json").exits(0).never_says("not-carried-over").outcomes("pass | pass");
    assert_eq!(run.each("activation_passed"), json!([[true], [false]]));
}

#[test]
fn every_form_of_an_expectation_reaches_the_judge() {
    for (entry, wanted) in [
        (json!({ "expected_output": ["a", 2] }), json!(["a", "2"])),
        (json!({ "expected_output": { "name": "Dana" } }), json!([r#"expected output: {"name":"Dana"}"#])),
        (json!({ "assertions": [{ "text": "a", "passed": false, "evidence": "" }] }), json!(["a"])),
        (json!({ "assertions": [{ "text": "a", "type": "not_contains" }] }), json!([r#"a {"type":"not_contains"}"#])),
        (json!({ "assertions": ["b"], "expectedOutput": "a", "success_criteria": "c" }), json!(["a", "b", "c"])),
        (json!({ "scorers": [{ "name": "a", "pattern": "b" }] }), json!([r#"a {"pattern":"b"}"#])),
        (json!({ "must_not_contain": ["a"] }), json!([r#"must not contain: ["a"]"#])),
    ] {
        let mut entry = entry;
        entry["input"] = "Hi".into();
        assert_eq!(
            Project::new().imported("greeter/evals.json", &json!({ "test_cases": [entry] }))[0]["expect"],
            wanted
        );
    }
}

#[test]
fn every_form_of_a_trigger_set_gives_the_same_probes() {
    let wanted = json!([
        { "name": "a", "prompt": "a", "activates": { "must": ["greeter"] } },
        { "name": "b", "prompt": "b", "activates": { "never": ["greeter"] } },
    ]);
    for set in [
        json!({ "queries": [{ "query": "a", "shouldTrigger": "TRUE" }, { "query": "b", "shouldTrigger": 0 }] }),
        json!({ "positive": ["a"], "negative": [{ "query": "b" }] }),
        json!({ "triggers": { "should_trigger": ["a"], "should_not_trigger": ["b"] } }),
        json!([{ "prompt": "a", "expected": "trigger" }, { "prompt": "b", "expected": "no_trigger" }]),
        json!([{ "prompt": "a", "expected_skill": "greeter" }, { "prompt": "b", "expected_skill": "farewell" }]),
    ] {
        assert_eq!(Project::new().imported("greeter/evals/set.json", &set), wanted, "{set}");
    }
}

#[test]
fn what_is_not_run_as_written_is_named() {
    for (entry, warning) in [
        (json!({ "setup": "npm install" }), "without `setup`, which caliper does not know [not-carried-over]"),
        (json!({ "expected_output": null }), "entry 2 is not run"),
        (json!({ "skill": "farewell" }), "it is for the skill `farewell` [skipped-eval]"),
        (json!({ "expected_skill": "farewell" }), "`farewell` is expected, but is not installed"),
        (json!({ "expected_skill": null, "should_trigger": true }), "contradicts"),
        (json!({ "expected": true }), "[judged-as-text]"),
        (json!({ "files": ["a.txt"] }), "greeter/a.txt is taken, and not greeter/evals/a.txt"),
        (json!({ "files": [{ "url": "x" }] }), "has no `path`"),
        (json!({ "files": ["evals/a.txt"], "prompt": "Read /data/a.txt." }), "names /data/a.txt, but"),
    ] {
        let plain = json!({ "prompt": "Hi", "expected_output": "Fine", "skill": "greeter", "tags": ["x"] });
        let mut odd = plain.clone();
        odd.as_object_mut().unwrap().extend(entry.as_object().unwrap().clone());
        let mut project = Project::new();
        project.write("greeter/a.txt", "").write("greeter/evals/a.txt", "");
        project.write("greeter/evals/evals.json", json!([plain]).to_string());
        project.caliper("validate --strict greeter").exits(0).says("[unused-label]");
        project.write("greeter/evals/evals.json", json!([plain, odd]).to_string());
        project.caliper("validate --strict greeter").exits(1).says(warning).prints("failed, with 1 warning");
    }
}

#[test]
fn an_eval_file_is_read_as_windows_saves_it() {
    let evals = json!({ "cases": [{ "id": 7, "question": "Grüße", "ground_truth": 42, "files": [{ "path": "a\\b.txt", "content": 1 }] }] });
    let text = format!("\u{feff}{evals:#}").replace('\n', "\r\n");
    let mut project = Project::new();
    let wanted = json!([{ "name": "eval 7", "prompt": "Grüße", "expect": ["42"], "files": [{ "path": "a/b.txt", "content": "1" }] }]);
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let spec = project.write("greeter/evals.json", bytes).caliper("import greeter/evals.json -o -").exits(0).out;
        assert_eq!(serde_saphyr::from_str::<Value>(&spec).unwrap()["tasks"], wanted);
    }
}

#[test]
fn import_refuses_what_validate_refuses() {
    for (evals, why) in [
        (json!([{ "prompt": "Hi", "expected_output": "Fine", "files": ["absent.txt"] }]), "absent.txt does not exist"),
        (
            json!([{ "prompt": "Hi", "expected_output": "Fine", "files": [{ "path": "../a", "content": "x" }] }]),
            "outside the workdir",
        ),
        (json!([{ "prompt": "Hi" }]), "no entry that can be run"),
        (json!([{ "url": "x" }]), "entry 1 has no `prompt`"),
    ] {
        let mut project = Project::new();
        project.write("greeter/evals.json", evals.to_string());
        for command in ["validate", "import"] {
            project.caliper(&format!("{command} greeter/evals.json")).exits(1).says(why);
        }
        assert!(!project.path("greeter.eval.yaml").exists());
    }
}

#[test]
fn a_list_of_turns_is_a_conversation() {
    let evals = json!([{ "turns": ["a", "b"], "expected_output": "Fine" }]);
    let tasks = Project::new().imported("greeter/evals.json", &evals);
    assert_eq!(tasks, json!([{ "name": "a", "prompt": "a", "replies": ["b"], "expect": ["Fine"] }]));
}

#[test]
fn a_path_in_the_prompt_adds_nothing_to_a_list_of_files() {
    let mut project = Project::new();
    let entry = r#"{"prompt": "Sort in.csv into evals/files/expected.csv", "files": ["evals/files/in.csv"], "expected_output": "a"}"#;
    project.write("greeter/evals/evals.json", format!("[{entry}]"));
    project.write("greeter/evals/files/in.csv", "").write("greeter/evals/files/expected.csv", "");
    project
        .caliper("import greeter/evals/evals.json -o -")
        .prints("in.csv")
        .never_says("- greeter/evals/files/expected.csv");
}

#[test]
fn lists_under_longer_names_run_and_an_item_that_is_written_twice_counts_once() {
    let mut project = Project::new();
    let entry = r#"{"user_request": "Read <SKILL_PATH>", "expectations": ["Kind."], "assert": ["Kind.", "Short."]}"#;
    let triggers = r#"{"description": "d", "should_trigger": ["Hi"]}"#;
    project.write("greeter/evals.json", format!(r#"{{"output_evals": [{entry}], "trigger_evals": {triggers}}}"#));
    let import =
        project.caliper("import greeter/evals.json -o -").exits(0).says("stays as typed").never_says("trigger_evals");
    import.prints("expect: - Kind. - Short. - name: Hi");
}

#[test]
fn a_folders_eval_files_are_found_by_their_shape_or_named() {
    let mut project = Project::new();
    let evals = r#"{"evals": [{"prompt": "say good", "expectations": ["Fine"]}]}"#;
    for name in ["evals/behavior-eval.json", "tests/cases.json", "data/prompts.json", "evals/eval_results.json"] {
        project.write(&format!("greeter/{name}"), evals);
    }
    project.write("greeter/evals/ideas.json", r#"[{"prompt": "Hi"}]"#).write("greeter/evals/one/prompt.md", "Hi");
    let run = project.caliper("run greeter -k 1 -f json").exits(0);
    assert_eq!(run.arms(), ["greeter-behavior-eval full 1/1", "greeter-cases full 1/1"]);
    run.says("greeter/evals/ideas.json is not run")
        .says("greeter/evals/one/prompt.md is not run, since it has no graders");
    project.write("greeter/evals/one/prompt.md", "---\ngraders: [{name: a, type: regex, pattern: ok}]\n---\nsay ok");
    project.caliper("validate greeter").prints("3 specs, 3 tasks").never_says("prompt.md is not run");
}
