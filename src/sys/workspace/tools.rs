//! What the user's tools expect of a home, and would miss in a throwaway one.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::{host, redact};
use crate::sys::sandbox::programs::Finder;
use crate::sys::sandbox::{Access, Policy};

/// git refuses to commit without an identity, and the user's own is not an agent's to use.
const GIT_CONFIG: &str = "[user]\n\tname = user\n\temail = user@example.invalid\n";

/// The variables with which a user chooses among the installed versions of a tool.
const VERSION_CHOICES: &[&str] =
    &["MISE_*", "ASDF_*", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME"];

pub struct Tools {
    /// The variables that lead version managers to their installs.
    pub env: Vec<(String, String)>,
    /// The folders of the version managers and of the user's Python packages.
    folders: Vec<PathBuf>,
    /// The folders of `pip install --user`, each with its place in a new home.
    user_sites: Vec<(PathBuf, PathBuf)>,
}

impl Tools {
    pub fn of_the_user() -> Self {
        let mut env = host::vars(VERSION_CHOICES);
        env.retain(|(name, _)| !redact::names_a_secret(name));
        let user_sites = user_sites();
        let mut folders: Vec<_> = user_sites.iter().map(|(folder, _)| folder.clone()).collect();
        for (variable, usual) in manager_folders() {
            let folder = host::absolute(&host::var(variable).map_or(usual, PathBuf::from));
            if folder.is_dir() {
                env.push((variable.to_owned(), folder.display().to_string()));
                folders.push(folder);
            }
        }
        Self { env, folders, user_sites }
    }

    pub fn allow_in(&self, policy: &mut Policy) {
        let java = host::var("JAVA_HOME").map(PathBuf::from);
        self.folders.iter().chain(&java).for_each(|folder| policy.allow(folder, Access::Read));
        let mut finder = Finder::new(policy);
        self.user_sites.iter().for_each(|(site, _)| finder.add_editable_packages(site));
    }

    pub fn set_up_home(&self, home: &Path) -> io::Result<()> {
        // A scaffold may have added to it since the first call.
        if !home.join(".gitconfig").exists() {
            fs::write(home.join(".gitconfig"), GIT_CONFIG)?;
        }
        // asdf and mise take their default versions from this file.
        let versions = host::home().join(".tool-versions");
        if versions.is_file() {
            fs::copy(versions, home.join(".tool-versions"))?;
        }
        // The user's packages can be imported, and what the agent installs stays in its own home.
        for (folder, place) in &self.user_sites {
            fs::create_dir_all(home.join(place))?;
            let line = format!("import site; site.addsitedir({})\n", serde_json::json!(folder.to_string_lossy()));
            fs::write(home.join(place).join("user-site.pth"), line)?;
        }
        Ok(())
    }
}

/// Where each version manager looks unless its variable says otherwise.
fn manager_folders() -> [(&'static str, PathBuf); 11] {
    let (home, data) = (host::home(), host::folder("XDG_DATA_HOME", ".local/share"));
    [
        ("MISE_DATA_DIR", data.join("mise")),
        ("MISE_CONFIG_DIR", host::folder("XDG_CONFIG_HOME", ".config").join("mise")),
        ("MISE_STATE_DIR", host::folder("XDG_STATE_HOME", ".local/state").join("mise")),
        ("UV_PYTHON_INSTALL_DIR", data.join("uv/python")),
        ("ASDF_DATA_DIR", home.join(".asdf")),
        ("VOLTA_HOME", home.join(".volta")),
        ("RUSTUP_HOME", home.join(".rustup")),
        ("PYENV_ROOT", home.join(".pyenv")),
        ("RBENV_ROOT", home.join(".rbenv")),
        ("NODENV_ROOT", home.join(".nodenv")),
        ("NVM_DIR", home.join(".nvm")),
    ]
}

fn user_sites() -> Vec<(PathBuf, PathBuf)> {
    let layouts = [
        (host::folder("PYTHONUSERBASE", ".local").join("lib"), ".local/lib", "site-packages"),
        (host::home().join("Library/Python"), "Library/Python", "lib/python/site-packages"),
    ];
    let mut sites = Vec::new();
    for (versions, place, packages) in layouts {
        for version in versions.read_dir().into_iter().flatten().flatten() {
            let folder = host::absolute(&version.path().join(packages));
            if folder.is_dir() {
                sites.push((folder, Path::new(place).join(version.file_name()).join(packages)));
            }
        }
    }
    sites
}
