//! What `--model` names.

use std::fmt;
use std::str::FromStr;

use super::{ALL, Backend};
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
        Self { backend: ALL[0], model: None }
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
        let is_slip =
            |backend: &&dyn Backend| strsim::damerau_levenshtein(&name.to_lowercase(), backend.facts().program) <= 1;
        match ALL.into_iter().find(is_named) {
            Some(backend) => Ok(Self { backend, model: Some(model.to_owned()).filter(|model| !model.is_empty()) }),
            None if !written.contains(':') && can_be_a_model(name) && !ALL.iter().any(is_slip) => {
                Ok(Self { model: Some(name.to_owned()), ..Self::default() })
            }
            None => {
                let hint = text::suggest(name, &ALL.map(|backend| backend.facts().name), "backends");
                Err(format!("unknown backend `{name}`; {hint}"))
            }
        }
    }
}

/// A gateway's models can have any name, so only what is plainly a program is ruled out.
fn can_be_a_model(name: &str) -> bool {
    const OTHER_AGENTS: &str = "aider amp antigravity auggie cline continue crush cursor cursor-agent devin droid goose \
        kilo kiro openhands qwen qwen-code roo trae vibe warp windsurf zed gemini-cli codex-cli copilot-cli github-copilot";
    let is_path = name.starts_with(['.', '/', '~']) || [".sh", ".py", ".js"].iter().any(|end| name.ends_with(end));
    !name.is_empty() && !is_path && !OTHER_AGENTS.split_whitespace().any(|agent| name.eq_ignore_ascii_case(agent))
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        self.model.iter().try_for_each(|model| write!(formatter, ":{model}"))
    }
}
