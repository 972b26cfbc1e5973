//! The files of skills and plugins that git ignores. They are installed, but their owner does not publish them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::host;
use crate::base::redact::{Context, Redactor};
use crate::input::git::WorkTree;
use crate::sys::bundle::Bundle;

/// Teaches `redactor` those files, and the credentials in them. Each set of files comes with its folder.
pub async fn learn(sets: &[(&Path, &Bundle)], redactor: &Redactor) {
    let paths = sets.iter().flat_map(|(folder, set)| set.files.keys().flat_map(|name| places(&folder.join(name))));
    let mut by_tree: BTreeMap<WorkTree, Vec<PathBuf>> = BTreeMap::new();
    for path in paths {
        if let Some(tree) = path.parent().and_then(WorkTree::around) {
            by_tree.entry(tree).or_default().push(path);
        }
    }
    let mut ignored = Vec::new();
    for (tree, paths) in by_tree {
        // If git cannot tell, any of them may be private.
        ignored.extend(tree.ignored(&paths.iter().map(PathBuf::as_path).collect()).await.unwrap_or(paths));
    }
    ignored.sort();

    for (folder, set) in sets.iter().filter(|_| !ignored.is_empty()) {
        let is_ignored = |name: &Path| places(&folder.join(name)).iter().any(|it| ignored.binary_search(it).is_ok());
        let private: Vec<_> = set.files.iter().filter(|(name, _)| is_ignored(name)).collect();
        for (name, file) in &private {
            redactor.learn_private_file(&file.sha256);
            // That a whole folder is ignored says nothing of what one of its files holds.
            if private.len() < set.files.len() && Context::of_file(name) == Context::Settings {
                redactor.scan_bytes(&file.bytes, Context::Credentials);
            }
        }
    }
}

/// Where a file is and, if it is a link, where that leads. git takes no path through a linked folder.
fn places(path: &Path) -> [PathBuf; 2] {
    [host::with_real_folder(path), host::real(path)]
}
