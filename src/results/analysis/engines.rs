//! One engine against another: which does better, and what becomes of each skill on the newer one.

use serde::Serialize;

use super::compare::{Comparison, Conclusion, Measure, Sampler, Standing, Test, TestResults};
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
    pub standing: Standing,
    /// Success, unless only the items show a gain.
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
        let measure = comparison.main_measure();
        Some(Self { standing: comparison.conclusion.standing, measure, test: comparison.test(measure) })
    }
}

impl SkillVerdict {
    /// `between` is about the two engines. `gain` is the standing of `base` against its `control` on the newer one.
    pub fn of(between: &Conclusion, gain: Option<Standing>, base: &Run, control: Option<&Run>) -> Self {
        let is_needless = gain.is_some_and(|gain| !matches!(gain, Standing::Improved | Standing::Regressed))
            && control.is_some_and(|control| does_as_well(control, base, between.margin.unwrap_or(DEFAULT_MARGIN)));
        // An agent that does the work without the skill loses nothing by not loading it.
        let counts = |measure| measure != Measure::Activation || !is_needless;
        if between.alarms.iter().any(|alarm| counts(alarm.fall.measure)) || gain == Some(Standing::Regressed) {
            Self::Broke
        } else if is_needless {
            Self::NoLongerNeeded
        } else if gain == Some(Standing::Improved) {
            Self::StillHelps
        } else {
            Self::NotSure
        }
    }
}

/// Whether `control` is shown to be within `margin` points of `base`. To fail alike does not count.
fn does_as_well(control: &Run, base: &Run, margin: f64) -> bool {
    let evidence = TestResults::of(&Sampler::of(base, control));
    let conclusion = evidence.conclude(Some(margin), 1);
    let succeeds = evidence.test(Measure::Success).b_mean.is_some_and(|rate| rate > margin / 100.0);
    succeeds && conclusion.no_worse == Some(true) && conclusion.is_sure
}

impl<'a> EngineChange<'a> {
    /// Each of `pairs` is a spec on the older engine and on the newer. Gives one change for each two engines.
    pub fn all(pairs: &[[&Group<'a>; 2]], margin: Option<f64>) -> Result<Vec<Self>> {
        let compare = |[old, new]: &[&Group<'a>; 2]| Comparison::of(old.base, new.base, margin);
        let comparisons: Vec<_> = pairs.iter().map(compare).collect::<Result<_>>()?;
        // They share one 5% of false alarms.
        let count = comparisons.iter().filter(|between| between.evidence.can_show_anything()).count();
        let mut changes = indexmap::IndexMap::<_, Vec<_>>::new();
        for (mut between, groups @ [old, new]) in comparisons.into_iter().zip(pairs) {
            between.conclusion = between.evidence.conclude(margin, count);
            let (gains, control) = (groups.map(Gain::of), new.control().map(|control| control.run));
            let verdict = match groups.iter().any(|group| group.base.meta.completion.gave_up) {
                true => SkillVerdict::NotSure,
                false => SkillVerdict::of(&between.conclusion, gains[1].map(|gain| gain.standing), new.base, control),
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
        for SkillChange { between, .. } in &self.skills {
            let (run, meta) = ([between.a, between.b][side], &between.b.meta);
            // Specs of one name are told apart by their paths.
            let has_namesake = self.skills.iter().filter(|other| other.between.b.meta.spec == meta.spec).count() > 1;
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
        assert_eq!(verdict(["✗", "✗", "✗", "✗"], 60), NotSure);
    }

    #[test]
    fn a_skill_broke_if_it_does_worse_than_before_or_than_its_control() {
        assert_eq!(verdict(["✓", "✗", "✓", "✗"], 6), StillHelps);
        assert_eq!(verdict(["✓", "✗", "✗", "✗"], 6), Broke);
        assert_eq!(verdict(["✗", "✗", "✗", "✓"], 6), Broke);
        assert_eq!(verdict(["✓", "✗", "✗", "✗"], 1), NotSure);
    }
}
