//! The code that a command would execute, as `--dry-run` and `doctor` list it.

use indexmap::IndexMap;

use crate::base::text;
use crate::engine::plan::code_list::{CodeList, CodeSource, ListedCode};
use crate::report::document::{Block, Depth, Document, Entry, Passage, Tone};

/// A summary shows this many pieces of each confined kind, and this much of each.
const MOST_OF_A_KIND: usize = 8;
const MOST_CHARACTERS: usize = 200;
/// A summary names no more than this many of the places that ask for one piece.
const MOST_SOURCES: usize = 3;

/// `document` with `list` at its end. Code that runs outside the sandbox is never shortened or left out.
pub fn after(mut document: Document, list: &CodeList, depth: Depth) -> Document {
    let (outside, confined): (Vec<_>, Vec<_>) = list.0.iter().partition(|listed| listed.outside_sandbox);
    let entries = outside.iter().map(|listed| entry(listed, listed.code.clone(), depth));
    document.section("Code that runs as you, outside the sandbox", Block::Entries(entries.collect()));

    let (mut entries, mut left_out, mut is_cut) = (Vec::new(), Vec::new(), false);
    for alike in confined.chunk_by(|a, b| a.kind == b.kind) {
        let most = if depth == Depth::Summary { MOST_OF_A_KIND } else { usize::MAX };
        for listed in alike.iter().take(most) {
            let is_long = depth == Depth::Summary && listed.code.chars().count() > MOST_CHARACTERS;
            let code = if is_long { text::excerpt(&listed.code, MOST_CHARACTERS) } else { listed.code.clone() };
            entries.push(entry(listed, code, depth));
            is_cut |= is_long;
        }
        if alike.len() > most {
            left_out.push(text::count(alike.len() - most, &format!("more {}", alike[0].kind)));
        }
    }
    document.section("Code that is confined as the agent is", Block::Entries(entries));
    if !left_out.is_empty() {
        document.say(format!("Not shown: {}. --verbose lists all the code in full.", text::list(left_out)));
    } else if is_cut {
        document.say("--verbose lists all the code in full.");
    }
    document
}

fn entry(listed: &ListedCode, code: String, depth: Depth) -> Entry {
    let tone = if listed.outside_sandbox { Tone::Warn } else { Tone::Strong };
    let title = tone.on(listed.kind.to_string()) + Tone::Dim.on(format!("  {}", sources(&listed.sources, depth)));
    Entry::new(title, vec![Passage::new("", code)])
}

/// The places that ask for a piece of code, as in "a.eval.yaml: first, second; b.eval.yaml: third; and 4 more".
fn sources(all: &[CodeSource], depth: Depth) -> String {
    let most = if depth == Depth::Summary { MOST_SOURCES } else { usize::MAX };
    let mut by_file = IndexMap::<_, Vec<_>>::new();
    for source in all.iter().take(most) {
        by_file.entry(&source.file).or_default().extend(source.name.iter().map(|name| text::excerpt(name, 60)));
    }
    let mut parts = Vec::new();
    for (file, names) in by_file {
        parts.push(if names.is_empty() { file.clone() } else { format!("{file}: {}", text::list(names)) });
    }
    if all.len() > most {
        parts.push(format!("and {} more", all.len() - most));
    }
    text::squash(&parts.join("; "))
}
