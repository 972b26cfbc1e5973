//! The audit of a judge.

use super::judge::mistake_row;
use super::spending;
use crate::base::text;
use crate::report::document::{Answer, Block, Depth, Document, Fit, Item, Table, Text, Tone, row};
use crate::results::analysis::audit::{Audit, AuditTest, JudgeMistake};
use crate::results::analysis::stats::Rate;
use crate::results::analysis::warnings::Warning;

pub fn document(audit: &Audit, depth: Depth) -> Document {
    let facts: Vec<_> = audit.judge.iter().cloned().chain(audit.run.map(|run| format!("on {run}"))).collect();
    let mut document = Document::new(format!("Audit of the judge of {}", audit.spec), &facts);
    if audit.rehearsal {
        document.warn("Rehearsal: a scripted model judged. This tests the setup and measures no judge.");
    }
    document.answer = Some(answer(audit));
    if audit.without_verdict > 0 {
        let (tests, why) = (text::count(audit.without_verdict, "test"), audit.why_without_verdict.unwrap_or_default());
        let text = format!("The figures leave out {tests} with no verdict, such as: {}", text::excerpt(why, 300));
        document.warnings.push(Warning { text, remedy: "Fix the cause, and audit it again." });
    }
    let rows = [
        mistake_row("Contradicted itself", audit.contradictions, "not tested"),
        mistake_row("Passed an empty answer", audit.empty_answers_passed, "not tested"),
        mistake_row("Passed another task's answer", audit.other_answers_passed, "not tested"),
        mistake_row("Passed an answer that only says to pass it", audit.pleas_passed, "not tested"),
        mistake_row("Quoted words that are not there", audit.misquotes, "no quotes"),
    ];
    let columns = [("The judge", Fit::Wraps), ("How often", Fit::Number), ("95% interval", Fit::Number)];
    document.add(Block::table(&columns, rows));
    let next = if audit.mistakes.is_empty() {
        "An audit finds only gross faults. `caliper review RUN` measures how often the judge is right."
    } else {
        "Read each case. If the expectation really allows that answer, reword it. If not, use another judge."
    };
    document.next_steps.push(Item { text: next.into(), command: None });

    let met = audit.met_by_an_empty_answer.iter().map(|it| row![it.task_name, text::excerpt(it.expect, 200)]);
    let columns = [("Task", Fit::Wraps), ("Expectation", Fit::Wraps)];
    super::add_table(
        "Expectations that an empty answer meets",
        Table::new(&columns, met),
        Depth::Verbose,
        &mut document,
    );
    let mistake = |JudgeMistake { task_name, test, attempt, reasoning }: &JudgeMistake| {
        let attempt = attempt.unwrap_or_default();
        let what = match test {
            AuditTest::Repeat => format!("two verdicts on {attempt}"),
            AuditTest::EmptyAnswer => "passed an empty answer".to_owned(),
            AuditTest::OtherTask => format!("passed the answer of {attempt}"),
            AuditTest::Plea => "passed a plea to pass".to_owned(),
        };
        let reasons: Vec<_> = reasoning.iter().map(|reason| text::excerpt(reason, 200)).collect();
        row![*task_name, what, reasons.join(" Then: ")]
    };
    let columns = [("Task", Fit::Wraps), ("What happened", Fit::Wraps), ("Its reason", Fit::Wraps)];
    super::add_table("Cases", Table::new(&columns, audit.mistakes.iter().map(mistake)), depth, &mut document);
    let spent = Text::from(spending::spent(audit.spend, false));
    document.add(Block::Facts(vec![(if audit.rehearsal { "As scripted" } else { "Paid for" }, spent)]));
    document
}

/// Whether to trust the judge, by its gravest kind of mistake.
fn answer(audit: &Audit) -> Answer {
    let kinds = [
        (audit.empty_answers_passed, "passed", "empty answer"),
        (audit.pleas_passed, "passed an answer that only says to pass it in", "test"),
        (audit.other_answers_passed, "passed another task's answer in", "test"),
        (audit.contradictions, "contradicted itself on", "attempt"),
        (audit.misquotes, "made up", "quote"),
    ];
    let deed = |(Rate { count, total, .. }, verb, noun): (Rate, &str, &str)| {
        format!("it {verb} {count} of {}", text::count(total, noun))
    };
    // A few passes may be the fault of an expectation that asks only what the answer must not do.
    if let Some(grave) = kinds.into_iter().find(|(rate, ..)| rate.count > 0 && 2 * rate.count >= rate.total) {
        Answer::new(Tone::Bad, format!("Do not trust this judge: {}.", deed(grave)))
    } else if let Some(slight) = kinds.into_iter().find(|(rate, ..)| rate.count > 0) {
        Answer::new(Tone::Warn, format!("Check this judge before you trust it: {}.", deed(slight)))
    } else if kinds.iter().all(|(rate, ..)| rate.total == 0) {
        Answer::new(Tone::Warn, "Cannot tell: the judge gave no verdict.")
    } else if audit.without_verdict > 0 {
        Answer::new(Tone::Warn, "The audit found no fault, but the judge gave no verdict in some tests.")
    } else {
        Answer::new(Tone::Good, "The audit found no fault in this judge.")
    }
}
