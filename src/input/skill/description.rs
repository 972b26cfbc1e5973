//! Gives a skill another description, and leaves every other byte of its `SKILL.md` as it is.

use std::path::Path;

use super::{FrontMatter, LONGEST_DESCRIPTION, SKILL_FILE, Skill};
use crate::base::diagnostic::{Problems, Severity, Source};
use crate::base::{Error, Result, text, yaml};

/// Why `description` is not valid for a skill, or `None` if it is valid.
pub fn flaw(description: &str) -> Option<String> {
    match description.chars().count() {
        0 => Some("it is empty".to_owned()),
        length if length > LONGEST_DESCRIPTION => Some(format!("it has {length} characters, over the limit of 1,024")),
        _ => (text::printable(description) != description).then(|| "it holds a control character".to_owned()),
    }
}

/// The front matter of `text`, and how many warnings that has.
fn read(text: &str) -> Option<(FrontMatter, usize)> {
    let mut problems = Problems::default();
    let front = FrontMatter::read(&Source::new(Path::new(SKILL_FILE), text.to_owned()), None, &mut problems)?;
    Some((front, problems.count(Severity::Warning)))
}

/// The description in `text`, a `SKILL.md`, on one line.
pub fn of(text: &str) -> Option<String> {
    read(text).map(|(front, _)| text::squash(&front.description))
}

/// The `SKILL.md` in `text` with a new one-line `description`, and its new front matter.
pub fn replaced(text: &str, description: &str) -> Result<(String, FrontMatter)> {
    let replace = || {
        let (front, warnings) = read(text)?;
        let yaml::Value::Map(entries) = &front.keys.value else { return None };
        let (key, value) = entries.iter().find(|(key, _)| key.value == "description")?;
        let start = key.place.bytes.start + text[key.place.bytes.start..].find(':')? + 1;
        let end = text[..value.place.bytes.end].trim_end().len().max(start);
        let is_plain = description.starts_with(char::is_alphabetic) && description.contains(' ');
        let plain = (is_plain && !description.contains([':', '#'])).then(|| description.to_owned());
        let quoted =
            [serde_json::Value::from(description).to_string(), format!("'{}'", description.replace('\'', "''"))];
        // A comment may stand between the key and a value that begins on the next line.
        let lead = text[start..value.place.bytes.start.max(start)].lines().next().unwrap_or_default();
        let comment = lead.find(" #").map_or("", |at| &lead[at..]);
        plain.into_iter().chain(quoted).find_map(|written| {
            let text = format!("{} {written}{comment}{}", &text[..start], &text[end..]);
            let (new, new_warnings) = read(&text)?;
            (new.description == description && new.body == front.body && new_warnings <= warnings)
                .then_some((text, new))
        })
    };
    replace().ok_or_else(|| {
        Error::input("the description cannot be replaced without touching the rest of the front matter")
            .hint("make the front matter valid YAML, with `description:` on a line of its own and no anchor")
    })
}

impl Skill {
    pub fn with_description(&self, description: &str) -> Result<Self> {
        replaced(&self.text(), description).map(|(text, front)| self.with_text(&text, front))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SPELLINGS: [&str; 9] = [
        " Old words.",
        " Old\n  words.",
        "\n  Old words.",
        " 'Old: words.'",
        "   \"Old \\\"é\\\"\n  words.\"",
        " >-\n  Old\n\n  words.",
        " |\n  Old words.\n  # Still old.",
        " 2024",
        " Use when: asked\n  twice",
    ];

    #[test]
    fn only_the_description_changes_however_it_was_written() {
        for (old, line_end) in SPELLINGS.iter().flat_map(|old| [(old, "\n"), (old, "\r\n")]) {
            for rest in ["", "\n\n# Whose\nlicense: MIT # é"] {
                let file = |value: &str| {
                    format!("---\nname: é\ndescription:{value}{rest}\n---\ndescription: Body\n").replace('\n', line_end)
                };
                assert_eq!(replaced(&file(old), "New words.").unwrap().0, file(" New words."), "{old}");
            }
        }
        let file = |value: &str| format!("---\n{{name: x, description: {value}, a: b}} # Stays\n---\n");
        assert_eq!(replaced(&file("Old"), "New, and longer").unwrap().0, file("\"New, and longer\""));
    }

    #[test]
    fn a_comment_stays_and_front_matter_that_is_not_yaml_takes_quotes() {
        let file = |value: &str| format!("---\nname: x\ndescription: {value}\n---\n");
        assert_eq!(replaced(&file(">- # Stays\n  Old"), "New words.").unwrap().0, file("New words. # Stays"));
        let (old, new) = (file("Old\nhint: [a] [b]"), file("'On: \"a\".'\nhint: [a] [b]"));
        assert_eq!(replaced(&old, "On: \"a\".").unwrap().0, new);
    }

    #[test]
    fn a_description_that_another_key_leans_on_is_refused() {
        assert!(replaced("---\nname: x\ndescription: &d Old\nsummary: *d\n---\n", "New words.").is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_valid_description_reads_back_as_it_was_given(written in "[a-z \"'#:,>|&*\\\\{}é-]{1,12}") {
            let description = text::squash(&written);
            prop_assume!(flaw(&description).is_none());
            let (text, front) = replaced("---\nname: x\ndescription: Old # Stays\nmore: y\n---\nBody", &description).unwrap();
            prop_assert_eq!(front.description, description);
            prop_assert!(text.ends_with(" # Stays\nmore: y\n---\nBody"));
        }
    }
}
