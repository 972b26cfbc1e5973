//! `tune --dry-run`: the most that a tuning could take.

use serde::Serialize;

use super::Tuner;
use super::rewriter::REWRITES;
use super::search::GENERATIONS;
use super::split::Part;
use crate::base::Result;
use crate::engine::plan::Plan;
use crate::engine::plan::code_list::CodeList;
use crate::engine::plan::forecast::{Forecast, Forecasts};
use crate::results::record::Run;
use crate::results::store;

#[derive(Serialize)]
pub struct TuningForecast<'a> {
    #[serde(flatten)]
    pub forecasts: Forecasts,
    pub skill: &'a str,
    pub learning_prompts: Vec<&'a str>,
    pub held_out_prompts: Vec<&'a str>,
    /// At most. Their tokens are not in the estimate.
    pub rewriter_calls: usize,
}

impl Tuner<'_> {
    /// It comes with the code that the stages would execute.
    pub async fn forecast(&self) -> Result<(TuningForecast<'_>, CodeList)> {
        let rewrites = &self.state.rewrites;
        let mut proposals: Vec<_> =
            rewrites.iter().chain([&self.own]).map(|all| all.iter().filter(|it| it.unfit.is_none()).count()).collect();
        proposals.retain(|count| *count > 0);
        // The original's stage and those of the proposals come before the last.
        let is_in_last_stage = self.state.stages.len() > 1 + proposals.len();
        let is_idle = self.state.has_ended || (self.rewriter.is_none() && proposals.is_empty());
        let rewriter_calls =
            if self.rewriter.is_none() || is_in_last_stage || is_idle { 0 } else { GENERATIONS - rewrites.len() };
        proposals.extend([REWRITES].repeat(rewriter_calls));

        let mut stages = vec![(Part::Learning, vec!["original".to_owned()])];
        let mut names = (1..).map(|number| format!("candidate {number}"));
        stages.extend(proposals.iter().map(|count| (Part::Learning, names.by_ref().take(*count).collect())));
        stages.push((Part::HeldOut, vec!["original".to_owned(), "best candidate".to_owned()]));
        // A candidate costs what the original does.
        let (learning, held_out) =
            (self.plan(Part::Learning, &[None], false).await?, self.plan(Part::HeldOut, &[None], false).await?);
        let mut forecasts = Vec::new();
        for (index, (part, names)) in stages.into_iter().enumerate() {
            if !is_idle && self.state.stages.get(index).is_none_or(|stage| !stage.is_over) {
                let (plan, part) =
                    if part == Part::Learning { (&learning, "learning") } else { (&held_out, "held out") };
                forecasts.extend(self.forecast_stage(index, plan, &names, part).await?);
            }
        }
        let forecast = TuningForecast {
            forecasts: Forecasts::of(forecasts),
            skill: self.target.skill.name(),
            learning_prompts: self.split.prompts(Part::Learning),
            held_out_prompts: self.split.prompts(Part::HeldOut),
            rewriter_calls,
        };
        Ok((forecast, CodeList::of_experiments(&[&learning.experiment, &held_out.experiment])))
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
