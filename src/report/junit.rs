//! A run as JUnit XML: a suite for each scoreboard, and a case for each attempt.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::document::Passage;
use super::view::evidence;
use crate::error::{Blamed, Result};
use crate::record::Run;
use crate::record::decay::{Arm, Status};
use crate::text;

/// `passed` is `None` for an attempt that gave no verdict: an error, neither a pass nor a failure.
fn case(name: &str, passed: Option<bool>, kind: &str, evidence: &[Passage]) -> TestCase {
    let mut status = match passed {
        Some(true) => TestCaseStatus::success(),
        Some(false) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        None => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let said: String = evidence.iter().map(|passage| format!("{}: {}\n", passage.label, passage.text)).collect();
    let said = text::printable(&said);
    status.set_type(kind).set_message(text::excerpt(&said, 200)).set_description(&*said);
    TestCase::new(&*text::printable(name), status)
}

pub fn render(run: &Run) -> Result<String> {
    let (mut success, mut activation, mut decay) = (Vec::new(), Vec::new(), Vec::new());
    for task in &run.tasks {
        for attempt in &task.attempts {
            let (name, outcome) = (format!("{} #{}", task.task_name, attempt.number), attempt.outcome);
            if !task.is_probe() {
                let mut case = case(&name, outcome.success(), &outcome.to_string(), &evidence::on_success(attempt));
                case.set_time(Duration::try_from_secs_f64(attempt.duration_seconds).unwrap_or_default());
                success.push(case);
            }
            if task.activation_expected.is_some() {
                let evidence = match attempt.activation.passed {
                    Some(_) => evidence::on_activation(task, attempt),
                    None => evidence::on_success(attempt),
                };
                activation.push(case(&name, attempt.activation.passed, "activation", &evidence));
            }
        }
    }
    for conversation in run.conversations_of(Arm::Skill) {
        let name = format!("{} #{}", text::excerpt(&conversation.prompt, 80), conversation.repeat);
        for probe in &conversation.probes {
            let evidence = [Passage::new("judge", &probe.reasoning)];
            decay.push(case(&format!("{name}, turn {}", probe.turn), probe.passed, "probe", &evidence));
        }
        let status = conversation.status;
        if !matches!(status, Status::Completed | Status::BaselineFailed) {
            let evidence = [Passage::new(status.to_string(), status.explanation())];
            decay.push(case(&name, (status == Status::NeverEngaged).then_some(false), "conversation", &evidence));
        }
    }
    // An unfinished run must not look green.
    let stopped = [Passage::new("stopped", run.meta.stopped.as_deref().unwrap_or("it was interrupted"))];
    let whole = run.meta.interrupted.then(|| case("the run finished", None, "interrupted", &stopped));

    let series = text::printable(&run.meta.series()).into_owned();
    let mut report = Report::new(&*series);
    let suites = [("success", success), ("activation", activation), ("probes", decay), ("run", Vec::from_iter(whole))];
    for (scoreboard, mut cases) in suites.into_iter().filter(|(_, cases)| !cases.is_empty()) {
        let name = format!("{series}.{scoreboard}");
        cases.iter_mut().for_each(|case| _ = case.set_classname(&*name));
        let mut suite = TestSuite::new(&*name);
        suite.add_property(("origin", crate::sys::bundle::REPORT_MARK));
        suite.add_property(("engine", &*text::printable(&run.meta.engine()))).add_test_cases(cases);
        report.add_test_suite(suite);
    }
    let xml = report.to_string().cannot("write JUnit XML")?;
    // quick-junit always counts the skipped cases on the root element, where Jenkins's schema forbids it.
    Ok(xml.replacen(r#" skipped="0""#, "", 1))
}
