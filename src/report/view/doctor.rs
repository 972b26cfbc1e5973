//! What `doctor` found.

use super::figures;
use crate::agent::visibility::{Description, Seen};
use crate::base::text;
use crate::report::document::{Block, Cell, Document, Fit, Text, Tone, row};
use crate::sys::sandbox::Isolation;
use crate::workflow::doctor::AgentStatus;

pub fn document(checkups: &[AgentStatus], isolation: Option<Isolation>) -> Document {
    let mut document = Document::default();
    let columns = [("Agent", Fit::Whole), ("Version", Fit::Wraps), ("Login", Fit::Wraps)];
    document.add(Block::table(&columns, checkups.iter().map(agent)));
    document.say(match isolation {
        Some(isolation) => format!("Agents are confined by {isolation}.").into(),
        None => Tone::Warn.on("Agents are not confined."),
    });
    let advice = checkups.iter().filter_map(|checkup| {
        let advice = checkup.advice.as_deref()?;
        Some((checkup.backend, advice.strip_prefix(&format!("{} is ", checkup.backend)).unwrap_or(advice).into()))
    });
    document.section("To do", Block::Facts(advice.collect()));

    let rows = checkups.iter().flat_map(|checkup| checkup.skills.iter().map(|seen| skill(checkup, seen)));
    let columns = [
        ("Agent", Fit::Whole),
        ("Skill", Fit::Wraps),
        ("Listed", Fit::Whole),
        ("Description", Fit::Wraps),
        ("Tokens", Fit::Number),
    ];
    document.section("What the model sees", Block::table(&columns, rows));
    for checkup in checkups {
        if let Some(hidden) = hidden_descriptions(checkup) {
            document.warn(hidden);
        }
        if !checkup.undeclared.is_empty() {
            document.warn(format!("{} also offers, undeclared: {}", checkup.backend, text::list(&checkup.undeclared)));
        }
        checkup.error.iter().for_each(|error| document.warn(error));
    }
    document
}

fn hidden_descriptions(checkup: &AgentStatus) -> Option<String> {
    let mut counts = Vec::new();
    for (kind, word) in [(Description::Absent, "absent"), (Description::Cut, "cut")] {
        let count = checkup.skills.iter().filter(|seen| seen.listed && seen.description == kind).count();
        if count > 0 {
            counts.push(format!("{count} {word}"));
        }
    }
    let all = text::count(checkup.skills.len(), "description");
    (!counts.is_empty())
        .then(|| format!("{} does not show its model everything: of {all}, {}.", checkup.backend, counts.join(" and ")))
}

fn agent(checkup: &AgentStatus) -> Vec<Cell> {
    let version = match &checkup.version {
        None => Tone::Dim.on("not installed"),
        Some(version) if checkup.is_tested_version => Text::from(version.as_str()) + Tone::Dim.on(" (as tested)"),
        Some(version) => Text::from(version.as_str()) + Tone::Warn.on(format!(" (tested: {})", checkup.tested_version)),
    };
    let login = match &checkup.login {
        Some(source) => Tone::Good.on("found") + Tone::Dim.on(format!(" in {source}")),
        None if checkup.installed => Tone::Warn.on("logged out"),
        None => figures::unknown(),
    };
    row![checkup.backend, version, login]
}

fn skill(checkup: &AgentStatus, seen: &Seen) -> Vec<Cell> {
    let description = match seen.description {
        _ if !seen.listed => figures::unknown(),
        Description::Whole => Tone::Good.on("whole"),
        Description::Absent => Tone::Warn.on("absent: the name only"),
        Description::Cut => {
            let cut = format!("cut at {} of {}", seen.shown_characters, seen.description_characters);
            Tone::Warn.on(cut) + Tone::Dim.on(format!(", after \"{}\"", text::tail(&seen.shown, 24)))
        }
    };
    let (listed, tokens) = match seen.listed {
        true => (Tone::Good.on("yes"), format!("~{}", seen.tokens).into()),
        false => (Tone::Bad.on("dropped"), figures::unknown()),
    };
    row![checkup.backend, seen.name.as_str(), listed, description, tokens]
}
