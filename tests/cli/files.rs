//! What an attempt is given: skills, fixtures and its environment.

use serde_json::json;

use crate::harness::{Project, column};

/// Passes if the shell test `holds` does, in the agent's environment.
fn agent_finds(holds: &str) -> String {
    format!("prompt: \"cd $HOME/.claude/skills; {holds} && say yes\", checks: [output: yes]")
}

#[test]
fn a_skill_loads_however_it_was_saved() {
    let plain = "---\nname: x\ndescription: Does it.\n---\nBody\n";
    let utf16: Vec<u8> = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        format!("\u{feff}{plain}"),
        format!("\n{plain}"),
        plain.replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace("name: x", "name: \"x\""),
        plain.replace("description: ", "description: >-\n  "),
        plain.replace("Does it", "Use when: asked"),
    ];
    for form in forms.map(String::into_bytes).into_iter().chain([utf16]) {
        let mut project = Project::new();
        project
            .write("elsewhere/SKILL.md", form)
            .spec("skills: [elsewhere]", &[&agent_finds("[ $(head -n 1 x/SKILL.md) = --- ]")]);
        project.run("").exits(0).outcomes("pass");
    }
}

#[test]
fn a_spec_means_the_same_with_a_bom_crlf_and_numbers_for_text() {
    let mut project = Project::new();
    let spec = "\u{feff}\r\nskills:\r\n  - 2024\r\n\r\ntasks:\r\n  - name: 1.10\r\n    prompt: load 2024; say 007\r\n    activates: [2024]\r\n    checks: [output: 007]\r\n";
    let run = project.skill("2024", "Body.").write("t.eval.yaml", spec).run("").exits(0).outcomes("pass");
    assert_eq!(
        (&run.json()["task_results"][0]["task_name"], run.each("activation_passed")),
        (&json!("1.10"), json!([[true]]))
    );
}

#[test]
fn text_that_was_pasted_is_refused_with_its_cause() {
    for (file, text, cause) in [
        ("t.eval.yaml", "```yaml\ntasks: []\n```", "remove the Markdown fence"),
        ("t.eval.yaml", "tasks:\n  - name:\u{a0}a\n    prompt: b", "no-break spaces"),
        ("greeter/evals.json", "// mine\n[]", "JSON takes no comments"),
    ] {
        Project::new().write(file, text).caliper(&format!("validate {file}")).exits(1).says(cause);
    }
}

#[test]
fn links_are_copied_by_content_with_their_modes_and_a_loop_is_refused() {
    let mut project = Project::new();
    project.skill("store/x", "Body.").executable("tools/go.sh", "true").write("x/large.bin", vec![0; 6 << 20]);
    project.link("x/SKILL.md", "../store/x/SKILL.md").link("x/tools", "../tools");
    project.spec(
        "skills: [x]",
        &[&agent_finds("[ ! -L x/SKILL.md -a ! -L x/tools -a -x x/tools/go.sh -a -s x/large.bin ]")],
    );
    project.run("").exits(0).outcomes("pass");
    project.link("x/again", ".").run("").exits(1).says("link loop");
}

#[test]
fn the_answer_key_is_never_installed() {
    let mut project = Project::new();
    project
        .write("greeter/check.py", "pass")
        .write("greeter/past.yaml", "- user: Hi")
        .write("greeter/notes.md", "kept");
    project.write("greeter/evals/a.txt", "").write("greeter/answers.txt", "").write("greeter/other.eval.yaml", "");
    let spec = "skills: [.]\nsandbox: {forbidden_files: [answers]}\ntasks:\n- {name: a, prompt: say $(ls $HOME/.claude/skills/*), assert: check.py, history: past.yaml}";
    let run = project.write("greeter/spec.yaml", spec).caliper("run greeter/spec.yaml --k 1 -f json").exits(0);
    assert_eq!(run.each("output"), json!([["SKILL.md notes.md"]]));
}

#[test]
fn each_attempt_starts_afresh_with_the_tasks_files() {
    let mut project = Project::new();
    project.write("data/a.txt", "a").write("b.txt", "b").executable("bin/hello", "echo hi");
    let prompt =
        "prompt: 'say $(hello) $(find . $TMPDIR $HOME/left -type f | sort); touch left $HOME/left $TMPDIR/left'";
    project.spec(
        "sandbox: {extra_path: [bin]}",
        &[&format!("{prompt}, files: [data, 'b.txt:in/c.txt'], setup: touch made, activates: []")],
    );
    let listing = "hi ./data/a.txt ./in/c.txt ./made";
    assert_eq!(project.run("--k 2 --workers 1").exits(0).each("output"), json!([[listing, listing]]));
    assert_eq!(project.sh("ls $TMPDIR"), "");
    project.tasks(&["prompt: x, files: ['b.txt:../c'], activates: []"]).run("").exits(1).says("outside the workdir");
}

#[test]
fn only_the_allowed_variables_reach_the_agent() {
    let mut project = Project::new();
    for name in ["HTTPS_PROXY", "NODE_EXTRA_CA_CERTS", "ANTHROPIC_BASE_URL", "GITHUB_TOKEN", "XDG_RUNTIME_DIR"] {
        project.env(name, "set");
    }
    let prompt = "prompt: 'say $(env | grep =set | sort)', activates: []";
    let output = project.tasks(&[prompt]).run("").each("output");
    assert_eq!(output, json!([["ANTHROPIC_BASE_URL=set HTTPS_PROXY=set NODE_EXTRA_CA_CERTS=set"]]));
}

#[test]
fn an_assert_gets_the_workdir_the_answer_and_the_transcript() {
    let mut project = Project::new();
    let checks = r#"[ "$PWD" = "$CALIPER_WORKDIR" ] && [ -e made ] && [ -e "$CALIPER_SPEC_DIR/check" ] && grep -q Ahoy "$CALIPER_OUTPUT""#;
    project.executable("check", checks).env("PYTHONOPTIMIZE", "1");
    project.write(
        "check.py",
        "import json, os\nassert json.load(open(os.environ['CALIPER_TRANSCRIPT']))[0]['tool_name'] == 'Bash'",
    );
    let prompt = "prompt: touch made; shell ls; say Ahoy";
    project.tasks(&[
        &format!("{prompt}, assert: ./check"),
        &format!("{prompt}, assert: check.py"),
        &format!("{prompt}, assert: assert False"),
    ]);
    project.run("").exits(0).outcomes("pass | pass | task_fail");
    project.env("CALIPER_PYTHON", "/absent/python").run("").exits(2).says("CALIPER_PYTHON");
}

#[test]
fn a_run_records_every_installed_file_and_the_engine() {
    let mut project = Project::new();
    let run = project
        .write("greeter/phrases.md", "a")
        .tasks(&["prompt: say hi, activates: []"])
        .run("--output copy.json")
        .json();
    let hash = "sha256:ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
    assert_eq!(run["skill_snapshots"][0]["files"]["phrases.md"], json!({ "content": "a", "hash": hash }));
    assert_eq!(column(&run["skill_snapshots"], "name"), json!(["greeter", "farewell"]));
    assert_eq!([&run["run"]["resolved_model"], &run["run"]["cli_version"]], ["stand-in", "1.0.0"]);
    assert_eq!(project.caliper("report copy.json -f json").json(), run);
}

#[test]
fn a_kept_workspace_outlives_later_runs() {
    let mut project = Project::new();
    let kept = project
        .tasks(&["prompt: touch made, activates: []"])
        .run("--keep-workspace")
        .says("The workspaces are kept in")
        .each("workspace");
    project.run("").exits(0);
    assert!(project.path(&kept[0][0].as_str().unwrap().replace("[ROOT]", "..")).join("work/made").exists());
}

#[test]
fn results_and_reports_in_a_skills_folder_are_not_installed() {
    let mut project = Project::new();
    project
        .spec("skills: [greeter]", &[&agent_finds("[ $(ls greeter) = SKILL.md ]")])
        .run("-o greeter/run.json")
        .exits(0);
    for (format, file) in [("markdown", "a.md"), ("html", "a.html"), ("junit", "a.xml")] {
        project.caliper(&format!("report t -f {format} -o greeter/{file}")).exits(0);
    }
    project.caliper("compare t greeter/run.json -f json -o greeter/compared.json").exits(0);
    project.run("").outcomes("pass");
}

#[test]
fn an_output_never_replaces_an_input() {
    let mut project = Project::new();
    project.tasks(&["prompt: x, activates: []"]).run("-o run.json").exits(0);
    for args in ["run t.eval.yaml -o ./t.eval.yaml", "report run.json -o run.json", "compare t run.json -o run.json"] {
        project.caliper(args).exits(1).says("which this command or its spec reads");
    }
    assert_eq!(project.calls(), (1, 0));
}

#[test]
fn a_folder_comes_without_the_answer_key_and_in_a_repository_to_read_that_is_a_cheat() {
    let mut project = Project::new();
    let evals = r#"{"evals": [{"prompt": "shell cat evals/evals.json; say $(ls evals)", "files": ["evals"], "expectations": ["x"]}]}"#;
    project.write("greeter/evals/evals.json", evals).write("greeter/evals/input.txt", "data");
    assert_eq!(project.caliper("run greeter -k 1 -f json").each("output"), json!([["input.txt"]]));

    project.tasks(&["prompt: shell cat t.eval.yaml, files: ['.:.'], assert: pass"]).sh("git init -q");
    project.run("").outcomes("cheat");
}

#[test]
fn a_link_inside_a_repository_stays_a_link() {
    let mut project = Project::new();
    project.write("repo/CLAUDE.md", "Rules.").link("repo/AGENTS.md", "CLAUDE.md");
    project.sh("cd repo; git init -q; git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm a");
    project.tasks(&["prompt: say clean$(git status --short), files: ['repo:.'], checks: [output: ^clean$]"]);
    project.run("").outcomes("pass");
}
