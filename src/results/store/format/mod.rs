//! The mapping between records and the saved JSON, which docs/reference/results.md describes.
//!
//! The Python tool's fields keep their names and meanings there. The file also carries figures from
//! `analysis`, which are worked out on each write and ignored on each read, so they cannot go stale.

mod attempt;
mod comparison;
pub(super) mod decay;
pub(super) mod engines;
mod meta;
mod task;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::shared::{self, Pool, Shared};
use crate::base::{Error, Result, host, limits};
use crate::results::analysis::compare::{self, TurnPair};
use crate::results::analysis::conversations::Conversation;
use crate::results::analysis::curve::{self, Point};
use crate::results::analysis::scores::Aggregate;
use crate::results::analysis::warnings;
use crate::results::record::{FileDigests, Meta, Run, Snapshot, TaskRecord};
use decay::{ListedConversation, SavedConversation, SavedDecay};

pub const SCHEMA_VERSION: u32 = 1;
/// The version of the store's files that leave out what many runs share. It is the latest that can be read.
pub(super) const SHARED_SCHEMA_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRun<'a> {
    /// The Python tool's files have none.
    #[serde(default)]
    pub schema_version: u32,
    run: Cow<'a, Meta>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<Shared>,
    #[serde(default)]
    warnings: BTreeSet<String>,
    #[serde(default)]
    skill_snapshots: Cow<'a, [Arc<Snapshot>]>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    plugin_snapshots: Cow<'a, [Arc<Snapshot>]>,
    task_results: Cow<'a, [TaskRecord]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    nearby_files: Option<FileDigests>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decay: Option<SavedDecay>,
    #[serde(default, skip_serializing)]
    conversations: Vec<SavedConversation>,
    #[serde(rename = "conversations", skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    listed_conversations: Vec<ListedConversation<'a>>,
    /// Written by [`super::Portable`].
    #[serde(default, skip_serializing)]
    kept_files: BTreeMap<String, String>,
    #[serde(skip_deserializing)]
    aggregate: Option<Aggregate>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    curve: Option<Vec<Point>>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    against_control: Option<TurnPair>,
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SavedRun::of(self, None).serialize(serializer)
    }
}

impl<'a> SavedRun<'a> {
    /// `run` without the parts that `shared` refers to.
    pub fn of(run: &'a Run, shared: Option<&Shared>) -> Self {
        let is_from_spec = run.decay.as_ref().is_some_and(|decay| decay.is_from_spec);
        let mut saved = Self {
            schema_version: SCHEMA_VERSION,
            run: Cow::Borrowed(&run.meta),
            shared: shared.cloned(),
            warnings: warnings::texts(run),
            skill_snapshots: Cow::Borrowed(&run.skills),
            plugin_snapshots: Cow::Borrowed(&run.plugins),
            task_results: Cow::Borrowed(if run.decay.is_some() { &[] } else { &run.tasks }),
            nearby_files: run.nearby_files.clone(),
            decay: SavedDecay::of(run),
            conversations: Vec::new(),
            listed_conversations: Conversation::all(run)
                .into_iter()
                .map(|it| ListedConversation(it, is_from_spec))
                .collect(),
            kept_files: BTreeMap::new(),
            aggregate: Some(Aggregate::of(run)),
            curve: run.decay.is_some().then(|| curve::curve(run)),
            against_control: compare::against_control(run),
        };
        if shared.is_some() {
            saved.schema_version = SHARED_SCHEMA_VERSION;
            saved.run.to_mut().setup.listing_doubts = Arc::default();
            saved.skill_snapshots.to_mut().retain(|skill| !shared::is_neighbour(skill));
            saved.aggregate = saved.aggregate.map(Aggregate::without_idle_skills);
        }
        saved
    }

    /// The whole run. `path` is the file that this was read from.
    pub fn into_run(self, path: &Path, pool: &mut Pool) -> Result<Run> {
        let mut run = Run {
            meta: self.run.into_owned(),
            warnings: self.warnings,
            skills: self.skill_snapshots.into_owned(),
            plugins: self.plugin_snapshots.into_owned(),
            tasks: self.task_results.into_owned(),
            nearby_files: self.nearby_files,
            files: super::portable::unpack(self.kept_files),
            ..Run::default()
        };
        let not_results = |why: &str| Error::input(format!("{} is not a results file: {why}", host::shown(path)));
        if run.meta.scope.k > 100 * limits::ATTEMPTS {
            return Err(not_results(&format!("k is {}", run.meta.scope.k)));
        }
        pool.complete(&mut run, self.shared, path)?;
        if let Some(decay) = self.decay {
            decay.add_to(&mut run, self.conversations).map_err(not_results)?;
        }
        // These are worked out on each read. In format 1, one of them ends in advice.
        for warning in warnings::from_attempts(&[&run]) {
            run.warnings.retain(|saved| !saved.starts_with(&warning.text));
        }
        Ok(run)
    }
}
