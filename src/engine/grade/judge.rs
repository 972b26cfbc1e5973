//! A task's `expect`.

use std::time::Duration;

use serde_json::{Value, json};

use super::checkpoint::{self, CheckpointJudge};
use super::evidence::{Case, Evidence};
use super::question::{self, Answer};
use super::votes;
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::{digest, text};
use crate::engine::ask::{Graded, Question};
use crate::engine::schedule::{Handle, Kind, PaidCall};
use crate::results::record::decay::Decay;
use crate::results::record::{Attempt, JudgeUsed, Judgement, TaskRecord, Vote};

pub struct Judge {
    /// One or more. Several decide by majority.
    pub panel: Vec<Agent>,
    pub time_limit: Duration,
}

impl Judge {
    /// The calls that one verdict on a finished attempt at `task` takes, in order. Those at a checkpoint are part of
    /// the conversation.
    pub fn calls(&self, task: &TaskRecord) -> Vec<PaidCall> {
        self.panel.iter().filter(|_| !task.expect_items.is_empty()).map(|agent| agent.call(Kind::Verdict)).collect()
    }

    /// What a run records of it.
    pub fn describe(&self, has_checkpoints: bool) -> JudgeUsed {
        let (first, is_panel) = (&self.panel[0], self.panel.len() > 1);
        JudgeUsed {
            backend: Some(first.engine.name().to_owned()),
            model: first.engine.model.clone(),
            resolved_model: first.engine.model.clone(),
            cli_version: Some(first.version.clone()),
            prompt_version: Some(prompt_version(has_checkpoints)),
            panel: self.panel.iter().filter(|_| is_panel).map(|agent| agent.engine.to_string()).collect(),
        }
    }

    /// The part of an attempt's fingerprint that belongs to judging. `expect` is not redacted, unlike that of `task`.
    pub fn fingerprint(&self, task: &TaskRecord, expect: &[String], services: &Services) -> Option<String> {
        let script = services.scripted_model.as_ref().map(|scripted_model| &scripted_model.script.digest);
        let panel: Value = self.panel.iter().map(Agent::identity).collect();
        let parts = json!([expect, task.unblinded, panel, script, prompt_version(task.has_checkpoints)]);
        (task.has_checkpoints || !expect.is_empty()).then(|| digest::short(&parts))
    }

    /// Records in `attempt` the verdicts that it awaits, or else why there are none. `decay` is that of its run.
    pub async fn grade(
        &self,
        services: &Services,
        handle: &mut Handle,
        case: Case<'_>,
        decay: Option<&Decay>,
        attempt: &mut Attempt,
    ) {
        if let Some(decay) = decay {
            let judge = CheckpointJudge { services, judge: self, skills: case.skills, decay };
            return judge.fill_gaps(handle, case, attempt).await;
        }
        let info = TurnInfo { attempt: attempt.number, turn: 1, ..TurnInfo::default() };
        let mut judgement = self.assess(services, handle, case, info).await;
        // An earlier try at a verdict was paid for too.
        judgement.spend += attempt.judge.spend;
        judgement.seconds = judgement.seconds.or(attempt.judge.seconds);
        attempt.judge = judgement;
        attempt.conclude_by_judge(case.task);
    }

    /// Asks each judge in turn. All are shown the same. The items with `blind: false` get a question of their own,
    /// so that the judge of the others stays blind.
    pub async fn assess(&self, services: &Services, handle: &mut Handle, case: Case<'_>, info: TurnInfo) -> Judgement {
        let (task, most_images) = (case.task, self.panel.iter().map(|agent| agent.facts().most_images).min());
        let mut judgement = Judgement::default();
        for is_blind in [true, false] {
            let items: Vec<_> =
                (0..task.expect_items.len()).filter(|it| task.unblinded.contains(it) != is_blind).collect();
            if items.is_empty() {
                continue;
            }
            let evidence = Evidence::of(case, is_blind, most_images.unwrap_or(0));
            let expect: Vec<_> = items.iter().map(|&index| task.expect_items[index].clone()).collect();
            let schema = question::schema(items.len());
            for (judge, agent) in (1..).zip(&self.panel) {
                let question = Question {
                    kind: Kind::Verdict,
                    prompt: question::write(&expect, &evidence),
                    images: &evidence.images,
                    schema: &schema,
                    info: TurnInfo { judge, answer: case.detail.output.clone(), ..info.clone() },
                    time_limit: self.time_limit,
                };
                let graded = ask(agent, services, handle, question, items.len(), &evidence).await;
                if graded.seconds > 0.0 {
                    judgement.spend += graded.spend;
                    *judgement.seconds.get_or_insert(0.0) += graded.seconds;
                }
                judgement.model = judgement.model.or(graded.model.filter(|_| judge == 1));
                for (place, index) in items.iter().enumerate() {
                    let blank = Vote { judge: agent.engine.to_string(), item: index + 1, ..Vote::default() };
                    judgement.votes.push(match &graded.answer {
                        Ok(answers) => cast(blank, &answers[place], &evidence),
                        Err(why) => Vote { reasoning: format!("the judge gave no verdict: {}", why.reason()), ..blank },
                    });
                }
            }
            judgement.saw_skills |= !is_blind;
            if judgement.gaps.is_empty() {
                judgement.gaps = evidence.gaps;
            }
        }
        votes::decide(&mut judgement, task);
        judgement
    }
}

fn prompt_version(has_checkpoints: bool) -> String {
    if has_checkpoints { checkpoint::prompt_version() } else { question::version() }
}

/// Puts `question` to one judge, and once more if it passes an item on no sound ground.
async fn ask(
    agent: &Agent,
    services: &Services,
    handle: &mut Handle,
    mut question: Question<'_>,
    items: usize,
    evidence: &Evidence,
) -> Graded<Vec<Answer>> {
    let read = |object: &Value| question::read(object, items);
    let first = agent.ask(services, handle, question.clone(), read).await;
    if first.answer.iter().flatten().all(|answer| why_groundless(answer, evidence).is_none()) {
        return first;
    }
    question.prompt += question::ASKED_FOR_GROUNDS;
    question.info.retries += 1;
    let second = agent.ask(services, handle, question, read).await;
    let (spend, seconds) = (first.spend + second.spend, first.seconds + second.seconds);
    Graded { answer: second.answer.or(first.answer), spend, seconds, model: first.model }
}

/// Why a pass cannot rest on what the judge was shown.
fn why_groundless(answer: &Answer, evidence: &Evidence) -> Option<&'static str> {
    match &answer.quote {
        _ if answer.passed != Some(true) => None,
        Some(quote) => (!evidence.has(quote)).then_some("on words that are not in the attempt"),
        None => evidence.lacks_an_image.then_some("with no quotation, and without seeing an image"),
    }
}

fn cast(blank: Vote, answer @ Answer { passed, reasoning, quote }: &Answer, evidence: &Evidence) -> Vote {
    let (passed, reasoning) = match passed {
        _ if let Some(why) = why_groundless(answer, evidence) => {
            (None, format!("the judge passed it {why}: {reasoning}"))
        }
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
