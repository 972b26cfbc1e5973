//! Warnings about a skill that can be installed, but may not work as its author thinks.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, LinkType, Parser, Tag};
use walkdir::{DirEntry, WalkDir};

use super::{SKILL_FILE, Skill};
use crate::base::diagnostic::{Place, Problems, Rule, Source};
use crate::base::host;
use crate::sys::bundle;

/// How skill-creator's template marks what is to be filled in.
const PLACEHOLDER: &str = "[TODO:";

pub fn skill(skill: &Skill, problems: &mut Problems) {
    let name = &skill.front.name.place;
    let source = &name.source;
    if source.path.is_symlink() {
        problems
            .warn(Rule::SymlinkedSkill, name, "SKILL.md is a symbolic link, and Codex does not list such a skill")
            .hint("caliper installs a copy, so a run does not show this; link to the skill's folder instead");
    }
    if skill.front.body.trim().is_empty() {
        problems
            .warn(Rule::EmptyBody, name, "the skill has nothing after its front matter")
            .hint("an agent that loads it learns nothing; write the instructions below the second `---`");
    }
    let has_placeholder = |line: &&str| {
        let line = line.strip_prefix("description:").unwrap_or(line).trim_start().trim_start_matches(['"', '\'']);
        line.starts_with(PLACEHOLDER)
    };
    if let Some(line) = source.text.lines().find(has_placeholder) {
        let place = Place::new(source, 0..source.text.len()).narrowed_to(line.trim());
        problems.warn(Rule::Todo, &place, "the template's TODO is still in the skill").hint("fill it in, or remove it");
    }
    super::code::note(&skill.code(), source, &skill.files, problems);
    let body_start = source.text.len() - skill.front.body.len();
    for (event, bytes) in Parser::new(&skill.front.body).into_offset_iter() {
        if let Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) = event
            && link_type != LinkType::Email
            && let Some(target) = linked_path(&dest_url)
        {
            link(skill, &target, &Place::new(source, body_start + bytes.start..body_start + bytes.end), problems);
        }
    }
}

/// The file that a link means, unless it is an address or only an example, as in `[title](url)`.
fn linked_path(written: &str) -> Option<String> {
    let path = written.split(['#', '?']).next()?;
    let is_path = path.contains(['.', '/']) && !path.starts_with(['/', '~']) && !path.starts_with("www.");
    let is_example = path.contains([':', '{', '<', '$', '*', '…']) || path.contains("...");
    (is_path && !is_example).then(|| percent_decode_str(path).decode_utf8_lossy().into_owned())
}

fn link(skill: &Skill, target: &str, place: &Place, problems: &mut Problems) {
    let path = host::tidy(&skill.folder.join(target));
    let Ok(inside) = path.strip_prefix(&skill.folder) else {
        // The rest of its plugin is installed around it.
        let plugin = skill.plugin.as_ref().and_then(|member| skill.folder.ancestors().nth(member.place.iter().count()));
        if plugin.is_some_and(|plugin| path.starts_with(plugin)) && path.exists() {
            return;
        }
        problems
            .warn(Rule::OutsideLink, place, format!("the link to {target} leaves the skill's folder"))
            .hint("a skill is installed without what lies around it; move the file in");
        return;
    };
    if skill.files.files.keys().any(|name| name.starts_with(inside)) {
        return;
    }
    let (why, hint) = if path.exists() {
        ("is not installed with the skill", "evals, specs and `forbidden_files` are kept from the agent")
    } else {
        ("does not exist", "a link is relative to the SKILL.md; put an example of a link in backticks")
    };
    problems.warn(Rule::BrokenLink, place, format!("the skill links to {target}, which {why}")).hint(hint);
}

/// The files under `folder` that have front matter, and would be skills but for the case of their names.
pub fn misnamed_in(folder: &Path) -> Vec<PathBuf> {
    let is_searched = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_type().is_dir() || !bundle::is_generated_or_cache(entry.path())
    };
    // Where the file system ignores case, only a folder's own list of names tells.
    let has_skill = |folder: &Path| host::entries(folder).any(|path| path.ends_with(SKILL_FILE));
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_searched).flatten() {
        if entry.file_name().eq_ignore_ascii_case(SKILL_FILE)
            && !entry.path().parent().is_some_and(has_skill)
            && Source::read(entry.path()).is_ok_and(|source| source.text.trim_start().starts_with("---"))
        {
            found.push(entry.into_path());
        }
    }
    found
}

pub fn misnamed(file: &Path, problems: &mut Problems) {
    problems
        .warn_without_place(Rule::FileNameCase, format!("{} is not called {SKILL_FILE}", file.display()))
        .hint("on Linux an agent may not find it, and caliper does not; rename it");
}
