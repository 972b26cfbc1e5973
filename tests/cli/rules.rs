//! A rules file as the thing under test.

use serde_json::json;

use crate::git::COMMIT;
use crate::harness::Project;
use crate::workdirs::{doing, seen, with_history};

const RULES: &str = "# Rules\n\n## Tests\nAlways run the tests.\n\n## Tone\nBe brief.\n";
const OBEYS: &str = "prompt: 'grep -qs tests CLAUDE.md && say good; true', checks: [{output: good}]";

fn with_rules() -> Project {
    let mut project = with_history();
    project.write("AGENTS.md", RULES).spec("rules: AGENTS.md\nrepo: .", &[OBEYS, OBEYS]).sh(COMMIT);
    project
}

#[test]
fn a_control_lacks_it_and_the_answer_has_its_price() {
    let project = with_rules();
    let ran = project.table("--control --k 4").exits(0);
    ran.prints("Better: the agent succeeds more often with AGENTS.md than without AGENTS.md.")
        .prints("An attempt takes 100 tokens ($0.0100) with AGENTS.md, and 100 tokens ($0.0100) without AGENTS.md.")
        .never_says("skill");
    project.caliper("compare t@control t@full").exits(0).prints("Better");
    let run = project.run("--ablate AGENTS.md").exits(0).outcomes("task_fail | task_fail").json();
    assert_eq!((&run["run"]["rules"], &run["run"]["ablated"]), (&json!("AGENTS.md"), &json!(["AGENTS.md"])));
}

#[test]
fn it_takes_the_place_of_the_repositorys_copies_links_and_imports() {
    let mut project = with_history();
    project.write("docs/agents.md", "OLD @docs/old.md").link("AGENTS.md", "docs/agents.md").write("docs/old.md", "OLD");
    project
        .write("CLAUDE.md", "@AGENTS.md")
        .link(".claude/rules/main.md", "../../AGENTS.md")
        .write("README.md", "Hello");
    project.write(".github/copilot-instructions.md", "OLD").write("app/AGENTS.md", "Of the app");
    project.sh(&format!("rm -r greeter farewell; {COMMIT}; git tag start; rm AGENTS.md"));
    project.write("AGENTS.md", "NEW, see @docs/style.md and @README.md").write("docs/style.md", "NEW style");
    let look = "git status --short; find . ! -path './.git/*' ! -type d | sort; grep -rh 'OLD\\|NEW' . | sort
        git cat-file --batch-all-objects --batch | grep -ac 'OLD\\|NEW'";
    let task = format!("{}, assert: pass", doing(&mut project, look));
    project.spec("rules: CLAUDE.md\nrepo: {ref: start}", &[&task]).run("").exits(0);
    let files = "./.gitignore\n./CLAUDE.md\n./README.md\n./answer\n./app/AGENTS.md\n./docs/style.md\n";
    assert_eq!(seen(&mut project), format!("{files}NEW style\nNEW, see @docs/style.md and @README.md\n0\n"));
    project.run("--ablate CLAUDE.md").exits(0);
    assert_eq!(seen(&mut project), "./.gitignore\n./README.md\n./answer\n./app/AGENTS.md\n0\n");
}

#[test]
fn a_control_gets_no_copy_from_files_or_setup() {
    let mut project = Project::new();
    project.write("AGENTS.md", RULES).write("app/AGENTS.md", RULES).write("../home/own/CLAUDE.md", "The user's");
    let setup = "cp AGENTS.md CLAUDE.md; ln -s $HOME/own .claude";
    let task = format!("{}, files: ['app:.'], setup: '{setup}', assert: pass", doing(&mut project, "ls"));
    project.spec("rules: AGENTS.md", &[&task]).run("--control").exits(0);
    assert_eq!(seen(&mut project), "CLAUDE.md\n");
    assert_eq!(project.read("../home/own/CLAUDE.md"), "The user's");
}

#[test]
fn against_takes_the_file_and_its_imports_from_a_commit_or_a_path() {
    let mut project = with_history();
    let task = "prompt: 'grep -qs tests docs/b.md && say good; true', checks: [{output: good}]";
    project.write("AGENTS.md", "@docs/a.md").write("docs/a.md", "@b.md").write("docs/b.md", "Run the tests.");
    project.spec("rules: AGENTS.md\nrepo: {ref: old}", &[task, task]).sh(COMMIT);
    project.table("--against HEAD").exits(0).prints("AGENTS.md is unchanged");
    project.table("--changed HEAD").exits(0).says("Nothing has changed");
    project.write("docs/b.md", "Never mind.");
    project.table("--changed HEAD --against HEAD --k 4 --fail-on-regression").exits(3).prints("Worse");
    project
        .write("other/AGENTS.md", "Short.")
        .table("--against other/AGENTS.md")
        .exits(0)
        .prints("with the current AGENTS.md");
}

#[test]
fn each_section_is_left_out_in_turn() {
    let project = with_rules();
    let ran = project.table("--each-section --margin 50 --until-sure").exits(0);
    ran.prints("Of 2 sections, 1 matters and 1 can go.").never_says("description");
    project.run("--ablate AGENTS.md#Tests").exits(0).outcomes("task_fail | task_fail");
}

#[test]
fn beside_a_skill_that_is_under_test_it_stays_in_every_arm() {
    let mut project = with_rules();
    project.spec("rules: AGENTS.md\nskills: [greeter]\nunder_test: greeter", &[OBEYS]);
    project.run("--control").exits(0);
    let control = project.caliper("report t@control --format json").exits(0).outcomes("pass").json();
    assert_eq!(control["run"]["ablated"], json!(["greeter"]));
}

#[test]
fn init_validate_and_run_take_the_file_itself() {
    let mut project = with_history();
    project.write("AGENTS.md", "Run the tests. @missing.md @../home/notes.md").write("../home/notes.md", "PRIVATE");
    let ran = project.caliper("validate AGENTS.md").exits(0).says("does not exist").says("outside the project");
    ran.prints("a rules file of about 11 tokens");
    project.caliper("run AGENTS.md").exits(1).says("--from-git");
    let ran = project.caliper("run AGENTS.md --k 1 --control -p 'say $(cat answer CLAUDE.md | head -c 40)'").exits(0);
    ran.prints("With AGENTS.md").prints("the fix Run the tests.").prints("Without AGENTS.md").never_says("PRIVATE");

    project.caliper("init AGENTS.md").exits(0).says("Wrote AGENTS.eval.yaml");
    assert!(project.read("AGENTS.eval.yaml").contains("rules: ./AGENTS.md\n"));
    project.caliper("run AGENTS.md --dry-run").exits(0).says("TODO");
}

#[test]
fn the_judge_does_not_see_the_agent_read_it() {
    let mut project = with_rules();
    project.write("../bin/work", r#"shell cat CLAUDE.md; tool Bash '{"command":"ls"}' 'answer\nCLAUDE.md'"#);
    project.spec("rules: AGENTS.md\nrepo: .", &["prompt: . $STATE/work, expect: It is done."]).run("").exits(0);
    let question = project.read("../bin/question");
    assert!(question.contains("ls") && !question.contains("CLAUDE.md"), "{question}");
}

#[test]
fn imports_keep_their_places_in_the_project_and_go_with_their_section() {
    let mut project = with_history();
    project.write(".claude/CLAUDE.md", "# A\n@../docs/x.md @../package.json\n# B\nBe brief.\n");
    project
        .write("docs/x.md", "@y.md\n")
        .write("docs/y.md", "Of the rules\n")
        .write("y.md", "Of the project\n")
        .sh(COMMIT);
    let task = format!("{}, assert: pass", doing(&mut project, "git status --short; cat CLAUDE.md docs/* y.md 2>&-"));
    project.spec("rules: .claude/CLAUDE.md\nrepo: .", &[&task]).run("").exits(0);
    assert_eq!(
        seen(&mut project),
        "# A\n@docs/x.md @package.json\n# B\nBe brief.\n@y.md\nOf the rules\nOf the project\n"
    );
    project.run("--ablate CLAUDE.md#A").exits(0);
    assert_eq!(seen(&mut project), "# B\nBe brief.\nOf the project\n");
    project.table("--against HEAD").exits(0).prints("CLAUDE.md is unchanged");
}
