//! What `--model` names.

use std::fmt;
use std::str::FromStr;

use super::{ALL, Backend};
use crate::text;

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

    /// With the model that `decay` defaults to, unless it names one.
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
            None if !written.contains(':') && !name.is_empty() && !ALL.iter().any(is_slip) => {
                Ok(Self { model: Some(name.to_owned()), ..Self::default() })
            }
            None => {
                let hint = text::suggest(name, &ALL.map(|backend| backend.facts().name), "backends");
                Err(format!("unknown backend `{name}`; {hint}"))
            }
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())?;
        self.model.iter().try_for_each(|model| write!(formatter, ":{model}"))
    }
}
