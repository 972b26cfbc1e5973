//! `init --from-git`.

use crate::harness::Project;

const INIT: &str = "init AGENTS.md --from-git --test 'cat tests/*.sh | sh -e'";

fn commit(project: &Project, work: &str, message: &str) {
    project.sh(&format!("{work}; git add -A; git -c user.name=a -c user.email=a@a.example commit -qm '{message}'"));
}

/// With one commit that makes a task, whose message is the stand-in's code for its fix.
fn with_commits() -> Project {
    let mut project = Project::new();
    project.write("AGENTS.md", "Run the tests.").write("tests/a.sh", "true\n").write(".gitignore", ".caliper\n");
    commit(&project, "git init -q -b main", "Start");
    let message = "test -e CLAUDE.md && echo csv > formats; true\n\nSigned-off-by: A <a@a.example>";
    commit(&project, "echo csv > formats; echo 'grep csv formats' > tests/csv.sh; git rm -q tests/a.sh", message);
    project
}

#[test]
fn only_a_commit_whose_tests_tell_it_from_its_parent_becomes_a_task() {
    let project = with_commits();
    commit(&project, "echo 1 > code", "Tidy");
    commit(&project, "echo true > tests/b.sh; echo more > README.md", "Test more");
    commit(&project, "echo 2 > code; echo true > tests/c.sh", "Refactor");
    let count = project.path("../bin/count").display().to_string();
    commit(&project, &format!("echo 3 > code; echo 'grep 3 code; mkdir {count}' > tests/d.sh"), "Race");
    commit(&project, "echo 4 > code; echo false > tests/d.sh", "Break");
    project.sh("echo edited > code; echo staged > new; git add new");
    let fingerprint = "find . -type f ! -name AGENTS.eval.yaml | sort | xargs cksum";
    let before = project.sh(fingerprint);

    let ran = project.caliper(INIT).exits(0).says("1 of 7 commits became a task");
    let reasons = [
        "its own tests fail: Break",
        "its tests are flaky: Race",
        "its tests pass on its parent too: Refactor",
        "it changes no code: Test more",
        "it changes no test file: Tidy",
        "it has no parent here: Start",
    ];
    reasons.into_iter().fold(ran, |ran, reason| ran.says(&format!("passed over, since {reason}")));
    assert_eq!(project.sh(fingerprint), before);
    assert!(!project.read("AGENTS.eval.yaml").contains("Signed-off"));
    assert_eq!(project.calls(), (0, 0));

    project.caliper("validate AGENTS.eval.yaml --strict").exits(0);
    project.caliper("run AGENTS.eval.yaml --control --k 5").exits(0).prints("Better").prints("0% → 100%");
    project.caliper(INIT).exits(1).says("exists already");
}

#[test]
fn an_agent_cannot_pass_by_deleting_the_older_tests() {
    let project = with_commits();
    commit(&project, "touch more; echo 'test -e more' > tests/more.sh", "touch more; rm formats tests/csv.sh");
    project.caliper(&format!("{INIT} --max-tasks 1")).exits(0);
    project.caliper("run AGENTS.eval.yaml --k 1 --format json").exits(0).outcomes("task_fail");
}

#[test]
fn it_serves_a_skill_too_and_prepares_each_commit_once() {
    let project = with_commits();
    let prepare = format!("--prepare 'echo once >> {}'", project.path("../bin/built").display());
    project
        .caliper(&format!("{} {prepare} --dry-run", INIT.replace("AGENTS.md", "greeter")))
        .exits(0)
        .says("1 of 2 commits would be tried");
    assert!(!project.path("greeter.eval.yaml").exists());
    project.caliper(&format!("{} {prepare}", INIT.replace("AGENTS.md", "greeter"))).exits(0);
    project.caliper("run greeter.eval.yaml --k 1 --format json").exits(0).outcomes("task_fail");
    assert_eq!(project.read("../bin/built"), "once\n");
}

#[test]
fn if_the_tests_never_pass_it_stops_early_and_says_why() {
    let mut project = with_commits();
    project.write("package-lock.json", "{}");
    (0..7).for_each(|number| commit(&project, &format!("echo {number} | tee code > tests/n"), "More"));
    let ran = project.caliper("init AGENTS.md --from-git --test 'echo no jest here; false'").exits(1);
    ran.says("0 of 5 commits").says("no jest here").says("--prepare 'npm ci'");
    assert!(!project.path("AGENTS.eval.yaml").exists());
    Project::new().write("AGENTS.md", "Rules").caliper(INIT).exits(1).says("is in no git repository");
}

#[test]
fn a_draft_is_a_request_that_does_not_quote_the_fix() {
    let mut project = with_commits();
    project.write("../bin/reply", r#"say '{\"request\": \"Write total = price + tax_of(price).\"}'"#);
    let work = "echo 'total = price + tax_of(price)' > code; echo 'grep -q tax code' > tests/tax.sh";
    commit(&project, work, "Add tax\n\ndo: . $STATE/reply");
    let draft = format!("{INIT} --max-tasks 1 --draft --output -");
    project.caliper(&draft).exits(2).says("does not quote the fix").prints("Add tax").never_says("drafted_by");
    assert_eq!(project.calls(), (0, 2));
    assert!(project.read("../bin/question").contains("+grep -q tax code"));

    project.write("../bin/reply", r#"say '{\"request\": \"Totals should include tax.\"}'"#);
    project.caliper(&draft).exits(0).prints("prompt: Totals should include tax.").prints("drafted_by");
    project.calls();
    project.caliper(&format!("{draft} --dry-run")).exits(0);
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_commit_that_no_attempt_could_be_graded_on_is_passed_over() {
    let project = with_commits();
    commit(
        &project,
        "touch greeter/tool; echo 'test -e greeter/tool' > tests/tool.sh; rm tests/csv.sh",
        "Extend the skill",
    );
    commit(&project, "touch code; rm tests/tool.sh; echo 'test -e code || sleep 60' > tests/loop.sh", "End the loop");
    let ran = project.caliper(&format!("{} --timeout 2", INIT.replace("AGENTS.md", "greeter"))).exits(0);
    ran.says("which a workdir lacks: Extend the skill").says("hang or cannot start on its parent: End the loop");
}

#[test]
fn rules_in_a_subfolder_get_the_commits_of_that_folder() {
    let mut project = with_commits();
    project.write("app/AGENTS.md", "Rules").write("app/tests/a.sh", "test -e code");
    commit(&project, "touch app/code", "Add the app");
    let init = |test: &str| project.caliper(&format!("init app --from-git --test '{test}'"));
    init("sh tests/a.sh").exits(1).says("0 of 1 commit").says("they may need `cd app &&`");
    init("cd app && sh tests/a.sh").exits(0).says("1 of 1 commit became a task");
}
