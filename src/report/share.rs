//! Claims in the forms that go into a skill's README: a badge in SVG, and a card in Markdown.

use askama::Template;
use textwrap::core::display_width;

use super::document::Tone;
use super::markdown::escape;
use super::view::claim::Claim;
use crate::base::{Blamed, Result, text};
use crate::sys::generated::MARK;

const ROW_HEIGHT: usize = 24;
const PADDING: usize = 6;
/// About the width of a character in tenths of a pixel. Each text is then stretched to fit its box exactly.
const CHARACTER_WIDTH: usize = 64;

#[derive(Template)]
#[template(path = "badge.svg", config = "src/report/html/askama.toml", escape = "html")]
struct Badge {
    /// What a screen reader says.
    label: String,
    width: usize,
    height: usize,
    boxes: Vec<TextBox>,
}

struct TextBox {
    text: String,
    colour: &'static str,
    x: usize,
    y: usize,
    text_width: usize,
}

/// A row for each claim.
pub fn badge(claims: &[Claim]) -> Result<String> {
    let mut boxes = Vec::new();
    for (row, claim) in claims.iter().enumerate() {
        let colour = match claim.tone {
            Tone::Good => "#1a7f37",
            Tone::Bad => "#cf222e",
            _ => "#6e7781",
        };
        let parts = [
            (text::excerpt(&claim.skill, 64), "#24292f"),
            (claim.caveats.join(", "), "#9a6700"),
            (claim.figure.clone(), colour),
            (format!("{} · {} · {}", text::excerpt(&claim.engine, 64), claim.date, claim.hash), "#424a53"),
        ];
        let mut x = 0;
        for (text, colour) in parts.into_iter().filter(|(text, _)| !text.is_empty()) {
            let text = text::printable(&text).into_owned();
            let text_width = display_width(&text) * CHARACTER_WIDTH / 10;
            boxes.push(TextBox { text, colour, x, y: row * ROW_HEIGHT, text_width });
            x += text_width + 2 * PADDING;
        }
    }
    let width = boxes.iter().map(|it| it.x + it.text_width + 2 * PADDING).max().unwrap_or(0);
    let label = Vec::from_iter(boxes.iter().map(|it| it.text.as_str())).join(", ");
    let badge = Badge { label, width, height: claims.len() * ROW_HEIGHT - 4, boxes };
    Ok(format!("{MARK}\n{}\n", badge.render().cannot("draw the badge")?))
}

/// A quoted block for each claim. It has no mark of caliper's, since the README that it is pasted into is the user's own.
pub fn card(claims: &[Claim]) -> String {
    let block = |claim: &Claim| {
        let mut lines = vec![format!("**{}**, tested with caliper", escape(&claim.skill))];
        if claim.is_rehearsal {
            lines.push(
                "**This was a rehearsal: a script played the model, so the figures measure nothing.**".to_owned(),
            );
        }
        lines.push(escape(&claim.sentence));
        let facts = [claim.extent.as_str()].into_iter().chain(claim.caveats.iter().copied());
        let facts: Vec<_> = facts.chain([&*claim.engine_and_cli, &claim.date]).map(escape).collect();
        lines.push(format!("{} · {} `{}`", facts.join(" · "), claim.kind, claim.hash));
        format!("> {}\n", lines.join("\n>\n> "))
    };
    Vec::from_iter(claims.iter().map(block)).join("\n")
}
