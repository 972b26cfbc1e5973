//! The entries of `skills:` and `plugins:`.

use std::path::Path;

use super::{PluginSource, SkillSource};
use crate::base::diagnostic::{Located, Problems};
use crate::base::host;
use crate::base::yaml::{Fields, Node};
use crate::input::git;
use crate::input::skill::SKILL_FILE;

pub fn skill(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Located<SkillSource>> {
    if !node.is_map() {
        return local(&node.text("an entry of `skills`", problems)?, folder, problems);
    }
    in_git(&node.fields("a git source", &["repo", "ref", "path"], problems)?, SKILL_FILE, folder, problems)
}

pub fn plugin(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Located<PluginSource>> {
    let what = "an entry of `plugins`";
    let (source, name) = if node.is_map() {
        let fields = node.fields(what, &["repo", "ref", "path", "name"], problems)?;
        let source = match fields.get("repo").or(fields.get("ref")) {
            Some(_) => in_git(&fields, "", folder, problems),
            None => local(&fields.required("path", "the plugin", problems)?, folder, problems),
        };
        (source?, fields.text("name", problems).map(|name| name.trim().to_owned()))
    } else {
        (local(&node.text(what, problems)?, folder, problems)?, None)
    };
    Some(source.place.holding(PluginSource { folder: source.value, name }))
}

fn local(path: &Located<String>, folder: &Path, problems: &mut Problems) -> Option<Located<SkillSource>> {
    if path.contains("://") || path.starts_with("git@") {
        problems
            .error(&path.place, "this is a repository, not a path")
            .hint("write it as `- repo: ADDRESS`, with `path:` if what you want is not at its top");
        return None;
    }
    Some(path.place.holding(SkillSource::Path(host::resolve(folder, path.trim()))))
}

fn in_git(fields: &Fields, usual_path: &str, folder: &Path, problems: &mut Problems) -> Option<Located<SkillSource>> {
    let (reference, path) = (fields.text("ref", problems), fields.text("path", problems));
    let repo = fields.required("repo", "a git source", problems)?;
    let revision = git::Revision::new(&repo, reference.as_deref().map(String::as_str), folder);
    let revision = problems.absorb(Some(&repo.place), revision);
    if let Some(path) = path.as_ref().filter(|path| path.contains('\\') || !host::stays_inside(path.as_ref())) {
        problems
            .error(&path.place, "`path` must stay inside the repository")
            .hint("write it from the repository's top, with `/` and no `..`");
        return None;
    }
    let path = path.map_or(usual_path.into(), |path| path.value.into());
    Some(repo.place.holding(SkillSource::Git { revision: revision?, path }))
}
