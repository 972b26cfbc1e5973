//! Attempts as trajectories in ATIF, Harbor's format for what one agent did in one run.
//!
//! The format refuses a key that it does not know, so all that is caliper's own goes under `extra`.

mod steps;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::spend::Spend;
use crate::base::{Blamed, Result};
use crate::results::analysis::conversations::Conversation;
use crate::results::record::{Attempt, Meta, Run, TaskRecord};
use steps::Steps;

/// Version 1.8 adds only audio, and older readers know this one.
const VERSION: &str = "ATIF-v1.7";
/// The most bytes in each part of a folder's name. Four such parts fit any file system.
const LONGEST_PART: usize = 60;

/// Gives `write` each trajectory of `runs`, with a path for it that no other has. The paths are those of
/// Harbor's own jobs and trials.
pub fn each(runs: &[Run], mut write: impl FnMut(&Path, &Value) -> Result<()>) -> Result<()> {
    let mut taken = HashSet::new();
    for run in runs {
        let meta = &run.meta;
        let parts =
            [&meta.series(), &meta.requested_engine(), &meta.arm_label(), meta.id.as_deref().unwrap_or_default()];
        let job = new_folder(Path::new(""), &parts, &mut taken);
        let mut write = |parts: &[&str], record: Record| {
            let folder = new_folder(&job, parts, &mut taken);
            write(&folder.join("agent/trajectory.json"), &record.into_trajectory(meta, &folder))
        };
        for task in run.tasks.iter().filter(|task| !task.has_checkpoints) {
            for attempt in &task.attempts {
                write(&[&task.task_id, &task.task_name, &attempt.number.to_string()], of_attempt(task, attempt)?)?;
            }
        }
        let is_from_spec = run.decay.as_ref().is_some_and(|decay| decay.is_from_spec);
        for conversation in &Conversation::all(run) {
            let name = is_from_spec.then_some(&*conversation.task.task_name);
            let (side, number) = (conversation.side.to_string(), conversation.attempt.number.to_string());
            write(&[name.unwrap_or(conversation.prompt()), &side, &number], of_conversation(conversation, name)?)?;
        }
    }
    Ok(())
}

/// A folder in `parent` that is named after `parts`, which may be any text, and is not yet `taken`.
fn new_folder(parent: &Path, parts: &[&str], taken: &mut HashSet<PathBuf>) -> PathBuf {
    let mut safe_parts = Vec::new();
    for part in parts {
        // Some file systems take two names that differ in case for one.
        let lower = part.to_lowercase();
        let words: Vec<_> = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let safe = words.join("-");
        if !safe.is_empty() {
            safe_parts.push(safe[..safe.floor_char_boundary(LONGEST_PART)].to_owned());
        }
    }
    let name = safe_parts.join("_");
    let (mut folder, mut copies) = (parent.join(&name), 1);
    while !taken.insert(folder.clone()) {
        copies += 1;
        folder = parent.join(format!("{name}.{copies}"));
    }
    folder
}

/// An attempt, or a conversation of `decay`.
struct Record<'a> {
    id: Option<&'a str>,
    model: Option<&'a str>,
    steps: Steps,
    /// What the agent spent in each turn.
    spends: Vec<Spend>,
    /// caliper's verdicts, which go under `extra` since the format has no score.
    verdicts: Value,
}

fn of_attempt<'a>(task: &TaskRecord, attempt: &'a Attempt) -> Result<Record<'a>> {
    let detail = attempt.body.get().cannot("read a transcript")?;
    let turns = attempt.turns();
    let mut steps = Steps::after(&task.history);
    match &task.prompt {
        Some(prompt) => steps.user(prompt),
        None => steps.note("The run does not record the prompt."),
    }
    if detail.transcript.is_none() {
        steps.note("The run has no transcript of this attempt.");
    }
    steps.add(detail.steps(), &detail.output);
    steps.describe_turns(turns.iter().map(|turn| json!(turn)));
    let verdicts = json!({
        "task_id": task.task_id,
        "task": task.task_name,
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "success": task.success_of(attempt),
        "cause": attempt.cause,
        "activated": attempt.activation.loaded,
        "activation_expected": task.activation_expected,
        "activation_passed": attempt.activation.passed,
        "checks": some(&attempt.check_results),
        "assert_passed": attempt.assert.passed,
        "assert_evidence": attempt.assert.evidence,
        "expect": some(&task.expect_items),
        "judge_passed": attempt.judge.passed,
        "judge_reasoning": attempt.judge.reasoning,
        "judge_items": some(&attempt.judge.items),
        "cheat_evidence": some(&attempt.cheat_evidence),
        "label": attempt.label,
        "probe_cut": attempt.probe_cut.then_some(true),
        "ended": attempt.conversation.as_ref().map(|log| log.ended),
        "reused_from": attempt.reused_from,
    });
    let spends = if turns.is_empty() { vec![attempt.spend] } else { turns.iter().map(|turn| turn.spend).collect() };
    Ok(Record { id: attempt.id.as_deref(), model: attempt.model.as_deref(), steps, spends, verdicts })
}

/// The record of a conversation of `decay`. `task_name` is given if the task comes from a spec.
fn of_conversation<'a>(conversation: &'a Conversation, task_name: Option<&str>) -> Result<Record<'a>> {
    let (attempt, mut steps) = (&*conversation.attempt, Steps::default());
    if attempt.turns().is_empty() {
        steps.user(conversation.prompt());
        steps.note("The conversation never started.");
    }
    if task_name.is_some() {
        steps.note("A run of decay does not record a task's planted history.");
    }
    for said in &attempt.body.get().cannot("read a transcript")?.turns {
        steps.user(&said.prompt);
        steps.add(&said.transcript, &said.output);
    }
    steps.describe_turns(attempt.turns().iter().map(|turn| {
        json!({
            "turn": turn.turn,
            "kind": turn.opened_by,
            "skill_loaded": turn.events.map(|events| events.skill_loaded),
            "compacted": turn.events.and_then(|events| events.compacted.then_some(true)),
            "duration_seconds": turn.duration_seconds,
            "usage": turn.spend.usage,
            "cost_usd": turn.spend.cost_usd,
        })
    }));
    let checkpoints = attempt.counted_checkpoints().map(
        |it| json!({ "turn": it.turn, "passed": it.passed, "escape_hatch": it.escape_hatch, "reasoning": it.reasoning }),
    );
    let verdicts = json!({
        "task": task_name,
        "attempt": attempt.number,
        "decay_arm": conversation.side,
        "status": attempt.ended(),
        "cause": attempt.cause,
        "probes": checkpoints.collect::<Vec<_>>(),
        "reused_from": attempt.reused_from,
    });
    let spends = attempt.turns().iter().map(|turn| turn.spend).collect();
    Ok(Record { id: attempt.id.as_deref(), model: attempt.model.as_deref(), steps, spends, verdicts })
}

impl Record<'_> {
    fn into_trajectory(self, meta: &Meta, folder: &Path) -> Value {
        let (steps, notes) = self.steps.finish();
        // A script's words are never shown under a real model's name.
        let model = if meta.rehearsal { Some("scripted") } else { self.model.or(meta.agent.model.as_deref()) };
        let version = meta.agent.cli_version.as_deref().unwrap_or("unknown");
        let mut caliper = self.verdicts;
        caliper["run"] = json!({
            "spec": meta.spec,
            "id": meta.id,
            "arm": meta.arm_label(),
            "rehearsal": meta.rehearsal,
            "caliper_version": meta.caliper_version,
        });
        let name = folder.to_string_lossy();
        let mut trajectory = known(json!({
            "schema_version": VERSION,
            "session_id": self.id.unwrap_or(&name),
            "trajectory_id": name,
            "agent": { "name": meta.agent.backend, "version": version, "model_name": model },
            "notes": notes,
            "final_metrics": totals(&self.spends, steps.len()),
            "extra": { "caliper": caliper },
        }));
        // A null in a tool's arguments is the agent's own, and stays.
        trajectory["steps"] = steps.into();
        trajectory
    }
}

/// The trajectory's final metrics. A total is left out unless every turn reported its part.
fn totals(spends: &[Spend], steps: usize) -> Value {
    let whole: Spend = spends.iter().copied().sum();
    let tokens = whole.usage.filter(|_| spends.iter().all(|spend| spend.usage.is_some())).unwrap_or_default();
    json!({
        "total_prompt_tokens": tokens.input_tokens.and(tokens.prompt()),
        "total_completion_tokens": tokens.output_tokens,
        "total_cached_tokens": tokens.cache_read_tokens,
        "total_cost_usd": whole.cost_usd.filter(|_| spends.iter().all(|spend| spend.cost_usd.is_some())),
        "total_steps": steps,
    })
}

fn some<T>(items: &[T]) -> Option<&[T]> {
    (!items.is_empty()).then_some(items)
}

/// `value` without the fields that are null, at any depth.
fn known(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, field)| !field.is_null()).map(|(key, field)| (key, known(field))).collect()
        }
        Value::Array(items) => items.into_iter().map(known).collect(),
        other => other,
    }
}
