//! `init --draft`: the question to a model of how to test a skill.
//!
//! The model gives only words. It writes no hook and no assert, so a draft runs no code of its own.

use std::collections::HashSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::{redact, text};
use crate::engine::ask::{Graded, Question};
use crate::engine::grade::prompt;
use crate::engine::plan::calls::CallForecast;
use crate::engine::schedule::{Budget, Kind};
use crate::input::spec::starter::{Starter, TaskGroup};

const DRAFT: &str = "You are writing the first tests of an agent skill. An AI agent sees only the name and the description of each \
    installed skill, and from those decides which to load for a user's request. It then reads that skill's body. The skill to test \
    is below, under \"skill\" and \"body\". Read it first: every request is about its field of work.\n\n\
    Write each request as the very words that a user would type, varied in length, wording and tone, and no two alike. None may name a \
    skill or copy the words of a description. \
    The agent starts in an empty folder, so each request holds whatever material it needs.\n\n\
    \"should_load\": ten requests for which this skill should load, going by what its body does. Include some that do not use its \
    keywords.\n\
    \"near_misses\": ten requests that resemble those, and for which it should not load. Give half of them to the neighbours, if there \
    are any. \"neighbour\" is the name of the one that should load, or \"\" for none.\n\
    \"tasks\": three further requests that the skill should handle in one reply. Each has a short name, and under \"expect\" two to four \
    statements that hold of a good reply. Take them from what the body requires and an agent would not do unprompted. Each must be \
    checkable by someone who has never seen the skill, and must not mention skills.\n\n\
    Reply with one JSON object and nothing else: {\"should_load\": [\"…\"], \"near_misses\": [{\"prompt\": \"…\", \"neighbour\": \"…\"}], \
    \"tasks\": [{\"name\": \"…\", \"prompt\": \"…\", \"expect\": [\"…\"]}]}";

/// A guess at the length of a draft, which has about 23 prompts.
const ANSWER_TOKENS: usize = 2_000;

#[derive(Deserialize)]
pub struct Draft {
    should_load: Vec<String>,
    near_misses: Vec<NearMiss>,
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct NearMiss {
    prompt: String,
    neighbour: Option<String>,
}

#[derive(Deserialize)]
struct Task {
    name: String,
    prompt: String,
    expect: Vec<String>,
}

/// A small model may hand back the example that it was shown.
fn has_words(text: &str) -> bool {
    text.contains(char::is_alphanumeric)
}

fn clean(text: &str) -> String {
    text::printable(text.trim()).into_owned()
}

fn question_about(starter: &Starter) -> String {
    let Starter { skill, neighbours, .. } = starter;
    let sections = [
        ("skill", &*prompt::skill_list([skill])),
        ("body", &redact::abridge(&skill.front.body, EVIDENCE_BYTES / 4)),
        ("neighbours", &prompt::skill_list(neighbours)),
    ];
    prompt::compose(DRAFT, &sections)
}

impl Draft {
    pub fn forecast(starter: &Starter, agent: &Agent, rehearsal: bool) -> CallForecast {
        CallForecast {
            spec: starter.skill.name().to_string(),
            engine: agent.engine.to_string(),
            rehearsal,
            calls: 1,
            tokens: Some((question_about(starter).len() / text::CHARACTERS_PER_TOKEN + ANSWER_TOKENS) as u64),
            cost_usd: None,
            basis: "The estimate goes by the length of the question, and a guess at that of the answer.",
        }
    }

    pub async fn ask(
        starter: &Starter,
        agent: &Agent,
        time_limit: Duration,
        services: &Services,
        budget: &mut Budget,
    ) -> Graded<Self> {
        let text = || json!({ "type": "string" });
        let list = |fields| json!({ "type": "array", "items": prompt::object(fields), "minItems": 1 });
        let schema = prompt::object(json!({
            "should_load": prompt::texts(1),
            "near_misses": list(json!({ "prompt": text(), "neighbour": text() })),
            "tasks": list(json!({ "name": text(), "prompt": text(), "expect": prompt::texts(1) })),
        }));
        let (prompt, info) = (question_about(starter), TurnInfo::default());
        let question = Question { kind: Kind::Plan, prompt, images: &[], schema: &schema, info, time_limit };
        agent.ask_alone(services, budget, question, Self::read).await
    }

    fn read(object: &Value) -> Option<Self> {
        let mut draft = Self::deserialize(object).ok()?;
        // A prompt that came twice would be paid for twice, and might be expected to go both ways.
        let mut seen = HashSet::new();
        let mut is_new = |prompt: &str| has_words(prompt) && seen.insert(text::squash(prompt).to_lowercase());
        draft.tasks.iter_mut().for_each(|task| task.expect.retain(|item| has_words(item)));
        draft.tasks.retain(|task| !task.expect.is_empty() && is_new(&task.prompt));
        draft.should_load.retain(|prompt| is_new(prompt));
        draft.near_misses.retain(|miss| is_new(&miss.prompt));
        (!draft.near_misses.is_empty() && !draft.tasks.is_empty()).then_some(draft)
    }

    pub fn groups(&self, Starter { skill, neighbours, .. }: &Starter) -> Vec<TaskGroup> {
        let own = json!([**skill.name()]);
        let task = |name: &str, prompt: &str, activates: &Value| {
            let name = text::excerpt(&clean(if has_words(name) { name } else { prompt }), 48);
            json!({ "name": name, "prompt": clean(prompt), "activates": activates })
        };
        let judged = |Task { name, prompt, expect }: &Task| {
            let mut task = task(name, prompt, &own);
            task["expect"] = expect.iter().map(|item| clean(item)).collect();
            task
        };
        let near_miss = |NearMiss { prompt, neighbour }: &NearMiss| {
            let owner = neighbours.iter().find(|it| neighbour.as_deref().map(str::trim) == Some(it.name()));
            task("", prompt, &owner.map_or_else(|| json!({ "never": own }), |owner| json!([**owner.name()])))
        };
        vec![
            TaskGroup::new("Does it help? A judge model grades `expect`.", self.tasks.iter().map(judged).collect()),
            TaskGroup::new(
                "These should load it.",
                self.should_load.iter().map(|prompt| task("", prompt, &own)).collect(),
            ),
            TaskGroup::new("Near misses, which should not.", self.near_misses.iter().map(near_miss).collect()),
        ]
    }
}
