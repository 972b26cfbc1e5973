//! `caliper tune`, with the stand-in as the agent and as the rewriter.

mod body;
mod description;
mod shorten;

use serde_json::{Value, json};

use crate::harness::{Project, Ran};

/// A line for a body, at which the stand-in keeps the question and answers with the next of `$STATE/rewrites1`, …
const AS_REWRITER: &str = "do: cat $STATE/question >>$STATE/questions; nth 0 asked; say \"$(cat $STATE/rewrites$times || cat $STATE/nothing)\"";

fn tune(project: &Project, flags: &str) -> Ran {
    project.caliper(&format!("tune t.eval.yaml --format json {flags}"))
}

/// The numbers of the tasks that are held out. Each has its number in its prompt.
fn held_out(project: &Project, flags: &str) -> Vec<usize> {
    let prompts = tune(project, &format!("--dry-run {flags}")).exits(0).json()["held_out_prompts"].to_string();
    (0..12).filter(|number| prompts.contains(&format!("prompt{number}x"))).collect()
}

/// Saves `answer` in the stand-in's state, as `say` takes it.
fn answer(project: &mut Project, name: &str, answer: &Value) {
    let quoted = json!(answer.to_string()).to_string();
    project.write(&format!("../bin/{name}"), &quoted[1..quoted.len() - 1]);
}

/// Gives the rewriter of a body its answers, in order. Each candidate is one edit: a file, the old text and the new.
fn edits(project: &mut Project, generations: &[&[[&str; 3]]]) {
    let candidate = |[file, old, new]: &[&str; 3]| json!({ "edits": [{ "file": file, "old": old, "new": new, "reason": "It helps." }] });
    answer(project, "nothing", &json!({ "causes": [], "candidates": [] }));
    for (number, candidates) in (1..).zip(generations) {
        let candidates: Vec<_> = candidates.iter().map(candidate).collect();
        answer(
            project,
            &format!("rewrites{number}"),
            &json!({ "causes": ["A rule is missing."], "candidates": candidates }),
        );
    }
}

/// The prompt of task `number`. The agent loads `greeter`, and answers with the words in capitals in its files. A file
/// in the stand-in's state may add to what it does.
fn prompt(number: usize) -> String {
    format!(
        "'say prompt{number}x; load greet$(echo er); say ok $(cat ~/.claude/skills/gree*/*.md CLAUDE.md | grep -v ^do: | grep -Eow [A-Z]{{3,}}); \
         eval $(cat $STATE/also{number})'"
    )
}

/// Eight tasks with `grading`.
fn tasks(grading: &str) -> Vec<String> {
    (0..8).map(|number| format!("prompt: {}, {grading}", prompt(number))).collect()
}

fn write_spec(project: &mut Project, head: &str, tasks: &[String]) {
    project.spec(head, &Vec::from_iter(tasks.iter().map(String::as_str)));
}
