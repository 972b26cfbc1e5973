//! The entries of `checks:`.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::conversation::turn_number;
use crate::diagnostic::{Located, Problems};
use crate::pattern::{self, Pattern};
use crate::rule::Rule;
use crate::sys::host;
use crate::text;
use crate::yaml::{Fields, Node};

const KINDS: [&str; 7] = ["output", "tool", "order", "file", "max_tool_calls", "max_tokens", "not"];

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub claim: Claim,
    pub negated: bool,
    /// The only turn that it looks at.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "number")]
    pub turn: Option<Located<u32>>,
}

fn number<S: Serializer>(turn: &Option<Located<u32>>, serializer: S) -> Result<S::Ok, S::Error> {
    turn.as_deref().serialize(serializer)
}

/// Something that is true or false of an attempt. Its serialized form goes into fingerprints.
#[derive(Clone, Debug, Serialize)]
pub enum Claim {
    Output(Pattern),
    Tool {
        #[serde(flatten)]
        call: WantedCall,
        /// `None` for once or more.
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<Count>,
    },
    Order(Vec<WantedCall>),
    File {
        path: PathBuf,
        matches: Option<Pattern>,
    },
    MaxToolCalls(u64),
    MaxTokens(u64),
}

#[derive(Clone, Debug, Serialize)]
pub struct WantedCall {
    /// Of the tool.
    pub name: String,
    pub input: Option<Pattern>,
}

/// How many calls there may be.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count {
    min: u64,
    max: Option<u64>,
}

impl Check {
    pub(super) fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        let fields =
            node.fields("a check", &[&KINDS[..], &["input", "count", "matches", "turn"]].concat(), problems)?;
        let mut kinds = KINDS.into_iter().filter_map(|kind| Some((kind, fields.get(kind)?)));
        let (Some((kind, value)), None) = (kinds.next(), kinds.next()) else {
            problems
                .error(fields.place, "a check must be of exactly one kind")
                .hint(format!("start each with `- ` and one of {}", KINDS.join(", ")));
            return None;
        };
        for (key, owner) in [("input", "tool"), ("count", "tool"), ("matches", "file")] {
            if let Some(stray) = fields.get(key).filter(|_| kind != owner) {
                problems.error(&stray.place, format!("`{key}` goes only with `{owner}`"));
            }
        }
        let turn = fields.get("turn").and_then(|node| Some(node.place.holding(turn_number(node, "`turn`", problems)?)));
        let claim = match kind {
            "not" => {
                let inner = Self::read(value, problems)?;
                if let Some(second) = inner.turn.as_ref().filter(|_| turn.is_some()) {
                    problems.error(&second.place, "the check has `turn` twice");
                }
                return Some(Self { negated: !inner.negated, turn: turn.or(inner.turn), claim: inner.claim });
            }
            "output" => Claim::Output(pattern(&fields, kind, problems)?),
            "tool" => Claim::Tool {
                count: fields.get("count").and_then(|node| Count::read(node, problems)),
                call: WantedCall::read(&fields, problems)?,
            },
            "order" => Claim::Order(order(value, problems)?),
            "file" => {
                let path = PathBuf::from(fields.text(kind, problems)?.value);
                if !host::stays_inside(&path) {
                    problems.error(&value.place, "`file` must be a path inside the workdir");
                } else if let Some(Err(cause)) = pattern::glob(&path) {
                    problems
                        .warn(
                            Rule::InvalidGlob,
                            &value.place,
                            format!("this is no glob ({}), so it names one file", cause.kind()),
                        )
                        .hint("a glob is written like `out/*.csv` or `**/*.{md,txt}`");
                }
                Claim::File { path, matches: pattern(&fields, "matches", problems) }
            }
            "max_tool_calls" => Claim::MaxToolCalls(value.number("`max_tool_calls`", problems)?),
            _ => Claim::MaxTokens(value.number("`max_tokens`", problems)?),
        };
        Some(Self { claim, negated: false, turn })
    }

    pub fn is_held_to(&self, turn: u32) -> bool {
        self.turn.as_deref() == Some(&turn)
    }

    /// The tools without which it cannot pass.
    pub fn needed_tools(&self) -> Vec<&str> {
        match &self.claim {
            Claim::Tool { call, count } if count.is_some_and(|count| count.allows(0)) == self.negated => {
                vec![&call.name]
            }
            Claim::Order(calls) if !self.negated => calls.iter().map(|call| call.name.as_str()).collect(),
            _ => Vec::new(),
        }
    }
}

impl WantedCall {
    fn read(fields: &Fields, problems: &mut Problems) -> Option<Self> {
        let input = pattern(fields, "input", problems);
        Some(Self { name: fields.required("tool", "the call", problems)?.value, input })
    }
}

fn order(node: &Node, problems: &mut Problems) -> Option<Vec<WantedCall>> {
    let entries = node.list("`order`", problems)?;
    if entries.len() < 2 {
        problems.error(&node.place, "`order` needs two calls or more").hint("for one call, use `tool`");
    }
    let call = |entry: &Node| match entry.as_text() {
        Some(_) => Some(WantedCall { name: entry.text("an entry of `order`", problems)?.value, input: None }),
        None => WantedCall::read(&entry.fields("an entry of `order`", &["tool", "input"], problems)?, problems),
    };
    Some(entries.iter().filter_map(call).collect())
}

impl Count {
    fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        if node.as_text().is_some() {
            return node.number("`count`", problems).map(|exact| Self { min: exact, max: Some(exact) });
        }
        let fields = node.fields("`count`", &["min", "max"], problems)?;
        let [min, max] = ["min", "max"].map(|key| fields.get(key)?.number(&format!("`{key}`"), problems));
        let count = Self { min: min.unwrap_or(0), max };
        if fields.get("min").or(fields.get("max")).is_none() || !count.allows(count.min) {
            problems.error(&node.place, "`count` needs `min`, `max`, or both with `min` no greater than `max`");
        }
        Some(count)
    }

    pub fn allows(self, calls: u64) -> bool {
        calls >= self.min && self.max.is_none_or(|max| calls <= max)
    }
}

fn pattern(fields: &Fields, key: &str, problems: &mut Problems) -> Option<Pattern> {
    let written = fields.text(key, problems)?;
    problems.absorb(Some(&written.place), Pattern::new(&written))
}

/// What must hold for the check to pass, in words.
impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let either = |plain: &'static str, negated: &'static str| if self.negated { negated } else { plain };
        let (matches, bound) = (either("matches", "does not match"), either("at most", "more than"));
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
            Claim::Tool { call, count } => {
                write!(f, "{} {} called", call.name, either("is", "is not"))?;
                count.iter().try_for_each(|count| write!(f, " {count}"))?;
                call.input.iter().try_for_each(|pattern| write!(f, " with /{pattern}/"))
            }
            Claim::Order(calls) => {
                write!(f, "these {} called in order: {}", either("are", "are not"), text::list(calls))
            }
            Claim::File { path, matches: Some(pattern) } => write!(f, "{} {matches} /{pattern}/", path.display()),
            Claim::File { path, .. } => write!(f, "{} {}", path.display(), either("exists", "does not exist")),
            Claim::MaxToolCalls(cap) => write!(f, "{bound} {}", text::count(*cap, "tool call")),
            Claim::MaxTokens(cap) => write!(f, "{bound} {cap} tokens"),
        }
    }
}

impl fmt::Display for WantedCall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.input.iter().try_for_each(|pattern| write!(f, " with /{pattern}/"))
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
