//! How often verdicts are wrong, and what they cost: seeded agents with known rates, run through the
//! real queue, stopping rule, tests and gates.

use std::cell::RefCell;

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::{Lane, Pending, Queue};
use crate::base::outcome::Outcome;
use crate::results::analysis::compare::{Comparison, Measure, Standing, Verdict};
use crate::results::analysis::experiment::ExperimentResults;
use crate::results::analysis::gate::{Gate, GateResult};
use crate::results::analysis::sections::{Need, Worth};
use crate::results::analysis::sure::Questions;
use crate::results::analysis::{confirm, rounds, stats};
use crate::results::record::{ArmKind, Attempt, DEFAULT_K, Finding, Meta, RemovedSection, Run, Scope, TaskRecord};
use crate::testing;

const CAP: u32 = 20;

/// A made-up agent.
#[derive(Clone, Copy)]
struct Agent<'a> {
    /// For each task, the chance that an item is met.
    rates: &'a [f64],
    /// Half the time, all of an attempt's items come out alike.
    items: usize,
    /// Whether activation is scored too, at the same rates.
    has_activation: bool,
    /// How an attempt ends that does not pass.
    failure: Outcome,
    /// The chance that the provider fails an attempt.
    outages: f64,
}

fn agent(rates: &[f64]) -> Agent<'_> {
    Agent { rates, items: 1, has_activation: false, failure: Outcome::TaskFail, outages: 0.0 }
}

impl Agent<'_> {
    fn empty_run(self, meta: Meta) -> Run {
        let activation_expected = self.has_activation.then(Vec::new);
        let task = |index| TaskRecord {
            task_name: format!("{index}"),
            activation_expected: activation_expected.clone(),
            ..TaskRecord::default()
        };
        Run { meta, tasks: (0..self.rates.len()).map(task).collect(), ..Run::default() }
    }

    fn attempt(self, task: usize, number: u32, random: &mut TestRng) -> Attempt {
        if self.outages > 0.0 && random.random_bool(self.outages) {
            return Attempt { number, outcome: Outcome::InfraError, ..Attempt::default() };
        }
        let rate = self.rates[task];
        let all_alike = random.random_bool(0.5).then(|| random.random_bool(rate));
        let check = |item| Finding {
            check: format!("{item}"),
            passed: Some(all_alike.unwrap_or_else(|| random.random_bool(rate))),
            evidence: String::new(),
        };
        let mut check_results: Vec<_> = (0..self.items).map(check).collect();
        let outcome = if check_results.iter().all(|it| it.passed == Some(true)) { Outcome::Pass } else { self.failure };
        if self.items == 1 {
            check_results.clear();
        }
        let mut attempt = Attempt { number, outcome, check_results, ..Attempt::default() };
        attempt.activation.passed = self.has_activation.then(|| random.random_bool(rate));
        attempt
    }
}

/// The runs of one spec, the skill as it stands first. Its other arm, if it has one, is `against`.
struct Spec<'a> {
    agents: &'a [Agent<'a>],
    runs: Vec<Run>,
}

impl<'a> Spec<'a> {
    fn new(agents: &'a [Agent<'a>], margin: Option<f64>) -> Self {
        let run = |(arm, agent): (usize, &Agent)| {
            let arm = if arm > 0 { ArmKind::Against("HEAD".to_owned()) } else { ArmKind::Base };
            agent.empty_run(Meta { scope: Scope { margin, ..Scope::default() }, arm, ..Meta::default() })
        };
        Self { agents, runs: agents.iter().enumerate().map(run).collect() }
    }

    fn fixed(self, k: u32, random: &mut TestRng) -> Self {
        self.run(k, None, random)
    }

    fn until_sure(self, gate: Gate, random: &mut TestRng) -> Self {
        self.run(CAP, Some(Questions { gate, bases: 1, comparisons: 1 }), random)
    }

    /// Adds the attempts that `run --fail-on-regression` makes to confirm a fall when there is no `--k`.
    fn confirming(self, random: &mut TestRng) -> Self {
        let mut spec = self.fixed(DEFAULT_K, random);
        confirm::plan(&mut spec.runs, ON_REGRESSION).unwrap();
        spec.fixed(DEFAULT_K, random)
    }

    /// Makes the attempts that the runs lack.
    fn run(mut self, k: u32, questions: Option<Questions>, random: &mut TestRng) -> Self {
        let mut lanes = Vec::new();
        for (arm, run) in self.runs.iter_mut().enumerate() {
            (run.meta.scope.k, run.meta.scope.until_sure) = (k, questions.is_some());
            for (task, unmade) in rounds::unmade(run).into_iter().enumerate() {
                let pending =
                    unmade.into_iter().map(|attempt| Pending { attempt, is_replacement: false, first_call: None });
                lanes.push(Lane { arm, task, pending: pending.collect(), ..Lane::default() });
            }
        }
        let runs = RefCell::new(self.runs);
        let mut queue = Queue::new(lanes);
        if let Some(questions) = questions {
            let runs = &runs;
            queue = queue.in_rounds(move |_| {
                let runs = runs.borrow();
                let done = questions.are_done(&runs[0], &runs[1..].iter().collect::<Vec<_>>());
                (0..done.len()).filter(|&arm| done[arm]).collect()
            });
        }
        while let Some(lane) = queue.next(|_| true) {
            let slot = queue.take(lane).unwrap();
            let attempt = self.agents[slot.arm].attempt(slot.task, slot.attempt, random);
            runs.borrow_mut()[slot.arm].record(slot.task, attempt);
            queue.finish(lane, Some(Outcome::Pass));
        }
        drop(queue);
        Self { runs: runs.into_inner(), ..self }
    }

    fn trial(&self) -> Trial {
        let comparison = Comparison::of(&self.runs[1], &self.runs[0], self.runs[0].meta.scope.margin).unwrap();
        Trial {
            verdicts: [comparison.test(Measure::Success).verdict, comparison.test(Measure::Items).verdict],
            standing: comparison.conclusion.standing,
            no_worse: comparison.conclusion.no_worse == Some(true),
            attempts: self.runs.iter().flat_map(Run::attempts).count(),
        }
    }
}

struct Trial {
    /// The verdict on success, and the verdict on items.
    verdicts: [Verdict; 2],
    standing: Standing,
    no_worse: bool,
    attempts: usize,
}

struct Trials(Vec<Trial>);

impl Trials {
    fn of(count: usize, mut one: impl FnMut(&mut TestRng) -> Trial) -> Self {
        let mut random = testing::random();
        Self((0..count).map(|_| one(&mut random)).collect())
    }

    fn until_sure(before: Agent, after: Agent, margin: Option<f64>, count: usize) -> Self {
        Self::of(count, |random| Spec::new(&[after, before], margin).until_sure(Gate::default(), random).trial())
    }

    fn share(&self, what: &str, holds: impl Fn(&Trial) -> bool) -> f64 {
        let share = stats::mean(self.0.iter().map(|trial| f64::from(holds(trial)))).unwrap();
        println!("{what}: {:.1}%", share * 100.0);
        share
    }

    fn attempts(&self) -> f64 {
        let attempts = stats::mean(self.0.iter().map(|trial| trial.attempts as f64)).unwrap();
        println!("attempts: {attempts:.0}");
        attempts
    }

    fn improved(&self) -> f64 {
        self.share("improved", |trial| trial.verdicts[0] == Verdict::Improved)
    }

    #[track_caller]
    fn assert_rarely_wrong(&self) {
        for verdict in [Verdict::Improved, Verdict::Regressed] {
            for (index, measure) in ["success", "items"].into_iter().enumerate() {
                assert!(
                    self.share(&format!("{measure} {verdict:?}"), |trial| trial.verdicts[index] == verdict) <= 0.05
                );
            }
        }
        assert!(self.share("alarms", |trial| trial.standing == Standing::Regressed) <= 0.05);
    }
}

const UNEVEN: [f64; 8] = [0.02, 0.1, 0.3, 0.5, 0.5, 0.7, 0.9, 0.98];

#[test]
fn equal_arms_are_rarely_told_apart_however_often_they_are_looked_at() {
    Trials::until_sure(agent(&[0.5; 8]), agent(&[0.5; 8]), None, 400).assert_rarely_wrong();
}

#[test]
fn equal_arms_are_rarely_told_apart_on_tasks_of_very_different_difficulty() {
    Trials::until_sure(agent(&UNEVEN), agent(&UNEVEN), None, 400).assert_rarely_wrong();
}

#[test]
fn equal_arms_are_rarely_told_apart_by_correlated_items() {
    let agent = Agent { items: 6, ..agent(&[0.7; 8]) };
    Trials::until_sure(agent, agent, None, 200).assert_rarely_wrong();
}

#[test]
fn equal_arms_are_rarely_told_apart_when_until_sure_reuses_an_unclear_run() {
    let agents = [agent(&[0.5; 8]); 2];
    let follow_the_advice = |random: &mut TestRng| {
        let first = Spec::new(&agents, None).fixed(3, random);
        match first.trial() {
            Trial { standing: Standing::Inconclusive, .. } => first.until_sure(Gate::default(), random).trial(),
            clear => clear,
        }
    };
    Trials::of(400, follow_the_advice).assert_rarely_wrong();
}

#[test]
fn a_large_gain_is_sure_after_a_tenth_of_the_attempts() {
    let trials = Trials::until_sure(agent(&[0.2; 8]), agent(&[0.9; 8]), None, 400);
    assert!(trials.improved() == 1.0 && trials.attempts() <= 32.0);
}

#[test]
fn a_moderate_gain_is_sure_after_a_third() {
    let trials = Trials::until_sure(agent(&[0.5; 8]), agent(&[0.8; 8]), None, 400);
    assert!(trials.improved() >= 0.95 && trials.attempts() <= 100.0);
}

#[test]
fn an_equal_skill_is_shown_to_be_no_worse() {
    let trials = Trials::until_sure(agent(&[0.9; 8]), agent(&[0.9; 8]), Some(15.0), 400);
    assert!(trials.share("no worse", |trial| trial.no_worse) >= 0.85 && trials.attempts() <= 160.0);
}

#[test]
fn a_skill_that_is_worse_by_the_margin_is_rarely_called_no_worse() {
    let agents = [agent(&[0.75; 8]), agent(&[0.9; 8])];
    let sequential = Trials::until_sure(agents[1], agents[0], Some(15.0), 400);
    let fixed = Trials::of(400, |random| Spec::new(&agents, Some(15.0)).fixed(10, random).trial());
    for trials in [sequential, fixed] {
        assert!(trials.share("no worse", |trial| trial.no_worse) <= 0.05);
    }
}

#[test]
fn a_large_drop_fails_the_gate_at_k_3() {
    let agents = [agent(&[0.4; 5]), agent(&[0.9; 5])];
    let trials = Trials::of(2000, |random| Spec::new(&agents, None).fixed(3, random).trial());
    assert!(trials.share("alarms", |trial| trial.standing == Standing::Regressed) >= 0.8);
}

#[test]
fn the_whole_gate_keeps_false_alarms_at_5_percent() {
    let agents = [Agent { items: 4, has_activation: true, ..agent(&UNEVEN) }; 2];
    for k in [3, 8] {
        Trials::of(300, |random| Spec::new(&agents, None).fixed(k, random).trial()).assert_rarely_wrong();
    }
}

/// The runs of one command on so many `skills`, each of which is `spec`.
fn collection<'a>(skills: usize, mut spec: impl FnMut() -> Spec<'a>) -> Vec<Run> {
    let mut runs = Vec::new();
    for skill in 0..skills {
        for mut run in spec().runs {
            run.meta.spec = format!("{skill}");
            runs.push(run);
        }
    }
    runs
}

const ON_REGRESSION: Gate = Gate {
    is_of_engines: false,
    fails_on_regression: true,
    min_score: None,
    min_activation: None,
    min_retention: None,
};

#[test]
fn a_gate_over_48_unchanged_skills_keeps_false_alarms_at_5_percent() {
    let (agents, mut random) = ([agent(&[0.7; 6]); 2], testing::random());
    let mut has_alarm = || {
        let runs = collection(48, || Spec::new(&agents, None).fixed(3, &mut random));
        !ON_REGRESSION.rule_all(&ExperimentResults::of(&runs).unwrap()).is_empty()
    };
    let alarms = (0..100).filter(|_| has_alarm()).count();
    println!("alarms: {alarms}%");
    assert!(alarms <= 5);
}

#[test]
fn among_40_useless_skills_one_is_rarely_called_better() {
    let (agents, mut random) = ([agent(&[0.5; 6]); 2], testing::random());
    let mut has_gain = || {
        let runs = collection(40, || Spec::new(&agents, None).fixed(3, &mut random));
        ExperimentResults::of(&runs)
            .unwrap()
            .groups
            .iter()
            .any(|group| group.comparisons[0].standing() == Standing::Improved)
    };
    let gains = (0..200).filter(|_| has_gain()).count();
    println!("gains: {:.1}%", gains as f64 / 2.0);
    assert!(gains <= 10);
}

#[test]
fn an_arm_that_hangs_where_the_other_answers_wrongly_is_rarely_called_better() {
    let agents = [Agent { failure: Outcome::AGENT_TIMEOUT, ..agent(&[0.5; 8]) }, agent(&[0.5; 8])];
    let fixed = Trials::of(400, |random| Spec::new(&agents, None).fixed(3, random).trial());
    for trials in [fixed, Trials::until_sure(agents[1], agents[0], None, 200)] {
        assert!(trials.share("better", |trial| trial.standing == Standing::Improved) <= 0.05);
    }
}

#[test]
fn an_arm_that_gets_no_verdict_where_the_other_answers_wrongly_is_rarely_called_better() {
    let agents = [Agent { failure: Outcome::JudgeError, ..agent(&[0.5; 8]) }, agent(&[0.5; 8])];
    let trials = Trials::of(400, |random| Spec::new(&agents, None).fixed(3, random).trial());
    assert!(trials.share("better", |trial| trial.standing == Standing::Improved) <= 0.05 && trials.improved() <= 0.05);
}

#[test]
fn equal_arms_are_rarely_told_apart_when_the_provider_fails_at_random() {
    let agents = [Agent { outages: 0.2, ..agent(&[0.5; 8]) }; 2];
    Trials::of(400, |random| Spec::new(&agents, None).confirming(random).trial()).assert_rarely_wrong();
    Trials::until_sure(agents[0], agents[1], None, 200).assert_rarely_wrong();
}

#[test]
fn one_broken_task_is_confirmed_in_a_few_further_attempts() {
    let [before, after] = [&[1.0, 0.67, 0.67, 1.0, 1.0], &[0.0, 0.67, 0.67, 1.0, 1.0]].map(|rates| agent(rates));
    let trials = |agents: [Agent; 2]| Trials::of(1000, |random| Spec::new(&agents, None).confirming(random).trial());
    let fails_the_gate = |trial: &Trial| trial.standing == Standing::Regressed;
    let (broken, unchanged) = (trials([after, before]), trials([before, before]));
    assert!(broken.share("alarms", fails_the_gate) >= 0.9 && broken.attempts() <= 30.0 + 20.0);
    assert!(unchanged.share("false alarms", fails_the_gate) <= 0.05 && unchanged.attempts() <= 30.0 + 20.0);
}

#[test]
fn confirming_keeps_false_alarms_at_5_percent_where_every_task_is_noisy() {
    let agents = [Agent { items: 4, has_activation: true, ..agent(&[0.6; 8]) }; 2];
    Trials::of(400, |random| Spec::new(&agents, None).confirming(random).trial()).assert_rarely_wrong();
}

#[test]
fn a_bar_is_settled_early_and_rarely_on_the_wrong_side() {
    let (gate, mut random) = (Gate { min_score: Some(0.7), ..Gate::default() }, testing::random());
    // The share of runs that stop before the cap with the gate met, and with it missed.
    let mut stops = |rate: f64| {
        let (rates, mut counts) = ([rate; 8], [0.0; 2]);
        for _ in 0..200 {
            let run = Spec::new(&[agent(&rates)], None).until_sure(gate, &mut random).runs.remove(0);
            if gate.is_sure(&run, 1) {
                counts[usize::from(gate.rule(&run) != GateResult::Met)] += 1.0 / 200.0;
            }
        }
        counts
    };
    let [at_the_bar, above, below] = [0.7, 0.95, 0.4].map(&mut stops);
    assert!(at_the_bar.iter().all(|share| *share <= 0.05), "{at_the_bar:?}");
    assert!(above[0] > 0.95 && below[1] > 0.95, "{above:?} {below:?}");
}

/// The shares of experiments in which some section of a skill gets each of `needs`. Without a section, an agent
/// passes at its rate in `rates`; with all, at 0.9.
fn sections_called<const N: usize>(needs: [Need; N], rates: &[f64], margin: Option<f64>, k: Option<u32>) -> [f64; N] {
    let rates: Vec<_> = [0.9].iter().chain(rates).map(|rate| [*rate; 8]).collect();
    let (agents, mut random) = (rates.iter().map(|rates| agent(rates)).collect::<Vec<_>>(), testing::random());
    let mut shares = [0.0; N];
    for _ in 0..200 {
        let mut spec = Spec::new(&agents, margin);
        for meta in spec.runs[1..].iter_mut().map(|run| &mut run.meta) {
            meta.arm = ArmKind::WithoutSection(RemovedSection { heading: String::new(), tokens: 0 });
        }
        let runs =
            if let Some(k) = k { spec.fixed(k, &mut random) } else { spec.until_sure(Gate::default(), &mut random) }
                .runs;
        let called: Vec<_> = runs[1..].iter().map(|run| Worth::of(run, &runs[0], runs.len() - 1).need).collect();
        for (share, need) in shares.iter_mut().zip(needs) {
            *share += f64::from(called.contains(&need)) / 200.0;
        }
    }
    println!("{needs:?}: {shares:.3?}");
    shares
}

#[test]
fn among_six_idle_sections_one_is_rarely_said_to_matter_or_to_hurt() {
    assert!(sections_called([Need::Matters, Need::Hurts], &[0.9; 6], None, Some(10)).iter().all(|it| *it <= 0.05));
}

#[test]
fn among_six_sections_that_are_each_worth_the_margin_one_is_rarely_said_to_be_able_to_go() {
    for k in [Some(10), None] {
        assert!(sections_called([Need::CanGo], &[0.75; 6], Some(15.0), k)[0] <= 0.05);
    }
}
