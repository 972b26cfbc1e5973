//! A transcript as ATIF's steps, in which a tool's result stands in the same step as its call.

use std::collections::{HashMap, HashSet, VecDeque};

use serde_json::{Value, json};

use super::known;
use crate::base::transcript::{Call, Planted, Return, Step, ToolKind};

const NOT_RECORDED: &str = "caliper does not record the system prompt, the definitions of tools, the model's \
    reasoning, or a skill's text where the CLI adds that by itself.";
const CUT: &str = "The transcript was too long to save whole. Each cut is marked where it was made.";
const SUBAGENT: &str = "The agent started a subagent. Any calls that it made stand among the agent's own.";

#[derive(Default)]
pub struct Steps {
    steps: Vec<Value>,
    notes: Vec<&'static str>,
    /// Whether a call that comes now was made together with the last step.
    is_open: bool,
    /// The calls that have not returned, by their id in the transcript: the index of their step, and their id here.
    waiting: HashMap<String, VecDeque<(usize, String)>>,
    ids: HashSet<String>,
}

impl Steps {
    /// Starts with the turns that were planted, marked so that a trainer leaves them out.
    pub fn after(history: &[Planted]) -> Self {
        let mut steps = Self::default();
        for turn in history {
            match turn {
                Planted::User(text) => steps.user(text),
                Planted::Assistant(text) => steps.agent(text),
                Planted::Shell { run, output } => {
                    let (name, input) = ("shell".to_owned(), json!({ "command": run }));
                    steps.call(&Call { name, kind: ToolKind::Shell, input, ..Call::default() });
                    steps.result(&Return { id: String::new(), output: output.clone(), failed: false });
                }
            }
        }
        for step in &mut steps.steps {
            step["is_copied_context"] = true.into();
        }
        Self { is_open: false, ..steps }
    }

    pub fn user(&mut self, text: &str) {
        self.push("user", text);
    }

    pub fn note(&mut self, note: &'static str) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Adds `transcript`, which ended in `answer`.
    pub fn add(&mut self, transcript: &[Step], answer: &str) {
        let mut has_spoken = false;
        for step in transcript {
            match step {
                Step::User(text) => {
                    has_spoken = false;
                    self.user(text);
                }
                Step::Assistant(text) => {
                    has_spoken = true;
                    self.agent(text);
                }
                Step::Call(call) => self.call(call),
                Step::Return(result) => self.result(result),
                Step::Injected(skill) => {
                    let index = self.push("system", &format!("[skill: {skill}]"));
                    self.steps[index]["extra"] = json!({ "injected_skill": skill });
                }
                Step::Cut(what) => {
                    self.push("system", &format!("[{what}]"));
                    self.note(CUT);
                }
            }
        }
        // A CLI may give its answer apart from its steps.
        if !has_spoken && !answer.trim().is_empty() {
            self.agent(answer);
        }
    }

    /// Puts the facts of each turn on the step that opens it.
    pub fn describe_turns(&mut self, turns: impl Iterator<Item = Value>) {
        let opens_a_turn = |step: &&mut Value| step["source"] == "user" && step["is_copied_context"] != true;
        for (step, turn) in self.steps.iter_mut().filter(opens_a_turn).zip(turns) {
            step["extra"] = known(turn);
        }
    }

    /// The steps, and what their reader should know.
    pub fn finish(mut self) -> (Vec<Value>, String) {
        if self.steps.is_empty() {
            self.push("system", "");
            self.note("Its one step is empty, and is there because the format needs one.");
        }
        self.note(NOT_RECORDED);
        (self.steps, self.notes.join(" "))
    }

    /// Adds a step, and gives its index.
    fn push(&mut self, source: &str, message: &str) -> usize {
        self.steps.push(json!({ "step_id": self.steps.len() + 1, "source": source, "message": message }));
        self.is_open = false;
        self.steps.len() - 1
    }

    fn agent(&mut self, message: &str) {
        self.push("agent", message);
        self.is_open = true;
    }

    fn call(&mut self, call: &Call) {
        if !self.is_open {
            self.agent("");
        }
        // The Python tool recorded no ids, and some CLIs number each turn's calls anew.
        let (mut id, mut number) = (call.id.clone(), self.ids.len());
        while id.is_empty() || !self.ids.insert(id.clone()) {
            number += 1;
            id = format!("call_{number}");
        }
        let arguments = match &call.input {
            Value::Object(_) => call.input.clone(),
            Value::Null => json!({}),
            other => json!({ "input": other }),
        };
        let index = self.steps.len() - 1;
        let mut entry = json!({ "tool_call_id": id, "function_name": call.name, "arguments": arguments });
        if call.by_subagent {
            entry["extra"] = json!({ "by_subagent": true });
        }
        append(&mut self.steps[index]["tool_calls"], entry);
        let waiting = self.waiting.entry(call.id.clone()).or_default();
        // An earlier step's call of the same id has been left without a result.
        waiting.retain(|(step, _)| *step == index);
        waiting.push_back((index, id));
        if call.kind == ToolKind::Note && call.input["prompt"].is_string() {
            self.note(SUBAGENT);
            self.is_open = false;
        }
    }

    fn result(&mut self, result: &Return) {
        let (index, id) = match self.waiting.get_mut(&result.id).and_then(VecDeque::pop_front) {
            Some((index, id)) => (index, Some(id)),
            None => (self.push("system", ""), None),
        };
        // Not every CLI marks a failure, so no result is marked as a success.
        let extra = result.failed.then(|| json!({ "is_error": true }));
        let entry = known(json!({ "source_call_id": id, "content": result.output, "extra": extra }));
        append(&mut self.steps[index]["observation"]["results"], entry);
        self.is_open = false;
    }
}

/// Adds `item` to `list`, which is null until it has one.
fn append(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
