//! The evidence against one attempt: the checks that it failed, and the skills that it loaded wrongly.

use crate::base::text;
use crate::report::document::Passage;
use crate::results::record::{Attempt, Finding, Lack, TaskRecord};

/// What stands against the attempt's success.
pub fn on_success(attempt: &Attempt) -> Vec<Passage> {
    on_items(attempt).into_iter().chain(besides_items(attempt)).collect()
}

/// The checks, the assert and the expectations that the attempt did not meet.
pub fn on_items(attempt: &Attempt) -> Vec<Passage> {
    let failed = |label: &'static str, findings: &[Finding]| {
        let failed = findings.iter().filter(|finding| finding.passed != Some(true));
        failed
            .map(|finding| Passage::new(label, format!("{}\n→ {}", finding.check, finding.evidence)))
            .collect::<Vec<_>>()
    };
    let mut passages = failed("check", &attempt.check_results);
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
    passages
}

/// Whatever else stands against the attempt's success, or explains its failure.
pub fn besides_items(attempt: &Attempt) -> Vec<Passage> {
    let mut passages: Vec<_> = attempt.cheat_evidence.iter().map(|call| Passage::new("cheat", call)).collect();
    passages.extend(attempt.mock_breach.iter().map(|breach| Passage::new("mock", breach)));
    passages.extend(attempt.limit_reached.iter().map(|limit| Passage::new("limit", limit)));
    passages.extend(attempt.cause.iter().map(|cause| Passage::new("cause", cause)));
    let has_failed = !passages.is_empty() || !on_items(attempt).is_empty();
    if has_failed {
        passages.extend(attempt.denial.iter().map(|denial| Passage::new("denied", denial)));
        let questions = attempt.conversation.iter().flat_map(|log| &log.not_told);
        passages.extend(questions.map(|question| Passage::new("not told", question)));
    }
    if let Some(lack) = attempt.lacked.as_ref().filter(|_| has_failed || attempt.has_wrong_activation()) {
        if let Lack::Files(words) | Lack::Reply(words) = lack {
            passages.push(Passage::new("it said", words));
        }
        passages.push(Passage::new("to fix", lack.remedy()));
    }
    passages.extend(attempt.hook_failures.iter().map(|hook| {
        Passage::new(hook.phase.to_string(), format!("exited {}: {}", hook.exit_code, hook.output.trim()))
    }));
    passages
}

/// The evidence that the attempt loaded the wrong skills, or failed to load one.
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
    if !attempt.activation.called_for_by.is_empty() {
        let remedy = "if that is as it should be, write `activates` with `must`, and leave that skill out of `never`";
        passages.push(Passage::new("to fix", remedy));
    }
    if !attempt.activation.reached_for.is_empty() {
        passages.push(Passage::new(
            "reached for",
            format!("{}, but the load failed", text::list(&attempt.activation.reached_for)),
        ));
    }
    passages
}
