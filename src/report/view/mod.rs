//! One file for each thing that can be shown.

mod answers;
pub mod audit;
mod choices;
pub mod code_list;
pub mod comparison;
pub mod decay;
pub mod decay_experiment;
mod diagnosis;
pub mod doctor;
mod drafts;
pub mod evidence;
pub mod experiment;
mod failures;
pub mod figures;
mod files;
pub mod forecast;
mod items;
mod judge;
pub mod listing;
mod next_steps;
pub mod regrade;
pub mod review;
pub mod run;
mod sections;
mod transcript;
pub mod tune;
pub mod usage;
mod verdict;

use super::document::{Block, Depth, Document, Table, Tone};
use crate::base::text;
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::record::{Meta, Run};

const REHEARSAL: &str = "Rehearsal: a scripted model answered. This tests the setup and measures no skill.";

/// A summary shows no more rows of a long table than this.
const MOST_ROWS: usize = 12;

/// The report of a saved run of either kind.
pub fn report(run: &Run, depth: Depth) -> Document {
    match &run.decay {
        Some(decay) => decay::document(run, decay, depth),
        None => run::document(run, depth),
    }
}

/// The report of an experiment, whether of `run` or of `decay`.
pub fn report_of_experiment(results: &ExperimentResults, depth: Depth) -> Document {
    if results.runs.iter().any(|run| run.decay.is_some()) {
        decay_experiment::document(results, depth)
    } else {
        experiment::document(results, depth)
    }
}

/// What `--failed` shows of a run in which nothing went wrong.
pub fn without_failures(meta: &Meta) -> Document {
    let mut document = headed(meta);
    document.say("No attempt went wrong.");
    document
}

/// A document that is one sentence.
pub fn sentence(text: &str) -> Document {
    let mut document = Document::default();
    document.say(text);
    document
}

/// Adds `table` if it has any rows. A summary has only the first few.
fn add_table(heading: &str, mut table: Table, depth: Depth, document: &mut Document) {
    let hidden = if depth == Depth::Summary { table.rows.len().saturating_sub(MOST_ROWS) } else { 0 };
    table.rows.truncate(table.rows.len() - hidden);
    document.section(heading, Block::Table(table));
    if hidden > 0 {
        document.say(Tone::Dim.on(format!("… and {hidden} more, which --verbose shows.")));
    }
}

fn k(meta: &Meta) -> String {
    match meta.scope.least_k {
        _ if meta.scope.until_sure => format!("until sure, k≤{}", meta.scope.k),
        Some(least) if least < meta.scope.k => format!("k={least} to {}", meta.scope.k),
        _ => format!("k={}", meta.scope.k),
    }
}

/// What `--until-sure` did, under a cap of `k`.
fn savings(saved: usize, k: u32) -> String {
    match saved {
        0 => format!("--until-sure went on to its cap of k={k}, and saved no attempt."),
        _ => format!(
            "--until-sure saved {}, against its cap of k={k}. Stopping early can exaggerate a rate.",
            text::count(saved, "attempt")
        ),
    }
}

/// A document that starts with what a reader must know of the run before any figure.
fn headed(meta: &Meta) -> Document {
    let mut facts = vec![meta.engine(), k(meta)];
    facts.extend((!meta.ablated.is_empty()).then(|| format!("without {}", meta.ablated.join(", "))));
    facts.extend(meta.arm.against().map(|version| format!("the skill as in {version}")));
    facts.extend(meta.scope.shard.map(|shard| format!("shard {shard}")));
    facts.extend((!meta.scope.task_patterns.is_empty()).then(|| "some tasks".to_owned()));
    facts.extend(meta.id.clone());
    let mut document = Document::new(&meta.spec, &facts);
    if meta.rehearsal {
        document.warn(REHEARSAL);
    }
    match (&meta.completion.stopped, meta.completion.interrupted) {
        (Some(why), true) => document.warn(format!("Interrupted run, shown as far as it got: {why}.")),
        (None, true) => document.warn("Interrupted run, shown as far as it got."),
        (Some(_), false) if meta.scope.until_sure => {}
        (Some(why), false) => document.warn(format!("Stopped early: {why}. That biases the rates below.")),
        (None, false) => {}
    }
    document
}
