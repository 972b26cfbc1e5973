//! Runs with many neighbours, which the store lists once for all of them.

use serde_json::{Value, json};

use crate::harness::{Project, column, items};

const MEMBERS: [&str; 3] = ["a", "m", "z"];
const RUN: &str = "run skills --neighbours all --control -k 1";

/// Three skills with specs, among 22 others whose descriptions are too long for the agent's listing.
fn crowded() -> Project {
    let mut project = Project::collection(&MEMBERS);
    for number in 0..22 {
        let text = format!("---\nname: n{number}\ndescription: {}\n---\nWords of n{number}.\n", "Long. ".repeat(150));
        project.write(&format!("skills/n{number}/SKILL.md"), text);
    }
    project
}

fn json_at(project: &Project, pattern: &str) -> Value {
    serde_json::from_str(&project.sh(&format!("cat $(ls -t {pattern} | head -1)"))).unwrap()
}

#[test]
fn the_store_names_a_neighbour_once_and_reports_give_it_in_every_run() {
    let project = crowded();
    let made = project.caliper(&format!("{RUN} -f json -o all.json")).exits(0).json();
    assert_eq!(made["schema_version"], 1);
    assert_eq!(items(&made["runs"][0]["aggregate"]["activation_per_skill"]).len(), 25);
    assert_eq!(items(&made["comparisons"][0]["b_skills"]).len(), 25);
    assert_eq!(json_at(&project, "all.json")["runs"][0]["aggregate"], made["runs"][0]["aggregate"]);
    // Once in the list of skills, and once among the doubts.
    assert_eq!(project.saved().matches("\"n7\"").count(), 2);
    assert_eq!(json_at(&project, ".caliper/experiments/*")["schema_version"], 2);
    assert_eq!(json_at(&project, ".caliper/results/m/*")["schema_version"], 2);
    let experiment = project.sh("ls .caliper/experiments/*");
    assert_eq!(project.caliper(&format!("report {experiment} -f json")).exits(0).json(), made);

    for name in MEMBERS {
        let run = project.caliper(&format!("report {name} -f json")).exits(0).json();
        let mut wanted: Vec<_> = (0..22).map(|number| format!("n{number}")).chain(MEMBERS.map(String::from)).collect();
        wanted.sort_by_key(|other| (other != name, other.clone()));
        assert_eq!(column(&run["skill_snapshots"], "name"), json!(wanted));
        assert_eq!([&run["schema_version"], &run["shared"]], [&json!(1), &Value::Null]);
        assert!(run["run"]["listing_doubts"]["n7"].is_string());
    }
    project.caliper(&format!("{RUN} --resume")).exits(0).says("resuming 6 of 6 runs, with 0 attempts to go");
}

#[test]
fn a_run_with_few_neighbours_stands_alone() {
    let project = Project::collection(&MEMBERS);
    project.caliper("run skills --neighbours all -k 1").exits(0);
    let run = json_at(&project, ".caliper/results/m/*");
    assert_eq!((&run["schema_version"], run.get("shared")), (&json!(1), None));
    assert_eq!(column(&run["skill_snapshots"], "name"), json!(["m", "a", "z"]));
    assert_eq!(json_at(&project, ".caliper/experiments/*")["schema_version"], 1);
}

#[test]
fn a_run_whose_shared_part_is_gone_or_edited_says_so() {
    let project = crowded();
    let run = "run skills/a --neighbours all -k 1";
    project.caliper(&format!("{run} -o copy.json")).exits(0);
    let part = project.sh("grep -l source_kind .caliper/results/*.shared");
    project.sh(&format!("sed s/n7/n8/ {part} > edited; mv edited {part}"));
    project.caliper("report a").exits(1).says(&part).says("is damaged");
    project.sh(&format!("rm {part}"));
    project.caliper("report a").exits(1).says(&part).says("is missing");
    project.caliper(&format!("{run} --resume")).exits(1);
    project.caliper(&format!("{run} --reuse --dry-run")).exits(0).says("is missing");
    assert_eq!(items(&project.caliper("report copy.json -f json").exits(0).json()["skill_snapshots"]).len(), 25);
}

#[test]
fn prune_keeps_the_parts_and_the_texts_of_the_runs_that_stay() {
    let mut project = crowded();
    for words in ["First words.", "Second words.", "Third words."] {
        project.skill("skills/edited", words).caliper("run skills/a --neighbours all -k 1").exits(0);
    }
    project.caliper("prune --keep 2").exits(0);
    assert_eq!(project.sh("grep -l source_kind .caliper/results/*.shared").lines().count(), 2);
    assert!(!project.saved().contains("First words."));
    project.caliper("compare a@previous a -v").exits(0).prints("-Second words. +Third words.");
}

#[test]
fn a_journal_shares_them_too_and_opens_whole() {
    let mut project = crowded();
    let task = "{name: t, prompt: 'echo > $STATE/started; await never', checks: [output: ok]}";
    project.write("skills/a/a.eval.yaml", format!("skills: [.]\ntasks: [{task}]"));
    let mut child = project.start("run skills/a --neighbours all -k 1");
    project.await_state("started");
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(!project.sh("cat .caliper/results/a/*.journal").contains("n7"));
    assert_eq!(items(&project.caliper("report a -f json").json()["skill_snapshots"]).len(), 25);
}

#[test]
fn shards_travel_whole_and_are_merged_into_runs_that_share() {
    let project = crowded();
    for shard in [1, 2] {
        project.caliper(&format!("run skills --neighbours all -k 2 --shard {shard}/2 -o {shard}.json")).exits(0);
    }
    project.sh("rm -r .caliper");
    let merged = project.caliper("merge 1.json 2.json -o all.json -f json").exits(0);
    assert_eq!(merged.arms(), ["a full 2/2", "m full 2/2", "z full 2/2"]);
    assert_eq!(project.saved().matches("\"n7\"").count(), 2);
}
