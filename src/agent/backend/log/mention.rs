//! Finds where a prompt asks for a skill by name, and takes that out.

use std::ops::Range;

use crate::base::text;
use crate::input::skill::SKILL_FILE;

/// The words that may lead up to a skill's name, as in "please use the".
const ARTICLES: &str = "the my your our this";
const VERBS: &str = "use using run load invoke apply follow read call try with via";
/// The words that may join the name to the request, as in "use it to".
const JOINS: &str = "to and for on";

const NEGATIONS: &str = "not don't don’t dont never without no stop";

/// How a prompt names a skill. A name that is also a plain word, such as `pdf`, is none of these without a further sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mention {
    /// "Use the pdf skill", or `/pdf`.
    Request,
    /// "There is a bug in the pdf skill."
    Remark,
    /// "Do not use the pdf skill."
    Refusal,
}

/// The first mention of `skill` in `prompt`.
pub fn of(prompt: &str, skill: &str) -> Option<Mention> {
    find(&words(prompt), skill).map(|(mention, _)| mention)
}

/// `prompt` without the words that ask for `skill`.
pub fn without(prompt: &str, skill: &str) -> String {
    let mut words = words(prompt);
    while let Some((Mention::Request, found)) = find(&words, skill) {
        words.drain(found);
    }
    words.concat().trim().trim_end_matches([',', ':']).to_owned()
}

/// The words of `prompt`, each with the white space after it.
fn words(prompt: &str) -> Vec<&str> {
    prompt.split_inclusive(char::is_whitespace).collect()
}

fn find(words: &[&str], skill: &str) -> Option<(Mention, Range<usize>)> {
    let skill = skill.to_lowercase();
    let short_name = skill.rsplit(':').next().unwrap_or(&skill);
    let bare = |index: usize| {
        let word = words.get(index).copied().unwrap_or_default();
        word.trim_end()
            .trim_end_matches([',', '.', ':', ';', '!', '?'])
            .trim_matches(['`', '"', '\'', '(', ')'])
            .to_lowercase()
    };
    let is_among = |list: &str, index: usize| text::is_among(list, &bare(index));
    for index in (0..words.len()).filter(|&index| text::has_word(words[index], short_name)) {
        let word = bare(index);
        let name = word.trim_start_matches(['/', '$']).trim_start_matches("skill:");
        let is_file = word.ends_with(&format!("{short_name}/{}", SKILL_FILE.to_lowercase()));
        if name != skill && name != short_name && !is_file {
            continue;
        }
        let (mut start, mut end) = (index, index + 1);
        // Whatever follows a command at the start of a prompt is its arguments.
        if index == 0 && word.starts_with(['/', '$']) {
            return Some((Mention::Request, start..end));
        }
        end += usize::from(bare(end) == "skill");
        start -= usize::from(start > 0 && bare(start - 1) == "skill");
        let is_called_a_skill = end - start > 1;
        start -= usize::from(start > 0 && is_among(ARTICLES, start - 1));
        let has_verb = start > 0 && is_among(VERBS, start - 1);
        let is_object_of_verb = has_verb && start == index && (name.contains('-') || words[index].starts_with('`'));
        if word != name || is_file || is_called_a_skill || is_object_of_verb {
            let is_instruction = has_verb && !is_among("using with via", start - 1);
            let (start, end) =
                (start - usize::from(has_verb), end + usize::from(is_instruction && is_among(JOINS, end)));
            let mention = if start > 0 && is_among(NEGATIONS, start - 1) {
                Mention::Refusal
            } else if has_verb || (word != name && !is_file) {
                Mention::Request
            } else {
                Mention::Remark
            };
            return Some((mention, start..end));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_taken_out_with_the_words_around_it() {
        for (skill, prompt, rest) in [
            ("pdf", "/pdf skill levels\n\n  as a table", "skill levels\n\n  as a table"),
            ("pdf", "/pdf", ""),
            ("pdf", "Please $pdf merge these", "Please merge these"),
            ("pdf", "Use the PDF skill to merge these.", "merge these."),
            ("pdf", "Merge these, using the skill `pdf`.", "Merge these"),
            ("pdf", "Merge these with /pdf and stop", "Merge these and stop"),
            ("pdf", "Follow .agents/skills/pdf/SKILL.md and merge", "merge"),
            ("kit:release-notes", "run release-notes for 2.4", "2.4"),
            ("kit:solder", "/kit:solder the wire", "the wire"),
        ] {
            assert_eq!(without(prompt, skill), rest);
        }
    }

    #[test]
    fn a_plain_word_or_a_path_is_no_mention() {
        for prompt in ["Load the pdf", "Look in /pdf/old", "Use pdf for it", "See docs/pdf", "Try the pdf-tools skill"]
        {
            assert_eq!(of(prompt, "pdf"), None, "{prompt}");
        }
        assert_eq!(of("Do a code-review of this", "code-review"), None);
    }

    #[test]
    fn talk_of_a_skill_is_no_request_and_stays_whole() {
        for (prompt, mention) in [
            ("Do not use the pdf skill for this", Mention::Refusal),
            ("Count them without the pdf skill", Mention::Refusal),
            ("There is a bug in the pdf skill", Mention::Remark),
            ("Fix the typo in skills/pdf/SKILL.md", Mention::Remark),
        ] {
            assert_eq!((of(prompt, "pdf"), without(prompt, "pdf")), (Some(mention), prompt.to_owned()));
        }
    }
}
