//! The templates in the user's cache: `workdirs/lists/KEY` and `workdirs/objects/HASH`.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Content, Template, entries, save};
use crate::base::host;

/// A template that no command has used for this long is removed.
const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

/// The place of one template in the cache. One command at a time holds it, so that each template is built once.
pub struct Slot {
    template: Template,
    _claim: File,
}

impl Slot {
    /// Waits until no other command holds the place of `key`.
    pub async fn claim(key: &str) -> io::Result<Self> {
        let root = host::cache().join("workdirs");
        let [lists, objects, claims] = ["lists", "objects", "claims"].map(|name| root.join(name));
        for folder in [&lists, &objects, &claims] {
            // The files may be a company's private code.
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let lock = File::options().create(true).read(true).append(true).open(root.join("lock"))?;
        if lock.try_lock().is_ok() {
            remove_unused(&lists, &objects)?;
            lock.unlock()?;
        }
        lock.lock_shared()?;
        let claim = File::create(claims.join(key))?;
        while let Err(refusal) = claim.try_lock() {
            match refusal {
                TryLockError::WouldBlock => tokio::time::sleep(BETWEEN_TRIES).await,
                TryLockError::Error(cause) => return Err(cause),
            }
        }
        let template = Template { list: lists.join(key), objects, opened: SystemTime::now(), _lock: Arc::new(lock) };
        Ok(Self { template, _claim: claim })
    }

    /// The template, if it is there and has all its files.
    pub fn find(&self) -> Option<Template> {
        let Template { list, objects, .. } = &self.template;
        for entry in entries(list).ok()? {
            if let Content::File(file) = entry.ok()?.content {
                objects.join(&file.sha256).metadata().ok().filter(|object| object.len() == file.bytes)?;
            }
        }
        File::open(list).and_then(|list| list.set_modified(SystemTime::now())).ok()?;
        Some(self.template.clone())
    }

    /// Makes `folder` the template. Its path must have no links in it.
    pub fn save(self, folder: &Path) -> io::Result<Template> {
        save::save(folder, &self.template)?;
        Ok(Template { opened: SystemTime::now(), ..self.template })
    }
}

fn remove_unused(lists: &Path, objects: &Path) -> io::Result<()> {
    let is_unused = |list: &PathBuf| {
        list.metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|used| used.elapsed().is_ok_and(|age| age > KEPT_FOR))
    };
    let (unused, used): (Vec<_>, Vec<_>) = host::entries(lists).partition(is_unused);
    if unused.is_empty() {
        return Ok(());
    }
    let mut needed = HashSet::new();
    for list in used {
        // A damaged list is built again when it is next wanted.
        for entry in entries(&list)?.map_while(Result::ok) {
            if let Content::File(file) = entry.content {
                needed.insert(file.sha256);
            }
        }
    }
    let needless = host::entries(objects).filter(|object| !needed.contains(&*host::file_name(object)));
    unused.into_iter().chain(needless).try_for_each(fs::remove_file)
}
