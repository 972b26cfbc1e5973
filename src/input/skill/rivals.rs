//! Which of the skills beside one are likeliest to compete for its prompts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Skill;
use crate::base::diagnostic::Problems;
use crate::base::{host, text};
use crate::input::skill::UNDECLARED;

/// Two descriptions are nearly the same if they have this share of their trigrams in common.
const NEARLY_THE_SAME: f64 = 0.8;

/// The skills in the folders of `parent` that load cleanly and that a model may choose, the one most like `skill` first.
/// Those that it calls for come before them all.
pub fn of(skill: &Skill, parent: &Path) -> Vec<Skill> {
    let mut folders: Vec<_> = host::entries(parent).filter(|path| path.is_dir()).collect();
    folders.sort();
    let load = |folder: PathBuf| Skill::load(&folder, &UNDECLARED, &mut Problems::default());
    let mut names = BTreeSet::from([skill.name().to_lowercase()]);
    let others: Vec<_> = folders
        .into_iter()
        .filter_map(load)
        .filter(|it| !it.is_for_users_only() && names.insert(it.name().to_lowercase()))
        .collect();
    ranked(skill, others)
}

/// Sorts `others` in the same way.
pub fn ranked(skill: &Skill, others: Vec<Skill>) -> Vec<Skill> {
    let listed = |skill: &Skill| format!("{} {}", skill.name(), skill.front.description);
    let likeness = likeness(&listed(skill), &others.iter().map(listed).collect::<Vec<_>>());
    let mut ranked: Vec<_> = likeness.into_iter().zip(others).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.sort_by_key(|(_, rival)| !is_called_for(rival.name(), &skill.front.body));
    ranked.into_iter().map(|(_, rival)| rival).collect()
}

/// Whether `body` points the agent to the skill `name`. A name that is also a plain word needs some further sign.
pub fn is_called_for(name: &str, body: &str) -> bool {
    let name = name.rsplit(':').next().unwrap_or(name);
    body.lines().filter(|line| text::has_word(line, name)).any(|line| {
        name.contains('-')
            || ["skill", "load", "invoke"].iter().any(|word| text::has_word(line, word))
            || [format!("`{name}`"), format!(":{name}"), format!(" /{name}")].iter().any(|mark| line.contains(mark))
    })
}

/// Whether `word` is filler that any description has. Among only a few skills, such words would not count as common.
fn is_filler(word: &str) -> bool {
    let filler = "a an and any are as ask asked asks be by for from help helps if in is it needs not of on or should skill \
        that the this to use used user users wants when whenever with you";
    text::is_among(filler, word)
}

/// Runs of three letters, which the forms of a word share, and which need no spaces between words.
fn trigrams(text: &str) -> BTreeSet<String> {
    let mut trigrams = BTreeSet::new();
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !is_filler(word)) {
        let letters: Vec<_> = format!(" {word} ").chars().collect();
        trigrams.extend(letters.windows(3).map(String::from_iter));
    }
    trigrams
}

/// The pairs of `descriptions` that say nearly the same, by their indexes.
pub fn near_duplicates(descriptions: &[&str]) -> Vec<[usize; 2]> {
    let trigrams: Vec<_> = descriptions.iter().map(|description| trigrams(description)).collect();
    let mut holders = BTreeMap::<_, Vec<usize>>::new();
    let mut pairs = Vec::new();
    for (index, own) in trigrams.iter().enumerate() {
        let mut shared = vec![0; index];
        for trigram in own {
            let earlier = holders.entry(trigram).or_default();
            earlier.iter().for_each(|&other| shared[other] += 1);
            earlier.push(index);
        }
        let share = |other: usize| f64::from(2 * shared[other]) / (own.len() + trigrams[other].len()) as f64;
        pairs.extend((0..index).filter(|&other| share(other) >= NEARLY_THE_SAME).map(|other| [other, index]));
    }
    pairs
}

/// How like `text` each of `others` is: the cosine of their trigrams, in which a common one counts for little.
pub fn likeness(text: &str, others: &[String]) -> Vec<f64> {
    let (own, others) = (trigrams(text), others.iter().map(|other| trigrams(other)).collect::<Vec<_>>());
    let mut holders = BTreeMap::<_, f64>::new();
    for trigram in others.iter().flatten().chain(&own) {
        *holders.entry(trigram).or_default() += 1.0;
    }
    let weight = |trigram: &String| ((others.len() as f64 + 2.0) / holders[trigram]).ln().powi(2);
    let length = |trigrams: &BTreeSet<String>| trigrams.iter().map(weight).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    others.iter().map(|other| own.intersection(other).map(weight).sum::<f64>() / length(other) / length(&own)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn shared_subjects_count_for_more_than_shared_phrases() {
        let others = [
            "Use when the user asks for help with a recipe.",
            "Use when the user asks for help with travel plans.",
            "Explains slow SQL queries, and suggests an index.",
            "Use when the user asks for help with a poem.",
            "Plans database migrations.",
        ];
        let text = "Use when the user asks for help with a SQL query, indexing or a migration.";
        let likeness = super::likeness(text, &others.map(str::to_owned));
        assert!([0, 1, 3].iter().all(|&index| likeness[index] < likeness[2].min(likeness[4])), "{likeness:?}");
    }
}
