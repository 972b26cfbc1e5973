//! The code in a skill, or in a plugin's command: hooks in the front matter, and shell commands in the body.

use std::path::Path;
use std::sync::Arc;

use super::{Skill, front_matter};
use crate::base::diagnostic::{Place, Problems, Rule, Source};
use crate::base::redact::Redactor;
use crate::base::yaml::{Node, Value};
use crate::input::code::{Code, CodeKind, redacted};
use crate::sys::bundle::Bundle;

impl Skill {
    pub fn code(&self) -> Vec<Code> {
        let file = &self.front.name.place.source.path;
        [hooks(&self.front.keys, file), inline_commands(&self.front.body, file)].concat()
    }
}

/// The hooks and inline commands in a Markdown file that an agent loads, such as a plugin's command.
pub fn in_markdown(source: &Arc<Source>) -> Vec<Code> {
    let hooks = front_matter::keys_of(source).map(|keys| hooks(&keys, &source.path));
    [hooks.unwrap_or_default(), inline_commands(super::body_of(&source.text), &source.path)].concat()
}

fn hooks(keys: &Node, file: &Path) -> Vec<Code> {
    let Value::Map(entries) = &keys.value else { return Vec::new() };
    let mut found = Vec::new();
    for (_, hooks) in entries.iter().filter(|(key, _)| key.trim_matches(['"', '\'']) == "hooks") {
        match hooks.as_text().filter(|text| text.contains("command") || text.contains("url")) {
            // Front matter that is not valid YAML was read as text, and a lenient agent may still run its hooks.
            Some(text) => found.push(Code::new(CodeKind::Hook, text, file, "")),
            None => found.extend(Code::in_settings(CodeKind::Hook, &hooks.to_json(), file)),
        }
    }
    found
}

/// The shell commands in `body`. Claude Code ignores Markdown here, so one inside a code block runs too.
fn inline_commands(body: &str, file: &Path) -> Vec<Code> {
    let mut commands = Vec::new();
    for (start, opening) in body.match_indices("!`") {
        if body[..start].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '\u{feff}') {
            commands.extend(body[start + opening.len()..].split_once('`'));
        }
    }
    for (start, opening) in body.match_indices("```!") {
        commands.extend(body[start + opening.len()..].split_once("```"));
    }
    commands.retain(|(command, _)| !command.trim().is_empty());
    commands.iter().map(|(command, _)| Code::new(CodeKind::InlineCommand, command, file, "")).collect()
}

/// Records a note for each piece of `code` in `source`. Secrets found in the installed `files` are hidden in the notes.
pub fn note(code: &[Code], source: &Source, files: &Bundle, problems: &mut Problems) {
    if code.is_empty() {
        return;
    }
    let redactor = Redactor::default();
    files.learn_secrets(&redactor);
    code.iter().for_each(|code| code.learn_secrets(&redactor));
    // A note quotes its line, so it points into a copy that has no secrets.
    let source = Source::new(&source.path, redacted(&source.text, &redactor));
    let body_start = source.text.len() - super::body_of(&source.text).len();
    let (head, body) = (Place::new(&source, 0..body_start), Place::new(&source, body_start..source.text.len()));
    for code in code {
        let text = redacted(&code.text, &redactor);
        let (first_line, shown) = (text.lines().next().unwrap_or_default(), crate::base::text::excerpt(&text, 80));
        if code.kind == CodeKind::Hook {
            let hooks = Place::new(&source, head.narrowed_to("hooks").bytes.start..body_start);
            problems
                .warn(Rule::FrontMatterHook, &hooks.narrowed_to(first_line), format!("a hook runs `{shown}`"))
                .hint("once the file has loaded, Claude Code runs this without asking the model");
        } else {
            let line = Some(format!("!`{first_line}")).filter(|line| body.text().contains(line));
            let place = body.narrowed_to(line.as_deref().unwrap_or("```!"));
            problems
                .warn(Rule::InlineCommand, &place, format!("loading the file runs `{shown}`"))
                .hint("Claude Code runs this without asking the model, and puts the output in its place");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<String> {
        in_markdown(&Source::new(Path::new("a.md"), text.to_owned())).into_iter().map(|code| code.text).collect()
    }

    #[test]
    fn a_command_counts_where_claude_code_would_run_it() {
        let body = "!`a` and !`b\nc`, not Wow!`d`, `!`e or !``.\n```\n!`f`\n```\n```!\ng\nh\n```\n";
        assert_eq!(found(body), ["a", "b\nc", "f", "g\nh"]);
    }

    #[test]
    fn a_hook_is_found_in_front_matter_that_is_not_valid_yaml() {
        let text = "---\ndescription: Use when: asked\nhooks:\n  Stop:\n    - command: bye\n---\n";
        assert_eq!(found(text), ["Stop: - command: bye"]);
    }
}
