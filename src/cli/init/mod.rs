//! The flags of `init`, and the spec that it writes for a skill, a plugin or a rules file.

mod from_git;
mod from_logs;
mod requests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::new_spec::{self, NewSpec, Untested, is_stdout};
use super::runtime::{self, Signals};
use super::{Status, flags, output};
use crate::agent::backend::Engine;
use crate::agent::{Agent, Services, inventory};
use crate::base::diagnostic::Problems;
use crate::base::{Error, Result, host, text};
use crate::engine::plan::calls::CallForecast;
use crate::engine::plan::{DEFAULT_TIMEOUT_SECONDS, loader, search};
use crate::engine::schedule::Budget;
use crate::input::plugin::{Plugin, manifest};
use crate::input::rules::{self, Rules};
use crate::input::skill::{SKILL_FILE, Skill, UNDECLARED};
use crate::input::spec::import;
use crate::input::spec::starter::{self, TaskGroup};
use crate::report::progress::Progress;
use crate::report::view::{self, spending};
use crate::results::store;
use crate::workflow::draft::Drafter;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_args(require_draft), mut_args(flags::hide_if_advanced))]
#[command(group = clap::ArgGroup::new("work").args(["draft", "from_git"]).multiple(true))]
pub struct Args {
    /// A SKILL.md or its folder, a rules file such as AGENTS.md, or the folder of a plugin or a marketplace; with --draft, also a folder of skills
    #[arg(value_name = "PATH", default_value = ".")]
    skill: PathBuf,
    /// Where to write the spec, or - for stdout [default: NAME.eval.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Have a model write the tasks, in one paid call for each skill; with --from-git, the prompts; with --from-log, the expectation
    #[arg(long)]
    draft: bool,
    #[arg(help = "Who writes the draft: BACKEND[:MODEL], or a Claude Code model")]
    #[arg(short, long, value_name = "ENGINE", default_value = "claude-code", requires = "draft")]
    model: Engine,
    /// Seconds for one draft, or for one run of the tests
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT_SECONDS.into(), requires = "work")]
    timeout: i64,
    #[command(flatten)]
    history: from_git::History,
    #[command(flatten)]
    logs: from_logs::Logs,
    #[command(flatten)]
    paying: flags::Paying,
}

/// These flags are shared with other commands, and mean nothing here by themselves.
fn require_draft(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "rehearse" | "max_cost" | "max_tokens" => flag.requires("draft"),
        "dry_run" => flag.requires("work"),
        _ => flag,
    }
}

impl Args {
    pub fn execute(mut self) -> Result<Status> {
        self.paying.ceiling()?;
        if !self.skill.exists() && (self.logs.from_logs || self.logs.from_log.is_some()) {
            self.skill = inventory::folder_of(&self.skill.to_string_lossy()).unwrap_or(self.skill);
        }
        if self.history.from_git {
            return runtime::block_on(async |signals| self.write_from_git(signals).await);
        } else if self.logs.from_logs {
            return self.write_probes();
        } else if let Some(wanted) = &self.logs.from_log {
            return self.logs.turn.map_or_else(|| self.list_turns(wanted), |turn| self.write_regression(wanted, turn));
        } else if let Some(file) = self.rules_file() {
            return self.for_rules(&file);
        } else if self.draft {
            return runtime::block_on(async |signals| self.write_drafts(signals).await);
        }
        let folder = manifest::folder_meant(&self.skill);
        if manifest::is_declared(folder) {
            return self.for_plugins(folder);
        }
        let NewSpec { starter, path } = NewSpec::of_skill(&self.skill, |name| self.new_file(name))?;
        let spec = match tasks_of_eval_files(&starter.skill, &starter.folder) {
            groups if groups.is_empty() => starter.template(),
            groups => {
                starter.with_tasks("Give a task `activates` to test which skills load for its prompt.", groups)?
            }
        };
        create_spec(&path, &spec)
    }

    fn new_file(&self, name: &str) -> Result<PathBuf> {
        let usual = if self.paying.drafts_filler()? { "-".to_owned() } else { format!("{name}.eval.yaml") };
        Ok(self.output.clone().unwrap_or(usual.into()))
    }

    /// The rules file that is named, or that of a named folder which holds no skill or plugin.
    fn rules_file(&self) -> Option<PathBuf> {
        if rules::has_rules_name(&self.skill) {
            return Some(self.skill.clone());
        }
        let has_no_skill = || {
            let found = search::search(&self.skill);
            found.skills.is_empty() && found.plugins.is_empty()
        };
        rules::main_file_in(&self.skill).filter(|_| has_no_skill())
    }

    /// Reads the rules file at `path`, and gives the place of its spec.
    fn new_file_for_rules(&self, path: &Path) -> Result<PathBuf> {
        Rules::read(path)?;
        let spec = self.new_file(path.file_stem().unwrap_or_default().to_string_lossy().trim_start_matches('.'))?;
        new_spec::check_new(&spec).map(|()| spec)
    }

    /// The agent that is to draft, with its budget.
    async fn drafter(&self, services: &Services, signals: &Signals) -> Result<(Agent, Budget)> {
        let horizon = (!self.paying.dry_run).then_some(self.time_limit()?);
        let agent = signals.unless_stopped(services.find_team(&self.model, &[], None, horizon)).await?.agent;
        let budget = services.budget(self.paying.ceiling()?, [&agent].into_iter())?;
        Ok((agent, budget))
    }

    fn time_limit(&self) -> Result<Duration> {
        flags::seconds("--timeout", self.timeout)
    }

    /// The place of the spec for the one rules file or skill that is named, and its start under `comment`.
    fn head(&self, comment: &str) -> Result<(PathBuf, String, Option<Skill>)> {
        if let Some(file) = self.rules_file() {
            let path = self.new_file_for_rules(&file)?;
            let head = starter::rules_head(comment, &file, &host::folder_of(&path));
            return Ok((path, head, None));
        }
        let NewSpec { starter, path } = NewSpec::of_skill(&self.skill, |name| self.new_file(name))?;
        Ok((path, starter.head(comment), Some(starter.skill)))
    }

    fn for_rules(&self, rules: &Path) -> Result<Status> {
        let file = text::shell_word(&rules.to_string_lossy()).into_owned();
        let command = format!("caliper init {file} --from-git --test COMMAND");
        if self.draft {
            return Err(Error::input(
                "the tasks of a rules file come from its repository, so --draft needs --from-git",
            )
            .hint(format!("run `{command} --draft`")));
        }
        let path = self.new_file_for_rules(rules)?;
        let status = create_spec(&path, &starter::of_rules(rules, &host::folder_of(&path)))?;
        output::note(&format!("Or have tasks made from your commits:\n  {command} --output FILE"));
        Ok(status)
    }

    fn for_plugins(&self, folder: &Path) -> Result<Status> {
        let mut problems = Problems::default();
        let manifests = loader::manifests(folder, None, None, &mut problems).unwrap_or_default();
        let load = |manifest| Plugin::load(manifest, &UNDECLARED, &mut problems);
        let plugins: Vec<_> = manifests.iter().filter_map(load).collect();
        let plugins = output::accepted(Some(plugins), &problems, folder)?;
        let mut skills: Vec<_> = plugins.iter().flat_map(|plugin| plugin.skills.clone()).collect();
        loader::tell_apart(&mut skills);
        let path = match &plugins[..] {
            [] => return Err(Error::input(format!("{} holds none of its plugins", folder.display()))),
            [only] => self.new_file(&only.name)?,
            _ => self.new_file(&host::real(folder).file_name().unwrap_or_default().to_string_lossy())?,
        };
        if let Some(cases) = search::search(folder).specs.iter().find(|path| path.is_dir()) {
            let cases = text::shell_word(&cases.to_string_lossy()).into_owned();
            output::note(&format!(
                "The cases in {cases} run as they are, and `caliper import {cases}` writes a spec of them."
            ));
        }
        let (mut groups, mut untested) = (Vec::new(), Vec::new());
        for skill in &skills {
            let own = tasks_of_eval_files(skill, &host::folder_of(&path));
            untested.extend(own.is_empty().then_some(skill));
            groups.extend(own);
        }
        create_spec(&path, &starter::of_plugins(&manifests, groups, &untested, &host::folder_of(&path))?)
    }

    /// The spec of the one skill that is named, or of each skill in a plugin or a collection that has no tests.
    async fn specs_to_draft(&self) -> Result<Vec<NewSpec>> {
        let folder = manifest::folder_meant(&self.skill);
        if !folder.is_dir() || folder.join(SKILL_FILE).is_file() || search::search(folder).skills.is_empty() {
            let spec = NewSpec::of_skill(&self.skill, |name| self.new_file(name))?;
            if !is_stdout(&spec.path) {
                store::check_writable(&spec.path)?;
            }
            return Ok(vec![spec]);
        } else if self.output.is_some() {
            return Err(Error::input("--output names one spec, and each skill here gets its own")
                .hint("leave it out, or name a skill's folder"));
        }
        let mut specs = Untested::among(std::slice::from_ref(&self.skill)).await?.new_specs;
        if self.paying.drafts_filler()? {
            specs.iter_mut().for_each(|spec| spec.path = "-".into());
        }
        Ok(specs)
    }

    async fn write_drafts(&self, signals: &Signals) -> Result<Status> {
        let (time_limit, progress) = (self.time_limit()?, Progress::default());
        let specs = self.specs_to_draft().await?;
        if specs.is_empty() {
            output::note("Every skill here has tests, so there is nothing to draft.");
            return Ok(Status::Done);
        }
        let services = self.paying.services(false, progress.events(), signals).await?;
        let (agent, mut budget) = self.drafter(&services, signals).await?;
        let drafter = Drafter::new(specs.iter().map(|spec| &spec.starter).collect(), &agent, &services).await;
        let estimate = drafter.estimate().await;
        if self.paying.dry_run {
            let skills = text::excerpt(&text::list(specs.iter().map(|spec| &**spec.starter.skill.name())), 200);
            let forecast = CallForecast::of_drafts(skills, specs.len(), estimate, &agent, self.paying.rehearse);
            return output::table(&view::forecast::of_calls(&forecast), None).map(|()| Status::Done);
        }
        output::note(&view::forecast::of_drafts(specs.len(), estimate, self.paying.rehearse));
        let keep = |index: usize, text: String| {
            let spec = &specs[index];
            new_spec::save(&spec.path, &text)?;
            if !is_stdout(&spec.path) {
                services.events.note(what_next(&spec.path));
            }
            Ok(())
        };
        let (spend, errors) = drafter.write(time_limit, flags::DEFAULT_WORKERS, &mut budget, keep).await;
        drop(progress);
        output::note(&spending::of_drafts(spend, self.paying.rehearse));
        Ok(runtime::status_of(&errors, Vec::new()))
    }
}

/// The tasks of the skill's `evals.json` and trigger sets. A file that cannot be read is left out, with a warning.
fn tasks_of_eval_files(skill: &Skill, folder: &Path) -> Vec<TaskGroup> {
    let mut groups = Vec::new();
    let mut files = search::search(&skill.folder).specs;
    files.retain(|file| {
        import::is_eval_file(file) && import::nearby_skill(file).is_some_and(|its| its.parent() == Some(&skill.folder))
    });
    for file in files {
        let mut problems = Problems::default();
        let import = import::recognize(&file, None, &mut problems);
        let name = file.strip_prefix(&skill.folder).unwrap_or(&file).display();
        match import.and_then(|import| import.map(|it| it.tasks(folder, &mut problems)).transpose()) {
            Ok(_) if problems.has_errors() => output::warn(&format!("{name} is left out, for these errors"), None),
            Ok(Some(tasks)) if !tasks.is_empty() => {
                output::note(&format!(
                    "Taking {} from {name}, which the new spec supersedes.",
                    text::count(tasks.len(), "task")
                ));
                let source = Some(host::written_from(folder, &host::real(&file)));
                groups.push(TaskGroup { comment: format!("From {name}."), tasks, source });
            }
            Ok(_) => {}
            Err(error) => output::warn(&format!("{name} is left out: {}", error.message), error.hint.as_deref()),
        }
        output::show(&problems);
    }
    groups
}

fn what_next(path: &Path) -> String {
    let name = path.to_string_lossy();
    format!("Wrote {name}. Edit it, then try it for free:\n  caliper run {} --rehearse", text::shell_word(&name))
}

/// Writes a new spec, never over a file that exists, and says what to do with it.
pub fn create_spec(path: &Path, spec: &str) -> Result<Status> {
    new_spec::create(path, spec)?;
    if !is_stdout(path) {
        output::note(&what_next(path));
    }
    Ok(Status::Done)
}
