//! The runs of one command, grouped, compared and ranked.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::compare::{Comparison, Verdict};
use super::scores::Scoreboard;
use super::stats::Tally;
use super::warnings;
use crate::error::Result;
use crate::record::{Meta, Run, TaskRecord};
use crate::spend::Spend;
use crate::text;

pub struct Findings<'a> {
    pub runs: &'a [Run],
    /// In the order of the runs.
    pub groups: Vec<Group<'a>>,
    pub warnings: Vec<String>,
    pub paid: Paid,
}

/// The arms of one spec on one engine.
pub struct Group<'a> {
    /// The arm with the skill as it stands.
    pub base: &'a Run,
    pub success: Tally,
    pub activation: Tally,
    pub contrasts: Vec<Contrast<'a>>,
}

/// Another arm as A, and the base as B.
pub struct Contrast<'a> {
    pub run: &'a Run,
    pub comparison: Comparison<'a>,
    /// Whether the two are the same in every way, and so hold the same attempts.
    pub is_identical: bool,
}

/// A comparison in one word, over both success and activation. A regression in either outweighs the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Regressed,
    Improved,
    Inconclusive,
    /// No task has a usable attempt on both sides.
    Unmeasured,
    Unchanged,
}

/// What the runs have cost, with the judge. An attempt that was reused or shared counts where it was paid for.
#[derive(Default, Serialize)]
pub struct Paid {
    pub attempts: usize,
    pub reused_attempts: usize,
    /// Among both.
    pub unusable_attempts: usize,
    /// Paid attempts that reported no cost, which makes that a lower bound.
    pub unpriced_attempts: usize,
    #[serde(flatten)]
    pub spend: Spend,
}

fn is_of_spec(a: &Meta, b: &Meta) -> bool {
    (&a.spec, &a.spec_path) == (&b.spec, &b.spec_path)
}

/// Whether two runs are of the same spec on the same engine.
pub fn is_of_group(a: &Meta, b: &Meta) -> bool {
    is_of_spec(a, b) && (&a.backend, &a.model) == (&b.backend, &b.model)
}

/// What to call the spec of `meta` among `runs`: by its skill, or as exactly as it takes to tell it from the others.
pub fn spec_name(meta: &Meta, runs: &[Run]) -> String {
    let others = || runs.iter().map(|run| &run.meta).filter(|other| !is_of_spec(meta, other));
    let skill = |meta: &Meta| meta.under_test.clone().unwrap_or_else(|| meta.spec.clone());
    let name = skill(meta);
    match &meta.spec_path {
        _ if others().all(|other| skill(other) != name) => name,
        Some(path) if others().any(|other| other.spec == meta.spec) => format!("{name} ({})", path.display()),
        _ if meta.spec.starts_with(&name) => meta.spec.clone(),
        _ => format!("{name} ({})", meta.spec),
    }
}

/// What tells the run of `meta` from the other `runs`, such as `greeter, codex, control`. Empty if there are none.
pub fn arm_name(meta: &Meta, runs: &[Run]) -> String {
    let mut parts = Vec::new();
    if runs.iter().any(|run| !is_of_spec(meta, &run.meta)) {
        parts.push(spec_name(meta, runs));
    }
    if runs.iter().any(|run| (&run.meta.backend, &run.meta.model) != (&meta.backend, &meta.model)) {
        parts.push(meta.requested_engine());
    }
    if !meta.is_base() || (parts.is_empty() && runs.len() > 1) {
        parts.push(meta.arm());
    }
    parts.join(", ")
}

/// Scores from two judges are not on one scale.
pub fn unlike_judges(runs: &[Run]) -> Option<String> {
    let judges: BTreeSet<_> = runs.iter().filter_map(|run| run.meta.judge_backend.as_ref()).collect();
    (judges.len() > 1).then(|| {
        format!(
            "each agent is its own judge ({}), which may sway their scores; --judge-model gives all the same",
            text::list(judges)
        )
    })
}

impl<'a> Findings<'a> {
    pub fn of(runs: &'a [Run]) -> Result<Self> {
        let bases = runs.iter().filter(|run| run.meta.is_base());
        let groups = bases.map(|base| Group::of(base, runs)).collect::<Result<_>>()?;
        let mut folded: IndexMap<String, IndexSet<String>> = IndexMap::new();
        for run in runs {
            for warning in warnings::of(run) {
                folded.entry(warning).or_default().insert(spec_name(&run.meta, runs));
            }
        }
        let folded =
            folded.iter().map(|(warning, specs)| format!("{}: {warning}", text::excerpt(&text::list(specs), 120)));
        Ok(Self {
            runs,
            groups,
            warnings: unlike_judges(runs).into_iter().chain(folded).collect(),
            paid: Paid::of(runs),
        })
    }

    /// The groups of each spec, one for each engine. The spec that most needs a look comes first.
    pub fn by_spec(&self) -> Vec<&[Group<'a>]> {
        let mut specs: Vec<_> = self.groups.chunk_by(|a, b| is_of_spec(&a.base.meta, &b.base.meta)).collect();
        specs.sort_by_cached_key(|groups| groups.iter().map(Group::rank).min());
        specs
    }
}

impl<'a> Group<'a> {
    fn of(base: &'a Run, runs: &'a [Run]) -> Result<Self> {
        let others = runs.iter().filter(|run| !run.meta.is_base() && is_of_group(&run.meta, &base.meta));
        Ok(Self {
            base,
            success: Scoreboard::of(base, TaskRecord::success).tally,
            activation: Scoreboard::of(base, TaskRecord::activation).tally,
            contrasts: others.map(|run| Contrast::of(run, base)).collect::<Result<_>>()?,
        })
    }

    /// Lower is worse: a regression, then a run with no score, then by the lower of the two rates and by their sum.
    pub fn rank(&self) -> (bool, Option<(u64, u64)>) {
        let rates = [self.success, self.activation].map(|tally| tally.rate().map(|rate| (rate * 1e6) as u64));
        let lowest = rates.into_iter().flatten().min();
        let sum = rates.into_iter().map(|rate| rate.or(lowest).unwrap_or(0)).sum();
        (
            self.contrasts.iter().all(|contrast| contrast.standing() != Standing::Regressed),
            lowest.map(|lowest| (lowest, sum)),
        )
    }
}

impl<'a> Contrast<'a> {
    fn of(run: &'a Run, base: &'a Run) -> Result<Self> {
        let comparison = Comparison::of(run, base)?;
        let shared = comparison.shared_attempts;
        let is_identical = shared > 0 && [run, base].iter().all(|side| side.attempts().count() == shared);
        Ok(Self { run, comparison, is_identical })
    }

    /// What the skill is compared with: `control`, or the ref or the path of its other version.
    pub fn name(&self) -> String {
        match &self.run.meta.against {
            Some(version) if version != "control" => version.clone(),
            _ => self.run.meta.arm(),
        }
    }

    pub fn standing(&self) -> Standing {
        match [self.comparison.verdict, self.comparison.activation_verdict] {
            _ if self.is_identical => Standing::Unchanged,
            verdicts if verdicts.contains(&Verdict::Regressed) => Standing::Regressed,
            verdicts if verdicts.contains(&Verdict::Improved) => Standing::Improved,
            _ if self.comparison.success_test.tasks + self.comparison.activation_test.tasks == 0 => {
                Standing::Unmeasured
            }
            _ => Standing::Inconclusive,
        }
    }

    /// Whether there is nothing to compare: a control has no score for trigger probes.
    pub fn is_moot(&self) -> bool {
        self.run.meta.control && self.run.tasks.iter().all(TaskRecord::is_probe)
    }
}

impl Paid {
    fn of(runs: &[Run]) -> Self {
        let mut paid = Self::default();
        for run in runs {
            paid.spend += run.meta.discarded;
            for attempt in run.attempts() {
                paid.unusable_attempts += usize::from(attempt.outcome.is_unusable());
                if attempt.reused_from.is_some() {
                    paid.reused_attempts += 1;
                } else {
                    paid.attempts += 1;
                    paid.unpriced_attempts +=
                        usize::from(attempt.spend.cost_usd.is_none() && attempt.duration_seconds > 0.0);
                    paid.spend += attempt.spend + attempt.judge.spend;
                }
            }
        }
        paid
    }
}
