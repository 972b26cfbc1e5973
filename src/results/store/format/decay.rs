//! A run of `decay` in its file, where the attempts of the run and of its control are one list of `conversations`.

use std::path::PathBuf;

use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};

use crate::base::spend::Spend;
use crate::results::analysis::conversations::{Conversation, Side};
use crate::results::record::decay::{self, Checkpoint, Decay, DecayPlan, DecayScript, UNFINISHED};
use crate::results::record::{
    ArmKind, Attempt, Completion, Detail, Ended, Fingerprint, HookFailure, Meta, OpenedBy, Run, TaskRecord, TurnEvents,
    TurnFacts, TurnLog, TurnText,
};

#[derive(Serialize, Deserialize)]
pub struct SavedDecay {
    #[serde(flatten)]
    script: DecayScript,
    plan: DecayPlan,
    planner_spend: Spend,
    #[serde(default)]
    prompts: Vec<String>,
    #[serde(default)]
    control: bool,
    /// If the prompts come from a spec, this has the task of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<SpecTask>,
    /// The prompts whose files gave the control the skill anyway.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    handed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SpecTask {
    name: String,
    setup_digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedConversation {
    prompt: String,
    /// The index of its prompt. Format 1 tells that only by the conversation's place in the list.
    task: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_name: Option<String>,
    arm: Side,
    repeat: u32,
    status: Ended,
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    denial: Option<String>,
    model: Option<String>,
    workspace: Option<PathBuf>,
    probes: Vec<Checkpoint>,
    turns: Vec<SavedTurn>,
    id: Option<String>,
    fingerprint: Option<Fingerprint>,
    reused_from: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    hook_failures: Vec<HookFailure>,
}

#[derive(Serialize, Deserialize)]
struct SavedTurn {
    turn: u32,
    kind: OpenedBy,
    duration_seconds: f64,
    #[serde(flatten)]
    events: TurnEvents,
    #[serde(flatten)]
    spend: Spend,
    #[serde(flatten)]
    text: TurnText,
}

impl SavedDecay {
    pub fn of(run: &Run) -> Option<Self> {
        let Decay { script, plan, planner_spend, is_from_spec, .. } = run.decay.clone()?;
        let task =
            |task: &TaskRecord| SpecTask { name: task.task_name.clone(), setup_digest: task.setup_digest.clone() };
        let handed = run.control.iter().flat_map(|it| &it.tasks).filter(|task| !task.handed_skills.is_empty());
        Some(Self {
            script,
            plan,
            planner_spend,
            prompts: run.tasks.iter().filter_map(|task| task.prompt.clone()).collect(),
            control: run.control.is_some(),
            tasks: run.tasks.iter().filter(|_| is_from_spec).map(task).collect(),
            handed: handed.filter_map(|task| task.prompt.clone()).collect(),
        })
    }

    /// Gives `run` its tasks, its control and their attempts.
    pub fn add_to(mut self, run: &mut Run, conversations: Vec<SavedConversation>) -> Result<(), &'static str> {
        // The earliest files have these only in their conversations.
        if self.prompts.is_empty() {
            let first_round = conversations.iter().filter(|it| it.repeat == 1 && it.arm == Side::Skill);
            self.prompts = first_round.map(|conversation| conversation.prompt.clone()).collect();
            self.control = conversations.iter().any(|conversation| conversation.arm == Side::Control);
        }
        let Self { script, plan, planner_spend, prompts, control, tasks, handed } = self;
        run.decay = Some(Decay { script, plan, planner_spend, is_from_spec: !tasks.is_empty(), over_budget: None });
        let task = |(index, (name, prompt)): (usize, (String, String))| TaskRecord {
            task_id: format!("task-{:03}", index + 1),
            task_name: tasks.get(index).map_or(name, |task| task.name.clone()),
            setup_digest: tasks.get(index).and_then(|task| task.setup_digest.clone()),
            prompt: Some(prompt),
            has_checkpoints: true,
            ..TaskRecord::default()
        };
        run.tasks = decay::task_names(&prompts).into_iter().zip(prompts).enumerate().map(task).collect();
        if control {
            let meta = Meta { arm: ArmKind::Control, completion: Completion::default(), ..run.meta.clone() };
            let mut control = Run { meta, tasks: run.tasks.clone(), decay: run.decay.clone(), ..Run::default() };
            for task in control.tasks.iter_mut().filter(|task| handed.iter().any(|it| task.prompt.as_ref() == Some(it)))
            {
                task.handed_skills.extend(run.meta.under_test.clone());
            }
            run.control = Some(Box::new(control));
        }
        let places = places(run);
        conversations.into_iter().enumerate().try_for_each(|(place, it)| it.add_to(run, places.get(place).copied()))
    }
}

/// The index of the task at each place in the list of conversations.
pub fn places(run: &Run) -> Vec<usize> {
    Conversation::all(run).iter().map(|conversation| conversation.index).collect()
}

impl SavedConversation {
    /// `task_by_place` is the index of its task according to [`places`].
    pub fn add_to(self, run: &mut Run, task_by_place: Option<usize>) -> Result<(), &'static str> {
        let is_over_budget = self.status == Ended::BudgetExhausted;
        if self.turns.is_empty() && (is_over_budget || self.error.as_deref() == Some(UNFINISHED)) {
            // It never started, so there is no attempt.
            run.decay.iter_mut().filter(|_| is_over_budget).for_each(|it| it.over_budget.clone_from(&self.error));
            return Ok(());
        }
        let task = self.task.or(task_by_place).filter(|task| *task < run.tasks.len());
        let task = task.filter(|_| self.arm == Side::Skill || run.control.is_some());
        let split = |SavedTurn { turn, kind: opened_by, duration_seconds, events, spend, text }| {
            (TurnFacts { turn, opened_by, duration_seconds, spend, events: Some(events) }, text)
        };
        let (turns, texts): (Vec<_>, _) = self.turns.into_iter().map(split).unzip();
        let mut attempt = Attempt {
            number: self.repeat,
            id: self.id,
            fingerprint: self.fingerprint,
            reused_from: self.reused_from,
            timeout_seconds: self.timeout_seconds,
            denial: self.denial,
            hook_failures: self.hook_failures,
            checkpoints: self.probes,
            model: self.model,
            duration_seconds: turns.iter().map(|turn| turn.duration_seconds).sum(),
            spend: turns.iter().map(|turn| turn.spend).sum(),
            retries: turns.iter().flat_map(|turn| turn.events).fold(0, |sum, it| it.retries.saturating_add(sum)),
            workspace: self.workspace,
            conversation: Some(Box::new(TurnLog { turns, ..TurnLog::default() })),
            body: Detail { turns: texts, ..Detail::default() }.into(),
            ..Attempt::default()
        };
        attempt.end(self.status, self.error);
        run.record_on(self.arm == Side::Control, task.ok_or("a conversation has no task")?, attempt);
        Ok(())
    }
}

/// A conversation, and whether its task comes from a spec. Its words are fetched only as it is written.
pub struct ListedConversation<'a>(pub Conversation<'a>, pub bool);

impl Serialize for ListedConversation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(conversation, is_from_spec), attempt) = (self, Attempt::clone(&self.0.attempt));
        let detail = attempt.body.get().map_err(S::Error::custom)?;
        let join = |(&TurnFacts { turn, opened_by: kind, duration_seconds, spend, events }, text): (_, &TurnText)| {
            SavedTurn { turn, kind, duration_seconds, events: events.unwrap_or_default(), spend, text: text.clone() }
        };
        let saved = SavedConversation {
            prompt: conversation.prompt().to_owned(),
            task: Some(conversation.index),
            task_name: is_from_spec.then(|| conversation.task.task_name.clone()),
            arm: conversation.side,
            repeat: attempt.number,
            status: attempt.ended(),
            turns: attempt.turns().iter().zip(&detail.turns).map(join).collect(),
            error: attempt.cause,
            timeout_seconds: attempt.timeout_seconds,
            denial: attempt.denial,
            model: attempt.model,
            workspace: attempt.workspace,
            probes: attempt.checkpoints,
            id: attempt.id,
            fingerprint: attempt.fingerprint,
            reused_from: attempt.reused_from,
            hook_failures: attempt.hook_failures,
        };
        saved.serialize(serializer)
    }
}
