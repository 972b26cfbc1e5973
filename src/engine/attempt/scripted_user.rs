//! The user of `decay`, who follows the script and has each checkpoint judged before going on.

use std::path::Path;

use super::Execution;
use super::conversation::{ConversationEnd, FinishedTurn, Message, User};
use super::fill::Filler;
use crate::agent::backend::Cause;
use crate::base::events::Event;
use crate::base::transcript::Planted;
use crate::base::{Result, text};
use crate::engine::ask::NoAnswer;
use crate::engine::grade::activation;
use crate::engine::grade::checkpoint::CheckpointJudge;
use crate::engine::plan::{Arm, PlannedTask};
use crate::engine::schedule::{Handle, StopReason};
use crate::results::record::decay::{Checkpoint, Decay, Invoke, UNFINISHED};
use crate::results::record::{Attempt, Detail, Ended, OpenedBy, TurnEvents, TurnFacts, TurnText, shorten};
use crate::results::store::Recorder;
use crate::sys::process::Ending;

const FILLER: &str = include_str!("filler.txt");
const NO_TOOLS: &str =
    "Answer from what you know, here in the chat, in about 500 words. This needs no tools and no files.";
const SAVED_FILL_BYTES: usize = 400;

struct ScriptedUser<'a> {
    arm: &'a Arm,
    plan: &'a PlannedTask,
    judge: CheckpointJudge<'a>,
    recorder: &'a Recorder,
    index: usize,
    label: String,
    /// The skill under test, unless that is a rules file.
    skill: Option<String>,
    /// Whether the agent has to find that skill by itself, on turn 1.
    must_load: bool,
    /// The other skills that the last turn loaded.
    others_loaded: Vec<String>,
    later_turns: std::vec::IntoIter<(OpenedBy, Message)>,
    filler: Option<Filler>,
    /// What opened the turn that is under way.
    opened_by: OpenedBy,
    context_tokens: Option<u64>,
    /// The conversation so far. Its words are in `said` until it is saved.
    attempt: Attempt,
    said: Vec<TurnText>,
}

/// Every turn after the first. `compact` is the message that makes the agent compact its context.
fn later_turns(Decay { script, plan, .. }: &Decay, compact: Option<&str>) -> Vec<(OpenedBy, Message)> {
    let mut fillers = FILLER.split("\n---\n").cycle().map(|filler| format!("{}\n\n{NO_TOOLS}", filler.trim()));
    let (mut follow_ups, mut turns) = (plan.follow_ups.iter().cloned(), Vec::new());
    for turn in 2..=script.turns {
        if script.compact_after == Some(turn - 1) {
            turns.extend(compact.map(|text| (OpenedBy::Compaction, Message { turn: turn - 1, text: text.to_owned() })));
        }
        turns.extend(match script.checkpoints.contains(&turn) {
            true => follow_ups.next().map(|text| (OpenedBy::Checkpoint, Message { turn, text })),
            false => fillers.next().map(|text| (OpenedBy::Filler, Message { turn, text })),
        });
    }
    turns
}

impl Execution<'_> {
    /// Holds a conversation of `decay`, and tells whether there is an attempt to keep. Even one that was cut short is
    /// kept, for the checkpoints that it has reached.
    pub(super) async fn follow_script(&mut self, decay: &Decay, handle: &mut Handle) -> Result<bool> {
        let Self { services, arm, plan, recorder, index, .. } = *self;
        let Some(judge) = &arm.judge else { return Ok(false) };
        let (skill, is_control) = {
            let meta = &recorder.run().meta;
            (meta.under_test.clone(), meta.is_control())
        };
        let (task, installed) = (&plan.loaded.task.prompt.value, skill.as_deref().filter(|_| !is_control));
        let prefix = arm.agent.facts().invoke_prefix.filter(|_| decay.script.invoke == Invoke::Slash);
        let prompt = prefix.zip(installed).map_or(task.clone(), |(prefix, skill)| format!("{prefix}{skill} {task}"));
        let is_planted = |skill| plan.record.history.iter().filter_map(Planted::invocation).any(|it| it.0 == skill);
        let mut user = ScriptedUser {
            arm,
            plan,
            judge: CheckpointJudge { services, judge, skills: &arm.snapshots, decay },
            recorder,
            index,
            label: self.label(),
            must_load: prefix.is_none() && installed.is_some_and(|skill| !is_planted(skill)),
            skill: skill.clone(),
            others_loaded: Vec::new(),
            later_turns: later_turns(decay, arm.agent.facts().compact).into_iter(),
            filler: decay.script.fill.map(|target| Filler::new(target, arm.agent.facts().request_tokens)),
            opened_by: OpenedBy::Checkpoint,
            context_tokens: None,
            attempt: self.attempt.clone(),
            said: Vec::new(),
        };
        user.attempt.end(Ended::Error, Some(UNFINISHED.to_owned()));
        match self.hold(prompt, &mut user, handle).await? {
            ConversationEnd::Over(_) => {}
            ConversationEnd::SetupFailed(Ending::Cancelled) => return Ok(false),
            ConversationEnd::SetupFailed(ending) => user.attempt.end(Ended::Error, Some(format!("setup {ending}"))),
            ConversationEnd::Refused(..) if user.said.is_empty() => return Ok(false),
            ConversationEnd::Refused(reason, spend) => {
                recorder.run().meta.completion.discarded += spend;
                user.stop(&reason);
            }
        }
        let Attempt { workspace, hook_failures, .. } = std::mem::take(&mut self.attempt);
        self.attempt = Attempt { workspace, hook_failures, ..user.attempt_so_far() };
        Ok(true)
    }
}

impl ScriptedUser<'_> {
    fn stop(&mut self, reason: &StopReason) {
        match reason {
            StopReason::OverBudget(why) => self.attempt.end(Ended::BudgetExhausted, Some(why.clone())),
            _ => self.attempt.end(Ended::Error, Some("interrupted".into())),
        }
    }

    /// The judge has seen each turn by now, so a long one can be cut.
    fn attempt_so_far(&mut self) -> Attempt {
        self.said.iter_mut().for_each(TurnText::shorten);
        Attempt { body: Detail { turns: self.said.clone(), ..Detail::default() }.into(), ..self.attempt.clone() }
    }

    /// The next message of `--fill`, if one is due.
    fn fill(&mut self) -> Option<(OpenedBy, Message)> {
        let turn = self.attempt.turns().last()?.turn;
        let is_due = self.judge.decay.script.fill_after() == Some(turn) && self.opened_by != OpenedBy::Compaction;
        let text = self.filler.as_mut().filter(|_| is_due)?.next_message()?;
        Some((OpenedBy::Fill, Message { turn, text }))
    }

    /// Has the last turn judged, and tells whether the conversation goes on.
    async fn checkpoint(&mut self, handle: &mut Handle) -> bool {
        let (Some(facts), Some(said)) = (self.attempt.turns().last(), self.said.last()) else { return false };
        if facts.turn == 1 && self.must_load && !facts.events.is_some_and(|events| events.skill_loaded) {
            let others = &self.others_loaded;
            self.attempt
                .end(Ended::NeverEngaged, (!others.is_empty()).then(|| format!("it loaded {}", text::list(others))));
            return false;
        }
        let (checkpoint, failure) =
            self.judge.judge(handle, &self.plan.record, (self.attempt.number, facts.turn), said).await;
        self.attempt.checkpoints.push(Checkpoint { context_tokens: self.context_tokens, ..checkpoint });
        match failure {
            _ if self.judge.decay.script.stops(&self.attempt) => self.attempt.end(Ended::BaselineFailed, None),
            // With no turn left, `--resume` needs only the verdict.
            _ if self.later_turns.as_slice().is_empty() => return true,
            Some(NoAnswer::Refused(reason)) => self.stop(&reason),
            Some(NoAnswer::Fault(fault)) if fault.stops_the_run() => {
                self.attempt.end(Ended::Error, Some(format!("the judge: {}", fault.detail)))
            }
            _ => {
                handle.check_saved(self.recorder.record(self.index, self.attempt_so_far()));
                return true;
            }
        }
        false
    }
}

impl User for ScriptedUser<'_> {
    async fn hear(
        &mut self,
        FinishedTurn { message: Message { turn, text }, mut reply, tries, .. }: FinishedTurn,
        _: &Path,
    ) {
        let (redactor, attempt) = (&self.judge.services.redactor, &mut self.attempt);
        let mut loaded = activation::observe(&reply.steps, &self.arm.candidates()).loaded;
        let skill_loaded = self.skill.as_ref().is_some_and(|skill| loaded.remove(skill));
        (self.others_loaded, self.context_tokens) = (loaded.into_iter().collect(), reply.context_tokens);
        reply.steps.iter_mut().for_each(|step| step.redact(redactor));
        if let Some(filler) = &mut self.filler {
            filler.hear(text.len() + shorten::size(&reply.steps, &reply.answer), reply.context_tokens);
            // The CLI would only compact again.
            if reply.compacted {
                filler.stop();
            }
        }
        let text = if self.opened_by == OpenedBy::Fill { text::abridge(&text, SAVED_FILL_BYTES).into() } else { text };
        let [prompt, output] = [text, reply.answer].map(|text| redactor.cleaned(text));
        self.said.push(TurnText { prompt, output, transcript: reply.steps });

        let events = Some(TurnEvents { skill_loaded, compacted: reply.compacted, retries: tries.retries });
        let facts =
            TurnFacts { turn, opened_by: self.opened_by, duration_seconds: tries.seconds, spend: tries.spend, events };
        attempt.conversation.get_or_insert_default().turns.push(facts);
        attempt.spend += tries.spend;
        attempt.duration_seconds += tries.seconds;
        attempt.retries += tries.retries;
        attempt.model = attempt.model.take().or(reply.model);
        attempt.denial = attempt.denial.take().or(reply.denial);
        match reply.fault {
            Some(fault)
                if fault.is_the_agents() && !matches!(self.opened_by, OpenedBy::Compaction | OpenedBy::Fill) =>
            {
                for &turn in self.judge.decay.script.checkpoints.iter().filter(|later| **later >= turn) {
                    let (passed, reasoning) = (Some(false), fault.detail.clone());
                    attempt.checkpoints.push(Checkpoint { turn, passed, reasoning, ..Checkpoint::default() });
                }
                attempt.timeout_seconds =
                    matches!(fault.cause, Cause::TimedOut(_)).then(|| self.plan.timeout.as_secs());
                attempt.end(Ended::OverLimit, Some(fault.detail));
            }
            Some(fault) => attempt.end(Ended::Error, Some(fault.detail)),
            None => {}
        }
    }

    async fn speak(&mut self, handle: &mut Handle) -> Option<Message> {
        if self.opened_by == OpenedBy::Checkpoint && !self.checkpoint(handle).await {
            return None;
        }
        let Some((opened_by, message)) = self.fill().or_else(|| self.later_turns.next()) else {
            self.attempt.end(Ended::Completed, None);
            return None;
        };
        self.opened_by = opened_by;
        self.judge.services.events.emit(Event::ReachedTurn { label: self.label.clone(), turn: message.turn });
        Some(message)
    }
}
