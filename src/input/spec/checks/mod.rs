//! The entries of `checks:`.

mod run;
mod words;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Located, Problems, Rule};
use crate::base::pattern::{self, Pattern};
use crate::base::yaml::{Fields, Node};
use crate::base::{host, limits};
pub use run::RunCheck;

pub const KINDS: [&str; 10] =
    ["output", "tool", "order", "first", "file", "created", "run", "max_tool_calls", "max_tokens", "not"];
/// The keys that only some kinds take.
pub const DETAILS: [(&str, &[&str]); 9] = [
    ("input", &["tool"]),
    ("json", &["tool"]),
    ("succeeded", &["tool"]),
    ("count", &["tool", "output", "file"]),
    ("matches", &["file"]),
    ("in", &["output"]),
    ("files", &["run"]),
    ("files_from", &["run"]),
    ("timeout", &["run"]),
];

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub claim: Claim,
    pub negated: bool,
    /// The only turn that it looks at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<Located<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The check's weight. It is not serialized here, since a run records all of a task's weights together.
    #[serde(skip)]
    pub weight: Option<f64>,
}

/// Something that is true or false of an attempt. Its serialized form goes into fingerprints.
#[derive(Clone, Debug, Serialize)]
pub enum Claim {
    Output(Pattern),
    /// An `output` with `in` or `count`. A plain one stays apart, so that the fingerprints of saved runs hold.
    Text {
        place: TextPlace,
        pattern: Pattern,
        count: Option<Count>,
    },
    Tool {
        #[serde(flatten)]
        call: WantedCall,
        /// How many such calls there must be. `None` means one or more.
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<Count>,
    },
    Order(Vec<WantedCall>),
    /// The first call of one kind comes before the first of another.
    First(Box<[WantedCall; 2]>),
    File {
        path: PathBuf,
        matches: Option<Pattern>,
        #[serde(skip_serializing_if = "Option::is_none")]
        count: Option<Count>,
    },
    Created(PathBuf),
    Run(RunCheck),
    MaxToolCalls(u64),
    MaxTokens(u64),
}

/// Where an `output` is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TextPlace {
    /// The final answer.
    Answer,
    /// The lines of JSON that Claude Code printed.
    Trace,
    /// The paths of the files that the agent created, one to a line.
    Files,
    /// A line of JSON for each call of a mocked tool.
    MockCalls,
}

#[derive(Clone, Debug, Serialize)]
pub struct WantedCall {
    /// The name of the tool.
    pub name: String,
    pub input: Option<Pattern>,
    /// A pattern that must occur in the whole input, written as compact JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<Pattern>,
    /// Whether the call must have returned without an error, or must not have. `None` for either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<bool>,
}

/// How many calls or matches there may be.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Count {
    min: u64,
    max: Option<u64>,
}

impl Check {
    pub(super) fn read(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Self> {
        let known = [&KINDS[..], &DETAILS.map(|(key, _)| key), &["turn", "name", "weight"]].concat();
        if node.as_text().is_some() {
            problems
                .error(&node.place, "a check must be a mapping, but is text")
                .hint("for a command, write `- run: COMMAND`");
            return None;
        }
        let fields = node.fields("a check", &known, problems)?;
        let mut kinds = KINDS.into_iter().filter_map(|kind| Some((kind, fields.get(kind)?)));
        let (Some((kind, value)), None) = (kinds.next(), kinds.next()) else {
            problems
                .error(fields.place, "a check must be of exactly one kind")
                .hint(format!("start each with `- ` and one of {}", KINDS.join(", ")));
            return None;
        };
        for (key, owners) in DETAILS {
            if let Some(stray) = fields.get(key).filter(|_| !owners.contains(&kind)) {
                problems.error(&stray.place, format!("`{key}` goes only with `{}`", owners.join("` or `")));
            }
        }
        let name = fields.text("name", problems).map(|name| name.value);
        let weight = weight(&fields, problems);
        let count = fields.get("count").and_then(|node| Count::read(node, problems));
        let turn = fields.number_up_to("turn", limits::TURNS, problems);
        let claim = match kind {
            "not" => {
                let inner = Self::read(value, folder, problems)?;
                if let Some(second) = inner.turn.as_ref().filter(|_| turn.is_some()) {
                    problems.error(&second.place, "the check has `turn` twice");
                }
                let (turn, name, weight) = (turn.or(inner.turn), name.or(inner.name), weight.or(inner.weight));
                return Some(Self { negated: !inner.negated, claim: inner.claim, turn, name, weight });
            }
            "output" => match (fields.get("in"), count) {
                (None, None) => Claim::Output(pattern(&fields, kind, problems)?),
                (place, _) => Claim::Text {
                    place: place.map_or(Some(TextPlace::Answer), |node| TextPlace::read(node, problems))?,
                    pattern: pattern(&fields, kind, problems)?,
                    count,
                },
            },
            "tool" => Claim::Tool { count, call: WantedCall::read(&fields, problems)? },
            "order" => {
                let calls = calls(value, "`order`", problems)?;
                if value.list("`order`", problems)?.len() < 2 {
                    problems.error(&value.place, "`order` needs two calls or more").hint("for one call, use `tool`");
                }
                Claim::Order(calls)
            }
            "first" => {
                let pair = calls(value, "`first`", problems)?.try_into().ok();
                if pair.is_none() {
                    problems.error(&value.place, "`first` needs two calls").hint("the earlier one, and the later");
                }
                Claim::First(pair?)
            }
            "file" => {
                if count.is_some() && fields.get("matches").is_none() {
                    problems.error(fields.place, "`count` counts what `matches` finds, and there is no `matches`");
                }
                Claim::File {
                    path: path(value, kind, problems)?,
                    matches: pattern(&fields, "matches", problems),
                    count,
                }
            }
            "created" => Claim::Created(path(value, kind, problems)?),
            "run" => Claim::Run(RunCheck::read(&fields, folder, problems)?),
            "max_tool_calls" => Claim::MaxToolCalls(value.number("`max_tool_calls`", problems)?),
            _ => Claim::MaxTokens(value.number("`max_tokens`", problems)?),
        };
        Some(Self { claim, negated: false, turn, name, weight })
    }

    pub fn as_run(&self) -> Option<&RunCheck> {
        if let Claim::Run(run) = &self.claim { Some(run) } else { None }
    }

    pub fn is_held_to(&self, turn: u32) -> bool {
        self.turn.as_deref() == Some(&turn)
    }

    pub fn looks_in(&self, wanted: TextPlace) -> bool {
        match self.claim {
            Claim::Text { place, .. } => place == wanted,
            Claim::Created(_) => wanted == TextPlace::Files,
            _ => false,
        }
    }

    /// The tool calls that the check looks for.
    pub fn calls(&self) -> &[WantedCall] {
        match &self.claim {
            Claim::Tool { call, .. } => std::slice::from_ref(call),
            Claim::Order(calls) => calls,
            Claim::First(calls) => &calls[..],
            _ => &[],
        }
    }
}

impl TextPlace {
    fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        let place = serde_json::from_value(node.text("`in`", problems)?.trim().into()).ok();
        if place.is_none() {
            problems.error(&node.place, "`in` is answer, trace, files or mock_calls").hint("for a file, use `file`");
        }
        place
    }
}

/// The `weight` of a check or an expectation.
pub fn weight(item: &Fields, problems: &mut Problems) -> Option<f64> {
    let written = item.text("weight", problems)?;
    let weight = written.trim().parse().ok().filter(|weight| (0.0..=1e6).contains(weight));
    if weight.is_none() {
        problems.error(&written.place, "`weight` must be a number from 0 to a million");
    }
    weight
}

fn path(node: &Node, key: &str, problems: &mut Problems) -> Option<PathBuf> {
    let path = PathBuf::from(node.text(&format!("`{key}`"), problems)?.value);
    if !host::stays_inside(&path) {
        problems.error(&node.place, format!("`{key}` must be a path inside the workdir"));
    } else if let Some(Err(cause)) = pattern::glob(&path) {
        problems
            .warn(Rule::InvalidGlob, &node.place, format!("this is no glob ({}), so it names one file", cause.kind()))
            .hint("a glob is written like `out/*.csv` or `**/*.{md,txt}`");
    }
    Some(path)
}

impl WantedCall {
    /// Whether it names a kind of tool that every agent has.
    pub fn is_a_kind(&self) -> bool {
        ["shell", "read", "write"].contains(&&*self.name)
    }

    /// Whether its name works for every agent: a kind of tool such as `shell`, or a tool of an MCP server.
    pub fn is_portable(&self) -> bool {
        self.is_a_kind() || self.name.starts_with("mcp_") || self.name.contains('/')
    }

    fn read(fields: &Fields, problems: &mut Problems) -> Option<Self> {
        let [input, json] = ["input", "json"].map(|key| pattern(fields, key, problems));
        let succeeded = fields.flag("succeeded", problems);
        Some(Self { name: fields.required("tool", "the call", problems)?.value, input, json, succeeded })
    }
}

fn calls(node: &Node, what: &str, problems: &mut Problems) -> Option<Vec<WantedCall>> {
    let (entries, each) = (node.list(what, problems)?, format!("an entry of {what}"));
    let call = |entry: &Node| match entry.as_text() {
        Some(_) => {
            Some(WantedCall { name: entry.text(&each, problems)?.value, input: None, json: None, succeeded: None })
        }
        None => WantedCall::read(&entry.fields(&each, &["tool", "input", "json", "succeeded"], problems)?, problems),
    };
    Some(entries.iter().filter_map(call).collect())
}

impl Count {
    fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        if node.as_text().is_some() {
            return node.number("`count`", problems).map(|exact| Self { min: exact, max: Some(exact) });
        }
        let fields = node.fields("`count`", &["min", "max"], problems)?;
        let [min, max] = ["min", "max"].map(|key| fields.number(key, problems));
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
    if let Some(node) = fields.get(key).filter(|node| node.get("js").is_some()) {
        let parts = node.fields("a pattern", &["js", "flags"], problems)?;
        let (source, flags) = (node.get("js")?.string("`js`", problems)?, parts.text("flags", problems));
        return problems
            .absorb(Some(&node.place), Pattern::javascript(&source, flags.as_ref().map_or("", |it| it.trim())));
    }
    let written = fields.text(key, problems)?;
    problems.absorb(Some(&written.place), Pattern::new(&written))
}
