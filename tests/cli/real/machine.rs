//! What works in the user's shell works in an attempt's throwaway home.

use serde_json::json;

use crate::harness::{Project, repo};

/// Each line of the script fails without one part of the user's setup.
pub fn git_version_managers_and_passed_variables_work(backend: &str) {
    let mut project = Project::real();
    project.executable("../home/.local/share/mise/installs/node/1.0.0/bin/hello", "echo managed");
    project.write("../home/.config/mise/config.toml", "[tools]\nnode = '1.0.0'");
    project.link("shims/hello", &repo("target/tools/bin/mise").display().to_string());
    project
        .sh("site=$(python3 -m site --user-site || true); mkdir -p $site; echo 'print(\"imported\")' > $site/mine.py");
    project.env("GITHUB_TOKEN", "passed-token-1").env("OTHER_TOKEN", "withheld").write(
        "work.sh",
        "git init -q && git commit -q --allow-empty -m x && git log --format=%an
        hello
        python3 -c 'import mine'
        echo $GITHUB_TOKEN $OTHER_TOKEN $MODE",
    );
    let check = json!({ "file": "seen", "matches": "^user\nmanaged\nimported\npassed-token-. dry\n$" });
    let sandbox = "sandbox: {extra_path: [shims], env: {GITHUB_TOKEN: '${GITHUB_TOKEN}', MODE: dry}}";
    project.spec(sandbox, &[&format!("prompt: Hi, files: [work.sh], checks: [{check}]")]);
    project.script("agent: [steps: [run: sh work.sh > seen 2>&1; cat seen]]");
    let run = project.rehearse(&format!("--model {backend}")).exits(0);
    assert_eq!(run.each("outcome"), json!([["pass"]]), "{}", run.each("check_results"));
    assert!(!project.saved().contains("passed-token-1"));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn a_disk_that_fills_is_no_failure_of_the_skill() {
    let mut project = Project::new();
    let bwrap = which::which("bwrap").unwrap_or(repo("target/tools/bin/bwrap"));
    let small =
        format!("{} --dev-bind / / --size 9000000 --tmpfs {}", bwrap.display(), project.path("../tmp").display());
    project.wrapper = shlex::split(&small).unwrap();
    project.tasks(&[
        "prompt: cat /dev/zero > big; echo a > made, checks: [{file: made, matches: a}]",
        "prompt: \"tool Bash {} 'No space left on device' true\", checks: [file: made]",
        "prompt: say hi, assert: 'open(\"big\", \"wb\").write(bytes(20_000_000))'",
        "prompt: say hi, checks: [file: made]",
    ]);
    project.run("--workers 1").prints("filled up").outcomes("infra_error | infra_error | infra_error | task_fail");
}
