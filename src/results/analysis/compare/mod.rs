//! Two runs side by side. Pure arithmetic over their records.

mod ablation;
mod alarms;
mod conclusion;
pub mod confirmation;
mod curves;
pub mod differences;
mod fall;
mod notices;
mod sample;
#[cfg(test)]
mod tests;
mod verdict;

use serde::Serialize;

use crate::base::{Error, Result};
use crate::results::analysis::items::{Across, Credit, Idle};
use crate::results::analysis::scores::Totals;
use crate::results::analysis::stats::{self, Interval, TOLERANCE, Tally, means};
use crate::results::record::{Attempt, Run, TaskRecord};
pub use ablation::NEEDLESS_TASKS;
pub use conclusion::{Conclusion, Standing, TestResults};
pub use curves::{TurnPair, against_control};
use differences::Pairing;
pub use fall::Fall;
pub use notices::{Drift, Notices, rise_in_timeouts};
pub use sample::{MEASURES, Measure, Sampler, Unknowns};
pub use verdict::{Method, More, Test, Verdict};

/// Run B set against run A. Every delta is B less A, and every pair has A first.
pub struct Comparison<'a> {
    pub a: &'a Run,
    pub b: &'a Run,
    pub tasks: Pairing<'a>,
    pub items: Items<'a>,
    pub costs: Costs,
    /// For two runs of `decay`, the test at each checkpoint that both have.
    pub turns: Vec<TurnPair>,
    pub method: Method,
    pub evidence: TestResults<'a>,
    pub conclusion: Conclusion<'a>,
    /// How many attempts at the paired tasks are unusable or missing.
    pub unknown_attempts: usize,
    /// How many attempts both runs hold. The tests leave those out.
    pub shared_attempts: usize,
    pub notices: Notices<'a>,
}

/// The checks, asserts and expectations of the paired tasks.
pub struct Items<'a> {
    /// Whether some task has several items.
    pub has_partial_credit: bool,
    /// The items whose rate differs, the largest change first.
    pub moved: Vec<Across<'a>>,
    pub idle: Idle<'a>,
    /// How many items of usable attempts have no verdict, in both runs together.
    pub ungraded: usize,
}

pub struct Costs {
    pub totals: [Totals; 2],
    pub tokens_per_attempt: Option<Change>,
    pub cost_per_attempt: Option<Change>,
}

/// What a usable attempt takes on each side, as the mean of the tasks' means.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub a_mean: f64,
    pub b_mean: f64,
    pub delta: f64,
    pub interval: Option<Interval>,
}

impl Change {
    pub fn in_tokens(sampler: &Sampler) -> Option<Self> {
        Self::of(sampler, |attempt| Some(attempt.spend.tokens()? as f64))
    }

    fn of(sampler: &Sampler, amount: fn(&Attempt) -> Option<f64>) -> Option<Self> {
        let strata = sampler.amounts(amount);
        let [a_mean, b_mean] = stats::means(&strata)?;
        Some(Self { a_mean, b_mean, delta: b_mean - a_mean, interval: means::welch_interval(&strata) })
    }
}

fn refuse_unlike(a: &Run, b: &Run) -> Result<()> {
    let (why, hint) = if a.meta.era != b.meta.era {
        (
            "they are of different eras: one pasted its skill into the prompt, and the other installed it",
            "run the older spec again",
        )
    } else if a.meta.rehearsal != b.meta.rehearsal {
        ("one is a rehearsal, whose scores come from a script", "compare two real runs, or two rehearsals")
    } else if a.decay.is_some() != b.decay.is_some() {
        ("one is a run of `decay` and the other is not", "compare two of a kind")
    } else {
        return Ok(());
    };
    Err(Error::input(format!("these runs cannot be compared: {why}")).hint(hint))
}

impl<'a> Comparison<'a> {
    /// `margin` is in points.
    pub fn of(a: &'a Run, b: &'a Run, margin: Option<f64>) -> Result<Self> {
        Self::among(1, a, b, margin)
    }

    /// Compares two runs, with the tests and intervals corrected for being one of so many `peers`.
    pub fn among(peers: usize, a: &'a Run, b: &'a Run, margin: Option<f64>) -> Result<Self> {
        refuse_unlike(a, b)?;
        let (tasks, sampler) = (Pairing::to_compare(a, b), Sampler::of(a, b).among(peers));
        let evidence = TestResults::of(&sampler);
        Ok(Self {
            a,
            b,
            items: Items::of(a, b, &tasks),
            costs: Costs {
                totals: [a, b].map(Totals::of),
                tokens_per_attempt: Change::in_tokens(&sampler),
                cost_per_attempt: Change::of(&sampler, |attempt| attempt.spend.cost_usd),
            },
            turns: curves::pair(&sampler),
            method: sampler.method,
            conclusion: evidence.conclude(margin, peers),
            unknown_attempts: sampler.unknowns(),
            shared_attempts: sampler.shared.len(),
            notices: Notices::of(a, b, &tasks, &sampler),
            tasks,
            evidence,
        })
    }

    pub fn test(&self, measure: Measure) -> Test {
        self.evidence.test(measure)
    }

    /// The measure to show if there is room for only one. It is success, unless only another has a verdict or any figure.
    pub fn main_measure(&self) -> Measure {
        let verdict = match self.conclusion.standing {
            Standing::Improved => Some(Verdict::Improved),
            Standing::Regressed | Standing::Doubtful => Some(Verdict::Regressed),
            _ => None,
        };
        let measured = || sample::MEASURES.into_iter().filter(|measure| self.test(*measure).tasks > 0);
        let decisive = measured().find(|measure| Some(self.test(*measure).verdict) == verdict);
        decisive.or_else(|| measured().next()).unwrap_or(Measure::Success)
    }

    /// The tasks that the verdicts leave out, because one side has no usable attempt.
    pub fn tasks_left_out(&self) -> impl Iterator<Item = &TaskRecord> {
        self.tasks.pairs.iter().filter(|(a, b)| a.has_no_usable_attempt() || b.has_no_usable_attempt()).map(|(a, _)| *a)
    }

    /// The names of the tasks that have a success on at most one side, apart from the probes.
    pub fn unmeasured(&self) -> Vec<&'a str> {
        let is_unmeasured = |(a, b): &&(&TaskRecord, &TaskRecord)| {
            a.success().total.min(b.success().total) == 0 && !(a.is_probe() && b.is_probe())
        };
        self.tasks.pairs.iter().filter(is_unmeasured).map(|(a, _)| a.task_name.as_str()).collect()
    }

    /// Each side's attempts, pooled over the tasks that both measured.
    pub fn pooled(&self, measure: fn(&TaskRecord) -> Tally) -> [Tally; 2] {
        let tallies = self.tasks.pairs.iter().map(|(a, b)| (measure(a), measure(b)));
        let both = tallies.filter(|(a, b)| a.total > 0 && b.total > 0);
        [both.clone().map(|(a, _)| a).sum(), both.map(|(_, b)| b).sum()]
    }
}

impl<'a> Items<'a> {
    fn of(a: &Run, b: &Run, tasks: &Pairing<'a>) -> Self {
        let items: Vec<_> = tasks.pairs.iter().flat_map(|&(a, b)| Across::of(&[a, b])).collect();
        let size = |item: &Across| item.delta().unwrap_or(0.0).abs();
        let mut moved: Vec<_> = items.iter().filter(|item| size(item) > TOLERANCE).cloned().collect();
        moved.sort_by(|a, b| size(b).total_cmp(&size(a)));
        let ungraded = Credit::of(a).ungraded + Credit::of(b).ungraded;
        Self { has_partial_credit: !items.is_empty(), moved, idle: Idle::among(&items), ungraded }
    }
}
