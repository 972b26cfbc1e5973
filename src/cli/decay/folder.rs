//! A folder under `decay --out`, in which a file is replaced only while it is as caliper wrote it.
//!
//! The user did not choose these files' names, and is invited to edit the plan. So the folder has a list of checksums,
//! which tells an edited file from an untouched one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::{Blamed, Error, Result, digest, host};
use crate::cli::target;
use crate::report::chart;
use crate::results::store::{self, Store};
use crate::sys::generated::Generated;

pub const PLAN: &str = "plan.json";
pub const RESULTS: &str = "results.json";
pub const REPORT: &str = "report.md";
pub const CHART: &str = "curve.png";
const CHECKSUMS: &str = ".caliper-checksums.json";

/// Copying a folder changes the order of its files' times, but by less than this.
const TIME_TO_COPY: Duration = Duration::from_secs(2);

pub struct Folder {
    path: PathBuf,
    /// The SHA-256 of each file as caliper wrote it, by the file's name.
    checksums: BTreeMap<String, String>,
    /// Keeps another `decay` out between a change to a file and the change to its checksum.
    _lock: File,
}

impl Folder {
    /// Makes the folder if it does not exist.
    pub fn open(path: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
        let lock = lock.cannot(format_args!("write to {}", host::shown(path)))?;
        // Some network file systems cannot lock a folder.
        let _ = lock.lock();
        let checksums = match fs::read(path.join(CHECKSUMS)) {
            Ok(json) => serde_json::from_slice(&json).unwrap_or_default(),
            Err(_) => {
                let with_checksum = |name: &str| Some((name.to_owned(), checksum(&path.join(name)).ok()?));
                recognise(path).into_iter().filter_map(with_checksum).collect()
            }
        };
        Ok(Self { path: path.to_owned(), checksums, _lock: lock })
    }

    /// Refuses the file `name` if it cannot be written, or if writing it would lose something.
    pub fn check(&self, name: &str) -> Result<()> {
        let file = self.path.join(name);
        store::check_writable(&file)?;
        if target::is_vacant(&file) {
            return Ok(());
        }
        let why = match self.checksums.get(name) {
            _ if Store::of_file(&file)?.owns(&file) => "is part of caliper's store",
            Some(written) if checksum(&file).is_ok_and(|now| now == *written) => return Ok(()),
            Some(_) => "has been changed since caliper wrote it",
            None => "may hold work of yours",
        };
        let hint = match name {
            PLAN => "pass it as --plan to use it; or move it away, or name another folder with --out",
            _ => "move it away, or name another folder with --out",
        };
        Err(Error::input(format!("--out would replace {}, which {why}", host::shown(&file))).hint(hint))
    }

    pub fn write(&mut self, name: &str, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.check(name)?;
        let file = self.path.join(name);
        let write = || {
            store::write_atomically(&file, contents)?;
            self.checksums.insert(name.to_owned(), checksum(&file)?);
            store::write_atomically(&self.path.join(CHECKSUMS), |list| store::write_json(list, &self.checksums))
        };
        write().cannot(format_args!("write {}", host::shown(&file)))
    }
}

fn checksum(file: &Path) -> io::Result<String> {
    digest::copy(File::open(file)?, io::sink())
}

/// The files that are plainly as `decay` wrote them, in a folder that has no checksums.
fn recognise(folder: &Path) -> Vec<&'static str> {
    let [plan, results, report, chart] = [PLAN, RESULTS, REPORT, CHART].map(|name| folder.join(name));
    let runs = Generated::at(&results).and_then(|_| store::load_runs(&results).ok()).unwrap_or_default();
    let Some(decay) = runs.first().and_then(|run| run.decay.as_ref()) else { return Vec::new() };
    let mut names = vec![RESULTS];

    let mut plan_of_run = Vec::new();
    if store::write_json(&mut plan_of_run, &decay.plan).is_ok() && fs::read(plan).is_ok_and(|it| it == plan_of_run) {
        names.push(PLAN);
    }
    // The chart is written last, so a report that is newer has been edited.
    let modified = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    let is_untouched =
        modified(&report).zip(modified(&chart)).is_some_and(|(report, chart)| report <= chart + TIME_TO_COPY);
    if is_untouched && Generated::at(&report).is_some() {
        names.push(REPORT);
    }
    if image::image_dimensions(chart).is_ok_and(|size| size == chart::PNG_SIZE) {
        names.push(CHART);
    }
    names
}
