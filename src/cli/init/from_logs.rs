//! `init --from-logs` and `init --from-log`: the flags, and the specs that are written of the user's own conversations.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Args;
use crate::base::{Error, Result, host, text};
use crate::cli::new_spec::{self, NewSpec, is_stdout};
use crate::cli::runtime::{self, Signals};
use crate::cli::{Status, output};
use crate::engine::plan::calls::CallForecast;
use crate::input::skill::HISTORY_ENDING;
use crate::input::spec::starter;
use crate::report::progress::Progress;
use crate::report::view::{self, spending};
use crate::results::store;
use crate::workflow::draft;
use crate::workflow::from_logs::expectation::Correction;
use crate::workflow::from_logs::find;
use crate::workflow::from_logs::probes::Probes;
use crate::workflow::from_logs::regression::Regression;
use crate::workflow::tune::description::prompts::FEWEST_PROMPTS;

const PRIVACY: &str = "Secrets that caliper can recognise are redacted, but read this file before you share it.";

#[derive(clap::Args)]
#[command(next_help_heading = "Tasks from your agents' logs")]
pub struct Logs {
    /// Make trigger probes of your real prompts, with near misses
    #[arg(long, conflicts_with_all = ["work", "from_log", "model"])]
    pub from_logs: bool,
    /// Make a task of a conversation that went wrong. Without --turn, list its turns
    #[arg(long, value_name = "FILE|ID", conflicts_with = "from_git")]
    pub from_log: Option<String>,
    /// The turn whose answer went wrong
    #[arg(long, value_name = "N", requires = "from_log")]
    pub turn: Option<usize>,
}

/// What `--draft` has given.
#[derive(Default)]
struct Drafted {
    expect: Vec<String>,
    author: Option<String>,
    errors: Vec<Error>,
}

impl Args {
    pub(super) fn write_probes(&self) -> Result<Status> {
        if let Some(file) = self.rules_file() {
            return Err(Error::input("a rules file is always loaded, so no probe can test it").hint(format!(
                "make a task of one conversation, with `caliper init {} --from-log ID`",
                host::typed(&file)
            )));
        }
        let NewSpec { mut starter, path } = NewSpec::of_skill(&self.skill, |name| self.new_file(name))?;
        let name = starter.skill.name().to_string();
        if starter.skill.is_for_users_only() {
            return Err(Error::input(format!("`{name}` has disable-model-invocation, so no prompt can make it load"))
                .hint("remove that key, or make a task of one conversation with --from-log ID"));
        }
        let progress = Progress::default();
        let probes = Probes::gather(&starter.skill, &progress.events());
        drop(progress);
        let [invoked, loaded, for_neighbours, for_no_skill] = probes.counts();
        let read = text::count(probes.conversations, "conversation");
        if invoked + loaded == 0 {
            let why = if probes.was_used { "none for which it was used can stand alone" } else { "it was never used" };
            return Err(Error::input(format!("found no prompt for `{name}` in {read}: {why}"))
                .hint(format!("have a model draft some, with `caliper init {} --draft`", host::typed(&self.skill))));
        }
        probes.add_neighbours(&mut starter);
        let comment = format!(
            "These prompts come from your own logs. {PRIVACY} The labels want reading too, since each says what happened and \
             not what should have. A prompt for which no skill was used may be one that this skill missed. Fix each `activates` \
             that is wrong, and delete each prompt that makes no sense alone."
        );
        new_spec::create(&path, &starter.with_tasks(&comment, probes.tasks(&starter))?)?;
        let all = invoked + loaded + for_neighbours + for_no_skill;
        output::note(&format!(
            "Took {} from {read}: {invoked} for which you invoked it by name, {loaded} for which the model loaded it, \
             {for_neighbours} that went to another skill and {for_no_skill} that went to none.",
            text::count(all, "prompt")
        ));
        if !is_stdout(&path) {
            let (shown, word) = (path.display(), host::typed(&path));
            let can_tune = all >= FEWEST_PROMPTS && invoked + loaded >= 2 && for_neighbours + for_no_skill > 0;
            output::note(&if can_tune {
                format!("Wrote {shown}. Read its labels, then look for a better description:\n  caliper tune {word}")
            } else {
                format!(
                    "Wrote {shown}, with too few prompts for `tune`. Read its labels, then measure it:\n  caliper run {word}"
                )
            });
        }
        Ok(Status::Done)
    }

    pub(super) fn list_turns(&self, wanted: &str) -> Result<Status> {
        let skill = self.rules_file().is_none().then(|| new_spec::load(&self.skill)).transpose()?;
        let conversation = find(wanted, skill.as_ref().map(|(skill, _)| skill), &Progress::default().events())?;
        let mut command = format!("caliper init {} --from-log {}", host::typed(&self.skill), text::shell_word(wanted));
        command.extend(self.output.iter().map(|file| format!(" -o {}", host::typed(file))));
        output::table(&view::turns::document(&conversation, &command), None).map(|()| Status::Done)
    }

    pub(super) fn write_regression(&self, wanted: &str, number: usize) -> Result<Status> {
        let (path, mut spec, skill) = self.head(&format!("This task comes from your own log. {PRIVACY}"))?;
        let conversation = find(wanted, skill.as_ref(), &Progress::default().events())?;
        let regression = Regression::new(&conversation, number, skill.as_ref())?;
        let history = regression.history();
        let history_file = (!is_stdout(&path) && !history.is_empty()).then(|| history_beside(&path));
        for file in [&path].into_iter().chain(&history_file).filter(|file| !is_stdout(file)) {
            new_spec::check_new(file).and_then(|()| store::check_writable(file))?;
        }

        let mut drafted = Drafted::default();
        if self.draft {
            let correction = Correction::of(&regression)?;
            let status =
                runtime::block_on(async |signals| self.draft_expectation(correction, &mut drafted, signals).await)?;
            if self.paying.dry_run || (status != Status::Done && drafted.expect.is_empty()) {
                return Ok(status);
            }
        }
        spec.extend(
            regression.start.iter().map(|(tree, commit)| starter::commit_line(tree, commit, &host::folder_of(&path))),
        );
        spec.extend(drafted.author.iter().map(|author| starter::line("drafted_by", author)));
        let value = match &history_file {
            Some(file) => {
                let comment = format!("The earlier turns of one of your conversations. {PRIVACY}");
                new_spec::create(file, &starter::history(&comment, &history)?)?;
                Some(json!(format!("./{}", host::file_name(file))))
            }
            None => (!history.is_empty()).then(|| json!(history)),
        };
        spec += &starter::tasks(vec![regression.task(value, &drafted.expect)])?;
        new_spec::save(&path, &spec)?;
        if !is_stdout(&path) {
            let files =
                text::list_with_and([&path].into_iter().chain(&history_file).map(|file| file.display().to_string()));
            let todo = if drafted.expect.is_empty() { "Fill in `expect`" } else { "Read `expect`" };
            output::note(&format!(
                "Wrote {files}.{}\n{todo}, then see whether it goes wrong again:\n  caliper run {}",
                regression.about_workdir(),
                host::typed(&path)
            ));
        }
        Ok(runtime::status_of(&drafted.errors, Vec::new()))
    }

    async fn draft_expectation(
        &self,
        correction: Correction,
        drafted: &mut Drafted,
        signals: &Signals,
    ) -> Result<Status> {
        let (progress, is_rehearsal) = (Progress::default(), self.paying.rehearse);
        let services = &self.paying.services(false, progress.events(), signals).await?;
        let (agent, mut budget) = self.drafter(services, signals).await?;
        let estimate = correction.estimate(&agent, services).await;
        if self.paying.dry_run {
            let forecast = CallForecast::of_drafts(host::shown(&self.skill), 1, estimate, &agent, is_rehearsal);
            return output::table(&view::forecast::of_calls(&forecast), None).map(|()| Status::Done);
        }
        output::note(&view::forecast::of_drafts(1, estimate, is_rehearsal));
        let graded = correction.ask(&agent, services, &mut budget, self.time_limit()?).await;
        output::note(&spending::of_drafts(graded.spend, is_rehearsal));
        match graded.answer {
            Ok(expect) if expect.is_empty() => {
                output::warn("the model found no correction in what you said next", None)
            }
            Ok(expect) => {
                (drafted.expect, drafted.author) =
                    (expect, Some(draft::author(&agent, graded.model.as_deref(), services)));
            }
            Err(why) => drafted.errors.push(why.error("the model gave no expectation", "write `expect` yourself")),
        }
        Ok(Status::Done)
    }
}

/// The file for the history of the spec at `path`.
fn history_beside(path: &Path) -> PathBuf {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{}{HISTORY_ENDING}", stem.trim_end_matches(".eval")))
}
