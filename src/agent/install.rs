//! Sets an agent up in a workspace: its skills, its login and its configuration.

use super::{Agent, Kit};
use crate::backend::{Brief, Dialogue, Login, Opened, Role};
use crate::error::{Blamed, Result};
use crate::process::Command;
use crate::transcript::Planted;
use crate::workspace::Workspace;

/// Gives the CLI's command, with its environment and no arguments, and the dialogue to hold with it.
pub fn install(
    agent: &Agent,
    login: &Login,
    kit: &Kit,
    role: Role,
    history: &[Planted],
    workspace: &mut Workspace,
) -> Result<(Command, Box<dyn Dialogue>)> {
    if let Some(customizations) = &kit.customizations {
        customizations.files.write_to(&workspace.home).cannot("copy your customizations")?;
    }
    for skill in &kit.skills {
        let folder = workspace.home.join(agent.facts().skills_root).join(&**skill.name());
        skill.files.write_to(&folder).cannot(format_args!("install the skill `{}`", skill.name()))?;
    }
    workspace.furnish(&kit.extra_path)?;
    for (name, contents) in &login.files {
        workspace.write_private(name, contents)?;
    }
    for (name, contents) in &login.credentials {
        workspace.write_private(name, contents)?;
    }
    for (name, target) in &login.links {
        workspace.link_private(name, target)?;
    }
    // Only the login may choose the provider, or the run would not be paid for as it says.
    let mut passed = kit.env.clone();
    passed.retain(|name, _| !agent.facts().is_steered_by(name));
    let own = kit.customizations.as_ref().map(|customizations| &customizations.setup);
    let brief = Brief {
        role,
        program: &agent.program,
        login,
        policy: &agent.policy,
        skills: &kit.skills,
        servers: &kit.servers,
        env: &passed,
        history,
        own,
    };
    let Opened { env, dialogue } = agent.engine.backend.open(&brief, workspace)?;

    let mut command =
        workspace.agent_command(&agent.program, &kit.extra_path).envs(passed).envs(login.env.clone()).envs(env);
    if login.is_scripted {
        // A proxy in the user's or the task's settings must not come between the CLI and the scripted model.
        command = command.envs([("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")]);
    }
    Ok((command, dialogue))
}
