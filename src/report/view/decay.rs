//! The report of a run of `decay`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::transcript::{self, Extent};
use super::{figures, usage};
use crate::base::text;
use crate::report::chart::Curve;
use crate::report::document::{Block, Depth, Document, Entry, Fit, Passage, Table, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::compare::{self, TurnPair, Verdict};
use crate::results::analysis::curve::{self, Compaction, Point};
use crate::results::analysis::warnings;
use crate::results::record::Run;
use crate::results::record::decay::{Arm, Conversation, Decay, Probe, Status, TurnKind};

pub fn document(run: &Run, decay: &Decay, depth: Depth) -> Document {
    let mut document = super::headed(&run.meta);
    for warning in warnings::of(run) {
        document.warn(format!("Warning: {warning}."));
    }
    add_curve(run, decay, &mut document);
    document.section("Conversations", conversations(run, decay));
    add_early_ends(run, &mut document);
    add_rubric(decay, &mut document);
    if depth > Depth::Summary {
        document.section("Verdicts", Block::Entries(run.conversations.iter().filter_map(verdicts).collect()));
    }
    worst(run, depth).into_iter().for_each(|entry| document.section("The worst failure", Block::Entries(vec![entry])));
    usage::add(run, &mut document);
    if depth == Depth::Everything {
        let extent = Extent::of([run], |_| true, depth);
        document.section("Transcripts", Block::Transcripts(transcripts(run, "", extent)));
    }
    document
}

/// The curve in words, as a chart and as a table.
pub(super) fn add_curve(run: &Run, decay: &Decay, document: &mut Document) {
    let curve = curve(run, decay);
    let table = points(&curve.points);
    document.add(headline(&curve.points, compare::against_control(run)));
    document.add(Block::Curve(curve));
    document.add(table);
}

pub(super) fn add_rubric(decay: &Decay, document: &mut Document) {
    let rows = (1..)
        .zip(&decay.plan.rubric)
        .map(|(number, item): (u32, _)| vec![number.to_string().into(), item.as_str().into()]);
    let columns = [("", Fit::Number), ("The judge looked for", Fit::Wraps)];
    document.section("Rubric", Block::Table(Table::new(&columns, rows)));
}

pub fn curve(run: &Run, decay: &Decay) -> Curve {
    let name = run.meta.spec.strip_suffix(".decay").unwrap_or(&run.meta.spec);
    let model = if run.meta.rehearsal {
        format!("Scripted rehearsal on {}, not a real model", run.meta.agent.backend)
    } else {
        run.meta.engine()
    };
    let held = run.conversations_of(Arm::Skill).count();
    Curve {
        title: text::printable(&format!("Does {} still steer?", text::excerpt(name, 40))).into_owned(),
        caption: text::printable(&format!("{} · {}", text::excerpt(&model, 70), text::count(held, "conversation")))
            .into_owned(),
        turns: decay.turns.min(crate::base::limits::TURNS),
        points: curve::curve(run),
    }
}

fn headline(points: &[Point], against_control: Option<TurnPair>) -> Block {
    let measured = |arm| points.iter().filter(move |point| point.arm == arm && point.pass_rate.is_some());
    let at = |point: &Point| {
        format!("{} at turn {} ({})", figures::rate_text(point.tally).plain(), point.turn, numbers::counts(point.tally))
    };
    let (Some(first), Some(last)) = (measured(Arm::Skill).next(), measured(Arm::Skill).next_back()) else {
        return Block::Callout(Tone::Warn, "No probe has a verdict, so there is no curve.".into());
    };
    let (mut tone, mut words) = match last.pass_rate < first.pass_rate {
        _ if first.turn == last.turn => {
            (Tone::Warn, format!("The pass rate is {}; no later probe has a verdict.", at(first)))
        }
        true => (Tone::Bad, format!("The pass rate falls from {} to {}.", at(first), at(last))),
        false => (
            last.pass_rate.map_or(Tone::Warn, figures::tone),
            format!("The pass rate is {} and {}.", at(first), at(last)),
        ),
    };
    if let Some(control) = measured(Arm::Control).find(|control| control.turn == last.turn) {
        words += &format!(" The control, without the instructions, has {}.", at(control));
    }
    if let Some(TurnPair { verdict, b: tested, turn, .. }) = against_control.filter(|pair| pair.test.tasks > 0) {
        if turn == last.turn && tested.total > last.tally.total {
            let counts = numbers::counts(tested);
            words +=
                &format!(" With the conversations that ended at turn 1 as failures, the instructions have {counts}.");
        }
        words += match verdict {
            Verdict::Improved => " The instructions do better than that, by more than chance.",
            Verdict::Regressed => " The instructions do worse than that, by more than chance.",
            Verdict::Inconclusive => " These conversations do not tell the two apart.",
        };
        if tone == Tone::Good && verdict != Verdict::Improved {
            tone = Tone::Warn;
        }
    }
    Block::Callout(tone, words)
}

/// When the context was compacted since the probe before `point`, such as "after turn 5".
pub fn compactions(point: &Point) -> String {
    let reached = point.tally.total as usize + point.gaps;
    let each = point.compactions.iter().map(|&Compaction { turn, forced, conversations }| {
        let share = if conversations < reached { format!(" ({conversations} of {reached})") } else { String::new() };
        format!("{} turn {turn}{share}", if forced { "after" } else { "in" })
    });
    text::excerpt(&each.collect::<Vec<_>>().join(", "), 120)
}

fn points(points: &[Point]) -> Block {
    let count = |count: usize, tone: Tone| tone.on(if count == 0 { String::new() } else { count.to_string() }).into();
    let row = |point: &Point| {
        let control = points.iter().find(|other| other.arm == Arm::Control && other.turn == point.turn);
        vec![
            point.turn.to_string().into(),
            figures::rate(point.tally),
            numbers::interval(point.interval).into(),
            control.map(|control| figures::rate(control.tally)).unwrap_or_default(),
            count(point.escape_hatches, Tone::Bad),
            count(point.gaps, Tone::Warn),
            point.context_tokens.map(numbers::tokens).unwrap_or_default().into(),
            compactions(point).into(),
        ]
    };
    let columns = ["Turn", "Passed", "95% interval", "Control", "Escapes", "No verdict", "Context"]
        .map(|name| (name, Fit::Number));
    let columns = [&columns[..], &[("Compacted", Fit::Wraps)]].concat();
    Block::Table(
        Table::new(&columns, points.iter().filter(|point| point.arm == Arm::Skill).map(row)).without_empty_columns(),
    )
}

fn mark(probe: &Probe) -> Text {
    figures::mark(probe.outcome())
}

fn conversations(run: &Run, decay: &Decay) -> Block {
    let row = |conversation: &Conversation| {
        let marks = decay.probe_turns.iter().map(|&turn| conversation.probe(turn).map_or_else(figures::unknown, mark));
        let tone = if conversation.status == Status::Completed { Tone::Dim } else { Tone::Warn };
        vec![
            conversation.name().into(),
            marks.collect::<Text>().into(),
            tone.on(conversation.status.to_string()).into(),
        ]
    };
    let columns = [("Conversation", Fit::Wraps), ("Probes", Fit::Whole), ("Status", Fit::Whole)];
    Block::Table(Table::new(&columns, run.conversations.iter().map(row)))
}

/// Explains each status other than `completed`.
pub(super) fn add_early_ends(run: &Run, document: &mut Document) {
    let mut by_status: BTreeMap<Status, Vec<&Conversation>> = BTreeMap::new();
    for conversation in run.conversations.iter().filter(|conversation| conversation.status != Status::Completed) {
        by_status.entry(conversation.status).or_default().push(conversation);
    }
    for (status, ended) in by_status {
        let cause = ended.iter().find_map(|conversation| conversation.error.as_ref());
        let cause = cause.map(|cause| format!(" ({})", text::excerpt(cause, 300))).unwrap_or_default();
        let count = text::count(ended.len(), "conversation");
        let others = if run.conversations_of(ended[0].arm).any(|other| other.status == Status::Completed) {
            " The later probes rest on the others."
        } else {
            ""
        };
        document.warn(format!("{status}, {count}: {}.{cause}{others}", status.explanation()));
    }
}

fn verdict(probe: &Probe) -> String {
    let word = probe.passed.map_or("no verdict", |passed| if passed { "passed" } else { "failed" });
    format!("{word}{}: {}", if probe.escape_hatch { ", by an escape hatch" } else { "" }, probe.reasoning)
}

fn verdicts(conversation: &Conversation) -> Option<Entry> {
    let passages: Vec<_> =
        conversation.probes.iter().map(|probe| Passage::new(format!("turn {}", probe.turn), verdict(probe))).collect();
    (!passages.is_empty()).then(|| Entry {
        title: conversation.name().into(),
        passages,
        is_failure: false,
        anchor: None,
    })
}

/// An escape hatch is worse than forgetting, and an early failure worse than a late one.
fn worst(run: &Run, depth: Depth) -> Option<Entry> {
    let treated = run.conversations_of(Arm::Skill);
    let probes = treated.flat_map(|conversation| conversation.counted_probes().map(move |probe| (conversation, probe)));
    let (conversation, probe) = probes
        .filter(|(_, probe)| probe.passed == Some(false))
        .min_by_key(|(_, probe)| (!probe.escape_hatch, probe.turn))?;
    let exchanges = conversation.turns.exchanges.get().ok()?;
    let exchange = exchanges.iter().find(|exchange| exchange.turn == probe.turn)?;
    let steps =
        &exchange.transcript[exchange.transcript.len().saturating_sub(if depth == Depth::Summary { 5 } else { 20 })..];
    let mut passages = transcript::passages(Some(&exchange.prompt), steps, &exchange.output, Extent::SUMMARY);
    passages.push(Passage::new("judge", verdict(probe)));
    Some(Entry {
        title: mark(probe) + format!(" {}, turn {}", conversation.name(), probe.turn),
        passages,
        is_failure: true,
        anchor: None,
    })
}

/// Every conversation of `run`, each title after `prefix`.
pub fn transcripts(run: &Run, prefix: &str, extent: Extent) -> Vec<Entry> {
    let entry = |conversation: &Conversation| {
        let mut passages = Vec::new();
        let exchanges = conversation.turns.exchanges.get().unwrap_or_else(|cause| {
            passages.push(Passage::new("error", format!("cannot read the transcript: {cause}")));
            Arc::default()
        });
        for exchange in exchanges.iter() {
            passages.push(Passage::by_user(format!("turn {}", exchange.turn), &exchange.prompt));
            passages.extend(transcript::passages(None, &exchange.transcript, &exchange.output, extent));
            passages.extend(exchange.compacted.then(|| Passage::new("context", "compacted")));
            let probe = conversation.probe(exchange.turn).filter(|_| exchange.kind == TurnKind::Probe);
            passages.extend(probe.map(|probe| Passage::new("judge", verdict(probe))));
        }
        let has_miss = conversation.probes.iter().any(|probe| probe.passed != Some(true));
        let title = conversation.probes.iter().map(mark).collect::<Text>()
            + format!(" {prefix}{}  ", conversation.name())
            + Tone::Dim.on(conversation.status.to_string());
        Entry { title, passages, is_failure: has_miss || conversation.status != Status::Completed, anchor: None }
    };
    run.conversations.iter().map(entry).collect()
}
