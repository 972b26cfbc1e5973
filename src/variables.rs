//! `${VAR}` in a spec.

use crate::error::{Error, Result};
use crate::redact::Redactor;
use crate::sys::host;

/// `text` with each `${VAR}` filled in from the user's environment, and those values taught to
/// `redactor`. `owner` is the part of the spec to name if one is not set.
pub fn expand(mut text: &str, owner: &str, redactor: &Redactor) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((variable, after)) = rest.split_once('}')
    {
        let value = host::var(variable).ok_or_else(|| {
            Error::environment(format!("{owner} needs ${{{variable}}}, which is not set"))
                .hint(format!("export {variable}"))
        })?;
        redactor.learn(&value);
        expanded += before;
        expanded += &value;
        text = after;
    }
    Ok(expanded + text)
}
