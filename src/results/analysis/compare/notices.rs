//! What a reader of a comparison must know besides its figures.

use std::collections::BTreeSet;

use serde::Serialize;

use super::ablation::{self, ablated_from, needless};
use super::differences::{self, Aspect, Difference, Pairing};
use super::{Method, Sampler};
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::results::analysis::stats::Tally;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{Run, Snapshot, SourceKind, TaskRecord};

pub struct Notices<'a> {
    /// What to call each side, if one lacks something or has another version of the subject.
    pub labels: [Option<String>; 2],
    /// How the conditions differ, apart from what was left out on purpose.
    pub differences: Vec<Difference>,
    pub skill_drift: Vec<Drift<'a>>,
    /// This is also among the warnings.
    pub rise_in_timeouts: Option<String>,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
}

/// A skill or a plugin whose files differ between the runs.
#[derive(Serialize)]
pub struct Drift<'a> {
    pub name: &'a str,
    pub source_kind: SourceKind,
    pub a_ref: String,
    pub b_ref: String,
    pub changed_files: BTreeSet<&'a str>,
    #[serde(skip)]
    pub snapshots: (&'a Snapshot, &'a Snapshot),
}

impl<'a> Drift<'a> {
    fn new(snapshots @ (a, b): (&'a Snapshot, &'a Snapshot)) -> Self {
        // A path source's commit says nothing of its uncommitted edits.
        let reference = |skill: &Snapshot| {
            let commit =
                skill.git_sha.clone().filter(|_| skill.source_kind == SourceKind::Git && a.git_sha != b.git_sha);
            commit.unwrap_or_else(|| skill.digest()).chars().take(7).collect()
        };
        let changed_files = a.files_changed_in(b);
        let source_kind = if a.source_kind == SourceKind::Git { a.source_kind } else { b.source_kind };
        Self { name: &a.name, source_kind, a_ref: reference(a), b_ref: reference(b), changed_files, snapshots }
    }
}

impl<'a> Notices<'a> {
    pub fn of(a: &'a Run, b: &'a Run, tasks: &Pairing, sampler: &Sampler) -> Self {
        let ablation = [(a, b), (b, a)]
            .into_iter()
            .find_map(|(without, with)| Some((without, with, ablated_from(without, with)?)));
        let label = |run: &Run| match &ablation {
            Some((without, _, ablated)) => {
                let word = if std::ptr::eq(run, *without) { "without" } else { "with" };
                Some(format!("{word} {}", text::list(ablated.iter().map(|name| ablation::in_words(name)))))
            }
            None => has_version(a, b).then(|| run.meta.arm.against().unwrap_or("as it stands").to_owned()),
        };
        let mut differences = differences::between(a, b);
        differences.retain(|it| ablation.is_none() || !matches!(it.aspect, Aspect::SkillSet | Aspect::Servers));
        let skill_drift: Vec<_> = differences::changed_skills(a, b).map(Drift::new).collect();
        let rise_in_timeouts = rise_in_timeouts(&tasks.pairs);
        let mut warnings = warnings(a, b, &differences, &skill_drift);
        warnings.extend(rise_in_timeouts.clone().map(|text| Warning { text, remedy: warnings::FOR_TIMEOUTS }));
        let needless = ablation.iter().flat_map(|(without, with, ablated)| needless(without, with, ablated));
        let notes = needless.chain(notes(a, b, tasks, sampler)).collect();
        Self { labels: [a, b].map(label), differences, skill_drift, rise_in_timeouts, warnings, notes }
    }
}

fn has_version(a: &Run, b: &Run) -> bool {
    a.meta.arm.against().or(b.meta.arm.against()).is_some()
}

fn warnings(a: &Run, b: &Run, differences: &[Difference], drift: &[Drift]) -> Vec<Warning> {
    // Changed skills and unmatched tasks are shown in their own right.
    let others = differences.iter().filter(|it| !matches!(it.aspect, Aspect::SkillText | Aspect::TaskSet));
    let mut warnings: Vec<_> = others.map(Difference::warning).collect();
    for (side, run) in [("A", a), ("B", b)] {
        if run.meta.completion.interrupted {
            let text = format!("run {side} was interrupted, and lacks some of its attempts");
            warnings.push(Warning { text, remedy: "Finish it with --resume." });
        }
        if run.meta.stopped_early() {
            let text = format!("run {side} was cut short by --stop-early, which biases the verdict");
            warnings.push(Warning { text, remedy: "Finish it with --resume." });
        }
        let own = warnings::of(run).into_iter();
        warnings.extend(own.map(|warning| Warning { text: format!("in run {side}, {}", warning.text), ..warning }));
    }
    for Drift { name, source_kind, a_ref, b_ref, .. } in drift {
        let lacks_a_section = |run: &Run| run.meta.ablated.iter().any(|it| run.skill_lacking(it) == Some(name));
        if *source_kind == SourceKind::Git && !has_version(a, b) && !lacks_a_section(a) && !lacks_a_section(b) {
            let text = format!("{name} changed between runs, git source, {a_ref} → {b_ref}");
            warnings.push(Warning { text, remedy: "To hold it fixed, pin ref: in the spec." });
        }
    }
    warnings
}

fn notes(a: &Run, b: &Run, Pairing { pairs, only_b, .. }: &Pairing, sampler: &Sampler) -> Vec<String> {
    let names = |tasks: &[&TaskRecord]| text::excerpt(&text::list(tasks.iter().map(|task| task.title())), 300);
    let mut notes = Vec::new();
    if a.meta.is_control() && !b.meta.is_control() && !only_b.is_empty() {
        notes.push(format!("The control did not run these tasks, so they are not compared: {}", names(only_b)));
    }
    let confirmed: Vec<_> = pairs.iter().filter_map(|(a, b)| a.confirmation.and(b.confirmation).map(|_| *a)).collect();
    if !confirmed.is_empty() {
        notes.push(format!(
            "These tasks got further attempts, to show whether their fall was chance. The totals leave those out: {}",
            names(&confirmed)
        ));
    }
    if b.has_uneven_weights() {
        notes.push("The change in the items met goes by their weights. The counts of items do not.".to_owned());
    }
    if !sampler.shared.is_empty() {
        notes.push(format!(
            "Both runs hold {} from reuse. They are no independent evidence, and the verdicts leave them out.",
            text::count(sampler.shared.len(), "shared attempt")
        ));
    }
    if sampler.method == Method::Exact && is_second_look(pairs) {
        notes.push(
            "Both runs add attempts to reused ones. If you added them because the answer was unclear, a verdict is \
             wrong more often than 5% of the time. --until-sure allows for that."
                .to_owned(),
        );
    }
    notes
}

/// Says so if a larger share of B's attempts timed out than of A's.
pub fn rise_in_timeouts(pairs: &[(&TaskRecord, &TaskRecord)]) -> Option<String> {
    let timeouts =
        |task: &TaskRecord| task.attempts.iter().map(|it| matches!(it.outcome, Outcome::Timeout(_))).collect::<Tally>();
    let a: Tally = pairs.iter().map(|(a, _)| timeouts(a)).sum();
    let b: Tally = pairs.iter().map(|(_, b)| timeouts(b)).sum();
    (b.rate()? > a.rate()?)
        .then(|| format!("timeouts rose from {} of {} attempts to {} of {}", a.passed, a.total, b.passed, b.total))
}

/// Whether both runs were given more attempts by `--reuse`, which is a second look at the first ones.
fn is_second_look(pairs: &[(&TaskRecord, &TaskRecord)]) -> bool {
    let grew = |task: &TaskRecord| {
        let reused = task.attempts.iter().filter(|attempt| attempt.reused_from.is_some()).count();
        (1..task.attempts.len()).contains(&reused)
    };
    !pairs.is_empty() && pairs.iter().all(|(a, b)| grew(a) && grew(b))
}
