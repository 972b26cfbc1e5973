//! Problems in a user's file, drawn with the line that causes them.

use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::document::Tone;
use super::terminal;
use crate::base::diagnostic::{Diagnostic, Problems, Rule, Severity};
use crate::base::{Error, host, text};
use crate::input::skill::SKILL_FILE;

const MOST_GROUPS: usize = 100;
const MOST_REPEATS: usize = 4;

/// Each problem in full.
pub fn unfolded(problems: &Problems) -> Vec<String> {
    problems.sorted().into_iter().map(|problem| draw(problem) + "\n").collect()
}

/// The first of each group of repeats in full, and a line each for the next few. Nothing milder than `mildest` is shown.
pub fn folded(problems: &Problems, mildest: Severity) -> Vec<String> {
    let mut groups = problems.folded();
    groups.retain(|group| group[0].severity <= mildest);
    let mut drawn = Vec::new();
    for group in groups.iter().take(MOST_GROUPS) {
        let (first, repeats) = (group[0], &group[1..]);
        let mut lines = vec![draw(first)];
        for repeat in repeats.iter().take(MOST_REPEATS) {
            lines.push(terminal::styled(&(Tone::Dim.on(" also: ") + in_a_line(repeat, first))));
        }
        if repeats.len() > MOST_REPEATS {
            let shown = host::shown(&folder_around(group));
            let command = format!("caliper validate {} --verbose", text::shell_word(&shown));
            let rest = format!(" … {} in all; `{command}` shows each", group.len());
            lines.push(terminal::paint(Tone::Dim, &rest));
        }
        drawn.push(lines.join("\n") + "\n");
    }
    if let Some(rest) = groups.get(MOST_GROUPS..).filter(|rest| !rest.is_empty()) {
        drawn.push(format!("… and {}", text::count(rest.iter().map(Vec::len).sum::<usize>(), "more problem")));
    }
    drawn
}

/// The nearest folder that holds the files of all `problems`. A skill's own folder counts as one file.
fn folder_around(problems: &[&Diagnostic]) -> PathBuf {
    let files = problems.iter().filter_map(|problem| problem.place.as_ref()).map(|place| &place.source.path);
    let folders = files.map(|file| {
        let folder = host::folder_of(file);
        folder.ancestors().find(|above| above.join(SKILL_FILE).is_file()).unwrap_or(&folder).to_owned()
    });
    let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    folders.reduce(shared).unwrap_or_else(|| ".".into())
}

/// Where `repeat` is, and its words unless they are those of `first`.
fn in_a_line(repeat: &Diagnostic, first: &Diagnostic) -> String {
    let message = text::squash(&repeat.message);
    let Some(place) = &repeat.place else { return message };
    let at = format!("{}:{}", host::shown(&place.source.path), place.line());
    if repeat.message == first.message { at } else { format!("{at}: {message}") }
}

fn draw(diagnostic: &Diagnostic) -> String {
    let Diagnostic { severity, rule, message, place, hint, .. } = diagnostic;
    let message = &rule.map_or_else(|| message.clone(), |rule| named(message, rule));
    let Some(place) = place else { return notice(*severity, message, hint.as_deref()) };
    let level = match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    // Only the place's first line is quoted, in three parts so that escaping does not move the mark.
    let source = &place.source.text;
    let start = source[..place.bytes.start].rfind('\n').map_or(0, |end| end + 1);
    let end = source[place.bytes.start..].find('\n').map_or(source.len(), |length| place.bytes.start + length);
    let marked = place.bytes.start..place.bytes.end.min(end);
    let [before, inside, after] =
        [start..marked.start, marked.clone(), marked.end..end].map(|part| text::printable(&source[part]));
    let snippet = Snippet::source(format!("{before}{inside}{after}"))
        .path(text::printable(&host::shown(&place.source.path)).into_owned())
        .line_start(place.line())
        .annotation(AnnotationKind::Primary.span(before.len()..before.len() + inside.len()));
    let group = Group::with_title(level.primary_title(text::printable(message))).element(snippet);
    let hint = hint.as_deref().map(|hint| Level::HELP.with_name("hint").message(text::printable(hint)));
    Renderer::styled().term_width(terminal::width()).render(&[group.elements(hint)])
}

/// The rule's name ends the first line, where a search for `warning:` shows it.
fn named(message: &str, rule: Rule) -> String {
    let (first, rest) = message.split_at(message.find('\n').unwrap_or(message.len()));
    format!("{first} [{rule}]{rest}")
}

pub fn error(error: &Error) -> String {
    notice(Severity::Error, &error.message, error.hint.as_deref())
}

/// A problem that has no line to point at. It is not wrapped, so that a search of a log finds it.
pub fn notice(severity: Severity, message: &str, hint: Option<&str>) -> String {
    let label = match severity {
        Severity::Error => Tone::Bad.on("error: "),
        Severity::Warning => Tone::Warn.on("warning: "),
        Severity::Note => Tone::Dim.on("note: "),
    };
    let hint = hint.map(|hint| Tone::Dim.on("\n hint: ") + hint).unwrap_or_default();
    terminal::styled(&(label + message + hint))
}
