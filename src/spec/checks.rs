//! The entries of `checks:`.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use crate::diagnostic::Problems;
use crate::pattern::Pattern;
use crate::sys::host;
use crate::yaml::{Fields, Node};

const KINDS: [&str; 6] = ["output", "tool", "file", "max_tool_calls", "max_tokens", "not"];

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub claim: Claim,
    pub negated: bool,
}

/// Something that is true or false of an attempt.
#[derive(Clone, Debug, Serialize)]
pub enum Claim {
    Output(Pattern),
    Tool { name: String, input: Option<Pattern> },
    File { path: PathBuf, matches: Option<Pattern> },
    MaxToolCalls(u64),
    MaxTokens(u64),
}

impl Check {
    pub(super) fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        let fields = node.fields("a check", &[&KINDS[..], &["input", "matches"]].concat(), problems)?;
        let mut kinds = KINDS.into_iter().filter_map(|kind| Some((kind, fields.get(kind)?)));
        let (Some((kind, value)), None) = (kinds.next(), kinds.next()) else {
            problems
                .error(fields.place, "a check must be of exactly one kind")
                .hint(format!("start each with `- ` and one of {}", KINDS.join(", ")));
            return None;
        };
        for (key, owner) in [("input", "tool"), ("matches", "file")] {
            if let Some(stray) = fields.get(key).filter(|_| kind != owner) {
                problems.error(&stray.place, format!("`{key}` goes only with `{owner}`"));
            }
        }
        let claim = match kind {
            "not" => return Self::read(value, problems).map(|check| Self { negated: !check.negated, ..check }),
            "output" => Claim::Output(pattern(&fields, kind, problems)?),
            "tool" => {
                Claim::Tool { input: pattern(&fields, "input", problems), name: fields.text(kind, problems)?.value }
            }
            "file" => {
                let path = PathBuf::from(fields.text(kind, problems)?.value);
                if !host::stays_inside(&path) {
                    problems.error(&value.place, "`file` must be a path inside the workdir");
                } else if path.to_string_lossy().contains(['*', '?']) {
                    problems
                        .warn(&value.place, "`file` is one path, and `*` and `?` are no wildcards in it")
                        .hint("use `assert` to look at several files");
                }
                Claim::File { path, matches: pattern(&fields, "matches", problems) }
            }
            "max_tool_calls" => Claim::MaxToolCalls(value.number("`max_tool_calls`", problems)?),
            _ => Claim::MaxTokens(value.number("`max_tokens`", problems)?),
        };
        Some(Self { claim, negated: false })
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
        match &self.claim {
            Claim::Output(pattern) => write!(f, "the answer {matches} /{pattern}/"),
            Claim::Tool { name, input } => {
                write!(f, "{name} {} called", either("is", "is not"))?;
                input.iter().try_for_each(|pattern| write!(f, " with /{pattern}/"))
            }
            Claim::File { path, matches: Some(pattern) } => write!(f, "{} {matches} /{pattern}/", path.display()),
            Claim::File { path, .. } => write!(f, "{} {}", path.display(), either("exists", "does not exist")),
            Claim::MaxToolCalls(cap) => write!(f, "{bound} {}", crate::text::count(*cap, "tool call")),
            Claim::MaxTokens(cap) => write!(f, "{bound} {cap} tokens"),
        }
    }
}
