//! One engine against another, with a line for each skill.

use indexmap::IndexSet;

use super::transcript::{self, Extent};
use super::{answer, figures, gallery, next_steps, verdict};
use crate::base::text;
use crate::report::document::{Answer, Block, Cell, Depth, Document, Fit, Table, Text, Tone, row};
use crate::results::analysis::compare::{Comparison, Measure, Standing, Verdict};
use crate::results::analysis::engines::{DEFAULT_MARGIN, EngineChange, Gain, SkillChange, SkillVerdict};
use crate::results::analysis::experiment;
use crate::results::analysis::pair::ExperimentPair;
use crate::results::record::Run;

/// What to call the older side and the newer.
fn names(change: &EngineChange) -> [String; 2] {
    let readings: [fn(&Run) -> String; 2] = [|run| run.meta.requested_engine(), |run| run.meta.engine()];
    let distinct = readings.into_iter().map(|name| change.runs().map(name)).find(|[a, b]| a != b);
    distinct.unwrap_or(["A".into(), "B".into()])
}

fn word(verdict: SkillVerdict) -> Text {
    match verdict {
        SkillVerdict::Broke => Tone::Bad.on("broke"),
        SkillVerdict::NoLongerNeeded => Tone::Strong.on("no longer needed"),
        SkillVerdict::NotSure => Tone::Warn.on("not sure"),
        SkillVerdict::StillHelps => Tone::Good.on("still helps"),
    }
}

/// What becomes of the skills on each newer engine, and then how the engines compare.
pub fn findings(changes: &[EngineChange]) -> Vec<Answer> {
    let overall = changes.iter().filter_map(|change| change.overall(of_engines));
    changes.iter().filter_map(of_skills).chain(overall).collect()
}

/// The headline of a comparison of engines. Where that names no difference, the rates say more than its caveat.
fn of_engines(comparison: &Comparison) -> Answer {
    let (headline, measure) = (verdict::headline(comparison), comparison.main_measure());
    let is_plain = comparison.conclusion.standing == Standing::Inconclusive && comparison.conclusion.suspect.is_none();
    let Some([before, after]) = verdict::rates(&comparison.test(measure)).filter(|_| is_plain) else { return headline };
    let ([a, b], label) = (verdict::sides(comparison), verdict::label(measure));
    let when = comparison.turns.last().map(|last| format!(" at turn {}", last.turn)).unwrap_or_default();
    answer::joined([Answer::new(headline.tone, format!("{label}{when} is {after} {b}, and {before} {a}.")), headline])
}

/// `None` if there is no control and no skill broke, since nothing is then known of any one skill.
fn of_skills(change: &EngineChange) -> Option<Answer> {
    let (skills, worst) = (&change.skills, change.skills[0].verdict);
    if worst != SkillVerdict::Broke && skills.iter().all(|skill| skill.gains[1].is_none()) {
        return None;
    }
    let name = |skill: &SkillChange| skill.between.b.meta.skill_or_spec().to_owned();
    let noun = answer::noun_of(skills.iter().map(|skill| skill.between.b));
    let part = |alike: &[SkillChange]| {
        let is_one = alike.len() == 1;
        let who = if is_one && noun == "skill" { name(&alike[0]) } else { text::count(alike.len(), noun) };
        let words = match (alike[0].verdict, is_one) {
            (SkillVerdict::Broke, _) => "broke",
            (SkillVerdict::NoLongerNeeded, true) => "is no longer needed",
            (SkillVerdict::NoLongerNeeded, false) => "are no longer needed",
            (SkillVerdict::StillHelps, true) => "still helps",
            (SkillVerdict::StillHelps, false) => "still help",
            (SkillVerdict::NotSure, _) => return format!("caliper is not sure about {who}"),
        };
        format!("{who} {words}")
    };
    let tone = match worst {
        SkillVerdict::Broke => Tone::Bad,
        SkillVerdict::StillHelps => Tone::Good,
        _ => Tone::Strong,
    };
    let [_, newer] = names(change);
    let place = match change.runs()[1].meta.rehearsal {
        true if newer == "B" => "In the rehearsal B".to_owned(),
        true => format!("In a rehearsal of {newer}"),
        false if newer == "B" => "In B".to_owned(),
        false => format!("On {newer}"),
    };
    let (open, sure): (Vec<_>, Vec<_>) =
        skills.chunk_by(|a, b| a.verdict == b.verdict).partition(|alike| alike[0].verdict == SkillVerdict::NotSure);
    let mut clauses = [sure, open].map(|parts| text::list_with_and(parts.into_iter().map(part))).to_vec();
    clauses.retain(|clause| !clause.is_empty());
    Some(Answer::new(tone, format!("{place}, {}.", clauses.join("; "))))
}

/// `+50 points (+10 to +80)`, with the measure if that is not success.
fn gain(Gain { verdict, broken_tasks, measure, test }: &Gain, has_range: bool) -> Text {
    if test.tasks == 0 {
        return figures::unknown();
    }
    let tone = match verdict {
        Verdict::Improved => Tone::Good,
        Verdict::Regressed => Tone::Bad,
        Verdict::Inconclusive => Tone::Plain,
    };
    let is_news = has_range && *broken_tasks > 0 && *verdict != Verdict::Regressed;
    let broken = is_news.then(|| format!(", {} worse", text::count(*broken_tasks, "task")));
    let points = verdict::change_in_points(test).replace(" points", "");
    let range = test.interval.filter(|_| has_range).map(|interval| format!(" ({})", verdict::range(interval)));
    let measure = (*measure != Measure::Success).then(|| format!(" in {measure}"));
    tone.on(points)
        + Tone::Dim.on(range.unwrap_or_default() + &measure.unwrap_or_default())
        + Tone::Bad.on(broken.unwrap_or_default())
}

/// `100% → 20%`: the skill on the two engines, with what is shown of that.
fn between(comparison: &Comparison) -> Text {
    let (measure, conclusion) = (comparison.main_measure(), &comparison.conclusion);
    let Some([a, b]) = verdict::rates(&comparison.test(measure)) else { return figures::unknown() };
    let remark = match conclusion.standing {
        Standing::Regressed if !conclusion.has_alarm_in_totals() => {
            Tone::Bad.on(format!(" {} broke", text::count(conclusion.broken_tasks.len(), "task")))
        }
        Standing::Regressed => Tone::Bad.on(" worse"),
        Standing::Improved => Tone::Good.on(" better"),
        Standing::NoWorse => Tone::Good.on(" no worse"),
        _ => Text::default(),
    };
    let measure = (measure != Measure::Success).then(|| format!(" in {measure}"));
    Text::from(format!("{a} → {b}")) + remark + Tone::Dim.on(measure.unwrap_or_default())
}

/// Adds a line for each skill, and the engines' verdict. `runs` include those of the newer engine.
pub fn add(change: &EngineChange, runs: &[Run], document: &mut Document) {
    let row = |SkillChange { verdict, between: comparison, gains: [before, now] }: &SkillChange| {
        let name =
            Cell::linked(experiment::spec_name(&comparison.b.meta, runs), gallery::anchor_of_worst(comparison.b));
        let [before, now] = [(before, false), (now, true)].map(|(it, has_range)| it.map(|it| gain(&it, has_range)));
        row![name, word(*verdict), between(comparison), before.unwrap_or_default(), now.unwrap_or_default()]
    };
    let columns = [
        ("Skill", Fit::Wraps),
        ("Verdict", Fit::Whole),
        ("With the skill", Fit::Wraps),
        ("Gain before", Fit::Number),
        ("Gain now", Fit::Number),
    ];
    let ([older, newer], table) = (names(change), Table::new(&columns, change.skills.iter().map(row)));
    document.section(format!("From {older} to {newer}"), Block::Table(table.without_empty_columns()));
    let margin = change.margin.unwrap_or(DEFAULT_MARGIN);
    document.say(Tone::Dim.on(match change.skills.iter().any(|skill| skill.gains[1].is_some()) {
        true => format!(
            "A gain is what the skill adds to its control, in points, with the range that it could be in. A skill is \
             called needless only if its control is shown to be better, or within {margin} points of it."
        ),
        false => "These results have no control, so they cannot tell whether a skill is still needed.".to_owned(),
    }));
    add_overall(change, document);
}

/// Adds the verdict on the two engines over all their tasks, with its figures.
pub fn add_overall(change: &EngineChange, document: &mut Document) {
    let [older, newer] = names(change);
    change.overall(|comparison| {
        super::add_finding(format!("{newer} against {older}"), verdict::headline(comparison), document);
        verdict::add_figures(comparison, document);
    });
}

/// The report of `compare` for two experiments.
pub fn document(pair: &ExperimentPair, depth: Depth) -> Document {
    let ExperimentPair { a, b, changes, only_in } = pair;
    let skills = || changes.iter().flat_map(|change| &change.skills);
    let specs: IndexSet<_> = skills().map(|skill| experiment::spec_name(&skill.between.b.meta, b.runs)).collect();
    let title = if specs.len() == 1 { specs[0].clone() } else { text::count(specs.len(), "skill") };
    let mut document = Document::new(title, &["two experiments".to_owned()]);
    document.answer = Some(answer::joined(findings(changes)));
    if b.runs.iter().any(|run| run.meta.rehearsal) {
        document.warn(super::REHEARSAL);
    }
    changes.iter().for_each(|change| add(change, b.runs, &mut document));

    let side = |runs: &[Run]| {
        let engines: IndexSet<_> = runs.iter().map(|run| super::engine_and_cli(&run.meta)).collect();
        let first = &runs[0].meta;
        Text::from(format!("{} · {} · {}", text::list(engines), super::k(first), first.timestamp.strftime("%F")))
    };
    let mut facts = vec![("A", side(a.runs)), ("B", side(b.runs))];
    let unpaired = ["Only in A", "Only in B"].into_iter().zip(only_in).filter(|(_, names)| !names.is_empty());
    facts.extend(unpaired.map(|(label, names)| (label, text::list(names).into())));
    let changed: IndexSet<_> =
        skills().flat_map(|skill| &skill.between.notices.skill_drift).map(|it| it.name).collect();
    facts.extend((!changed.is_empty()).then(|| ("Edited", text::excerpt(&text::list(changed), 300).into())));
    document.section("The experiments", Block::Facts(facts));

    for (side, runs) in [("A", a.runs), ("B", b.runs)].into_iter().filter(|_| depth == Depth::Verbose) {
        let extent = Extent::of(a.runs.iter().chain(b.runs));
        document.section(format!("Attempts: {side}"), Block::Entries(transcript::of_experiment(runs, extent)));
    }
    document.warnings = pair.warnings();
    document.next_steps = next_steps::after_engines(changes);
    document
}
