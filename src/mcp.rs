//! An MCP server that a spec gives to the agent.

use std::fmt;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::host;
use crate::redact::Redactor;

pub type Servers = IndexMap<String, Server>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    #[default]
    Stdio,
    Http,
    Sse,
}

/// A stdio server has `command`, `args` and `env`; a remote one has `url` and `headers`.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(deny_unknown_fields, default)]
pub struct Server {
    #[serde(rename = "type")]
    pub transport: Transport,
    /// The program to start. A path that starts with `./` or `../` is relative to the spec.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// Its arguments. One that starts with `./` or `../` is relative to the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// Its environment. `${VAR}` is read from yours when the run starts.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub env: IndexMap<String, String>,
    /// The address of a remote server. `${VAR}` is expanded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Headers for a remote server. `${VAR}` is expanded.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub headers: IndexMap<String, String>,
}

impl Server {
    /// The server with each `${VAR}` filled in, and those values taught to `redactor`.
    pub fn resolve(&self, name: &str, redactor: &mut Redactor) -> Result<Self> {
        let mut server = self.clone();
        for text in server.env.values_mut().chain(server.headers.values_mut()).chain([&mut server.url]) {
            *text = expand(text, |variable| {
                let value = host::var(variable).ok_or_else(|| {
                    Error::environment(format!("the MCP server `{name}` needs ${{{variable}}}, which is not set"))
                        .hint(format!("export {variable}"))
                })?;
                redactor.learn(&value);
                Ok(value)
            })?;
        }
        Ok(server)
    }

    /// The command and the arguments.
    pub fn argv(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.command).chain(&self.args)
    }
}

fn expand(mut text: &str, mut value_of: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((variable, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &value_of(variable)?;
        text = after;
    }
    Ok(expanded + text)
}

impl fmt::Display for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}
