//! The table of `--each-section`.

use super::{figures, verdict};
use crate::base::text;
use crate::report::document::{Answer, Block, Cell, Document, Fit, Text, Tone, row};
use crate::report::numbers;
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::analysis::group::Group;
use crate::results::analysis::sections::{self, Blocker, Need, SectionResult};
use crate::results::record::{Run, Scope};

const ADVISED_MARGIN: f64 = 15.0;

pub fn add(Group { base, sections, .. }: &Group, results: &ExperimentResults, document: &mut Document) {
    let Some(first) = sections.first() else { return };
    let heading = match results.groups.len() {
        1 => "Sections".to_owned(),
        _ => format!("Sections of {}", experiment::arm_name(&base.meta, results.runs)),
    };
    let [tokens, effect, range] = ["Tokens", "Effect", "Could be"].map(|name| (name, Fit::Number));
    let columns = [("Section", Fit::Wraps), tokens, effect, range, ("Verdict", Fit::Wraps)];
    document.section(heading, Block::table(&columns, sections.iter().map(row)));

    let count = |need| sections.iter().filter(|section| section.worth.need == need).count();
    match Blocker::of(first.run, base) {
        Some(Blocker::SeldomRead(task)) => document.warn(format!(
            "The skill loaded in under half of the attempts at `{task}`, so no section can be shown to be needless. \
             Fix its description first, or say with `activates` that the task is not for it."
        )),
        Some(Blocker::FailsAnyway) => document.warn("The tasks fail even with every section. Fix that first."),
        None if count(Need::CannotTell) > 0 => document.say(advice(first.run, sections.len())),
        None => {}
    }
    if let Some(margin) = base.meta.scope.margin.filter(|_| count(Need::CanGo) > 0) {
        let repeats = " Each was left out alone, and two may say the same thing: cut them, then check with --against.";
        document.say(format!(
            "\"Can go\" means that these tasks lose less than {margin} points without it. It may still serve other tasks.{}",
            if count(Need::CanGo) > 1 { repeats } else { "" }
        ));
    }
    document.say(Tone::Dim.on(format!(
        "The effect is what a section adds to {}, in points. The ranges are widened for {}. Tokens are estimated \
         from length.",
        verdict::label(first.effect().0).to_lowercase(),
        text::count(sections.len(), "section")
    )));
}

/// How many of the sections came out which way, if any were tested.
pub fn finding(Group { sections, .. }: &Group) -> Option<Answer> {
    let words = [
        (Need::Hurts, "hurts", "hurt"),
        (Need::Matters, "matters", "matter"),
        (Need::CanGo, "can go", "can go"),
        (Need::CannotTell, "is not settled", "are not settled"),
    ];
    let parts = words.into_iter().filter_map(|(need, of_one, of_several)| {
        let count = sections.iter().filter(|section| section.worth.need == need).count();
        (count > 0).then(|| format!("{count} {}", if count == 1 { of_one } else { of_several }))
    });
    let sentence = format!("Of {}, {}.", text::count(sections.len(), "section"), text::list_with_and(parts));
    (!sections.is_empty()).then(|| Answer::new(Tone::Strong, sentence))
}

/// How to settle the sections that are still in doubt. `arm` is a run that lacks one of the skill's `sections`.
fn advice(arm: &Run, sections: usize) -> String {
    let Scope { margin, until_sure, k, .. } = arm.meta.scope;
    let least = sections::least_k(arm, sections, margin.unwrap_or(ADVISED_MARGIN), true);
    let flags = match until_sure {
        true if margin.is_none() && k >= least => "--resume".to_owned(),
        true => format!("--resume --k {}", 2 * least.max(k)),
        false => format!("--until-sure --reuse --k {}", 2 * least.max(k)),
    };
    let question = match margin {
        Some(_) => "To settle the rest, repeat the command with".to_owned(),
        None => format!("To learn whether a section can go, add --margin {ADVISED_MARGIN}"),
    };
    format!("{question} {flags}. With these tasks, that takes at least {}.", text::count(least, "round"))
}

fn row(section: &SectionResult) -> Vec<Cell> {
    let (test, broken) = (section.effect().1, &section.worth.broken_tasks);
    let need = match section.worth.need {
        Need::Matters if broken.is_empty() => Tone::Good.on("matters"),
        Need::Matters => Tone::Good.on("matters") + format!(" to {}", text::excerpt(&text::list(broken), 80)),
        Need::CanGo => Tone::Strong.on("can go"),
        Need::Hurts => Tone::Bad.on("hurts"),
        Need::CannotTell => Tone::Dim.on("these tasks cannot tell"),
    };
    row![
        section.lacked.heading.as_str(),
        numbers::tokens(section.lacked.tokens as u64),
        test.delta.map_or_else(figures::unknown, |delta| Text::from(numbers::points(delta))),
        test.interval.map(|range| Tone::Dim.on(verdict::range(range))).unwrap_or_default(),
        need
    ]
}
