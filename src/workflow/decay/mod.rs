//! `caliper decay`: whether a skill still steers once the context has filled.
//!
//! Its conversations are attempts like those of `run`. This module only chooses their tasks, and has their plan written.

mod planner;
#[cfg(test)]
mod simulations;
pub mod tasks;

use crate::agent::Services;
use crate::base::{Error, Result, text};
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Options, Plan};
use crate::results::analysis::warnings;
use crate::results::record::decay::{self, Decay, Invoke};
use crate::results::store::Store;
pub use planner::instructions;

/// Turn 1, and the turns at six, eight and ten tenths of the way.
fn default_checkpoints(turns: u32) -> Vec<u32> {
    let mut checkpoints: Vec<u32> = [0, 6, 8, 10].iter().map(|tenths| (turns * tenths).div_ceil(10).max(1)).collect();
    checkpoints.dedup();
    checkpoints
}

/// The number of turns and the checkpoints, from what the user gave of them.
pub fn shape(turns: Option<u32>, mut checkpoints: Vec<u32>) -> Result<(u32, Vec<u32>)> {
    checkpoints.sort_unstable();
    checkpoints.dedup();
    let turns = turns.or(checkpoints.last().copied()).unwrap_or(10);
    match checkpoints[..] {
        [] => Ok((turns, default_checkpoints(turns))),
        [.., last] if last > turns => {
            Err(Error::input(format!("--probes names turn {last}, but there are only {turns} turns")))
        }
        [1, ..] => Ok((turns, checkpoints)),
        _ => Err(Error::input("--probes must include turn 1, which is the baseline")),
    }
}

/// Plans the conversations that `suite` opens. Everything that can be refused is refused here, before the planner is paid.
pub async fn prepare(
    mut suite: Suite,
    mut decay: Decay,
    options: Options,
    services: Services,
    store: &Store,
) -> Result<Plan> {
    refuse_unsupported(&suite, &decay, &options)?;
    // The baseline gate would leave each arm with only its good starts, and a control is meant to start badly.
    decay.script.baseline_gate &= !options.compares();
    suite.decay = Some(decay);
    let plan = Plan::new(vec![suite], options, services, store).await?;
    let (services, options) = (&plan.experiment.services, &plan.experiment.options);
    plan.runs.iter().flat_map(warnings::handed).for_each(|warning| services.events.warn(warning));
    // Each shard's planner would write another test. A scripted one does not.
    if options.shard.is_some() && written_plan(&plan).is_none() {
        let hint = "have one written with --plan-only, and pass that to each shard";
        if services.scripted_model.is_none() {
            return Err(
                Error::environment("--shard needs --plan, so that all the shards face the same test").hint(hint)
            );
        }
        services.events.warn(format!("outside a rehearsal, --shard needs --plan: {hint}"));
    }
    Ok(plan)
}

/// The rubric and the follow-ups that were given, or that an earlier run had.
pub fn written_plan(plan: &Plan) -> Option<&decay::DecayPlan> {
    plan.runs.iter().flat_map(|run| &run.decay).map(|decay| &decay.plan).find(|plan| !plan.rubric.is_empty())
}

/// Has the planner write what is lacking, once for all the runs, and gives the rubric and the follow-ups.
pub async fn complete_plan(plan: &mut Plan, instructions: &str) -> Result<decay::DecayPlan> {
    let (services, judge) = (&plan.experiment.services, &plan.experiment.arms[0].judge);
    if let (None, Some(judge)) = (written_plan(plan), judge) {
        planner::complete(&mut plan.runs[0], instructions, judge, services, &mut plan.budget).await?;
    }
    let written = written_plan(plan).cloned().unwrap_or_default();
    for decay in plan.runs.iter_mut().flat_map(|run| &mut run.decay).filter(|decay| decay.plan.rubric.is_empty()) {
        decay.plan = written.clone();
    }
    if let Some(name) = &plan.runs[0].meta.under_test
        && written.follow_ups.iter().any(|follow_up| text::has_word(follow_up, name))
    {
        services.events.warn(format!(
            "a follow-up names `{name}`, which reminds the agent of it; reword that in the plan, and pass --plan"
        ));
    }
    Ok(written)
}

fn refuse_unsupported(suite: &Suite, decay: &Decay, options: &Options) -> Result<()> {
    let (given, needed) = (decay.plan.follow_ups.len(), decay.script.checkpoints.len() - 1);
    if given != needed && (given > 0 || !decay.plan.rubric.is_empty()) {
        let (needed, given) = (text::count(needed, "checkpoint"), text::count(given, "follow-up"));
        return Err(Error::input(format!("turn 1 is followed by {needed}, but the test has {given}"))
            .hint("give one --follow-up for each, or change --probes"));
    }
    if decay.script.compact_after.is_some_and(|turn| turn >= decay.script.turns) {
        return Err(Error::input("--compact-after must name a turn before the last"));
    }
    if decay.script.fill.is_some() && needed == 0 {
        return Err(Error::input("--fill needs a checkpoint after turn 1"));
    }
    if decay.script.invoke == Invoke::Slash && suite.rules_under_test().is_some() {
        return Err(Error::input("--invoke slash needs a skill; a rules file is always loaded"));
    }
    for facts in options.engines.iter().map(|engine| engine.backend.facts()) {
        let lacking = match (decay.script.invoke, facts.invoke_prefix, decay.script.compact_after, facts.compact) {
            (Invoke::Slash, None, ..) => "has no syntax for invoking a skill in a prompt, which --invoke slash needs",
            (.., Some(_), None) => "cannot be made to compact its context, which --compact-after needs",
            _ => continue,
        };
        return Err(Error::environment(format!("{} {lacking}", facts.name))
            .hint("docs/reference/backends.md lists what each backend supports"));
    }
    Ok(())
}
