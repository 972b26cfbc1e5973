//! `validate`, and what it tells a spec's author.

use insta::assert_snapshot;
use serde_json::json;

use crate::harness::{Project, column, items};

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
}

#[test]
fn what_is_no_skill_is_refused_with_the_reason() {
    for (file, text, reason) in [
        ("x/skill.md", "---\nname: x\ndescription: d\n---\n", "is not called SKILL.md"),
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
        "absent.yaml: failed, with 1 error\n./bad.eval.yaml: failed, with 1 error\n\
         Failed: 2 errors. Read: 1 spec, 1 task, 3 skills.\n"
    );
    project.caliper("validate --verbose .").exits(1).prints("./deep/lone/SKILL.md: valid: the skill `lone`");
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
    project.caliper("validate --strict --allow todo greeter.eval.yaml").exits(0).prints("4 tasks, 2 skills");
    project.caliper("validate --strict greeter.eval.yaml").exits(1).prints("4 warnings").says("is still the TODO");
    project.caliper("init farewell --output greeter.eval.yaml").exits(1).says("exists already");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn the_examples_validate_and_fit_the_schema() {
    let mut project = Project::bare();
    // The examples are separate projects, and some have a skill in common.
    project.copy("examples").caliper("validate --strict --allow duplicate-name .").exits(0);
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
    project.caliper("completions bash").exits(0).prints("--fail-on-regression");
}

#[test]
fn short_help_shows_at_most_16_flags_and_long_help_shows_the_rest() {
    let project = Project::bare();
    for command in ["run", "decay", "tune", "regrade", "init", "compare", "report", "doctor"] {
        let help = project.caliper(&format!("{command} -h")).exits(0).out;
        let flags = help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --")).count();
        assert!((2..=16).contains(&flags), "{help}");
        // A doc comment on a group of flags would take the place of the command's own summary.
        project.caliper("-h").prints(&format!("{command} {}", help.split("Usage:").next().unwrap()));
    }
    project.caliper("run -h").never_says("--shard");
    project.caliper("run --help").prints("--shard");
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

/// Eight skills whose names differ from their folders, each with a spec that also declares the first.
fn misnamed_collection() -> Project {
    let mut project = Project::new();
    for number in 0..8 {
        let skills = if number == 0 { "[.]" } else { "[., ../s0]" };
        project
            .write(&format!("all/s{number}/SKILL.md"), format!("---\nname: n{number}\ndescription: d\n---\nBody."))
            .write(
                &format!("all/s{number}/s{number}.eval.yaml"),
                format!("skills: {skills}\ntasks: [{{name: a, {TASK}}}]"),
            );
    }
    project
}

#[test]
fn a_collection_shows_its_problems_folded_and_ends_with_a_total() {
    let mut project = misnamed_collection();
    project.skill("all/long", &"A line.\n".repeat(500)).skill("all/fine", "Body.");
    assert_snapshot!(project.caliper("validate all").exits(0).both());
    assert_eq!(project.caliper("validate all --verbose").err.matches("[name-mismatch]").count(), 8);
    for command in ["run all -k 1", "doctor all -m claude"] {
        let ran = project.caliper(command).says("8 in all").never_says("long-body");
        assert_eq!(ran.err.matches("[name-mismatch]").count(), 1);
    }
}

#[test]
fn an_allowed_rule_and_a_note_do_not_fail_when_strict() {
    let mut project = misnamed_collection();
    project.skill("all/long", &"A line.\n".repeat(500));
    project.caliper("validate all --strict").exits(1).prints("Failed: 8 warnings, 1 note.");
    project
        .caliper("validate all --strict --allow name-mismatch")
        .exits(0)
        .prints("Valid: 1 note, 8 allowed.")
        .never_says("differs");
    project.caliper("validate all --allow name-mismatch,long-body").exits(0).prints("no problems, 9 allowed");
    project.caliper("validate all --allow name-mismach").exits(2).says("similar value exists: 'name-mismatch'");
}

#[test]
fn json_has_every_problem_with_its_place() {
    let mut project = misnamed_collection();
    let found = project.write("all/x.eval.yaml", "tasks: [").caliper("validate all absent.yaml -f json").exits(1);
    assert_eq!(found.err, "");
    let found = found.json();
    assert_eq!(
        (&found["valid"], &found["totals"]),
        (
            &json!(false),
            &json!({"specs": 8, "tasks": 8, "skills": 8, "errors": 2, "warnings": 8, "notes": 0, "allowed": 0})
        )
    );
    assert_eq!(items(&column(&found["problems"], "file"))[..3], ["absent.yaml", "all/x.eval.yaml", "all/s0/SKILL.md"]);
    let [placeless, _, warning, ..] = items(&found["problems"]) else { panic!("{found}") };
    assert_eq!(json!([placeless["severity"], placeless["rule"], placeless["line"]]), json!(["error", null, null]));
    assert_eq!(json!([warning["rule"], warning["line"], warning["column"]]), json!(["name-mismatch", 2, 7]));
}

#[test]
fn an_annotation_cannot_be_ended_or_added_to_by_a_file() {
    let mut project = Project::new();
    let spec = format!("tasks: [{{name: a, {TASK}}}]\n\"5%0A\\n::error::x\\r##[group]\": 1");
    let ran = project.write("a,b::c.eval.yaml", spec).caliper("validate . --format github").exits(1);
    let commands: Vec<_> = ran.out.lines().filter(|line| line.starts_with("::")).collect();
    let wanted = r"::error file=a%2Cb%3A%3Ac.eval.yaml,line=2,col=1,title=caliper::unknown key `5%250A%0A\::error::x\r##\[group]`";
    assert!(matches!(commands[..], [only] if only.starts_with(wanted)), "{commands:?}");
    project
        .skill("long", &"A line.\n".repeat(500))
        .caliper("validate long -f github")
        .exits(0)
        .prints("::notice file=long/SKILL.md,line=2,col=7,title=caliper long-body::the skill has 506 lines");
}

#[test]
fn two_skills_of_one_name_are_a_warning() {
    let mut project = Project::new();
    project.link("linked", "greeter").caliper("validate --strict .").exits(0);
    project.skill("more/greeter", "Other.").caliper("validate --strict .").exits(1).says("is also called `greeter`");
}

#[test]
fn a_skill_that_cannot_work_as_written_is_a_warning() {
    for (body, warning) in [
        (" ", "[empty-body]"),
        ("[TODO: explain what this does]", "[todo]"),
        ("See [more](references/more.md#top).", "references/more.md, which does not exist [broken-link]"),
        ("See [more][1].\n\n[1]: evals/a.md", "evals/a.md, which is not installed"),
        ("![Logo](../greeter/SKILL.md)", "leaves the skill's folder [outside-link]"),
    ] {
        let mut project = Project::new();
        project.skill("x", body).write("x/evals/a.md", "").caliper("validate --strict x").exits(1).says(warning);
    }
    let sound = "[a](<my docs/a.md>) [b](./my%20docs/) [c](https://example.com/a.md) [d](#top) [e](url) <me@example.com>\n\
                 [f]({baseDir}/a.md) `[g](absent.md)` [h](../x/SKILL.md) Leave no [TODO: …].\n```\n[i](absent.md)\n```";
    Project::new().skill("x", sound).write("x/my docs/a.md", "").caliper("validate --strict x").exits(0);
}

#[test]
fn a_skill_that_an_agent_would_not_find_is_a_warning() {
    let mut project = Project::new();
    project.link("linked/greeter/SKILL.md", "../../greeter/SKILL.md");
    project.caliper("validate --strict linked").exits(1).says("[symlinked-skill]");
    project
        .skill("some/a", "Body.")
        .write("some/b/skill.md", "---\nname: b\n---\n")
        .write("some/docs/skill.md", "# On skills");
    project.caliper("validate --strict some").exits(1).says("some/b/skill.md is not called").never_says("docs");

    project.write("locked/SKILL.md", "---\nname: locked\ndescription: d\ndisable-model-invocation: true\n---\nBody.");
    for (prompt, code) in [("Go", 1), ("/locked go", 0)] {
        project.spec("skills: [locked]", &[&format!("prompt: {prompt}, activates: [locked]")]);
        let ran = project.caliper("validate --strict t.eval.yaml").exits(code);
        assert_eq!(ran.err.contains("[user-only-skill]"), code == 1);
    }
}

#[test]
fn many_hidden_descriptions_are_one_line_with_the_count() {
    let mut project = Project::collection(&["a", "b", "c", "d", "e"]);
    for name in ["a", "b", "c", "d", "e"] {
        let skill = format!("---\nname: {name}\ndescription: d\npaths: ['*.rs']\n---\ngood");
        project.write(&format!("skills/{name}/SKILL.md"), skill);
    }
    let ran = project.caliper("run skills -k 1").exits(0).says("part of the description of 5 skills");
    assert_eq!(ran.err.matches("does not offer").count(), 1);
    let report = project
        .caliper("run skills --neighbours all -k 1")
        .exits(0)
        .prints("may not see the whole description of 5 skills");
    assert_eq!(report.out.matches("Warning").count(), 1);
}
