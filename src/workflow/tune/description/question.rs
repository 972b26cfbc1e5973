//! The question to a model of how else to describe a skill. It is given nothing of the held-out prompts.

use std::fmt::Write;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use super::DescriptionTarget;
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::{Result, redact, text};
use crate::engine::ask::Graded;
use crate::engine::grade::prompt;
use crate::results::record::{Attempt, Run, TaskRecord};
use crate::workflow::tune::rewriter::{Asking, REWRITES, Rewrite};
use crate::workflow::tune::search::Search;

const BODY_BYTES: usize = 8_000;

const REWRITE: &str = "You are improving the description of an agent skill. An AI agent sees only the name and the description of \
    each skill, and from those decides which to load for a user's request. With the current description it chose wrongly on the \
    requests under \"misses\".\n\n\
    Write COUNT new descriptions that differ from each other in approach. Each says what the skill does and when to use it and, where \
    it was loaded wrongly, when not to. Work out the kind of request behind each miss, and do not list or quote the requests: the \
    descriptions will be tested on others. Claim nothing that the skill's body does not do, and leave the neighbours their work. Each \
    is one paragraph of at most ROOM characters, and shorter is better.\n\n\
    Reply with one JSON object and nothing else: {\"descriptions\": [\"…\"]}";

#[derive(Deserialize)]
struct Rewrites {
    descriptions: Vec<String>,
}

/// Each prompt on which the agent chose wrongly, with what it should have loaded and what it did.
fn misses(runs: &[Run]) -> String {
    let mut by_task: IndexMap<&str, (&TaskRecord, Vec<&Attempt>)> = IndexMap::new();
    for task in runs.iter().flat_map(|run| &run.tasks) {
        let graded = task.attempts.iter().filter(|attempt| attempt.activation.passed.is_some());
        by_task.entry(&task.task_name).or_insert((task, Vec::new())).1.extend(graded);
    }
    let mut listed = String::new();
    for (task, attempts) in by_task.into_values() {
        let wrong = attempts.iter().filter(|attempt| attempt.has_wrong_activation());
        let mut loads: Vec<_> = wrong.map(|attempt| text::list(attempt.activation.loaded.iter().flatten())).collect();
        loads.sort();
        let counted =
            loads.chunk_by(PartialEq::eq).map(|same| format!("{} ({} of {})", same[0], same.len(), attempts.len()));
        let wanted = match (task.activation_expected.as_deref().unwrap_or_default(), &task.activation_never) {
            ([], Some(never)) => format!("must not load: {}", text::list(never)),
            (wanted, _) => format!("should load: {}", text::list(wanted)),
        };
        if !loads.is_empty() {
            let request = text::excerpt(task.prompt.as_deref().unwrap_or_default(), 1500);
            let _ = writeln!(listed, "- request: {request}\n  {wanted}\n  did load: {}", text::list(counted));
        }
    }
    listed
}

impl DescriptionTarget {
    pub async fn rewrite(&self, search: &Search, asking: Asking<'_>) -> Result<Graded<Rewrite>> {
        let (skill, services) = (&self.skill, asking.services);
        let best = search.best().map_or(&skill.front.description, |best| &best.change.description);
        let mut tried = String::new();
        for candidate in search.candidates.iter().filter(|candidate| candidate.change.description != *best) {
            let why = candidate.why.as_deref().unwrap_or("it was no better");
            let _ =
                writeln!(tried, "- {}\n  not taken, since {why}", text::excerpt(&candidate.change.description, 1500));
        }
        let (neighbours, misses) = (prompt::skill_list(&self.neighbours), misses(search.best_runs()));
        let sections = [
            ("skill", &*format!("name: {}\ndescription: {best}", skill.name())),
            ("body", &redact::abridge(&skill.front.body, BODY_BYTES)),
            ("neighbours", &text::abridge(&neighbours, EVIDENCE_BYTES / 3)),
            ("misses", &text::abridge(&misses, EVIDENCE_BYTES / 3)),
            ("tried", &tried),
        ];
        let room = self.fit.room(services).await?;
        let instructions = REWRITE.replace("COUNT", &REWRITES.to_string()).replace("ROOM", &room.to_string());
        let schema = prompt::object(json!({ "descriptions": prompt::texts(1) }));
        // A small model may hand back the example that it was shown, or copy a tag.
        let mark = prompt::mark(&sections);
        let read = |object: &_| {
            let written = Rewrites::deserialize(object).ok()?.descriptions;
            let lines = written
                .iter()
                .map(|text| text::squash(text))
                .filter(|text| !text.is_empty() && text != "…" && !text.contains(&mark));
            Some(lines.take(REWRITES).collect::<Vec<_>>()).filter(|lines| !lines.is_empty())
        };
        let Graded { answer, spend, seconds, model } =
            asking.ask(prompt::compose(&instructions, &sections), &schema, read).await;
        let known = search.candidates.iter().map(|candidate| candidate.change.description.clone()).collect();
        let answer = match answer {
            Ok(descriptions) => {
                Ok(Rewrite { causes: Vec::new(), proposals: self.proposals(descriptions, known, services).await? })
            }
            Err(why) => Err(why),
        };
        Ok(Graded { answer, spend, seconds, model })
    }
}
