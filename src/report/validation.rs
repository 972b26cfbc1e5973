//! What `validate` found: as lines for people, as JSON, and as annotations for GitHub Actions.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use crate::base::diagnostic::{Diagnostic, Problems, Severity};
use crate::base::host;
use crate::base::text::{self, Escape};

#[derive(Default)]
pub struct Validation {
    pub files: Vec<CheckedFile>,
    pub problems: Problems,
    /// The problems that `--allow` has silenced.
    pub allowed: Problems,
    /// How many different skills could be read.
    pub skills: usize,
}

#[derive(Serialize)]
pub struct CheckedFile {
    pub path: String,
    pub valid: bool,
    pub errors: usize,
    pub warnings: usize,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Default, Serialize)]
pub struct Contents {
    /// The number of tasks. `None` for a skill, and for a spec that cannot be read.
    pub tasks: Option<usize>,
    /// What the file holds, in a few words.
    #[serde(skip)]
    pub summary: String,
    /// What cannot be checked offline.
    pub unchecked: Vec<String>,
}

#[derive(Serialize)]
struct Totals {
    specs: usize,
    tasks: usize,
    skills: usize,
    errors: usize,
    warnings: usize,
    notes: usize,
    allowed: usize,
}

#[derive(Serialize)]
struct Finding<'a> {
    severity: Severity,
    rule: Option<String>,
    message: &'a str,
    hint: Option<&'a str>,
    file: Option<String>,
    line: Option<usize>,
    column: Option<usize>,
}

/// "1 error", "2 warnings", without those of which there are none.
fn counts(counts: &[(usize, &str)]) -> Vec<String> {
    counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| text::count(*count, noun)).collect()
}

/// One spelling for a file, however it was reached: from the current folder, if it is in there.
fn spelled(path: &Path) -> String {
    host::shown(&host::tidy(&host::absolute(path)))
}

impl CheckedFile {
    fn line(&self) -> String {
        let counts = counts(&[(self.errors, "error"), (self.warnings, "warning")]).join(" and ");
        let verdict = match self.warnings {
            _ if !self.valid => format!("failed, with {counts}"),
            0 => format!("valid: {}", self.contents.summary),
            _ => format!("valid, with {counts}: {}", self.contents.summary),
        };
        let unchecked: String = self.contents.unchecked.iter().map(|what| format!("  {what}\n")).collect();
        format!("{}: {verdict}\n{unchecked}", self.path)
    }
}

impl<'a> Finding<'a> {
    fn of(problem: &'a Diagnostic) -> Self {
        // The spec that stands for an eval file has lines, but is no file.
        let place = problem.place.as_ref().filter(|place| place.source.path.is_file());
        Self {
            severity: problem.severity,
            rule: problem.rule.map(|rule| rule.to_string()),
            message: &problem.message,
            hint: problem.hint.as_deref(),
            file: place.map(|place| &place.source.path).or(problem.found_in.as_ref()).map(|path| spelled(path)),
            line: place.map(|place| place.line()),
            column: place.map(|place| place.column()),
        }
    }

    fn annotation(&self) -> String {
        let command = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "notice",
        };
        let title = self.rule.as_ref().map_or_else(|| "caliper".to_owned(), |rule| format!("caliper {rule}"));
        let mut properties = Vec::new();
        properties.extend(self.file.as_ref().map(|file| format!("file={}", escaped_property(file))));
        properties.extend(self.line.map(|line| format!("line={line}")));
        properties.extend(self.column.map(|column| format!("col={column}")));
        properties.push(format!("title={title}"));
        let hint = self.hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
        format!("::{command} {}::{}\n", properties.join(","), escaped(&format!("{}{hint}", self.message)))
    }
}

/// `words` as the message of a workflow command, which they can neither end nor add another to.
fn escaped(words: &str) -> String {
    text::without_log_commands(&text::printable(words), Escape::Backslash).replace('%', "%25").replace('\n', "%0A")
}

fn escaped_property(words: &str) -> String {
    escaped(words).replace(':', "%3A").replace(',', "%2C")
}

impl Validation {
    pub fn is_valid(&self) -> bool {
        self.files.iter().all(|file| file.valid)
    }

    fn totals(&self) -> Totals {
        let tasks = || self.files.iter().filter_map(|file| file.contents.tasks);
        Totals {
            specs: tasks().count(),
            tasks: tasks().sum(),
            skills: self.skills,
            errors: self.problems.count(Severity::Error),
            warnings: self.problems.count(Severity::Warning),
            notes: self.problems.count(Severity::Note),
            allowed: self.allowed.sorted().len(),
        }
    }

    fn total_line(&self) -> String {
        let Totals { specs, tasks, skills, errors, warnings, notes, allowed } = self.totals();
        let mut found = counts(&[(errors, "error"), (warnings, "warning"), (notes, "note")]);
        if found.is_empty() {
            found.push("no problems".to_owned());
        }
        if allowed > 0 {
            found.push(format!("{allowed} allowed"));
        }
        let verdict = if self.is_valid() { "Valid" } else { "Failed" };
        let read = text::list(counts(&[(specs, "spec"), (tasks, "task"), (skills, "skill")]));
        let read = if read.is_empty() { read } else { format!(" Read: {read}.") };
        format!("{verdict}: {}.{read}\n", found.join(", "))
    }

    /// A line for each file, and the total if there are several.
    pub fn every_file(&self) -> String {
        let lines: String = self.files.iter().map(CheckedFile::line).collect();
        if self.files.len() == 1 { lines } else { lines + &self.total_line() }
    }

    /// Like [`Self::every_file`], but of several files it lists only those that have an error or could not be checked
    /// in full.
    pub fn in_brief(&self) -> String {
        if self.files.len() == 1 {
            return self.every_file();
        }
        let listed = self.files.iter().filter(|file| file.errors > 0 || !file.contents.unchecked.is_empty());
        listed.map(CheckedFile::line).collect::<String>() + &self.total_line()
    }

    pub fn data(&self) -> impl Serialize {
        let problems: Vec<_> = self.problems.sorted().into_iter().map(Finding::of).collect();
        json!({ "valid": self.is_valid(), "totals": self.totals(), "files": self.files, "problems": problems })
    }

    /// A workflow command for each problem, with all of the user's text escaped.
    pub fn annotations(&self) -> String {
        self.problems.sorted().into_iter().map(|problem| Finding::of(problem).annotation()).collect()
    }
}
