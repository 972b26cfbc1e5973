//! What caliper knows of a run, as typed records. `store` reads and writes them.

mod attempt;
mod condition;
pub mod decay;
mod files;
mod label;
mod lack;
mod meta;
mod run;
pub mod shorten;
mod snapshot;
pub mod tuning;
mod turns;
mod weights;

pub use attempt::{
    Activation, AssertResult, Attempt, Body, Detail, Finding, Fingerprint, HookFailure, Judgement, Phase, TurnText,
    Vote,
};
pub use condition::{Condition, Conditions};
pub use files::{ChangedFile, KeptFiles};
pub use label::{Label, Labeller};
pub use lack::Lack;
pub use meta::{
    AgentUsed, ArmKind, Completion, ERA, JudgeUsed, ListingDoubts, Meta, RemovedSection, Scope, ScriptUsed, Setup,
    Shard, engine_name,
};
pub use run::{Confirmation, DEFAULT_K, FileDigests, Run, TaskRecord};
pub use snapshot::{Snapshot, SnapshotFile, SourceKind};
pub use turns::{Ended, OpenedBy, TurnEvents, TurnFacts, TurnLog, UserUsage};
