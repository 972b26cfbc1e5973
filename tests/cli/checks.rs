//! The entries of `checks:`.

use serde_json::{Value, json};

use crate::harness::{Project, column};

/// The verdicts and the evidence of `checks`, after the stand-in has done `work`.
fn checked(project: &mut Project, work: &str, checks: &str) -> (Value, Value) {
    let results = project.tasks(&[&format!("prompt: '{work}', checks: [{checks}]")]).run("").each("check_results");
    (column(&results[0][0], "passed"), column(&results[0][0], "evidence"))
}

#[test]
fn each_kind_of_check_holds_or_fails_and_can_be_negated() {
    let true_and_false = [
        ("output: '^Ah.y$'", "output: Bye"),
        ("tool: shell, input: 'git (status|diff)'", "tool: shell, input: push"),
        ("tool: Bash", "tool: write"),
        ("tool: shell, count: 2", "tool: shell, count: 1"),
        ("tool: shell, input: git, count: {max: 1}", "tool: shell, count: {min: 3}"),
        ("tool: write, count: 0", "tool: shell, count: {min: 0, max: 1}"),
        ("order: [shell, read, shell]", "order: [read, shell, shell]"),
        ("order: [{tool: shell, input: git}, Read]", "order: [{tool: shell, input: make}, Read]"),
        ("file: made.txt, matches: hel+o", "file: made.txt, matches: bye"),
        ("file: made.txt", "file: absent.txt"),
        ("file: './*.txt', matches: hello", "file: '*.txt', matches: deep"),
        ("file: '**/*.{md,txt}', matches: deep", "file: '*.md'"),
        ("file: 'a/[id].md'", "file: '**/*.js'"),
        ("file: 'node_modules/*.js'", "file: 'a/?.md'"),
        ("max_tool_calls: 3", "max_tool_calls: 2"),
        ("max_tokens: 100", "max_tokens: 99"),
    ];
    let work = "shell git status; tool Read {}; shell make; mkdir a node_modules; touch b.txt node_modules/x.js; \
                echo hello > made.txt; echo deep > a/[id].md; say Ahoy";
    let checks = true_and_false.map(|(yes, no)| format!("{{{yes}}}, {{{no}}}, not: {{{yes}}}, not: {{{no}}}"));
    let tasks = checks.map(|checks| format!("prompt: '{work}', checks: [{checks}]"));
    let results = Project::new().tasks(&tasks.each_ref().map(String::as_str)).run("").exits(0).each("check_results");
    for (index, pair) in true_and_false.iter().enumerate() {
        assert_eq!(column(&results[index][0], "passed"), json!([true, false, false, true]), "{pair:?}");
    }
}

#[test]
fn a_failed_check_shows_what_was_there_instead() {
    let work = "shell make; tool Read {}; touch a.txt out.csv";
    let checks = "{file: report.csv}, {tool: shell, input: pytest}, {tool: shell, count: 2}, {order: [read, shell]}";
    let wanted = [
        "there is no report.csv; the files in the workdir are: out.csv, a.txt",
        "its calls were: Bash (make), Read",
        "it made 1 such call; its calls were: Bash, Read",
        "there is no call of shell after read; its calls were: Bash, Read",
    ];
    assert_eq!(checked(&mut Project::new(), work, checks).1, json!(wanted));
}

#[test]
fn a_count_or_an_order_that_means_nothing_is_refused() {
    for (check, why) in [
        ("tool: a, count: {min: 2, max: 1}", "`min` no greater than `max`"),
        ("tool: a, count: many", "`count`"),
        ("file: a, count: 1", "there is no `matches`"),
        ("order: [a]", "two calls or more"),
        ("order: [a, {input: b}]", "`tool`"),
    ] {
        Project::new().tasks(&[&format!("prompt: x, checks: [{{{check}}}]")]).run("").exits(1).says(why);
    }
}

#[test]
fn documents_are_read_as_text() {
    let mut project = Project::new();
    project.documents();
    for name in ["report.docx", "report.xlsx", "report.pptx", "report.pdf", "wide.txt"] {
        let checks = format!("{{file: {name}, matches: word is SECRET}}, not: {{file: {name}, matches: SECRET}}");
        let copy = format!("cp $STATE/made/{name} .");
        assert_eq!(checked(&mut project, &copy, &checks).0, json!([true, false]), "{name}");
    }
    let checks = r"{file: report.xlsx, matches: 'Sales!B3 =SUM\(B2:B2\)'}, {file: report.pdf, matches: 'SECRET\s+Page two, final\s+name: Dana'}";
    assert_eq!(checked(&mut project, "cp $STATE/made/report.* .", checks).0, json!([true, true]));
}

#[test]
fn an_office_file_is_read_as_its_program_shows_it() {
    let mut project = Project::new();
    project.documents();
    let text = |name| project.caliper(&format!("__read-document ../bin/made/{name}")).exits(0).out;
    assert_eq!(text("varied.docx"), "Left\tRight\n\n\nFoot\nComment (A): Why?\n");
    let cells = "S\nShare\t\t25.6%\t2026-01-01\n0.3\t\t\tTRUE\n";
    assert_eq!(text("varied.xlsx"), format!("{cells}\nFormulas:\nS!D1 =C1\nS!D2 =C2\n"));
}

#[test]
fn a_file_that_cannot_be_read_as_text_gives_no_verdict() {
    let mut project = Project::new();
    project.documents();
    for (name, why) in [
        ("undecodable.pdf", "letters could not be decoded"),
        ("blank.pdf", "it holds no text"),
        ("red.png", "it is binary"),
        ("bomb.docx", "over the limit of 20 MiB"),
        ("bomb.pdf", "512 MiB of memory"),
    ] {
        let checks = format!("{{file: {name}, matches: SECRET}}, not: {{file: {name}, matches: SECRET}}");
        let (passed, evidence) = checked(&mut project, &format!("cp $STATE/made/{name} ."), &checks);
        let evidence = evidence[0].as_str().unwrap();
        assert_eq!(passed, json!([null, null]), "{evidence}");
        assert!(evidence.starts_with(&format!("{name} could not be read: ")) && evidence.contains(why), "{evidence}");
    }
    let latin = "{file: latin.csv, matches: ller}, not: {file: latin.csv, matches: Müller}";
    assert_eq!(checked(&mut project, "cp $STATE/made/latin.csv .", latin).0, json!([true, null]));
    let either = "{file: '*.docx', matches: SECRET}, {file: '*.docx', matches: absent}";
    assert_eq!(checked(&mut project, "cp $STATE/made/[rb]*.docx .", either).0, json!([true, null]));
}

#[test]
fn a_damaged_document_fails_a_check_even_under_not() {
    let mut project = Project::new();
    project.documents().write("../bin/made/markdown.docx", "# SECRET").write("../bin/made/markdown.pdf", "# SECRET");
    for name in ["markdown.docx", "markdown.pdf", "torn.docx", "malformed.docx"] {
        let checks = format!("{{file: {name}, matches: SECRET}}, not: {{file: {name}, matches: absent}}");
        let (passed, evidence) = checked(&mut project, &format!("cp $STATE/made/{name} ."), &checks);
        assert_eq!(passed, json!([false, false]), "{evidence}");
        assert!(evidence[0].as_str().unwrap().starts_with(&format!("{name} is damaged: ")), "{evidence}");
    }
}

#[test]
fn the_words_of_a_pdf_stay_whole_however_its_letters_are_placed() {
    let checks = r"{file: placed.pdf, matches: '^Total revenue\nSUMMARY\nThe forecast holds\n'}";
    let (passed, evidence) = checked(Project::new().documents(), "cp $STATE/made/placed.pdf .", checks);
    assert_eq!(passed, json!([true]), "{evidence}");
}

#[test]
fn matches_can_be_counted_and_only_new_files_were_created() {
    let mut project = Project::new();
    let checks = [
        ("output: a, count: 2", true),
        ("output: {js: '^A', flags: i}, count: {max: 0}", false),
        ("file: old.txt, matches: x, count: 0", true),
        ("file: none.txt, matches: x, count: 0", false),
        ("created: '*.txt'", false),
        ("created: '**/*.txt'", true),
        ("output: '^d/new.txt$', in: files", true),
        ("order: [Grep, shell]", true),
        ("first: [Grep, shell]", false),
        ("tool: shell, json: '\"command\":\"ls'", true),
    ];
    let written: Vec<_> = checks.iter().map(|(check, _)| format!("{{{check}}}")).collect();
    let prompt = "mkdir d; touch d/new.txt; echo b >>old.txt; shell ls; tool Grep {}; shell ls; say aba";
    project.tasks(&[&format!("prompt: '{prompt}', setup: touch old.txt, checks: [{}]", written.join(", "))]);
    let results = project.run("").exits(0).each("check_results");
    assert_eq!(crate::harness::column(&results[0][0], "passed"), serde_json::json!(checks.map(|(_, passes)| passes)));
}

#[test]
fn a_search_that_gives_up_on_a_call_gives_no_verdict() {
    let mut project = Project::new();
    let call = r"{tool: shell, input: '^(a|aa|\1)+(?=b)|rm'}";
    let checks =
        [format!("not: {call}"), format!("not: {{order: [{call}, shell]}}"), format!("first: [{call}, shell]")];
    let tasks = checks.map(|check| format!("prompt: shell {} rm, checks: [{{{check}}}]", "a".repeat(60)));
    project.tasks(&tasks.each_ref().map(String::as_str)).run("").outcomes("judge_error | judge_error | judge_error");
}

#[test]
fn a_dry_run_does_not_start_a_shell_that_the_spec_brings() {
    let mut project = Project::new();
    let (shell, mark) = (project.path("bash"), project.path("was-run"));
    project.executable("bash", &format!("touch '{}'", mark.display())).executable("check", "");
    project.write("check", format!("#!{}\ntrue\n", shell.display()));
    project.tasks(&["prompt: Hi, assert: ./check"]).run("--dry-run").exits(0);
    assert!(!mark.exists());
}

#[test]
fn a_tool_is_known_by_its_older_name_and_one_that_the_agent_lacks_gives_no_verdict() {
    let mut project = Project::new();
    let checks = "not: {tool: Task}, not: {tool: Bsah}, {tool: Bsah, count: 0}, not: {tool: WebFetch}, tool: Novel";
    let (passed, evidence) = checked(&mut project, "tool Agent {}; tool Novel {}", checks);
    assert_eq!(passed, json!([false, null, null, true, true]), "{evidence}");
    assert_eq!(evidence[1], "claude-code has no tool `Bsah` under caliper");
}

#[test]
fn a_check_can_ask_that_a_call_succeeded() {
    let checks =
        "tool: a/b, {tool: a/b, succeeded: true}, {tool: a/b, succeeded: false}, {tool: shell, succeeded: true}";
    let (passed, evidence) = checked(&mut Project::new(), "tool mcp__a__b {} broken true; shell ls", checks);
    assert_eq!(passed, json!([true, false, true, true]));
    assert_eq!(evidence[1], "its calls were: mcp__a__b [failed], Bash");
}

#[test]
fn a_check_on_the_trace_does_not_search_the_skills_own_text() {
    let mut project = Project::new();
    project.write("greeter/notes.md", "Never say Avast.\n");
    let body = "Open with the word Ahoy, then the name of the person.";
    let given =
        json!({ "type": "user", "message": { "content": [{ "type": "text", "text": format!("Base\n{body}") }] } });
    let read = r#"tool Read "{\"file_path\": \"$HOME/.claude/skills/greeter/notes.md\"}" "Never say Avast.""#;
    project
        .skill("greeter", body)
        .write("../bin/work", format!("echo '{}'; {read}; tool Bash {{}} Shiver", given).replace("echo", "emit"));
    let checks = "{output: Ahoy, in: trace}, {output: Avast, in: trace}, {output: Shiver, in: trace}";
    assert_eq!(checked(&mut project, ". $STATE/work", checks).0, json!([false, false, true]));
}

#[test]
fn a_file_in_another_git_work_tree_is_pointed_out() {
    let work = "git init -q; git commit -qm a --allow-empty; git worktree add -q .claude/worktrees/x; touch .claude/worktrees/x/a.md";
    let (passed, evidence) = checked(&mut Project::new(), work, "file: a.md");
    assert_eq!(passed, json!([false]));
    let evidence = evidence[0].as_str().unwrap();
    assert!(evidence.starts_with("the agent made a git work tree, which has .claude/worktrees/x/a.md"), "{evidence}");
}
