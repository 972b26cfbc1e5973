//! What is amiss with the user's skills, and the command with which to look into each thing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde::Serialize;

use super::{AgentData, SkillUsage};
use crate::agent::inventory::InstalledSkill;
use crate::base::diagnostic::Problems;
use crate::base::{host, text};
use crate::input::skill::{HISTORY_ENDING, SKILL_FILE, Skill, UNDECLARED, rivals};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NeverUsed,
    /// The user has asked for it by name, and the model has never chosen it.
    OnlyInvoked,
    Interrupted,
    /// The agent lists it with only a part of its description, or with none.
    Hidden,
    /// The agent lists no skill with its description.
    NamesOnly,
    /// The agent has left it out of a listing.
    NotOffered,
    /// The agent takes another skill of the same name.
    Shadowed,
    /// The agent has several skills of one name, and may take any.
    SameName,
    SimilarDescription,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub skills: Vec<String>,
    /// The agents on which it holds. There are none if it is about the use of the skill as a whole.
    pub agents: Vec<&'static str>,
    /// The folders of the skills. One that shadows another comes first.
    pub paths: Vec<PathBuf>,
    pub command: String,
}

pub(super) fn find(skills: &[SkillUsage], agents: &[&AgentData]) -> Vec<Finding> {
    let mut findings: Vec<_> = skills.iter().flat_map(|skill| of_use(skill, agents)).collect();
    for agent in agents {
        for found in of_listing(agent).into_iter().chain(clashes(agent)).chain(similar(agent, skills)) {
            match findings
                .iter_mut()
                .find(|it| (it.kind, &it.paths, &it.command) == (found.kind, &found.paths, &found.command))
            {
                Some(same) => same.agents.extend(found.agents),
                None => findings.push(found),
            }
        }
    }
    findings.sort_by_key(|finding| finding.kind as u8);
    findings
}

fn of_use(skill: &SkillUsage, agents: &[&AgentData]) -> Vec<Finding> {
    let (name, figures) = (&skill.name, &skill.figures);
    let Some(folder) = skill.paths.first() else { return Vec::new() };
    let finding = |kind, command| Finding {
        kind,
        skills: vec![name.clone()],
        agents: Vec::new(),
        paths: vec![folder.clone()],
        command,
    };
    let mut findings = Vec::new();
    if figures.loaded == Some(0) {
        let mut copies = agents.iter().flat_map(|agent| agent.copies_of(name).map(move |copy| (agent, copy)));
        let is_for_users_only =
            copies.clone().any(|(agent, copy)| copy.folder == *folder && is_kept_from_model(agent, copy));
        // Where no listing can show that the agent had the skill, it must have been installed by then.
        let was_there = |(agent, copy): (&&AgentData, &InstalledSkill)| {
            agent.folders_with(copy).any(|it| {
                it.last_without_listing.max(it.last_listing.filter(|_| is_for_users_only)) >= Some(copy.changed)
            })
        };
        if figures.invoked == Some(0) && (figures.offered > Some(0) || copies.any(was_there)) {
            findings.push(finding(Kind::NeverUsed, test_command(skill)));
        } else if figures.invoked > Some(0) && figures.offered != Some(0) && !is_for_users_only {
            findings.push(finding(Kind::OnlyInvoked, test_command(skill)));
        }
    }
    if let Some((moment, turn)) = skill.last_interruption.as_ref().and_then(|moment| Some((moment, moment.turn?))) {
        let is_own_file = host::has_extension(&moment.file, &["jsonl"]);
        let log =
            if is_own_file { host::typed(&moment.file) } else { text::shell_word(&moment.conversation).into_owned() };
        // Another project may have a skill of this name too.
        let mut copies = agents.iter().flat_map(|agent| agent.copies_of(name));
        let folder = copies.find(|copy| copy.is_available_in(&moment.folder)).map_or(folder, |copy| &copy.folder);
        let command = init_command(name, folder, &format!("--from-log {log} --turn {turn}"));
        findings.push(Finding { paths: vec![folder.clone()], ..finding(Kind::Interrupted, command) });
    }
    findings
}

/// Whether the skill's author has asked for the model not to be offered it.
fn is_kept_from_model(agent: &AgentData, skill: &InstalledSkill) -> bool {
    let is_listed = agent.counts.skills.get(&skill.name).is_some_and(|counts| counts.offered > 0);
    let load = || Skill::load(&skill.folder, &UNDECLARED, &mut Problems::default());
    skill.is_for_users_only
        || (!is_listed && agent.counts.conversations > 0 && load().is_some_and(|it| agent.backend.is_told_to_hide(&it)))
}

/// The skills that the agent's latest listings have cut short or left out.
fn of_listing(agent: &AgentData) -> Vec<Finding> {
    let (mut hidden, mut left_out) = (Vec::new(), Vec::new());
    let first_copies =
        agent.installed.iter().filter(|it| agent.copies_of(&it.name).take(1).all(|first| first.folder == it.folder));
    for skill in first_copies {
        let latest = agent.folders_with(skill).filter_map(|counts| counts.last_listing).max();
        let entry = agent.counts.skills.get(&skill.name).and_then(|counts| counts.last_entry.as_ref());
        if entry.map(|(time, _)| *time) < latest && Some(skill.changed) <= latest {
            left_out.extend((!skill.is_conditional && !is_kept_from_model(agent, skill)).then_some(skill));
        } else if let Some((time, entry)) = entry.filter(|(_, entry)| entry.size > 0) {
            hidden.extend(is_cut(&entry.description, skill, skill.changed <= *time).then_some(skill));
        }
    }
    let finding = |(kind, skills): (Kind, Vec<&InstalledSkill>)| {
        // The agent's budget is shared by all its skills.
        let roots: IndexSet<_> = skills.iter().filter_map(|skill| Some(host::typed(skill.folder.parent()?))).collect();
        (!skills.is_empty()).then(|| Finding {
            kind,
            skills: skills.iter().map(|skill| skill.name.clone()).collect(),
            agents: vec![agent.name()],
            paths: skills.iter().map(|skill| skill.folder.clone()).collect(),
            command: format!("caliper doctor {} -m {}", Vec::from_iter(roots).join(" "), agent.name()),
        })
    };
    // An agent whose budget has run out still describes some skill, if only one of its own.
    let entries = || agent.counts.skills.values().filter_map(|counts| counts.last_entry.as_ref());
    let latest = entries().map(|(time, _)| *time).max();
    let describes_any = entries().any(|(time, entry)| Some(*time) == latest && !entry.description.is_empty());
    [(if describes_any { Kind::Hidden } else { Kind::NamesOnly }, hidden), (Kind::NotOffered, left_out)]
        .into_iter()
        .filter_map(finding)
        .collect()
}

/// Whether `shown` is less than the skill's description. If the skill has been edited since, `shown` may be all of an
/// earlier one.
fn is_cut(shown: &str, skill: &InstalledSkill, is_unedited: bool) -> bool {
    let shown = text::squash(shown);
    let start = shown.strip_suffix("...").or(shown.strip_suffix('…')).unwrap_or(&shown);
    let is_marked = start.is_empty() || start.len() < shown.len();
    !shown.contains(&skill.description) && (is_marked || (is_unedited && skill.description.starts_with(start)))
}

/// The skills that have the name of an earlier one.
fn clashes(agent: &AgentData) -> Vec<Finding> {
    let kind = if agent.places.has_precedence { Kind::Shadowed } else { Kind::SameName };
    let (mut findings, mut by_name) = (Vec::new(), BTreeMap::<_, Vec<&InstalledSkill>>::new());
    for skill in &agent.installed {
        let earlier = by_name.entry(&skill.name).or_default();
        if let Some(first) = earlier.iter().find(|first| first.meets(skill)) {
            // An installer gives each agent a link or a copy, and one agent may see several of those.
            let is_for_another_agent = first.digest == skill.digest && first.project == skill.project;
            if !is_for_another_agent && host::real(&first.folder) != host::real(&skill.folder) {
                let [one, other] = [first, &skill].map(|it| host::typed(&it.folder.join(SKILL_FILE)));
                findings.push(Finding {
                    kind,
                    skills: vec![skill.name.clone()],
                    agents: vec![agent.name()],
                    paths: vec![first.folder.clone(), skill.folder.clone()],
                    command: format!("diff {one} {other}"),
                });
            }
        }
        earlier.push(skill);
    }
    findings
}

fn similar(agent: &AgentData, usage: &[SkillUsage]) -> Vec<Finding> {
    let offered: Vec<_> = agent.installed.iter().filter(|skill| !skill.is_for_users_only).collect();
    let descriptions: Vec<_> = offered.iter().map(|skill| skill.description.as_str()).collect();
    let mut findings = Vec::<Finding>::new();
    for mut pair in rivals::near_duplicates(&descriptions).into_iter().map(|pair| pair.map(|index| offered[index])) {
        pair.sort_by_key(|skill| &skill.name);
        let names = pair.map(|skill| skill.name.clone()).to_vec();
        if names[0] == names[1] || !pair[0].meets(pair[1]) || findings.iter().any(|known| known.skills == names) {
            continue;
        }
        // The skills come in the order of their use, so this is the one with more real prompts to test it on.
        let Some(tested) = usage.iter().find(|skill| names.contains(&skill.name)) else { continue };
        findings.push(Finding {
            kind: Kind::SimilarDescription,
            command: test_command(tested),
            skills: names,
            agents: vec![agent.name()],
            paths: pair.map(|skill| skill.folder.clone()).to_vec(),
        });
    }
    findings
}

/// The command that makes probes for an installed skill, of the user's own prompts if there are any.
fn test_command(skill: &SkillUsage) -> String {
    init_command(&skill.name, &skill.paths[0], if skill.has_prompts { "--from-logs" } else { "--draft" })
}

/// `caliper init` with `flags`, and with another name for the spec if the usual one is taken.
fn init_command(name: &str, folder: &Path, flags: &str) -> String {
    let name = name.rsplit(':').next().unwrap_or(name);
    let is_free =
        |stem: &str| [".eval.yaml", HISTORY_ENDING].iter().all(|end| !Path::new(&format!("{stem}{end}")).exists());
    let mut command = format!("caliper init {} {flags}", host::typed(folder));
    if !is_free(name) {
        let stem = (2..).map(|number| format!("{name}-{number}")).find(|stem| is_free(stem)).unwrap_or_default();
        command += &format!(" -o {}", text::shell_word(&format!("{stem}.eval.yaml")));
    }
    command
}
