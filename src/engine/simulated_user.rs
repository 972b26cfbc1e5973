//! A model that plays the user, from a brief that the agent never sees.

use std::time::Duration;

use serde_json::{Value, json};

use super::ask::{Graded, Question};
use super::grade::prompt;
use super::grade::trace::Trace;
use super::schedule::{Handle, Kind};
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::transcript::Step;
use crate::base::{digest, text};

const ROLE: &str = "This time you assess nothing: you play the user in a conversation with an AI agent, and write that user's next move.";
const RULES: &str = "Write as that user would: briefly, in the first person, and about what the agent has just said. Give away a fact \
    from your brief only when the agent asks for it, and invent none. Never quote the brief or say that you have one. Do not do the \
    agent's work, and do not coach it. Choose one action:\n\
    - \"reply\": `message` is sent to the agent.\n\
    - \"your_choice\": the agent offers options or asks what you prefer, and your brief has no preference. Leave `message` empty.\n\
    - \"not_told\": the agent asks for a fact that your brief does not give, and for nothing that it does. Leave `message` empty.\n\
    - \"stop\": the agent has finished, or waits for nothing from you, or has reached the point at which your brief says to \
    stop, even if it offers to go on. Leave `message` empty.\n\n\
    Reply with one JSON object and nothing else: {\"action\": \"reply, your_choice, not_told or stop\", \"message\": \"…\"}";

/// What the agent hears for [`Move::NotTold`]. The words are fixed, so that they cannot hold an invented fact.
pub const NOT_TOLD: &str = "I don't know. I wasn't told that.";

/// What the agent hears for [`Move::YourChoice`].
pub const YOUR_CHOICE: &str = "I have no preference. Choose what you think is best.";

/// A shorter brief may be no more than the answer to a question.
const SHORTEST_SECRET_BRIEF: usize = 60;

pub struct SimulatedUser {
    pub agent: Agent,
    pub time_limit: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Reply(String),
    YourChoice,
    NotTold,
    Stop,
}

impl SimulatedUser {
    /// What the simulated user adds to an attempt's fingerprint.
    pub fn identity(&self) -> Value {
        json!([self.agent.identity(), digest::of([ROLE, RULES, NOT_TOLD, YOUR_CHOICE].concat())])
    }

    /// `said` is all that it is shown of the conversation.
    pub async fn next_move(
        &self,
        services: &Services,
        handle: &mut Handle,
        brief: &str,
        said: &[Step],
        info: TurnInfo,
    ) -> Graded<Move> {
        let conversation = Trace::of(said).within(EVIDENCE_BYTES, "the conversation", &mut Vec::new());
        let instructions = format!("{ROLE}\n\nYour brief:\n{}\n\n{RULES}", brief.trim());
        let action = json!({ "type": "string", "enum": ["reply", "your_choice", "not_told", "stop"] });
        let question = Question {
            kind: Kind::Reply(info.turn),
            prompt: prompt::compose(&instructions, &[("conversation", &conversation)]),
            images: &[],
            schema: &prompt::object(json!({ "action": action, "message": { "type": "string" } })),
            info,
            time_limit: self.time_limit,
        };
        self.agent.ask(services, handle, question, |object| read(object, brief)).await
    }
}

/// A reply that is blank, or that hands over the brief, is none.
fn read(object: &Value, brief: &str) -> Option<Move> {
    match object["action"].as_str()? {
        "stop" => Some(Move::Stop),
        "your_choice" => Some(Move::YourChoice),
        "not_told" => Some(Move::NotTold),
        "reply" => {
            let (message, brief) = (object["message"].as_str()?.trim(), text::squash(brief));
            let gives_it_away = brief.len() >= SHORTEST_SECRET_BRIEF && text::squash(message).contains(&brief);
            (!message.is_empty() && !gives_it_away).then(|| Move::Reply(as_words(message)))
        }
        _ => None,
    }
}

/// A CLI would take a message such as `/status is the route` for one of its own commands.
fn as_words(message: &str) -> String {
    let end = message.find(char::is_whitespace).unwrap_or(message.len());
    if message.starts_with('/') { format!("`{}`{}", &message[..end], &message[end..]) } else { message.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_must_have_words_other_than_the_brief() {
        let brief = "You want no new dependencies.\nYou approve a plan once it mentions tests.";
        let reply = |message: &str, brief| read(&json!({ "action": "reply", "message": message }), brief);
        assert_eq!(reply(" CSV only. ", "CSV only."), Some(Move::Reply("CSV only.".into())));
        assert_eq!([reply(" ", brief), reply(&format!("My brief: {}", brief.replace('\n', " ")), brief)], [None, None]);
        assert_eq!(reply("/status will do", brief), Some(Move::Reply("`/status` will do".into())));
        assert_eq!(read(&json!({ "action": "reply, not_told or stop", "message": "…" }), brief), None);
    }
}
