//! What to look at after an experiment, each with the command that shows it.

use indexmap::IndexMap;

use super::diagnosis;
use crate::base::text;
use crate::report::document::{Block, Document, Entry, Passage, Tone};
use crate::results::analysis::compare::Standing;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::{ArmComparison, Group};
use crate::results::record::Run;

const MOST_STEPS: usize = 3;
const MOST_DIAGNOSES: usize = 3;

/// Adds the few things that most need a look. `specs` are worst first.
pub fn add(results: &ExperimentResults, specs: &[&[Group]], document: &mut Document) {
    let mut groups: Vec<&Group> = specs.iter().copied().flatten().collect();
    groups.sort_by_key(|group| group.rank());
    let mut steps: Vec<_> = groups.iter().filter_map(|group| step(group, results.runs)).collect();
    let hidden = steps.len().saturating_sub(MOST_STEPS);
    steps.truncate(MOST_STEPS);
    if steps.is_empty() {
        let has_attempts = results.groups.iter().any(|group| group.base.attempts().next().is_some());
        if has_attempts {
            document.say("No attempt with the skill as it stands went wrong.");
        }
        return;
    }
    document.section("What to look at next", Block::Entries(steps));
    if hidden > 0 {
        document.say(Tone::Dim.on(format!("… and {hidden} more. `caliper report SPEC --failed` shows any of them.")));
    }
}

fn step(group: &Group, runs: &[Run]) -> Option<Entry> {
    let base = group.base;
    let reference = |run: &Run| text::shell_word(&run.meta.reference()).into_owned();
    let name = match experiment::arm_name(&base.meta, runs) {
        name if name == base.meta.arm_label() => experiment::spec_name(&base.meta, runs),
        name => name,
    };
    let regressed = group.comparisons.iter().min_by_key(|compared| compared.standing());
    let regressed =
        regressed.filter(|compared| matches!(compared.standing(), Standing::Regressed | Standing::Doubtful));
    let (finding, command) = match regressed {
        Some(compared) => {
            (regression(compared), format!("caliper compare {} {} --verbose", reference(compared.run), reference(base)))
        }
        None => (commonest_failures(base)?, format!("caliper report {} --failed", reference(base))),
    };
    let passages = vec![Passage::new("why", finding), Passage::command("see", command)];
    Some(Entry { title: Tone::Strong.on(name), passages, is_failure: true, anchor: None })
}

fn regression(compared: &ArmComparison) -> String {
    let broken = &compared.comparison.conclusion.broken_tasks;
    let what = if compared.standing() == Standing::Regressed { "regressed" } else { "may have regressed" };
    let names = (!broken.is_empty()).then(|| format!("; broken: {}", text::excerpt(&text::list(broken), 200)));
    format!("{what}, compared with {}{}", compared.name(), names.unwrap_or_default())
}

/// How many attempts went wrong, and the diagnoses that most of them have.
fn commonest_failures(run: &Run) -> Option<String> {
    let mut diagnoses: IndexMap<String, usize> = IndexMap::new();
    for task in &run.tasks {
        for attempt in task.attempts.iter().filter(|attempt| attempt.is_failure()) {
            *diagnoses.entry(diagnosis::of(run, task, attempt).to_string()).or_default() += 1;
        }
    }
    diagnoses.sort_by(|_, one, _, other| other.cmp(one));
    let failed: usize = diagnoses.values().sum();
    let mut lines = format!("{failed} of {} went wrong", text::count(run.attempts().count(), "attempt"));
    for (diagnosis, &count) in diagnoses.iter().take(MOST_DIAGNOSES) {
        lines += &if count == failed { format!("; {diagnosis}") } else { format!("\n{count} of them: {diagnosis}") };
    }
    (failed > 0).then_some(lines)
}
