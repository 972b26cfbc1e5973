//! One engine against another: which does better, and what becomes of each skill on the newer one.

use serde::Serialize;

use super::compare::{Comparison, Conclusion, Measure, Sampler, Standing, Test, TestResults, Verdict};
use super::group::Group;
use crate::base::Result;
use crate::results::record::{Run, TaskRecord};

/// Without `--margin`, a skill is no longer needed if the control is shown to be within this many points of it.
pub const DEFAULT_MARGIN: f64 = 10.0;

/// What becomes of a skill on the newer engine. The one that most needs a look sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SkillVerdict {
    Broke,
    NoLongerNeeded,
    NotSure,
    StillHelps,
}

/// What a skill adds to its control on one engine.
#[derive(Clone, Copy, Serialize)]
pub struct Gain {
    /// What it comes to over all the tasks, allowing for the number of comparisons.
    pub verdict: Verdict,
    /// How many single tasks are shown to do worse with the skill.
    pub broken_tasks: usize,
    /// Success, unless only the items have a verdict.
    pub measure: Measure,
    #[serde(flatten)]
    pub test: Test,
}

/// One spec on two engines.
pub struct SkillChange<'a> {
    pub verdict: SkillVerdict,
    /// The skill as it stands, on the older engine as A and on the newer as B.
    pub between: Comparison<'a>,
    /// The gain on each of the two engines, if it has a control.
    pub gains: [Option<Gain>; 2],
}

/// The specs that two engines have in common.
pub struct EngineChange<'a> {
    /// There is at least one, and the worst comes first.
    pub skills: Vec<SkillChange<'a>>,
    pub margin: Option<f64>,
}

impl Gain {
    pub fn of(group: &Group) -> Option<Self> {
        let comparison = &group.control().filter(|_| !group.base.meta.completion.gave_up)?.comparison;
        let (conclusion, measure) = (&comparison.conclusion, comparison.main_measure());
        let (verdict, mut test) = (total_verdict(&comparison.evidence, conclusion), comparison.test(measure));
        // The attempts without a verdict could put the gain outside the interval of the others.
        if let Some((without, with)) = test.a_range.zip(test.b_range) {
            test.interval =
                test.interval.map(|it| it.widened_to(with.low - without.high).widened_to(with.high - without.low));
        }
        Some(Self { verdict, broken_tasks: conclusion.broken_tasks.len(), measure, test })
    }
}

/// The verdict on a comparison's totals. One task that broke does not undo a gain over all of them.
pub fn total_verdict(evidence: &TestResults, conclusion: &Conclusion) -> Verdict {
    match conclusion.standing {
        Standing::Improved => Verdict::Improved,
        Standing::Regressed if conclusion.has_alarm_in_totals() => Verdict::Regressed,
        Standing::Regressed if evidence.test(Measure::Success).verdict == Verdict::Improved => Verdict::Improved,
        _ => Verdict::Inconclusive,
    }
}

impl SkillVerdict {
    /// `between` is about the two engines. `control` is the newer one's, with the verdict on what `base` adds to it.
    pub fn of(between: &Conclusion, base: &Run, control: Option<(&Run, Verdict)>) -> Self {
        let is_needless = control.is_some_and(|(control, gain)| match gain {
            Verdict::Improved => false,
            Verdict::Regressed => true,
            Verdict::Inconclusive => does_as_well(control, base, between.margin.unwrap_or(DEFAULT_MARGIN)),
        });
        // An agent that does the work without the skill loses nothing by not loading it.
        let counts = |measure| measure != Measure::Activation || !is_needless;
        if between.alarms.iter().any(|alarm| counts(alarm.fall.measure)) {
            Self::Broke
        } else if is_needless {
            Self::NoLongerNeeded
        } else if control.is_some_and(|(_, gain)| gain == Verdict::Improved) {
            Self::StillHelps
        } else {
            Self::NotSure
        }
    }
}

/// Whether `control` is shown to be within `margin` points of `base`. To fail alike at most attempts does not count.
fn does_as_well(control: &Run, base: &Run, margin: f64) -> bool {
    let evidence = TestResults::of(&Sampler::of(base, control));
    let conclusion = evidence.conclude(Some(margin), 1);
    let succeeds = evidence.test(Measure::Success).b_mean.is_some_and(|rate| rate >= 0.5);
    succeeds && conclusion.no_worse == Some(true) && conclusion.is_sure
}

impl<'a> EngineChange<'a> {
    /// Each of `pairs` is a spec on the older engine and on the newer. Gives one change for each two engines.
    /// They share one 5% of false alarms with each other, and with so many `other_pairs`.
    pub fn all(pairs: &[[&Group<'a>; 2]], margin: Option<f64>, other_pairs: usize) -> Result<Vec<Self>> {
        let compare = |[old, new]: &[&Group<'a>; 2]| Comparison::of(old.base, new.base, margin);
        let comparisons: Vec<_> = pairs.iter().map(compare).collect::<Result<_>>()?;
        let count = other_pairs + super::experiment::telling(comparisons.iter());
        let mut changes = indexmap::IndexMap::<_, Vec<_>>::new();
        for (mut between, groups @ [old, new]) in comparisons.into_iter().zip(pairs) {
            between.conclusion = between.evidence.conclude(margin, count);
            let (gains, control) = (groups.map(Gain::of), new.control().map(|control| control.run));
            let verdict = match groups.iter().any(|group| group.base.meta.completion.gave_up) {
                true => SkillVerdict::NotSure,
                false => {
                    SkillVerdict::of(&between.conclusion, new.base, control.zip(gains[1].map(|gain| gain.verdict)))
                }
            };
            let engines = [old, new].map(|group| group.base.meta.requested_engine());
            changes.entry(engines).or_default().push(SkillChange { verdict, between, gains });
        }
        let change = |mut skills: Vec<SkillChange<'a>>| {
            skills.sort_by_key(|skill| skill.verdict);
            Self { skills, margin }
        };
        Ok(changes.into_values().map(change).collect())
    }

    /// The comparison of each spec on the two engines.
    pub fn comparisons(&self) -> impl Iterator<Item = &Comparison<'a>> {
        self.skills.iter().map(|skill| &skill.between)
    }

    /// A run on the older engine, and one on the newer.
    pub fn runs(&self) -> [&'a Run; 2] {
        [self.skills[0].between.a, self.skills[0].between.b]
    }

    /// Gives `read` the comparison of the two engines over the tasks of all the specs.
    pub fn overall<T>(&self, read: impl FnOnce(&Comparison) -> T) -> Option<T> {
        if let [only] = &self.skills[..] {
            return Some(read(&only.between));
        }
        let [a, b] = [0, 1].map(|side| self.pooled(side));
        Comparison::of(&a, &b, self.margin).ok().map(|comparison| read(&comparison))
    }

    /// One side's runs as if they were one.
    fn pooled(&self, side: usize) -> Run {
        let mut pooled = Run { meta: self.runs()[side].meta.clone(), ..Run::default() };
        pooled.meta.scope.shard = None;
        for between in self.comparisons() {
            let (run, meta) = ([between.a, between.b][side], &between.b.meta);
            // Specs of one name are told apart by their paths.
            let has_namesake = self.comparisons().filter(|other| other.b.meta.spec == meta.spec).count() > 1;
            let spec = meta
                .spec_path
                .as_ref()
                .filter(|_| has_namesake)
                .map_or(meta.spec.clone(), |it| it.display().to_string());
            let rounds = run.attempts().map(|attempt| attempt.number).max().filter(|_| run.meta.scope.until_sure);
            pooled.meta.scope.k = pooled.meta.scope.k.max(run.meta.scope.k);
            pooled.tasks.extend(run.tasks.iter().map(|task| TaskRecord {
                task_name: format!("{spec}: {}", between.b.title_of(&task.task_name)),
                k: Some(run.k_of(task).min(rounds.unwrap_or(u32::MAX))),
                ..task.clone()
            }));
        }
        pooled
    }
}

#[cfg(test)]
mod tests {
    use super::SkillVerdict::{self, *};
    use crate::results::analysis::experiment::ExperimentResults;
    use crate::results::record::ArmKind;
    use crate::testing::run_of;

    /// The marks are of one task with the skill and without it, on the older engine and then on the newer.
    fn verdict(marks: [&str; 4], times: usize) -> SkillVerdict {
        let mut runs = marks.map(|marks| run_of(&[&marks.repeat(times)]));
        for (index, run) in runs.iter_mut().enumerate() {
            run.meta.agent.model = Some(if index < 2 { "old" } else { "new" }.into());
            run.meta.arm = if index % 2 == 0 { ArmKind::Base } else { ArmKind::Control };
        }
        ExperimentResults::of(&runs).unwrap().engines[0].skills[0].verdict
    }

    #[test]
    fn a_skill_is_needless_only_by_a_margin() {
        assert_eq!(verdict(["✓", "✗", "✓", "✓"], 6), NotSure);
        assert_eq!(verdict(["✓", "✗", "✓", "✓"], 60), NoLongerNeeded);
        assert_eq!(verdict(["✓", "✗", "✓", "✓✓✓E"], 60), NotSure);
        assert_eq!(verdict(["✓✗✗✗✗", "✓✗✗✗✗", "✓✗✗✗✗", "✓✗✗✗✗"], 60), NotSure);
    }

    #[test]
    fn a_skill_broke_if_it_does_worse_than_before() {
        assert_eq!(verdict(["✓", "✗", "✓", "✗"], 6), StillHelps);
        assert_eq!(verdict(["✓", "✗", "✗", "✗"], 6), Broke);
        assert_eq!(verdict(["✓", "✗", "✗", "✓"], 6), Broke);
        assert_eq!(verdict(["✗", "✓", "✗", "✓"], 6), NoLongerNeeded);
        assert_eq!(verdict(["✓", "✗", "✗", "✗"], 1), NotSure);
    }
}
