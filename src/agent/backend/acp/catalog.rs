//! The profiles that caliper ships, and those that the user has written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::Acp;
use super::profile::Profile;
use crate::agent::backend::{Backend, NATIVE};
use crate::base::diagnostic::Source;
use crate::base::{Error, Result, host, yaml};

/// The name and the text of each profile that is built in.
pub const SHIPPED: [(&str, &str); 3] = [
    ("cline", include_str!("profiles/cline.yaml")),
    ("qwen", include_str!("profiles/qwen.yaml")),
    ("vibe", include_str!("profiles/vibe.yaml")),
];

/// Each profile by its name. One of the user's replaces a shipped one, even if it cannot be read.
static PROFILES: LazyLock<BTreeMap<String, Result<Profile>>> = LazyLock::new(|| {
    let shipped =
        SHIPPED.map(|(name, text)| (name.to_owned(), yaml::convert(&Source::new(name.as_ref(), text.into()))));
    let files = host::entries(&folder()).filter(|path| host::has_extension(path, &["yaml", "yml"]));
    let named = files.map(|path| (path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), path));
    let own = named.filter(|(name, _)| !name.starts_with('.')).map(|(name, path)| (name.clone(), read(&name, &path)));
    shipped.into_iter().chain(own).collect()
});

static AGENTS: LazyLock<Vec<Acp>> = LazyLock::new(|| {
    PROFILES.iter().filter_map(|(name, profile)| Some(Acp::new(name, profile.as_ref().ok()?))).collect()
});

/// A profile names a program to run and the secrets to give it, so none is ever taken from a project unasked.
fn folder() -> PathBuf {
    let usual = || host::folder("XDG_CONFIG_HOME", ".config").join("caliper/agents");
    host::var("CALIPER_AGENTS_DIR").map_or_else(usual, PathBuf::from)
}

fn read(name: &str, path: &Path) -> Result<Profile> {
    let is_taken = NATIVE.iter().any(|it| it.facts().name == name || it.facts().aliases.contains(&name));
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    if is_taken || !is_plain {
        return Err(Error::input(format!("{}: an agent cannot be called `{name}`", path.display()))
            .hint("name the file with letters, digits and dashes, and not as a built-in backend"));
    }
    yaml::read(path).map_err(|error| error.hint("docs/reference/profiles.md describes the format"))
}

pub fn agents() -> impl Iterator<Item = &'static dyn Backend> {
    AGENTS.iter().map(|agent| agent as &dyn Backend)
}

/// The folders of a project in which the profiles' agents may find settings, hooks and servers.
pub fn profile_folders() -> impl Iterator<Item = &'static str> {
    PROFILES.values().flatten().filter_map(Profile::own_folder)
}

/// The name of each profile that cannot be used, with the reason.
pub fn broken_profiles() -> impl Iterator<Item = (&'static str, &'static Error)> {
    PROFILES.iter().filter_map(|(name, profile)| Some((name.as_str(), profile.as_ref().err()?)))
}
