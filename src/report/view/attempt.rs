//! One attempt as a page shows it: the answer, the files, each item with its reason, and the transcript.

use std::sync::Arc;

use super::transcript::{self, Extent};
use super::{diagnosis, evidence, figures, files, judge};
use crate::base::limits::TRANSCRIPT_BYTES;
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::base::transcript::Step;
use crate::report::document::Passage;
use crate::report::numbers;
use crate::results::record::{Attempt, ChangedFile, Detail, Finding, Run, TaskRecord};

/// The most that is shown of one step of a transcript, or of one file's text.
const MOST_OF_ONE_TEXT: usize = 50_000;
/// The middle steps of a transcript are left out sooner than the steps are cut to less than this.
const LEAST_OF_A_STEP: usize = 120;

pub struct AttemptView {
    pub status: Status,
    /// The status in a word or two, such as "Timeout".
    pub word: String,
    pub facts: Vec<String>,
    pub diagnosis: Option<String>,
    /// What the answer is to, if that is not the task's prompt.
    pub question: Option<String>,
    /// In Markdown.
    pub answer: String,
    pub files: Vec<FileView>,
    pub items: Vec<ItemView>,
    /// Whatever else bears on the outcome.
    pub notes: Vec<Passage>,
    pub transcript: Vec<Passage>,
    /// Whether some text was cut to fit the room that it was given.
    pub is_cut: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    NoVerdict,
}

serde_plain::derive_display_from_serialize!(Status);

pub struct FileView {
    pub path: String,
    pub facts: String,
    /// The hash and the size under which the run's files have it, if they do.
    pub kept: Option<(String, usize)>,
    pub is_image: bool,
    pub diff: String,
    /// It is empty if there is a diff.
    pub text: String,
}

pub struct ItemView {
    pub status: Status,
    pub text: String,
    pub reason: String,
    pub quote: String,
}

impl Status {
    fn of(passed: Option<bool>) -> Self {
        passed.map_or(Self::NoVerdict, |passed| if passed { Self::Passed } else { Self::Failed })
    }

    pub fn mark(self) -> &'static str {
        match self {
            Self::Passed => "✓",
            Self::Failed => "✗",
            Self::NoVerdict => "?",
        }
    }
}

fn status(attempt: &Attempt) -> (Status, String) {
    let (status, word) = match attempt.outcome {
        outcome if outcome.is_unusable() => (Status::NoVerdict, figures::outcome(outcome)),
        Outcome::TaskFail => (Status::Failed, "failed"),
        outcome if outcome.success() == Some(false) => (Status::Failed, figures::outcome(outcome)),
        _ if attempt.stopped_at_first_turn() => (Status::Failed, "ended at turn 1"),
        Outcome::Pass if attempt.has_wrong_activation() => (Status::Failed, "passed, but chose wrong"),
        _ if attempt.has_wrong_activation() => (Status::Failed, "chose wrong"),
        _ if !attempt.hook_failures.is_empty() => (Status::Failed, "a hook failed"),
        Outcome::Pass => (Status::Passed, "passed"),
        _ if attempt.activation.passed.is_some() => (Status::Passed, "chose right"),
        _ => (Status::NoVerdict, "not graded"),
    };
    (status, word[..1].to_uppercase() + &word[1..])
}

fn items(task: &TaskRecord, attempt: &Attempt) -> Vec<ItemView> {
    let item = |passed, text: &str, reason: &str| ItemView {
        status: Status::of(passed),
        text: text.to_owned(),
        reason: reason.to_owned(),
        quote: String::new(),
    };
    let of_finding = |finding: &Finding| item(finding.passed, &finding.check, &finding.evidence);
    let mut items: Vec<_> = attempt.check_results.iter().map(of_finding).collect();
    let (assert, judge) = (&attempt.assert, &attempt.judge);
    if assert.passed.is_some() || (assert.evidence.is_some() && attempt.cause.is_none()) {
        items.push(item(assert.passed, "assert", assert.evidence.as_deref().unwrap_or_default()));
    }
    let judged = match (&judge.items[..], &judge.reasoning) {
        ([], Some(reasoning)) => vec![item(judge.passed, task.expect.as_deref().unwrap_or("expect"), reasoning)],
        ([], None) => task.expect_items.iter().map(|text| item(None, text, "The judge was not asked.")).collect(),
        (findings, _) => findings.iter().map(of_finding).collect(),
    };
    let quoted =
        |(number, item)| ItemView { quote: judge::quote(judge, number).unwrap_or_default().to_owned(), ..item };
    items.extend((1..).zip(judged).map(quoted));
    items.extend(
        attempt.checkpoints.iter().map(|it| item(it.passed, &format!("Turn {}", it.turn), &judge::at_checkpoint(it))),
    );
    items
}

fn file(file: &ChangedFile, run: &Run) -> FileView {
    let whole = run.files.whole_text(file);
    let text = whole.as_deref().or(file.content.as_deref()).filter(|_| file.diff.is_none()).unwrap_or_default();
    let hash = file.hash.clone().filter(|hash| run.files.has(hash));
    FileView {
        path: file.path.clone(),
        facts: files::describe(file, &run.files),
        kept: hash.map(|hash| (hash, file.bytes.unwrap_or_default() as usize)),
        is_image: file.is_image(),
        diff: file.diff.clone().unwrap_or_default(),
        text: text::abridge(text, MOST_OF_ONE_TEXT).into_owned(),
    }
}

/// The last message of the user in a conversation of several turns, with its number.
fn last_question(attempt: &Attempt, detail: &Detail) -> Option<String> {
    let turn = attempt.turns().last().map(|facts| facts.turn).filter(|turn| *turn > 1)?;
    let in_steps =
        detail.steps().iter().rev().find_map(|step| if let Step::User(said) = step { Some(said) } else { None });
    let said = detail.turns.last().map(|turn| &turn.prompt).or(in_steps)?;
    Some(format!("Turn {turn}: {}", text::excerpt(said, 200)))
}

/// The steps between the prompt and the answer, which the page shows apart. A conversation is shown whole.
fn steps(task: &TaskRecord, attempt: &Attempt, detail: &Detail) -> Vec<Passage> {
    let extent = Extent { room: TRANSCRIPT_BYTES, room_of_a_step: MOST_OF_ONE_TEXT };
    if attempt.conversation.is_some() {
        return transcript::of_attempt(task, attempt, detail, extent);
    }
    let steps = match detail.steps() {
        [earlier @ .., Step::Assistant(last)] if *last == detail.output => earlier,
        steps => steps,
    };
    transcript::passages(None, steps, "", extent)
}

/// Cuts the longest of `texts` until all fit `room`. Tells how much they then take, and whether any was cut.
fn share_out(texts: Vec<&mut String>, room: usize) -> (usize, bool) {
    let share = text::fair_share(texts.iter().map(|text| text.len()), room);
    let (mut used, mut is_cut) = (0, false);
    for text in texts {
        is_cut |= text.len() > share;
        *text = text::abridge(text, share).into_owned();
        used += text.len();
    }
    (used, is_cut)
}

impl AttemptView {
    /// The attempt with about `room` bytes of text at most. The transcript is cut sooner than the rest.
    pub fn of(run: &Run, task: &TaskRecord, attempt: &Attempt, room: usize) -> Self {
        let mut notes = evidence::on_activation(task, attempt);
        notes.extend(evidence::besides_items(attempt).into_iter().chain(judge::doubts(&run.meta, attempt)));
        let detail = attempt.body.get().unwrap_or_else(|cause| {
            notes.push(Passage::new("error", format!("cannot read the transcript: {cause}")));
            Arc::default()
        });
        notes.extend(transcript::rendering(&detail));
        let mut facts = transcript::facts(attempt);
        facts.extend(attempt.spend.tokens().map(|tokens| format!("{} tokens", numbers::tokens(tokens))));
        let has_diagnosis = attempt.is_failure() && !task.has_checkpoints && run.meta.ablated.is_empty();
        let (status, word) = status(attempt);
        let mut view = Self {
            status,
            word,
            facts,
            diagnosis: has_diagnosis.then(|| diagnosis::of(run, task, attempt).to_string()),
            question: last_question(attempt, &detail),
            answer: detail.turns.last().map_or(&detail.output, |turn| &turn.output).clone(),
            files: detail.changed_files.iter().map(|changed| file(changed, run)).collect(),
            items: items(task, attempt),
            notes,
            transcript: steps(task, attempt, &detail),
            is_cut: false,
        };
        view.fit(room);
        view
    }

    fn fit(&mut self, room: usize) {
        let of_transcript: usize = self.transcript.iter().map(|step| step.text.len()).sum();
        let (used, is_cut) = share_out(self.texts().collect(), room - of_transcript.min(room / 5));
        let room = room.saturating_sub(used).max(2 * LEAST_OF_A_STEP);
        let each_end = room / LEAST_OF_A_STEP / 2;
        if of_transcript > room
            && let Some(left_out @ 2..) = self.transcript.len().checked_sub(2 * each_end)
        {
            self.transcript.splice(each_end..each_end + left_out, [Passage::new("cut", format!("{left_out} steps"))]);
        }
        share_out(self.transcript.iter_mut().map(|step| &mut step.text).collect(), room);
        self.is_cut = is_cut || of_transcript > room;
    }

    /// The texts that can be of any length, apart from the transcript.
    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let of_files = self.files.iter_mut().flat_map(|file| [&mut file.diff, &mut file.text]);
        let of_items = self.items.iter_mut().flat_map(|item| [&mut item.text, &mut item.reason, &mut item.quote]);
        [&mut self.answer]
            .into_iter()
            .chain(of_files)
            .chain(of_items)
            .chain(self.notes.iter_mut().map(|note| &mut note.text))
    }

    pub fn items_met(&self) -> usize {
        self.items.iter().filter(|item| item.status == Status::Passed).count()
    }
}
