//! The turns of one of the user's own conversations.

use crate::agent::backend::log::{Chooser, Conversation, Ending, SkillUse, Turn};
use crate::base::text;
use crate::base::transcript::Planted;
use crate::report::document::{Block, Cell, Document, Fit, Item, Table, Text, Tone, row};

const EXCERPT_CHARACTERS: usize = 90;

/// `command` makes a task of a turn, once it is given the number.
pub fn document(conversation: &Conversation, command: &str) -> Document {
    let start = text::date(conversation.period.unwrap_or_default()[0]);
    let mut document = Document::new(&conversation.id, &[conversation.agent.to_owned(), start]);
    let columns =
        [("Turn", Fit::Number), ("You said", Fit::Wraps), ("Skills", Fit::Wraps), ("The agent said", Fit::Wraps)];
    document.add(Block::Table(Table::new(&columns, conversation.turns.iter().map(turn_row)).without_empty_columns()));
    // The last prompt is often the correction.
    let likeliest = conversation.turns.iter().rfind(|turn| turn.ending == Ending::Interruption).map(|turn| turn.number);
    let likeliest = likeliest.or(conversation.turns.last().and_then(|turn| turn.follows)).unwrap_or(1);
    document.next_steps.push(Item {
        text: "Name the turn whose answer went wrong, and not the one in which you corrected it. For example:".into(),
        command: Some(format!("{command} --turn {likeliest}")),
    });
    document
}

fn turn_row(turn: &Turn) -> Vec<Cell> {
    let skill = |used: &SkillUse| match used.chosen_by {
        Chooser::Model => used.skill.clone(),
        Chooser::Subagent => format!("{} (subagent)", used.skill),
        Chooser::User => format!("{} (by name)", used.skill),
    };
    let said =
        turn.reply.iter().rev().find_map(|step| if let Planted::Assistant(text) = step { Some(text) } else { None });
    let answer: Text = match said {
        _ if turn.ending == Ending::Interruption => Tone::Warn.on("interrupted"),
        said => text::excerpt(said.map_or("", String::as_str), EXCERPT_CHARACTERS).into(),
    };
    let skills = turn.uses.iter().map(skill).collect::<Vec<_>>().join(", ");
    row![turn.number.to_string(), text::excerpt(&turn.prompt, EXCERPT_CHARACTERS), skills, answer]
}
