//! A repository among a task's `files` stands alone.

use crate::git::COMMIT;
use crate::harness::Project;

/// What must be the same in a copy.
const LOOK: &str = "git log --all --format='%H %d'; git status --short --branch; git diff; git diff --cached
    git stash list; git submodule status --recursive; git fsck --no-dangling 2>&1";

/// With `app`, a clone of `origin.git` that is made with these `flags` and has a commit that was not pushed.
fn with_clone(flags: &str) -> Project {
    let mut project = Project::new();
    project
        .write("../home/.gitconfig", "[user]\nname = Dana\nemail = d@a.example\n[protocol \"file\"]\nallow = always");
    project.sh(&format!(
        "git init -q -b main seed; cd seed; echo 1 > a; {COMMIT}; echo 2 > a; {COMMIT}; cd ..
         git clone -q --bare seed origin.git; git clone -q {flags} origin.git app; cd app; echo 3 > a; {COMMIT}"
    ));
    project
}

/// Copies `files`, and has the agent look at the repository in `inner` and then do its worst there.
#[track_caller]
fn stands_alone(project: &mut Project, files: &str, original: &str, inner: &str) {
    project.sh(&format!("cd {original}; echo stashed > a; git stash -q; echo staged > b; git add b; echo edited > a"));
    let looked = project.sh(&format!("cd {original}; {LOOK}"));
    let fingerprint = "find . -type f ! -path './.caliper/*' ! -name t.eval.yaml | sort | xargs cksum";
    let before = project.sh(fingerprint);
    let work = format!(
        "cd {inner}; ({LOOK}) > $1/looked; git remote > $1/remotes
         find $OLDPWD -type f ! -path '*/logs/*' ! -name .gitmodules ! -name FETCH_HEAD | xargs grep -lF {} > $1/links
         git push; git push origin HEAD:refs/heads/pushed; git submodule foreach git reset --hard HEAD~1
         git reset --hard HEAD~1 && git commit --allow-empty -m mine && git branch new && echo yes > $1/worked
         git worktree repair; git worktree remove --force wt; git stash clear; git gc --prune=now",
        project.folder.display()
    );
    project.write("../bin/work", work);
    project.tasks(&[&format!("prompt: 'sh $STATE/work $STATE >&2', files: ['{files}'], assert: pass")]);
    project.run("").exits(0).outcomes("pass");
    assert_eq!(project.read("../bin/looked").trim(), looked);
    assert_eq!(["remotes", "links", "worked"].map(|name| project.read(&format!("../bin/{name}"))), ["", "", "yes\n"]);
    assert_eq!(project.sh(fingerprint), before);
}

#[test]
fn a_clone_has_no_remote_and_no_other_work_tree() {
    let mut project = with_clone("");
    project.sh("git -C app worktree add -q ../wt");
    stands_alone(&mut project, "app:.", "app", ".");
    assert!(project.read("../bin/looked").contains("main...origin/main [ahead 1]"));
}

#[test]
fn a_linked_work_tree_gets_a_repository_of_its_own() {
    for flags in ["", "--ref-format=reftable"] {
        let mut project = with_clone(flags);
        project.sh(&format!("git -C app worktree add -q ../wt; cd wt; echo 4 > a; {COMMIT}"));
        stands_alone(&mut project, "wt:.", "wt", ".");
    }
}

#[test]
fn a_sparse_work_tree_of_a_bare_repository_stays_sparse() {
    let mut project = with_clone("");
    project.sh(&format!(
        "git -C origin.git worktree add -q ../wt; cd wt; mkdir far; echo 1 > far/c; {COMMIT}; git sparse-checkout set near"
    ));
    stands_alone(&mut project, "wt", "wt", "wt");
}

#[test]
fn borrowed_objects_are_copied() {
    let mut project = with_clone("--shared");
    project.sh("git -C origin.git gc -q; git clone -q --shared app again");
    stands_alone(&mut project, "again:.", "again", ".");
}

#[test]
fn a_submodule_stands_alone_with_its_parent_and_without() {
    for (files, original, inner) in [("app:.", "app", "."), ("app:.", "app/lib", "lib"), ("app/lib:.", "app/lib", ".")]
    {
        let mut project = with_clone("");
        project.sh(&format!("cd app; git submodule -q add ../origin.git lib; {COMMIT}"));
        stands_alone(&mut project, files, original, inner);
    }
}

#[test]
fn a_repository_deep_in_a_folder_stands_alone() {
    let mut project = with_clone("");
    project.sh("mkdir -p all/deep; git -C app worktree add -q ../all/deep/wt; git clone -q --mirror app all/mirror");
    stands_alone(&mut project, "all", "all/deep/wt", "all/deep/wt");
}

#[test]
fn only_local_settings_are_copied() {
    let mut project = with_clone("");
    let settings = r#"[remote "origin"]
        pushurl = https://dana:dummy-1@a.example/x.git
        [branch "other"]
        remote = https://dummy-2@a.example/x.git
        merge = refs/heads/other
        [http "https://a.example/"]
        extraheader = AUTHORIZATION: basic dummy-3
        [credential]
        helper = "!echo password=dummy-4"
        [url "https://dummy-5@a.example/"]
        insteadOf = https://a.example/

        [core]
        sshCommand = ssh -i dummy-6
        hooksPath = /srv/dummy-7
        [user]
        password = dummy-8
        [include]
        path = ../../more"#;
    let config = format!("\u{feff}{}{settings}", project.read("app/.git/config")).replace('\n', "\r\n");
    project.write("app/.git/config", config).write("more", "[github]\ntoken = dummy-9\n[pull]\nrebase");
    project.tasks(&["prompt: 'git config --local -l > $STATE/config', files: ['app/.git'], assert: pass"]);
    project.run("").exits(0).outcomes("pass");
    let config = project.read("../bin/config");
    assert!(
        config.contains("pull.rebase=true") && !config.contains("dummy") && !config.contains("include"),
        "{config}"
    );
}

#[test]
fn a_link_stays_a_link_unless_it_leaves_the_folder() {
    let mut project = with_clone("");
    project.link("app/AGENTS.md", "a").link("app/docs/up", "../a").link("app/gone", "none");
    project.sh(&format!("cd app; {COMMIT}"));
    stands_alone(&mut project, "app:.", "app", ".");

    project.link("app/out", "../seed/a");
    let files = "files: ['app:.', {path: AGENTS.md, content: mine}]";
    let prompt = "prompt: 'echo new > out; say $(cat AGENTS.md) $(cat a) $(find . -type l | sort)'";
    project.tasks(&[&format!("{prompt}, {files}, checks: [output: mine edited ./docs/up ./gone]")]);
    project.run("").exits(0).outcomes("pass");
    assert_eq!(project.read("seed/a"), "2\n");
}
