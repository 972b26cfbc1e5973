//! Opens a file in the user's browser.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::base::{Error, Result, host};

/// A program that is still running after this long is taken to be the browser itself.
const TIME_TO_FAIL: Duration = Duration::from_secs(2);

/// Starts `$BROWSER` on `file`, or else the program with which the desktop opens files.
pub fn open(file: &Path) -> Result<()> {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let own = host::var("BROWSER").and_then(|command| shlex::split(&command)).filter(|words| !words.is_empty());
    let words = own.unwrap_or_else(|| vec![opener.to_owned()]);
    let failure = |why: String| {
        Error::environment(format!("cannot open a browser with {}: {why}", words[0]))
            .hint("open the page yourself, or name your browser in BROWSER")
    };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg(file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, started) = (command.spawn().map_err(|cause| failure(cause.to_string()))?, Instant::now());
    while started.elapsed() < TIME_TO_FAIL {
        match child.try_wait() {
            Ok(Some(status)) if !status.success() => return Err(failure(status.to_string())),
            Ok(None) => std::thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
    }
    Ok(())
}
