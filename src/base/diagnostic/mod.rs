//! Problems in a user's file, each tied to the text that causes it.

mod rule;

use std::collections::HashSet;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::{Error, Result, host, text};
pub use rule::Rule;

/// A file, kept so that a problem can quote it.
#[derive(Debug, Default)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn new(path: &Path, text: String) -> Arc<Self> {
        Arc::new(Self { path: path.to_owned(), text })
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        Ok(Self::new(path, text::read(path)?))
    }

    /// Reads a file that caliper found by itself. Messages name it as the user would type it.
    pub fn read_found(path: &Path) -> Result<Arc<Self>> {
        Self::read(host::shown(path).as_ref())
    }
}

/// A stretch of a file.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Place {
    pub fn new(source: &Arc<Source>, bytes: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(bytes.start);
        let end = source.text.ceil_char_boundary(bytes.end.max(start));
        Self { source: Arc::clone(source), bytes: start..end }
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.bytes.clone()]
    }

    /// The number of the line on which the place starts, from 1.
    pub fn line(&self) -> usize {
        self.source.text[..self.bytes.start].matches('\n').count() + 1
    }

    /// The column at which the place starts, in characters from 1.
    pub fn column(&self) -> usize {
        self.source.text[..self.bytes.start].chars().rev().take_while(|c| *c != '\n').count() + 1
    }

    /// The first occurrence of `part` inside the place, else the whole place.
    pub fn narrowed_to(&self, part: &str) -> Self {
        let Some(offset) = self.text().find(part) else { return self.clone() };
        let start = self.bytes.start + offset;
        Self::new(&self.source, start..start + part.len())
    }

    pub fn holding<T>(&self, value: T) -> Located<T> {
        Located { value, place: self.clone() }
    }
}

/// A value, and where it was written.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Located<T> {
    pub value: T,
    #[serde(skip)]
    pub place: Place,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// How serious a problem is. The most serious sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The rule of a warning or a note. An error has no rule, since it cannot be allowed.
    pub rule: Option<Rule>,
    pub message: String,
    pub place: Option<Place>,
    pub hint: Option<String>,
    /// The file that was being checked, for a problem whose place is not in a file.
    pub found_in: Option<PathBuf>,
}

impl Diagnostic {
    pub fn hint(&mut self, hint: impl Into<String>) {
        self.hint = Some(hint.into());
    }
}

/// Everything found wrong so far. Readers add to it and go on, so that one pass reports it all.
#[derive(Debug, Default)]
pub struct Problems(Vec<Diagnostic>);

impl Problems {
    fn add(&mut self, rule: Option<Rule>, place: Option<&Place>, message: impl Into<String>) -> &mut Diagnostic {
        let (message, place) = (message.into(), place.cloned());
        let severity = rule.map_or(Severity::Error, Rule::severity);
        self.0.push_mut(Diagnostic { severity, rule, message, place, hint: None, found_in: None })
    }

    pub fn error(&mut self, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.add(None, Some(place), message)
    }

    pub fn error_without_place(&mut self, message: impl Into<String>) -> &mut Diagnostic {
        self.add(None, None, message)
    }

    /// Records a warning or a note, whichever `rule` is.
    pub fn warn(&mut self, rule: Rule, place: &Place, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Some(rule), Some(place), message)
    }

    pub fn warn_without_place(&mut self, rule: Rule, message: impl Into<String>) -> &mut Diagnostic {
        self.add(Some(rule), None, message)
    }

    /// The value of `result`; its error is recorded, at `place` if there is one.
    pub fn absorb<T>(&mut self, place: Option<&Place>, result: Result<T>) -> Option<T> {
        let record = |error: Error| self.add(None, place, error.message).hint = error.hint;
        result.map_err(record).ok()
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.sorted().iter().filter(|problem| problem.severity == severity).count()
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Takes out the problems that break one of `rules`.
    pub fn take_out(&mut self, rules: &[Rule]) -> Self {
        Self(self.0.extract_if(.., |problem| problem.rule.is_some_and(|rule| rules.contains(&rule))).collect())
    }

    /// Leaves out the problems that are in a file for which `is_wanted` does not hold.
    pub fn keep_in(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.0.retain(|problem| problem.place.as_ref().is_none_or(|place| is_wanted(&place.source.path)));
    }

    pub fn set_found_in(&mut self, file: &Path) {
        for problem in &mut self.0 {
            problem.found_in = Some(file.to_owned());
        }
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|problem| problem.severity == Severity::Error)
    }

    /// The problems without duplicates, by severity and then by file and position.
    pub fn sorted(&self) -> Vec<&Diagnostic> {
        let mut seen = HashSet::new();
        let is_new = |problem: &&Diagnostic| {
            // Two specs may reach one skill by different paths.
            let place = problem.place.as_ref().map(|at| (host::real(&at.source.path), at.bytes.clone()));
            seen.insert((place, problem.message.clone()))
        };
        let mut sorted: Vec<_> = self.0.iter().filter(is_new).collect();
        sorted.sort_by_key(|problem| {
            let place = problem.place.as_ref().map(|at| (&at.source.path, at.bytes.start));
            (problem.severity, place)
        });
        sorted
    }

    /// The sorted problems in groups: one for each rule, and one for each message of an error.
    pub fn folded(&self) -> Vec<Vec<&Diagnostic>> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for problem in self.sorted() {
            groups.entry(problem.rule.ok_or(&problem.message)).or_default().push(problem);
        }
        groups.into_values().collect()
    }
}
