//! What the flags of `tune` ask for, and the state that a tuning starts from.

use std::path::PathBuf;

use serde_json::json;

use super::description::gather;
use super::stages::HOW_TO_START_ANEW;
use crate::agent::backend::Engine;
use crate::base::{Error, Result, digest, text};
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Subject};
use crate::results::record::tuning::{Goal, Tuning};
use crate::results::store::{self, Store};

const DEFAULT_PROBE_STEPS: u32 = 3;

/// The most rounds at the held-out half of so many `tasks`. It takes more pairs of attempts to show that nothing has
/// changed than to show a gain.
pub fn default_cap(goal: Goal, tasks: usize) -> u32 {
    const PAIRS_FOR_A_MARGIN: usize = 120;
    if goal.margin().is_some() { (PAIRS_FOR_A_MARGIN / tasks.div_ceil(2).max(1)).max(20) as u32 } else { 10 }
}

/// What the flags ask for. What is `None` or empty is that of the tuning being resumed, or else the default.
pub struct TuningRequest {
    /// Its margin is the default unless `options` has one.
    pub goal: Goal,
    /// The options that every stage runs with.
    pub options: Options,
    pub seed: Option<u64>,
    pub candidates: Vec<String>,
    pub rewriter: Option<Engine>,
    pub writes: bool,
}

impl TuningRequest {
    /// The state to start from, with its file if it is being resumed.
    pub(super) fn state(
        &self,
        suites: &[Suite],
        is_rehearsal: bool,
        store: &Store,
    ) -> Result<(Option<PathBuf>, Tuning)> {
        let Self { goal, options, seed, candidates, rewriter, .. } = self;
        // The tuning of a description is known by its specs with `activates`, if it has any.
        let labelled = if *goal == Goal::Description { suites.partition_point(gather::has_labels) } else { 0 };
        let suites = if labelled > 0 { &suites[..labelled] } else { suites };
        let skills: Vec<_> = suites.iter().map(Suite::name).collect();
        let specs: Vec<_> =
            suites.iter().map(|suite| store.spec_path(&suite.spec.path).display().to_string()).collect();
        let engines: Vec<_> = options.engines.iter().map(ToString::to_string).collect();
        let mut known_by = vec![json!(specs), json!(skills), json!(engines), json!(is_rehearsal)];
        known_by.extend((*goal != Goal::Description).then(|| json!(goal)["target"].take()));
        let subject = digest::short(&known_by.into());
        let original = match suites.first().and_then(Suite::subject_with_body) {
            Some(Subject::Skill(skill)) if *goal == Goal::Description => skill.front.description.clone(),
            Some(Subject::Skill(skill)) => skill.files.digest(),
            Some(Subject::Rules(rules)) => rules.digest(),
            _ => String::new(),
        };
        let (path, mut state) = if options.resume {
            self.latest_match(&subject, &original, store).map(|(path, state)| (Some(path), state))?
        } else {
            let graded = suites.iter().flat_map(|suite| &suite.spec.tasks).filter(|task| !task.is_probe());
            let state = Tuning {
                schema_version: store::SCHEMA_VERSION,
                subject,
                goal: *goal,
                original: original.clone(),
                seed: seed.unwrap_or(0),
                takes_all_tests: true,
                k: default_cap(*goal, graded.count()),
                probe_steps: DEFAULT_PROBE_STEPS,
                own_candidates: candidates.clone(),
                ..Tuning::default()
            };
            (None, state)
        };
        (state.k, state.probe_steps) = (options.k.unwrap_or(state.k), options.probe_steps.unwrap_or(state.probe_steps));
        state.held_out_steps = options.probe_steps.or(state.held_out_steps);
        state.rewriter = rewriter.as_ref().map(ToString::to_string).or(state.rewriter);
        Ok((path, state))
    }

    /// The latest tuning of `subject` that began from `original`, and with the flags that are given now.
    fn latest_match(&self, subject: &str, original: &str, store: &Store) -> Result<(PathBuf, Tuning)> {
        let Self { goal, options, seed, candidates, .. } = self;
        let mut refusal = None;
        for found in store.tunings_of(subject) {
            let (path, state) = found?;
            let changes = [
                (if *goal == Goal::Description { "the description" } else { "the text" }, original != state.original),
                ("--margin", options.margin.is_some() && options.margin != state.goal.margin()),
                ("--seed", seed.is_some_and(|seed| seed != state.seed)),
                ("--candidate", !candidates.is_empty() && *candidates != state.own_candidates),
            ];
            let Some((what, _)) = changes.iter().find(|(_, has_changed)| *has_changed) else {
                return Ok((path, state));
            };
            let may_be_written = original != state.original && state.has_ended;
            let hint = format!(
                "{}{HOW_TO_START_ANEW}",
                if may_be_written { "if --write did that, all is done; otherwise " } else { "" }
            );
            refusal.get_or_insert(Error::input(format!("cannot resume: {what} changed")).hint(hint));
        }
        Err(refusal.unwrap_or_else(|| {
            let engines = text::list(&options.engines);
            Error::input(format!("there is no tuning of this {} on {engines} to resume", goal.text()))
                .hint("give the same --body, --shorten, -m and --rehearse as before, or run it without --resume")
        }))
    }
}
