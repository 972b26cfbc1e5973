//! What went wrong in a run, with the attempts that failed alike in one entry.

use std::collections::BTreeMap;

use super::transcript::Extent;
use super::{diagnosis, evidence, figures, judge};
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::base::transcript::{self, Call, Return, Step};
use crate::report::document::{Block, Depth, Document, Entry, Passage, Tone};
use crate::results::record::{Attempt, Detail, Run, TaskRecord};

const MOST_FAILURES: usize = 20;
/// A summary quotes no more of one piece of evidence than this.
const QUOTED_BYTES: usize = 400;
const MOST_FAILED_CALLS: usize = 3;
const LINES_AT_EACH_END: usize = 4;

pub fn add(run: &Run, heading: &str, depth: Depth, document: &mut Document) {
    let mut failures: Vec<_> = run.tasks.iter().flat_map(|task| of_task(run, task, depth)).collect();
    let hidden = if depth == Depth::Summary { failures.len().saturating_sub(MOST_FAILURES) } else { 0 };
    failures.truncate(failures.len() - hidden);
    document.section(heading, Block::Entries(failures));
    if hidden > 0 {
        document.say(Tone::Dim.on(format!("… and {hidden} more, which --verbose shows.")));
    }
}

/// The last few calls that failed, each with what it gave.
fn failed_calls(steps: &[Step]) -> Vec<Passage> {
    let failed = transcript::exchanges(steps)
        .into_iter()
        .filter_map(|(call, result)| Some((call, result.filter(|it| it.failed)?)));
    let failed: Vec<_> = failed.collect();
    let left_out = failed.len().saturating_sub(MOST_FAILED_CALLS);
    let passage = |(call, result): &(&Call, &Return)| {
        let (input, output) =
            (text::excerpt(&call.input_text(), 120), text::excerpt(&text::tail(&result.output, 200), 200));
        Passage::new("failed call", format!("{}: {input}\n→ {output}", text::excerpt(&call.name, 40)))
    };
    let earlier = (left_out > 0).then(|| Passage::new("failed call", format!("… {left_out} earlier, and then:")));
    earlier.into_iter().chain(failed[left_out..].iter().map(passage)).collect()
}

/// What the user and the agent said to each other. A summary has only the two ends of a long conversation.
fn dialogue(task: &TaskRecord, attempt: &Attempt, detail: &Detail, depth: Depth) -> Vec<Passage> {
    let mut lines = super::transcript::of_attempt(task, attempt, detail, Extent::SUMMARY);
    let ending = lines.pop();
    lines.retain(|line| line.speaker.is_some());
    if depth == Depth::Summary {
        for line in &mut lines {
            line.text = text::excerpt(&line.text, 160);
        }
        if let Some(left_out @ 2..) = lines.len().checked_sub(2 * LINES_AT_EACH_END) {
            let mark = Passage::new("…", format!("{left_out} more messages, which --verbose shows"));
            lines.splice(LINES_AT_EACH_END..LINES_AT_EACH_END + left_out, [mark]);
        }
    }
    lines.extend(ending);
    lines
}

/// An entry for each way in which a task went wrong. A summary quotes the first attempt of each.
fn of_task(run: &Run, task: &TaskRecord, depth: Depth) -> Vec<Entry> {
    let mut alike: BTreeMap<_, Vec<&Attempt>> = BTreeMap::new();
    for attempt in task.attempts.iter().filter(|attempt| attempt.is_failure()) {
        let apart = (depth == Depth::Verbose).then_some(attempt.number);
        alike.entry((apart, attempt.outcome, diagnosis::of(run, task, attempt).to_string())).or_default().push(attempt);
    }
    let mut groups: Vec<_> = alike.into_iter().collect();
    groups.sort_by_key(|(_, attempts)| attempts[0].number);
    let entry = |((_, outcome, diagnosis), attempts): ((_, Outcome, String), Vec<&Attempt>)| {
        let first = attempts[0];
        let quoted = |label, said: &str| {
            let said = if depth == Depth::Summary { text::excerpt(said, 160) } else { said.to_owned() };
            (!said.trim().is_empty()).then(|| Passage::new(label, text::abridge(&said, 4 * QUOTED_BYTES)))
        };
        let detail = first.body.get().unwrap_or_default();
        let mut passages = match &first.conversation {
            Some(_) => dialogue(task, first, &detail, depth),
            None => Vec::from_iter(task.prompt.as_deref().and_then(|prompt| quoted("prompt", prompt))),
        };
        passages.extend(evidence::on_activation(task, first));
        passages.extend(evidence::on_success(first));
        passages.extend(judge::passages(&run.meta, first));
        passages.extend(failed_calls(detail.steps()));
        passages.extend(quoted("answer", &detail.output).filter(|_| first.conversation.is_none()));
        for passage in passages.iter_mut().filter(|_| depth == Depth::Summary) {
            // A traceback says why in its last line.
            let is_traceback = passage.text.contains("Traceback (most recent call last)");
            let said = passage.text.trim().lines().last().filter(|_| is_traceback).unwrap_or(&passage.text);
            passage.text = text::abridge(said, QUOTED_BYTES).into_owned();
        }
        passages.extend(first.workspace.iter().map(|path| Passage::new("workspace", path.display().to_string())));
        let numbers = text::excerpt(&text::list(attempts.iter().map(|attempt| format!("#{}", attempt.number))), 40);
        let mark = figures::failure_mark(outcome);
        let title = mark + " " + Tone::Strong.on(task.title()) + Tone::Dim.on(format!(" {numbers}  ")) + diagnosis;
        Entry { title, passages, is_failure: true, anchor: None }
    };
    groups.into_iter().map(entry).collect()
}
