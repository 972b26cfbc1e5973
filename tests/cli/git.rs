//! Skills from git repositories: local ones, and a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Project, column, eventually};

pub const COMMIT: &str = "git add -A; git -c user.name=test -c user.email=test@example.com commit -qm change";
const TASK: &str = "prompt: load one, activates: [one]";

/// A project whose `pack` is a repository of the skills one to five.
fn with_pack() -> Project {
    let mut project = Project::new();
    ["one", "two", "three", "four", "five"]
        .iter()
        .for_each(|name| _ = project.skill(&format!("pack/{name}"), "First."));
    project.sh(&format!("cd pack; git init -q -b trunk; {COMMIT}"));
    project
}

/// Commits a change to the skill `one`, and gives the commit.
fn advance(project: &mut Project, body: &str) -> String {
    project.skill("pack/one", body).sh(&format!("cd pack; {COMMIT}; git rev-parse HEAD"))
}

#[track_caller]
fn commit_of(project: &mut Project, reference: &str) -> Value {
    project.spec(&format!("skills: [{{repo: ./pack, path: one, ref: {reference}}}]"), &[TASK]);
    project.run("").exits(0).json()["skill_snapshots"][0]["git_sha"].clone()
}

#[test]
fn branches_tags_and_commits_resolve() {
    let mut project = with_pack();
    let old = advance(&mut project, "Second.");
    project.sh("cd pack; git -c user.name=t -c user.email=t@example.com tag -am release v1; git branch abcdef1; git branch 1234567");
    let new = advance(&mut project, "Third.");
    for (reference, commit) in [
        ("", &new),
        ("trunk", &new),
        ("v1", &old),
        (&old[..8], &old),
        (&old, &old),
        ("abcdef1", &old),
        ("1234567", &old),
    ] {
        assert_eq!(commit_of(&mut project, reference), **commit, "{reference}");
    }
    project.sh("cd pack; git branch -f abcdef1 trunk");
    assert_eq!(commit_of(&mut project, "abcdef1"), *new);
}

#[test]
fn a_moved_source_warns_in_compare() {
    let mut project = with_pack();
    let old = commit_of(&mut project, "trunk");
    let new = advance(&mut project, "Second.");
    commit_of(&mut project, "trunk");
    let warning = format!(
        "one changed between runs, git source, {} → {}. To hold it fixed, pin ref:",
        &old.as_str().unwrap()[..7],
        &new[..7]
    );
    project.caliper("compare t@previous t --verbose").prints(&warning).prints("-First. +Second.");
}

#[test]
fn the_cache_serves_when_the_remote_is_gone() {
    let mut project = with_pack();
    let commit = commit_of(&mut project, "trunk");
    project.sh("mv pack gone");
    project.run("--task none").exits(1).says("using the cached commit");
    project.run("").exits(0).says("using the cached commit");
    assert_eq!(commit_of(&mut project, commit.as_str().unwrap()), commit);
    project.run("").never_says("cached commit");
    project.sh("rm -r $HOME/.cache/caliper");
    project.calls();
    project.run("").exits(1).says("cannot fetch ./pack");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn validate_answers_from_the_cache_and_never_runs_git() {
    let mut project = with_pack();
    project.env("CALIPER_CACHE_DIR", "cache").write(
        "sub/t.eval.yaml",
        "skills: [{repo: ../pack, path: one}]\ntasks: [{name: a, prompt: x, activates: [one]}]",
    );
    project
        .caliper("validate sub/t.eval.yaml")
        .exits(0)
        .prints("not cached")
        .prints("`activates:` could not be checked");
    assert!(!project.path("cache").exists());
    project.caliper("run sub/t.eval.yaml --k 1").exits(0);
    project.sh("mv pack/.git gone; sed 's/\\[one]/[two]/' sub/t.eval.yaml > sub/u.eval.yaml");
    project.caliper("validate sub/u.eval.yaml").exits(1).says("`two` is not a declared skill");
}

#[test]
fn nothing_leaves_the_checkout_or_becomes_an_option() {
    let mut project = with_pack();
    project.link("pack/two/secret", "/etc/passwd").link("pack/out", "/etc").sh(&format!("cd pack; {COMMIT}"));
    for (source, reason) in [
        ("repo: ./pack, path: two", "leaves the checkout"),
        ("repo: ./pack, path: ../greeter", "must stay inside the repository"),
        ("repo: ./pack, path: six", "has no six"),
        ("repo: ./pack, ref: absent", "no branch or tag `absent`"),
        ("repo: '--upload-pack=touch hacked'", "is not a repository"),
    ] {
        project.spec(&format!("skills: [{{{source}}}]"), &[TASK]).run("").exits(1).says(reason);
    }
}

#[test]
fn a_server_is_fetched_from_once_and_shallowly_and_a_kill_does_no_harm() {
    let mut project = with_pack();
    advance(&mut project, "Second.");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/pack", listener.local_addr().unwrap());
    let sources = ["one", "two", "three", "four", "five"].map(|name| format!("{{repo: '{url}', path: {name}}}"));
    project.spec(&format!("skills: [{}]", sources.join(", ")), &[TASK]);
    let serve = |client: TcpStream| {
        let mut daemon = project.command("git");
        daemon
            .args(["daemon", "--inetd", "--export-all", "--base-path=."])
            .env("GIT_TRACE_PACKET", project.path("packets"));
        daemon.stdin(OwnedFd::from(client.try_clone().unwrap())).stdout(OwnedFd::from(client)).output().unwrap();
    };
    let accept = || listener.accept().unwrap().0;

    let mut killed = project.start("run t.eval.yaml");
    serve(accept());
    let unanswered = accept();
    killed.kill().unwrap();
    project.finish(killed);
    drop(unanswered);

    let run = project.start("run t.eval.yaml --k 1 -f json");
    (0..2).for_each(|_| serve(accept()));
    let run = project.finish(run).exits(0).json();
    assert_eq!(column(&run["skill_snapshots"], "source_kind"), json!(vec!["git"; 5]));
    assert_eq!(run["skill_snapshots"][0]["git_repo"], *url);
    assert_eq!(project.read("packets").matches("deepen 1").count(), 1);
    eventually("the abandoned fetch to be cleared", || {
        project.sh("ls -A $HOME/.cache/caliper/skills/*/* | grep -c fetch- || true") == "0"
    });
}

#[test]
fn concurrent_runs_share_one_checkout() {
    let mut project = with_pack();
    project.spec("skills: [{repo: ./pack, path: one/SKILL.md}]", &[TASK]);
    for run in [(); 4].map(|()| project.start("run t.eval.yaml --k 1")) {
        project.finish(run).exits(0);
    }
    assert_eq!(project.sh("find $HOME/.cache/caliper -path '*/one/SKILL.md'").lines().count(), 1);
}

#[test]
fn a_local_repository_that_has_gone_is_served_from_the_cache() {
    let mut project = with_pack();
    project.spec("skills: [{repo: ../project/pack, path: one}]", &[TASK]).run("").exits(0);
    project.sh("mv pack moved");
    project.run("").exits(0).says("using the cached commit");
}

/// Serves the files of `folder` over HTTP to the login `me:token`, and gives the address.
fn serve_with_login(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(path) = request.first().and_then(|line| line.split([' ', '?']).nth(1)) else { continue };
            let is_logged_in = request.iter().any(|line| line == "Authorization: Basic bWU6dG9rZW4=");
            let (status, body) = match std::fs::read(folder.join(&path[1..])) {
                _ if !is_logged_in => ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"pack\"", Vec::new()),
                Ok(body) => ("200 OK", body),
                Err(_) => ("404 Not Found", Vec::new()),
            };
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

#[test]
fn the_users_askpass_program_logs_in_and_no_dialog_opens() {
    let mut project = with_pack();
    project.sh("cd pack; git update-server-info");
    let url = serve_with_login(project.path("pack/.git"));
    let askpass = project.path("askpass").display().to_string();
    project.executable("askpass", "touch $HOME/asked; case $1 in Username*) echo me ;; *) echo token ;; esac");
    project.spec(&format!("skills: [{{repo: '{url}', path: one}}]"), &[TASK]);

    project.env("SSH_ASKPASS", &askpass).run("").exits(1).says("terminal prompts disabled");
    assert!(!project.path("../home/asked").exists());
    project.env("GIT_ASKPASS", &askpass).run("").exits(0).outcomes("not_checked");
}

#[test]
fn any_format_of_the_remote_is_fetched_whatever_git_defaults_to() {
    for (remote, default) in [("sha1", "sha256"), ("sha256", "sha1"), ("sha256", "sha256")] {
        let mut project = with_pack();
        project.sh(&format!("cd pack; rm -rf .git; git init -q -b trunk --object-format={remote}; {COMMIT}"));
        let (old, new) = (advance(&mut project, "Second."), advance(&mut project, "Third."));
        project.env("GIT_DEFAULT_HASH", default).env("GIT_DEFAULT_REF_FORMAT", "reftable");
        for (reference, commit) in [("trunk", &new), (&old[..12], &old), (&old, &old)] {
            assert_eq!(commit_of(&mut project, &format!("'{reference}'")), **commit, "{remote} with {default}");
        }
    }
}

#[test]
fn files_arrive_as_committed_whatever_the_attributes_and_the_users_settings() {
    let mut project = with_pack();
    project.executable("pack/one/tool", "echo '$Id$'").link("pack/one/alias", "tool");
    project.write("pack/.gitattributes", "* text eol=crlf ident filter=upper\n").sh(&format!("cd pack; {COMMIT}"));
    project.executable("../home/hooks/post-index-change", "touch $HOME/hooked");
    let settings =
        "[core]\nsymlinks = false\nautocrlf = true\nhooksPath = ~/hooks\n[filter \"upper\"]\nsmudge = tr a-z A-Z\n";
    project.write("../home/.gitconfig", settings);
    commit_of(&mut project, "trunk");
    project.sh("here=$PWD; cd $HOME/.cache/caliper/skills/*/*/*/one; cmp tool $here/pack/one/tool; test -x tool; test -L alias");
    assert!(!project.path("../home/hooked").exists());
}

/// A pack with a submodule in the skill `two`, and files in LFS in `three` and `four`. Gives its commit.
fn with_placeholders() -> (Project, String) {
    let mut project = with_pack();
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n", "a".repeat(64));
    project.write("pack/three/.gitattributes", "*.bin filter=lfs -text\n").write("pack/three/data/model.bin", &pointer);
    project.write("pack/four/.gitattributes", "*.md filter=lfs -text\n").write("pack/four/SKILL.md", &pointer);
    project.write("pack/one/example-pointer.txt", &pointer).link("pack/five/lib", "../two/vendor/lib");
    project.skill("pack/two/vendor/lib/six", "First.").sh(&format!("cd pack/two/vendor/lib; git init -q; {COMMIT}"));
    let commit = project.sh(&format!("cd pack; {COMMIT}; git rev-parse HEAD"));
    (project, commit)
}

#[test]
fn a_submodule_or_an_lfs_file_is_refused_by_name_only_where_the_skill_needs_it() {
    let (mut project, _) = with_placeholders();
    for (path, reason) in [
        ("two", "two/vendor/lib in ./pack is a submodule"),
        ("two/vendor/lib/six", "two/vendor/lib in ./pack is a submodule"),
        ("five", "two/vendor/lib in ./pack is a submodule"),
        ("three", "three/data/model.bin in ./pack is kept in Git LFS"),
        ("four", "four/SKILL.md in ./pack is kept in Git LFS"),
    ] {
        project.spec(&format!("skills: [{{repo: ./pack, path: {path}}}]"), &["prompt: x, activates: []"]);
        project.run("").exits(1).says(reason);
        project.caliper("validate t.eval.yaml").exits(1).says(reason);
    }
    assert_eq!(project.calls(), (0, 0));
    let sources = ["one", "two", "three"].map(|name| format!("{{repo: ./pack, path: {name}}}")).join(", ");
    project.spec(&format!("skills: [{sources}]\nsandbox: {{forbidden_files: [vendor, model.bin]}}"), &[TASK]);
    project.run("").exits(0);
}

#[test]
fn a_checkout_of_an_older_caliper_does_not_hide_a_submodule() {
    let (mut project, commit) = with_placeholders();
    commit_of(&mut project, "trunk");
    project.sh(&format!("cd $HOME/.cache/caliper/skills/*/*; mv {commit}.* {commit}; rmdir {commit}/two/vendor/lib"));
    project.spec(&format!("skills: [{{repo: ./pack, path: two, ref: '{commit}'}}]"), &["prompt: x, activates: []"]);
    project.run("").exits(1).says("two/vendor/lib in ./pack is a submodule");
}

#[test]
fn a_local_skill_records_its_commit_in_any_format_of_repository() {
    for (variable, format) in [("GIT_DEFAULT_HASH", "sha256"), ("GIT_DEFAULT_REF_FORMAT", "reftable")] {
        let mut project = Project::new();
        project.env(variable, format).tasks(&["prompt: x, activates: []"]);
        let commit = project.sh(&format!("git init -q; {COMMIT}; git rev-parse HEAD"));
        let snapshot = &project.run("").exits(0).json()["skill_snapshots"][0];
        assert_eq!([&snapshot["git_repo"], &snapshot["git_sha"]], ["[ROOT]/project", &commit], "{format}");
    }
}
