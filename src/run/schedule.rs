//! Which attempt starts when.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Halt;
use super::budget::{Kind, Reservation};
use crate::attempt::Execution;
use crate::error::Error;
use crate::events::Event;
use crate::plan::Job;
use crate::record::{Attempt, Outcome};
use crate::spend::Spend;
use crate::store::Recorder;
use crate::text;

/// Agents go on while the judge is behind, but not without bound: each waiting attempt is in memory.
const BACKLOG_A_WORKER: usize = 8;

/// The attempts that are left. Every task's first comes before any task's second, so that a run
/// which is cut short has still tried everything.
struct Queue {
    /// By task.
    left: Vec<VecDeque<u32>>,
    /// Each task's next attempt, once it may start: the ordinary tasks', then the exclusive ones'.
    ready: [BinaryHeap<Reverse<(u32, usize)>>; 2],
    is_exclusive: Vec<bool>,
    exclusive_is_running: bool,
    /// Under `--fail-fast`, a task's attempts take turns.
    one_at_a_time: bool,
}

impl Queue {
    fn new(job: &Job, slots: &[(usize, u32)]) -> Self {
        let mut queue = Self {
            left: vec![VecDeque::new(); job.tasks.len()],
            ready: Default::default(),
            is_exclusive: job.tasks.iter().map(|task| task.is_exclusive).collect(),
            exclusive_is_running: false,
            one_at_a_time: job.options.fail_fast > 0,
        };
        slots.iter().for_each(|&(task, attempt)| queue.left[task].push_back(attempt));
        (0..job.tasks.len()).for_each(|task| queue.offer(task));
        queue
    }

    fn offer(&mut self, task: usize) {
        self.ready[usize::from(self.is_exclusive[task])]
            .extend(self.left[task].pop_front().map(|attempt| Reverse((attempt, task))));
    }

    fn can_start(&self) -> bool {
        !self.ready[0].is_empty() || (!self.ready[1].is_empty() && !self.exclusive_is_running)
    }

    /// Exclusive attempts go first, since they are the longer path.
    fn start(&mut self) -> Option<(usize, u32)> {
        let exclusive = if self.exclusive_is_running { None } else { self.ready[1].pop() };
        self.exclusive_is_running |= exclusive.is_some();
        let Reverse((attempt, task)) = exclusive.or_else(|| self.ready[0].pop())?;
        if !self.one_at_a_time {
            self.offer(task);
        }
        Some((task, attempt))
    }

    fn finish(&mut self, task: usize) {
        self.exclusive_is_running &= !self.is_exclusive[task];
        if self.one_at_a_time {
            self.offer(task);
        }
    }
}

/// Runs every attempt that the recorder's run lacks, until it is done, halted or `abandon`ed.
pub async fn run(job: &Arc<Job>, recorder: &Arc<Recorder>, abandon: &CancellationToken) {
    let (options, services) = (&job.options, &job.services);
    let slots = recorder.run().open_slots();
    let mut remaining = vec![0_u64; job.tasks.len()];
    slots.iter().for_each(|&(task, _)| remaining[task] += 1);
    let mut streaks = vec![0_u32; job.tasks.len()];
    let mut queue = Queue::new(job, &slots);
    services.events.emit(Event::Planned { total: slots.len() as u64, what: "attempts" });

    let [agents, judges] = [(); 2].map(|()| Arc::new(Semaphore::new(options.workers as usize)));
    let mut workers = JoinSet::<Finished>::new();
    loop {
        if options.stop_early
            && queue.can_start()
            && !recorder.is_halted()
            && options.gate.is_decided(&recorder.run(), &remaining)
        {
            recorder.wind_down(Halt::GateDecided);
        }
        let is_open = !recorder.is_halted() && !services.stop.is_cancelled() && queue.can_start();
        if !is_open && workers.is_empty() {
            return;
        }
        let admission = async {
            (Arc::clone(&agents).acquire_owned().await, job.budget.reserve(Kind::Attempt, Spend::default()).await)
        };
        tokio::select! {
            biased;
            () = abandon.cancelled() => return workers.shutdown().await,
            Some(finished) = workers.join_next() => {
                let Ok(Finished { task, outcome, _slot }) = finished else {
                    recorder.stop(Halt::Failed(Error::environment("an attempt's worker crashed")), services);
                    continue;
                };
                remaining[task] -= 1;
                streaks[task] = match outcome {
                    Some(Outcome::InfraError | Outcome::Timeout) => streaks[task] + 1,
                    Some(Outcome::JudgeError) | None => streaks[task],
                    Some(_) => 0,
                };
                if queue.one_at_a_time && streaks[task] >= options.fail_fast && !queue.left[task].is_empty() {
                    let (name, skipped) = (&job.tasks[task].record.task_name, text::count(queue.left[task].len(), "attempt"));
                    services.events.warn(format!("--fail-fast: giving up on `{name}`, with {skipped} not run"));
                    queue.left[task].clear();
                    remaining[task] = 0;
                }
                queue.finish(task);
            }
            (slot, reservation) = admission, if is_open && workers.len() < BACKLOG_A_WORKER * options.workers as usize => {
                match (slot, reservation) {
                    (_, Err(why)) => recorder.wind_down(Halt::over_budget(&why)),
                    (Ok(slot), Ok(reservation)) if !recorder.is_halted() && !services.stop.is_cancelled() => {
                        if let Some((task, number)) = queue.start() {
                            let worker = Worker { job: Arc::clone(job), recorder: Arc::clone(recorder), judges: Arc::clone(&judges) };
                            workers.spawn(async move { worker.attempt(task, number, slot, reservation).await });
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

struct Finished {
    task: usize,
    outcome: Option<Outcome>,
    /// Held until the scheduler has seen the outcome, which may make the next attempt needless.
    _slot: Option<OwnedSemaphorePermit>,
}

struct Worker {
    job: Arc<Job>,
    recorder: Arc<Recorder>,
    judges: Arc<Semaphore>,
}

impl Worker {
    async fn attempt(
        &self,
        task: usize,
        number: u32,
        slot: OwnedSemaphorePermit,
        reservation: Reservation,
    ) -> Finished {
        let (services, record) = (&self.job.services, &self.job.tasks[task].record);
        let label = format!("{} #{number}", record.task_name);
        services.events.emit(Event::Started { label: label.clone() });
        // On resuming, an attempt that lacks only its verdict is not paid for again.
        let unjudged =
            self.recorder.run().tasks[task].attempt(number).filter(|earlier| earlier.awaits_judge(record)).cloned();
        let is_done = unjudged.is_some();
        let attempt = unjudged.unwrap_or_else(|| Attempt { number, ..Attempt::default() });
        let mut execution = Execution::new(&self.job, &self.recorder, task, attempt);
        let is_kept = is_done || execution.work().await;
        let needs_judge = is_kept && execution.needs_judge();
        // Judging does not hold an agent's slot.
        let _slot = (!needs_judge).then_some(slot);
        if needs_judge && let Some(_turn) = services.stop.run_until_cancelled(self.judges.acquire()).await {
            execution.judge().await;
        }
        reservation.settle(execution.paid);
        let attempt = &execution.attempt;
        let outcome = is_kept.then_some(attempt.outcome);
        let mut detail = format!("{:.1}s", attempt.duration_seconds);
        if attempt.activation.passed == Some(false) {
            detail += &format!(", loaded {}", text::list(attempt.activation.loaded.iter().flatten()));
        }
        services.events.emit(Event::Finished { label, outcome, detail });
        Finished { task, outcome, _slot }
    }
}
