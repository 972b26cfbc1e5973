//! A grader, as a check or an expectation.

use serde_json::Value as Json;

use super::case::{CaseGrader, PluginCase};
use super::tree;
use crate::base::diagnostic::{Located, Place, Problems, Rule};
use crate::base::pattern::Pattern;
use crate::base::yaml::{Fields, Node};
use crate::base::{limits, text};

const TYPES: [(&str, &[&str]); 6] = [
    ("regex", &["pattern", "flags", "match", "target"]),
    ("tool_used", &["tool", "input_match", "min", "max"]),
    ("tool_order", &["before", "after"]),
    ("file_exists", &["path", "exists"]),
    ("llm", &["criteria", "focus"]),
    ("baseline", &["baseline_file", "criteria"]),
];
/// How much of a baseline the judge is shown.
const BASELINE_BYTES: usize = 20_000;

type Entries = Vec<(&'static str, Option<Node>)>;

/// An entry of `checks` or of `expect`, which lacks only its weight.
pub struct GraderItem {
    pub place: Place,
    pub entries: Entries,
    pub is_judged: bool,
    pub weight: Node,
    /// Whether the grader's `arm` is `with-only`. `None` if it has no `arm`.
    pub is_with_only: Option<bool>,
    pub reads_mock_calls: bool,
    /// The tools without which it cannot pass.
    pub needs: Vec<String>,
    pub skill_calls: Option<SkillCalls>,
}

/// What a grader asks of the calls of `Skill`.
pub struct SkillCalls {
    pub input: Option<Pattern>,
    pub min: u64,
    pub max: Option<u64>,
}

/// What a grader looks at.
enum Target {
    Answer,
    /// `trace`, `files` or `mock_calls`, which are also the values of a check's `in`.
    Other(String),
    File(Node),
}

struct Reader<'a> {
    fields: Fields<'a>,
    /// The text of the grader's file.
    body: Option<&'a Located<String>>,
    item: GraderItem,
    problems: &'a mut Problems,
}

pub fn read(grader: &CaseGrader, case: &PluginCase, problems: &mut Problems) -> Option<GraderItem> {
    let kinds = TYPES.map(|(kind, _)| kind);
    grader.keys.entries("a grader", problems)?;
    let Some(kind) = grader.keys.get("type") else {
        problems
            .error(&grader.keys.place, "the grader has no `type`")
            .hint(format!("the types: {}", text::list(kinds)));
        return None;
    };
    let kind = kind.text("`type`", problems)?;
    let Some((_, own_keys)) = TYPES.iter().find(|(known, _)| *known == kind.trim()) else {
        problems
            .error(&kind.place, format!("`{}` is no type of grader", kind.value))
            .hint(text::suggest(&kind, &kinds, "types"));
        return None;
    };
    let fields =
        grader.keys.fields("the grader", &[&["type", "name", "weight", "arm"], *own_keys].concat(), problems)?;
    let place = kind.place.clone();
    let name = fields.get("name").cloned().or_else(|| Some(tree::text(&place, &grader.file.as_ref()?.0)));
    let is_with_only = fields.text("arm", problems).map(|arm| {
        if !["with-only", "both"].contains(&arm.trim()) {
            problems.error(&arm.place, "`arm` is with-only or both");
        }
        arm.trim() == "with-only"
    });
    let weight = fields.get("weight").cloned().unwrap_or_else(|| tree::text(&place, 1));
    let is_judged = ["llm", "baseline"].contains(&kind.trim());
    let entries = if is_judged { Vec::new() } else { vec![("name", name)] };
    let item = GraderItem {
        place,
        entries,
        is_judged,
        weight,
        is_with_only,
        reads_mock_calls: false,
        needs: Vec::new(),
        skill_calls: None,
    };
    let mut reader = Reader { fields, body: grader.file.as_ref().map(|(_, body)| body), item, problems };
    let entries = match kind.trim() {
        "regex" => reader.regex(),
        "tool_used" => reader.tool_used(),
        "tool_order" => reader.tool_order(),
        "file_exists" => reader.file_exists(),
        "llm" => reader.llm(),
        _ => reader.baseline(case),
    }?;
    let mut item = reader.item;
    item.entries.extend(entries);
    Some(item)
}

fn javascript(source: Node, flags: Option<Node>) -> Node {
    tree::map(&source.place.clone(), [("js", Some(source)), ("flags", flags)])
}

/// A pattern for the paths that `glob` fits in a case, if it would fit others in a check. In a case, brackets and
/// braces stand for themselves, and `**` crosses folders wherever it is.
fn as_pattern(glob: &str) -> Option<String> {
    let has_odd_stars = glob.split('/').any(|part| part.contains("**") && part != "**");
    if !has_odd_stars && !glob.contains(['[', '{', '\\']) {
        return None;
    }
    let wildcards = [(r"\*\*/", "(?:.*/)?"), (r"\*\*", ".*"), (r"\*", r"[^/\n]*"), (r"\?", r"[^/\n]")];
    let escaped = fancy_regex::escape(glob).into_owned();
    Some(format!("^{}$", wildcards.iter().fold(escaped, |pattern, (wildcard, part)| pattern.replace(wildcard, part))))
}

impl Reader<'_> {
    fn required(&mut self, key: &str) -> Option<Located<String>> {
        self.fields.required(key, "the grader", self.problems)
    }

    /// The value of `key`, or else the text of the grader's file.
    fn key_or_body(&mut self, key: &str) -> Option<Located<String>> {
        match self.body.filter(|body| !body.is_empty() && self.fields.get(key).is_none()) {
            Some(body) => Some(body.clone()),
            None => self.required(key),
        }
    }

    fn target(&mut self, key: &str) -> Option<Target> {
        let Some(node) = self.fields.get(key) else { return Some(Target::Answer) };
        if node.is_map() {
            let file = node.fields("a file to look at", &["source", "path"], self.problems)?;
            let path = file.required("path", "it", self.problems)?;
            return Some(Target::File(tree::text(&path.place, &path.value)));
        }
        match node.text(&format!("`{key}`"), self.problems)?.trim() {
            "last_message" => Some(Target::Answer),
            name @ ("trace" | "files" | "mock_calls") => {
                self.item.reads_mock_calls = name == "mock_calls";
                Some(Target::Other(name.to_owned()))
            }
            _ => {
                let known = "last_message, trace, files, mock_calls or {source: file, path: PATH}";
                self.problems.error(&node.place, format!("`{key}` is {known}"));
                None
            }
        }
    }

    /// A grader that looks for a file cannot pass unless the agent can write one.
    fn need_writing_for(&mut self, target: &Target) {
        if matches!(target, Target::File(_)) || matches!(target, Target::Other(name) if name == "files") {
            self.item.needs.push("Write".to_owned());
        }
    }

    fn regex(&mut self) -> Option<Entries> {
        let (source, target) = (self.key_or_body("pattern")?, self.target("target")?);
        let flags = self.fields.get("flags").filter(|flags| flags.as_text() != Some("")).cloned();
        let pattern = Some(javascript(tree::text(&source.place, &source.value), flags));
        let count = match &self.fields.text("match", self.problems) {
            None => None,
            Some(how) if how.trim() == "contains" => None,
            Some(how) if how.trim() == "not_contains" => Some(tree::text(&how.place, 0)),
            Some(how) if let Some(count) = how.trim().strip_prefix("count:") => {
                Some(tree::text(&how.place, count.trim()))
            }
            Some(how) => {
                self.problems.error(&how.place, "`match` is contains, not_contains or count:N");
                return None;
            }
        };
        if count.as_ref().is_none_or(|count| count.as_text() != Some("0")) {
            self.need_writing_for(&target);
        }
        Some(match target {
            Target::Answer => vec![("output", pattern), ("count", count)],
            Target::Other(name) => {
                vec![("output", pattern), ("in", Some(tree::text(&self.item.place, name))), ("count", count)]
            }
            Target::File(path) => vec![("file", Some(path)), ("matches", pattern), ("count", count)],
        })
    }

    /// Every agent has a shell, so a check of `Bash` is written for any of them.
    fn call(tool: &Located<String>, input: Option<&Node>) -> Entries {
        let name = if tool.trim() == "Bash" { "shell" } else { tool.trim() };
        vec![
            ("tool", Some(tree::text(&tool.place, name))),
            ("json", input.map(|source| javascript(source.clone(), None))),
        ]
    }

    fn tool_used(&mut self) -> Option<Entries> {
        let (tool, input) = (self.required("tool")?, self.fields.get("input_match"));
        let [min, max] = ["min", "max"].map(|key| self.fields.number(key, self.problems));
        if (min, max) == (None, Some(0)) {
            self.problems
                .warn(
                    Rule::NotHonoured,
                    &tool.place,
                    "`max: 0` without `min: 0` could never pass, so it is taken to mean no call",
                )
                .hint("add `min: 0`, or `claude plugin eval` always fails this grader");
        }
        let min = min.unwrap_or(u64::from(max != Some(0)));
        if min > 0 {
            self.item.needs.push(tool.trim().to_owned());
        }
        if tool.trim() == "Skill" {
            let input = input.and_then(Node::as_text).and_then(|source| Pattern::javascript(source, "").ok());
            self.item.skill_calls = Some(SkillCalls { input, min, max });
        }
        let bounds =
            [("min", Some(min)), ("max", max)].map(|(key, bound)| (key, bound.map(|it| tree::text(&tool.place, it))));
        let count = ((min, max) != (1, None)).then(|| tree::map(&tool.place, bounds));
        Some([Self::call(&tool, input), vec![("count", count)]].concat())
    }

    fn tool_order(&mut self) -> Option<Entries> {
        let mut calls = Vec::new();
        for key in ["before", "after"] {
            let (tool, input) = match self.fields.get(key).filter(|node| node.is_map()) {
                Some(node) => {
                    let fields = node.fields("a call", &["tool", "input_match"], self.problems)?;
                    (fields.required("tool", "the call", self.problems)?, fields.get("input_match"))
                }
                None => (self.required(key)?, None),
            };
            self.item.needs.push(tool.trim().to_owned());
            calls.push(tree::map(&tool.place, Self::call(&tool, input)));
        }
        Some(vec![("first", tree::list(&self.item.place, calls))])
    }

    fn file_exists(&mut self) -> Option<Entries> {
        let path = self.required("path")?;
        let created = match as_pattern(&path) {
            None => vec![("created", Some(tree::text(&path.place, &path.value)))],
            Some(pattern) => {
                let pattern = javascript(tree::text(&path.place, pattern), Some(tree::text(&path.place, "m")));
                vec![("output", Some(pattern)), ("in", Some(tree::text(&path.place, "files")))]
            }
        };
        if self.fields.flag("exists", self.problems) == Some(false) {
            return Some(vec![("not", Some(tree::map(&path.place, created)))]);
        }
        self.item.needs.push("Write".to_owned());
        Some(created)
    }

    /// caliper's judge sees the whole attempt, so it is told which part matters.
    fn llm(&mut self) -> Option<Entries> {
        let (criteria, target) = (self.key_or_body("criteria")?, self.target("focus")?);
        self.need_writing_for(&target);
        let (focus, file) = match target {
            Target::Answer => ("the agent's final answer".to_owned(), None),
            Target::File(path) => {
                (format!("the file {}, which must exist", path.as_text().unwrap_or_default()), Some(path))
            }
            Target::Other(name) if name == "files" => {
                ("the paths of the files that the agent created".to_owned(), None)
            }
            Target::Other(name) if name == "trace" => ("all that the agent did and said".to_owned(), None),
            Target::Other(_) => ("the agent's calls of MCP tools".to_owned(), None),
        };
        let text = tree::text(&criteria.place, format!("{}\n(Go by {focus}.)", criteria.trim()));
        Some(vec![("text", Some(text)), ("file", file)])
    }

    fn baseline(&mut self, case: &PluginCase) -> Option<Entries> {
        let criteria = self.key_or_body("criteria")?;
        let file = case.path(&self.required("baseline_file")?, self.problems)?;
        let trace = self.problems.absorb(Some(&file.place), text::read_up_to(&file, limits::TURN_OUTPUT_BYTES))?;
        let baseline = retold(&trace);
        if baseline.is_empty() {
            self.problems
                .error(&file.place, "the baseline holds no message of an agent")
                .hint("it is a trace of Claude Code, as JSON lines");
            return None;
        }
        let text = format!(
            "The attempt is no worse than the earlier one below, by this measure: {}\nThe earlier attempt:\n{}",
            criteria.trim(),
            text::abridge(&baseline, BASELINE_BYTES)
        );
        Some(vec![("text", Some(tree::text(&criteria.place, text)))])
    }
}

/// What the agent said and called in a trace. Its loads of skills are left out, as they are of the attempt.
fn retold(trace: &str) -> String {
    let events = trace.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok());
    let mut lines = Vec::new();
    for event in events.filter(|event| event["type"] == "assistant") {
        let content = &event["message"]["content"];
        lines.extend(content.as_str().map(str::to_owned));
        for block in content.as_array().into_iter().flatten() {
            lines.extend(block["text"].as_str().map(str::to_owned));
            lines.extend(
                block["name"]
                    .as_str()
                    .filter(|name| *name != "Skill")
                    .map(|name| format!("[call {name}] {}", block["input"])),
            );
        }
    }
    textwrap::indent(lines.join("\n").trim(), "> ")
}
