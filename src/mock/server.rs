//! The MCP server that answers for mocked tools. It is a further copy of this program, which the agent starts.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::Tools;
use crate::error::{Blamed, Result};
use crate::mcp::Server;

/// The first argument that makes this program such a server. The second is a file that holds its tools.
pub const SUBCOMMAND: &str = "__mock";

const METHOD_NOT_FOUND: i32 = -32601;

/// Writes `tools` to `file`, and gives the server that serves them from there.
pub fn install(tools: &Tools, file: &Path) -> Result<Server> {
    let program = std::env::current_exe().cannot("find caliper's own program")?;
    let written = std::fs::create_dir_all(file.with_file_name(""));
    written.and_then(|()| std::fs::write(file, json!(tools).to_string())).cannot("write the mocks")?;
    let args = vec![SUBCOMMAND.to_owned(), file.display().to_string()];
    Ok(Server { command: program.display().to_string(), args, ..Server::default() })
}

/// Answers one request a line, until its input ends.
pub fn main(file: &Path) -> io::Result<()> {
    let tools: Tools = serde_json::from_slice(&std::fs::read(file)?)?;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?).unwrap_or_default();
        // A notification has no id, and wants no reply.
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else { continue };
        let reply = match result(method, &request["params"], &tools) {
            Some(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            None => {
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": METHOD_NOT_FOUND, "message": "Method not found" } })
            }
        };
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(())
}

fn result(method: &str, params: &Value, tools: &Tools) -> Option<Value> {
    Some(match method {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "caliper", "version": env!("CARGO_PKG_VERSION") },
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
            let answer = tools.get(params["name"].as_str()?)?.answer(&params["arguments"]);
            let (Ok(text) | Err(text)) = &answer;
            json!({ "content": [{ "type": "text", "text": text }], "isError": answer.is_err() })
        }
        _ => return None,
    })
}
