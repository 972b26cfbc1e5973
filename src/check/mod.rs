//! Hooks, asserts, `checks:` and the judge. They produce evidence; `attempt` decides the outcome.

pub mod assert;
pub mod changes;
pub mod claims;
pub mod hook;
pub mod judge;
pub mod prompt;
