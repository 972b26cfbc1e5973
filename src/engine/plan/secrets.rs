//! Learns the credentials in all that a spec hands to an agent, a server or a hook.

use std::collections::HashSet;
use std::path::Path;
use std::ptr;

use super::ignored;
use super::suite::Suite;
use crate::agent::Installation;
use crate::base::host;
use crate::base::redact::{Context, Redactor};
use crate::base::transcript::Planted;
use crate::input::skill::{Origin, Skill};
use crate::input::spec::{Assert, Task};
use crate::sys::bundle::Bundle;

/// What an arm leaves out is scanned too, so that all the arms of a spec are redacted alike.
pub async fn learn(suites: &[Suite], installations: &[&Installation], redactor: &Redactor) {
    let skills = installations.iter().flat_map(|it| &it.skills).chain(suites.iter().flat_map(Suite::all_skills));
    let plugins = installations.iter().flat_map(|it| &it.plugins).chain(suites.iter().flat_map(|it| &it.plugins));
    let mut sets: Vec<_> = skills.map(|skill| (&skill.origin, &*skill.folder, &*skill.files)).collect();
    for plugin in plugins {
        plugin.servers.values().for_each(|server| server.learn_secrets(redactor));
        sets.push((&plugin.origin, &plugin.folder, &plugin.files));
    }
    learn_from_files(sets, redactor).await;
    let mut seen = HashSet::new();
    let rules = installations.iter().flat_map(|it| &it.rules).chain(suites.iter().flat_map(|it| &it.rules));
    for rules in rules.filter(|rules| seen.insert(rules.digest())) {
        let files = rules.files(&host::file_name(&rules.path));
        learn_from_files(vec![(&Origin::Path, &rules.top, &files)], redactor).await;
    }

    for installation in installations {
        learn_declared(&installation.env, redactor);
    }
    suites.iter().flat_map(|suite| suite.spec.mcp.values()).for_each(|server| server.learn_secrets(redactor));
    learn_from_tasks(suites.iter().flat_map(|suite| &suite.spec.tasks), redactor);
}

pub async fn learn_from_skills(skills: &[&Skill], redactor: &Redactor) {
    learn_from_files(skills.iter().map(|skill| (&skill.origin, &*skill.folder, &*skill.files)).collect(), redactor)
        .await;
}

async fn learn_from_files(mut sets: Vec<(&Origin, &Path, &Bundle)>, redactor: &Redactor) {
    // Many arms share one set of files.
    let mut seen = HashSet::new();
    sets.retain(|(.., files)| seen.insert(ptr::from_ref(*files).addr()));
    sets.iter().for_each(|(.., files)| files.learn_secrets(redactor));
    let local = sets.into_iter().filter(|(origin, ..)| matches!(origin, Origin::Path));
    ignored::learn(&local.map(|(_, folder, files)| (folder, files)).collect::<Vec<_>>(), redactor).await;
}

pub fn learn_from_tasks<'a>(tasks: impl IntoIterator<Item = &'a Task>, redactor: &Redactor) {
    let mut seen = HashSet::new();
    for task in tasks {
        learn_declared(&task.env, redactor);
        for fixture in task.all_files().filter(|fixture| seen.insert(*fixture)) {
            fixture.learn_secrets(redactor);
        }
        let commands = task.prepare.iter().chain(task.check_commands());
        for script in task.hooks().chain(commands).chain(task.assert.as_ref().and_then(Assert::python)) {
            redactor.scan(script, Context::Prose);
        }
        for turn in task.history.iter().flat_map(|history| &history.turns) {
            match turn {
                Planted::User(text) | Planted::Assistant(text) => redactor.scan(text, Context::Prose),
                Planted::Shell { run, output } => redactor.scan(&format!("{run}\n{output}"), Context::Prose),
            }
        }
        if let Some(session) = task.claude_code.as_ref().and_then(|settings| settings.session.as_ref()) {
            // Each message is one string of JSON, in which a line ends with these two characters.
            redactor.scan(&session.replace("\\n", "\n"), Context::Prose);
        }
    }
}

/// The few variables that a spec sets are often a service's login, so their names are read as loosely as a login's.
pub(super) fn learn_declared<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>, redactor: &Redactor) {
    for (name, value) in variables {
        redactor.learn_named(name, value);
        redactor.scan_variables([(name, value)]);
    }
}
