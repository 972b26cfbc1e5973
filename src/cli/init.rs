use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::runtime::{self, Signals};
use super::{Status, flags, output};
use crate::agent::backend::Engine;
use crate::agent::rehearsal::Script;
use crate::base::diagnostic::Problems;
use crate::base::text::{self, Escape};
use crate::base::{Blamed, Error, Result, host};
use crate::engine::plan::{loader, search};
use crate::input::plugin::Plugin;
use crate::input::plugin::manifest::{self, Manifest};
use crate::input::skill::{self, SKILL_FILE, Skill, UNDECLARED};
use crate::input::spec::import;
use crate::input::spec::starter::{self, Starter, TaskGroup};
use crate::report::progress::Progress;
use crate::report::view::{self, usage};
use crate::results::record::engine_name;
use crate::results::store;
use crate::workflow::draft::Draft;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, mut_args(require_draft))]
pub struct Args {
    /// A SKILL.md or its folder, or the folder of a plugin or a marketplace
    #[arg(default_value = ".")]
    skill: PathBuf,
    /// Where to write the spec, or - for stdout [default: NAME.eval.yaml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Have a model write the tasks, in one paid call
    #[arg(long)]
    draft: bool,
    #[arg(help = "Who writes the draft: BACKEND[:MODEL], or a Claude Code model")]
    #[arg(short, long, value_name = "ENGINE", default_value = "claude-code", requires = "draft")]
    model: Engine,
    /// Seconds that it gets
    #[arg(long, value_name = "SECONDS", default_value_t = 300, requires = "draft")]
    timeout: i64,
    #[command(flatten)]
    paying: flags::Paying,
}

/// These flags are shared with other commands, and mean nothing here without `--draft`.
fn require_draft(flag: clap::Arg) -> clap::Arg {
    if ["rehearse", "dry_run", "max_cost", "max_tokens"].contains(&flag.get_id().as_str()) {
        flag.requires("draft")
    } else {
        flag
    }
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let folder = manifest::folder_meant(&self.skill);
        if manifest::is_declared(folder) && !(self.draft && folder.join(SKILL_FILE).is_file()) {
            return self.for_plugins(folder);
        }
        let (skill, plugin) = self.skill()?;
        let path = self.new_file(skill.name())?;
        // A skill that is linked into a folder competes with the others there.
        let file = host::tidy(&host::absolute(&skill::locate(&self.skill)?));
        let starter = match plugin {
            Some((manifest, plugin)) => Starter::in_plugin(skill, &plugin, &manifest, host::folder_of(&path)),
            None => Starter::new(skill, file.ancestors().nth(2).unwrap_or(&file), host::folder_of(&path)),
        };
        if self.draft {
            return runtime::block_on(async |signals| self.write_draft(&starter, &path, signals).await);
        }
        let spec = match tasks_of_eval_files(&starter.skill, &starter.folder) {
            groups if groups.is_empty() => starter.template(),
            groups => {
                starter.with_tasks("Give a task `activates` to test which skills load for its prompt.", groups)?
            }
        };
        create_spec(&path, &spec)
    }

    /// The skill, with the plugin that it is in.
    fn skill(&self) -> Result<(Skill, Option<(Manifest, Plugin)>)> {
        let mut problems = Problems::default();
        let folder = skill::locate(&self.skill).map(|file| host::folder_of(&file)).unwrap_or_default();
        let Some(manifest) = Manifest::around(&folder) else {
            let skill = Skill::load(&self.skill, &UNDECLARED, &mut problems);
            return Ok((output::accepted(skill, &problems, &self.skill)?, None));
        };
        let loaded = Plugin::load(&manifest, &UNDECLARED, &mut problems)
            .and_then(|plugin| Some((plugin.skills.iter().find(|skill| skill.folder == folder)?.clone(), plugin)));
        let (skill, plugin) = output::accepted(loaded, &problems, &manifest.folder)?;
        Ok((skill, Some((manifest, plugin))))
    }

    fn drafts_filler(&self) -> Result<bool> {
        let script = self.paying.script.as_deref().map(Script::read).transpose()?;
        Ok(self.paying.rehearse && !script.is_some_and(|script| script.has_drafter()))
    }

    fn new_file(&self, name: &str) -> Result<PathBuf> {
        // Filler must not take the place of a real draft.
        let usual = if self.drafts_filler()? { "-".to_owned() } else { format!("{name}.eval.yaml") };
        let path = self.output.clone().unwrap_or(usual.into());
        if !is_stdout(&path) && path.symlink_metadata().is_ok() { Err(exists_already(&path)) } else { Ok(path) }
    }

    fn for_plugins(&self, folder: &Path) -> Result<Status> {
        let mut problems = Problems::default();
        let manifests = loader::manifests(folder, None, None, &mut problems).unwrap_or_default();
        let load = |manifest| Plugin::load(manifest, &UNDECLARED, &mut problems);
        let plugins: Vec<_> = manifests.iter().filter_map(load).collect();
        let plugins = output::accepted(Some(plugins), &problems, folder)?;
        let mut skills: Vec<_> = plugins.iter().flat_map(|plugin| plugin.skills.clone()).collect();
        loader::tell_apart(&mut skills);
        if self.draft {
            let example = skills.first().map(|skill| format!(", such as {}", host::shown(&skill.folder)));
            return Err(Error::input("--draft writes the tasks of one skill, and this is a whole plugin").hint(
                format!("name a skill's folder{}; it is still tested inside its plugin", example.unwrap_or_default()),
            ));
        }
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

    async fn write_draft(&self, starter: &Starter, path: &Path, signals: &Signals) -> Result<Status> {
        let (time_limit, progress) = (flags::seconds("--timeout", self.timeout)?, Progress::default());
        let ceiling = self.paying.ceiling()?;
        if !is_stdout(path) {
            store::check_writable(path)?;
        }
        if starter.skill.is_for_users_only() {
            let message = "the skill has disable-model-invocation, so most agents never choose it";
            output::warn(message, Some("start the draft's prompts with its name, as in /NAME"));
        }
        let services = self.paying.services(false, progress.events(), signals).await?;
        starter.skill.files.learn_secrets(&services.redactor);
        let horizon = (!self.paying.dry_run).then_some(time_limit);
        let team = signals.unless_stopped(services.find_team(&self.model, &[], None, horizon)).await?;
        let mut budget = services.budget(ceiling, [&team.agent].into_iter())?;
        if self.paying.dry_run {
            let forecast = Draft::forecast(starter, &team.agent, self.paying.rehearse);
            return output::table(&view::forecast::of_calls(&forecast), None).map(|()| Status::Done);
        }
        services.events.note("asking for a draft");
        let graded = Draft::ask(starter, &team.agent, time_limit, &services, &mut budget).await;
        let draft = graded.answer.map_err(|why| why.error("the model gave no draft", "try another with -m"))?;
        let model = if self.paying.rehearse {
            Some("scripted")
        } else {
            graded.model.as_deref().or(self.model.model.as_deref())
        };
        let comment = format!(
            "This spec is model-written, by {}, so read it before you rely on it. Fix or delete each prompt that your users would not \
             write, and each expectation that you do not hold.",
            engine_name(self.model.name(), model)
        );
        let label = if self.paying.rehearse { "As scripted" } else { "Paid for" };
        output::note(&format!("{label}: {}", usage::spent(graded.spend, false)));
        let spec = starter.with_tasks(&comment, draft.groups(starter))?;
        // What was paid for is not lost with the file.
        create_spec(path, &spec).inspect_err(|_| _ = output::page(&spec, Escape::Backslash, None))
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

fn is_stdout(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn exists_already(path: &Path) -> Error {
    Error::input(format!("{} exists already", path.display())).hint("name another file with --output")
}

/// Writes a new spec, never over a file that exists, and says what to do with it.
pub fn create_spec(path: &Path, spec: &str) -> Result<Status> {
    if is_stdout(path) {
        return output::write(None, |out| out.write_all(spec.as_bytes())).map(|()| Status::Done);
    }
    match File::create_new(path).and_then(|mut file| file.write_all(spec.as_bytes())) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Err(exists_already(path)),
        written => written.cannot(format_args!("write {}", path.display()))?,
    }
    let name = path.to_string_lossy();
    output::note(&format!(
        "Wrote {name}. Edit it, then try it for free:\n  caliper run {} --rehearse",
        text::shell_word(&name)
    ));
    Ok(Status::Done)
}
