//! Takes out of a command line the commands that only look at a skill's files.

use std::sync::LazyLock;

use fancy_regex::Regex;

use super::{parts, regex};

/// Commands that only look at files or go to them.
const READERS: &str = "awk bat cat cd file find grep head less ls more nl rg sed stat tail test tree wc [";
/// Those among them whose first operand is no file.
const WITH_A_PATTERN: &str = "awk grep rg sed";
/// Commands that only set such looks apart.
const FILLERS: &str = "echo printf pwd true";

/// One command of a command line, with what joins it to the next.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s).*?(?:&&|\|\||;|\n|$)"));

fn runs(command: &str, programs: &str) -> bool {
    let program = command.split_whitespace().next().unwrap_or_default().trim_end_matches(';');
    programs.split(' ').any(|known| known == program)
}

/// Whether `line` does nothing but look at files.
pub fn only_looks(line: &str) -> bool {
    parts(&COMMAND, line).all(|command| runs(command, READERS) || runs(command, FILLERS))
}

/// The files that a reader is given.
fn operands(command: &str) -> Vec<String> {
    let words = shlex::split(command.trim_end().trim_end_matches(['&', '|', ';'])).unwrap_or_default();
    let own = words.into_iter().skip(1).take_while(|word| word != "|");
    let files = own.filter(|word| !word.starts_with(['-', ']']) && !word.contains('>') && word.parse::<u64>().is_err());
    let most = if runs(command, "find") { 1 } else { usize::MAX };
    files.skip(usize::from(runs(command, WITH_A_PATTERN))).take(most).collect()
}

/// `line` without its looks at the files that are `of_a_skill`, or `None` if it does nothing else.
pub fn without(line: &str, of_a_skill: impl Fn(&str) -> bool) -> Option<String> {
    // What follows `<<` is text that is being written.
    let (commands, document) = line.split_at(line.find("<<").unwrap_or(line.len()));
    let (mut rest, mut is_in_a_skill) = (Vec::new(), false);
    for command in parts(&COMMAND, commands) {
        let (its, other): (Vec<_>, Vec<_>) = operands(command).into_iter().partition(|file| of_a_skill(file));
        if runs(command, "cd") {
            is_in_a_skill = !its.is_empty();
        }
        let only_reads = runs(command, READERS) && !command.replace("2>", "").contains('>');
        if !only_reads {
            rest.push(command.to_owned());
        } else if !is_in_a_skill && (its.is_empty() || !other.is_empty()) {
            rest.push(its.iter().fold(command.to_owned(), |command, file| command.replace(&format!(" {file}"), "")));
        }
    }
    if rest.concat() == commands {
        return Some(line.to_owned());
    }
    let is_work = |command: &String| !command.trim().is_empty() && (!runs(command, FILLERS) || command.contains('>'));
    let work = rest.concat() + document;
    rest.iter().any(is_work).then(|| work.trim().trim_end_matches(['&', '|', ';', ' ']).to_owned())
}
