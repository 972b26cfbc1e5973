//! Which of a plugin's files are installed, apart from its skills.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::entry;
use super::manifest::{MANIFEST_FILE, Manifest, SkillFolder};
use crate::base::{Result, host, json};
use crate::input::skill::{self, Declaration, SKILL_FILE};
use crate::sys::bundle::{self, Bundle, File, Listing};

/// A folder with one of these names that holds a spec belongs to the answer key, with everything in it.
const TEST_FOLDERS: [&str; 6] = ["eval", "evals", "spec", "specs", "test", "tests"];

/// Reads the plugin's files other than its skills. Also returns their paths on disk, with links resolved.
pub fn read(
    manifest: &Manifest,
    skills: &[SkillFolder],
    declared: &Declaration,
) -> Result<(Bundle, BTreeSet<PathBuf>)> {
    let listing = Listing::of(&manifest.folder, Path::new(""), |relative, path| {
        // A skill at the plugin's top shares its other files with the plugin. Any other leaves an empty folder,
        // since the manifest may name that.
        let is_of = |SkillFolder { place, .. }: &SkillFolder| {
            relative.parent() == Some(place) && (place.parent().is_some() || relative.ends_with(SKILL_FILE))
        };
        let holds_a_skill = skills.iter().any(|skill| skill.place.starts_with(relative));
        let is_left_out = skills.iter().any(is_of)
            || (!holds_a_skill && (manifest.disowns(relative) || holds_tests(path)))
            || bundle::is_generated_or_cache(path)
            || host::receives_our_output(path);
        if is_left_out { Ok(false) } else { declared.is_installed(relative, path) }
    })?;
    let sources = listing.files.iter().map(|file| host::real(&file.source)).collect();
    let mut files = Bundle::load(listing)?;
    // These are written anew, since a marketplace may hold the manifest, and Claude Code reads no byte order mark.
    let mut keys = Value::from(manifest.keys.clone());
    if let Some(dependencies) = keys.get_mut("dependencies") {
        // Each is installed from a folder, and so belongs to no marketplace.
        *dependencies = manifest.dependency_names().into();
    }
    let mut objects = vec![(PathBuf::from(MANIFEST_FILE), keys)];
    for path in [manifest.hook_files(), manifest.server_files()].concat() {
        let mut keys = Value::from(json::read_object(&manifest.folder.join(&path))?);
        keys.get_mut("hooks").into_iter().for_each(|hooks| entry::remove_events(hooks, &manifest.replaced_events));
        objects.push((path, keys));
    }
    for (path, keys) in objects {
        files.files.insert(path, File::new(format!("{keys:#}\n").as_bytes(), 0o644));
    }
    Ok((files, sources))
}

fn holds_tests(folder: &Path) -> bool {
    let has_spec = || host::entries(folder).any(|path| skill::has_spec_name(&path));
    let is_of_a_skill = folder.ends_with("evals") && folder.with_file_name(SKILL_FILE).is_file();
    is_of_a_skill || (TEST_FOLDERS.iter().any(|name| folder.ends_with(name)) && has_spec())
}
