//! `init --from-git --draft`: the price of the requests that a model is to write, and the calls.

use std::time::Duration;

use crate::agent::{Agent, Services};
use crate::base::spend::Spend;
use crate::base::{Error, Result};
use crate::cli::{Status, output};
use crate::engine::plan::calls::CallForecast;
use crate::engine::schedule::Budget;
use crate::input::git::WorkTree;
use crate::report::view::{self, spending};
use crate::workflow::draft;
use crate::workflow::from_git::Change;
use crate::workflow::from_git::request::{self, Brief, Writer};

/// What `--draft` works with.
pub struct Drafting<'a> {
    pub agent: &'a Agent,
    pub services: &'a Services,
    pub tree: &'a WorkTree,
    pub time_limit: Duration,
    pub is_rehearsal: bool,
}

impl Drafting<'_> {
    async fn briefs<'a>(&self, changes: &'a [Change]) -> Result<Vec<Brief<'a>>> {
        let mut briefs = Vec::new();
        for change in changes {
            briefs.push(Brief::of(change, self.tree, self.services).await?);
        }
        Ok(briefs)
    }

    pub async fn forecast(&self, changes: &[Change], name: &str) -> Result<Status> {
        let estimate = request::estimate(&self.briefs(changes).await?, self.agent, self.services).await;
        let forecast = CallForecast::of_drafts(name.to_owned(), changes.len(), estimate, self.agent, self.is_rehearsal);
        output::table(&view::forecast::of_calls(&forecast), None).map(|()| Status::Done)
    }

    /// Replaces each of `prompts` for which the model writes a request, and names the model if it wrote any.
    pub async fn rewrite(
        &self,
        changes: &[Change],
        prompts: &mut [String],
        budget: &mut Budget,
        errors: &mut Vec<Error>,
    ) -> Result<Option<String>> {
        let Self { agent, services, time_limit, is_rehearsal, .. } = *self;
        let briefs = self.briefs(changes).await?;
        let estimate = request::estimate(&briefs, agent, services).await;
        output::note(&view::forecast::of_drafts(briefs.len(), estimate, is_rehearsal));
        let mut writer = Writer { agent, services, budget, time_limit, spend: Spend::default(), model: None };
        for (brief, prompt) in briefs.iter().zip(prompts) {
            match writer.write(brief).await {
                Ok(request) => *prompt = request,
                Err(error) => errors.push(error),
            }
        }
        output::note(&spending::of_drafts(writer.spend, is_rehearsal));
        Ok((errors.len() < changes.len()).then(|| draft::author(agent, writer.model.as_deref(), services)))
    }
}
