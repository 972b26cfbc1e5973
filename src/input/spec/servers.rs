//! The `mcp:` block.

use std::path::Path;

use super::variables;
use crate::base::diagnostic::{Located, Problems, Rule};
use crate::base::host;
use crate::base::yaml::Node;
use crate::input::mcp::{Server, Servers, Transport};

pub fn read(node: &Node, folder: &Path, problems: &mut Problems) -> Servers {
    let entries = node.entries("`mcp`", problems).unwrap_or_default();
    let named = |(name, node): &(Located<String>, Node)| {
        check_name(name, problems);
        Some((name.value.clone(), server(node, folder, problems)?))
    };
    entries.iter().filter_map(named).collect()
}

pub fn check_name(name: &Located<String>, problems: &mut Problems) {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-')) {
        problems.error(&name.place, "an MCP server's name takes only letters, digits, `_` and `-`");
    }
}

fn server(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Server> {
    let fields = node.fields("an MCP server", &["type", "command", "args", "env", "url", "headers"], problems)?;
    let transport = match fields.text("type", problems) {
        None => Transport::Stdio,
        Some(name) if name.value == "stdio" => Transport::Stdio,
        Some(name) if name.value == "http" => Transport::Http,
        Some(name) if name.value == "sse" => Transport::Sse,
        Some(name) => {
            problems.error(&name.place, format!("unknown transport `{}`", name.value)).hint("use stdio, http or sse");
            return None;
        }
    };
    let owner = format!("a server of type {transport}");
    let is_local = transport == Transport::Stdio;
    let foreign: &[&str] = if is_local { &["url", "headers"] } else { &["command", "args", "env"] };
    for (key, node) in foreign.iter().filter_map(|key| Some((key, fields.get(key)?))) {
        problems
            .error(&node.place, format!("{owner} takes no `{key}`"))
            .hint("a remote server has `type: http` or `type: sse`, and a `url`");
    }
    if !is_local {
        let headers = variables::mapping(&fields, "headers", problems);
        let url = fields.required("url", &owner, problems)?.value;
        return Some(Server { transport, url, headers, ..Server::default() });
    }
    let anchored = |word: Located<String>| match word.starts_with("./") || word.starts_with("../") {
        true => host::resolve(folder, &word).display().to_string(),
        false => word.value,
    };
    let args = fields.list("args", problems).iter().filter_map(|arg| arg.string("an argument", problems));
    let args: Vec<_> = args.collect();
    for arg in args.iter().filter(|arg| !arg.starts_with(['.', '/']) && folder.join(&arg.value).is_file()) {
        problems
            .warn(Rule::ServerPath, &arg.place, "the server starts in the agent's workdir, where this file is not")
            .hint(format!("write ./{}", arg.value));
    }
    let args = args.into_iter().map(anchored).collect();
    let env = variables::mapping(&fields, "env", problems);
    let command = anchored(fields.required("command", &owner, problems)?);
    Some(Server { transport, command, args, env, ..Server::default() })
}
