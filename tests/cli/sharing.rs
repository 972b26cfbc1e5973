//! What leaves the machine: an experiment's file, a badge and a card.

use crate::harness::Project;

#[test]
fn an_experiments_output_opens_whole_on_another_machine() {
    let mut project = Project::new();
    project.tasks(&["prompt: echo inside > made.txt; say the answer, checks: [output: x]"]);
    project.table("--k 1 --control -o all.json").exits(0);
    project.caliper("report -f json -o again.json").exits(0);
    for file in ["all.json", "again.json"] {
        let mut other = Project::bare();
        other.write(file, project.read(file).replace(project.folder.to_str().unwrap(), "/elsewhere"));
        other
            .caliper(&format!("report {file}"))
            .exits(0)
            .prints("answer the answer")
            .prints(&format!("report {file} --open"));
        other.caliper(&format!("report {file} -f html")).exits(0).prints("inside").prints("download=");
    }
}

#[test]
fn a_badge_and_a_card_give_the_gain_and_what_it_was_measured_on() {
    let mut project = Project::collection(&["a"]);
    project.caliper("run skills --control -k 4").exits(0);
    let (today, card) =
        (jiff::Timestamp::now().strftime("%Y-").to_string(), project.caliper("report a -f card").exits(0));
    let card = card.prints("Helps: +100 points over the same agent without it (could be +").prints(&today);
    let card = card.prints("1 task, 8 attempts · claude-code:stand-in (CLI 1.0.0)").never_says("rehearsal").out;
    let hash = |card: &str| card.rsplit('`').nth(1).unwrap().to_owned();
    for _ in 0..2 {
        project.caliper("report a@control -f badge -o skills/a/badge.svg").exits(0);
    }
    let texts = project.sh(
        "python3 -c \"import xml.etree.ElementTree as E; print(E.parse('skills/a/badge.svg').find('{*}title').text)\"",
    );
    assert!(
        texts.starts_with("a, +100 points (+")
            && texts.contains("claude-code:stand-in")
            && texts.ends_with(&hash(&card)),
        "{texts}"
    );

    project.write("skills/a/README.md", format!("# a\n\n{card}")).caliper("run skills -k 1").exits(0);
    let alone = project.caliper("report a -f card").prints("No control shows").out;
    assert_eq!(hash(&alone), hash(&card), "the card and the badge do not change the hash");
    project.member("a", "bad").caliper("run skills --control -k 1").exits(0);
    assert_ne!(hash(&project.caliper("report a -f card").prints("No gain shown").out), hash(&card));
    project.caliper("report a -f badge --failed").exits(2);
    project.caliper("report a -f badge --task of").prints("some tasks");
}

#[test]
fn a_rehearsals_badge_says_that_it_is_one() {
    let project = Project::collection(&["a"]);
    project.caliper("run skills --control -k 1 --rehearse").exits(0);
    project.caliper("report -f badge").prints(">rehearsal</text>").prints("claude-code:scripted");
    project.caliper("report -f card").prints("This was a rehearsal");
}
