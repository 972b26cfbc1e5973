//! What the unit and property tests share.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};
use serde_json::Value;

use crate::base::outcome::Outcome;
use crate::results::record::{Attempt, Meta, Run, TaskRecord};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// A run with a task for each string, and an attempt for each of its marks: ✓, ✗, T or E.
pub fn run_of(tasks: &[&str]) -> Run {
    let attempt = |(number, mark)| {
        let outcome = match mark {
            '✓' => Outcome::Pass,
            '✗' => Outcome::TaskFail,
            'T' => Outcome::AGENT_TIMEOUT,
            _ => Outcome::InfraError,
        };
        Attempt { number, outcome, id: Some(uuid::Uuid::new_v4().to_string()), ..Attempt::default() }
    };
    let task = |(index, marks): (usize, &&str)| TaskRecord {
        task_name: format!("task {index}"),
        k: Some(marks.chars().count() as u32),
        attempts: (1..).zip(marks.chars()).map(attempt).collect(),
        ..TaskRecord::default()
    };
    let tasks: Vec<_> = tasks.iter().enumerate().map(task).collect();
    let mut meta = Meta::default();
    meta.scope.k = tasks.iter().filter_map(|task| task.k).max().unwrap_or(0);
    Run { meta, tasks, ..Run::default() }
}

pub fn random() -> TestRng {
    TestRng::from_seed(RngAlgorithm::XorShift, &[7, 1, 9, 3, 5, 8, 2, 6, 4, 11, 15, 12, 10, 14, 13, 16])
}

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Default::default() }
}

/// Lines that look enough like YAML with these keys to get past the parser now and then.
pub fn yaml_soup(keys: &'static [&'static str]) -> impl Strategy<Value = String> {
    const VALUES: &[&str] = &[
        "",
        "x",
        "[]",
        "[a, 1]",
        "{a: b}",
        "|",
        ">-",
        "&a y",
        "*a",
        "007",
        "-1",
        "~",
        "yes",
        "a: b",
        "é #é",
        "\"\\0\"",
        "'",
        "../x",
        "./a.py",
        "(",
        "99999999999999999999999",
        "!t x",
    ];
    let value = prop_oneof![4 => select(VALUES).prop_map(str::to_owned), 1 => "\\PC{0,8}"];
    let line = (select(&["", "", "", "  ", "- ", "  - ", "    "][..]), select(keys), value);
    let line = line.prop_map(|(indent, key, value)| format!("{indent}{key}: {value}"));
    prop::collection::vec(line, 0..7).prop_map(|lines| lines.join("\n"))
}

/// `document` with a few values, at any depth, replaced by ones of another shape.
pub fn damaged(document: Value) -> impl Strategy<Value = Value> {
    fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            pointers(inner, format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), found);
        }
        for (index, inner) in value.as_array().into_iter().flatten().enumerate() {
            pointers(inner, format!("{at}/{index}"), found);
        }
        found.push(at);
    }
    let mut places = Vec::new();
    pointers(&document, String::new(), &mut places);
    let odd = serde_json::json!([null, 0, -1, 1e308, u64::MAX, u32::MAX, "", "é\u{1b}", true, [], {}, [null]]);
    let odd = odd.as_array().cloned().unwrap_or_default();
    prop::collection::vec((select(places), select(odd)), 1..4).prop_map(move |edits| {
        let mut document = document.clone();
        for (place, value) in edits {
            if let Some(target) = document.pointer_mut(&place) {
                *target = value;
            }
        }
        document
    })
}
