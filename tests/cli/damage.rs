//! A store that cannot be written, or whose files are damaged, costs no attempt in silence.

use rustix::process::Signal;

use crate::harness::{Project, signal};

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_any_call() {
    let mut project = Project::new();
    let probe = |number: usize| format!("prompt: say {number}, activates: [{}]", ["greeter", ""][number % 2]);
    let probes: Vec<_> = (0..16).map(probe).collect();
    project.tasks(&probes.iter().map(String::as_str).collect::<Vec<_>>());
    for (folder, command) in [
        ("experiments", "run t.eval.yaml -m a,b"),
        ("experiments", "decay greeter -p x -m a,b"),
        ("files", "run t.eval.yaml"),
        ("tunings", "tune t.eval.yaml"),
    ] {
        // Permissions do not stop root, but a file in the folder's place does.
        project.write(&format!(".caliper/{folder}"), "");
        project.caliper(command).exits(2).says(&format!("cannot write results to .caliper/{folder}"));
        assert_eq!((project.calls(), project.sh("find .caliper -name '*.j*'")), ((0, 0), String::new()));
        project.sh("rm -r .caliper");
    }
}

#[test]
fn an_experiment_that_the_store_cannot_take_is_saved_elsewhere_and_named() {
    let mut project = Project::new();
    project.tasks(&["prompt: echo > $STATE/began; await go; say good, checks: [output: good]"]);
    let run = project.start("run t.eval.yaml -k 1 --control");
    project.await_state("began");
    project.sh("cd .caliper; rmdir experiments; touch experiments; for j in results/t/*; do mkdir ${j%.*}.json; done");
    let mut run = project.write("../bin/go", "").finish(run).exits(2).says("cannot save the experiment");
    let rescued = project.sh("ls ../tmp");
    assert_eq!(rescued.lines().count(), 3);
    for name in rescued.lines() {
        run = run.says(&format!("[ROOT]/tmp/{name}"));
        project.run(&format!("-o ../tmp/{name}")).exits(1).says("is part of caliper's store");
    }
    let experiment = rescued.lines().find(|name| name.contains("experiment")).unwrap();
    assert_eq!(project.caliper(&format!("report ../tmp/{experiment} -f json")).json()["paid"]["attempts"], 2);
}

/// Kills a run of `t` with `flags` during its fourth attempt, and gives the journals that it leaves.
fn killed(project: &mut Project, flags: &str) -> Vec<String> {
    project.tasks(&["prompt: 'nth 4 a && { echo > $STATE/began; await go; }; say good', checks: [output: good]"]);
    let run = project.start(&format!("run t.eval.yaml --workers 1 {flags}"));
    project.await_state("began");
    signal(&run, Signal::KILL);
    project.finish(run);
    project.calls();
    project.sh("ls .caliper/results/t/*.journal").lines().map(str::to_owned).collect()
}

#[test]
fn a_journal_with_a_damaged_header_is_named_and_not_paid_for_again() {
    for flags in ["--k 4", "--k 2 --control"] {
        let mut project = Project::new();
        let journals = killed(&mut project, flags);
        for journal in &journals {
            let whole = project.read(journal);
            project.write(journal, &whole[1..]);
            project.run(&format!("{flags} --resume")).exits(1).says(&format!("cannot resume: {journal} is damaged"));
            project
                .run(&format!("{flags} --reuse --dry-run"))
                .says(&format!("passes over a run: {journal} is damaged"));
            project.write(journal, whole);
        }
        assert_eq!(project.calls(), (0, 0));
        project.run(&format!("{flags} --resume")).exits(0);
        assert_eq!(project.calls(), (1, 0));
    }
}

#[test]
fn a_damaged_line_of_a_journal_is_named_in_the_report() {
    let mut project = Project::new();
    let journal = killed(&mut project, "--k 4").remove(0);
    project.write(&journal, project.read(&journal).replacen("\n{", "\n", 1));
    project.table("--resume").exits(0).prints("line 2 of the run's journal was damaged");
    assert_eq!(project.calls(), (2, 0));
}
