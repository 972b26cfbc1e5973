//! What the name of a variable or a setting says about its value.

use super::Context;
use crate::base::text;

/// Whether a name could be that of a credential. This is loose, and is only for the few variables and settings
/// that make up a login. Fingerprints depend on its answers.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name.rsplit(['_', '-']).next().unwrap_or_default();
    let about_one = matches!(last, "file" | "path" | "url" | "uri" | "type" | "helper" | "tokens");
    let words = ["key", "token", "secret", "password", "authorization", "headers"];
    (words.iter().any(|word| name.contains(word)) && !about_one && !name.ends_with("helper"))
        || name == "access"
        || matches!(last, "pass" | "passwd" | "pat")
}

/// Words that mark a credential when they come before `key` or `token`.
const QUALIFIERS: &str = "access account admin api app auth bearer bot client deploy encryption github gitlab \
    license master npm oauth personal private refresh secret service session signing slack subscription";
/// Words that rule out a credential when they come before `key` or `token`.
const OTHER_QUALIFIERS: &str = "cache continuation dedupe foreign gpg idempotency issue next object page partition \
    primary project pub public publishable range routing row s3 shard sort storage unique";
/// A name that ends in one of these describes a credential, or holds a value that only looks like one.
const DESCRIPTIONS: &str = "arn checksum commit digest dir endpoint file fingerprint hash host id ids integrity model \
    name path rev revision sha sha1 sha256 sha512 type uri url uuid version";

/// What a name says that its value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A credential that a person may have chosen, so that even a plain word is one.
    Password,
    /// A credential that a provider issues, such as `api_key`.
    Key,
    /// Either a credential or something ordinary, such as a bare `token`.
    Doubtful,
    /// Most likely something ordinary, such as `customer_key`.
    Unlikely,
    /// The name says nothing of credentials.
    Unrelated,
    /// The value is not a credential even if it looks random, as with `commit` or `public_key`.
    Public,
}

impl Meaning {
    pub fn of(name: &str, context: Context) -> Self {
        let words = text::words_of_name(name);
        let mut from_end = words.iter().rev().map(String::as_str);
        let (last, before) = (from_end.next().unwrap_or_default(), from_end.next().unwrap_or_default());
        let ends_in = |endings: &str| endings.split(' ').any(|ending| last.ends_with(ending));
        let is_variable = context >= Context::Variables;
        let is_key = matches!(last, "key" | "token");
        let has_secret_word =
            words.iter().any(|word| text::is_among("apikey auth key password pat secret token", word));
        if text::is_among(DESCRIPTIONS, last) || (is_key && text::is_among(OTHER_QUALIFIERS, before)) {
            Self::Public
        } else if ends_in("password passwd passphrase") || (text::is_among("pass pwd", last) && is_variable) {
            Self::Password
        } else if ends_in("secret apikey accesskey secretkey privatekey authtoken accesstoken authorization")
            || (is_key && text::is_among(QUALIFIERS, before))
            || (last == "token" && is_variable)
        {
            Self::Key
        } else if text::is_among("token pass pwd", last) || (is_variable && (has_secret_word || ends_in("token"))) {
            Self::Doubtful
        } else if (last == "key" && !before.is_empty())
            || text::is_among("auth cookie credential credentials pat", last)
        {
            Self::Unlikely
        } else {
            Self::Unrelated
        }
    }
}
