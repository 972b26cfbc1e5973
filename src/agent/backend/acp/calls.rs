//! Turns the reports of tool calls into steps. One call is reported in several parts, which may come in any order.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::profile::Profile;
use crate::agent::backend::Fields;
use crate::base::json;
use crate::base::transcript::{Step, ToolKind};

pub struct Calls {
    profile: &'static Profile,
    /// The names of the installed skills.
    skills: Vec<String>,
    /// The calls of this turn, by their ids. One that has returned is `None`.
    known: HashMap<String, Option<OpenCall>>,
}

struct OpenCall {
    /// Its place among the steps.
    index: usize,
    /// All that has been reported of it.
    fields: Value,
}

impl Calls {
    pub fn new(profile: &'static Profile, skills: Vec<String>) -> Self {
        Self { profile, skills, known: HashMap::new() }
    }

    pub fn start_turn(&mut self) {
        self.known.clear();
    }

    /// Takes one part of a call, and tells whether the call has just succeeded.
    pub fn merge(&mut self, part: &Value, steps: &mut Vec<Step>) -> bool {
        let id = part["toolCallId"].text();
        // Vibe reports the user's `/NAME` as a call, which the model did not make.
        if id.contains(":invoked-skill:") {
            return false;
        }
        let earlier = match self.known.insert(id.to_owned(), None) {
            // Some models give every call the same id.
            Some(None) if part["sessionUpdate"] != "tool_call" => return false,
            earlier => earlier.flatten(),
        };
        let OpenCall { index, mut fields } = earlier.unwrap_or(OpenCall { index: steps.len(), fields: json!({}) });
        for (key, value) in part.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match (key.as_str(), fields[key].as_object_mut()) {
                ("_meta", Some(meta)) => meta.extend(value.as_object().cloned().unwrap_or_default()),
                _ => fields[key] = value.clone(),
            }
        }
        let name = name_of(&fields);
        let kind = self.kind_of(name, &fields);
        let call = Step::call(id, name, kind, self.input_of(kind, &fields)).made_by_subagent(is_of_a_subagent(&fields));
        match steps.get_mut(index) {
            Some(step) => *step = call,
            None => steps.push(call),
        }
        let status = part["status"].text();
        if matches!(status, "completed" | "failed") {
            steps.push(Step::returned(id, output_of(kind, &fields), status == "failed"));
        } else {
            self.known.insert(id.to_owned(), Some(OpenCall { index, fields }));
        }
        status == "completed"
    }

    fn kind_of(&self, name: &str, fields: &Value) -> ToolKind {
        if let Some(kind) = self.profile.tools.get(name) {
            return *kind;
        }
        // The protocol has no kind for the loading of a skill, so that tool is guessed unless the profile names it.
        let takes_a_skill = fields["rawInput"]["skill"].is_string() && !name.to_lowercase().contains("skill");
        let loads = !self.profile.tools.values().any(|kind| *kind == ToolKind::Skill)
            && (takes_a_skill || names_a_load(name) || names_a_load(fields["toolCallId"].text()));
        match fields["kind"].text() {
            "execute" => ToolKind::Shell,
            "edit" | "delete" | "move" => ToolKind::Edit,
            _ if loads && !name.starts_with("mcp") => ToolKind::Skill,
            "read" | "search" => ToolKind::Read,
            "think" => ToolKind::Note,
            _ => ToolKind::Other,
        }
    }

    /// The call's input, completed from its title and its paths where the agent does not give it.
    fn input_of(&self, kind: ToolKind, fields: &Value) -> Value {
        let (raw, title) = (&fields["rawInput"], fields["title"].text());
        let mut input = match raw {
            Value::Object(_) => raw.clone(),
            Value::Null => json!({ "title": title }),
            _ => json!({ "input": raw }),
        };
        let texts = |list: &Value| Vec::from_iter(list.items().iter().filter_map(Value::owned));
        match kind {
            ToolKind::Shell if raw["command"].is_array() => {
                let words = texts(&raw["command"]);
                input["command"] = json!(shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default());
            }
            ToolKind::Shell if raw["commands"].is_array() => {
                input = json!({ "command": texts(&raw["commands"]).join("\n") })
            }
            ToolKind::Shell if !raw["command"].is_string() => input["command"] = title.into(),
            ToolKind::Skill if raw.is_null() => {
                let mut words = title.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
                input["skill"] = json!(words.find(|word| self.skills.iter().any(|skill| skill == word)));
            }
            _ if raw.is_null() => {
                input["paths"] = fields["locations"].items().iter().map(|it| it["path"].clone()).collect()
            }
            _ => {}
        }
        input
    }
}

/// Whether a tool's name, or an id that starts with it, is like `Skill` or `activate_skill-1`, and not like `list_skills`.
fn names_a_load(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = Vec::from_iter(name.split(['_', '-']).take_while(|word| word.chars().all(char::is_alphabetic)));
    let is_a_noun = |word: &&str| ["skill", "skills"].contains(word);
    let is_a_verb = |word: &&str| ["activate", "invoke", "load", "use", "view", ""].contains(word);
    words.iter().any(is_a_noun) && words.iter().all(|word| is_a_noun(word) || is_a_verb(word))
}

/// Whether the agent marks `update` as coming from a subagent. The protocol has no way to say that.
pub fn is_of_a_subagent(update: &Value) -> bool {
    update["_meta"]["parentToolCallId"].is_string()
}

/// The tool's own name, or else the protocol's word for its kind.
fn name_of(fields: &Value) -> &str {
    let is_a_name = |word: &&str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let given = [&fields["name"], &fields["_meta"]["toolName"], &fields["_meta"]["tool_name"]];
    let in_title = fields["title"].text().split(": ").next().filter(is_a_name);
    given.into_iter().find_map(Value::as_str).or(in_title).or(fields["kind"].as_str()).unwrap_or("other")
}

/// What the call returned. `content` is what a user is shown, which for a read may be only a summary.
fn output_of(kind: ToolKind, fields: &Value) -> String {
    let mut parts: Vec<_> = fields["content"].items().iter().filter_map(|it| it["content"]["text"].as_str()).collect();
    if parts.is_empty() || kind == ToolKind::Read {
        let echoes = json::strings_in(&fields["rawInput"]);
        for (_, text) in json::strings_in(&fields["rawOutput"]) {
            if !echoes.iter().any(|(_, input)| *input == text) && !parts.iter().any(|part| part.contains(text)) {
                parts.push(text);
            }
        }
    }
    parts.join("\n")
}
