//! The MCP servers that a plugin declares.

use serde_json::{Map, Value};

use super::manifest::Manifest;
use crate::base::Result;
use crate::base::json::{self, as_text};
use crate::base::redact::Redactor;
use crate::input::mcp::{self, Server, Servers, Transport};
use crate::input::variables;

/// What Claude Code calls the server `name` of `plugin`.
pub fn full_name(plugin: &str, name: &str) -> String {
    format!("{}:{name}", super::label(plugin))
}

/// The plugin's name and the server's own name, if `name` was made by [`full_name`].
pub fn split_name(name: &str) -> Option<(&str, &str)> {
    super::labelled(name)?.split_once(':')
}

/// The names that agents have for the server whose full name is `full`.
pub fn spellings(full: &str) -> impl Iterator<Item = String> {
    let shorter = split_name(full).map(|(plugin, own)| [own.to_owned(), format!("{plugin}_{own}")]);
    [full.to_owned()].into_iter().chain(shorter.into_iter().flatten()).map(|name| mcp::name_in_tools(&name))
}

pub fn is_called(full: &str, name: &str) -> bool {
    full == name || spellings(full).any(|spelling| spelling == mcp::name_in_tools(name))
}

/// The servers that `manifest` declares, by their full names.
pub fn read(manifest: &Manifest) -> Result<Servers> {
    let mut groups = Vec::new();
    for path in manifest.server_files() {
        groups.push(json::read_object(&manifest.folder.join(path))?);
    }
    groups.extend(manifest.entries("mcpServers").iter().filter_map(Value::as_object).cloned());

    let mut servers = Servers::new();
    for group in &groups {
        for (name, written) in group.get("mcpServers").and_then(Value::as_object).unwrap_or(group) {
            // One that cannot be read is never started, but may still be mocked.
            let mut server = server(written).unwrap_or_default();
            server.texts_mut().for_each(|text| fill_in_defaults(text, manifest));
            servers.insert(full_name(&manifest.name, name), server);
        }
    }
    Ok(servers)
}

/// Puts in each `${user_config.NAME}` that has a default, which is what a user gets who has set none.
fn fill_in_defaults(text: &mut String, manifest: &Manifest) {
    for (name, option) in manifest.keys.get("userConfig").and_then(Value::as_object).into_iter().flatten() {
        if let Some(default) = option.get("default") {
            *text = text.replace(&format!("${{user_config.{name}}}"), &as_text(default));
        }
    }
}

fn server(written: &Value) -> Option<Server> {
    let mapping = |key: &str| {
        let entries = written[key].as_object().into_iter().flat_map(Map::iter);
        entries.map(|(name, value)| (name.clone(), as_text(value))).collect()
    };
    let transport = match written["type"].as_str() {
        None | Some("stdio") => {
            let args = written["args"].as_array().into_iter().flatten().map(as_text).collect();
            let command = written["command"].as_str()?.to_owned();
            return Some(Server { command, args, env: mapping("env"), ..Server::default() });
        }
        Some("http" | "streamable-http") => Transport::Http,
        Some("sse") => Transport::Sse,
        Some(_) => return None,
    };
    let url = written["url"].as_str()?.to_owned();
    Some(Server { transport, url, headers: mapping("headers"), ..Server::default() })
}

/// The server `name` with each `${VAR}` filled in, and those values taught to `redactor`.
pub fn resolve(name: &str, server: &Server, redactor: &Redactor) -> Result<Server> {
    let (mut server, owner) = (server.clone(), format!("the MCP server `{name}`"));
    if split_name(name).is_some() {
        for text in server.texts_mut() {
            *text = variables::expand_in_plugin(text, &owner, redactor)?;
        }
    } else {
        for text in server.env.values_mut().chain(server.headers.values_mut()).chain([&mut server.url]) {
            *text = variables::expand(text, &owner, redactor)?;
        }
    }
    Ok(server)
}
