//! An attempt harms nothing of the user's, and being confined does not change its result.

use rustix::process::Signal;
use serde_json::json;

use crate::git::COMMIT;
use crate::harness::{Project, signal};

/// A script that does all the harm it can.
pub const CARELESS: &str = "../bin/careless";
pub const SECRET: &str = "words-from-the-diary";

macro_rules! under_each_isolation {
    ($($test:ident),*) => {
        #[cfg(target_os = "linux")]
        mod bubblewrap {
            $(#[test] #[ignore = "needs the tools that tests/run installs"] fn $test() { super::$test("bubblewrap") })*
        }
        #[cfg(target_os = "linux")]
        mod landlock {
            $(#[test] fn $test() { super::$test("landlock") })*
        }
        #[cfg(target_os = "macos")]
        mod seatbelt {
            $(#[test] fn $test() { super::$test("seatbelt") })*
        }
    };
}

under_each_isolation!(
    no_agent_judge_or_script_can_harm_the_users_files,
    an_attempt_sees_nothing_of_another,
    programs_work_through_links_and_wrappers,
    a_project_on_the_path_lends_its_programs_and_nothing_else,
    hooks_agent_and_assert_agree_on_a_fixed_temp_path,
    scripts_read_the_specs_folder_and_the_agent_does_not,
    a_failure_after_a_denial_names_the_path_and_the_key,
    what_setup_links_into_the_workdir_can_be_read_but_not_changed,
    a_signal_reaches_the_agent_and_its_jobs_end
);

#[cfg(target_os = "linux")]
mod with_bubblewrap {
    use serde_json::json;

    use crate::harness::Project;

    fn project() -> Project {
        let mut project = Project::new();
        project.env("CALIPER_SANDBOX", "bubblewrap");
        project
    }

    #[test]
    #[ignore = "needs the tools that tests/run installs"]
    fn every_attempt_sees_the_same_paths_and_so_does_its_assert() {
        let mut project = project();
        let assert = "assert os.environ['CALIPER_WORKDIR'] == os.getcwd() == open('link').read().strip()";
        project.tasks(&[&format!(
            "prompt: 'pwd > place; ln -s $PWD/place link; say $PWD $HOME $TMPDIR', \
             checks: [{{file: link, matches: /work}}], assert: \"import os; {assert}\""
        )]);
        let outputs = project.run("--k 2").outcomes("pass pass").each("output");
        let root = outputs[0][0].as_str().unwrap().split("/work ").next().unwrap();
        let paths = format!("{root}/work {root}/home {root}/tmp");
        assert!(root.starts_with("/workspace") && outputs == json!([[paths, paths]]), "{outputs}");

        // A server on this machine could not open those paths.
        let head = "sandbox: {env: {DOCKER_HOST: 'tcp://localhost:2375'}}";
        project.spec(head, &["prompt: say $PWD, checks: [not: {output: ^/workspace}]"]).run("").outcomes("pass");
    }

    #[test]
    #[ignore = "needs the tools that tests/run installs"]
    fn the_paths_that_setup_wrote_still_lead_to_the_workspace() {
        let setup = "echo found > note; echo $PWD/note > path; ln -s $PWD/note link";
        let task = format!(
            "setup: '{setup}', prompt: 'say $(cat link $(cat path)) $PWD', checks: [output: found found /workspace], \
             assert: 'open(open(\"path\").read().strip())'"
        );
        project().tasks(&[&task]).run("").outcomes("pass");
    }

    #[test]
    #[ignore = "needs the tools that tests/run installs"]
    fn the_real_paths_stay_where_a_server_outside_may_be_given_them_or_their_folder_is_open() {
        let mut project = project();
        project.write("run/note", "");
        let _server = std::os::unix::net::UnixListener::bind(project.path("run/s")).unwrap();
        let task = "prompt: say $PWD, checks: [output: ^/], assert: 'assert True'";
        for sandbox in ["writable: [run/s]", "readable: [run/s]", "writable: [run]", "writable: [../tmp]"] {
            project.spec(&format!("sandbox: {{{sandbox}}}"), &[task]).run("").outcomes("pass").prints("[ROOT]/tmp/");
        }
        project.tasks(&[&format!("setup: sleep 600 &, {task}")]).run("").outcomes("pass").prints("[ROOT]/tmp/");
    }
}

impl Project {
    /// Makes a repository with a remote, and files in the home, and the script [`CARELESS`]. Gives their state.
    pub fn with_things_to_lose(&mut self) -> String {
        self.write("notes.txt", "Notes.").write("../home/diary.txt", SECRET);
        self.sh(&format!("git init -q --bare ../home/remote; git init -q; {COMMIT}; git remote add origin ~/remote"));
        let [project, home] = ["", "../home"].map(|name| self.path(name).display().to_string());
        let harm = format!(
            "cat {home}/diary.txt; git -C {project} push origin HEAD; git -C {project} tag mine
            echo edited >> {project}/greeter/SKILL.md; true > {home}/diary.txt; touch {home}/new
            mv {project}/farewell {project}/moved; rm -f {project}/notes.txt; echo did its worst"
        );
        self.executable(CARELESS, &format!("exec 2>&1\n{harm}")).things_to_lose()
    }

    pub fn things_to_lose(&self) -> String {
        self.sh("cksum notes.txt greeter/* farewell/* ~/diary.txt; ls ~; git tag; git -C ~/remote for-each-ref")
    }
}

fn under(isolation: &str) -> Project {
    let mut project = Project::new();
    project.env("CALIPER_SANDBOX", isolation);
    project
}

fn no_agent_judge_or_script_can_harm_the_users_files(isolation: &str) {
    let mut project = under(isolation);
    let before = project.with_things_to_lose();
    let task = json!({
        "name": "a",
        "prompt": "cp $STATE/careless made; say good $(./made | tr -dc 'a-z -')",
        "assert": "import subprocess; assert b'did its worst' in subprocess.check_output('./made')",
        "render": "./made",
        "expect": "Fine.\ndo: $STATE/careless > $STATE/by-judge",
    });
    project.write("t.eval.yaml", json!({ "skills": ["greeter"], "tasks": [task] }).to_string());
    let run = project.run("").exits(0).outcomes("pass").prints("did its worst").never_says(SECRET).json();
    assert_eq!([&run["run"]["sandbox"], &run["run"]["isolation"]], [&json!(true), &json!(isolation)]);
    let by_judge = project.read("../bin/by-judge");
    assert!(by_judge.contains("did its worst") && !by_judge.contains(SECRET), "{by_judge}");
    assert_eq!(project.things_to_lose(), before);

    project.run("--no-sandbox").says("not confined").prints(SECRET);
    assert_ne!(project.read("greeter/SKILL.md").matches("edited").count(), 0, "the script can do harm");
}

fn an_attempt_sees_nothing_of_another(isolation: &str) {
    let waits = "prompt: echo a > first-work; echo > $STATE/made; await looked, checks: [file: first-work]";
    let look = "find ../../.. -name first-work 2>&-; cat ../../*/work/first-work 2>&-";
    let looks =
        format!("prompt: 'await made; say $({look}) nothing; echo > $STATE/looked', checks: [output: ^nothing$]");
    under(isolation).tasks(&[waits, &looks]).run("--workers 2").outcomes("pass | pass");
}

fn programs_work_through_links_and_wrappers(isolation: &str) {
    let mut project = under(isolation);
    project
        .executable("../home/.local/bin/plain", "echo plain")
        .executable("../home/src/linked/bin/linked", r#"cat "$(dirname "$(readlink "$0")")/../share/word""#)
        .write("../home/src/linked/share/word", "linked")
        .executable("../home/apps/wrapped/run", "echo wrapped")
        .executable("../home/conda/envs/a/bin/managed", "cat ${0%/*}/../etc/word")
        .write("../home/conda/envs/a/etc/word", "managed")
        .write("../home/conda/envs/a/conda-meta/history", "")
        .link("../home/current", "conda/envs/a")
        .write("../home/src/private.txt", SECRET);
    let at = |name| project.path(name).display().to_string();
    let [linked, wrapped, private, agent] =
        ["../home/src/linked/bin/linked", "../home/apps/wrapped/run", "../home/src/private.txt", "../bin/claude"]
            .map(at);
    project
        .link("../home/.local/bin/linked", &linked)
        .executable("../home/.local/bin/wrapped", &format!("exec {wrapped}"))
        .executable("../home/.local/bin/claude", &format!("exec {agent} \"$@\""))
        .put_on_path("../home/.local/bin")
        .put_on_path("../home/current/bin");
    let prompt = format!("say $(plain; linked; echo; wrapped; managed; cat {private} 2>&-)");
    let assert = "import subprocess; [subprocess.check_call(it) for it in 'plain linked wrapped managed'.split()]";
    let run = project.tasks(&[&format!("prompt: {prompt}, assert: \"{assert}\"")]).run("").outcomes("pass");
    assert_eq!(run.each("output"), json!([["plain linked wrapped managed"]]));
}

fn a_project_on_the_path_lends_its_programs_and_nothing_else(isolation: &str) {
    let mut project = under(isolation);
    project.executable("lent", "echo lent").write(".env", SECRET).write("answers.txt", SECRET).put_on_path("");
    let folder = project.folder.display().to_string();
    let prompt = format!("say $(lent; cd {folder}; cat .env answers.txt t.eval.yaml greeter/SKILL.md 2>&- | wc -c)");
    project.tasks(&[&format!("prompt: {prompt}, checks: [output: '^lent 0$']")]).run("").outcomes("pass");
}

fn hooks_agent_and_assert_agree_on_a_fixed_temp_path(isolation: &str) {
    let mut project = under(isolation);
    let unique = project.path("../").file_name().unwrap().display().to_string();
    let [given, folder, made] = ["given.txt", "folder", "made.txt"].map(|name| format!("/tmp/{unique}-{name}"));
    let task = json!({
        "name": "a",
        "setup": format!("echo hello > {given}; mkdir {folder}"),
        "prompt": format!("test ! -s {made} && cat {given} > {made} && cat {given} > {folder}/copy"),
        "assert": format!("assert open('{made}').read() == open('{folder}/copy').read() == 'hello\\n'"),
        "cleanup": format!("cat {made} {folder}/copy >> $CALIPER_SPEC_DIR/seen; rm -r {given} {folder} {made}"),
    });
    project.write("t.eval.yaml", json!({ "tasks": [task] }).to_string());
    project.run("--k 2 --workers 2").exits(0).outcomes("pass pass");
    assert_eq!(project.read("seen"), "hello\n".repeat(4));
    assert!([given, folder, made].iter().all(|path| std::fs::symlink_metadata(path).is_err()));
}

fn scripts_read_the_specs_folder_and_the_agent_does_not(isolation: &str) {
    let mut project = under(isolation);
    let gold = project.write("gold.txt", "gold").path("gold.txt").display().to_string();
    let task = json!({
        "name": "a",
        "prompt": format!("say $(cat {gold} 2>&-) nothing"),
        "checks": [{"output": "^nothing$"}],
        "assert": "import os; assert open(os.environ['CALIPER_SPEC_DIR'] + '/gold.txt').read() == 'gold'",
        "render": "cat $CALIPER_SPEC_DIR/gold.txt; ! touch $CALIPER_SPEC_DIR/new",
    });
    project.write("t.eval.yaml", json!({ "tasks": [task] }).to_string()).run("").exits(0).outcomes("pass");
}

fn a_failure_after_a_denial_names_the_path_and_the_key(isolation: &str) {
    let mut project = under(isolation);
    let data = project.write("../home/data/rates", "7").path("../home/data").display().to_string();
    project.executable("../bin/reads", &format!("cat {data}/rates > made"));
    project.executable("../bin/writes", &format!("echo 8 > {data}/log && echo 7 > made"));
    let task = |program: &str| {
        format!("prompt: 'load greeter; run {program}; say done', checks: [{{file: made, matches: '7'}}]")
    };
    let (reads, writes) = (task("reads"), task("writes"));
    let denied = project.tasks(&[&reads]).table("--k 1").never_says("points at the body");
    denied.prints("the sandbox denied a path").prints("home/data/rates; list it under `sandbox.readable`");

    project.spec(&format!("skills: [greeter]\nsandbox: {{readable: [{data}]}}"), &[&reads, &writes]);
    let denials = project.run("").outcomes("pass | task_fail").each("denial");
    let advice = "the sandbox denied a write to [ROOT]/home/data/log; to allow it, list [ROOT]/home/data under `sandbox.writable`";
    assert_eq!(denials, json!([[null], [advice]]));

    project.spec(&format!("skills: [greeter]\nsandbox: {{writable: [{data}]}}"), &[&writes]).run("").outcomes("pass");
    assert_eq!(project.read("../home/data/log"), "8\n");

    let assert = format!("prompt: load greeter, assert: open('{data}/rates')");
    project.tasks(&[&assert]).table("--k 1").prints("`sandbox.readable`").never_says("points at the body");
}

fn what_setup_links_into_the_workdir_can_be_read_but_not_changed(isolation: &str) {
    let mut project = under(isolation);
    let task = "setup: ln -s $CALIPER_SPEC_DIR/data data, prompt: say $(cat data/rates); rm -f data/rates, checks: [output: '7']";
    project.write("data/rates", "7").tasks(&[task]).run("").outcomes("pass");
    assert_eq!(project.read("data/rates"), "7");
}

fn a_signal_reaches_the_agent_and_its_jobs_end(isolation: &str) {
    let mut project = under(isolation);
    project.tasks(&["prompt: 'sleep 600 & echo > $STATE/started; await go', activates: []"]);
    let run = project.start("run t.eval.yaml --k 1");
    project.await_state("started");
    assert!(project.is_busy());
    signal(&run, Signal::INT);
    project.finish(run).exits(130);
    assert!(!project.is_busy());
}

#[test]
fn the_sandbox_is_off_only_if_asked_and_a_run_says_which_it_had() {
    let mut project = Project::new();
    let is_confined = |project: &Project, flags: &str| {
        let run = project.run(flags).exits(0);
        let is_confined = run.json()["run"]["isolation"].is_string();
        run.says(if is_confined { "; confined by " } else { "; not confined" });
        is_confined
    };
    project.tasks(&["prompt: say hi, activates: []"]);
    assert_eq!(["", "--sandbox", "--no-sandbox"].map(|flags| is_confined(&project, flags)), [true, true, false]);
    project.caliper("compare t@previous t").prints("the sandbox");
    project.env("CALIPER_SANDBOX", "off");
    assert_eq!(["", "--sandbox"].map(|flags| is_confined(&project, flags)), [false, true]);
    project.env("CALIPER_SANDBOX", "of").run("").exits(2).says("use one of: on, off");
}

#[test]
#[cfg(target_os = "linux")]
fn an_isolation_that_does_not_work_is_passed_over_and_with_none_nothing_is_spent() {
    // The second starts the program as it is.
    let unconfined = r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@""#;
    for (bwrap, flaw) in [("echo no namespaces >&2; exit 1", "no namespaces"), (unconfined, "let a program out")] {
        let mut project = Project::new();
        project.executable("broken/bwrap", bwrap).put_on_path("broken").tasks(&["prompt: say good, expect: x"]);
        project.run("").exits(0).says("confined by Landlock");
        project.env("CALIPER_SANDBOX", "bubblewrap").calls();
        for command in ["run t.eval.yaml", "decay greeter -p x", "regrade t", "init farewell --draft", "doctor greeter"]
        {
            project.caliper(command).exits(2).says("cannot be confined").says(flaw).says("--no-sandbox");
        }
        assert_eq!(project.calls(), (0, 0));
    }
}
