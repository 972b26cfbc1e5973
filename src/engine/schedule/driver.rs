//! The one dispatch loop, and the one retry loop: what connects the dispatcher to running jobs.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::dispatcher::{Action, Answer, Event};
use super::{Budget, Call, Dispatcher, Halt, JobId, Lane, MOST_RETRIES, Queue, Receipt, Slot};
use crate::agent::Permit;
use crate::base::error::{Error, Result};
use crate::base::events::{self, Events};
use crate::base::outcome::Outcome;

/// Makes a call that may have to be made again.
pub trait Caller {
    type Output;

    fn call(&mut self, permit: &Permit) -> impl Future<Output = (Self::Output, Receipt)> + Send;
}

/// A job's line to the dispatcher.
pub struct Handle {
    job: JobId,
    events: UnboundedSender<Event>,
    answers: UnboundedReceiver<Answer>,
}

impl Handle {
    /// Has `caller` make a paid call once the dispatcher allows it, and again for as long as the
    /// dispatcher says so.
    pub async fn call<C: Caller>(&mut self, call: Call, caller: &mut C) -> Result<C::Output, Halt> {
        // A job's first call was allowed when the job started.
        if self.answers.is_empty() {
            self.send(Event::Asked(self.job, call));
        }
        let mut last = None;
        loop {
            match self.answers.recv().await {
                Some(Answer::Go { retries }) => {
                    let (job, events) = (self.job, self.events.clone());
                    let on_throttle = Box::new(move |delay| _ = events.send(Event::Throttled(job, delay)));
                    let permit =
                        Permit { retries, has_retries_left: retries < MOST_RETRIES, on_throttle: Some(on_throttle) };
                    let (result, receipt) = caller.call(&permit).await;
                    last = Some(result);
                    self.send(Event::Returned(self.job, receipt));
                }
                Some(Answer::Refused(halt)) => return Err(halt),
                Some(Answer::Keep) | None => return last.ok_or(Halt::Interrupted),
            }
        }
    }

    /// Takes the result of journalling. What could not be written is still held in memory, but no
    /// further job starts.
    pub fn check_saved(&self, written: Result<()>) {
        if let Err(error) = written {
            self.send(Event::CannotSave(self.job, error));
        }
    }

    fn send(&self, event: Event) {
        // The loop outlives its jobs.
        let _ = self.events.send(event);
    }
}

/// Runs the dispatcher's jobs until none is left, and tells why each group that lacks attempts does.
///
/// A job gives its outcome if it has one. Its error ends all the others, through `stop`.
pub async fn drive<F: Future<Output = Result<Option<Outcome>, Error>>>(
    mut dispatcher: Dispatcher<'_>,
    stop: &CancellationToken,
    progress: &Events,
    mut start: impl FnMut(Slot, Handle) -> F,
) -> BTreeMap<usize, Halt> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mut answerers: HashMap<JobId, UnboundedSender<Answer>> = HashMap::new();
    let mut jobs = FuturesUnordered::new();
    let mut is_stopped = false;
    let mut event = if stop.is_cancelled() { Event::Stopped(Halt::Interrupted) } else { Event::Woken };
    loop {
        let now = Instant::now();
        let mut starting = Vec::new();
        for action in dispatcher.handle(event, now) {
            match action {
                Action::Start(job, slot) => {
                    let (answerer, answers) = mpsc::unbounded_channel();
                    answerers.insert(job, answerer);
                    starting.push((slot, Handle { job, events: events.clone(), answers }));
                }
                Action::Answer(job, answer) => _ = answerers[&job].send(answer),
                Action::Cancel => {
                    is_stopped = true;
                    stop.cancel();
                }
                Action::Warn(warning) => progress.warn(warning),
            }
        }
        // Only now, so that each finds the answer to its first call waiting.
        for (slot, handle) in starting {
            let job = handle.job;
            jobs.push(start(slot, handle).map(move |end| (job, end)));
        }
        if dispatcher.is_done() {
            return dispatcher.into_halts();
        }
        let wakes_at = dispatcher.wakes_at(now);
        event = loop {
            tokio::select! {
                biased;
                () = stop.cancelled(), if !is_stopped => break Event::Stopped(Halt::Interrupted),
                Some(event) = inbox.recv() => break event,
                () = tokio::time::sleep_until(wakes_at.unwrap_or(now).into()), if wakes_at.is_some() => break Event::Woken,
                // These go through the inbox, so that they come after all that the job has sent.
                Some((job, end)) = jobs.next() => {
                    let outcome = end.unwrap_or_else(|error| {
                        let _ = events.send(Event::Stopped(Halt::Failed(error)));
                        None
                    });
                    let _ = events.send(Event::Finished(job, outcome));
                }
            }
        };
        if let Event::Finished(job, _) = &event {
            answerers.remove(job);
        }
    }
}

/// The same for jobs that only grade, and so have no error. Tells why if some were not done.
pub async fn drive_grading<F: Future<Output = Option<Outcome>>>(
    lanes: Vec<Lane>,
    budget: &mut Budget,
    workers: u32,
    what: &'static str,
    stop: &CancellationToken,
    events: &Events,
    mut start: impl FnMut(Slot, Handle) -> F,
) -> Option<Halt> {
    events.emit(events::Event::Planned { total: lanes.iter().map(|lane| lane.pending.len() as u64).sum(), what });
    let dispatcher = Dispatcher::new(Queue::new(lanes), budget, workers);
    drive(dispatcher, stop, events, |slot, handle| start(slot, handle).map(Ok)).await.into_values().next()
}
