//! The tasks of a model's draft that say more of themselves than of the skill.

use indexmap::IndexSet;

use super::diagnosis::{self, Cause};
use crate::base::text;
use crate::report::document::{Block, Document, Fit, Table, Tone, row};
use crate::results::analysis::experiment;
use crate::results::analysis::group;
use crate::results::record::{Run, TaskRecord};

/// Adds the tasks that need a second look, for each of `runs` whose spec is a draft.
pub fn add(runs: &[Run], document: &mut Document) {
    let drafted: Vec<_> = runs.iter().filter(|run| run.meta.is_base() && run.meta.drafted_by.is_some()).collect();
    let mut rows = Vec::new();
    for base in drafted.iter().filter(|run| !run.meta.rehearsal || run.meta.script.is_some()) {
        let control = runs.iter().find(|run| run.meta.is_control() && group::is_of_group(&run.meta, &base.meta));
        let name = if drafted.len() > 1 { experiment::arm_name(&base.meta, runs) } else { String::new() };
        for task in &base.tasks {
            let without = control.and_then(|run| run.tasks.iter().find(|other| other.task_name == task.task_name));
            let why = own_fault(base, task).or_else(|| told_nothing(task, without?));
            rows.extend(why.map(|why| row![name.as_str(), task.task_name.as_str(), why]));
        }
    }
    let has_rows = !rows.is_empty();
    let table = Table::new(&[("Skill", Fit::Wraps), ("Task", Fit::Wraps), ("Why", Fit::Wraps)], rows);
    document.section("Drafted tasks to fix or delete", Block::Table(table.without_empty_columns()));
    let authors: IndexSet<_> = drafted.iter().filter_map(|run| run.meta.drafted_by.as_ref()).collect();
    if !authors.is_empty() {
        let advice = if has_rows { "The figures include these tasks." } else { "Read them before you rely on them." };
        document.say(Tone::Dim.on(format!("The tests are model-written, by {}. {advice}", text::list(authors))));
    }
}

fn own_fault(run: &Run, task: &TaskRecord) -> Option<String> {
    let diagnoses = task.attempts.iter().filter(|it| it.is_failure()).map(|attempt| diagnosis::of(run, task, attempt));
    let own: Vec<_> = diagnoses.filter(|it| it.cause == Cause::Task).collect();
    Some(format!("{} of {}: {}", own.len(), text::count(task.attempts.len(), "attempt"), own.first()?))
}

/// Why a task cannot tell the skill from its control, if every attempt in both arms came out the same.
fn told_nothing(with: &TaskRecord, without: &TaskRecord) -> Option<String> {
    let [rate, other] = [with, without].map(|task| task.success().rate());
    // A failure that the description or the machine explains is no flaw of the task.
    let is_explained = with.activation().rate() == Some(0.0) || with.attempts.iter().any(|it| it.lacked.is_some());
    let why = match rate.filter(|_| rate == other && with.items().rate() == without.items().rate())? {
        1.0 => "told nothing: it always passes without the skill too",
        0.0 if !is_explained => {
            "told nothing: it fails alike with and without the skill; either it expects the wrong thing, or the body does not teach that"
        }
        _ => return None,
    };
    Some(why.to_owned())
}
