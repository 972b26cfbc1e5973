//! The files that `decay` writes under `--out`.

use std::path::Path;

use super::output;
use crate::analysis::experiment::{self, Findings};
use crate::error::Result;
use crate::record::Run;
use crate::report::{Depth, Document, markdown, view};
use crate::store::Saved;
use crate::store::experiment::SavedExperiment;

const RESULTS: &str = "results.json";
const CHART: &str = "curve.png";

/// One run's files go into `out` itself. With several, each run has a folder, and `out` has the experiment's
/// report and results, and the first run's chart.
pub fn write(out: &Path, runs: &[Run], saved: &[Saved]) -> Result<()> {
    if let [only] = runs {
        return write_run(out, only);
    }
    let mut charts = Vec::new();
    for (number, run) in (1..).zip(runs) {
        let name = experiment::arm_name(&run.meta, runs);
        let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let folder = format!("{number}-{:.60}", words.join("-"));
        write_run(&out.join(&folder), run)?;
        charts.push(format!("{folder}/{CHART}"));
    }
    let (findings, paths) = (Findings::of(runs)?, saved.iter().map(|saved| saved.path.clone()).collect::<Vec<_>>());
    output::json(&SavedExperiment::new(&findings, &paths), Some(&out.join(RESULTS)))?;
    write_report(out, &view::decay_experiment::document(&findings, Depth::Verbose), &charts)?;
    runs.first().map_or(Ok(()), |first| write_chart(out, first))
}

fn write_run(out: &Path, run: &Run) -> Result<()> {
    output::copy_of(run, &out.join(RESULTS))?;
    write_report(out, &view::report(run, Depth::Verbose), &[CHART.to_owned()])?;
    write_chart(out, run)
}

fn write_report(out: &Path, document: &Document, charts: &[String]) -> Result<()> {
    let page = markdown::render(document, charts);
    output::write(Some(&out.join("report.md")), |file| file.write_all(page.as_bytes()))
}

fn write_chart(out: &Path, run: &Run) -> Result<()> {
    run.decay.iter().try_for_each(|decay| view::decay::curve(run, decay).save_png(&out.join(CHART)))
}
