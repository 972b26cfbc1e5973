use super::*;
use crate::results::record::Finding;
use crate::testing::run_of;

/// A run of one task with these many of its 11 expectations met in each attempt.
fn graded(met: &[usize]) -> Run {
    let mut run = run_of(&[&"✗".repeat(met.len())]);
    let task = &mut run.tasks[0];
    task.set_expect(&(0..11).map(|item| format!("item {item}")).collect::<Vec<_>>());
    for (attempt, &met) in task.attempts.iter_mut().zip(met) {
        attempt.judge.items = (0..11).map(|item| finding(&format!("item {item}"), item < met)).collect();
    }
    run
}

fn finding(check: &str, passed: bool) -> Finding {
    Finding { check: check.to_owned(), passed: Some(passed), evidence: String::new() }
}

#[test]
fn a_gain_in_items_is_tested_with_the_attempt_as_the_unit() {
    let (few, most) = (graded(&[1, 1, 1]), graded(&[10, 10, 10]));
    let gain = Comparison::of(&few, &most, None).unwrap();
    assert_eq!(
        [gain.test(Measure::Success).verdict, gain.test(Measure::Items).verdict],
        [Verdict::Inconclusive, Verdict::Improved]
    );
    assert!((gain.test(Measure::Items).p_improved.unwrap() - 0.05).abs() < 1e-9);
    assert_eq!(
        [gain.items.moved.len(), gain.items.idle.items_always_met.len(), gain.items.idle.items_never_met.len()],
        [9, 1, 1]
    );
    assert_eq!(Comparison::of(&most, &few, None).unwrap().conclusion.standing, Standing::Regressed);
    // One attempt a side is no evidence, however many items it has.
    assert_eq!(
        Comparison::of(&graded(&[0]), &graded(&[10]), None).unwrap().test(Measure::Items).verdict,
        Verdict::Inconclusive
    );
}

#[test]
fn an_item_that_the_judge_never_saw_is_not_filled_in() {
    let (mut unjudged, mut judged) = (graded(&[0; 5]), graded(&[1; 5]));
    for attempt in &mut unjudged.tasks[0].attempts {
        attempt.check_results = vec![finding("first", true), finding("second", false)];
        attempt.judge.items.clear();
    }
    for attempt in &mut judged.tasks[0].attempts {
        attempt.check_results = vec![finding("first", true), finding("second", true)];
    }
    let test = Comparison::of(&unjudged, &judged, None).unwrap().test(Measure::Items);
    assert_eq!(test.a_range, Some(Interval { low: 1.0 / 13.0, high: 12.0 / 13.0 }));
    // The two checks alone show a gain, which the other items could undo.
    assert_eq!((test.delta, test.verdict), (Some(0.5), Verdict::Inconclusive));
}

#[test]
fn a_broken_task_does_not_hide_behind_one_that_improved() {
    let (a, b) = (run_of(&["✓✓✓✓✓", "✗✗✗✗✗", "✓✓✓✓✗"]), run_of(&["✗✗✗✗✗", "✓✓✓✓✓", "✓✓✓✗✓"]));
    for margin in [None, Some(50.0)] {
        let comparison = Comparison::of(&a, &b, margin).unwrap();
        let (verdict, conclusion) = (comparison.test(Measure::Success).verdict, comparison.conclusion);
        assert_eq!((verdict, conclusion.standing), (Verdict::Inconclusive, Standing::Regressed));
        assert!(conclusion.broken_tasks.iter().eq(&["task 0"]) && conclusion.no_worse != Some(true));
    }
}

#[test]
fn one_drop_that_shows_in_several_measures_is_one_test() {
    let (mut a, mut b) = (run_of(&["✓✓✓", "✓✓✓"]), run_of(&["✗✗✗", "✓✓✓"]));
    for task in a.tasks.iter_mut().chain(&mut b.tasks) {
        task.activation_expected = Some(Vec::new());
        for attempt in &mut task.attempts {
            attempt.activation.passed = attempt.outcome.success();
        }
    }
    assert_eq!(Comparison::of(&a, &b, None).unwrap().conclusion.standing, Standing::Regressed);
}

#[test]
fn the_verdict_is_of_the_delta_when_tasks_have_unequal_attempts() {
    let (a, b) = (run_of(&["✓✓✓✓✓✓✓✓✓✓", "✗"]), run_of(&["✓✓✓✗✗✗✗✗✗✗", "✓✓✓✓✓✓✓✓✓✓"]));
    let test = Comparison::of(&a, &b, None).unwrap().test(Measure::Success);
    assert!((test.delta.unwrap() - 0.15).abs() < 1e-9 && test.verdict == Verdict::Inconclusive);
}

#[test]
fn a_margin_forgives_a_small_drop_and_never_an_unknown_one() {
    let sound = run_of(&[&"✓".repeat(200)]);
    let slipping = run_of(&[&"✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✓✗".repeat(10)]);
    let within = Comparison::of(&sound, &slipping, Some(15.0)).unwrap();
    assert_eq!(
        (within.test(Measure::Success).verdict, within.conclusion.standing),
        (Verdict::Regressed, Standing::NoWorse)
    );
    assert_eq!(Comparison::of(&sound, &slipping, Some(3.0)).unwrap().conclusion.standing, Standing::Regressed);
    let hanging = run_of(&[&"✓✓✓✓E".repeat(40)]);
    assert_eq!(Comparison::of(&sound, &hanging, Some(15.0)).unwrap().conclusion.no_worse, Some(false));
}
