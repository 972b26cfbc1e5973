//! A document as one HTML file, with no script and nothing to fetch.

use askama::Template;

use super::chart::Curve;
use super::document::{Block, Document, Entry, Fit, Tone};
use super::view::figures;
use crate::analysis::stats::{Interval, Tally};
use crate::error::{Blamed, Result};
use crate::text;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page<'a> {
    document: &'a Document,
}

pub fn render(document: &Document) -> Result<String> {
    let page = Page { document }.render().cannot("write the HTML report")?;
    Ok(text::printable(&page).into_owned() + "\n")
}

fn class(tone: &Tone) -> String {
    format!("{tone:?}").to_lowercase()
}

/// The CSS variables that place a gauge's band and dot.
fn gauge(tally: &Tally, interval: Option<Interval>) -> Option<String> {
    let (rate, interval) = tally.rate().zip(interval)?;
    let [low, rate, high] = [interval.low, rate, interval.high].map(|share| share * 100.0);
    Some(format!("--low:{low:.1}%;--rate:{rate:.1}%;--high:{high:.1}%"))
}

fn has_passes(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| !entry.is_failure)
}

fn rate_class(tally: &Tally) -> String {
    class(&tally.rate().map_or(Tone::Dim, figures::tone))
}

fn svg(curve: &Curve) -> askama::Result<String> {
    curve.svg().map_err(askama::Error::custom)
}
