//! How the conditions of two runs differ. `compare` warns of these; `--resume` and `merge` refuse them.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::outcome::Outcome;
use crate::base::text;
use crate::input::plugin;
use crate::results::analysis::warnings::Warning;
use crate::results::record::{Condition, FileDigests, Meta, Run, Snapshot, TaskRecord, engine_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Spec,
    K,
    SkillSet,
    SkillText,
    Servers,
    Customizations,
    Judge,
    /// Another release of caliper has other words for the judge.
    JudgePrompt,
    TaskSet,
    /// The engine that was asked for, or its CLI's version.
    Engine,
    Shard,
    Timeout,
    /// The same request was answered by another model.
    Resolved,
    /// It may or may not affect an attempt, so it is warned of and never refused.
    Doubtful,
    Other,
}

#[derive(Debug)]
pub struct Difference {
    pub aspect: Aspect,
    pub message: String,
}

impl Difference {
    pub fn warning(&self) -> Warning {
        let remedy = "Unless that is what you mean to compare, make both runs alike.";
        Warning { text: self.message.clone(), remedy }
    }
}

/// The differences that have been found between two runs so far.
struct Found<'a> {
    runs: [&'a Run; 2],
    differences: Vec<Difference>,
}

impl Found<'_> {
    fn add(&mut self, aspect: Aspect, message: String) {
        self.differences.push(Difference { aspect, message });
    }

    /// Tells whether the runs differ in `value`. A run that did not record it cannot differ.
    fn check<T: ToString>(&mut self, aspect: Aspect, what: &str, value: impl Fn(&Meta) -> Option<T>) -> bool {
        self.compare(aspect, what, self.runs.map(|run| Some(value(&run.meta)?.to_string())))
    }

    fn compare(&mut self, aspect: Aspect, what: &str, [a, b]: [Option<String>; 2]) -> bool {
        let Some((a, b)) = a.zip(b).filter(|(a, b)| a != b) else { return false };
        self.add(aspect, format!("{what} changed: {a} → {b}"));
        true
    }
}

fn sorted<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    text::list(names.into_iter().collect::<BTreeSet<_>>())
}

pub fn between(a: &Run, b: &Run) -> Vec<Difference> {
    let mut found = Found { runs: [a, b], differences: Vec::new() };
    let switch = |on: bool| Some(if on { "on" } else { "off" });
    found.check(Aspect::Spec, "the spec's name", |meta| Some(meta.spec.clone()));
    found.check(Aspect::K, "k", |meta| Some(meta.scope.k));
    let skills = [a, b].map(|run| Some(sorted(run.installed().map(|skill| &skill.name))));
    if !found.compare(Aspect::SkillSet, "the set of skills", skills) {
        found.check(Aspect::SkillSet, "--ablate", |meta| Some(sorted(&meta.ablated)));
    }
    let servers =
        found.check(Aspect::Servers, "the set of MCP servers", |meta| meta.setup.mcp_servers.as_ref().map(sorted));
    let loaded = |meta: &Meta| meta.setup.loaded_user_customizations.as_ref().map(sorted);
    let customizations = found
        .check(Aspect::Customizations, "user_customizations", |meta| switch(meta.setup.user_customizations))
        || found.check(Aspect::Customizations, "the user customizations", loaded);
    for (before, after) in changed_skills(a, b) {
        let files = text::excerpt(&text::list(before.files_changed_in(after)), 200);
        let (kind, name) = plugin::labelled(&after.name).map_or(("skill", &*after.name), |name| ("plugin", name));
        found.add(Aspect::SkillText, format!("the {kind} `{name}` changed ({files})"));
    }

    let engine = found.check(Aspect::Engine, "the engine", |meta| Some(meta.requested_engine()));
    if !engine {
        found.check(Aspect::Resolved, "the model that answered", |meta| meta.agent.resolved_model.clone());
    }
    if a.meta.agent.backend == b.meta.agent.backend {
        found.check(Aspect::Engine, "the CLI version", |meta| meta.agent.cli_version.clone());
    }
    judges(a, b, &mut found);
    found.check(Aspect::Other, "the simulated user", |meta| meta.setup.user_engine.clone());
    for (condition, digest) in &a.meta.setup.conditions {
        let (is_explained, aspect) = match condition {
            Condition::Servers => (servers, Aspect::Other),
            Condition::Customizations => (customizations, Aspect::Other),
            Condition::Provider => (engine, Aspect::Other),
            Condition::Connection => (engine, Aspect::Doubtful),
            Condition::Included | Condition::Variables | Condition::Sandbox => (false, Aspect::Other),
        };
        if !is_explained && b.meta.setup.conditions.get(condition).is_some_and(|other| other != digest) {
            found.add(aspect, format!("{condition} changed"));
        }
    }
    found.check(Aspect::Other, "--probe-steps", |meta| {
        Some(meta.setup.probe_steps.map_or("off".to_owned(), |steps| steps.to_string()))
    });
    if !found.check(Aspect::Doubtful, "the sandbox", |meta| switch(meta.setup.sandbox)) {
        found.check(Aspect::Doubtful, "the sandbox", |meta| meta.setup.isolation);
    }
    found.check(Aspect::Other, "--rehearse", |meta| switch(meta.rehearsal));
    found.check(Aspect::Timeout, "--timeout", |meta| meta.setup.timeout_seconds);
    found.check(Aspect::Shard, "--shard", |meta| {
        Some(meta.scope.shard.map_or("none".to_owned(), |shard| shard.to_string()))
    });
    tasks(a, b, &mut found);
    decay(a, b, &mut found);
    if let Some(files) = changed_files(&a.nearby_files, &b.nearby_files) {
        found.add(
            Aspect::Doubtful,
            format!("files beside the spec changed, which a hook or an assert may read: {files}"),
        );
    }
    found.differences
}

fn judges(a: &Run, b: &Run, found: &mut Found) {
    let is_judged = |run: &Run| {
        run.decay.is_some()
            || run.tasks.iter().any(|task| task.expect.is_some())
            || run.attempts().any(|attempt| attempt.judge.reasoning.is_some())
    };
    if !is_judged(a) || !is_judged(b) {
        return;
    }
    // The Python tool recorded only the model that answered.
    let is_ours = a.meta.caliper_version.is_some() && b.meta.caliper_version.is_some();
    let requested = |meta: &Meta| {
        let model = if is_ours { &meta.judge.model } else { &meta.judge.resolved_model };
        let first = engine_name(meta.judge.backend.as_ref()?, model.as_deref());
        Some(if meta.judge.panel.is_empty() { first } else { text::list(&meta.judge.panel) })
    };
    if !found.check(Aspect::Judge, "the judge", requested) {
        let answered =
            |Meta { judge, .. }: &Meta| judge.resolved_model.clone().filter(|_| judge.resolved_model != judge.model);
        found.check(Aspect::Resolved, "the model that judged", answered);
        if a.meta.judge.backend != Some(a.meta.agent.backend.clone()) {
            found.check(Aspect::Other, "the judge's CLI version", |meta| meta.judge.cli_version.clone());
        }
    }
    found.check(Aspect::JudgePrompt, "the judge's prompt", |meta| meta.judge.prompt_version.clone());
}

fn tasks(a: &Run, b: &Run, found: &mut Found) {
    let Pairing { pairs, only_a, only_b } = Pairing::of(a, b);
    for (tasks, what) in [(only_a, "removed"), (only_b, "added")] {
        if !tasks.is_empty() {
            found.add(
                Aspect::TaskSet,
                format!(
                    "tasks were {what}: {}",
                    text::excerpt(&text::list(tasks.iter().map(|task| &task.task_name)), 300)
                ),
            );
        }
    }
    let differs = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
    let neither_ablated = a.meta.ablated.is_empty() && b.meta.ablated.is_empty();
    // The setup of a task of `decay` may be fixed until a conversation has got anywhere. A shard cannot know that.
    let is_untried = |task: &TaskRecord| {
        let sides = a.with_control().flat_map(|run| &run.tasks).filter(|other| other.task_id == task.task_id);
        let mut attempts = sides.flat_map(|task| &task.attempts);
        task.has_checkpoints && a.meta.scope.shard.is_none() && attempts.all(|it| it.outcome == Outcome::InfraError)
    };
    for (a, b) in pairs {
        let parts = [
            ("prompt", differs(&a.prompt, &b.prompt)),
            ("conversation (`replies`, `user` or `max_turns`)", a.later != b.later),
            (
                "`expect`",
                a.prompt.is_some() && b.prompt.is_some() && (&a.expect, &a.unblinded) != (&b.expect, &b.unblinded),
            ),
            (
                "checks (`assert`, `checks` or `activates`)",
                differs(&a.checks_digest, &b.checks_digest)
                    || (neither_ablated
                        && a.activation_expected.as_ref().map(sorted) != b.activation_expected.as_ref().map(sorted)),
            ),
            (
                "setup (`repo`, `prepare`, hooks, `files`, `history` or `timeout`)",
                differs(&a.setup_digest, &b.setup_digest) && !is_untried(a),
            ),
        ];
        for (part, _) in parts.iter().filter(|(_, changed)| *changed) {
            found.add(Aspect::Other, format!("the {part} of the task `{}` changed", a.task_name));
        }
        if let Some(files) = changed_files(&a.inputs, &b.inputs) {
            found.add(Aspect::Other, format!("the `inputs` of the task `{}` changed ({files})", a.task_name));
        }
    }
}

fn decay(a: &Run, b: &Run, found: &mut Found) {
    let (Some(old), Some(new)) = (&a.decay, &b.decay) else { return };
    let (before, after) = (&old.script, &new.script);
    let changes = [
        (
            old.plan != new.plan,
            "the rubric or the follow-ups changed; pass --plan so that both runs face the same test",
        ),
        (before.checkpoints != after.checkpoints, "--probes changed"),
        (before.checkpoints == after.checkpoints && before.turns != after.turns, "--turns changed"),
        (before.invoke != after.invoke, "--invoke changed"),
        (before.compact_after != after.compact_after, "--compact-after changed"),
        (before.fill != after.fill, "--fill changed"),
        (before.baseline_gate != after.baseline_gate, "the baseline gate is on in only one of the runs"),
    ];
    for (_, message) in changes.into_iter().filter(|(changed, _)| *changed) {
        found.add(Aspect::Other, message.to_owned());
    }
    // This leaves two curves comparable, but gives the runs other conversations.
    if a.control.is_some() != b.control.is_some() {
        found.add(Aspect::TaskSet, "--control changed".to_owned());
    }
}

/// A list of the files that were added, removed or edited, if both sides are known and there are any.
fn changed_files(a: &Option<FileDigests>, b: &Option<FileDigests>) -> Option<String> {
    let (a, b) = a.as_ref().zip(b.as_ref())?;
    let changed: BTreeSet<_> = a.keys().chain(b.keys()).filter(|file| a.get(*file) != b.get(*file)).collect();
    (!changed.is_empty()).then(|| text::excerpt(&text::list(changed), 200))
}

/// The skills and the plugins that both runs have, with other files.
pub fn changed_skills<'a>(a: &'a Run, b: &'a Run) -> impl Iterator<Item = (&'a Snapshot, &'a Snapshot)> {
    let pairs =
        a.installed().filter_map(|before| Some((before, b.installed().find(|after| after.name == before.name)?)));
    pairs.filter(|(before, after)| before.digest() != after.digest())
}

/// Tasks paired by name, and repeated names by position.
pub struct Pairing<'a> {
    pub pairs: Vec<(&'a TaskRecord, &'a TaskRecord)>,
    pub only_a: Vec<&'a TaskRecord>,
    pub only_b: Vec<&'a TaskRecord>,
}

impl<'a> Pairing<'a> {
    /// Leaves out the tasks that an arm skips, or at which it was handed the skill that it should lack.
    pub fn to_compare(a: &'a Run, b: &'a Run) -> Self {
        let mut pairing = Self::of(a, b);
        pairing.pairs.retain(|(a, b)| [a, b].iter().all(|task| !task.is_skipped() && task.handed_skills.is_empty()));
        pairing
    }

    pub fn of(a: &'a Run, b: &'a Run) -> Self {
        let mut waiting: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, task) in b.tasks.iter().enumerate().rev() {
            waiting.entry(&task.task_name).or_default().push(index);
        }
        let (mut pairs, mut only_a) = (Vec::new(), Vec::new());
        for task in &a.tasks {
            match waiting.get_mut(task.task_name.as_str()).and_then(Vec::pop) {
                Some(index) => pairs.push((task, &b.tasks[index])),
                None => only_a.push(task),
            }
        }
        let left: BTreeSet<usize> = waiting.into_values().flatten().collect();
        Self { pairs, only_a, only_b: left.into_iter().map(|index| &b.tasks[index]).collect() }
    }
}
