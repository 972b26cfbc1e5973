//! Each way of installing caliper. `tests/check-packages` builds the packages, and runs these.

use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::tutorial;
use crate::git::COMMIT;
use crate::harness::{Project, eventually, repo, signal};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A machine with Python, Node and Claude Code, but neither Rust nor caliper. The packages are in `~/packages`, and no
/// registry is asked.
fn machine() -> Project {
    let mut project = Project::real();
    project.sh(&format!("rm ../bin/caliper; cp -R '{}' ~/packages", repo("target/packages").display()));
    for tool in ["uv", "pipx", "pre-commit", "claude"] {
        project.link(&format!("../bin/{tool}"), &repo(&format!("target/tools/bin/{tool}")).display().to_string());
    }
    for tool in ["npm", "npx"] {
        project.link(&format!("../bin/{tool}"), &which::which(tool).unwrap().display().to_string());
    }
    let [bin, installed, packages] = ["../bin", "../home/.local/bin", "../home/packages"].map(|it| project.path(it));
    project.env("PATH", &format!("{}:{}:/usr/bin:/bin", installed.display(), bin.display()));
    for tool in ["PIP", "UV"] {
        project.env(&format!("{tool}_FIND_LINKS"), &packages.display().to_string());
    }
    project.env("PIP_NO_INDEX", "1").env("UV_OFFLINE", "1").env("npm_config_offline", "true");
    assert_eq!(project.sh("command -v caliper cargo rustc || command -v cargo || true"), "");
    project
}

fn follow_the_tutorial(mut project: Project) {
    assert_eq!(project.sh("caliper --version"), format!("caliper {VERSION}"));
    tutorial::follow(&mut project, "## 5.");
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn uv_installs_the_wheel() {
    let project = machine();
    assert_eq!(project.sh("uv tool run --from caliper-rs caliper --version"), format!("caliper {VERSION}"));
    project.sh("uv tool install caliper-rs");
    follow_the_tutorial(project);
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn pipx_installs_the_wheel() {
    let project = machine();
    // With its other backend, pipx would first fetch a new pip.
    project.sh("pipx install --backend uv caliper-rs");
    follow_the_tutorial(project);
}

const NPM_PACKAGES: &str = "~/packages/caliper-rs-[0-9]*.tgz ~/packages/caliper-rs-linux-x64-*.tgz";

#[test]
#[ignore = "run it through tests/check-packages"]
fn npx_runs_the_package() {
    let mut project = machine();
    project.sh(&format!("npm install --prefix .. {NPM_PACKAGES}"));
    project.executable("../home/.local/bin/caliper", "exec npx caliper-rs \"$@\"");
    follow_the_tutorial(project);
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn npm_installs_a_command_that_takes_signals_and_names_a_missing_binary() {
    let mut project = machine();
    project.sh(&format!("npm install --global --prefix ~/.local {NPM_PACKAGES}"));
    project.spec("", &["prompt: Hi, assert: pass"]).script("agent: [steps: [wait: 600]]");
    let mut command = project.command(project.path("../home/.local/bin/caliper"));
    let run = command.args("run t.eval.yaml --rehearse --script script.yaml".split(' ')).spawn().unwrap();
    eventually("a request", || !project.read("requests.jsonl").is_empty());
    signal(&run, Signal::INT);
    project.finish(run).exits(130);
    assert!(!project.is_busy());

    project.sh("rm -r ~/.local/lib/node_modules/caliper-rs-linux-x64");
    assert!(project.sh("! caliper --version 2>&1").contains("caliper-rs-linux-x64 is not installed"));
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn the_archives_binary_runs_on_the_c_library_of_centos_7() {
    let mut project = machine();
    let old = repo("target/tools/old-glibc/x86_64-conda-linux-gnu/sysroot/lib64");
    project.tasks(&["prompt: Hi, activates: []"]).sh("tar -xzf ~/packages/caliper-x86_64-*.tar.gz caliper");
    let on_it = format!("'{0}/ld-2.17.so' --library-path '{0}'", old.display());
    assert!(project.sh(&format!("{on_it} ./caliper validate t.eval.yaml")).contains("valid"));
    let libraries = project.sh(&format!("{on_it} --list ./caliper | grep '=> /'"));
    assert!(libraries.lines().all(|line| line.contains("old-glibc")), "{libraries}");
}

/// A clone of the last commit, with the tag that its release would have.
fn release(project: &Project) -> PathBuf {
    project.sh(&format!("git clone -q '{}' ~/source; git -C ~/source tag -f v{VERSION}", repo("").display()));
    project.path("../home/source")
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn at_a_release_the_hook_and_the_action_take_the_wheel() {
    let mut project = machine();
    let source = release(&project);
    let hook = format!("{{repo: '{}', rev: v{VERSION}, hooks: [id: caliper-validate]}}", source.display());
    project.write(".pre-commit-config.yaml", format!("repos: [{hook}]")).tasks(&["prompt: Hi, activates: []"]);
    project.sh(&format!("git init -q; pre-commit install; {COMMIT}"));
    let refused = project.write("greeter/SKILL.md", "Bare.").sh(&format!("! ({COMMIT}) 2>&1"));
    assert!(refused.contains("the skill has no front matter"), "{refused}");

    project.sh(&format!("~/source/packaging/install ~/.local v{VERSION}"));
    assert_eq!(project.sh("caliper --version"), format!("caliper {VERSION}"));
}

/// Runs a build with the developer's own Rust and registries. It starts neither caliper nor an agent.
fn build(command: &mut Command) {
    let output = command.env_remove("CARGO_TARGET_DIR").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn cargo_builds_it_from_a_git_url() {
    let project = machine();
    let url = format!("file://{}", release(&project).display());
    build(
        Command::new("cargo")
            .args(["install", "--locked", "--git", &url, "--root"])
            .arg(project.path("../home/.local")),
    );
    follow_the_tutorial(project);
}

#[test]
#[ignore = "run it through tests/check-packages"]
fn between_releases_the_hook_and_the_action_build_it() {
    let project = machine();
    build(Command::new(release(&project).join("packaging/install")).arg(project.path("../home/.local")).arg("main"));
    assert_eq!(project.sh("caliper --version"), format!("caliper {VERSION}"));
}
