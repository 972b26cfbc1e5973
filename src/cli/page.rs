//! `--open`, which `report` and `compare` share.

use std::path::PathBuf;

use super::output::{self, Format, Style};
use crate::base::{Error, Result, host};
use crate::sys::browser;

#[derive(clap::Args)]
pub struct Open {
    /// Write the report as a page, and open it in your browser
    #[arg(long, help_heading = "Output")]
    open: bool,
}

impl Open {
    /// Under `--open`, chooses the format and, unless there is an `output`, the file.
    pub fn prepare(
        &self,
        style: &mut Style,
        output: &mut Option<PathBuf>,
        file: impl FnOnce() -> PathBuf,
    ) -> Result<()> {
        if !self.open {
            return Ok(());
        } else if !matches!(style.format, Format::Table | Format::Html) {
            return Err(Error::environment("--open shows the HTML page, and so takes no other --format"));
        }
        style.format = Format::Html;
        output.get_or_insert_with(file);
        Ok(())
    }

    /// Under `--open`, shows the page that has been written to `output`.
    pub fn finish(&self, output: &Option<PathBuf>) -> Result<()> {
        let Some(page) = output.as_ref().filter(|_| self.open) else { return Ok(()) };
        output::note(&format!("The page is saved as {}", host::shown(page)));
        browser::open(&host::absolute(page))
    }
}
