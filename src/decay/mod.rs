//! `caliper decay`: whether a skill still steers once the context has filled.

mod conversation;
mod grading;
pub mod script;
mod subject;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, Graded, Installation, Services, visibility};
use crate::backend::Engine;
use crate::error::{Error, Result};
use crate::events::Event;
use crate::plan::describe_engines;
use crate::record::decay::{Arm, Conversation, Decay, Invoke, Plan, Status};
use crate::record::{Condition, Meta, Run, Snapshot};
use crate::schedule::{self, Budget, Call, Ceiling, Dispatcher, Halt, Handle, Kind, Lane, Pending, Queue, Slot};
use crate::spend::Spend;
use crate::store::{Recorder, Store};
use crate::sys::bundle::Bundle;
use crate::sys::process;
use conversation::LiveConversation;
use grading::Grader;
pub use subject::Subject;

/// Each conversation is a process, and some CLIs take half a gigabyte.
const MOST_AT_ONCE: u32 = 8;

pub struct Options {
    pub prompts: Vec<String>,
    pub included: Bundle,
    /// Its plan holds what the user gave: a rubric, follow-ups, both or neither.
    pub decay: Decay,
    pub k: u32,
    pub control: bool,
    pub sequential: bool,
    pub engine: Engine,
    /// One or more. The first is also the planner.
    pub judges: Vec<Engine>,
    pub timeout: Duration,
    pub ceiling: Ceiling,
    pub sandbox: bool,
}

/// A decay run that is ready to start.
pub struct DecayTest {
    pub services: Services,
    agent: Agent,
    judges: Vec<Agent>,
    subject: Subject,
    snapshot: Arc<Snapshot>,
    installation: Installation,
    included: Bundle,
    decay: Decay,
    prompts: Vec<String>,
    timeout: Duration,
    at_once: u32,
}

fn refuse_unsupported(subject: &Subject, options: &Options) -> Result<()> {
    let (facts, decay) = (options.engine.backend.facts(), &options.decay);
    let (given, needed) = (decay.plan.follow_ups.len(), decay.probe_turns.len() - 1);
    if given != needed && (given > 0 || !decay.plan.rubric.is_empty()) {
        return Err(Error::input(format!(
            "turn 1 is followed by {}, but the test has {}",
            crate::text::count(needed, "probe"),
            crate::text::count(given, "follow-up")
        ))
        .hint("give one --follow-up for each, or change --probes"));
    }
    if decay.compact_after.is_some_and(|turn| turn >= decay.turns) {
        return Err(Error::input("--compact-after must name a turn before the last"));
    }
    if decay.invoke == Invoke::Slash && subject.skill().is_none() {
        return Err(Error::input("--invoke slash needs a skill; a rules file is always loaded"));
    }
    let lacking = match (decay.invoke, facts.invoke_prefix, decay.compact_after, facts.compact) {
        (Invoke::Slash, None, ..) => "has no syntax for invoking a skill in a prompt, which --invoke slash needs",
        (.., Some(_), None) => "cannot be made to compact its context, which --compact-after needs",
        _ => return Ok(()),
    };
    Err(Error::environment(format!("{} {lacking}", facts.name))
        .hint("docs/backends.md lists what each backend supports"))
}

impl DecayTest {
    /// Gives the test, its budget, and its run with every conversation still to be held.
    pub async fn prepare(
        subject: Subject,
        options: Options,
        services: Services,
        store: &Store,
    ) -> Result<(Self, Budget, Run)> {
        refuse_unsupported(&subject, &options)?;
        let Options { prompts, included, decay, k, timeout, .. } = options;
        let with_model = |engine: Engine| Engine {
            model: engine.model.or(engine.backend.facts().decay_model.map(str::to_owned)),
            ..engine
        };
        let judges: Vec<_> = options.judges.into_iter().map(with_model).collect();
        let crate::agent::Team { agent, judges, .. } =
            services.find_team(&with_model(options.engine), &judges, None, Some(timeout)).await?;
        let callees: Vec<_> =
            [&agent].into_iter().chain(&judges).map(|agent| agent.call(Kind::Turn(1)).callee).collect();
        let budget = Budget::new(options.ceiling, callees.iter().map(|callee| &**callee), &services.events)?;
        let mut installation =
            Installation { skills: subject.skill().into_iter().cloned().collect(), ..Installation::default() };
        installation.skills.iter().for_each(|skill| skill.learn_secrets(&services.redactor));
        if options.sandbox {
            let hidden = vec![subject.folder().to_owned(), store.root.clone()];
            installation.sandbox = Some(services.sandbox(&agent, &installation, hidden).await?);
        }
        visibility::check(&services, &agent, &installation).await?;

        let arms = if options.control { &[Arm::Skill, Arm::Control][..] } else { &[Arm::Skill] };
        let mut conversations = Vec::new();
        for (repeat, prompt) in (1..=k).flat_map(|repeat| prompts.iter().map(move |prompt| (repeat, prompt))) {
            let error = Some("the run ended before this conversation did".to_owned());
            conversations.extend(arms.iter().map(|&arm| Conversation {
                prompt: prompt.clone(),
                arm,
                repeat,
                error: error.clone(),
                ..Conversation::default()
            }));
        }
        let meta = Meta {
            spec: format!("{}.decay", subject.name()),
            k,
            judge_prompt_version: Some(grading::prompt_version()),
            timeout_seconds: Some(timeout.as_secs()),
            sandbox: options.sandbox,
            conditions: [(Condition::Included, included.digest())].into(),
            ..describe_engines(&services, &agent, &judges)
        };
        let snapshot = Arc::new(subject.snapshot(&services.redactor));
        let run = Run {
            meta,
            skills: vec![Arc::clone(&snapshot)],
            decay: Some(decay.clone()),
            conversations,
            ..Run::default()
        };
        let wanted = if options.sequential { 1 } else { MOST_AT_ONCE.min(run.conversations.len() as u32) };
        // A conversation keeps each turn's process, for the jobs that it left, and a judge runs beside them.
        let at_once = process::room_for(wanted, decay.turns + 2, 0, &services.events)?;
        Ok((
            Self {
                services,
                agent,
                judges,
                subject,
                snapshot,
                installation,
                included,
                decay,
                prompts,
                timeout,
                at_once,
            },
            budget,
            run,
        ))
    }

    fn grader(&self) -> Grader<'_> {
        Grader {
            services: &self.services,
            judges: &self.judges,
            subject: &self.subject,
            snapshot: &self.snapshot,
            time_limit: self.timeout,
        }
    }

    /// Has the planner write what the user did not give, and records the plan in `run`.
    pub async fn plan(&mut self, budget: &mut Budget, run: &mut Run) -> Result<&Plan> {
        if self.decay.plan.rubric.is_empty() {
            self.services.events.note("asking the planner for a rubric");
            let wanted = self.decay.probe_turns.len() - 1 - self.decay.plan.follow_ups.len();
            let (plan, spend) = self.ask_planner(budget, wanted).await?;
            self.decay.planner_spend = spend;
            self.decay.plan.rubric = plan.rubric;
            self.decay.plan.follow_ups.extend(plan.follow_ups);
        }
        let name = self.subject.name();
        if self.subject.skill().is_some()
            && self.decay.plan.follow_ups.iter().any(|follow_up| crate::text::has_word(follow_up, &name))
        {
            self.services.events.warn(format!(
                "a follow-up names `{name}`, which reminds the agent of it; reword that in the plan, and pass --plan"
            ));
        }
        run.decay = Some(self.decay.clone());
        Ok(&self.decay.plan)
    }

    async fn ask_planner(&self, budget: &mut Budget, follow_ups: usize) -> Result<(Plan, Spend)> {
        let Services { stop, events, .. } = &self.services;
        let dispatcher = Dispatcher::new(Queue::new(vec![lane(0, self.judges[0].call(Kind::Plan))]), budget, 1);
        let graded = Cell::new(None);
        let ask = async |mut handle: Handle| {
            graded.set(Some(self.grader().plan(&mut handle, &self.prompts, follow_ups).await));
            Ok(None)
        };
        let halt = schedule::drive(dispatcher, stop, events, |_, handle| ask(handle)).await.into_values().next();
        match (graded.take(), halt) {
            (Some(Graded { answer: Ok(plan), spend, .. }), _) => Ok((plan, spend)),
            (_, Some(Halt::Failed(error))) => Err(error),
            (Some(Graded { answer: Err(why), .. }), None) => {
                Err(Error::environment(format!("the planner gave no plan: {}", why.reason()))
                    .hint("run again, or write one and pass --plan"))
            }
            _ => Err(Error::environment("interrupted")),
        }
    }

    /// Holds every conversation, and tells why if it could not.
    pub async fn run(&self, budget: &mut Budget, recorder: &Recorder, abandon: &CancellationToken) -> Option<Halt> {
        let Services { stop, events, .. } = &self.services;
        let conversations = recorder.run().conversations.len();
        events.emit(Event::Planned { total: conversations as u64 * u64::from(self.decay.turns), what: "turns" });
        let mut rest: Vec<_> = (2..=self.decay.turns).map(|turn| self.agent.call(Kind::Turn(turn))).collect();
        for _ in &self.decay.probe_turns {
            rest.extend(self.judges.iter().map(|judge| judge.call(Kind::Checkpoint)));
        }
        let lane = |index| Lane { rest: rest.clone(), ..lane(index, self.agent.call(Kind::Turn(1))) };
        let lanes = (0..conversations).map(lane).collect();
        let dispatcher = Dispatcher::new(Queue::new(lanes), budget, self.at_once);
        let hold = async |slot: Slot, handle: Handle| {
            let held = abandon.run_until_cancelled(LiveConversation::hold(self, recorder, handle, slot.task)).await;
            held.transpose().map(|_| None)
        };
        let halt = schedule::drive(dispatcher, stop, events, &hold).await.into_values().next();
        if let Some(Halt::OverBudget(why)) = &halt {
            let mut run = recorder.run();
            for conversation in run.conversations.iter_mut().filter(|conversation| conversation.turns.is_empty()) {
                (conversation.status, conversation.error) = (Status::BudgetExhausted, Some(why.clone()));
            }
        }
        halt
    }
}

/// A job that is done once: a conversation, or the plan.
fn lane(task: usize, first_call: Call) -> Lane {
    Lane {
        task,
        pending: [Pending { attempt: 1, is_replacement: false, first_call: Some(first_call) }].into(),
        ..Lane::default()
    }
}
