//! A task's `expect`.

use std::time::Duration;

use serde_json::{Value, json};

use super::evidence::{Case, Evidence};
pub use super::question::version as prompt_version;
use super::question::{self, Answer};
use super::votes;
use crate::agent::{Agent, Question, Services};
use crate::record::{Attempt, Judgement, TaskRecord, Vote};
use crate::rehearsal::TurnInfo;
use crate::schedule::{Call, Handle, Kind};
use crate::{digest, text};

pub struct Judge {
    /// One or more. Several decide by majority.
    pub panel: Vec<Agent>,
    pub time_limit: Duration,
}

impl Judge {
    /// The calls that one verdict takes, in order.
    pub fn calls(&self) -> Vec<Call> {
        self.panel.iter().map(|agent| agent.call(Kind::Verdict)).collect()
    }

    /// The part of an attempt's fingerprint that belongs to judging `expect`.
    pub fn fingerprint(&self, expect: &[String], services: &Services) -> Option<String> {
        let script = services.scripted_model.as_ref().map(|scripted_model| &scripted_model.script.digest);
        let panel: Value = self.panel.iter().map(Agent::identity).collect();
        (!expect.is_empty()).then(|| digest::short(&json!([expect, panel, script, prompt_version()])))
    }

    /// Records a verdict in `attempt`, which is for the judge, or else why there is none.
    pub async fn grade(&self, services: &Services, handle: &mut Handle, case: Case<'_>, attempt: &mut Attempt) {
        let info = TurnInfo { attempt: attempt.number, turn: 1, ..TurnInfo::default() };
        let mut judgement = self.assess(services, handle, case, info).await;
        // An earlier try at a verdict was paid for too.
        judgement.spend += attempt.judge.spend;
        judgement.seconds = judgement.seconds.or(attempt.judge.seconds);
        attempt.judge = judgement;
        attempt.conclude_by_judge(case.task);
    }

    /// Asks each judge in turn. All are shown the same.
    pub async fn assess(&self, services: &Services, handle: &mut Handle, case: Case<'_>, info: TurnInfo) -> Judgement {
        let expect = &case.task.expect_items;
        let evidence = Evidence::of(case, self.panel.iter().map(|agent| agent.facts().most_images).min().unwrap_or(0));
        let (prompt, schema) = (question::write(expect, &evidence), question::schema(expect.len()));
        let mut judgement = Judgement::default();
        for (judge, agent) in (1..).zip(&self.panel) {
            let question = Question {
                kind: Kind::Verdict,
                prompt: prompt.clone(),
                images: &evidence.images,
                schema: &schema,
                info: TurnInfo { judge, answer: case.detail.output.clone(), ..info.clone() },
                time_limit: self.time_limit,
            };
            let graded = agent.ask(services, handle, question, |object| question::read(object, expect.len())).await;
            if graded.seconds > 0.0 {
                judgement.spend += graded.spend;
                *judgement.seconds.get_or_insert(0.0) += graded.seconds;
            }
            if judge == 1 {
                judgement.model = graded.model;
            }
            for item in 1..=expect.len() {
                let blank = Vote { judge: agent.engine.to_string(), item, ..Vote::default() };
                judgement.votes.push(match &graded.answer {
                    Ok(answers) => cast(blank, &answers[item - 1], &evidence),
                    Err(why) => Vote { reasoning: format!("the judge gave no verdict: {}", why.reason()), ..blank },
                });
            }
        }
        votes::decide(&mut judgement, case.task);
        Judgement { gaps: evidence.gaps, saw_skills: !evidence.is_blind, ..judgement }
    }
}

fn cast(blank: Vote, Answer { passed, reasoning, quote }: &Answer, evidence: &Evidence) -> Vote {
    let (passed, reasoning) = match passed {
        Some(_) => (*passed, reasoning.clone()),
        None if evidence.has_damaged_work => {
            (Some(false), format!("the agent made a damaged file, and the judge cannot tell: {reasoning}"))
        }
        None => (None, format!("the judge cannot tell: {reasoning}")),
    };
    Vote {
        passed,
        reasoning,
        quote: quote.as_ref().map(|quote| text::abridge(quote, 1000).into_owned()),
        quote_found: quote.as_ref().map(|quote| evidence.has(quote)),
        ..blank
    }
}

/// Marks an attempt that is for the judge as lacking a verdict.
pub fn leave_unjudged(attempt: &mut Attempt, task: &TaskRecord, why: &str) {
    let Judgement { model, seconds, spend, .. } = std::mem::take(&mut attempt.judge);
    attempt.judge = Judgement { reasoning: Some(why.to_owned()), model, seconds, spend, ..Judgement::default() };
    attempt.conclude_by_judge(task);
}
