//! The files that a rules file brings in with `@path`.
//!
//! Only some agents follow such an import, and the others leave it to the model to open the file. So an import is
//! installed as a file, at its own path in the project, and each agent treats it as it would there. Only Markdown counts
//! as part of the rules. A file such as `package.json` belongs to the project.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use fancy_regex::Regex;
use pulldown_cmark::{Event, Parser, Tag};

use super::{is_project_document, is_rules_place};
use crate::base::diagnostic::{Place, Source};
use crate::base::{Result, host, pattern};

/// Claude Code and Gemini CLI follow imports no deeper than this.
const DEEPEST: usize = 5;

/// The path of a Markdown file, or a path that starts with a dot. Any other `@word` is likelier to be a name.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"(?:\\ |[^\s*()])";
    pattern::regex(&format!(r"(?<![^\s*_(])@(?:{letter}+\.(?i:md|mdc|markdown)(?![\w/-]|\.\w)|\.\.?/{letter}*\w)"))
});

/// Where each import stands in `text`, and the path that it gives. One in code or in a comment is none.
fn imports_in(text: &str) -> Vec<(Range<usize>, String)> {
    let mut quoted = Vec::new();
    for (event, bytes) in Parser::new(text).into_offset_iter() {
        let is_comment = matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_))
            && text[bytes.clone()].starts_with("<!--");
        if is_comment || matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            quoted.push(bytes);
        }
    }
    let found = IMPORT.find_iter(text).flatten().map(|import| import.range());
    let found = found.filter(|import| !quoted.iter().any(|bytes| bytes.contains(&import.start)));
    found.map(|bytes| (bytes.clone(), text[bytes][1..].replace("\\ ", " "))).collect()
}

/// Those of the installed `imports` that the main `text` leads to.
pub fn reached_from(text: &str, imports: &BTreeMap<PathBuf, Arc<str>>) -> BTreeMap<PathBuf, Arc<str>> {
    let (mut reached, mut left) = (BTreeMap::new(), vec![(Path::new(""), text)]);
    while let Some((importer, text)) = left.pop() {
        for (_, written) in imports_in(text) {
            let place = host::tidy(&importer.with_file_name(written.trim_start_matches("./")));
            if let Some((place, text)) = imports.get_key_value(&place)
                && reached.insert(place.clone(), Arc::clone(text)).is_none()
            {
                left.push((place, text));
            }
        }
    }
    reached
}

/// Collects the parts of a [`super::Rules`].
pub struct Importer<'a> {
    /// Nothing outside this folder is read, since a stranger's rules could name any of the user's files.
    top: PathBuf,
    /// Texts that take the place of files, by the files' paths with links resolved.
    edited: &'a BTreeMap<PathBuf, String>,
    depth: usize,
    pub imports: BTreeMap<PathBuf, Arc<str>>,
    pub sources: BTreeSet<PathBuf>,
    pub unread: Vec<(Place, PathBuf)>,
}

impl<'a> Importer<'a> {
    pub fn new(top: &Path, edited: &'a BTreeMap<PathBuf, String>) -> Self {
        let (imports, sources, unread) = Default::default();
        Self { top: host::real(top), edited, depth: 0, imports, sources, unread }
    }

    pub fn read(&self, file: &Path) -> Result<Arc<Source>> {
        self.edited
            .get(&host::real(file))
            .map_or_else(|| Source::read(file), |text| Ok(Source::new(file, text.clone())))
    }

    /// The text to install for `source`, which is to stand in `folder` of the project.
    pub fn expand(&mut self, source: &Arc<Source>, folder: &Path) -> Result<String> {
        self.sources.extend([host::with_real_folder(&source.path), host::real(&source.path)]);
        let (mut expanded, mut reached) = (String::new(), 0);
        for (bytes, written) in imports_in(&source.text) {
            let place = Place::new(source, bytes.clone());
            expanded += &source.text[reached..bytes.start];
            expanded += &self.import(&written, &place, folder)?;
            reached = bytes.end;
        }
        Ok(expanded + &source.text[reached..])
    }

    /// Takes in the file that is `written` at `place`, and gives what is to stand there in a text in `folder`.
    fn import(&mut self, written: &str, place: &Place, folder: &Path) -> Result<String> {
        let own_folder = host::folder_of(&place.source.path);
        let file = host::tidy(&host::resolve(&own_folder, written));
        let is_of_rules = host::has_extension(&file, &["md", "mdc", "markdown"]) && !is_project_document(&file);
        let is_readable = file.starts_with(&self.top) && file.is_file() && host::real(&file).starts_with(&self.top);
        if is_of_rules && !is_readable {
            self.unread.push((place.clone(), file.clone()));
        }
        let Ok(inside) = file.strip_prefix(&self.top) else { return Ok(place.text().to_owned()) };
        if is_of_rules && is_readable && self.depth < DEEPEST {
            // An agent reads each file once, which also ends a circle of imports.
            let is_new = !self.sources.contains(&host::real(&file));
            if is_rules_place(inside) {
                // No file can be installed there, since some agent would take it for its own rules.
                let text = if is_new { self.expand_import(&file, folder)? } else { String::new() };
                return Ok(if place.column() == 1 { text } else { format!("\n{text}") });
            } else if is_new {
                let text = self.expand_import(&file, &file.with_file_name(""))?;
                self.imports.insert(inside.to_owned(), text.into());
            }
        }
        Ok(match pathdiff::diff_paths(&file, folder) {
            Some(path) if own_folder != folder || Path::new(written).is_absolute() => {
                format!("@{}", path.display()).replace(' ', "\\ ")
            }
            _ => place.text().to_owned(),
        })
    }

    fn expand_import(&mut self, file: &Path, folder: &Path) -> Result<String> {
        self.depth += 1;
        let text = self.expand(&self.read(file)?, folder);
        self.depth -= 1;
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_outside_code_is_an_import() {
        let text = "@a.md, **@./b/c_d.MD** and @my\\ notes.md. @../c.json.\nNot me@x.md, `@e.md`, @f.md.bak or @package.json.\n\
            ```\n@g.md\n```\n<!-- @h.md -->\n";
        let found: Vec<_> = imports_in(text).into_iter().map(|(_, path)| path).collect();
        assert_eq!(found, ["a.md", "./b/c_d.MD", "my notes.md", "../c.json"]);
    }
}
