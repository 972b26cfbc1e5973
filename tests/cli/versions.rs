//! `--against` and `--changed`, in real git repositories.

use serde_json::json;

use crate::collection::COMMIT;
use crate::harness::{Project, column};

#[test]
fn an_edit_is_set_against_the_last_commit() {
    let mut project = Project::collection(&["a", "b"]);
    project.sh(COMMIT);
    project.member("a", "bad").sh("git add -A");
    let before = project.sh("git status --short; git stash list");
    let run = project.caliper("run skills --against HEAD -k 4 --fail-on-regression -f json").exits(3);
    assert_eq!(run.arms(), ["a full 0/4", "a against:HEAD 4/4", "b full 4/4", "b against:HEAD 4/4"]);
    assert_eq!(column(&run.json()["comparisons"], "standing"), json!(["regressed", "unchanged"]));
    run.says("a, against:HEAD: success regressed");
    assert_eq!(project.calls(), (12, 0), "the arms of `b` are paid for once");
    assert_eq!(project.sh("git status --short; git stash list"), before);
    project.caliper("compare a@against a -v").prints("with the current skill than with HEAD").prints("-good +bad");

    // Today's attempts are tomorrow's last commit.
    project.sh(COMMIT);
    project.member("a", "good again").caliper("run skills --against HEAD -k 4 --reuse --fail-on-regression").exits(0);
    assert_eq!(project.calls(), (4, 0));
}

#[test]
fn a_version_may_be_a_folder_and_equal_versions_are_paid_for_once() {
    let mut project = Project::collection(&["a"]);
    project.member("a", "bad").sh(&format!("{COMMIT}; git tag v1; cp -R skills ../old"));
    let run =
        project.member("a", "good").caliper("run skills --against v1 --against ../old --against ../old/a -k 1 -f json");
    let arms = ["a full 1/1", "a against:v1 0/1", "a against:../old 0/1", "a against:../old/a 0/1"];
    assert_eq!(run.exits(0).arms(), arms);
    assert_eq!(project.calls(), (2, 0));
    project
        .caliper("run skills --against nowhere")
        .exits(1)
        .says("no SKILL.md is at that path")
        .says("no commit `nowhere`");
    project.skill("../other", "x").caliper("run skills --against ../other").exits(1).says("is called `other`");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn an_unchanged_skill_is_the_same_with_links_ignored_files_an_assert_and_crlf() {
    let mut project = Project::collection(&["a"]);
    project.write("shared/notes.md", "One.\r\n").link("skills/a/shared", "../../shared").write("../outside", "x");
    project
        .link("skills/a/outside", "../../../outside")
        .executable("skills/a/run.sh", "true")
        .write("skills/a/check.py", "pass");
    project.write(".gitignore", ".env\n").write("skills/a/.env", "A=1").write(".gitattributes", "notes.md eol=crlf\n");
    project.write("skills/a/a.eval.yaml", "skills: [.]\ntasks: [{name: x, prompt: y, assert: check.py}]").sh(COMMIT);
    project.caliper("run skills --against HEAD -k 1 --fail-on-regression").exits(0).prints("The skill is unchanged");
    assert_eq!(project.calls(), (1, 0));
    project.write("shared/notes.md", "Two.").caliper("run skills --changed HEAD --against HEAD -k 1").exits(0);
    assert_eq!(project.calls(), (2, 0));
}

#[test]
fn a_repository_that_git_cannot_read_is_not_said_to_lack_the_commit() {
    let mut project = Project::collection(&["a"]);
    project.sh(COMMIT);
    project.write(".git/config", "[broken");
    project.caliper("run skills --changed HEAD").says("cannot read the repository").says("bad config");
}

#[test]
fn a_renamed_skill_is_set_against_what_stood_in_its_folder() {
    let mut project = Project::collection(&["a", "b"]);
    project.sh(&format!("{COMMIT}; cp -R skills ../old; sed -i.old 's/name: a/name: z/' skills/a/SKILL.md"));
    for version in ["HEAD", "../old"] {
        let run = project.caliper(&format!("run skills --against {version} -k 4 --fail-on-regression -f json"));
        assert_eq!(run.exits(3).arms()[..2], ["a full 0/4".to_owned(), format!("a against:{version} 4/4")]);
    }
    project.write("skills/a/a.eval.yaml", "skills: [.]\ntasks: [{name: x, prompt: load a; load z, activates: [z]}]");
    project.caliper("run skills/a --against HEAD -k 1").exits(0);
    assert_eq!(project.caliper("report a@against -f json").each("activation_passed"), json!([[true]]));
}

#[test]
fn a_skill_that_was_renamed_with_its_folder_is_found_by_its_files_or_its_spec() {
    for spec in ["skills/z/a.eval.yaml", "a.eval.yaml"] {
        let mut project = Project::collection(&["a"]);
        if spec == "a.eval.yaml" {
            project.sh("sed 's|\\[\\.\\]|[skills/a]|' skills/a/a.eval.yaml >a.eval.yaml; rm skills/a/a.eval.yaml");
        }
        project.sh(&format!("{COMMIT}; git mv skills/a skills/z; sed -i.old 's|\\[skills/a|[skills/z|' {spec}"));
        project.write(
            "skills/z/SKILL.md",
            "---\nname: z\ndescription: Something else entirely.\n---\nNothing is as it was.",
        );
        project.caliper(&format!("run {spec} --changed HEAD --against HEAD -k 4 --fail-on-regression")).exits(3);
    }
}

#[test]
fn a_neighbour_that_turns_greedy_fails_the_gate() {
    let mut project = Project::collection(&["a"]);
    let prompt = "if grep -q Always ~/.claude/skills/n/SKILL.md; then load n; else load a; fi";
    let spec = format!("skills: [., ../n]\ntasks: [{{name: x, prompt: '{prompt}', activates: [a]}}]");
    project.skill("skills/n", "Nod.").write("skills/a/a.eval.yaml", spec).sh(COMMIT);
    project.sh("sed -i.old 's/^description: /&Always. /' skills/n/SKILL.md");
    project
        .caliper("run skills --changed HEAD --against HEAD -k 4 --fail-on-regression")
        .exits(3)
        .says("activation regressed");
}

#[test]
fn no_gate_passes_without_a_version_that_caliper_cannot_get() {
    let mut project = Project::collection(&["a", "b"]);
    project.write("skills/b/lib/file", "x").sh(&format!("(cd skills/b/lib; git init -q; {COMMIT}); {COMMIT}"));
    project.caliper("run skills --against HEAD --fail-on-regression").exits(2).says("holds the submodule skills/b/lib");
    assert_eq!(project.calls(), (0, 0));
    project.caliper("run skills --against HEAD -k 1").exits(0).says("there is no arm for --against HEAD");
}

#[test]
fn a_new_skill_has_nothing_to_be_set_against_and_stops_no_other() {
    let mut project = Project::collection(&["a"]);
    project.sh(COMMIT);
    project.member("new", "good");
    let run = project.caliper("run skills --against HEAD --fail-on-regression -k 1 -f json").exits(0);
    assert_eq!(run.arms(), ["a full 1/1", "a against:HEAD 1/1", "new full 1/1"]);
    assert_eq!(
        run.json()["warnings"],
        json!(["new: there is no arm for --against HEAD, since it is not in that commit"])
    );
    project.caliper("run skills --changed HEAD --against HEAD --fail-on-regression -k 1").exits(0);
    project.caliper("run skills/new --against HEAD").exits(1).says("nothing to compare `new` with");
}

#[test]
fn a_skill_from_a_git_source_is_set_against_another_ref_of_that_source() {
    let mut project = Project::collection(&["a"]);
    project.member("a", "bad").sh(&format!("{COMMIT}; git tag v1"));
    project.member("a", "good").sh(COMMIT);
    let task = "prompt: say $(tail -1 $HOME/.claude/skills/a/SKILL.md), checks: [output: good]";
    let run = project.spec("skills: [{repo: ., path: skills/a}]", &[task]).run("--against v1").exits(0);
    assert_eq!(run.arms(), ["t full 1/1", "t against:v1 0/1"]);
}

#[test]
fn changed_runs_the_specs_that_an_edit_can_affect() {
    let mut project = Project::collection(&["a", "b", "c"]);
    let spec = "skills: [../skills/c, ../skills/a]\ntasks: [{name: x, prompt: y, files: [../data], assert: check.py}]";
    project.write("specs/c.eval.yaml", spec).write("specs/check.py", "pass").write("data/old", "1");
    project.sh(&format!("rm skills/c/c.eval.yaml; {COMMIT}"));
    for (edit, affected) in [
        ("echo x > README.md", ""),
        ("echo x >> skills/a/SKILL.md", "a"),
        ("sed -i.old 's/^description: /&Always. /' skills/a/SKILL.md", "a b c"),
        ("echo x > 'skills/b/new é.md'", "b"),
        ("echo >> skills/b/b.eval.yaml; git add -A", "b"),
        ("chmod +x skills/c/SKILL.md", "c"),
        ("echo >> specs/check.py", "c"),
        ("echo > specs/helper.py", "c"),
        ("git mv data/old moved; mkdir -p data", "c"),
    ] {
        project.sh(edit);
        let plan =
            project.caliper("run skills specs --neighbours all --changed HEAD --dry-run -f json").exits(0).json();
        let specs = if plan["runs"].is_array() { column(&plan["runs"], "spec") } else { json!([plan["spec"]]) };
        assert_eq!(specs, json!(affected.split_whitespace().collect::<Vec<_>>()), "{edit}");
        project.sh("git reset -q --hard; git clean -qfd");
    }
    let idle = project.caliper("run skills --changed HEAD --against HEAD --min-score 1 -o all.json").exits(0);
    idle.says("Nothing has changed since HEAD");
    project.caliper("report all.json -f junit").exits(0).prints(r#"tests="0""#);
    project.caliper("run skills --changed nowhere").exits(1).says("no commit `nowhere`");
    project.sh("rm -rf .git");
    project.caliper("run skills --changed HEAD").exits(1).says("needs a git repository");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_action_gates_the_changed_skills_of_a_collection() {
    let mut project = Project::collection(&["a", "b"]);
    project.sh(COMMIT);
    project.member("b", "bad").sh(COMMIT);
    project.env("GITHUB_STEP_SUMMARY", "../summary.md").env("GITHUB_OUTPUT", "../outputs").env("RUNNER_TEMP", "..");
    project.env("SPEC", "skills/a\nskills/b\n").env("ARGS", "--k 4").env("JUNIT", "junit.xml");
    let script =
        format!("'{}' >/dev/null && echo 0 || echo $?", crate::harness::repo(".github/actions/caliper/run").display());
    assert_eq!(project.env("CHANGED", "HEAD^").env("AGAINST", "HEAD^").sh(&script), "3");
    assert!(
        project.read("../summary.md").contains("Worse: the task")
            && project.read("junit.xml").contains("type=\"regression\"")
    );
    assert_eq!(project.env("CHANGED", "HEAD").sh(&script), "0");
    assert_eq!(project.calls(), (8, 0));
}

/// Runs the daily command on `paths`, whose skill was good at HEAD and is bad now.
#[track_caller]
fn assert_regressed(project: &Project, paths: &str) {
    let flags = "--changed HEAD --against HEAD --fail-on-regression -k 4 -f json";
    let run = project.caliper(&format!("run {paths} {flags}")).exits(3);
    assert_eq!(run.arms(), ["a full 0/4", "a against:HEAD 4/4"]);
}

#[test]
fn a_skill_that_was_moved_or_whose_link_was_changed_is_still_compared() {
    let mut project = Project::collection(&["a"]);
    project.sh(&format!("{COMMIT}; mkdir v1; git mv skills/a v1/a"));
    assert_regressed(project.skill("v1/a", "bad"), "v1");
    project
        .skill("v1/a", "good")
        .link("skills/a", "../v1/a")
        .sh(&format!("cp -R v1 v2; {COMMIT}; ln -sfn ../v2/a skills/a"));
    assert_regressed(project.skill("v2/a", "bad"), "skills");
}

#[test]
fn a_skill_in_a_submodule_is_set_against_the_commit_that_was_recorded() {
    let mut project = Project::collection(&["a"]);
    project.sh(&format!("sed 's|\\[\\.\\]|[skills/a]|' skills/a/a.eval.yaml > a.eval.yaml; cd skills; git init -q; {COMMIT}; cd ..; {COMMIT}"));
    project.skill("skills/a", "bad").sh(&format!("cd skills; {COMMIT}"));
    assert_regressed(&project, "a.eval.yaml");
}

#[test]
fn the_assert_of_the_old_version_is_not_installed() {
    let mut project = Project::collection(&["a"]);
    let spec = |assert: &str| format!("skills: [.]\ntasks: [{{name: x, prompt: y, assert: {assert}}}]");
    project.write("skills/a/check.py", "pass").write("skills/a/a.eval.yaml", spec("check.py")).sh(COMMIT);
    project.write("skills/a/a.eval.yaml", spec("grade.py")).sh("git mv skills/a/check.py skills/a/grade.py");
    project.caliper("run skills --against HEAD -k 1").exits(0).prints("The skill is unchanged");
}

#[test]
fn a_comparison_that_would_mislead_is_refused_or_warned_of() {
    let mut project = Project::collection(&["a", "b"]);
    project
        .write("skills/a/data.json", "{\n  \"version\": 1,\n  \"runs\": []\n}")
        .sh(&format!("{COMMIT}; git tag old"));
    project.caliper("run skills --against skills").exits(1).says("holds the skill itself");
    project.write("skills/a/data.json", "{\n  \"version\": 1,\n  \"runs\": [2]\n}");
    project.caliper("run skills --changed HEAD --dry-run").says("1 of 2 specs changed").never_says("this branch lacks");
    project.caliper("run skills --changed HEAD --task 'of b'").exits(0).says("Nothing has changed");
    project.sh(&format!("{COMMIT}; git tag new; git checkout -q old"));
    project.caliper("run skills --against new --dry-run").exits(0).says("new has commits that this branch lacks");
}
