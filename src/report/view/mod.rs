//! One file for each thing that can be shown.

mod answer;
mod answers;
pub mod attempt;
pub mod audit;
mod causes;
mod choices;
pub mod claim;
pub mod code_list;
pub mod comparison;
pub mod decay;
pub mod decay_experiment;
mod diagnosis;
pub mod doctor;
mod drafts;
pub mod engines;
pub mod evidence;
pub mod experiment;
mod failures;
pub mod figures;
mod files;
pub mod forecast;
pub mod gallery;
mod items;
mod judge;
pub mod listing;
pub mod next_steps;
pub mod regrade;
pub mod review;
pub mod run;
mod sections;
mod skills;
pub mod spending;
mod transcript;
pub mod tune;
pub mod turns;
pub mod usage;
mod verdict;

use std::path::Path;

use super::document::{Answer, Block, Depth, Document, Table, Tone};
use crate::agent::backend::version;
use crate::base::text;
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::warnings::Warning;
use crate::results::record::{Meta, Run};

const REHEARSAL: &str = "Rehearsal: a scripted model answered. This tests the setup and measures no skill.";

const HOW_TO_FINISH: &str = "To finish, remove the cause and repeat the command with --resume.";

/// A summary shows no more rows of a long table than this.
const MOST_ROWS: usize = 12;
/// A page has no more than this.
const MOST_ROWS_OF_A_PAGE: usize = 500;

/// What the report of a run or an experiment is to show.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub depth: Depth,
    /// Whether the runs hold only the tasks that went wrong, so that the failures come before the figures.
    pub only_failures: bool,
    /// The file that `report` takes to show it again.
    pub file: Option<&'a Path>,
}

impl From<Depth> for Request<'_> {
    fn from(depth: Depth) -> Self {
        Self { depth, only_failures: false, file: None }
    }
}

/// The report of a saved run of either kind.
pub fn report(run: &Run, request: &Request) -> Document {
    match &run.decay {
        _ if request.only_failures && run.tasks.is_empty() => {
            Document { answer: Some(Answer::new(Tone::Good, "No attempt went wrong.")), ..headed(&run.meta) }
        }
        Some(decay) => decay::document(run, decay, request),
        None => run::document(run, request),
    }
}

/// The report of an experiment, whether of `run` or of `decay`.
pub fn report_of_experiment(results: &ExperimentResults, request: &Request) -> Document {
    if request.only_failures && results.runs.is_empty() {
        sentence("No attempt with the skill as it stands went wrong.")
    } else if results.runs.iter().any(|run| run.decay.is_some()) {
        decay_experiment::document(results, request)
    } else {
        experiment::document(results, request)
    }
}

/// Opens a section with `finding`, unless the document's answer has already said it.
fn add_finding(heading: String, finding: Answer, document: &mut Document) {
    document.add(Block::Heading(heading));
    if document.answer.as_ref().is_none_or(|answer| !answer.text.contains(&finding.text)) {
        document.add(Block::Callout(finding.tone, finding.text));
    }
}

/// A document that is one sentence.
pub fn sentence(text: &str) -> Document {
    Document { answer: Some(Answer::new(Tone::Strong, text)), ..Document::default() }
}

/// Adds `table` if it has any rows. A summary has only the first few.
fn add_table(heading: &str, mut table: Table, depth: Depth, document: &mut Document) {
    let (most, place) = match depth {
        Depth::Summary => (MOST_ROWS, "--verbose shows"),
        Depth::Verbose => (usize::MAX, ""),
        Depth::Page => (MOST_ROWS_OF_A_PAGE, "the JSON has"),
    };
    let hidden = table.rows.len().saturating_sub(most);
    table.rows.truncate(most);
    document.section(heading, Block::Table(table));
    if hidden > 0 {
        document.say(Tone::Dim.on(format!("… and {hidden} more, which {place}.")));
    }
}

/// The engine that answered, with the version of its CLI.
fn engine_and_cli(meta: &Meta) -> String {
    let number = meta.agent.cli_version.as_deref().and_then(version::number);
    meta.engine() + &number.map(|number| format!(" (CLI {number})")).unwrap_or_default()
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

/// A document that says which run it is of, and whether that is a rehearsal or unfinished.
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
    let text = match (&meta.completion.stopped, meta.completion.interrupted) {
        (Some(why), true) => Some(format!("Interrupted run, shown as far as it got: {why}")),
        (None, true) => Some("Interrupted run, shown as far as it got".to_owned()),
        (Some(why), false) if !meta.scope.until_sure => Some(format!("Stopped early: {why}. That biases the rates")),
        _ => None,
    };
    document.warnings.extend(text.map(|text| Warning { text, remedy: HOW_TO_FINISH }));
    document
}
