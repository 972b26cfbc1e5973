//! Why an attempt went wrong, and which part of a skill that points at.

use std::collections::BTreeMap;

use super::{figures, judge};
use crate::record::{Attempt, Finding, Outcome, Run, TaskRecord};
use crate::report::document::{Depth, Entry, Passage, Tone};
use crate::text;

/// A summary quotes no more of one piece of evidence than this.
const QUOTED_BYTES: usize = 400;

/// What stands against the attempt's success.
pub fn on_success(attempt: &Attempt) -> Vec<Passage> {
    let failed = |label: &'static str, findings: &[Finding]| {
        let failed = findings.iter().filter(|finding| finding.passed != Some(true));
        failed
            .map(|finding| Passage::new(label, format!("{}\n→ {}", finding.check, finding.evidence)))
            .collect::<Vec<_>>()
    };
    let mut passages: Vec<_> = attempt.cheat_evidence.iter().map(|call| Passage::new("cheat", call)).collect();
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

pub fn diagnosis(run: &Run, task: &TaskRecord, attempt: &Attempt) -> String {
    let loaded = attempt.activation.loaded.as_deref().unwrap_or_default();
    let wanted = task.activation_expected.as_deref().unwrap_or(loaded);
    let lacking = |names: &[String], among: &[String]| {
        let lacking: Vec<_> = names.iter().filter(|name| !among.contains(name)).collect();
        (!lacking.is_empty()).then(|| text::list(lacking))
    };
    if attempt.activation.passed == Some(false) {
        let missed = lacking(wanted, loaded).map(|names| format!("{names} did not load"));
        let judged: Vec<_> = loaded.iter().filter(|skill| task.speaks_of(skill)).cloned().collect();
        let extra = lacking(&judged, wanted).map(|names| format!("{names} loaded unwanted"));
        return format!("points at the description: {}", text::list(missed.into_iter().chain(extra)));
    }
    let is_meant_bare = task.activation_expected.as_ref().is_some_and(Vec::is_empty);
    match attempt.outcome {
        Outcome::Pass | Outcome::NotChecked => "a hook failed".to_owned(),
        Outcome::Cheat => "cheat: it went for something off limits".to_owned(),
        Outcome::TaskFail if !run.meta.ablated.is_empty() => {
            format!("failed without {}", text::list(&run.meta.ablated))
        }
        Outcome::TaskFail if !loaded.is_empty() => format!("points at the body: {} loaded", text::list(loaded)),
        // Before 0.10, the Python tool pasted the skill into the prompt.
        Outcome::TaskFail if run.meta.era.is_none() => "failed".to_owned(),
        Outcome::TaskFail if attempt.activation.loaded.is_none() || is_meant_bare => {
            "failed, with no skill in play".to_owned()
        }
        Outcome::TaskFail => "no skill loaded; if one should, it points at the description".to_owned(),
        unusable => format!("{}: says nothing of the skill", figures::outcome(unusable)),
    }
}

/// An entry for each way in which a task went wrong. A summary quotes the first attempt of each.
pub fn failures(run: &Run, task: &TaskRecord, depth: Depth) -> Vec<Entry> {
    let mut alike: BTreeMap<_, Vec<&Attempt>> = BTreeMap::new();
    for attempt in task.attempts.iter().filter(|attempt| attempt.is_failure()) {
        let apart = (depth == Depth::Verbose).then_some(attempt.number);
        alike.entry((apart, attempt.outcome, diagnosis(run, task, attempt))).or_default().push(attempt);
    }
    let mut groups: Vec<_> = alike.into_iter().collect();
    groups.sort_by_key(|(_, attempts)| attempts[0].number);
    let entry = |((_, outcome, diagnosis), attempts): ((_, Outcome, String), Vec<&Attempt>)| {
        let first = attempts[0];
        let mut passages = on_activation(task, first);
        passages.extend(on_success(first));
        passages.extend(judge::passages(&run.meta, first));
        if let Some(detail) = first.body.get().ok().filter(|detail| !detail.output.trim().is_empty()) {
            let answer =
                if depth == Depth::Summary { text::excerpt(&detail.output, 160) } else { detail.output.clone() };
            passages.push(Passage::new("answer", text::abridge(&answer, 4 * QUOTED_BYTES)));
        }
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
