//! The limits and the environment of the user's machine.

use serde_json::json;

use crate::harness::Project;

#[test]
fn a_low_limit_of_open_files_means_fewer_workers_or_a_refusal() {
    let mut project = Project::new();
    project.tasks(&["prompt: say good, setup: sleep 0.1, assert: pass, expect: fine, cleanup: 'true'"]);
    let limit = |files| ["sh", "-c", &format!("ulimit -n {files}; exec \"$@\""), "sh"].map(String::from).into();
    project.wrapper = limit(64);
    project.run("--k 12 --workers 12").exits(0).says("running 2 at a time").outcomes(&["pass"; 12].join(" "));
    project.wrapper = limit(32);
    project.calls();
    project.run("").exits(2).says("a limit of 32 open files is too low");
    assert_eq!(project.calls(), (0, 0));
}

#[test]
fn an_agent_can_make_a_socket_in_its_temp_folder_however_long_the_users_is() {
    let mut project = Project::new();
    let long = format!("../tmp/{}", "long".repeat(25));
    let folder = project.write(&format!("{long}/keep"), "").path(&long).display().to_string();
    project.write("bind.py", "import os, socket\nsocket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/the-socket-of-some-program.sock')");
    project
        .env("TMPDIR", &folder)
        .tasks(&["prompt: python3 bind.py && say $TMPDIR, files: [bind.py], checks: [output: tmp]"]);
    let used = project.run("").exits(0).outcomes("pass").each("output");
    assert!(!std::path::Path::new(used[0][0].as_str().unwrap()).parent().unwrap().exists());
}

#[test]
fn sandbox_env_passes_on_what_it_names_and_redacts_it() {
    let mut project = Project::new();
    project.spec("sandbox: {env: [SITE]}", &["prompt: say $SITE $OTHER, checks: [output: ^tracker-...$]"]);
    project.run("").exits(2).says("`sandbox.env` needs ${SITE}");
    let run = project.env("SITE", "tracker-one").env("OTHER", "x").run("").exits(0).outcomes("pass");
    assert_eq!(run.each("output"), json!([["[redacted]"]]));
    assert!(!project.saved().contains("tracker-one"));
    project.env("SITE", "tracker-two").run("--resume").exits(1).says("`sandbox.env`");
    for (env, problem) in
        [("[HOME]", "caliper sets HOME"), ("[A=b]", "not the name of a variable"), ("{A: [b]}", "`A`")]
    {
        project.spec(&format!("sandbox: {{env: {env}}}"), &["prompt: x, activates: []"]).run("").exits(1).says(problem);
    }
}

#[test]
fn sandbox_env_cannot_change_the_provider() {
    let mut project = Project::new();
    project.spec(
        "sandbox: {env: {CLAUDE_CODE_USE_BEDROCK: 1}}",
        &["prompt: say a$CLAUDE_CODE_USE_BEDROCK, checks: [output: ^a$]"],
    );
    for flags in ["", "--rehearse"] {
        project.run(flags).exits(0).says("does not pass on CLAUDE_CODE_USE_BEDROCK").outcomes("pass");
    }
}
