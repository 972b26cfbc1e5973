//! The spec that `caliper init` writes.

use std::fmt::Write;
use std::path::Path;

use crate::skill::Skill;
use crate::text;

pub const MOST_NEIGHBOURS: usize = 5;

/// `text` as a YAML scalar.
fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./_-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// A spec for `skill` that is to be saved in `folder`.
pub fn text(skill: &Skill, neighbours: &[Skill], folder: &Path) -> String {
    let entry = |skill: &Skill| {
        let path = pathdiff::diff_paths(&skill.folder, folder).unwrap_or_default().join(crate::skill::SKILL_FILE);
        let path = if path.starts_with("..") { path } else { Path::new(".").join(path) };
        format!("  - {}\n", quoted(&path.to_string_lossy()))
    };
    let about = |skill: &Skill| text::printable(&text::excerpt(&skill.front.description, 70)).into_owned();
    let name = quoted(skill.name());
    let mut spec = format!(
        "# Rewrite each TODO, then try the spec for free with `caliper run --rehearse`.\nskills:\n{}",
        entry(skill)
    );
    if !neighbours.is_empty() {
        spec += "  # Neighbours compete for the same prompts, as they do on a user's machine.\n";
        spec.extend(neighbours.iter().map(entry));
    }
    let _ = write!(
        spec,
        "
tasks:
  # \"{about}\"
  - name: Does its job
    prompt: TODO ask for this as a user would, without naming the skill.
    activates: [{name}] # the exact set of skills that should load
    expect: TODO say what a good answer does. A judge model grades this.

  # These checks need no judge. They run in the agent's working folder.
  - name: Leaves the right file
    prompt: TODO ask for something to be saved as result.txt.
    activates: [{name}]
    checks:
      - file: result.txt
    assert: assert open(\"result.txt\").read().strip(), \"result.txt is empty\"

  # A task with only `activates` is a trigger probe: it tests the description alone.
  - name: Stays out of other work
    prompt: What is the capital of Australia?
    activates: []
",
        about = about(skill)
    );
    if let Some(neighbour) = neighbours.first() {
        let _ = write!(
            spec,
            "
  # \"{}\"
  - name: Leaves a neighbour its prompts
    prompt: TODO ask for something that belongs to the neighbour.
    activates: [{}]
",
            about(neighbour),
            quoted(neighbour.name())
        );
    }
    spec
}
