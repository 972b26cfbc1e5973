//! Live progress on stderr: a bar on a terminal, and a line for each result in a log.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::document::Tone;
use super::view::figures;
use super::{diagnostics, numbers, terminal};
use crate::base::diagnostic::Severity;
use crate::base::events::{Event, Events};
use crate::base::log;
use crate::base::spend::Spend;
use crate::base::text::{self, Escape};

/// Writes a line to stderr. If the terminal has gone, the run must still be saved.
pub fn tell(line: &str) {
    let line = terminal::suited_to(&io::stderr(), line);
    let _ = writeln!(io::stderr().lock(), "{}", text::without_log_commands(&line, Escape::Backslash));
}

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    /// The label of each piece of work that is under way, and how far it has got.
    running: Vec<(String, String)>,
    /// The warnings and the notes that have been shown.
    shown: HashSet<String>,
    /// What the work has cost so far, and the projected total.
    spent: String,
}

/// The bar goes when this is dropped.
#[derive(Default)]
pub struct Progress(Arc<Mutex<State>>);

impl Progress {
    pub fn events(&self) -> Events {
        let state = Arc::clone(&self.0);
        Events::new(move |event| state.lock().unwrap_or_else(PoisonError::into_inner).show(event))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = self.0.lock().unwrap_or_else(PoisonError::into_inner).bar.take() {
            bar.finish_and_clear();
        }
    }
}

/// `$0.40 of about $2.10`, or the same in tokens where there is no cost.
fn spent(spend: Spend, projection: f64) -> Option<String> {
    if let Some(cost) = spend.cost_usd {
        return Some([cost, cost * projection].map(numbers::dollars).join(" of about "));
    }
    let tokens = spend.tokens()?;
    Some([tokens, (tokens as f64 * projection) as u64].map(numbers::tokens).join(" of about ") + " tokens")
}

impl State {
    fn show(&mut self, event: Event) {
        match event {
            Event::Planned { total, what } => {
                let style = ProgressStyle::with_template("{bar:16} {pos}/{len} {prefix} {elapsed:.dim}  {wide_msg}");
                let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━━·");
                let bar = ProgressBar::new(total).with_style(style).with_prefix(what);
                // The debug log would write through it.
                if log::is_on() {
                    bar.set_draw_target(ProgressDrawTarget::hidden());
                }
                if !bar.is_hidden() {
                    bar.enable_steady_tick(Duration::from_secs(1));
                }
                self.spent.clear();
                self.bar.replace(bar).inspect(ProgressBar::finish_and_clear);
            }
            Event::Spent { spend, projection, is_scripted } => {
                let label = if is_scripted { "scripted" } else { "spent" };
                self.spent = spent(spend, projection).map(|amounts| format!("{label} {amounts}")).unwrap_or_default();
            }
            Event::Advanced { position } => self.bar.iter().for_each(|bar| bar.set_position(position)),
            Event::Started { label } => self.running.push((label, String::new())),
            Event::ReachedTurn { label, turn } => {
                self.running.iter_mut().filter(|it| it.0 == label).for_each(|it| it.1 = format!(" (turn {turn})"));
            }
            Event::Finished { label, outcome, detail } => {
                if let Some(index) = self.running.iter().position(|(running, _)| *running == label) {
                    self.running.remove(index);
                }
                let Some(bar) = &self.bar else { return };
                bar.inc(1);
                // The report is about to show the rest, so a terminal keeps only the surprises.
                if let Some(outcome) = outcome.filter(|outcome| bar.is_hidden() || outcome.is_unfinished()) {
                    let done = Tone::Dim.on(format!("[{}/{}] ", bar.position(), bar.length().unwrap_or(0)));
                    let spent = if bar.is_hidden() { self.spent.as_str() } else { "" };
                    let result = Tone::Dim.on(format!("  {} {detail}  {spent}", figures::outcome(outcome)).trim_end());
                    self.print(&terminal::styled(&(done + figures::mark(outcome) + format!(" {label}") + result)));
                }
            }
            Event::Warning(message) if self.shown.insert(message.clone()) => {
                self.print(&diagnostics::notice(Severity::Warning, &message, None));
            }
            Event::Note(message) if self.shown.insert(message.clone()) => {
                self.print(&terminal::paint(Tone::Dim, &message));
            }
            Event::Warning(_) | Event::Note(_) => {}
        }
        if let Some(bar) = self.bar.as_ref().filter(|bar| !bar.is_hidden()) {
            let running: Vec<_> = self.running.iter().map(|(label, reached)| format!("{label}{reached}")).collect();
            let running = running.join(", ");
            let running = terminal::paint(Tone::Dim, &text::printable(&text::excerpt(&running, 200)));
            bar.set_message(format!("{}  {running}", self.spent).trim_start().to_owned());
        }
    }

    fn print(&self, line: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| tell(line)),
            None => tell(line),
        }
    }
}
