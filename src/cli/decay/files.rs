//! The files that `decay` writes under `--out`.

use std::path::Path;

use super::folder::{CHART, Folder, REPORT, RESULTS};
use crate::base::Result;
use crate::cli::output;
use crate::report::{Depth, Document, markdown, view};
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::record::Run;
use crate::results::store::experiment::SavedExperiment;
use crate::results::store::{Portable, Saved};

/// Refuses, before anything is spent, a folder in which [`write()`] would fail.
pub fn check(out: &Path, runs: &[Run]) -> Result<()> {
    let subfolders = subfolders(runs).into_iter().map(|name| out.join(name));
    for path in [out.to_owned()].into_iter().chain(subfolders).filter(|path| path.exists()) {
        let folder = Folder::open(&path)?;
        [REPORT, RESULTS, CHART].iter().try_for_each(|name| folder.check(name))?;
    }
    Ok(())
}

/// One run's files go into `out` itself. With several, each run has a folder, and `out` has the experiment's
/// report and results, and the first run's chart.
pub fn write(out: &Path, runs: &[Run], saved: &[Saved]) -> Result<()> {
    if let [only] = runs {
        return write_run(out, only);
    }
    let mut charts = Vec::new();
    for (name, run) in subfolders(runs).iter().zip(runs) {
        write_run(&out.join(name), run)?;
        charts.push(format!("{name}/{CHART}"));
    }
    let (results, paths) =
        (ExperimentResults::of(runs)?, saved.iter().map(|saved| saved.path.clone()).collect::<Vec<_>>());
    let mut folder = Folder::open(out)?;
    folder.write(RESULTS, |file| output::write_json(file, &SavedExperiment::portable(&results, &paths)))?;
    write_report(&mut folder, &view::decay_experiment::document(&results, &Depth::Verbose.into()), &charts)?;
    runs.first().map_or(Ok(()), |first| write_chart(&mut folder, first))
}

/// The name of each run's folder, if there are several runs.
fn subfolders(runs: &[Run]) -> Vec<String> {
    let name_of = |(number, run): (usize, &Run)| {
        let name = experiment::arm_name(&run.meta, runs);
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        format!("{number}-{:.60}", words.join("-"))
    };
    if runs.len() > 1 { (1..).zip(runs).map(name_of).collect() } else { Vec::new() }
}

fn write_run(path: &Path, run: &Run) -> Result<()> {
    let mut folder = Folder::open(path)?;
    folder.write(RESULTS, |file| output::write_json(file, &Portable::with_files(run)))?;
    write_report(&mut folder, &view::report(run, &Depth::Verbose.into()), &[CHART.to_owned()])?;
    write_chart(&mut folder, run)
}

fn write_report(folder: &mut Folder, document: &Document, charts: &[String]) -> Result<()> {
    folder.write(REPORT, |file| file.write_all(markdown::render(document, charts).as_bytes()))
}

fn write_chart(folder: &mut Folder, run: &Run) -> Result<()> {
    let Some(decay) = &run.decay else { return Ok(()) };
    let png = view::decay::curve(run, decay).png()?;
    folder.write(CHART, |file| file.write_all(&png))
}
