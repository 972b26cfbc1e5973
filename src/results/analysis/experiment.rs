//! The runs of one command, grouped, compared and ranked.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::compare::{Comparison, Standing};
use super::items::{Across, Credit, Idle};
use super::scores::Scoreboard;
use super::sections::SectionResult;
use super::{rounds, warnings};
use crate::base::spend::Spend;
use crate::base::{Result, text};
use crate::results::record::{Meta, Run, TaskRecord};

pub struct ExperimentResults<'a> {
    pub runs: &'a [Run],
    /// The groups are in the order of the runs.
    pub groups: Vec<Group<'a>>,
    pub warnings: Vec<String>,
    pub paid: Paid,
}

/// The arms of one spec on one engine.
pub struct Group<'a> {
    /// The arm with the skill as it stands.
    pub base: &'a Run,
    pub success: Scoreboard,
    pub activation: Scoreboard,
    pub credit: Credit,
    pub comparisons: Vec<ArmComparison<'a>>,
    /// The arms of `--each-section`, which no gate is about.
    pub sections: Vec<SectionResult<'a>>,
    /// The items that came out the same in all its arms, if it has arms that differ.
    pub idle: Idle<'a>,
}

/// Another arm as A, and the base as B.
pub struct ArmComparison<'a> {
    pub run: &'a Run,
    pub comparison: Comparison<'a>,
    /// Whether the two are the same in every way, and so hold the same attempts.
    pub is_identical: bool,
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

fn is_of_spec(a: &Meta, b: &Meta) -> bool {
    (&a.spec, &a.spec_path) == (&b.spec, &b.spec_path)
}

/// Whether two runs are of the same spec on the same engine.
pub fn is_of_group(a: &Meta, b: &Meta) -> bool {
    is_of_spec(a, b) && (&a.agent.backend, &a.agent.model) == (&b.agent.backend, &b.agent.model)
}

/// Whether an arm has nothing to compare: a control runs no trigger probes.
pub fn has_nothing_to_compare(run: &Run) -> bool {
    run.meta.is_control() && run.tasks.iter().all(TaskRecord::is_probe)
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
            "each agent is its own judge ({}), which may sway their scores; --judge-model gives all the same",
            text::list(judges)
        )
    })
}

/// The comparisons of one command share one 5% of false alarms, and one of false gains.
fn correct_for_their_number(groups: &mut [Group]) {
    let comparisons = groups.iter().flat_map(|group| &group.comparisons);
    let count = comparisons.filter(|compared| compared.comparison.evidence.can_show_anything()).count();
    for ArmComparison { comparison, is_identical, .. } in groups.iter_mut().flat_map(|group| &mut group.comparisons) {
        let conclusion = &mut comparison.conclusion;
        *conclusion = comparison.evidence.conclude(conclusion.margin, count);
        if *is_identical {
            (conclusion.standing, conclusion.no_worse) = (Standing::Unchanged, conclusion.margin.map(|_| true));
        }
    }
}

impl<'a> ExperimentResults<'a> {
    pub fn of(runs: &'a [Run]) -> Result<Self> {
        let bases = runs.iter().filter(|run| run.meta.is_base());
        let mut groups: Vec<_> = bases.map(|base| Group::of(base, runs)).collect::<Result<_>>()?;
        correct_for_their_number(&mut groups);
        let mut folded: IndexMap<String, IndexSet<String>> = IndexMap::new();
        for run in runs {
            for warning in warnings::of(run) {
                folded.entry(warning).or_default().insert(spec_name(&run.meta, runs));
            }
        }
        for compared in groups.iter().flat_map(|group| &group.comparisons) {
            if let Some(rise) = &compared.comparison.notices.rise_in_timeouts {
                let warning = format!("compared with {}, {rise}", compared.name());
                folded.entry(warning).or_default().insert(spec_name(&compared.run.meta, runs));
            }
        }
        for SectionResult { run, lacked, worth, .. } in groups.iter().flat_map(|group| &group.sections) {
            if let Some(rise) = &worth.rise_in_timeouts {
                let warning = format!("without the section `{}`, {rise}", lacked.heading);
                folded.entry(warning).or_default().insert(spec_name(&run.meta, runs));
            }
        }
        let folded =
            folded.iter().map(|(warning, specs)| format!("{}: {warning}", text::excerpt(&text::list(specs), 120)));
        Ok(Self {
            runs,
            warnings: unlike_judges(runs).into_iter().chain(folded).collect(),
            paid: Paid::of(runs),
            groups,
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
        let (sections, others): (Vec<_>, Vec<_>) = others.partition(|run| run.meta.arm.section().is_some());
        let comparisons: Vec<_> = others.iter().map(|run| ArmComparison::of(run, base)).collect::<Result<_>>()?;
        let others: Vec<_> = comparisons.iter().filter(|compared| !compared.is_identical).map(|it| it.run).collect();
        let mut items = Vec::new();
        let by_name = |run: &&'a Run| run.tasks.iter().map(|task| (&task.task_name, task)).collect();
        let others: Vec<HashMap<_, _>> = others.iter().map(by_name).collect();
        for task in &base.tasks {
            let mut tasks: Vec<_> = others.iter().filter_map(|tasks| tasks.get(&task.task_name).copied()).collect();
            if !tasks.is_empty() {
                tasks.push(task);
                items.extend(Across::of(&tasks));
            }
        }
        Ok(Self {
            base,
            success: Scoreboard::of_success(base),
            activation: Scoreboard::of_activation(base),
            credit: Credit::of(base),
            idle: Idle::among(&items),
            sections: SectionResult::all(&sections, base)?,
            comparisons,
        })
    }

    /// Lower is worse: a regression, then a doubt of one, then a run with no score, then by the lower of the
    /// two rates and by their sum.
    pub fn rank(&self) -> (Standing, Option<(u64, u64)>) {
        let rates = [self.success, self.activation].map(|board| board.tally.rate().map(|rate| (rate * 1e6) as u64));
        let lowest = rates.into_iter().flatten().min();
        let sum = rates.into_iter().map(|rate| rate.or(lowest).unwrap_or(0)).sum();
        let worst = self.comparisons.iter().map(ArmComparison::standing).fold(Standing::Improved, Ord::min);
        (worst, lowest.map(|lowest| (lowest, sum)))
    }
}

impl<'a> ArmComparison<'a> {
    fn of(run: &'a Run, base: &'a Run) -> Result<Self> {
        let comparison = Comparison::of(run, base, base.meta.scope.margin)?;
        let shared = comparison.shared_attempts;
        let is_identical = shared > 0 && [run, base].iter().all(|side| side.attempts().count() == shared);
        Ok(Self { run, comparison, is_identical })
    }

    /// What the skill is compared with: `control`, or the ref or the path of its other version.
    pub fn name(&self) -> String {
        match self.run.meta.arm.against() {
            Some(version) if version != "control" => version.to_owned(),
            _ => self.run.meta.arm_label(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.comparison.conclusion.standing
    }

    pub fn has_nothing_to_compare(&self) -> bool {
        has_nothing_to_compare(self.run)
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
