//! The version of a CLI, in the line that it prints for `--version`.

/// The first word of `line` that is a version's number.
pub fn number(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace().map(|word| word.trim_start_matches('v').trim_end_matches('.'));
    words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether the version in `line` is older than `other`, if it has one with three parts, as every CLI's has.
pub fn is_before(line: &str, other: &str) -> Option<bool> {
    let parts = |number: &str| number.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect::<Vec<u64>>();
    Some(parts(number(line)?)).filter(|own| own.len() >= 3).map(|own| own < parts(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for (line, other, is_older) in [
            ("2.1.99 (Claude Code)", "2.1.334", Some(true)),
            ("codex-cli 0.160.0-alpha.2", "0.160.0", Some(false)),
            ("GitHub Copilot CLI 1.0.102.", "1.0.92", Some(false)),
            ("Hermes Agent v0.18.2 (2026.7.7.2)", "0.19.0", Some(true)),
            ("local", "1.19.5", None),
        ] {
            assert_eq!(is_before(line, other), is_older, "{line}");
        }
    }
}
