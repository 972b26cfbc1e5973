//! A document for a terminal. It is always styled, and the styles are stripped where they are not wanted.

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, TableStyle, Width};
use textwrap::core::display_width;

use super::document::{Answer, Block, Document, Entry, Fit, Item, Passage, ScoreRow, Table, Text, Tone};
use super::numbers;
use super::view::{decay, figures};
use crate::base::{host, text};
use crate::results::analysis::stats::Interval;

const WIDEST: usize = 110;
/// A column that wraps is not squeezed further than this.
const NARROWEST: u16 = 11;
const GAUGE_WIDTH: usize = 21;

/// The width to fill: `COLUMNS`, else the terminal's, else 100.
pub fn width() -> usize {
    let measured = || terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
    host::var("COLUMNS").and_then(|columns| columns.parse().ok()).or_else(measured).unwrap_or(100).clamp(40, WIDEST)
}

/// `text` in `tone`, with nothing left in it that could steer the terminal.
pub fn paint(tone: Tone, text: &str) -> String {
    let style = match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Dim => Style::new().dimmed(),
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Warn => AnsiColor::Yellow.on_default(),
    };
    match text {
        "" => String::new(),
        _ => format!("{style}{}{style:#}", text::printable(text).replace('\t', "    ")),
    }
}

pub fn unstyled(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// `text` with its styles only if `stream` is to have colour.
pub fn suited_to(stream: &impl RawStream, text: &str) -> String {
    if AutoStream::choice(stream) == ColorChoice::Never { unstyled(text) } else { text.to_owned() }
}

pub fn styled(text: &Text) -> String {
    text.0.iter().map(|(tone, text)| paint(*tone, text)).collect()
}

/// `text` after `lead`, with its further lines indented to match. A long word, such as a path, is
/// left whole so that it can be copied.
pub fn hanging(lead: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(display_width(lead));
    let options = textwrap::Options::new(width).initial_indent(lead).subsequent_indent(&indent);
    textwrap::fill(text, options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation))
}

pub fn render(document: &Document, width: usize) -> String {
    let mut page = String::new();
    if let Some(Answer { tone, text }) = &document.answer {
        let bold = Style::new().bold();
        for line in hanging("", &paint(Tone::Plain, text), width).lines() {
            page += &format!("{bold}{}{bold:#}\n", paint(*tone, line));
        }
        page += "\n";
    }
    if !document.title.is_empty() {
        let title = Tone::Strong.on(&document.title) + Tone::Dim.on(format!("  {}", document.subtitle).trim_end());
        page += &(hanging("", &styled(&title), width) + "\n\n");
    }
    for block in document.blocks.iter().chain(&document.closing()) {
        page += block_text(block, width).trim_end();
        page += if matches!(block, Block::Heading(_) | Block::Subheading(_)) { "\n" } else { "\n\n" };
    }
    page.trim_end().to_owned() + "\n"
}

fn block_text(block: &Block, width: usize) -> String {
    match block {
        Block::Heading(heading) => paint(Tone::Strong, heading),
        Block::Subheading(text) => styled(&(Tone::Dim.on("── ") + text.clone())),
        Block::List(items) => items.iter().map(|one| item(one, width)).collect(),
        Block::Paragraph(text) => hanging("", &styled(text), width),
        Block::Callout(tone, text) => {
            let lines = hanging("", &paint(Tone::Plain, text), width - 2);
            lines.lines().map(|line| format!("{} {}\n", paint(*tone, "▌"), paint(*tone, line))).collect()
        }
        Block::Facts(facts) => labelled(facts.iter().map(|(label, text)| (*label, styled(text))), width),
        Block::Scores(scores) => labelled(scores.iter().map(|one| (&*one.label, score(one))), width),
        Block::Table(rows) => table(rows, width),
        Block::Entries(entries) => entries.iter().map(|one| entry(one, width)).collect::<Vec<_>>().join("\n"),
        Block::Diff(diff) => diff.lines().map(|line| paint(figures::diff_tone(line), line) + "\n").collect(),
        Block::Curve(curve) => {
            let mut rows = Vec::new();
            for point in &curve.points {
                if !point.compactions.is_empty() {
                    rows.push((String::new(), paint(Tone::Dim, &format!("compacted {}", decay::compactions(point)))));
                }
                let blank = if point.gaps > 0 { "gap" } else { "–" };
                let rate = format!("{:>4}", point.pass_rate.map_or(blank.to_owned(), numbers::percent));
                let label = format!("{} turn {}", point.arm, point.turn);
                rows.push((label, format!("{rate}  {}", gauge(point.pass_rate.zip(point.interval)))));
            }
            labelled(rows.iter().map(|(label, row)| (label.as_str(), row.clone())), width)
        }
    }
}

fn labelled<'a>(rows: impl Iterator<Item = (&'a str, String)> + Clone, width: usize) -> String {
    let widest = label_width(rows.clone().map(|(label, _)| label), width);
    rows.map(|(label, text)| labelled_row("", &format!("{label:widest$}"), &text, width)).collect()
}

fn label_width<'a>(labels: impl Iterator<Item = &'a str>, width: usize) -> usize {
    labels.map(display_width).max().unwrap_or(0).min(width / 4)
}

fn labelled_row(indent: &str, label: &str, text: &str, width: usize) -> String {
    hanging(&format!("{indent}{}  ", paint(Tone::Dim, label)), text, width) + "\n"
}

fn entry(entry: &Entry, width: usize) -> String {
    let widest = label_width(entry.passages.iter().map(|passage| &*passage.label), width);
    let passage = |passage: &Passage| {
        let width = if passage.is_command { usize::MAX } else { width };
        labelled_row("  ", &format!("{:widest$}", passage.label), &paint(Tone::Plain, passage.text.trim()), width)
    };
    let title = hanging("", &styled(&entry.title), width - 2).replace('\n', "\n  ");
    format!("{title}\n{}", entry.passages.iter().map(passage).collect::<String>())
}

/// The command has a line of its own, so that it can be copied.
fn item(Item { text, command }: &Item, width: usize) -> String {
    let command = command.as_ref().map(|command| format!("    {}\n", paint(Tone::Strong, command)));
    format!("{}\n{}", hanging("• ", &styled(text), width), command.unwrap_or_default())
}

fn score(score: &ScoreRow) -> String {
    let Some(figure) = score.figure() else { return paint(Tone::Dim, &score.note) };
    let rate = paint(Tone::Strong, &format!("{figure:>4}"));
    let (counts, interval) = (numbers::counts(score.tally), numbers::interval(score.interval));
    let note = if score.note.is_empty() { String::new() } else { format!("\n{}", paint(Tone::Dim, &score.note)) };
    format!("{rate}  {}  {counts}, 95% interval {interval}{note}", gauge(score.tally.rate().zip(score.interval)))
}

/// A scale from 0 to 100%, with the interval drawn heavy and the rate as a dot.
fn gauge(rate: Option<(f64, Interval)>) -> String {
    let at = |rate: f64| (rate * (GAUGE_WIDTH - 1) as f64).round() as usize;
    let Some((rate, interval)) = rate else { return String::new() };
    let (low, dot, high) = (at(interval.low), at(rate), at(interval.high));
    let track = |length| Tone::Dim.on("·".repeat(length));
    let band = figures::tone(rate).on(format!("{}●{}", "━".repeat(dot - low), "━".repeat(high - dot)));
    styled(&(track(low) + band + track(GAUGE_WIDTH - 1 - high)))
}

fn table(table: &Table, width: usize) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(TableStyle::new().header_separator(LineStyle::none().fill('─')));
    grid.set_content_arrangement(ContentArrangement::Dynamic).set_width(width as u16);
    grid.set_header(table.columns.iter().map(|(name, _)| paint(Tone::Dim, name)));
    grid.add_rows(table.rows.iter().map(|row| row.iter().map(|cell| styled(&cell.text))));
    let last = table.columns.len().saturating_sub(1);
    for (index, (column, (_, fit))) in grid.column_iter_mut().zip(&table.columns).enumerate() {
        column.set_padding((0, if index == last { 0 } else { 2 }));
        let widest = table.rows.iter().map(|row| display_width(&row[index].text.plain())).max().unwrap_or(0);
        column.set_constraint(match fit {
            Fit::Wraps if widest > NARROWEST.into() => ColumnConstraint::LowerBoundary(Width::Fixed(NARROWEST + 2)),
            Fit::Wraps => ColumnConstraint::LowerBoundary(Width::Fixed(widest as u16 + 2)),
            Fit::Whole | Fit::Number => ColumnConstraint::ContentWidth,
        });
        if *fit == Fit::Number {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    grid.trim_fmt()
}
