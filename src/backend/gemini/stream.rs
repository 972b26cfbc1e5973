//! Gemini CLI's `stream-json` events.

use serde_json::Value;

use crate::backend::{Cause, Dialogue, Fault, Fields, Heard, Reply, Request, words};
use crate::process::{Ending, Exit, Output};
use crate::spend::{Spend, Tokens};
use crate::transcript::{Step, ToolKind};

pub struct Stream {
    pub args: Vec<String>,
    pub is_grader: bool,
    /// MCP servers not yet seen to start.
    pub servers: Vec<String>,
    pub session: Option<String>,
    /// The message of the error that ended the turn. Its status comes later, as the exit code.
    pub error: Option<String>,
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "run_shell_command" => ToolKind::Shell,
        "read_file" | "read_many_files" | "grep_search" | "glob" | "list_directory" => ToolKind::Read,
        "write_file" => ToolKind::Write,
        "replace" => ToolKind::Edit,
        "activate_skill" => ToolKind::Skill,
        "invoke_agent" | "write_todos" | "update_topic" => ToolKind::Note,
        _ => ToolKind::Other,
    }
}

fn result(event: &Value, reply: &mut Reply) {
    let stats = &event["stats"];
    // Thinking is billed as output, and shows only in the total.
    let output =
        stats["total_tokens"].count().saturating_sub(stats["input_tokens"].count()).max(stats["output_tokens"].count());
    let tokens = Tokens::new(stats["input"].count(), output, stats["cached"].count(), 0);
    reply.spend += Spend::new(tokens, None);
    // There are only totals, which give a request's size if the turn made just one.
    reply.context_tokens = tokens.prompt().filter(|_| stats["tool_calls"] == 0);
    let models = stats["models"].as_object().into_iter().flatten();
    reply.model = models.max_by_key(|(_, usage)| usage["total_tokens"].count()).map(|(name, _)| name.clone());
    reply.complete = event["status"] == "success";
    let last_said =
        reply.steps.iter().rev().find_map(|step| if let Step::Assistant(text) = step { Some(text) } else { None });
    reply.answer = last_said.cloned().unwrap_or_default();
}

impl Dialogue for Stream {
    fn before(&mut self) -> Option<Vec<String>> {
        (!self.servers.is_empty()).then(|| words("mcp list"))
    }

    fn errand_done(&mut self, output: &Output, reply: &mut Reply) {
        let listing = anstream::adapter::strip_str(&output.merged()).to_string();
        let is_up = |name: &String| {
            listing.lines().any(|line| line.contains(&format!(" {name}: ")) && line.ends_with("- Connected"))
        };
        let dead = std::mem::take(&mut self.servers).into_iter().find(|name| !is_up(name));
        reply.fault = dead.map(|name| Fault::dead_server(&name, &listing));
    }

    fn say(&mut self, prompt: &str) -> Result<Request, Fault> {
        let mut args = self.args.clone();
        args.extend(self.session.iter().map(|session| format!("--resume={session}")));
        // An `@path` in a graded transcript would attach that file.
        let input = if self.is_grader { prompt.replace('@', "\\@") } else { prompt.to_owned() };
        Ok(Request { args, input, ..Request::default() })
    }

    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard {
        let id = event["tool_id"].text();
        match event["type"].text() {
            "init" => self.session = event["session_id"].owned(),
            "message" if event["role"] == "assistant" => match reply.steps.last_mut() {
                Some(Step::Assistant(text)) => text.push_str(event["content"].text()),
                _ => reply.steps.push(Step::Assistant(event["content"].text().to_owned())),
            },
            "tool_use" => {
                let name = event["tool_name"].text();
                reply.steps.push(Step::call(id, name, kind(name), event["parameters"].clone()));
            }
            "tool_result" => {
                let output = event["error"]["message"].owned().unwrap_or_else(|| event["output"].prose());
                reply.steps.push(Step::returned(id, output, event["status"] != "success"));
            }
            "result" => {
                result(event, reply);
                self.error = event["error"]["message"].owned();
            }
            _ => {}
        }
        Heard::More
    }

    fn conclude(&mut self, output: &Output, reply: &mut Reply) {
        const NO_AUTH: i32 = 41;
        let (error, Ending::Exited(Exit::Code(code @ 1..))) = (self.error.take(), &output.ending) else { return };
        let said = error.clone().unwrap_or_else(|| output.stderr.trim().to_owned());
        reply.fault = match *code {
            NO_AUTH => Some(Fault::new(Cause::LoggedOut, said)),
            _ if output.stderr.contains("ModelNotFoundError") => Some(Fault::new(Cause::UnknownModel, said)),
            _ if output.stderr.contains("TerminalQuotaError") => Some(Fault::new(Cause::OutOfQuota, said)),
            _ if said.contains("API key not valid") => Some(Fault::new(Cause::LoggedOut, said)),
            // The exit code is the HTTP status modulo 256.
            code => error.map(|_| Fault::refusal((400..600).find(|status| status % 256 == code as u64), &said)),
        };
    }
}
