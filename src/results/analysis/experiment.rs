//! The runs of one command, grouped, compared and ranked.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::activation::{Choice, Takeover};
use super::compare::{Comparison, Standing};
use super::engines::EngineChange;
use super::group::{ArmComparison, Group, is_of_spec};
use super::rounds;
use super::sections::SectionResult;
use super::warnings::{self, Warning};
use crate::base::spend::Spend;
use crate::base::{Result, text};
use crate::results::record::{Meta, Run};

pub struct ExperimentResults<'a> {
    pub runs: &'a [Run],
    /// The groups are in the order of the runs.
    pub groups: Vec<Group<'a>>,
    /// Each later engine against the first.
    pub engines: Vec<EngineChange<'a>>,
    pub warnings: Vec<Warning>,
    pub paid: Paid,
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
    /// The number of attempts that `--until-sure` did without.
    pub saved_attempts: usize,
    #[serde(flatten)]
    pub spend: Spend,
    /// The simulated user's part of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_spend: Option<Spend>,
}

/// What to call the spec of `meta` among `runs`: by its skill, or as exactly as it takes to tell it from the others.
pub fn spec_name(meta: &Meta, runs: &[Run]) -> String {
    let others = || runs.iter().map(|run| &run.meta).filter(|other| !is_of_spec(meta, other));
    let skill = |meta: &Meta| meta.skill_or_spec().to_owned();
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
    if runs
        .iter()
        .any(|run| (&run.meta.agent.backend, &run.meta.agent.model) != (&meta.agent.backend, &meta.agent.model))
    {
        parts.push(meta.requested_engine());
    }
    if !meta.is_base() || (parts.is_empty() && runs.len() > 1) {
        parts.push(meta.arm_label());
    }
    parts.join(", ")
}

/// Scores from two judges are not on one scale.
pub fn unlike_judges(runs: &[Run]) -> Option<String> {
    let judges: BTreeSet<_> = runs.iter().filter_map(|run| run.meta.judge.backend.as_ref()).collect();
    (judges.len() > 1).then(|| {
        format!(
            "each agent is its own judge ({}), which may sway their scores; choose one judge for all with --judge-model",
            text::list(judges)
        )
    })
}

/// How many of `comparisons` have enough attempts to show anything.
pub(super) fn telling<'a>(comparisons: impl Iterator<Item = &'a Comparison<'a>>) -> usize {
    comparisons.filter(|comparison| comparison.evidence.can_show_anything()).count()
}

fn of_arms<'a>(groups: &'a [Group<'a>]) -> impl Iterator<Item = &'a Comparison<'a>> {
    groups.iter().flat_map(|group| &group.comparisons).map(|compared| &compared.comparison)
}

/// The comparisons of one command share one 5% of false alarms, and one of false gains.
fn correct_for_their_number(groups: &mut [Group], count: usize) {
    for ArmComparison { comparison, is_identical, .. } in groups.iter_mut().flat_map(|group| &mut group.comparisons) {
        let conclusion = &mut comparison.conclusion;
        *conclusion = comparison.evidence.conclude(conclusion.margin, count);
        if *is_identical {
            (conclusion.standing, conclusion.no_worse) = (Standing::Unchanged, conclusion.margin.map(|_| true));
        }
    }
}

fn warnings_of(runs: &[Run], groups: &[Group]) -> Vec<Warning> {
    let judges = unlike_judges(runs).map(|text| Warning { text, remedy: "To compare them, judge all with one model." });
    let mut all = Vec::from_iter(judges);
    all.extend(warnings::across(&Vec::from_iter(runs), |run| spec_name(&run.meta, runs)));
    let mut rises = IndexMap::<_, Vec<_>>::new();
    for compared in groups.iter().flat_map(|group| &group.comparisons) {
        if let Some(rise) = &compared.comparison.notices.rise_in_timeouts {
            let text = format!("compared with {}, {rise}", compared.name());
            rises.entry(text).or_default().push(spec_name(&compared.run.meta, runs));
        }
    }
    for SectionResult { run, lacked, worth, .. } in groups.iter().flat_map(|group| &group.sections) {
        if let Some(rise) = &worth.rise_in_timeouts {
            let text = format!("without the section `{}`, {rise}", lacked.heading);
            rises.entry(text).or_default().push(spec_name(&run.meta, runs));
        }
    }
    all.extend(rises.into_iter().map(|(text, specs)| Warning { text, remedy: warnings::FOR_TIMEOUTS }.about(specs)));
    all
}

impl<'a> ExperimentResults<'a> {
    pub fn of(runs: &'a [Run]) -> Result<Self> {
        Self::among(runs, 0, 0)
    }

    /// The results of some of an experiment's specs. Their verdicts allow for the comparisons of the `rest`, as they do
    /// in the whole.
    pub fn of_part(runs: &'a [Run], rest: &[Run]) -> Result<Self> {
        let rest = ExperimentResults::of(rest)?;
        let between = rest.engines.iter().flat_map(EngineChange::comparisons);
        Self::among(runs, telling(of_arms(&rest.groups)), telling(between))
    }

    fn among(runs: &'a [Run], other_arms: usize, other_engine_pairs: usize) -> Result<Self> {
        let bases = runs.iter().filter(|run| run.meta.is_base());
        let mut groups: Vec<_> = bases.map(|base| Group::of(base, runs)).collect::<Result<_>>()?;
        let count = other_arms + telling(of_arms(&groups));
        correct_for_their_number(&mut groups, count);
        let mut pairs = Vec::new();
        for of_spec in groups.chunk_by(|a, b| is_of_spec(&a.base.meta, &b.base.meta)) {
            let graded = of_spec[1..].iter().filter(|group| !group.base.tasks.iter().all(|task| task.shows_answer));
            pairs.extend(graded.map(|newer| [&of_spec[0], newer]));
        }
        let engines =
            EngineChange::all(&pairs, runs.first().and_then(|run| run.meta.scope.margin), other_engine_pairs)?;
        Ok(Self { runs, warnings: warnings_of(runs, &groups), paid: Paid::of(runs), engines, groups })
    }

    /// What each attempt with the skill as it stands chose to load.
    pub fn choices(&self) -> Vec<Choice<'a>> {
        Choice::all(self.groups.iter().map(|group| group.base))
    }

    pub fn takeover(&self) -> Option<Takeover<'a>> {
        Takeover::worst(&self.choices())
    }

    /// The groups of each spec, one for each engine. The spec that most needs a look comes first.
    pub fn by_spec(&self) -> Vec<&[Group<'a>]> {
        let mut specs: Vec<_> = self.groups.chunk_by(|a, b| is_of_spec(&a.base.meta, &b.base.meta)).collect();
        specs.sort_by_cached_key(|groups| groups.iter().map(Group::rank).min());
        specs
    }
}

impl Paid {
    pub fn of(runs: &[Run]) -> Self {
        let (mut paid, mut first_attempts) = (Self::default(), BTreeSet::new());
        for run in runs {
            paid.spend += run.meta.completion.discarded;
            // Arms that share their attempts would also have shared those that were saved.
            if first_attempts.insert(run.attempts().next().map(|attempt| &attempt.id)) {
                paid.saved_attempts += rounds::saved(run);
            }
            paid.spend += run.decay.iter().map(|decay| decay.planner_spend).sum();
            for attempt in run.all_attempts() {
                paid.unusable_attempts += usize::from(attempt.outcome.is_unusable());
                if attempt.reused_from.is_some() {
                    paid.reused_attempts += 1;
                } else {
                    paid.attempts += 1;
                    paid.unpriced_attempts +=
                        usize::from(attempt.spend.cost_usd.is_none() && attempt.duration_seconds > 0.0);
                    paid.spend += attempt.whole_spend();
                    if let Some(user) = attempt.simulated_user() {
                        *paid.user_spend.get_or_insert_default() += user.spend;
                    }
                }
            }
        }
        paid
    }
}
