//! What the result of a tuning holds only if a body is tuned.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::base::{Result, text};
use crate::engine::plan::Subject;
use crate::results::analysis::compare::Fall;
use crate::results::analysis::sections::Blocker;
use crate::workflow::tune::Tuner;
use crate::workflow::tune::body::coverage::Passage;
use crate::workflow::tune::body::{self, BodyTarget};
use crate::workflow::tune::search::{Candidate, Search};
use crate::workflow::tune::split::Part;

#[derive(Serialize)]
pub struct BodyResult<'a> {
    /// Why attempts failed, in the rewriter's words.
    pub causes: IndexSet<&'a str>,
    /// The edits of the candidate that met the original, with those that it builds on.
    pub edits: Vec<Reason<'a>>,
    /// The whole text of each file that the recommended candidate changes.
    pub files: IndexMap<&'a str, String>,
    /// What the agent reads in each use.
    pub tokens: Tokens,
    /// What it reads of a skill only if it opens the files.
    pub reference_tokens: Tokens,
    pub broken: Option<Fall<'a>>,
    /// About the `--k` that a shorter body would need, if that is far more than the cap.
    pub k_needed: Option<usize>,
    pub untested: Vec<Passage>,
    /// All the passages, if some are untested.
    #[serde(skip)]
    pub passages: Vec<Passage>,
    #[serde(skip)]
    pub blocker: Option<Blocker<'a>>,
    #[serde(skip)]
    pub is_of_rules: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Tokens {
    pub original: usize,
    /// `None` if no candidate met the original.
    pub candidate: Option<usize>,
}

#[derive(Serialize)]
pub struct Reason<'a> {
    pub file: &'a str,
    pub reason: &'a str,
}

/// One candidate for a body.
#[derive(Serialize)]
pub struct Edited<'a> {
    pub builds_on: Option<usize>,
    #[serde(skip)]
    pub is_built_on: bool,
    /// Its own edits, without those that it builds on.
    pub edits: Vec<Reason<'a>>,
    /// The change from the original, unless its edits could not be made.
    pub diff: Option<String>,
    pub tokens: Option<usize>,
}

fn reasons(candidate: &Candidate, first: usize) -> Vec<Reason<'_>> {
    candidate.change.edits[first..].iter().map(|edit| Reason { file: &edit.file, reason: &edit.reason }).collect()
}

impl<'a> Edited<'a> {
    pub fn of(candidate: &'a Candidate, search: &Search, diff: Option<String>) -> Self {
        let inherited = search.parent_of(candidate).map_or(0, |parent| parent.change.edits.len());
        let tokens = (candidate.length > 0).then(|| text::tokens(candidate.length));
        Self {
            builds_on: candidate.parent,
            is_built_on: search.is_built_on(candidate),
            edits: reasons(candidate, inherited),
            diff,
            tokens,
        }
    }
}

impl<'a> BodyResult<'a> {
    pub fn of(tuner: &'a Tuner, target: &'a BodyTarget, search: &'a Search, has_won: bool) -> Result<Self> {
        let (files, held_out, redactor) = (&target.files, search.held_out(), &tuner.services.redactor);
        let finalist = search.best().filter(|_| held_out.is_some());
        let (before, after) = (files.edited(&[])?, finalist.map(|it| files.edited(&it.change.edits)).transpose()?);
        let changes = after.iter().filter(|_| has_won).flat_map(|after| files.changes(&before, after));
        let is_of_rules = matches!(files.subject, Subject::Rules(_));
        let in_references =
            |bodies: &Vec<String>| if is_of_rules { 0 } else { text::tokens(bodies[1..].concat().chars().count()) };
        let comparisons = || held_out.iter().flat_map(|held_out| &held_out.comparisons);
        let cleaned = |passage: &Passage| Passage { text: redactor.cleaned(&passage.text), ..passage.clone() };
        Ok(Self {
            causes: tuner.state.causes.iter().map(String::as_str).collect(),
            edits: finalist.map(|finalist| reasons(finalist, 0)).unwrap_or_default(),
            files: changes.map(|(name, [_, after])| (name, redactor.cleaned(after))).collect(),
            tokens: Tokens {
                original: text::tokens(body::length(&files.subject)),
                candidate: finalist.map(|finalist| text::tokens(finalist.length)),
            },
            reference_tokens: Tokens { original: in_references(&before), candidate: after.as_ref().map(in_references) },
            broken: search.recheck().and_then(|recheck| recheck.broken).or(comparisons().find_map(|it| it.broken)),
            k_needed: search.pairs_out_of_reach().map(|pairs| pairs.div_ceil(tuner.split.tasks(Part::HeldOut).count())),
            untested: target.untested.iter().map(cleaned).collect(),
            passages: if target.untested.is_empty() { Vec::new() } else { target.passages()? },
            blocker: search.blocker().or(comparisons().find_map(|it| it.blocker)),
            is_of_rules,
        })
    }
}
