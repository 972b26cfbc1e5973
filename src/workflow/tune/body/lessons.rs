//! What the rewriter is shown of the attempts at the tasks to learn from.

use std::collections::HashSet;
use std::fmt::Write;

use crate::base::limits::EVIDENCE_BYTES;
use crate::base::transcript::Step;
use crate::base::{Blamed, Result, text};
use crate::engine::grade::blind;
use crate::engine::grade::evidence::{Case, Evidence};
use crate::results::analysis::items::Item;
use crate::results::analysis::tuning;
use crate::results::record::{Attempt, Detail, Run, TaskRecord};

const MOST_FAILED: usize = 12;
const MOST_PASSED: usize = 3;
const BYTES_OF_A_REASON: usize = 1_500;

#[derive(Clone, Copy)]
struct Example<'a> {
    run: &'a Run,
    task: &'a TaskRecord,
    attempt: &'a Attempt,
}

impl Example<'_> {
    /// Which items it met. Two attempts at one task that agree in this teach the same.
    fn verdicts(&self) -> Vec<Option<bool>> {
        Item::scored(self.task).iter().map(|item| item.is_met_by(self.attempt)).collect()
    }

    fn written(&self, budget: usize) -> Result<String> {
        let Self { run, task, attempt } = *self;
        let mut detail = Detail::clone(&*attempt.body.get().cannot("read an attempt")?);
        // What the agent read of a file that git ignores is not for the rewriter, who might copy it into one that is shared.
        let private = run.skills.iter().flat_map(|skill| skill.files.values()).filter_map(|file| file.private.as_ref());
        for step in detail.transcript.iter_mut().flatten() {
            if let Step::Return(result) = step {
                result.output = blind::without_lines_of(private.clone(), &result.output);
            }
        }
        let evidence =
            Evidence::within(budget, Case { task, detail: &detail, skills: &run.skills, files: &run.files }, false, 0);
        let mut grades = String::new();
        if attempt.has_failed_outright() {
            let whys = [&attempt.cause, &attempt.limit_reached, &attempt.mock_breach].into_iter().flatten();
            grades = format!("It failed as a whole: {}", text::list(whys.chain(&attempt.cheat_evidence)));
        }
        for item in Item::scored(task)
            .iter()
            .filter(|item| !attempt.has_failed_outright() && item.is_met_by(attempt) == Some(false))
        {
            let why = text::abridge(item.evidence(attempt).unwrap_or_default().trim(), BYTES_OF_A_REASON);
            let _ = writeln!(grades, "- {}\n  why: {}", item.text, why.replace('\n', "\n  "));
        }
        let files: String = evidence.files.iter().map(|file| format!("{}\n{}\n", file.heading, file.text)).collect();
        let parts = [
            ("Earlier conversation", &evidence.history),
            ("Request", &evidence.prompt),
            ("Steps", &evidence.trace),
            ("Files", &files),
            ("Rendering", &evidence.rendering),
            ("Answer", &evidence.answer),
            ("Items missed", &grades),
        ];
        let mut written = format!("Task `{}`, on {}\n", task.task_name, run.meta.engine());
        for (label, text) in parts.into_iter().filter(|(_, text)| !text.is_empty()) {
            let _ = write!(written, "\n{label}:\n{}\n", text.trim_end());
        }
        Ok(written)
    }
}

/// Sections for the question: attempts of `runs` that the body could have saved, and some that passed.
pub fn examples(runs: &[Run]) -> Result<Vec<(&'static str, String)>> {
    let mut all = Vec::new();
    for run in runs {
        for task in &run.tasks {
            all.extend(task.attempts.iter().map(|attempt| Example { run, task, attempt }));
        }
    }
    let mut seen = HashSet::new();
    let (mut failed, mut passed): (Vec<_>, Vec<_>) = (all.clone(), all);
    failed.retain(|it| {
        tuning::could_be_fixed_by_the_body(it.attempt, it.run) && seen.insert((&it.task.task_name, it.verdicts()))
    });
    passed.retain(|it| it.attempt.outcome.success() == Some(true) && seen.insert((&it.task.task_name, it.verdicts())));
    // Each task gets a turn before any gets a second.
    failed.sort_by_key(|it| it.attempt.number);
    failed.truncate(MOST_FAILED);
    // A pass at a task that also fails shows what makes the difference.
    passed.sort_by_key(|it| !failed.iter().any(|failure| failure.task.task_name == it.task.task_name));
    passed.truncate(MOST_PASSED);
    let budget = EVIDENCE_BYTES / 2 / (failed.len() + passed.len()).max(1);
    let labelled = failed.iter().map(|it| ("failed-attempt", it)).chain(passed.iter().map(|it| ("passed-attempt", it)));
    labelled.map(|(label, example)| Ok((label, example.written(budget)?))).collect()
}

/// How often each item of each task was met in `runs`.
pub fn scores(runs: &[Run]) -> String {
    let mut lines = String::new();
    for run in runs {
        for task in &run.tasks {
            let _ = writeln!(lines, "Task `{}`, on {}", task.task_name, run.meta.engine());
            for item in Item::scored(task) {
                let _ = writeln!(
                    lines,
                    "- met in {} of {}: {}",
                    item.tally().passed,
                    item.tally().total,
                    text::excerpt(item.text, 300)
                );
            }
        }
    }
    lines
}

/// The items that were met more often or less often in `after` than in `before`.
pub fn moved(before: &[Run], after: &[Run]) -> String {
    let mut lines = String::new();
    for (before, after) in before.iter().zip(after).flat_map(|(before, after)| before.tasks.iter().zip(&after.tasks)) {
        for pair in Item::in_common(&[before, after]) {
            let [was, is] = [pair[0].tally(), pair[1].tally()];
            if was.rate() != is.rate() {
                let (task, item) = (&before.task_name, text::excerpt(pair[0].text, 200));
                let _ = writeln!(
                    lines,
                    "- `{task}`, from {} of {} to {} of {}: {item}",
                    was.passed, was.total, is.passed, is.total
                );
            }
        }
    }
    lines
}
