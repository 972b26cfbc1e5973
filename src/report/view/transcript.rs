//! What an agent said and did, step by step.

use super::{evidence, figures, files, judge};
use crate::base::limits::{PAGE_TRANSCRIPTS_BYTES, TRANSCRIPT_BYTES};
use crate::base::text;
use crate::base::transcript::Step;
use crate::report::document::{Depth, Entry, Link, Passage, Speaker, Tone};
use crate::report::numbers;
use crate::results::record::{Attempt, Detail, OpenedBy, Run, TaskRecord, shorten};

/// However many transcripts a report has, each keeps this much.
const LEAST_ROOM: usize = 20_000;

/// How much of each transcript a report shows.
#[derive(Clone, Copy)]
pub struct Extent {
    pub depth: Depth,
    /// The bytes that one transcript may take.
    room: usize,
}

impl Extent {
    /// The extent for a report that only quotes from transcripts.
    pub const SUMMARY: Self = Self { depth: Depth::Summary, room: TRANSCRIPT_BYTES };

    /// The extent for a report that shows those attempts of `runs` that are `wanted`.
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>, wanted: fn(&Attempt) -> bool, depth: Depth) -> Self {
        let mut sizes = Vec::new();
        let attempts = runs.into_iter().flat_map(Run::all_attempts).filter(|attempt| wanted(attempt));
        for detail in attempts.flat_map(|attempt| attempt.body.get()) {
            sizes.push(shorten::size(detail.steps(), &detail.output));
            sizes.extend(detail.turns.iter().map(|turn| shorten::size(&turn.transcript, &turn.output)));
        }
        Self { depth, room: text::fair_share(sizes, PAGE_TRANSCRIPTS_BYTES).clamp(LEAST_ROOM, TRANSCRIPT_BYTES) }
    }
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
    let limit = if extent.depth == Depth::Everything { 50_000 } else { 1000 };
    passages.iter_mut().for_each(|passage| passage.text = text::abridge(&passage.text, limit).into_owned());
    passages
}

/// The transcript of an attempt. A conversation has its turns numbered, and closes with why it ended.
pub fn of_attempt(task: &TaskRecord, attempt: &Attempt, detail: &Detail, extent: Extent) -> Vec<Passage> {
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

/// Names a transcript in a page. `key` tells its run from the page's others.
fn anchor(key: usize, task: usize, attempt: &Attempt) -> String {
    format!("attempt-{key}-{task}-{}", attempt.number)
}

/// A link to each of the failures at one task that is `wanted`.
pub fn links(key: usize, index: usize, task: &TaskRecord, wanted: fn(&Attempt) -> bool) -> impl Iterator<Item = Link> {
    task.attempts.iter().filter(move |attempt| wanted(attempt)).map(move |attempt| Link {
        mark: figures::failure_mark(attempt.outcome),
        title: format!("{} #{}", task.title(), attempt.number),
        anchor: anchor(key, index, attempt),
    })
}

/// The attempts of `run` that are `wanted`, each title after `prefix`. `key` tells the run from the page's others.
pub fn attempts(run: &Run, key: usize, prefix: &str, extent: Extent, wanted: fn(&Attempt) -> bool) -> Vec<Entry> {
    let entry = |index: usize, task: &TaskRecord, attempt: &Attempt| {
        let mut passages = match attempt.body.get() {
            Ok(detail) => {
                let mut passages = of_attempt(task, attempt, &detail, extent);
                let rendering = Some(text::abridge(&detail.render_output, 2000)).filter(|said| !said.is_empty());
                passages.extend(rendering.map(|said| Passage::new("render", said)));
                passages.extend(files::passages(&detail.changed_files, &run.files, extent.depth));
                passages
            }
            Err(cause) => vec![Passage::new("error", format!("cannot read the transcript: {cause}"))],
        };
        passages.extend(evidence::on_activation(task, attempt).into_iter().chain(evidence::on_success(attempt)));
        let approval = attempt.judge.reasoning.as_ref().filter(|_| attempt.judge.passed == Some(true));
        passages.extend(approval.map(|reasoning| Passage::new("judge", reasoning)));
        passages.extend(judge::passages(&run.meta, attempt));
        let mut facts = vec![figures::outcome(attempt.outcome).to_owned(), numbers::seconds(attempt.duration_seconds)];
        facts.extend(attempt.conversation.as_ref().map(|log| text::count(log.turns.len(), "turn")));
        facts.extend(attempt.activation.loaded.as_ref().map(|names| format!("loaded {}", text::list(names))));
        facts.extend(attempt.reused_from.as_ref().map(|run| format!("reused from {run}")));
        let miss = if attempt.activation.passed == Some(false) { "  wrong activation" } else { "" };
        let title = figures::mark(attempt.outcome)
            + format!(" {prefix}{} #{}  ", task.title(), attempt.number)
            + Tone::Dim.on(facts.join(" · "))
            + Tone::Bad.on(miss);
        Entry { title, passages, is_failure: attempt.is_failure(), anchor: Some(anchor(key, index, attempt)) }
    };
    let mut entries = Vec::new();
    for (index, task) in run.tasks.iter().enumerate() {
        entries
            .extend(task.attempts.iter().filter(|attempt| wanted(attempt)).map(|attempt| entry(index, task, attempt)));
    }
    entries
}
