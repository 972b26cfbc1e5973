//! The answers to the prompts of `run --prompt`, which nothing has graded.

use crate::base::text;
use crate::base::transcript;
use crate::report::document::{Block, Depth, Document, Entry, Passage, Tone};
use crate::report::numbers;
use crate::results::analysis::experiment;
use crate::results::record::{Attempt, Run};

const MOST_CALLS: usize = 12;
const ANSWER_BYTES: usize = 4_000;

/// Adds a section for each prompt, with what each of `runs` made of it. A summary has one attempt of each, and
/// a page shows them with its tasks.
pub fn add(runs: &[Run], depth: Depth, document: &mut Document) {
    if depth == Depth::Page {
        return;
    }
    let mut hidden = 0;
    for (index, task) in runs.iter().take(1).flat_map(|run| run.tasks.iter().enumerate()) {
        let mut entries = Vec::new();
        for run in runs.iter().filter(|_| task.shows_answer) {
            let attempts = run.tasks.get(index).into_iter().flat_map(|task| &task.attempts);
            let mut attempts: Vec<_> = attempts.filter(|attempt| !attempt.outcome.is_unusable()).collect();
            if depth == Depth::Summary {
                hidden += attempts.len().saturating_sub(1);
                attempts.truncate(1);
            }
            entries.extend(attempts.into_iter().map(|attempt| entry(&arm_name(run, runs), run, attempt, depth)));
        }
        let prompt = text::excerpt(task.prompt.as_deref().unwrap_or_default(), 200);
        document.section(format!("Answers to \"{prompt}\""), Block::Entries(entries));
    }
    if hidden > 0 {
        document.say(Tone::Dim.on(format!("--verbose shows {}.", text::count(hidden, "more answer"))));
    }
}

fn arm_name(run: &Run, runs: &[Run]) -> String {
    let subject = experiment::spec_name(&run.meta, runs);
    match &*experiment::arm_name(&run.meta, runs) {
        "" | "full" => format!("With {subject}"),
        "control" => format!("Without {subject}"),
        other => other.to_owned(),
    }
}

fn entry(arm: &str, run: &Run, attempt: &Attempt, depth: Depth) -> Entry {
    let detail = attempt.body.get().unwrap_or_default();
    let calls: Vec<_> = transcript::calls(detail.steps()).collect();
    let shown = if depth == Depth::Summary { calls.len().min(MOST_CALLS) } else { calls.len() };
    let call =
        |call: &&transcript::Call| Passage::new(text::excerpt(&call.name, 40), text::excerpt(&call.input_text(), 120));
    let mut passages: Vec<_> = calls[..shown].iter().map(call).collect();
    if shown < calls.len() {
        passages.push(Passage::new("…", text::count(calls.len() - shown, "more call")));
    }
    passages.extend(super::files::passages(&detail.changed_files, &run.files));
    passages.extend(attempt.cause.iter().map(|cause| Passage::new("cause", cause)));
    let room = if depth == Depth::Summary { ANSWER_BYTES } else { 10 * ANSWER_BYTES };
    passages.push(Passage::new("answer", text::abridge(&detail.output, room)));

    let loaded = attempt.activation.loaded.as_deref().unwrap_or_default();
    let mut facts = match loaded {
        [] if run.meta.rules.is_some() && run.skill_names().next().is_none() => Vec::new(),
        [] => vec!["loaded no skill".to_owned()],
        _ => vec![format!("loaded {}", text::list(loaded))],
    };
    facts.extend(attempt.spend.tokens().map(|tokens| format!("{} tokens", numbers::tokens(tokens))));
    facts.push(numbers::seconds(attempt.duration_seconds));
    Entry::new(Tone::Strong.on(arm) + Tone::Dim.on(format!(" #{}  {}", attempt.number, facts.join(" · "))), passages)
}
