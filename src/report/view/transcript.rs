//! What an agent said and did, step by step.

use super::{evidence, figures, files, judge};
use crate::base::limits::TRANSCRIPT_BYTES;
use crate::base::text;
use crate::base::transcript::Step;
use crate::report::document::{Entry, Passage, Speaker, Tone};
use crate::report::numbers;
use crate::results::analysis::experiment;
use crate::results::record::{Attempt, Detail, OpenedBy, Run, TaskRecord, shorten};

/// The bytes that all the transcripts in one report of text share. However many there are, each keeps `LEAST_ROOM`.
const ALL_ROOM: usize = 32 << 20;
const LEAST_ROOM: usize = 20_000;

/// How much of a transcript a report shows.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The bytes that the whole transcript may take.
    pub room: usize,
    pub room_of_a_step: usize,
}

impl Extent {
    /// The extent for a report that only quotes from transcripts.
    pub const SUMMARY: Self = Self { room: TRANSCRIPT_BYTES, room_of_a_step: 1000 };

    /// The extent for a report of text that shows every attempt of `runs`.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Self {
        let attempts = runs.into_iter().flat_map(Run::all_attempts);
        let sizes = attempts.flat_map(|attempt| attempt.body.get()).map(|detail| size(&detail));
        Self { room: text::fair_share(sizes, ALL_ROOM).clamp(LEAST_ROOM, TRANSCRIPT_BYTES), ..Self::SUMMARY }
    }
}

/// About how many bytes the transcript in `detail` takes.
fn size(detail: &Detail) -> usize {
    let turns = detail.turns.iter().map(|turn| turn.prompt.len() + shorten::size(&turn.transcript, &turn.output));
    shorten::size(detail.steps(), &detail.output) + turns.sum::<usize>()
}

pub fn passages(prompt: Option<&str>, steps: &[Step], answer: &str, extent: Extent) -> Vec<Passage> {
    let short =
        shorten::shorten(steps, answer, extent.room, "to fit this report; --format json has all that was saved");
    let (steps, answer) = short.as_ref().map_or((steps, answer), |short| (&short.steps, &short.answer));
    let step = |step: &Step| match step {
        Step::User(text) => Passage::by_user("user", text),
        Step::Assistant(text) => Passage::by_agent(text),
        Step::Injected(skill) => Passage::new("invoked", skill),
        Step::Cut(what) => Passage::new("cut", what),
        Step::Call(call) if call.by_subagent => {
            Passage::new(format!("subagent: {}", text::excerpt(&call.name, 30)), call.input_text())
        }
        Step::Call(call) => Passage::new(text::excerpt(&call.name, 40), call.input_text()),
        Step::Return(result) => Passage::new(if result.failed { "↳ failed" } else { "↳ result" }, &result.output),
    };
    let prompt = prompt.map(|prompt| Passage::by_user("user", prompt));
    let mut passages: Vec<_> = prompt.into_iter().chain(steps.iter().map(step)).collect();
    if !answer.is_empty() && passages.last().is_none_or(|last| last.text != answer) {
        passages.push(Passage::by_agent(answer));
    }
    passages
        .iter_mut()
        .for_each(|passage| passage.text = text::abridge(&passage.text, extent.room_of_a_step).into_owned());
    passages
}

/// The transcript of an attempt. A conversation has its turns numbered, and closes with why it ended.
pub fn of_attempt(task: &TaskRecord, attempt: &Attempt, detail: &Detail, extent: Extent) -> Vec<Passage> {
    if task.has_checkpoints {
        return of_decay(attempt, detail, extent);
    }
    let mut passages = passages(task.prompt.as_deref(), detail.steps(), &detail.output, extent);
    let Some(log) = &attempt.conversation else { return passages };
    let openings = passages.iter_mut().filter(|passage| passage.speaker == Some(Speaker::User));
    for (opening, facts) in openings.zip(&log.turns) {
        let is_simulated = matches!(facts.opened_by, OpenedBy::User | OpenedBy::NotTold);
        opening.label = format!("{} {}", facts.turn, if is_simulated { "simulated user" } else { "user" });
    }
    passages.push(Passage::new("ended", log.ended.explanation()));
    passages
}

/// The turns of a conversation of `decay`, each checkpoint with its verdict.
fn of_decay(attempt: &Attempt, detail: &Detail, extent: Extent) -> Vec<Passage> {
    let sizes = detail.turns.iter().map(|turn| shorten::size(&turn.transcript, &turn.output));
    let extent = Extent { room: text::fair_share(sizes, extent.room), ..extent };
    let mut all = Vec::new();
    for (facts, said) in attempt.turns().iter().zip(&detail.turns) {
        let prompt = text::abridge(&said.prompt, extent.room_of_a_step.min(extent.room));
        all.push(Passage::by_user(format!("turn {}", facts.turn), prompt));
        all.extend(passages(None, &said.transcript, &said.output, extent));
        all.extend(facts.events.filter(|it| it.compacted).map(|_| Passage::new("context", "compacted")));
        let checkpoint = attempt.checkpoint(facts.turn).filter(|_| facts.opened_by == OpenedBy::Checkpoint);
        all.extend(checkpoint.map(|checkpoint| Passage::new("judge", judge::at_checkpoint(checkpoint))));
    }
    all
}

/// What `render` printed, if it printed anything.
pub fn rendering(detail: &Detail) -> Option<Passage> {
    (!detail.render_output.is_empty()).then(|| Passage::new("render", text::abridge(&detail.render_output, 2000)))
}

/// What an attempt took and loaded, in a few words each.
pub fn facts(attempt: &Attempt) -> Vec<String> {
    let mut facts = vec![numbers::seconds(attempt.duration_seconds)];
    facts.extend(attempt.conversation.as_ref().map(|log| text::count(log.turns.len(), "turn")));
    facts.extend(attempt.activation.loaded.as_ref().map(|names| format!("loaded {}", text::list(names))));
    facts.extend(attempt.reused_from.as_ref().map(|run| format!("reused from {run}")));
    facts
}

/// An entry for each attempt of `run`, with its title after `prefix`.
pub fn attempts(run: &Run, prefix: &str, extent: Extent) -> Vec<Entry> {
    let entry = |task: &TaskRecord, attempt: &Attempt| {
        let mut passages = match attempt.body.get() {
            Ok(detail) => {
                let mut passages = of_attempt(task, attempt, &detail, extent);
                passages.extend(rendering(&detail));
                passages.extend(files::passages(&detail.changed_files, &run.files));
                passages
            }
            Err(cause) => vec![Passage::new("error", format!("cannot read the transcript: {cause}"))],
        };
        passages.extend(evidence::on_activation(task, attempt).into_iter().chain(evidence::on_success(attempt)));
        let approval = attempt.judge.reasoning.as_ref().filter(|_| attempt.judge.passed == Some(true));
        passages.extend(approval.map(|reasoning| Passage::new("judge", reasoning)));
        passages.extend(judge::quotes(attempt).into_iter().chain(judge::doubts(&run.meta, attempt)));
        let miss = if attempt.has_wrong_activation() { "  wrong activation" } else { "" };
        let title = figures::mark(attempt.outcome)
            + format!(" {prefix}{} #{}  ", task.title(), attempt.number)
            + Tone::Dim.on(format!("{} · {}", figures::outcome(attempt.outcome), facts(attempt).join(" · ")))
            + Tone::Bad.on(miss);
        Entry::new(title, passages)
    };
    run.tasks.iter().flat_map(|task| task.attempts.iter().map(move |attempt| entry(task, attempt))).collect()
}

/// An entry for each attempt of an experiment's `runs`.
pub fn of_experiment(runs: &[Run], extent: Extent) -> Vec<Entry> {
    let of_run = |run: &Run| attempts(run, &format!("{}: ", experiment::arm_name(&run.meta, runs)), extent);
    runs.iter().flat_map(of_run).collect()
}
