//! Reads whatever can stand for a spec: a spec, an eval file, or the cases of `claude plugin eval`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::diagnostic::{Problems, Rule, Source};
use crate::base::{Error, Result, host};
use crate::input::spec::cases::Cases;
use crate::input::spec::{self, Spec, import};

/// Follows the name of an eval file in a message that quotes the spec which it was converted to.
pub const AS_A_SPEC: &str = " (as a spec)";

/// `skill` says which skill an eval file is for.
pub fn spec(path: &Path, skill: Option<&Path>, problems: &mut Problems) -> Option<Spec> {
    spec_among(path, skill, &[], problems)
}

/// Reads a spec that was found along with the folders `plugins`. An eval file's skill runs in its plugin if that is
/// among them, or if the skill needs it.
pub fn spec_among(path: &Path, skill: Option<&Path>, plugins: &[PathBuf], problems: &mut Problems) -> Option<Spec> {
    let mut own = Problems::default();
    let spec = match Cases::at(path) {
        Some(cases) => cases.read(&mut own),
        None => file(path, skill, plugins, &mut own),
    };
    let caveats = own.sorted().into_iter().filter(|problem| problem.rule == Some(Rule::NotHonoured));
    let caveats = caveats.map(|problem| problem.message.clone()).collect();
    problems.extend(own);
    Some(Spec { caveats, ..spec? })
}

fn file(path: &Path, skill: Option<&Path>, plugins: &[PathBuf], problems: &mut Problems) -> Option<Spec> {
    let parts = spec_text(path, skill, plugins, problems);
    let SpecText { source, name, folder } = problems.absorb(None, parts)?;
    let spec = Spec::read(&source, name, &folder, problems)?;
    Some(Spec { path: host::real(path), given_path: host::absolute(path), ..spec })
}

struct SpecText {
    source: Arc<Source>,
    name: String,
    folder: PathBuf,
}

fn spec_text(path: &Path, skill: Option<&Path>, plugins: &[PathBuf], problems: &mut Problems) -> Result<SpecText> {
    let meant = PathBuf::from(format!("{}.eval.yaml", path.components().as_path().display()));
    if path.is_dir() || (!path.exists() && meant.is_file()) {
        let hint = if meant.is_file() {
            format!("did you mean {}?", meant.display())
        } else {
            "`caliper init` writes one".to_owned()
        };
        return Err(Error::input(format!("{} is not a spec file", path.display())).hint(hint));
    }
    if let Some(import) = import::recognize(path, skill, problems)? {
        let folder = import.folder().to_owned();
        let text = import.to_yaml(&folder, plugins, problems)?;
        let shown = PathBuf::from(format!("{}{AS_A_SPEC}", path.display()));
        return Ok(SpecText { source: Source::new(&shown, text), name: import.name, folder });
    }
    if skill.is_some() {
        return Err(Error::input(format!("--skill is for eval files, and {} is a spec", path.display()))
            .hint("a spec names its skills under `skills:`"));
    }
    let folder = host::absolute(path).parent().map(Path::to_owned).unwrap_or_default();
    Ok(SpecText { source: Source::read(path)?, name: spec::name_of(path)?, folder })
}
