//! `--draft`: has a model write the first tests of some skills, in one call for each.

mod answer;
mod question;

use std::cell::RefCell;
use std::time::Duration;

use crate::agent::rehearsal::TurnInfo;
use crate::agent::{Agent, Services};
use crate::base::events::Event;
use crate::base::spend::Spend;
use crate::base::{Error, Result};
use crate::engine::ask::{Graded, Question};
use crate::engine::plan::forecast::RoughEstimate;
use crate::engine::plan::secrets;
use crate::engine::schedule::{self, Budget, Handle, Kind, Lane, Pending, Slot};
use crate::input::spec::starter::Starter;
use crate::results::record::engine_name;
use answer::Draft;

/// A guess at the shortest and the longest draft, with its files.
const ANSWER_TOKENS: [u64; 2] = [2_000, 8_000];

/// The text of a spec as large as a draft usually is, with prompts that only hold their places.
pub fn typical_spec(starter: &Starter) -> Result<String> {
    starter.with_tasks("", Draft::typical().groups(starter))
}

pub struct Drafter<'a> {
    agent: &'a Agent,
    services: &'a Services,
    /// Each skill's spec so far, and the question about it.
    questions: Vec<(&'a Starter, String)>,
}

impl<'a> Drafter<'a> {
    pub async fn new(starters: Vec<&'a Starter>, agent: &'a Agent, services: &'a Services) -> Self {
        let skills: Vec<_> = starters.iter().map(|starter| &starter.skill).collect();
        secrets::learn_from_skills(&skills, &services.redactor).await;
        let questions = starters.into_iter().map(|starter| (starter, question::write(starter, &services.redactor)));
        Self { agent, services, questions: questions.collect() }
    }

    pub async fn estimate(&self) -> RoughEstimate {
        let questions = self.questions.iter().map(|(_, question)| question.as_str());
        RoughEstimate::of_questions(questions, ANSWER_TOKENS, self.agent, self.services).await
    }

    /// Asks for the drafts, and gives what they cost and why any is missing. As soon as one is paid for, `keep` is
    /// given the index of its skill and the text of its spec.
    pub async fn write(
        &self,
        time_limit: Duration,
        workers: u32,
        budget: &mut Budget,
        keep: impl Fn(usize, String) -> Result<()>,
    ) -> (Spend, Vec<Error>) {
        let Services { stop, events, .. } = self.services;
        let lane = |task| {
            let pending = Pending { attempt: 1, is_replacement: false, first_call: Some(self.agent.call(Kind::Plan)) };
            Lane { task, pending: [pending].into(), ..Lane::default() }
        };
        let (schema, results) = (question::schema(), RefCell::new((Spend::default(), Vec::new())));
        let job = async |Slot { task: index, .. }, mut handle: Handle| {
            let (starter, prompt) = &self.questions[index];
            let (prompt, info, label) = (prompt.clone(), TurnInfo::default(), starter.skill.name().to_string());
            events.emit(Event::Started { label: label.clone() });
            let question = Question { kind: Kind::Plan, prompt, images: &[], schema: &schema, info, time_limit };
            let graded = self.agent.ask(self.services, &mut handle, question, Draft::read).await;
            events.emit(Event::Finished { label, outcome: None, detail: String::new() });
            let (spend, errors) = &mut *results.borrow_mut();
            *spend += graded.spend;
            errors.extend(self.spec(starter, graded).and_then(|spec| keep(index, spec)).err());
            None
        };
        let lanes = (0..self.questions.len()).map(lane).collect();
        let start = |slot, handle| job(slot, handle);
        let stopped = schedule::drive_grading(lanes, budget, workers, "drafts", stop, events, start).await;
        let (spend, errors) = results.take();
        (spend, stopped.map_or(errors, |reason| vec![reason.as_failure()]))
    }

    fn spec(&self, starter: &Starter, graded: Graded<Draft>) -> Result<String> {
        let lack = format!("the model gave no draft for `{}`", starter.skill.name());
        let draft = graded.answer.map_err(|why| why.error(&lack, "try again, or with another model"))?;
        starter.drafted_by(&author(self.agent, graded.model.as_deref(), self.services), draft.groups(starter))
    }
}

/// What a spec's `drafted_by` calls `agent`, on which `model` has answered.
pub fn author(agent: &Agent, model: Option<&str>, services: &Services) -> String {
    let model =
        if services.scripted_model.is_some() { Some("scripted") } else { model.or(agent.engine.model.as_deref()) };
    engine_name(agent.engine.name(), model)
}
