//! An MCP server that a spec gives to the agent.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::redact::{Context, Redactor};

pub type Servers = IndexMap<String, Server>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

/// A server's name as it stands in the names of its tools.
pub fn name_in_tools(server: &str) -> String {
    server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

impl Server {
    /// A plugin may declare a server with an empty `url`, for its users to fill in.
    pub fn can_start(&self) -> bool {
        !self.command.trim().is_empty() || !self.url.trim().is_empty()
    }

    /// Teaches `redactor` the credentials that are written out in its settings.
    pub fn learn_secrets(&self, redactor: &Redactor) {
        redactor.scan_variables(self.env.iter().chain(&self.headers));
        redactor.scan(&format!("{} {}", self.url, self.args.join(" ")), Context::Settings);
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let values = self.env.values_mut().chain(self.headers.values_mut());
        [&mut self.command, &mut self.url].into_iter().chain(&mut self.args).chain(values)
    }

    /// The command and the arguments.
    pub fn argv(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.command).chain(&self.args)
    }
}

serde_plain::derive_display_from_serialize!(Transport);
