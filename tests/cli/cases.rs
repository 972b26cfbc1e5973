//! The cases of `claude plugin eval`, and what specs gained for them, with the stand-in agent.

use serde_json::json;

use crate::harness::{Project, column, items};

const FIRED: &str = "{name: fired, type: tool_used, tool: Skill, input_match: hail}";
const OPENS: &str = "{name: opens, type: regex, pattern: ^ahoy, flags: i}";

fn with_plugin() -> Project {
    let mut project = Project::new();
    project.write("pack/.claude-plugin/plugin.json", r#"{"name": "pack"}"#);
    project.skill("pack/skills/hail", "Open with the word Ahoy, then the person's name.");
    project
}

impl Project {
    /// Writes `pack/evals/FOLDER/case.yaml`. `execution` follows the prompt, inside that mapping.
    fn case(&mut self, folder: &str, top: &str, execution: &str, graders: &[&str]) -> &mut Self {
        let name = folder.rsplit('/').next().unwrap();
        let graders = graders.join(", ");
        let case = format!(
            "schema_version: '1.1'\nname: {name}\n{top}\nexecution: {{prompt: {execution}}}\ngraders: [{graders}]\n"
        );
        self.write(&format!("pack/evals/{folder}/case.yaml"), case)
    }

    fn cases(&self, flags: &str) -> crate::harness::Ran {
        self.caliper(&format!("run pack -f json {flags}"))
    }
}

#[test]
fn weights_give_partial_credit_and_a_failed_check_does_not_keep_the_judge_away() {
    let mut project = with_plugin();
    let graders = [
        "{name: opens, type: regex, pattern: ^good, weight: 3}",
        "{name: names, type: regex, pattern: Ada}",
        "{name: tone, type: llm, criteria: It is kind., weight: 4}",
        FIRED,
    ];
    let run = project.case("a", "runs: 1", "say good", &graders).cases("").exits(0).outcomes("task_fail").json();
    assert_eq!(project.calls(), (1, 1));
    let task = &run["task_results"][0];
    assert_eq!([&task["weighted_score"], &task["items"]], [&json!(0.875), &json!({"passed": 2, "total": 3})]);
    assert_eq!((&task["activation_expected"], &task["activation_score"]), (&json!(["hail"]), &json!(0.0)));
    project.caliper("report pack/evals --verbose").exits(0).prints("88% by weight").prints("not scored");

    // A broken judge leaves the failure as it is, and the score unknown.
    project.case("a", "runs: 1", "say good", &[graders[1], r#"{name: t, type: llm, criteria: "x\ndo: exit 1"}"#]);
    assert_eq!(project.cases("").outcomes("task_fail").json()["task_results"][0]["weighted_score"], json!(null));
    project.case("a", "runs: 1", "say good", &[graders[0], r#"{name: t, type: llm, criteria: "x\ndo: exit 1"}"#]);
    project.cases("").outcomes("judge_error");
    project.case("a", "runs: 1", "'say good; sleep 9', timeout_seconds: 1", &graders).cases("").outcomes("timeout");
}

#[test]
fn a_grader_of_the_plugin_alone_neither_fails_an_attempt_nor_sinks_the_control() {
    let mut project = with_plugin();
    project.case("a", "", "say Ahoy", &[OPENS, FIRED]).case("b", "", "load pack:hail", &[FIRED]);
    let experiment = project.cases("--k 1 --control").exits(0).json();
    let scores = |arm: usize| column(&experiment["runs"][arm]["aggregate"]["per_task"], "score");
    assert_eq!([scores(0), scores(1)], [json!([1.0, 1.0]), json!([1.0])]);
    assert_eq!(experiment["comparisons"][0]["warnings"], json!([]));
    assert!(experiment["comparisons"][0]["notes"].to_string().contains("they are not compared: b"));
    project.cases("--control --task b").exits(1).says("none of its tasks can be done without it");
}

#[test]
fn each_case_gets_its_own_runs_and_tags_choose_among_them() {
    let mut project = with_plugin();
    project.case("a", "runs: 1\ntags: [quick]", "say Ahoy", &[OPENS]).case(
        "b",
        "runs: 2\ntags: [slow]",
        "say Ahoy",
        &[OPENS],
    );
    project.case("c", "", "'nth 1 c && exit 1; say Ahoy'", &[OPENS]);
    project.cases("--workers 1").outcomes("pass | pass pass | infra_error pass pass");
    project.calls();
    project.caliper("run pack --resume").exits(0).prints("k=1 to 3");
    assert_eq!(project.calls(), (1, 0));
    project.cases("--k 1").outcomes("pass | pass | pass");
    project.cases("--tag slow").outcomes("pass pass");
    project.cases("--tag slow,quick --task a").outcomes("pass");
    project.cases("--tag quik").exits(1).says("did you mean `quick`");
    project.caliper("run pack/evals/a/case.yaml -f json").outcomes("pass");
}

#[test]
fn a_scaffold_runs_only_when_asked_for_and_never_in_the_users_home() {
    let mut project = with_plugin();
    project.case(
        "a",
        "runs: 1\ncontext: {scaffold_script: s.sh}",
        "'say $(cat word ~/more) $EVAL_A $EVAL_B', env: {EVAL_A: x}",
        &[OPENS],
    );
    project.write("pack/evals/a/s.sh", "cp \"${BASH_SOURCE[0]%/*}/word\" .; echo \"there$EVAL_A\" >~/more");
    project.write("pack/evals/a/word", "Ahoy\n").env("EVAL_B", "y");
    project.cases("").exits(2).says("without --scaffold, these tasks are not run: a");
    assert_eq!(project.calls(), (0, 0));
    let run = project.cases("--scaffold --reuse").never_says("without --scaffold");
    assert_eq!(run.each("output"), json!([["Ahoy there x y"]]));
    assert!(!project.path("../home/more").exists());
    project.write("pack/evals/a/word", "Hello\n").cases("--scaffold --reuse").outcomes("task_fail");
    project.write("pack/evals/a/s.sh", "exit 3").cases("--scaffold").outcomes("infra_error");
    project.write("pack/evals/a/s.sh", "true\r\n").cases("--scaffold").exits(1).says("Windows line ends");
}

#[test]
fn a_case_that_lacks_its_scaffold_is_named_and_no_gate_passes_without_it() {
    let mut project = with_plugin();
    project.case("a", "runs: 1\ncontext: {scaffold_script: s.sh}", "'say no'", &[OPENS]);
    project.write("pack/evals/a/s.sh", "true").case("b", "runs: 1", "'say Ahoy'", &[OPENS]);
    project.cases("").exits(0).says("these tasks are not run: a").outcomes("pass");
    project.caliper("report pack").prints("these tasks are not run: a").never_says("points at");
    project.cases("--min-score 0.5").exits(2).says("these tasks are not run: a");
}

#[test]
fn what_cannot_be_honoured_is_named_before_spending_and_in_the_report() {
    let mut project = with_plugin();
    project.case(
        "a",
        "runs: 1\ncolour: red",
        "'tool mcp__radio__call {}', model: haiku, artifact_publish: true",
        &[OPENS],
    );
    project.write("pack/evals/mocks/radio/call.md", "---\ntype: agent\n---\nPlay a coastguard.");
    project.write("pack/.mcp.json", r#"{"tides": {"command": "false"}}"#).write("pack/evals/a/graders/notes.md", "Hi.");
    let named = ["`model: haiku` is not used", "`artifact_publish`", "play the mock of call", "--allow-real-servers"];
    let mut forecast =
        project.caliper("run pack --dry-run").exits(0).says("`colour` means nothing").says("no front matter");
    assert_eq!(project.calls(), (0, 0));
    let warnings = project.cases("").json()["warnings"].to_string();
    for part in named {
        forecast = forecast.says(part);
        assert!(warnings.contains(part), "{part} is not in {warnings}");
    }
}

#[test]
fn a_case_that_cannot_load_is_named_at_its_line_and_nothing_is_spent() {
    let mut project = with_plugin();
    project.case("good", "", "say Ahoy", &[OPENS]);
    for (top, grader, cause) in [
        ("", "{name: a, type: regexp}", "did you mean `regex`"),
        ("", "{name: a, type: regex, pattern: '(?i)a'}", "write `flags: i`"),
        ("", "{name: a, type: regex, pattern: a, targets: trace}", "unknown key `targets`"),
        ("", "{name: a, type: regex, pattern: a, weight: much}", "`weight` must be a number"),
        ("", "{name: a, type: tool_used}", "the grader has no `tool`"),
        ("", "", "the case has no grader"),
        ("context: {scaffold_script: ../good/case.yaml}", OPENS, "leaves the case's folder"),
        ("tags: a", OPENS, "write it as a list"),
    ] {
        project.case("bad", top, "say a", &[grader]);
        for command in ["run", "validate", "import"] {
            project.caliper(&format!("{command} pack")).exits(1).says(cause).says("--> pack/evals/bad/case.yaml:");
        }
    }
    project.write("pack/evals/bad/case.yaml", "schema_version: '2.0'").cases("").exits(1).says("1.x");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn cases_are_found_where_claude_finds_them_and_are_never_installed() {
    let mut project = with_plugin();
    project.write("pack/.claude-plugin/plugin.json", r#"{"name": "pack", "experimental": {"evals": "./tests"}}"#);
    let prompt = "\u{feff}---\r\nruns: 1\r\n---\r\n\r\nsay $(ls ~/.plugins/pack)\r\n";
    for case in ["tests/.group/a", "tests/b/a", "tests/results/old", "other/c"] {
        project.write(&format!("pack/{case}/prompt.md"), prompt);
        project
            .write(&format!("pack/{case}/graders/g.md"), "\u{feff}---\r\ntype: regex\r\n---\r\n^(other )?skills$\r\n");
    }
    project.skill("pack/tests/b/a/sample", "A fixture, and no skill of the collection.");
    let run = project.cases("").exits(0).never_says("no spec tests").outcomes("pass | pass").json();
    assert_eq!(column(&run["task_results"], "task_name"), json!(["a", "a (b/a)"]));
    assert_eq!(project.caliper("run pack/other -f json").exits(0).each("output"), json!([["skills"]]));

    // With plugins of its own choice, a case is a spec by itself.
    project.write(
        "pack/tests/b/a/prompt.md",
        "---\nruns: 1\nplugins: [../../.., ../../../../more]\n---\nsay $(ls ~/.plugins)",
    );
    let runs = project.skill("more/skills/tides", "Give the tides.").cases("").json()["runs"].clone();
    assert_eq!(column(&runs, "spec"), json!(["pack", "pack-b-a"]));
    project.caliper("run pack/tests/b/a --control").prints("without the plugin more, the plugin pack");
    assert_eq!(project.caliper("report pack-b-a@full -f json").each("output"), json!([["more pack"]]));
}

#[test]
fn import_writes_a_spec_that_fits_the_schema() {
    let mut project = Project::new();
    project.copy("tests/fixtures/cases").caliper("validate harbour --strict").exits(0);
    let spec = project.caliper("import harbour -o -").exits(0).out;
    insta::assert_snapshot!(spec);
    let schema = jsonschema::validator_for(&project.caliper("schema").json()).unwrap();
    let spec: serde_json::Value = serde_saphyr::from_str(&spec).unwrap();
    assert_eq!(schema.iter_errors(&spec).map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(items(&spec["tasks"]).len(), 6);
}

#[test]
fn a_scaffold_is_an_input_whatever_the_task_lists() {
    let mut project = Project::new();
    project.write("s.sh", "touch a").tasks(&["prompt: say a, scaffold: s.sh, inputs: [], checks: [file: a]"]);
    project.run("--scaffold").outcomes("pass");
    project.write("s.sh", "touch b").run("--scaffold --reuse").outcomes("task_fail");
}

#[test]
fn a_run_has_a_weighted_score_only_if_all_its_tasks_have_weights() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: say a, checks: [{output: a, weight: 3}, output: b]", "prompt: say a, checks: [output: b]"]);
    let run = project.run("").json();
    assert_eq!(column(&run["task_results"], "weighted_score"), json!([0.75, null]));
    assert_eq!(run["aggregate"]["items"]["weighted_score"], json!(null));
}

#[test]
fn a_fixture_is_no_case_whatever_it_is_called() {
    let mut project = Project::new();
    project.write("greeter/evals/evals.json", r#"[{"prompt": "say good", "expected_output": "Fine."}]"#);
    project
        .write("greeter/evals/files/a/case.yaml", "graders: 3")
        .write("greeter/evals/b/case.yaml", "schema_version: 2");
    project.caliper("run greeter -k 1 -f json").exits(0).outcomes("pass");
}

#[test]
fn a_flaw_that_claude_plugin_eval_bears_with_stops_no_case() {
    let mut project = with_plugin();
    project.case("a", "runs: 1", "say Ahoy", &[OPENS]).write("pack/skills/bare/SKILL.md", "# Tides\n\nGive them.\n");
    project.write("pack/.mcp.json", r#"{"s": {"type": "ws", "url": "ws://127.0.0.1:1"}}"#);
    let run = project.write("pack/evals/mocks/radio/call.md", "{{file:gone.txt}}").cases("").exits(0);
    run.says("its first line is taken").says("gone.txt, which does not exist").outcomes("pass");
}
