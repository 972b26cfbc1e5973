//! A document as GitHub-flavoured Markdown, fit for a pull request comment.

use std::slice;

use super::document::{Block, Document, Entry, Fit, Item, Table, Text, Tone};
use super::numbers;
use crate::base::text;
use crate::sys::generated::MARK;

/// GitHub refuses a comment of more than 65,536 characters.
const LONGEST: usize = 60_000;

/// `charts` are the files that hold the document's charts, if those were saved beside it.
pub fn render(document: &Document, charts: &[String]) -> String {
    let mut page = format!("{MARK}\n");
    if !document.title.is_empty() {
        page += &format!("## {}\n\n", escape(&document.title));
    }
    if let Some(answer) = &document.answer {
        page += &format!("**{}**\n\n", escape(&answer.text));
    }
    if !document.subtitle.is_empty() {
        page += &format!("{}\n\n", escape(&document.subtitle));
    }
    let mut unshown = charts.iter();
    let closing: String = document.closing().iter().flat_map(|block| pieces(block, &mut [].iter())).collect();
    let mut pieces = document.blocks.iter().flat_map(|block| pieces(block, &mut unshown));
    // A report that is saved with its chart is a file, not a comment.
    let cut = pieces.find(|piece| {
        let fits = !charts.is_empty() || page.len() + piece.len() + closing.len() <= LONGEST;
        if fits {
            page += piece;
        }
        !fits
    });
    if cut.is_some() {
        page += "\n*The rest is left out to fit a comment; `--format html` has it all.*\n\n";
    }
    (page + &closing).trim_end().to_owned() + "\n"
}

/// The block in parts, after any of which the page may end.
fn pieces(block: &Block, charts: &mut slice::Iter<String>) -> Vec<String> {
    let mut pieces = match block {
        Block::Heading(heading) => vec![format!("### {}\n", escape(heading))],
        Block::Subheading(text) => vec![format!("#### {}\n", escape(&text.plain()))],
        Block::List(items) => items.iter().map(item).collect(),
        Block::Paragraph(text) => vec![inline(text) + "\n"],
        Block::Callout(_, text) => vec![format!("> **{}**\n", escape(text))],
        Block::Facts(facts) => facts.iter().map(|(label, text)| format!("- **{label}:** {}\n", inline(text))).collect(),
        Block::Scores(scores) => {
            let rows = scores.iter().map(|score| {
                let rate = Tone::Strong.on(score.figure().unwrap_or_default());
                let (counts, interval) = (numbers::counts(score.tally), numbers::interval(score.interval));
                vec![(&*score.label).into(), rate.into(), counts.into(), interval.into(), (&*score.note).into()]
            });
            let numbers = ["Rate", "Passed", "95% interval"].map(|name| (name, Fit::Number));
            let columns = [&[("Scoreboard", Fit::Whole)], &numbers[..], &[("", Fit::Wraps)]].concat();
            table(&Table::new(&columns, rows).without_empty_columns())
        }
        Block::Table(rows) => table(rows),
        Block::Entries(entries) => entries.iter().map(entry).collect(),
        Block::Diff(diff) => vec![fenced("diff", diff)],
        Block::Curve(_) => charts.next().map(|file| format!("![Pass rate by turn]({file})\n")).into_iter().collect(),
    };
    pieces.extend(pieces.first().map(|_| "\n".to_owned()));
    pieces
}

fn table(table: &Table) -> Vec<String> {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let names = table.columns.iter().map(|(name, _)| escape(name));
    let rules = table.columns.iter().map(|(_, fit)| if *fit == Fit::Number { "--:" } else { "---" }.to_owned());
    let rows = table.rows.iter().map(|row| line(row.iter().map(|cell| inline(&cell.text)).collect()));
    [line(names.collect()) + &line(rules.collect())].into_iter().chain(rows).collect()
}

fn item(Item { text, command }: &Item) -> String {
    let command = command.as_ref().map(|command| textwrap::indent(&fenced("sh", command), "  "));
    format!("- {}\n{}", inline(text), command.unwrap_or_default())
}

fn entry(entry: &Entry) -> String {
    let passages = entry.passages.iter().map(|passage| format!("{}: {}\n", passage.label, passage.text.trim()));
    format!("{}\n{}\n", inline(&entry.title), fenced("text", &passages.collect::<String>()))
}

/// `text` in a fence that is longer than any in it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text::printable(text.trim_end()))
}

fn inline(text: &Text) -> String {
    let stretch = |(tone, text): &(Tone, String)| match tone {
        Tone::Strong if !text.is_empty() && text.trim() == text => format!("**{}**", escape(text)),
        _ => escape(text),
    };
    text.0.iter().map(stretch).collect()
}

/// `text` on one line, with no markup, link, mention or issue reference left live in it.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text::printable(text).chars() {
        match c {
            '\n' | '\t' => escaped.push(' '),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => escaped.extend(['\\', c]),
            // GitHub finds these after escapes are undone; a word joiner is what hides them.
            '@' | '#' => escaped.extend([c, '\u{2060}']),
            '/' if escaped.ends_with(':') => escaped.push_str("\u{2060}/"),
            '.' if escaped.ends_with("www") => escaped.push_str("\u{2060}."),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        let escaped = escape("<b>|`x`\n![a](http://e) @all").replace('\u{2060}', "^");
        assert_eq!(escaped, r"\<b\>\|\`x\` !\[a\](http:^//e) @^all");
        assert_eq!(fenced("text", "a\n````\nb"), "`````text\na\n````\nb\n`````\n");
    }

    #[test]
    fn a_long_report_ends_between_blocks_and_says_so() {
        let mut document = Document::default();
        (0..100).for_each(|_| document.add(Block::Diff("+".repeat(1000))));
        let page = render(&document, &[]);
        assert!(
            page.len() < 65_536 && page.ends_with("has it all.*\n") && page.matches("```").count().is_multiple_of(2)
        );
    }
}
