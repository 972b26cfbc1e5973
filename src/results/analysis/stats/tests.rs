use proptest::prelude::*;

use super::betting::{Bets, SequentialTest};
use super::exact::{self, ExactTest};
use super::means::{self, TasksAsSample};
use super::*;
use crate::testing;

fn strata(a: &[u64], b: &[u64], k: u64) -> Vec<Stratum> {
    a.iter().zip(b).filter_map(|(&a, &b)| Stratum::of_tallies(Tally::new(a, k), Tally::new(b, k))).collect()
}

fn stratum(a: &[f64], b: &[f64]) -> Stratum {
    let [a, b] = [a, b].map(|side| (1..).zip(side).map(|(round, &value)| Score { round, value }).collect());
    Stratum { a, b }
}

#[track_caller]
fn close(got: f64, wanted: f64) {
    assert!((got - wanted).abs() < 5e-5, "{got} is not {wanted}");
}

#[test]
fn the_exact_test_gives_the_reference_values() {
    close(ExactTest::of(&strata(&[0, 0], &[3, 3], 3)).p_improved(), 0.0025);
    close(ExactTest::of(&strata(&[1, 1], &[3, 3], 3)).p_improved(), 0.04);
    close(ExactTest::of(&strata(&[3, 3, 3], &[3, 2, 3], 3)).p_regressed(), 0.5);
    close(ExactTest::of(&strata(&[5, 4, 5, 3], &[2, 3, 1, 3], 5)).p_regressed(), 0.01172);
}

#[test]
fn a_small_test_raises_fewer_false_alarms_than_its_level() {
    let test = ExactTest::of(&strata(&[5], &[0], 5));
    close(test.false_alarm_rate(0.05), 1.0 / 252.0);
    assert_eq!(test.false_alarm_rate(0.003), 0.0);
}

#[test]
fn a_task_that_never_varies_and_the_scale_are_no_part_of_the_essence() {
    let halves = [stratum(&[1.0, 1.0], &[0.5, 1.0]), stratum(&[0.5], &[0.5])];
    assert_eq!(exact::essence(&halves), [stratum(&[1.0, 1.0], &[0.0, 1.0])]);
}

#[test]
fn intervals_give_newcombes_published_values() {
    let one = Tally::new(81, 263).interval().unwrap();
    close(one.low, 0.2553);
    close(one.high, 0.3662);
    let two = score_interval(&[Stratum::of_tallies(Tally::new(48, 80), Tally::new(56, 70)).unwrap()], 1).unwrap();
    close(two.low, 0.0524);
    close(two.high, 0.3339);
    assert_eq!(Tally::default().interval(), None);
}

#[test]
fn welchs_interval_is_the_t_tests_for_one_task() {
    // Each side has a variance of 1, so the standard error is the root of 2/3, with 4 degrees of freedom.
    let interval = means::welch_interval(&[stratum(&[1.0, 2.0, 3.0], &[5.0, 6.0, 7.0])]).unwrap();
    close(interval.high, 4.0 + 2.776_445 * (2.0_f64 / 3.0).sqrt());
    assert_eq!(means::welch_interval(&[stratum(&[1.0], &[5.0, 6.0])]), None);
}

#[test]
fn tasks_that_disagree_call_for_more_tasks_and_noisy_attempts_for_more_attempts() {
    let disagreeing = TasksAsSample::of(&strata(&[0, 0, 0, 9, 9], &[9, 9, 9, 9, 9], 9)).unwrap();
    assert!(!disagreeing.is_mostly_noise && disagreeing.interval.low < 0.0);
    assert!(TasksAsSample::of(&strata(&[1, 2, 1, 2, 1], &[2, 2, 1, 3, 2], 3)).unwrap().is_mostly_noise);
    let agreeing = TasksAsSample::of(&strata(&[3; 8], &[3; 8], 3)).unwrap();
    assert!(!agreeing.is_mostly_noise && agreeing.interval.high > 0.3);
    assert!(TasksAsSample::of(&strata(&[0; 4], &[3; 4], 3)).is_none());
}

#[test]
fn the_wealth_is_the_mean_over_the_stakes_of_whole_rounds() {
    let won = |pairs: i32| 5.0 / [1.1_f64, 1.3, 1.5, 1.7, 1.9].iter().map(|gain| gain.powi(pairs)).sum::<f64>();
    let sweep = strata(&[0, 0], &[4, 4], 4);
    close(SequentialTest::of(&sweep, 4).p_improved(), won(8));
    close(SequentialTest::of(&sweep, 3).p_improved(), won(6));
    assert_eq!(SequentialTest::of(&sweep, 4).p_regressed(), 1.0);
    assert!(SequentialTest::of(&sweep, 4).interval(1).low > 0.0 && SequentialTest::of(&sweep, 3).interval(1).low < 0.0);
}

#[test]
fn one_failure_shows_a_rate_below_1_and_no_passes_show_one_of_1() {
    assert!(is_significant(Bets::from_iter([1.0, 0.0, 1.0]).p_below(1.0)));
    assert_eq!(Bets::from_iter([1.0; 500]).p_above(1.0), 1.0);
}

#[test]
fn pass_at_j_counts_subsets() {
    let tally = Tally::new(2, 4);
    close(tally.pass_at(2).unwrap(), 5.0 / 6.0);
    close(tally.pass_hat(2).unwrap(), 1.0 / 6.0);
    assert_eq!((tally.pass_at(3), tally.pass_hat(3), tally.pass_at(5)), (Some(1.0), Some(0.0), None));
}

#[test]
fn the_suggested_k_finds_the_gap_about_four_times_in_five() {
    let k = attempts_to_settle(&strata(&[4; 5], &[3; 5], 5)).unwrap();
    let mut random = testing::random();
    let mut run = |rate| [(); 5].map(|()| (0..k).filter(|_| random.random_bool(rate)).count() as u64);
    let found = (0..500).map(|_| is_significant(ExactTest::of(&strata(&run(0.8), &run(0.6), k)).p_regressed()));
    assert!((0.72..0.9).contains(&found.collect::<Tally>().rate().unwrap()), "k = {k}");
    assert_eq!(attempts_to_settle(&strata(&[1, 2], &[2, 1], 3)), None);
}

#[test]
fn two_hundred_tasks_of_a_hundred_attempts_stay_stable() {
    // By the normal approximation: the sd is 50.12, so 90 passes over the mean is p = 0.0371.
    let b: Vec<u64> = (0..200).map(|task| 50 + u64::from(task < 180)).collect();
    let test = ExactTest::of(&strata(&[50; 200], &b, 100));
    assert!((test.p_improved() - 0.0371).abs() < 5e-4 && (test.p_regressed() - 0.9645).abs() < 5e-4);
    assert_eq!(ExactTest::of(&strata(&[90; 50], &[10; 50], 100)).p_regressed(), SMALLEST_P);
}

/// The task's delta under each split of its attempts.
fn every_split(stratum: &Stratum) -> Vec<f64> {
    let values: Vec<f64> = stratum.values().collect();
    let splits = (0_u32..1 << values.len()).filter(|in_b| in_b.count_ones() as usize == stratum.b.len());
    let side = |chosen: u32| mean((0..values.len()).filter(|i| chosen >> i & 1 == 1).map(|i| values[i])).unwrap();
    splits.map(|in_b| side(in_b) - side(!in_b)).collect()
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn the_exact_test_counts_every_split(
        tasks in [(); 2].map(|()| [(); 2].map(|()| prop::collection::vec((0..=3).prop_map(|met| f64::from(met) / 3.0), 1..4))),
    ) {
        let strata = tasks.map(|[a, b]| stratum(&a, &b));
        let (observed, [first, second]) = (strata[0].delta() + strata[1].delta(), strata.each_ref().map(every_split));
        let as_large: Tally = first.iter().flat_map(|x| second.iter().map(move |y| x + y >= observed - TOLERANCE)).collect();
        prop_assert!((ExactTest::of(&strata).p_improved() - as_large.rate().unwrap()).abs() < 1e-9);
    }
}
