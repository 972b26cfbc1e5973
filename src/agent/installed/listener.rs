//! Reads one turn of a CLI's output, until there is a reason to stop.

use std::sync::LazyLock;
use std::time::Duration;

use fancy_regex::{Captures, Regex};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::waiting::{OpenCalls, Waiting};
use super::{Cut, Limits, Services};
use crate::agent::backend::{Dialogue, Heard, Reply};
use crate::base::redact::ALL_SECRETS;
use crate::base::text;
use crate::base::transcript::{self, Step};
use crate::sys::process::{Ending, Event, Process};

const NOISE_KEPT: usize = 16 * 1024;
const CANCELLING_TIME: Duration = Duration::from_secs(5);

/// Why caliper stopped listening to a turn.
pub enum Stop {
    Ended(Ending),
    /// The turn is over, and the process stays for the next.
    Paused,
    /// The turn is over, but the CLI did not leave in time.
    Lingered,
    Aborted,
    Flooded,
    /// The turn has gone as far as was wanted, with this many steps.
    Cut(Cut, usize),
}

/// Feeds a turn's output to its dialogue.
pub struct Listener<'a> {
    pub dialogue: &'a mut dyn Dialogue,
    pub reply: &'a mut Reply,
    /// The last of the lines that were not JSON.
    pub noise: String,
    pub heard_json: bool,
    pub waiting: Waiting,
}

impl<'a> Listener<'a> {
    pub fn new(dialogue: &'a mut dyn Dialogue, reply: &'a mut Reply) -> Self {
        Self { dialogue, reply, noise: String::new(), heard_json: false, waiting: Waiting::since(Timestamp::now()) }
    }

    pub async fn listen(
        &mut self,
        process: &mut Process,
        services: &Services,
        limits: Limits<'_>,
        stays: bool,
    ) -> Stop {
        let deadline = Instant::now() + limits.time;
        // The steps of the rounds that are over.
        let mut counted = 0;
        let (mut open_calls, mut is_enough) = (OpenCalls::default(), false);
        loop {
            let line = tokio::select! {
                event = process.next() => match event {
                    Event::Line(line) => line,
                    Event::Exited(exit) => return Stop::Ended(Ending::Exited(exit)),
                    Event::Flooded => return Stop::Flooded,
                },
                () = sleep_until(deadline) => return match self.reply.complete {
                    true => Stop::Lingered,
                    false => Stop::Ended(Ending::TimedOut(limits.time)),
                },
                () = services.stop.cancelled() => return Stop::Ended(Ending::Cancelled),
            };
            let (known, was_retrying) = (self.reply.steps.len(), self.reply.retrying.is_some());
            let heard = self.line(&line);
            let has_open_call = open_calls.any_after(self.reply.steps.get(known..).unwrap_or_default());
            self.waiting.hear(Timestamp::now(), was_retrying, has_open_call || self.dialogue.may_be_in_a_call());
            match heard {
                Heard::Abort => return Stop::Aborted,
                Heard::TurnOver if stays => return Stop::Paused,
                Heard::Throttled(delay) => limits.permit.on_throttle.iter().for_each(|hold_back| hold_back(delay)),
                Heard::Send(input) => match self.dialogue.fault_in(&process.stderr()) {
                    Some(fault) => {
                        self.reply.fault = Some(fault);
                        return Stop::Aborted;
                    }
                    None => process.write(&input).await,
                },
                Heard::More | Heard::TurnOver => {}
            }
            let steps = &self.reply.steps;
            let is_at_rest = || transcript::exchanges(steps).iter().all(|(_, result)| result.is_some());
            is_enough = limits.is_enough.is_some_and(|rule| if steps.len() > known { rule(steps) } else { is_enough });
            let has_more_results = || steps.iter().skip(counted).any(|step| matches!(step, Step::Return(_)));
            if limits.rounds.is_some() && has_more_results() && is_at_rest() && self.dialogue.has_ended_a_round() {
                counted = steps.len();
                self.reply.rounds += 1;
            }
            if is_enough && !self.dialogue.is_in_a_reply() {
                return Stop::Cut(Cut::Enough, steps.len());
            } else if limits.rounds.is_some_and(|limit| self.reply.rounds >= limit) {
                return Stop::Cut(Cut::Rounds, steps.len());
            }
        }
    }

    /// Asks the CLI to end a turn that is still under way, if that is the only way to learn what it has spent.
    pub async fn cancel(&mut self, process: &mut Process) {
        let Some(request) = self.dialogue.cancel() else { return };
        process.write(&request).await;
        let until_over = async {
            while let Event::Line(line) = process.next().await
                && self.line(&line) != Heard::TurnOver
            {}
        };
        let _ = timeout(CANCELLING_TIME, until_over).await;
    }

    pub fn line(&mut self, line: &str) -> Heard {
        if let Some(event) = parse_event(line) {
            self.heard_json = true;
            return self.dialogue.hear(&event, self.reply);
        }
        self.noise += line;
        if self.noise.len() > 2 * NOISE_KEPT {
            self.noise = text::tail(&ALL_SECRETS.cleaned(&self.noise), NOISE_KEPT) + "\n";
        }
        Heard::More
    }
}

/// JavaScript that cuts a string inside an emoji prints half a surrogate pair, which is not Unicode.
pub fn parse_event(line: &str) -> Option<Value> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").ok());
    let fix =
        |escape: &Captures<str>| if escape.get(1).is_some() { "\u{fffd}".to_owned() } else { escape[0].to_owned() };
    let fixed = || serde_json::from_str(&ESCAPES.as_ref()?.replace_all(line, fix)).ok();
    line.starts_with('{').then(|| serde_json::from_str(line).ok().or_else(fixed)).flatten()
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_an_emoji_does_not_cost_the_event() {
        let event = super::parse_event(r#"{"text": "\ud83d\ude00 \\ud83d \ud83d"}"#).unwrap();
        assert_eq!(event["text"], "😀 \\ud83d \u{fffd}");
    }
}
