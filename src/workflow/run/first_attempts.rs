//! Stops a spec whose first attempts all fail in a way that the rest would repeat, and that says nothing of the skill.
//!
//! The attempts to watch are chosen in the order in which they start, so the quickest to fail do not decide it.

use crate::base::outcome::Outcome;
use crate::base::{Error, text};
use crate::engine::plan::Arm;
use crate::engine::schedule::{Lane, Slot};
use crate::results::record::{Attempt, Lack};
use crate::results::store::Recorder;

const WATCHED: usize = 4;
const HOW_TO_GO_ON: &str = "To run the rest as they are, repeat the command with --resume --fail-fast 0";

/// The first attempts of one group of arms.
pub struct FirstAttempts {
    of_any_task: Vec<Slot>,
    /// Probes that end at once must not hide that the graded tasks never do.
    of_graded_tasks: Vec<Slot>,
    /// Only an agent with the skill needs the skill's programs.
    with_the_skill: Vec<Slot>,
}

impl FirstAttempts {
    /// `lanes` are those of the group, in the order in which they start.
    pub fn of(lanes: &[&Lane], arms: &[Arm], recorders: &[Recorder]) -> Self {
        let first = |is_wanted: &dyn Fn(&Lane) -> bool| {
            let mut slots = Vec::new();
            for lane in lanes.iter().filter(|lane| is_wanted(lane)) {
                let numbers = lane.pending.iter().take(WATCHED).map(|pending| pending.attempt);
                slots.extend(numbers.map(|attempt| Slot { arm: lane.arm, task: lane.task, attempt }));
            }
            slots.sort_by_key(|slot| slot.attempt);
            slots.truncate(WATCHED);
            slots
        };
        let is_graded = |lane: &Lane| !arms[lane.arm].tasks[lane.task].record.trigger_only;
        let has_the_skill = |arm: usize| arms[arm].base == arm && recorders[arm].run().meta.ablated.is_empty();
        Self {
            of_any_task: first(&|_| true),
            of_graded_tasks: first(&is_graded),
            with_the_skill: first(&|lane| is_graded(lane) && has_the_skill(lane.arm)),
        }
    }

    /// Why the rest of the group should not run, if that is known by now. `finished` tells the slots that are done.
    pub fn why_stop(&self, arms: &[Arm], recorders: &[Recorder], finished: impl Fn(&Slot) -> bool) -> Option<Error> {
        let attempts = |slots: &[Slot]| {
            let attempt = |slot: &Slot| recorders[slot.arm].run().tasks[slot.task].attempt(slot.attempt).cloned();
            let all: Vec<_> = slots.iter().take_while(|slot| finished(slot)).filter_map(attempt).collect();
            (all.len() == WATCHED).then_some(all)
        };
        for slots in [&self.of_any_task, &self.of_graded_tasks] {
            if attempts(slots).is_some_and(|attempts| attempts.iter().all(has_timed_out)) {
                let (arm, task) = (&arms[slots[0].arm], slots[0].task);
                let seconds = arm.tasks[task].timeout.as_secs();
                let limit =
                    if arm.tasks[task].loaded.task.timeout.is_some() { "the task's `timeout`" } else { "--timeout" };
                let message = format!("the first {WATCHED} attempts all ran out of time, after {seconds} s");
                return Some(
                    Error::environment(message).hint(format!("raise {limit}, and add --resume. {HOW_TO_GO_ON}")),
                );
            }
        }
        let attempts = attempts(&self.with_the_skill)?;
        if !attempts.iter().all(|attempt| has_timed_out(attempt) || fatal_lack(attempt).is_some()) {
            return None;
        }
        let lack = attempts.iter().find_map(fatal_lack)?;
        let quote =
            if let Lack::Files(words) = lack { format!(": \"{}\"", text::excerpt(words, 120)) } else { String::new() };
        let message = format!("the first {WATCHED} attempts with the skill all failed, and {lack}{quote}");
        Some(Error::environment(message).hint(format!("{}, and run it again. {HOW_TO_GO_ON}", lack.remedy())))
    }
}

fn has_timed_out(attempt: &Attempt) -> bool {
    matches!(attempt.outcome, Outcome::Timeout(_))
}

/// What a failed attempt lacked. A question may be the skill's own mistake, so it stops nothing.
fn fatal_lack(attempt: &Attempt) -> Option<&Lack> {
    attempt.lacked.as_ref().filter(|lack| attempt.outcome.success() == Some(false) && !matches!(lack, Lack::Reply(_)))
}
