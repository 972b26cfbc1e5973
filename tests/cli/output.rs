//! What `--output` and `decay --out` may replace.

use crate::harness::Project;

const PASSES: &str = "prompt: say good, expect: x";

/// A project with two saved runs of `t`.
fn with_runs() -> Project {
    let mut project = Project::new();
    project.tasks(&[PASSES]).run("").exits(0);
    project.run("").exits(0);
    project.calls();
    project
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_links() {
    let mut project = with_runs();
    project.link("link.md", "reports/new.md").caliper("report t -f md -o link.md").exits(0);
    project.sh("chmod 600 reports/new.md; ln reports/new.md old.md");
    project.caliper("report t -f html -o link.md").exits(0);
    assert_eq!(project.sh("readlink link.md; ls -l reports/new.md | cut -c-10"), "reports/new.md\n-rw-------");
    assert!(project.read("reports/new.md").contains("<html") && !project.read("old.md").contains("<html"));
    project.link("loop", "loop").caliper("report t -o loop").exits(2).says("cannot write loop");
}

#[test]
fn a_read_only_file_is_refused_before_any_call() {
    let project = with_runs();
    project.sh("caliper report t -f json -o run.json; chmod 444 run.json");
    project.run("-o run.json").exits(2).says("cannot write run.json: it is read-only");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn stdout_and_the_job_summary_are_added_to() {
    let mut project = with_runs();
    project.write("log", "First\n").write("summary", "First\n").env("GITHUB_STEP_SUMMARY", "summary");
    project.sh("caliper report t -f md -o /dev/stdout >> log; caliper report t -f md -o $GITHUB_STEP_SUMMARY");
    let both = format!("First\n{}", project.caliper("report t -f md").out);
    assert_eq!([project.read("log"), project.read("summary")], [both.clone(), both]);
}
