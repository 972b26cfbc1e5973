//! Tells an agent that used up its time from one that spent it waiting for the provider.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::agent::backend::Reply;
use crate::base::outcome::TimeoutKind;
use crate::base::transcript::{Step, ToolKind};

/// A provider that is silent for longer than this has stalled, even if it answers in the end.
const STALL: Duration = Duration::from_secs(60);

/// How a turn has spent its time so far.
pub struct Waiting {
    last_progress: Timestamp,
    /// Whether a tool has been running since `last_progress`.
    is_in_a_call: bool,
    /// The time that has gone on stalls and on repeating requests that the provider refused.
    lost: Duration,
}

/// The tools that the agent is waiting for. A subagent is none, since it may itself be waiting for the provider.
#[derive(Default)]
pub struct OpenCalls(HashSet<String>);

impl OpenCalls {
    /// Takes in the transcript's further `steps`, and tells whether any call is open then.
    pub fn any_after(&mut self, steps: &[Step]) -> bool {
        for step in steps {
            match step {
                Step::Assistant(_) => self.0.clear(),
                Step::Call(call) if call.kind != ToolKind::Note => _ = self.0.insert(call.id.clone()),
                Step::Return(result) => _ = self.0.remove(&result.id),
                _ => {}
            }
        }
        !self.0.is_empty()
    }
}

fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}

impl Waiting {
    pub fn since(start: Timestamp) -> Self {
        Self { last_progress: start, is_in_a_call: false, lost: Duration::ZERO }
    }

    /// Notes that the CLI printed an event `now`. `was_retrying` is its state before the event, and `is_in_a_call` its
    /// state after.
    pub fn hear(&mut self, now: Timestamp, was_retrying: bool, is_in_a_call: bool) {
        let silence = between(self.last_progress, now);
        if was_retrying || (!self.is_in_a_call && silence > STALL) {
            self.lost += silence;
        }
        (self.last_progress, self.is_in_a_call) = (now, is_in_a_call);
    }

    /// Whether the agent or the provider is to blame for reaching `limit` at `end`. `reply` is the turn as it stood
    /// then.
    pub fn kind(&self, reply: &Reply, end: Timestamp, limit: Duration) -> TimeoutKind {
        let silence = between(reply.last_progress.unwrap_or(self.last_progress), end);
        let is_waiting = !OpenCalls::default().any_after(&reply.steps) && silence > limit / 4;
        if is_waiting || self.lost > limit / 2 { TimeoutKind::Provider } else { TimeoutKind::Agent }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each event has its second, and `c` for a call, `s` for a subagent, `r` for a result, `t` for text or `x` for a
    /// refusal. The limit is 600 seconds.
    fn kind(events: &[(i64, char)]) -> TimeoutKind {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (mut waiting, mut steps, mut is_retrying) = (Waiting::since(at(0)), Vec::new(), false);
        for &(second, event) in events {
            steps.extend(match event {
                'c' => Some(Step::call("1", "Bash", ToolKind::Shell, json!({}))),
                's' => Some(Step::call("2", "Agent", ToolKind::Note, json!({}))),
                'r' => Some(Step::returned("1", "", false)),
                't' => Some(Step::Assistant("Working.".into())),
                _ => None,
            });
            let is_in_a_call = OpenCalls::default().any_after(&steps);
            waiting.hear(at(second), std::mem::replace(&mut is_retrying, event == 'x'), is_in_a_call);
        }
        waiting.kind(&Reply { steps, ..Reply::default() }, at(600), Duration::from_secs(600))
    }

    #[test]
    fn time_in_tools_or_in_a_stream_of_answers_is_the_agents() {
        assert_eq!(kind(&[(5, 'c')]), TimeoutKind::Agent);
        assert_eq!(kind(&[(5, 's'), (9, 'c')]), TimeoutKind::Agent);
        assert_eq!(kind(&[(5, 'c'), (590, 'r')]), TimeoutKind::Agent);
        assert_eq!(kind(&Vec::from_iter((1..20).map(|n| (30 * n, 't')))), TimeoutKind::Agent);
    }

    #[test]
    fn time_in_silence_or_in_retries_is_the_providers() {
        assert_eq!(kind(&[]), TimeoutKind::Provider);
        assert_eq!(kind(&[(5, 'c'), (6, 'r')]), TimeoutKind::Provider);
        assert_eq!(kind(&[(5, 's')]), TimeoutKind::Provider);
        assert_eq!(kind(&[(590, 'c')]), TimeoutKind::Provider);
        let refused = (1..12).map(|n| (30 * n, 'x'));
        assert_eq!(kind(&Vec::from_iter(refused.chain([(360, 'c')]))), TimeoutKind::Provider);
    }
}
