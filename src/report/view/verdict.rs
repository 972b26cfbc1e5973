//! The answer of a comparison: first in plain words, then in figures, then by which method.

use crate::base::text;
use crate::report::document::{Answer, Block, Document, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::{Change, Comparison, Fall, Measure, Method, More, Standing, Test, Verdict};
use crate::results::analysis::stats::{Interval, TOLERANCE};
use crate::results::record::Meta;

/// How a sentence speaks of A and of B: "with greeter", "on codex" or "in run B".
pub fn sides(comparison: &Comparison) -> [String; 2] {
    let (a, b, [a_label, b_label]) = (&comparison.a.meta, &comparison.b.meta, &comparison.notices.labels);
    let side = |meta: &Meta, other: &Meta, label: &Option<String>, letter: &str| match (&meta.arm.against(), label) {
        (Some(version), _) if meta.arm.against() != other.arm.against() => format!("with {version}"),
        (None, _) if other.arm.against().is_some() && meta.ablated == other.ablated => {
            format!("with the current {}", meta.rules_under_test().unwrap_or("skill"))
        }
        (None, Some(label)) if meta.ablated != other.ablated => label.clone(),
        _ if meta.requested_engine() != other.requested_engine() => format!("on {}", meta.requested_engine()),
        _ if meta.engine() != other.engine() && meta.agent.resolved_model.is_some() => format!("on {}", meta.engine()),
        _ => format!("in run {letter}"),
    };
    [side(a, b, a_label, "A"), side(b, a, b_label, "B")]
}

/// The measures that there is something to say of.
fn measures(comparison: &Comparison) -> impl Iterator<Item = (Measure, Test)> {
    [Measure::Success, Measure::Items, Measure::Activation]
        .into_iter()
        .map(|measure| (measure, comparison.test(measure)))
        .filter(|(measure, test)| test.tasks > 0 && (*measure != Measure::Items || comparison.items.has_partial_credit))
}

/// The words for what the agent does if `measure` has this verdict, such as "succeeds more often".
fn deed(measure: Measure, verdict: Verdict) -> String {
    let more = if verdict == Verdict::Improved { "more" } else { "less" };
    match measure {
        Measure::Success => format!("succeeds {more} often"),
        Measure::Items => format!("meets {more} of what you expect"),
        Measure::Activation => format!("picks the right skills {more} often"),
    }
}

/// The answer, in a sentence or two that a skill's author can act on.
pub fn headline(comparison: &Comparison) -> Answer {
    let conclusion = &comparison.conclusion;
    let tone = match conclusion.standing {
        Standing::Regressed => Tone::Bad,
        Standing::Doubtful | Standing::Unmeasured => Tone::Warn,
        Standing::Improved | Standing::NoWorse => Tone::Good,
        Standing::Unchanged | Standing::Inconclusive => Tone::Strong,
    };
    let remarks = what_is_unknown(comparison).into_iter().chain(price_of_rules(comparison));
    let answer = answer(comparison) + &remarks.collect::<String>();
    let is_good = matches!(conclusion.standing, Standing::Improved | Standing::NoWorse);
    // An answer that is unsure of the totals already says that they may have fallen.
    let is_news = |fall: &Fall| is_good || (conclusion.standing == Standing::Inconclusive && fall.task_name.is_some());
    let Some(fall) = conclusion.suspect.filter(is_news) else { return Answer::new(tone, answer) };
    let place =
        fall.task_name.map(|task| format!(" in the task `{}`", comparison.b.title_of(task))).unwrap_or_default();
    let ([a, b], what) = ([fall.a_mean, fall.b_mean].map(numbers::percent), label(fall.measure));
    Answer::new(Tone::Warn, format!("{answer} {what} fell from {a} to {b}{place}, which could be chance."))
}

/// A sentence with the range of the first rate that the attempts without a verdict leave open.
fn what_is_unknown(comparison: &Comparison) -> Option<String> {
    let (measure, test) = measures(comparison).find(|(_, test)| test.a_range.or(test.b_range).is_some())?;
    let ([a, b], [before, after]) = (sides(comparison), rates(&test)?);
    let sentence = format!(" {} is {after} {b}, and {before} {a}.", label(measure));
    (comparison.unknown_attempts > 0).then_some(sentence)
}

/// A sentence with what an attempt takes on each side, if a rules file is tested. That is paid for in every request,
/// whether or not it helps.
fn price_of_rules(comparison: &Comparison) -> Option<String> {
    comparison.b.meta.rules_under_test().filter(|_| comparison.conclusion.standing != Standing::Unchanged)?;
    let (tokens, cost) = (comparison.costs.tokens_per_attempt?, comparison.costs.cost_per_attempt);
    let [before, after] = [|change: Change| change.a_mean, |change: Change| change.b_mean].map(|mean| {
        let dollars = cost.map(|cost| format!(" ({})", numbers::dollars(mean(cost)))).unwrap_or_default();
        format!("{} tokens{dollars}", numbers::tokens(mean(tokens).round() as u64))
    });
    let [a, b] = sides(comparison);
    Some(format!(" An attempt takes {after} {b}, and {before} {a}."))
}

/// A's rate and B's, each as a range if it is not known.
pub fn rates(test: &Test) -> Option<[String; 2]> {
    let rate = |mean: Option<f64>, range: Option<Interval>| range.map(numbers::range).or(mean.map(numbers::percent));
    Some([rate(test.a_mean, test.a_range)?, rate(test.b_mean, test.b_range)?])
}

/// `+50 points`, or `0 to +50 points` if some attempts or items have no verdict.
pub fn change_in_points(test: &Test) -> String {
    let [a, b] = [(test.a_mean, test.a_range), (test.b_mean, test.b_range)].map(|(mean, range)| {
        range.unwrap_or(Interval { low: mean.unwrap_or_default(), high: mean.unwrap_or_default() })
    });
    let [least, most] = [b.low - a.high, b.high - a.low].map(numbers::points);
    if least == most { format!("{most} points") } else { format!("{least} to {most} points") }
}

fn answer(comparison: &Comparison) -> String {
    let (conclusion, [a, b]) = (&comparison.conclusion, sides(comparison));
    let does = |verdict| {
        let measure = measures(comparison).find(|(_, test)| test.verdict == verdict).map(|(measure, _)| measure);
        format!("the agent {} {b} than {a}", deed(measure.unwrap_or(Measure::Success), verdict))
    };
    let has = |verdict| measures(comparison).any(|(_, test)| test.verdict == verdict);
    let margin = conclusion.margin.unwrap_or_default();
    let unknown = text::count(comparison.unknown_attempts.max(1), "attempt");
    match conclusion.standing {
        Standing::Regressed if !conclusion.broken_tasks.is_empty() => {
            let names =
                text::list(conclusion.broken_tasks.iter().map(|name| format!("`{}`", comparison.b.title_of(name))));
            let (noun, verb) = if conclusion.broken_tasks.len() == 1 { ("task", "does") } else { ("tasks", "do") };
            format!("Worse: the {noun} {} {verb} clearly worse {b} than {a}. Start there.", text::excerpt(&names, 200))
        }
        Standing::Regressed => {
            let task = comparison.evidence.worst_task.and_then(|fall| fall.task_name);
            let lead = task.map(|task| format!(" Start with the task `{}`.", comparison.b.title_of(task)));
            format!("Worse: {}.{}", does(Verdict::Regressed), lead.unwrap_or_default())
        }
        Standing::Doubtful => {
            format!("Perhaps worse: {}, but among so many tests that could be chance.", does(Verdict::Regressed))
        }
        Standing::Improved => format!("Better: {}.", does(Verdict::Improved)),
        Standing::NoWorse if has(Verdict::Regressed) => {
            format!("No worse than your margin: {}, but by less than {margin} points.", does(Verdict::Regressed))
        }
        Standing::NoWorse => format!("No worse: the agent does as well {b} as {a}, to within {margin} points."),
        Standing::Unchanged => {
            let subject = comparison.b.meta.rules_under_test().unwrap_or("The skill");
            format!("{subject} is unchanged, so both arms are the same attempts, paid for once.")
        }
        Standing::Unmeasured if comparison.unknown_attempts == 0 && comparison.items.ungraded > 0 => {
            let items = text::count(comparison.items.ungraded, "item");
            format!("Cannot tell: {items} with no verdict could change the answer.")
        }
        Standing::Unmeasured if conclusion.could_hide_regression => format!(
            "Cannot tell: {unknown} gave no verdict or did not run, which could hide a regression. Fix the cause, \
             then use --resume."
        ),
        Standing::Unmeasured if conclusion.could_undo_gain => format!(
            "Cannot tell: the agent seems to do better {b}, but {unknown} gave no verdict or did not run, which \
             could undo that. Fix the cause, then use --resume."
        ),
        Standing::Unmeasured => "Cannot tell: nothing was measured independently on both sides.".into(),
        Standing::Inconclusive if conclusion.margin.is_some() => {
            format!("Not sure yet: the agent could be more than {margin} points worse {b} than {a}.")
        }
        Standing::Inconclusive if has(Verdict::Improved) => {
            format!("Perhaps better: {}, but among so many tests that could be chance.", does(Verdict::Improved))
        }
        Standing::Inconclusive if is_open(comparison) => {
            format!("Not sure yet: there are too few attempts to tell whether the agent does better {b} or {a}.")
        }
        Standing::Inconclusive => {
            format!("No difference seen: the agent scores the same {b} as {a}. That does not prove them equal.")
        }
    }
}

/// Whether there is a sign of a difference.
fn is_open(comparison: &Comparison) -> bool {
    let differs = |(_, test): (Measure, Test)| test.delta.is_some_and(|delta| delta.abs() > TOLERANCE);
    measures(comparison).any(differs) || comparison.conclusion.suspect.or(comparison.conclusion.unsettled).is_some()
}

/// How to get a sure answer, without raising the chance of a false one.
fn advice(comparison: &Comparison) -> Option<String> {
    let (a, b, conclusion) = (&comparison.a.meta, &comparison.b.meta, &comparison.conclusion);
    let is_unsure = matches!(conclusion.standing, Standing::Improved | Standing::NoWorse) && !conclusion.is_sure;
    if !matches!(conclusion.standing, Standing::Doubtful | Standing::Inconclusive) && !is_unsure {
        return None;
    }
    // Roughly the k that would settle the clearest gap.
    let k = measures(comparison).filter_map(|(_, test)| test.k_to_settle).min();
    let has_margin = conclusion.margin.is_some();
    let is_of_engines = a.is_base() && b.is_base() && a.requested_engine() != b.requested_engine();
    let is_one_command = a.command.is_some() && a.command == b.command && (a.is_base() != b.is_base() || is_of_engines);
    Some(match k {
        _ if b.scope.shard.is_some() => "For the whole answer, merge the shards.".to_owned(),
        // `decay` takes neither `--margin` nor `--until-sure` between engines.
        _ if is_one_command && is_of_engines && comparison.b.decay.is_some() => {
            "To be surer, run it with a larger --k.".to_owned()
        }
        _ if is_one_command && is_of_engines && !has_margin && !b.scope.until_sure => {
            "To learn whether it is as good, to within 10 points, add --margin 10 --until-sure --reuse.".to_owned()
        }
        None if !has_margin && conclusion.standing == Standing::Inconclusive && !is_open(comparison) => {
            let more = if is_one_command && !b.scope.until_sure { " --until-sure --reuse" } else { "" };
            format!("To show that the two are as good, to within 10 points, repeat the command with --margin 10{more}.")
        }
        _ if is_one_command && b.scope.until_sure => {
            "To go on, repeat the command with --resume and a larger --k.".to_owned()
        }
        _ if is_one_command => "To settle it, repeat the command with --until-sure --reuse.".to_owned(),
        Some(k) if !has_margin => {
            format!("To settle a gap of this size, make both runs once more, at about --k {k} and without --reuse.")
        }
        _ => "To settle it, make both runs once more, with a larger --k and without --reuse.".to_owned(),
    })
}

pub fn range(Interval { low, high }: Interval) -> String {
    let end = |delta: f64| match delta {
        _ if delta.abs() < TOLERANCE || delta.abs() >= 0.001 => numbers::points(delta),
        ..0.0 => "just under 0".to_owned(),
        _ => "just over 0".to_owned(),
    };
    format!("{} to {}", end(low), end(high))
}

pub fn word(verdict: Verdict) -> Text {
    match verdict {
        Verdict::Improved => Tone::Good.on("improved"),
        Verdict::Regressed => Tone::Bad.on("regressed"),
        Verdict::Inconclusive => Tone::Dim.on("inconclusive"),
    }
}

/// `improved: 0% → 100%, +100 points (could be +60 to +100)`.
fn line(test: &Test) -> Option<Text> {
    let [a, b] = rates(test)?;
    let change = format!(": {a} → {b}, {}", change_in_points(test));
    // Without this, the interval would read as if it narrowed the range.
    let basis = if test.a_range.or(test.b_range).is_some() { " if what has no verdict is left out" } else { "" };
    Some(word(test.verdict) + change + Tone::Dim.on(format!(" (could be {}{basis})", range(test.interval?))))
}

fn amount(change: Change, write: fn(f64) -> String) -> Text {
    let ends = change.interval.map(|range| [range.low, range.high].map(|end| numbers::change(end, write)));
    let range = ends.filter(|[low, high]| low != high).map(|[low, high]| format!(" (could be {low} to {high})"));
    let [a, b, delta] = [write(change.a_mean), write(change.b_mean), numbers::change(change.delta, write)];
    Text::from(format!("{a} → {b} an attempt, {delta}")) + Tone::Dim.on(range.unwrap_or_default())
}

pub fn tokens(change: Change) -> Text {
    amount(change, |count| numbers::tokens(count.round() as u64))
}

pub fn label(measure: Measure) -> &'static str {
    match measure {
        Measure::Success => "Success",
        Measure::Items => "Items met",
        Measure::Activation => "Activation",
    }
}

/// The figures behind the headline, and what to do if they do not settle it.
pub fn add_figures(comparison: &Comparison, document: &mut Document) {
    let mut facts = Vec::new();
    for (measure, test) in measures(comparison) {
        let last = comparison.turns.last().filter(|_| measure == Measure::Success);
        let at = last.map(|last| format!(", at turn {}", last.turn));
        facts.extend(line(&test).map(|line| (label(measure), line + at.unwrap_or_default())));
    }
    if let (Some(margin), Some(no_worse)) = (comparison.conclusion.margin, comparison.conclusion.no_worse) {
        let open = &comparison.conclusion.not_within_margin;
        let open: Vec<_> = measures(comparison).map(|(measure, _)| measure).filter(|it| open.contains(it)).collect();
        let shown = match (no_worse, &open[..]) {
            (true, _) => Tone::Good.on("shown"),
            (false, []) => Tone::Warn.on("not shown"),
            (false, _) => Tone::Warn.on(format!("not shown for {}", text::list(open.iter().map(Measure::to_string)))),
        };
        facts.push(("No worse", shown + format!(", with a margin of {margin} points")));
    }
    facts.extend(comparison.costs.tokens_per_attempt.map(|change| ("Tokens", tokens(change))));
    facts.extend(comparison.costs.cost_per_attempt.map(|change| ("Cost", amount(change, numbers::dollars))));
    if !facts.is_empty() {
        document.add(Block::Facts(facts));
    }
    if comparison.items.has_partial_credit && comparison.items.ungraded > 0 {
        document.say(format!(
            "The judge gave no verdict on {}, so the test takes only the items that were always graded. A run \
             with --control or --against has every item graded.",
            text::count(comparison.items.ungraded, "item")
        ));
    }
    let sentences: Vec<_> = advice(comparison).into_iter().chain(beyond(comparison)).collect();
    if !sentences.is_empty() {
        document.say(sentences.join(" "));
    }
}

/// What the change could be on other tasks, for the first measure that has a verdict or else for the first.
fn beyond(comparison: &Comparison) -> Option<String> {
    let (measure, test) = measures(comparison).min_by_key(|(_, test)| test.verdict == Verdict::Inconclusive)?;
    let beyond = test.beyond_these_tasks?;
    let lesson = match beyond.needs_more {
        More::Tasks => "More tasks would teach more than more attempts.",
        More::Attempts => "More attempts would teach more than more tasks, since most of the spread is chance.",
    };
    let what = label(measure).to_lowercase();
    Some(format!(
        "On other tasks like these, the change in {what} could be {} points. {lesson}",
        range(beyond.interval)
    ))
}

pub fn add_method(comparison: &Comparison, document: &mut Document) {
    let p_value = |(measure, test): (Measure, Test)| {
        let p = test.p_value?;
        Some(format!("{measure} {}", if p < 0.0001 { "p < 0.0001".to_owned() } else { format!("p = {p:.4}") }))
    };
    let p_values: Vec<_> = measures(comparison).filter_map(p_value).collect();
    let method = match comparison.method {
        Method::Exact => "an exact test".to_owned(),
        Method::Sequential { rounds } => format!("a sequential test on {}", text::count(rounds, "whole round")),
    };
    if !p_values.is_empty() {
        let ranges = "Each end of a range holds with 95% confidence.";
        document.say(Tone::Dim.on(format!("Method: {method}; {}. {ranges}", text::list(p_values))));
    }
}
