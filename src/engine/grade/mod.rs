//! What an attempt is graded by: activation, cheats, `checks`, the assert and the judge.

pub mod activation;
pub mod assert;
pub mod blind;
pub mod changes;
pub mod cheat;
pub mod checkpoint;
pub mod claims;
pub mod contents;
pub mod evidence;
mod images;
pub mod judge;
pub mod keep;
pub mod lacks;
pub mod missing;
pub mod probe;
pub mod prompt;
mod question;
pub mod run_check;
pub mod shell;
pub mod test_settings;
pub mod trace;
pub mod votes;
