//! The debug log that `CALIPER_LOG` turns on. It is meant for bug reports, so it holds no credentials.

use std::io::{self, Write};
use std::sync::LazyLock;

use fancy_regex::Regex;
use tracing::level_filters::LevelFilter;

use super::error::{Error, Result};
use super::{host, redact, text};

/// Sends the log's lines to `show`, if it is asked for.
pub fn start(show: fn(&str)) -> Result<()> {
    let Some(level) = host::var("CALIPER_LOG") else { return Ok(()) };
    let level: LevelFilter =
        level.parse().map_err(|_| Error::environment(format!("CALIPER_LOG is `{level}`")).hint("set it to `debug`"))?;
    redact::ALL_SECRETS.scan_variables(host::all_vars());
    let lines = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(move || Entry(show));
    lines.with_timer(tracing_subscriber::fmt::time::uptime()).init();
    tracing::debug!("caliper {} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    Ok(())
}

/// Takes each entry whole, in one write.
struct Entry(fn(&str));

impl Write for Entry {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let entry = redact::ALL_SECRETS.cleaned(String::from_utf8_lossy(bytes));
        (self.0)(&text::printable(without_likely_secrets(&entry).trim_end()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A program may print a key before caliper has learnt it. So this also hides the login in any
/// URL, and any long run of letters and digits.
fn without_likely_secrets(entry: &str) -> String {
    static LIKELY: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?<=://)[^/@\s]+(?=@)|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])[\w-]{28,}").ok());
    let hidden = LIKELY.as_ref().and_then(|likely| likely.try_replacen(entry, 0, "[redacted]").ok());
    hidden.map_or_else(|| "[an entry that could not be redacted]".to_owned(), Into::into)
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
