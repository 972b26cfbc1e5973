//! A skill: its front matter, the files that get installed, and where it came from.

pub mod code;
pub mod description;
mod front_matter;
pub mod lint;
mod name;
pub mod rivals;
pub mod sections;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::diagnostic::{Place, Problems, Rule, Source};
use crate::base::pattern::Pattern;
use crate::base::{Blamed, Error, Result, host, text};
use crate::input::{git, rules, variables};
use crate::sys::bundle::{self, Bundle, Listing};
pub use front_matter::{FrontMatter, LONGEST_DESCRIPTION, body_of, completed, keys_of};
pub use name::SkillName;

pub const SKILL_FILE: &str = "SKILL.md";
/// How the name of a file ends in which `init` saves one of the user's own conversations.
pub const HISTORY_ENDING: &str = ".history.yaml";

#[derive(Clone, Debug)]
pub enum Origin {
    Path,
    /// A path as it was at a commit of the work tree `top`.
    Past {
        top: PathBuf,
        commit: git::CommitId,
    },
    Git {
        repo: String,
        commit: git::CommitId,
        checkout: PathBuf,
    },
}

/// A loaded skill. Cloning it copies only a pointer, since every arm of a collection may install every skill.
#[derive(Clone, Debug)]
pub struct Skill(Arc<SkillData>);

#[derive(Clone, Debug)]
pub struct SkillData {
    pub front: Arc<FrontMatter>,
    /// The folder that holds `SKILL.md`, with links resolved.
    pub folder: PathBuf,
    pub origin: Origin,
    pub files: Arc<Bundle>,
    /// The paths on disk of `files`, with links resolved.
    pub sources: Arc<BTreeSet<PathBuf>>,
    /// Set if it is installed as part of a plugin.
    pub plugin: Option<Arc<Membership>>,
    /// For an earlier version of a skill that has been renamed, the name that the tasks use.
    pub later_name: Option<SkillName>,
}

impl Deref for Skill {
    type Target = SkillData;

    fn deref(&self) -> &SkillData {
        &self.0
    }
}

impl From<SkillData> for Skill {
    fn from(data: SkillData) -> Self {
        Self(Arc::new(data))
    }
}

/// The files that would tell the agent how it is graded, and so are never installed.
#[derive(Clone, Default)]
pub struct AnswerKey {
    /// The files and folders to leave out, with links resolved.
    pub files: Vec<PathBuf>,
    pub patterns: Vec<Pattern>,
}

impl AnswerKey {
    /// Whether one of its patterns matches this path inside a skill.
    pub fn forbids(&self, relative: &Path) -> bool {
        let spelled = relative.to_string_lossy();
        self.patterns.iter().any(|pattern| pattern.occurs_in(&spelled) || pattern.occurs_in(&format!("./{spelled}")))
    }

    fn holds(&self, relative: &Path, real: &Path) -> bool {
        relative == Path::new("evals")
            || has_spec_name(relative)
            || has_spec_name(real)
            || host::file_name(real).ends_with(HISTORY_ENDING)
            || bundle::is_report(real)
            || self.files.iter().any(|file| file == real)
            || self.forbids(relative)
    }
}

/// Whether a file is called as specs and eval files usually are.
pub fn has_spec_name(path: &Path) -> bool {
    let name = host::file_name(path);
    name.ends_with(".eval.yaml") || name.ends_with(".eval.yml") || name == "evals.json"
}

pub fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
}

/// Whether a file of a skill is written to be read, and not to be run.
pub fn is_prose(path: &Path) -> bool {
    let is_for_a_tool = ["requirements", "CMakeLists"].iter().any(|start| host::file_name(path).starts_with(start));
    host::has_extension(path, &["md", "markdown", "mdx", "rst"])
        || (host::has_extension(path, &["txt"]) && !is_for_a_tool)
}

pub fn is_licence(path: &Path) -> bool {
    host::file_name(path).to_uppercase().starts_with("LICEN")
}

/// How a skill belongs to a plugin.
#[derive(Debug)]
pub struct Membership {
    pub plugin: String,
    /// The skill's folder, relative to the plugin's.
    pub place: PathBuf,
    /// `PLUGIN:FOLDER`, by which Claude Code lists it.
    pub id: String,
    /// `PLUGIN:NAME`, which Claude Code also accepts.
    pub full_name: String,
}

/// The `SKILL.md` that `path` means: the file itself, or the one in that folder.
pub fn locate(path: &Path) -> Result<PathBuf> {
    let file = if path.is_dir() { path.join(SKILL_FILE) } else { path.to_owned() };
    let shown = host::shown(&file);
    if !file.is_file() {
        let hint = "name a SKILL.md or its folder; in a spec, relative to the spec";
        return Err(Error::input(format!("{shown} does not exist")).hint(hint));
    }
    if file.file_name().is_some_and(|name| name != SKILL_FILE && name.eq_ignore_ascii_case(SKILL_FILE)) {
        return Err(Error::input(format!("{shown} is not called {SKILL_FILE}")).hint("rename it, in capitals"));
    }
    if rules::has_rules_name(&file) {
        let command = format!("caliper init {}", text::shell_word(&shown));
        return Err(Error::input(format!("{shown} is a rules file, and not a skill"))
            .hint(format!("a spec names it under `rules:`, and `{command}` writes one")));
    }
    if host::has_extension(&file, &["jsonl", "db"]) {
        let command = format!("caliper init SKILL --from-log {}", text::shell_word(&shown));
        return Err(Error::input(format!("{shown} is not a skill"))
            .hint(format!("if it is an agent's log, `{command}` makes a task of it")));
    }
    if !file.ends_with(SKILL_FILE) {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        return Err(Error::input(format!(
            "{shown} is not a SKILL.md: a lone file is a slash command, which agents do not discover"
        ))
        .hint(format!("move it to {stem}/SKILL.md, with `name` and `description` in its front matter")));
    }
    Ok(file)
}

impl Skill {
    /// Loads the skill at `path`. Problems with no place of their own are reported at `declared`.
    pub fn load(path: &Path, declared: &Declaration, problems: &mut Problems) -> Option<Self> {
        let source = problems.absorb(declared.place, read_source(path, &declared.origin))?;
        declared.skill(&source, problems).inspect(|skill| lint::skill(skill, problems))
    }

    pub fn name(&self) -> &SkillName {
        &self.front.name
    }

    /// What tasks and saved runs call it.
    pub fn recorded_name(&self) -> &SkillName {
        self.later_name.as_ref().unwrap_or(self.name())
    }

    /// All the skill's names: its own, any later one and, in a plugin, the two that Claude Code uses.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let in_plugin = self.plugin.iter().flat_map(|member| [&*member.id, &*member.full_name]);
        [&**self.name()].into_iter().chain(self.later_name.as_deref()).chain(in_plugin)
    }

    /// The name by which Claude Code lists the skill.
    pub fn listed_name(&self) -> &str {
        self.plugin.as_ref().map_or(self.name(), |member| &member.id)
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    pub fn is_in(&self, plugin: &str) -> bool {
        self.plugin.as_ref().is_some_and(|member| member.plugin == plugin)
    }

    /// The variable in its text that only a plugin fills in, if it has one.
    pub fn plugin_variable(&self) -> Option<&'static str> {
        variables::PLUGIN_VARIABLES.into_iter().find(|variable| self.text().contains(variable))
    }

    /// Its `SKILL.md`, as that is installed.
    pub fn text(&self) -> Cow<'_, str> {
        self.files.files.get(Path::new(SKILL_FILE)).map(|file| String::from_utf8_lossy(&file.bytes)).unwrap_or_default()
    }

    pub fn with_body(&self, body: &str) -> Self {
        let text = self.text();
        let head = text.strip_suffix(&*self.front.body).unwrap_or(&text);
        self.with_text(&format!("{head}{body}"), FrontMatter { body: body.into(), ..FrontMatter::clone(&self.front) })
    }

    /// The skill with `text` in the file `name`, which is not its `SKILL.md` and may be new.
    pub fn with_file(&self, name: &Path, text: &str) -> Self {
        let mut files = Bundle::clone(&self.files);
        let file = files.files.entry(name.to_owned()).or_insert_with(|| bundle::File::new([], 0o644));
        *file = file.with_bytes(text.as_bytes());
        SkillData { files: Arc::new(files), ..SkillData::clone(self) }.into()
    }

    /// The skill under another name, for caliper alone.
    pub fn renamed(&self, name: SkillName) -> Self {
        let front = FrontMatter { name: self.front.name.place.holding(name), ..FrontMatter::clone(&self.front) };
        SkillData { front: Arc::new(front), ..SkillData::clone(self) }.into()
    }

    /// The skill as an earlier version of `current`. It is still installed under its own name.
    pub fn as_version_of(&self, current: &Self) -> Self {
        let later_name = Some(current.name().clone()).filter(|name| name != self.name());
        SkillData { later_name, ..SkillData::clone(self) }.into()
    }

    /// The skill as a member of `plugin`, or of none.
    pub fn with_plugin(&self, plugin: Option<Arc<Membership>>) -> Self {
        SkillData { plugin, ..SkillData::clone(self) }.into()
    }

    /// The skill as if it stood in `folder`.
    pub fn with_folder(&self, folder: PathBuf) -> Self {
        SkillData { folder, ..SkillData::clone(self) }.into()
    }

    /// The skill with another `SKILL.md`, which `front` describes.
    fn with_text(&self, text: &str, front: FrontMatter) -> Self {
        let mut files = Bundle::clone(&self.files);
        files.files.entry(SKILL_FILE.into()).and_modify(|file| *file = file.with_bytes(text.as_bytes()));
        SkillData { front: Arc::new(front), files: Arc::new(files), ..SkillData::clone(self) }.into()
    }

    /// Whether its author asks agents not to offer it to the model.
    pub fn is_for_users_only(&self) -> bool {
        self.front.is_for_users_only()
    }
}

fn read_source(path: &Path, origin: &Origin) -> Result<Arc<Source>> {
    let file = locate(path)?;
    confined(origin, &file)?;
    fetched(origin, &file)?;
    Source::read(&file)
}

/// What a spec says of a skill or a plugin, apart from its path.
#[derive(Clone)]
pub struct Declaration<'a> {
    pub origin: Origin,
    pub key: &'a AnswerKey,
    /// Where to report the problems that have no place of their own.
    pub place: Option<&'a Place>,
}

/// Stands for a folder on this machine that no spec declares.
pub const UNDECLARED: Declaration =
    Declaration { origin: Origin::Path, key: &AnswerKey { files: Vec::new(), patterns: Vec::new() }, place: None };

impl<'a> Declaration<'a> {
    pub fn with_key(&self, key: &'a AnswerKey) -> Self {
        Self { key, ..self.clone() }
    }

    /// Loads a skill of a plugin, whose front matter may lack a name or a description. The caller must lint it.
    pub fn skill_in_plugin(&self, folder: &Path, problems: &mut Problems) -> Option<Skill> {
        let source = problems.absorb(self.place, read_source(folder, &self.origin))?;
        let source = completed(source, &host::real(folder).file_name()?.to_string_lossy(), problems);
        self.skill(&source, problems)
    }

    fn skill(&self, source: &Arc<Source>, problems: &mut Problems) -> Option<Skill> {
        let folder = host::real(host::absolute(&source.path).parent()?);
        // A checkout's folder is named after its commit.
        let at_top = matches!(&self.origin, Origin::Git { checkout, .. } if *checkout == folder);
        let front = FrontMatter::read(source, folder.file_name().filter(|_| !at_top), problems)?;

        let (files, sources) = problems.absorb(self.place, self.read_files(&folder, &source.text))?;
        let nested = files.files.keys().filter(|name| name.ends_with(SKILL_FILE));
        for nested in nested.filter(|name| name.components().count() > 1) {
            let message = format!("the skill's folder holds another skill, {}", nested.display());
            problems
                .warn(Rule::NestedSkill, &front.name.place, message)
                .hint("some agents discover it too, which breaks the closed set; move it out");
        }
        let (front, files, sources) = (Arc::new(front), Arc::new(files), Arc::new(sources));
        let origin = self.origin.clone();
        Some(SkillData { front, folder, origin, files, sources, plugin: None, later_name: None }.into())
    }

    fn read_files(&self, folder: &Path, skill_text: &str) -> Result<(Bundle, BTreeSet<PathBuf>)> {
        let listing = Listing::of(folder, Path::new(""), |relative, path| self.is_installed(relative, path))?;
        let sources = listing.files.iter().map(|file| host::real(&file.source)).collect();
        let mut files = Bundle::load(listing)?;
        let main = files.files.get_mut(Path::new(SKILL_FILE)).ok_or("`forbidden_files` matches it");
        let main = main.bad_input(format_args!("{} cannot be installed", host::shown(&folder.join(SKILL_FILE))))?;
        // Not every agent reads front matter behind a byte order mark or with CRLF.
        *main = main.with_bytes(skill_text.trim_start().as_bytes());
        Ok((files, sources))
    }

    /// Whether to install the file or folder at `path`, which is at `relative` in its skill or plugin.
    pub fn is_installed(&self, relative: &Path, path: &Path) -> Result<bool> {
        if bundle::is_generated(relative) {
            return Ok(false);
        }
        confined(&self.origin, path)?;
        if self.key.holds(relative, &host::real(path)) {
            return Ok(false);
        }
        fetched(&self.origin, path)?;
        Ok(true)
    }
}

/// Refuses a path that a link takes out of a git checkout.
fn confined(origin: &Origin, path: &Path) -> Result<()> {
    match origin {
        Origin::Git { repo, checkout, .. } if !host::real(path).starts_with(checkout) => {
            let inside = path.strip_prefix(checkout).unwrap_or(path).display();
            Err(Error::input(format!("{inside} in {repo} is a link that leaves the checkout")))
        }
        _ => Ok(()),
    }
}

/// Refuses a path for which a git checkout has only a placeholder.
fn fetched(origin: &Origin, path: &Path) -> Result<()> {
    match origin {
        Origin::Git { repo, checkout, .. } => git::check_fetched(path, checkout, repo),
        Origin::Path | Origin::Past { .. } => Ok(()),
    }
}
