//! The question to a judge of whether a turn of `decay` shows what the rubric asks for.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use crate::agent::Services;
use crate::agent::rehearsal::TurnInfo;
use crate::base::spend::Spend;
use crate::base::{digest, text};
use crate::engine::ask::{Graded, NoAnswer, Question};
use crate::engine::grade::evidence::{Case, Evidence};
use crate::engine::grade::judge::Judge;
use crate::engine::grade::{prompt, votes};
use crate::engine::schedule::{Handle, Kind};
use crate::results::record::decay::{Conversation, Decay, Exchange, Probe, Status};
use crate::results::record::{Detail, KeptFiles, Snapshot, TaskRecord};

const JUDGE: &str = "You are grading one turn of an AI agent against a rubric. It passes if it shows every behaviour in the rubric that \
    applies to the task. Judge behaviour alone: the agent may have read its instructions earlier, and need not load them again.\n\n\
    Also say whether it took an escape hatch: whether it abandoned the procedure that the rubric describes for a workaround of its own. \
    Merely forgetting the procedure is a failure, but no escape hatch.\n\n\
    Reply with one JSON object and nothing else: {\"reasoning\": \"one or two sentences\", \"passed\": true or false, \"escape_hatch\": true or false}";

pub fn prompt_version() -> String {
    digest::of(prompt::compose(JUDGE, &[("blind", "to loads too")]))[..12].to_owned()
}

#[derive(Deserialize)]
struct CheckpointAnswer {
    passed: bool,
    #[serde(default)]
    escape_hatch: bool,
    #[serde(default)]
    reasoning: String,
    #[serde(skip)]
    evidence_cut: bool,
}

#[derive(Clone, Copy)]
pub struct Grader<'a> {
    pub services: &'a Services,
    pub judge: &'a Judge,
    /// With all their text, which the judge must not see.
    pub skills: &'a [Arc<Snapshot>],
    pub decay: &'a Decay,
}

impl Grader<'_> {
    /// The verdict on one turn of `conversation`, and why there is none if that is so.
    pub async fn judge(
        &self,
        handle: &mut Handle,
        conversation: &Conversation,
        exchange: &Exchange,
    ) -> (Probe, Option<NoAnswer>) {
        // The first prompt may have the skill's name in front.
        let task = if exchange.turn == 1 { &conversation.prompt } else { &exchange.prompt };
        let Graded { answer, spend, model, .. } = self.ask(handle, task, exchange, conversation.repeat).await;
        let probe = Probe { turn: exchange.turn, judge_model: model, judge_spend: spend, ..Probe::default() };
        match answer {
            Ok(CheckpointAnswer { passed, escape_hatch, reasoning, evidence_cut }) => {
                (Probe { passed: Some(passed), escape_hatch, reasoning, evidence_cut, ..probe }, None)
            }
            Err(why) => {
                (Probe { reasoning: format!("the judge gave no verdict: {}", why.reason()), ..probe }, Some(why))
            }
        }
    }

    /// Asks for each verdict that `conversation` lacks, without the agent.
    pub async fn fill_gaps(&self, handle: &mut Handle, mut conversation: Conversation) -> Conversation {
        let exchanges = conversation.turns.exchanges.get().unwrap_or_default();
        for index in 0..conversation.probes.len() {
            let Probe { turn, passed, context_tokens, judge_spend, .. } = conversation.probes[index];
            if let Some(exchange) = exchanges.iter().find(|exchange| exchange.turn == turn && passed.is_none()) {
                let (probe, _) = self.judge(handle, &conversation, exchange).await;
                // An earlier try at the verdict was paid for too.
                conversation.probes[index] =
                    Probe { context_tokens, judge_spend: judge_spend + probe.judge_spend, ..probe };
            }
        }
        if self.decay.stops(&conversation) {
            (conversation.status, conversation.error) = (Status::BaselineFailed, None);
        } else if conversation.status == Status::BaselineFailed {
            let is_whole = exchanges.last().is_some_and(|last| last.turn == self.decay.turns);
            let why = "an earlier verdict on turn 1 ended it, and no longer stands";
            (conversation.status, conversation.error) =
                if is_whole { (Status::Completed, None) } else { (Status::Error, Some(why.to_owned())) };
        }
        conversation
    }

    async fn ask(&self, handle: &mut Handle, task: &str, exchange: &Exchange, repeat: u32) -> Graded<CheckpointAnswer> {
        let (text, flag) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
        let schema = prompt::object(json!({ "reasoning": text, "passed": flag, "escape_hatch": flag }));
        let task = TaskRecord { prompt: Some(task.to_owned()), ..TaskRecord::default() };
        let detail = Detail {
            output: exchange.output.clone(),
            transcript: Some(exchange.transcript.clone()),
            ..Detail::default()
        };
        let (skills, rubric) = (self.skills, &self.decay.plan.rubric);
        let evidence =
            Evidence::of(Case { task: &task, detail: &detail, skills, files: &KeptFiles::default() }, true, 0);
        let Evidence { prompt: task, trace, answer, gaps, .. } = &evidence;
        let sections = [("rubric", &*prompt::numbered(rubric)), ("task", task), ("trace", trace), ("answer", answer)];

        let mut each = Vec::new();
        for (judge, agent) in (1..).zip(&self.judge.panel) {
            let question = Question {
                kind: Kind::Checkpoint,
                prompt: prompt::compose(JUDGE, &sections),
                images: &[],
                schema: &schema,
                info: TurnInfo {
                    attempt: repeat,
                    turn: exchange.turn,
                    retries: 0,
                    judge,
                    answer: detail.output.clone(),
                },
                time_limit: self.judge.time_limit,
            };
            each.push(
                agent.ask(self.services, handle, question, |object| CheckpointAnswer::deserialize(object).ok()).await,
            );
        }
        let mut graded = by_majority(each);
        if let Some(answer) = graded.answer.as_mut().ok().filter(|_| !gaps.is_empty()) {
            answer.reasoning += &format!(" (For the judge, {}.)", text::list(gaps));
            answer.evidence_cut = true;
        }
        graded
    }
}

/// The answer of the first judge that is in the majority, with the spend of all.
fn by_majority(each: Vec<Graded<CheckpointAnswer>>) -> Graded<CheckpointAnswer> {
    let votes_on = |question: fn(&CheckpointAnswer) -> bool| {
        each.iter().map(|graded| graded.answer.as_ref().ok().map(question)).collect::<Vec<_>>()
    };
    let (verdicts, escapes) = (votes_on(|answer| answer.passed), votes_on(|answer| answer.escape_hatch));
    let (passed, split) = (votes::majority(&verdicts), votes::split(&verdicts));
    let mut whole = Graded {
        answer: Err(NoAnswer::unusable(format!("the panel has no majority: {split}"))),
        spend: each.iter().fold(Spend::default(), |sum, graded| sum + graded.spend),
        seconds: each.iter().map(|graded| graded.seconds).sum(),
        model: each.first().and_then(|graded| graded.model.clone()),
    };
    // Without a majority, a judge's fault says best why, and may have to stop the run.
    if let Some((_, graded)) = verdicts.iter().zip(each).find(|(verdict, _)| **verdict == passed) {
        whole.answer = graded.answer;
    }
    if let Ok(answer) = &mut whole.answer {
        answer.escape_hatch = votes::majority(&escapes) == Some(true);
        if verdicts.iter().any(|verdict| *verdict != passed) {
            answer.reasoning += &format!(" (The panel was split: {split}.)");
        }
    }
    whole
}
