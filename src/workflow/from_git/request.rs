//! Has a model write the request that a commit answers.
//!
//! A commit's message is written for someone who has its diff. It seldom names what the tests will call, and often says
//! how the problem was solved.

use std::time::Duration;

use serde_json::{Value, json};

use super::Change;
use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::redact::{self, Context};
use crate::base::spend::Spend;
use crate::base::{Error, Result, text};
use crate::engine::ask::Question;
use crate::engine::grade::prompt;
use crate::engine::plan::forecast::RoughEstimate;
use crate::engine::schedule::{Budget, Kind};
use crate::input::git::WorkTree;

const DIFF_BYTES: usize = 40_000;
/// A guess at the shortest and the longest answer.
const ANSWER_TOKENS: [u64; 2] = [100, 1_000];

const INSTRUCTIONS: &str = r#"You are turning a commit into a task for an AI coding agent. The agent gets the repository as it was before the commit, and your request. It never sees the commit, its message or its tests. Afterwards the commit's tests are run on the agent's work, and they alone decide whether it passed.

Write the request as a maintainer would put it to a colleague, in a few sentences:
- Say what should happen that does not happen now. For a bug, say how it shows.
- Name exactly all that the new or changed tests rely on and that the agent could not guess: the paths of new modules, the names and parameters of functions, options and commands, and any message or format that a test compares word for word. Any correct solution must then pass.
- Do not give the fix away. Say nothing of its cause, of where in the code it goes, or of how it works, and quote none of its code. Leave out whatever the tests do not check.
- Do not mention the commit, its tests, or an issue's number.

Reply with one JSON object and nothing else: {"request": "…"}"#;

const ASKED_AGAIN: &str =
    "\nAn earlier answer quoted the code of the fix. Describe only the behaviour and the names that the tests need.\n";

/// The words that start a line which is no part of how a fix works: a comment, an example or a declaration.
const HARMLESS_STARTS: [&str; 15] = [
    "#",
    "//",
    "/*",
    "*",
    ">",
    "def ",
    "async ",
    "fn ",
    "pub ",
    "func ",
    "function ",
    "class ",
    "export ",
    "public ",
    "type ",
];

/// What the model is asked about one commit.
pub struct Brief<'a> {
    change: &'a Change,
    question: String,
    /// The lines of code that a request must not quote.
    fix: Vec<String>,
}

impl<'a> Brief<'a> {
    pub async fn of(change: &'a Change, tree: &WorkTree, services: &Services) -> Result<Self> {
        let mut diffs = Vec::new();
        for files in [&change.code, &change.tests] {
            let shown: Vec<_> = files.iter().filter(|file| !redact::is_private(file)).cloned().collect();
            let diff =
                if shown.is_empty() { String::new() } else { tree.diff(&change.parent, &change.id, &shown).await? };
            services.redactor.scan(&diff, Context::Prose);
            diffs.push(services.redactor.cleaned(diff));
        }
        let [code, tests] = [0, 1].map(|index| text::abridge(&diffs[index], DIFF_BYTES));
        let sections = [("message", &*change.request), ("diff-of-the-code", &code), ("diff-of-the-tests", &tests)];
        Ok(Self { change, question: prompt::compose(INSTRUCTIONS, &sections), fix: lines_of_fix(&diffs[0], &diffs[1]) })
    }

    fn is_given_away_by(&self, request: &str) -> bool {
        let request = text::squash(request);
        self.fix.iter().any(|line| request.contains(line))
    }
}

/// The statements that the diff of the `code` adds, and that the `tests` do not have too.
fn lines_of_fix(code: &str, tests: &str) -> Vec<String> {
    let added = code.lines().filter(|line| !line.starts_with("+++")).filter_map(|line| line.strip_prefix('+'));
    let is_statement = |line: &String| {
        let has_code = line.starts_with("return ") || (line.len() >= 20 && line.contains(['=', '(']));
        has_code && line.len() >= 12 && !HARMLESS_STARTS.iter().any(|start| line.starts_with(start))
    };
    let lines = added.map(|line| text::squash(line).trim_end_matches([';', ',', '{', ':', ' ']).to_owned());
    lines.filter(|line| is_statement(line) && !tests.contains(line)).collect()
}

pub async fn estimate(briefs: &[Brief<'_>], agent: &Agent, services: &Services) -> RoughEstimate {
    let questions = briefs.iter().map(|brief| brief.question.as_str());
    RoughEstimate::of_questions(questions, ANSWER_TOKENS, agent, services).await
}

pub struct Writer<'a> {
    pub agent: &'a Agent,
    pub services: &'a Services,
    pub budget: &'a mut Budget,
    pub time_limit: Duration,
    pub spend: Spend,
    /// The model that has answered.
    pub model: Option<String>,
}

impl Writer<'_> {
    /// The request for `brief`. One that quotes the fix is asked for once more.
    pub async fn write(&mut self, brief: &Brief<'_>) -> Result<String> {
        let lack = format!("the model gave no request for {}", brief.change.id.short());
        let schema = prompt::object(json!({ "request": { "type": "string" } }));
        let read = |answer: &Value| {
            Some(answer["request"].as_str()?.trim().to_owned()).filter(|it| it.contains(char::is_alphanumeric))
        };
        for (retries, remark) in (0..).zip(["", ASKED_AGAIN]) {
            let (prompt, info) = (brief.question.clone() + remark, TurnInfo { retries, ..TurnInfo::default() });
            let question =
                Question { kind: Kind::Plan, prompt, images: &[], schema: &schema, info, time_limit: self.time_limit };
            let graded = self.agent.ask_alone(self.services, self.budget, question, read).await;
            self.spend += graded.spend;
            self.model = self.model.take().or(graded.model);
            let request = graded.answer.map_err(|why| why.error(&lack, "its task has the commit's message"))?;
            if !brief.is_given_away_by(&request) {
                return Ok(request);
            }
        }
        Err(Error::environment(format!("{lack} that does not quote the fix")).hint("its task has the commit's message"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_statements_of_a_fix_may_not_be_quoted() {
        let code = "+++ b/total(1)=a_long_name.py\n+def total(rows, tax=0):\n+    # sum(rows) is not enough here\n\
            +    return sum(rows) + tax\n+    raise ValueError('no rows given')\n-    return sum(rows)\n";
        assert_eq!(lines_of_fix(code, "raise ValueError('no rows given')"), ["return sum(rows) + tax"]);
    }
}
