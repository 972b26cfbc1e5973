//! The tasks that a page shows, each with its arms side by side.

use std::collections::{HashMap, VecDeque};

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::figures;
use crate::base::digest;
use crate::report::document::{Text, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::Comparison;
use crate::results::analysis::engines::EngineChange;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::Group;
use crate::results::analysis::pair::ExperimentPair;
use crate::results::record::{ArmKind, Attempt, Run, TaskRecord};

#[derive(Default)]
pub struct Gallery<'a> {
    /// The labels of the arms. An arm has the same one in every spec.
    pub arms: IndexSet<String>,
    pub specs: Vec<SpecTasks<'a>>,
    pub is_rehearsal: bool,
}

pub struct SpecTasks<'a> {
    pub name: String,
    pub tasks: Vec<TaskArms<'a>>,
}

pub struct TaskArms<'a> {
    pub anchor: String,
    pub task: &'a TaskRecord,
    /// The arms that have an attempt at it.
    pub columns: Vec<Column<'a>>,
}

pub struct Column<'a> {
    /// An index into [`Gallery::arms`].
    pub arm: usize,
    pub run: &'a Run,
    pub task: &'a TaskRecord,
}

/// Names a task in a page. It is the same in all the arms of a spec.
pub fn anchor(Run { meta, .. }: &Run, task: &TaskRecord) -> String {
    let path = meta.spec_path.as_ref().map(|path| path.to_string_lossy());
    format!("task-{}", digest::short(&json!([meta.spec, path, task.task_id, task.task_name])))
}

/// The anchor of the first task of `run` that went wrong, or else of its first.
pub fn anchor_of_worst(run: &Run) -> Option<String> {
    let failed = run.tasks.iter().find(|task| task.attempts.iter().any(Attempt::is_failure));
    failed.or(run.tasks.first()).map(|task| anchor(run, task))
}

/// What tells `run` from the other arms on its engine. `base` is the arm with the subject as it stands.
fn label(run: &Run, base: &Run) -> String {
    let subject = match &base.meta.under_test {
        _ if run.meta.ablated.iter().any(|name| name.starts_with("plugin:")) => "plugin",
        None if !base.plugins.is_empty() && base.meta.rules.is_none() => "plugin",
        None if base.decay.is_some() || base.meta.rules.is_some() => "rules",
        _ => "skill",
    };
    match &run.meta.arm {
        ArmKind::Control => format!("Without the {subject}"),
        ArmKind::Against(version) => format!("As in {version}"),
        ArmKind::WithoutSection(section) => format!("Without “{}”", section.heading),
        ArmKind::Base if run.meta.ablated.is_empty() => format!("With the {subject}"),
        ArmKind::Base => format!("Without {}", run.meta.ablated.join(", ")),
    }
}

/// The engine of `run`, without its backend if all `runs` have that.
fn short_engine(run: &Run, runs: &[Run]) -> String {
    let is_shared = runs.iter().all(|other| other.meta.agent.backend == run.meta.agent.backend);
    run.meta.agent.model.clone().filter(|_| is_shared).unwrap_or_else(|| run.meta.requested_engine())
}

/// The arms of `group`, each with its label after `prefix`. An arm that only repeats the base's attempts is left out.
fn arms_of<'a>(group: &Group<'a>, prefix: &str) -> Vec<(String, &'a Run)> {
    let compared = group.comparisons.iter().filter(|compared| !compared.is_identical).map(|compared| compared.run);
    let runs = [group.base].into_iter().chain(compared).chain(group.sections.iter().map(|section| section.run));
    let mut arms = Vec::new();
    for run in runs {
        let name = label(run, group.base);
        // A run of `decay` holds its own control.
        let control = run.control.as_deref().filter(|_| run.meta.is_base());
        arms.push((format!("{prefix}{name}"), run));
        arms.extend(control.map(|control| (format!("{prefix}{}", label(control, group.base)), control)));
    }
    arms
}

impl<'a> Gallery<'a> {
    pub fn of_run(run: &'a Run) -> Self {
        let mut gallery = Self::default();
        gallery.add(String::new(), run, run.with_control().map(|arm| (label(arm, run), arm)).collect());
        gallery
    }

    pub fn of_comparison(Comparison { a, b, notices, .. }: &Comparison<'a>) -> Self {
        let side = |letter: &str, run: &Run, label: &Option<String>| match label {
            Some(label) => format!("{letter}: {label}"),
            None if a.meta.requested_engine() != b.meta.requested_engine() => {
                format!("{letter}: {}", run.meta.requested_engine())
            }
            None => format!("Run {letter}"),
        };
        let mut gallery = Self::default();
        gallery.add(
            String::new(),
            b,
            vec![(side("A", a, &notices.labels[0]), a), (side("B", b, &notices.labels[1]), b)],
        );
        gallery
    }

    pub fn of_experiment(results: &ExperimentResults<'a>) -> Self {
        let (mut gallery, specs) = (Self::default(), results.by_spec());
        for groups in &specs {
            let engine = |group: &Group| format!("{}: ", short_engine(group.base, results.runs));
            let prefix = |group| if results.engines.is_empty() { String::new() } else { engine(group) };
            let name = (specs.len() > 1).then(|| experiment::spec_name(&groups[0].base.meta, results.runs));
            let arms = groups.iter().flat_map(|group| arms_of(group, &prefix(group)));
            gallery.add(name.unwrap_or_default(), groups[0].base, arms.collect());
        }
        gallery
    }

    pub fn of_pair(ExperimentPair { a, b, changes, .. }: &ExperimentPair<'a>) -> Self {
        let mut specs = IndexMap::<_, (_, IndexMap<_, _>)>::new();
        for between in changes.iter().flat_map(EngineChange::comparisons) {
            let (_, arms) =
                specs.entry(experiment::spec_name(&between.b.meta, b.runs)).or_insert((between.b, IndexMap::new()));
            for (letter, results, base) in [("A", a, between.a), ("B", b, between.b)] {
                let prefix = format!("{letter}, {}: ", short_engine(base, results.runs));
                let group = results.groups.iter().filter(|group| std::ptr::eq(group.base, base));
                arms.extend(group.flat_map(|group| arms_of(group, &prefix)));
            }
        }
        let mut gallery = Self::default();
        specs.into_iter().for_each(|(name, (base, arms))| gallery.add(name, base, arms.into_iter().collect()));
        gallery
    }

    /// Adds a spec. Its tasks are those of `main`, to which a document's links lead, and then any that only the other
    /// `arms` have. Tasks are paired by name, and repeated names by position.
    fn add(&mut self, name: String, main: &'a Run, arms: Vec<(String, &'a Run)>) {
        let new = |run, task| TaskArms { anchor: anchor(run, task), task, columns: Vec::new() };
        let mut tasks: Vec<_> = main.tasks.iter().map(|task| new(main, task)).collect();
        for (label, run) in arms {
            let mut waiting = HashMap::<_, VecDeque<_>>::new();
            tasks
                .iter()
                .enumerate()
                .for_each(|(index, it)| waiting.entry(&it.task.task_name).or_default().push_back(index));
            for task in &run.tasks {
                let index = waiting.get_mut(&task.task_name).and_then(VecDeque::pop_front).unwrap_or(tasks.len());
                tasks.extend((index == tasks.len()).then(|| new(run, task)));
                if !task.attempts.is_empty() {
                    tasks[index].columns.push(Column { arm: self.arms.insert_full(label.clone()).0, run, task });
                }
            }
        }
        self.is_rehearsal |= main.meta.rehearsal;
        self.specs.push(SpecTasks { name, tasks });
    }

    pub fn tasks(&self) -> impl Iterator<Item = &TaskArms<'a>> {
        self.specs.iter().flat_map(|spec| &spec.tasks)
    }
}

impl Column<'_> {
    /// How the arm did at the task, in a few words.
    pub fn score(&self) -> Text {
        let task = self.task;
        let (tally, verb) =
            if task.is_probe() { (task.activation(), "chose right") } else { (task.success(), "passed") };
        let count = |has: fn(&Attempt) -> bool| task.attempts.iter().filter(|attempt| has(attempt)).count();
        let mut score = match tally.rate() {
            // A control is meant to fail.
            Some(_) if self.run.meta.is_control() => Tone::Dim.on(format!("{} {verb}", numbers::counts(tally))),
            Some(rate) => figures::tone(rate).on(format!("{} {verb}", numbers::counts(tally))),
            None => Tone::Dim.on("not scored"),
        };
        if let wrong @ 1.. = count(Attempt::has_wrong_activation)
            && !task.is_probe()
        {
            score = score + Tone::Bad.on(format!(", {wrong} chose wrong"));
        }
        if let unknown @ 1.. = count(|attempt| attempt.outcome.is_unusable()) {
            score = score + Tone::Warn.on(format!(", {unknown} with no verdict"));
        }
        score
    }
}
