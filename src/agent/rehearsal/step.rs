//! One thing that a script has the model do.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenStep")]
pub enum ScriptStep {
    Load(String),
    Run(String),
    Read(PathBuf),
    Write(PathBuf, String),
    Mcp {
        server: String,
        tool: String,
        input: Value,
    },
    /// A tool by the agent's own name for it.
    Tool(String, Value),
    Say(String),
    Wait(Duration),
    Fail(Failure),
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub status: u16,
    pub kind: Option<String>,
    pub message: String,
    pub retry_after: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct WrittenStep {
    load: Option<String>,
    run: Option<String>,
    read: Option<PathBuf>,
    write: Option<PathBuf>,
    text: String,
    mcp: Option<String>,
    tool: Option<String>,
    input: Option<Value>,
    say: Option<String>,
    wait: Option<f64>,
    fail: Option<u16>,
    r#type: Option<String>,
    message: Option<String>,
    retry_after: Option<u32>,
}

impl TryFrom<WrittenStep> for ScriptStep {
    type Error = &'static str;

    fn try_from(written: WrittenStep) -> Result<Self, Self::Error> {
        let input = written.input.unwrap_or(json!({}));
        let mcp =
            written.mcp.as_deref().map(|name| name.split_once('/').ok_or("`mcp` takes SERVER/TOOL")).transpose()?;
        let wait = written.wait.map(Duration::try_from_secs_f64).transpose().map_err(|_| "`wait` takes seconds")?;
        if written.fail.is_some_and(|status| !(400..600).contains(&status)) {
            return Err("`fail` takes an HTTP status from 400 to 599");
        }
        let message = written.message.unwrap_or_else(|| "scripted failure".to_owned());
        let actions = [
            written.load.map(Self::Load),
            written.run.map(Self::Run),
            written.read.map(Self::Read),
            written.write.map(|path| Self::Write(path, written.text)),
            mcp.map(|(server, tool)| Self::Mcp { server: server.into(), tool: tool.into(), input: input.clone() }),
            written.tool.map(|name| Self::Tool(name, input)),
            written.say.map(Self::Say),
            wait.map(Self::Wait),
            written.fail.map(|status| {
                Self::Fail(Failure { status, kind: written.r#type, message, retry_after: written.retry_after })
            }),
        ];
        let mut actions = actions.into_iter().flatten();
        match (actions.next(), actions.next()) {
            (Some(step), None) => Ok(step),
            _ => Err("a step has exactly one of load, run, read, write, mcp, tool, say, wait and fail"),
        }
    }
}
