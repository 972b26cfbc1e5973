//! How the arms of one spec differ in what is installed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::changed::{self, EarlierDescriptions};
use super::suite::Suite;
use super::{Options, Subject, against};
use crate::agent::Services;
use crate::base::{Error, Result, text};
use crate::input::mcp::Servers;
use crate::input::plugin::{self, Plugin};
use crate::input::rules::Rules;
use crate::input::skill::Skill;
use crate::input::skill::sections::{self, Section};
use crate::input::spec::Task;
use crate::results::record::{ArmKind, DEFAULT_K, RemovedSection};

#[derive(Clone, Default)]
pub struct Variant {
    pub without_skills: BTreeSet<String>,
    pub without_plugins: BTreeSet<String>,
    pub without_servers: BTreeSet<String>,
    /// Each as a heading, after the name of its skill or rules file.
    pub without_sections: BTreeSet<(String, String)>,
    /// The name of the rules file, if that is left out.
    pub without_rules: Option<String>,
    pub arm: ArmKind,
    /// Another version of the subject. A skill in a plugin is replaced together with that plugin.
    pub replacement: Option<Subject>,
    /// What the neighbours of an earlier version were like, where they have changed since.
    pub earlier_neighbours: Arc<EarlierDescriptions>,
    /// Whether its arm runs only the tasks that test the body.
    pub skips_probes: bool,
    /// The most attempts that a trigger probe gets, if that may be fewer than other tasks get.
    pub most_at_a_probe: Option<u32>,
    /// What the report of its runs must say.
    pub warnings: BTreeSet<String>,
}

impl Variant {
    /// The variant that the others are compared with: the spec, less whichever of `ablate` it has.
    pub fn base(suite: &Suite, ablate: &[String]) -> Result<Self> {
        let mut variant = Self::default();
        for written in ablate {
            if suite.rules.as_ref().is_some_and(|rules| rules.name == *written) {
                variant.without_rules = Some(written.clone());
                continue;
            }
            let bare = |prefix| written.strip_prefix(prefix).unwrap_or(written);
            let skill = suite.skill_called(bare("skill:")).map(|skill| skill.name().to_string());
            let plugin = suite.plugin_called(written).map(|plugin| plugin.name.clone());
            let server = suite.server_called(bare("mcp:"));
            let readings =
                [("skill", "a skill", &skill), ("plugin", "a plugin", &plugin), ("mcp", "an MCP server", &server)];
            match &readings.iter().filter(|(.., found)| found.is_some()).collect::<Vec<_>>()[..] {
                [] => variant.without_sections.extend(section_named(written, suite)?),
                [(one, this, _), (other, that, _), ..] => {
                    return Err(Error::input(format!("`{written}` is both {this} and {that}"))
                        .hint(format!("write {one}:{written} or {other}:{written}")));
                }
                [_] => {
                    variant.without_skills.extend(skill);
                    variant.without_plugins.extend(plugin);
                    variant.without_servers.extend(server);
                }
            }
        }
        Ok(variant)
    }

    /// What is left out, as a run records it.
    pub fn ablated(&self) -> Vec<String> {
        let servers = self.without_servers.iter().map(|name| format!("mcp:{name}"));
        let sections = self.without_sections.iter().map(|(skill, heading)| format!("{skill}#{heading}"));
        let plugins = self.without_plugins.iter().map(|name| plugin::label(name));
        let named = self.without_skills.iter().chain(&self.without_rules).cloned();
        Vec::from_iter(named.chain(plugins).chain(servers).chain(sections).collect::<BTreeSet<_>>())
    }

    /// This variant with `replacement`, which is the version that the user calls `version`.
    pub fn against(&self, version: &str, replacement: Subject) -> Self {
        Self { replacement: Some(replacement), ..self.as_arm(ArmKind::Against(version.to_owned())) }
    }

    fn without(&self, subject: &Subject) -> Self {
        // A probe has no success, and a skill that is not installed cannot load, so nothing would compare them.
        let mut variant = Self { most_at_a_probe: Some(0), ..self.as_arm(ArmKind::Control) };
        match subject {
            Subject::Skill(skill) => _ = variant.without_skills.insert(skill.name().to_string()),
            Subject::Plugins(plugins) => variant.without_plugins.extend(plugins.iter().map(|it| it.name.clone())),
            Subject::Rules(rules) => {
                // Rules can change which skills load.
                (variant.without_rules, variant.most_at_a_probe) = (Some(rules.name.clone()), None);
            }
        }
        variant
    }

    fn as_arm(&self, arm: ArmKind) -> Self {
        Self { arm, warnings: BTreeSet::new(), ..self.clone() }
    }

    /// Refuses `flag` if this variant, which is a base, already lacks what that flag would change.
    fn require(&self, subject: &Subject, flag: &str) -> Result<()> {
        let kind = match subject {
            Subject::Skill(skill) if self.lacks(skill) => "skill",
            Subject::Plugins(plugins) if plugins.iter().all(|it| self.without_plugins.contains(&it.name)) => "plugin",
            Subject::Rules(_) if self.without_rules.is_some() => "rules file",
            _ => return Ok(()),
        };
        let name = subject.name();
        Err(Error::input(format!(
            "--ablate leaves out `{name}`, the {kind} under test, so {flag} has nothing to compare"
        ))
        .hint("--control alone adds the arm without it"))
    }

    /// The rules file to install.
    pub fn rules(&self, suite: &Suite) -> Option<Rules> {
        let rules = match &self.replacement {
            Some(Subject::Rules(rules)) => rules,
            _ => suite.rules.as_ref().filter(|_| self.without_rules.is_none())?,
        };
        Some(match &self.sections_of(&rules.name, &rules.text)[..] {
            [] => rules.clone(),
            left_out => rules.with_text(&sections::without(&rules.text, left_out)),
        })
    }

    pub fn runs(&self, task: &Task) -> bool {
        (!self.skips_probes || tests_the_body(task)) && (task.has_control || self.arm != ArmKind::Control)
    }

    /// Whether `skill` is left out, by itself or with its plugin.
    pub fn lacks(&self, skill: &Skill) -> bool {
        self.without_skills.contains(&**skill.recorded_name())
            || self.without_plugins.iter().any(|plugin| skill.is_in(plugin))
    }

    /// The skills to install.
    pub fn skills(&self, suite: &Suite) -> Vec<Skill> {
        let under_test = suite.skill_under_test().map(|skill| &skill.folder);
        let as_it_was = |skill: &Skill| match self.earlier_neighbours.get(&skill.folder) {
            Some(earlier) if Some(&skill.folder) != under_test => {
                earlier.as_ref().map(|description| skill.with_description(description).unwrap_or(skill.clone()))
            }
            _ => Some(skill.clone()),
        };
        let mut skills: Vec<_> = suite.all_skills().filter_map(as_it_was).collect();
        match &self.replacement {
            Some(Subject::Skill(version)) => {
                for skill in skills.iter_mut().filter(|skill| skill.name() == version.recorded_name()) {
                    *skill = version.with_plugin(skill.plugin.clone());
                }
            }
            Some(Subject::Plugins(plugins)) => {
                // The tasks may know a skill by its plugin's name too.
                let as_known = |skill: &Skill| {
                    let Some(member) = &skill.plugin else { return skill.clone() };
                    match (suite.skill_called(&member.full_name), suite.skill_called(&member.id)) {
                        (Some(current), _) => skill.renamed(current.name().clone()),
                        (None, Some(in_its_folder)) => skill.as_version_of(in_its_folder),
                        (None, None) => skill.clone(),
                    }
                };
                for plugin in plugins {
                    let first = skills.iter().position(|skill| skill.is_in(&plugin.name)).unwrap_or(skills.len());
                    skills.retain(|skill| !skill.is_in(&plugin.name));
                    skills.splice(first..first, plugin.skills.iter().map(as_known));
                }
            }
            _ => {}
        }
        skills.into_iter().filter(|skill| !self.lacks(skill)).map(|skill| self.trimmed(skill)).collect()
    }

    /// The plugins to install.
    pub fn plugins(&self, suite: &Suite) -> Vec<Arc<Plugin>> {
        let versions = self.replacement.as_ref().map_or(&[][..], Subject::plugins);
        let version_of =
            |plugin: &Arc<Plugin>| Arc::clone(versions.iter().find(|it| it.name == plugin.name).unwrap_or(plugin));
        suite.plugins.iter().filter(|plugin| !self.without_plugins.contains(&plugin.name)).map(version_of).collect()
    }

    /// The MCP servers to start.
    pub fn servers(&self, suite: &Suite) -> Servers {
        let mut servers = suite.spec.mcp.clone();
        servers.extend(self.plugins(suite).iter().flat_map(|plugin| plugin.servers.clone()));
        servers.retain(|name, _| !self.without_servers.contains(name));
        servers
    }

    /// The sections that are left out of `body`, which is that of `owner`. Another version of it may not have them all.
    fn sections_of(&self, owner: &str, body: &str) -> Vec<Section> {
        let own = self.without_sections.iter().filter(|(name, _)| name == owner);
        own.filter_map(|(_, heading)| sections::find(body, heading).ok()).collect()
    }

    fn trimmed(&self, skill: Skill) -> Skill {
        match &self.sections_of(skill.recorded_name(), &skill.front.body)[..] {
            [] => skill,
            left_out => skill.with_body(&sections::without(&skill.front.body, left_out)),
        }
    }
}

/// A body cannot sway which skill loads first, only which it hands over to.
fn tests_the_body(task: &Task) -> bool {
    !task.is_probe() || task.activates.as_ref().is_some_and(|activates| activates.must.len() > 1)
}

/// A variant for each section of the subject that `base` has, or why there is none.
fn each_section(suite: &Suite, base: &Variant) -> Result<Vec<Variant>, String> {
    let owner = suite.subject_with_body().ok_or_else(|| suite.why_no_skill())?;
    let (name, body) = (owner.name(), owner.body().unwrap_or_default());
    if !suite.spec.tasks.iter().any(tests_the_body) {
        return Err("its tasks are trigger probes, which test only the description".to_owned());
    }
    let left_out = base.sections_of(&name, body);
    let length_without = |more: Option<&Section>| {
        let rest = sections::without(body, left_out.iter().chain(more));
        if let Subject::Rules(rules) = &owner { rules.with_text(&rest).length() } else { rest.chars().count() }
    };
    let mut variants = Vec::new();
    for section in sections::outline(body) {
        let tokens = text::tokens(length_without(None) - length_without(Some(&section)));
        if tokens > 0 {
            let mut variant =
                base.as_arm(ArmKind::WithoutSection(RemovedSection { heading: section.heading.clone(), tokens }));
            variant.without_sections.insert((name.clone(), section.heading));
            variants.push(Variant { skips_probes: true, ..variant });
        }
    }
    if variants.is_empty() {
        return Err("what is installed of its body has no two sections of one level".to_owned());
    }
    Ok(variants)
}

fn control(suite: &Suite, base: &Variant) -> Result<Vec<Variant>, String> {
    let subject = suite.subject().ok_or("the spec has no skill")?;
    if !suite.spec.tasks.iter().any(|task| task.has_control) {
        return Err("none of its tasks can be done without it".to_owned());
    }
    Ok(vec![base.without(&subject)])
}

/// The name and the heading that `NAME#Heading` means, if `suite` has a skill or a rules file of that name.
fn section_named(written: &str, suite: &Suite) -> Result<Option<(String, String)>> {
    let bare = written.strip_prefix("skill:").unwrap_or(written);
    let heading_after = |name: &str| bare.strip_prefix(name)?.strip_prefix('#');
    let of_skills = suite.all_skills().map(|it| (&**it.name(), &*it.front.body, it.names().find_map(heading_after)));
    let of_rules = suite.rules.iter().map(|it| (&*it.name, &*it.text, heading_after(&it.name)));
    let Some((name, body, Some(heading))) = of_skills.chain(of_rules).find(|(.., heading)| heading.is_some()) else {
        return Ok(None);
    };
    let section = sections::find(body, heading).map_err(|error| error.within(&format!("cannot ablate `{written}`")))?;
    Ok(Some((name.to_owned(), section.heading)))
}

/// The variants of each suite, the base first.
pub async fn of_each(suites: &[Suite], options: &Options, services: &Services) -> Result<Vec<Vec<Variant>>> {
    if !options.only_changed {
        refuse_unknown(&options.ablate, suites)?;
    }
    let mut bases = suites.iter().map(|suite| Variant::base(suite, &options.ablate)).collect::<Result<Vec<_>>>()?;
    let mut others = vec![Vec::new(); suites.len()];
    // For each flag and each suite, the variants that the flag adds or why there are none.
    let mut added = Vec::<(String, Vec<_>)>::new();
    let with_bases = || suites.iter().zip(&bases);
    if options.control {
        added.push(("--control".to_owned(), with_bases().map(|(suite, base)| control(suite, base)).collect()));
    }
    for version in &options.against {
        let mut earlier_neighbours = Arc::default();
        if options.only_changed {
            earlier_neighbours = Arc::new(changed::earlier_descriptions(version, suites).await?);
        }
        let variant = |(found, base): (Result<_, String>, &Variant)| {
            Ok(vec![Variant { earlier_neighbours: Arc::clone(&earlier_neighbours), ..base.against(version, found?) }])
        };
        let found = against::versions(version, suites, services).await?;
        added.push((format!("--against {version}"), found.into_iter().zip(&bases).map(variant).collect()));
    }
    if options.each_section {
        added
            .push(("--each-section".to_owned(), with_bases().map(|(suite, base)| each_section(suite, base)).collect()));
    }
    for (flag, of_suites) in added {
        // A skill that is new has no earlier version, and must not keep the others from being compared.
        if let Some(Err(why)) =
            of_suites.first().filter(|_| !options.only_changed && of_suites.iter().all(Result::is_err))
        {
            let name = suites[0].name();
            return Err(Error::input(format!("{flag} has nothing to compare `{name}` with: {why}")));
        }
        for (index, variants) in of_suites.into_iter().enumerate() {
            match variants {
                Ok(variants) => {
                    let suite = &suites[index];
                    let is_of_sections = variants[0].arm.section().is_some();
                    if let Some(changed) = if is_of_sections { suite.subject_with_body() } else { suite.subject() } {
                        bases[index].require(&changed, &flag)?;
                    }
                    others[index].extend(variants);
                }
                Err(why) if options.gate.fails_on_regression && why.starts_with(against::OUT_OF_REACH) => {
                    let spec = &suites[index].spec.name;
                    return Err(Error::environment(format!(
                        "{flag} cannot rule out a regression in `{spec}`, since {why}"
                    )));
                }
                Err(why) => _ = bases[index].warnings.insert(format!("there is no arm for {flag}, since {why}")),
            }
        }
    }
    // Round after round of probes would answer no question of this command's.
    for (base, others) in bases.iter_mut().zip(&others).filter(|_| options.until_sure) {
        if !others.is_empty() && options.gate.min_activation.is_none() {
            base.skips_probes = others.iter().all(|other| other.skips_probes);
            let are_uncompared = others.iter().all(|other| other.skips_probes || other.arm == ArmKind::Control);
            base.most_at_a_probe = (are_uncompared && !base.skips_probes).then_some(DEFAULT_K);
        }
    }
    Ok(bases.into_iter().zip(others).map(|(base, others)| [vec![base], others].concat()).collect())
}

/// Refuses a name under `--ablate` that no spec has.
fn refuse_unknown(ablate: &[String], suites: &[Suite]) -> Result<()> {
    for written in ablate {
        let mut variants = suites.iter().map(|suite| Variant::base(suite, std::slice::from_ref(written)));
        if variants.all(|variant| variant.is_ok_and(|variant| variant.ablated().is_empty())) {
            let skills = suites.iter().flat_map(Suite::all_skills).map(|skill| skill.name().to_string());
            let plugins = suites.iter().flat_map(|suite| &suite.plugins).map(|plugin| plugin::label(&plugin.name));
            let servers = suites.iter().flat_map(Suite::servers).map(|(name, _)| format!("mcp:{name}"));
            let rules = suites.iter().flat_map(|suite| &suite.rules).map(|rules| rules.name.clone());
            let declared: indexmap::IndexSet<_> = skills.chain(plugins).chain(rules).chain(servers).collect();
            let hint = text::suggest(written, &declared.iter().map(String::as_str).collect::<Vec<_>>(), "declared");
            return Err(Error::input(format!("cannot ablate `{written}`: the spec does not declare it")).hint(hint));
        }
    }
    Ok(())
}
