//! What a failure points at. The description or the body is named only if the record has no other cause.

use std::fmt;

use super::figures;
use crate::base::outcome::Outcome;
use crate::base::text;
use crate::base::transcript::{self, Step};
use crate::engine::grade::evidence::RENDER_FAILED;
use crate::results::record::{Attempt, Ended, Lack, Run, TaskRecord};

const OUT_OF_TURNS: &str = "`max_turns` ended the conversation";
const UNTOLD: &str = "the simulated user could not answer a question";

/// What a failure points at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suspect {
    Description,
    Body,
    /// A skill that told the agent to load another.
    Caller,
    Task,
    Machine,
}

pub struct Diagnosis {
    /// `None` if the record does not single one out.
    pub suspect: Option<Suspect>,
    pub facts: String,
}

impl From<String> for Diagnosis {
    fn from(facts: String) -> Self {
        Self { suspect: None, facts }
    }
}

impl Suspect {
    fn given(self, facts: impl ToString) -> Diagnosis {
        Diagnosis { suspect: Some(self), facts: facts.to_string() }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let suspect = match self.suspect {
            None => return formatter.write_str(&self.facts),
            Some(Suspect::Description) => "the description",
            Some(Suspect::Body) => "the body",
            Some(Suspect::Caller) => "a skill that calls for another",
            Some(Suspect::Task) => "the task",
            Some(Suspect::Machine) => "the machine",
        };
        write!(formatter, "points at {suspect}: {}", self.facts)
    }
}

/// Whether a failure points at a description.
pub fn blames_a_description(run: &Run) -> bool {
    let blames = |task: &TaskRecord| {
        let mut wrong = task.attempts.iter().filter(|attempt| attempt.has_wrong_activation());
        wrong.any(|attempt| of(run, task, attempt).suspect == Some(Suspect::Description))
    };
    run.meta.is_base() && run.tasks.iter().any(blames)
}

pub fn of(run: &Run, task: &TaskRecord, attempt: &Attempt) -> Diagnosis {
    let detail = attempt.body.get().unwrap_or_default();
    let failure = Failure { run, task, attempt, steps: detail.steps(), rendering: &detail.render_output };
    let is_idle = run.meta.rehearsal && run.meta.script.is_none();
    let facts = match (attempt.outcome, &attempt.lacked) {
        _ if is_idle && (attempt.has_wrong_activation() || attempt.outcome == Outcome::TaskFail) => {
            "says nothing of the skill, since the rehearsal has no script".to_owned()
        }
        _ if attempt.has_wrong_activation() => return failure.of_activation(),
        (Outcome::Pass | Outcome::NotChecked, _) => "a hook failed".to_owned(),
        (Outcome::Cheat, _) => "cheat: it went for something off limits".to_owned(),
        (Outcome::AGENT_TIMEOUT | Outcome::TaskFail, Some(lack)) if attempt.denial.is_none() => return of_lack(lack),
        (Outcome::AGENT_TIMEOUT, _) => format!(
            "the agent used up its time with {} loaded; if the task needs longer, raise --timeout",
            if failure.loaded().is_empty() { "no skill".to_owned() } else { text::list(failure.loaded()) }
        ),
        (Outcome::TaskFail, _) if attempt.limit_reached.is_some() => "failed: its work ran into a limit".to_owned(),
        (Outcome::TaskFail, _) => return failure.of_task(),
        (unusable, _) => format!("{}: says nothing of the skill", figures::outcome(unusable)),
    };
    facts.into()
}

fn of_lack(lack: &Lack) -> Diagnosis {
    if lack.software().is_some() { Suspect::Machine } else { Suspect::Task }.given(lack)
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
            return Suspect::Caller.given(text::list(calls));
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
            (Some(cause), _) => format!("{facts}: {cause}").into(),
            (None, Some(lack @ Lack::Files(_))) if extra.is_empty() => {
                Suspect::Task.given(format!("{facts}, and {lack}"))
            }
            (None, _) => Suspect::Description.given(facts),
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
            return format!("failed without {}", text::list(&meta.ablated)).into();
        }
        // Before 0.10, the Python tool pasted the skill into the prompt.
        if meta.era.is_none() && loaded.is_empty() {
            return "failed".to_owned().into();
        }
        let wanted = self.task.activation_expected.as_deref().unwrap_or(meta.under_test.as_slice());
        if let Some(skill) = wanted.iter().find(|skill| !loaded.contains(skill)) {
            let cause = self.why_not_loaded(skill).map(|cause| format!(": {cause}")).unwrap_or_default();
            return format!("failed, and {skill} did not load{cause}").into();
        }
        let facts = match self.other_cause().as_deref() {
            Some(cause)
                if loaded.is_empty() && (self.attempt.confounder.is_some() || self.attempt.denial.is_some()) =>
            {
                format!("failed, and {cause}")
            }
            _ if loaded.is_empty() => "failed, with no skill in play".to_owned(),
            Some(cause @ (UNTOLD | OUT_OF_TURNS)) => return Suspect::Task.given(cause),
            Some(cause) => format!("failed with {} loaded, but {cause}", text::list(loaded)),
            None => return Suspect::Body.given(format!("{} loaded", text::list(loaded))),
        };
        facts.into()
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
