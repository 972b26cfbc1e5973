//! What each turn of a conversation says about the prompts for which a skill should load.

use super::means;
use crate::agent::backend::log::{Chooser, Conversation, Ending, Turn, mention};
use crate::base::{text, transcript};
use crate::input::skill::Skill;

/// A longer prompt is mostly something that the user has pasted.
const LONGEST_PROMPT: usize = 4_000;
/// A prompt that has only these words answers the agent, and asks for nothing.
const WORDS_OF_ANSWERS: &str = "ahead and continue do fine go good great it next no now ok okay on please proceed sounds sure thank thanks that yes you";

/// What became of a prompt.
#[derive(Clone, PartialEq)]
pub enum Label {
    /// The user asked for the skill by name.
    Invoked,
    /// The user stopped the agent, and then typed only the skill's name.
    InvokedAfterwards,
    Loaded {
        was_interrupted: bool,
    },
    /// The skill of this name was used in its place.
    Neighbour(String),
    NoSkill,
}

/// The turns that can become probes for `skill`, each with its label and with its prompt less any skill's name.
pub fn of_turns<'a>(conversation: &'a Conversation, skill: &Skill) -> Vec<(&'a Turn, Label, String)> {
    let was_offered = conversation.listing.as_ref().is_none_or(|it| it.keys().any(|name| means(name, skill)));
    let (turns, mut is_in_context, mut labelled) = (&conversation.turns, false, Vec::new());
    for (index, turn) in turns.iter().enumerate() {
        let words = words_of(turn);
        let invocation = turns.get(index + 1).filter(|next| of_uses(next, skill) == Some(Label::Invoked)).map(words_of);
        let is_interjection = index > 0 && turns[index - 1].ending == Ending::ToolCall;
        let label = match of_uses(turn, skill) {
            Some(Label::Invoked) => Some(Label::Invoked),
            // What the agent did next may have been for the prompt before this one.
            _ if is_interjection => None,
            // A model has no need to load a skill twice.
            Some(Label::NoSkill) if is_in_context => None,
            Some(Label::NoSkill) => match invocation {
                Some(next) if next.is_empty() && turn.ending == Ending::Interruption => Some(Label::InvokedAfterwards),
                // The skill may have been wanted for this prompt, or may be the next step of the work.
                Some(next) if words.contains(&next) => None,
                _ => (was_offered && turn.ending == Ending::Answer).then_some(Label::NoSkill),
            },
            label => label,
        };
        let names_a_skill =
            turn.uses.iter().map(|it| &*it.skill).chain([&**skill.name()]).any(|it| mention::of(&words, it).is_some());
        labelled.extend(label.filter(|_| can_stand_alone(&words) && !names_a_skill).map(|label| (turn, label, words)));
        is_in_context |= turn.uses.iter().any(|it| means(&it.skill, skill));
    }
    labelled
}

/// The label that the skills which `turn` used would give it.
fn of_uses(turn: &Turn, skill: &Skill) -> Option<Label> {
    let Some(first) = turn.uses.first() else { return Some(Label::NoSkill) };
    let own = turn.uses.iter().find(|it| means(&it.skill, skill));
    let is_another_invoked = first.chosen_by == Chooser::User && !means(&first.skill, skill);
    match own.map(|own| (own.chosen_by, own.was_interrupted)) {
        Some((Chooser::User, _)) => Some(Label::Invoked),
        Some((Chooser::Model, was_interrupted)) if !is_another_invoked => Some(Label::Loaded { was_interrupted }),
        // A subagent's brief, or the text of another skill, has called for it.
        Some(_) => None,
        None => (first.chosen_by != Chooser::Subagent).then(|| Label::Neighbour(first.skill.clone())),
    }
}

/// The prompt of `turn`, without the names of the skills that it asks for.
fn words_of(turn: &Turn) -> String {
    let invoked = turn.uses.iter().filter(|it| it.chosen_by == Chooser::User);
    invoked.fold(turn.prompt.clone(), |prompt, it| mention::without(&prompt, &it.skill))
}

/// Whether `prompt` may make sense as the start of a conversation, unlike "yes, go on", a number or a command.
fn can_stand_alone(prompt: &str) -> bool {
    let says_something = |word: &str| word.contains(char::is_alphabetic) && !text::is_among(WORDS_OF_ANSWERS, word);
    let lacks_a_part = prompt.contains("[Image #") || prompt.contains("[Pasted text");
    text::plain_words(prompt).split(' ').any(says_something)
        && !lacks_a_part
        && transcript::invocation(prompt).is_none()
        && prompt.len() <= LONGEST_PROMPT
}
