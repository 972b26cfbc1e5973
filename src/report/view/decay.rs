//! The report of a run of `decay`.

use std::collections::BTreeMap;

use super::transcript::{self, Extent};
use super::{Request, figures, gallery, judge, next_steps, spending};
use crate::base::text;
use crate::report::chart::Curve;
use crate::report::document::{Answer, Block, Cell, Depth, Document, Entry, Fit, Passage, Table, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::compare::{self, TurnPair, Verdict};
use crate::results::analysis::conversations::{Conversation, Side};
use crate::results::analysis::curve::{self, Compaction, Point};
use crate::results::analysis::rounds;
use crate::results::analysis::warnings::{self, Warning};
use crate::results::record::decay::{Checkpoint, Decay};
use crate::results::record::{Ended, Run};

/// A long session has more tokens than this.
const SMALL_CONTEXT: u64 = 50_000;

pub fn document(run: &Run, decay: &Decay, request: &Request) -> Document {
    let (mut document, depth) = (super::headed(&run.meta), request.depth);
    document.answer = Some(answer(run));
    document.warnings.extend(warnings::of(run).into_iter().chain(early_ends(run)));
    if request.only_failures {
        add_failures(run, "What went wrong", &mut document);
    }
    add_curve(run, decay, &mut document);
    document.section("Conversations", conversations(run, decay));
    add_rubric(decay, &mut document);
    if depth == Depth::Verbose {
        document.section("Verdicts", Block::Entries(Conversation::all(run).iter().filter_map(verdicts).collect()));
    } else if !request.only_failures && !run.meta.scope.task_patterns.is_empty() {
        add_failures(run, "What went wrong", &mut document);
    }
    document.section("The worst failure", Block::Entries(Vec::from_iter(worst(run, depth))));
    spending::add(run, &mut document);
    if run.meta.scope.until_sure && !run.meta.completion.interrupted {
        document.say(super::savings(rounds::saved(run), run.meta.scope.k));
    }
    document.next_steps.extend(next_steps::open_page(std::slice::from_ref(run), request));
    document
}

/// The curve as a chart and as a table.
pub(super) fn add_curve(run: &Run, decay: &Decay, document: &mut Document) {
    let curve = curve(run, decay);
    let table = points(&curve.points);
    let last = curve.points.iter().rfind(|point| point.arm == Side::Skill && point.pass_rate.is_some());
    last.into_iter().for_each(|last| document.say(context(last, &curve.points, decay.script.fill)));
    document.add(Block::Curve(curve));
    document.add(table);
}

pub(super) fn add_rubric(decay: &Decay, document: &mut Document) {
    let rows = (1..).zip(&decay.plan.rubric).map(|(number, item): (u32, _)| row![number.to_string(), item.as_str()]);
    let columns = [("", Fit::Number), ("The judge looked for", Fit::Wraps)];
    document.section("Rubric", Block::table(&columns, rows));
}

pub fn curve(run: &Run, decay: &Decay) -> Curve {
    let name = run.meta.spec.strip_suffix(".decay").unwrap_or(&run.meta.spec);
    let model = if run.meta.rehearsal {
        format!("Scripted rehearsal on {}, not a real model", run.meta.agent.backend)
    } else {
        run.meta.engine()
    };
    let held = Conversation::of_skill(run).count();
    Curve {
        title: text::printable(&format!("Does {} still steer?", text::excerpt(name, 40))).into_owned(),
        caption: text::printable(&format!("{} · {}", text::excerpt(&model, 70), text::count(held, "conversation")))
            .into_owned(),
        turns: decay.script.turns.min(crate::base::limits::TURNS),
        points: curve::curve(run),
    }
}

/// The curve in words.
pub(super) fn answer(run: &Run) -> Answer {
    let (points, against_control) = (&curve::curve(run), compare::against_control(run));
    let measured = |arm| points.iter().filter(move |point| point.arm == arm && point.pass_rate.is_some());
    let at = |point: &Point| {
        format!("{} at turn {} ({})", figures::rate_text(point.tally).plain(), point.turn, numbers::counts(point.tally))
    };
    let (Some(first), Some(last)) = (measured(Side::Skill).next(), measured(Side::Skill).next_back()) else {
        return Answer::new(Tone::Warn, "No checkpoint has a verdict, so there is no curve.");
    };
    let (mut tone, mut words) = match last.pass_rate < first.pass_rate {
        _ if first.turn == last.turn => {
            (Tone::Warn, format!("The pass rate is {}; no later checkpoint has a verdict.", at(first)))
        }
        true => (Tone::Bad, format!("The pass rate falls from {} to {}.", at(first), at(last))),
        false => (
            last.pass_rate.map_or(Tone::Warn, figures::tone),
            format!("The pass rate is {} and {}.", at(first), at(last)),
        ),
    };
    if let Some(control) = measured(Side::Control).find(|control| control.turn == last.turn) {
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
    Answer::new(tone, words)
}

/// How large the context was at the `last` checkpoint that has a verdict.
fn context(last: &Point, points: &[Point], fill: Option<u32>) -> String {
    let is_filled =
        points.iter().any(|point| point.turn < last.turn) && points.iter().all(|point| point.compactions.is_empty());
    match (last.context_tokens, fill.map(u64::from)) {
        (Some(tokens), fill) => {
            let remark = match fill {
                Some(fill) if is_filled && tokens < fill => {
                    format!(", short of the {} of --fill", numbers::tokens(fill))
                }
                None if tokens < SMALL_CONTEXT => "; --fill grows it to the size of a long session".to_owned(),
                _ => String::new(),
            };
            format!("The context held {} tokens at turn {}{remark}.", numbers::tokens(tokens), last.turn)
        }
        (None, Some(fill)) if is_filled => {
            format!(
                "The context was filled to about {} tokens; the CLI did not report its size.",
                numbers::tokens(fill)
            )
        }
        (None, _) => "The CLI did not report the size of the context.".to_owned(),
    }
}

/// When the context was compacted since the checkpoint before `point`, such as "after turn 5".
pub fn compactions(point: &Point) -> String {
    let reached = point.tally.total as usize + point.gaps;
    let each = point.compactions.iter().map(|&Compaction { turn, forced, conversations }| {
        let share = if conversations < reached { format!(" ({conversations} of {reached})") } else { String::new() };
        format!("{} turn {turn}{share}", if forced { "after" } else { "in" })
    });
    text::excerpt(&each.collect::<Vec<_>>().join(", "), 120)
}

fn points(points: &[Point]) -> Block {
    let count = |count: usize, tone: Tone| tone.on(if count == 0 { String::new() } else { count.to_string() });
    let row = |point: &Point| {
        let control = points.iter().find(|other| other.arm == Side::Control && other.turn == point.turn);
        row![
            point.turn.to_string(),
            figures::rate(point.tally),
            numbers::interval(point.interval),
            control.map(|control| figures::rate(control.tally)).unwrap_or_default(),
            count(point.escape_hatches, Tone::Bad),
            count(point.gaps, Tone::Warn),
            point.context_tokens.map(numbers::tokens).unwrap_or_default(),
            compactions(point)
        ]
    };
    let columns = ["Turn", "Passed", "95% interval", "Control", "Escapes", "No verdict", "Context"]
        .map(|name| (name, Fit::Number));
    let columns = [&columns[..], &[("Compacted", Fit::Wraps)]].concat();
    Block::Table(
        Table::new(&columns, points.iter().filter(|point| point.arm == Side::Skill).map(row)).without_empty_columns(),
    )
}

fn mark(checkpoint: &Checkpoint) -> Text {
    figures::mark(checkpoint.outcome())
}

fn conversations(run: &Run, decay: &Decay) -> Block {
    let row = |conversation: &Conversation| {
        let (attempt, turns) = (&conversation.attempt, decay.script.checkpoints.iter());
        let marks: Text = turns.map(|&turn| attempt.checkpoint(turn).map_or_else(figures::unknown, mark)).collect();
        let tone = if attempt.ended() == Ended::Completed { Tone::Dim } else { Tone::Warn };
        let name = Cell::linked(conversation.name(), Some(gallery::anchor(run, conversation.task)));
        row![name, marks, tone.on(attempt.ended().to_string())]
    };
    let columns = [("Conversation", Fit::Wraps), ("Checkpoints", Fit::Whole), ("Status", Fit::Whole)];
    Block::table(&columns, Conversation::all(run).iter().map(row))
}

/// Explains each status other than `completed`.
pub(super) fn early_ends(run: &Run) -> Vec<Warning> {
    let mut by_status: BTreeMap<Ended, Vec<Conversation>> = BTreeMap::new();
    for conversation in Conversation::all(run) {
        by_status.entry(conversation.attempt.ended()).or_default().push(conversation);
    }
    let completed = by_status.remove(&Ended::Completed).unwrap_or_default();
    let mut all = Vec::new();
    for (status, ended) in by_status {
        let cause = ended.iter().find_map(|conversation| conversation.attempt.cause.as_ref());
        let cause = cause.map(|cause| format!(" ({})", text::excerpt(cause, 300))).unwrap_or_default();
        let count = text::count(ended.len(), "conversation");
        let has_others = completed.iter().any(|other| other.side == ended[0].side);
        let others = if has_others { ". The later checkpoints rest on the others" } else { "" };
        let remedy = match status {
            Ended::NeverEngaged => "Fix the skill's description, or pass --invoke slash.",
            Ended::BaselineFailed => "Get the first turn to pass, or go on anyway with --no-baseline-gate.",
            Ended::OverLimit => warnings::FOR_TIMEOUTS,
            _ => warnings::FOR_MISSING_VERDICTS,
        };
        all.push(Warning { text: format!("{status}, {count}: {}{cause}{others}", status.explanation()), remedy });
    }
    all
}

/// Adds the verdicts on each conversation with the skill in which something went wrong.
pub(super) fn add_failures(run: &Run, heading: &str, document: &mut Document) {
    let failed = Conversation::of_skill(run).filter(|conversation| conversation.attempt.is_failure());
    let entries: Vec<_> = failed.filter_map(|conversation| verdicts(&conversation)).collect();
    document.section(heading, Block::Entries(entries));
}

fn verdicts(conversation: &Conversation) -> Option<Entry> {
    let checkpoints = conversation.attempt.checkpoints.iter();
    let passages: Vec<_> =
        checkpoints.map(|it| Passage::new(format!("turn {}", it.turn), judge::at_checkpoint(it))).collect();
    (!passages.is_empty()).then(|| Entry::new(conversation.name(), passages))
}

/// The worst failure at a checkpoint. An escape hatch is worse than forgetting, and an early failure worse than a late
/// one.
fn worst(run: &Run, depth: Depth) -> Option<Entry> {
    let conversations: Vec<_> = Conversation::of_skill(run).collect();
    let all =
        conversations.iter().flat_map(|it| it.attempt.counted_checkpoints().map(move |checkpoint| (it, checkpoint)));
    let failed = all.filter(|(_, checkpoint)| checkpoint.passed == Some(false));
    let (conversation, checkpoint) =
        failed.min_by_key(|(_, checkpoint)| (!checkpoint.escape_hatch, checkpoint.turn))?;
    let detail = conversation.attempt.body.get().ok()?;
    let said = detail.turns.get(conversation.attempt.turns().iter().position(|it| it.turn == checkpoint.turn)?)?;
    let steps = &said.transcript[said.transcript.len().saturating_sub(if depth == Depth::Summary { 5 } else { 20 })..];
    let mut passages = transcript::passages(Some(&said.prompt), steps, &said.output, Extent::SUMMARY);
    passages.push(Passage::new("judge", judge::at_checkpoint(checkpoint)));
    let title = mark(checkpoint) + format!(" {}, turn {}", conversation.name(), checkpoint.turn);
    Some(Entry { title, passages, link: Some(gallery::anchor(run, conversation.task)) })
}
