//! The block between the `---` lines at the top of a `SKILL.md`.

use std::ffi::OsStr;
use std::sync::Arc;

use serde_json::json;

use super::SkillName;
use crate::base::diagnostic::{Located, Place, Problems, Rule, Source};
use crate::base::yaml::{self, Node, Value};

pub const LONGEST_DESCRIPTION: usize = 1024;
const ADVISED_LINES: usize = 500;

#[derive(Clone, Debug)]
pub struct FrontMatter {
    pub name: Located<SkillName>,
    pub description: String,
    /// Every key, for the ones that only some agents know.
    pub keys: Node,
    /// The text after the block.
    pub body: Arc<str>,
}

impl FrontMatter {
    /// Reads `source`, which stands in a folder called `folder`.
    pub fn read(source: &Arc<Source>, folder: Option<&OsStr>, problems: &mut Problems) -> Option<Self> {
        let top = Place::new(source, 0..source.text.lines().next().map_or(0, str::len));
        let Some((end, body)) = yaml::split_front_matter(&source.text) else {
            problems
                .error(&top, "the skill has no front matter")
                .hint("start the file with a `---` line, `name:`, `description:` and another `---` line");
            return None;
        };
        if !source.text.starts_with("---") {
            problems
                .warn(
                    Rule::LeadingSpace,
                    &top,
                    "white space stands before the front matter; some agents drop such a skill",
                )
                .hint("caliper installs it without; make `---` the file's first line");
        }
        let keys = yaml::parse(source, end).unwrap_or_else(|error| {
            problems
                .warn(
                    Rule::InvalidYaml,
                    &error.place,
                    "the front matter is not valid YAML; some agents drop such a skill",
                )
                .hint(format!("put quotes around a value that holds `: ` ({})", error.value));
            by_line(source, end)
        });
        let mut required = |key: &str, why: &str| match keys.get(key).filter(|node| !node.is_null()) {
            Some(node) => node.text(&format!("`{key}`"), problems),
            None => {
                problems.error(&top, format!("the skill has no `{key}`")).hint(why);
                None
            }
        };
        let name = required("name", "a skill is installed under its name; add `name:`");
        let description = required("description", "agents pick a skill by it; add `description:`");
        let name = name?;
        let name = name.place.holding(problems.absorb(Some(&name.place), SkillName::new(&name))?);
        let description = description?;
        advise(&name, &description, folder, problems);
        Some(Self { name, description: description.trim().to_owned(), keys, body: body.into() })
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.keys.get(key)?.as_flag()
    }

    pub fn is_for_users_only(&self) -> bool {
        self.flag("disable-model-invocation") == Some(true)
    }
}

/// `source` with the name and the description that Claude Code gives a skill that has none: that of its `folder`,
/// and its first line. A name that is a path is as good as none.
pub fn completed(source: Arc<Source>, folder: &str, problems: &mut Problems) -> Arc<Source> {
    let text = &source.text;
    let (head, body) = yaml::split_front_matter(text).map_or(("---\n", &**text), |(end, body)| (&text[..end], body));
    let is_unfit_name = |line: &&str| line.strip_prefix("name:").is_some_and(|name| name.contains(['/', '\\']));
    let head: String = head.split_inclusive('\n').filter(|line| !is_unfit_name(line)).collect();
    let lacks = |key: &str| !head.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with(key));
    let mut added = String::new();
    if lacks("name") {
        added += &format!("name: {}\n", json!(folder));
    }
    let mut lines = body.lines().map(|line| line.trim_start_matches('#').trim());
    if let Some(line) = lines.find(|line| !line.is_empty()).filter(|_| lacks("description")) {
        added += &format!("description: {}\n", json!(line));
        problems
            .warn(
                Rule::NoDescription,
                &Place::new(&source, 0..1),
                "the skill has no description, so its first line is taken",
            )
            .hint("agents pick a skill by its description; add `description:` to the front matter");
    }
    if added.is_empty() { source } else { Source::new(&source.path, format!("{head}{added}---\n{body}")) }
}

/// The text of a `SKILL.md` after its front matter, or all of a file that has none.
pub fn body_of(text: &str) -> &str {
    yaml::split_front_matter(text).map_or(text, |(_, body)| body)
}

/// The keys of any Markdown file's front matter, read as leniently as a skill's.
pub fn keys_of(source: &Arc<Source>) -> Option<Node> {
    let (end, _) = yaml::split_front_matter(&source.text)?;
    Some(yaml::parse(source, end).unwrap_or_else(|_| by_line(source, end)))
}

/// Reads `key: value` lines and their indented continuations, as the lenient agents do.
fn by_line(source: &Arc<Source>, end: usize) -> Node {
    let mut entries: Vec<(Located<String>, Located<String>)> = Vec::new();
    let mut start = 0;
    for line in source.text[..end].split_inclusive('\n') {
        let place = Place::new(source, start..start + line.trim_end().len());
        start += line.len();
        if line.starts_with([' ', '\t']) {
            if let Some((_, text)) = entries.last_mut() {
                text.value = format!("{} {}", text.value, line.trim());
                text.place.bytes.end = place.bytes.end;
            }
        } else if let Some((key, text)) = line.split_once(':') {
            let text = text.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
            let text = if text.starts_with(['>', '|']) { "" } else { text };
            entries.push((place.holding(key.trim().to_owned()), place.holding(text.to_owned())));
        }
    }
    let node = |text: Located<String>| text.place.holding(Value::Text(text.value));
    let entries = entries.into_iter().map(|(key, text)| (key, node(text))).collect();
    Place::new(source, 0..end).holding(Value::Map(entries))
}

/// Warns about the Agent Skills rules that real skills often break.
fn advise(name: &Located<SkillName>, description: &Located<String>, folder: Option<&OsStr>, problems: &mut Problems) {
    let shown = &name.value;
    if !name.is_standard() {
        problems
            .warn(Rule::NameFormat, &name.place, format!("the name `{shown}` breaks the Agent Skills rule for names"))
            .hint("use up to 64 lower-case letters, digits and single hyphens");
    }
    if let Some(folder) = folder.filter(|folder| **folder != **shown) {
        problems
            .warn(
                Rule::NameMismatch,
                &name.place,
                format!("the name `{shown}` differs from the folder `{}`", folder.display()),
            )
            .hint(format!("caliper installs it as `{shown}`, but some agents go by the folder"));
    }
    let length = description.trim().chars().count();
    if length > LONGEST_DESCRIPTION {
        problems
            .warn(
                Rule::LongDescription,
                &description.place,
                format!("the description has {length} characters, over 1,024"),
            )
            .hint("some agents cut or refuse it; shorten it, and say first when to use the skill");
    }
    let lines = name.place.source.text.lines().count();
    if lines > ADVISED_LINES {
        problems
            .warn(Rule::LongBody, &name.place, format!("the skill has {lines} lines, over the advised 500"))
            .hint("all of it is read on every use; move details to files that it links to");
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::base::diagnostic::Severity;

    fn read(text: &str) -> (Option<FrontMatter>, Problems) {
        let mut problems = Problems::default();
        let source = Source::new(Path::new("SKILL.md"), text.to_owned());
        (FrontMatter::read(&source, None, &mut problems), problems)
    }

    #[test]
    fn invalid_yaml_is_read_by_line_with_a_warning() {
        let (front, problems) = read("---\nname: 'x'\ndescription: Use when: asked\n  twice\n---\nBody\n");
        let front = front.unwrap();
        assert_eq!((&**front.name, &*front.description, &*front.body), ("x", "Use when: asked twice", "Body\n"));
        assert_eq!((problems.count(Severity::Warning), problems.has_errors()), (1, false));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_front_matter_gives_a_skill_or_an_error(block in crate::testing::yaml_soup(&["name", "description"])) {
            let (front, problems) = read(&format!("---\n{block}\n---\nBody"));
            prop_assert_eq!(front.is_none(), problems.has_errors());
        }
    }
}
