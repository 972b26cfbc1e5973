//! `repo` and `prepare`: a workdir that is made from a commit.

use std::collections::BTreeSet;

use serde_json::json;

use crate::git::COMMIT;
use crate::harness::Project;

/// With a repository in which `answer` says `old` at the tag `old`, and `the fix` after it.
pub fn with_history() -> Project {
    let mut project = Project::new();
    project.write("answer", "old\n").write(".gitignore", ".caliper\n");
    project.sh(&format!("git init -q -b main; {COMMIT}; git tag old; echo 'the fix' > answer; {COMMIT}"));
    project
}

/// A task whose agent runs `script`, with its output added to the stand-in's `seen`.
pub fn doing(project: &mut Project, script: &str) -> &'static str {
    project.write("../bin/work", script);
    "prompt: 'sh $STATE/work >> $STATE/seen 2>&1'"
}

/// What the agents have printed since the last look.
pub fn seen(project: &mut Project) -> String {
    let seen = project.read("../bin/seen");
    project.write("../bin/seen", "");
    seen
}

#[test]
fn the_workdir_is_a_clean_repository_that_stands_alone() {
    let mut project = with_history();
    let look = "cat answer; git status --short; git remote; git tag; git log --all --format=%s
        git cat-file --batch-all-objects --batch | grep -ac 'the fix'; git commit -qm mine --allow-empty && echo works";
    let task = format!("{}, assert: pass", doing(&mut project, look));
    project
        .sh("git remote add origin https://example.invalid/a; git clone -q --bare . ../bare.git; echo edited > answer");
    let url = format!("{{url: 'file://{}', ref: old}}", project.folder.display());
    for repo in
        ["{path: ., ref: old}", "{ref: HEAD~1}", "{path: greeter, ref: old}", "{path: ../bare.git, ref: old}", &url]
    {
        project.spec(&format!("repo: {repo}"), &[&task]).run("").exits(0).outcomes("pass");
        assert_eq!(seen(&mut project), "old\nInitial commit\n0\nworks\n", "{repo}");
    }
    assert_eq!(project.sh("git status --short"), "M answer\n?? t.eval.yaml");
}

#[test]
fn a_task_may_have_a_commit_of_its_own() {
    let mut project = with_history();
    let tasks = [
        "prompt: say, checks: [{file: answer, matches: fix}]",
        "repo: {ref: old}, prompt: say, checks: [{file: answer, matches: old}]",
    ];
    project.spec("repo: .", &tasks).run("").exits(0).outcomes("pass | pass");
}

#[test]
fn it_has_no_spec_no_hidden_file_and_no_skill() {
    let mut project = with_history();
    let look = "git ls-files; git status --short; git cat-file --batch-all-objects --batch | grep -ac 'Ahoy\\|SECRET'";
    let task = format!("{}, checks: [{{run: sh t.sh, files: [hidden/t.sh, kept.sh]}}]", doing(&mut project, look));
    project
        .skill(".claude/skills/own", "SECRET")
        .skill("app/.agents/skills/own", "SECRET")
        .link("docs/g", "../greeter");
    project.write("hidden/t.sh", "# SECRET").write("other.eval.yaml", "SECRET").write("kept.sh", "");
    project.link("out", "../home").link("inside", "answer").spec("repo: .\nskills: [greeter]", &[&task]).sh(COMMIT);
    project.run("").exits(0).outcomes("pass");
    assert_eq!(seen(&mut project), ".gitignore\nanswer\nfarewell/SKILL.md\ninside\nkept.sh\n0\n");
}

#[test]
fn prepare_runs_once_for_each_commit_and_command_and_is_part_of_the_fingerprint() {
    let mut project = with_history();
    let prepare = format!(
        "echo once >> {}; mkdir deps; cp answer deps; echo more >> .gitignore",
        project.path("../bin/built").display()
    );
    let task = format!(
        "{}, assert: pass",
        doing(&mut project, "git status --short; cat deps/answer; echo mine > deps/answer")
    );
    let tasks = [&*task, &task, &format!("repo: {{ref: old}}, {task}")];
    project.spec(&format!("repo: .\nprepare: {prepare}"), &tasks);
    project.table("--dry-run").exits(0).prints("echo once");
    assert_eq!(project.read("../bin/built"), "");
    project.run("--k 2 --workers 1").exits(0);
    assert_eq!(seen(&mut project), "the fix\nthe fix\nold\n".repeat(2));
    project.run("--k 2 --reuse").exits(0).says("reusing 6 attempts");
    assert_eq!(project.read("../bin/built"), "once\nonce\n");

    project
        .spec(&format!("repo: .\nprepare: {prepare}; true"), &tasks)
        .run("--reuse")
        .exits(0)
        .says("reusing 0 attempts");
    assert_eq!(project.read("../bin/built").lines().count(), 4);
    project.sh("rm ../home/.cache/caliper/workdirs/objects/$(echo old | sha256sum | cut -c-64)");
    project.run("").exits(0).outcomes("pass | pass | pass");
    assert_eq!(project.read("../bin/built").lines().count(), 5);
}

#[test]
fn a_template_that_is_not_used_for_two_weeks_is_removed() {
    let mut project = with_history();
    project.spec("repo: {ref: old}", &["prompt: say, assert: pass"]).run("").exits(0);
    project.sh("touch -t 202001010000 ../home/.cache/caliper/workdirs/lists/*");
    project.spec("repo: .", &["prompt: say, assert: pass"]).run("").exits(0).outcomes("pass");
    assert_eq!(
        project.sh("cd ../home/.cache/caliper/workdirs; ls lists | wc -l; cat objects/* | grep -ac '^old$' || true"),
        "1\n0"
    );
}

#[test]
fn if_prepare_fails_nothing_is_spent_and_nothing_is_cached() {
    let mut project = with_history();
    project.env("NPM_TOKEN", "npm_0123456789abcdefghij");
    project.spec("repo: .\nprepare: |\n  echo refused $NPM_TOKEN\n  false\n  true", &["prompt: say, assert: pass"]);
    for _ in 0..2 {
        project.run("").exits(2).says("`prepare` exited 1").says("refused").never_says("0123456789");
    }
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn nothing_that_an_attempt_does_reaches_the_next() {
    let mut project = with_history();
    let work = "find . ! -path './.git/*' ! -type d | sort | xargs ls -ld | cut -c-10; cat answer a/f b/f; git status --short
        cp -p answer ../tmp/t; echo 'the bug' > answer; touch -r ../tmp/t answer
        mv a c; mv b a; mv c b; chmod +x .gitignore; rm -r greeter; ln -s $HOME greeter; rm link; mkdir -p link/x new; chmod 0 new";
    let task = format!("{}, assert: pass", doing(&mut project, work));
    let prepare = "mkdir a b; echo 1 > a/f; echo 2 > b/f; touch -r a/f b/f; ln -s $PWD/answer link";
    project.spec(&format!("repo: .\nprepare: {prepare}"), &[&task]).run("").exits(0);
    let first = seen(&mut project);
    assert!(first.ends_with("the fix\n1\n2\n"), "{first}");
    project.run("--k 3 --workers 1").exits(0);
    assert_eq!(seen(&mut project), first.repeat(3));
}

#[test]
fn what_prepare_built_leads_to_the_attempts_own_files() {
    let mut project = with_history();
    let head = "repo: .\nprepare: echo \"cat $PWD/answer\" > tool; ln -s $PWD/answer link";
    let task = "prompt: echo mine > answer, checks: [{run: sh tool | grep mine && grep mine link}]";
    project.spec(head, &[task, &format!("setup: sh tool | grep fix, {task}")]);
    for flags in ["--k 2", "--k 2 --no-sandbox"] {
        project.run(flags).exits(0).outcomes("pass pass | pass pass");
    }
}

#[test]
fn a_tool_on_the_path_does_not_open_the_users_later_code() {
    let mut project = with_history();
    project.executable("bin/tool", "true").write("lib/solution.py", "the fix").sh(COMMIT);
    let look = format!("cat {}/lib/solution.py", project.folder.display());
    let task = format!("{}, assert: pass, checks: [{{not: {{run: {look}}}}}]", doing(&mut project, &look));
    project.put_on_path("bin").spec("repo: {ref: old}", &[&task]).run("").exits(0).outcomes("pass");
    assert!(seen(&mut project).starts_with("cat: "));

    project.write("t.sh", format!("! {look}")).executable("assert", &format!("! {look}"));
    let task = "prompt: say, assert: ./assert, checks: [{run: sh $CALIPER_SPEC_DIR/t.sh}]";
    let libraries = project.path("lib").display().to_string();
    project.env("PYTHONPATH", &libraries).spec("repo: {ref: old}", &[task]).run("").exits(0).outcomes("pass");
}

#[test]
fn a_submodule_comes_along_if_it_is_checked_out_and_is_otherwise_refused_like_lfs() {
    let mut project = with_history();
    project.sh(&format!(
        "git clone -q . ../part; git -c protocol.file.allow=always submodule add -q ../part vendor/part; {COMMIT}"
    ));
    project.spec("repo: .", &["prompt: say, checks: [{file: vendor/part/answer}, {not: {file: vendor/part/.git}}]"]);
    project.run("").exits(0).outcomes("pass");
    project.sh(&format!("{COMMIT}; git submodule --quiet deinit -f vendor/part"));
    project.calls();
    project.run("").exits(1).says("vendor/part in project is a submodule");

    project
        .write(".gitattributes", "*.bin filter=lfs")
        .write("a.bin", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
    project.sh(&format!("git rm -q vendor/part; {COMMIT}"));
    project.run("").exits(1).says("a.bin in project is kept in Git LFS");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn validate_names_what_is_wrong_with_a_repo() {
    let mut project = with_history();
    for (head, message) in [
        ("repo: {ref: nothing}", "has no commit `nothing`"),
        ("repo: ./missing", "is not a folder"),
        ("repo: ../home", "is in no git repository"),
        ("repo: {path: ., url: a/b}", "both `path` and `url`"),
        ("prepare: make", "`prepare` needs a `repo`"),
    ] {
        project.spec(head, &["prompt: say, assert: pass"]).caliper("validate t.eval.yaml").exits(1).says(message);
    }
}

#[test]
fn the_judge_and_the_report_see_the_diff_and_not_what_a_build_made() {
    let mut project = with_history();
    project.write(".gitignore", ".caliper\ndist\n").sh(COMMIT);
    let task = format!(
        "{}, expect: It is done.",
        doing(&mut project, "echo new > answer; mkdir dist; cd dist; touch $(seq 30)")
    );
    let files = project.spec("repo: .", &[&task]).run("").exits(0).each("changed_files");
    assert_eq!(crate::harness::column(&files[0][0], "diff"), json!(["@@ -1 +1 @@\n-the fix\n+new\n"]));
    assert!(project.read("../bin/question").contains("as a unified diff]\n@@ -1 +1 @@\n-the fix\n+new"));
    project.caliper("report --failed").exits(0).prints("-the fix +new");
}

#[test]
fn no_version_of_the_subject_and_no_script_of_a_check_is_left_in_it() {
    let mut project = with_history();
    let check = r#"checks: [{run: 'sh "$CALIPER_SPEC_DIR"/hidden/t.sh'}]"#;
    let task = format!("{}, {check}", doing(&mut project, "find . ! -path './.git*' -type f"));
    project
        .skill("old/greeter", "Moved since.")
        .write("hidden/t.sh", "")
        .write("short.md", "Short.")
        .write("AGENTS.md", "Long.");
    project.write("plug/.claude-plugin/plugin.json", r#"{"name": "plug"}"#).write("plug/commands/go.md", "Go.");
    project.sh(&format!("rm -r farewell; {COMMIT}"));
    let head = "repo: .\nrules: AGENTS.md\nskills: [greeter]\nplugins: [plug]\nprepare: mkdir -p .claude/skills/a; touch .claude/skills/a/SKILL.md";
    project.spec(head, &[&task]).run("--against short.md").exits(0);
    let seen = seen(&mut project);
    assert_eq!(BTreeSet::from_iter(seen.lines()), ["./CLAUDE.md", "./answer"].into());
}

#[test]
fn another_repository_keeps_its_files_at_the_paths_of_the_specs() {
    let mut project = with_history();
    project.write("check.py", "pass").write("../app/check.py", "").write("../app/greeter/server.py", "");
    project.sh(&format!("cd ../app; git init -q; {COMMIT}"));
    let task = "prompt: say, assert: check.py, checks: [{file: check.py}, {file: greeter/server.py}]";
    project.spec("repo: ../app\nskills: [greeter]", &[task]).run("").exits(0).outcomes("pass");
}

#[test]
fn a_shard_prepares_only_its_own_commits_and_again_when_an_input_changes() {
    let mut project = with_history();
    let head = format!("repo: .\ninputs: [data]\nprepare: cat answer >> {}", project.path("../bin/built").display());
    project
        .write("data", "1")
        .spec(&head, &["prompt: say, checks: [file: answer]", "repo: {ref: old}, prompt: say, checks: [file: answer]"]);
    project.run("--shard 2/2").exits(0);
    project.run("--shard 2/2").exits(0);
    project.write("data", "2").run("--shard 2/2").exits(0);
    assert_eq!(project.read("../bin/built"), "old\nold\n");
}
