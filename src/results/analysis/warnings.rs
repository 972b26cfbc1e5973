//! What a reader must know of a run before trusting its figures, and what to do about it.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::base::text;
use crate::results::record::{Attempt, Ended, Run};

const MOST_QUESTIONS: usize = 3;

pub const FOR_TIMEOUTS: &str = "Read the attempts that timed out. If the work needs longer, raise --timeout.";
pub const FOR_MISSING_VERDICTS: &str = "Fix the cause, then repeat the command with --resume.";
pub const FOR_UNLIKE_ATTEMPTS: &str = "To get attempts that are all alike, run again without --resume or --reuse.";

/// What to do about a warning that was saved as text, by some words that are in it.
const SAVED_REMEDIES: [(&str, &str); 10] = [
    ("only the tasks that went wrong", "For the totals of all, leave out --failed."),
    ("without --scaffold", "To run them, read their scaffolds and pass --scaffold."),
    ("without --allow-real-servers", "Give the server a mock, or pass --allow-real-servers."),
    ("settings for Claude Code", "To test those too, run on claude-code."),
    ("gets only a plugin's skills", "To test those too, run on claude-code."),
    ("there is no arm for", "To hold such a skill to a bar, use --min-score."),
    ("was resumed", FOR_UNLIKE_ATTEMPTS),
    ("between the shards", FOR_UNLIKE_ATTEMPTS),
    ("was to use the model", "Check your provider's settings, or name the model that answers with -m."),
    ("journal was damaged", "To make up for it, repeat the command with --resume."),
];
/// The other saved warnings are of something in a spec that was not run as it is written.
const FOR_THE_SPEC: &str = "Check that the spec still tests what you mean.";

/// Warnings with the same remedy are of one kind.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Warning {
    /// It starts in lower case and has no full stop, so that it can follow other words.
    pub text: String,
    /// What to do, in whole sentences.
    #[serde(skip)]
    pub remedy: &'static str,
}

impl Warning {
    fn saved(text: &str) -> Self {
        let known = SAVED_REMEDIES.iter().find(|(words, _)| text.contains(words));
        Self { text: text.to_owned(), remedy: known.map_or(FOR_THE_SPEC, |(_, remedy)| remedy) }
    }

    /// The warning with the `names` of what it is about in front, if there are any.
    pub fn about(self, names: impl IntoIterator<Item = String>) -> Self {
        let names: IndexSet<_> = names.into_iter().filter(|name| !name.is_empty()).collect();
        match names.len() {
            0 => self,
            _ => Self { text: format!("{}: {}", text::excerpt(&text::list(names), 120), self.text), ..self },
        }
    }
}

/// The warnings that were saved with the run, and the warnings that its attempts give.
pub fn of(run: &Run) -> Vec<Warning> {
    across(&[run], |_| String::new())
}

pub fn texts(run: &Run) -> BTreeSet<String> {
    of(run).into_iter().map(|warning| warning.text).collect()
}

/// The warnings of all `runs`, with the counts of each kind added up. Each starts with the `name` of those that have it.
pub fn across(runs: &[&Run], name: impl Fn(&Run) -> String) -> Vec<Warning> {
    let (mut saved, mut kinds) = (IndexMap::<_, Vec<_>>::new(), IndexMap::<_, Vec<_>>::new());
    for &run in runs {
        run.warnings.iter().for_each(|text| saved.entry(text).or_default().push(name(run)));
        let remedies: IndexSet<_> = from_attempts(&[run]).into_iter().map(|warning| warning.remedy).collect();
        remedies.into_iter().for_each(|remedy| kinds.entry(remedy).or_default().push(run));
    }
    let mut warnings: Vec<_> = saved.into_iter().map(|(text, names)| Warning::saved(text).about(names)).collect();
    for (remedy, runs) in kinds {
        let of_kind = from_attempts(&runs).into_iter().filter(|warning| warning.remedy == remedy);
        warnings.extend(of_kind.map(|warning| warning.about(runs.iter().map(|run| name(run)))));
    }
    warnings
}

pub fn from_attempts(runs: &[&Run]) -> Vec<Warning> {
    let mut warnings = [of_models(runs), of_grading(runs), of_conditions(runs), of_decay(runs)].concat();
    let handed: IndexSet<_> = runs.iter().flat_map(|run| handed(run)).collect();
    warnings.extend(handed.into_iter().map(|text| Warning { text, remedy: "Take the skill's text out of `files`." }));
    warnings
}

/// A name such as `sonnet` may come to mean another model before a run is resumed or reused.
fn of_models(runs: &[&Run]) -> Vec<Warning> {
    let mixed = |what: &str, model: fn(&Attempt) -> Option<&String>, remedy| {
        let usable = runs.iter().flat_map(|run| run.all_attempts()).filter(|attempt| !attempt.outcome.is_unusable());
        let models: BTreeSet<_> = usable.filter_map(model).collect();
        let text = format!("the attempts were {what} by more than one model: {}", text::list(&models));
        (models.len() > 1).then_some(Warning { text, remedy })
    };
    let made = mixed("made", |attempt| attempt.model.as_ref(), FOR_UNLIKE_ATTEMPTS);
    let judged =
        mixed("judged", |attempt| attempt.judge.model.as_ref(), "Regrade the run, so that one model judges all.");
    made.into_iter().chain(judged).collect()
}

fn of_grading(runs: &[&Run]) -> Vec<Warning> {
    let attempts = || runs.iter().flat_map(|run| run.attempts());
    let mut warnings = Vec::new();
    let mut count = |has: fn(&Attempt) -> bool, what: &str, remedy| {
        if let count @ 1.. = attempts().filter(|attempt| has(attempt)).count() {
            warnings.push(Warning { text: format!("in {}, {what}", text::count(count, "attempt")), remedy });
        }
    };
    count(
        |it| !it.judge.gaps.is_empty(),
        "some evidence was cut or could not be read, so the judge did not see it",
        "Read those attempts yourself, or test that part with `checks` or `render`.",
    );
    count(
        |it| it.judge.has_misquote(),
        "a verdict rests on words that are not there",
        "Read those verdicts. If they are wrong, choose another --judge-model.",
    );
    count(
        |it| it.judge.saw_skills,
        "the judge of some item was not blind to the arm",
        "To keep it blind, test a load with `activates`, and drop `blind: false`.",
    );
    count(|it| it.judge.is_split(), "the panel of judges was split", "Word those expectations more exactly.");
    let logs = attempts().filter_map(|attempt| attempt.conversation.as_ref());
    let questions: IndexSet<_> = logs.flat_map(|log| &log.not_told).collect();
    let quotes: String = questions.iter().take(MOST_QUESTIONS).map(|question| format!(" \"{question}\"")).collect();
    let colon = if quotes.is_empty() { "" } else { ":" };
    count(
        Attempt::has_untold,
        &format!("the simulated user was asked something that `user` does not say{colon}{quotes}"),
        "Add the answers to `user`.",
    );
    count(
        |it| it.ended() == Ended::MaxTurns,
        "`max_turns` ended the conversation",
        "Raise `max_turns`, or say in `user` when to stop.",
    );
    count(
        |it| it.cut_bytes.is_some(),
        "the transcript was too long to save whole, and was cut after its checks",
        "These scores stand. To judge such an attempt again, run it again.",
    );
    warnings
}

fn of_conditions(runs: &[&Run]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let attempts = runs.iter().filter(|run| !run.meta.completion.gave_up).flat_map(|run| run.attempts());
    let failed = attempts.filter(|attempt| attempt.outcome.success() == Some(false));
    let missing: Vec<_> = failed.filter_map(|attempt| attempt.lacked.as_ref()?.software()).collect();
    if !missing.is_empty() {
        let (attempts, names) = (text::count(missing.len(), "attempt"), text::list(BTreeSet::from_iter(missing)));
        let text = format!("{attempts} failed where this machine lacks {names}, and the figures count that");
        warnings.push(Warning { text, remedy: "Install what is missing, and run again." });
    }
    if let count @ 1.. = runs.iter().map(|run| run.meta.completion.replaced_timeouts).sum::<usize>() {
        let attempts = text::count(count, "attempt");
        let text = format!("{attempts} timed out before --resume tried again, and the scores leave that out");
        warnings.push(Warning { text, remedy: "For scores that count every timeout, run again without --resume." });
    }
    // A lone skill's doubt is given where it explains a miss.
    if let Some(hidden @ 2..) = runs.iter().map(|run| run.meta.setup.listing_doubts.len()).max() {
        let text = format!("the model may not see the whole description of {hidden} skills");
        warnings.push(Warning {
            text,
            remedy: "If `caliper doctor` says that they do not fit, shorten them or install fewer skills together.",
        });
    }
    warnings
}

fn of_decay(runs: &[&Run]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if runs.iter().any(|run| run.control.is_some() && run.attempts().any(Attempt::stopped_at_first_turn)) {
        let bias = "which may flatter its later rates beside the control's";
        let text = format!("only the skill's arm lost conversations at turn 1, {bias}");
        warnings.push(Warning { text, remedy: "Go by the verdict, which counts those as failures." });
    }
    let attempts = || runs.iter().filter(|run| run.decay.is_some()).flat_map(|run| run.all_attempts());
    let gaps = attempts().flat_map(Attempt::counted_checkpoints).filter(|it| it.passed.is_none());
    if let gaps @ [first, ..] = &Vec::from_iter(gaps)[..] {
        let (verdicts, why) = (text::count(gaps.len(), "verdict"), text::excerpt(&first.reasoning, 300));
        let text = format!("the curve lacks {verdicts}; at the first, {}", why.trim_end_matches('.'));
        warnings.push(Warning { text, remedy: FOR_MISSING_VERDICTS });
    }
    if let count @ 1.. = attempts().flat_map(|it| &it.checkpoints).filter(|checkpoint| checkpoint.evidence_cut).count()
    {
        let text =
            format!("at {}, some evidence was cut, so the judge did not see it", text::count(count, "checkpoint"));
        warnings.push(Warning { text, remedy: "Read those turns yourself." });
    }
    // The report of `decay` has no other place for a denial.
    let denial = attempts().find_map(|attempt| attempt.denial.clone());
    warnings.extend(denial.map(|text| Warning { text, remedy: "Allow that path only if the task needs it." }));
    warnings
}

/// A warning for each task whose files give an arm the skill that it should lack.
pub fn handed(run: &Run) -> impl Iterator<Item = String> {
    run.with_control().flat_map(|run| &run.tasks).filter(|task| !task.handed_skills.is_empty()).map(|task| {
        let (name, skills) = (&task.task_name, text::list(&task.handed_skills));
        format!("the `files` of `{name}` hand {skills} to the arm without it, so no comparison counts that task")
    })
}
