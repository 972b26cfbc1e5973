//! The flags of `usage`, which reads the agents' own logs.

use std::path::PathBuf;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::Status;
use super::output::PlainFormat;
use crate::agent::backend::log::Query;
use crate::agent::backend::{self, Backend, Engine};
use crate::agent::logs::LogFile;
use crate::base::{Error, Result, host, text};
use crate::input::skill::SKILL_FILE;
use crate::report::progress::Progress;
use crate::report::{Depth, view};
use crate::workflow::usage::{self, Source};

#[derive(clap::Args)]
pub struct Args {
    /// Count only the conversations in this project's folder, or in this log file [default: all]
    #[arg(value_name = "PATH")]
    path: Option<PathBuf>,
    /// Count only what has happened since a date such as 2026-12-01, or in a period such as 7d, 2w or 3mo
    #[arg(long, value_name = "WHEN", value_parser = start_of)]
    since: Option<Timestamp>,
    #[arg(help = "Count only the conversations with this BACKEND[:MODEL]; repeatable, or a comma list")]
    #[arg(short, long, value_name = "ENGINE", value_delimiter = ',')]
    model: Vec<Engine>,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
    /// Show every skill and every finding
    #[arg(short, long)]
    verbose: bool,
}

fn start_of(written: &str) -> Result<Timestamp, String> {
    let written = written.trim();
    // `3m` would be three minutes, and whoever writes that here more likely means months.
    if written.strip_suffix('m').is_some_and(|number| number.parse::<u64>().is_ok()) {
        return Err(format!("write {written}o for months, or {written}in for minutes"));
    }
    let of_date = || written.parse::<Date>()?.to_zoned_datetime(TimeZone::UTC);
    let of_period = || Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(written.parse::<Span>()?.abs());
    let start = written.parse().or_else(|_| of_date().or_else(|_| of_period()).map(|start| start.timestamp()));
    start.map_err(|_| "write a date such as 2026-12-01, or a period such as 24h, 7d, 2w or 3mo".to_owned())
}

impl Args {
    fn source(&self, backend: &'static dyn Backend, files: impl FnOnce() -> Vec<LogFile>) -> Option<Source> {
        let named: Vec<_> = self.model.iter().filter(|engine| engine.name() == backend.facts().name).collect();
        // The logs have a model's name without its provider's.
        let models = named.iter().map(|engine| Some(engine.model.as_ref()?.rsplit('/').next()?.to_lowercase()));
        let models = models.collect::<Option<_>>().unwrap_or_default();
        (self.model.is_empty() || !named.is_empty()).then(|| Source { backend, files: files(), models })
    }

    /// What narrows the conversations, as the user would type it.
    fn filters(&self) -> Vec<String> {
        let since = self
            .since
            .map(|since| format!("--since {}", since.strftime("%FT%TZ").to_string().trim_end_matches("T00:00:00Z")));
        let engines = self.model.iter().map(|engine| format!("-m {engine}"));
        self.path.iter().map(|path| host::typed(path)).chain(since).chain(engines).collect()
    }

    pub fn execute(self) -> Result<Status> {
        if let Some(engine) = self.model.iter().find(|engine| engine.backend.facts().logs.is_none()) {
            let readable = text::list(backend::with_logs().map(|backend| backend.facts().name));
            return Err(Error::input(format!("caliper cannot read the logs of {}", engine.name()))
                .hint(format!("it reads those of {readable}")));
        }
        let (sources, project) = match &self.path {
            Some(file) if file.is_file() => {
                let file = LogFile::at(file)?;
                (Vec::from_iter(self.source(file.backend, || vec![file])), None)
            }
            folder => {
                let sources = backend::with_logs().filter_map(|it| self.source(it, || LogFile::all_of(it, self.since)));
                (sources.collect(), folder.as_deref().map(|it| host::tidy(&host::real(it))))
            }
        };
        let progress = Progress::default();
        let query = Query { since: self.since, project, ..Query::default() };
        let survey = usage::survey(sources, &query, &progress.events());
        drop(progress);
        // A project may have been deleted since its conversations.
        if let Some(folder) = query.project.filter(|_| survey.conversations == 0) {
            let (shown, hint) =
                (host::shown(&folder), "name the folder in which you start your agent, or leave it out");
            if !folder.exists() {
                return Err(Error::input(format!("{shown} does not exist")).hint(hint));
            } else if folder.join(SKILL_FILE).is_file() {
                return Err(Error::input(format!("{shown} is a skill, and not a project")).hint(hint));
            }
        }
        let depth = if self.verbose { Depth::Verbose } else { Depth::Summary };
        self.format.print(&survey, || view::usage::document(&survey, &self.filters(), depth)).map(|()| Status::Done)
    }
}
