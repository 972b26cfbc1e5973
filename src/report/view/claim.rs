//! What an author can claim of a skill in public: its gain over the control, and what that was measured on.

use crate::base::{Error, Result, digest, text};
use crate::report::document::Tone;
use crate::report::numbers;
use crate::results::analysis::compare::{Measure, Verdict};
use crate::results::analysis::engines::Gain;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::Group;
use crate::results::record::{Run, Snapshot, TaskRecord};

/// A card is pasted into this file, so the hash in it leaves that file out.
const README: &str = "README.md";

pub struct Claim {
    pub skill: String,
    pub tone: Tone,
    /// The gain with its interval or, without a control, the rate.
    pub figure: String,
    /// The same in a sentence, with what it comes to.
    pub sentence: String,
    /// Why the figure is not that of a whole, real run, in a few words each.
    pub caveats: Vec<&'static str>,
    pub is_rehearsal: bool,
    pub extent: String,
    pub engine: String,
    pub engine_and_cli: String,
    pub date: String,
    /// "skill" or "rules".
    pub kind: &'static str,
    pub hash: String,
}

/// A claim for each skill on each engine.
pub fn all(results: &ExperimentResults) -> Result<Vec<Claim>> {
    if results.runs.iter().any(|run| run.decay.is_some()) {
        return Err(Error::input("a run of `decay` has no badge or card").hint("its --out folder has a chart to share"));
    }
    let groups = results.groups.iter().filter(|group| group.base.meta.ablated.is_empty());
    let claims: Vec<_> = groups.map(|group| Claim::of(group, results.runs)).collect();
    if claims.is_empty() {
        return Err(Error::input("a badge or a card needs a run with the skill as it stands, and this has none")
            .hint("name the experiment's file, or run the spec with --control"));
    }
    Ok(claims)
}

impl Claim {
    fn of(group: &Group, runs: &[Run]) -> Self {
        let (base, meta) = (group.base, &group.base.meta);
        let (tone, figure, sentence) = Gain::of(group).and_then(of_gain).unwrap_or_else(|| of_rate(group));
        let arms = || [base].into_iter().chain(group.control().map(|control| control.run));
        let is_unfinished = arms().any(|run| run.meta.is_unfinished());
        let caveats = [
            (meta.rehearsal, "rehearsal"),
            (is_unfinished, "unfinished"),
            (!meta.scope.task_patterns.is_empty(), "some tasks"),
            (arms().flat_map(Run::attempts).any(|attempt| attempt.outcome.is_unusable()), "some verdicts missing"),
            (meta.scope.shard.is_some(), "one shard"),
        ];
        // Trigger probes are no part of the figure, unless there is nothing else.
        let counts = |task: &&TaskRecord| !task.is_probe() || group.success.tally.total == 0;
        let attempts = arms().flat_map(|run| &run.tasks).filter(counts).map(|task| task.attempts.len());
        let attempts = text::count(attempts.sum::<usize>(), "attempt");
        let drafted = if meta.drafted_by.is_some() { "model-written task" } else { "task" };
        let caveats: Vec<_> = caveats.into_iter().filter_map(|(applies, words)| applies.then_some(words)).collect();
        Self {
            skill: experiment::spec_name(meta, runs),
            tone: if meta.rehearsal || is_unfinished { Tone::Dim } else { tone },
            figure,
            sentence,
            caveats,
            is_rehearsal: meta.rehearsal,
            extent: format!("{}, {attempts}", text::count(base.tasks.iter().filter(counts).count(), drafted)),
            engine: meta.engine(),
            engine_and_cli: super::engine_and_cli(meta),
            date: meta.timestamp.strftime("%F").to_string(),
            kind: if meta.rules_under_test().is_some() { "rules" } else { "skill" },
            hash: hash(group),
        }
    }
}

fn of_gain(Gain { verdict, broken_tasks, measure, test }: Gain) -> Option<(Tone, String, String)> {
    let ([without, with], range) = (super::verdict::rates(&test)?, super::verdict::range(test.interval?));
    let (tone, words) = match verdict {
        Verdict::Regressed => (Tone::Bad, "Hurts".to_owned()),
        Verdict::Improved if broken_tasks > 0 => {
            (Tone::Dim, format!("Helps, but hurts {}", text::count(broken_tasks, "task")))
        }
        Verdict::Inconclusive if broken_tasks > 0 => {
            (Tone::Bad, format!("Hurts {}", text::count(broken_tasks, "task")))
        }
        Verdict::Improved => (Tone::Good, "Helps".to_owned()),
        // Among the many tests of its experiment, this one could be chance.
        Verdict::Inconclusive if test.verdict == Verdict::Improved => (Tone::Dim, "Perhaps helps".to_owned()),
        Verdict::Inconclusive => (Tone::Dim, "No gain shown".to_owned()),
    };
    let (points, label) = (super::verdict::change_in_points(&test), super::verdict::label(measure));
    let of_what = if measure == Measure::Success { String::new() } else { format!(" in {measure}") };
    let remark = if tone == Tone::Good { String::new() } else { format!(", {}", words.to_lowercase()) };
    let sentence = format!(
        "{words}: {points} over the same agent without it (could be {range}). {label} is {with} with it, and {without} without."
    );
    Some((tone, format!("{points}{of_what} ({range}){remark}"), sentence))
}

fn of_rate(Group { success, activation, .. }: &Group) -> (Tone, String, String) {
    let (board, what) = if success.tally.total > 0 { (success, "success") } else { (activation, "activation") };
    let Some(rate) = board.range.map(numbers::range).or(board.tally.rate().map(numbers::percent)) else {
        return (Tone::Dim, "not measured".to_owned(), "Nothing was measured.".to_owned());
    };
    let interval = numbers::interval(board.interval);
    let sentence =
        format!("With it, {what} is {rate} (95% interval {interval}). No control shows how much of that it adds.");
    (Tone::Dim, format!("{what} {rate} ({interval}), no control"), sentence)
}

/// The start of the digest of the subject: the plugins that the control lacks, or else the skill under test.
fn hash(group: &Group) -> String {
    let (base, lacked) = (group.base, group.control().map(|control| &control.run.meta.ablated));
    let is_lacked = |name: &String| lacked.is_some_and(|lacked| lacked.contains(name));
    let is_subject = |snapshot: &&Snapshot| match (base.meta.subject(), lacked) {
        (_, Some(_)) => {
            is_lacked(&snapshot.name) || snapshot.plugin.iter().any(|it| is_lacked(&format!("plugin:{it}")))
        }
        (Some(skill), None) => snapshot.name == skill,
        (None, None) => true,
    };
    let digest_of = |snapshot: &Snapshot| {
        let mut snapshot = snapshot.clone();
        snapshot.files.remove(README);
        snapshot.digest()
    };
    let digests: Vec<_> = base.installed().filter(is_subject).map(digest_of).collect();
    let whole = if let [only] = &digests[..] { only.clone() } else { digest::of(digests.concat()) };
    whole[..7].to_owned()
}
