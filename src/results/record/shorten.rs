//! Makes a transcript fit a number of bytes, and marks every cut.
//!
//! The longest texts lose their middles first. If there are too many steps for that, the middle steps are left out.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Attempt, Detail, TurnText};
use crate::base::limits::TRANSCRIPT_BYTES;
use crate::base::text::{self, CUT_MARK_BYTES, fair_share};
use crate::base::transcript::{Call, Step};

/// About what a step takes in a file or a page besides its text.
const STEP_BYTES: usize = 200;
/// About what one value in a tool's input takes besides its text.
const VALUE_BYTES: usize = 20;
/// Steps are left out sooner than be cut to less than this.
const LEAST_STEP_BYTES: usize = 1000;

const WHEN_SAVED: &str = "when it was saved";

pub struct Shortened {
    /// The first is a [`Step::Cut`] that says how much is gone.
    pub steps: Vec<Step>,
    pub answer: String,
    pub cut_bytes: usize,
}

impl Attempt {
    /// A copy whose transcript and answer are short enough to save.
    pub fn shortened(&self) -> Self {
        let mut copy = self.clone();
        if let Ok(detail) = self.body.get()
            && let Some(Shortened { steps, answer, cut_bytes }) =
                shorten(detail.steps(), &detail.output, TRANSCRIPT_BYTES, WHEN_SAVED)
        {
            let (changed_files, render_output) = (detail.changed_files.clone(), detail.render_output.clone());
            copy.body =
                Detail { output: answer, transcript: Some(steps), changed_files, render_output, turns: Vec::new() }
                    .into();
            copy.cut_bytes = Some(cut_bytes);
        }
        copy
    }
}

impl TurnText {
    /// Makes its transcript and its answer short enough to save.
    pub fn shorten(&mut self) {
        if let Some(short) = shorten(&self.transcript, &self.output, TRANSCRIPT_BYTES, WHEN_SAVED) {
            (self.transcript, self.output) = (short.steps, short.answer);
        }
    }
}

/// The bytes that count against a limit.
pub fn size(steps: &[Step], answer: &str) -> usize {
    sizes(steps, answer).sum()
}

/// `steps` and `answer` in at most `limit` bytes, or `None` if they fit already. `when` ends the sentence that says so.
pub fn shorten(steps: &[Step], answer: &str, limit: usize, when: &str) -> Option<Shortened> {
    let whole = size(steps, answer);
    if whole <= limit {
        return None;
    }
    // The first mark needs room too.
    let budget = limit.saturating_sub(LEAST_STEP_BYTES);
    let mut steps = if fair_share(sizes(steps, answer), budget) < LEAST_STEP_BYTES {
        without_middle(steps, budget / LEAST_STEP_BYTES / 2)
    } else {
        steps.to_vec()
    };
    let room = fair_share(sizes(&steps, answer), budget).saturating_sub(STEP_BYTES);
    for step in &mut steps {
        match step {
            Step::User(text) | Step::Assistant(text) => fit(text, room),
            Step::Return(result) => fit(&mut result.output, room),
            Step::Call(call) => fit_input(call, room),
            Step::Injected(_) | Step::Cut(_) => {}
        }
    }
    let mut answer = answer.to_owned();
    fit(&mut answer, room);
    let cut_bytes = whole.saturating_sub(size(&steps, &answer));
    steps.insert(0, Step::Cut(format!("about {cut_bytes} bytes of this transcript were cut {when}")));
    Some(Shortened { steps, answer, cut_bytes })
}

fn sizes(steps: &[Step], answer: &str) -> impl Iterator<Item = usize> {
    let texts = steps.iter().map(|step| match step {
        Step::User(text) | Step::Assistant(text) | Step::Injected(text) | Step::Cut(text) => text.len(),
        Step::Return(result) => result.output.len(),
        Step::Call(call) => size_of_input(&call.input),
    });
    texts.chain([answer.len()]).map(|text| STEP_BYTES + text)
}

fn size_of_input(input: &Value) -> usize {
    let inside = match input {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size_of_input).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + size_of_input(value)).sum(),
        _ => 0,
    };
    VALUE_BYTES + inside
}

/// Keeps `each_end` steps at each end. In between it keeps the user's messages, by which turns are counted.
fn without_middle(steps: &[Step], each_end: usize) -> Vec<Step> {
    let middle = each_end..steps.len().saturating_sub(each_end);
    let mark = |count: usize| (count > 0).then(|| Step::Cut(format!("{} left out", text::count(count, "step"))));
    let (mut kept, mut left_out, mut lost_calls) = (Vec::new(), 0, HashSet::new());
    for (index, step) in steps.iter().enumerate() {
        let is_left_out = match step {
            Step::User(_) | Step::Injected(_) | Step::Cut(_) => false,
            // A result goes with its call, without which it could not be told from a skill's text.
            Step::Return(result) => lost_calls.remove(&result.id) || middle.contains(&index),
            Step::Assistant(_) | Step::Call(_) => middle.contains(&index),
        };
        if is_left_out {
            left_out += 1;
            if let Step::Call(call) = step {
                lost_calls.insert(&call.id);
            }
        } else {
            kept.extend(mark(std::mem::take(&mut left_out)));
            kept.push(step.clone());
        }
    }
    kept.extend(mark(left_out));
    kept
}

fn fit(text: &mut String, room: usize) {
    if text.len() > room {
        *text = text::abridge(text, room.saturating_sub(CUT_MARK_BYTES)).into_owned();
    }
}

/// An input keeps its shape, so that a command is still a command, unless the shape itself is what is large.
fn fit_input(call: &mut Call, room: usize) {
    let size = size_of_input(&call.input);
    if size <= room {
        return;
    }
    let texts: Vec<_> = call.strings().iter().map(|(_, text)| text.len()).collect();
    let shape = size - texts.iter().sum::<usize>();
    match room.checked_sub(shape).map(|rest| fair_share(texts, rest)) {
        Some(share) if share > 2 * CUT_MARK_BYTES => call.strings_mut().into_iter().for_each(|text| fit(text, share)),
        _ => {
            let mut json = call.input.to_string();
            fit(&mut json, room.saturating_sub(3 * VALUE_BYTES));
            call.input = json!({ "json": json });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::transcript::{self, ToolKind};
    use crate::testing;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn what_is_shortened_fits_and_has_no_result_without_its_call(
            calls in prop::collection::vec((0..3000_usize, 0..60_usize, 0..9000_usize), 1..40),
        ) {
            let mut steps = Vec::new();
            for (id, (command, items, output)) in calls.into_iter().enumerate() {
                let input = json!({ "command": "é".repeat(command), "items": vec!["item"; items] });
                steps.push(Step::call(&id.to_string(), "sh", ToolKind::Shell, input));
                steps.push(Step::returned(&id.to_string(), "x".repeat(output), false));
            }
            let answer = "y".repeat(20_000);
            steps.push(Step::Assistant(answer.clone()));

            let short = shorten(&steps, &answer, 20_000, "here").unwrap();
            prop_assert!(size(&short.steps, &short.answer) <= 20_000);
            prop_assert_eq!(short.steps.last(), Some(&Step::Assistant(short.answer.clone())));
            let results = short.steps.iter().filter(|step| matches!(step, Step::Return(_))).count();
            let answered = transcript::exchanges(&short.steps).iter().filter(|(_, result)| result.is_some()).count();
            prop_assert_eq!(results, answered);
        }
    }
}
