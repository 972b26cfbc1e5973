//! What a reader must know of a run before trusting its figures.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use crate::base::text;
use crate::results::record::{Attempt, Ended, Run};

const MOST_QUESTIONS: usize = 3;

/// The warnings that were recorded with the run, and the warnings that its attempts give.
pub fn of(run: &Run) -> BTreeSet<String> {
    run.warnings.iter().cloned().chain(from_attempts(run)).collect()
}

pub fn from_attempts(run: &Run) -> Vec<String> {
    let mut warnings = Vec::from_iter(handed(run));
    // A name such as `sonnet` may come to mean another model before a run is resumed or reused.
    let mut mixed = |what: &str, model: fn(&Attempt) -> Option<&String>| {
        let usable = run.all_attempts().filter(|attempt| !attempt.outcome.is_unusable());
        let models: BTreeSet<_> = usable.filter_map(model).collect();
        if models.len() > 1 {
            warnings.push(format!("the attempts were {what} by more than one model: {}", text::list(models)));
        }
    };
    mixed("made", |attempt| attempt.model.as_ref());
    mixed("judged", |attempt| attempt.judge.model.as_ref());

    let mut count = |has: fn(&Attempt) -> bool, what: &str| {
        if let count @ 1.. = run.attempts().filter(|attempt| has(attempt)).count() {
            warnings.push(format!("in {}, {what}", text::count(count, "attempt")));
        }
    };
    count(|it| !it.judge.gaps.is_empty(), "some evidence was cut or could not be read, so the judge did not see it");
    count(|it| it.judge.has_misquote(), "a verdict rests on words that are not there");
    count(|it| it.judge.saw_skills, "the judge of some item was not blind to the arm");
    count(|it| it.judge.is_split(), "the panel of judges was split");
    let logs = run.attempts().filter_map(|attempt| attempt.conversation.as_ref());
    let questions: IndexSet<_> = logs.flat_map(|log| &log.not_told).collect();
    let quotes: String = questions.iter().take(MOST_QUESTIONS).map(|question| format!(" \"{question}\"")).collect();
    let colon = if quotes.is_empty() { "" } else { ":" };
    count(
        Attempt::has_untold,
        &format!("the simulated user was asked something that `user` does not say{colon}{quotes}"),
    );
    count(|it| it.ended() == Ended::MaxTurns, "`max_turns` ended the conversation");
    count(|it| it.cut_bytes.is_some(), "the transcript was too long to save whole, and was cut after its checks");

    let failed =
        run.attempts().filter(|attempt| attempt.outcome.success() == Some(false) && !run.meta.completion.gave_up);
    let missing: Vec<_> = failed.filter_map(|attempt| attempt.lacked.as_ref()?.software()).collect();
    if !missing.is_empty() {
        let (attempts, names) = (text::count(missing.len(), "attempt"), text::list(BTreeSet::from_iter(missing)));
        warnings.push(format!("{attempts} failed where this machine lacks {names}, and the figures count that"));
    }
    if let count @ 1.. = run.meta.completion.replaced_timeouts {
        let attempts = text::count(count, "attempt");
        warnings.push(format!("{attempts} timed out before --resume tried again, and the scores leave that out"));
    }
    // A lone skill's doubt is given where it explains a miss.
    if let hidden @ 2.. = run.meta.setup.listing_doubts.len() {
        let doubt = format!("the model may not see the whole description of {hidden} skills");
        warnings.push(format!("{doubt}; `caliper doctor` shows which"));
    }
    if run.control.is_some() && run.attempts().any(Attempt::stopped_at_first_turn) {
        let bias = "which may flatter its later rates beside the control's";
        warnings.push(format!("only the skill's arm lost conversations at turn 1, {bias}"));
    }
    let gaps = run.all_attempts().flat_map(Attempt::counted_checkpoints).filter(|it| it.passed.is_none());
    if let gaps @ [first, ..] = &Vec::from_iter(gaps)[..] {
        let (verdicts, why) = (text::count(gaps.len(), "verdict"), text::excerpt(&first.reasoning, 300));
        warnings.push(format!("the curve lacks {verdicts}; at the first, {}", why.trim_end_matches('.')));
    }
    if let count @ 1.. = run.checkpoints().filter(|checkpoint| checkpoint.evidence_cut).count() {
        let checkpoints = text::count(count, "checkpoint");
        warnings.push(format!("at {checkpoints}, some evidence was cut, so the judge did not see it"));
    }
    // The report of `decay` has no other place for a denial.
    warnings.extend(run.decay.as_ref().and_then(|_| run.all_attempts().find_map(|attempt| attempt.denial.clone())));
    warnings
}

/// A warning for each task whose files give an arm the skill that it should lack.
pub fn handed(run: &Run) -> impl Iterator<Item = String> {
    run.with_control().flat_map(|run| &run.tasks).filter(|task| !task.handed_skills.is_empty()).map(|task| {
        let (name, skills) = (&task.task_name, text::list(&task.handed_skills));
        format!("the `files` of `{name}` hand {skills} to the arm without it, so no comparison counts that task")
    })
}
