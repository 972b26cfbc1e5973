//! What `--model` names.

use std::fmt;
use std::str::FromStr;

use super::{Backend, NATIVE, all, broken_profiles};
use crate::base::text;

/// A backend and, optionally, one of its models: `codex`, `codex:gpt-5.5`, or a bare model.
#[derive(Clone)]
pub struct Engine {
    pub backend: &'static dyn Backend,
    pub model: Option<String>,
}

impl Engine {
    pub fn name(&self) -> &'static str {
        self.backend.facts().name
    }

    /// The same backend, on its default model.
    pub fn plain(&self) -> Self {
        Self { backend: self.backend, model: None }
    }

    /// This engine, with the default model for `decay` if it names none.
    pub fn for_decay(&self) -> Self {
        let model = self.model.as_deref().or(self.backend.facts().decay_model);
        Self { backend: self.backend, model: model.map(str::to_owned) }
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self { backend: NATIVE[0], model: None }
    }
}

impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), &self.model) == (other.name(), &other.model)
    }
}

impl FromStr for Engine {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (name, model) = written.trim().split_once(':').unwrap_or((written.trim(), ""));
        let is_named = |backend: &&dyn Backend| backend.facts().name == name || backend.facts().aliases.contains(&name);
        let model = Some(model.to_owned()).filter(|model| !model.is_empty());
        if let Some(backend) = all().find(is_named) {
            return Ok(Self { backend, model });
        } else if let Some((_, error)) = broken_profiles().find(|(broken, _)| *broken == name) {
            return Err(error.to_line());
        }
        let is_slip = |known: &str| strsim::damerau_levenshtein(&name.to_lowercase(), known) <= 1;
        let may_mean = |backend: &dyn Backend| is_slip(backend.facts().name) || is_slip(backend.facts().program);
        if !written.contains(':') && can_be_a_model(name) && !all().any(may_mean) {
            return Ok(Self { model: Some(name.to_owned()), ..Self::default() });
        }
        let hint = text::suggest(name, &Vec::from_iter(all().map(|backend| backend.facts().name)), "backends");
        Err(format!("unknown backend `{name}`; {hint}\n\nTo add an agent, write a profile: see docs/guides/agents.md"))
    }
}

/// A gateway's models can have any name, so only what is plainly a program is ruled out.
fn can_be_a_model(name: &str) -> bool {
    const OTHER_AGENTS: &str = "aider amp antigravity auggie continue crush cursor cursor-agent devin droid goose kilo \
        kiro mistral-vibe openhands qwen-code roo trae warp windsurf zed codex-cli github-copilot";
    let is_path = name.starts_with(['.', '/', '~']) || [".sh", ".py", ".js"].iter().any(|end| name.ends_with(end));
    !name.is_empty() && !is_path && !OTHER_AGENTS.split_whitespace().any(|agent| name.eq_ignore_ascii_case(agent))
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        self.model.iter().try_for_each(|model| write!(formatter, ":{model}"))
    }
}
