//! The HTML report: what it holds, how it is opened, and how it behaves in a browser.

use serde_json::{Value, json};

use crate::harness::{Project, repo};

#[test]
fn a_changed_file_is_shown_as_a_diff_without_its_credentials() {
    let mut project = Project::new();
    project.write("a.txt", "one\ntwo\n").write(".env", "API_TOKEN=first-secret-value\n");
    let work = "echo three >> a.txt; echo b >> b.txt; echo x > .env; echo new > c.txt";
    project.tasks(&[&format!("prompt: {work}, files: [a.txt, .env], setup: cp .env b.txt, assert: pass")]);
    let files = &project.run("").exits(0).never_says("first-secret").each("changed_files")[0][0];
    let diffs = ["@@ -1,2 +1,3 @@\n one\n two\n+three\n", "@@ -1 +1,2 @@\n API_TOKEN=[redacted]\n+b\n"];
    assert_eq!(crate::harness::column(files, "diff"), json!([null, diffs[0], diffs[1], null]));
    project.caliper("report t -f html").prints(r#"<div class="good">+three</div>"#);
}

#[test]
fn open_writes_the_page_of_all_the_arms_and_starts_the_browser() {
    let mut project = Project::collection(&["a", "b"]);
    project.caliper("report --open").exits(1).says("no runs");
    project.caliper("run skills --control -k 1").exits(0);
    project.executable("../bin/browser", "cp \"$2\" opened.html").env("BROWSER", "browser --new-tab");
    for (reference, attempts) in [("", 4), ("a", 2), ("a@full", 1)] {
        assert_eq!(project.caliper(&format!("report {reference} --open")).exits(0).says(".caliper/pages/").out, "");
        assert_eq!(project.read("opened.html").matches("<article").count(), attempts, "{reference}");
    }
    project.caliper("compare a@control a@full --open").exits(0);
    assert!(project.read("opened.html").contains("A: without a"));
    project.env("BROWSER", "false").caliper("report --open -o page.html").exits(2).says("cannot open a browser");
    assert!(project.read("page.html").contains("<article"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_page_works_in_a_browser() {
    let mut project = Project::new();
    let hostile = r"**bold** [link](javascript:alert(1)) ![i](http://localhost:1/i.png) <img src=x onerror=alert(1)>\n\n<script>alert(1)</script>";
    project.write("../bin/answer", hostile).spec(
        "skills: [greeter]",
        &[
            "prompt: 'load greeter; read -r text < $STATE/answer; say $text; test -d ~/.claude/skills/greeter || say plain', checks: [output: bold]",
            "prompt: say needle, checks: [output: needle]",
        ],
    );
    project.table("--control --k 2").exits(0);
    // The first round is so long that the cards of the second are packed.
    project.caliper("report -f json -o all.json").exits(0);
    let mut all: Value = serde_json::from_str(&project.read("all.json")).unwrap();
    for (arm, task) in [(0, 0), (0, 1)] {
        let steps = &mut all["runs"][arm]["results"]["task_results"][task]["attempts"][0]["transcript"];
        *steps = vec![json!({ "role": "assistant", "content": "long ".repeat(9000) }); 30].into();
    }
    all["runs"][0]["results"]["task_results"][1]["attempts"][1]["output"] = "It's <a> *needle*".into();
    project.write("all.json", all.to_string()).caliper("report all.json -f html -o page.html").exits(0);
    assert!((4..8).contains(&project.read("page.html").matches("<noscript>").count()));
    let (tools, script) = (repo("target/tools"), repo("tests/fixtures/browse.js"));
    let path = format!("{}/bin:{}", tools.display(), std::env::var("PATH").unwrap());
    project.env("PATH", &path).env("NODE_PATH", &format!("{}/playwright/node_modules", tools.display()));
    let seen: Value = serde_json::from_str(&project.sh(&format!("node '{}' page.html", script.display()))).unwrap();
    let wanted = json!({
        "on the overview": 0, "after a click": 4, "side by side": true, "bold": 2, "live markup": 0,
        "transcript is shown": [false, true], "failed": 2, "failed with the skill": 0, "tasks with the text": ["b"],
        "by keyboard": "b", "back": "a", "backgrounds": ["rgb(255, 255, 255)", "rgb(13, 17, 23)"],
        "overflows on a phone": [false, false], "without the script": 8, "requests": 0, "complaints": [],
    });
    assert_eq!(seen, wanted);
}
