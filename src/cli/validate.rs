use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Status, flags, output};
use crate::base::diagnostic::{Problems, Rule, Severity};
use crate::base::{Result, host, text};
use crate::engine::plan::loader::{self, Loader};
use crate::engine::plan::read;
use crate::engine::plan::search::{self, SearchResult};
use crate::input::plugin::manifest::{self, Manifest};
use crate::input::plugin::{self, Plugin};
use crate::input::rules::{self, Rules};
use crate::input::skill::{self, Origin, SKILL_FILE, Skill, UNDECLARED};
use crate::input::spec::Task;
use crate::input::spec::cases::Cases;
use crate::report::validation::{CheckedFile, Contents, Validation};
use crate::report::{diagnostics, numbers, progress};

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Github,
}

#[derive(clap::Args)]
pub struct Args {
    /// Specs, eval files, SKILL.md files, rules files, plugins, or folders to search for them
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    tested: flags::EvalSkill,
    /// Fail on warnings too, but not on notes
    #[arg(long)]
    strict: bool,
    #[arg(help = "Silence the warnings or notes that end in [RULE]; repeatable, or a comma list")]
    #[arg(
        long,
        value_name = "RULE",
        value_enum,
        value_delimiter = ',',
        hide_possible_values = true,
        ignore_case = true
    )]
    allow: Vec<Rule>,
    /// How to print the findings; `github` is annotations for GitHub Actions
    #[arg(short, long, value_enum, default_value_t)]
    format: Format,
    /// Show every repeat of a problem in full, and every file
    #[arg(short, long)]
    verbose: bool,
}

/// The skills that have been read so far.
#[derive(Default)]
struct Seen {
    folders: HashSet<PathBuf>,
    /// The folder of the first skill of each name, in lower case.
    names: HashMap<String, PathBuf>,
    /// The plugins that have been read, by their folders and names.
    plugins: HashSet<(PathBuf, String)>,
}

impl Seen {
    fn has(&self, file: &Path) -> bool {
        file.ends_with(SKILL_FILE) && self.folders.contains(&host::real(&file.with_file_name(".")))
    }

    fn add(&mut self, skill: &Skill, problems: &mut Problems) {
        // A git source is not part of the collection, and may well be another version of one of its skills.
        if !self.folders.insert(skill.folder.clone()) || !matches!(skill.origin, Origin::Path) {
            return;
        }
        let first = self
            .names
            .entry(skill.names().last().unwrap_or_default().to_lowercase())
            .or_insert_with(|| skill.folder.clone());
        if *first != skill.folder {
            let message = format!("the skill in {} is also called `{}`", host::shown(first), skill.name());
            problems
                .warn(Rule::DuplicateName, &skill.front.name.place, message)
                .hint("an agent that has both offers only one, or cannot tell them apart");
        }
    }
}

fn check_skill(path: &Path, seen: &mut Seen, problems: &mut Problems) -> Option<Contents> {
    let folder = host::real(&path.with_file_name("."));
    let skill = match Manifest::around(&folder).filter(|_| path.ends_with(SKILL_FILE)) {
        Some(plugin) => plugin::load_skill_at(&plugin, &folder, problems)?,
        None => Skill::load(path, &UNDECLARED, problems)?,
    };
    seen.add(&skill, problems);
    loader::warn_if_out_of_plugin(&skill, problems);
    Some(Contents { summary: format!("the skill `{}`", skill.name()), ..Contents::default() })
}

fn check_rules(path: &Path, problems: &mut Problems) -> Option<Contents> {
    let rules = Rules::load(path, None, problems)?;
    Some(Contents { summary: format!("a rules file{}", size_of_rules(&rules)), ..Contents::default() })
}

fn size_of_rules(rules: &Rules) -> String {
    format!(" of about {} tokens, which every request pays for", numbers::tokens(rules.tokens() as u64))
}

/// `folder` is a plugin or a marketplace. A plugin that was read already is not read again.
fn check_plugins(folder: &Path, seen: &mut Seen, problems: &mut Problems) -> Option<Contents> {
    let mut summaries = Vec::new();
    for manifest in loader::manifests(folder, None, None, problems)? {
        summaries.push(format!("the plugin `{}`", manifest.name));
        if seen.plugins.insert((manifest.folder.clone(), manifest.name.clone())) {
            let plugin = Plugin::load(&manifest, &UNDECLARED, problems);
            for skill in plugin.iter().flat_map(|plugin| &plugin.skills) {
                seen.add(skill, problems);
            }
            // Those that could not be loaded have had their errors told.
            seen.folders.extend(manifest.skill_folders().iter().map(|it| host::real(&manifest.folder.join(&it.place))));
        }
    }
    Some(Contents { summary: text::list(summaries), ..Contents::default() })
}

impl Args {
    fn check_spec(
        &self,
        path: &Path,
        plugins: &[PathBuf],
        seen: &mut Seen,
        problems: &mut Problems,
    ) -> Option<Contents> {
        let suite =
            Loader::default().suite(read::spec_among(path, self.tested.skill.as_deref(), plugins, problems)?, problems);
        seen.plugins.extend(suite.plugins.iter().map(|plugin| (plugin.folder.clone(), plugin.name.clone())));
        suite.check_tasks(problems);
        for skill in &suite.skills {
            seen.add(skill, problems);
        }
        let mut unchecked: Vec<_> =
            suite.uncached.iter().map(|source| format!("not cached: {source}; `caliper run` fetches it")).collect();
        let names_a_skill = |task: &Task| task.activates.iter().any(|activates| activates.names().next().is_some());
        if !unchecked.is_empty() && suite.spec.tasks.iter().any(names_a_skill) {
            unchecked.push("so the names under `activates:` could not be checked".to_owned());
        }
        let tasks = suite.spec.tasks.len();
        let skills = suite.spec.skills.len() + suite.plugins.iter().map(|plugin| plugin.skills.len()).sum::<usize>();
        let mut summary = text::count(tasks, "task");
        if skills > 0 || suite.rules.is_none() {
            summary += &format!(", {}", text::count(skills, "skill"));
        }
        if !suite.plugins.is_empty() {
            summary += &format!(", {}", text::count(suite.plugins.len(), "plugin"));
        }
        if let Some(rules) = &suite.rules {
            summary += &format!(", and {}{}", rules.name, size_of_rules(rules));
        }
        Some(Contents { tasks: Some(tasks), summary, unchecked })
    }

    fn record(&self, path: &Path, contents: Option<Contents>, mut problems: Problems, validation: &mut Validation) {
        problems.set_found_in(path);
        validation.allowed.extend(problems.take_out(&self.allow));
        let (errors, warnings) = (problems.count(Severity::Error), problems.count(Severity::Warning));
        let valid = errors == 0 && !(self.strict && warnings > 0);
        let (path, contents) = (path.display().to_string(), contents.unwrap_or_default());
        validation.files.push(CheckedFile { path, valid, errors, warnings, contents });
        validation.problems.extend(problems);
    }

    fn search(&self, folder: &Path, validation: &mut Validation) -> SearchResult {
        let mut found = search::search(folder);
        for file in skill::lint::misnamed_in(folder) {
            let mut problems = Problems::default();
            skill::lint::misnamed(&file, &mut problems);
            let contents = Contents { summary: "not read".to_owned(), ..Contents::default() };
            self.record(&file, Some(contents), problems, validation);
        }
        for file in &found.passed_over {
            let mut problems = Problems::default();
            search::warn_of(file, &mut problems);
            let contents = Contents { summary: "not run".to_owned(), ..Contents::default() };
            self.record(file, Some(contents), problems, validation);
        }
        if found.is_empty() {
            found.skills.extend(rules::main_file_in(folder));
        }
        if found.is_empty() {
            let mut problems = Problems::default();
            problems.error_without_place(format!("{} holds no *.eval.yaml, evals.json or SKILL.md", folder.display()));
            self.record(folder, None, problems, validation);
        }
        found
    }

    fn validate(&self) -> Validation {
        let (mut validation, mut files, mut plugins) = (Validation::default(), Vec::new(), Vec::new());
        for path in self.paths.iter().map(|path| manifest::folder_meant(path)) {
            if path.is_dir() {
                let found = self.search(path, &mut validation);
                files.extend(found.specs.into_iter().chain(found.skills));
                plugins.extend(found.plugins);
            } else {
                files.push(path.to_owned());
            }
        }
        let mut named = HashSet::new();
        files.retain(|path| named.insert(host::tidy(&host::absolute(path))));
        let (skills, specs): (Vec<_>, Vec<_>) = files
            .iter()
            .partition(|path| (skill::is_markdown(path) || rules::has_rules_name(path)) && Cases::at(path).is_none());

        // A skill is checked with the spec that declares it, or else with its plugin.
        let mut seen = Seen::default();
        for path in specs {
            let mut problems = Problems::default();
            let contents = self.check_spec(path, &plugins, &mut seen, &mut problems);
            self.record(path, contents, problems, &mut validation);
        }
        for folder in &plugins {
            let mut problems = Problems::default();
            let contents = check_plugins(folder, &mut seen, &mut problems);
            self.record(Path::new(&host::shown(&folder.join(".claude-plugin"))), contents, problems, &mut validation);
        }
        for path in skills {
            if !seen.has(path) {
                let mut problems = Problems::default();
                let contents = match rules::has_rules_name(path) {
                    true => check_rules(path, &mut problems),
                    false => check_skill(path, &mut seen, &mut problems),
                };
                self.record(path, contents, problems, &mut validation);
            }
        }
        Validation { skills: seen.folders.len(), ..validation }
    }

    fn print_verdicts(&self, validation: &Validation) -> Result<()> {
        let verdicts = if self.verbose { validation.every_file() } else { validation.in_brief() };
        output::page(&text::printable(&verdicts), text::Escape::Backslash, None)
    }

    pub fn execute(self) -> Result<Status> {
        let validation = self.validate();
        match self.format {
            Format::Json => output::json(&validation.data(), None)?,
            Format::Github => {
                output::write(None, |out| out.write_all(validation.annotations().as_bytes()))?;
                self.print_verdicts(&validation)?;
            }
            Format::Table => {
                let drawn = if self.verbose {
                    diagnostics::unfolded(&validation.problems)
                } else {
                    diagnostics::folded(&validation.problems, Severity::Note)
                };
                for problem in drawn {
                    progress::tell(&problem);
                }
                self.print_verdicts(&validation)?;
            }
        }
        Ok(if validation.is_valid() { Status::Done } else { Status::BadInput })
    }
}
