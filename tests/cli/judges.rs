//! A judge's process is used again only when that is safe, and never outlives the command.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Project, children, eventually, items, signal};

/// With a stand-in that is recent enough to be asked to rewind.
fn project() -> Project {
    let mut project = Project::new();
    project.write("../bin/version", "2.1.358 (Claude Code)\n");
    project
}

/// The judges that were asked, each once.
fn judges(project: &Project) -> Vec<String> {
    let mut ids: Vec<_> = project.read("../bin/judges").lines().map(str::to_owned).collect();
    ids.dedup();
    ids
}

fn assert_nothing_is_left(project: &Project) {
    assert!(!project.is_busy());
    assert_eq!(project.sh("ls -A $TMPDIR"), "");
}

#[test]
fn one_process_gives_several_verdicts_and_each_has_its_own_spend() {
    let mut project = project();
    project.tasks(&["prompt: say good, expect: x", "prompt: say bad, expect: x", "prompt: say good, expect: x"]);
    let run = project.run("--workers 1").exits(0).outcomes("pass | task_fail | pass");
    for task in items(&run.each("judge_spend")) {
        assert_eq!(task[0]["usage"]["total_tokens"], json!(100));
        assert!((task[0]["cost_usd"].as_f64().unwrap() - 0.01).abs() < 1e-9);
    }
    assert_eq!(judges(&project).len(), 1);
    assert_nothing_is_left(&project);
}

#[test]
fn a_judge_that_does_not_confirm_an_empty_conversation_is_replaced() {
    for rewind in ["rewound false", "rewound true 1", "exit", "true"] {
        let mut project = project();
        let first = format!("prompt: say good, expect: 'do: rewind() {{ {rewind}; }}'");
        project.tasks(&[&first, "prompt: say good, expect: x"]).run("--workers 1").exits(0).outcomes("pass | pass");
        assert_eq!((judges(&project).len(), project.calls()), (2, (2, 2)), "{rewind}");
        assert_nothing_is_left(&project);
    }
}

#[test]
fn a_slow_judge_does_not_hold_up_the_next_verdict() {
    let mut project = project();
    // Neither verdict comes until both have been asked for.
    let meet = |own, other| format!("prompt: say good, expect: 'do: touch $STATE/{own}; await {other}'");
    project.tasks(&[&meet("a", "b"), &meet("b", "a")]).run("--workers 2").exits(0).outcomes("pass | pass");
    assert_eq!(judges(&project).len(), 2);
    assert_nothing_is_left(&project);
}

#[test]
fn a_judge_that_failed_is_replaced() {
    let mut project = project();
    // In a subshell, the failure leaves the judge running and willing to rewind.
    let fails = "prompt: say good, expect: 'do: finish() { (fail 400 no); }'";
    project.tasks(&[fails, "prompt: say good, expect: x"]);
    project.run("--workers 1").outcomes("judge_error | pass");
    assert_eq!(judges(&project).len(), 2);
}

#[test]
fn a_question_with_another_schema_gets_another_process() {
    let mut project = project();
    project.tasks(&["prompt: say good, expect: x", "prompt: say good, expect: [x, y]"]).run("--workers 1");
    assert_eq!(judges(&project).len(), 2);
    assert_nothing_is_left(&project);
}

#[test]
fn an_idle_judge_ends_with_a_run_that_is_interrupted_or_killed() {
    for sent in [Signal::INT, Signal::KILL] {
        let mut project = project();
        project.tasks(&["prompt: say good, expect: x", "prompt: await go, expect: x"]);
        let run = project.start("run t.eval.yaml --k 1 --workers 1");
        eventually("the verdict", || project.saved().contains("It is true."));
        eventually("the second agent", || project.read("../bin/calls").matches("agent").count() == 2);
        assert!(children(&run).len() >= 2, "the judge waits beside the agent");
        signal(&run, sent);
        project.finish(run);
        if sent == Signal::INT {
            assert_nothing_is_left(&project);
        }
        eventually("the judge to end", || !project.is_busy());
    }
}

#[test]
fn a_reply_that_cannot_be_read_is_asked_for_once_more() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say good, expect: 'do: say Here it is. $answer'",
        "prompt: say good, expect: 'do: nth 2 a || say Looks fine'",
        "prompt: say good, expect: 'do: say Looks fine'",
    ]);
    let run = project.run("").outcomes("pass | pass | judge_error");
    assert_eq!(project.calls(), (3, 5));
    assert_eq!(run.each("judge_spend")[1][0]["usage"]["total_tokens"], 200);
}

/// Claude Code 2.1.287 and earlier attach the file of an `@path` unless this variable is set. It also takes away the
/// listing of skills, so the agent must not have it.
#[test]
fn claude_code_attaches_files_only_for_the_agent() {
    let mut project = Project::new();
    let note = |role: &str| format!("echo $CLAUDE_CODE_DISABLE_ATTACHMENTS > $STATE/{role}-switch");
    let task = format!(
        r#"prompt: "{}; say good", user: "Brief.\ndo: {}; stop", expect: "Fine.\ndo: {}""#,
        note("agent"),
        note("user"),
        note("judge")
    );
    project.tasks(&[&task]).run("").exits(0).outcomes("pass");
    let switches = ["agent", "user", "judge"].map(|role| project.read(&format!("../bin/{role}-switch")));
    assert_eq!(switches, ["\n", "1\n", "1\n"]);
}
