//! Takes out of a command line the commands that only look at a skill's files.

use crate::engine::grade::shell::{self, Pipeline};

/// Commands that only look at files or go to them.
const READERS: &str = "awk bat cat cd file find grep head less ls more nl rg sed stat tail test tree wc [";
/// The readers whose first operand is not a file.
const WITH_A_PATTERN: &str = "awk grep rg sed";
/// Commands that only set such looks apart.
const FILLERS: &str = "echo printf pwd true";

fn runs(pipeline: &Pipeline, programs: &str) -> bool {
    pipeline.words.first().is_some_and(|program| programs.split(' ').any(|known| known == program))
}

fn is_filler(pipeline: &Pipeline) -> bool {
    !pipeline.may_write && (pipeline.words.is_empty() || runs(pipeline, FILLERS))
}

/// Whether `line` does nothing but look at files.
pub fn only_looks(line: &str) -> bool {
    shell::pipelines(line).iter().all(|pipeline| runs(pipeline, READERS) || is_filler(pipeline))
}

/// The files that a reader is given.
fn operands<'a>(pipeline: &'a Pipeline) -> impl Iterator<Item = &'a String> {
    let files =
        pipeline.words.iter().skip(1).filter(|word| !word.starts_with(['-', ']']) && word.parse::<u64>().is_err());
    files.skip(usize::from(runs(pipeline, WITH_A_PATTERN))).take(if runs(pipeline, "find") { 1 } else { usize::MAX })
}

/// `line` without its looks at the files that are `of_a_skill`, or `None` if it does nothing else.
pub fn without(line: &str, of_a_skill: impl Fn(&str) -> bool) -> Option<String> {
    let (mut rest, mut has_work, mut is_in_a_skill) = (String::new(), false, false);
    for pipeline in &shell::pipelines(line) {
        let (its, other): (Vec<_>, Vec<_>) = operands(pipeline).partition(|file| of_a_skill(file));
        if runs(pipeline, "cd") {
            is_in_a_skill = !its.is_empty();
        }
        if !runs(pipeline, READERS) || pipeline.may_write {
            rest += pipeline.text;
        } else if !is_in_a_skill && (its.is_empty() || !other.is_empty()) {
            rest += &its.iter().fold(pipeline.text.to_owned(), |text, file| text.replace(&format!(" {file}"), ""));
        } else {
            continue;
        }
        has_work |= !is_filler(pipeline);
    }
    if rest == line {
        return Some(rest);
    }
    has_work.then(|| rest.trim().trim_end_matches(['&', '|', ';', ' ']).to_owned())
}
