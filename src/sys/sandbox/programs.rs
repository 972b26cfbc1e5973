//! Finds what the user's programs need in order to run, and lets a policy read it.
//!
//! A program is followed through its links, its interpreter and, if it is a wrapper, the programs that it names. Each
//! brings its installation. A folder that also holds the user's own files brings only its code.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Access, Policy};
use crate::base::host::{self, entries};

/// The folders that the system's package manager fills, whose scripts need nothing of the user's.
const DISTRIBUTION: [&str; 8] =
    ["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/usr/share", "/bin", "/sbin", "/lib"];
/// A folder with one of these in it is an installation and nothing else: of Python, conda, Homebrew or Java.
const INSTALLATION_MARKS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "Cellar", "lib/modules"];
const PACKAGE_MARKS: [&str; 3] = ["package.json", "pyproject.toml", "Gemfile"];
/// What the programs in a `bin` folder look for beside it.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "share", "node_modules"];
const CODE_NAMES: [&str; 9] =
    ["bin", "lib", "src", "dist", "build", "node_modules", ".venv", "package.json", "pyproject.toml"];
const CODE_EXTENSIONS: [&str; 11] = ["py", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "sh", "jar", "so"];
/// The folders of a home that many programs, or the user, put anything in.
const GENERAL_FOLDERS: [&str; 10] = [
    ".local/share",
    ".local/state",
    "Desktop",
    "Documents",
    "Downloads",
    "Library",
    "Library/Application Support",
    "Library/Caches",
    "share",
    "snap",
];
/// How much of a script is searched for paths. A wrapper names its program well within this.
const SCRIPT_BYTES: u64 = 32 * 1024;

/// The folders on the user's `PATH`.
pub fn users_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| host::absolute(&folder)).collect()
}

pub struct Finder<'a> {
    policy: &'a mut Policy,
    home: PathBuf,
    /// The files and folders that have been looked at, with their links resolved.
    seen: HashSet<PathBuf>,
    installations: HashSet<PathBuf>,
    /// The scripts that have been read, each with its folder. A version manager has hundreds that are all the same.
    scripts: HashSet<(PathBuf, Vec<u8>)>,
}

impl<'a> Finder<'a> {
    pub fn new(policy: &'a mut Policy) -> Self {
        let home = host::real(&host::home());
        Self { policy, home, seen: HashSet::new(), installations: HashSet::new(), scripts: HashSet::new() }
    }

    /// Allows a folder on `PATH`, and each program in it.
    pub fn add_folder(&mut self, folder: &Path) {
        let Some(folder) = self.policy.resolve(folder) else { return };
        if !self.is_general(&folder) || is_hidden_name(&folder) && !self.policy.is_private(&folder) {
            self.add_plain_folder(&folder);
        }
        self.add_surroundings(&folder);
        let is_systems = is_of_the_distribution(&folder);
        let is_packaged = is_systems || self.installation(&folder).is_some();
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            // Under WSL, PATH has thousands of Windows' files, which are slow to look at.
            let is_foreign = host::has_extension(&path, &["exe", "dll"]);
            if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                let is_all_the_systems = || is_systems && is_of_the_distribution(&host::real(&path));
                if !is_packaged || leaves_its_folder(&path) && !is_all_the_systems() {
                    self.add_program(&path);
                }
            } else if !is_packaged && !is_foreign && is_executable(&path) {
                self.add_program(&path);
            }
        }
    }

    pub fn add_if_program(&mut self, path: &Path) {
        if is_code(path) {
            self.add_program(path);
        }
    }

    /// Allows a program, or a script for some interpreter, and all that it needs.
    pub fn add_program(&mut self, path: &Path) {
        let Some(file) = self.policy.resolve(path).filter(|file| file.is_file()) else { return };
        // A virtual environment's Python is a link, which finds its packages by where the link is.
        let hops =
            std::iter::successors(Some(path.to_owned()), |link| Some(link.parent()?.join(link.read_link().ok()?)));
        for folder in hops.filter_map(|hop| Some(host::real(hop.parent()?))) {
            if let Some(installation) = self.installation(&folder) {
                self.add_installation(&installation);
            }
        }
        let Some(folder) = file.parent() else { return };
        if is_of_the_distribution(folder) || !self.seen.insert(file.clone()) {
            return;
        }
        self.add_surroundings(folder);
        self.add(&file);
        self.add_what_it_names(&file, folder);
    }

    /// Allows what a program in `folder` is likely to have been installed with.
    fn add_surroundings(&mut self, folder: &Path) {
        if !self.seen.insert(folder.to_owned()) {
            return;
        } else if let Some(installation) = self.installation(folder) {
            return self.add_installation(&installation);
        }
        self.add_package(folder);
        let Some(parent) = folder.parent() else { return };
        if ["bin", "sbin", "libexec"].iter().any(|name| folder.ends_with(name)) {
            BESIDE_BIN.iter().for_each(|name| self.add(&parent.join(name)));
        }
        let is_package = |above: &&Path| PACKAGE_MARKS.iter().any(|mark| above.join(mark).exists());
        if let Some(package) = parent.ancestors().take(2).find(is_package) {
            self.add_package(package);
        }
    }

    /// The folder at or above `folder` that holds nothing but installed software, if there is one.
    fn installation(&self, folder: &Path) -> Option<PathBuf> {
        let packages = folder.ancestors().filter(|above| above.ends_with("node_modules")).last();
        // A version manager's shim needs the manager and its versions.
        let manager = folder.parent().filter(|_| folder.ends_with("shims"));
        let is_marked = |above: &&Path| INSTALLATION_MARKS.iter().any(|mark| above.join(mark).exists());
        let marked = folder.ancestors().take(5).find(is_marked).filter(|above| !Path::new("/usr").starts_with(above));
        let found = packages.or(manager).or(marked)?;
        (!self.policy.holds_private(found) && *found != self.home.join(".local")).then(|| found.to_owned())
    }

    fn add_installation(&mut self, folder: &Path) {
        if !self.installations.insert(folder.to_owned()) {
            return;
        }
        self.policy.allow_real(folder.to_owned(), Access::Read);
        if folder.join("pyvenv.cfg").exists() {
            self.add_program(&folder.join("bin/python"));
        }
        for version in entries(&folder.join("lib")).filter(|path| name(path).starts_with("python")) {
            self.add_editable_packages(&version.join("site-packages"));
        }
    }

    /// Allows the sources of the Python packages that `pip install -e` has put into `site`.
    pub fn add_editable_packages(&mut self, site: &Path) {
        for package in entries(site).filter(|path| name(path).ends_with(".dist-info")) {
            let Ok(origin) = fs::read(package.join("direct_url.json")) else { continue };
            let origin: Value = serde_json::from_slice(&origin).unwrap_or_default();
            let source = origin["url"].as_str().and_then(|url| url.strip_prefix("file://"));
            if let Some(source) = source.filter(|_| origin["dir_info"]["editable"] == true)
                && let Some(folder) =
                    self.policy.resolve(percent_decode_str(source).decode_utf8_lossy().as_ref().as_ref())
            {
                self.add_package(&folder);
            }
        }
    }

    /// Allows all of a program's own folder or, if that is a project of the user's, only the code in it.
    fn add_package(&mut self, folder: &Path) {
        if !self.is_general(folder) {
            return self.add_plain_folder(folder);
        } else if self.is_personal(folder) {
            return;
        }
        for path in entries(folder) {
            if CODE_NAMES.contains(&name(&path)) || has_code_extension(&path) || path.join("__init__.py").exists() {
                self.add(&path);
            }
        }
    }

    /// Allows what the script `file` names: files by their way from its `folder`, and other programs by any path.
    fn add_what_it_names(&mut self, file: &Path, folder: &Path) {
        let mut start = Vec::new();
        let _ = File::open(file).and_then(|opened| opened.take(SCRIPT_BYTES).read_to_end(&mut start));
        let is_script = start.starts_with(b"#!") || has_code_extension(file);
        if !is_script || !self.scripts.insert((folder.to_owned(), start.clone())) {
            return;
        }
        let (text, is_open) = (String::from_utf8_lossy(&start), self.policy.access(folder) != Access::None);
        let quoted = text.lines().flat_map(|line| line.split(['"', '\'']).skip(1).step_by(2));
        let words = text.split(|c: char| c.is_whitespace() || "\"'`=;|&<>,".contains(c));
        for word in words.chain(quoted).filter(|word| word.contains('/') || !is_open).collect::<HashSet<_>>() {
            let word = word.trim_start_matches("#!");
            let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
            let anywhere = in_home.map_or_else(|| word.into(), |rest| self.home.join(rest));
            if anywhere.is_absolute() && is_code(&anywhere) {
                self.add_program(&anywhere);
                continue;
            }
            // The script's own folder is spelled in many ways: `$DIR/`, `${0%/*}/`, `$(dirname "$0")/`.
            let rest = word.rsplit(['}', ')']).next().unwrap_or(word);
            let rest = if rest.starts_with('$') { rest.split_once('/').map_or("", |(_, rest)| rest) } else { rest };
            let nearby = folder.join(rest.trim_start_matches('/'));
            let is_installed = host::tidy(&nearby).ancestors().any(|above| self.installations.contains(above));
            if is_installed && !is_executable(&nearby) {
                continue;
            } else if is_code(&nearby) {
                self.add_program(&nearby);
            } else if !is_hidden_name(&nearby) {
                self.add(&nearby);
            }
        }
    }

    /// Allows a file or a folder, unless it is the user's own.
    fn add(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        if !self.is_general(&real) {
            self.policy.resolve(path);
            self.add_plain_folder(&real);
        }
    }

    /// Allows reading `path`, except for a `.git` or a `.env` at its top, which no program needs.
    fn add_plain_folder(&mut self, path: &Path) {
        if self.policy.access(path) == Access::None {
            self.policy.allow_real(path.to_owned(), Access::Read);
            let is_secret = |entry: &PathBuf| name(entry) == ".git" || name(entry).starts_with(".env");
            self.policy.hide(entries(path).filter(|entry| is_secret(entry) && !entry.is_symlink()));
        }
    }

    /// Whether `path` is, or holds, more than the files of one program.
    fn is_general(&self, path: &Path) -> bool {
        self.is_personal(path)
            || self.policy.holds_private(path)
            || path.starts_with("/proc")
            || path.starts_with("/dev")
    }

    /// Whether `path` is the home or a temp folder, or a place in the home where logins and documents are kept.
    fn is_personal(&self, path: &Path) -> bool {
        let is_settings = path.parent() == Some(&self.home) && is_hidden_name(path);
        let is_general = GENERAL_FOLDERS.iter().any(|name| *path == self.home.join(name));
        self.home.starts_with(path) || is_settings || is_general || host::is_shared_folder(path)
    }
}

fn is_of_the_distribution(path: &Path) -> bool {
    DISTRIBUTION.iter().any(|known| path.starts_with(known))
}

fn leaves_its_folder(link: &Path) -> bool {
    link.read_link().is_ok_and(|target| target.components().count() > 1)
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_hidden_name(path: &Path) -> bool {
    name(path).starts_with('.')
}

fn has_code_extension(path: &Path) -> bool {
    path.extension().is_some_and(|end| CODE_EXTENSIONS.iter().any(|known| end == *known))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn is_code(path: &Path) -> bool {
    is_executable(path) || (has_code_extension(path) && path.is_file())
}
