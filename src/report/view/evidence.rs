//! Why an attempt went wrong.

use std::collections::BTreeMap;

use super::transcript::Extent;
use super::{diagnosis, figures, judge};
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::base::transcript::{self, Call, Return, Step};
use crate::report::document::{Depth, Entry, Passage, Tone};
use crate::results::record::{Attempt, Detail, Finding, Run, TaskRecord};

/// A summary quotes no more of one piece of evidence than this.
const QUOTED_BYTES: usize = 400;
const MOST_FAILED_CALLS: usize = 3;
const LINES_AT_EACH_END: usize = 4;

/// What stands against the attempt's success.
pub fn on_success(attempt: &Attempt) -> Vec<Passage> {
    let failed = |label: &'static str, findings: &[Finding]| {
        let failed = findings.iter().filter(|finding| finding.passed != Some(true));
        failed
            .map(|finding| Passage::new(label, format!("{}\n→ {}", finding.check, finding.evidence)))
            .collect::<Vec<_>>()
    };
    let mut passages: Vec<_> = attempt.cheat_evidence.iter().map(|call| Passage::new("cheat", call)).collect();
    passages.extend(attempt.mock_breach.iter().map(|breach| Passage::new("mock", breach)));
    passages.extend(attempt.limit_reached.iter().map(|limit| Passage::new("limit", limit)));
    passages.extend(failed("check", &attempt.check_results));
    passages.extend(attempt.cause.iter().map(|cause| Passage::new("cause", cause)));
    if let Some(said) = &attempt.assert.evidence
        && attempt.assert.passed != Some(true)
        && attempt.cause.is_none()
    {
        passages.push(Passage::new("assert", said));
    }
    match &attempt.judge.reasoning {
        Some(_) if !attempt.judge.items.is_empty() => passages.extend(failed("judge", &attempt.judge.items)),
        Some(reasoning) if attempt.judge.passed != Some(true) => passages.push(Passage::new("judge", reasoning)),
        _ => {}
    }
    if !passages.is_empty() {
        passages.extend(attempt.denial.iter().map(|denial| Passage::new("denied", denial)));
    }
    passages.extend(attempt.hook_failures.iter().map(|hook| {
        Passage::new(hook.phase.to_string(), format!("exited {}: {}", hook.exit_code, hook.output.trim()))
    }));
    passages
}

/// What stands against its activation.
pub fn on_activation(task: &TaskRecord, attempt: &Attempt) -> Vec<Passage> {
    let mut passages = Vec::new();
    if attempt.activation.passed == Some(false) {
        let [wanted, loaded] =
            [&task.activation_expected, &attempt.activation.loaded].map(|names| text::list(names.iter().flatten()));
        let wanted = match task.activation_never.as_deref() {
            None | Some([]) => wanted,
            Some(never) if task.activation_expected.iter().all(Vec::is_empty) => {
                format!("anything but {}", text::list(never))
            }
            Some(never) => format!("{wanted}, and never {}", text::list(never)),
        };
        passages.push(Passage::new("skills", format!("wanted {wanted}; loaded {loaded}")));
    }
    if !attempt.activation.reached_for.is_empty() {
        passages.push(Passage::new(
            "reached for",
            format!("{}, but the load failed", text::list(&attempt.activation.reached_for)),
        ));
    }
    passages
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
pub fn failures(run: &Run, task: &TaskRecord, depth: Depth) -> Vec<Entry> {
    let mut alike: BTreeMap<_, Vec<&Attempt>> = BTreeMap::new();
    for attempt in task.attempts.iter().filter(|attempt| attempt.is_failure()) {
        let apart = (depth == Depth::Verbose).then_some(attempt.number);
        alike.entry((apart, attempt.outcome, diagnosis::of(run, task, attempt))).or_default().push(attempt);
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
        passages.extend(on_activation(task, first));
        passages.extend(on_success(first));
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
        let title = mark + " " + Tone::Strong.on(&task.task_name) + Tone::Dim.on(format!(" {numbers}  ")) + diagnosis;
        Entry { title, passages, is_failure: true, anchor: None }
    };
    groups.into_iter().map(entry).collect()
}
