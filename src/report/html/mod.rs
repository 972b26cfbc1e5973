//! A document as one HTML file, with no script and nothing to fetch.

use std::cell::Cell;

use askama::Template;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::chart::Curve;
use super::document::{Attachment, Block, Document, Entry, Fit, Speaker, Tone};
use super::view::figures;
use crate::base::limits::{MIB, PAGE_FILES_BYTES};
use crate::base::{Blamed, Result, host, text};
use crate::engine::grade::contents::Picture;
use crate::report::numbers;
use crate::results::analysis::stats::{Interval, Tally};

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page<'a> {
    document: &'a Document,
    /// How many more bytes of files the page can take.
    room: Cell<u64>,
}

/// A file as it stands in the page.
enum Embedded {
    Image(String),
    Download(String),
    LeftOut(String),
}

impl Page<'_> {
    /// Only a picture is shown. Anything else is given a type that no browser would open, so that an
    /// agent's HTML or SVG cannot run.
    fn embed(&self, Attachment { hash, source, .. }: &Attachment) -> Embedded {
        let bytes = source.read(hash).unwrap_or_default();
        let Some(room) = self.room.get().checked_sub(bytes.len() as u64) else {
            let place = source.path(hash).map(|path| format!(" It is kept as {}.", host::shown(&path)));
            let limit = PAGE_FILES_BYTES / MIB;
            return Embedded::LeftOut(format!(
                "A page holds no more than {limit} MiB of files.{}",
                place.unwrap_or_default()
            ));
        };
        self.room.set(room);
        let encoded = BASE64_STANDARD.encode(&bytes);
        match Picture::of(&bytes) {
            Some(Picture { format, .. }) => Embedded::Image(format!("data:image/{format};base64,{encoded}")),
            None => Embedded::Download(format!("data:application/octet-stream;base64,{encoded}")),
        }
    }
}

pub fn render(document: &Document) -> Result<String> {
    let page = Page { document, room: PAGE_FILES_BYTES.into() }.render().cannot("write the HTML report")?;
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
