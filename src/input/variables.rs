//! `${VAR}` in a spec or a plugin.

use std::path::Path;

use crate::base::redact::Redactor;
use crate::base::{Error, Result, host};

/// Claude Code fills these in with a plugin's folder, and with one for it to write to.
pub const PLUGIN_VARIABLES: [&str; 2] = ["${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PLUGIN_DATA}"];

/// `text` with each `${VAR}` filled in from the user's environment, and those values taught to
/// `redactor`. `owner` is the part of the spec to name if one is not set.
pub fn expand(text: &str, owner: &str, redactor: &Redactor) -> Result<String> {
    replace(text, |variable| {
        let value = host::var(variable).ok_or_else(|| unset(variable, owner))?;
        redactor.learn(&value);
        Ok(value)
    })
}

/// `text` with each `${VAR}` or `${VAR:-default}` filled in as Claude Code does for a plugin. The plugin's own
/// variables stay, since each attempt has other values for them.
pub fn expand_in_plugin(text: &str, owner: &str, redactor: &Redactor) -> Result<String> {
    replace(text, |written| {
        let (variable, default) = written.split_once(":-").map_or((written, None), |(name, rest)| (name, Some(rest)));
        let as_written = format!("${{{variable}}}");
        if PLUGIN_VARIABLES.contains(&&*as_written) {
            return Ok(as_written);
        } else if variable == "CLAUDE_PROJECT_DIR" {
            // A server starts in the workdir.
            return Ok(".".to_owned());
        } else if variable.starts_with("user_config.") {
            return Err(Error::input(format!("{owner} needs {as_written}, which caliper cannot ask a user for"))
                .hint("leave the server out with --ablate mcp:NAME, or stand in for it with `mocks:`"));
        }
        match host::var(variable) {
            // A folder such as the home is no secret, and is in many paths.
            Some(value) if Path::new(&value).is_dir() => Ok(value),
            Some(_) => expand(&as_written, owner, redactor),
            None => default.map(str::to_owned).ok_or_else(|| unset(variable, owner)),
        }
    })
}

fn unset(variable: &str, owner: &str) -> Error {
    Error::environment(format!("{owner} needs ${{{variable}}}, which is not set")).hint(format!("export {variable}"))
}

/// `text` with each `${NAME}` replaced by its value. A value is not searched for further names.
pub fn replace(mut text: &str, value_of: impl Fn(&str) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((variable, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &value_of(variable)?;
        text = after;
    }
    Ok(expanded + text)
}
