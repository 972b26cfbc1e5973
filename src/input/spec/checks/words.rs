//! A check in words, as reports show it.

use std::fmt;

use super::{Check, Claim, Count, TextPlace, WantedCall};
use crate::base::text;

/// What must hold for the check to pass, in words.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let either = |plain: &'static str, negated: &'static str| if self.negated { negated } else { plain };
        let (matches, bound) = (either("matches", "does not match"), either("at most", "more than"));
        let times = |count: &Option<Count>| count.map(|count| format!(" {count}")).unwrap_or_default();
        if let Some(name) = &self.name {
            write!(f, "{name}: ")?;
        }
        if let Some(turn) = &self.turn {
            write!(
                f,
                "{} turn {}, ",
                if matches!(self.claim, Claim::File { .. }) { "after" } else { "in" },
                turn.value
            )?;
        }
        match &self.claim {
            Claim::Output(pattern) => write!(f, "the answer {matches} /{pattern}/"),
            Claim::Text { place, pattern, count } => write!(f, "{place} {matches} /{pattern}/{}", times(count)),
            Claim::Tool { call, count } => {
                write!(f, "{} {} called{}{}", call.name, either("is", "is not"), times(count), call.inputs())
            }
            Claim::First(calls) => {
                let [earlier, later] = &**calls;
                write!(
                    f,
                    "the first call of {earlier} {} before the first of {later}",
                    either("comes", "does not come")
                )
            }
            Claim::Created(path) => write!(f, "the agent {} {}", either("creates", "does not create"), path.display()),
            Claim::Order(calls) => {
                write!(f, "these {} called in order: {}", either("are", "are not"), text::list(calls))
            }
            Claim::File { path, matches: Some(pattern), count } => {
                write!(f, "{} {matches} /{pattern}/{}", path.display(), times(count))
            }
            Claim::File { path, .. } => write!(f, "{} {}", path.display(), either("exists", "does not exist")),
            Claim::Run(run) => write!(f, "`{}` {}", text::squash(&run.command), either("succeeds", "fails")),
            Claim::MaxToolCalls(cap) => write!(f, "{bound} {}", text::count(*cap, "tool call")),
            Claim::MaxTokens(cap) => write!(f, "{bound} {cap} tokens"),
        }
    }
}

impl fmt::Display for TextPlace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Answer => "the answer",
            Self::Trace => "the trace",
            Self::Files => "the list of created files",
            Self::MockCalls => "the list of mocked calls",
        })
    }
}

impl WantedCall {
    fn inputs(&self) -> String {
        let patterns = self.input.iter().chain(&self.json).map(|pattern| format!(" with /{pattern}/"));
        patterns
            .chain(self.succeeded.map(|it| if it { " with success" } else { " without success" }.to_owned()))
            .collect()
    }
}

impl fmt::Display for WantedCall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.name, self.inputs())
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let times = |count| text::count(count, "time");
        match (self.min, self.max) {
            (min, None) => write!(f, "at least {}", times(min)),
            (min, Some(max)) if min == max => write!(f, "exactly {}", times(max)),
            (0, Some(max)) => write!(f, "at most {}", times(max)),
            (min, Some(max)) => write!(f, "{min} to {}", times(max)),
        }
    }
}
