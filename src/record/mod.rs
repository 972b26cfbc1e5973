//! What caliper knows of a run, as typed records. `store` reads and writes them.

mod attempt;
pub mod decay;
mod outcome;
mod run;
mod snapshot;

pub use attempt::{Attempt, Body, ChangedFile, Detail, Finding, Fingerprint, HookFailure, Phase};
pub use outcome::{Finish, Outcome};
pub use run::{ERA, Meta, Run, SCHEMA_VERSION, ScriptUsed, Shard, TaskRecord, engine_name};
pub use snapshot::{Snapshot, SnapshotFile, SourceKind};
