//! A saved attempt is taken again only while it is true, and is found when it is wanted.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{KEY, Project, column, eventually, signal};

const PASSES: &str = "prompt: say good, checks: [output: good]";
const READS_GOLD: &str = "import os, pathlib\nassert (pathlib.Path(os.environ['CALIPER_SPEC_DIR']) / 'data' / 'gold.txt').read_text() == '1'";

#[test]
fn a_cheap_first_attempt_and_a_slow_judge_do_not_break_the_ceiling() {
    let mut project = Project::new();
    project.tasks(&["prompt: nth 1 a || turns=99; say good, expect: 'do: sleep 0.2'"]);
    project.run("--k 50 --workers 2 --max-cost 1").exits(2).says("the budget is exhausted");
    assert!(project.calls().0 <= 3, "one at $0.01, and at most one a worker at $1");
}

#[test]
fn an_assert_depends_on_all_that_it_can_reach() {
    let mut project = Project::new();
    project.write("gold.py", READS_GOLD).write("data/gold.txt", "1").write("limit.py", "N = 1");
    project.write("imports.py", "from limit import N\nassert N == 1");
    let inline = r#"prompt: x, assert: 'import os; assert open(os.environ["CALIPER_OUTPUT"]).read() == "ok"'"#;
    project
        .tasks(&["prompt: x, assert: gold.py", "prompt: x, assert: imports.py", inline])
        .run("")
        .outcomes("pass | pass | pass");
    project.sh("mkdir other; cp t.eval.yaml other; caliper report t -f html -o report.html; cp -R greeter unrelated");
    project.sh("caliper run t.eval.yaml -k 1 --reuse > log.txt 2>&1; rm log.txt");
    assert_eq!(project.calls(), (3, 0), "specs, skills, reports and the command's own log are no inputs");
    project
        .write("data/gold.txt", "2")
        .write("limit.py", "N = 22")
        .run("--reuse")
        .outcomes("task_fail | task_fail | pass");
    assert_eq!(project.calls(), (2, 0));
    project.caliper("compare t@previous t").prints("a hook or an assert may read: data/gold.txt, limit.py");
    let resumed = project.write("data/gold.txt", "3").run("--resume").exits(0).json();
    assert!(resumed["warnings"][0].as_str().unwrap().ends_with("may read: data/gold.txt"));
    project.caliper("report t").prints("before the run was resumed, files beside the spec changed");
}

#[test]
fn inputs_name_what_a_hook_reads_and_a_change_to_one_is_refused() {
    let mut project = Project::new();
    let task = format!(r#"{PASSES}, setup: 'sh "$CALIPER_SPEC_DIR/make.sh" >> $CALIPER_SPEC_DIR/log'"#);
    project.write("make.sh", "echo one").spec("inputs: [make.sh]", &[&task]).run("").exits(0);
    project.run("--reuse").exits(0);
    assert_eq!(project.calls(), (1, 0));
    project
        .write("make.sh", "echo two")
        .run("--resume")
        .exits(1)
        .says("the `inputs` of the task `a` changed (make.sh)");
    project.run("--reuse").exits(0);
    assert_eq!(project.calls(), (1, 0));
    project.run("--k 2 --shard 1/2 -o 1.json").exits(0);
    project.write("make.sh", "echo three").run("--k 2 --shard 2/2 -o 2.json").exits(0);
    project.caliper("merge 1.json 2.json -o all.json").exits(1).says("(make.sh)");
    project.tasks(&[&format!("{task}, inputs: [mak.sh]")]).run("").exits(1).says("mak.sh does not exist");
}

#[test]
fn the_assert_that_runs_is_the_one_that_was_fingerprinted() {
    for (file, good, bad) in [
        ("check.py", "import limit", "assert False"),
        ("check", "#!/bin/sh\ntest -f \"${0%/*}/limit.py\"", "#!/bin/sh\nfalse"),
    ] {
        let mut project = Project::new();
        project.executable(file, "").write(file, good).write("limit.py", "");
        project.tasks(&[&format!("prompt: echo > $STATE/began; await edited, assert: ./{file}")]);
        let child = project.start("run t.eval.yaml -k 1 -f json");
        project.await_state("began");
        project.write(file, bad).write("../bin/edited", "");
        project.finish(child).outcomes("pass");
        project.write(file, good).run("--reuse").outcomes("pass");
        assert_eq!(project.calls(), (1, 0));
    }
}

#[test]
fn an_attempt_whose_input_was_edited_meanwhile_is_not_reused() {
    let mut project = Project::new();
    project.write("gold.py", READS_GOLD).write("data/gold.txt", "1");
    let child = project
        .tasks(&["prompt: echo > $STATE/began; await edited, assert: gold.py"])
        .start("run t.eval.yaml -k 1 -f json");
    project.await_state("began");
    project.write("data/gold.txt", "22").write("../bin/edited", "");
    project.finish(child).outcomes("task_fail");
    project.write("data/gold.txt", "1").run("--reuse").outcomes("pass");
}

#[test]
fn another_port_or_header_is_another_provider_to_reuse() {
    let mut project = Project::new();
    project.tasks(&[PASSES]);
    for (name, value, paid) in [
        ("ANTHROPIC_BASE_URL", "http://localhost:4000", 1),
        ("ANTHROPIC_BASE_URL", "http://localhost:4001", 1),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Route: small\nX-Api-Key: one", 1),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Route: small\nX-Api-Key: two", 0),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Route: large\nX-Api-Key: two", 1),
    ] {
        project.env(name, value).run("--reuse").exits(0);
        assert_eq!(project.calls().0, paid, "{value}");
    }
    project.caliper("compare t@previous t").prints("the provider's port or headers changed");
}

#[test]
fn a_name_that_comes_to_mean_another_model_is_warned_of() {
    let mut project = Project::new();
    project.sh("cp -L ../bin/claude ../bin/copy; sed 's/stand-in\\\\/successor\\\\/g' ../bin/copy > ../bin/next; chmod +x ../bin/next");
    project.tasks(&[PASSES]).run("--k 2 -m sonnet --max-tokens 1").exits(2);
    project.sh("mv ../bin/next ../bin/claude");
    let warning = "the attempts were made by more than one model: stand-in, successor";
    assert_eq!(project.run("--resume -m sonnet").exits(0).json()["warnings"], json!([warning]));
    project.caliper("report t").prints(warning);
}

#[test]
fn specs_of_one_name_have_their_own_histories() {
    let mut project = Project::new();
    let spec = |answer: &str| format!("tasks: [{{name: x, prompt: say {answer}, checks: [output: good]}}]");
    project.write("a/greeter.eval.yaml", spec("good")).write("b/greeter.eval.yaml", spec("bad"));
    project.write("greeter/evals/evals.json", r#"[{"prompt": "x", "should_trigger": false}]"#);
    project.caliper("run a -k 1").exits(0);
    project.caliper("report b/greeter.eval.yaml").exits(1).says("another spec with that name");
    project.caliper("run b --resume").exits(1).says("no run of `greeter` to resume");
    project.caliper("run b greeter -k 1").exits(0).says("greeter (b/greeter.eval.yaml)");
    project.caliper("run a -k 2").exits(0);
    for (name, outcomes) in [
        ("a/greeter.eval.yaml", "pass pass"),
        ("a/greeter.eval.yaml@previous", "pass"),
        ("greeter@previous", "pass"),
        ("b/greeter.eval.yaml", "task_fail"),
        ("greeter/evals/evals.json", "not_checked"),
    ] {
        project.caliper(&format!("report {name} -f json")).outcomes(outcomes);
    }
    project.caliper("list").prints("greeter (a/greeter.eval.yaml) 2");
    project.sh("mv a moved");
    project.caliper("report moved/greeter.eval.yaml -f json").outcomes("pass pass");
}

#[test]
fn resume_and_previous_take_the_run_that_matches() {
    for [first, second] in [["--ablate greeter", "--ablate farewell"], ["-m opus", "-m haiku"]] {
        let mut project = Project::new();
        let id =
            project.tasks(&[PASSES]).run(&format!("--k 2 --max-tokens 1 {first}")).exits(2).json()["run"]["id"].clone();
        project.run(second).exits(0);
        assert_eq!(project.run(&format!("--resume {first}")).exits(0).outcomes("pass pass").json()["run"]["id"], id);
        project.run(first).exits(0);
        assert_eq!(project.caliper("report t@previous -f json").json()["run"]["id"], id);
        assert_eq!(project.calls(), (4, 0));
    }
}

#[test]
fn a_run_that_was_saved_elsewhere_is_resumed_from_there() {
    let mut project = Project::new();
    // A folder in the place of the results file keeps it from being saved, and the journal loses its attempts.
    let spoil = format!(
        "cd {}/.caliper/results/t; for j in *.journal; do mkdir ${{j%.*}}.json; done",
        project.folder.display()
    );
    project.tasks(&[&format!("prompt: 'nth 1 a && {{ {spoil}; }}; say good', checks: [output: good]")]);
    project.run("--k 3 --max-tokens 250 --no-sandbox").exits(2).says("cannot save the run");
    project
        .sh("cd .caliper/results/t; rmdir *.json; for j in *.journal; do head -1 $j > x; touch -r $j x; mv x $j; done");
    project.run("--resume").exits(0).outcomes("pass pass pass").prints("the sandbox");
    assert_eq!(project.calls(), (3, 0));
}

#[test]
fn a_second_interrupt_during_an_assert_does_not_lose_the_attempt() {
    let mut project = Project::new();
    let state = project.path("../bin").display().to_string();
    project.executable(
        "check",
        &format!("echo > {state}/began; until [ -e {state}/go ]; do sleep 0.02; done; test -f made"),
    );
    let child = project
        .tasks(&["prompt: touch made; say good, assert: ./check, expect: fine"])
        .start("run t.eval.yaml -k 1 -f json");
    project.await_state("began");
    // Two signals of one kind may arrive as one.
    signal(&child, Signal::INT);
    signal(&child, Signal::TERM);
    project.finish(child).outcomes("judge_error").prints("the run ended before the assert did");
    project.write("../bin/go", "").run("--resume").exits(0).outcomes("pass");
    assert_eq!(project.calls(), (1, 1));
    assert_eq!(project.sh("ls ../tmp"), "");
}

#[test]
fn the_next_run_clears_the_login_from_the_kept_workspaces_of_a_killed_one() {
    let mut project = Project::new();
    let login = json!({"claudeAiOauth": {"accessToken": KEY, "expiresAt": 9_999_999_999_999_u64}});
    project.env("ANTHROPIC_API_KEY", "").write("../home/.claude/.credentials.json", login.to_string());
    project.tasks(&["prompt: touch made; echo > $STATE/began; await go, activates: []"]);
    let child = project.start("run t.eval.yaml -k 1 --keep-workspace");
    project.await_state("began");
    signal(&child, Signal::KILL);
    project.finish(child);
    let copies = format!("grep -rl {KEY} ../tmp || true");
    assert_ne!(project.sh(&copies), "");
    project.write("../bin/go", "");
    eventually("the login to be cleared", || project.run("").code == Some(0) && project.sh(&copies).is_empty());
    assert_eq!(project.sh("find ../tmp -name made | wc -l"), "1");
}

#[test]
fn a_folder_that_all_users_share_is_the_root_of_no_project_below_it() {
    for marker in [".git", ".caliper"] {
        let mut project = Project::new();
        project.tasks(&[PASSES]).sh(&format!("chmod 1777 ..; mkdir ../{marker}"));
        project.run("").outcomes("pass");
        assert!(project.path(".caliper/results/t").is_dir());
        assert!(!project.path("../.caliper/results").exists());
    }
    // Some file systems, such as Windows drives under WSL, show every folder as writable by all.
    let mut project = Project::new();
    project.tasks(&[PASSES]).sh("chmod 777 ..; mkdir ../.git");
    project.run("").outcomes("pass");
    assert!(project.path("../.caliper/results/t").is_dir());
}

#[test]
fn a_runs_age_comes_from_the_run_and_not_from_its_files_name() {
    let mut project = Project::new();
    project.tasks(&["prompt: say $(cat $STATE/answer), checks: [output: good]"]);
    let old =
        project.write("../bin/answer", "bad").run("-o .caliper/results/t/baseline.json").json()["run"]["id"].clone();
    let new = project.write("../bin/answer", "good").run("-o .caliper/results/t/copy.json").json()["run"]["id"].clone();
    assert_eq!(column(&project.caliper("list t -f json").json(), "run"), json!(["baseline", old, "copy", new]));
    project.caliper("report t -f json").outcomes("pass");
    project.caliper("report t@previous -f json").outcomes("task_fail");
    project.caliper("prune --keep 2").prints("nothing to remove");
    project
        .caliper("prune --keep 1 --dry-run")
        .prints("Would remove 2 runs")
        .prints("baseline.json")
        .never_says("copy.json");
    project.run("--resume").outcomes("pass");
    project.run("--reuse").outcomes("pass");
    assert_eq!(project.calls(), (2, 0));
}

#[test]
fn a_run_with_no_id_is_as_old_as_its_end() {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("--shard 1/1 -o 1.json").exits(0);
    project.caliper("merge 1.json -o .caliper/results/t/whole.json").exits(0);
    let mut whole: Value = serde_json::from_str(&project.read(".caliper/results/t/whole.json")).unwrap();
    whole["run"]["timestamp"] = json!("2020-01-01T00:00:00Z");
    project.write(".caliper/results/t/whole.json", whole.to_string());
    assert_eq!(project.caliper("list t -f json").json()[0]["run"], "whole");
}
