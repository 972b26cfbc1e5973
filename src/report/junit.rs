//! Runs as JUnit XML: a suite for each scoreboard, and a case for each attempt.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::document::{Answer, Passage};
use super::view::evidence;
use crate::base::{Blamed, Result, text};
use crate::results::analysis::conversations::Conversation;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::gate::{self, GateResult};
use crate::results::analysis::group::Group;
use crate::results::record::{Ended, Run};
use crate::sys::generated::{MARK, ORIGIN};

/// A test case. `passed` is `None` for an attempt that gave no verdict, which is an error and not a failure.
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

pub fn render(run: &Run, answer: Option<Answer>) -> Result<String> {
    let series = run.meta.series();
    write(&series, suites(run, &series), answer)
}

/// The attempts of the arms with the skill as it stands, and a case for each comparison. The other
/// arms' attempts are left out, since a control is meant to fail.
pub fn render_experiment(results: &ExperimentResults, answer: Option<Answer>) -> Result<String> {
    let mut all = Vec::new();
    for Group { base, comparisons, .. } in &results.groups {
        let mut name = experiment::spec_name(&base.meta, results.runs);
        if results.runs.iter().any(|run| run.meta.requested_engine() != base.meta.requested_engine()) {
            name += &format!(".{}", base.meta.requested_engine());
        }
        if base.meta.rehearsal {
            name += ".rehearsal";
        }
        all.extend(suites(base, &name));
        let cases = comparisons.iter().filter(|compared| !compared.has_nothing_to_compare()).map(|compared| {
            let (passed, why) = match gate::on_arm(compared) {
                GateResult::Met => (Some(true), String::new()),
                GateResult::Missed(why) => (Some(false), why),
                GateResult::Unmeasured(why) => (None, why),
            };
            let name = format!("no regression, compared with {}", compared.name());
            case(&name, passed, "regression", &[Passage::new("comparison", why)])
        });
        all.extend(suite(base, &format!("{name}.comparisons"), cases.collect()));
    }
    write("experiment", all, answer)
}

fn suites(run: &Run, name: &str) -> Vec<TestSuite> {
    let (mut success, mut activation, mut decay) = (Vec::new(), Vec::new(), Vec::new());
    for task in run.tasks.iter().filter(|task| !task.has_checkpoints) {
        for attempt in &task.attempts {
            let (name, outcome) = (format!("{} #{}", task.task_name, attempt.number), attempt.outcome);
            if !task.is_probe() {
                let mut case = case(&name, outcome.success(), &outcome.to_string(), &evidence::on_success(attempt));
                if let Some(bytes) = attempt.cut_bytes {
                    case.set_system_out(format!("about {bytes} bytes of the transcript were cut when it was saved"));
                }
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
    for conversation in Conversation::of_skill(run) {
        let (attempt, ended) = (&conversation.attempt, conversation.attempt.ended());
        let name = format!("{} #{}", text::excerpt(conversation.prompt(), 80), attempt.number);
        for checkpoint in attempt.counted_checkpoints() {
            let evidence = [Passage::new("judge", &checkpoint.reasoning)];
            decay.push(case(&format!("{name}, turn {}", checkpoint.turn), checkpoint.passed, "probe", &evidence));
        }
        if !matches!(ended, Ended::Completed | Ended::BaselineFailed | Ended::OverLimit) {
            let evidence = [Passage::new(ended.to_string(), ended.explanation())];
            decay.push(case(&name, (ended == Ended::NeverEngaged).then_some(false), "conversation", &evidence));
        }
    }
    // An unfinished run must not look green.
    let stopped = [Passage::new("stopped", run.meta.completion.stopped.as_deref().unwrap_or("it was interrupted"))];
    let whole = run.meta.completion.interrupted.then(|| case("the run finished", None, "interrupted", &stopped));

    let boards = [("success", success), ("activation", activation), ("probes", decay), ("run", Vec::from_iter(whole))];
    boards.into_iter().filter_map(|(board, cases)| suite(run, &format!("{name}.{board}"), cases)).collect()
}

/// A suite of `cases`, or `None` if there are none.
fn suite(run: &Run, name: &str, mut cases: Vec<TestCase>) -> Option<TestSuite> {
    let name = text::printable(name);
    for case in &mut cases {
        case.set_classname(&*name);
    }
    let mut suite = TestSuite::new(&*name);
    suite.add_property(("origin", ORIGIN));
    suite.add_property(("engine", &*text::printable(&run.meta.engine()))).add_test_cases(cases);
    (suite.tests > 0).then_some(suite)
}

fn write(name: &str, mut suites: Vec<TestSuite>, answer: Option<Answer>) -> Result<String> {
    if let (Some(first), Some(answer)) = (suites.first_mut(), answer) {
        first.add_property(("answer", &*text::printable(&answer.text)));
    }
    let mut report = Report::new(&*text::printable(name));
    report.add_test_suites(suites);
    let xml = report.to_string().cannot("write JUnit XML")?;
    // The mark goes after the XML declaration, since a report may have no suite to name its origin.
    let xml = xml.replacen('\n', &format!("\n{MARK}\n"), 1);
    // quick-junit always counts the skipped cases on the root element, where Jenkins's schema forbids it.
    Ok(xml.replacen(r#" skipped="0""#, "", 1))
}
