//! Data goes to stdout or a file, in the format asked for; everything else goes to stderr.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use indexmap::IndexMap;
use serde::Serialize;

use super::target;
use crate::base::diagnostic::{Problems, Severity};
use crate::base::limits::RESULTS_FILE_BYTES;
use crate::base::text::{self, Escape};
use crate::base::{Blamed, Error, Result};
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::collection::Collection;
use crate::engine::plan::forecast::{Forecast, Forecasts};
use crate::report::view::Request;
use crate::report::view::gallery::Gallery;
use crate::report::{Depth, Document, diagnostics, html, junit, markdown, progress, terminal, view};
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::scores::Totals;
use crate::results::record::Run;
use crate::results::store::experiment::SavedExperiment;
use crate::results::store::{self, Portable};
use crate::sys::generated::{Generated, MARK};

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
    Junit,
    /// Only `report` offers the rest, so that no command pays for a run and then cannot print it.
    #[value(skip)]
    Atif,
    #[value(skip)]
    Badge,
    #[value(skip)]
    Card,
}

/// The formats of a result that is never shared as a page.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum PlainFormat {
    #[default]
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Style {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    pub format: Format,
    /// Show more: transcripts, full evidence and diffs
    #[arg(short, long, help_heading = "Output")]
    pub verbose: bool,
}

impl Style {
    pub fn depth(&self) -> Depth {
        match (self.format, self.verbose) {
            (Format::Html, _) => Depth::Page,
            (_, true) => Depth::Verbose,
            (_, false) => Depth::Summary,
        }
    }

    /// What [`Self::print_run`] and [`Self::print_experiment`] write.
    pub fn output(&self) -> Generated {
        if self.format == Format::Json { Generated::Results } else { Generated::Report }
    }

    /// Prints `data` as JSON, or else its document.
    pub fn print(
        &self,
        data: &impl Serialize,
        document: impl FnOnce(Depth) -> Document,
        to: Option<&Path>,
    ) -> Result<()> {
        self.print_with_tasks(data, document, Gallery::default, to)
    }

    /// The same, where a page also shows the tasks of a `gallery`.
    pub fn print_with_tasks<'a>(
        &self,
        data: &impl Serialize,
        document: impl FnOnce(Depth) -> Document,
        gallery: impl FnOnce() -> Gallery<'a>,
        to: Option<&Path>,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Answered<T> {
            #[serde(skip_serializing_if = "Option::is_none")]
            answer: Option<String>,
            #[serde(skip_serializing_if = "IndexMap::is_empty")]
            failures_by_cause: IndexMap<String, usize>,
            #[serde(flatten)]
            data: T,
        }
        match self.format {
            Format::Json => {
                let Document { answer, failures_by_cause, .. } = document(Depth::Summary);
                json(&Answered { answer: answer.map(|answer| answer.text), failures_by_cause, data }, to)
            }
            Format::Junit => Err(Error::environment("--format junit is only for the report of a run or an experiment")),
            Format::Atif | Format::Badge | Format::Card => Err(Error::environment("that format is only for `report`")),
            Format::Table => table(&document(self.depth()), to),
            Format::Markdown => page(&markdown::render(&document(self.depth()), &[]), Escape::Backslash, to),
            Format::Html => page(&html::render(&document(self.depth()), &gallery())?, Escape::Reference, to),
        }
    }

    /// Prints the report of `run`, to which `extend` may add.
    pub fn print_run(
        &self,
        run: &Run,
        source: Source,
        extend: impl FnOnce(&mut Document),
        to: Option<&Path>,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Report<'a> {
            #[serde(flatten)]
            run: Portable<'a>,
            usage_totals: Totals,
        }
        if self.format == Format::Junit {
            let answer = view::report(run, &source.at(Depth::Summary)).answer;
            return page(&junit::render(run, answer)?, Escape::Reference, to);
        }
        let document = |depth| {
            let mut document = view::report(run, &source.at(depth));
            extend(&mut document);
            document
        };
        // A shard is always on its way to another machine.
        let travels = self.format == Format::Json && (to.is_some() || run.meta.scope.shard.is_some());
        let data = if travels { Portable::with_files(run) } else { Portable::without_files(run) };
        self.print_with_tasks(
            &Report { run: data, usage_totals: Totals::of(run) },
            document,
            || Gallery::of_run(run),
            to,
        )
    }

    /// Prints what `--dry-run` has found for each run.
    pub fn print_forecasts(&self, forecasts: Vec<Forecast>, executes: &CodeList) -> Result<()> {
        if let [only] = &forecasts[..] {
            return self.print_dry_run(only, view::forecast::document, executes);
        }
        self.print_dry_run(&Forecasts::of(forecasts), view::forecast::of_experiment, executes)
    }

    /// Prints any `forecast`, and after it the code that the command would execute.
    pub fn print_dry_run<T: Serialize>(
        &self,
        forecast: &T,
        document: impl FnOnce(&T) -> Document,
        executes: &CodeList,
    ) -> Result<()> {
        #[derive(Serialize)]
        struct DryRun<'a, T> {
            #[serde(flatten)]
            forecast: &'a T,
            executes: &'a CodeList,
        }
        let document = |depth| view::code_list::after(document(forecast), executes, depth);
        self.print(&DryRun { forecast, executes }, document, None)
    }

    /// Prints the report of an experiment. `paths` are those of its runs.
    pub fn print_experiment(
        &self,
        results: &ExperimentResults,
        paths: &[PathBuf],
        source: Source,
        to: Option<&Path>,
    ) -> Result<()> {
        let document = |depth| view::report_of_experiment(results, &source.at(depth));
        if self.format == Format::Junit {
            return page(&junit::render_experiment(results, document(Depth::Summary).answer)?, Escape::Reference, to);
        }
        let travels = self.format == Format::Json && to.is_some();
        let data =
            if travels { SavedExperiment::portable(results, paths) } else { SavedExperiment::new(results, paths) };
        self.print_with_tasks(&data, document, || Gallery::of_experiment(results), to)
    }
}

/// Where the results in a report come from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: Option<&'a Path>,
    /// Whether they are only the tasks that went wrong.
    pub only_failures: bool,
}

impl<'a> Source<'a> {
    pub fn file(file: &'a Path) -> Self {
        Self { file: Some(file), only_failures: false }
    }

    fn at(self, depth: Depth) -> Request<'a> {
        Request { depth, only_failures: self.only_failures, file: self.file }
    }
}

impl PlainFormat {
    pub fn print(self, data: &impl Serialize, document: impl FnOnce() -> Document) -> Result<()> {
        if self == Self::Json { json(data, None) } else { table(&document(), None) }
    }
}

/// Writes exactly these bytes to the file `to`, else to stdout. A reader that has had enough is no
/// error. What people read goes through [`page`] instead.
pub fn write(to: Option<&Path>, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if let Some(path) = to {
        let written = if target::is_stream(path) {
            File::options().append(true).open(path).and_then(|stream| store::write_buffered(stream, contents))
        } else {
            store::write_atomically(path, contents)
        };
        return written.cannot(format_args!("write {}", path.display()));
    }
    match store::write_buffered(io::stdout().lock(), contents) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to stdout"),
    }
}

/// Writes text that is safe in a CI log. A file is treated alike, since it may be `/dev/stdout`.
pub fn page(contents: &str, escape: Escape, to: Option<&Path>) -> Result<()> {
    write(to, |out| out.write_all(text::without_log_commands(contents, escape).as_bytes()))
}

pub fn json(data: &impl Serialize, to: Option<&Path>) -> Result<()> {
    write(to, |out| write_json(out, data))
}

/// Writes JSON that is safe in a CI log.
pub fn write_json(out: &mut dyn Write, data: &impl Serialize) -> io::Result<()> {
    store::write_json(&mut LogSafeJson { out, hashes: 0 }, data)
}

/// Prints `data` as one line.
pub fn json_line(data: &impl Serialize) -> Result<()> {
    write(None, |out| {
        serde_json::to_writer(LogSafeJson { out, hashes: 0 }, data)?;
        writeln!(out)
    })
}

/// Saves a copy of `run` that can be opened anywhere.
pub fn copy_of(run: &Run, to: &Path) -> Result<()> {
    json(&Portable::with_files(run), Some(to))
}

/// The same for an experiment. `paths` are those of its runs.
pub fn copy_of_experiment(results: &ExperimentResults, paths: &[PathBuf], to: &Path) -> Result<()> {
    json(&SavedExperiment::portable(results, paths), Some(to))?;
    if to.metadata().is_ok_and(|file| file.len() > RESULTS_FILE_BYTES) {
        let message = format!("{} is over the limit of 2 GiB that caliper reads", to.display());
        warn(&message, Some("the experiment in the store still opens; to share it, run fewer specs at a time"));
    }
    Ok(())
}

/// Does for JSON, which may be too large to hold, what [`text::without_log_commands`] does for a
/// page. No line of JSON starts with `::`, and `##[` can only be in a string, where an escape keeps its value.
struct LogSafeJson<'a> {
    out: &'a mut dyn Write,
    /// How many `#` the output so far ends with.
    hashes: usize,
}

impl Write for LogSafeJson<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut written = 0;
        for (index, byte) in bytes.iter().enumerate() {
            if *byte == b'[' && self.hashes >= 2 {
                self.out.write_all(&bytes[written..index])?;
                self.out.write_all(br"\u005b")?;
                written = index + 1;
            }
            self.hashes = if *byte == b'#' { self.hashes + 1 } else { 0 };
        }
        self.out.write_all(&bytes[written..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Writes `document` for a terminal, without the styles where they are not wanted.
pub fn table(document: &Document, to: Option<&Path>) -> Result<()> {
    let styled = terminal::render(document, terminal::width());
    let shown = match to {
        None => terminal::suited_to(&io::stdout(), &styled),
        Some(path) if target::is_stream(path) => terminal::unstyled(&styled),
        Some(_) => format!("{MARK}\n{}", terminal::unstyled(&styled)),
    };
    page(&shown, Escape::Backslash, to)
}

/// Shows `document` on stderr, where it is part of a dialogue and not the command's result.
pub fn tell_document(document: &Document) {
    progress::tell(&terminal::render(document, terminal::width()));
}

/// A remark on stderr.
pub fn note(message: &str) {
    progress::tell(&text::printable(message));
}

pub fn warn(message: &str, hint: Option<&str>) {
    progress::tell(&diagnostics::notice(Severity::Warning, message, hint));
}

/// Shows the errors and the warnings. Notes are for `validate`.
pub fn show(problems: &Problems) {
    for problem in diagnostics::folded(problems, Severity::Warning) {
        progress::tell(&problem);
    }
}

/// Makes the last checks on `collection`, shows its problems, and refuses it if one of them is an error.
pub fn accept(collection: &mut Collection) -> Result<()> {
    let checked = collection.finish();
    show(&collection.problems);
    checked
}

/// Shows `problems`, and gives what was read from `path` if none of them is an error.
pub fn accepted<T>(read: Option<T>, problems: &Problems, path: &Path) -> Result<T> {
    show(problems);
    read.filter(|_| !problems.has_errors()).ok_or_else(|| {
        Error::input(format!("{} has {}", path.display(), text::count(problems.count(Severity::Error), "error")))
    })
}
