//! The file that tells the scripted model what to do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::TurnInfo;
use super::step::ScriptStep;
use crate::base::pattern::Pattern;
use crate::base::{Result, digest, text, yaml};
use crate::results::record::tuning::Edit;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Script {
    agent: Vec<ScriptRule>,
    user: Vec<UserRule>,
    judge: Vec<JudgeRule>,
    planner: Option<Planner>,
    rewriter: Vec<RewriterRule>,
    /// The passages of a body that no task is said to exercise.
    untested: Option<Pattern>,
    drafter: Option<Drafter>,
    /// The seed from which each `chance` is drawn.
    seed: u64,
    /// What every reply reports, in place of counts that follow the request's size.
    pub usage: Option<Usage>,
    /// A file, relative to the script, that gets a line for each request.
    pub record: Option<PathBuf>,
    #[serde(skip)]
    pub digest: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Usage {
    pub input: u32,
    pub cached: u32,
    pub output: u32,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct ScriptRule {
    when: Option<Pattern>,
    attempts: Option<Vec<u32>>,
    turns: Option<Vec<u32>>,
    tries: Option<Vec<u32>>,
    installed: Option<String>,
    not_installed: Option<String>,
    skill_says: Option<Pattern>,
    /// Patterns that must occur in descriptions, by the name of an installed skill.
    #[serde(default)]
    description: BTreeMap<String, Pattern>,
    /// Patterns that must occur in bodies, by the name of an installed skill.
    #[serde(default)]
    body: BTreeMap<String, Pattern>,
    chance: Option<Chance>,
    steps: Vec<ScriptStep>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Chance(f64);

impl TryFrom<f64> for Chance {
    type Error = &'static str;

    fn try_from(chance: f64) -> Result<Self, Self::Error> {
        (0.0..=1.0).contains(&chance).then_some(Self(chance)).ok_or("`chance` is from 0 to 1: 30% is written 0.3")
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct JudgeRule {
    when: Option<Pattern>,
    answer: Option<Pattern>,
    attempts: Option<Vec<u32>>,
    turns: Option<Vec<u32>>,
    tries: Option<Vec<u32>>,
    judges: Option<Vec<u32>>,
    chance: Option<Chance>,
    passed: bool,
    cannot_tell: bool,
    failed_items: Vec<u64>,
    escape_hatch: bool,
    reasoning: Option<String>,
    quote: String,
    /// Steps to take in place of giving a verdict.
    steps: Vec<ScriptStep>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "WrittenUserRule")]
struct UserRule {
    /// A pattern that must occur in the agent's last message.
    when: Option<Pattern>,
    attempts: Option<Vec<u32>>,
    turns: Option<Vec<u32>>,
    tries: Option<Vec<u32>>,
    steps: Vec<ScriptStep>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct WrittenUserRule {
    when: Option<Pattern>,
    attempts: Option<Vec<u32>>,
    turns: Option<Vec<u32>>,
    tries: Option<Vec<u32>>,
    reply: Option<String>,
    your_choice: bool,
    not_told: bool,
    stop: bool,
    /// Steps to take in place of the usual reply.
    steps: Vec<ScriptStep>,
}

/// An installed skill or rules file, as the conditions of a script see it.
pub struct Instructions<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub body: &'a str,
}

/// The steps of a model that replies with this JSON.
fn saying(reply: Value) -> Vec<ScriptStep> {
    vec![ScriptStep::Say(reply.to_string())]
}

fn users_move(action: &str, message: &str) -> Vec<ScriptStep> {
    saying(json!({ "action": action, "message": message }))
}

impl TryFrom<WrittenUserRule> for UserRule {
    type Error = &'static str;

    fn try_from(written: WrittenUserRule) -> Result<Self, Self::Error> {
        let WrittenUserRule { when, attempts, turns, tries, reply, your_choice, not_told, stop, steps } = written;
        let fixed = [(your_choice, "your_choice"), (not_told, "not_told"), (stop, "stop")];
        let mut moves: Vec<_> = fixed.iter().filter(|it| it.0).map(|(_, action)| users_move(action, "")).collect();
        moves.extend(reply.map(|reply| users_move("reply", &reply)));
        moves.extend((!steps.is_empty()).then_some(steps));
        let Ok([steps]) = <[_; 1]>::try_from(moves) else {
            return Err("a rule for the user has exactly one of reply, your_choice, not_told, stop and steps");
        };
        Ok(Self { when, attempts, turns, tries, steps })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct RewriterRule {
    when: Option<Pattern>,
    turns: Option<Vec<u32>>,
    tries: Option<Vec<u32>>,
    descriptions: Vec<String>,
    causes: Vec<String>,
    candidates: Vec<Edits>,
    /// Steps to take in place of the usual reply.
    steps: Vec<ScriptStep>,
}

impl RewriterRule {
    /// Whether it is meant for a question about a body, or else for one about a description.
    fn answers(&self, is_of_body: bool) -> bool {
        !self.steps.is_empty() || is_of_body != (self.causes.is_empty() && self.candidates.is_empty())
    }
}

/// One candidate for a body.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Edits {
    edits: Vec<Edit>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Drafter {
    should_load: Vec<String>,
    near_misses: Vec<Value>,
    tasks: Vec<Value>,
    /// The prompt of each task that is made of a commit.
    request: Option<String>,
    /// The expectations of a task that is made of a conversation.
    expect: Vec<String>,
    /// Steps to take in place of the usual reply.
    steps: Vec<ScriptStep>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Planner {
    rubric: Vec<String>,
    #[serde(default)]
    follow_ups: Vec<String>,
}

fn is_due(info: &TurnInfo, [attempts, turns, tries]: [&Option<Vec<u32>>; 3]) -> bool {
    let allows = |numbers: &Option<Vec<u32>>, number| numbers.as_ref().is_none_or(|numbers| numbers.contains(&number));
    allows(attempts, info.attempt) && allows(turns, info.turn) && allows(tries, info.retries + 1)
}

fn fits(pattern: Option<&Pattern>, text: &str) -> bool {
    pattern.is_none_or(|pattern| pattern.occurs_in(text))
}

impl Script {
    pub fn read(path: &Path) -> Result<Self> {
        let script: Option<Self> =
            yaml::read(path).map_err(|error| error.hint("docs/reference/scripts.md describes the format"))?;
        Ok(Self { digest: digest::short(&text::read(path)?.into()), ..script.unwrap_or_default() })
    }

    /// Whether the rule at `index` has its `chance` on this `occasion`. The order of the calls plays no part.
    fn is_drawn(&self, chance: Option<Chance>, index: usize, occasion: &Value) -> bool {
        chance.is_none_or(|Chance(chance)| digest::fraction(&json!([self.seed, index, occasion])) < chance)
    }

    /// The steps of the first rule that fits.
    pub fn for_agent(&self, prompt: &str, info: &TurnInfo, installed: &[Instructions]) -> Vec<ScriptStep> {
        // A name may have that of a plugin in front.
        let is_called =
            |skill: &Instructions, name: &str| skill.name == name || name.ends_with(&format!(":{}", skill.name));
        let has = |name: &String| installed.iter().any(|skill| is_called(skill, name));
        let is_said = |pattern: &Pattern| {
            installed.iter().any(|skill| pattern.occurs_in(skill.description) || pattern.occurs_in(skill.body))
        };
        let all_occur = |patterns: &BTreeMap<String, Pattern>, part: for<'a> fn(&Instructions<'a>) -> &'a str| {
            let occurs = |(name, pattern): (&String, &Pattern)| {
                installed.iter().any(|skill| is_called(skill, name) && pattern.occurs_in(part(skill)))
            };
            patterns.iter().all(occurs)
        };
        // With the skills' texts, so that two arms do not share their luck.
        let texts: Vec<_> = installed.iter().map(|skill| [skill.description, skill.body]).collect();
        let occasion = json!([prompt, info.attempt, info.turn, texts]);
        let rule = self.agent.iter().enumerate().find(|(index, rule)| {
            fits(rule.when.as_ref(), prompt)
                && is_due(info, [&rule.attempts, &rule.turns, &rule.tries])
                && rule.installed.as_ref().is_none_or(has)
                && rule.not_installed.as_ref().is_none_or(|name| !has(name))
                && rule.skill_says.as_ref().is_none_or(is_said)
                && all_occur(&rule.description, |skill| skill.description)
                && all_occur(&rule.body, |skill| skill.body)
                && self.is_drawn(rule.chance, *index, &occasion)
        });
        rule.map(|(_, rule)| rule.steps.clone()).unwrap_or_default()
    }

    /// The simulated user's move. With no rule that fits, it stops.
    pub fn for_user(&self, info: &TurnInfo) -> Vec<ScriptStep> {
        let is_for_now = |rule: &&UserRule| {
            fits(rule.when.as_ref(), &info.answer) && is_due(info, [&rule.attempts, &rule.turns, &rule.tries])
        };
        self.user.iter().find(is_for_now).map_or_else(|| users_move("stop", ""), |rule| rule.steps.clone())
    }

    pub fn for_rewriter(&self, prompt: &str, info: &TurnInfo, schema: &Value) -> Vec<ScriptStep> {
        let is_for_now =
            |rule: &&RewriterRule| fits(rule.when.as_ref(), prompt) && is_due(info, [&None, &rule.turns, &rule.tries]);
        let is_of_body = schema["properties"]["candidates"].is_object();
        match self.rewriter.iter().filter(is_for_now).find(|rule| rule.answers(is_of_body)) {
            Some(rule) if !rule.steps.is_empty() => rule.steps.clone(),
            Some(rule) if is_of_body => saying(json!({ "causes": rule.causes, "candidates": rule.candidates })),
            None if is_of_body => saying(json!({ "causes": [], "candidates": [] })),
            Some(rule) => saying(json!({ "descriptions": rule.descriptions })),
            None => saying(json!({ "descriptions": ["The script has no rewrite for this."] })),
        }
    }

    /// Says that the first task exercises each numbered passage of `prompt` in which `untested` does not occur.
    pub fn for_coverage(&self, prompt: &str) -> Vec<ScriptStep> {
        let lines = prompt.lines().skip_while(|line| !line.starts_with("<passages-")).skip(1);
        let passages = (1..).zip(lines.take_while(|line| !line.starts_with("</passages-")));
        let exercised = passages.filter(|(_, text)| self.untested.as_ref().is_none_or(|it| !it.occurs_in(text)));
        let numbers: Vec<u32> = exercised.map(|(number, _)| number).collect();
        saying(json!({ "exercised": [{ "task": 1, "passages": numbers }] }))
    }

    pub fn has_drafter(&self) -> bool {
        self.drafter.is_some()
    }

    pub fn for_drafter(&self, schema: &Value) -> Vec<ScriptStep> {
        let draft = match &self.drafter {
            Some(drafter) if !drafter.steps.is_empty() => return drafter.steps.clone(),
            drafter if schema["properties"]["request"].is_object() => {
                let request = drafter.as_ref().and_then(|drafter| drafter.request.as_deref());
                json!({ "request": request.unwrap_or("The script has no request.") })
            }
            drafter if schema["properties"]["expect"].is_object() => match drafter {
                Some(Drafter { expect, .. }) if !expect.is_empty() => json!({ "expect": expect }),
                _ => json!({ "expect": ["The script has no expectation."] }),
            },
            Some(Drafter { should_load, near_misses, tasks, .. }) => {
                json!({ "should_load": should_load, "near_misses": near_misses, "tasks": tasks })
            }
            None => json!({
                "should_load": ["The script has no prompt."],
                "near_misses": [{ "prompt": "The script has no near miss.", "neighbour": "" }],
                "tasks": [{ "name": "A task", "prompt": "The script has no task.", "expect": ["It is done."] }],
            }),
        };
        saying(draft)
    }

    /// The reply of a judge or a planner, in the shape that `schema` asks for.
    pub fn for_grader(&self, prompt: &str, info: &TurnInfo, schema: &Value) -> Vec<ScriptStep> {
        let wanted = &schema["properties"];
        if wanted["rubric"].is_object() {
            return saying(self.plan(wanted["follow_ups"]["minItems"].as_u64().unwrap_or(0)));
        }
        let unscripted =
            JudgeRule { reasoning: Some("The script has no verdict for this.".into()), ..JudgeRule::default() };
        let occasion = json!([prompt, info.attempt, info.turn, info.judge]);
        let rule = self.judge.iter().enumerate().find(|(index, rule)| {
            fits(rule.when.as_ref(), prompt)
                && fits(rule.answer.as_ref(), &info.answer)
                && rule.judges.as_ref().is_none_or(|judges| judges.contains(&info.judge))
                && is_due(info, [&rule.attempts, &rule.turns, &rule.tries])
                && self.is_drawn(rule.chance, *index, &occasion)
        });
        let rule = rule.map_or(&unscripted, |(_, rule)| rule);
        if !rule.steps.is_empty() {
            return rule.steps.clone();
        }
        let verdict = |item| {
            let passed = if rule.failed_items.is_empty() { rule.passed } else { !rule.failed_items.contains(&item) };
            let reasoning = rule.reasoning.as_deref().unwrap_or("A scripted verdict.");
            let passed = (!rule.cannot_tell).then_some(passed);
            json!({ "quote": rule.quote, "reasoning": reasoning, "passed": passed, "escape_hatch": rule.escape_hatch })
        };
        saying(match wanted["items"]["minItems"].as_u64() {
            Some(count) => json!({ "items": (1..=count).map(verdict).collect::<Vec<_>>() }),
            None => verdict(1),
        })
    }

    fn plan(&self, follow_ups: u64) -> Value {
        let Some(planner) = &self.planner else {
            let follow_ups = vec!["Please do another one like the first."; follow_ups as usize];
            return json!({ "rubric": ["The script has no rubric."], "follow_ups": follow_ups });
        };
        let follow_ups: Vec<_> = planner.follow_ups.iter().cycle().take(follow_ups as usize).collect();
        json!({ "rubric": planner.rubric, "follow_ups": follow_ups })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each of 400 attempts, whether a rule of `script` fits with the skill `x` installed.
    fn fitting(script: &str, description: &str) -> Vec<bool> {
        let script: Script = serde_saphyr::from_str(script).unwrap();
        let skill = [Instructions { name: "x", description, body: "Say Ahoy." }];
        let info = |attempt| TurnInfo { attempt, ..TurnInfo::default() };
        (1..=400).map(|attempt| !script.for_agent("Hi", &info(attempt), &skill).is_empty()).collect()
    }

    #[test]
    fn a_rule_can_turn_on_one_part_of_one_skill() {
        let fits = |condition: &str| fitting(&format!("agent: [{{{condition}, steps: [say: a]}}]"), "Greets.")[0];
        assert!(fits("description: {x: Greets}, body: {x: Ahoy}"));
        assert!(!fits("description: {x: Ahoy}") && !fits("body: {x: Greets}") && !fits("description: {y: Greets}"));
    }

    #[test]
    fn a_chance_is_repeatable_and_differs_by_seed_and_by_version() {
        let draws = |seed, description| {
            fitting(&format!("seed: {seed}\nagent: [{{chance: 0.3, steps: [say: a]}}]"), description)
        };
        assert!((100..140).contains(&draws(1, "One.").iter().filter(|fits| **fits).count()));
        assert_eq!(draws(1, "One."), draws(1, "One."));
        assert!(draws(1, "One.") != draws(2, "One.") && draws(1, "One.") != draws(1, "Two."));
        assert!(serde_saphyr::from_str::<Script>("agent: [{chance: 30, steps: []}]").is_err());
    }
}
