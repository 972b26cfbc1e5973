//! What a file's name says about the credentials in it.

use std::path::Path;

use super::Context;
use crate::base::{host, text};

/// Whether a file is of a kind that holds credentials, so that only its hash may be saved.
pub fn is_private(path: &Path) -> bool {
    let name = host::file_name(path);
    let names = [".netrc", ".npmrc", ".pgpass", ".pypirc", ".git-credentials", "credentials"];
    let keys = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    let is_example = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    names.contains(&&*name)
        || keys.contains(&&*name)
        || (name.starts_with(".env") && !is_example)
        || [".env", ".pem", ".key", "credentials.json"].iter().any(|end| name.ends_with(end))
}

/// The extensions of files that hold settings.
const SETTINGS: &str = "cfg cnf conf config hcl ini json json5 jsonc plist properties toml txt xml yaml yml";
/// With one of these words in its name, a file of settings exists to hold credentials.
const OF_CREDENTIALS: &str = "apikey auth credentials creds key keys password passwords secret secrets token";

impl Context {
    /// The context of the text in the file at `path`, judged by the file's name.
    pub fn of_file(path: &Path) -> Self {
        let name = host::file_name(path);
        let words = text::words_of_name(&name);
        let has_any = |list: &str| words.iter().any(|word| text::is_among(list, word));
        let is_settings = path.extension().is_none_or(|end| text::is_among(SETTINGS, &end.to_string_lossy()));
        // A branch may be called `auth`, and the id of its commit is no secret.
        let is_ref = path.extension().is_none() && path.iter().any(|part| part == "refs");
        if is_private(path) || name.starts_with(".dev.vars") || name.contains(".tfvars") {
            Self::Credentials
        } else if !is_settings || is_ref || has_any("lock shrinkwrap") {
            Self::Prose
        } else if has_any(OF_CREDENTIALS) {
            Self::Credentials
        } else {
            Self::Settings
        }
    }
}
