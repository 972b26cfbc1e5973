//! Data goes to stdout or a file, in the format asked for; everything else goes to stderr.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::Serialize;

use crate::diagnostic::{Problems, Severity};
use crate::error::{Blamed, Error, Result};
use crate::report::{Depth, Document, diagnostics, html, junit, markdown, progress, terminal, view};
use crate::store::scores::Totals;
use crate::store::{self, Run};
use crate::{host, text};

const MOST_PROBLEMS: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
    Junit,
}

/// For what is never shared as a page.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum PlainFormat {
    #[default]
    Table,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Style {
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    pub format: Format,
    /// Show more: transcripts, full evidence and diffs
    #[arg(short, long)]
    pub verbose: bool,
}

impl Style {
    pub fn depth(&self) -> Depth {
        match (self.format, self.verbose) {
            (Format::Html, _) => Depth::Everything,
            (_, true) => Depth::Verbose,
            (_, false) => Depth::Summary,
        }
    }

    /// Prints `data` as JSON, or else its document.
    pub fn print(
        &self,
        data: &impl Serialize,
        document: impl FnOnce(Depth) -> Document,
        to: Option<&Path>,
    ) -> Result<()> {
        let page = match self.format {
            Format::Json => return json(data, to),
            Format::Junit => return Err(Error::environment("--format junit is only for the report of a run")),
            Format::Table => return table(&document(self.depth()), to),
            Format::Markdown => markdown::render(&document(self.depth()), None),
            Format::Html => html::render(&document(self.depth()))?,
        };
        write(to, |out| out.write_all(page.as_bytes()))
    }

    /// Prints the report of `run`, to which `extend` may add.
    pub fn print_run(&self, run: &Run, extend: impl FnOnce(&mut Document), to: Option<&Path>) -> Result<()> {
        #[derive(Serialize)]
        struct Report<'a> {
            #[serde(flatten)]
            run: &'a Run,
            usage_totals: Totals,
        }
        if self.format == Format::Junit {
            let xml = junit::render(run)?;
            return write(to, |out| out.write_all(xml.as_bytes()));
        }
        let document = |depth| {
            let mut document = view::report(run, depth);
            extend(&mut document);
            document
        };
        self.print(&Report { run, usage_totals: Totals::of(run) }, document, to)
    }
}

impl PlainFormat {
    pub fn print(self, data: &impl Serialize, document: impl FnOnce() -> Document) -> Result<()> {
        if self == Self::Json { json(data, None) } else { table(&document(), None) }
    }
}

/// Refuses, before any work, an `--output` that cannot be written or would replace one of `inputs`.
pub fn check_target<'a>(target: Option<&Path>, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Some(target) = target else { return Ok(()) };
    if target.is_file() && inputs.into_iter().any(|input| host::real(input) == host::real(target)) {
        return Err(Error::input(format!("--output would replace {}, which this command reads", target.display())));
    }
    store::check_writable(target)
}

/// Writes to the file `to`, else to stdout. A reader that has had enough is no error.
pub fn write(to: Option<&Path>, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if let Some(path) = to {
        return store::write_atomically(path, contents).cannot(format_args!("write {}", path.display()));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    match contents(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.cannot("write to stdout"),
    }
}

pub fn json(data: &impl Serialize, to: Option<&Path>) -> Result<()> {
    write(to, |out| store::write_json(out, data))
}

/// Writes `document` for a terminal, without the styles where they are not wanted.
fn table(document: &Document, to: Option<&Path>) -> Result<()> {
    let page = terminal::render(document, terminal::width());
    let is_plain = to.is_some() || anstream::AutoStream::choice(&io::stdout()) == anstream::ColorChoice::Never;
    write(
        to,
        |out| if is_plain { write!(out, "{}", anstream::adapter::strip_str(&page)) } else { write!(out, "{page}") },
    )
}

/// A remark on stderr.
pub fn note(message: &str) {
    progress::tell(&text::printable(message));
}

pub fn warn(message: &str, hint: Option<&str>) {
    progress::tell(&diagnostics::notice(Severity::Warning, message, hint));
}

pub fn show(problems: &Problems) {
    let sorted = problems.sorted();
    sorted.iter().take(MOST_PROBLEMS).for_each(|problem| progress::tell(&diagnostics::problem(problem)));
    if let Some(more @ 1..) = sorted.len().checked_sub(MOST_PROBLEMS) {
        note(&format!("… and {}", text::count(more, "more problem")));
    }
}

/// Shows `problems`, and gives what was read from `path` if none of them is an error.
pub fn accepted<T>(read: Option<T>, problems: &Problems, path: &Path) -> Result<T> {
    show(problems);
    read.filter(|_| !problems.has_errors()).ok_or_else(|| {
        Error::input(format!("{} has {}", path.display(), text::count(problems.count(Severity::Error), "error")))
    })
}
