//! What `doctor` found.

use super::figures;
use crate::agent::visibility::{self, Description, Seen};
use crate::base::text;
use crate::report::document::{Block, Cell, Document, Fit, Text, Tone, row};
use crate::sys::sandbox::Isolation;
use crate::workflow::doctor::AgentStatus;

pub fn document(agents: &[AgentStatus], isolation: Option<Isolation>) -> Document {
    let mut document = Document::default();
    let columns = [("Agent", Fit::Whole), ("Version", Fit::Wraps), ("Login", Fit::Wraps)];
    document.add(Block::table(&columns, agents.iter().map(agent)));
    document.say(match isolation {
        Some(isolation) => format!("Agents are confined by {isolation}.").into(),
        None => Tone::Warn.on("Agents are not confined."),
    });
    let advice = agents.iter().filter_map(|status| {
        let advice = status.advice.as_deref()?;
        Some((status.backend, advice.strip_prefix(&format!("{} is ", status.backend)).unwrap_or(advice).into()))
    });
    document.section("To do", Block::Facts(advice.collect()));

    let rows = agents.iter().flat_map(|status| status.skills.iter().map(|seen| skill(status, seen)));
    let columns = [
        ("Agent", Fit::Whole),
        ("Skill", Fit::Wraps),
        ("Listed", Fit::Whole),
        ("Description", Fit::Wraps),
        ("Tokens", Fit::Number),
    ];
    document.section("What the model sees", Block::table(&columns, rows));
    for status in agents {
        if let Some(hidden) = visibility::how_much_fits(status.backend, &status.skills) {
            document.warn(format!("{hidden}."));
        }
        if !status.undeclared.is_empty() {
            document.warn(format!("{} also offers, undeclared: {}", status.backend, text::list(&status.undeclared)));
        }
        status.error.iter().for_each(|error| document.warn(error));
    }
    document
}

fn agent(status: &AgentStatus) -> Vec<Cell> {
    let version = match (status.version.as_deref(), status.tested_version) {
        (None, _) if status.error.is_some() => Tone::Bad.on("faulty profile"),
        (None, _) => Tone::Dim.on("not installed"),
        (Some(version), _) if status.is_tested_version => Text::from(version) + Tone::Dim.on(" (as tested)"),
        (Some(version), Some(tested)) => Text::from(version) + Tone::Warn.on(format!(" (tested: {tested})")),
        (Some(version), None) => version.into(),
    };
    let login = match &status.login {
        Some(source) => Tone::Good.on("found") + Tone::Dim.on(format!(" in {source}")),
        None if status.installed => Tone::Warn.on("logged out"),
        None => figures::unknown(),
    };
    row![status.backend, version, login]
}

fn skill(status: &AgentStatus, seen: &Seen) -> Vec<Cell> {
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
    row![status.backend, seen.name.as_str(), listed, description, tokens]
}
