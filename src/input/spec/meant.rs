//! Whether a task with no `activates` can be taken as meant for the skill that it tests.

use std::sync::LazyLock;

use fancy_regex::Regex;

use crate::base::pattern;
use crate::base::transcript::{self, Planted};

/// Whether a task shows that the agent should choose the tested skill. It does not if the user chooses, or if `expect`
/// says that the skill should stay out or hand over. `is_other_skill` knows the names of the other installed skills.
pub fn is_for_tested_skill(
    prompt: &str,
    history: &[Planted],
    expect: &[String],
    is_other_skill: impl Fn(&str) -> bool,
) -> bool {
    static STAYS_OUT: LazyLock<Regex> = LazyLock::new(|| {
        let negation = r"(\bnot|\bnever|n't) (be )?";
        let with_skill = format!(r"{negation}(use|load|invoke|activate|trigger)\w* (\S+ ){{0,2}}skill\b(?!')");
        let of_skill = format!(r"\bskill (\S+ )?\w*{negation}(use|load|invoke|activate|trigger)(d|ed)?\W*$");
        pattern::regex(&format!(r"(?im){with_skill}|{of_skill}|^\W*(it )?(should|must|does) not (trigger|activate)\b"))
    });
    let hands_over = |item: &str| {
        let words = item.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
        let words: Vec<_> = words.collect();
        words.windows(2).any(|pair| matches!(pair[1], "skill" | "skills") && is_other_skill(pair[0]))
    };
    transcript::invocation(prompt).is_none()
        && history.iter().all(|turn| turn.invocation().is_none())
        && !expect.iter().any(|item| hands_over(item) || STAYS_OUT.is_match(item).unwrap_or(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_for_its_skill_unless_it_says_otherwise() {
        let is_meant =
            |prompt, item: &str| is_for_tested_skill(prompt, &[], &[item.to_owned()], |name| name == "emails");
        for own in ["Writes three emails.", "Should trigger on casual words.", "The job does not trigger a deploy."] {
            assert!(is_meant("Hi", own), "{own}");
        }
        for other in [
            "Should defer to the `emails` skill.",
            "Should NOT trigger.",
            "The skill is not loaded.",
            "It doesn't use the greeter skill",
        ] {
            assert!(!is_meant("Hi", other), "{other}");
        }
        assert!(!is_meant("/greeter Dana", "Greets."));
    }
}
