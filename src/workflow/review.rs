//! The attempts that `caliper review` offers, and the file in which their labels can be given.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::json;

use crate::base::{Blamed, Error, Result, limits, text, yaml};
use crate::engine::grade::evidence::{Case, Evidence};
use crate::results::record::{Attempt, Label, Labeller, Run, TaskRecord};
use crate::results::store::files;

/// How much of an answer, or of a file, a template holds.
const TEMPLATE_TEXT_BYTES: usize = 10_000;

/// An attempt that can be labelled.
pub struct Reviewable<'a> {
    pub key: String,
    run: &'a Run,
    pub task: &'a TaskRecord,
    pub attempt: &'a Attempt,
}

/// Orders the attempts by their ids, which are random. So the order gives away neither arm nor verdict, and whoever
/// stops early has labelled a fair sample.
pub fn offered(runs: &[Run]) -> Vec<Reviewable<'_>> {
    let mut by_key = BTreeMap::new();
    for run in runs {
        for task in &run.tasks {
            for attempt in task.attempts.iter().filter(|attempt| attempt.turns_on_expect(task)) {
                let key = attempt.label_key(task);
                by_key.insert(key.clone(), Reviewable { key, run, task, attempt });
            }
        }
    }
    by_key.into_values().collect()
}

impl Reviewable<'_> {
    pub fn evidence(&self) -> Result<Evidence> {
        let (detail, skills) = (self.attempt.body.get().cannot("read the attempt")?, files::whole_skills(self.run));
        let case = Case { task: self.task, detail: &detail, skills: &skills, files: &self.run.files };
        Ok(Evidence::of(case, self.task.unblinded.is_empty(), limits::IMAGES))
    }

    pub fn label(&self, passed: bool, by: Labeller) -> Label {
        Label { passed, by, at: jiff::Timestamp::now(), expect: self.task.expect_items.clone() }
    }

    /// An entry for a file of labels, to be filled in.
    pub fn blank(&self) -> Result<Value> {
        let evidence = self.evidence()?;
        let shown = |text: &str| text::printable(&text::abridge(text.trim(), TEMPLATE_TEXT_BYTES)).into_owned();
        let files = evidence.files.iter().map(|file| shown(&format!("{}\n{}", file.heading, file.text)));
        let shown = json!({
            "expect": Vec::from_iter(self.task.expect_items.iter().map(|item| shown(item))),
            "prompt": shown(&evidence.prompt),
            "steps": shown(&evidence.trace),
            "files": Vec::from_iter(files),
            "answer": shown(&evidence.answer),
        });
        Ok(json!({ "id": self.key, "shown": shown, "label": "skip" }))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: Option<String>,
    task: Option<String>,
    attempt: Option<String>,
    label: Option<String>,
    by: Option<String>,
    #[serde(rename = "shown")]
    _shown: Option<IgnoredAny>,
}

/// What a reviewer answered: `Some(None)` for a skip, and `None` for no answer that is known.
pub fn verdict_in(answer: &str) -> Option<Option<bool>> {
    match answer.trim().to_lowercase().as_str() {
        "p" | "pass" | "true" | "yes" => Some(Some(true)),
        "f" | "fail" | "false" | "no" => Some(Some(false)),
        "s" | "skip" => Some(None),
        _ => None,
    }
}

impl Entry {
    fn labeller(&self) -> Result<Labeller, String> {
        match self.by.as_ref().map(|by| by.trim().to_lowercase()).as_deref() {
            None | Some("person") => Ok(Labeller::Person),
            Some("model") => Ok(Labeller::Model),
            Some(other) => Err(format!("is `by: {other}`, not by person or model")),
        }
    }

    fn reviewable<'a>(&self, offered: &'a [Reviewable]) -> Result<&'a Reviewable<'a>, String> {
        let (found, what): (Vec<_>, _) = match (&self.id, &self.task, &self.attempt) {
            (Some(id), None, None) => (offered.iter().filter(|it| it.key == id.trim()).collect(), id.clone()),
            (None, Some(task), Some(number)) => {
                let is_meant = |it: &&Reviewable| {
                    it.task.task_name == task.trim() && yaml::whole_number(number) == Some(it.attempt.number.into())
                };
                (offered.iter().filter(is_meant).collect(), format!("{task} #{number}"))
            }
            _ => return Err("needs either an `id`, or a `task` and an `attempt`".to_owned()),
        };
        match found[..] {
            [only] => Ok(only),
            [] => Err(format!("names `{what}`, which is not among the attempts that reached the judge")),
            _ => Err(format!("names `{what}`, which several arms have; give its `id`")),
        }
    }
}

/// The labels in the file at `path`, by the keys of their attempts. One bad entry refuses them all.
pub fn read_labels(path: &Path, offered: &[Reviewable]) -> Result<HashMap<String, Label>> {
    let hint = "an entry is like `- {task: NAME, attempt: 1, label: pass}`, and --template writes a file to fill in";
    let entries: Option<Vec<Entry>> = yaml::read(path).map_err(|error| error.hint(hint))?;
    let entries = entries.ok_or_else(|| Error::input(format!("{} is empty", path.display())).hint(hint))?;
    let mut labels: HashMap<String, Label> = HashMap::new();
    for (number, entry) in (1..).zip(entries) {
        let refuse = |why: String| Error::input(format!("{}: entry {number} {why}", path.display())).hint(hint);
        let reviewable = entry.reviewable(offered).map_err(refuse)?;
        let written = entry.label.as_deref().unwrap_or_default();
        let verdict =
            verdict_in(written).ok_or_else(|| refuse(format!("has the label `{written}`, not pass, fail or skip")))?;
        let Some(passed) = verdict else { continue };
        let label = reviewable.label(passed, entry.labeller().map_err(refuse)?);
        if labels.insert(reviewable.key.clone(), label).is_some_and(|other| other.passed != passed) {
            return Err(refuse("contradicts an earlier one".to_owned()));
        }
    }
    Ok(labels)
}
