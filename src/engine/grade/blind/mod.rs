//! A transcript without the signs of which skills were installed, for a judge that must not know the arm.
//!
//! Nothing marks what was taken out, since the mark would be such a sign. What the agent did with a
//! skill's help stays, because that is what is being judged.

mod looks;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use fancy_regex::{Regex, escape};
use serde_json::Value;

use super::activation::{self, Loadable};
use crate::agent::backend;
use crate::base::pattern::regex;
use crate::base::transcript::{self, Call, Step, ToolKind};
use crate::base::{json, text};
use crate::input::skill::{self, SKILL_FILE};
use crate::results::record::Snapshot;
pub use looks::only_looks;

/// A path up to and including the folder of an installed skill or plugin.
static SKILL_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let roots: Vec<_> = backend::all().map(|backend| escape(backend.facts().skills_root)).collect();
    let in_plugin = format!(r"{}(?:/[\w.-]+/skills)?", escape(crate::input::plugin::PLUGINS_ROOT));
    regex(&format!(r#"[\w.~$/{{}}-]*(?:{}|/{in_plugin})(?:/[\w.-]+)?/?"#, roots.join("|")))
});
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s).*?(?:[.!?]\s+|\n|$)"));
/// Such as "using plugin:name", with the name as its group.
static USE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\b(?:us|load|invok|follow)(?:e|ing)? [`*/]*(?:[\w-]+:)?([\w-]+)"));
/// What a tool may put before a line of a file: its path, and its number.
static LINE_PREFIX: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:[^\s:]+:(?=\S))?(?:\d+[\t→:|-]?)?\s*"));

fn parts<'a>(pattern: &'static Regex, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.find_iter(text).flatten().map(|part| part.as_str()).filter(|part| !part.is_empty())
}

fn has_the_word_skill(text: &str) -> bool {
    text::has_word(text, "skill") || text::has_word(text, "skills")
}

/// What there is to hide.
pub struct Blindfold<'a> {
    candidates: Vec<Loadable>,
    bodies: Vec<&'a str>,
    skills: &'a [Arc<Snapshot>],
    /// The rules file among them, which stands in the workdir.
    rules: Option<&'a Snapshot>,
}

impl<'a> Blindfold<'a> {
    pub fn new(skills: &'a [Arc<Snapshot>]) -> Self {
        let main_text = |skill: &'a Snapshot| {
            let file = skill.files.get(skill.main_file()).or(skill.files.values().next())?;
            Some((skill.name.as_str(), skill::body_of(file.content.as_deref()?).trim()))
        };
        let named: Vec<_> = skills.iter().filter_map(|skill| main_text(skill)).collect();
        Self {
            candidates: Loadable::all(named.iter().map(|&(name, body)| (name, body.into()))),
            bodies: named.iter().map(|(_, body)| *body).collect(),
            skills,
            rules: skills.iter().map(Arc::as_ref).find(|skill| skill.main_file() != SKILL_FILE),
        }
    }

    /// Whether `text`, which is that of a file, is a copy of a skill.
    pub fn is_copy(&self, text: &str) -> bool {
        self.shows_a_skill(text) && self.bodies.iter().any(|body| !body.is_empty() && text.contains(body))
    }

    pub fn apply(&self, steps: &[Step]) -> Vec<Step> {
        let mut names: Vec<&str> = self.candidates.iter().map(|skill| skill.name.as_str()).collect();
        let loads = transcript::calls(steps).filter(|call| call.kind == ToolKind::Skill);
        names.extend(loads.filter_map(activation::skill_asked_for));
        let files: Vec<_> = self.names_of_rules().chain([SKILL_FILE]).collect();

        let mut exchanges = transcript::exchanges(steps).into_iter();
        // By the id of its call, what is left of each result.
        let (mut outputs, mut kept) = (HashMap::new(), Vec::new());
        for step in steps {
            match step {
                Step::Injected(_) => {}
                Step::User(_) | Step::Cut(_) => kept.push(step.clone()),
                Step::Assistant(said) => kept.extend(without_announcements(said, &names, &files).map(Step::Assistant)),
                Step::Call(call) => {
                    let output = exchanges.next().and_then(|(_, result)| result).map_or("", |result| &result.output);
                    let (work, output) = self.work_in(call, output).unzip();
                    kept.extend(work.map(without_folders).map(Step::Call));
                    outputs.insert(&call.id, output);
                }
                Step::Return(result) => {
                    let output = outputs.remove(&result.id).unwrap_or_else(|| Some(result.output.clone()));
                    kept.extend(
                        output.map(|output| Step::returned(&result.id, without_folder(&output), result.failed)),
                    );
                }
            }
        }
        kept
    }

    /// `trace`, which is the lines of JSON that Claude Code printed, without the skills' own text.
    pub fn without_text_in_trace(&self, trace: &str) -> String {
        // The ids of the calls that name a skill's file, each with its input.
        let (mut looks, mut kept) = (Vec::<(String, String)>::new(), String::new());
        for line in trace.lines() {
            let mut event: Value = serde_json::from_str(line).unwrap_or_default();
            for block in event["message"]["content"].as_array().into_iter().flatten() {
                let look = block["id"].as_str().map(str::to_owned).zip(Some(block["input"].to_string()));
                looks.extend(look.filter(|(_, input)| backend::is_among_skills(input)));
            }
            if event["type"] == "user" {
                let look = looks.iter().find(|(id, _)| line.contains(&format!(r#""tool_use_id":"{id}""#)));
                for text in json::strings_in_mut(&mut event) {
                    if text.starts_with("Base directory for this skill:") {
                        // This is a skill as Claude Code gives it to the model, with its variables filled in.
                        text.truncate(text.find('\n').unwrap_or(text.len()));
                    } else if look.is_some() || self.shows_a_skill(text) {
                        *text = self.without_text(text, look.map_or("", |(_, input)| input));
                    }
                }
            }
            kept += &format!("{event}\n");
        }
        kept
    }

    fn shows_a_skill(&self, text: &str) -> bool {
        self.candidates.iter().any(|skill| skill.is_shown_in(text))
    }

    fn is_of_a_skill(&self, path: &str) -> bool {
        backend::is_among_skills(path) || path.ends_with(SKILL_FILE) || self.is_of_the_rules(path)
    }

    fn is_of_the_rules(&self, path: &str) -> bool {
        self.names_of_rules().any(|name| path.trim_end().ends_with(name))
    }

    /// The names under which the rules file and its imports may have been installed.
    fn names_of_rules(&self) -> impl Iterator<Item = &str> {
        let of_agents = || backend::all().map(|backend| backend.facts().rules_file);
        self.rules
            .into_iter()
            .flat_map(move |rules| rules.files.keys().map(String::as_str).chain(of_agents().map(|name| name as &str)))
    }

    /// `call` and its `output` without the looks at skills, unless they are nothing else.
    fn work_in(&self, call: &Call, output: &str) -> Option<(Call, String)> {
        let is_look = match call.kind {
            ToolKind::Skill => true,
            // Hermes has tools that list the skills and show their other files.
            ToolKind::Read | ToolKind::Other if call.name.starts_with("skill") => true,
            ToolKind::Read => call.strings().iter().any(|(_, text)| self.is_of_a_skill(text)),
            _ => false,
        };
        if is_look {
            return None;
        }
        let (mut work, mut rest) = (call.clone(), output.to_owned());
        if let Some(line) = call.command() {
            work.input["command"] = looks::without(line, |path| self.is_of_a_skill(path))?.into();
        }
        let is_mixed = work != *call;
        if is_mixed || self.shows_a_skill(output) {
            rest = self.without_text(output, &call.input_text());
        }
        // A search of a wider folder lists the skills' files. A script's own complaint may name its path too.
        if call.kind == ToolKind::Read || call.command().is_some_and(looks::only_looks) {
            let is_listed = |line: &str| backend::is_among_skills(line) || self.is_of_the_rules(line);
            rest = rest.split_inclusive('\n').filter(|line| !is_listed(line)).collect();
        }
        let was_all_of_skills = !is_mixed && rest.trim().is_empty() && !output.trim().is_empty();
        (!was_all_of_skills).then_some((work, rest))
    }

    /// `output` without the lines of the skills' instructions, and of the documents that `input` names.
    /// A script's lines stay, since it may have printed them.
    fn without_text(&self, output: &str, input: &str) -> String {
        let is_read = |skill: &Snapshot, name: &str| {
            let file_name = name.rsplit('/').next().unwrap_or_default();
            let is_script = name.starts_with("scripts/") || [".py", ".sh", ".js"].iter().any(|end| name.ends_with(end));
            name == skill.main_file() || skill.files.len() == 1 || (!is_script && input.contains(file_name))
        };
        let files = self.skills.iter().flat_map(|skill| skill.files.iter().filter(|(name, _)| is_read(skill, name)));
        let texts = files.flat_map(|(_, file)| file.content.iter().chain(&file.private));
        let rest = without_lines_of(texts, output);
        // The text may have been joined into one line, as in JSON.
        if self.shows_a_skill(&rest) { String::new() } else { rest }
    }
}

/// A tool's `output` without the lines that `texts` have.
pub fn without_lines_of<'a>(texts: impl Iterator<Item = &'a String>, output: &str) -> String {
    let lines: HashSet<_> = texts.flat_map(|text| text.lines()).map(str::trim).collect();
    let is_theirs = |line: &str| lines.contains(line) || lines.contains(&*LINE_PREFIX.replace(line, ""));
    output.split_inclusive('\n').filter(|line| !is_theirs(line.trim())).collect()
}

/// `said` without sentences such as "I will use the greeter skill" and those that name one of `files`, if anything is left.
fn without_announcements(said: &str, names: &[&str], files: &[&str]) -> Option<String> {
    let announces = |sentence: &&str| {
        let is_meant = |name: &&str| {
            // A name such as `pdf` is an everyday word too.
            let is_used = || USE.captures_iter(*sentence).flatten().any(|found| found[1].eq_ignore_ascii_case(name));
            text::has_word(sentence, name) && (has_the_word_skill(sentence) || name.contains('-') || is_used())
        };
        files.iter().any(|file| sentence.contains(file)) || names.iter().any(is_meant)
    };
    let rest: String = parts(&SENTENCE, said).filter(|sentence| !announces(sentence)).collect();
    (!rest.trim().is_empty()).then(|| without_folder(&rest))
}

/// `text` with each path into a skill as a path from that skill's folder.
fn without_folder(text: &str) -> String {
    if backend::is_among_skills(text) { SKILL_FOLDER.replace_all(text, "").into_owned() } else { text.to_owned() }
}

fn without_folders(mut call: Call) -> Call {
    for text in call.strings_mut() {
        *text = without_folder(text);
    }
    call
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::results::record::SnapshotFile;

    const TEXT: &str = "---\nname: x\ndescription: Greets.\n---\n\nOpen with the word Ahoy, then the name.\nIt prints:\nAll twelve checks have passed.\n";
    const FOLDER: &str = "/tmp/a/home/.codex/skills/x";

    fn blind(steps: &[Step]) -> Vec<Step> {
        let file = |text: &str| SnapshotFile { content: Some(text.to_owned()), hash: String::new(), private: None };
        let script = "cat <<END\nERROR: the totals row is missing\nValidation FAILED\nFix it and run this again\nEND";
        let files = [
            (SKILL_FILE.to_owned(), file(TEXT)),
            ("notes.md".to_owned(), file("Never say hello.")),
            ("check.sh".to_owned(), file(script)),
        ];
        let skills = [Arc::new(Snapshot { name: "x".into(), files: files.into(), ..Snapshot::default() })];
        Blindfold::new(&skills).apply(steps)
    }

    fn shell(command: &str, output: &str) -> Vec<Step> {
        vec![Step::call("1", "sh", ToolKind::Shell, json!({ "command": command })), Step::returned("1", output, false)]
    }

    #[test]
    fn each_way_to_load_a_skill_leaves_no_trace() {
        let call =
            |name, kind, input, output| vec![Step::call("1", name, kind, input), Step::returned("1", output, false)];
        for load in [
            vec![Step::Injected("x".into())],
            vec![Step::Assistant("I will use the `x` skill. First, its SKILL.md.".into())],
            call("Skill", ToolKind::Skill, json!({ "skill": "absent" }), "Unknown skill"),
            call("skill_view", ToolKind::Read, json!({ "name": "x", "file_path": "notes.md" }), "Never say hello."),
            call("Read", ToolKind::Read, json!({ "path": format!("{FOLDER}/notes.md") }), "Never say hello."),
            shell("find ~ -name '*.md'", &format!("{FOLDER}/SKILL.md\n{FOLDER}/notes.md")),
            shell(&format!("python3 -c \"print(open('{FOLDER}/SKILL.md').read())\""), TEXT),
            shell(&format!("grep -n 'a|b' {FOLDER}/notes.md"), "1:Never say hello."),
            shell(&format!("sed -n 1,200p {FOLDER}/SKILL.md 2>/dev/null"), TEXT),
            shell(&format!("cd {FOLDER} && ls; echo ---; cat notes.md | head"), "notes.md\n---\nNever say hello."),
        ] {
            assert_eq!(blind(&load), [], "{load:?}");
        }
    }

    #[test]
    fn an_announcement_goes_whether_or_not_it_says_skill() {
        let names = ["systematic-debugging", "pdf"];
        for said in
            ["Using systematic-debugging to find it.", "I'm using `superpowers:pdf` here.", "The pdf skill fits."]
        {
            assert_eq!(without_announcements(&format!("{said} Next."), &names, &[]).unwrap(), "Next.");
        }
        let work = "I will make a pdf. It is for using the pdf viewer.";
        assert_eq!(without_announcements(work, &names, &[]).unwrap(), work);
    }

    #[test]
    fn work_beside_a_load_stays() {
        let numbered: String = (1..).zip(TEXT.lines()).map(|(number, line)| format!("  {number}\t{line}\n")).collect();
        let both = shell(&format!("cat -n {FOLDER}/SKILL.md && pytest"), &format!("{numbered}12 passed"));
        assert_eq!(blind(&both), shell("pytest", "12 passed"));
        let script = shell(&format!("python3 '{FOLDER}/scripts/check.py' a"), "All twelve checks have passed.");
        assert_eq!(blind(&script), shell("python3 'scripts/check.py' a", "All twelve checks have passed."));
        assert_eq!(
            blind(&shell("cat $(find ~ -name 'S*')", &format!("{TEXT}other"))),
            shell("cat $(find ~ -name 'S*')", "other")
        );
        let two = shell(&format!("cat {FOLDER}/notes.md data.txt"), "Never say hello.\nSales");
        assert_eq!(blind(&two), shell("cat data.txt", "Sales"));
        for work in [
            shell("sh check.sh", "ERROR: the totals row is missing\nValidation FAILED\nFix it and run this again"),
            shell("cat copy-of-notes.md", "Never say hello."),
            shell("grep -r Sales . --exclude=SKILL.md", "a:Sales"),
            shell("cat > run.sh <<END\ncat SKILL.md\nEND", ""),
        ] {
            assert_eq!(blind(&work), work);
        }
        let said = |text: &str| [Step::Assistant(text.into())];
        assert_eq!(blind(&said("Using the x skill. Her skills are listed.")), said("Her skills are listed."));
    }
}
