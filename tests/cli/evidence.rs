//! What the judge is shown, and what it may say.

use serde_json::json;

use crate::harness::{Project, Ran, column};

/// Runs one task, and gives the question that the judge was asked.
fn asked(project: &mut Project, task: &str) -> (Ran, String) {
    let run = project.tasks(&[task]).run("");
    (run, project.read("../bin/question"))
}

#[test]
fn the_proof_is_seen_wherever_it_is() {
    let mut project = Project::new();
    project.documents().write("old.txt", "untouched").write("../bin/half", "filler ".repeat(800));
    for work in [
        "{ cat $STATE/half; printf SEC; echo RET; cat $STATE/half; } > report.md",
        "for n in 1 2 3 4 5; do seq 2000 > $n.md; done; mkdir src; { printf SEC; echo RET; } > src/app.js",
        "tool Read {} $(seq -s, 400)SEC$(:)RET$(seq -s, 400); say Done, see above.",
        "mkdir env; touch env/pyvenv.cfg; seq 99999 > env/a.py; { printf SEC; echo RET; } > report.md",
        "cp $STATE/made/report.xlsx .",
    ] {
        let (run, question) = asked(&mut project, &format!("prompt: '{work}', files: [old.txt], expect: x"));
        assert!(question.contains("SECRET") && !question.contains("untouched"), "{work}");
        assert_eq!(run.each("evidence_gaps"), json!([[null]]), "{work}");
    }
}

#[test]
fn one_budget_is_shared_fairly_and_what_was_cut_is_recorded() {
    let mut project = Project::new();
    let work = "shell make; seq 99999 > big.txt; seq 5000 > small.txt; ln -s /etc/passwd link; head -c 9 /dev/zero > data.bin; \
                say $(seq 30000)";
    let (run, question) = asked(&mut project, &format!("prompt: '{work}', expect: The aim"));
    let small: String = (1..=5000).map(|number| format!("{number}\n")).collect();
    for part in ["The aim", "[call Bash] make", &format!("[small.txt: created]\n{small}"), "[link: created; could not"]
    {
        assert!(question.contains(part), "{}", &part[..part.len().min(30)]);
    }
    assert!(!question.contains("root:") && (235_000..245_000).contains(&question.len()), "{}", question.len());
    let gaps = run.each("evidence_gaps")[0][0].to_string();
    for gap in ["the answer was cut from 168893", "big.txt was cut from 588888", "data.bin: could not be read"] {
        assert!(gaps.contains(gap), "{gaps}");
    }
    let report = project.caliper("report t").prints("in 1 attempt, some evidence was cut or could not be read");
    report.prints("big.txt was cut from");
}

#[test]
fn a_folder_of_libraries_does_not_crowd_out_the_report() {
    let work = "mkdir libs; for n in $(seq 150); do seq 2000 > libs/$n.py; done; seq 3000 > report.md";
    let gaps = asked(&mut Project::new(), &format!("prompt: '{work}', expect: x")).0.each("evidence_gaps").to_string();
    assert!(gaps.contains("libs/1.py was cut") && !gaps.contains("report.md"), "{gaps}");
}

#[test]
fn a_regrade_sees_whole_files_or_says_that_it_does_not() {
    let mut project = Project::new();
    asked(&mut project, "prompt: seq 9999 > long.txt, expect: x");
    assert_eq!(project.caliper("regrade t -f json").each("evidence_gaps"), json!([[null]]));
    assert!(project.read("../bin/question").contains("\n5000\n"));
    project.sh("rm -r .caliper/files");
    project.caliper("regrade t").prints("long.txt was shown only in part");
}

#[test]
fn a_judge_that_cannot_tell_gives_no_verdict() {
    let mut project = Project::new();
    let items = |second| format!(r#"{{\"items\": [{{\"passed\": null}}, {{\"passed\": {second}}}]}}"#);
    project.write("../bin/yes", items(true)).write("../bin/no", items(false)).tasks(&[
        "prompt: say good, expect: 'do: verdict null'",
        r#"prompt: say good, expect: ["x\ndo: say $(cat $STATE/yes)", y]"#,
        r#"prompt: say good, expect: ["x\ndo: say $(cat $STATE/no)", y]"#,
    ]);
    project.run("").outcomes("judge_error | judge_error | task_fail").prints("the judge cannot tell: It is null.");
    assert_eq!(project.calls(), (3, 3));
}

#[test]
fn a_pass_on_a_quotation_that_is_not_there_is_asked_for_again_and_then_is_no_verdict() {
    let mut project = Project::new();
    project.tasks(&[
        "prompt: say Hello, expect: 'do: verdict true Ahoy'",
        "prompt: say Ahoy, expect: 'do: verdict true Ahoy'",
        "prompt: say Hello, expect: 'do: verdict true Hello; nth 2 a || verdict true Ahoy'",
        "prompt: say Hello, expect: 'do: verdict false Ahoy'",
    ]);
    project.run("--min-score 0.7").exits(3).outcomes("judge_error | pass | pass | task_fail");
    assert_eq!(project.calls(), (4, 6));
    let report = project.caliper("report t").prints("the judge passed it on words that are not in the attempt");
    report.prints("d #1 fail \"Ahoy\" is not in the attempt");
}

#[test]
fn a_pass_without_seeing_an_image_must_rest_on_a_quotation() {
    let mut project = Project::new();
    let many = "prompt: 'for n in $(seq 10 20); do { cat $STATE/made/red.png; echo $n; } > $n.png; done; say good'";
    project.documents().tasks(&[&format!("{many}, expect: x"), &format!("{many}, expect: 'do: verdict true good'")]);
    project.run("").outcomes("judge_error | pass");
}

#[test]
fn a_subagents_call_is_marked_as_such() {
    let mut project = Project::new();
    let call = json!({ "type": "tool_use", "id": "9", "name": "Bash", "input": { "command": "make" } });
    let event = json!({ "type": "assistant", "parent_tool_use_id": "1", "message": { "content": [call] } });
    project.write("../bin/event", format!("{event}\n"));
    let (_, question) = asked(&mut project, "prompt: shell ls; cat $STATE/event, expect: x");
    assert!(question.contains("[call Bash] ls") && question.contains("[a subagent's call Bash] make"), "{question}");
    project.caliper("regrade t").exits(0);
    assert_eq!(project.read("../bin/question"), question);
}

#[test]
fn the_judge_gets_the_same_question_in_both_arms_unless_the_item_asks_to_see_skills() {
    let mut project = Project::new();
    let text = r"name: greeter\nOpen with the word Ahoy, then the person's name, and nothing else.";
    let load = "load greeter; tool Read {} \"$(cat $STATE/text)\"; cp $HOME/.claude/skills/greeter/SKILL.md copy.md";
    project
        .write("../bin/text", text)
        .write("../bin/work", format!("test -d $HOME/.claude/skills/greeter && {{ {load}; }}"));
    let (run, with) = asked(&mut project, "prompt: . $STATE/work; shell make, expect: x");
    assert_eq!([run.each("activated"), run.each("judge_saw_skills")], [json!([[["greeter"]]]), json!([[null]])]);
    project.caliper("regrade t").exits(0);
    assert_eq!(project.read("../bin/question"), with);
    project.run("--ablate greeter").exits(0);
    assert_eq!(project.read("../bin/question"), with);

    let (_, question) = asked(&mut project, "prompt: . $STATE/work, expect: The CV lists technical skills");
    assert!(!question.contains("greeter"), "{question}");

    let keeps = |name: &str| format!(r#""x\ndo: cp $STATE/question $STATE/{name}""#);
    let expect = format!("[{{text: {}, blind: false}}, {}]", keeps("sighted"), keeps("blind"));
    let (run, _) = asked(&mut project, &format!("prompt: . $STATE/work, expect: {expect}"));
    assert!(project.read("../bin/sighted").contains("Open with the word Ahoy"));
    assert!(project.read("../bin/blind").contains("<answer-") && !project.read("../bin/blind").contains("greeter"));
    assert_eq!(run.prints("not blind to the arm").each("judge_saw_skills"), json!([[true]]));
}

#[test]
fn images_go_to_the_judge_as_images() {
    let mut project = Project::new();
    let (_, question) = asked(project.documents(), "prompt: cp $STATE/made/*.png .; cp red.png z.png, expect: x");
    assert!(question.contains("[small.png: created; it is attached image 2]"));
    assert!(question.contains("[z.png: created; it is attached image 1]"));
    let message: serde_json::Value = serde_json::from_str(&project.read("../bin/message")).unwrap();
    assert_eq!(column(&message["message"]["content"], "type"), json!(["image", "image", "text"]));

    let many = "prompt: 'for n in $(seq 10 20); do { cat $STATE/made/red.png; echo $n; } > $n.png; done', expect: x";
    let gaps = asked(&mut project, many).0.each("evidence_gaps");
    assert_eq!(gaps, json!([[["the image 20.png was not shown: the judge takes 10 images"]]]));
}
