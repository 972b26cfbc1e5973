//! The report of `decay` on several engines or versions: each run's curve, and how they compare.

use indexmap::IndexSet;

use super::{Request, answer, comparison, decay, engines, experiment, next_steps, verdict};
use crate::base::text;
use crate::report::document::{Answer, Block, Document, Tone};
use crate::results::analysis::experiment::{ExperimentResults, arm_name, spec_name};
use crate::results::record::Run;

pub fn document(results: &ExperimentResults, request: &Request) -> Document {
    let runs = results.runs;
    let Some(first) = runs.first() else { return super::sentence("No conversation was held.") };
    let engines: IndexSet<_> = runs.iter().map(|run| run.meta.engine()).collect();
    let mut facts = vec![text::list(engines), super::k(&first.meta), text::count(runs.len(), "run")];
    facts.extend(first.meta.scope.shard.map(|shard| format!("shard {shard}")));
    let mut document = Document::new(&first.meta.spec, &facts);
    document.answer = answer::of_comparisons(results).into_iter().next().or_else(|| Some(decay::answer(first)));
    experiment::add_caveats(results, &mut document);
    let shows_failures = request.only_failures || !first.meta.scope.task_patterns.is_empty();
    for run in runs.iter().filter(|run| shows_failures && run.meta.is_base()) {
        decay::add_failures(run, &format!("What went wrong in {}", arm_name(&run.meta, runs)), &mut document);
    }

    for (run, test) in runs.iter().filter_map(|run| Some((run, run.decay.as_ref()?))) {
        let Answer { tone, text } = decay::answer(run);
        document.section(heading(run, runs), Block::Callout(tone, text));
        decay::add_curve(run, test, &mut document);
        document.warnings.extend(decay::early_ends(run).into_iter().map(|it| it.about([arm_name(&run.meta, runs)])));
    }
    for compared in results.groups.iter().flat_map(|group| &group.comparisons) {
        experiment::add_headline(compared, results, &mut document);
        if !compared.is_identical {
            verdict::add_figures(&compared.comparison, &mut document);
            document.add(comparison::turns(&compared.comparison.turns, [&compared.name(), "Current"]));
            document.say(Tone::Dim.on(
                "Each row is tested alone. The answer goes by the last, and allows for the number of comparisons.",
            ));
        }
    }
    results.engines.iter().for_each(|change| engines::add_overall(change, &mut document));
    first.decay.iter().for_each(|test| decay::add_rubric(test, &mut document));
    experiment::add_paid(results, &mut document);
    document.next_steps.extend(next_steps::open_page(runs, request));
    document
}

fn heading(run: &Run, runs: &[Run]) -> String {
    let version = run.meta.arm.against().map(|version| format!(" as in {version}")).unwrap_or_default();
    let name = spec_name(&run.meta, runs);
    format!("{}{version}, on {}", name.strip_suffix(".decay").unwrap_or(&name), run.meta.requested_engine())
}
