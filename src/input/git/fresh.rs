//! Makes a workdir a repository of its own, with one commit.
//!
//! It has no history, since that would hold whatever was taken out of the workdir, such as the spec and the rules.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::command::{complaint, git, run};
use super::export::NO_CONVERSIONS;
use crate::base::{Blamed, Error, Result, host};

/// None of the user's settings applies, and the same files always give the same commit.
const ENVIRONMENT: [(&str, &str); 10] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_CONFIG_COUNT", "0"),
    ("GIT_CONFIG_PARAMETERS", ""),
    ("GIT_AUTHOR_NAME", "user"),
    ("GIT_AUTHOR_EMAIL", "user@example.invalid"),
    ("GIT_AUTHOR_DATE", "2025-01-01T12:00:00Z"),
    ("GIT_COMMITTER_NAME", "user"),
    ("GIT_COMMITTER_EMAIL", "user@example.invalid"),
    ("GIT_COMMITTER_DATE", "2025-01-01T12:00:00Z"),
];

/// With the first, git writes one pack in place of a file for each object. The others keep it from starting anything.
const SETTINGS: [&str; 4] =
    ["core.bigFileThreshold=1", "core.hooksPath=/dev/null", "gc.auto=0", "maintenance.auto=false"];

/// A copy keeps each file's size and time. With these, git need not read every file of a copy to see that it is unchanged.
const CONFIG: &str = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n";

async fn in_workdir(folder: &Path, args: &[&str]) -> Result<String> {
    let settings = SETTINGS.iter().flat_map(|setting| ["-c", setting]);
    let output = run(git(folder, &[]).args(settings).args(args).envs(ENVIRONMENT)).await?;
    if !output.succeeded() {
        return Err(Error::environment(format!("cannot make the workdir a repository: {}", complaint(&output))));
    }
    Ok(output.stdout)
}

fn append(file: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(file.with_file_name(""))?;
    File::options().create(true).append(true).open(file)?.write_all(text.as_bytes())
}

/// Makes `folder` a repository, and commits all that is in it.
pub async fn start(folder: &Path) -> Result<()> {
    in_workdir(folder, &["init", "--quiet", "--template=", "--initial-branch=main"]).await?;
    for (name, text) in [(".git/config", CONFIG), (".git/info/attributes", NO_CONVERSIONS)] {
        append(&folder.join(name), text).cannot("make the workdir a repository")?;
    }
    in_workdir(folder, &["add", "--all", "--force"]).await?;
    in_workdir(folder, &["commit", "--quiet", "--allow-empty", "--message=Initial commit"]).await.map(drop)
}

/// Makes the repository clean again. Its commit takes in the files that were changed, and new files are ignored.
pub async fn settle(folder: &Path) -> Result<()> {
    in_workdir(folder, &["commit", "--quiet", "--allow-empty", "--all", "--amend", "--no-edit"]).await?;
    let new = in_workdir(
        folder,
        &["ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"],
    )
    .await?;
    ignore(folder, new.split_terminator('\0').map(Path::new)).cannot("make the workdir a repository")
}

/// Has git ignore these `paths`, if `folder` is a repository of its own.
pub fn ignore<'a>(folder: &Path, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let (info, mut patterns) = (folder.join(".git/info"), String::new());
    for path in paths {
        patterns += "\n/";
        for letter in path.to_string_lossy().chars() {
            patterns.extend(['\\', '*', '?', '[', ' '].contains(&letter).then_some('\\').into_iter().chain([letter]));
        }
    }
    if info.is_dir() && host::real(&info) == info { append(&info.join("exclude"), &(patterns + "\n")) } else { Ok(()) }
}
