//! Which files an output may replace.
//!
//! A command cannot know every file that matters to its user. So it replaces a file only if that is empty, or is an
//! earlier output of caliper's.

use std::path::Path;

use crate::error::{Error, Result};
use crate::store::{self, Store};
use crate::sys::generated::Generated;
use crate::sys::host;

const HOW_TO_PROCEED: &str = "name another file, or remove that one first";

/// Refuses, before any work, an `--output` that cannot be written or would replace something of value. `output` is what
/// the command writes there, and `inputs` are the files that it reads.
pub fn check(
    target: Option<&Path>,
    output: Generated,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    let Some(target) = target.filter(|path| !is_stream(path)) else { return Ok(()) };
    store::check_writable(target)?;
    let real = host::real(target);
    if target.is_file() && inputs.into_iter().any(|input| host::real(input.as_ref()) == real) {
        return Err(refusal(target, "this command reads").hint("name another file"));
    }
    check_replaceable(target)?;
    // The file may be the only copy of attempts that were paid for.
    if output == Generated::Report && Generated::at(target) == Some(Generated::Results) {
        return Err(refusal(target, "holds the results of a run"));
    }
    Ok(())
}

/// Refuses a file that no output may replace.
pub fn check_replaceable(target: &Path) -> Result<()> {
    if is_vacant(target) {
        Ok(())
    } else if Store::of_file(target)?.owns(target) {
        Err(refusal(target, "is part of caliper's store").hint("name another file"))
    } else if Generated::at(target).is_none() {
        Err(refusal(target, "is not an earlier output of caliper"))
    } else {
        Ok(())
    }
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
    Error::input(format!("--output would replace {}, which {why}", target.display())).hint(HOW_TO_PROCEED)
}
