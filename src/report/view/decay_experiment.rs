//! The report of `decay` on several engines or versions: each run's curve, and how they compare.

use indexmap::IndexSet;

use super::transcript::Extent;
use super::{comparison, decay, experiment, verdict};
use crate::base::text;
use crate::report::document::{Block, Depth, Document, Tone};
use crate::results::analysis::experiment::{ExperimentResults, arm_name, spec_name};

pub fn document(results: &ExperimentResults, depth: Depth) -> Document {
    let runs = results.runs;
    let Some(first) = runs.first() else { return super::sentence("No conversation was held.") };
    let engines: IndexSet<_> = runs.iter().map(|run| run.meta.engine()).collect();
    let mut facts = vec![text::list(engines), super::k(&first.meta), text::count(runs.len(), "run")];
    facts.extend(first.meta.scope.shard.map(|shard| format!("shard {shard}")));
    let mut document = Document::new(&first.meta.spec, &facts);
    experiment::caveats(results, &mut document);

    for (run, test) in runs.iter().filter_map(|run| Some((run, run.decay.as_ref()?))) {
        let version = run.meta.arm.against().map(|version| format!(" as in {version}")).unwrap_or_default();
        let name = spec_name(&run.meta, runs);
        let name = name.strip_suffix(".decay").unwrap_or(&name);
        document.add(Block::Heading(format!("{name}{version}, on {}", run.meta.requested_engine())));
        decay::add_curve(run, test, &mut document);
        decay::add_early_ends(run, &mut document);
    }
    for compared in results.groups.iter().flat_map(|group| &group.comparisons) {
        experiment::add_headline(compared, results, &mut document);
        if !compared.is_identical {
            verdict::add_figures(&compared.comparison, &mut document);
            document.add(comparison::turns(&compared.comparison.turns, [&compared.name(), "Current"]));
            document.say(Tone::Dim.on("Each row is tested alone. The answer above goes by the last, and allows for the number of comparisons."));
        }
    }
    first.decay.iter().for_each(|test| decay::add_rubric(test, &mut document));
    experiment::add_paid(results, &mut document);
    if depth == Depth::Everything {
        let extent = Extent::of(runs, |_| true, depth);
        let entries =
            runs.iter().flat_map(|run| decay::transcripts(run, &format!("{}: ", arm_name(&run.meta, runs)), extent));
        document.section("Transcripts", Block::Transcripts(entries.collect()));
    }
    document
}
