//! Why a run ends with attempts still to go.

use super::Callee;
use crate::agent::backend::{Cause, Fault};
use crate::base::Error;
use crate::results::record::Run;

#[derive(Clone, Debug)]
pub enum StopReason {
    /// A signal stopped the run.
    Interrupted,
    /// No further attempt could have worked.
    Failed(Error),
    /// The first attempts all failed in a way that the rest would repeat.
    GaveUp(Error),
    OverBudget(String),
    GateDecided,
    Sure,
}

impl StopReason {
    /// The reason to give when `fault` stops the run.
    pub(super) fn on(fault: &Fault, callee: &Callee) -> Self {
        let (name, detail) = (callee.backend, &fault.detail);
        Self::Failed(match fault.cause {
            Cause::LoggedOut => {
                Error::environment(format!("{name} is not logged in, or its login was refused: {detail}"))
                    .hint(callee.log_in)
            }
            Cause::OutOfQuota => Error::environment(format!("{name} is out of quota: {detail}"))
                .hint("wait for the limit to reset, or raise it"),
            Cause::UnknownModel => Error::environment(format!("{name} does not know the model: {detail}"))
                .hint("check --model, --judge-model and --user-model"),
            Cause::OtherModel => Error::environment(detail)
                .hint("its scores would be another model's. Check the gateway, or name the model that answers with --model"),
            Cause::Withheld => Error::environment(format!("{name} was stopped, since {detail}"))
                .hint("CALIPER_LOG=debug shows what caliper ran, and what it printed"),
            _ => Error::environment(detail).hint(
                "`caliper validate` checks skills and plugins, and `caliper doctor` the agents; start an MCP server by hand to see its errors",
            ),
        })
    }

    /// Records in a run why it lacks attempts or, with no `reason`, that it lacks none.
    pub fn record(reason: Option<&Self>, Run { meta, decay, .. }: &mut Run) {
        meta.completion.interrupted = reason.is_some_and(|reason| !matches!(reason, Self::GateDecided | Self::Sure));
        meta.completion.gave_up = matches!(reason, Some(Self::GaveUp(_)));
        meta.completion.stopped = reason.map(Self::reason);
        if let (Some(decay), Some(Self::OverBudget(why))) = (decay, reason) {
            decay.over_budget = Some(why.clone());
        }
    }

    /// What to tell the user, unless they asked for it.
    pub fn error(&self) -> Option<Error> {
        match self {
            Self::Failed(error) | Self::GaveUp(error) => Some(error.clone()),
            Self::OverBudget(_) => Some(Error::environment(self.reason())),
            Self::Interrupted | Self::GateDecided | Self::Sure => None,
        }
    }

    /// The error to give when the rest of a command cannot do without the work that stopped.
    pub fn as_failure(&self) -> Error {
        self.error().unwrap_or_else(|| Error::environment("interrupted"))
    }

    pub fn reason(&self) -> String {
        match self {
            Self::Interrupted => "it was interrupted".to_owned(),
            Self::Failed(error) | Self::GaveUp(error) => error.message.clone(),
            Self::OverBudget(why) => format!("the budget is exhausted: {why}"),
            Self::GateDecided => "no remaining attempt could change the gate's answer".to_owned(),
            Self::Sure => "--until-sure needed no more attempts".to_owned(),
        }
    }
}
