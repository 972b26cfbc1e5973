//! Which of the user's skills are used, and what is amiss with them.

use super::figures;
use crate::base::{host, text};
use crate::report::document::{Answer, Block, Cell, Depth, Document, Fit, Item, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::warnings::Warning;
use crate::workflow::usage::{AgentSummary, Finding, Kind, SkillUsage, Survey};

/// A summary names no more skills than this in one sentence.
const MOST_NAMES: usize = 6;

pub fn document(survey: &Survey, depth: Depth) -> Document {
    let mut document = Document::new("Skill usage", &[]);
    document.answer = Some(answer(survey));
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
        if depth == Depth::Summary {
            items.push(item(same_kind, survey));
        } else {
            items.extend(same_kind.chunks(1).map(|one| item(one, survey)));
        }
    }
    if !items.is_empty() {
        document.section("Findings", Block::List(items));
    }
    let remedy = "Everything else in the logs is counted.";
    document.warnings.extend(survey.warnings.iter().map(|text| Warning { text: text.clone(), remedy }));
    document
}

fn answer(survey: &Survey) -> Answer {
    let installed: Vec<_> = survey.skills.iter().filter(|skill| !skill.paths.is_empty()).collect();
    let used = installed.iter().filter(|skill| skill.uses() > 0).count();
    let chosen = installed.iter().filter(|skill| skill.figures.loaded > Some(0)).count();
    if survey.conversations == 0 {
        let text = "No conversation was found, so it is unknown which skills are used. docs/usage.md says where caliper looks.";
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
    columns.extend(["Offered", "Chosen", "By name", "Interrupted", "Last used", "Tokens"].map(|it| (it, Fit::Number)));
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
    let unused = || if counts.loaded.is_some() { Tone::Dim.on("never") } else { figures::unknown() };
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

fn names<'a>(skills: impl IntoIterator<Item = &'a String>) -> String {
    let skills: Vec<_> = skills.into_iter().collect();
    let more = (skills.len() > MOST_NAMES).then(|| format!("{} more", skills.len() - MOST_NAMES));
    text::list_with_and(skills.into_iter().take(MOST_NAMES).cloned().chain(more))
}

/// One item for `findings`, which are of one kind. It has the command of the first.
fn item(findings: &[Finding], survey: &Survey) -> Item {
    let first = &findings[0];
    let (all, own) = (findings.iter().flat_map(|it| &it.skills), names(&first.skills));
    let agents = text::list_with_and(first.agents.iter().map(|agent| (*agent).to_owned()));
    let paths: Vec<_> = first.paths.iter().map(|path| host::typed(path)).collect();
    let more = match findings.len() {
        1 => String::new(),
        count => format!(" --verbose shows {} more like this.", count - 1),
    };
    let (label, text) = match first.kind {
        Kind::NeverUsed => {
            let unused = survey.skills.iter().filter(|skill| all.clone().any(|name| *name == skill.name));
            let tokens = numbers::tokens(unused.filter_map(|skill| skill.tokens).sum::<usize>() as u64);
            let cost = format!("That is up to ~{tokens} tokens in every request");
            ("Never used", format!("{}. {cost}. Remove what you do not need, and test the rest.", names(all)))
        }
        Kind::OnlyInvoked => {
            let mut hidden = survey.findings.iter().filter(|it| matches!(it.kind, Kind::Hidden | Kind::NamesOnly));
            let is_hidden = hidden.any(|it| all.clone().any(|name| it.skills.contains(name)));
            let cause = if is_hidden { "the description, or at a listing that hides it" } else { "the description" };
            (
                "Only ever invoked by name",
                format!("{}. That points at {cause}. Test it on your own prompts.", names(all)),
            )
        }
        Kind::Interrupted => {
            ("Interrupted right after loading", format!("{}. Make a test of the latest such turn.", names(all)))
        }
        Kind::Hidden => {
            ("Hidden by the listing budget", format!("{agents} cuts or drops the description of {own}.{more}"))
        }
        Kind::NamesOnly => (
            "Hidden descriptions",
            format!(
                "{agents} shows the model only the names of {own}. docs/backends.md says how to change that.{more}"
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
