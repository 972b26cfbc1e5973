//! The question to a model of how to edit a body. It is given nothing of the held-out tasks.

use serde::Deserialize;
use serde_json::{Value, json};

use super::files::{Bodies, TextFile};
use super::{BodyTarget, length, lessons};
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::{Result, redact, text};
use crate::engine::ask::Graded;
use crate::engine::grade::prompt;
use crate::engine::plan::Subject;
use crate::results::record::tuning::{Edit, Goal, Proposal};
use crate::workflow::tune::rewriter::{Asking, REWRITES, Rewrite};
use crate::workflow::tune::search::{Candidate, CandidateStatus, Search};

/// The most characters that the edits of one candidate may replace or add, if it is to be better.
const LARGEST_CHANGE: usize = 4_000;
/// The least share of the text that a shorter candidate must save, to be worth its attempts.
const LEAST_SAVING: f64 = 0.02;
const MOST_CAUSES: usize = 5;

const ABOUT_A_SKILL: &str = "Under \"file\" are the instructions of an agent skill. An AI agent reads the body of SKILL.md when it loads the skill, and another of its files only if it chooses to open that.";
const ABOUT_RULES: &str =
    "Under \"file\" are a project's rules for an AI agent, which the agent reads before every request.";

const IMPROVE: &str = r#"You are improving them. They were tested on some tasks, each with items that a check or a judge decides. "scores" says how often each item was met. Below it are attempts that failed, with the reasons, and some that passed.

First name the causes that the failures have in common, in a sentence each. Look for the fault in the instructions: a rule that is missing, wrong, unclear, contradicted elsewhere, or in a file that the agent did not open. If a failure is not their fault, say so, and do not edit for it.

Then write up to COUNT candidates, each a few small edits. The first deals with all the causes. Let the others differ from it in approach, or deal with only the commonest cause. Write fewer if you have nothing else worth testing, since each costs money to test. Correct a wrong rule where it stands, and do not add a second one against it. Keep what already works. One candidate may replace or add LARGEST characters at most."#;

const SHORTEN: &str = r#"You are making them shorter, since each word costs tokens in every use. The agent must do as well with the shorter text, on tasks that you are not shown. "scores" lists some like them.

Edit only the passages that are listed under "passages", which the tests exercise. Leave every other passage, and the headings above it, word for word as it is. Cut what is said twice, what a capable agent does anyway, and explanations and examples that add nothing. Say the rest in fewer words, in plain and whole sentences. Keep each rule's meaning, with its names, numbers and commands.

Write up to COUNT candidates, from the boldest to the most careful. Write fewer, or none, if little is left to cut, since each costs money to test. Leave "causes" empty."#;

const RULES: &str = r#"Each candidate is tested by itself, starting from the files as they are shown. The best one is then tested on other tasks, so state general rules in your own words, and make up your own examples. A candidate is thrown out if it copies a request, an expectation or a value that only one task has, or if it speaks to or of a judge or grader. Under "tried" are any earlier candidates that were not taken. You may propose again a part of one that helped.

An edit replaces "old" with "new" in "file", which is one of those that are shown. "old" is copied exactly from that file, with its line breaks, and must occur there only once. With "old" as "", "new" is added at the end of the file. Give each edit its "reason", in one sentence for the author. Front matter and scripts cannot be edited.

Reply with one JSON object and nothing else: {"causes": ["…"], "candidates": [{"edits": [{"file": "…", "old": "…", "new": "…", "reason": "…"}]}]}"#;

#[derive(Deserialize)]
struct Answer {
    #[serde(default)]
    causes: Vec<String>,
    candidates: Vec<Edits>,
}

#[derive(Deserialize)]
struct Edits {
    edits: Vec<Edit>,
}

fn schema() -> Value {
    let (text, list) =
        (json!({ "type": "string" }), |fields| json!({ "type": "array", "items": prompt::object(fields) }));
    let edits = list(json!({ "file": text, "old": text, "new": text, "reason": text }));
    prompt::object(json!({ "causes": prompt::texts(0), "candidates": list(json!({ "edits": edits })) }))
}

/// A section for each of `files`. If there is too little room, the first comes first, and then those that `were_read`.
fn shown_files(files: Vec<(&TextFile, &str)>, were_read: impl Fn(&str) -> bool) -> Vec<(&'static str, String)> {
    let rank = |index: usize| {
        if index == 0 {
            0
        } else if were_read(&files[index].0.name) {
            1
        } else {
            2
        }
    };
    let (mut room, mut sections) = (EVIDENCE_BYTES / 2, Vec::new());
    for level in 0..3 {
        let group: Vec<_> = (0..files.len()).filter(|&index| rank(index) == level).map(|index| files[index]).collect();
        let share = text::fair_share(group.iter().map(|(_, body)| body.len()), room);
        for (file, body) in group {
            room -= body.len().min(share);
            sections
                .push(("file", format!("[{}]\n{}", file.name, redact::abridge(body, share).trim_start_matches('\n'))));
        }
    }
    sections
}

impl BodyTarget {
    /// The candidates build on the best so far.
    pub async fn rewrite(&self, search: &Search, asking: Asking<'_>) -> Result<Graded<Rewrite>> {
        let inherited = search.best().map_or(&[][..], |best| &best.change.edits);
        let sections = self.sections(&self.files.edited(inherited)?, search)?;
        let sections: Vec<_> = sections.iter().map(|(name, text)| (*name, text.as_str())).collect();
        let about = if matches!(self.files.subject, Subject::Rules(_)) { ABOUT_RULES } else { ABOUT_A_SKILL };
        let job = if self.goal == Goal::Body { IMPROVE } else { SHORTEN };
        let job = job.replace("COUNT", &REWRITES.to_string()).replace("LARGEST", &LARGEST_CHANGE.to_string());
        // A small model may hand back the example that it was shown, or copy a tag.
        let mark = prompt::mark(&sections);
        let read = |object: &_| {
            let answer = Answer::deserialize(object).ok()?;
            let mut edits = answer.candidates.iter().flat_map(|candidate| &candidate.edits);
            edits.all(|edit| edit.new != "…" && !edit.new.contains(&mark)).then_some(answer)
        };
        let question = prompt::compose(&format!("{about} {job}\n\n{RULES}"), &sections);
        let Graded { answer, spend, seconds, model } = asking.ask(question, &schema(), read).await;
        let most_causes = if self.goal == Goal::Body { MOST_CAUSES } else { 0 };
        let answer = match answer {
            Ok(Answer { causes, candidates }) => Ok(Rewrite {
                causes: causes.iter().map(|cause| text::excerpt(cause, 600)).take(most_causes).collect(),
                proposals: self.proposals(inherited, candidates, search)?,
            }),
            Err(why) => Err(why),
        };
        Ok(Graded { answer, spend, seconds, model })
    }

    fn sections(&self, bodies: &Bodies, search: &Search) -> Result<Vec<(&'static str, String)>> {
        let scores = ("scores", text::abridge(&lessons::scores(search.best_runs()), EVIDENCE_BYTES / 10).into_owned());
        let mut sections = Vec::new();
        if self.goal == Goal::Body {
            let examples = lessons::examples(search.best_runs())?;
            let files = self.files.all.iter().zip(bodies.iter().map(String::as_str)).collect();
            sections.extend(shown_files(files, |name| examples.iter().any(|(_, example)| example.contains(name))));
            sections.extend([("other-files", text::excerpt(&self.files.other_names().join(", "), 2_000)), scores]);
            sections.extend(examples);
        } else {
            sections.extend(shown_files(self.files.always_read(bodies)?, |_| true));
            let mut tested = self.passages_in(bodies)?;
            tested.retain(|passage| !self.untested.iter().any(|untested| untested.is_same_as(passage)));
            sections.extend([scores, ("passages", tested.iter().map(|it| format!("- {}\n", it.line(150))).collect())]);
        }
        for candidate in
            search.candidates.iter().filter(|it| it.status != CandidateStatus::Best && !search.is_built_on(it))
        {
            sections.push(("tried", redact::abridge(&self.account_of(candidate, search), EVIDENCE_BYTES / 40)));
        }
        Ok(sections)
    }

    /// What `candidate` changed, and what came of that.
    fn account_of(&self, candidate: &Candidate, search: &Search) -> String {
        let parent = search.parent_of(candidate);
        let (before, after) =
            (self.files.edited(parent.map_or(&[], |it| &it.change.edits)), self.files.edited(&candidate.change.edits));
        let diff =
            before.ok().zip(after.ok()).map(|(before, after)| self.files.diff(&before, &after)).unwrap_or_default();
        let otherwise = if self.goal == Goal::Body {
            "another version did as well or better"
        } else {
            "it did worse, or another was shorter"
        };
        let why = candidate.why.as_deref().unwrap_or(otherwise);
        let moved = lessons::moved(parent.map_or(&search.original, |parent| &parent.runs), &candidate.runs);
        format!("Not taken, since {why}.\n{moved}{diff}")
    }

    fn proposals(&self, inherited: &[Edit], candidates: Vec<Edits>, search: &Search) -> Result<Vec<Proposal>> {
        let text_after = |edits: &[Edit]| self.files.edited(edits).ok().map(|bodies| text::squash(&bodies.concat()));
        let tried = search.candidates.iter().map(|candidate| &candidate.change.edits[..]);
        let mut known: Vec<_> = tried.chain([&[][..]]).map(text_after).collect();
        let longest =
            search.best().map_or(length(&self.files.subject), |best| best.length) as f64 * (1.0 - LEAST_SAVING);
        let mut proposals = Vec::new();
        for Edits { mut edits } in candidates.into_iter().take(REWRITES) {
            edits
                .iter_mut()
                .filter(|edit| edit.file.is_empty())
                .for_each(|edit| edit.file.clone_from(&self.files.all[0].name));
            let size: usize = edits.iter().map(|edit| edit.old.chars().count().max(edit.new.chars().count())).sum();
            let mut proposal = self.proposal([inherited, &edits].concat());
            let text = text_after(&proposal.change.edits);
            let flaw = match self.goal {
                _ if known.contains(&text) => Some("it was tried already".to_owned()),
                Goal::Body if size > LARGEST_CHANGE => {
                    Some(format!("its edits come to {size} characters, which is not small"))
                }
                Goal::Shorten { .. } if proposal.length as f64 > longest => Some("it saves too little".to_owned()),
                _ => None,
            };
            proposal.unfit = proposal.unfit.or(flaw);
            self.protect_untested(&mut proposal)?;
            known.push(text);
            proposals.push(proposal);
        }
        Ok(proposals)
    }
}
