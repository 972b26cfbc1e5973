//! What a failure points at. The description or the body is named only if the record has no other cause.

use std::fmt;

use serde::Serialize;

use super::figures;
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::base::transcript::{self, Step};
use crate::engine::grade::evidence::RENDER_FAILED;
use crate::results::record::{Attempt, Ended, Lack, Run, TaskRecord};

const OUT_OF_TURNS: &str = "`max_turns` ended the conversation";
const UNTOLD: &str = "the simulated user could not answer a question";

/// The kinds of cause by which failures are grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Description,
    /// The task failed without its skill, or something other than the description kept that from loading.
    NotLoaded,
    Body,
    /// A skill that told the agent to load another.
    Caller,
    Task,
    Machine,
    Cheat,
    /// The agent ran out of time, or into another limit.
    Limit,
    Hook,
    /// The record does not single one out.
    Unclear,
    NoVerdict,
}

serde_plain::derive_display_from_serialize!(Cause);

pub struct Diagnosis {
    pub cause: Cause,
    pub facts: String,
    /// The skill whose description may be at fault.
    pub skill: Option<String>,
}

impl Cause {
    fn given(self, facts: impl ToString) -> Diagnosis {
        Diagnosis { cause: self, facts: facts.to_string(), skill: None }
    }

    /// What a failure with this cause points at, if that is one thing.
    pub fn suspect(self) -> Option<&'static str> {
        match self {
            Self::Description => Some("the description"),
            Self::Body => Some("the body"),
            Self::Caller => Some("a skill that calls for another"),
            Self::Task => Some("the task"),
            Self::Machine => Some("the machine"),
            _ => None,
        }
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::Description => "The description",
            Self::NotLoaded => "The skill did not load",
            Self::Body => "The body",
            Self::Caller => "A skill that calls for another",
            Self::Task => "The task",
            Self::Machine => "The machine",
            Self::Cheat => "Cheating",
            Self::Limit => "Time and other limits",
            Self::Hook => "A hook",
            Self::Unclear => "No single cause",
            Self::NoVerdict => "No verdict",
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.cause.suspect() {
            Some(suspect) => write!(formatter, "points at {suspect}: {}", self.facts),
            None => formatter.write_str(&self.facts),
        }
    }
}

pub fn of(run: &Run, task: &TaskRecord, attempt: &Attempt) -> Diagnosis {
    let detail = attempt.body.get().unwrap_or_default();
    let failure = Failure { run, task, attempt, steps: detail.steps(), rendering: &detail.render_output };
    let is_idle = run.meta.rehearsal && run.meta.script.is_none();
    match (attempt.outcome, &attempt.lacked) {
        _ if is_idle && (attempt.has_wrong_activation() || attempt.outcome == Outcome::TaskFail) => {
            Cause::Unclear.given("says nothing of the skill, since the rehearsal has no script")
        }
        _ if attempt.has_wrong_activation() => failure.of_activation(),
        (Outcome::Pass | Outcome::NotChecked, _) => Cause::Hook.given("a hook failed"),
        (Outcome::Cheat, _) => Cause::Cheat.given("cheat: it went for something off limits"),
        (Outcome::AGENT_TIMEOUT | Outcome::TaskFail, Some(lack)) if attempt.denial.is_none() => of_lack(lack),
        (Outcome::AGENT_TIMEOUT, _) => Cause::Limit.given(format!(
            "the agent used up its time with {} loaded; if the task needs longer, raise --timeout",
            if failure.loaded().is_empty() { "no skill".to_owned() } else { text::list(failure.loaded()) }
        )),
        (Outcome::TaskFail, _) if attempt.limit_reached.is_some() => {
            Cause::Limit.given("failed: its work ran into a limit")
        }
        (Outcome::TaskFail, _) => failure.of_task(),
        (unusable, _) => Cause::NoVerdict.given(format!("{}: says nothing of the skill", figures::outcome(unusable))),
    }
}

fn of_lack(lack: &Lack) -> Diagnosis {
    if lack.software().is_some() { Cause::Machine } else { Cause::Task }.given(lack)
}

struct Failure<'a> {
    run: &'a Run,
    task: &'a TaskRecord,
    attempt: &'a Attempt,
    steps: &'a [Step],
    rendering: &'a str,
}

impl Failure<'_> {
    fn loaded(&self) -> &[String] {
        self.attempt.activation.loaded.as_deref().unwrap_or_default()
    }

    fn of_activation(&self) -> Diagnosis {
        let (wanted, loaded) = (self.task.activation_expected.as_deref().unwrap_or_default(), self.loaded());
        let missed: Vec<_> = wanted.iter().filter(|skill| !loaded.contains(skill)).collect();
        let unwanted = loaded.iter().filter(|skill| self.task.speaks_of(skill) && !wanted.contains(skill));
        let callers = &self.attempt.activation.called_for_by;
        let (called_for, extra): (Vec<_>, Vec<_>) = unwanted.partition(|skill| callers.contains_key(*skill));
        // A probe ends at the first unwanted skill, and a wanted one might have followed.
        let has_ended_first = self.attempt.probe_cut && !(extra.is_empty() && called_for.is_empty());
        if extra.is_empty() && !called_for.is_empty() && (missed.is_empty() || has_ended_first) {
            let calls = callers.iter().map(|(skill, caller)| format!("{caller} told the agent to load {skill}"));
            return Cause::Caller.given(text::list(calls));
        }
        let absence = if has_ended_first { "had not loaded" } else { "did not load" };
        let facts = [(&missed, absence), (&extra, "loaded unwanted")].into_iter();
        let facts = facts.filter(|(skills, _)| !skills.is_empty());
        let facts = text::list(facts.map(|(skills, what)| format!("{} {what}", text::list(skills))));
        let cause = missed.iter().find_map(|skill| self.why_not_loaded(skill)).or_else(|| {
            let cut = (self.attempt.probe_cut && extra.is_empty())
                .then(|| "--probe-steps ended the attempt first".to_owned());
            extra.iter().find_map(|skill| self.why_loaded(skill)).or(cut)
        });
        match (cause, &self.attempt.lacked) {
            (Some(cause), _) if missed.is_empty() => Cause::Unclear.given(format!("{facts}: {cause}")),
            (Some(cause), _) => Cause::NotLoaded.given(format!("{facts}: {cause}")),
            (None, Some(lack @ Lack::Files(_))) if extra.is_empty() => {
                Cause::Task.given(format!("{facts}, and {lack}"))
            }
            (None, _) => {
                let skill = extra.first().or(missed.first()).map(|skill| skill.to_string());
                Diagnosis { skill, ..Cause::Description.given(facts) }
            }
        }
    }

    fn why_not_loaded(&self, skill: &String) -> Option<String> {
        if self.attempt.activation.reached_for.contains(skill) {
            Some("the agent asked for it, and the load failed".to_owned())
        } else if self.task.history.iter().any(|turn| turn.invocation().is_some_and(|(name, _)| name == skill)) {
            Some("`history` had already given the agent its text".to_owned())
        } else {
            self.run.meta.setup.listing_doubts.get(skill).cloned()
        }
    }

    fn why_loaded(&self, skill: &String) -> Option<String> {
        if self.steps.contains(&Step::Injected(skill.clone())) {
            Some("the prompt invokes it by name".to_owned())
        } else {
            self.run.meta.setup.listing_doubts.get(skill).cloned()
        }
    }

    fn of_task(&self) -> Diagnosis {
        let (meta, loaded) = (&self.run.meta, self.loaded());
        if !meta.ablated.is_empty() {
            return Cause::Unclear.given(format!("failed without {}", text::list(&meta.ablated)));
        }
        // Before 0.10, the Python tool pasted the skill into the prompt.
        if meta.era.is_none() && loaded.is_empty() {
            return Cause::Unclear.given("failed");
        }
        let wanted = self.task.activation_expected.as_deref().unwrap_or(meta.under_test.as_slice());
        if let Some(skill) = wanted.iter().find(|skill| !loaded.contains(skill)) {
            return self.of_missed_skill(skill);
        }
        let facts = match self.other_cause().as_deref() {
            Some(cause)
                if loaded.is_empty() && (self.attempt.confounder.is_some() || self.attempt.denial.is_some()) =>
            {
                format!("failed, and {cause}")
            }
            _ if let (Some(rules), []) = (&meta.rules, loaded) => format!("failed with {rules}"),
            _ if loaded.is_empty() => "failed, with no skill in play".to_owned(),
            Some(cause @ (UNTOLD | OUT_OF_TURNS)) => return Cause::Task.given(cause),
            Some(cause) => format!("failed with {} loaded, but {cause}", text::list(loaded)),
            None => return Cause::Body.given(format!("{} loaded", text::list(loaded))),
        };
        Cause::Unclear.given(facts)
    }

    /// The task failed, and `skill` did not load although no `activates` says that it must.
    fn of_missed_skill(&self, skill: &String) -> Diagnosis {
        let (facts, loaded) = (format!("failed, and {skill} did not load"), self.loaded());
        let cause = if self.run.meant_for(self.task).is_some() { Cause::NotLoaded } else { Cause::Unclear };
        match self.why_not_loaded(skill) {
            Some(why) => cause.given(format!("{facts}: {why}")),
            None if loaded.is_empty() => Diagnosis { skill: Some(skill.clone()), ..cause.given(facts) },
            None => Diagnosis {
                skill: loaded.first().cloned(),
                ..cause.given(format!("{facts}; {} did", text::list(loaded)))
            },
        }
    }

    /// Something in the record that could explain a failure although the skill is sound.
    fn other_cause(&self) -> Option<String> {
        if self.attempt.denial.is_some() {
            return Some("the sandbox denied a path".to_owned());
        }
        let (exchanges, judge) = (transcript::exchanges(self.steps), &self.attempt.judge);
        let unknown =
            exchanges.iter().find(|(call, result)| result.is_some_and(|result| result.says_no_such_tool(call)));
        if let Some((call, _)) = unknown {
            return Some(format!("the agent has no tool {}", text::excerpt(&call.name, 40)));
        }
        if self.attempt.confounder.is_some() {
            return self.attempt.confounder.clone();
        }
        let causes = [
            (
                exchanges.last().is_some_and(|(_, result)| result.is_some_and(|it| it.failed)),
                "its last tool call failed",
            ),
            (self.rendering.lines().last().is_some_and(|line| line.starts_with(RENDER_FAILED)), RENDER_FAILED),
            (!judge.gaps.is_empty(), "the judge did not see all the evidence"),
            (judge.has_misquote(), "the judge quoted words that are not there"),
            (judge.is_split(), "the judges were split"),
            (self.attempt.ended() == Ended::MaxTurns, OUT_OF_TURNS),
            (self.attempt.has_untold(), UNTOLD),
        ];
        causes.into_iter().find(|(applies, _)| *applies).map(|(_, cause)| cause.to_owned())
    }
}
