//! Another version of a rules file.

use std::path::Path;

use super::moved;
use crate::agent::Services;
use crate::base::{Error, Result, host};
use crate::input::git::WorkTree;
use crate::input::rules::Rules;

/// The version `written` of `rules`, or why there is none. It is a file, or a folder with a file of the
/// same name, and otherwise a git ref.
pub async fn version(written: &str, rules: &Rules, services: &Services) -> Result<Result<Rules, String>> {
    let read =
        |path: &Path| Ok(Rules { path: rules.path.clone(), ..Rules::read(path).map_err(|error| error.message)? });
    let paths = [written.into(), Path::new(written).join(rules.path.file_name().unwrap_or_default())];
    if let Some(path) = paths.iter().find(|path| path.is_file()) {
        let is_itself = host::real(path) == host::real(&rules.path);
        return Ok(if is_itself { Err("that path is the file itself".to_owned()) } else { read(path) });
    }
    let not_a_path =
        |error: Error| Error { message: format!("--against {written}: no file is at that path, and {error}"), ..error };
    let path = host::real(&rules.path);
    let in_none = || not_a_path(Error::input(format!("{} is in no git repository", host::shown(&path))));
    let tree = WorkTree::around(&path).ok_or_else(in_none)?;
    let commit = tree.resolve(written).await.map_err(not_a_path)?;
    tree.warn_if_ahead(&commit, written, &services.events).await;
    let export = tree.export(&commit, &[&path], services.workspaces.path()).await?;
    let copy = moved(&path, &tree.top, &export.folder);
    Ok(if copy.is_file() { read(&copy) } else { Err("it is not in that commit".to_owned()) })
}
