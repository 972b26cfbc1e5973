//! The MCP server that answers for mocked tools. It is a further copy of this program, which the agent starts.

use std::io::{self, BufRead, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::{FOLDER, Tools};
use crate::base::{Blamed, Result};
use crate::input::mcp::Server;
use crate::sys::sandbox::Access;
use crate::sys::workspace::Workspace;

/// The first argument that makes this program a mock server. The second is a file that holds its tools.
pub const SUBCOMMAND: &str = "__mock";

/// The versions of the protocol in which this server's few messages are the same. The last is the newest.
const VERSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

/// An error of JSON-RPC: its code and its message.
type Refusal = (i32, &'static str);
const PARSE_ERROR: Refusal = (-32700, "Parse error");
const INVALID_REQUEST: Refusal = (-32600, "Invalid request");
const METHOD_NOT_FOUND: Refusal = (-32601, "Method not found");
const UNKNOWN_TOOL: Refusal = (-32602, "Unknown tool");

/// Writes `tools` to the file `name` in `workspace`, and gives the server that serves them from there.
pub fn install(tools: &Tools, name: &str, workspace: &mut Workspace) -> Result<Server> {
    let program = std::env::current_exe().cannot("find caliper's own program")?;
    workspace.allow(&program, Access::Read);
    let file = workspace.home.join(FOLDER).join(name);
    let written = std::fs::create_dir_all(file.with_file_name(""));
    written.and_then(|()| std::fs::write(&file, json!(tools).to_string())).cannot("write the mocks")?;
    let args = vec![SUBCOMMAND.to_owned(), workspace.view.seen(&file).display().to_string()];
    Ok(Server { command: program.display().to_string(), args, ..Server::default() })
}

/// Answers one request a line, until its input ends.
pub fn main(file: &Path) -> io::Result<()> {
    let tools: Tools = serde_json::from_slice(&std::fs::read(file)?)?;
    for line in io::stdin().lock().split(b'\n') {
        if let Some(reply) = reply(&line?, &tools) {
            writeln!(io::stdout(), "{reply}")?;
        }
    }
    Ok(())
}

/// The reply to one line of input. A blank line, a notification and a response get none.
fn reply(line: &[u8], tools: &Tools) -> Option<Value> {
    let message = serde_json::from_slice::<Value>(line);
    let id = message.as_ref().ok().and_then(|message| message.get("id"));
    let answer = match &message {
        Err(_) if line.trim_ascii().is_empty() => return None,
        Err(_) => Err(PARSE_ERROR),
        Ok(message) => match message["method"].as_str() {
            Some(method) => id.map(|_| result(method, &message["params"], tools))?,
            None if message.get("result").or(message.get("error")).is_some() => return None,
            None => Err(INVALID_REQUEST),
        },
    };
    Some(match answer {
        Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
        Err((code, message)) => json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
    })
}

fn result(method: &str, params: &Value, tools: &Tools) -> Result<Value, Refusal> {
    Ok(match method {
        "initialize" => json!({
            "protocolVersion": VERSIONS.iter().find(|version| params["protocolVersion"] == **version).or(VERSIONS.last()),
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "server", "version": env!("CARGO_PKG_VERSION") },
        }),
        "ping" => json!({}),
        "tools/list" => {
            let any_object = json!({ "type": "object", "properties": {}, "additionalProperties": true });
            let listed = tools.iter().map(|(name, mock)| {
                let schema = mock.input_schema.as_ref().unwrap_or(&any_object);
                json!({ "name": name, "description": mock.description, "inputSchema": schema })
            });
            json!({ "tools": listed.collect::<Vec<_>>() })
        }
        "tools/call" => {
            let answer = params["name"]
                .as_str()
                .and_then(|name| tools.get(name))
                .ok_or(UNKNOWN_TOOL)?
                .answer(&params["arguments"]);
            let (Ok(text) | Err(text)) = &answer;
            json!({ "content": [{ "type": "text", "text": text }], "isError": answer.is_err() })
        }
        _ => return Err(METHOD_NOT_FOUND),
    })
}
