//! The parts of the report of `tune` that only a body has.

use indexmap::IndexMap;

use crate::base::text;
use crate::report::document::{Block, Depth, Document, Fit, Item, Text, Tone, row};
use crate::report::numbers;
use crate::workflow::tune::body::coverage::Passage;
use crate::workflow::tune::outcome::{BodyResult, Tokens};

fn add_list(heading: &str, texts: impl Iterator<Item = Text>, document: &mut Document) {
    let items: Vec<_> = texts.map(|text| Item { text, command: None }).collect();
    if !items.is_empty() {
        document.section(heading, Block::List(items));
    }
}

pub fn add_causes(body: &BodyResult, document: &mut Document) {
    add_list("Why attempts failed, as the rewriter sees it", body.causes.iter().map(|&cause| cause.into()), document);
}

/// The reasons for the edits that were tested, and what those do to the size of the text.
pub fn add_edits(body: &BodyResult, document: &mut Document) {
    let reasons =
        body.edits.iter().map(|edit| Tone::Dim.on(format!("{}: ", edit.file)) + text::excerpt(edit.reason, 400));
    add_list("The reason for each edit", reasons, document);
    let change = |Tokens { original, candidate }, when: &str| {
        let (candidate, write) = (candidate?, |count: f64| numbers::tokens(count as u64));
        let (before, after, delta) = (original as f64, candidate as f64, candidate as f64 - original as f64);
        Some(Text::from(format!(
            "about {} → {} tokens {when}, {}",
            write(before),
            write(after),
            numbers::change(delta, write)
        )))
    };
    let each_time = if body.is_of_rules { "in each request" } else { "in each use" };
    let mut facts = Vec::from_iter(change(body.tokens, each_time).map(|change| ("Size", change)));
    if body.reference_tokens.candidate != Some(body.reference_tokens.original) {
        facts.extend(change(body.reference_tokens, "if all are read").map(|change| ("References", change)));
    }
    if !facts.is_empty() {
        document.add(Block::Facts(facts));
    }
}

/// A row for each section that has passages which no task exercises.
pub fn add_untested(body: &BodyResult, depth: Depth, document: &mut Document) {
    let place = |passage: &Passage| (passage.file.clone(), passage.heading.clone());
    let mut sections = IndexMap::<_, Vec<_>>::new();
    for passage in &body.untested {
        sections.entry(place(passage)).or_default().push(passage);
    }
    let rows = sections.iter().map(|(section, untested)| {
        let all = body.passages.iter().filter(|passage| place(passage) == *section).count();
        let which = match depth {
            _ if untested.len() == all => "all of it".to_owned(),
            Depth::Summary if untested.len() > 2 => format!("{} of its {all} passages", untested.len()),
            _ => text::list(untested.iter().map(|passage| format!("\"{}\"", text::excerpt(&passage.text, 50)))),
        };
        let tokens = text::tokens(untested.iter().map(|passage| passage.text.chars().count()).sum());
        row![section.1.clone().unwrap_or_else(|| format!("The start of {}", section.0)), which, tokens.to_string()]
    });
    let columns = [("Section", Fit::Wraps), ("Untested", Fit::Wraps), ("Tokens", Fit::Number)];
    document.section("What no task exercises", Block::table(&columns, rows));
    if !sections.is_empty() {
        document.say(Tone::Dim.on(
            "A model decided this from the tasks' words. These passages stay as they are, since the tasks could not show \
             their loss. To have them shortened too, add tasks that need them.",
        ));
    }
}
