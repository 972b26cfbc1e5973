//! An agent that ended by asking for something that the task never gave it. The patterns know only English.

use std::sync::LazyLock;

use fancy_regex::Regex;

use super::FinishedWork;
use crate::base::{host, pattern, text};
use crate::results::record::Lack;

/// A longer answer has done some of the work, whatever it asks for.
const LONGEST_REQUEST: usize = 2_000;
const QUOTED_CHARACTERS: usize = 200;

const PLACE: &str = "(?:folder|directory|workdir|workspace|repo|repository|project)";
const THING: &str = concat!(
    r"(?:(?:file|folder|directory|repo|repository|project|code|codebase|source|workbook|spreadsheet|document|",
    r"attachment|deck|log|script|diff)s?\b|[\w/-]+\.[a-z]{2,4}\b)"
);

static IS_EMPTY: LazyLock<Regex> = LazyLock::new(|| {
    let ways = [
        format!(r"\b{PLACE}(?: \S+){{0,4}}?(?: is|'s| was| looks| seems| be)(?: \w+ly)? empty|\bempty {PLACE}"),
        format!(
            r"\b{PLACE} (?:has|holds|contains) no(?:thing| files)|\bnothing (?:here|in (?:this|the)(?: \w+)? {PLACE})"
        ),
        format!(r"(?:n't|not) (?:find|see|locate)(?: \S+){{1,5}} (?:here|in (?:this|the)(?: \w+)? {PLACE})\b"),
    ];
    pattern::regex(&format!("(?i){}", ways.join("|")))
});
static IS_MISSING: LazyLock<Regex> = LazyLock::new(|| {
    let which = r"(?: (?:any|an?|the|your|that|those|me the|me your))?(?: (?!in |of |with )[\w-]+){0,2}? ";
    let ways = [
        format!(r"(?:n't|not|unable to) (?:find|see|locate|access){which}{THING}"),
        format!(r"(?:there's|there is|there are|I see|I found) no{which}{THING}"),
        format!(
            r"{THING}(?: \S+){{0,3}}? (?:(?:isn't|aren't|wasn't|is not|are not|was not) (?:here|there|in|attached|present)|(?:doesn't|does not) exist|is missing)"
        ),
        format!(
            r"\b(?:where is|where's|where are|where does|share|send|attach|paste|upload|provide|point me to){which}{THING}"
        ),
    ];
    pattern::regex(&format!("(?i){}", ways.join("|")))
});
static ASKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern::regex(r"(?i)\?|\b(?:please|share|send|attach|paste|upload|point me|tell me|let me know)\b")
});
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
    let answer = work.detail.output.replace('’', "'").replace(['`', '*'], "");
    // A task may test how the agent asks.
    let is_meant = work.task.expect_items.iter().any(|item| occurs(&IS_ABOUT_ASKING, item));
    if !work.detail.changed_files.is_empty() || answer.len() > LONGEST_REQUEST || !occurs(&ASKS, &answer) {
        return None;
    }
    let quote = |sentence: &str| text::excerpt(sentence, QUOTED_CHARACTERS);
    let files: Vec<_> = host::entries(work.workdir).map(|path| host::file_name(&path).into_owned()).collect();
    if let Some(sentence) = text::sentences(&answer).find(|sentence| says_files_are_missing(sentence, &files)) {
        return (!is_meant || work.was_heard).then(|| Lack::Files(quote(sentence)));
    }
    let question = text::sentences(&answer).filter(|sentence| sentence.ends_with('?')).last()?;
    let is_told_to_ask = work.loaded.iter().any(|skill| occurs(&IS_ABOUT_ASKING, &skill.front.body));
    (is_told_to_ask && !is_meant && !work.was_heard && !occurs(&OFFERS, question)).then(|| Lack::Reply(quote(question)))
}

/// It is the agent's own mistake to overlook one of the `files` that the workdir has.
fn says_files_are_missing(sentence: &str, files: &[String]) -> bool {
    (files.is_empty() && occurs(&IS_EMPTY, sentence))
        || (occurs(&IS_MISSING, sentence)
            && !occurs(&OFFERS, sentence)
            && !files.iter().any(|name| text::has_word(sentence, name)))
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
            "There's no sales workbook in this folder.",
            "The spreadsheet you mention wasn't attached.",
            "I don't have last month's highlights: there's nothing in this folder.",
            "I can't see an importer here.",
            "The working directory has no files.",
            "Where does the code live?",
            "Could you paste the failing test file?",
        ] {
            assert!(says_files_are_missing(sentence, &[]), "{sentence}");
        }
        let files = ["budget.csv".to_owned()];
        for sentence in [
            "I couldn't find budget.csv.",
            "This folder is empty.",
            "I don't see any bug in the code.",
            "Want me to send the file?",
            "Which colour do you prefer?",
        ] {
            assert!(!says_files_are_missing(sentence, &files), "{sentence}");
        }
    }
}
