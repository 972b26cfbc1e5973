//! Combines the votes of several judges into one verdict.

use crate::results::record::{Finding, Judgement, TaskRecord, Vote};

/// The verdict that more than half of the judges gave. One that gave none counts for neither side.
pub fn majority(verdicts: &[Option<bool>]) -> Option<bool> {
    let votes_for = |side: bool| verdicts.iter().filter(|verdict| **verdict == Some(side)).count();
    [true, false].into_iter().find(|side| 2 * votes_for(*side) > verdicts.len())
}

/// How a panel voted, in words.
pub fn split(verdicts: &[Option<bool>]) -> String {
    let count = |side| verdicts.iter().filter(|verdict| **verdict == side).count();
    let silent = if count(None) > 0 { format!(", {} without a verdict", count(None)) } else { String::new() };
    format!("{} for, {} against{silent}", count(Some(true)), count(Some(false)))
}

fn finding(item: &str, votes: &[&Vote]) -> Finding {
    let verdicts: Vec<_> = votes.iter().map(|vote| vote.passed).collect();
    let passed = majority(&verdicts);
    let evidence = match votes.iter().find(|vote| vote.passed == passed) {
        Some(vote) if passed.is_some() || votes.len() == 1 => vote.reasoning.clone(),
        _ => format!("the panel has no majority: {}", split(&verdicts)),
    };
    Finding { check: item.to_owned(), passed, evidence }
}

/// Decides each item of the task's `expect` by the votes in `judgement`. The attempt must meet all that have a weight.
pub fn decide(judgement: &mut Judgement, task: &TaskRecord) {
    let findings: Vec<_> =
        (1..).zip(&task.expect_items).map(|(number, item)| finding(item, &judgement.votes_on(number))).collect();
    let counts = |index: usize| task.weight_of_expectation(index) > 0.0 || !task.needs_a_verdict();
    let verdicts: Vec<_> =
        (0..findings.len()).filter(|index| counts(*index)).map(|index| findings[index].passed).collect();
    let passed = [Some(false), None].into_iter().find(|verdict| verdicts.contains(verdict)).unwrap_or(Some(true));
    let mut reasons: Vec<_> = findings.iter().filter(|it| it.passed == passed).map(|it| it.evidence.as_str()).collect();
    reasons.dedup();
    (judgement.passed, judgement.reasoning) = (passed, Some(reasons.join(" ")));
    let is_itemised = findings.len() > 1 && findings.iter().any(|finding| finding.passed.is_some());
    judgement.items = if is_itemised { findings } else { Vec::new() };
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_tie_or_a_minority_is_no_verdict() {
        let (yes, no) = (Some(true), Some(false));
        for (verdicts, decided) in
            [(&[yes, no, no][..], no), (&[yes, None, yes], yes), (&[yes, no], None), (&[yes, None, None], None)]
        {
            assert_eq!(super::majority(verdicts), decided);
        }
    }
}
