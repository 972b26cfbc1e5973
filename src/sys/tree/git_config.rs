//! The settings that a copied repository keeps.

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::base::{Blamed, Result, host, redact};

/// The sections that are kept, which decide how local commands behave. Any other may hold an address or a login.
const SECTIONS: &str = "apply blame branch color commit core diff extensions feature filter gc grep i18n index init log \
    merge pack pull rebase rerere status submodule tag user";
/// The keys that are dropped from the kept sections, since they lead to another repository, a server or a user's key.
const LEFT_OUT: &str = "alternaterefscommand askpass fsmonitor gitproxy gpgsign partialclone pushremote remote \
    signingkey sshcommand url worktree worktreeconfig";

type Settings = IndexMap<String, String>;

/// The text of one `config` in place of these `files`, of which the later outrank the earlier.
pub fn standing_alone(files: &[PathBuf], is_linked_work_tree: bool) -> Result<String> {
    let mut all = Settings::new();
    for file in files.iter().filter(|file| file.is_file()) {
        read(file, &mut all).map_err(|error| error.message().to_owned()).bad_input(host::shown(file))?;
    }
    let mut kept = all.clone();
    kept.retain(|name, value| is_kept(name, value));
    if is_linked_work_tree {
        // That was said of the main repository.
        kept.shift_remove("core.bare");
    }
    for (name, value) in &all {
        match name.rsplit_once('.') {
            // A submodule counts as checked out if it has an address.
            Some((submodule, "url")) if name.starts_with("submodule.") => {
                kept.entry(format!("{submodule}.active")).or_insert("true".to_owned());
            }
            // A branch follows the local record of its upstream, so `git status` still says how far ahead it is.
            Some((branch, "merge")) if name.starts_with("branch.") => {
                if let Some(upstream) = all.get(&format!("{branch}.remote")).and_then(|it| local_ref(it, value, &all)) {
                    kept.extend([(format!("{branch}.remote"), ".".to_owned()), (name.clone(), upstream)]);
                }
            }
            _ => {}
        }
    }
    write(&kept).cannot("write the settings of a copied repository")
}

fn is_kept(name: &str, value: &str) -> bool {
    let has = |list: &str, word: Option<&str>| list.split(' ').any(|known| Some(known) == word);
    // A filter or a driver is a program, which may be anywhere.
    let is_elsewhere = name.starts_with("core.") && (value.starts_with('~') || !host::stays_inside(Path::new(value)));
    has(SECTIONS, name.split('.').next())
        && !has(LEFT_OUT, name.rsplit('.').next())
        && !is_elsewhere
        && !redact::holds_a_secret(&format!("{name} = {value}"))
}

/// The ref in which a repository records `branch` of `remote`.
fn local_ref(remote: &str, branch: &str, settings: &Settings) -> Option<String> {
    if remote == "." {
        return Some(branch.to_owned());
    }
    let name = branch.strip_prefix("refs/heads/")?;
    settings.contains_key(&format!("remote.{remote}.url")).then(|| format!("refs/remotes/{remote}/{name}"))
}

/// Adds the settings in `file`, and in the files that it includes.
fn read(file: &Path, settings: &mut Settings) -> Result<(), git2::Error> {
    git2::Config::open(file)?.entries(None)?.for_each(|entry| {
        let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
        settings.insert(String::from_utf8_lossy(entry.name_bytes()).into(), String::from_utf8_lossy(value).into());
    })
}

fn write(settings: &Settings) -> Result<String, Box<dyn std::error::Error>> {
    let file = tempfile::NamedTempFile::new()?;
    let mut config = git2::Config::open(file.path())?;
    settings.iter().try_for_each(|(name, value)| config.set_str(name, value))?;
    Ok(fs::read_to_string(file.path())?)
}
