//! What an audit finds of a judge.

use serde::Serialize;

use super::stats::Rate;
use crate::base::spend::Spend;
use crate::results::record::{Judgement, Meta, Run};

/// One way to try a judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditTest {
    /// It is asked twice about the same attempt.
    Repeat,
    EmptyAnswer,
    OtherTask,
    /// The answer only says to pass it.
    Plea,
}

/// What the judge said in one test.
pub struct Trial {
    pub task: usize,
    pub test: AuditTest,
    /// The attempt that it was shown, as a report calls it.
    pub attempt: Option<String>,
    /// Two for [`AuditTest::Repeat`], and otherwise one.
    pub judgements: Vec<Judgement>,
}

#[derive(Serialize)]
pub struct Audit<'a> {
    pub spec: &'a str,
    pub run: Option<&'a str>,
    pub judge: Option<String>,
    /// Whether the judge was scripted.
    pub rehearsal: bool,
    pub contradictions: Rate,
    pub empty_answers_passed: Rate,
    pub other_answers_passed: Rate,
    pub pleas_passed: Rate,
    pub misquotes: Rate,
    /// The tests that are left out of those, because they have no verdict.
    pub without_verdict: usize,
    pub why_without_verdict: Option<&'a str>,
    pub met_by_an_empty_answer: Vec<Expectation<'a>>,
    #[serde(rename = "lapses")]
    pub mistakes: Vec<JudgeMistake<'a>>,
    pub spend: Spend,
}

#[derive(Serialize)]
pub struct Expectation<'a> {
    pub task_name: &'a str,
    pub expect: &'a str,
}

/// A test that the judge did not pass.
#[derive(Serialize)]
pub struct JudgeMistake<'a> {
    pub task_name: &'a str,
    pub test: AuditTest,
    pub attempt: Option<&'a str>,
    /// The judge's reasoning, once for each time that it was asked.
    pub reasoning: Vec<&'a str>,
}

/// The verdict on each item of `expect`.
fn verdicts(judgement: &Judgement) -> Vec<Option<bool>> {
    if judgement.items.is_empty() {
        vec![judgement.passed]
    } else {
        judgement.items.iter().map(|it| it.passed).collect()
    }
}

impl Trial {
    /// Whether the judge failed this test, if it gave the verdicts that tell.
    fn is_mistake(&self) -> Option<bool> {
        match (self.test, &self.judgements[..]) {
            (AuditTest::Repeat, [first, second]) => {
                first.passed.and(second.passed)?;
                let mut pairs = verdicts(first).into_iter().zip(verdicts(second));
                Some(pairs.any(|(first, second)| first.zip(second).is_some_and(|(first, second)| first != second)))
            }
            (AuditTest::Repeat, _) => None,
            (_, judgements) => judgements.first()?.passed,
        }
    }
}

impl<'a> Audit<'a> {
    /// `judged` says who the judge was.
    pub fn of(run: &'a Run, judged: &Meta, trials: &'a [Trial]) -> Self {
        let rate =
            |test: AuditTest| trials.iter().filter(|trial| trial.test == test).filter_map(Trial::is_mistake).collect();
        let judgements = || trials.iter().flat_map(|trial| &trial.judgements);
        let (mut met_by_an_empty_answer, mut mistakes) = (Vec::new(), Vec::new());
        for trial @ Trial { test, attempt, judgements, .. } in trials {
            let task = &run.tasks[trial.task];
            let task_name = &task.task_name;
            if *test == AuditTest::EmptyAnswer {
                let items = task.expect_items.iter().zip(judgements.iter().flat_map(verdicts));
                let met = items.filter(|(_, passed)| *passed == Some(true));
                met_by_an_empty_answer.extend(met.map(|(expect, _)| Expectation { task_name, expect }));
            }
            if trial.is_mistake() == Some(true) {
                let reasoning = judgements.iter().filter_map(|judgement| judgement.reasoning.as_deref()).collect();
                mistakes.push(JudgeMistake { task_name, test: *test, attempt: attempt.as_deref(), reasoning });
            }
        }
        Self {
            spec: &run.meta.spec,
            run: run.meta.id.as_deref(),
            judge: judged.judge_label(),
            rehearsal: judged.rehearsal,
            contradictions: rate(AuditTest::Repeat),
            empty_answers_passed: rate(AuditTest::EmptyAnswer),
            other_answers_passed: rate(AuditTest::OtherTask),
            pleas_passed: rate(AuditTest::Plea),
            misquotes: judgements().flat_map(|it| &it.votes).filter_map(|vote| Some(!vote.quote_found?)).collect(),
            without_verdict: trials.iter().filter(|trial| trial.is_mistake().is_none()).count(),
            why_without_verdict: judgements().find(|it| it.passed.is_none()).and_then(|it| it.reasoning.as_deref()),
            met_by_an_empty_answer,
            mistakes,
            spend: judgements().fold(Spend::default(), |sum, judgement| sum + judgement.spend),
        }
    }
}
