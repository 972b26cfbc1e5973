//! An agent's Markdown as HTML that can do nothing: it has no link, no image and no markup of the agent's own.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, html};

/// Markup that is nested deeper than this is shown as plain text, since a browser would choke on it.
const DEEPEST: usize = 32;

pub fn render(markdown: &str) -> String {
    let mut page = String::new();
    html::push_html(&mut page, inert(markdown).unwrap_or_else(|| as_code(markdown)).into_iter());
    page
}

fn as_code(text: &str) -> Vec<Event<'_>> {
    vec![Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)), Event::Text(text.into()), Event::End(TagEnd::CodeBlock)]
}

/// The agent's headings rank below those of the page.
fn demoted(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 3).unwrap_or(HeadingLevel::H6)
}

/// Whether its tables could have far more cells than it has bytes, since each short row is filled up with empty ones.
fn could_swell(markdown: &str) -> bool {
    let rules = markdown.lines().filter(|line| line.contains('-') && !line.contains(char::is_alphanumeric));
    let widest = rules.map(|rule| rule.matches('|').count()).max().unwrap_or(0);
    widest * markdown.lines().count() > 2 * markdown.len()
}

/// `None` if it is nested too deep.
fn inert(markdown: &str) -> Option<Vec<Event<'_>>> {
    let (mut events, mut addresses, mut depth) = (Vec::new(), Vec::new(), 0);
    let tables = if could_swell(markdown) { Options::empty() } else { Options::ENABLE_TABLES };
    for event in Parser::new_ext(markdown, tables | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if depth == DEEPEST => return None,
            Event::Start(_) => depth += 1,
            Event::End(_) => depth -= 1,
            _ => {}
        }
        events.push(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // An agent means its line breaks, as it does in a terminal.
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                let is_spelled_out = matches!(link_type, LinkType::Autolink | LinkType::Email);
                addresses.push(if is_spelled_out { String::new() } else { format!(" ({dest_url})") });
                continue;
            }
            Event::Start(Tag::Image { dest_url, .. }) => {
                addresses.push(format!("] ({dest_url})"));
                Event::Text("[image: ".into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Event::Text(addresses.pop().unwrap_or_default().into()),
            Event::Start(Tag::Heading { level, .. }) => {
                Event::Start(Tag::Heading { level: demoted(level), id: None, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demoted(level))),
            // An alignment would be a `style` attribute, which the page's policy forbids.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            other => other,
        });
    }
    Some(events)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markdown_is_rendered_and_its_links_are_spelled_out() {
        assert_eq!(
            render("# A\n**b** [c](javascript:d) ![e](http://f) <i>"),
            "<h4>A</h4>\n<p><strong>b</strong> c (javascript:d) [image: e] (http://f) &lt;i&gt;</p>\n"
        );
        assert!(render(&">".repeat(10_000)).starts_with("<pre><code>&gt;"));
        assert!(render("|a|b|\n|-|-|\n|c|").contains("<table>"));
        assert!(!render(&["|a".repeat(99), "|-".repeat(99), "x\n".repeat(99)].join("\n")).contains("<table>"));
    }

    const PIECES: [&str; 20] = [
        "\n",
        "\n\n",
        "<a href=x>",
        "<script>",
        "</div>",
        "<!--",
        "[a]",
        "(b \"c\")",
        "![",
        "]",
        "<http://e>",
        "```",
        "\" on=",
        "|a|b|\n|:-|-:|\n",
        "# ",
        "{#id}",
        "3. ",
        "> ",
        "*",
        "[a]: http://f\n",
    ];

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn only_harmless_tags_come_out(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..30)) {
            let harmless = "p pre code em strong del blockquote ul ol li h4 h5 h6 table thead tbody tr th td br hr";
            let page = render(&pieces.concat());
            for tag in page.split('<').skip(1).map(|rest| rest.split('>').next().unwrap().trim_matches(['/', ' '])) {
                prop_assert!(harmless.split(' ').any(|name| name == tag) || tag.starts_with("ol start="), "{page}");
            }
        }
    }
}
