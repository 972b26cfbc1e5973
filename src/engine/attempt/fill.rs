//! `decay --fill`: the messages that grow a conversation's context to the size of a real session's.
//!
//! They are made-up notes that have nothing to do with any task. Every conversation gets the same ones.

use crate::base::text::CHARACTERS_PER_TOKEN;
use crate::results::record::decay::FILL_TOKENS_PER_MESSAGE;

const REQUEST: &str =
    "Here are some old notes from an estate, for later. Reply only with \"Noted\". This needs no tools.";
const LEAST_TOKENS: u64 = 500;
/// A model may count fewer tokens in a text than caliper expects.
const SPARE_MESSAGES: u64 = 2;

/// A sentence takes one phrase from each list.
const PHRASES: [&[&str]; 6] = [
    &[
        "On Monday",
        "Early on Tuesday",
        "Late on Wednesday",
        "By Thursday noon",
        "On Friday",
        "Over the weekend",
        "At dusk",
    ],
    &[
        "the gardeners",
        "the ferry crew",
        "two carpenters",
        "the miller",
        "the shepherds",
        "a surveyor",
        "the night watch",
    ],
    &["repaired", "counted", "painted", "moved", "measured", "cleared", "replaced", "inspected", "covered"],
    &[
        "the gates",
        "a stack of planks",
        "the beehives",
        "the water barrels",
        "some roof tiles",
        "the seed trays",
        "a cart",
    ],
    &[
        "by the north barn",
        "near the orchard",
        "behind the mill",
        "along the river",
        "in the lower field",
        "at the quay",
    ],
    &[
        "before the rain came",
        "although the wind was against them",
        "and found nothing out of order",
        "which took longer than expected",
        "while the road was still dry",
        "and left the rest for the spring",
        "as had been agreed last month",
    ],
];

pub struct Filler {
    target: u64,
    messages_left: u64,
    /// The size of the context, as the CLI last gave it, with an estimate of what has been said since.
    context: u64,
    /// The state of a linear congruential generator.
    seed: u64,
}

impl Filler {
    /// `context` is an estimate of the size at the start.
    pub fn new(target: u32, context: u64) -> Self {
        let target = u64::from(target);
        Self { target, messages_left: target.div_ceil(FILL_TOKENS_PER_MESSAGE) + SPARE_MESSAGES, context, seed: 1 }
    }

    /// Takes a turn that had so many `characters`, with the size of the context if the CLI `reported` that.
    pub fn hear(&mut self, characters: usize, reported: Option<u64>) {
        self.context = reported.unwrap_or(self.context + (characters / CHARACTERS_PER_TOKEN) as u64);
    }

    pub fn stop(&mut self) {
        self.messages_left = 0;
    }

    /// The next message, unless the context is large enough.
    pub fn next_message(&mut self) -> Option<String> {
        let lacking = self.target.checked_sub(self.context).filter(|lacking| *lacking > 0)?;
        self.messages_left = self.messages_left.checked_sub(1)?;
        let length = lacking.clamp(LEAST_TOKENS, FILL_TOKENS_PER_MESSAGE) as usize * CHARACTERS_PER_TOKEN;
        let mut message = format!("{REQUEST}\n");
        while message.len() < length {
            message.push(if self.draw(6) == 0 { '\n' } else { ' ' });
            message += &PHRASES.map(|phrases| phrases[self.draw(phrases.len())]).join(" ");
            message.push('.');
        }
        Some(message)
    }

    fn draw(&mut self, choices: usize) -> usize {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.seed >> 33) as usize % choices
    }
}
