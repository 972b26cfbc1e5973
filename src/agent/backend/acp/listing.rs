//! Finds skills in a request whose layout is not known.

use crate::agent::backend::listing::{self, ListedSkill};
use crate::base::text;
use crate::input::skill::Skill;

/// This much of a description is enough to tell where it starts.
const OPENING_CHARACTERS: usize = 30;

pub fn listed(request: &str, skills: &[Skill]) -> Vec<ListedSkill> {
    let tagged = listing::tagged(request);
    if !tagged.is_empty() {
        return tagged;
    }
    let request = text::squash(request);
    // The rest of a prompt may have a word such as `commit`, which is also the name of a skill.
    let start = request.to_ascii_lowercase().rfind("available skills").unwrap_or(0);
    let entry = |skill: &Skill| {
        let (name, description) = (skill.name().to_string(), text::squash(&skill.front.description));
        let opening: String = description.chars().take(OPENING_CHARACTERS).collect();
        let Some(at) = request.find(&opening).filter(|_| !opening.is_empty()) else {
            return text::has_word(&request[start..], &name).then(|| ListedSkill::name_only(&name));
        };
        let shown = request[at..].chars().zip(description.chars()).take_while(|(a, b)| a == b);
        let description: String = shown.map(|(character, _)| character).collect();
        Some(ListedSkill { size: name.len() + description.chars().count(), name, description, files: Vec::new() })
    };
    skills.iter().filter_map(entry).collect()
}
