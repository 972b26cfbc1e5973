//! Which files an output may replace.

use std::path::{Path, PathBuf};

use crate::base::diagnostic::Problems;
use crate::base::{Error, Result, host};
use crate::engine::plan::read;
use crate::input::plugin::manifest::MANIFEST_FILE;
use crate::input::skill::{self, SKILL_FILE};
use crate::results::record::Run;
use crate::results::store::{self, Store};
use crate::sys::generated::Generated;

/// Refuses, before any work, an `--output` that cannot be written or would replace something of value. `output` is what
/// the command writes there, and `inputs` are the files and folders that it, or the runs that it shows, depend on.
pub fn check(
    target: Option<&Path>,
    output: Generated,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let Some(target) = target.filter(|path| !is_stream(path)) else { return Ok(()) };
    store::check_writable(target)?;
    let (real, holds) = (host::real(target), Generated::at(target));
    if !real.is_file() {
        return Ok(());
    }
    // An earlier output is no part of the folder that it stands in.
    let is_in = |folder: &Path| holds.is_none() && !is_vacant(&real) && real.starts_with(folder);
    let is_skill_or_plugin = |folder: &Path| [SKILL_FILE, MANIFEST_FILE].iter().any(|mark| folder.join(mark).is_file());
    let why = if inputs.into_iter().map(|input| host::real(input.as_ref())).any(|input| input == real || is_in(&input))
    {
        "this command or its spec reads"
    } else if skill::has_spec_name(&real) {
        "is a spec"
    } else if real.ancestors().any(|folder| is_in(folder) && is_skill_or_plugin(folder)) {
        "is part of a skill or a plugin"
    } else if Store::of_file(target)?.owns(target) {
        "is part of caliper's store"
    } else if output == Generated::Report && holds == Some(Generated::Results) {
        // The file may be the only copy of attempts that were paid for.
        "holds the results of a run"
    } else {
        return Ok(());
    };
    Err(refusal(target, why))
}

/// Checks a file whose name caliper has chosen, and which the user therefore cannot have meant to give up.
pub fn check_unnamed(target: &Path) -> Result<()> {
    store::check_writable(target)?;
    if is_vacant(target) || Generated::at(target) == Some(Generated::Report) {
        Ok(())
    } else {
        Err(refusal(target, "is not an earlier output of caliper"))
    }
}

/// The `file` of a saved run, and all that the run was made from, as far as that can still be found.
pub fn inputs_of(run: &Run, file: &Path) -> Vec<PathBuf> {
    let mut inputs = vec![file.to_owned()];
    inputs.extend(run.skills.iter().map(|skill| PathBuf::from(&skill.path)));
    if let (Some(spec), Ok(store)) = (&run.meta.spec_path, Store::of_file(file)) {
        let path = store.root.join(spec);
        inputs.extend(read::spec(&path, None, &mut Problems::default()).iter().flat_map(|spec| spec.named_files()));
        inputs.extend(path.is_file().then_some(path));
    }
    inputs
}

/// Whether there is nothing at `path` to lose.
pub fn is_vacant(path: &Path) -> bool {
    !path.metadata().is_ok_and(|file| file.len() > 0)
}

/// Whether `path` is added to and never replaced: a pipe, a device such as `/dev/stdout`, or GitHub's job summary.
pub fn is_stream(path: &Path) -> bool {
    let tidy = host::tidy(&host::absolute(path));
    let is_device = tidy.starts_with("/dev") && !tidy.starts_with("/dev/shm");
    let is_summary = host::var("GITHUB_STEP_SUMMARY").is_some_and(|summary| path == Path::new(&summary));
    path.metadata().is_ok_and(|found| !found.is_dir() && (!found.is_file() || is_device || is_summary))
}

fn refusal(target: &Path, why: &str) -> Error {
    Error::input(format!("--output would replace {}, which {why}", target.display())).hint("name another file")
}
