//! What the flags of `tune` ask for, and the state that a tuning starts from.

use std::path::PathBuf;

use serde_json::json;

use super::description::gather;
use super::stages::HOW_TO_START_ANEW;
use crate::agent::backend::Engine;
use crate::base::{Error, Result, digest, text};
use crate::engine::plan::Options;
use crate::engine::plan::suite::Suite;
use crate::results::record::tuning::Tuning;
use crate::results::store::{self, Store};

pub const DEFAULT_CAP: u32 = 10;
const DEFAULT_PROBE_STEPS: u32 = 3;

/// What the flags ask for. What is `None` or empty is that of the tuning being resumed, or else the default.
pub struct TuningRequest {
    /// The options that every stage runs with.
    pub options: Options,
    pub seed: Option<u64>,
    pub candidates: Vec<String>,
    pub rewriter: Option<Engine>,
}

impl TuningRequest {
    /// The state to start from, with its file if it is being resumed.
    pub(super) fn state(
        &self,
        suites: &[Suite],
        is_rehearsal: bool,
        store: &Store,
    ) -> Result<(Option<PathBuf>, Tuning)> {
        let Self { options, seed, candidates, rewriter } = self;
        // A tuning is known by its specs with `activates`, if it has any.
        let labelled = suites.partition_point(gather::has_labels);
        let suites = if labelled > 0 { &suites[..labelled] } else { suites };
        let skills: Vec<_> = suites.iter().map(Suite::name).collect();
        let specs: Vec<_> =
            suites.iter().map(|suite| store.spec_path(&suite.spec.path).display().to_string()).collect();
        let engines: Vec<_> = options.engines.iter().map(ToString::to_string).collect();
        let subject = digest::short(&json!([specs, skills, engines, is_rehearsal]));
        let original =
            suites.first().and_then(Suite::skill_under_test).map(|it| it.front.description.clone()).unwrap_or_default();
        let (path, mut state) = if options.resume {
            let none = || {
                Error::input(format!("there is no tuning of this skill on {} to resume", text::list(&engines)))
                    .hint("give the same -m and --rehearse as before, or run it without --resume")
            };
            store.latest_tuning(&subject)?.map(|(path, state)| (Some(path), state)).ok_or_else(none)?
        } else {
            let state = Tuning {
                schema_version: store::SCHEMA_VERSION,
                subject,
                original: original.clone(),
                seed: seed.unwrap_or(0),
                takes_all_tests: true,
                k: DEFAULT_CAP,
                probe_steps: DEFAULT_PROBE_STEPS,
                own_candidates: candidates.clone(),
                ..Tuning::default()
            };
            (None, state)
        };
        let changes = [
            ("the description", original != state.original),
            ("--seed", seed.is_some_and(|seed| seed != state.seed)),
            ("--candidate", !candidates.is_empty() && *candidates != state.own_candidates),
        ];
        if let Some((what, _)) = changes.iter().find(|(_, has_changed)| *has_changed) {
            return Err(Error::input(format!("cannot resume: {what} changed")).hint(HOW_TO_START_ANEW));
        }
        (state.k, state.probe_steps) = (options.k.unwrap_or(state.k), options.probe_steps.unwrap_or(state.probe_steps));
        state.held_out_steps = options.probe_steps.or(state.held_out_steps);
        state.rewriter = rewriter.as_ref().map(ToString::to_string).or(state.rewriter);
        Ok((path, state))
    }
}
