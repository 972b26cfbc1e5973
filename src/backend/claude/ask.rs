//! Claude Code's tool for asking the user, which it has only if caliper answers its permission prompts.
//!
//! A question ends the turn, as one in words would, and the next prompt is its answer. So a conversation
//! has the same turns on every backend, and the time that the user takes is not the agent's.

use serde_json::{Value, json};

use crate::backend::{Fields, json_lines};

pub const TOOL: &str = "AskUserQuestion";
/// Answering permission prompts also brings these, which a conversation is not given.
pub const PLAN_TOOLS: &str = "EnterPlanMode,ExitPlanMode";
const USAGE_REQUEST_ID: &str = "caliper-usage";

/// The calls of [`TOOL`] that wait for an answer, as the CLI's requests for permission.
#[derive(Default)]
pub struct OpenQuestions(Vec<Value>);

impl OpenQuestions {
    /// Gives the line to send if this is the turn's first. The CLI reports its spend only when it is
    /// done, unless it is asked.
    pub fn add(&mut self, request: &Value) -> Option<String> {
        self.0.push(request.clone());
        let usage = json!({ "subtype": "get_usage", "skip_behaviors": true });
        let line = json!({ "type": "control_request", "request_id": USAGE_REQUEST_ID, "request": usage });
        (self.0.len() == 1).then(|| json_lines([line]))
    }

    /// The questions as a user would read them.
    pub fn in_words(&self) -> String {
        let mut lines = Vec::new();
        for question in self.0.iter().flat_map(|request| request["request"]["input"]["questions"].items()) {
            lines.push(question["question"].text().to_owned());
            for option in question["options"].items() {
                lines.push(format!("- {}: {}", option["label"].text(), option["description"].text()));
            }
        }
        lines.join("\n")
    }

    /// The lines that give `answer` to every question, if there is one.
    pub fn answer(&mut self, answer: &str) -> Option<String> {
        let respond = |request: Value| {
            let mut input = request["request"]["input"].clone();
            input["answers"] = input["questions"].items().iter().map(|it| (it["question"].text(), answer)).collect();
            response(&request, json!({ "behavior": "allow", "updatedInput": input }))
        };
        (!self.0.is_empty()).then(|| self.0.drain(..).map(respond).collect())
    }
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
