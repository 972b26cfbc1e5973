//! Keeps an agent from starting turns once earlier ones have shown that they would be wasted.

use tokio::sync::watch;

use crate::backend::{Cause, Fault};

#[derive(Default)]
pub struct Breaker(watch::Sender<State>);

#[derive(Default)]
struct State {
    running: usize,
    /// Whether the scripted model has had a request from this agent.
    was_heard: bool,
    /// Why no further turn may start.
    tripped: Option<String>,
}

/// A turn that is under way.
pub struct Admitted<'a>(&'a Breaker);

impl State {
    /// `None` for a turn that must wait to see how those under way end.
    fn decide(&self, is_scripted: bool) -> Option<Result<(), String>> {
        if let Some(why) = &self.tripped {
            return Some(Err(why.clone()));
        }
        let must_run_alone = is_scripted && !self.was_heard;
        (self.running == 0 || !must_run_alone).then_some(Ok(()))
    }
}

impl Breaker {
    /// Waits until a turn may start. A rehearsal has one at a time until the scripted model has
    /// heard from the agent, so that a CLI which talks to someone else does so only once.
    pub async fn admit(&self, is_scripted: bool) -> Result<Admitted<'_>, Fault> {
        let mut changes = self.0.subscribe();
        loop {
            let mut decision = None;
            self.0.send_if_modified(|state| {
                decision = state.decide(is_scripted);
                state.running += usize::from(decision == Some(Ok(())));
                false
            });
            match decision {
                Some(Ok(())) => return Ok(Admitted(self)),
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

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.running -= 1);
    }
}
