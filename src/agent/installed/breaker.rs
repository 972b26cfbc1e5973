//! Keeps an agent from starting turns once earlier ones have shown that they would be wasted.

use tokio::sync::watch;

use crate::agent::backend::{Cause, Fault};

/// How many turns in a row must end in the same error for a run to stop: while none has worked,
/// and once one has, when chance is a likelier cause.
const REPEATS_AT_FIRST: u32 = 3;
const REPEATS_LATER: u32 = 10;

#[derive(Default)]
pub struct Breaker(watch::Sender<State>);

#[derive(Default)]
struct State {
    running: usize,
    /// Whether the scripted model has had a request from this agent.
    was_heard: bool,
    has_worked: bool,
    /// The error of the latest turn, and how many turns in a row have had it.
    streak: Option<(String, u32)>,
    /// Why no further turn may start.
    tripped: Option<String>,
}

/// A turn that is under way.
pub struct RunningTurn<'a>(&'a Breaker);

impl State {
    /// Whether a turn may start, or why not. `None` if it must wait to see how those under way end.
    fn decide(&self, is_scripted: bool) -> Option<Result<(), String>> {
        if let Some(why) = &self.tripped {
            return Some(Err(why.clone()));
        }
        let limit = if self.has_worked { REPEATS_LATER } else { REPEATS_AT_FIRST };
        if let Some((error, count)) = self.streak.as_ref().filter(|(_, count)| *count >= limit) {
            // An error that only some prompts meet comes back sooner than the others' answers.
            return (self.running == 0)
                .then(|| Err(format!("{count} calls in a row ended in the same error: {error}")));
        }
        let must_run_alone = is_scripted && !self.was_heard;
        (self.running == 0 || !must_run_alone).then_some(Ok(()))
    }
}

/// `error` without its request ids, times and counts.
fn gist(error: &str) -> Vec<&str> {
    error.split_whitespace().filter(|word| !word.contains(char::is_numeric)).collect()
}

impl Breaker {
    /// Waits until a turn may start. A rehearsal has one at a time until the scripted model has
    /// heard from the agent, so that a CLI which talks to someone else does so only once.
    pub async fn start_turn(&self, is_scripted: bool) -> Result<RunningTurn<'_>, Fault> {
        let mut changes = self.0.subscribe();
        loop {
            let mut decision = None;
            self.0.send_if_modified(|state| {
                decision = state.decide(is_scripted);
                state.running += usize::from(decision == Some(Ok(())));
                false
            });
            match decision {
                Some(Ok(())) => return Ok(RunningTurn(self)),
                Some(Err(why)) => return Err(Fault::new(Cause::Withheld, why)),
                None => _ = changes.changed().await,
            }
        }
    }

    pub fn note_heard(&self) {
        self.0.send_modify(|state| state.was_heard = true);
    }

    pub fn trip(&self, why: &str) {
        self.0.send_modify(|state| state.tripped = Some(why.to_owned()));
    }
}

impl RunningTurn<'_> {
    /// Records how the turn ended.
    pub fn finish(self, fault: Option<&Fault>) {
        self.0.0.send_modify(|state| match fault {
            None => (state.has_worked, state.streak) = (true, None),
            Some(Fault { cause: cause @ (Cause::Broken | Cause::OverLimit | Cause::Throttled(_)), detail }) => {
                // A reply that is too long still shows that the login and the model work.
                state.has_worked |= *cause == Cause::OverLimit;
                let same = state.streak.take().filter(|(error, _)| gist(error) == gist(detail));
                state.streak = Some((detail.clone(), same.map_or(1, |(_, count)| count + 1)));
            }
            Some(_) => state.streak = None,
        });
    }
}

impl Drop for RunningTurn<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.running -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn start(breaker: &Breaker) -> Option<Result<RunningTurn<'_>, Fault>> {
        breaker.start_turn(false).now_or_never()
    }

    fn fail(breaker: &Breaker, error: &str) {
        start(breaker).unwrap().unwrap().finish(Some(&Fault::new(Cause::Broken, error)));
    }

    #[test]
    fn only_the_same_error_adds_up_whatever_its_request_id() {
        let breaker = Breaker::default();
        for error in ["no credit", "no credit", "reset", "no plan req_1", "no plan req_2", "no plan req_3"] {
            fail(&breaker, error);
        }
        let refusal = start(&breaker).unwrap().err().unwrap();
        assert_eq!(refusal.detail, "3 calls in a row ended in the same error: no plan req_3");
    }

    #[test]
    fn a_turn_under_way_gets_to_show_that_the_agent_works() {
        let breaker = Breaker::default();
        let slow = start(&breaker).unwrap().unwrap();
        for _ in 0..REPEATS_AT_FIRST {
            fail(&breaker, "flagged");
        }
        assert!(start(&breaker).is_none());
        slow.finish(None);
        for _ in 0..REPEATS_LATER {
            fail(&breaker, "flagged");
        }
        assert!(start(&breaker).unwrap().is_err());
    }
}
