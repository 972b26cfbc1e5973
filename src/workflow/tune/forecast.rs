//! `tune --dry-run`: the most that a tuning could take.

use serde::Serialize;

use super::Tuner;
use super::rewriter::REWRITES;
use super::search::{self, StageRunner};
use super::split::Part;
use crate::base::Result;
use crate::engine::plan::Plan;
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::forecast::{Forecast, Forecasts};
use crate::results::record::Run;
use crate::results::record::tuning::Goal;
use crate::results::store;

#[derive(Serialize)]
pub struct TuningForecast<'a> {
    #[serde(flatten)]
    pub forecasts: Forecasts,
    pub skill: String,
    #[serde(flatten)]
    pub goal: Goal,
    pub learning_prompts: Vec<&'a str>,
    pub held_out_prompts: Vec<&'a str>,
    /// At most, with the question of which passages the tasks exercise. Their tokens are not in the estimate.
    pub rewriter_calls: usize,
}

impl Tuner<'_> {
    /// It comes with the code that the stages would execute.
    pub async fn forecast(&self) -> Result<(TuningForecast<'_>, CodeList)> {
        let rewrites = &self.state.rewrites;
        let mut proposals: Vec<_> =
            rewrites.iter().chain([&self.own]).map(|all| all.iter().filter(|it| it.unfit.is_none()).count()).collect();
        proposals.retain(|count| *count > 0);
        // The original's stage and those of the proposals come before the held-out one.
        let is_in_last_stage = self.state.stages.len() > 1 + proposals.len();
        let is_idle =
            self.state.has_ended || !self.has_something_to_cut() || (self.rewriter.is_none() && proposals.is_empty());
        let (goal, is_done_asking) = (self.state.goal, self.rewriter.is_none() || is_in_last_stage || is_idle);
        let generations = if is_done_asking { 0 } else { search::generations(goal) - rewrites.len() };
        proposals.extend([REWRITES].repeat(generations));

        let (original, best) = ("original".to_owned(), "best candidate".to_owned());
        let mut stages = vec![(Part::Learning, vec![original.clone()])];
        let mut names = (1..).map(|number| format!("candidate {number}"));
        stages.extend(proposals.iter().map(|count| (Part::Learning, names.by_ref().take(*count).collect())));
        stages.push((Part::HeldOut, vec![original.clone(), best.clone()]));
        stages.extend(self.has_probes().then(|| (Part::Probes, vec![best.clone()])));
        let may_be_harmed = self.split.tasks(Part::Learning).chain(self.split.tasks(Part::Probes));
        let may_be_harmed: Vec<_> = may_be_harmed.map(|task| task.name.value.clone()).collect();
        stages.extend((goal != Goal::Description).then(|| (Part::Recheck(&may_be_harmed), vec![original, best])));

        let (mut plans, mut forecasts) = (Vec::<(Part, Plan)>::new(), Vec::new());
        for (index, (part, names)) in stages.into_iter().enumerate() {
            // A candidate costs what the original does.
            if plans.last().is_none_or(|(last, _)| *last != part) {
                plans.push((part, self.plan(part, &[None], false).await?));
            }
            if !is_idle && self.state.stages.get(index).is_none_or(|stage| !stage.is_over) {
                let plan = &plans[plans.len() - 1].1;
                forecasts.extend(self.forecast_stage(index, plan, &names, &part.name().replace('-', " ")).await?);
            }
        }
        let asks_coverage = goal.margin().is_some() && self.state.exercised.is_none();
        let forecast = TuningForecast {
            forecasts: Forecasts::of(forecasts),
            skill: self.split.subject.name(),
            goal,
            learning_prompts: self.split.prompts(Part::Learning),
            held_out_prompts: self.split.prompts(Part::HeldOut),
            rewriter_calls: generations + usize::from(asks_coverage),
        };
        Ok((forecast, CodeList::of_experiments(&Vec::from_iter(plans.iter().map(|(_, plan)| &plan.experiment)))))
    }

    /// `plan` has one arm for each engine.
    async fn forecast_stage(&self, index: usize, plan: &Plan, names: &[String], part: &str) -> Result<Vec<Forecast>> {
        let mut ids = self.state.stages.get(index).into_iter().flat_map(|stage| &stage.runs);
        let mut forecasts = Vec::new();
        for (arm, empty) in plan.experiment.arms.iter().zip(&plan.runs) {
            for name in names {
                let begun =
                    ids.next().map(|id| store::load(&self.store.entry(&empty.meta.series(), id)?.path)).transpose()?;
                let run = begun.map_or_else(|| empty.clone(), |begun| Run { meta: empty.meta.clone(), ..begun });
                let forecast = Forecast::of(&plan.experiment, arm, &run, self.store).await;
                forecasts.push(Forecast { name: arm.label(&format!("{name}, {part}")), arm: name.clone(), ..forecast });
            }
        }
        Ok(forecasts)
    }
}
