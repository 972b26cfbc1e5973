//! The files that a rules file brings in with `@path`.
//!
//! Only some agents follow such an import, and the others leave it to the model to open the file. So an import is
//! installed as a file wherever that can be done, and each agent treats it as it would in the user's project.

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

/// Only Markdown counts as part of the rules. A file such as `package.json` belongs to the project.
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| pattern::regex(r"(?<![^\s*_(])@(?:\\ |[^\s*()])+\.(?i:md|mdc|markdown)(?![\w/-]|\.\w)"));

/// The imports in `text`, each with its `@`. One in code or in a comment is none.
fn imports_in(text: &str) -> Vec<Range<usize>> {
    let mut quoted = Vec::new();
    for (event, bytes) in Parser::new(text).into_offset_iter() {
        let is_comment = matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_))
            && text[bytes.clone()].starts_with("<!--");
        if is_comment || matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            quoted.push(bytes);
        }
    }
    let found = IMPORT.find_iter(text).flatten().map(|import| import.range());
    found.filter(|import| !quoted.iter().any(|bytes| bytes.contains(&import.start))).collect()
}

/// Collects the parts of a [`super::Rules`].
pub struct Importer {
    /// Nothing outside this folder is read, since a stranger's rules could name any of the user's files.
    top: PathBuf,
    depth: usize,
    pub imports: BTreeMap<PathBuf, Arc<str>>,
    pub sources: BTreeSet<PathBuf>,
    pub unread: Vec<(Place, PathBuf)>,
}

impl Importer {
    pub fn new(top: &Path) -> Self {
        let (imports, sources, unread) = Default::default();
        Self { top: host::real(top), depth: 0, imports, sources, unread }
    }

    /// The text to install for `source`, which is to stand in the workdir's `folder`.
    pub fn expand(&mut self, source: &Arc<Source>, folder: &Path) -> Result<String> {
        let own_folder = host::folder_of(&source.path);
        self.sources.extend([own_folder.join(&*host::file_name(&source.path)), host::real(&source.path)]);
        let (mut expanded, mut reached) = (String::new(), 0);
        for bytes in imports_in(&source.text) {
            let written = source.text[bytes.start + 1..bytes.end].replace("\\ ", " ");
            let file = host::tidy(&host::resolve(&own_folder, &written));
            if is_project_document(&file) || self.depth >= DEEPEST {
                continue;
            } else if !file.is_file() || !host::real(&file).starts_with(&self.top) {
                self.unread.push((Place::new(source, bytes), file));
                continue;
            }
            if let Some(text) = self.import(&file, place_of(&written, folder), folder)? {
                expanded += &source.text[reached..bytes.start];
                if !expanded.is_empty() && !expanded.ends_with('\n') {
                    expanded.push('\n');
                }
                expanded += &text;
                reached = bytes.end;
            }
        }
        Ok(expanded + &source.text[reached..])
    }

    /// Installs `file` at `place`. With no place, it gives the text to write out in the importing file.
    fn import(&mut self, file: &Path, place: Option<PathBuf>, importers_folder: &Path) -> Result<Option<String>> {
        // An agent reads each file once, which also ends a circle of imports.
        if self.sources.contains(&host::real(file)) {
            return Ok(place.is_none().then(String::new));
        }
        self.depth += 1;
        let folder = place.as_deref().and_then(Path::parent).unwrap_or(importers_folder);
        let text = self.expand(&Source::read(file)?, folder)?;
        self.depth -= 1;
        let Some(place) = place else { return Ok(Some(text)) };
        self.imports.insert(place, text.into());
        Ok(None)
    }
}

/// Where an agent looks for an import that is `written` in a file in the workdir's `folder`. It is `None` if no file
/// can be installed there, because that is outside the workdir or is the place of some agent's own rules file.
fn place_of(written: &str, folder: &Path) -> Option<PathBuf> {
    let workdir = Path::new("/workdir");
    let place = host::tidy(&host::resolve(&workdir.join(folder), written));
    place.strip_prefix(workdir).ok().filter(|place| !is_rules_place(place)).map(Path::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_markdown_path_outside_code_is_an_import() {
        let text = "@a.md, **@./b/c_d.MD** and @my\\ notes.md.\nNot me@x.md, `@e.md`, @f.md.bak or @package.json.\n\
            ```\n@g.md\n```\n<!-- @h.md -->\n";
        let found: Vec<_> = imports_in(text).into_iter().map(|bytes| &text[bytes]).collect();
        assert_eq!(found, ["@a.md", "@./b/c_d.MD", "@my\\ notes.md"]);
    }
}
