//! The user of `decay`, who follows the script and has each probe judged before going on.

use std::path::Path;

use super::grading::Grader;
use super::{Job, script};
use crate::base::events::Event;
use crate::base::text;
use crate::base::transcript::Planted;
use crate::engine::ask::NoAnswer;
use crate::engine::attempt::{HeldTurn, Message, User};
use crate::engine::grade::activation;
use crate::engine::plan::{Arm, Experiment};
use crate::engine::schedule::{Halt, Handle};
use crate::results::record::Attempt;
use crate::results::record::decay::{self, Conversation, Exchange, Invoke, Probe, Status, TurnKind};
use crate::results::store::Recorder;

pub struct ScriptedUser<'a> {
    arm: &'a Arm,
    grader: Grader<'a>,
    recorder: &'a Recorder,
    index: usize,
    /// The skill under test, unless that is a rules file.
    skill: Option<String>,
    /// Whether the agent has to find that skill by itself, on turn 1.
    must_load: bool,
    /// The other skills that the last turn loaded.
    others_loaded: Vec<String>,
    script: std::vec::IntoIter<(u32, TurnKind, String)>,
    /// Of the turn that is under way.
    kind: TurnKind,
    /// What the progress display calls that turn.
    running: Option<String>,
    context_tokens: Option<u64>,
    /// Its turns are in `exchanges`.
    record: Conversation,
    exchanges: Vec<Exchange>,
}

impl<'a> ScriptedUser<'a> {
    /// Gives the user, and its first prompt.
    pub fn new(experiment: &'a Experiment, job: Job, grader: Grader<'a>, recorder: &'a Recorder) -> (Self, String) {
        let (arm, skill) = (&experiment.arms[job.slot.arm], recorder.run().meta.under_test.clone());
        let plan = &arm.tasks[job.slot.task];
        let (task, is_treated) = (&plan.loaded.task.prompt.value, job.position.arm == decay::Arm::Skill);
        let is_invoked = is_treated && grader.decay.invoke == Invoke::Slash;
        let mut planted = plan.record.history.iter().filter_map(Planted::invocation);
        let is_planted = planted.any(|(name, _)| Some(name) == skill.as_deref());
        let prompt = match arm.agent.facts().invoke_prefix.zip(skill.as_ref()) {
            Some((prefix, skill)) if is_invoked => format!("{prefix}{skill} {task}"),
            _ => task.clone(),
        };
        let id = Some(uuid::Uuid::new_v4().simple().to_string());
        let mut user = Self {
            script: script::later_turns(grader.decay, arm.agent.facts().compact).into_iter(),
            record: Conversation { id, ..script::unheld(grader.decay, job.position) },
            arm,
            grader,
            recorder,
            index: job.index,
            must_load: is_treated && skill.is_some() && !is_invoked && !is_planted,
            skill,
            others_loaded: Vec::new(),
            kind: TurnKind::Probe,
            running: None,
            context_tokens: None,
            exchanges: Vec::new(),
        };
        user.show_start(1);
        (user, prompt)
    }

    pub fn end(&mut self, status: Status, error: Option<String>) {
        (self.record.status, self.record.error) = (status, error);
    }

    pub fn halt(&mut self, halt: &Halt) {
        match halt {
            Halt::OverBudget(why) => self.end(Status::BudgetExhausted, Some(why.clone())),
            _ => self.end(Status::Error, Some("interrupted".into())),
        }
    }

    /// Records the conversation, which is over, with what its `attempt` knows.
    pub fn finish(&mut self, attempt: &Attempt, handle: &Handle) {
        self.show_end(None);
        self.record.workspace.clone_from(&attempt.workspace);
        self.record.hook_failures.clone_from(&attempt.hook_failures);
        self.save(handle);
    }

    /// The judge has seen each turn by now, so a long one can be cut.
    fn save(&mut self, handle: &Handle) {
        self.exchanges.iter_mut().for_each(Exchange::shorten);
        let record = Conversation { turns: self.exchanges.clone().into(), ..self.record.clone() };
        handle.check_saved(self.recorder.record_conversation(self.index, record));
    }

    fn show_start(&mut self, turn: u32) {
        let label = self.arm.label(&format!("{}, turn {turn}", self.record.name()));
        self.grader.services.events.emit(Event::Started { label: self.running.insert(label).clone() });
    }

    fn show_end(&mut self, probe: Option<&Probe>) {
        if let Some(label) = self.running.take() {
            let outcome = probe.map(Probe::outcome);
            self.grader.services.events.emit(Event::Finished { label, outcome, detail: String::new() });
        }
    }

    /// Has the last turn judged, and tells whether the conversation goes on.
    async fn probe(&mut self, handle: &mut Handle) -> bool {
        let Some(exchange) = self.exchanges.last() else { return false };
        if exchange.turn == 1 && self.must_load && !exchange.skill_loaded {
            let others =
                (!self.others_loaded.is_empty()).then(|| format!("it loaded {}", text::list(&self.others_loaded)));
            self.end(Status::NeverEngaged, others);
            return false;
        }
        let (probe, trouble) = self.grader.judge(handle, &self.record, exchange).await;
        self.show_end(Some(&probe));
        self.record.probes.push(Probe { context_tokens: self.context_tokens, ..probe });
        match trouble {
            _ if self.grader.decay.stops(&self.record) => self.end(Status::BaselineFailed, None),
            // With no turn left, `--resume` needs only the verdict.
            _ if self.script.as_slice().is_empty() => return true,
            Some(NoAnswer::Refused(halt)) => self.halt(&halt),
            Some(NoAnswer::Fault(fault)) if fault.stops_the_run() => {
                self.end(Status::Error, Some(format!("the judge: {}", fault.detail)))
            }
            _ => {
                self.save(handle);
                return true;
            }
        }
        false
    }
}

impl User for ScriptedUser<'_> {
    async fn hear(&mut self, HeldTurn { message, mut reply, tries, .. }: HeldTurn, _workdir: &Path) {
        let redactor = &self.grader.services.redactor;
        let mut loaded = activation::observe(&reply.steps, &self.arm.candidates()).loaded;
        for step in &mut reply.steps {
            step.redact(redactor);
        }
        self.exchanges.push(Exchange {
            turn: message.turn,
            kind: self.kind,
            prompt: redactor.cleaned(message.text),
            output: redactor.cleaned(reply.answer),
            skill_loaded: self.skill.as_ref().is_some_and(|skill| loaded.remove(skill)),
            compacted: reply.compacted,
            duration_seconds: tries.seconds,
            retries: tries.retries,
            spend: tries.spend,
            transcript: reply.steps,
        });
        self.others_loaded = loaded.into_iter().collect();
        self.context_tokens = reply.context_tokens;
        self.record.model = self.record.model.take().or(reply.model);
        match reply.fault {
            Some(fault) if fault.is_the_agents() && self.kind != TurnKind::Compaction => {
                for &turn in self.grader.decay.probe_turns.iter().filter(|turn| **turn >= message.turn) {
                    let (passed, reasoning) = (Some(false), fault.detail.clone());
                    self.record.probes.push(Probe { turn, passed, reasoning, ..Probe::default() });
                }
                self.end(Status::OverLimit, Some(fault.detail));
            }
            Some(fault) => self.end(Status::Error, Some(fault.detail)),
            None => {}
        }
    }

    async fn speak(&mut self, handle: &mut Handle) -> Option<Message> {
        if self.kind == TurnKind::Probe && !self.probe(handle).await {
            return None;
        }
        self.show_end(None);
        let Some((turn, kind, text)) = self.script.next() else {
            self.end(Status::Completed, None);
            return None;
        };
        self.kind = kind;
        if kind != TurnKind::Compaction {
            self.show_start(turn);
        }
        Some(Message { turn, text })
    }
}
