//! Writes logs in the form of Claude Code's, for the tests of what caliper makes of a log. The tests in `real::logs`
//! check each form against its real CLI.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::Project;

#[derive(Clone)]
pub struct Log {
    id: String,
    folder: String,
    time: Timestamp,
    parent: Value,
    lines: Vec<Value>,
}

impl Project {
    /// Starts a conversation in the project on `date`.
    pub fn log(&self, id: &str, date: &str) -> Log {
        let (folder, time) = (self.folder.display().to_string(), format!("{date}T12:00:00Z").parse().unwrap());
        Log { id: id.to_owned(), folder, time, parent: Value::Null, lines: Vec::new() }
    }

    /// Installs a skill for Claude Code in the home.
    pub fn install(&mut self, name: &str, description: &str) -> &mut Self {
        let text = format!("---\nname: {name}\ndescription: {description}\n---\n\nThe body of {name}.\n");
        self.write(&format!("../home/.claude/skills/{name}/SKILL.md"), text)
    }
}

impl Log {
    pub fn add(mut self, mut line: Value) -> Self {
        let id = json!(format!("{}-{}", self.id, self.lines.len()));
        self.time += SignedDuration::from_secs(1);
        line["parentUuid"] = std::mem::replace(&mut self.parent, id.clone());
        (line["uuid"], line["timestamp"], line["cwd"]) = (id, json!(self.time), json!(self.folder));
        self.lines.push(line);
        self
    }

    pub fn in_folder(self, folder: &str) -> Self {
        Self { folder: folder.to_owned(), ..self }
    }

    /// A copy under another id, as `--fork-session` makes one.
    pub fn fork(&self, id: &str) -> Self {
        Self { id: id.to_owned(), ..self.clone() }
    }

    pub fn wait(self, minutes: i64) -> Self {
        Self { time: self.time + SignedDuration::from_mins(minutes), ..self }
    }

    /// Goes back to before the last `count` lines, which stay in the log.
    pub fn rewind(self, count: usize) -> Self {
        Self { parent: self.lines[self.lines.len() - count]["parentUuid"].clone(), ..self }
    }

    /// Each of `entries` is `name` or `name: description`.
    pub fn list(self, entries: &[&str]) -> Self {
        let content: String = entries.iter().map(|entry| format!("- {entry}\n")).collect();
        self.add(json!({ "type": "attachment", "attachment": { "type": "skill_listing", "content": content } }))
    }

    pub fn at_commit(self, commit: &str) -> Self {
        let context = json!({ "gitStatus": format!("Status:\n(clean)\n\nRecent commits:\n{commit} Start") });
        self.add(json!({ "type": "attachment", "attachment": { "type": "session_context", "context": context } }))
    }

    pub fn prompt(self, text: &str) -> Self {
        self.add(json!({ "type": "user", "origin": { "kind": "human" }, "message": { "content": text } }))
    }

    pub fn invoke(self, skill: &str, arguments: &str) -> Self {
        let name = format!("<command-message>{skill}</command-message>\n<command-name>/{skill}</command-name>");
        self.prompt(&format!("{name}\n<command-args>{arguments}</command-args>"))
    }

    fn reply(self, block: Value) -> Self {
        self.add(json!({ "type": "assistant", "message": { "model": "claude-opus-5", "content": [block] } }))
    }

    pub fn answer(self, text: &str) -> Self {
        self.reply(json!({ "type": "text", "text": text }))
    }

    fn call(self, tool: &str, input: Value, output: &str, details: Value) -> Self {
        let result = json!({ "content": [{ "type": "tool_result", "tool_use_id": "call", "content": output }] });
        self.reply(json!({ "type": "tool_use", "id": "call", "name": tool, "input": input }))
            .add(json!({ "type": "user", "message": result, "toolUseResult": details }))
    }

    pub fn load(self, skill: &str) -> Self {
        self.call("Skill", json!({ "skill": skill }), "Launching", json!({ "success": true, "commandName": skill }))
    }

    pub fn shell(self, command: &str, output: &str) -> Self {
        self.call("Bash", json!({ "command": command }), output, json!({}))
    }

    pub fn interrupt(self) -> Self {
        self.add(json!({ "type": "user", "message": { "content": "[Request interrupted by user]" } }))
    }

    pub fn file(&self) -> String {
        format!("../home/.claude/projects/p/{}.jsonl", self.id)
    }

    pub fn save(self, project: &mut Project) -> Self {
        let line = |line: &Value| {
            let mut line = line.clone();
            line["sessionId"] = json!(self.id);
            format!("{line}\n")
        };
        project.write(&self.file(), self.lines.iter().map(line).collect::<String>());
        self
    }
}
