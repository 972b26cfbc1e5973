//! Signals and kills: no process survives, and no finished attempt is lost.

use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Signal, kill_process};
use signal_hook::consts::SIGHUP;

use crate::harness::{Project, children, eventually, items, signal};

const FINISHES: &str = "prompt: say hi, checks: [output: hi]";
const HANGS: &str = "prompt: 'echo > $STATE/started; await go', checks: [output: ok]";

#[test]
fn a_signal_ends_the_agents_runs_cleanup_and_saves_the_run() {
    // Under `nohup`, caliper would inherit that SIGHUP is ignored. With a handler here, it starts with the default.
    signal_hook::flag::register(SIGHUP, Arc::default()).unwrap();
    for sent in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut project = Project::new();
        project.tasks(&[FINISHES, &format!("{HANGS}, cleanup: touch $CALIPER_SPEC_DIR/cleaned")]);
        let run = project.start("run t.eval.yaml --k 1 --workers 1 -f json");
        project.await_state("started");
        assert!(project.is_busy());
        signal(&run, sent);
        project.finish(run).exits(128 + sent.as_raw()).outcomes("pass | ").says("--resume");
        assert!(!project.is_busy() && project.path("cleaned").exists());
        assert_eq!(project.caliper("report t -f json").json()["run"]["interrupted"], true);
    }
}

#[test]
fn a_second_signal_does_not_wait_for_cleanup() {
    let mut project = Project::new();
    project.tasks(&[&format!("{HANGS}, cleanup: 'echo > $CALIPER_SPEC_DIR/../bin/hook; sleep 600'")]);
    let run = project.start("run t.eval.yaml --k 1");
    project.await_state("started");
    signal(&run, Signal::INT);
    project.await_state("hook");
    signal(&run, Signal::INT);
    project.finish(run).exits(130).says("Saved to");
    eventually("the hook to end", || !project.is_busy());
}

#[test]
fn background_jobs_end_with_their_attempt() {
    let mut project = Project::new();
    project.write("../bin/daemon.py", "import os, time\nos.setsid()\nprint(flush=True)\ntime.sleep(600)");
    let jobs = "sleep 600 & (env -i $(which python3) $STATE/daemon.py > $STATE/started &); until [ -s $STATE/started ]; do sleep 0.02; done";
    project.tasks(&[&format!("prompt: '{jobs}', activates: []")]).run("").exits(0);
    assert!(!project.is_busy());
}

#[test]
fn a_flood_of_output_is_cut_off() {
    Project::new()
        .tasks(&["prompt: cat /dev/zero, assert: pass"])
        .run("")
        .exits(0)
        .prints("limit of 64 MiB")
        .outcomes("task_fail");
}

#[test]
fn after_a_kill_the_journal_is_a_run_that_can_be_resumed() {
    let mut project = Project::new();
    let mut run = project.tasks(&[FINISHES, HANGS]).start("run t.eval.yaml --k 2 --workers 1");
    project.await_state("started");
    project.caliper("list t").prints("(running)");
    project.run("--resume").exits(2).says("is still going");
    run.kill().unwrap();
    project.finish(run);
    eventually("the agent to end", || !project.is_busy());

    project.sh(r#"printf '{"attempt": {"task": 1, "rec' | tee -a .caliper/results/t/*.journal"#);
    project.caliper("list t").exits(0).prints("(interrupted)");
    project.caliper("report t -f json").exits(0).outcomes("pass | ");
    assert_ne!(project.sh("ls $TMPDIR"), "");
    project.write("../bin/go", "").calls();
    project.run("--resume").exits(0).outcomes("pass pass | pass pass");
    assert_eq!(project.calls(), (3, 0));
    assert_eq!((&*project.sh("ls $TMPDIR"), project.sh("ls .caliper/results/t").lines().count()), ("", 1));
}

#[test]
fn no_attempt_is_lost_or_counted_twice_wherever_the_kills_fall() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[6; 32]);
    let mut project = Project::new();
    // Each sample of the agent has a word of its own. Cleanup follows journalling.
    let task = "prompt: unique > id; say good $(cat id), expect: fine, cleanup: cat id >> $CALIPER_SPEC_DIR/finished";
    project.tasks(&[task, task]).caliper("run t.eval.yaml --k 60 --max-tokens 1").exits(2);
    for _ in 0..25 {
        project.calls();
        let mut run = project.start("run t.eval.yaml --resume --workers 2");
        let calls = random.random_range(0..6);
        eventually("some calls", || {
            project.read("../bin/calls").lines().count() >= calls || run.try_wait().unwrap().is_some()
        });
        std::thread::sleep(std::time::Duration::from_micros(random.random_range(0..15_000)));
        run.kill().unwrap();
        project.finish(run);
    }
    let run = project.run("--resume").exits(0);
    let outputs = run.each("output");
    let samples: Vec<_> =
        items(&outputs).iter().flat_map(items).map(|output| output.as_str().unwrap().replace("good ", "")).collect();
    assert_eq!((samples.len(), BTreeSet::from_iter(&samples).len()), (120, 120));
    assert_eq!(run.json()["aggregate"]["success"]["passed"], 120);
    for finished in project.read("finished").lines() {
        assert!(samples.iter().any(|sample| sample == finished), "the attempt {finished} was lost");
    }
}

#[test]
fn concurrent_runs_of_one_spec_never_collide() {
    let mut project = Project::new();
    project.tasks(&[FINISHES]);
    for run in [(); 6].map(|()| project.start("run t.eval.yaml --k 1")) {
        project.finish(run).exits(0);
    }
    assert_eq!(items(&project.caliper("list t -f json").json()).len(), 6);
}

#[test]
fn a_run_that_cannot_be_saved_in_the_store_is_saved_elsewhere() {
    let mut project = Project::new();
    project.tasks(&[&format!("{FINISHES}, cleanup: cd $CALIPER_SPEC_DIR; rm -r .caliper; touch .caliper")]);
    project.run("").exits(2).says("cannot save the run").says("Saved to [ROOT]/tmp/caliper-t-");
    project
        .caliper(&format!("report -f json {}", project.sh("ls $TMPDIR/*.json").replace("[ROOT]", "..")))
        .outcomes("pass");
}

#[test]
fn a_signal_to_the_supervisor_too_leaves_no_agent() {
    let mut project = Project::new();
    let run = project.tasks(&[HANGS]).start("run t.eval.yaml --k 1");
    project.await_state("started");
    let supervisors = children(&run);
    assert!(!supervisors.is_empty());
    supervisors.into_iter().for_each(|supervisor| kill_process(supervisor, Signal::TERM).unwrap());
    signal(&run, Signal::TERM);
    project.finish(run).exits(143);
    assert!(!project.is_busy());
}

#[test]
fn a_run_under_nohup_outlasts_a_hangup() {
    let mut project = Project::new();
    let run = project.tasks(&[HANGS]).command("nohup").args(["caliper", "run", "t.eval.yaml"]).spawn().unwrap();
    project.await_state("started");
    signal(&run, Signal::HUP);
    project.write("../bin/go", "").finish(run).exits(0);
}
