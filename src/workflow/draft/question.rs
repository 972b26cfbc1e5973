//! The words in which a model is asked how to test a skill.

use std::path::Path;

use serde_json::{Value, json};

use crate::base::redact::Redactor;
use crate::base::{host, text};
use crate::engine::grade::prompt;
use crate::input::skill::{SKILL_FILE, Skill, is_licence, is_prose};
use crate::input::spec::starter::Starter;
use crate::results::record::SnapshotFile;

/// How many graded tasks are asked for, and how many probes of each kind.
pub const TASKS: usize = 6;
pub const PROBES: usize = 10;

const BODY_BYTES: usize = 60_000;
/// The reference files share this much.
const REFERENCE_BYTES: usize = 100_000;
const MOST_REFERENCES: usize = 50;

const INSTRUCTIONS: &str = r#"You are writing the first tests of an agent skill. An AI agent sees only the name and the description of each installed skill, and from those decides which to load for a user's request. It then reads that skill's body, and any of its files. The skill to test is below, under "skill", "body" and "file". Read all of it first: its real rules may be in the files.

Write each request as the very words that a user would type, varied in length, wording and tone, and no two alike. None may name a skill or copy the words of a description, though it may name a type of file.

"should_load": ten requests for which this skill should load, going by what its body does. Include some that do not use its keywords.
"near_misses": ten requests that resemble those, and for which it clearly should not load. Give half of them to the neighbours, if there are any. "neighbour" is the name of the one that should load, or "" for none. Keep each a small job.
Both kinds run in an empty folder, and only what loads is looked at. So they must not depend on a file.

"tasks": six further requests for this skill, which are run with it and without it, and graded. Each should show something that the skill requires and that a good agent would not do unprompted. Keep each to a few minutes of work. A task has these fields:
- "name": a few words.
- "prompt": the request.
- "files": every file that the request speaks of or needs, each with a relative "path" and its whole text as "content". Otherwise the folder is empty, and it is never a git repository. Files are text and short. If the skill edits a binary file such as a workbook, give the data as text and ask for the file to be made. Give no hidden files, and no instructions for an agent. The agent has a shell and the skill's own scripts, but no accounts.
- "user": "" if the agent can finish without asking, since nobody will then answer it. If the skill asks questions or waits for approval, another model plays the user, and this is its brief, in the second person: what the user wants, every fact that the agent may ask for, and the point at which to stop, such as "Stop once you are shown a design."
- "checks": whatever a regular expression can decide with no room for doubt, since that costs nothing. "matches" is looked for in the text of "file", or in the agent's last message if "file" is "". With "matches" as "", the file need only exist. With "absent" as true, it must not be found. Use (?i) unless case matters, and check only a file whose name the prompt or the skill fixes. Every good answer must pass, however it is worded.
- "expect": up to four statements that hold of good work and that need judgement. A judge grades each. It sees the request, the conversation, the agent's tool calls with their results, and the text of the files that the agent made or changed, which for a workbook includes its formulas. It sees pictures, but not the layout, fonts or colours of a document. It never sees the skill, the brief, or whether a skill loaded. So spell out each rule, and never mention skills. Require only what the skill requires, of this request.

Reply with one JSON object and nothing else: {"should_load": ["…"], "near_misses": [{"prompt": "…", "neighbour": "…"}], "tasks": [{"name": "…", "prompt": "…", "files": [{"path": "…", "content": "…"}], "user": "…", "checks": [{"file": "…", "matches": "…", "absent": false}], "expect": ["…"]}]}"#;

pub fn write(Starter { skill, neighbours, .. }: &Starter, redactor: &Redactor) -> String {
    let (references, others) = files(skill, redactor);
    let (listed, neighbours) = (prompt::skill_list([skill]), prompt::skill_list(neighbours));
    let body = redactor.cleaned(&*skill.front.body);
    let (body, others) = (text::abridge(&body, BODY_BYTES), text::excerpt(&others.join(", "), 2_000));
    let mut sections = vec![("skill", &*listed), ("body", &body)];
    sections.extend(references.iter().map(|file| ("file", file.as_str())));
    sections.extend([("other-files", &*others), ("neighbours", &neighbours)]);
    prompt::compose(INSTRUCTIONS, &sections)
}

/// Each reference file as its name and its text, and the names of the other files. What a run would not save of a
/// file, the drafter is not shown.
fn files(skill: &Skill, redactor: &Redactor) -> (Vec<String>, Vec<String>) {
    let is_named = |path: &Path| skill.front.body.contains(&*host::file_name(path));
    let is_program = |path: &Path| host::has_extension(path, &["py", "sh", "js", "cjs", "mjs", "ts"]);
    let mut files: Vec<_> = skill.files.files.iter().filter(|(path, _)| *path != Path::new(SKILL_FILE)).collect();
    files.retain(|(path, _)| !is_licence(path));
    files.sort_by_key(|(path, _)| !is_named(path));
    let (mut references, mut others) = (Vec::new(), Vec::new());
    for (path, file) in files {
        let is_reference = is_prose(path) || (is_named(path) && !is_program(path));
        let is_shown = is_reference && references.len() < MOST_REFERENCES;
        match is_shown.then(|| SnapshotFile::of(path, file, redactor).content).flatten() {
            Some(content) => references.push((path, content)),
            None => others.push(path.display().to_string()),
        }
    }
    let share = text::fair_share(references.iter().map(|(_, content)| content.len()), REFERENCE_BYTES);
    let shown =
        references.iter().map(|(path, content)| format!("[{}]\n{}", path.display(), text::abridge(content, share)));
    (shown.collect(), others)
}

pub fn schema() -> Value {
    let text = || json!({ "type": "string" });
    let list = |least: usize, fields| json!({ "type": "array", "items": prompt::object(fields), "minItems": least });
    prompt::object(json!({
        "should_load": prompt::texts(1),
        "near_misses": list(1, json!({ "prompt": text(), "neighbour": text() })),
        "tasks": list(1, json!({
            "name": text(),
            "prompt": text(),
            "files": list(0, json!({ "path": text(), "content": text() })),
            "user": text(),
            "checks": list(0, json!({ "file": text(), "matches": text(), "absent": { "type": "boolean" } })),
            "expect": prompt::texts(0),
        })),
    }))
}
