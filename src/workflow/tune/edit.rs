//! `--write`: puts a description into the user's own `SKILL.md`.

use std::path::PathBuf;

use crate::base::{Blamed, Error, Result, host, limits, text};
use crate::input::skill::{Origin, SKILL_FILE, Skill, description};
use crate::results::store;

/// The skill's file, and what it would hold with `description`. Other edits since it was measured are kept.
fn edited(skill: &Skill, description: &str) -> Result<(PathBuf, String)> {
    if !matches!(skill.origin, Origin::Path) {
        return Err(Error::input(format!("--write cannot change `{}`, which comes from git", skill.name())));
    }
    let path = skill.folder.join(SKILL_FILE);
    let refuse = |why: &str| Error::input(format!("--write cannot change {}, which {why}", host::shown(&path)));
    let bytes = text::read_bytes(&path, limits::TEXT_FILE_BYTES)?;
    let whole = String::from_utf8(bytes).map_err(|_| refuse("is not UTF-8").hint("save the file as UTF-8"))?;
    let (mark, text) = whole.split_at(whole.len() - whole.trim_start_matches('\u{feff}').len());
    if !text.contains('\n') {
        return Err(refuse("ends its lines with CR alone").hint("save the file with LF or CRLF line ends"));
    } else if description::of(text) != Some(text::squash(&skill.front.description)) {
        return Err(refuse("no longer has the description that was measured"));
    }
    let contents = format!("{mark}{}", description::replaced(text, description)?.0);
    Ok((path, contents))
}

/// Proves, before anything is spent, that [`write()`] would work.
pub fn check(skill: &Skill) -> Result<()> {
    let (path, _) = edited(skill, "Any other.")?;
    store::check_writable(&path)
}

pub fn write(skill: &Skill, description: &str) -> Result<()> {
    let (path, contents) = edited(skill, description)?;
    store::check_writable(&path)?;
    store::write_atomically(&path, |file| file.write_all(contents.as_bytes()))
        .cannot(format_args!("write {}", host::shown(&path)))
}
