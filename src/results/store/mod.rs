//! Runs on disk: `.caliper/results/<spec>/<id>.json`, and a journal beside it while one is going.

pub mod experiment;
pub mod files;
mod find;
mod format;
mod id;
mod index;
mod journal;
mod labels;
mod portable;
pub mod prune;
mod recorder;
mod shared;
mod tuning;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::base::limits::{MIB, RESULTS_FILE_BYTES};
use crate::base::{Blamed, Error, Result, digest, host, text};
use crate::results::record::Run;
pub use find::{RunHistory, StoredRun};
pub use format::SCHEMA_VERSION;
pub use format::engines::SavedEngines;
use format::{SHARED_SCHEMA_VERSION, SavedRun};
pub use index::Summary;
pub use journal::Journal;
pub use portable::Portable;
pub use recorder::Recorder;
use shared::{Pool, Shared};

/// A run does not start with less than this free where it is to be saved.
const LEAST_FREE_SPACE: u64 = 4 * MIB;

pub struct Store {
    /// The folder that holds `.caliper`.
    pub root: PathBuf,
}

/// Where a run or an experiment ended up.
pub struct Saved {
    pub path: PathBuf,
    /// Why it is not in the store.
    pub trouble: Option<String>,
}

impl Store {
    /// The nearest folder, from the current one upward, with `.caliper` or `.git`; else the current one.
    pub fn discover() -> Result<Self> {
        let here = std::env::current_dir().cannot("read the current folder")?;
        // Anyone can leave either name in a shared folder. Codex's sandbox puts a `.git` in /tmp during each command.
        let mut folders = here.ancestors().filter(|folder| !host::is_shared_folder(folder));
        let root = folders.find(|folder| folder.join(".caliper").is_dir() || folder.join(".git").exists());
        Ok(Self { root: root.unwrap_or(&here).to_owned() })
    }

    /// The store that the file at `path` is in, or else the current folder's.
    pub fn of_file(path: &Path) -> Result<Self> {
        let path = host::real(path);
        let root = path.ancestors().take(4).find(|folder| folder.ends_with(".caliper")).and_then(Path::parent);
        root.map_or_else(Self::discover, |root| Ok(Self { root: root.to_owned() }))
    }

    /// Gives a run that was just read what this store keeps beside it.
    fn attach(&self, run: &mut Run) {
        run.files.folders.push(self.files_folder());
        self.attach_labels(run);
    }

    pub fn results(&self) -> PathBuf {
        self.root.join(".caliper/results")
    }

    /// Where to put the page of the results in `file`. It replaces the last page of the same folder's results.
    pub fn page_for(&self, file: &Path, suffix: &str) -> PathBuf {
        let named = if self.owns(file) { host::folder_of(file) } else { file.with_extension("") };
        let page = self.root.join(format!(".caliper/pages/{}{suffix}.html", host::file_name(&named)));
        // If this fails, so does writing the page.
        let _ = fs::create_dir_all(self.root.join(".caliper"));
        self.ignore_in_git();
        page
    }

    /// Whether `path` is among this store's own files, or is a run that had to be saved elsewhere.
    pub fn owns(&self, path: &Path) -> bool {
        let real = host::real(path);
        let folders = [self.results(), self.experiments(), self.tunings(), self.files_folder()];
        folders.iter().any(|folder| real.starts_with(host::real(folder)))
            || real.to_string_lossy().ends_with(&self.rescue_ending())
    }

    /// Proves, before anything is spent, that `runs` and their files can be saved.
    pub fn check_room(&self, runs: &[Run]) -> Result<()> {
        let mut folders: BTreeSet<_> = runs.iter().map(|run| self.results().join(run.meta.series())).collect();
        // The folder of kept files is made only when it is needed.
        folders.insert(Some(self.files_folder()).filter(|files| files.exists()).unwrap_or(self.root.join(".caliper")));
        folders.iter().try_for_each(|folder| self.check_folder(folder))
    }

    /// Proves that all that a command with these `runs` writes can be saved. With several runs, that includes an
    /// experiment.
    pub fn check_room_for_command(&self, runs: &[Run]) -> Result<()> {
        self.check_room(runs)?;
        if runs.len() > 1 { self.check_folder(&self.experiments()) } else { Ok(()) }
    }

    fn check_folder(&self, folder: &Path) -> Result<()> {
        let trial = temporary_beside(&folder.join("run")).and_then(|_| {
            self.ignore_in_git();
            let disk = rustix::fs::statvfs(folder)?;
            let is_full = disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_FREE_SPACE;
            if is_full { Err(io::Error::other("the disk has less than 4 MiB free")) } else { Ok(()) }
        });
        trial.cannot(format_args!("write results to {}", host::shown(folder))).map_err(|error| {
            error.hint("nothing was spent; make room or fix the permissions, or run from another folder")
        })
    }

    /// Starts the journal of `run`. A run with no id gets one that no other run has; one with an
    /// id is being resumed.
    fn begin(&self, run: &mut Run, shared: Option<&Shared>) -> Result<Journal> {
        self.check_room(std::slice::from_ref(run))?;
        let folder = self.results().join(run.meta.series());
        self.take_files(run)
            .and_then(|()| claim(&folder, run, shared))
            .cannot(format_args!("write results to {}", host::shown(&folder)))
    }

    /// Saves `run` in place of its journal or, failing that, wherever it can be.
    pub fn finish(&self, run: &mut Run, journal: &Journal) -> Result<Saved> {
        run.meta.timestamp = Timestamp::now();
        run.update_meta();
        let path = journal.path.with_extension("json");
        let shared = journal.shared.as_ref().filter(|shared| self.has_parts(shared));
        let Err(cause) = write(&SavedRun::of(run, shared), &path) else {
            journal.discard();
            return Ok(Saved { path, trouble: None });
        };
        let trouble = format!("cannot save the run as {}: {cause}", host::shown(&path));
        self.rescue(run, &run.meta.series(), run.meta.id.as_deref().unwrap_or_default(), trouble)
            .map_err(|error| error.hint(format!("what was journalled is in {}", journal.path.display())))
    }

    /// Saves `data` outside the store, which cannot take it because of `trouble`.
    fn rescue(&self, data: &impl Serialize, series: &str, id: &str, trouble: String) -> Result<Saved> {
        // In a folder that others can write to, the name may have been taken by a link.
        let is_free = |path: &Path| path.symlink_metadata().is_err() || host::is_own_file(path);
        match self.rescue_paths(series, id).into_iter().find(|path| is_free(path) && write(data, path).is_ok()) {
            Some(path) => Ok(Saved { path, trouble: Some(trouble) }),
            None => Err(Error::environment(trouble)),
        }
    }

    /// Where a run goes if the store cannot take it, and so where `--resume` looks for it.
    fn rescue_paths(&self, series: &str, id: &str) -> [PathBuf; 3] {
        let name = format!("caliper-{series}-{id}{}", self.rescue_ending());
        [std::env::temp_dir(), host::home(), "/var/tmp".into()].map(|folder| folder.join(&name))
    }

    /// Ends the name of each file that is rescued from this store, and from no other.
    fn rescue_ending(&self) -> String {
        format!("-{}.json", &digest::of(self.root.as_os_str().as_encoded_bytes())[..8])
    }

    /// Keeps `.caliper` out of git, unless the user has a `.gitignore` of their own in it.
    fn ignore_in_git(&self) {
        let made = fs::File::create_new(self.root.join(".caliper/.gitignore"));
        let _ = made.and_then(|mut file| file.write_all(b"# Made by caliper. Empty this file to commit results.\n*\n"));
    }
}

/// Saves `data` in `folder`, under an id that no other file there has.
fn write_new(data: &impl Serialize, folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    for path in id::candidates().map(|id| folder.join(format!("{id}.json"))) {
        match fs::File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
            Ok(_) => return write(data, &path).inspect_err(|_| _ = fs::remove_file(&path)).map(|()| path),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}

fn claim(folder: &Path, run: &mut Run, shared: Option<&Shared>) -> io::Result<Journal> {
    let path_of = |id: &str| folder.join(format!("{id}.{}", journal::EXTENSION));
    if let Some(id) = &run.meta.id {
        return Journal::create(&path_of(id), run, shared, true);
    }
    let mut ids = id::candidates();
    loop {
        run.meta.id = ids.next();
        let path = path_of(run.meta.id.as_deref().unwrap_or_default());
        let is_saved = || path.with_extension("json").exists();
        if path.exists() || is_saved() {
            continue;
        }
        match Journal::create(&path, run, shared, false) {
            // Another run of the same second has finished between the look and the claim.
            Ok(journal) if is_saved() => journal.discard(),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            claimed => return claimed,
        }
    }
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let path = host::absolute(path);
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().prefix(".saving-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// Refuses a path that cannot be written, so that it is known before any spending. It makes the path's folder.
pub fn check_writable(path: &Path) -> Result<()> {
    let trial = || {
        let path = host::link_target(path)?;
        temporary_beside(&path)?;
        match path.metadata() {
            Ok(found) if found.is_dir() => Err(io::Error::other("it is a folder")),
            // Replacing a file needs only its folder's permission, and root needs none.
            Ok(found) if found.permissions().readonly() => Err(io::Error::other("it is read-only")),
            Ok(_) => Ok(rustix::fs::access(&path, Access::WRITE_OK)?),
            Err(_) => Ok(()),
        }
    };
    trial().cannot(format_args!("write {}", path.display()))
}

/// Writes a file so that it is either whole or as it was. A file that is replaced keeps its mode and, where the system
/// allows it, its owner. A symbolic link is followed, and the file's other hard links keep the old contents.
pub fn write_atomically(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let path = host::link_target(path)?;
    let temporary = temporary_beside(&path)?;
    let file = temporary.as_file();
    if let Ok(old) = path.metadata() {
        let _ = std::os::unix::fs::fchown(file, None, Some(old.gid()));
        let _ = std::os::unix::fs::fchown(file, Some(old.uid()), None);
        if file.metadata()?.permissions() != old.permissions() {
            file.set_permissions(old.permissions())?;
        }
    }
    write_buffered(file, contents)?;
    file.sync_data()?;
    temporary.persist(path).map(drop).map_err(|error| error.error)
}

pub fn write_buffered(out: impl Write, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(256 * 1024, out);
    contents(&mut writer).and_then(|()| writer.flush())
}

pub fn write_json(out: &mut dyn Write, data: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, data)?;
    writeln!(out)
}

fn write(data: &impl Serialize, path: &Path) -> io::Result<()> {
    write_atomically(path, |file| write_json(file, data))
}

/// Reads a results file of any version, or a journal.
pub fn load(path: &Path) -> Result<Run> {
    load_into(&mut Pool::default(), path)
}

/// Loads one of several runs that are held together, so that they share what they have in common.
fn load_into(pool: &mut Pool, path: &Path) -> Result<Run> {
    let mut run = if path.extension().is_some_and(|extension| extension == journal::EXTENSION) {
        journal::recover(path, pool)?
    } else {
        parse(&text::decode(&text::read_bytes(path, RESULTS_FILE_BYTES)?, path)?, path, pool)?
    };
    run.meta.id = run.meta.id.or_else(|| Some(path.file_stem()?.to_string_lossy().into_owned()));
    Store::of_file(path)?.attach(&mut run);
    Ok(run)
}

/// Reads the one run at `path`, or all those of the experiment there.
pub fn load_runs(path: &Path) -> Result<Vec<Run>> {
    if experiment::is_experiment(path) {
        Ok(experiment::load(path)?.into_iter().map(|(_, run)| run).collect())
    } else {
        Ok(vec![load(path)?])
    }
}

fn check_version(version: u32, path: &Path) -> Result<()> {
    if version > SHARED_SCHEMA_VERSION {
        return Err(Error::input(format!(
            "{} has results format {version}, and this caliper reads up to {SHARED_SCHEMA_VERSION}",
            host::shown(path)
        ))
        .hint("upgrade caliper"));
    }
    Ok(())
}

fn parse(json: &str, path: &Path, pool: &mut Pool) -> Result<Run> {
    #[derive(Deserialize)]
    struct Versioned {
        schema_version: u32,
    }
    let parsed = serde_json::from_str::<SavedRun>(json);
    let version = match &parsed {
        Ok(saved) => saved.schema_version,
        Err(_) => serde_json::from_str::<Versioned>(json).map_or(0, |file| file.schema_version),
    };
    check_version(version, path)?;
    if parsed.is_err() && experiment::is_experiment(path) {
        return Err(Error::input(format!("{} holds an experiment, not one run", host::shown(path)))
            .hint("name one of its runs; each has a `path` in that file"));
    }
    parsed.bad_input(format_args!("{} is not a results file", host::shown(path)))?.into_run(path, pool)
}
