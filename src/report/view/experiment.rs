//! The report of an experiment: its answer, its figures and comparisons, and what went wrong.

use indexmap::IndexSet;

use super::causes::Causes;
use super::transcript::{self, Extent};
use super::{Request, answer, comparison, failures, items, next_steps, skills, verdict};
use crate::base::text;
use crate::report::document::{Block, Depth, Document, Text, Tone};
use crate::results::analysis::compare::{NEEDLESS_TASKS, Standing};
use crate::results::analysis::experiment::{self, ExperimentResults, Paid};
use crate::results::analysis::group::{ArmComparison, Group};
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::{Meta, Run};

pub fn document(results: &ExperimentResults, request: &Request) -> Document {
    let (specs, depth) = (results.by_spec(), request.depth);
    let Some(Run { meta, .. }) = results.runs.first() else { return super::sentence("No spec was run.") };
    let engines: IndexSet<_> = results.groups.iter().map(|group| group.base.meta.requested_engine()).collect();
    // A run with no attempt does not know which model would have answered.
    let answered = |engine: &String| {
        let of_engine = results.runs.iter().map(|run| &run.meta).filter(|meta| meta.requested_engine() == *engine);
        of_engine.max_by_key(|meta| meta.agent.resolved_model.is_some()).map(Meta::engine)
    };
    let shown: IndexSet<_> = engines.iter().filter_map(answered).collect();
    let mut facts = vec![text::list(shown), super::k(meta), text::count(results.runs.len(), "run")];
    facts.extend(meta.scope.shard.map(|shard| format!("shard {shard}")));
    facts.extend((!meta.scope.task_patterns.is_empty()).then(|| "some tasks".to_owned()));
    let ablated: IndexSet<_> = results.groups.iter().flat_map(|group| &group.base.meta.ablated).collect();
    facts.extend((!ablated.is_empty()).then(|| format!("without {}", text::list(ablated))));
    let skills: IndexSet<_> = results.runs.iter().map(|run| run.meta.skill_or_spec()).collect();
    let title = if skills.len() == 1 { skills[0].to_owned() } else { text::count(skills.len(), "skill") };
    let mut document = Document::new(title, &facts);
    let causes = Causes::of(specs.iter().copied().flatten().map(|group| group.base));
    document.answer = Some(if request.only_failures {
        answer::of_failures(&causes)
    } else {
        answer::of_experiment(results, &causes)
    });
    document.failures_by_cause = causes.counts();
    document.next_steps = next_steps::after_experiment(results, &causes, request);
    add_caveats(results, &mut document);

    let name = |run: &Run| match results.groups.len() {
        1 => String::new(),
        _ => experiment::arm_name(&run.meta, results.runs),
    };
    // A verdict on tasks that were chosen for failing would be biased, so those get no figures.
    if request.only_failures {
        failures::add(&causes, name, request, &mut document);
    } else {
        add_figures(results, &specs, &engines, depth, &mut document);
        super::answers::add(results.runs, depth, &mut document);
        if specs.len() == 1 || depth == Depth::Verbose || !meta.scope.task_patterns.is_empty() {
            failures::add(&causes, name, request, &mut document);
        } else {
            failures::add_counts(&causes, name, &mut document);
        }
    }
    super::drafts::add(results.runs, &mut document);
    super::review::add_each(results.runs, depth, &mut document);
    for run in results.runs.iter().filter(|_| specs.len() == 1 || depth == Depth::Verbose) {
        let name = experiment::arm_name(&run.meta, results.runs);
        super::judge::add_doubts(run, &format!("Verdicts to check in {name}"), depth, &mut document);
        if run.meta.is_base() {
            let heading = if results.groups.len() > 1 { format!("Files made in {name}") } else { "Files".to_owned() };
            super::files::add_table(run, &heading, depth, &mut document);
        }
    }
    document.add(Block::Heading("Usage".into()));
    add_paid(results, &mut document);
    if depth == Depth::Verbose {
        let entries = transcript::of_experiment(results.runs, Extent::of(results.runs));
        document.section("Attempts", Block::Entries(entries));
    }
    document
}

/// The table of the skills, and what the comparisons come to. `specs` are worst first.
fn add_figures(
    results: &ExperimentResults,
    specs: &[&[Group]],
    engines: &IndexSet<String>,
    depth: Depth,
    document: &mut Document,
) {
    let shares_prompts = results.groups.iter().any(|group| group.base.skill_names().count() > 1);
    let has_takeover = results.takeover().is_some();
    let add_choices =
        |document: &mut Document| super::choices::add(results.groups.iter().map(|it| it.base), depth, document);
    if has_takeover && specs.len() > 1 {
        add_choices(document);
    }
    results.engines.iter().for_each(|change| super::engines::add(change, results.runs, document));
    if document.blocks.iter().any(|block| matches!(block, Block::Table(_))) {
        document.add(Block::Heading("Scores".into()));
    }
    skills::add(results, specs, engines, document);
    if specs.len() > 1 {
        add_standings(results, document);
    } else {
        add_comparisons(results, depth, document);
    }
    let is_wanted = if specs.len() > 1 { shares_prompts && !has_takeover } else { has_takeover };
    if is_wanted || (depth == Depth::Verbose && !has_takeover) {
        add_choices(document);
    }
    results.groups.iter().for_each(|group| super::sections::add(group, results, document));
}

pub(super) fn add_caveats(results: &ExperimentResults, document: &mut Document) {
    let runs = results.runs;
    if runs.iter().any(|run| run.meta.rehearsal) {
        document.warn(super::REHEARSAL);
    }
    let cut_short = runs.iter().filter(|run| run.meta.completion.interrupted || !run.meta.scope.until_sure);
    let stops: IndexSet<_> = cut_short.filter_map(|run| run.meta.completion.stopped.as_ref()).collect();
    for why in stops {
        let count = runs.iter().filter(|run| run.meta.completion.stopped.as_ref() == Some(why)).count();
        let text = format!("{count} of {} stopped before the end: {why}", text::count(runs.len(), "run"));
        document.warnings.push(Warning { text, remedy: super::HOW_TO_FINISH });
    }
    let Paid { unusable_attempts, attempts, reused_attempts, .. } = results.paid;
    if unusable_attempts > 0 {
        let all = text::count(attempts + reused_attempts, "attempt");
        let text =
            format!("{unusable_attempts} of {all} gave no verdict. A score that they could change is given as a range");
        document.warnings.push(Warning { text, remedy: warnings::FOR_MISSING_VERDICTS });
    }
    document.warnings.extend(results.warnings.iter().cloned());
}

/// For several specs: how many comparisons came out which way.
fn add_standings(results: &ExperimentResults, document: &mut Document) {
    let comparisons = || {
        results.groups.iter().flat_map(|group| &group.comparisons).filter(|compared| !compared.has_nothing_to_compare())
    };
    let arms: IndexSet<_> = comparisons().map(|compared| compared.name()).collect();
    for arm in arms {
        let mut standings: Vec<_> =
            comparisons().filter(|compared| compared.name() == arm).map(ArmComparison::standing).collect();
        standings.sort();
        let counts = standings.chunk_by(PartialEq::eq).map(|same| format!("{} {}", same.len(), skills::word(same[0])));
        document.say(Tone::Strong.on(format!("Compared with {arm}:")) + format!(" {}.", text::list(counts)));
    }
    if comparisons().any(|compared| compared.standing() == Standing::Doubtful) {
        document.say("Among so many comparisons, one that may have regressed could be chance, and fails no gate. Run it alone to find out.");
    }
    let idle = results.groups.iter().map(|group| group.idle.items_always_met.len() + group.idle.items_never_met.len());
    if let count @ 1.. = idle.sum() {
        let items = text::count::<usize>(count, "item");
        document.say(Tone::Dim.on(format!(
            "{items} passed in every arm or in none, and so told nothing. A comparison of two runs names them."
        )));
    }
}

/// For one spec: each comparison, task by task.
fn add_comparisons(results: &ExperimentResults, depth: Depth, document: &mut Document) {
    for group in results.groups.iter().filter(|group| !group.base.meta.completion.gave_up) {
        for compared in group.comparisons.iter().filter(|compared| !compared.has_nothing_to_compare()) {
            let comparison = &compared.comparison;
            add_headline(compared, results, document);
            if compared.is_identical {
                continue;
            }
            verdict::add_figures(comparison, document);
            document.add(comparison::tasks(comparison));
            items::add_moved(&comparison.items.moved, group.base, depth, document);
            // A draft's report lists such tasks among those to fix or delete.
            let is_listed = |note: &&String| group.base.meta.drafted_by.is_some() && note.starts_with(NEEDLESS_TASKS);
            comparison
                .notices
                .notes
                .iter()
                .filter(|note| !is_listed(note))
                .for_each(|note| document.say(note.as_str()));
            verdict::add_method(comparison, document);
        }
        items::add_idle(&group.idle, group.base, depth, document);
    }
}

/// Opens the section of one comparison with its answer.
pub(super) fn add_headline(compared: &ArmComparison, results: &ExperimentResults, document: &mut Document) {
    let engine = compared.run.meta.requested_engine();
    let engine = if results.groups.len() > 1 { format!(", on {engine}") } else { String::new() };
    let heading = format!("Compared with {}{engine}", compared.name());
    super::add_finding(heading, verdict::headline(&compared.comparison), document);
}

/// Adds what the runs have cost.
pub(super) fn add_paid(ExperimentResults { paid, runs, .. }: &ExperimentResults, document: &mut Document) {
    let noun = if runs.iter().any(|run| run.decay.is_some()) { "conversation" } else { "attempt" };
    document.add(Block::Facts(paid_facts(paid, noun, runs.iter().any(|run| run.meta.rehearsal))));
    if let Some(run) = runs.iter().find(|run| run.meta.scope.until_sure && !run.meta.completion.interrupted) {
        document.say(super::savings(paid.saved_attempts, run.meta.scope.k));
    }
}

pub(super) fn paid_facts(paid: &Paid, noun: &str, is_rehearsal: bool) -> Vec<(&'static str, Text)> {
    let mut parts = vec![text::count(paid.attempts, noun)];
    if paid.attempts > 0 {
        parts.push(super::spending::spent(paid.spend, paid.unpriced_attempts > 0));
    }
    let reused = (paid.reused_attempts > 0).then(|| format!("; {} more reused or shared", paid.reused_attempts));
    let label = if is_rehearsal { "As scripted" } else { "Paid for" };
    let mut facts = vec![(label, Text::from(parts.join(" · ")) + Tone::Dim.on(reused.unwrap_or_default()))];
    let of_user = |spend| Tone::Dim.on(format!("the simulated user: {}", super::spending::spent(spend, false)));
    facts.extend(paid.user_spend.map(|spend| ("Of that", of_user(spend))));
    facts
}
