//! From a suite to the runs of `decay`. Everything that can be refused is refused before the planner is paid.

use std::fs::File;

use serde_json::json;

use super::{DecayTest, grading, planner, script, subject};
use crate::agent::Services;
use crate::base::error::{Error, Result};
use crate::base::events::Events;
use crate::base::{digest, text};
use crate::engine::plan::suite::Suite;
use crate::engine::plan::{Arm, Options, Plan, resume};
use crate::engine::schedule::Budget;
use crate::results::analysis::experiment;
use crate::results::record::decay::{self, Decay, Invoke, SpecTask};
use crate::results::record::{Condition, Meta, Run, TaskRecord};
use crate::results::store::Store;

/// A test whose runs have every conversation still to be held, but for those that `--resume` has kept.
pub struct Prepared {
    pub test: DecayTest,
    pub budget: Budget,
    pub runs: Vec<Run>,
    /// While these are open, no other command can resume the same runs.
    pub claims: Vec<File>,
    instructions: String,
}

impl Prepared {
    /// `decay` holds what the user gave of the prompts, the rubric and the follow-ups. `included` is the
    /// digest of the files under `--include`.
    pub async fn new(
        suite: Suite,
        mut decay: Decay,
        included: String,
        mut options: Options,
        services: Services,
        store: &Store,
    ) -> Result<Self> {
        refuse_unsupported(&suite, &decay, &options)?;
        if options.control || !options.against.is_empty() {
            decay = decay.for_comparing();
        }
        let series = format!("{}.decay", suite.name());
        let instructions = subject::instructions(&suite);
        let has_own_tasks = decay.prompts.is_empty();
        // Conversations are resumed here, and not as attempts at tasks.
        let resumes = std::mem::take(&mut options.resume);
        let Plan { mut experiment, budget, runs: of_arms, .. } =
            Plan::new(vec![suite], options, services, store).await?;

        let (mut runs, mut arms) = (Vec::<Run>::new(), Vec::<(usize, Option<usize>)>::new());
        for (index, Run { mut meta, skills, tasks, warnings, nearby_files, .. }) in of_arms.into_iter().enumerate() {
            if let (true, Some(base), Some((_, control))) = (meta.is_control(), runs.last_mut(), arms.last_mut()) {
                *control = Some(index);
                add_control(base, &tasks, &experiment.services.events);
                continue;
            }
            meta.setup.conditions.insert(Condition::Included, included.clone());
            meta.judge.prompt_version = Some(grading::prompt_version());
            let meta = Meta { spec: series.clone(), spec_path: None, ..meta };
            let prompts = tasks.iter().filter_map(|task| task.prompt.clone()).collect();
            let tasks = tasks.iter().filter(|_| has_own_tasks).map(|task| SpecTask {
                name: task.task_name.clone(),
                setup_digest: digest::short(&json!([task.setup_digest, task.inputs])),
            });
            let decay = Some(Decay { prompts, tasks: tasks.collect(), ..decay.clone() });
            runs.push(Run { meta, skills, warnings, nearby_files, decay, ..Run::default() });
            arms.push((index, None));
        }
        for (run, &(arm, control)) in runs.iter().zip(&arms) {
            for index in [arm].into_iter().chain(control) {
                experiment.arms[index].name = experiment::arm_name(&run.meta, &runs);
            }
        }
        let mut prepared =
            Self { test: DecayTest { experiment, arms }, budget, runs, claims: Vec::new(), instructions };
        prepared.lay_out(resumes, store)?;
        Ok(prepared)
    }

    /// Gives each run its conversations, with those that are paid for already if it `resumes`.
    fn lay_out(&mut self, resumes: bool, store: &Store) -> Result<()> {
        let (options, events) = (&self.test.experiment.options, &self.test.experiment.services.events);
        let earlier_k = if resumes { Some(resume::earlier_k(&self.runs, store)?) } else { None };
        for run in &mut self.runs {
            run.meta.scope.k = options.k.or(earlier_k).unwrap_or(1);
            let Some(decay) = &run.decay else { continue };
            run.conversations = run.positions().into_iter().map(|position| script::unheld(decay, position)).collect();
        }
        if resumes {
            self.claims = resume::resume_all(&mut self.runs, store)?;
            let conversations = || self.runs.iter().flat_map(|run| &run.conversations);
            let (kept, all) = (conversations().filter(|it| it.is_finished()).count(), conversations().count());
            let probes = conversations().filter(|it| it.is_finished()).flat_map(|it| &it.probes);
            let gaps = match probes.filter(|probe| probe.passed.is_none()).count() {
                0 => String::new(),
                gaps => format!("; those lack {}, for which the judge is paid again", text::count(gaps, "verdict")),
            };
            events.note(format!("resuming, with {kept} of {} finished{gaps}", text::count(all, "conversation")));
        }
        // Each shard's planner would write another test. A scripted one does not.
        if options.shard.is_some() && self.written_plan().is_none() {
            let hint = "have one written with --plan-only, and pass that to each shard";
            if self.test.experiment.services.scripted_model.is_none() {
                return Err(
                    Error::environment("--shard needs --plan, so that all the shards face the same test").hint(hint)
                );
            }
            events.warn(format!("outside a rehearsal, --shard needs --plan: {hint}"));
        }
        Ok(())
    }

    /// The plan that was given, or that the run being resumed had.
    pub fn written_plan(&self) -> Option<&decay::Plan> {
        self.runs.iter().flat_map(|run| &run.decay).map(|decay| &decay.plan).find(|plan| !plan.rubric.is_empty())
    }

    /// Has the planner write what is lacking, once for all the runs, and gives the plan.
    pub async fn plan(&mut self) -> Result<decay::Plan> {
        let services = &self.test.experiment.services;
        if self.written_plan().is_none()
            && let (Some(decay), Arm { judge: Some(judge), .. }) = (&mut self.runs[0].decay, self.test.arm_of(0))
        {
            planner::complete(decay, &self.instructions, judge, services, &mut self.budget).await?;
        }
        let plan = self.written_plan().cloned().unwrap_or_default();
        for decay in self.runs.iter_mut().flat_map(|run| &mut run.decay).filter(|decay| decay.plan.rubric.is_empty()) {
            decay.plan = plan.clone();
        }
        if let Some(name) = &self.runs[0].meta.under_test
            && plan.follow_ups.iter().any(|follow_up| text::has_word(follow_up, name))
        {
            services.events.warn(format!(
                "a follow-up names `{name}`, which reminds the agent of it; reword that in the plan, and pass --plan"
            ));
        }
        Ok(plan)
    }
}

/// Gives `base` a control, whose arm has these `tasks`.
fn add_control(base: &mut Run, tasks: &[TaskRecord], events: &Events) {
    let Some(decay) = &mut base.decay else { return };
    decay.control = true;
    for task in tasks.iter().filter(|task| !task.handed_skills.is_empty()) {
        let name = &task.task_name;
        let warning = format!("the files of `{name}` hand the skill to the control, so no verdict rests on that task");
        events.warn(&warning);
        base.warnings.insert(warning);
        decay.handed.extend(task.prompt.clone());
    }
}

fn refuse_unsupported(suite: &Suite, decay: &Decay, options: &Options) -> Result<()> {
    let (given, needed) = (decay.plan.follow_ups.len(), decay.probe_turns.len() - 1);
    if given != needed && (given > 0 || !decay.plan.rubric.is_empty()) {
        let (needed, given) = (text::count(needed, "probe"), text::count(given, "follow-up"));
        return Err(Error::input(format!("turn 1 is followed by {needed}, but the test has {given}"))
            .hint("give one --follow-up for each, or change --probes"));
    }
    if decay.compact_after.is_some_and(|turn| turn >= decay.turns) {
        return Err(Error::input("--compact-after must name a turn before the last"));
    }
    if decay.invoke == Invoke::Slash && suite.rules.is_some() {
        return Err(Error::input("--invoke slash needs a skill; a rules file is always loaded"));
    }
    for facts in options.engines.iter().map(|engine| engine.backend.facts()) {
        let lacking = match (decay.invoke, facts.invoke_prefix, decay.compact_after, facts.compact) {
            (Invoke::Slash, None, ..) => "has no syntax for invoking a skill in a prompt, which --invoke slash needs",
            (.., Some(_), None) => "cannot be made to compact its context, which --compact-after needs",
            _ => continue,
        };
        return Err(Error::environment(format!("{} {lacking}", facts.name))
            .hint("docs/backends.md lists what each backend supports"));
    }
    Ok(())
}
