//! `validate`, and what it tells a spec's author.

use insta::assert_snapshot;

use crate::harness::Project;

const TASK: &str = "prompt: hello, activates: []";

#[test]
fn every_problem_is_shown_with_its_line_and_a_hint() {
    let mut project = Project::new();
    project.write(
        "t.eval.yaml",
        "skills: [greeter]\nsandbox:\n  forbidden_files: ['*.txt']\ntasks:\n  - name: One\n    promt: Hello\n    activates: [greter]\n  \
         - name: One\n    prompt: Use greeter on /tmp/out.txt\n    activates: [greeter]\n    assert: assert (1\n    files: [absent.txt]\n",
    );
    assert_snapshot!(project.caliper("validate t.eval.yaml").exits(1).both());
}

#[test]
fn the_old_keys_name_their_replacements() {
    let mut project = Project::new();
    project.spec("skill:\n  path: ./greeter/SKILL.md\n  backend: codex\njudge: {backend: pi}", &[TASK]);
    project
        .caliper("validate t.eval.yaml")
        .exits(1)
        .says("skills: - ./greeter/SKILL.md")
        .says("pass --model")
        .says("pass --judge-model");
    project.caliper("run t.eval.yaml --baseline").exits(2).says("--ablate NAME");
}

#[test]
fn what_is_no_skill_is_refused_with_the_reason() {
    for (file, text, reason) in [
        ("x/review.md", "Review this.", "a lone file is a slash command"),
        ("x/SKILL.md", "Just text.", "has no front matter"),
        ("x/SKILL.md", "---\ndescription: d\n---\n", "has no `name`"),
        ("x/SKILL.md", "---\nname: x\n---\n", "has no `description`"),
        ("x/SKILL.md", "---\nname: ../x\ndescription: d\n---\n", "cannot be a folder's name"),
        ("x/SKILL.md", "---\nname: Greeter\ndescription: d\n---\n", "has the same name as `greeter`"),
    ] {
        let mut project = Project::new();
        project.write(file, text).spec(&format!("skills: [greeter, {file}]"), &[TASK]);
        project.caliper("validate t.eval.yaml").exits(1).says(reason);
    }
}

#[test]
fn a_bent_rule_is_a_warning_that_fails_only_when_strict() {
    let long = format!("---\nname: x\ndescription: {}\n---\n", "word ".repeat(300));
    for (file, text, warning) in [
        ("x/SKILL.md", "---\nname: x\ndescription: Use when: asked\n---\n", "some agents drop such a skill"),
        ("x/SKILL.md", "---\nname: y\ndescription: d\n---\n", "differs from the folder"),
        ("x/SKILL.md", &long, "over 1,024"),
        ("x/inner/SKILL.md", "---\nname: inner\ndescription: d\n---\n", "holds another skill"),
    ] {
        let mut project = Project::new();
        project.skill("x", "Body.").write(file, text).spec("skills: [x]", &[TASK]);
        project.caliper("validate t.eval.yaml").exits(0).says(warning);
        project.caliper("validate --strict x/SKILL.md").exits(1).says(warning);
    }
}

#[test]
fn one_bad_file_does_not_hide_the_others() {
    let mut project = Project::new();
    project
        .tasks(&[TASK])
        .write("bad.eval.yaml", "tasks: [")
        .skill("deep/lone", "Body.")
        .write("node_modules/a/SKILL.md", "");
    let ran = project.caliper("validate absent.yaml .").exits(1);
    assert_eq!(
        ran.out,
        "absent.yaml: failed, with 1 error\n./bad.eval.yaml: failed, with 1 error\n./t.eval.yaml: valid: 1 task, 2 skills\n\
         ./deep/lone/SKILL.md: valid: the skill `lone`\n"
    );
}

#[test]
fn input_past_a_limit_is_refused_by_name() {
    let mut project = Project::new();
    project.write("t.eval.yaml", vec![b'#'; 9 << 20]).caliper("validate t.eval.yaml").exits(1).says("limit of 8 MiB");
    project
        .write("t.eval.yaml", format!("tasks: [{}]", "a, ".repeat(10_001)))
        .caliper("validate t.eval.yaml")
        .exits(1)
        .says("limit of 10,000");
    for flag in ["--k 1001", "--k 0", "--workers -1", "--timeout 0", "--min-score 80", "--max-cost 0"] {
        project.tasks(&[TASK]).run(flag).exits(1).says(flag.split(' ').next().unwrap());
    }
    std::fs::File::create(project.path("greeter/big.bin")).unwrap().set_len(201 << 20).unwrap();
    project.run("").exits(1).says("big.bin takes greeter over the limit of 200 MiB");
    std::fs::File::create(project.path("big.json")).unwrap().set_len(3 << 30).unwrap();
    project.caliper("report big.json").exits(1).says("limit of 2048 MiB");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn a_quoted_line_cannot_steer_the_terminal() {
    let mut project = Project::new();
    project.env("CLICOLOR_FORCE", "1").write("t.eval.yaml", "tasks: [] # \u{202e}\n\"\\e[2J\": 1\n");
    project.caliper("validate t.eval.yaml").exits(1).never_says("\u{1b}[2J").never_says("\u{202e}").says("\u{1b}[0m");
}

#[test]
fn init_writes_a_valid_spec_and_overwrites_nothing() {
    let project = Project::new();
    project.caliper("init greeter").exits(0);
    assert_snapshot!(project.read("greeter.eval.yaml"));
    project.caliper("validate --strict greeter.eval.yaml").exits(0).says("4 tasks, 2 skills");
    project.caliper("init farewell --output greeter.eval.yaml").exits(1).says("exists already");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_examples_validate_and_fit_the_schema() {
    let mut project = Project::bare();
    project.copy("examples").caliper("validate --strict .").exits(0);
    let schema = jsonschema::validator_for(&project.caliper("schema").json()).unwrap();
    let specs = project.sh("ls */*.eval.yaml");
    assert!(specs.lines().count() >= 6);
    for spec in specs.lines() {
        schema.validate(&serde_saphyr::from_str(&project.read(spec)).unwrap()).unwrap();
    }
    assert!(!schema.is_valid(&serde_json::json!({ "tasks": [{ "name": "a", "promt": "b" }] })));
}

#[test]
fn help_and_completions_name_every_subcommand() {
    let project = Project::bare();
    assert_snapshot!(project.caliper("--help").exits(0).out);
    project.caliper("completions bash").exits(0).says("--fail-on-regression");
}

#[test]
fn a_common_slip_gets_its_own_hint() {
    for (head, task, hint) in [
        ("k: 5", TASK, "pass --k"),
        ("skills: ['https://example.com/a/b']", TASK, "- repo: ADDRESS"),
        ("mcp: {a: {command: python3, args: [server.py]}}", TASK, "write ./server.py"),
        ("", "prompt: x, checks: [not: {file: '*.{md'}]", "this is no glob"),
    ] {
        Project::new()
            .write("server.py", "")
            .spec(head, &[task])
            .caliper("validate --strict t.eval.yaml")
            .exits(1)
            .says(hint);
    }
    Project::new().tasks(&[TASK]).caliper("run t").exits(1).says("did you mean t.eval.yaml?");
}
