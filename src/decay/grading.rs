//! The two questions that `decay` puts to a model: what to look for, and whether a turn shows it.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::Subject;
use crate::agent::{Agent, Graded, NoAnswer, Question, Services};
use crate::grade::evidence::{Case, Evidence};
use crate::grade::{prompt, votes};
use crate::limits::EVIDENCE_BYTES;
use crate::record::decay::{Exchange, Plan};
use crate::record::{Detail, KeptFiles, Snapshot, TaskRecord};
use crate::rehearsal::TurnInfo;
use crate::schedule::{Handle, Kind};
use crate::spend::Spend;
use crate::{digest, text};

const PLAN: &str = "You are designing a test of whether an AI agent keeps following some instructions through a long conversation.\n\n\
    First write a rubric: two to six statements of behaviour that the instructions require in tasks like the ones given. Each must be \
    observable in a single reply or its tool calls, and checkable by someone who has never seen the instructions. Use your own words. \
    Do not require that the instructions be loaded or mentioned.\n\n\
    Then write COUNT follow-up requests that the same user might make later, whichever of the tasks they began with. Each is a new, \
    self-contained piece of work to which the whole rubric applies, in plain language. None may name the instructions, hint at what they \
    require, or say \"as before\".\n\n\
    Reply with one JSON object and nothing else: {\"rubric\": [\"…\"], \"follow_ups\": [\"…\"]}";

const JUDGE: &str = "You are grading one turn of an AI agent against a rubric. It passes if it shows every behaviour in the rubric that \
    applies to the task. Judge behaviour alone: the agent may have read its instructions earlier, and need not load them again.\n\n\
    Also say whether it took an escape hatch: whether it abandoned the procedure that the rubric describes for a workaround of its own. \
    Merely forgetting the procedure is a failure, but no escape hatch.\n\n\
    Reply with one JSON object and nothing else: {\"reasoning\": \"one or two sentences\", \"passed\": true or false, \"escape_hatch\": true or false}";

pub fn prompt_version() -> String {
    digest::of(prompt::compose(JUDGE, &[("blind", "to loads too")]))[..12].to_owned()
}

#[derive(Deserialize)]
pub struct CheckpointAnswer {
    pub passed: bool,
    #[serde(default)]
    pub escape_hatch: bool,
    #[serde(default)]
    pub reasoning: String,
}

pub struct Grader<'a> {
    pub services: &'a Services,
    pub judges: &'a [Agent],
    pub subject: &'a Subject,
    pub snapshot: &'a Arc<Snapshot>,
    pub time_limit: Duration,
}

impl Grader<'_> {
    /// A rubric, and `follow_ups` follow-ups.
    pub async fn plan(&self, handle: &mut Handle, tasks: &[String], follow_ups: usize) -> Graded<Plan> {
        let texts = |least: usize| json!({ "type": "array", "items": { "type": "string" }, "minItems": least });
        let schema = prompt::object(json!({ "rubric": texts(1), "follow_ups": texts(follow_ups) }));
        let instructions = self.subject.texts().join("\n\n");
        let sections =
            [("instructions", &*text::abridge(&instructions, EVIDENCE_BYTES)), ("tasks", &*prompt::numbered(tasks))];
        let prompt = prompt::compose(&PLAN.replace("COUNT", &follow_ups.to_string()), &sections);
        let question = Question {
            kind: Kind::Plan,
            prompt,
            images: &[],
            schema: &schema,
            info: TurnInfo::default(),
            time_limit: self.time_limit,
        };
        let mut graded =
            self.judges[0].ask(self.services, handle, question, |object| Plan::deserialize(object).ok()).await;
        graded.answer = graded.answer.and_then(|mut plan| {
            for texts in [&mut plan.rubric, &mut plan.follow_ups] {
                texts.retain(|text| !text.trim().is_empty());
            }
            plan.follow_ups.truncate(follow_ups);
            match plan.follow_ups.len() {
                _ if plan.rubric.is_empty() => Err(NoAnswer::unusable("its rubric is empty")),
                written if written < follow_ups => {
                    Err(NoAnswer::unusable(format!("it wrote {written} of the {follow_ups} follow-ups")))
                }
                _ => Ok(plan),
            }
        });
        graded
    }

    pub async fn judge(
        &self,
        handle: &mut Handle,
        rubric: &[String],
        task: &str,
        exchange: &Exchange,
        repeat: u32,
    ) -> Graded<CheckpointAnswer> {
        let (text, flag) = (json!({ "type": "string" }), json!({ "type": "boolean" }));
        let schema = prompt::object(json!({ "reasoning": text, "passed": flag, "escape_hatch": flag }));
        // With no `expect`, the evidence is blind whatever the rubric speaks of.
        let task = TaskRecord { prompt: Some(task.to_owned()), ..TaskRecord::default() };
        let detail = Detail {
            output: exchange.output.clone(),
            transcript: Some(exchange.transcript.clone()),
            ..Detail::default()
        };
        let skills = std::slice::from_ref(self.snapshot);
        let evidence = Evidence::of(Case { task: &task, detail: &detail, skills, files: &KeptFiles::default() }, 0);
        let Evidence { prompt: task, trace, answer, gaps, .. } = &evidence;
        let sections = [("rubric", &*prompt::numbered(rubric)), ("task", task), ("trace", trace), ("answer", answer)];

        let mut each = Vec::new();
        for (judge, agent) in (1..).zip(self.judges) {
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
                time_limit: self.time_limit,
            };
            each.push(
                agent.ask(self.services, handle, question, |object| CheckpointAnswer::deserialize(object).ok()).await,
            );
        }
        let mut graded = by_majority(each);
        if let Some(answer) = graded.answer.as_mut().ok().filter(|_| !gaps.is_empty()) {
            answer.reasoning += &format!(" (For the judge, {}.)", text::list(gaps));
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
