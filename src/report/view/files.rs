//! The files that attempts made.

use std::collections::BTreeMap;

use crate::base::{host, text};
use crate::report::document::{Depth, Document, Fit, Passage, Table, Tone, row};
use crate::report::numbers;
use crate::results::record::{ChangedFile, KeptFiles, Run};

const DIFF_BYTES: usize = 4_000;

/// What happened to `file`, and why it is not at hand if it is not.
pub fn describe(file: &ChangedFile, kept: &KeptFiles) -> String {
    let why_missing = file.hash.as_ref().and_then(|hash| kept.why_missing(hash));
    let mut facts = vec![if file.rendered { "made by `render`" } else { file.verb() }.to_owned()];
    facts.extend(file.bytes.map(numbers::bytes));
    facts.extend(file.not_kept.as_ref().map(|why| format!("not kept: {why}")).or(why_missing.map(str::to_owned)));
    facts.extend(file.remark().filter(|_| file.not_kept.is_none()).map(str::to_owned));
    facts.join(", ")
}

/// A passage for each file of an attempt, with the path at which it is kept, and then the diffs.
pub fn passages(files: &[ChangedFile], kept: &KeptFiles) -> Vec<Passage> {
    let passage = |file: &ChangedFile| {
        let place = file.hash.as_ref().and_then(|hash| kept.path(hash)).map(|path| format!("\n{}", host::shown(&path)));
        Passage::new("file", format!("{} ({}){}", file.path, describe(file, kept), place.unwrap_or_default()))
    };
    files.iter().map(passage).chain(diffs(files)).collect()
}

/// A passage for each text file that the agent changed.
pub fn diffs(files: &[ChangedFile]) -> impl Iterator<Item = Passage> {
    let passage = |file: &ChangedFile| {
        let diff = text::abridge(file.diff.as_ref()?.trim_end(), DIFF_BYTES);
        Some(Passage::new("diff", format!("{}\n{diff}", file.path)))
    };
    files.iter().filter_map(passage)
}

/// A table of the files that each task's attempts left, if there are any.
pub fn add_table(run: &Run, heading: &str, depth: Depth, document: &mut Document) {
    let mut rows = Vec::new();
    for task in &run.tasks {
        let mut by_path: BTreeMap<String, Vec<ChangedFile>> = BTreeMap::new();
        for detail in task.attempts.iter().filter_map(|attempt| attempt.body.get().ok()) {
            // `render` may have rewritten a file that the agent made.
            let latest: BTreeMap<_, _> = detail.changed_files.iter().map(|file| (&file.path, file)).collect();
            for file in latest.into_values().filter(|file| !file.is_deleted()) {
                by_path.entry(file.path.clone()).or_default().push(ChangedFile {
                    content: None,
                    diff: None,
                    ..file.clone()
                });
            }
        }
        for (index, (path, copies)) in by_path.iter().enumerate() {
            let unread = |file: &ChangedFile| file.remark().filter(|_| !file.is_image()).map(str::to_owned);
            let trouble = |file: &ChangedFile| {
                file.not_kept.as_ref().map(|why| format!("not kept: {why}")).or_else(|| unread(file))
            };
            rows.push(row![
                if index == 0 { task.title() } else { String::new() },
                text::excerpt(path, 80),
                format!("{}/{}", copies.len(), task.attempts.len()),
                copies.iter().filter_map(|file| file.bytes).max().map(numbers::bytes).unwrap_or_default(),
                Tone::Dim.on(text::excerpt(&copies.iter().find_map(trouble).unwrap_or_default(), 100))
            ]);
        }
    }
    let columns = [
        ("Task", Fit::Wraps),
        ("File", Fit::Wraps),
        ("Attempts", Fit::Number),
        ("Size", Fit::Number),
        ("", Fit::Wraps),
    ];
    super::add_table(heading, Table::new(&columns, rows).without_empty_columns(), depth, document);
}
