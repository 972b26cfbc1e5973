//! The debug log that `CALIPER_LOG` turns on. It is meant for bug reports, so it holds no credentials.

use std::fmt::Display;
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use fancy_regex::Regex;

use super::error::{Error, Result};
use super::{host, pattern, redact, text};

struct Log {
    show: fn(&str),
    started: Instant,
}

static LOG: OnceLock<Log> = OnceLock::new();

/// Sends the log's lines to `show`, if it is asked for.
pub fn start(show: fn(&str)) -> Result<()> {
    match host::var("CALIPER_LOG").map(|level| level.to_lowercase()).as_deref() {
        None | Some("off" | "error" | "warn" | "info") => return Ok(()),
        Some("debug" | "trace") => _ = LOG.set(Log { show, started: Instant::now() }),
        Some(other) => return Err(Error::environment(format!("CALIPER_LOG is `{other}`")).hint("set it to `debug`")),
    }
    redact::ALL_SECRETS.scan_variables(host::all_vars());
    debug(format_args!("caliper {} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH));
    Ok(())
}

pub fn is_on() -> bool {
    LOG.get().is_some()
}

pub fn debug(entry: impl Display) {
    if let Some(Log { show, started }) = LOG.get() {
        let entry = redact::ALL_SECRETS.cleaned(format!("{:9.3}s DEBUG {entry}", started.elapsed().as_secs_f64()));
        show(&text::printable(without_likely_secrets(&entry).trim_end()));
    }
}

/// A program may print a key before caliper has learnt it. So this also hides the login in any
/// URL, and any long run of letters and digits.
fn without_likely_secrets(entry: &str) -> String {
    static LIKELY: LazyLock<Regex> =
        LazyLock::new(|| pattern::regex(r"(?<=://)[^/@\s]+(?=@)|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[\w-]{28,}"));
    let hidden = LIKELY.try_replacen(entry, 0, "[redacted]");
    hidden.map_or_else(|_| "[an entry that could not be redacted]".to_owned(), Into::into)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_looks_like_a_credential_is_hidden_and_a_model_is_not() {
        assert_eq!(
            super::without_likely_secrets(
                "https://t0ken@a.example sk-ant-0123456789abcdefghijklmnop claude-sonnet-4-5-20250929"
            ),
            "https://[redacted]@a.example [redacted] claude-sonnet-4-5-20250929"
        );
    }
}
