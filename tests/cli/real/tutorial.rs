//! The tutorial's commands print what it shows.

use crate::harness::{Project, repo};

/// The contents of the fenced blocks of `page` that are marked as `language`.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)).collect()
}

/// Runs the tutorial's commands up to the `heading`, with whichever caliper is on the project's `PATH`.
pub fn follow(project: &mut Project, heading: &str) {
    let page = std::fs::read_to_string(repo("docs/tutorial.md")).unwrap();
    let (page, _) = page.split_once(heading).unwrap();
    project
        .write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.invalid\n")
        .env("COLUMNS", "120");
    project.sh(&format!("mkdir examples; cp -R '{}' examples", repo("examples/tutorial").display()));
    let shell = project.command("sh").args(["-ec", &blocks(page, "sh").concat()]).spawn().unwrap();
    let (mut ran, shown) = (project.finish(shell).exits(0), blocks(page, "text").concat());
    assert!(shown.lines().count() > 5);
    for line in shown.lines() {
        ran = ran.prints(line);
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_whole_tutorial_works() {
    follow(&mut Project::real(), "## Where to go next");
}
