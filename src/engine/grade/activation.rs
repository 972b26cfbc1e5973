//! Which skills an attempt loaded. A skill has loaded when its text reached the model.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::shell;
use crate::agent::backend;
use crate::base::transcript::{self, Call, Return, Step, ToolKind};
use crate::input::skill::rivals;
use crate::input::variables;

/// A skill's opening lines identify it once they are this long.
const DISTINCTIVE_LENGTH: usize = 40;
const OPENING_LENGTH: usize = 200;
/// A shorter line could be anybody's words.
const SHORTEST_TELLING_LINE: usize = 20;
/// A read that skips a skill's opening is a load if it shows this many other lines.
const LINES_OF_A_LOAD: usize = 3;

/// What is needed to recognise a skill in a transcript.
#[derive(Clone, Debug)]
pub struct Loadable {
    pub name: String,
    /// The names that the skill has in a plugin.
    pub other_names: Vec<String>,
    body: Arc<str>,
    /// The first lines of its body, trimmed, since tools add line numbers.
    opening: Vec<String>,
    /// Whether the opening could be any text, or another skill's.
    needs_name: bool,
}

impl Loadable {
    /// Candidates for skills given as (name, body).
    pub fn all<'a>(skills: impl IntoIterator<Item = (&'a str, Arc<str>)>) -> Vec<Self> {
        let mut all: Vec<Self> = skills.into_iter().map(|(name, body)| Self::new(name, body)).collect();
        let mut uses = HashMap::<_, usize>::new();
        for candidate in &all {
            *uses.entry(candidate.opening.clone()).or_default() += 1;
        }
        for candidate in &mut all {
            candidate.needs_name |= uses[&candidate.opening] > 1;
        }
        all
    }

    fn new(name: &str, body: Arc<str>) -> Self {
        let (mut opening, mut length) = (Vec::new(), 0);
        // The agent is shown a path in place of a plugin's variable.
        let [root, data] = variables::PLUGIN_VARIABLES;
        let lines = body.lines().flat_map(|line| line.split(root)).flat_map(|part| part.split(data));
        for line in lines.map(str::trim).filter(|line| !line.is_empty()).take(4) {
            if length < OPENING_LENGTH {
                opening.push(line[..line.floor_char_boundary(OPENING_LENGTH)].to_owned());
                length += line.len();
            }
        }
        Self { name: name.to_owned(), other_names: Vec::new(), body, opening, needs_name: length < DISTINCTIVE_LENGTH }
    }

    fn is_called(&self, name: &str) -> bool {
        self.name == name || self.other_names.iter().any(|other| other == name)
    }

    /// Whether `output` holds the start of the skill's text.
    pub fn is_shown_in(&self, output: &str) -> bool {
        self.opening.iter().all(|line| output.contains(line)) && (!self.needs_name || self.has_name_line_in(output))
    }

    /// Whether `output` has the line of the skill's front matter that gives its name.
    fn has_name_line_in(&self, output: &str) -> bool {
        let mut names = output.lines().filter_map(|line| line.split_once("name:"));
        names.any(|(_, name)| name.trim().trim_matches(['"', '\'']) == self.name)
    }

    fn is_partly_shown_in(&self, output: &str) -> bool {
        let lines: Vec<_> = self.body.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let is_shown = |line: &&&str| output.contains(**line);
        let telling = lines.iter().filter(|line| line.len() >= SHORTEST_TELLING_LINE).filter(is_shown);
        telling.count() >= LINES_OF_A_LOAD || (!lines.is_empty() && lines.iter().all(|line| is_shown(&line)))
    }

    /// Whether `text` holds `NAME/SKILL.md` as the end of a path.
    fn is_named_in(&self, text: &str) -> bool {
        let suffix = format!("{}/SKILL.md", self.name);
        let continues = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
        text.match_indices(&suffix).any(|(start, _)| {
            let (before, after) = (&text[..start], &text[start + suffix.len()..]);
            let goes_on = after.starts_with('/')
                || after.trim_start_matches('.').starts_with(continues)
                || after.starts_with('~');
            !before.ends_with(continues) && !before.ends_with('.') && !goes_on
        })
    }

    /// Whether `call` asks for the skill, or names a `SKILL.md` in a folder of its name.
    fn is_asked_for(&self, call: &Call, words: &[String]) -> bool {
        match call.kind {
            // A model may put a plugin's name in front, and then be told that there is no such skill.
            ToolKind::Skill => skill_asked_for(call)
                .is_some_and(|name| self.is_called(name) || name.rsplit(':').next() == Some(&self.name)),
            ToolKind::Shell => words.iter().any(|word| self.is_named_in(word)),
            ToolKind::Read | ToolKind::Other => call.strings().iter().any(|(_, text)| self.is_named_in(text)),
            ToolKind::Write | ToolKind::Edit | ToolKind::Note => false,
        }
    }

    /// Whether a call that asked for the skill got its text.
    fn is_given_by(&self, call: &Call, result: &Return) -> bool {
        match call.kind {
            ToolKind::Skill => !result.failed && skill_asked_for(call).is_some_and(|name| self.is_called(name)),
            _ if self.is_partly_shown_in(&result.output) => true,
            // Gemini CLI does not report what a read gave. A read that gave only the front matter is no load.
            ToolKind::Read => {
                let is_partial = ["pattern", "offset"].iter().any(|key| call.input.get(key).is_some());
                let is_installed = |path: &str| self.is_named_in(path) && backend::is_among_skills(path);
                !result.failed
                    && !is_partial
                    && call.strings().iter().any(|(_, path)| is_installed(path))
                    && !self.has_name_line_in(&result.output)
            }
            _ => false,
        }
    }

    /// A shell command can exit 0 although its read failed, and Gemini CLI never reports an exit code.
    fn is_refused_in(&self, result: &Return) -> bool {
        let complaints = ["No such file", "Permission denied", "Not a directory"];
        let complains =
            |line: &str| self.is_named_in(line) && complaints.iter().any(|complaint| line.contains(complaint));
        result.failed || result.output.lines().any(complains)
    }
}

/// The name that a call of the agent's own tool for skills gives.
pub fn skill_asked_for(call: &Call) -> Option<&str> {
    let mut names = ["skill", "name", "skill_name"].into_iter().filter_map(|key| call.input[key].as_str());
    names.find(|name| !name.is_empty())?.trim().rsplit('/').next()
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Observed {
    pub loaded: BTreeSet<String>,
    /// Asked for without success, and never loaded.
    pub reached_for: BTreeSet<String>,
    /// The id of the first call that loaded each skill.
    calls: HashMap<String, String>,
}

pub fn observe(steps: &[Step], candidates: &[Loadable]) -> Observed {
    let mut seen = Observed::default();
    for step in steps {
        if let Step::Injected(name) = step
            && candidates.iter().any(|candidate| candidate.name == *name)
        {
            seen.loaded.insert(name.clone());
        }
    }
    let exchanges = transcript::exchanges(steps);
    let fork = running_fork(&exchanges);
    for (call, result) in exchanges {
        let words = reading_words(call);
        let can_show = matches!(call.kind, ToolKind::Shell | ToolKind::Read | ToolKind::Other);
        for skill in candidates {
            let asked = skill.is_asked_for(call, &words);
            let has_loaded = match result {
                Some(result) => {
                    (can_show && skill.is_shown_in(&result.output)) || (asked && skill.is_given_by(call, result))
                }
                None => asked && fork.is_some_and(|fork| fork.id == call.id),
            };
            if has_loaded {
                seen.calls.entry(skill.name.clone()).or_insert_with(|| call.id.clone());
                seen.loaded.insert(skill.name.clone());
            } else if asked && result.is_none_or(|result| skill.is_refused_in(result)) {
                seen.reached_for.insert(skill.name.clone());
            }
        }
    }
    seen.reached_for.retain(|name| !seen.loaded.contains(name));
    seen
}

/// The skill whose text the agent had read by the time that it loaded `skill`, and which calls for it.
pub fn caller_of<'a>(skill: &str, seen: &Observed, steps: &[Step], candidates: &'a [Loadable]) -> Option<&'a str> {
    let id = seen.calls.get(skill)?;
    let place = steps.iter().position(|step| matches!(step, Step::Call(call) if call.id == *id))?;
    let earlier = observe(&steps[..place], candidates).loaded;
    let mut read = candidates.iter().filter(|other| other.name != skill && earlier.contains(&other.name));
    read.find(|other| rivals::is_called_for(skill, &other.body)).map(|other| other.name.as_str())
}

/// Whether a call that asks for one of `candidates` is still running, and may yet load it.
pub fn is_loading(steps: &[Step], candidates: &[Loadable], seen: &Observed) -> bool {
    let open = transcript::exchanges(steps).into_iter().filter(|(_, result)| result.is_none());
    let mut unloaded = candidates.iter().filter(|skill| !seen.loaded.contains(&skill.name));
    let open: Vec<_> = open.map(|(call, _)| (call, reading_words(call))).collect();
    unloaded.any(|skill| open.iter().any(|(call, words)| skill.is_asked_for(call, words)))
}

fn reading_words(call: &Call) -> Vec<String> {
    call.command().map(shell::reading_words).unwrap_or_default().concat()
}

/// A skill with `context: fork` returns only when its subagent has done the whole job. This gives the call of such a
/// skill if that job is under way, since the subagent has the skill's text.
fn running_fork<'a>(exchanges: &[(&'a Call, Option<&Return>)]) -> Option<&'a Call> {
    let mut open = exchanges.iter().enumerate().filter(|(_, (call, result))| result.is_none() && !call.by_subagent);
    let (Some((index, (call, _))), None) = (open.next(), open.next()) else { return None };
    let later = &exchanges[index + 1..];
    let has_begun = !later.is_empty() && later.iter().all(|(call, _)| call.by_subagent);
    (call.kind == ToolKind::Skill && has_begun).then_some(call)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::agent::backend;
    use crate::agent::backend::tests::{replay, stream};
    use ToolKind::*;

    const BODY: &str = "Open with the word Ahoy, then the person's name.\nSign off.";

    const INSTALLED: &str = "/h/.gemini/skills/x/SKILL.md";

    /// What one call makes of the skill `x`.
    fn after(kind: ToolKind, input: Value, output: &str, failed: bool) -> &'static str {
        let steps = [
            Step::call("0", "Bash", Shell, json!({"command": "ls"})),
            Step::call("1", "tool", kind, input),
            Step::returned("1", output, failed),
            Step::returned("0", "", false),
        ];
        let seen = observe(&steps, &Loadable::all([("x", BODY.into()), ("y", "Short.".into())]));
        assert!(!seen.loaded.contains("y"));
        match (seen.loaded.contains("x"), seen.reached_for.contains("x")) {
            (true, _) => "loaded",
            (_, true) => "reached for",
            _ => "not loaded",
        }
    }

    #[test]
    fn a_call_loads_a_skill_only_if_it_succeeds() {
        assert_eq!(after(Skill, json!({"skill": "/x"}), "", false), "loaded");
        assert_eq!(after(Skill, json!({"skill": "x"}), "Unknown skill", true), "reached for");
        assert_eq!(after(Skill, json!({"skill": "pack:x"}), "Unknown skill", true), "reached for");
        assert_eq!(after(Skill, json!({"skill": "pack:x"}), "", false), "not loaded");
        assert_eq!(after(Read, json!({"path": INSTALLED}), "", false), "loaded");
        assert_eq!(after(Read, json!({"path": INSTALLED}), "", true), "reached for");
        let missing = "cat: r0/x/SKILL.md: No such file or directory";
        assert_eq!(after(Shell, json!({"command": "cat r0/x/SKILL.md; ls"}), missing, false), "reached for");
    }

    #[test]
    fn a_path_that_is_named_is_no_load() {
        for (command, output) in [("ls -l", INSTALLED), ("test -f", ""), ("wc -l", "7"), ("head -3", "---\nname: x")] {
            let input = json!({"command": format!("{command} {INSTALLED}")});
            assert_eq!(after(Shell, input, output, false), "not loaded", "{command}");
        }
        assert_eq!(after(Read, json!({"path": INSTALLED, "limit": 2}), "1 ---\n2 name: x", false), "not loaded");
        assert_eq!(after(Read, json!({"path": INSTALLED, "pattern": "z"}), "No matches", false), "not loaded");
        assert_eq!(after(Read, json!({"path": INSTALLED, "offset": 3}), "3 description: Hi", false), "not loaded");
        for output in ["", "name: x\nAnother text altogether, about greeting people."] {
            assert_eq!(after(Read, json!({"path": "docs/x/SKILL.md"}), output, false), "not loaded");
        }
    }

    #[test]
    fn a_read_from_the_middle_is_a_load() {
        let lines: Vec<_> = (1..20).map(|number| format!("This is rule number {number} of the skill.")).collect();
        let candidates = Loadable::all([("x", lines.join("\n").into())]);
        let after = |shown: &[String]| {
            let call = Step::call("1", "t", Shell, json!({"command": format!("tail {INSTALLED}")}));
            observe(&[call, Step::returned("1", shown.join("\n"), false)], &candidates).loaded.len()
        };
        assert_eq!([after(&lines[9..]), after(&lines[18..])], [1, 0]);
    }

    #[test]
    fn writes_and_near_misses_do_not_load() {
        assert_eq!(after(Write, json!({"path": "x/SKILL.md"}), "", false), "not loaded");
        assert_eq!(after(Edit, json!({"path": "x/SKILL.md"}), BODY, false), "not loaded");
        assert_eq!(after(Shell, json!({"command": "echo hi > x/SKILL.md"}), "", false), "not loaded");
        for path in ["my-x/SKILL.md", "a.x/SKILL.md", "x/SKILL.md.bak", "x/SKILL.md-2", "x/SKILL.md/a"] {
            assert_eq!(after(Read, json!({"path": path}), "Short.", false), "not loaded", "{path}");
        }
    }

    #[test]
    fn the_text_in_a_result_is_a_load_whatever_the_command() {
        let numbered = "5\tOpen with the word Ahoy, then the person's name.\n6\tSign off.";
        assert_eq!(after(Shell, json!({"command": "cd ~/s/x && cat -n SKILL.md; false"}), numbered, true), "loaded");
    }

    #[test]
    fn a_forked_skill_has_loaded_once_its_subagent_acts() {
        let fork = Step::call("1", "Skill", Skill, json!({"skill": "x"}));
        let work = Step::call("2", "Bash", Shell, json!({"command": "ls"})).made_by_subagent(true);
        let other = Step::call("3", "Agent", Note, json!({}));
        let loads = |steps: &[Step]| observe(steps, &Loadable::all([("x", BODY.into())])).loaded.len();
        let steps = [other, fork, work];
        assert_eq!([loads(&steps[1..2]), loads(&steps[1..]), loads(&steps)], [0, 1, 0]);
    }

    #[test]
    fn skills_with_one_body_are_told_apart_by_name() {
        let steps = [
            Step::call("1", "t", Shell, json!({"command": "cat *"})),
            Step::returned("1", format!("name: b\n{BODY}"), false),
        ];
        assert_eq!(
            observe(&steps, &Loadable::all([("a", BODY.into()), ("b", BODY.into())])).loaded,
            BTreeSet::from(["b".to_owned()])
        );
    }

    #[test]
    fn a_load_is_seen_in_the_stream_of_every_cli() {
        let greeter =
            Loadable::all([("greeter", "Open with the word Ahoy, then the person's name, and nothing else.".into())]);
        for backend in backend::NATIVE {
            let name = backend.facts().name;
            let steps = replay(backend, &stream(name), 0).steps;
            assert_eq!(Vec::from_iter(observe(&steps, &greeter).loaded), ["greeter"], "{name}");
        }
    }

    #[test]
    fn a_real_model_that_writes_out_a_call_and_makes_none_has_loaded_nothing() {
        let skill =
            Loadable::all([("ticket-id", "A ticket's id is the letters `KW`, a hyphen, the ticket's number".into())]);
        let pi = "pi".parse::<backend::Engine>().unwrap().backend;
        assert_eq!(observe(&replay(pi, &stream("smollm3/skill-2"), 0).steps, &skill), Observed::default());
    }
}
