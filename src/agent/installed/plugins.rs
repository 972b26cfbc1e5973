//! Puts plugins into a workspace. An agent that loads no plugins gets their skills and servers one by one.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;
use std::{fs, io};

use super::Installation;
use crate::agent::backend::Backend;
use crate::base::{Result, transcript};
use crate::input::mcp::{self, Server, Servers, Transport};
use crate::input::plugin::{self, servers};
use crate::input::skill::{SKILL_FILE, Skill};
use crate::input::{mock, variables};
use crate::sys::bundle::Bundle;
use crate::sys::workspace::Workspace;

/// Writes a copy of each plugin, and puts the skills where the agent looks for them.
pub fn install_with_skills(
    backend: &dyn Backend,
    installation: &Installation,
    workspace: &mut Workspace,
) -> io::Result<()> {
    let (home, seen_home) = (&workspace.home.clone(), workspace.seen_home());
    for plugin in &installation.plugins {
        let [root, data] = plugin::folders(&plugin.name, home);
        plugin.files.write_to(&root)?;
        fs::create_dir_all(data)?;
        // A link may lead to the environment's Python, or to a package beside the plugin.
        let outside = plugin::packages::copy(&plugin.folder, &root, &workspace.view.seen(&root))?;
        workspace.allow_programs(&outside);
    }
    let mut alone = Vec::new();
    for skill in &installation.skills {
        if let Some(member) = &skill.plugin {
            let [root, _] = plugin::folders(&member.plugin, home);
            // A skill at the top of its plugin has no file of its own but this one.
            match skill.files.files.get(Path::new(SKILL_FILE)).filter(|_| member.place.as_os_str().is_empty()) {
                Some(file) => file.write_to(&root.join(SKILL_FILE))?,
                None => skill.files.write_to(&root.join(&member.place))?,
            }
        }
        if skill.plugin.is_none() || !backend.loads_plugins() {
            alone.push((OsStr::new(&**skill.name()), files_alone(skill, &seen_home)));
        }
    }
    workspace.install_skills(backend.facts().skills_root, alone.iter().map(|(name, files)| (*name, &**files)).collect())
}

/// The files of a skill that is installed on its own. Its plugin's variables are filled in, or it could not find the
/// rest of its plugin.
fn files_alone<'a>(skill: &'a Skill, home: &Path) -> Cow<'a, Bundle> {
    let Some(member) = skill.plugin.as_ref().filter(|_| skill.plugin_variable().is_some()) else {
        return Cow::Borrowed(&skill.files);
    };
    let (mut files, text) = (Bundle::clone(&skill.files), plugin::fill_in(&skill.text(), &member.plugin, home));
    files.files.entry(SKILL_FILE.into()).and_modify(|file| *file = file.with_bytes(text.as_bytes()));
    Cow::Owned(files)
}

/// The name that `backend` is given for the server with the full name `name`. `all` are the full names of every server.
pub fn server_name(backend: &dyn Backend, name: &str, all: &[&String]) -> String {
    let Some((plugin, own)) = servers::split_name(name).filter(|_| !backend.loads_plugins()) else {
        return name.to_owned();
    };
    let is_shared = all.iter().filter(|other| servers::is_called(other, own)).count() > 1;
    mcp::name_in_tools(&if is_shared { format!("{plugin}_{own}") } else { own.to_owned() })
}

/// `server`, which has the full name `name`, as it runs from the copy of its plugin under `home`.
fn in_copy(name: &str, server: &Server, home: &Path) -> Server {
    let mut server = server.clone();
    let Some((plugin, _)) = servers::split_name(name) else { return server };
    if server.transport == Transport::Stdio {
        for variable in variables::PLUGIN_VARIABLES {
            server.env.insert(variable.trim_matches(['$', '{', '}']).to_owned(), variable.to_owned());
        }
    }
    for text in server.texts_mut() {
        *text = plugin::fill_in(text, plugin, home);
    }
    server
}

/// The servers and the mocks as `backend` is to start them.
pub fn servers(backend: &dyn Backend, installation: &Installation, workspace: &mut Workspace) -> Result<Servers> {
    let (all, mut servers) = (installation.server_names(), Servers::new());
    for (index, name) in all.iter().enumerate() {
        let server = match installation.mocks.get(*name) {
            Some(tools) => mock::server::install(tools, &format!("{index}.json"), workspace)?,
            None => in_copy(name, &installation.servers[*name], &workspace.seen_home()),
        };
        servers.insert(server_name(backend, name, &all), server);
    }
    Ok(servers)
}

/// `message` with any skill that it invokes called as `backend` knows it.
pub fn with_known_name<'a>(message: &'a str, skills: &[Skill], backend: &dyn Backend) -> Cow<'a, str> {
    let rewritten = transcript::invocation(message).and_then(|(name, _)| {
        let skill = skills.iter().find(|skill| skill.is_called(name))?;
        let is_known = backend.loads_plugins() && skill.later_name.is_none();
        (!is_known).then(|| message.replacen(name, skill.name(), 1))
    });
    rewritten.map_or(message.into(), Cow::Owned)
}
