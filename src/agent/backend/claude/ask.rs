//! Claude Code's tool for asking the user, which it has only if caliper answers its permission prompts.
//!
//! A question ends the turn, as one in words would, and the next prompt is its answer. So a conversation
//! has the same turns on every backend, and the time that the user takes is not the agent's.

use serde_json::{Value, json};

use crate::agent::backend::{Fields, json_lines};
use crate::base::transcript::{self, Step};

pub const TOOL: &str = "AskUserQuestion";
/// The tools for plan mode. Answering permission prompts turns them on, so a conversation must disallow them.
pub const PLAN_TOOLS: &str = "EnterPlanMode,ExitPlanMode";
const USAGE_REQUEST_ID: &str = "caliper-usage";

/// The agent's questions, from the CLI's request for permission to ask them until they are answered.
#[derive(Default)]
pub struct Questions {
    requests: Vec<Value>,
    /// The CLI starts on a call while the rest of the model's message is still coming. That rest, and its
    /// cost, belong to the turn that asked.
    is_message_open: bool,
    has_asked_for_usage: bool,
    /// The ids of the calls that were put to the user.
    put: Vec<String>,
    answer: Option<String>,
}

impl Questions {
    /// Takes any event, and gives a line to send to the CLI if one is needed. Once the agent has asked its questions
    /// and its message is complete, the line requests the turn's cost, which the CLI would otherwise report only when
    /// it is done.
    pub fn hear(&mut self, event: &Value) -> Option<String> {
        let is_own = event["parent_tool_use_id"].is_null();
        match (event["type"].text(), event["event"]["type"].text()) {
            ("stream_event", "message_start") if is_own => self.is_message_open = true,
            ("stream_event", "message_stop") if is_own => self.is_message_open = false,
            ("assistant", _) if is_own && event["message"]["stop_reason"].is_string() => self.is_message_open = false,
            ("control_cancel_request", _) => self.requests.retain(|it| it["request_id"] != event["request_id"]),
            ("control_request", _) if event["request"]["tool_name"] == TOOL => match &self.answer {
                Some(answer) if self.was_put(event["request"]["tool_use_id"].text()) => {
                    return Some(allow(event, answer));
                }
                _ => self.requests.push(event.clone()),
            },
            _ => {}
        }
        if self.requests.is_empty() || self.is_message_open || std::mem::replace(&mut self.has_asked_for_usage, true) {
            return None;
        }
        let usage = json!({ "subtype": "get_usage", "skip_behaviors": true });
        Some(json_lines([json!({ "type": "control_request", "request_id": USAGE_REQUEST_ID, "request": usage })]))
    }

    pub fn was_put(&self, call_id: &str) -> bool {
        self.put.iter().any(|id| id == call_id)
    }

    /// The questions among `steps` that are still open, as a user would read them.
    pub fn put_to_user(&mut self, steps: &[Step]) -> String {
        let open =
            transcript::exchanges(steps).into_iter().filter(|(call, result)| call.name == TOOL && result.is_none());
        let calls: Vec<_> = open.map(|(call, _)| call).collect();
        (self.put, self.answer) = (calls.iter().map(|call| call.id.clone()).collect(), None);
        let mut lines = Vec::new();
        for question in calls.iter().flat_map(|call| call.input["questions"].items()) {
            let how_many = if question["multiSelect"] == true { " (Choose any number.)" } else { "" };
            lines.push(format!("{}{how_many}", question["question"].text()));
            for option in question["options"].items() {
                lines.push(format!("- {}: {}", option["label"].text(), option["description"].text()));
                lines.extend(option["preview"].owned());
            }
        }
        lines.join("\n")
    }

    /// The lines that give `answer` to every question, if there is one.
    pub fn answer(&mut self, answer: &str) -> Option<String> {
        self.has_asked_for_usage = false;
        if self.requests.is_empty() {
            return None;
        }
        self.answer = Some(answer.to_owned());
        Some(self.requests.drain(..).map(|request| allow(&request, answer)).collect())
    }
}

fn allow(request: &Value, answer: &str) -> String {
    let mut input = request["request"]["input"].clone();
    input["answers"] = input["questions"].items().iter().map(|it| (it["question"].text(), answer)).collect();
    response(request, json!({ "behavior": "allow", "updatedInput": input }))
}

/// If `event` answers the request for usage: the totals so far, shaped like a `result` event.
pub fn usage_in(event: &Value) -> Option<Value> {
    let session = &event["response"]["response"]["session"];
    (event["response"]["request_id"] == USAGE_REQUEST_ID)
        .then(|| json!({ "modelUsage": session["model_usage"], "total_cost_usd": session["total_cost_usd"] }))
}

/// The line that refuses a `request` for any other permission, as the CLI would with nobody to ask.
pub fn denial(request: &Value) -> String {
    let message = format!("Permission to use {} has been denied.", request["request"]["tool_name"].text());
    response(request, json!({ "behavior": "deny", "message": message }))
}

fn response(request: &Value, decision: Value) -> String {
    let response = json!({ "subtype": "success", "request_id": request["request_id"], "response": decision });
    json_lines([json!({ "type": "control_response", "response": response })])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::transcript::ToolKind;

    fn input(question: &str) -> Value {
        let options = json!([{ "label": "A", "description": "first", "preview": "a, b" }]);
        json!({ "questions": [{ "question": question, "multiSelect": true, "options": options }] })
    }

    fn request(id: &str) -> Value {
        let request = json!({ "tool_name": TOOL, "tool_use_id": id, "input": input(id) });
        json!({ "type": "control_request", "request_id": id, "request": request })
    }

    #[test]
    fn the_turn_lasts_until_the_message_is_whole_and_a_late_request_gets_the_same_answer() {
        let streamed = |kind| json!({ "type": "stream_event", "event": { "type": kind } });
        let mut questions = Questions::default();
        assert_eq!([streamed("message_start"), request("one")].map(|event| questions.hear(&event)), [None, None]);
        assert!(questions.hear(&streamed("message_stop")).unwrap().contains("get_usage"));
        assert_eq!(questions.hear(&Value::Null), None);

        let steps = ["one", "two"].map(|id| Step::call(id, TOOL, ToolKind::Note, input(id)));
        assert!(questions.put_to_user(&steps).ends_with("two (Choose any number.)\n- A: first\na, b"));
        assert!(questions.answer("CSV").unwrap().contains(r#""answers":{"one":"CSV"}"#));
        assert!(questions.hear(&request("two")).unwrap().contains(r#""answers":{"two":"CSV"}"#));
        assert_eq!(questions.answer("A further prompt"), None);
    }
}
