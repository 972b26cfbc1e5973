//! Sets an agent up in a workspace: its skills, its login and its configuration.

use super::{Agent, Installation, plugins};
use crate::agent::backend::{Dialogue, Launch, Login, Opened, Role};
use crate::base::transcript::Planted;
use crate::base::{Blamed, Result};
use crate::sys::process::Command;
use crate::sys::workspace::Workspace;

/// Gives the CLI's command, with its environment and no arguments, and the dialogue to hold with it.
pub fn install(
    agent: &Agent,
    login: &Login,
    installation: &Installation,
    role: Role,
    history: &[Planted],
    workspace: &mut Workspace,
) -> Result<(Command, Box<dyn Dialogue>)> {
    if let Some(customizations) = &installation.customizations {
        customizations.files.write_to(&workspace.home).cannot("copy your customizations")?;
    }
    let backend = agent.engine.backend;
    plugins::install_with_skills(backend, installation, workspace).cannot("install the skills")?;
    workspace.set_up_home(&installation.extra_path)?;
    for (name, contents) in &login.files {
        workspace.write_private(name, contents)?;
    }
    for (name, contents) in &login.credentials {
        workspace.write_private(name, contents)?;
    }
    for (name, target) in &login.links {
        workspace.link_private(name, target)?;
    }
    // A variable may name a bundle of certificates, or a file of credentials.
    for value in login.env.iter().map(|(_, value)| value).chain(installation.env.values()) {
        workspace.allow_named(value.as_ref());
    }
    // Only the login may choose the provider, or the run would not be paid for as it says.
    let mut passed = installation.env.clone();
    passed.retain(|name, _| !agent.facts().is_steered_by(name));
    let own = installation.customizations.as_ref().map(|customizations| &customizations.setup);
    let launch = Launch {
        role,
        program: &agent.program,
        version: &agent.version,
        login,
        policy: &agent.policy,
        skills: &installation.skills,
        plugins: &installation.plugins,
        servers: &plugins::servers(backend, installation, workspace)?,
        claude_code: &installation.claude_code,
        env: &passed,
        history,
        own,
    };
    let Opened { env, dialogue } = backend.open(&launch, workspace)?;

    let mut command = agent.command(workspace, &installation.extra_path).envs(passed).envs(login.env.clone()).envs(env);
    if login.is_scripted {
        // A proxy in the user's or the task's settings must not come between the CLI and the scripted model.
        command = command.envs([("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")]);
    }
    Ok((command, dialogue))
}
