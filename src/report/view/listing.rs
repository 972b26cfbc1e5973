//! Saved runs.

use indexmap::IndexMap;

use super::figures;
use crate::agent::backend::version;
use crate::base::{host, text};
use crate::report::document::{Block, Cell, Document, Fit, Table, Text, Tone, row};
use crate::report::numbers;
use crate::results::store::prune::Pruning;
use crate::results::store::{StoredRun, Summary};

const LONGEST_TREND: usize = 40;

fn rates(summary: &Summary) -> [Cell; 2] {
    let rate = |rate: f64| figures::tone(rate).on(numbers::percent(rate));
    let [success, activation] = summary.ranges;
    [(summary.avg_score, success), (summary.avg_activation_score, activation)]
        .map(|(mean, range)| range.map(figures::range_text).or(mean.map(rate)).unwrap_or_else(figures::unknown).into())
}

/// The latest run of each spec, with the number of its runs.
pub fn specs(all_series: &[(String, usize, &StoredRun, &Summary)]) -> Document {
    let row = |(series, runs, entry, summary): &(String, usize, &StoredRun, &Summary)| {
        let [success, activation] = rates(summary);
        row![
            series.as_str(),
            runs.to_string(),
            entry.id.as_str(),
            engine(summary),
            success,
            activation,
            state(entry, summary)
        ]
    };
    let [runs, success, activation] = ["Runs", "Success", "Activation"].map(|name| (name, Fit::Number));
    let columns = [
        ("Spec", Fit::Whole),
        runs,
        ("Latest", Fit::Whole),
        ("Engine", Fit::Wraps),
        success,
        activation,
        ("Variant", Fit::Wraps),
    ];
    let table = Table::new(&columns, all_series.iter().map(row)).without_empty_columns();
    Document { blocks: vec![Block::Table(table)], ..Document::default() }
}

/// One spec's runs, oldest first.
pub fn runs(series: &str, runs: &[(StoredRun, Summary)]) -> Document {
    let mut document = Document::new(series, &[text::count(runs.len(), "run")]);
    if runs.iter().any(|(_, summary)| summary.rehearsal) {
        document.warn(super::REHEARSAL);
    }
    let row = |(entry, summary): &(StoredRun, Summary)| {
        let [success, activation] = rates(summary);
        row![entry.id.as_str(), engine(summary), summary.k.to_string(), success, activation, state(entry, summary)]
    };
    let [k, success, activation] = ["k", "Success", "Activation"].map(|name| (name, Fit::Number));
    let columns = [("Run", Fit::Whole), ("Engine", Fit::Wraps), k, success, activation, ("Variant", Fit::Wraps)];
    document.add(Block::table(&columns, runs.iter().map(row)));
    let whole = runs.iter().map(|(_, summary)| summary);
    let mut by_engine = IndexMap::<_, Vec<_>>::new();
    for run in
        whole.filter(|run| run.is_full() && run.shard.is_none() && run.task_patterns.is_empty() && !run.interrupted)
    {
        by_engine.entry((&run.engine, &run.model)).or_default().push(run);
    }
    let mut trends = Vec::new();
    for runs in by_engine.values() {
        trends.extend(trend(runs, |run| run.avg_score).map(|trend| ("Success", trend)));
        trends.extend(trend(runs, |run| run.avg_activation_score).map(|trend| ("Activation", trend)));
    }
    document.section("Trend", Block::Facts(trends));
    document
}

/// The backend, the version of its CLI and the model, as words between which a narrow terminal can break.
fn engine(summary: &Summary) -> Text {
    let version = summary.cli_version.as_deref().and_then(version::number).map(|number| format!(" {number}"));
    let model = summary.engine.split_once(':').map(|(_, model)| format!(" {model}"));
    Text::from(summary.backend.as_str()) + Tone::Dim.on(version.unwrap_or_default()) + model.unwrap_or_default()
}

fn state(entry: &StoredRun, summary: &Summary) -> Text {
    let unfinished =
        summary.interrupted.then(|| if entry.is_live() { "(running)" } else { "(interrupted)" }.to_owned());
    let partial = (!summary.task_patterns.is_empty()).then(|| "(some tasks)".to_owned());
    let notes: Vec<_> =
        [summary.shard.map(|shard| format!("(shard {shard})")), partial, unfinished].into_iter().flatten().collect();
    let mut arm =
        Vec::from_iter((!summary.ablated.is_empty()).then(|| format!("without {}", summary.ablated.join(", "))));
    arm.extend(summary.arm.against().map(|version| format!("against:{version}")));
    let gap = if arm.is_empty() || notes.is_empty() { "" } else { " " };
    Text::from(arm.join(", ") + gap) + Tone::Warn.on(notes.join(" "))
}

/// A sparkline of `rate` over `runs`, which are whole, unablated and on one engine. Other runs measure something else.
fn trend(runs: &[&Summary], rate: fn(&Summary) -> Option<f64>) -> Option<Text> {
    let runs = &runs[runs.len().saturating_sub(LONGEST_TREND)..];
    let rates: Vec<f64> = runs.iter().filter_map(|run| rate(run)).collect();
    let rates @ [first, .., last] = &rates[..] else { return None };
    let bar = |rate: &f64| {
        figures::tone(*rate).on(["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"][((rate * 7.0).round() as usize).min(7)])
    };
    let ends = format!("  {} → {}", numbers::percent(*first), numbers::percent(*last));
    let mut versions: Vec<_> = runs.iter().filter_map(|run| version::number(run.cli_version.as_deref()?)).collect();
    versions.dedup();
    let cli = match versions[..] {
        [] => String::new(),
        [only] => format!(", CLI {only}"),
        [first, .., last] => format!(", CLI {first} → {last}"),
    };
    let basis = Tone::Dim.on(format!(" over {} runs of {}{cli}", rates.len(), runs[0].engine));
    Some(rates.iter().map(bar).collect::<Text>() + ends + basis)
}

/// What `prune` removes. `verb` says whether it has done so or only would.
pub fn pruning(pruning: &Pruning, verb: &str) -> Document {
    let Pruning { runs, experiments, files, bytes, labelled } = pruning;
    let mut document = Document::default();
    let paths: Vec<_> = runs.iter().chain(experiments).map(|path| host::shown(path)).collect();
    if !paths.is_empty() {
        document.say(Tone::Dim.on(paths.join("\n")));
    }
    if runs.is_empty() && files.is_empty() {
        document.say("There is nothing to remove.");
    } else {
        let [runs, experiments, files] = [(runs, "run"), (experiments, "experiment"), (files, "kept file")]
            .map(|(paths, noun)| text::count(paths.len(), noun));
        document.say(format!("{verb} {runs}, {experiments} and {files}: {}.", numbers::bytes(*bytes)));
    }
    if !labelled.is_empty() {
        document.say("These runs stay, since a person has labelled their attempts. To remove one, name it:");
        let commands: Vec<_> = labelled.iter().map(|run| format!("caliper prune {}", text::shell_word(run))).collect();
        document.say(Tone::Dim.on(commands.join("\n")));
    }
    document
}
