//! What went wrong, by cause, with the attempts at a task that failed alike in one entry.

use indexmap::IndexMap;

use super::causes::{self, Causes, Failure};
use super::transcript::Extent;
use super::{Request, evidence, figures, gallery, judge};
use crate::base::text;
use crate::base::transcript::{self, Call, Return, Step};
use crate::report::document::{Block, Depth, Document, Entry, Fit, Passage, Tone, row};
use crate::results::record::{Attempt, Detail, Run, TaskRecord};

const HEADING: &str = "What went wrong";
/// A summary has no more entries than this for one cause, and no more failed items in one entry.
const MOST_ENTRIES: usize = 6;
const MOST_ITEMS: usize = 4;
/// A summary quotes no more of one piece of evidence than this.
const QUOTED_BYTES: usize = 400;
const MOST_FAILED_CALLS: usize = 3;
const LINES_AT_EACH_END: usize = 4;

/// Adds the failures with their evidence. `name` tells a run from the others in the report, and is empty if there are none.
pub fn add(causes: &Causes, name: impl Fn(&Run) -> String, request: &Request, document: &mut Document) {
    if !causes.0.is_empty() {
        document.add(Block::Heading(HEADING.into()));
    }
    let is_whole = request.depth == Depth::Verbose || (request.only_failures && request.depth == Depth::Summary);
    for (cause, failures) in &causes.0 {
        let mut alike = IndexMap::<_, Vec<_>>::new();
        for failure @ Failure { run, task, attempt, diagnosis } in failures {
            let apart = (request.depth == Depth::Verbose).then_some(attempt.number);
            let key = (std::ptr::from_ref(*task), apart, figures::outcome(attempt.outcome), &diagnosis.facts);
            alike.entry((name(run), key)).or_default().push(failure);
        }
        let shown = if is_whole { alike.len() } else { alike.len().min(MOST_ENTRIES) };
        let entries = alike.iter().take(shown).map(|((name, _), alike)| entry(name, alike, request.depth, is_whole));
        let count = Tone::Dim.on(format!("  {}", text::count(failures.len(), "attempt")));
        document.add(Block::Subheading(Tone::Strong.on(cause.heading()) + count));
        document.add(Block::Entries(entries.collect()));
        if shown < alike.len() {
            let place = if request.depth == Depth::Page { "are in the list of tasks" } else { "--verbose shows" };
            document.say(Tone::Dim.on(format!("… and {} more, which {place}.", alike.len() - shown)));
        }
    }
}

/// Adds only how many failures each cause has, and in which runs, by their `name`.
pub fn add_counts(causes: &Causes, name: impl Fn(&Run) -> String, document: &mut Document) {
    let row = |(cause, failures): &(super::diagnosis::Cause, Vec<Failure>)| {
        let places = causes::tally(failures, |failure| Some(name(failure.run)));
        let names = figures::commonest(places.iter().map(|(name, failures)| (name, failures.len() as u64)));
        row![cause.heading(), failures.len().to_string(), names]
    };
    let columns = [("Cause", Fit::Whole), ("Attempts", Fit::Number), ("In", Fit::Wraps)];
    document.section(HEADING, Block::table(&columns, causes.0.iter().map(row)));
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
    if depth != Depth::Verbose {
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

/// Quotes the first of some attempts at one task that failed `alike`.
fn entry(name: &str, alike: &[&Failure], depth: Depth, has_all_items: bool) -> Entry {
    let Failure { run, task, attempt: first, diagnosis } = alike[0];
    let is_brief = depth != Depth::Verbose;
    let quoted = |label, said: &str| {
        let said = if is_brief { text::excerpt(said, 160) } else { said.to_owned() };
        (!said.trim().is_empty()).then(|| Passage::new(label, text::abridge(&said, 4 * QUOTED_BYTES)))
    };
    let detail = first.body.get().unwrap_or_default();
    let mut passages = match &first.conversation {
        Some(_) => dialogue(task, first, &detail, depth),
        None => Vec::from_iter(task.prompt.as_deref().and_then(|prompt| quoted("prompt", prompt))),
    };
    passages.extend(evidence::on_activation(task, first));
    let mut items = evidence::on_items(first);
    if !has_all_items && items.len() > MOST_ITEMS + 1 {
        let left_out = items.split_off(MOST_ITEMS).len();
        items.push(Passage::new("…", format!("{left_out} more items were not met")));
    }
    passages.extend(items);
    passages.extend(evidence::besides_items(first));
    passages.extend(judge::quotes(first).into_iter().take(if has_all_items { usize::MAX } else { MOST_ITEMS }));
    passages.extend(judge::doubts(&run.meta, first));
    passages.extend(failed_calls(detail.steps()));
    passages.extend(super::files::diffs(&detail.changed_files).take(if has_all_items { MOST_ITEMS } else { 0 }));
    passages.extend(quoted("answer", &detail.output).filter(|_| first.conversation.is_none()));
    for passage in passages.iter_mut().filter(|_| is_brief) {
        // A command's first line is what it was, and its last lines say why it failed.
        if let Some((check, said)) =
            passage.text.split_once("\n→ ").filter(|_| passage.label == "check" && passage.text.lines().count() > 2)
        {
            passage.text = format!("{check}\n→ {}", text::tail(said, QUOTED_BYTES));
            continue;
        }
        // A traceback says why in its last line.
        let is_traceback = passage.text.contains("Traceback (most recent call last)");
        let said = passage.text.trim().lines().last().filter(|_| is_traceback).unwrap_or(&passage.text);
        passage.text = text::abridge(said, QUOTED_BYTES).into_owned();
    }
    passages.extend(first.workspace.iter().map(|path| Passage::new("workspace", path.display().to_string())));
    let numbers = text::excerpt(&text::list(alike.iter().map(|it| format!("#{}", it.attempt.number))), 40);
    let place = if name.is_empty() { task.title() } else { format!("{name}: {}", task.title()) };
    let mark = figures::failure_mark(first.outcome);
    let title = mark + " " + Tone::Strong.on(place) + Tone::Dim.on(format!(" {numbers}  ")) + diagnosis.to_string();
    Entry { title, passages, link: Some(gallery::anchor(run, task)) }
}
