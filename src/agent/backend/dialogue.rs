//! A conversation with a CLI, turn by turn.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::Fault;
use crate::base::spend::Spend;
use crate::base::transcript::Step;
use crate::sys::process::Output;

/// How to put a prompt to the CLI.
#[derive(Default)]
pub struct Request {
    /// A program to run in place of the CLI.
    pub program: Option<PathBuf>,
    pub args: Vec<String>,
    pub input: String,
    /// Whether the process is to stay for the next turn, which then needs only `input`.
    pub stays: bool,
}

/// An image for a grader. It stands in the grader's workdir under `name`.
#[derive(Clone)]
pub struct Image {
    pub name: String,
    /// The subtype of its media type, such as `png`.
    pub format: &'static str,
    pub bytes: Vec<u8>,
}

/// What one line of the CLI's output means for the turn.
#[derive(Debug, PartialEq)]
pub enum Heard {
    More,
    /// The CLI is waiting this long because the provider is throttling.
    Throttled(Duration),
    /// The CLI waits for this input.
    Send(String),
    /// A CLI that stays has finished the turn.
    TurnOver,
    /// The reply has a fault that makes going on a waste.
    Abort,
}

/// A conversation with one CLI, as a state machine with no I/O beyond its own files.
pub trait Dialogue: Send {
    /// The arguments of the next command to run before the turn, until there is none.
    fn before(&mut self) -> Option<Vec<String>> {
        None
    }

    /// Adds `images` to a grader's next prompt. There are never more of them than the backend takes.
    fn attach(&mut self, _images: &[Image]) {}

    fn say(&mut self, prompt: &str) -> Result<Request, Fault>;

    /// How to start the CLI and open a conversation without asking a model, if it can do that.
    fn connect(&mut self) -> Option<Request> {
        None
    }

    /// A reason not to go on, if the CLI has given one on `stderr`. This is asked before each input that it waits for.
    fn fault_in(&self, _stderr: &str) -> Option<Fault> {
        None
    }

    /// The input that ends the turn early, for a CLI that only then says what the turn has spent.
    fn cancel(&self) -> Option<String> {
        None
    }

    /// Takes one JSON line of the CLI's output.
    fn hear(&mut self, event: &Value, reply: &mut Reply) -> Heard;

    /// Whether a tool may be running, for a CLI that reports a call only when it has returned.
    fn may_be_in_a_call(&self) -> bool {
        false
    }

    /// Whether the model's latest reply is known to hold no further calls. This is asked when more calls have returned
    /// and none is running.
    fn has_ended_a_round(&mut self) -> bool {
        true
    }

    /// Whether a reply of the model's has begun and not ended. To stop the CLI now would lose the count of its tokens.
    fn is_in_a_reply(&self) -> bool {
        false
    }

    /// Called once the turn is over. `output.stdout` has the lines that were not JSON.
    fn conclude(&mut self, _output: &Output, _reply: &mut Reply) {}

    /// The arguments of the next command to run after the turn, until there is none.
    fn after(&mut self) -> Option<Vec<String>> {
        None
    }

    /// Takes the output of the command that [`Self::before`] or [`Self::after`] asked for.
    fn side_call_done(&mut self, _output: &Output, _reply: &mut Reply) {}

    /// The input that asks a CLI which stays to forget its last turn, if it can.
    fn forget(&self) -> Option<String> {
        None
    }

    /// Whether the conversation is now empty. `None` if `event` is not the CLI's answer to [`Self::forget`].
    fn has_forgotten(&self, _event: &Value) -> Option<bool> {
        None
    }
}

/// One turn's result.
#[derive(Debug, Default)]
pub struct Reply {
    pub steps: Vec<Step>,
    pub answer: String,
    /// How many of the model's replies had calls, which have all returned. Counted only under a limit.
    pub rounds: u32,
    /// What this turn spent, without the earlier turns.
    pub spend: Spend,
    pub model: Option<String>,
    /// The size of the turn's last request.
    pub context_tokens: Option<u64>,
    /// Whether the CLI compacted its context.
    pub compacted: bool,
    /// Whether the CLI marked the turn as complete.
    pub complete: bool,
    pub fault: Option<Fault>,
    /// The provider error that the CLI is retrying, which explains a timeout.
    pub retrying: Option<Fault>,
    /// When the agent last made progress, for a CLI that prints nothing as it works.
    pub last_progress: Option<Timestamp>,
    /// Something that the agent was kept from doing, through no fault of the skill. It may have found another way.
    pub blocked_call: Option<String>,
    pub warnings: Vec<String>,
    /// Whether the task's own limit on requests ended the turn.
    pub reached_limit: bool,
    /// Something that went against the agent and is no part of a skill's text, such as a hook that failed.
    pub confounder: Option<String>,
    /// The first path that the sandbox kept from the agent, with the key that would allow it.
    pub denial: Option<String>,
    /// The CLI's events, one to a line, if they were asked for.
    pub trace: String,
}

impl Reply {
    /// Records `fault`, and gives the signal to end the turn at once.
    pub(super) fn abort(&mut self, fault: Fault) -> Heard {
        self.fault = Some(fault);
        Heard::Abort
    }

    pub(super) fn denied(&mut self, tool: &str, by: &str) {
        self.blocked_call = Some(format!("a call of {tool} was denied by {by}"));
    }

    pub(super) fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            text.clone_into(&mut self.answer);
            self.steps.push(Step::Assistant(text.to_owned()));
        }
    }
}
