//! `--reuse`: saved attempts take the place of new ones with the same fingerprint.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{Arm, resume};
use crate::base::Error;
use crate::base::events::Events;
use crate::base::outcome::Outcome;
use crate::results::record::decay::DecayPlan;
use crate::results::record::{Attempt, Fingerprint, Run};
use crate::results::store::{self, Store};

/// Fills `run`'s open slots from the saved runs of its spec, newest first. Tells how many it took.
pub fn reuse(arm: &Arm, run: &mut Run, store: &Store, events: &Events) -> usize {
    let mut needs: Vec<_> = arm.tasks.iter().map(|task| Need::new(&task.fingerprint, task.timeout)).collect();
    for (task, number) in run.open_slots() {
        if run.tasks[task].attempt(number).is_some_and(|attempt| attempt.awaits_judge(&run.tasks[task])) {
            continue;
        }
        match &arm.tasks[task].loaded.inputs.unknown {
            Some(why) => events.warn(format!(
                "tasks with a hook or an assert are not reused, since {why}; `inputs:` names what they read"
            )),
            None => needs[task].numbers.push(number),
        }
    }
    let pass_over = |error: &Error| events.warn(format!("--reuse passes over a run: {}", error.message));
    let mut count = 0;
    // What the name of the model stood for when it was last used.
    let mut model = None;
    for (entry, summary) in store.summaries(&run.meta.series()).into_iter().rev() {
        let Ok(summary) = summary.inspect_err(pass_over) else { continue };
        if summary.has_engine_of(&run.meta) && summary.cli_version == run.meta.agent.cli_version {
            model = model.or(summary.resolved_model);
        }
        let can_help = |need: &Need| !need.numbers.is_empty() && summary.fingerprints.contains(&need.fingerprint.work);
        if needs.iter().any(can_help)
            && let Ok(saved) = store::load(&entry.path).inspect_err(pass_over)
            && saved.decay.as_ref().map(|decay| &decay.plan) == run.decay.as_ref().map(|decay| &decay.plan)
        {
            count += take(run, &mut needs, &saved, model.as_deref());
        }
    }
    count
}

/// A conversation of `decay` is reused only under the same plan. So runs that have none yet take the latest that was
/// written for the same instructions, prompts and checkpoints.
pub fn adopt_plan(runs: &mut [Run], store: &Store, events: &Events) {
    let Some((run, decay)) = runs.first().and_then(|run| Some((run, run.decay.as_ref()?))) else { return };
    let test = |run: &Run| {
        let skills: Vec<_> = run.installed().map(|skill| skill.digest()).collect();
        let prompts: Vec<_> = run.tasks.iter().map(|task| task.prompt.clone()).collect();
        (skills, prompts, run.decay.as_ref().map(|decay| decay.script.checkpoints.len()))
    };
    let fits = |saved: &DecayPlan| decay.plan.follow_ups.is_empty() || decay.plan.follow_ups == saved.follow_ups;
    if runs.iter().flat_map(|run| &run.decay).all(|decay| decay.plan.rubric.is_empty()) {
        let earlier =
            resume::earlier_runs(store, &run.meta).into_iter().filter_map(|(it, _)| store::load(&it.path).ok());
        let mut plans = earlier.filter(|saved| test(saved) == test(run)).filter_map(|saved| Some(saved.decay?.plan));
        match plans.find(fits) {
            Some(plan) => runs.iter_mut().flat_map(|run| &mut run.decay).for_each(|it| it.plan = plan.clone()),
            None => {
                events.note("no earlier plan is for these instructions and prompts; pass --plan to reuse any attempt")
            }
        }
    }
}

/// What one task of the new run still lacks.
struct Need<'a> {
    fingerprint: &'a Fingerprint,
    timeout: Duration,
    numbers: Vec<u32>,
}

impl<'a> Need<'a> {
    fn new(fingerprint: &'a Fingerprint, timeout: Duration) -> Self {
        Self { fingerprint, timeout, numbers: Vec::new() }
    }
}

/// Copies into `run` the attempts of `saved` that meet its `needs`, and tells how many. They are taken whatever
/// their verdicts, and even if the judge has yet to give one, since choosing by verdict would bias the score.
fn take(run: &mut Run, needs: &mut [Need], saved: &Run, model: Option<&str>) -> usize {
    let is_shard = run.meta.scope.shard.is_some();
    let mut offers: HashMap<_, Vec<&Attempt>> = HashMap::new();
    let sound = saved.with_control().flat_map(|run| &run.tasks).flat_map(|task| {
        task.attempts.iter().filter(move |attempt| !attempt.outcome.is_unusable() || attempt.awaits_judge(task))
    });
    for attempt in sound {
        // A copy may have another number than its original, and so could go to a second shard.
        let is_eligible = !is_shard || attempt.reused_from.is_none();
        if is_eligible && attempt.model.as_deref().is_none_or(|answered| Some(answered) == model) {
            offers.entry(attempt.fingerprint.as_ref()).or_default().push(attempt);
        }
    }
    let mut taken: HashSet<String> = run.attempts().filter_map(|attempt| attempt.id.clone()).collect();
    let before = taken.len();
    for (task, need) in needs.iter_mut().enumerate() {
        let offered = offers.get(&Some(need.fingerprint)).map_or(&[][..], Vec::as_slice);
        // Under a shorter limit the slow attempts would have failed, so the quick ones alone are no fair sample.
        let is_too_slow = |it: &&Attempt| {
            it.outcome != Outcome::AGENT_TIMEOUT && it.longest_turn_seconds() > need.timeout.as_secs_f64()
        };
        if saved.meta.setup.timeout_seconds > Some(need.timeout.as_secs()) && offered.iter().any(is_too_slow) {
            continue;
        }
        for &attempt in offered {
            // Shards take only their own numbers, or two of them could take the same attempt.
            let own = need.numbers.iter().position(|number| *number == attempt.number);
            let Some(slot) = own.or((!is_shard && !need.numbers.is_empty()).then_some(0)) else { continue };
            if !attempt.had_less_time_than(need.timeout) && attempt.id.clone().is_some_and(|id| taken.insert(id)) {
                run.meta.scope.reuses_until_sure |= saved.meta.scope.until_sure || saved.meta.scope.reuses_until_sure;
                run.record(
                    task,
                    Attempt { number: need.numbers.remove(slot), workspace: None, ..attempt.copied_from(&saved.meta) },
                );
            }
        }
    }
    taken.len() - before
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::record::Shard;
    use crate::testing;

    /// A run of one task with these outcomes, whose attempts all have the fingerprint that is needed.
    fn saved(outcomes: &str) -> Run {
        let mut run = testing::run_of(&[outcomes]);
        for attempt in &mut run.tasks[0].attempts {
            attempt.fingerprint = Some(fingerprint("same"));
        }
        run
    }

    fn fingerprint(work: &str) -> Fingerprint {
        Fingerprint { work: work.to_owned(), judging: None }
    }

    /// The (new number, old number) of each attempt that is taken, from `saved` offered twice.
    fn taken(saved: &Run, numbers: &[u32], shard: Option<Shard>) -> Vec<(u32, u32)> {
        let (mut run, wanted) = (testing::run_of(&[""]), fingerprint("same"));
        run.meta.scope.shard = shard;
        let needs = &mut [Need { numbers: numbers.to_vec(), ..Need::new(&wanted, Duration::from_secs(10)) }];
        let count = take(&mut run, needs, saved, Some("now")) + take(&mut run, needs, saved, Some("now"));
        assert_eq!(count, run.attempts().count());
        let original = |copy: &Attempt| saved.attempts().find(|attempt| attempt.id == copy.id).unwrap().number;
        run.attempts().map(|copy| (copy.number, original(copy))).collect()
    }

    #[test]
    fn failures_are_taken_as_readily_as_passes_and_each_only_once() {
        assert_eq!(taken(&saved("✗✓"), &[1], None), [(1, 1)]);
        assert_eq!(taken(&saved("E✗"), &[1, 2, 3], None), [(2, 2)]);
    }

    #[test]
    fn an_attempt_that_this_run_could_not_have_made_is_left() {
        let mut saved = saved("✓✓✓✓✓");
        let attempts = &mut saved.tasks[0].attempts;
        attempts[0].fingerprint = Some(fingerprint("other"));
        attempts[1].fingerprint = None;
        attempts[2].model = Some("before".into());
        (attempts[3].outcome, attempts[3].timeout_seconds) = (Outcome::AGENT_TIMEOUT, Some(9));
        assert_eq!(taken(&saved, &[1, 2], None), [(1, 5)]);
    }

    #[test]
    fn under_a_shorter_limit_the_quick_attempts_are_not_taken_without_the_slow() {
        let mut saved = saved("✓✓");
        saved.meta.setup.timeout_seconds = Some(60);
        assert_eq!(taken(&saved, &[1], None), [(1, 1)]);
        saved.tasks[0].attempts[1].duration_seconds = 11.0;
        assert_eq!(taken(&saved, &[1], None), []);
    }

    #[test]
    fn a_shard_takes_only_originals_with_its_own_numbers() {
        let mut saved = saved("✓✓✓✓");
        saved.tasks[0].attempts[3].reused_from = Some("earlier".into());
        assert_eq!(taken(&saved, &[2, 4], Some(Shard { index: 2, count: 2 })), [(2, 2)]);
    }
}
