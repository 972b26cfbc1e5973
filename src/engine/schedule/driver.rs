//! The one dispatch loop, and the one retry loop: what connects the dispatcher to running jobs.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

use super::dispatcher::{Instruction, JobEvent, Permission};
use super::{Budget, Dispatcher, JobId, Lane, MOST_RETRIES, PaidCall, Queue, Receipt, Slot, StopReason};
use crate::agent::Permit;
use crate::base::events::{self, Events};
use crate::base::outcome::Outcome;
use crate::base::{Error, Result};

/// Makes a call that may have to be made again.
pub trait Caller {
    type Output;

    fn call(&mut self, permit: &Permit) -> impl Future<Output = (Self::Output, Receipt)> + Send;
}

/// A job's line to the dispatcher.
pub struct Handle {
    job: JobId,
    events: UnboundedSender<JobEvent>,
    answers: UnboundedReceiver<Permission>,
}

impl Handle {
    /// Has `caller` make a paid call once the dispatcher allows it, and again for as long as the
    /// dispatcher says so.
    pub async fn call<C: Caller>(&mut self, call: PaidCall, caller: &mut C) -> Result<C::Output, StopReason> {
        // A job's first call was allowed when the job started.
        if self.answers.is_empty() {
            self.send(JobEvent::Asked(self.job, call));
        }
        let mut last = None;
        loop {
            match self.answers.recv().await {
                Some(Permission::Go { retries }) => {
                    let (job, events) = (self.job, self.events.clone());
                    let on_throttle = Box::new(move |delay| _ = events.send(JobEvent::Throttled(job, delay)));
                    let permit =
                        Permit { retries, has_retries_left: retries < MOST_RETRIES, on_throttle: Some(on_throttle) };
                    let (result, receipt) = caller.call(&permit).await;
                    last = Some(result);
                    self.send(JobEvent::Returned(self.job, receipt));
                }
                Some(Permission::Refused(reason)) => return Err(reason),
                Some(Permission::Keep) | None => return last.ok_or(StopReason::Interrupted),
            }
        }
    }

    /// Takes the result of journalling. What could not be written is still held in memory, but no
    /// further job starts.
    pub fn check_saved(&self, written: Result<()>) {
        if let Err(error) = written {
            self.send(JobEvent::CannotSave(self.job, error));
        }
    }

    fn send(&self, event: JobEvent) {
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
) -> BTreeMap<usize, StopReason> {
    let (events, mut inbox) = mpsc::unbounded_channel();
    let mut answerers: HashMap<JobId, UnboundedSender<Permission>> = HashMap::new();
    let mut jobs = FuturesUnordered::new();
    let mut is_stopped = false;
    let mut event = if stop.is_cancelled() { JobEvent::Stopped(StopReason::Interrupted) } else { JobEvent::Woken };
    loop {
        let now = Instant::now();
        let mut starting = Vec::new();
        for action in dispatcher.handle(event, now) {
            match action {
                Instruction::Start(job, slot) => {
                    let (answerer, answers) = mpsc::unbounded_channel();
                    answerers.insert(job, answerer);
                    starting.push((slot, Handle { job, events: events.clone(), answers }));
                }
                Instruction::Answer(job, answer) => _ = answerers[&job].send(answer),
                Instruction::Cancel => {
                    is_stopped = true;
                    stop.cancel();
                }
                Instruction::Warn(warning) => progress.warn(warning),
            }
        }
        // Only now, so that each finds the answer to its first call waiting.
        for (slot, handle) in starting {
            let job = handle.job;
            jobs.push(start(slot, handle).map(move |end| (job, end)));
        }
        if dispatcher.is_done() {
            return dispatcher.into_stop_reasons();
        }
        let wakes_at = dispatcher.wakes_at(now);
        event = loop {
            tokio::select! {
                biased;
                () = stop.cancelled(), if !is_stopped => break JobEvent::Stopped(StopReason::Interrupted),
                Some(event) = inbox.recv() => break event,
                () = tokio::time::sleep_until(wakes_at.unwrap_or(now).into()), if wakes_at.is_some() => break JobEvent::Woken,
                // These go through the inbox, so that they come after all that the job has sent.
                Some((job, end)) = jobs.next() => {
                    let outcome = end.unwrap_or_else(|error| {
                        let _ = events.send(JobEvent::Stopped(StopReason::Failed(error)));
                        None
                    });
                    let _ = events.send(JobEvent::Finished(job, outcome));
                }
            }
        };
        if let JobEvent::Finished(job, _) = &event {
            answerers.remove(job);
        }
    }
}

/// Runs jobs that only grade, and so cannot fail. If some were not done, it tells why.
pub async fn drive_grading<F: Future<Output = Option<Outcome>>>(
    lanes: Vec<Lane>,
    budget: &mut Budget,
    workers: u32,
    what: &'static str,
    stop: &CancellationToken,
    events: &Events,
    mut start: impl FnMut(Slot, Handle) -> F,
) -> Option<StopReason> {
    events.emit(events::Event::Planned { total: lanes.iter().map(|lane| lane.pending.len() as u64).sum(), what });
    let dispatcher = Dispatcher::new(Queue::new(lanes), budget, workers);
    drive(dispatcher, stop, events, |slot, handle| start(slot, handle).map(Ok)).await.into_values().next()
}
