//! What a reader must know of a run before trusting its figures.

use std::collections::BTreeSet;

use crate::base::text;
use crate::results::record::{Attempt, Ended, Judgement, Run, TurnLog};

/// The warnings that were recorded with the run, and the warnings that its attempts give.
pub fn of(run: &Run) -> BTreeSet<String> {
    run.warnings.iter().cloned().chain(from_attempts(run)).collect()
}

pub fn from_attempts(run: &Run) -> Vec<String> {
    // A name such as `sonnet` may come to mean another model before a run is resumed or reused.
    let mixed = |what: &str, model: fn(&Attempt) -> Option<&String>| {
        let usable = run.all_attempts().filter(|attempt| !attempt.outcome.is_unusable());
        let models: BTreeSet<_> = usable.filter_map(model).collect();
        (models.len() > 1).then(|| format!("the attempts were {what} by more than one model: {}", text::list(models)))
    };
    let warnings =
        [mixed("made", |attempt| attempt.model.as_ref()), mixed("judged", |attempt| attempt.judge.model.as_ref())];
    let timeouts = (run.meta.completion.replaced_timeouts > 0).then(|| {
        let attempts = text::count(run.meta.completion.replaced_timeouts, "attempt");
        format!("{attempts} timed out before --resume tried again, and the scores leave that out")
    });
    let judged = |has: fn(&Judgement) -> bool, what: &str| {
        let count = run.attempts().filter(|attempt| has(&attempt.judge)).count();
        (count > 0).then(|| format!("in {}, {what}", text::count(count, "attempt")))
    };
    let doubts = [
        judged(
            |judge| !judge.gaps.is_empty(),
            "some evidence was cut or could not be read, so the judge did not see it",
        ),
        judged(Judgement::has_misquote, "a verdict rests on words that are not there"),
        judged(|judge| judge.saw_skills, "the judge of some item was not blind to the arm"),
        judged(Judgement::is_split, "the panel of judges was split"),
    ];
    let logs = || run.attempts().filter_map(|attempt| attempt.conversation.as_deref());
    let held = |has: fn(&TurnLog) -> bool, what: &str| {
        let count = logs().filter(|log| has(log)).count();
        (count > 0).then(|| format!("in {}, {what}", text::count(count, "attempt")))
    };
    let conversations = [
        held(TurnLog::has_untold, "the simulated user was asked something that `user` does not say"),
        held(|log| log.ended == Ended::MaxTurns, "`max_turns` ended the conversation"),
    ];
    let is_uneven = run.control.is_some() && run.attempts().any(Attempt::stopped_at_first_turn);
    let uneven = is_uneven.then(|| {
        "only the skill's arm lost conversations at turn 1, which may flatter its later rates beside the control's"
            .to_owned()
    });
    let gaps: Vec<_> =
        run.all_attempts().flat_map(Attempt::counted_checkpoints).filter(|it| it.passed.is_none()).collect();
    let gaps = gaps.first().map(|first| {
        let why = text::excerpt(&first.reasoning, 300);
        format!("the curve lacks {}; at the first, {}", text::count(gaps.len(), "verdict"), why.trim_end_matches('.'))
    });
    // The report of `decay` has no other place for it.
    let denial = run.decay.as_ref().and_then(|_| run.all_attempts().find_map(|attempt| attempt.denial.clone()));
    // A lone skill's doubt is given where it explains a miss.
    let hidden = run.meta.setup.listing_doubts.len();
    let listing = (hidden > 1).then(|| {
        format!("the model may not see the whole description of {hidden} skills; `caliper doctor` shows which")
    });
    let cut = run.attempts().filter(|attempt| attempt.cut_bytes.is_some()).count();
    let cut = (cut > 0).then(|| {
        format!(
            "in {}, the transcript was too long to save whole, and was cut after its checks",
            text::count(cut, "attempt")
        )
    });
    let partial = run.checkpoints().filter(|checkpoint| checkpoint.evidence_cut).count();
    let partial = (partial > 0).then(|| {
        format!("at {}, some evidence was cut, so the judge did not see it", text::count(partial, "checkpoint"))
    });
    warnings
        .into_iter()
        .chain([timeouts, uneven, gaps, listing, cut, partial, denial])
        .chain(doubts)
        .chain(conversations)
        .flatten()
        .chain(handed(run))
        .collect()
}

/// A warning for each task whose files give an arm the skill that it should lack.
pub fn handed(run: &Run) -> impl Iterator<Item = String> {
    run.with_control().flat_map(|run| &run.tasks).filter(|task| !task.handed_skills.is_empty()).map(|task| {
        let (name, skills) = (&task.task_name, text::list(&task.handed_skills));
        format!("the `files` of `{name}` hand {skills} to the arm without it, so no comparison counts that task")
    })
}
