//! An agent that a user adds by writing a profile.

use serde_json::{Value, json};

use crate::git::COMMIT;
use crate::harness::{KEY, Project, column, items, repo};

const PROFILE: &str = "../home/.config/caliper/agents/acme.yaml";
const LEAST: &str = "command: acme --acp\nskills: .acme/skills\nrules: ACME.md\n";

/// With `tests/fixtures/acp_agent.py` as the agent `acme`, and `more` in its profile.
fn with_agent(more: &str) -> Project {
    let mut project = Project::new();
    project.sh(&format!("cp '{}' ../bin/acme", repo("tests/fixtures/acp_agent.py").display()));
    project.write(PROFILE, format!("{LEAST}{more}"));
    project
}

/// A task in which the agent runs the Python `code`.
fn task(code: &str, grading: &str) -> String {
    format!("prompt: {}, {grading}", json!(code))
}

#[test]
fn three_keys_are_enough_and_what_the_protocol_does_not_tell_is_unknown() {
    let mut project = with_agent("");
    let usage = "answer['usage'] = dict(inputTokens=5, outputTokens=1)";
    project.tasks(&[&task(
        &format!("sh('cat ~/.acme/skills/greeter/*'); say('Ah'); say('oy'); {usage}"),
        "activates: [greeter], checks: [output: ^Ahoy$]",
    )]);
    let run = project.run("-m acme").exits(0).outcomes("pass").says("its profile has no `rehearsal`");
    assert_eq!(
        [run.each("activation_passed"), run.each("usage"), run.each("cost_usd")],
        [json!([[true]]), json!([[null]]), json!([[null]])]
    );
    assert_eq!([&run.json()["run"]["cli_version"], &run.json()["run"]["resolved_model"]], ["acme 2.0.0", "small"]);

    project.run("-m acme --max-tokens 9000").exits(2).says("acme reports no tokens, so no ceiling can be kept");
    project.run("-m acme --rehearse").exits(2).says("acme cannot use the scripted model");
    project.caliper("usage -m acme").exits(1).says("cannot read the logs of acme");
    project.spec("", &[&task("sh('false')", "checks: [{tool: shell, succeeded: true}]")]);
    project.run("-m acme").outcomes("judge_error").says("does not report whether a call of `shell` failed");
    project.spec("mcp: {a: {command: 'true'}}", &["prompt: pass, assert: pass"]);
    project.run("-m acme").exits(2).says("acme cannot reach the MCP server `a` over stdio").never_says("it has");
}

#[test]
fn a_load_is_seen_however_the_agent_reports_it() {
    let mut project = with_agent("");
    let loads = [
        "call('1', title='Using skill: greeter', rawInput=dict(skill='greeter'))",
        "call('activate_skill-1', title='\"greeter\": Use as a greeter.')",
        "call('1', kind='read', title='Read it', locations=[dict(path='/h/.acme/skills/greeter/SKILL.md')])",
        "update('tool_call_update', toolCallId='1', rawInput=dict(name='greeter')); call('1', name='Skill')",
        "call('1', title='Read greeter notes', kind='read')",
        "update('tool_call', toolCallId='1', name='skill', rawInput=dict(name='greeter'), status='failed')",
        "call('1', name='list_skills', rawInput=dict(name='greeter'))",
        "call('1', name='skill_manage', rawInput=dict(skill='greeter'))",
    ];
    let tasks = loads.map(|code| task(code, "activates: [greeter]"));
    let run = project.tasks(&tasks.each_ref().map(String::as_str)).run("-m acme").exits(0);
    assert_eq!(
        run.each("activation_passed"),
        json!([true, true, true, true, false, false, false, false].map(|it| [it]))
    );

    // Nothing is guessed once the profile names the tool.
    let run = project.write(PROFILE, format!("{LEAST}tools: {{list_skills: skill}}")).run("-m acme").exits(0);
    assert_eq!(
        run.each("activation_passed"),
        json!([false, false, true, false, false, false, true, false].map(|it| [it]))
    );
}

#[test]
fn tokens_are_counted_as_the_profile_says() {
    let usage = "dict(inputTokens=100 * turn, cachedReadTokens=40 * turn, outputTokens=10 * turn)";
    let code = |turn| {
        let cost = "update('usage_update', used=7, cost=dict(amount=0.5 * turn, currency='USD'))";
        format!(
            "turn = {turn}; {cost}; update('plan', _meta=dict(usage=dict(inputTokens=9))); answer['usage'] = {usage}"
        )
    };
    for (counting, totals) in [
        ("session, input_includes_cached: true", [110, 110]),
        ("turn, input_includes_cached: false", [150, 300]),
        ("request, input_includes_cached: true", [9, 9]),
    ] {
        let mut project = with_agent(&format!("tokens: {{per: {counting}}}"));
        project.spec("", &[&task(&code(1), &format!("replies: [{}], assert: pass", json!(code(2))))]);
        let turns = &project.run("-m acme").exits(0).each("conversation")[0][0]["turns"];
        assert_eq!(
            [column(&column(turns, "usage"), "total_tokens"), column(turns, "cost_usd")],
            [json!(totals), json!([0.5, 0.5])]
        );
    }
}

#[test]
fn a_probe_that_ends_early_is_cancelled_to_learn_its_tokens() {
    let mut project = with_agent("tokens: {per: turn, input_includes_cached: true}");
    let wait = "assert 'session/cancel' in input(); answer.update(stopReason='cancelled', usage=dict(inputTokens=8))";
    project
        .tasks(&[&task(&format!("call('1', rawInput=dict(skill='greeter')); {wait}"), "activates: {must: [greeter]}")]);
    let run = project.run("-m acme").exits(0).outcomes("not_checked");
    assert_eq!(run.each("usage")[0][0]["total_tokens"], 8);
}

#[test]
fn each_way_of_ending_a_turn_has_its_outcome() {
    let mut project = with_agent("errors: {cut_off: too long}");
    for (code, outcome) in [
        ("say('The answer names a 429.')", "pass"),
        ("answer['stopReason'] = 'max_tokens'", "task_fail"),
        ("answer['stopReason'] = 'max_turn_requests'", "task_fail"),
        ("error = dict(code=1, message='Oops', data=dict(why='too long'))", "task_fail"),
        ("answer['stopReason'] = 'refusal'", "infra_error"),
        ("error = dict(code=-32603, message='Oops')", "infra_error"),
        ("say('Half'); sys.exit(0)", "infra_error"),
    ] {
        project.spec("", &[&task(code, "checks: [not: {file: a}]")]).run("-m acme").outcomes(outcome);
    }
    project.spec("", &[&task("error = dict(code=401, message='No')", "assert: pass")]);
    project.run("-m acme --k 3 --workers 1").exits(2).outcomes("infra_error").says("acme is not logged in");
}

#[test]
fn a_model_is_chosen_through_the_protocol_or_the_run_stops() {
    let mut project = with_agent("");
    project.spec("", &[&task("say(model + ' ' + sys.argv[-1])", "checks: [output: large]")]);
    project.run("-m acme:large").exits(0).outcomes("pass");
    project.run("-m acme:huge").exits(2).says("does not know the model").says("did not switch to huge");
    project.write(PROFILE, format!("{LEAST}setup: {{model: {{args: ['--use=${{MODEL}}']}}}}"));
    assert_eq!(project.run("-m 'acme:large ${KEY}'").each("output"), json!([["small --use=large ${KEY}"]]));
}

const REHEARSAL: &str = "rehearsal: {setup: {env: {URL: '${URL}'}}, calls: {run: [sh, {}]}}\n";

#[test]
fn a_rehearsal_needs_no_choice_of_model() {
    let mut project = with_agent(REHEARSAL);
    project.tasks(&["prompt: Hi, checks: [output: Rehearsed]"]).run("-m acme --rehearse").exits(0).outcomes("pass");
    project.caliper("doctor greeter -m acme").exits(0).prints("only the names").never_says("do not fit");
}

#[test]
fn a_look_at_the_listing_raises_no_doubt_about_the_users_model() {
    let login = "login: {variables: [ACME_KEY, MODEL], model: MODEL}\nsetup: {model: {}}";
    let mut project = with_agent(&format!("{REHEARSAL}{login}"));
    project.env("ACME_KEY", KEY).env("MODEL", "m1").tasks(&["prompt: pass, assert: pass"]);
    project.run("-m acme").exits(0).says("skill names only").never_says("was to use the model");
}

#[test]
fn the_agent_may_do_anything_and_the_judge_nothing() {
    let mut project = with_agent("login: {variables: [JUDGE, ACME_KEY]}");
    let code = "say(permit() + str(ask('vendor/own')['error']['code']))";
    project.env("ACME_KEY", KEY).spec("", &[&task(code, "checks: [output: ^ALLOW_ONCE-32601$], expect: Fine.")]);
    let verdict = "say(json.dumps(dict(passed=permit() == 'REJECT_ONCE')))";
    project.env("JUDGE", verdict).run("-m acme").exits(0).outcomes("pass");
    let run = project.env("JUDGE", &format!("sh('ls'); {verdict}")).run("-m acme").outcomes("judge_error");
    run.prints("it used a tool");
}

#[test]
fn only_the_login_that_the_profile_names_is_carried_and_none_of_it_is_saved() {
    let login = "login:
  folders: {ACME_HOME: .acme}
  dotenv: [.acme/.env]
  lookup: {PROVIDER: {file: .acme/config.toml, key: model/provider}}
  variables: ['${PROVIDER}_KEY']
  files: [.acme/auth.json]
  settings: {.acme/config.toml: [model]}
setup: {always: {env: {QUIET: 1}, files: {.acme/config.toml: {model: {trusted: '${WORKDIR}'}}}}}";
    let mut project = with_agent(login);
    let code = "sh('cd ~/.acme; cat auth.json config.toml; echo $NORTH_KEY $SOUTH_KEY $OWN_KEY $QUIET.')";
    project.spec("", &[&task(code, "assert: pass")]).run("-m acme").exits(2).says("acme is not logged in");
    project
        .env("ACME_HOME", "own")
        .env("OWN_KEY", "own-key-123")
        .write("own/.env", "\u{feff}NORTH_KEY=north-key-123\r\nSOUTH_KEY=unused\r\n")
        .write("own/config.toml", "rules = 'intruder'\n[model]\nprovider = 'north'\nvariable = 'OWN_KEY'")
        .write("own/auth.json", r#"{"accessToken": "access-token-123", "refreshToken": "single-use"}"#);
    let run = project.run("-m acme").exits(0).says("with the login in NORTH_KEY");
    let seen = run.each("transcript")[0][0][1]["content"].as_str().unwrap().to_owned();
    assert!(seen.starts_with("{\"accessToken\":\"[redacted]\"}[model]\nprovider = \"north\""), "{seen}");
    assert!(seen.contains("trusted = \"/") && seen.ends_with("[redacted] [redacted] 1.\n"), "{seen}");
    assert!(["-123", "intruder", "single-use"].iter().all(|text| !project.saved().contains(text)));
}

#[test]
fn a_refresh_token_stays_behind_in_every_format() {
    let mut project = with_agent("login: {files: [a.toml, a.yml, token]}");
    project.write("../home/a.toml", "key = 'toml-key-123'\nrefresh_token = 'single-use'");
    project
        .write("../home/a.yml", "key: yaml-key-123\nrefresh_token: single-use")
        .write("../home/token", "bare-key-123");
    let code = "sh('cd; cat a.toml a.yml token > all; grep -c single-use all; grep -o key-123 all | wc -l')";
    let run = project.spec("", &[&task(code, "assert: pass")]).run("-m acme").exits(0);
    assert_eq!(run.each("transcript")[0][0][1]["content"], "0\n3\n");
}

#[test]
fn an_edit_of_the_profile_is_another_engine() {
    let mut project = with_agent("");
    project.spec("", &["prompt: pass, assert: pass"]).run("-m acme").exits(0);
    project
        .write(PROFILE, format!("# Ours.\n{}", LEAST.replace(" --", "\u{a0}--")))
        .run("-m acme --reuse")
        .says("reusing 1 attempt");
    project.write(PROFILE, LEAST.replace("--acp", "--acp --fast")).run("-m acme --reuse").says("reusing 0 attempts");
    project.write(PROFILE, format!("{LEAST}tools: {{use: skill}}")).run("-m acme --reuse").says("reusing 0 attempts");
}

#[test]
fn the_agents_own_rules_and_skills_in_a_repository_are_replaced() {
    let mut project = with_agent("");
    project
        .write("ACME.md", "An intruder.")
        .skill(".acme/skills/other", "An intruder.")
        .sh(&format!("git init -q; {COMMIT}"));
    let code = "sh('cat ACME.md .acme/skills/*/*; git status --short')";
    project.write("AGENTS.md", "Count in cents.").spec("rules: AGENTS.md\nrepo: .", &[&task(code, "assert: pass")]);
    let seen = |flags| project.run(flags).exits(0).each("transcript")[0][0][1]["content"].clone();
    assert_eq!([seen("-m acme"), seen("-m acme --ablate AGENTS.md")], ["Count in cents.", ""]);
}

#[test]
fn a_dry_run_lists_the_agents_own_folder_in_a_tasks_files() {
    let mut project = with_agent("");
    project.spec("", &["prompt: pass, files: [{path: .acme/hooks.json, content: x}], checks: [output: x]"]);
    let listed = &project.run("-m acme --dry-run").exits(0).json()["executes"];
    assert_eq!([column(listed, "kind"), column(listed, "code")], [json!(["project_settings"]), json!([".acme"])]);
}

fn status(project: &Project, code: i32) -> Value {
    let agents = &project.caliper("doctor -f json").exits(code).json()["agents"];
    items(agents).iter().find(|agent| agent["backend"] == "acme").unwrap().clone()
}

#[test]
fn doctor_opens_a_session() {
    let mut project = with_agent("login: {variables: [ACME_KEY, PROTOCOL]}");
    assert_eq!(status(&project, 0)["logged_in"], false);
    let agent = status(project.env("ACME_KEY", KEY), 0);
    assert_eq!(
        [&agent["login"], &agent["version"], &agent["tested_version"]],
        [&json!("ACME_KEY"), &json!("2.0.0"), &Value::Null]
    );
    assert!(status(project.env("ACME_KEY", "refused-key"), 0)["advice"].to_string().contains("Sign in first"));
    assert!(status(project.env("PROTOCOL", "2"), 2)["error"].to_string().contains("does not speak version 1"));
    project.executable("../bin/acme", "[ $1 = --version ] || echo Welcome to acme");
    project.caliper("doctor -m acme").exits(2).prints("acme does not open a session").prints("Welcome to acme");
}

#[test]
fn a_faulty_profile_is_named_with_its_line_and_stops_no_other_agent() {
    let mut project = with_agent("");
    project.tasks(&["prompt: say hi, checks: [output: hi]"]);
    for (profile, complaint) in [
        (format!("{LEAST}token: {{}}"), "acme.yaml:4: unknown field `token`"),
        (LEAST.replace(".acme/", "../"), "must be a relative path"),
        (LEAST.replace("ACME.md", "/etc/passwd"), "must be a relative path"),
        (LEAST.replace("acme --acp", "./acme"), "a full path"),
        (LEAST.replace("acme --acp", "A=1 acme"), "cannot set a variable"),
        (LEAST.replace("acme --acp", "[acme]"), "acme.yaml:1: expected a text"),
        (format!("{LEAST}reads: a"), "acme.yaml:4: expected a list"),
        (format!("{LEAST}tokens: true"), "acme.yaml:4: expected keys with values"),
        (format!("{LEAST}request_tokens: many"), "acme.yaml:4: expected a whole number"),
        (format!("{LEAST}tools: {{shell: bash}}"), "`bash` is not a kind of tool"),
        (LEAST.replace("rules: ACME.md", ""), "missing field `rules`"),
    ] {
        project.write(PROFILE, profile).run("-m acme").exits(2).says(complaint);
        assert!(status(&project, 2)["error"].to_string().contains(complaint));
    }
    project.run("").exits(0).outcomes("pass");
    project.write(&PROFILE.replace("acme", "claude"), LEAST).caliper("doctor").prints("cannot be called `claude`");
}

#[test]
fn a_projects_profiles_are_read_only_when_their_folder_is_named() {
    let mut project = with_agent("");
    project.sh("mkdir -p .caliper; mv ../home/.config/caliper/agents .caliper");
    project.spec("", &["prompt: pass, assert: pass"]).run("-m acme:small").exits(2).says("write a profile");
    project.env("CALIPER_AGENTS_DIR", ".caliper/agents").run("-m acme:small").exits(0);
}
