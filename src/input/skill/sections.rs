//! The sections of a skill's body, as its Markdown headings divide it.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};

use crate::base::{Error, Result, text};

/// A heading with all that follows it, up to the next heading of its level or a higher one.
#[derive(Clone, Debug)]
pub struct Section {
    /// The heading's words. Where several have the same, each is followed by its number, as in `Example (2)`.
    pub heading: String,
    pub bytes: Range<usize>,
    level: HeadingLevel,
}

/// `body` with spaces in place of each line that is only a tag, such as `</example>`. To Markdown such a line begins
/// a block of HTML, which would swallow a heading right below it.
fn without_tags(body: &str) -> String {
    let is_tag = |line: &str| {
        let inside = line.trim().strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).unwrap_or_default();
        inside.trim_start_matches('/').starts_with(char::is_alphabetic) && !inside.contains(['<', '>'])
    };
    body.split('\n')
        .map(|line| if is_tag(line) { " ".repeat(line.len()) } else { line.to_owned() })
        .collect::<Vec<_>>()
        .join("\n")
}

/// The sections of `body` at every level, in order. A heading in a quote or a list starts none.
fn all(body: &str) -> Vec<Section> {
    let (mut sections, mut depth, mut is_in_heading) = (Vec::<Section>::new(), 0, false);
    for (event, bytes) in Parser::new_ext(&without_tags(body), Options::ENABLE_TABLES).into_offset_iter() {
        let words = match event {
            Event::Start(tag) => {
                if let (Tag::Heading { level, .. }, 0) = (tag, depth) {
                    for open in sections.iter_mut().rev().take_while(|open| open.level >= level) {
                        open.bytes.end = open.bytes.end.min(bytes.start);
                    }
                    sections.push(Section { heading: String::new(), bytes: bytes.start..body.len(), level });
                    is_in_heading = true;
                }
                depth += 1;
                continue;
            }
            Event::End(_) => {
                depth -= 1;
                is_in_heading &= depth > 0;
                continue;
            }
            Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) => words,
            _ => " ".into(),
        };
        if let Some(section) = sections.last_mut().filter(|_| is_in_heading) {
            section.heading += &words;
        }
    }
    number_repeats(&mut sections);
    sections
}

fn number_repeats(sections: &mut [Section]) {
    let mut by_heading = indexmap::IndexMap::<_, Vec<_>>::new();
    for section in sections {
        by_heading.entry(text::squash(&section.heading)).or_default().push(section);
    }
    for (heading, namesakes) in by_heading {
        let is_alone = namesakes.len() == 1 && !heading.is_empty();
        for (number, section) in (1..).zip(namesakes) {
            section.heading = if is_alone { heading.clone() } else { format!("{heading} ({number})").trim().into() };
        }
    }
}

/// The sections at the highest level that has more than one.
pub fn outline(body: &str) -> Vec<Section> {
    let mut sections = all(body);
    sections.sort_by_key(|section| section.level);
    sections.chunk_by(|a, b| a.level == b.level).find(|level| level.len() > 1).unwrap_or_default().to_vec()
}

/// The section whose heading a user has `written`, with or without its Markdown, and in any case.
pub fn find(body: &str, written: &str) -> Result<Section> {
    let sections = all(body);
    let as_markdown = all(&format!("# {}", written.trim_start_matches(['#', ' ']))).remove(0).heading;
    let exact = |words: &str| sections.iter().find(|section| section.heading == words);
    let alike: Vec<_> = sections.iter().filter(|it| it.heading.to_lowercase() == as_markdown.to_lowercase()).collect();
    if let Some(section) =
        exact(written).or(exact(&as_markdown)).or(alike.first().copied().filter(|_| alike.len() == 1))
    {
        return Ok(section.clone());
    }
    let headings: Vec<_> = sections.iter().map(|section| section.heading.as_str()).collect();
    let second = format!("{as_markdown} (2)").to_lowercase();
    Err(match headings.iter().find(|heading| heading.to_lowercase() == second) {
        Some(second) => Error::input(format!("several of its headings are `{as_markdown}`"))
            .hint(format!("say which, as in `{second}`")),
        None if headings.is_empty() => Error::input("its body has no headings"),
        None => Error::input("it has no such heading").hint(text::suggest(&as_markdown, &headings, "headings")),
    })
}

/// `body` less `sections`, of which one may lie within another.
pub fn without<'a>(body: &str, sections: impl IntoIterator<Item = &'a Section>) -> String {
    let mut gaps: Vec<_> = sections.into_iter().map(|section| section.bytes.clone()).collect();
    gaps.sort_by_key(|gap| gap.start);
    let (mut kept, mut reached) = (String::new(), 0);
    for gap in gaps {
        kept += &body[reached..gap.start.max(reached)];
        reached = reached.max(gap.end);
    }
    kept + &body[reached..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BODY: &str = "Lead.\n# Title\n## Use `git` *well*\n```sh\n# a comment\n## another\n```\n### Example\nOne.\n\
        > ## Quoted\n\nSetext\n---\n### Example\nTwo.\n";

    fn headings(sections: &[Section]) -> Vec<&str> {
        sections.iter().map(|section| section.heading.as_str()).collect()
    }

    #[test]
    fn only_real_headings_divide_a_body() {
        assert_eq!(headings(&all(BODY)), ["Title", "Use git well", "Example (1)", "Setext", "Example (2)"]);
        assert_eq!(headings(&outline(BODY)), ["Use git well", "Setext"]);
        let tagged =
            "<example>\nA\n</example>\n## Safety\n<rules é>\n## Pushing\n| a |\n|---|\n| 1 |\n---\n<!--\n## No\n-->";
        assert_eq!(headings(&all(tagged)), ["Safety", "Pushing"]);
        assert!(outline("# One\n## Two\n").is_empty());
    }

    #[test]
    fn a_section_goes_with_all_that_is_under_it() {
        let [outer, inner] = ["## use `git` well", "Example (1)"].map(|heading| find(BODY, heading).unwrap());
        assert_eq!(without(BODY, [&inner, &outer]), "Lead.\n# Title\nSetext\n---\n### Example\nTwo.\n");
        assert!(find(BODY, "example").unwrap_err().message.contains("several"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_sections_of_an_outline_never_overlap(body in "([#]{0,3} ?[aé`>*-]{0,3}\n){0,12}", wanted in "\\PC{0,4}") {
            let sections = outline(&body);
            let lengths: usize = sections.iter().map(|section| section.bytes.len()).sum();
            prop_assert_eq!(without(&body, &sections).len() + lengths, body.len());
            prop_assert!(sections.iter().all(|it| find(&body, &it.heading).is_ok_and(|found| found.bytes == it.bytes)));
            let _ = find(&body, &wanted);
        }
    }
}
