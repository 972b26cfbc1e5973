//! Tasks of several turns, with the stand-in agent. `real::conversations` has the real CLIs.

use serde_json::{Value, json};

use crate::harness::{Project, Ran, column, items};

/// A brief under which the stand-in, as the user, runs `code`.
fn user(code: &str) -> String {
    format!("user: \"Secretly fond of CSV.\\ndo: {code}\"")
}

/// The log of the first attempt at each task.
fn logs(run: &Ran) -> Value {
    items(&run.each("conversation")).iter().map(|task| task[0].clone()).collect()
}

#[test]
fn replies_come_first_and_then_the_simulated_user_until_it_stops() {
    let mut project = Project::new();
    let brief = user("stop; nth 1 first && not_told; nth 2 second && reply 'say third'");
    project.tasks(&[&format!(
        "prompt: say first, replies: ['load greeter; shell hidden; say second'], {brief}, activates: [greeter], checks: [output: third]"
    )]);
    let run = project.run("").exits(0).outcomes("pass").prints("was asked something that `user` does not say");
    let log = &logs(&run)[0];
    assert_eq!(column(&log["turns"], "opened_by"), json!(["prompt", "reply", "not_told", "user"]));
    assert_eq!([&log["ended"], &log["user"]["calls"]], [&json!("user_stopped"), &json!(3)]);
    assert_eq!(run.each("activation_passed"), json!([[true]]));
    let totals = &run.json()["usage_totals"];
    assert_eq!(
        [&totals["total_tokens"], &totals["user_tokens"], &totals["judge_tokens"]],
        [&json!(400), &json!(300), &json!(null)]
    );

    let seen = project.read("../bin/question");
    assert!(seen.contains("[user] say first\n[agent] first\n") && seen.contains("Secretly fond"), "{seen}");
    assert!(!seen.contains("[call") && !seen.contains("the answer matches"), "{seen}");
    assert!(!run.each("transcript").to_string().contains("Secretly"));
    project
        .caliper("report t -v")
        .prints("a 4 the simulated user stopped (1)")
        .prints("Simulated user 3 calls · 300 tokens")
        .prints("4 simulated user say third");
}

#[test]
fn the_record_says_why_each_conversation_ended_and_a_broken_user_is_not_the_skills_fault() {
    let mut project = Project::new();
    let task = |later: &str| format!("prompt: say hi, {later}, checks: [output: never], activates: [greeter]");
    project.tasks(&[
        &task("replies: [say 1, say 2]"),
        &task(&format!("{}, max_turns: 3", user("reply 'say more'"))),
        &task("replies: [fail 400 No, say 2]"),
        &task(&user("say Hmm")),
        &task(&user("fail 400 Refused")),
    ]);
    let run = project.run("").outcomes("task_fail | task_fail | infra_error | infra_error | infra_error");
    assert_eq!(
        column(&logs(&run), "ended"),
        json!(["replies_used", "max_turns", "agent_error", "user_error", "user_error"])
    );
    assert_eq!(run.each("activation_passed"), json!([[false], [false], [null], [null], [null]]));
    run.prints("turn 2: No").prints("the simulated user gave no reply to turn 1: Refused");
}

#[test]
fn a_check_can_be_held_to_a_turn() {
    let mut project = Project::new();
    let checks = [
        ("{not: {tool: shell}, turn: 1}", true),
        ("{not: {tool: shell, turn: 2}}", false),
        ("{tool: shell}", true),
        ("{output: one, turn: 1}", true),
        ("{output: one}", false),
        ("{file: made, turn: 1}", false),
        ("{file: made, turn: 2}", true),
        ("{file: made}", false),
        ("{max_tokens: 100, turn: 2}", true),
        ("{max_tokens: 100}", false),
        ("{output: ., turn: 5}", false),
        ("{max_tool_calls: 0, turn: 5}", true),
    ];
    let written = checks.map(|(check, _)| check).join(", ");
    let replies = "['shell x; touch made', rm made]";
    project.tasks(&[&format!("prompt: say one, replies: {replies}, {}, checks: [{written}]", user("stop"))]);
    let run = project.run("").prints("in turn 1, shell is not called").prints("the conversation ended after turn 3");
    assert_eq!(column(&run.each("check_results")[0][0], "passed"), json!(checks.map(|(_, passed)| passed)));
}

#[test]
fn the_judge_sees_the_whole_dialogue_and_not_the_brief_also_in_a_regrade() {
    let mut project = Project::new();
    project.tasks(&[&format!("prompt: say Which, replies: [say good], {}, expect: It asks", user("stop"))]);
    project.run("").outcomes("pass");
    let seen = project.read("../bin/question");
    assert!(seen.contains("[agent] Which\n[user] say good\n") && !seen.contains("Secretly"), "{seen}");
    project.calls();
    let again = project.caliper("regrade t -f json").outcomes("pass");
    assert_eq!((project.read("../bin/question"), project.calls()), (seen, (0, 1)));
    assert_eq!(logs(&again)[0]["ended"], "user_stopped");
    project.tasks(&["prompt: say Which, replies: [other], expect: It asks"]);
    project
        .caliper("regrade t --spec t.eval.yaml")
        .says("the later turns of `a` have changed")
        .prints("1 paid for by earlier runs");
}

#[test]
fn a_conversation_is_reused_resumed_and_sharded_only_while_its_user_is_the_same() {
    let mut project = Project::new();
    let task =
        |reply: &str, code: &str| format!("prompt: say hi, replies: [{reply}], {}, checks: [output: ok]", user(code));
    project.tasks(&[&task("':'", "nth 2 user && fail 400 No; stop")]);
    project.run("--k 2 --workers 1").outcomes("pass infra_error");
    project.run("--resume --user-model other").exits(1).says("the simulated user changed");
    assert_eq!(project.calls().0, 4);
    let resumed = project.run("--resume").outcomes("pass pass").json();
    assert_eq!((project.calls().0, &resumed["run"]["discarded"]["usage"]["total_tokens"]), (2, &json!(200)));

    for (flags, turns) in [("", 0), ("--user-model other", 4)] {
        project.run(&format!("--k 2 --reuse {flags}")).outcomes("pass pass");
        assert_eq!(project.calls().0, turns, "{flags}");
    }
    project.tasks(&[&task("'true'", "stop")]);
    project
        .run("--resume")
        .exits(1)
        .says("the conversation (`replies`, `user` or `max_turns`) of the task `a` changed");
    for shard in 1..=2 {
        project.run(&format!("--k 2 --reuse --shard {shard}/2 -o {shard}.json")).outcomes("pass");
    }
    assert_eq!(project.calls().0, 4);
    let whole = project.caliper("merge 1.json 2.json -o whole.json -f json").outcomes("pass pass").json();
    assert_eq!(whole["usage_totals"]["user_calls"], 2);
}

#[test]
fn the_simulated_user_counts_against_the_ceiling() {
    let mut project = Project::new();
    project.tasks(&[&format!("prompt: ':', {}, max_turns: 3, checks: [output: ok]", user("reply :"))]);
    // Three turns and two replies take five cents.
    project.run("--k 9 --max-cost 0.14").exits(2).outcomes("pass pass").says("another conversation would not fit");
    assert_eq!(project.calls(), (6, 4));
    // Turns that no conversation has needed keep none from starting.
    project.tasks(&[&format!("prompt: ':', {}, max_turns: 200, checks: [output: ok]", user("stop"))]);
    project.run("--k 3 --max-cost 0.06").exits(0).outcomes("pass pass pass");
    project.table("--k 1 --control").prints("Of that the simulated user: 200 tokens · $0.0200");
}

#[test]
fn a_later_turn_that_was_throttled_is_said_again_in_the_same_conversation() {
    let mut project = Project::new();
    project
        .tasks(&["prompt: kept=yes, replies: ['nth 1 turn && refuse 429 Slow || say $kept'], checks: [output: 'yes']"]);
    assert_eq!(project.run("").outcomes("pass").each("retries"), json!([[1]]));
}

#[test]
fn turns_that_cannot_come_are_refused_or_warned_of() {
    let mut project = Project::new();
    for (task, code, words) in [
        ("checks: [{output: x, turn: 2}]", 1, "the task has at most 1 turn"),
        ("replies: [a], checks: [{output: x, turn: 0}]", 1, "`turn` must be from 1"),
        ("replies: [a], checks: [{not: {output: x, turn: 1}, turn: 2}]", 1, "has `turn` twice"),
        ("replies: [' '], expect: x", 1, "is blank"),
        ("user: x, max_turns: 201, expect: x", 1, "the limit of 200"),
        ("replies: [a, 42], max_turns: 2, expect: x", 0, "`max_turns` cuts 1 turn of `replies`"),
        ("user: x, max_turns: 1, expect: x", 0, "leaves no turn for `user`"),
        ("replies: [/export, /greeter], expect: x", 0, "a reply starts with /export"),
        ("max_turns: 4, expect: x", 0, "nobody replies"),
    ] {
        project.tasks(&[&format!("prompt: hi, {task}")]).caliper("validate t.eval.yaml").exits(code).says(words);
    }
}

#[test]
fn a_simulated_user_can_leave_a_choice_open_and_the_report_quotes_what_it_was_not_told() {
    let mut project = Project::new();
    let task = |first: &str, play| {
        format!("prompt: 'say {first}', user: \"Hi.\\ndo: {play}\", max_turns: 2, checks: [output: no]")
    };
    project.tasks(&[
        &task("CSV or JSON?", "your_choice"),
        &task("Fine. Which port is it on? Then I can start.", "not_told"),
    ]);
    let run = project.run("").prints("I have no preference. Choose what you think is best.");
    assert_eq!(run.each("conversation")[1][0]["not_told"], json!(["Which port is it on?"]));
    let warning =
        "in 1 attempt, the simulated user was asked something that `user` does not say: \"Which port is it on?\"";
    project.caliper("report t").prints(warning).prints("not told Which port is it on?");
}
