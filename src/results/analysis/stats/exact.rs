//! The exact permutation test, stratified by task, for runs whose k was fixed beforehand.
//!
//! If the two runs do not differ, any split of a task's attempts between them is as likely as the one
//! that was seen. The test counts the splits that give a delta as large. For passes and failures at
//! one k, this is the conditional test of Birch (1964).

use std::collections::BTreeMap;

use statrs::function::factorial::ln_binomial;

use super::{SMALLEST_P, Score, Stratum, TOLERANCE};

/// Chances below this are dropped, which keeps a distribution narrow. Together they are far less than [`SMALLEST_P`].
const NEGLIGIBLE: f64 = 1e-30;

/// A distribution with more values than this is rounded to this many steps.
const MOST_STEPS: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Atom {
    value: f64,
    chance: f64,
}

/// The atoms are in the order of their values.
struct Distribution(Vec<Atom>);

impl Distribution {
    fn certain(value: f64) -> Self {
        Self(vec![Atom { value, chance: 1.0 }])
    }

    fn of(mut atoms: Vec<Atom>) -> Self {
        atoms.retain(|atom| atom.chance > NEGLIGIBLE);
        if atoms.len() > MOST_STEPS {
            atoms = rounded(&atoms);
        }
        atoms.sort_by(|a, b| a.value.total_cmp(&b.value));
        let same = atoms.chunk_by(|a, b| b.value - a.value < TOLERANCE);
        Self(
            same.map(|same| Atom { value: same[0].value, chance: same.iter().map(|atom| atom.chance).sum() }).collect(),
        )
    }

    /// What this distribution adds to a sum when the other term has the outcome `other`.
    fn given(&self, other: Atom) -> impl Iterator<Item = Atom> {
        self.0.iter().map(move |atom| Atom { value: atom.value + other.value, chance: atom.chance * other.chance })
    }

    fn plus(&self, other: &Self) -> Self {
        Self::of(other.0.iter().flat_map(|&atom| self.given(atom)).collect())
    }

    /// The distribution of a task's delta, over all the ways to split its attempts.
    fn of_delta(stratum: &Stratum) -> Self {
        let [in_a, in_b] = stratum.sides().map(|side| side.len() as f64);
        let mut values: Vec<f64> = stratum.values().collect();
        values.sort_by(f64::total_cmp);
        // Every score starts in A. Equal scores are then dealt together, keyed by the places that B has left.
        let start = Self::certain(-values.iter().sum::<f64>() / in_a);
        let mut by_places = BTreeMap::from([(in_b as u64, start)]);
        let mut undealt = values.len() as u64;
        for equal in values.chunk_by(PartialEq::eq) {
            let (count, others) = (equal.len() as u64, undealt - equal.len() as u64);
            let mut next: BTreeMap<u64, Vec<Atom>> = BTreeMap::new();
            for (&places, so_far) in by_places.iter().filter(|(_, so_far)| !so_far.0.is_empty()) {
                for moved in places.saturating_sub(others)..=places.min(count) {
                    let ways = ln_binomial(count, moved) + ln_binomial(others, places - moved);
                    let chance = (ways - ln_binomial(undealt, places)).exp();
                    if chance > NEGLIGIBLE {
                        let value = moved as f64 * equal[0] * (1.0 / in_a + 1.0 / in_b);
                        next.entry(places - moved).or_default().extend(so_far.given(Atom { value, chance }));
                    }
                }
            }
            by_places = next.into_iter().map(|(places, atoms)| (places, Self::of(atoms))).collect();
            undealt = others;
        }
        by_places.remove(&0).unwrap_or(Self::certain(0.0))
    }
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), value| (least.min(value), most.max(value)))
}

/// Joins the atoms of each step at their mean.
fn rounded(atoms: &[Atom]) -> Vec<Atom> {
    let (least, most) = range(atoms.iter().map(|atom| atom.value));
    let step = ((most - least) / MOST_STEPS as f64).max(TOLERANCE);
    let mut sums = vec![Atom::default(); MOST_STEPS + 1];
    for atom in atoms {
        let sum = &mut sums[((atom.value - least) / step).round() as usize];
        sum.value += atom.value * atom.chance;
        sum.chance += atom.chance;
    }
    sums.retain(|sum| sum.chance > 0.0);
    sums.iter().map(|sum| Atom { value: sum.value / sum.chance, ..*sum }).collect()
}

pub struct ExactTest {
    /// The distribution of the sum of the tasks' deltas, if the runs do not differ.
    null: Distribution,
    observed: f64,
}

impl ExactTest {
    pub fn of(strata: &[Stratum]) -> Self {
        let each = strata.iter().map(Distribution::of_delta);
        let null = each.reduce(|sum, task| sum.plus(&task)).unwrap_or(Distribution::certain(0.0));
        Self { null, observed: strata.iter().map(Stratum::delta).sum() }
    }

    pub fn p_improved(&self) -> f64 {
        let least = self.observed - self.step();
        self.chance(|value| value >= least)
    }

    pub fn p_regressed(&self) -> f64 {
        let most = self.observed + self.step();
        self.chance(|value| value <= most)
    }

    /// The chance that `p_regressed` is at most `level` if the runs do not differ. With few attempts a
    /// p-value can take few values, and this is then well below `level`, or 0.
    pub fn false_alarm_rate(&self, level: f64) -> f64 {
        let mut rate = 0.0;
        for atom in &self.null.0 {
            if rate + atom.chance > level * (1.0 + TOLERANCE) {
                break;
            }
            rate += atom.chance;
        }
        rate
    }

    /// A value within one step of the observed may be the observed, rounded, so it counts as a tie.
    fn step(&self) -> f64 {
        let (least, most) = range(self.null.0.iter().map(|atom| atom.value));
        ((most - least) / MOST_STEPS as f64).max(TOLERANCE)
    }

    fn chance(&self, event: impl Fn(f64) -> bool) -> f64 {
        self.null.0.iter().filter(|atom| event(atom.value)).map(|atom| atom.chance).sum::<f64>().clamp(SMALLEST_P, 1.0)
    }
}

/// All of `strata` that the test depends on. Two samples with the same essence are one test, such as
/// success and activation when every attempt that loads the skill passes.
pub fn essence(strata: &[Stratum]) -> Vec<Stratum> {
    let ranges: Vec<_> = strata.iter().map(|stratum| range(stratum.values())).collect();
    let widest = ranges.iter().map(|(least, most)| most - least).fold(0.0, f64::max);
    let mut essence = Vec::new();
    for (stratum, (least, most)) in strata.iter().zip(ranges) {
        if most - least > TOLERANCE {
            let scaled = |score: &Score| Score { value: (score.value - least) / widest, ..*score };
            let [a, b] = stratum.sides().map(|side| side.iter().map(scaled).collect());
            essence.push(Stratum { a, b });
        }
    }
    essence
}
