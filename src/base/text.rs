//! Reading text files, and shaping text that caliper did not write.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::error::{Blamed, Error, Result};
use super::limits::{self, MIB};

/// The bytes of a file, refused if there are more than `limit`.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    read_opened(File::open(path).bad_input(path.display())?, path, limit)
}

/// The bytes of the open `file`, refused if there are more than `limit`. Errors name it by `path`.
pub fn read_opened(file: File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let too_large = || Error::input(format!("{} is over the limit of {} MiB", path.display(), limit / MIB));
    let size = file.metadata().bad_input(path.display())?.len();
    if size > limit {
        return Err(too_large());
    }
    // A pipe or a device reports no size.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(limit + 1).read_to_end(&mut bytes).bad_input(path.display())?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Decodes a file's bytes, following a byte order mark.
pub fn decode<'a>(bytes: &'a [u8], path: &Path) -> Result<Cow<'a, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, _, true) => {
            let line = text.lines().position(|line| line.contains('\u{fffd}')).unwrap_or(0) + 1;
            Err(Error::input(format!("{}:{line}: the text is not UTF-8", path.display()))
                .hint("save the file as UTF-8"))
        }
    }
}

/// The decoded text of a file of at most `limit` bytes, with its line ends as they are.
pub fn read_up_to(path: &Path, limit: u64) -> Result<String> {
    decode(&read_bytes(path, limit)?, path).map(Cow::into_owned)
}

/// The text of a file that a user wrote, with LF line ends.
pub fn read(path: &Path) -> Result<String> {
    Ok(read_up_to(path, limits::TEXT_FILE_BYTES)?.replace("\r\n", "\n").replace('\r', "\n"))
}

pub const CHARACTERS_PER_TOKEN: usize = 4;

/// About how many tokens a model makes of so many characters.
pub fn tokens(characters: usize) -> usize {
    characters.div_ceil(CHARACTERS_PER_TOKEN)
}

/// Spells out the characters with which text could steer a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(unsafe_char) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if unsafe_char(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

/// How a format marks a character as plain text.
#[derive(Clone, Copy)]
pub enum Escape {
    Backslash,
    /// A character reference of XML or HTML, which leaves the parsed text as it was.
    Reference,
}

/// `page` with nothing in it that GitHub Actions would obey if it came up in a job's log.
///
/// The runner obeys `::name::` at the start of a line, after any white space, and `##[name]` anywhere.
/// So this must be the last step, after lines are wrapped and styles are stripped.
pub fn without_log_commands(page: &str, escape: Escape) -> String {
    let (colon, bracket) = match escape {
        Escape::Backslash => ("\\:", "##\\["),
        Escape::Reference => ("&#58;", "##&#91;"),
    };
    let mut safe = String::with_capacity(page.len());
    for line in page.split_inclusive(['\n', '\r']) {
        if line.trim_start().strip_prefix("::").is_some_and(|rest| rest.contains("::")) {
            safe += &line.replacen(':', colon, 1);
        } else {
            safe += line;
        }
    }
    safe.replace("##[", bracket)
}

/// The most that the mark of a cut adds to a text.
pub const CUT_MARK_BYTES: usize = 40;

/// At most about `limit` bytes of `text`: its start and its end, with the cut marked.
pub fn abridge(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    Cow::Owned(format!("{}\n[… {} bytes cut …]\n{}", &text[..head], tail - head, &text[tail..]))
}

/// The size to which the largest of `sizes` must be cut for all to fit in `budget`. What small ones do
/// not need goes to the others.
pub fn fair_share(sizes: impl IntoIterator<Item = usize>, mut budget: usize) -> usize {
    let mut sizes: Vec<_> = sizes.into_iter().collect();
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = budget / (sizes.len() - index);
        if size > share {
            return share;
        }
        budget -= size;
    }
    usize::MAX
}

/// The last `limit` bytes of `text`, where a failing program says why.
pub fn tail(text: &str, limit: usize) -> String {
    let text = text.trim();
    match text.ceil_char_boundary(text.len().saturating_sub(limit)) {
        0 => text.to_owned(),
        start => format!("…{}", &text[start..]),
    }
}

/// `text` with each run of white space as one space.
pub fn squash(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The words of `text` in lower case, with one space between them and no punctuation.
pub fn plain_words(text: &str) -> String {
    squash(&text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), " "))
}

/// `text` on one line of at most `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let line = squash(text);
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

/// Whether `word` stands in `text` by itself, in any case.
pub fn has_word(text: &str, word: &str) -> bool {
    let (text, word) = (text.to_lowercase(), word.to_lowercase());
    let joins = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    text.match_indices(&word).any(|(at, _)| !text[..at].ends_with(joins) && !text[at + word.len()..].starts_with(joins))
}

/// Whether `word` is one of the words of `list`, which has spaces between them.
pub fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// The lines of `text`, split further at the ends of sentences.
pub fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    let is_at_end = move |c: char| (".?!".contains(std::mem::replace(&mut previous, c)) && c == ' ') || c == '\n';
    text.split(is_at_end).map(|sentence| sentence.trim().trim_matches('*'))
}

/// The unified diff of two versions of the file `name`.
pub fn diff(name: &str, before: &str, after: &str) -> String {
    let [a, b] = ["a", "b"].map(|side| format!("{side}/{name}"));
    similar::TextDiff::from_lines(before, after).unified_diff().context_radius(1).header(&a, &b).to_string()
}

/// "1 task", "2 tasks".
pub fn count<N: Display + PartialEq + From<u8>>(n: N, noun: &str) -> String {
    format!("{n} {noun}{}", if n == N::from(1) { "" } else { "s" })
}

/// The day of `time`, in UTC.
pub fn date(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d").to_string()
}

/// "a, b, c", or "none".
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}

/// "a", "a and b", or "a, b and c".
pub fn list_with_and(items: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(items)[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        one => one.concat(),
    }
}

/// `word` as one word of a shell command.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = excerpt(word, 100).to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A hint for a `word` that is not among the `known` ones.
pub fn suggest(word: &str, known: &[&str], what: &str) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`? ({what}: {})", list(known)),
        None => format!("{what}: {}", list(known)),
    }
}

/// The words of a name in lower case, whether it is written `api_key`, `api-key` or `apiKey`.
pub fn words_of_name(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c.to_ascii_lowercase() } else { ' ' });
        previous = c;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn a_fair_share_fits_and_wastes_nothing(sizes in prop::collection::vec(0..500_usize, 0..12), budget in 0..2000_usize) {
            let total = |share: usize| sizes.iter().map(|size| share.min(*size)).sum::<usize>();
            let share = fair_share(sizes.clone(), budget);
            prop_assert!(total(share) <= budget);
            prop_assert!(share == usize::MAX || total(share + 1) > budget);
        }
    }

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(printable("a\x1b[2Jb\x07\u{202e}\r\n\tc"), "a\\u{1b}[2Jb\\u{7}\\u{202e}\n\tc");
    }

    #[test]
    fn log_commands_are_escaped_and_their_lookalikes_are_not() {
        let page = "::error::a\n \u{a0}::stop-commands::b\r::group::\nsee ###[error]c";
        let escaped = "\\::error::a\n \u{a0}\\::stop-commands::b\r\\::group::\nsee ###\\[error]c";
        assert_eq!(without_log_commands(page, Escape::Backslash), escaped);
        let harmless = "::before {}\nuse std::io::Write;\n## [1.0]\n";
        assert_eq!(without_log_commands(harmless, Escape::Backslash), harmless);
    }

    #[test]
    fn cuts_fall_between_characters_and_are_marked() {
        assert_eq!(abridge("ééééé", 5), "é\n[… 6 bytes cut …]\né");
        assert_eq!(tail("ééééé", 3), "…é");
        assert_eq!(excerpt("é\n é  éé", 3), "é é…");
    }

    #[test]
    fn a_byte_order_mark_is_followed_and_other_encodings_are_refused() {
        let path = Path::new("f");
        assert_eq!(decode(b"\xef\xbb\xbfa", path).unwrap(), "a");
        assert_eq!(decode(b"\xff\xfea\0", path).unwrap(), "a");
        assert_eq!(decode(b"a\ncaf\xe9", path).unwrap_err().message, "f:2: the text is not UTF-8");
    }
}
