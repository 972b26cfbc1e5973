//! Has a model turn the user's correction into expectations.

use std::time::Duration;

use serde_json::{Value, json};

use super::regression::Regression;
use crate::agent::backend::log::Ending;
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::transcript::Planted;
use crate::base::{Error, Result, text};
use crate::engine::ask::{Graded, Question};
use crate::engine::grade::prompt;
use crate::engine::plan::forecast::RoughEstimate;
use crate::engine::schedule::{Budget, Kind};

const SECTION_BYTES: usize = 12_000;
/// A correction may take the user a few tries.
const LATER_MESSAGES: usize = 3;
const MOST_ITEMS: usize = 4;
/// A guess at the shortest and the longest answer.
const ANSWER_TOKENS: [u64; 2] = [30, 400];

const INSTRUCTIONS: &str = r#"You are turning a conversation that went wrong into a test for an AI agent. The user made a request, the agent replied, and the user then corrected it. The test gives a new agent the same request, and a judge grades that one reply against your expectations. The judge never sees the first reply or the correction.

Write from one to four expectations:
- Each says one thing that a good reply to the request does, which the user's correction shows that they wanted.
- Each stands alone, and can be checked from the new reply and the commands that it runs. Do not mention the correction, the first reply or any skill.
- Ask for nothing that the user did not ask for. Leave out any new request in the later messages.

If the later messages correct nothing, give an empty list.

Reply with one JSON object and nothing else: {"expect": ["…"]}"#;

/// What the model is asked. It has the one turn and the user's next messages, and nothing else of the conversation.
pub struct Correction(String);

impl Correction {
    pub fn of(regression: &Regression) -> Result<Self> {
        let later: Vec<_> = regression.later_turns().take(LATER_MESSAGES).map(|turn| turn.prompt.as_str()).collect();
        if later.is_empty() {
            let why = format!(
                "you said nothing after turn {}, so there is no correction to draft from",
                regression.turn.number
            );
            return Err(Error::input(why)
                .hint("name the turn that went wrong, or leave out --draft and write `expect` yourself"));
        }
        let step = |step: &Planted| match step {
            Planted::User(text) | Planted::Assistant(text) => text.clone(),
            Planted::Shell { run, .. } => format!("[ran: {}]", text::excerpt(run, 300)),
        };
        let mut reply: Vec<_> = regression.turn.reply.iter().map(step).collect();
        reply.extend(
            (regression.turn.ending == Ending::Interruption).then(|| "[the user interrupted the agent]".to_owned()),
        );
        let texts = [regression.prompt(), reply.join("\n"), later.join("\n\n[next message]\n")];
        let [request, reply, later] = texts.each_ref().map(|text| text::abridge(text, SECTION_BYTES));
        Ok(Self(prompt::compose(INSTRUCTIONS, &[("request", &request), ("reply", &reply), ("later-messages", &later)])))
    }

    pub async fn estimate(&self, agent: &Agent, services: &Services) -> RoughEstimate {
        RoughEstimate::of_questions([self.0.as_str()].into_iter(), ANSWER_TOKENS, agent, services).await
    }

    pub async fn ask(
        self,
        agent: &Agent,
        services: &Services,
        budget: &mut Budget,
        time_limit: Duration,
    ) -> Graded<Vec<String>> {
        let (schema, info) = (prompt::object(json!({ "expect": prompt::texts(0) })), TurnInfo::default());
        let read = |answer: &Value| {
            let items = answer["expect"].as_array()?.iter().filter_map(Value::as_str);
            let items = items.filter(|item| item.contains(char::is_alphanumeric)).take(MOST_ITEMS);
            Some(items.map(|item| services.redactor.cleaned(item.trim())).collect())
        };
        let question = Question { kind: Kind::Plan, prompt: self.0, images: &[], schema: &schema, info, time_limit };
        agent.ask_alone(services, budget, question, read).await
    }
}
