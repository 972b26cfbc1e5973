//! Two runs that differ only in what one of them left out.

use std::collections::BTreeSet;

use super::differences::Pairing;
use crate::base::text;
use crate::input::plugin;
use crate::results::record::{Run, TaskRecord};

/// Starts each note of [`needless`].
pub const NEEDLESS_TASKS: &str = "These tasks do not need";

/// What `without` lacks, if it is `with` less exactly what it says that it ablated.
pub fn ablated_from<'a>(without: &'a Run, with: &Run) -> Option<Vec<&'a String>> {
    // What a plugin brings goes with it.
    let is_gone = |plugin: &str| without.meta.ablated.contains(&plugin::label(plugin));
    let members = |run: &Run| -> BTreeSet<String> {
        let servers = run.meta.setup.mcp_servers.iter().flatten();
        let servers =
            servers.filter(|name| !plugin::servers::split_name(name).is_some_and(|(plugin, _)| is_gone(plugin)));
        let installed = run.installed().filter(|skill| !skill.plugin.as_deref().is_some_and(is_gone));
        installed
            .map(|skill| skill.name.clone())
            .chain(servers.map(|name| format!("mcp:{name}")))
            .chain(run.meta.ablated.iter().filter(|name| with.skill_lacking(name).is_none()).cloned())
            .collect()
    };
    let customizations =
        |run: &Run| (run.meta.setup.user_customizations, run.meta.setup.loaded_user_customizations.clone());
    let lacking: Vec<_> = without.meta.ablated.iter().filter(|name| !with.meta.ablated.contains(name)).collect();
    let is_ablation = !lacking.is_empty()
        && with.meta.ablated.iter().all(|name| without.meta.ablated.contains(name))
        && members(without) == members(with)
        && customizations(without) == customizations(with);
    is_ablation.then_some(lacking)
}

/// What a sentence calls something that a run records as ablated.
pub fn in_words(ablated: &str) -> String {
    plugin::labelled(ablated).map_or(ablated.to_owned(), |name| format!("the plugin {name}"))
}

/// Says which tasks pass every time without what was `ablated`.
pub fn needless(without: &Run, with: &Run, ablated: &[&String]) -> Vec<String> {
    let always_passes = |task: &TaskRecord| task.success().rate() == Some(1.0);
    let pairs = Pairing::to_compare(without, with)
        .pairs
        .into_iter()
        .filter(|(without, with)| always_passes(without) && always_passes(with));
    let skills: Vec<_> = ablated.iter().map(|name| without.skill_lacking(name).unwrap_or(name)).collect();
    let is_rules = |name: &str| with.meta.rules.as_deref() == Some(name);
    let (loaded, idle): (Vec<_>, Vec<_>) = pairs.map(|(_, with)| with).partition(|task| {
        skills.iter().any(|name| name.starts_with("mcp:") || plugin::labelled(name).is_some() || is_rules(name))
            || task.attempts.iter().flat_map(|it| &it.activation.loaded).flatten().any(|name| skills.contains(&&**name))
    });
    let what = if ablated.iter().all(|name| name.starts_with("mcp:")) {
        "server"
    } else if ablated.iter().all(|name| plugin::labelled(name).is_some()) {
        "plugin"
    } else if ablated.iter().all(|name| without.skill_lacking(name).is_some()) {
        "section"
    } else if ablated.iter().all(|name| is_rules(name)) {
        "rules"
    } else {
        "skill"
    };
    let note = |(tasks, why): (Vec<&TaskRecord>, &str)| {
        let names = text::excerpt(&text::list(tasks.iter().map(|task| task.title())), 300);
        (!tasks.is_empty()).then(|| {
            format!(
                "{NEEDLESS_TASKS} the {what}: both arms pass{why}. They say nothing of {}: {names}",
                text::list(ablated.iter().map(|name| in_words(name)))
            )
        })
    };
    [(idle, ", and it never loaded"), (loaded, "")].into_iter().filter_map(note).collect()
}
