//! What a value's own shape says about whether it is a credential.

use std::path::Path;

use super::names::names_a_secret;
use crate::base::text;

/// The words of default passwords, of examples, and of the types in a schema. One or two of these are no secret.
const STOCK_WORDS: &str = "123 1234 12345 123456 12345678 a access admin administrator api auth bearer boolean change \
    changeit changeme current database db default demo dev development disabled docker elastic empty enabled example \
    false guest header hidden key local localhost mariadb me minio minioadmin mongo mongodb my mysql new none null number \
    oauth oauth2 object optional oracle pass passwd password postgres postgresql rabbitmq redacted redis required root \
    secret str string test testing token true ubuntu undefined user username value x";
/// One of these among plain words makes a value a blank to fill in.
const BLANK_WORDS: &str = "changeme example here insert placeholder replace todo your";

/// Whether `value` is a word or two, as a server that checks no key is given: `ollama`, `not-needed`.
/// Answers use such words, and no provider issues one.
pub fn is_placeholder(value: &str) -> bool {
    let words: Vec<&str> = value.trim().split(['-', '_']).collect();
    let is_word = |word: &&str| {
        word.len() <= 12
            && (word.bytes().all(|c| c.is_ascii_lowercase()) || word.bytes().all(|c| c.is_ascii_uppercase()))
    };
    words.len() <= 2 && words.iter().all(is_word) && words[0] != "sk" && !names_a_secret(value)
}

/// Whether `value` only stands where a credential would: a reference to one, a blank, a default or a version.
pub fn is_stand_in(value: &str) -> bool {
    let words = text::words_of_name(value);
    let is_blank =
        !has_code(value) && words.iter().any(|word| text::is_among(BLANK_WORDS, word) || word.starts_with("xxx"));
    let is_cut = value.contains("...") || value.contains('…');
    (words.len() <= 2 && words.iter().all(|word| text::is_among(STOCK_WORDS, word)))
        || is_blank
        || is_cut
        || is_reference(value)
        || is_version(value)
}

/// Whether `value` says where a credential is: in a variable, a file or at an address.
fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| name.bytes().all(|c| c.is_ascii_uppercase() || c == b'_');
    let is_template = ["${", "$(", "{{", "%(", "://"].iter().any(|mark| value.contains(mark))
        || [('<', '>'), ('{', '}'), ('[', ']')]
            .iter()
            .any(|&(open, close)| value.starts_with(open) && value.ends_with(close));
    // A key in Base64 may start with a slash too.
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (!is_random(value) || Path::new(value).exists()));
    is_template
        || is_path
        || value.strip_prefix('$').is_some_and(|name| !has_code(name))
        || (is_variable(value) && ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"].iter().any(|end| value.ends_with(end)))
        || ["env.", "env:", "environ", "getenv"].iter().any(|mark| value.contains(mark))
}

/// Packages have names such as `auth-token`, and their versions stand in every manifest.
fn is_version(value: &str) -> bool {
    let mut parts = value.trim_start_matches(['^', '~', '>', '<', '=', ' ', 'v']).split('.');
    let is_number = |part: &str| part.len() <= 4 && part.parse::<u32>().is_ok();
    (parts.next().is_some_and(is_number) && parts.next().is_some_and(is_number))
        || ["npm:", "workspace:"].iter().any(|start| value.starts_with(start))
}

/// Whether `value` is a number of a size that a limit may have.
pub fn is_count(value: &str) -> bool {
    value.parse::<u32>().is_ok()
}

/// The runs of letters and digits.
fn parts(value: &str) -> impl Iterator<Item = &str> {
    value.split(|c: char| !c.is_ascii_alphanumeric())
}

/// Whether `value` has a part that no language would have, as `tok-12345678` does and `blue-500` does not.
pub fn has_code(value: &str) -> bool {
    let has_digit = |part: &str| part.len() >= 8 && part.contains(|c: char| c.is_ascii_digit());
    value.contains(char::is_alphabetic) && (parts(value).any(has_digit) || is_random(value))
}

/// Whether `value` is long, and looks as if a machine made it.
pub fn is_random(value: &str) -> bool {
    let is_mixed = |part: &str| {
        let count = |is_wanted: fn(&u8) -> bool| part.bytes().filter(is_wanted).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        // Names in camel case have few digits, and few capitals.
        let has_both_cases = (part.len() / 3..part.len() - 3).contains(&capitals);
        (2..part.len()).contains(&digits) || has_both_cases
    };
    value.len() >= 16 && !value.contains(' ') && parts(value).filter(|part| part.len() >= 12).any(is_mixed)
}

/// Whether `value` could be a commit's id, a checksum or an integrity hash.
pub fn is_hash(value: &str) -> bool {
    value.bytes().all(|c| c.is_ascii_hexdigit())
        || ["sha1-", "sha256-", "sha256:", "sha384-", "sha512-"].iter().any(|start| value.starts_with(start))
}

/// Whether `value` could be a label or a message, such as `Password` in another language.
pub fn is_label(value: &str) -> bool {
    let mut letters = value.trim_end_matches([':', '?', '.', '!']).chars();
    let is_title = letters.next().is_some_and(char::is_uppercase) && letters.all(char::is_lowercase);
    is_title || value.contains(' ') || !value.is_ascii()
}
