//! What a file's name says about the credentials in it.

use std::path::Path;

/// Whether a file is of a kind that holds credentials, so that only its hash may be saved.
pub fn is_private(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let names = [".netrc", ".npmrc", ".pgpass", ".pypirc", ".git-credentials", "credentials"];
    let keys = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    let is_example = [".example", ".sample", ".template"].iter().any(|end| name.ends_with(end));
    names.contains(&&*name)
        || keys.contains(&&*name)
        || (name.starts_with(".env") && !is_example)
        || [".env", ".pem", ".key", "credentials.json"].iter().any(|end| name.ends_with(end))
}
