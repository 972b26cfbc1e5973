//! What every attempt of a run depends on, besides its skills, its engine and its task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A digest for each condition that applies.
pub type Conditions = BTreeMap<Condition, String>;

/// Each is saved under the words that a message uses for it. Those words, and the order here, go
/// into fingerprints, so a change to either would put saved attempts out of `--reuse`'s reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    #[serde(rename = "--include")]
    Included,
    #[serde(rename = "`mcp`")]
    Servers,
    #[serde(rename = "`sandbox.env`")]
    Variables,
    #[serde(rename = "`sandbox`")]
    Sandbox,
    #[serde(rename = "the provider settings")]
    Provider,
    #[serde(rename = "the user customizations")]
    Customizations,
    #[serde(rename = "the provider's port or headers")]
    Connection,
}

serde_plain::derive_display_from_serialize!(Condition);
