//! The digests of a run's conditions.

use std::path::Path;

use serde_json::{Value, json};

use super::suite::Suite;
use crate::agent::{Agent, Installation};
use crate::base::{digest, redact};
use crate::results::record::{Condition, Conditions};
use crate::sys::bundle::{self, Bundle};

pub fn of(Suite { spec, conditions, .. }: &Suite, installation: &Installation, agent: &Agent) -> Conditions {
    // The spec's folder differs from one machine to the next, and shards must still merge.
    let portable =
        |value: Value| digest::short(&json!(value.to_string().replace(&*spec.folder.to_string_lossy(), ".")));
    let mut conditions = conditions.clone();

    let sandbox = &spec.sandbox;
    let own_folders = sandbox.extra_path.iter().filter(|path| path.starts_with(&spec.folder) && **path != spec.folder);
    let own_folders: Vec<_> = own_folders.map(|path| digest_of_file(path)).collect();
    let mut parts = vec![json!(sandbox.forbidden_files), json!(sandbox.extra_path), json!(own_folders)];
    parts.extend(sandbox.readable.iter().map(|path| json!([path, digest_of_file(path)])));
    parts.extend(sandbox.writable.iter().map(|path| json!(path)));
    conditions.insert(Condition::Sandbox, portable(parts.into()));
    conditions.insert(Condition::Provider, agent.login.digest());
    conditions.extend(agent.login.connection_digest().map(|digest| (Condition::Connection, digest)));
    if !installation.env.is_empty() {
        // A token that was renewed is the same condition, and another address is not.
        let setting = |(name, value): (&String, _)| json!([name, (!redact::names_a_secret(name)).then_some(value)]);
        conditions.insert(Condition::Variables, portable(installation.env.iter().map(setting).collect()));
    }
    let mut servers = spec.mcp.clone();
    servers.retain(|name, _| installation.servers.contains_key(name));
    if !servers.is_empty() {
        let words = servers.values().flat_map(|server| server.argv()).map(Path::new);
        let own_files = words.filter(|path| path.starts_with(&spec.folder) && path.is_file());
        let own_files: Vec<_> = own_files.map(digest_of_file).collect();
        conditions.insert(Condition::Servers, portable(json!([servers, own_files])));
    }
    if let Some(own) = &installation.customizations {
        conditions.insert(Condition::Customizations, own.digest());
    }
    conditions
}

/// A digest of a file or a folder, if it can be read.
fn digest_of_file(path: &Path) -> Option<String> {
    let keep = |relative: &Path, _: &Path| Ok(!bundle::is_generated(relative));
    Some(Bundle::read(path, Path::new(""), keep).ok()?.digest())
}
