//! A results file in any state is refused by name, or can be shown in every format.

use proptest::prelude::*;
use serde_json::Value;

use super::{Depth, html, junit, markdown, terminal, view};
use crate::results::analysis::compare::{Comparison, Measure, Verdict};
use crate::results::analysis::stats::Interval;
use crate::results::store;
use crate::testing::{self, run_of};

fn damaged_results() -> impl Strategy<Value = (&'static str, Value)> {
    let files = ["format-1/run.json", "format-1/decay.json", "python/results/v0.10/full.json"];
    let files = files.map(|name| {
        let json = std::fs::read(testing::fixture(name)).unwrap();
        (Just(name), testing::damaged(serde_json::from_slice(&json).unwrap()))
    });
    prop::strategy::Union::new(files)
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn any_results_file_is_refused_or_shown((original, damaged) in damaged_results()) {
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, damaged.to_string()).unwrap();
        let run = match store::load(file.path()) {
            Ok(run) => run,
            Err(error) => {
                prop_assert!(error.message.contains(&*file.path().to_string_lossy()));
                return Ok(());
            }
        };
        let original = store::load(&testing::fixture(original)).unwrap();
        let comparison = Comparison::of(&original, &run, Some(10.0)).ok();
        let compared = comparison.map(|it| view::comparison::document(&it, Depth::Verbose));
        for document in compared.into_iter().chain([view::report(&run, &Depth::Page.into())]) {
            let shown = anstream::adapter::strip_str(&terminal::render(&document, 80)).to_string();
            let pages = [shown, markdown::render(&document, &[]), html::render(&document, &view::gallery::Gallery::of_run(&run)).unwrap()];
            prop_assert!(pages.iter().all(|page| !page.contains('\u{1b}')), "an escape got through");
        }
        prop_assert!(junit::render(&run, None).is_ok() && serde_json::to_vec(&run).is_ok());
    }
}

#[test]
fn a_task_that_may_have_broken_is_named_in_the_first_line() {
    let (a, b) = (run_of(&["✓✓", "✗✗"]), run_of(&["✗✗", "✓✓"]));
    let title = view::comparison::document(&Comparison::of(&a, &b, None).unwrap(), Depth::Summary).answer.unwrap().text;
    assert!(title.starts_with("Not sure yet") && title.contains("from 100% to 0% in the task `task 0`"), "{title}");
}

/// Some tasks in two runs, whose rates may be anything from 0 to 1.
fn two_runs() -> impl Strategy<Value = Vec<(String, String)>> {
    let marks = || prop_oneof!["[✓✗E]{1,8}", "✓{2,12}[✓✗]", "✗{2,12}[✓✗]", "[✓✗]{1,12}"];
    prop::collection::vec((marks(), marks()), 1..7)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..testing::seeded() })]

    #[test]
    fn verdict_delta_and_the_interval_shown_never_disagree(tasks in two_runs(), until_sure: bool, margin in 1.0..60.0) {
        let a = run_of(&tasks.iter().map(|(a, _)| a.as_str()).collect::<Vec<_>>());
        let mut b = run_of(&tasks.iter().map(|(_, b)| b.as_str()).collect::<Vec<_>>());
        b.meta.scope.until_sure = until_sure;
        let comparison = Comparison::of(&a, &b, Some(margin)).unwrap();
        let test = comparison.test(Measure::Success);
        let Some((delta, Interval { low, high })) = test.delta.zip(test.interval) else { return Ok(()) };
        prop_assert!(comparison.conclusion.no_worse == Some(false) || low > -margin / 100.0);

        let page = terminal::unstyled(&terminal::render(&view::comparison::document(&comparison, Depth::Summary), 200));
        let line = page.lines().find(|line| line.starts_with("Success")).unwrap();
        let line = line.replace("just under 0", "-1e-9").replace("just over 0", "1e-9");
        let figures = line.split_once(", ").unwrap().1;
        let mut shown: Vec<f64> = figures.split([' ', ')']).filter_map(|word| word.parse().ok()).collect();
        // Attempts without a verdict make the change itself a range.
        if shown.len() == 4 {
            prop_assert!(comparison.unknown_attempts > 0);
            shown.splice(..2, [delta.clamp(shown[2], shown[3])]);
        }
        for figures in [&[delta, low, high][..], &shown] {
            let [delta, low, high] = figures[..] else { panic!("{line}") };
            let implied = if low > 0.0 { Verdict::Improved } else if high < 0.0 { Verdict::Regressed } else { Verdict::Inconclusive };
            prop_assert!(implied == test.verdict && (low..=high).contains(&delta), "{line}");
        }
        let word = format!("{:?}", test.verdict).to_lowercase();
        prop_assert!(line.contains(&word));
    }
}
