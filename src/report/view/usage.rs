//! Which of the user's skills are used, and what is amiss with them.

use super::figures;
use crate::base::{host, text};
use crate::report::document::{Answer, Block, Cell, Depth, Document, Fit, Item, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::warnings::Warning;
use crate::workflow::usage::{AgentSummary, Finding, Kind, SkillUsage, Survey};

/// A summary names no more skills than this in one sentence.
const MOST_NAMES: usize = 6;

/// `filters` are the arguments that have narrowed the conversations.
pub fn document(survey: &Survey, filters: &[String], depth: Depth) -> Document {
    let mut document = Document::new("Skill usage", filters);
    document.answer = Some(answer(survey, filters));
    let coverage = |agent: &AgentSummary| {
        let [from, to] = [agent.from, agent.to].map(text::date);
        let period = if from == to { format!("on {from}") } else { format!("from {from} to {to}") };
        (agent.backend, format!("{} {period}", text::count(agent.conversations, "conversation")).into())
    };
    document
        .blocks
        .extend((!survey.agents.is_empty()).then(|| Block::Facts(survey.agents.iter().map(coverage).collect())));
    add_table(survey, depth, &mut document);

    let mut items = Vec::new();
    for same_kind in survey.findings.chunk_by(|one, other| one.kind == other.kind) {
        if depth == Depth::Summary || same_kind[0].kind == Kind::NeverUsed {
            items.push(item(same_kind, survey, depth));
        } else {
            items.extend(same_kind.chunks(1).map(|one| item(one, survey, depth)));
        }
    }
    if !items.is_empty() {
        document.section("Findings", Block::List(items));
    }
    let remedy = "Everything else in the logs is counted.";
    document.warnings.extend(survey.warnings.iter().map(|text| Warning { text: text.clone(), remedy }));
    document
}

fn answer(survey: &Survey, filters: &[String]) -> Answer {
    let installed: Vec<_> = survey.skills.iter().filter(|skill| !skill.paths.is_empty()).collect();
    let used = installed.iter().filter(|skill| skill.uses() > 0).count();
    let chosen = installed.iter().filter(|skill| skill.figures.loaded > Some(0)).count();
    if survey.conversations == 0 && !filters.is_empty() {
        return Answer::new(Tone::Warn, format!("No conversation in your logs fits `{}`.", filters.join(" ")));
    } else if survey.conversations == 0 {
        let text = "No conversation was found, so it is unknown which skills are used. docs/reference/backends.md says where caliper looks.";
        return Answer::new(Tone::Warn, text);
    } else if installed.is_empty() {
        return Answer::new(Tone::Plain, "You have no skills of your own installed.");
    }
    let (all, verb) = (text::count(installed.len(), "skill"), if used == 1 { "was" } else { "were" });
    let by_model = if chosen < used { format!(" The model chose {chosen} of them by itself.") } else { String::new() };
    let tone = if chosen == installed.len() { Tone::Good } else { Tone::Plain };
    Answer::new(tone, format!("{used} of your {all} {verb} used in this period.{by_model}"))
}

fn add_table(survey: &Survey, depth: Depth, document: &mut Document) {
    let is_shown = |skill: &&SkillUsage| depth > Depth::Summary || !skill.paths.is_empty() || skill.uses() > 0;
    let all: Vec<_> = survey.skills.iter().filter(is_shown).collect();
    let shown = &all[..if depth == Depth::Summary { all.len().min(super::MOST_ROWS) } else { all.len() }];
    if shown.is_empty() {
        return;
    }
    let mut columns = vec![("Skill", Fit::Wraps)];
    columns.extend(["Offered", "Chosen", "By name", "Interrupted", "Last use", "Tokens"].map(|it| (it, Fit::Number)));
    document.add(Block::table(&columns, shown.iter().map(|skill| skill_row(skill))));

    let mut notes =
        vec!["Offered counts conversations. Tokens is what the skill's entry adds to every request.".to_owned()];
    if shown.iter().any(|skill| skill.figures.offered_unknown > 0) {
        notes.push("Some logs do not say what was offered, so a count with + may be higher.".to_owned());
    }
    if shown.iter().any(|skill| skill.paths.is_empty()) {
        notes.push("A skill with * is a command, is built in, or has been removed.".to_owned());
    }
    if shown.len() < all.len() {
        notes.push(format!("--verbose shows {} more, and each finding.", all.len() - shown.len()));
    }
    document.say(Tone::Dim.on(notes.join(" ")));
}

fn skill_row(skill: &SkillUsage) -> Vec<Cell> {
    let number = |count: Option<u64>| match count {
        None => figures::unknown(),
        Some(0) => Tone::Dim.on("0"),
        Some(count) => count.to_string().into(),
    };
    let counts = &skill.figures;
    let more = if counts.offered.is_some() && counts.offered_unknown > 0 { "+" } else { "" };
    let unused = || if counts.loaded.is_some() { Tone::Dim.on("none") } else { figures::unknown() };
    row![
        Text::from(skill.name.as_str()) + Tone::Dim.on(if skill.paths.is_empty() { "*" } else { "" }),
        number(counts.offered) + more,
        number(counts.loaded),
        number(counts.invoked),
        number(counts.interrupted),
        skill.last_used.map_or_else(unused, |time| text::date(time).into()),
        skill.tokens.map_or_else(figures::unknown, |tokens| format!("~{tokens}").into()),
    ]
}

fn name_some<'a>(skills: impl Iterator<Item = &'a String>, depth: Depth) -> String {
    let (skills, most) = (Vec::from_iter(skills), if depth == Depth::Summary { MOST_NAMES } else { usize::MAX });
    let more = (skills.len() > most).then(|| format!("{} more", skills.len() - most));
    text::list_with_and(skills.into_iter().take(most).cloned().chain(more))
}

/// One item for `findings`, which are of one kind. It has the command of the first.
fn item(findings: &[Finding], survey: &Survey, depth: Depth) -> Item {
    let first = &findings[0];
    let skills = || findings.iter().flat_map(|it| &it.skills);
    let (all, own) = (name_some(skills(), depth), name_some(first.skills.iter(), depth));
    let mut hiding = survey.findings.iter().filter(|it| matches!(it.kind, Kind::Hidden | Kind::NamesOnly));
    let is_any_hidden = hiding.any(|it| skills().any(|name| it.skills.contains(name)));
    let agents = text::list_with_and(first.agents.iter().map(|agent| (*agent).to_owned()));
    let paths: Vec<_> = first.paths.iter().map(|path| host::typed(path)).collect();
    let more = match findings.len() {
        1 => String::new(),
        count => format!(" --verbose shows {} more like this.", count - 1),
    };
    let (label, text) = match first.kind {
        Kind::NeverUsed => {
            let unused = survey.skills.iter().filter(|skill| skills().any(|name| *name == skill.name));
            let cost = match unused.filter_map(|skill| skill.tokens).sum::<usize>() {
                0 => String::new(),
                tokens => format!(" That is up to ~{} tokens in every request.", numbers::tokens(tokens as u64)),
            };
            let hidden = if is_any_hidden { " A hidden description may be the cause." } else { "" };
            ("Never used in these conversations", format!("{all}.{cost}{hidden} Test those that you want to keep."))
        }
        Kind::OnlyInvoked => {
            let cause =
                if is_any_hidden { "the description, or at a listing that hides it" } else { "the description" };
            ("Only ever invoked by name", format!("{all}. That points at {cause}."))
        }
        Kind::Interrupted => {
            ("Interrupted right after loading", format!("{all}. Make a test of the latest such turn."))
        }
        Kind::Hidden => {
            ("Hidden by the listing budget", format!("{agents} cuts or drops the description of {own}.{more}"))
        }
        Kind::NamesOnly => (
            "Hidden descriptions",
            format!(
                "{agents} shows the model only the names of {own}. docs/reference/backends.md says how to change that.{more}"
            ),
        ),
        Kind::NotOffered => (
            "Not offered",
            format!(
                "{agents} last left out {own}, as it does a skill that is turned off, invalid or past its budget.{more}"
            ),
        ),
        Kind::Shadowed => ("Shadowed", format!("on {agents}, {} is used in place of {}.{more}", paths[0], paths[1])),
        Kind::SameName => ("Same name", format!("on {agents}, the model may get {} or {}.{more}", paths[0], paths[1])),
        Kind::SimilarDescription => {
            ("Nearly the same description", format!("{own}. Test whether the model tells them apart.{more}"))
        }
    };
    Item { text: Tone::Strong.on(format!("{label}: ")) + text, command: Some(first.command.clone()) }
}
