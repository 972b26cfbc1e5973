//! How `run`, `decay` and `merge` end: the report, the copy under `--output`, the gates and the status.

use std::path::{Path, PathBuf};

use super::output::{self, Source, Style};
use super::{Status, runtime};
use crate::base::{Error, Result, host, text};
use crate::engine::schedule::StopReason;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::gate::Gate;
use crate::results::record::{Attempt, Ended, Run};
use crate::results::store::{Saved, Store};

pub const HOW_TO_RESUME: &str = "To run only what is missing or unusable, repeat the command with --resume.";

pub struct Reporter<'a> {
    pub store: &'a Store,
    pub style: &'a Style,
    pub output: Option<&'a Path>,
    pub gate: Gate,
    /// Why attempts are missing.
    pub stop_reasons: Vec<StopReason>,
    /// Whatever else keeps the command from being clean.
    pub errors: Vec<Error>,
}

impl Reporter<'_> {
    pub fn of_run(mut self, run: &Run, saved: &Saved) -> Status {
        self.errors.extend(flaws(run));
        self.errors.extend(self.output.and_then(|path| output::copy_of(run, path).err()));
        self.errors.extend(self.style.print_run(run, Source::file(&saved.path), |_| {}, None).err());
        runtime::conclude(saved, self.stop_reasons.pop(), self.errors, self.gate.rule(run))
    }

    /// `saved` says where each of `runs` is.
    pub fn of_experiment(self, runs: &[Run], saved: &[Saved]) -> Result<Status> {
        let results = ExperimentResults::of(runs)?;
        let paths: Vec<PathBuf> = saved.iter().map(|saved| saved.path.clone()).collect();
        let mut errors: Vec<_> = self.stop_reasons.iter().filter_map(StopReason::error).chain(self.errors).collect();
        errors.extend(saved.iter().filter_map(|saved| saved.trouble.clone()).map(Error::environment));
        for run in runs {
            let name = experiment::arm_name(&run.meta, runs);
            errors.extend(flaws(run).into_iter().map(|flaw| flaw.within(&name)));
        }
        let kept = (!runs.is_empty()).then(|| self.store.save_experiment(&results, &paths));
        errors.extend(self.output.and_then(|path| output::copy_of_experiment(&results, &paths, path).err()));
        let file = kept.iter().flatten().next().map(|saved| saved.path.as_path());
        errors.extend(self.style.print_experiment(&results, &paths, Source { file, only_failures: false }, None).err());
        match kept {
            Some(Ok(Saved { path, trouble })) => {
                errors.extend(trouble.map(Error::environment));
                let runs = text::count(runs.len(), "run");
                output::note(&format!(
                    "\nSaved {runs}. To see this again: caliper report {}",
                    text::shell_word(&host::shown(&path))
                ));
            }
            Some(Err(error)) => errors.push(error),
            None => {}
        }
        if self.stop_reasons.iter().any(|reason| matches!(reason, StopReason::Interrupted)) {
            return Ok(Status::Unclean);
        }
        Ok(runtime::status_of(&errors, self.gate.rule_all(&results)))
    }
}

/// What makes a finished run unclean.
fn flaws(run: &Run) -> Vec<Error> {
    let hooks = run.meta.completion.hook_failures.len();
    // A conversation of `decay` that lacks only its last verdict still has a curve.
    let has_a_curve =
        |attempt: &Attempt| attempt.ended() == Ended::Completed && attempt.gaps() < attempt.checkpoints.len();
    let is_useless = |attempt: &Attempt| attempt.outcome.is_unusable() && !has_a_curve(attempt);
    let is_empty_handed = run.all_attempts().next().is_some() && run.all_attempts().all(is_useless);
    let flaws = [
        (hooks > 0, format!("{} failed", text::count(hooks, "hook"))),
        (is_empty_handed && !run.meta.completion.interrupted, "no attempt was usable".to_owned()),
    ];
    flaws.into_iter().filter(|(applies, _)| *applies).map(|(_, message)| Error::environment(message)).collect()
}
