//! What the sandbox hides from each arm's agent, and what it shows the asserts and `render`.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::suite::Suite;
use super::variant::Variant;
use super::{Arm, Subject};
use crate::agent::Services;
use crate::base::{Result, host};
use crate::input::git::WorkTree;
use crate::input::skill::Origin;
use crate::input::spec::{self, Assert, Repo, RunCheck, SkillSource, Task};
use crate::sys::sandbox::programs::Finder;
use crate::sys::sandbox::{Access, Policy, Sandbox};

/// A script has the user's variables, and these lead it to libraries.
const LIBRARY_VARIABLES: [&str; 8] = [
    "PYTHONPATH",
    "NODE_PATH",
    "LD_LIBRARY_PATH",
    "PERL5LIB",
    "GEM_PATH",
    "PLAYWRIGHT_BROWSERS_PATH",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
];
/// The browsers and fonts in the user's home, with which a script may draw the agent's work.
const FOR_RENDERING: [&str; 6] = [
    ".cache/ms-playwright",
    ".cache/puppeteer",
    ".fonts",
    ".local/share/fonts",
    "Library/Caches/ms-playwright",
    "Library/Fonts",
];

/// The files and folders in which an agent could find a spec, its answers or a skill's source.
pub fn private_paths(suites: &[Suite], variants: &[Vec<Variant>]) -> Vec<PathBuf> {
    let repositories = suites.iter().flat_map(|suite| suite.spec.sources()).filter_map(|source| match source {
        SkillSource::Git { revision, .. } => revision.local_path(),
        SkillSource::Path(_) => None,
    });
    let repos = suites.iter().flat_map(|suite| suite.commits.keys());
    let repos = repos.filter_map(|repo| if let Repo::Remote(revision) = repo { revision.local_path() } else { None });
    let mut sources = Vec::new();
    for (suite, variants) in suites.iter().zip(variants) {
        sources.extend(suite.all_skills().map(|skill| (&skill.origin, &skill.folder)));
        sources.extend(suite.plugins.iter().map(|plugin| (&plugin.origin, &plugin.folder)));
        sources.extend(variants.iter().flat_map(|variant| &variant.replacement).flat_map(Subject::folders));
    }
    let sources = sources.into_iter().filter(|(origin, _)| matches!(origin, Origin::Path)).map(|(_, folder)| folder);
    let specs = suites.iter().flat_map(|suite| suite.key.files.iter().chain([&suite.spec.folder]));
    let rules = suites.iter().flat_map(|suite| &suite.rules).flat_map(|rules| &rules.sources);
    let distinct: indexmap::IndexSet<_> =
        repositories.chain(repos).chain(sources.chain(specs).chain(rules).map(PathBuf::as_path)).collect();
    distinct.into_iter().map(Path::to_owned).collect()
}

/// Gives each arm's agent a sandbox in which `private` is hidden. Arms that need the same things share one.
pub async fn confine(arms: &mut [Arm], private: Vec<PathBuf>, services: &Services) -> Result<()> {
    let workdirs = arms.iter().flat_map(|arm| &arm.tasks).flat_map(|task| &task.loaded.workdir);
    let trees = workdirs.filter_map(|workdir| workdir.commit.work_tree().cloned()).collect();
    let Some(common) = without_code_of(&trees, private, services).await? else { return Ok(()) };
    let mut sandboxes = HashMap::new();
    for Arm { agent, installation, .. } in arms {
        agent.check_confinable(common.isolation)?;
        let lists = [&installation.extra_path, &installation.readable, &installation.writable].map(Vec::clone);
        let sandbox = sandboxes.entry((lists, installation.named_paths(), installation.names_a_local_server()));
        installation.sandbox = Some(Arc::clone(sandbox.or_insert_with(|| installation.widen(&common))));
    }
    Ok(())
}

/// The common sandbox, with `private` hidden and none of the code in `trees` open. That code may hold the answer to a
/// task, and a tool on `PATH` may lead to it, as one in a virtual environment does.
pub async fn without_code_of(
    trees: &BTreeSet<WorkTree>,
    mut private: Vec<PathBuf>,
    services: &Services,
) -> Result<Option<Sandbox>> {
    private.extend(trees.iter().map(|tree| tree.top.clone()));
    let Some(mut sandbox) = services.sandbox_without(private) else { return Ok(None) };
    close_code_of(trees, &[], &mut sandbox.policy).await?;
    Ok(Some(sandbox))
}

/// Takes back the reading of the code in `trees`, apart from the paths that are `kept`.
async fn close_code_of(trees: &BTreeSet<WorkTree>, kept: &[PathBuf], policy: &mut Policy) -> Result<()> {
    for tree in trees {
        let code = tree.tracked_files().await?;
        let holds_code = |path: &Path| path.starts_with(&tree.top) && code.iter().any(|file| file.starts_with(path));
        policy.revoke(|path| holds_code(path) && !kept.iter().any(|kept| host::real(kept) == path));
    }
    Ok(())
}

/// The sandbox of the asserts and `render` of `suite`, if it has any. They may read all that belongs to the spec, but
/// not the whole of a task's `repo`, where a test might find the user's code in place of the agent's.
pub async fn for_scripts(suite: &Suite, python: Option<&Path>, services: &Services) -> Result<Option<Arc<Sandbox>>> {
    let spec = &suite.spec;
    let has_script = |task: &&Task| {
        task.assert.is_some() || task.render.is_some() || task.check_commands().any(|it| spec::names_spec_folder(it))
    };
    let tasks: Vec<_> = spec.tasks.iter().filter(has_script).collect();
    let Some(mut sandbox) = services.workspaces.sandbox.as_deref().filter(|_| !tasks.is_empty()).cloned() else {
        return Ok(None);
    };
    let policy = &mut sandbox.policy;

    let trees: BTreeSet<_> = suite.commits.values().filter_map(|commit| commit.work_tree().cloned()).collect();
    let mut readable = vec![spec.folder.clone()];
    readable.extend(suite.skills.iter().map(|skill| skill.folder.clone()));
    readable.extend(suite.plugins.iter().map(|plugin| plugin.folder.clone()));
    readable.extend(spec.inputs.iter().flatten().chain(&spec.sandbox.readable).chain(&spec.sandbox.linked).cloned());
    for task in tasks {
        readable.extend(task.inputs.iter().flatten().cloned());
        readable.extend(task.files.iter().filter_map(|fixture| fixture.source()).map(Path::to_owned));
        let of_checks = task.run_checks().flat_map(RunCheck::paths_beside_spec).map(|path| spec.folder.join(path));
        for script in of_checks.chain(task.assert.as_ref().and_then(Assert::file).map(Path::to_owned)) {
            readable.extend([host::real(&script).with_file_name(""), script]);
        }
    }
    // A link at the top of the spec's folder may be its only way to shared data or packages.
    let entries = host::entries(&spec.folder);
    readable.extend(entries.filter(|path| path.is_symlink()));
    readable.extend(spec.folder.ancestors().map(|above| above.join("node_modules")));
    readable.extend(FOR_RENDERING.map(|name| host::home().join(name)));
    let is_a_repo = |path: &Path| trees.iter().any(|tree| tree.top.starts_with(host::real(path)));
    readable.retain(|path| !is_a_repo(path) || spec.sandbox.readable.contains(path));
    readable.iter().for_each(|path| policy.allow(path, Access::Read));
    for (_, paths) in host::vars(&LIBRARY_VARIABLES) {
        std::env::split_paths(&paths)
            .filter(|path| path.is_absolute())
            .for_each(|path| policy.allow(&path, Access::Read));
    }
    spec.sandbox.writable.iter().for_each(|path| policy.allow(path, Access::Write));

    let mut finder = Finder::new(policy);
    spec.sandbox.extra_path.iter().for_each(|folder| finder.add_folder(folder));
    let scripts = spec.tasks.iter().filter_map(|task| task.assert.as_ref()?.file());
    let programs = scripts.filter_map(host::interpreter).chain(python.map(Path::to_owned));
    programs.chain([spec.folder.join(".venv/bin/python")]).for_each(|program| finder.add_program(&program));
    readable.extend(spec.sandbox.extra_path.iter().cloned());
    close_code_of(&trees, &readable, policy).await?;
    Ok(Some(Arc::new(sandbox)))
}
