//! The list of skills that an agent shows its model.

use std::path::PathBuf;

use crate::input::skill::Skill;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedSkill {
    pub name: String,
    /// Empty if the model sees only the name.
    pub description: String,
    /// The length of the whole entry, in characters.
    pub size: usize,
    /// Where the model is told to read it, if the agent has no tool for skills.
    pub files: Vec<PathBuf>,
}

impl ListedSkill {
    pub fn name_only(name: &str) -> Self {
        Self { name: name.to_owned(), size: name.len() + ", ".len(), ..Self::default() }
    }
}

/// A reason why the model may not see all of some descriptions.
#[derive(Clone)]
pub struct Doubt {
    pub skills: Vec<String>,
    pub why: String,
}

impl Doubt {
    pub fn of(skill: &str, why: String) -> Self {
        Self { skills: vec![skill.to_owned()], why }
    }
}

pub(super) fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// Entries of the form `<skill><name>…</name><description>…</description></skill>`.
pub(super) fn tagged(request: &str) -> Vec<ListedSkill> {
    let unescape = |text: &str| {
        let entities =
            [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&#39;", "'"), ("&amp;", "&")];
        entities.iter().fold(text.trim().to_owned(), |text, (entity, plain)| text.replace(entity, plain))
    };
    let entries = request.split("<skill>").skip(1).filter_map(|rest| Some(rest.split_once("</skill>")?.0));
    let listed = |entry: &str| {
        Some(ListedSkill {
            name: unescape(between(entry, "<name>", "</name>")?),
            description: unescape(between(entry, "<description>", "</description>").unwrap_or_default()),
            size: entry.chars().count(),
            files: between(entry, "<location>", "</location>").map(|file| unescape(file).into()).into_iter().collect(),
        })
    };
    entries.filter_map(listed).collect()
}

/// The entry on a line of the form `- name: description`.
pub(super) fn bullet(line: &str) -> Option<ListedSkill> {
    let entry = line.trim().strip_prefix("- ")?;
    let (name, description) = entry.split_once(": ").unwrap_or((entry.trim_end_matches(':'), ""));
    let size = line.trim().chars().count();
    Some(ListedSkill { name: name.to_owned(), description: description.to_owned(), size, files: Vec::new() })
}

/// The lines `- name: description` that follow `heading`. A description of several lines is told
/// from the next entry by looking for those lines in `skills`.
pub(super) fn bulleted(request: &str, heading: &str, skills: &[Skill]) -> Vec<ListedSkill> {
    let Some((_, rest)) = request.split_once(heading) else { return Vec::new() };
    let mut listing: Vec<ListedSkill> = Vec::new();
    for line in rest.lines().skip(1).map(str::trim).filter(|line| !line.is_empty()) {
        let continues = |entry: &&mut ListedSkill| {
            let start = line.trim_end_matches(['.', '…']);
            skills.iter().any(|skill| **skill.name() == entry.name && skill.front.description.contains(start))
        };
        if let Some(entry) = listing.last_mut().filter(continues) {
            entry.description = format!("{}\n{line}", entry.description);
            entry.size += line.chars().count() + 1;
        } else if let Some(entry) = bullet(line) {
            listing.push(entry);
        } else if line.contains(' ') || !line.ends_with(':') {
            // Anything but a category's heading ends the list.
            break;
        }
    }
    listing
}
