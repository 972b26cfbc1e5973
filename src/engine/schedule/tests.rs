//! The dispatcher on simulated jobs, with a simulated clock.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::dispatcher::{Instruction, JobEvent, Permission};
use super::*;
use crate::agent::backend::Cause;
use crate::base::events::Events;
use crate::base::outcome::Outcome;
use crate::base::spend::Tokens;

fn call(kind: Kind, engine: &str) -> PaidCall {
    let callee = Callee {
        engine: engine.into(),
        provider: engine.into(),
        reports_tokens: true,
        reports_cost: true,
        ..Callee::default()
    };
    PaidCall { kind, callee: Arc::new(callee) }
}

/// Each engine is a group of its own.
fn lane(arm: usize, task: usize, k: u32, engine: &str) -> Lane {
    let pending = (1..=k)
        .map(|attempt| Pending { attempt, is_replacement: false, first_call: Some(call(Kind::Attempt, engine)) })
        .collect();
    let group = usize::from(engine != "a");
    Lane { group, arm, task, name: format!("task {task}"), pending, ..Lane::default() }
}

fn judged(lane: Lane) -> Lane {
    Lane { verdicts: vec![call(Kind::Verdict, "judge")], ..lane }
}

/// `k` conversations of `turns` turns.
fn conversations(k: u32, turns: u32) -> Lane {
    let first_call = Some(call(Kind::Turn(1), "a"));
    let pending = (1..=k).map(|attempt| Pending { attempt, is_replacement: false, first_call: first_call.clone() });
    let rest = (2..=turns).map(|turn| call(Kind::Turn(turn), "a")).collect();
    Lane { pending: pending.collect(), rest, ..Lane::default() }
}

/// How a simulated call goes.
#[derive(Clone, Copy)]
struct Reply {
    seconds: u64,
    tokens: u64,
    cause: Option<Cause>,
}

const QUICK: Reply = Reply { seconds: 1, tokens: 100, cause: None };

#[derive(Clone, Copy)]
struct Made {
    at: Duration,
    slot: Slot,
    kind: Kind,
    retries: u32,
}

#[derive(Default)]
struct Log {
    calls: Vec<Made>,
    tokens: u64,
    stop_reasons: BTreeMap<usize, String>,
    warnings: Vec<String>,
    was_cancelled: bool,
}

impl Log {
    fn count(&self, kind: Kind) -> usize {
        self.calls.iter().filter(|made| made.kind == kind).count()
    }
}

struct Simulated {
    slot: Slot,
    kind: Kind,
    /// The calls that it has yet to make.
    later: VecDeque<PaidCall>,
    outcome: Outcome,
}

fn simulate(queue: Queue, workers: u32, ceiling: Option<u64>, mut reply: impl FnMut(Made) -> Reply) -> Log {
    let calls = |lane: &Lane| {
        let first = lane.pending.iter().find_map(|pending| pending.first_call.as_ref());
        first.into_iter().chain(&lane.rest).chain(&lane.verdicts).cloned().collect::<VecDeque<_>>()
    };
    let calls: BTreeMap<_, _> = queue.lanes().map(|lane| ((lane.arm, lane.task), calls(lane))).collect();
    let mut budget = Budget::new(Ceiling { tokens: ceiling, ..Ceiling::default() }, [], &Events::new(drop)).unwrap();
    let mut dispatcher = Dispatcher::new(queue, &mut budget, workers);
    let (start, mut log, mut jobs) = (Instant::now(), Log::default(), BTreeMap::new());
    let mut due = VecDeque::from([(start, JobEvent::Woken)]);
    while let Some((now, event)) = due.pop_front() {
        let mut plan = |at: Instant, event| due.insert(due.partition_point(|(other, _)| *other <= at), (at, event));
        for action in dispatcher.handle(event, now) {
            match action {
                Instruction::Start(id, slot) => {
                    let mut later = calls[&(slot.arm, slot.task)].clone();
                    jobs.insert(
                        id,
                        Simulated { slot, kind: later.pop_front().unwrap().kind, later, outcome: Outcome::Pass },
                    );
                }
                Instruction::Answer(id, answer) => {
                    let job = jobs.get_mut(&id).unwrap();
                    match answer {
                        Permission::Go { retries } => {
                            let made = Made { at: now - start, slot: job.slot, kind: job.kind, retries };
                            let Reply { seconds, tokens, cause } = reply(made);
                            log.calls.push(made);
                            log.tokens += tokens;
                            job.outcome = if cause.is_some() { Outcome::InfraError } else { Outcome::Pass };
                            let spend = Spend::new(Tokens::new(tokens, 0, 0, 0), None);
                            let receipt = Receipt::new(spend, cause.map(|cause| Fault::new(cause, "no")));
                            plan(now + Duration::from_secs(seconds), JobEvent::Returned(id, receipt));
                        }
                        Permission::Keep => match job.later.pop_front() {
                            Some(next) if job.outcome == Outcome::Pass => {
                                job.kind = next.kind;
                                plan(now, JobEvent::Asked(id, next));
                            }
                            _ => plan(now, JobEvent::Finished(id, Some(job.outcome))),
                        },
                        Permission::Refused(_) => plan(now, JobEvent::Finished(id, None)),
                    }
                }
                Instruction::Cancel => log.was_cancelled = true,
                Instruction::Warn(warning) => log.warnings.push(warning),
            }
        }
        if let Some(at) = dispatcher.wakes_at(now) {
            plan(at, JobEvent::Woken);
        }
    }
    assert!(dispatcher.is_done(), "the dispatcher is stuck");
    log.stop_reasons =
        dispatcher.into_stop_reasons().into_iter().map(|(group, reason)| (group, reason.reason())).collect();
    log
}

fn two_arms(k: u32) -> Vec<Lane> {
    vec![lane(0, 0, k, "a"), lane(1, 0, k, "a"), lane(0, 1, k, "a"), lane(1, 1, k, "a")]
}

#[test]
fn arms_take_turns_round_by_round() {
    let log = simulate(Queue::new(two_arms(2)), 3, None, |_| QUICK);
    let order: Vec<_> = log.calls.iter().map(|made| (made.slot.attempt, made.slot.task, made.slot.arm)).collect();
    assert_eq!(order, [(1, 0, 0), (1, 0, 1), (1, 1, 0), (1, 1, 1), (2, 0, 0), (2, 0, 1), (2, 1, 0), (2, 1, 1)]);
    assert_eq!(log.calls.iter().filter(|made| made.at.is_zero()).count(), 3);
    assert!(log.stop_reasons.is_empty());
}

#[test]
fn equal_calls_fill_the_ceiling_and_it_hits_the_arms_alike() {
    for (ceiling, spent) in [(600, 600), (699, 600), (10, 100)] {
        let log = simulate(Queue::new(two_arms(9)), 8, Some(ceiling), |_| QUICK);
        assert_eq!(log.tokens, spent);
        assert_eq!(log.calls.iter().filter(|made| made.slot.arm == 1).count(), log.calls.len() / 2);
        assert!(log.stop_reasons[&0].contains("the budget is exhausted") && !log.was_cancelled);
    }
}

#[test]
fn attempts_leave_room_for_their_verdicts() {
    let log = simulate(Queue::new(vec![judged(lane(0, 0, 20, "a"))]), 8, Some(1100), |_| QUICK);
    assert_eq!([log.count(Kind::Attempt), log.count(Kind::Verdict)], [5, 5]);
}

#[test]
fn under_a_ceiling_conversations_are_finished_before_more_start() {
    for growth in [0, 10, 100] {
        let price = |turn: u32| 100 + growth * u64::from(turn - 1);
        let reply = |made: Made| match made.kind {
            Kind::Turn(turn) => Reply { tokens: price(turn), ..QUICK },
            _ => QUICK,
        };
        let need = 8 * (1..=10).map(price).sum::<u64>();
        let held = |ceiling| simulate(Queue::new(vec![conversations(8, 10)]), 8, Some(ceiling), reply);
        let short = held(need * 8 / 10);
        assert_eq!([short.count(Kind::Turn(1)), short.count(Kind::Turn(10))], [6, 6], "{growth}");
        assert_eq!(held(need).count(Kind::Turn(10)), 8, "{growth}");
        // With room to spare, the others wait only for the price of a first turn.
        assert_eq!(held(need * 10).calls.last().unwrap().at.as_secs(), 10, "{growth}");
    }
}

#[test]
fn a_dear_attempt_is_booked_before_its_slow_judge_returns() {
    let reply = |made: Made| match (made.kind, made.slot.attempt) {
        (Kind::Verdict, _) => Reply { seconds: 100, tokens: 1, cause: None },
        (_, 1) => Reply { tokens: 1, ..QUICK },
        _ => QUICK,
    };
    let log = simulate(Queue::new(vec![judged(lane(0, 0, 50, "a"))]), 2, Some(100), reply);
    assert_eq!((log.count(Kind::Attempt), log.tokens), (3, 202));
}

#[test]
fn a_slow_judge_does_not_hold_up_the_agent() {
    let reply = |made: Made| if made.kind == Kind::Verdict { Reply { seconds: 100, ..QUICK } } else { QUICK };
    let log = simulate(Queue::new(vec![judged(lane(0, 0, 3, "a"))]), 1, None, reply);
    let times =
        |kind| log.calls.iter().filter(|made| made.kind == kind).map(|made| made.at.as_secs()).collect::<Vec<_>>();
    assert_eq!([times(Kind::Attempt), times(Kind::Verdict)], [[0, 1, 2], [1, 101, 201]]);
}

#[test]
fn a_throttle_holds_back_its_own_provider_and_is_tried_twice_more() {
    let reply = |made: Made| match (made.slot.arm, made.slot.attempt) {
        (0, 1) => Reply { cause: Some(Cause::Throttled(None)), ..QUICK },
        _ => QUICK,
    };
    let log = simulate(Queue::new(vec![lane(0, 0, 2, "a"), lane(1, 0, 2, "b")]), 2, None, reply);
    let of = |arm| {
        let calls = log.calls.iter().filter(|made| made.slot.arm == arm);
        calls.map(|made| (made.at.as_millis(), made.slot.attempt, made.retries)).collect::<Vec<_>>()
    };
    assert_eq!(of(0), [(0, 1, 0), (3000, 1, 1), (3050, 2, 0), (8000, 1, 2)]);
    assert_eq!(of(1), [(0, 1, 0), (1000, 2, 0)]);
}

#[test]
fn an_engine_that_is_logged_out_ends_only_its_own_arms() {
    let reply = |made: Made| Reply { cause: (made.slot.arm == 0).then_some(Cause::LoggedOut), ..QUICK };
    let log = simulate(Queue::new(vec![lane(0, 0, 5, "a"), lane(1, 0, 5, "b")]), 1, None, reply);
    assert_eq!((log.calls.len(), log.was_cancelled), (6, false));
    assert_eq!(log.stop_reasons.keys().collect::<Vec<_>>(), [&0]);

    let alone = simulate(Queue::new(vec![lane(0, 0, 5, "a")]), 2, None, reply);
    assert_eq!((alone.calls.len(), alone.was_cancelled), (2, true));
}

#[test]
fn fail_fast_gives_up_on_one_lane() {
    let reply = |made: Made| Reply { cause: (made.slot.task == 0).then_some(Cause::Broken), ..QUICK };
    let log = simulate(Queue::new(vec![lane(0, 0, 5, "a"), lane(0, 1, 5, "a")]).fail_fast(2), 8, None, reply);
    assert_eq!(log.calls.len(), 7);
    assert_eq!(log.warnings, ["--fail-fast: giving up on task 0, with 3 attempts not run"]);
}

#[test]
fn exclusive_attempts_never_overlap() {
    let lanes = two_arms(2).into_iter().map(|lane| Lane { is_exclusive: true, ..lane }).collect();
    let log = simulate(Queue::new(lanes), 8, None, |_| QUICK);
    assert!(log.calls.iter().map(|made| made.at.as_secs()).eq(0..8));
}

#[test]
fn a_group_stops_on_its_own_once_it_is_decided() {
    let seen = RefCell::new(Vec::new());
    let rule = |group: usize, remaining: &[Remaining]| {
        seen.borrow_mut().push(remaining[0].attempts);
        group == 0 && remaining[0].attempts <= 3
    };
    let queue = Queue::new(vec![lane(0, 0, 5, "a"), lane(1, 0, 5, "b")]).stop_when(rule);
    let log = simulate(queue, 1, None, |_| QUICK);
    assert_eq!((log.calls.len(), log.stop_reasons.len()), (7, 1));
    assert_eq!(seen.borrow()[..4], [5, 5, 4, 4]);
}

#[test]
fn in_rounds_no_attempt_starts_before_the_last_round_is_over_and_an_arm_stops_on_its_own() {
    let mut looks = 0;
    let rule = move |_| {
        looks += 1;
        [(3, 1), (4, 0)].into_iter().filter(|(look, _)| looks >= *look).map(|(_, arm)| arm).collect()
    };
    let reply = |made: Made| Reply { seconds: if made.slot.task == 0 { 10 } else { 1 }, ..QUICK };
    let log = simulate(Queue::new(two_arms(9)).in_rounds(rule), 8, None, reply);
    let starts = |arm| log.calls.iter().filter(move |made| made.slot.arm == arm).map(|made| made.at.as_secs());
    assert!(starts(0).eq([0, 0, 10, 10, 20, 20]) && starts(1).eq([0, 0, 10, 10]));
}

#[test]
fn rounds_go_on_without_a_lane_that_was_given_up() {
    let reply = |made: Made| Reply { cause: (made.slot.task == 0).then_some(Cause::Broken), ..QUICK };
    let queue = Queue::new(vec![lane(0, 0, 5, "a"), lane(0, 1, 5, "a")]).fail_fast(2).in_rounds(|_| Vec::new());
    assert_eq!(simulate(queue, 8, None, reply).calls.len(), 7);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn at_most_one_call_a_worker_goes_over_the_ceiling(
        ceiling in 1..3000_u64,
        workers in 1..9_u32,
        replies in prop::collection::vec((1..9_u64, 1..300_u64, any::<bool>()), 1..40),
    ) {
        let mut replies = replies.into_iter().cycle();
        let reply = |made: Made| {
            let (seconds, tokens, is_throttled) = replies.next().unwrap();
            let tokens = if made.kind == Kind::Verdict { 10 } else { tokens };
            Reply { seconds, tokens, cause: is_throttled.then_some(Cause::Throttled(None)) }
        };
        let lanes = two_arms(10).into_iter().map(judged).collect();
        let log = simulate(Queue::new(lanes), workers, Some(ceiling), reply);
        prop_assert!(log.tokens < ceiling + 300 * u64::from(workers));
    }
}
