//! A report as one HTML file that fetches nothing: the document as an overview, and a section for each task.
//!
//! Its one script only shows a task at a time and filters the attempts. Without it, the page shows everything in order.

mod cards;
mod prose;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use askama::Template;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use fancy_regex::Regex;
use sha2::{Digest, Sha256};

use super::chart::Curve;
use super::document::{Block, Document, Fit, Speaker, Tone};
use super::numbers;
use super::view::figures;
use super::view::gallery::{Gallery, TaskArms};
use crate::base::limits::{MIB, PAGE_BYTES};
use crate::base::text::{self, Escape};
use crate::base::{Blamed, Error, Result, pattern};
use crate::results::analysis::stats::{Interval, Tally};
use cards::Cards;

const STYLE: &str = concat!(include_str!("page.css"), include_str!("tasks.css"));
const SCRIPT: &str = include_str!("page.js");
/// The bytes that the prompts of all the tasks share.
const PROMPTS_BYTES: usize = MIB as usize;
/// The room that is kept for the words which say what was cut.
const NOTICE_BYTES: usize = 1000;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct Page<'a> {
    document: &'a Document,
    gallery: &'a Gallery<'a>,
    cards: &'a Cards,
    room_of_a_prompt: usize,
}

pub fn render(document: &Document, gallery: &Gallery) -> Result<String> {
    render_within(PAGE_BYTES, document, gallery)
}

fn render_within(limit: usize, document: &Document, gallery: &Gallery) -> Result<String> {
    let prompts = gallery.tasks().map(|it| it.task.prompt.as_ref().map_or(0, String::len));
    let room_of_a_prompt = text::fair_share(prompts, PROMPTS_BYTES);
    let with = |cards: &Cards| {
        let page = Page { document, gallery, cards, room_of_a_prompt }.render().cannot("write the HTML report")?;
        Ok(text::without_log_commands(&text::printable(&page), Escape::Reference) + "\n")
    };
    let too_large = || {
        Error::input(format!("even without its attempts, the page would be over {} MiB", PAGE_BYTES / MIB as usize))
            .hint("choose some of the tasks with `caliper report RUN --task PATTERN`")
    };
    let frame: Result<String> = with(&Cards::default());
    with(&Cards::of(gallery, limit.checked_sub(frame?.len() + NOTICE_BYTES).ok_or_else(too_large)?)?)
}

impl Page<'_> {
    /// The cards of `task` in rows. Several arms have a row for each round, and a lone arm has all in one.
    fn rounds(&self, task: &TaskArms) -> Vec<Vec<&str>> {
        let mut rounds = BTreeMap::<_, Vec<_>>::new();
        for attempt in task.columns.iter().flat_map(|column| &column.task.attempts) {
            let round = if task.columns.len() > 1 { attempt.number } else { 0 };
            self.cards.get(attempt).into_iter().for_each(|card| rounds.entry(round).or_default().push(card));
        }
        rounds.into_values().collect()
    }

    fn left_out(&self, task: &TaskArms) -> usize {
        task.columns.iter().flat_map(|column| &column.task.attempts).filter(|it| self.cards.get(it).is_none()).count()
    }

    fn prompt(&self, task: &TaskArms) -> String {
        text::abridge(task.task.prompt.as_deref().unwrap_or_default().trim(), self.room_of_a_prompt).into_owned()
    }
}

/// Allows the page's own style and script, and the pictures inside it. Nothing else can run, load or be sent.
fn policy() -> String {
    let [style, script] = [STYLE, SCRIPT].map(|code| BASE64_STANDARD.encode(Sha256::digest(&*text::printable(code))));
    format!(
        "default-src 'none'; img-src data:; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; \
         form-action 'none'"
    )
}

/// `text` in stretches, each with whether it is code: a flag, or something in backticks.
fn code_spans(text: &str) -> Vec<(bool, &str)> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| pattern::regex(r"`[^`]+`|\B--[a-z][a-z-]*"));
    let (mut spans, mut end) = (Vec::new(), 0);
    for code in CODE.find_iter(text).flatten() {
        spans.extend([(false, &text[end..code.start()]), (true, code.as_str().trim_matches('`'))]);
        end = code.end();
    }
    spans.push((false, &text[end..]));
    spans
}

fn class(tone: &Tone) -> String {
    format!("{tone:?}").to_lowercase()
}

/// Where a gauge's band starts, how wide it is and where its dot is, in percent.
fn gauge(tally: &Tally, interval: Option<Interval>) -> Option<[String; 3]> {
    let (rate, Interval { low, high }) = tally.rate().zip(interval)?;
    Some([low, high - low, rate].map(|share| format!("{:.1}%", share * 100.0)))
}

fn rate_class(tally: &Tally) -> String {
    class(&tally.rate().map_or(Tone::Dim, figures::tone))
}

fn svg(curve: &Curve) -> askama::Result<String> {
    curve.svg().map_err(askama::Error::custom)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::report::{Depth, view};
    use crate::results::record::{ChangedFile, Detail};
    use crate::results::store::files::hash_of;
    use crate::testing::run_of;

    /// The page of `attempts` that each have `answer` and a file of 20 kB, if it may take 200 kB.
    fn page(attempts: usize, answer: &str) -> String {
        let (mut run, file) = (run_of(&[&"✓".repeat(attempts)]), vec![0; 20_000]);
        let made = ChangedFile { hash: Some(hash_of(&file)), bytes: Some(20_000), ..ChangedFile::default() };
        run.files.carried = Arc::new([(hash_of(&file), file.into())].into());
        let detail = Detail { output: answer.to_owned(), changed_files: vec![made], ..Detail::default() };
        run.tasks[0].attempts.iter_mut().for_each(|attempt| attempt.body = detail.clone().into());
        let page = render_within(200_000, &view::report(&run, &Depth::Page.into()), &Gallery::of_run(&run)).unwrap();
        assert!(page.len() < 200_000, "{}", page.len());
        page
    }

    #[test]
    fn a_page_stays_under_its_limit_and_says_what_it_cut() {
        assert!(!page(3, "Short.").contains("To stay under"));
        let escaped = page(10, &"<".repeat(20_000));
        assert!(escaped.contains("this page shortens 10 attempts and leaves out 10 files"));
        assert_eq!(escaped.matches("<article").count(), 10);
        let many = page(200, &"word ".repeat(400));
        let left_out = 200 - many.matches("<article").count();
        assert!(many.contains(&format!("leaves out {left_out} attempts")) && (1..190).contains(&left_out));
    }
}
