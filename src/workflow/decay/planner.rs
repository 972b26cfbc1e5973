//! The question to a model of what to look for at the checkpoints, and what to ask at them.

use serde::Deserialize;
use serde_json::json;

use super::Suite;
use crate::agent::Services;
use crate::agent::rehearsal::TurnInfo;
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::{Result, host, redact};
use crate::engine::ask::{NoAnswer, Question};
use crate::engine::grade::judge::Judge;
use crate::engine::grade::prompt;
use crate::engine::schedule::{Budget, Kind};
use crate::input::skill::SKILL_FILE;
use crate::results::record::Run;
use crate::results::record::decay::DecayPlan;

const PLAN: &str = "You are designing a test of whether an AI agent keeps following some instructions through a long conversation.\n\n\
    First write a rubric: two to six statements of behaviour that the instructions require in tasks like the ones given. Each must be \
    observable in a single reply or its tool calls, and checkable by someone who has never seen the instructions. Use your own words. \
    Do not require that the instructions be loaded or mentioned.\n\n\
    Then write COUNT follow-up requests that the same user might make later, whichever of the tasks they began with. Each is a new, \
    self-contained piece of work to which the whole rubric applies, in plain language. None may name the instructions, hint at what they \
    require, or say \"as before\".\n\n\
    Reply with one JSON object and nothing else: {\"rubric\": [\"…\"], \"follow_ups\": [\"…\"]}";

/// Has the first judge write the rubric of `run`, and the follow-ups that it lacks.
pub async fn complete(
    Run { decay, tasks, .. }: &mut Run,
    instructions: &str,
    judge: &Judge,
    services: &Services,
    budget: &mut Budget,
) -> Result<()> {
    let Some(decay) = decay else { return Ok(()) };
    services.events.note("asking the planner for a rubric");
    let prompts: Vec<_> = tasks.iter().filter_map(|task| task.prompt.clone()).collect();
    let follow_ups = decay.script.checkpoints.len() - 1 - decay.plan.follow_ups.len();
    let schema = prompt::object(json!({ "rubric": prompt::texts(1), "follow_ups": prompt::texts(follow_ups) }));
    let sections =
        [("instructions", &*redact::abridge(instructions, EVIDENCE_BYTES)), ("tasks", &*prompt::numbered(&prompts))];
    let prompt = prompt::compose(&PLAN.replace("COUNT", &follow_ups.to_string()), &sections);
    let question = Question {
        kind: Kind::Plan,
        prompt,
        images: &[],
        schema: &schema,
        info: TurnInfo::default(),
        time_limit: judge.time_limit,
    };
    let graded =
        judge.panel[0].ask_alone(services, budget, question, |object| DecayPlan::deserialize(object).ok()).await;
    let answer = graded.answer.and_then(|mut plan| {
        for texts in [&mut plan.rubric, &mut plan.follow_ups] {
            texts.retain(|text| !text.trim().is_empty());
        }
        plan.follow_ups.truncate(follow_ups);
        match plan.follow_ups.len() {
            _ if plan.rubric.is_empty() => Err(NoAnswer::unusable("its rubric is empty")),
            written if written < follow_ups => {
                Err(NoAnswer::unusable(format!("it wrote {written} of the {follow_ups} follow-ups")))
            }
            _ => Ok(plan),
        }
    });
    let plan =
        answer.map_err(|why| why.error("the planner gave no plan", "run again, or write one and pass --plan"))?;
    (decay.plan.rubric, decay.planner_spend) = (plan.rubric, graded.spend);
    decay.plan.follow_ups.extend(plan.follow_ups);
    Ok(())
}

/// What the planner reads: the instructions, then the documents that go with them.
pub fn instructions(suite: &Suite) -> String {
    let Some(skill) = suite.skill_under_test() else {
        return suite.rules.as_ref().map(|rules| Vec::from_iter(rules.texts()).join("\n\n")).unwrap_or_default();
    };
    let mut texts = vec![skill.front.description.as_str(), &skill.front.body];
    for (name, file) in &skill.files.files {
        if host::has_extension(name, &["md", "txt"]) && !name.ends_with(SKILL_FILE) {
            texts.extend(str::from_utf8(&file.bytes));
        }
    }
    texts.join("\n\n")
}
