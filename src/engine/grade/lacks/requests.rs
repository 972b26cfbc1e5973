//! An agent that ended by asking for something that the task never gave it. The patterns know only English.

use std::sync::LazyLock;

use fancy_regex::Regex;
use walkdir::WalkDir;

use super::FinishedWork;
use crate::base::{host, pattern, text};
use crate::input::skill::SKILL_FILE;
use crate::results::record::Lack;

/// A longer answer has done some of the work, whatever it asks for.
const LONGEST_REQUEST: usize = 2_000;
const QUOTED_CHARACTERS: usize = 200;

const PLACE: &str = "(?:folder|directory|workdir|workspace|repo|repository|project)";
const THING: &str = concat!(
    r"(?:(?:file|folder|directory|repo|repository|project|code|codebase|source|workbook|spreadsheet|document|",
    r"attachment|deck|log|script|diff)s?\b|[\w/-]+\.[a-z]{2,4}\b)"
);

const WHICH: &str = r"(?: (?:any|an?|the|your|that|those))?(?: (?!in |of |with )[\w-]+){0,2}? ";
/// No more of the workdir's files are looked at.
const MOST_FILES: usize = 1_000;

/// Where the task has files, these may be findings about them.
static IS_EMPTY: LazyLock<Regex> = LazyLock::new(|| {
    let ways = [
        format!(r"\b{PLACE}(?: \S+){{0,4}}?(?: is|'s| was| looks| seems| be)(?: \w+ly)? empty|\bempty {PLACE}"),
        format!(
            r"\b{PLACE} (?:has|holds|contains) no(?:thing| files)|\bnothing (?:here|in (?:this|the)(?: \w+)? {PLACE})"
        ),
        format!(r"(?:n't|not) (?:find|see|locate)(?: \S+){{1,5}} (?:here|in (?:this|the)(?: \w+)? {PLACE})\b"),
        format!(r"(?:there's|there is|there are|I see|I found) no{WHICH}{THING}"),
        format!(
            r"{THING}(?: \S+){{0,3}}? (?:(?:isn't|aren't|wasn't|is not|are not|was not) (?:here|there|in|attached|present)|(?:doesn't|does not) exist|is missing)"
        ),
    ];
    pattern::regex(&format!("(?i){}", ways.join("|")))
});
/// A bare "Paste this code" tells the user what to do with a complete answer.
static IS_MISSING: LazyLock<Regex> = LazyLock::new(|| {
    let give = "(?:share|send|attach|paste|upload|provide)";
    let ways = [
        format!(r"\bI(?:'m)? \S* ?(?:n't|not|unable to) (?:find|see|locate|access){WHICH}{THING}"),
        format!(r"\b(?:where is|where's|where are|where does|point me to|{give} me){WHICH}{THING}"),
        format!(r"\b(?:could|can|would) you(?: please)? {give}{WHICH}{THING}"),
        format!(r"\b{give}{WHICH}{THING}.*\b(?:and|so|so that) I\b"),
    ];
    pattern::regex(&format!("(?i){}", ways.join("|")))
});
static ASKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern::regex(r"(?i)\?|\b(?:please|share|send|attach|paste|upload|point me|tell me|let me know (?!if))\b")
});
/// A block of code or a quotation is the agent's work, and not its words to the user.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern::regex(r"(?ms)^```.*?^```|^>[^\n]*"));
/// These end an answer that is complete.
static OFFERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern::regex(r"(?i)\b(?:want me to|like me to|shall I|should I also|anything else|can I help|that help)\b")
});
static IS_ABOUT_ASKING: LazyLock<Regex> =
    LazyLock::new(|| pattern::regex(r"(?i)(?<!user )(?<!users )\b(?:asks?|questions?|interview\w*|clarif\w+)\b"));

fn occurs(regex: &Regex, text: &str) -> bool {
    regex.is_match(text).unwrap_or(false)
}

pub fn unanswered(work: &FinishedWork) -> Option<Lack> {
    if !work.detail.changed_files.is_empty() || work.detail.output.len() > LONGEST_REQUEST {
        return None;
    }
    let answer = QUOTED.replace_all(&work.detail.output, "").replace('’', "'").replace(['`', '*'], "");
    if !occurs(&ASKS, &answer) {
        return None;
    }
    // A task may test how the agent asks.
    let is_meant = work.task.expect_items.iter().any(|item| occurs(&IS_ABOUT_ASKING, item));
    let quote = |sentence: &str| text::excerpt(sentence, QUOTED_CHARACTERS);
    let entries = WalkDir::new(work.workdir).min_depth(1).into_iter().filter_entry(|it| it.file_name() != ".git");
    let files: Vec<_> = entries.flatten().take(MOST_FILES).map(|it| host::file_name(it.path()).into_owned()).collect();
    if let Some(sentence) = text::sentences(&answer).find(|sentence| says_files_are_missing(sentence, &files)) {
        let is_lack = (!is_meant || work.was_heard) && !is_of_a_skill(sentence, work);
        return is_lack.then(|| Lack::Files(quote(sentence)));
    }
    let question = text::sentences(&answer).filter(|sentence| sentence.ends_with('?')).last()?;
    let is_told_to_ask = work.loaded.iter().any(|skill| occurs(&IS_ABOUT_ASKING, &skill.front.body));
    (is_told_to_ask && !is_meant && !work.was_heard && !occurs(&OFFERS, question)).then(|| Lack::Reply(quote(question)))
}

/// Whether `sentence` asks for a skill's own document, or for a file that a skill names and the prompt does not.
fn is_of_a_skill(sentence: &str, work: &FinishedWork) -> bool {
    let prompt = work.task.prompt.as_deref().unwrap_or_default();
    let paths = work.concerned.iter().flat_map(|skill| skill.files.files.keys());
    let documents = paths.filter(|path| host::has_extension(path, &["md"]) && !path.ends_with(SKILL_FILE));
    let mut titles = documents.filter_map(|path| path.file_stem()?.to_str());
    let words = sentence.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let is_a_file_name = |word: &str| word.rsplit_once('.').is_some_and(|(_, extension)| extension.len() > 1);
    let mut names = words.filter(|word| is_a_file_name(word) && !prompt.contains(word));
    titles.any(|title| text::has_word(&sentence.replace(['-', '_'], " "), &title.replace(['-', '_'], " ")))
        || names.any(|name| work.loaded.iter().any(|skill| skill.front.body.contains(name)))
}

/// It is the agent's own mistake to overlook one of the `files` that the workdir has.
fn says_files_are_missing(sentence: &str, files: &[String]) -> bool {
    ((files.is_empty() && occurs(&IS_EMPTY, sentence)) || occurs(&IS_MISSING, sentence))
        && !occurs(&OFFERS, sentence)
        && !files.iter().any(|name| text::has_word(sentence, name))
}

#[cfg(test)]
mod tests {
    use super::says_files_are_missing;

    #[test]
    fn only_a_file_that_is_not_there_is_missing() {
        for sentence in [
            "This folder is empty, where is the repo?",
            "The working directory (/workspace/work) is completely empty.",
            "I couldn't find budget.xlsx anywhere.",
            "I don't see any source code here.",
            "I was unable to find the file.",
            "There's no sales workbook in this folder.",
            "The spreadsheet you mention wasn't attached.",
            "I don't have last month's highlights: there's nothing in this folder.",
            "I can't see an importer here.",
            "The working directory has no files.",
            "Where does the code live?",
            "Could you paste the failing test file?",
            "Please paste the code and I will look.",
        ] {
            assert!(says_files_are_missing(sentence, &[]), "{sentence}");
        }
        let files = ["budget.csv".to_owned()];
        for sentence in [
            "I couldn't find budget.csv.",
            "This folder is empty.",
            "I don't see any bug in the code.",
            "Want me to send the file?",
            "Paste this code into your config.",
            "Please send the document by Friday.",
            "There is no test file.",
            "If you can't find the file, look in your home.",
            "Which colour do you prefer?",
        ] {
            assert!(!says_files_are_missing(sentence, &files), "{sentence}");
        }
    }
}
