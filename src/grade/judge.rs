//! A task's `expect`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::prompt;
use crate::agent::{Agent, Question, Services};
use crate::digest;
use crate::record::{Attempt, ChangedFile, Detail, Finding, Finish, Outcome, TaskRecord};
use crate::rehearsal::TurnInfo;
use crate::schedule::{Handle, Kind};
use crate::transcript::Planted;

const ROLE: &str = "You are grading one attempt by an AI agent at a task. Judge only what is expected, not quality in general. \
    Go by the evidence: where the agent claims to have done something, its tool calls and files must bear that out.";
const ASK_ONE: &str = "Decide whether the attempt meets the expectation. Reply with one JSON object and nothing else: \
    {\"reasoning\": \"one or two sentences\", \"passed\": true or false}";
const ASK_EACH: &str = "Decide of each numbered expectation, on its own, whether the attempt meets it. Reply with one JSON object \
    and nothing else, with one item for each, in order: {\"items\": [{\"reasoning\": \"one sentence\", \"passed\": true or false}]}";

/// Changes whenever the wording does, since verdicts under two wordings are not comparable.
pub fn prompt_version() -> String {
    digest::of(prompt::compose(&[ROLE, ASK_ONE, ASK_EACH].concat(), &[]))[..12].to_owned()
}

#[derive(Deserialize)]
struct Answer {
    passed: bool,
    #[serde(default)]
    reasoning: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answers {
    Each { items: Vec<Answer> },
    One(Answer),
}

pub struct Judge {
    pub agent: Agent,
    pub time_limit: Duration,
}

impl Judge {
    /// The part of an attempt's fingerprint that belongs to judging `expect`.
    pub fn fingerprint(&self, expect: &[String], services: &Services) -> Option<String> {
        let Agent { engine, version, login, .. } = &self.agent;
        let script = services.scripted_model.as_ref().map(|scripted_model| &scripted_model.script.digest);
        let mut parts = vec![json!(expect), json!(engine.to_string()), json!(version), json!(login.digest())];
        parts.extend([json!(script), json!(prompt_version())]);
        parts.extend(login.connection_digest().map(Value::from));
        (!expect.is_empty()).then(|| digest::short(&parts.into()))
    }

    /// Records a verdict in `attempt`, which has passed its other checks, or else why there is none.
    pub async fn grade(
        &self,
        services: &Services,
        handle: &mut Handle,
        task: &TaskRecord,
        attempt: &mut Attempt,
        detail: &Detail,
    ) {
        let expect = &task.expect_items;
        let question = Question {
            kind: Kind::Verdict,
            prompt: question(task, detail),
            schema: &schema(expect.len()),
            info: TurnInfo { attempt: attempt.number, turn: 1, retries: 0, answer: detail.output.clone() },
            time_limit: self.time_limit,
        };
        let read = |object: &Value| match Answers::deserialize(object).ok()? {
            Answers::One(answer) => (expect.len() == 1).then(|| vec![answer]),
            Answers::Each { items } => (items.len() == expect.len()).then_some(items),
        };
        let graded = self.agent.ask(services, handle, question, read).await;
        if graded.seconds > 0.0 {
            attempt.judge.spend += graded.spend;
            attempt.judge.seconds = Some(graded.seconds);
            attempt.judge.model = graded.model;
        }
        match graded.answer {
            Ok(answers) => record(attempt, expect, answers),
            Err(why) => leave_unjudged(attempt, &format!("the judge gave no verdict: {}", why.reason())),
        }
    }
}

/// Marks an attempt that has passed its other checks as lacking a verdict.
pub fn leave_unjudged(attempt: &mut Attempt, why: &str) {
    attempt.judge.passed = None;
    attempt.judge.reasoning = Some(why.to_owned());
    attempt.judge.items.clear();
    attempt.outcome = Outcome::decide(Finish::Completed, false, &[None]);
}

fn record(attempt: &mut Attempt, expect: &[String], verdicts: Vec<Answer>) {
    let passed = verdicts.iter().all(|verdict| verdict.passed);
    let deciding = verdicts.iter().filter(|verdict| verdict.passed == passed).map(|verdict| verdict.reasoning.as_str());
    attempt.judge.reasoning = Some(deciding.collect::<Vec<_>>().join(" "));
    attempt.judge.passed = Some(passed);
    attempt.conclude(Outcome::decide(Finish::Completed, false, &[Some(passed)]));
    let finding = |(item, verdict): (&String, Answer)| Finding {
        check: item.clone(),
        passed: Some(verdict.passed),
        evidence: verdict.reasoning,
    };
    if expect.len() > 1 {
        attempt.judge.items = expect.iter().zip(verdicts).map(finding).collect();
    }
}

fn schema(items: usize) -> Value {
    let verdict = prompt::object(json!({ "reasoning": { "type": "string" }, "passed": { "type": "boolean" } }));
    if items == 1 {
        verdict
    } else {
        prompt::object(json!({ "items": { "type": "array", "items": verdict, "minItems": items, "maxItems": items } }))
    }
}

fn question(task: &TaskRecord, detail: &Detail) -> String {
    let (ask, expectation) = match &task.expect_items[..] {
        [only] => (ASK_ONE, only.clone()),
        items => (ASK_EACH, prompt::numbered(items)),
    };
    let planted = |turn: &Planted| match turn {
        Planted::User(text) => format!("[user] {text}\n"),
        Planted::Assistant(text) => format!("[agent] {text}\n"),
        Planted::Shell { run, output } => format!("[call shell] {run}\n[result] {output}\n"),
    };
    let file = |file: &ChangedFile| {
        format!("[{}: {}]\n{}\n", file.path, file.change, file.content.as_deref().unwrap_or_default())
    };
    prompt::compose(
        &format!("{ROLE}\n\n{ask}"),
        &[
            ("expectation", &expectation),
            ("earlier-conversation", &task.history.iter().map(planted).collect::<String>()),
            ("task", task.prompt.as_deref().unwrap_or_default()),
            ("trace", &prompt::trace(detail.steps(), &detail.output)),
            ("files", &detail.changed_files.iter().map(file).collect::<String>()),
            ("answer", &detail.output),
        ],
    )
}
