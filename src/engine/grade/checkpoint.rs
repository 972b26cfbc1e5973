//! The question to a judge of whether a turn of `decay` shows what the rubric asks for.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::evidence::{Case, Evidence};
use super::judge::Judge;
use super::{prompt, votes};
use crate::agent::Services;
use crate::agent::rehearsal::TurnInfo;
use crate::base::spend::Spend;
use crate::base::{digest, text};
use crate::engine::ask::{Graded, NoAnswer, Question};
use crate::engine::schedule::{Handle, Kind};
use crate::results::record::decay::{Checkpoint, Decay};
use crate::results::record::{Attempt, Detail, Ended, KeptFiles, Snapshot, TaskRecord, TurnText};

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
pub struct CheckpointJudge<'a> {
    pub services: &'a Services,
    pub judge: &'a Judge,
    /// The installed skills with all their text, which the judge must not see.
    pub skills: &'a [Arc<Snapshot>],
    pub decay: &'a Decay,
}

impl CheckpointJudge<'_> {
    /// The verdict on one turn of the attempt `number` at `task`, and why there is none if that is so.
    pub async fn judge(
        &self,
        handle: &mut Handle,
        task: &TaskRecord,
        (number, turn): (u32, u32),
        said: &TurnText,
    ) -> (Checkpoint, Option<NoAnswer>) {
        // The first prompt may have the skill's name in front.
        let prompt = task.prompt.as_ref().filter(|_| turn == 1).unwrap_or(&said.prompt);
        let info = TurnInfo { attempt: number, turn, answer: said.output.clone(), ..TurnInfo::default() };
        let Graded { answer, spend, model, .. } = self.ask(handle, prompt, said, info).await;
        let blank = Checkpoint { turn, judge_model: model, judge_spend: spend, ..Checkpoint::default() };
        match answer {
            Ok(CheckpointAnswer { passed, escape_hatch, reasoning, evidence_cut }) => {
                (Checkpoint { passed: Some(passed), escape_hatch, reasoning, evidence_cut, ..blank }, None)
            }
            Err(why) => {
                (Checkpoint { reasoning: format!("the judge gave no verdict: {}", why.reason()), ..blank }, Some(why))
            }
        }
    }

    /// Asks for each verdict that `attempt` lacks, without the agent. The baseline gate then follows the first.
    pub async fn fill_gaps(&self, handle: &mut Handle, Case { task, detail, .. }: Case<'_>, attempt: &mut Attempt) {
        for index in 0..attempt.checkpoints.len() {
            let Checkpoint { turn, passed, context_tokens, judge_spend, .. } = attempt.checkpoints[index];
            let place = attempt.turns().iter().position(|facts| facts.turn == turn && passed.is_none());
            if let Some(said) = place.and_then(|place| detail.turns.get(place)) {
                let (new, _) = self.judge(handle, task, (attempt.number, turn), said).await;
                // An earlier try at the verdict was paid for too.
                attempt.checkpoints[index] =
                    Checkpoint { context_tokens, judge_spend: judge_spend + new.judge_spend, ..new };
            }
        }
        let script = &self.decay.script;
        let has_every_turn = attempt.turns().last().is_some_and(|last| last.turn == script.turns);
        let (ended, cause) = match attempt.ended() {
            _ if script.stops(attempt) => (Ended::BaselineFailed, None),
            Ended::BaselineFailed if has_every_turn => (Ended::Completed, None),
            Ended::BaselineFailed => {
                (Ended::Error, Some("an earlier verdict on turn 1 ended it, and no longer stands".into()))
            }
            ended => (ended, attempt.cause.take()),
        };
        attempt.end(ended, cause);
    }

    async fn ask(&self, handle: &mut Handle, task: &str, said: &TurnText, info: TurnInfo) -> Graded<CheckpointAnswer> {
        let (text, flag) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
        let schema = prompt::object(json!({ "reasoning": text, "passed": flag, "escape_hatch": flag }));
        let task = TaskRecord { prompt: Some(task.to_owned()), ..TaskRecord::default() };
        let detail =
            Detail { output: said.output.clone(), transcript: Some(said.transcript.clone()), ..Detail::default() };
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
                info: TurnInfo { judge, ..info.clone() },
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

/// Takes away each verdict of `attempt` that a judge gave, so that it is asked for again.
pub fn leave_unjudged(attempt: &mut Attempt, why: &str) {
    // A turn that the agent never finished has failed without the judge.
    let unfinished = attempt.turns().last().filter(|_| attempt.ended() == Ended::OverLimit).map(|last| last.turn);
    for checkpoint in attempt.checkpoints.iter_mut().filter(|it| unfinished.is_none_or(|turn| it.turn < turn)) {
        let Checkpoint { turn, context_tokens, .. } = *checkpoint;
        *checkpoint = Checkpoint { turn, context_tokens, reasoning: why.to_owned(), ..Checkpoint::default() };
    }
    attempt.end(attempt.ended(), attempt.cause.clone());
}
