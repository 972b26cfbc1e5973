//! The examples, and the files that other tools take.

use serde_json::{Value, json};

use crate::harness::{Project, repo};

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn each_example_shows_what_it_is_meant_to() {
    // Attempts that passed, of success and of activation.
    for (example, success, activation) in [
        ("greedy-neighbour", [0, 0], [7, 9]),
        ("delegation", [2, 3], [5, 6]),
        ("false-success", [2, 3], [3, 3]),
        ("spreadsheet", [3, 3], [3, 3]),
        ("mcp-tool", [3, 3], [3, 3]),
        ("caliper-specs", [3, 3], [6, 6]),
    ] {
        let mut project = Project::real();
        project.copy(&format!("examples/{example}"));
        let run = project
            .caliper(&format!("run {example}.eval.yaml --rehearse --script script.yaml -f json"))
            .exits(0)
            .json();
        let counts = |board: &Value| json!([board["passed"], board["total"]]);
        assert_eq!(
            [counts(&run["aggregate"]["success"]), counts(&run["aggregate"]["activation"])],
            [json!(success), json!(activation)],
            "{example}"
        );
    }
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_example_plugin_beats_its_control() {
    let mut project = Project::real();
    let run = project.copy("examples/plugin").caliper("run harbour --rehearse --script script.yaml --control");
    run.exits(0)
        .prints("Better: the agent succeeds more often with the plugin harbour than without the plugin harbour");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_example_collection_runs_with_neighbours_and_a_control() {
    let mut project = Project::real();
    project.copy("examples/collection");
    let command =
        "run skills/ --neighbours all --control -k 1 --task 'bug fix|breaking|busy' --rehearse --script script.yaml";
    let run = project.caliper(&format!("{command} -f json")).exits(0);
    let arms = [
        "commit-message full 1/1",
        "commit-message control 0/1",
        "release-notes full 1/1",
        "release-notes control 0/1",
    ];
    assert_eq!(run.arms()[..4], arms);
    assert_eq!(run.json()["runs"][4]["aggregate"]["avg_activation_score"], 0.0);
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn an_ablated_server_is_not_started_and_activation_is_still_scored() {
    let mut project = Project::real();
    project.copy("examples/mcp-tool").sh("mv mcp-tool.eval.yaml t.eval.yaml");
    let run = project.rehearse("--ablate mcp:stock").exits(0);
    assert_eq!(
        [&run.json()["run"]["ablated"], &run.each("activation_passed")],
        [&json!(["mcp:stock"]), &json!([[true]])]
    );
    run.never_says("32 in stock");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_workflows_pass_actionlint() {
    let mut project = Project::real();
    project.sh(&format!(
        "git init -q; cp -R '{0}/.github' .; cp '{0}'/examples/ci/github-*.yml .github/workflows",
        repo("").display()
    ));
    // As a local action, its inputs are checked too.
    project.sh("sed -i.bak 's|uses: OWNER/caliper/\\(.*\\)@.*|uses: ./\\1|' .github/workflows/*.yml; actionlint");
    project.write(
        ".github/workflows/bad.yml",
        "on: push\njobs: {a: {runs-on: ubuntu-latest, steps: [{uses: ./.github/actions/caliper}]}}",
    );
    assert!(project.sh("! actionlint").contains("missing input \"spec\""));
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_pre_commit_hook_validates_the_files_that_it_names() {
    let mut project = Project::real();
    // `packages` has the hook that installs caliper. This is its twin, on the binary under test.
    let manifest = std::fs::read_to_string(repo(".pre-commit-hooks.yaml")).unwrap();
    project.write("../hook/.pre-commit-hooks.yaml", manifest);
    project.sh("cd ../hook; git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm hook");
    let try_repo =
        "git init -q; git add .; pre-commit try-repo ../hook caliper-validate-installed --all-files --verbose";
    let passed = project.tasks(&["prompt: Hi, activates: []"]).write("other.yaml", "a: b").sh(try_repo);
    assert!(passed.contains("t.eval.yaml: valid") && !passed.contains("other.yaml"), "{passed}");
    let failed = project.write("greeter/SKILL.md", "Bare.").sh(&format!("{try_repo} && exit 1; true"));
    assert!(failed.contains("the skill has no front matter"), "{failed}");
}

#[test]
#[ignore = "needs the tools that tests/run installs"]
fn the_actions_script_gates_and_leaves_a_summary_and_junit() {
    let mut project = Project::real();
    project
        .copy("examples/release-notes")
        .env("GITHUB_STEP_SUMMARY", "summary.md")
        .env("GITHUB_OUTPUT", "outputs")
        .env("RUNNER_TEMP", ".");
    project
        .env("SPEC", "release-notes.eval.yaml")
        .env("ARGS", "--k 2 --task 'Sums up' --rehearse --script script.yaml");
    project.env("MIN_SCORE", "0.9").env("JUNIT", "junit.xml");
    assert_eq!(project.sh(&format!("{} >/dev/null || echo $?", repo(".github/actions/caliper/run").display())), "3");
    assert!(
        project.read("summary.md").contains("| Sums up a release | ✓✗ |")
            && project.read("junit.xml").contains("<failure")
    );
    assert!(project.read("outputs").starts_with("results="));
}

/// Runs one of the action's scripts, and gives what it says, then its exit code.
fn action_script(project: &Project, script: &str) -> String {
    project.sh(&format!("'{}'/{script} 2>&1 && echo exit 0 || echo exit $?", repo(".github/actions/caliper").display()))
}

#[test]
fn a_stray_quote_in_the_actions_args_starts_no_run() {
    let mut project = Project::new();
    project.tasks(&["prompt: say hi, activates: []"]).env("SPEC", "t.eval.yaml").env("RUNNER_TEMP", ".");
    for args in ["--k 1 'a --max-cost 1", "--k 1 \"a\n--max-cost 1\n"] {
        let said = action_script(project.env("ARGS", args), "run");
        assert!(said.ends_with("check its quotes\nexit 2"), "{said}");
    }
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_action_keys_its_cache_on_the_source() {
    let mut project = Project::bare();
    project.sh(&format!("cp -R '{}' .", repo(".github").display()));
    project.write("src/main.rs", "").sh("touch Cargo.toml Cargo.lock build.rs pyproject.toml");
    project.env("RUNNER_OS", "Linux").env("RUNNER_ARCH", "X64").env("RUNNER_TEMP", "temp").env("REF", "main");
    project.env("GITHUB_OUTPUT", "outputs").env("GITHUB_PATH", "paths");
    let outputs = |project: &mut Project| {
        project.write("outputs", "").sh(".github/actions/caliper/locate");
        project.read("outputs")
    };
    assert_eq!(outputs(&mut project), "", "caliper is on PATH");
    project.sh("rm ../bin/caliper");
    let first = outputs(&mut project);
    assert!(first.starts_with("key=caliper-Linux-X64-") && first.ends_with("folder=temp/caliper-install\nref=main\n"));
    assert_eq!(project.read("paths"), "temp/caliper-install/bin\n");
    assert_ne!(outputs(project.write("src/main.rs", "changed")), first);
}

#[test]
fn only_the_tag_of_a_release_takes_its_wheel_and_an_installed_binary_is_kept() {
    let mut project = Project::bare();
    let pip = r#"echo "$8" >&2; [ "$8" != "${UNPUBLISHED-}" ] && mkdir -p "$7/bin" && cp /bin/true "$7/bin/caliper""#;
    project.sh("rm ../bin/python3");
    project.executable("../bin/python3", pip);
    let (script, tag) = (repo("packaging/install"), format!("v{}", env!("CARGO_PKG_VERSION")));
    let install = |project: &Project, folder: &str, reference: &str| {
        let said =
            project.sh(&format!("'{}' {folder} {reference} 2>&1; test -x {folder}/bin/caliper", script.display()));
        ["--only-binary", "from source"].map(|words| said.contains(words))
    };
    assert_eq!(install(&project, "a", &tag), [true, false]);
    assert_eq!(install(&project, "a", "main"), [false, false]);
    assert_eq!(install(&project, "b", "v0"), [false, true]);
    assert_eq!(install(project.env("UNPUBLISHED", "--only-binary"), "c", &tag), [true, true]);
}
