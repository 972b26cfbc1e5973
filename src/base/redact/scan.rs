//! Finds the credentials in text of any syntax.
//!
//! The judge reads redacted text, so an ordinary word that is taken for a secret can change a verdict. The less
//! likely a text is to hold credentials, the more a value must look like one.

use std::sync::LazyLock;

use fancy_regex::Regex;
use percent_encoding::percent_decode_str;

use super::names::Meaning;
use super::values::{has_code, is_count, is_hash, is_label, is_placeholder, is_random, is_stand_in};
use super::{Context, SHORTEST_SECRET};
use crate::base::pattern::regex;
use crate::base::text::is_among;

/// No value is looked for beyond this many bytes, since minified code has very long lines.
const LONGEST_VALUE: usize = 8192;

/// A name that may be a credential's, and all that stands between it and its value.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z0-9_.-]*(?i:auth|cookie|credential|key|pass|[_-]pat|pwd|secret|token)[A-Za-z0-9_.-]*";
    regex(&format!(r#"{name}(?:(?:\\?["'])?\]?[ \t]*(?:=>|:=|[:=>])[ \t]*(?:[|>]-?\r?\n[ \t]*)?|[ \t]+)"#))
});
/// The login in a URL, with the `://` before it and the `@` after it.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r#"://[^/\s"'<>\\]+@"#));
/// Keys that their issuers mark with a prefix, and the secret part of a webhook's address.
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let prefixes = r"gh[pousr]_|github_pat_|glpat-|xox[abpsr]-|xapp-|sk-|[sr]k_live_|npm_|pypi-|hf_|AIza|ya29\.";
    let others = r"A[KS]IA[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]+\.eyJ[A-Za-z0-9_.-]+|hooks\.slack\.com/services/[A-Za-z0-9/]+";
    regex(&format!("(?:{prefixes})[A-Za-z0-9_-]+|{others}"))
});
/// The short flags with which common programs take a password, and the password.
static PASSWORD_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    let flags = [
        r"(?:mysql|mariadb)[^\n]*? -p",
        r"(?:sshpass|login|mongo)[^\n]*? -p ?",
        r"redis-cli[^\n]*? -a ",
        r"(?:zip|sqlcmd)[^\n]*? -P ",
        r#"(?:curl|wget)[^\n]*? (?:-u|--user)[ =]?["']?[^\s:]*:"#,
    ];
    regex(&format!(r#"(?:{})('[^'\n]*'|"[^"\n]*"|\S+)"#, flags.join("|")))
});
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"PRIVATE KEY-----[A-Za-z0-9+/=\\\s]+-----END"));

/// The credentials in `text`.
pub fn in_text(text: &str, context: Context) -> Vec<String> {
    let mut found = Vec::new();
    add_named(text, context, &mut found);
    add_recognisable(text, &mut found);
    if context == Context::Credentials {
        add_random(text, &mut found);
    }
    without_ordinary_words(found, text)
}

/// The credentials in a part of the user's own conversation. No verdict rests on such a text yet, so whatever looks
/// random is taken for one.
pub fn in_log(text: &str, context: Context) -> Vec<String> {
    let mut found = in_text(text, context);
    // A person or a command line has words where a file has a sign, and a command may set a variable mid-line.
    let spelled_out =
        text.replace(" is ", "=").replace("password ", "password=").replace("&& ", "\n").replace("; ", "\n");
    found.extend(in_text(&spelled_out, Context::Prose));
    let flagged = PASSWORD_FLAG.captures_iter(text).flatten().filter_map(|groups| Some(groups.get(1)?.as_str()));
    let flagged = flagged.map(|value| quoted(value).unwrap_or(value).trim_matches(['"', '\'']));
    found.extend(flagged.filter(|value| !is_stand_in(value)).map(str::to_owned));
    add_random(text, &mut found);
    found.iter().map(|secret| secret.trim_end_matches(['.', '?']).to_owned()).collect()
}

/// The credentials among `variables`, whose values may be URLs or hold further settings.
pub fn in_variables(variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Vec<String> {
    let (mut found, mut all) = (Vec::new(), String::new());
    for (name, value) in variables {
        let (name, value) = (name.as_ref(), value.as_ref());
        found.extend(named_value(name, value, Context::Variables).map(str::to_owned));
        value.split(',').for_each(|part| add_named(part, Context::Settings, &mut found));
        add_recognisable(value, &mut found);
        all += &format!("{name}={value}\n");
    }
    without_ordinary_words(found, &all)
}

/// A password that is a plain word, and that `text` also uses for something else, is a project's or a user's name.
fn without_ordinary_words(mut found: Vec<String>, text: &str) -> Vec<String> {
    found.retain(|value| value.len() >= SHORTEST_SECRET);
    found.sort();
    let is_ordinary = |same: &[String]| {
        same[0].bytes().all(|c| c.is_ascii_lowercase()) && text.matches(&same[0]).count() > same.len()
    };
    found.chunk_by(PartialEq::eq).filter(|same| !is_ordinary(same)).map(|same| same[0].clone()).collect()
}

/// The credential in `value`, if `name` and its shape say that it is one.
fn named_value<'a>(name: &str, value: &'a str, context: Context) -> Option<&'a str> {
    let value = without_scheme(value.trim());
    if value.len() < SHORTEST_SECRET {
        return None;
    }
    let is_variable = context >= Context::Variables;
    let is_secret = match Meaning::of(name, context) {
        Meaning::Public | Meaning::Unrelated => false,
        Meaning::Unlikely => {
            is_random(value) && (is_variable || name.to_lowercase().ends_with("key") || !is_hash(value))
        }
        Meaning::Doubtful => has_code(value) && !value.contains(' '),
        _ if context == Context::Prose => has_code(value) && !value.contains(' '),
        Meaning::Key => !is_placeholder(value) && !is_count(value) && (is_variable || !is_label(value)),
        Meaning::Password => is_variable || !is_label(value),
    };
    (is_secret && !is_stand_in(value)).then_some(value)
}

/// `value` without a scheme such as `Bearer`, since a header's value is often echoed without it.
fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, rest)) if is_among("basic bearer token", &scheme.to_lowercase()) => rest.trim_start(),
        _ => value,
    }
}

/// Adds the values that stand after a credential's name.
fn add_named(text: &str, context: Context, found: &mut Vec<String>) {
    for mention in NAME.find_iter(text).flatten() {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let separator = mention.as_str().trim_start_matches(is_in_name);
        let name = &text[mention.start()..mention.end() - separator.len()];
        // Only a flag, and a password in `.netrc`, have nothing but a space before their values.
        let has_sign = !separator.trim().is_empty();
        if !has_sign && !name.starts_with("--") && (name != "password" || context != Context::Credentials) {
            continue;
        }
        let indent = text[..mention.start()].trim_end_matches([' ', '\t']);
        let indent = indent.strip_suffix("export").unwrap_or(indent).trim_end_matches([' ', '\t']);
        let starts_line = has_sign && (indent.is_empty() || indent.ends_with('\n'));
        let rest = &text[mention.end()..text.floor_char_boundary(mention.end() + LONGEST_VALUE)];
        let rest = rest.lines().next().unwrap_or_default();

        let value = match quoted(rest) {
            Some(value) => value,
            None if context > Context::Prose && starts_line && !separator.contains('>') => whole_line(rest),
            None => first_word(rest),
        };
        let is_literal = quoted(rest).is_some() || separator == "=";
        let is_expression = !is_literal && context == Context::Prose && value.contains(['.', '(', '[']);
        let is_in_sentence = separator.starts_with(':') && indent.ends_with(|c: char| c.is_alphanumeric() || c == ':');
        let context = match context {
            Context::Settings if is_in_sentence && !is_literal => Context::Prose,
            _ if name.contains(char::is_lowercase) => context,
            // Code sets its constants, and a script its variables, in the way that a file of settings does.
            Context::Prose if starts_line && is_literal => Context::Settings,
            Context::Settings => Context::Variables,
            _ => context,
        };
        if let Some(secret) = named_value(name, value, context).filter(|_| !is_expression) {
            found.push(secret.to_owned());
            // A program that parses the file prints the value without its escapes.
            found.extend(serde_json::from_str(&format!("\"{secret}\"")).ok().filter(|plain| plain != secret));
        }
    }
}

/// What is between the quotes that `line` starts with. They are escaped if they are inside a string of JSON.
fn quoted(line: &str) -> Option<&str> {
    let quote = ["\\\"", "\"", "'", "`"].into_iter().find(|quote| line.starts_with(quote))?;
    let inside = &line[quote.len()..];
    let (end, _) = inside.match_indices(quote).find(|(at, _)| !inside[..*at].ends_with('\\'))?;
    Some(&inside[..end])
}

fn whole_line(line: &str) -> &str {
    line.split(" #").next().unwrap_or_default().trim().trim_end_matches([',', ';'])
}

fn first_word(line: &str) -> &str {
    without_scheme(line).split(|c: char| c.is_whitespace() || "\"'`,;&)<\\".contains(c)).next().unwrap_or_default()
}

/// Adds what is a credential under any name: the login in a URL, a key with a known prefix, and a private key.
fn add_recognisable(text: &str, found: &mut Vec<String>) {
    for login in LOGIN.find_iter(text).flatten() {
        let login = &login.as_str()["://".len()..login.as_str().len() - "@".len()];
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // A token may stand in the place of the user, with a dummy password or with none.
        let password = Some(password).filter(|password| *password != "x-oauth-basic" && !is_stand_in(password));
        let token = Some(user).filter(|user| is_random(user) || (has_code(user) && password.is_none()));
        for secret in token.into_iter().chain(password) {
            let decoded = percent_decode_str(secret).decode_utf8_lossy();
            found.extend((decoded != secret).then(|| decoded.into_owned()));
            found.push(secret.to_owned());
        }
    }
    for key in MARKED.find_iter(text).flatten() {
        let is_inside_word = text[..key.start()].ends_with(|c: char| c.is_alphanumeric() || "+-_".contains(c));
        if !is_inside_word && is_random(key.as_str()) && !key.as_str().contains("EXAMPLE") {
            found.push(key.as_str().to_owned());
        }
    }
    for key in PRIVATE_KEY.find_iter(text).flatten() {
        let body = key.as_str().trim_start_matches("PRIVATE KEY-----").trim_end_matches("-----END");
        let lines = body.split_whitespace().flat_map(|line| line.split("\\n"));
        found.extend(lines.filter(|line| line.len() >= 16).map(str::to_owned));
    }
}

/// Adds each random word, unless a name before it says that it is public. This is for a file of credentials.
fn add_random(text: &str, found: &mut Vec<String>) {
    let mut is_public_block = false;
    for line in text.lines() {
        if line.starts_with("-----") {
            is_public_block = line.starts_with("-----BEGIN") && !line.contains("PRIVATE");
        }
        let mut name = "";
        for word in line.split(|c: char| c.is_whitespace() || "\"',=:{}[]".contains(c)).filter(|word| !word.is_empty())
        {
            let is_public = || is_public_block || Meaning::of(name, Context::Credentials) == Meaning::Public;
            if is_random(word) && !word.starts_with("//") && !is_stand_in(word) && !is_public() {
                found.push(word.to_owned());
            }
            name = word;
        }
    }
}
