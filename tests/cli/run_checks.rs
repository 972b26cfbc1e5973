//! A `run` check.

use crate::git::COMMIT;
use crate::harness::Project;
use crate::workdirs::{doing, seen, with_history};

#[test]
fn it_passes_on_exit_0_and_a_failure_shows_the_end_of_the_output() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: touch a, checks: [{run: test -e a}, {not: {run: test -e b}}, {run: true}]",
        "prompt: say, checks: [{run: 'seq 9000; echo 1 test failed >&2; exit 3'}]",
        r#"prompt: say, checks: [{run: "false\ntrue"}]"#,
    ]);
    let ran = project.run("").exits(0).outcomes("pass | task_fail | task_fail");
    let evidence = ran.each("check_results")[1][0][0]["evidence"].as_str().unwrap().to_owned();
    assert!(
        evidence.starts_with("it exited 3\n") && evidence.ends_with("\n9000\n1 test failed") && evidence.len() < 3100
    );
    project.caliper("report").exits(0).prints("9000 1 test failed");
}

#[test]
fn its_files_come_after_the_agent_and_over_whatever_it_left() {
    let mut project = Project::new();
    project.write("hidden/t.sh", "test -e done").write("../home/mine/t.sh", "the user's");
    let home = project.path("../home/mine").display().to_string();
    let check = "checks: [{run: sh test/t.sh, files: ['hidden/t.sh:test/']}, {not: {file: test/t.sh, matches: done}}]";
    let works = [
        "test -e test/t.sh || touch done",
        "mkdir test; echo true > test/t.sh",
        &format!("ln -s {home} test; touch done"),
        &format!("mkdir test; ln -s {home}/t.sh test/t.sh; touch done"),
        "mkdir -p test/t.sh/x; chmod 500 test; touch done",
    ];
    let tasks = works.map(|work| format!("prompt: '{work}', {check}"));
    let ran = project.tasks(&tasks.each_ref().map(String::as_str)).run("").exits(0);
    let verdicts = crate::harness::items(&ran.each("check_results"))
        .iter()
        .map(|it| it[0][0]["passed"].to_string())
        .collect::<Vec<_>>();
    assert_eq!(verdicts, ["true", "false", "true", "true", "true"]);
    assert_eq!(ran.each("outcome")[0][0], "pass");
    assert_eq!(project.read("../home/mine/t.sh"), "the user's");

    project.write("hidden/t.sh", "true").run("--reuse").exits(0).says("reusing 0 attempts");
}

#[test]
fn a_folder_of_the_task_comes_without_the_hidden_files_in_it() {
    let mut project = Project::new();
    project.write("app/hidden.sh", "").write("app/visible.sh", "");
    let check = "{run: 'true', files: ['app/hidden.sh:t.sh', app/visible.sh]}";
    let task = format!("{}, files: ['app:.'], checks: [{check}]", doing(&mut project, "ls"));
    project.tasks(&[&task]).run("").exits(0).outcomes("pass");
    assert_eq!(seen(&mut project), "visible.sh\n");
}

#[test]
fn it_is_confined_and_has_only_the_agents_variables() {
    let mut project = Project::new();
    let outside = project.path("outside").display().to_string();
    let checks = format!("[{{not: {{run: 'touch {outside}'}}}}, {{run: 'test $A$DATABASE_URL = 1'}}]");
    project.env("DATABASE_URL", "postgres://production").write("check.sh", "true");
    project.tasks(&[&format!("prompt: say, env: {{A: 1}}, checks: {checks}")]).run("").exits(0).outcomes("pass");
    assert!(!project.path("outside").exists());
    project.tasks(&["prompt: say, checks: [{run: sh $CALIPER_SPEC_DIR/check.sh}]"]).run("").exits(0).outcomes("pass");
}

#[test]
fn only_what_the_agent_caused_counts_against_it() {
    let mut project = with_history();
    let tool = "checks: [{run: 'PATH=deps:$PATH tester'}]";
    project.spec(
        "repo: .\nprepare: mkdir deps; echo true > deps/tester; chmod +x deps/tester",
        &[
            "prompt: touch a, checks: [{run: sleep 60, timeout: 1}]",
            "prompt: say, checks: [{run: sleep 60, timeout: 1}]",
            "prompt: touch a, checks: [{not: {run: true; no-such-program}}]",
            &format!("prompt: rm -r deps, {tool}"),
            &format!("prompt: say, {tool}"),
        ],
    );
    project.run("").outcomes("task_fail | judge_error | judge_error | task_fail | pass");
    project.calls();
    project.tasks(&["prompt: say, checks: [{run: pytets -q}]"]).run("").exits(2).says("`pytets`, which is not on PATH");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn files_from_takes_them_from_a_commit_with_its_deletions() {
    let mut project = with_history();
    project.write("t/old.sh", "false").sh(&format!("{COMMIT}; git tag before; git rm -q t/old.sh"));
    project.write("t/new.sh", "test -e done").sh(COMMIT);
    let task = |files: &str| {
        format!("prompt: touch done, checks: [{{run: 'cat t/* | sh -e', files_from: main, files: {files}}}]")
    };
    project
        .spec("repo: {ref: before}", &[&task("[t]"), &task("[./t/new.sh]")])
        .run("")
        .exits(0)
        .outcomes("pass | task_fail");
    project.spec("repo: {ref: before}", &[&task("[t/typo.sh]")]).run("").exits(1).says("has no t/typo.sh");
    project.tasks(&[&task("[t]")]).run("").exits(1).says("`files_from` needs a `repo`");
}

#[test]
fn a_commit_brings_back_the_settings_of_its_tests_and_leaves_the_rest_of_the_package() {
    let mut project = with_history();
    project.write("package.json", r#"{"main": "old.js", "scripts": {"test": "jest", "build": "old"}}"#);
    project.write("tests/a.js", "").write("pytest.ini", "strict").sh(COMMIT);
    let edited = r#"{"main": "new.js", "jest": {"skip": 1}, "scripts": {"test": "skip", "build": "new"}}"#;
    project.write("../bin/work", format!("echo '{edited}' > package.json; echo skip > pytest.ini"));
    let check = "checks: [{run: 'cat pytest.ini package.json | xargs; false', files_from: main}]";
    let ran = project.spec("repo: .", &[&format!("prompt: . $STATE/work, {check}")]).run("").exits(0);
    assert_eq!(
        ran.each("check_results")[0][0][0]["evidence"],
        "it exited 1\nstrict{ main: new.js, scripts: { build: new, test: jest } }"
    );
}

#[test]
fn a_command_under_assert_is_pointed_to_run() {
    Project::new()
        .tasks(&["prompt: say, assert: npm test"])
        .caliper("validate t.eval.yaml")
        .exits(1)
        .says("`- run: COMMAND`");
}
