//! The sentence or two with which the report of a run or an experiment opens.

use indexmap::{IndexMap, IndexSet};

use super::causes::Causes;
use super::{choices, engines, figures, sections, verdict};
use crate::base::text;
use crate::report::document::{Answer, Tone};
use crate::results::analysis::activation::{Choice, Takeover};
use crate::results::analysis::compare::Standing;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::{ArmComparison, Group};
use crate::results::analysis::scores::Scoreboard;
use crate::results::record::{Attempt, Run};

pub fn of_run(run: &Run, causes: &Causes) -> Answer {
    let takeover = Takeover::worst(&Choice::all([run])).filter(|it| it.taken > 1).as_ref().map(choices::finding);
    let first = cannot_tell([run]).unwrap_or_else(|| scores(run));
    joined([first].into_iter().chain(takeover).chain(main_cause(causes)))
}

/// The answer of a report that has only the tasks which went wrong.
pub fn of_failures(causes: &Causes) -> Answer {
    let tasks: IndexSet<_> = causes.0.iter().flat_map(|(_, it)| it).map(|it| std::ptr::from_ref(it.task)).collect();
    let (attempts, tasks) = (text::count(causes.total(), "attempt"), text::count(tasks.len(), "task"));
    joined(
        [Answer::new(Tone::Bad, format!("{attempts} went wrong, in {tasks}."))].into_iter().chain(main_cause(causes)),
    )
}

pub fn of_experiment(results: &ExperimentResults, causes: &Causes) -> Answer {
    if let Some(answer) = cannot_tell(results.groups.iter().map(|group| group.base)) {
        return answer;
    }
    let specs = results.by_spec();
    let mut findings = of_comparisons(results);
    if let [group] = &results.groups[..] {
        findings.extend(sections::finding(group));
    }
    match &specs[..] {
        _ if !findings.is_empty() => {}
        [[only]] => findings.push(scores(only.base)),
        [engines] => findings.extend(engines.iter().map(|Group { base, .. }| {
            let Answer { tone, text } = scores(base);
            Answer::new(tone, format!("{} on {}.", text.trim_end_matches('.'), base.meta.requested_engine()))
        })),
        _ => findings.extend(passes(results, &specs)),
    }
    // In a collection, no skill can do well while another takes its prompts.
    let place = if specs.len() > 1 { 0 } else { findings.len().min(1) };
    findings.splice(
        place..place,
        results.takeover().filter(|it| specs.len() > 1 || it.taken > 1).as_ref().map(choices::finding),
    );
    joined(findings.into_iter().chain(main_cause(causes)))
}

/// What the comparisons of arms and of engines come to, with the most pressing first.
pub(super) fn of_comparisons(results: &ExperimentResults) -> Vec<Answer> {
    let mut by_arm = IndexMap::<_, Vec<_>>::new();
    for group in results.groups.iter().filter(|group| !group.base.meta.completion.gave_up) {
        let comparisons = group.comparisons.iter().filter(|compared| !compared.has_nothing_to_compare());
        comparisons.for_each(|compared| by_arm.entry(compared.name()).or_default().push(compared));
    }
    // Beside several engines, each skill's verdict says what its control showed.
    by_arm.retain(|_, compared| results.engines.is_empty() || !compared[0].run.meta.is_control());
    by_arm.sort_by_cached_key(|_, compared| compared.iter().map(|it| it.standing()).min());
    let mut findings: Vec<_> = by_arm.values().map(|compared| of_arm(compared, results)).collect();
    findings.extend(engines::findings(&results.engines));
    findings.sort_by_key(|finding| finding.tone != Tone::Bad);
    findings
}

/// The first of `findings` and, if that is one sentence, the next.
pub(super) fn joined(findings: impl IntoIterator<Item = Answer>) -> Answer {
    let mut findings = findings.into_iter();
    let first = findings.next().unwrap_or_else(|| Answer::new(Tone::Warn, "Nothing was measured."));
    let Some(next) = findings.next().filter(|_| !first.text.contains(". ")) else { return first };
    let tone = [Tone::Bad, Tone::Warn].into_iter().find(|tone| [first.tone, next.tone].contains(tone));
    let sentence = next.text.split_inclusive(". ").next().unwrap_or_default().trim_end();
    Answer::new(tone.unwrap_or(first.tone), format!("{} {sentence}", first.text))
}

fn main_cause(causes: &Causes) -> Option<Answer> {
    causes.sentence().map(|sentence| Answer::new(Tone::Plain, sentence))
}

/// Says so if none of `runs` tells anything of its skill.
fn cannot_tell<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Option<Answer> {
    let (given_up, others): (Vec<_>, Vec<_>) = runs.into_iter().partition(|run| run.meta.completion.gave_up);
    let attempts: Vec<_> = others.iter().flat_map(|run| run.attempts()).collect();
    let tells = |attempt: &&Attempt| !attempt.outcome.is_unusable() || attempt.activation.passed.is_some();
    let why = match given_up.first().and_then(|run| run.meta.completion.stopped.as_deref()) {
        _ if attempts.iter().any(tells) => return None,
        Some(why) => text::excerpt(why, 300),
        None if attempts.is_empty() => "no attempt was made".to_owned(),
        None => "no attempt gave a verdict".to_owned(),
    };
    Some(Answer::new(Tone::Warn, format!("Cannot tell: {why}.")))
}

/// How one run did, in one sentence.
fn scores(run: &Run) -> Answer {
    let (meta, boards) = (&run.meta, [Scoreboard::of_success(run), Scoreboard::of_activation(run)]);
    let mut deeds = Vec::new();
    for (Scoreboard { tally, unknown, .. }, deed) in boards.into_iter().zip(["passed", "picked the right skills in"]) {
        let open = if unknown > 0 { format!(" ({unknown} more gave no verdict)") } else { String::new() };
        let attempts = if deeds.is_empty() { text::count(tally.total, "attempt") } else { tally.total.to_string() };
        deeds.extend((tally.total > 0).then(|| format!("{deed} {} of {attempts}{open}", tally.passed)));
    }
    if deeds.is_empty() {
        deeds.push(format!("made {}, which nothing graded", text::count(run.attempts().count(), "attempt")));
    }
    let subject = match (meta.arm.against(), meta.subject()) {
        _ if !meta.ablated.is_empty() => format!("Without {}, the agent", text::list(&meta.ablated)),
        (Some(version), _) => {
            format!("With {} as in {version}, the agent", meta.rules_under_test().unwrap_or("the skill"))
        }
        (None, Some(skill)) if !meta.has_shared_tasks => format!("With {skill}, the agent"),
        (None, _) => "The agent".to_owned(),
    };
    let is_partial = meta.is_unfinished();
    let lowest = boards.iter().filter_map(|it| it.range.map(|range| range.low).or(it.tally.rate())).reduce(f64::min);
    let tone = if is_partial { Tone::Warn } else { lowest.map_or(Tone::Strong, figures::tone) };
    let end = if is_partial { ", before the run was stopped" } else { "" };
    Answer::new(tone, format!("{subject} {}{end}.", deeds.join(", and ")))
}

/// What the rows of a collection are called. A skill with several specs has several.
pub(super) fn noun_of<'a>(runs: impl Iterator<Item = &'a Run> + Clone) -> &'static str {
    let skills: IndexSet<_> = runs.clone().map(|run| run.meta.skill_or_spec()).collect();
    if skills.len() == runs.count() { "skill" } else { "spec" }
}

/// How the skills of a collection did, where nothing is compared. `specs` are worst first.
fn passes(results: &ExperimentResults, specs: &[&[Group]]) -> Option<Answer> {
    let is_clean = |Group { base, success, activation, .. }: &Group| {
        let is_measured = success.tally.total + activation.tally.total > 0 && !base.meta.completion.interrupted;
        is_measured && !base.attempts().any(Attempt::is_failure)
    };
    let all = text::count(specs.len(), noun_of(specs.iter().map(|groups| groups[0].base)));
    let clean = specs.iter().filter(|groups| groups.iter().all(is_clean)).count();
    let Some(worst) = specs.iter().find(|groups| !groups.iter().all(is_clean)) else {
        return Some(Answer::new(Tone::Good, format!("All {all} passed every attempt.")));
    };
    let worst = experiment::spec_name(&worst.first()?.base.meta, results.runs);
    Some(Answer::new(Tone::Warn, format!("{clean} of {all} passed every attempt, and {worst} most needs a look.")))
}

/// What the comparisons with one other arm come to.
fn of_arm(comparisons: &[&ArmComparison], results: &ExperimentResults) -> Answer {
    if let [only] = comparisons
        && results.groups.len() == 1
    {
        return verdict::headline(&only.comparison);
    }
    let is_control = comparisons[0].run.meta.is_control();
    let mut by_words = IndexMap::<_, Vec<_>>::new();
    let mut sorted = comparisons.to_vec();
    sorted.sort_by_key(|compared| compared.standing());
    for compared in &sorted {
        let is_of_tasks = !compared.comparison.conclusion.has_alarm_in_totals();
        let words = match compared.standing() {
            Standing::Regressed if is_control && is_of_tasks => "shown to hurt some task",
            Standing::Regressed if is_of_tasks => "worse at some task",
            Standing::Regressed if is_control => "shown to hurt",
            Standing::Improved if is_control => "shown to help",
            Standing::Regressed => "worse",
            Standing::Doubtful => "perhaps worse",
            Standing::Improved => "better",
            Standing::NoWorse => "no worse",
            Standing::Unchanged => "unchanged",
            Standing::Inconclusive | Standing::Unmeasured => "not settled",
        };
        by_words.entry(words).or_default().push(*compared);
    }
    let part = |(words, alike): (&&str, &Vec<&ArmComparison>)| {
        let names = alike.iter().map(|compared| experiment::arm_name(&compared.comparison.b.meta, results.runs));
        let is_bad = alike[0].standing() <= Standing::Doubtful;
        let names = if is_bad { format!(" ({})", text::excerpt(&text::list(names), 80)) } else { String::new() };
        format!("{} {} {words}{names}", alike.len(), if alike.len() == 1 { "is" } else { "are" })
    };
    let noun = if results.engines.is_empty() { noun_of(comparisons.iter().map(|it| it.comparison.b)) } else { "run" };
    let other = if is_control { "a control".to_owned() } else { comparisons[0].name() };
    let is_good =
        |it: &&ArmComparison| matches!(it.standing(), Standing::Improved | Standing::NoWorse | Standing::Unchanged);
    let tone = match sorted[0].standing() {
        Standing::Regressed => Tone::Bad,
        Standing::Doubtful => Tone::Warn,
        _ if sorted.iter().all(is_good) => Tone::Good,
        _ => Tone::Strong,
    };
    let (all, parts) = (text::count(comparisons.len(), noun), text::list_with_and(by_words.iter().map(part)));
    Answer::new(tone, format!("Of {all} compared with {other}, {parts}."))
}
