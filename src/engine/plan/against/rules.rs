//! Another version of a rules file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::moved;
use crate::agent::Services;
use crate::base::{Error, Result, host};
use crate::input::git::WorkTree;
use crate::input::rules::Rules;

/// The version `written` of `rules`, or why there is none. It is a file, or a folder with a file of the
/// same name, and otherwise a git ref.
pub async fn version(written: &str, rules: &Rules, services: &Services) -> Result<Result<Rules, String>> {
    let as_version = |version: Result<Rules>| match version {
        Ok(version) => {
            Ok(Rules { name: rules.name.clone(), path: rules.path.clone(), top: rules.top.clone(), ..version })
        }
        Err(error) => Err(error.message),
    };
    let paths = [written.into(), Path::new(written).join(rules.path.file_name().unwrap_or_default())];
    if let Some(path) = paths.iter().find(|path| path.is_file()) {
        let is_itself = host::real(path) == host::real(&rules.path);
        return Ok(if is_itself {
            Err("that path is the file itself".to_owned())
        } else {
            as_version(Rules::read(path))
        });
    }
    let not_a_path =
        |error: Error| Error { message: format!("--against {written}: no file is at that path, and {error}"), ..error };
    // The file may have been a link then, or one to another place.
    let path = host::with_real_folder(&rules.path);
    let path =
        if WorkTree::around(&path.with_file_name("")) == WorkTree::around(&path) { path } else { host::real(&path) };
    let in_none = || not_a_path(Error::input(format!("{} is in no git repository", host::shown(&path))));
    let tree = WorkTree::around(&path).ok_or_else(in_none)?;
    let commit = tree.resolve(written).map_err(not_a_path)?;
    tree.warn_if_ahead(&commit, written, &services.events).await;
    // Each round brings the files that those of the last round import.
    let mut wanted = BTreeSet::from([path.clone()]);
    loop {
        let paths: Vec<_> = wanted.iter().map(PathBuf::as_path).collect();
        let export = tree.export(&commit, &paths, services.workspaces.path()).await?;
        let copy = moved(&path, &tree.top, &export.folder);
        if !copy.is_file() {
            return Ok(Err("it is not in that commit".to_owned()));
        }
        let (version, known) = (Rules::read_within(&copy, &export.folder), wanted.len());
        let unread = version.iter().flat_map(|version| &version.unread);
        wanted.extend(
            unread.map(|(_, file)| moved(file, &export.folder, &tree.top)).filter(|it| it.starts_with(&tree.top)),
        );
        if wanted.len() == known {
            return Ok(as_version(version));
        }
    }
}
