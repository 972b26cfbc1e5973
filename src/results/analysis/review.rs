//! How a judge's verdicts compare with the labels of `caliper review`.

use serde::Serialize;

use super::scores::Scoreboard;
use super::stats::{Rate, Tally};
use crate::results::record::{Attempt, Label, Labeller, Run, TaskRecord};

#[derive(Serialize)]
pub struct Review {
    /// The attempts that could be labelled.
    pub attempts: usize,
    pub labelled_by_a_person: usize,
    pub labelled_by_a_model: usize,
    /// The labels that were given when `expect` had other words.
    pub reworded: usize,
    /// How often the judge agrees, among the labelled attempts on which it gave a verdict.
    pub agreement: Rate,
    /// How often the judge passed an attempt that is labelled as a failure.
    pub false_passes: Rate,
    /// How often the judge failed an attempt that is labelled as a pass.
    pub false_failures: Rate,
    /// The scores with each label in place of the judge's verdict.
    pub success: Scoreboard,
    /// That, as the mean of the tasks' rates.
    pub avg_score: Option<f64>,
}

/// The attempts of `run` that have a label.
pub fn labelled(run: &Run) -> impl Iterator<Item = (&TaskRecord, &Attempt, &Label)> {
    let attempts = run.tasks.iter().flat_map(|task| task.attempts.iter().map(move |attempt| (task, attempt)));
    attempts.filter_map(|(task, attempt)| Some((task, attempt, label_of(task, attempt)?)))
}

fn label_of<'a>(task: &TaskRecord, attempt: &'a Attempt) -> Option<&'a Label> {
    attempt.label.as_ref().filter(|_| attempt.turns_on_expect(task))
}

fn success_with_labels(task: &TaskRecord) -> Tally {
    let success = |attempt: &Attempt| label_of(task, attempt).map(|label| label.passed).or(task.success_of(attempt));
    task.attempts.iter().filter_map(success).collect()
}

impl Review {
    /// `None` for a run with no label.
    pub fn of(run: &Run) -> Option<Self> {
        labelled(run).next()?;
        let by = |labeller| labelled(run).filter(|(.., label)| label.by == labeller).count();
        let verdicts = || labelled(run).filter_map(|(_, attempt, label)| Some((label.passed, attempt.judge.passed?)));
        let wrong_among =
            |side: bool| verdicts().filter(|(label, _)| *label == side).map(|(label, judge)| label != judge).collect();
        let open = |task: &TaskRecord| task.attempts.iter().filter(|attempt| attempt.turns_on_expect(task)).count();
        let success = Scoreboard::of(run, success_with_labels, |task| !task.is_probe());
        Some(Self {
            attempts: run.tasks.iter().map(open).sum(),
            labelled_by_a_person: by(Labeller::Person),
            labelled_by_a_model: by(Labeller::Model),
            reworded: labelled(run).filter(|(task, _, label)| label.expect != task.expect_items).count(),
            agreement: verdicts().map(|(label, judge)| label == judge).collect(),
            false_passes: wrong_among(false),
            false_failures: wrong_among(true),
            avg_score: success.mean,
            success,
        })
    }
}
