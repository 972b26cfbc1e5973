//! `report` and `list`, in every format.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Project, Ran, column};

/// A project whose store holds these results of the Python tool as runs of `greeter`.
fn store(files: &[&str]) -> Project {
    let mut project = Project::bare();
    project.copy("tests/fixtures/python/results");
    for (day, file) in (1..).zip(files) {
        let results = project.read(&format!("{file}.json"));
        project.write(&format!(".caliper/results/greeter/2026-01-0{day}T10-00-00Z.json"), results);
    }
    project
}

#[test]
fn a_report_fits_80_columns_and_points_at_the_cause() {
    let project = store(&[]);
    for (name, args) in
        [("edited", "v0.21/edited.json"), ("mixed", "v0.21/mixed.json"), ("oldest", "v0.9/baseline.json")]
    {
        let report = project.caliper(&format!("report {args}")).exits(0).out;
        assert!(report.lines().all(|line| line.chars().count() <= 80), "{report}");
        assert_snapshot!(name, report);
    }
    assert_snapshot!("markdown", project.caliper("report v0.21/edited.json -f markdown").out);
}

#[test]
fn verbose_adds_pass_at_j_the_matrix_and_the_transcripts() {
    let report = store(&[]).caliper("report v0.21/edited.json --verbose");
    report
        .prints("1 50% 50% 2 2 83% 17% 2 3 100% 0% 2")
        .prints("greeter 5/6 83% farewell (1)")
        .prints("Bash {\"command\":\"echo 'Howdy Lee' > card.txt\"}");
}

#[test]
fn junit_tells_failures_from_errors() {
    let xml = store(&[]).caliper("report v0.21/mixed.json -f junit").exits(0);
    xml.prints(r#"<testsuite name="mixed.success" tests="30" skipped="0" errors="6" failures="7">"#)
        .prints("one is not two");
}

#[test]
fn junit_has_only_the_elements_and_attributes_that_jenkins_accepts() {
    let mut project = store(&[]);
    project.copy("tests/fixtures/format-1");
    let mut shapes = BTreeSet::new();
    for results in ["v0.21/mixed.json", "run.json", "decay.json"] {
        project.caliper(&format!("report {results} -f junit -o r.xml")).exits(0);
        let listed = project.sh("python3 -c \"import xml.etree.ElementTree as E
for element in E.parse('r.xml').iter(): print(element.tag, *sorted(element.attrib))\"");
        shapes.extend(listed.lines().map(str::to_owned));
    }
    // Each of these is valid in junit-10.xsd of Jenkins's xUnit plugin. Check a new one against it.
    let valid = [
        "error message type",
        "failure message type",
        "properties",
        "property name value",
        "testcase classname name",
        "testcase classname name time",
        "testsuite errors failures name skipped tests",
        "testsuites errors failures name tests",
    ];
    assert_eq!(Vec::from_iter(shapes), valid);
}

#[test]
fn list_shows_each_run_and_the_trend_past_a_damaged_file() {
    let mut project = store(&["v0.10/full", "v0.21/ablated", "v0.21/edited", "v0.21/full"]);
    project.write(".caliper/results/greeter/2026-01-05T10-00-00Z.json", "{\"run\": ");
    for _cold_then_warm in 0..2 {
        let list = project.caliper("list greeter").exits(0).says("2026-01-05T10-00-00Z.json is not a results file");
        assert_snapshot!("list", list.out);
    }
    let runs = project.caliper("list greeter.eval.yaml -f json").json();
    assert_eq!(column(&runs, "ablated"), json!([[], ["greeter"], [], []]));
    project.caliper("report greeter --run 2026-01-02T10-00-00Z").exits(0).prints("without greeter");
    project.caliper("list").prints("greeter 4 2026-01-04T10-00-00Z claude-code 2.1.358 100% 100%");
    project.env("COLUMNS", "40").caliper("list greeter").prints("2026-01-02T10-00-00Z claude-code");
    project.caliper("list greter").exits(1).says("did you mean `greeter`");
}

#[test]
fn results_open_however_they_were_saved_unless_they_are_from_the_future() {
    let mut project = store(&[]);
    let (plain, results) = (project.caliper("report v0.21/full.json").out, project.read("v0.21/full.json"));
    assert_eq!(
        project
            .write("full.json", format!("\u{feff}{}", results.replace('\n', "\r\n")))
            .caliper("report full.json")
            .out,
        plain.replace("v0.21/", "")
    );
    project
        .write("full.json", results.replacen('{', "{\"schema_version\": 99,", 1))
        .caliper("report full.json")
        .exits(1)
        .says("upgrade caliper");
}

#[test]
fn an_agents_text_stays_text_in_every_format() {
    let mut project = Project::new();
    project.write("../bin/answer", r"\u001b[2J\u0000<script>x</script>]]>|```").env("CLICOLOR_FORCE", "1");
    let spec = "tasks: [{name: \"<img src=x>|\\e[2J\", prompt: 'read -r text < $STATE/answer; say $text', checks: [output: absent]}]";
    project.write("t.eval.yaml", spec).caliper("run t.eval.yaml --k 1").exits(0).never_says("\u{1b}[2J");
    let report = |format: &str| {
        project.caliper(&format!("report t -v -f {format}")).exits(0).never_says("\u{1b}[2J").never_says("\0")
    };
    report("table").prints(r"\u{1b}[2J");
    report("html").never_says("<script>x").never_says("<img");
    report("markdown").prints(r"| \<img src=x\>\|").prints("````text");
    let xml = report("junit").out;
    let parsed = project
        .write("r.xml", xml)
        .sh("python3 -c \"import xml.etree.ElementTree as E; print(E.parse('r.xml').find('.//failure').text)\"");
    assert!(parsed.contains("<script>x</script>]]>"), "{parsed}");
}

/// Checks both streams as GitHub's runner reads them.
#[track_caller]
fn gives_no_log_command(ran: Ran) -> Ran {
    for line in ran.both().split(['\n', '\r']) {
        assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line}");
    }
    ran
}

#[test]
fn no_text_becomes_a_command_in_a_github_log() {
    let mut project = Project::new();
    let answer = format!("{}\n  ::add-mask::answer ###[error]answer", "::error::wrapped ".repeat(20));
    project.write("../bin/answer", json!(answer).to_string().trim_matches('"'));
    project.write("../bin/verdict", r#"{\"passed\": false, \"reasoning\": \"no\\n::warning::judge\"}"#);
    let says = |file: &str| format!("read -r text < $STATE/{file}; answer=$text");
    let spec = json!({"tasks": [
        {"name": "::error::name ##[group]name", "prompt": says("answer"), "assert": "print('a\\n::notice::assert'); assert False"},
        {"name": "b", "prompt": says("answer"), "expect": format!("do: {}", says("verdict"))},
    ]});
    project.write("t.eval.yaml", spec.to_string());
    gives_no_log_command(project.caliper("run t.eval.yaml --k 1 -v")).exits(0).prints(r"\::error::wrapped");
    gives_no_log_command(project.caliper("run t.eval.yaml --task 'x\n::error::flag'")).exits(1).says("::error::flag");

    let report = |flags: &str| gives_no_log_command(project.caliper(&format!("report t -v {flags}"))).exits(0);
    for flags in ["-f table", "-f markdown", "-f html", "-f junit", "-o /dev/stdout"] {
        report(flags).prints(":notice::assert").prints(":warning::judge");
    }
    assert_eq!(report("-f json").each("output"), json!([[answer], [answer]]));
    report("-f junit -o r.xml");
    let parsed = project.sh("python3 -c \"import xml.etree.ElementTree as E
case = E.parse('r.xml').find('.//testcase'); print(case.get('name'), case[0].text)\"");
    assert!(parsed.starts_with("::error::name ##[group]name") && parsed.contains("\n::notice::assert"), "{parsed}");
}

#[test]
fn colour_is_for_terminals_and_a_closed_pipe_is_no_error() {
    let mut project = store(&[]);
    project.caliper("report v0.21/full.json").never_says("\u{1b}");
    project.env("CLICOLOR_FORCE", "1").caliper("report v0.21/full.json").prints("\u{1b}[32m");
    project.env("NO_COLOR", "1").caliper("report v0.21/full.json").never_says("\u{1b}");
    let mut report = project.start("report v0.21/mixed.json -f json");
    drop(report.stdout.take());
    assert_eq!(project.finish(report).exits(0).err, "");
}
