//! Whether an entry wants the skill to load.

use serde_json::Value;

use super::keys::{self, Keys};
use super::owner::OwningSkill;
use super::remarks::Remarks;
use crate::base::Result;

fn flag(value: &Value) -> Option<bool> {
    match keys::scalar(value)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "1" | "1.0" => Some(true),
        "false" | "no" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// What a word such as `no_trigger` says.
fn word(value: &Value) -> Option<bool> {
    match keys::plain(value.as_str()?).trim_start_matches("should") {
        "trigger" | "activate" => Some(true),
        "notrigger" | "nottrigger" | "donottrigger" | "nontrigger" | "notactivate" => Some(false),
        _ => None,
    }
}

fn take_stated(entry: &mut Keys, remarks: &Remarks) -> Result<Option<bool>> {
    for (names, when_true) in [(keys::SHOULD_TRIGGER, true), (&["should_not_trigger"], false)] {
        if let Some((key, value)) = entry.take_if(names, |value| !keys::is_blank(value)) {
            let said = flag(&value).or_else(|| word(&value).filter(|_| when_true));
            let said = said.ok_or_else(|| remarks.refusal(&format!("has a `{key}` that is neither true nor false")))?;
            return Ok(Some(said == when_true));
        }
    }
    if let Some((_, value)) = entry.take_if(&["trigger"], Value::is_boolean) {
        return Ok(flag(&value));
    }
    Ok(entry.take_if(&["expected", "expect"], |value| word(value).is_some()).and_then(|(_, value)| word(&value)))
}

/// Takes the keys that say whether the skill should load out of `entry`, and returns what they say.
///
/// `names_owner` is whether any entry of the file names the skill. If so, any other name must be another skill's.
pub fn take(entry: &mut Keys, owner: &OwningSkill, names_owner: bool, remarks: &mut Remarks) -> Result<Option<bool>> {
    let stated = take_stated(entry, remarks)?;
    let Some((key, value)) = entry.take_if(keys::EXPECTED_SKILL, |value| value.is_null() || value.is_string()) else {
        return Ok(stated);
    };
    let named = match keys::scalar(&value).filter(|name| !keys::is_among(name, &["none", "null"])) {
        None => false,
        Some(name) if owner.is_called(&name) => true,
        Some(other) => {
            let should_load = stated.or(names_owner.then_some(false));
            remarks.other_skill(&other, should_load);
            return Ok(should_load);
        }
    };
    if stated.is_some_and(|stated| stated != named) {
        remarks.contradiction(&key);
    }
    Ok(stated.or(Some(named)))
}
