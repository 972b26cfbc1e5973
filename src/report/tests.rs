//! A results file in any state is refused by name, or can be shown in every format.

use proptest::prelude::*;
use serde_json::Value;

use super::{Depth, html, junit, markdown, terminal, view};
use crate::analysis::compare::Comparison;
use crate::{store, testing};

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
        let compared = comparison.map(|it| view::comparison::document(&it, [&original, &run], Depth::Verbose));
        for document in compared.into_iter().chain([view::report(&run, Depth::Everything)]) {
            let shown = anstream::adapter::strip_str(&terminal::render(&document, 80)).to_string();
            let pages = [shown, markdown::render(&document, &[]), html::render(&document).unwrap()];
            prop_assert!(pages.iter().all(|page| !page.contains('\u{1b}')), "an escape got through");
        }
        prop_assert!(junit::render(&run).is_ok() && serde_json::to_vec(&run).is_ok());
    }
}
