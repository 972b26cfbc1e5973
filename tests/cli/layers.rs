//! The layout of `src/`: each layer imports only from those below it, and no modules import each other in a circle.

use std::collections::BTreeSet;
use std::fs;

use fancy_regex::Regex;

use crate::harness::repo;

/// The lowest comes first.
const LAYERS: [&str; 9] = ["base", "sys", "input", "results", "agent", "engine", "workflow", "report", "cli"];

/// A layer, and a module directly inside it.
type Module = (String, String);

/// Each module of a layer, with one that it names. Comments and unit tests do not count.
fn imports() -> BTreeSet<(Module, Module)> {
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\})?").unwrap();
    let mut imports = BTreeSet::new();
    for file in walkdir::WalkDir::new(repo("src")).min_depth(2).into_iter().map(|it| it.unwrap().into_path()) {
        if file.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let name = file.strip_prefix(repo("src")).unwrap().with_extension("");
        let here: Vec<_> = name.to_str().unwrap().split('/').filter(|part| *part != "mod").collect();
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code: String = lines.filter(|line| !line.trim().starts_with("//")).collect();
        for found in path.captures_iter(&code).map(Result::unwrap) {
            for last in found.get(2).map_or("", |list| list.as_str()).split(',') {
                let mut there = here.clone();
                for part in found.get(1).unwrap().as_str().split("::").chain(last.trim().split("::")) {
                    match part {
                        "crate" => there.clear(),
                        "super" => drop(there.pop()),
                        _ => there.push(part),
                    }
                }
                let module = |path: &[&str]| (path[0].to_owned(), path.get(1).copied().unwrap_or_default().to_owned());
                imports.insert((module(&here), module(&there)));
            }
        }
    }
    imports
}

#[test]
fn src_holds_the_layers_and_each_says_what_belongs_in_it() {
    let entries = fs::read_dir(repo("src")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let wanted = LAYERS.into_iter().chain(["main.rs", "testing.rs"]).map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(entries), BTreeSet::from_iter(wanted));
    for file in walkdir::WalkDir::new(repo("src")).into_iter().flatten().filter(|it| it.file_name() == "mod.rs") {
        assert!(fs::read_to_string(file.path()).unwrap().starts_with("//! "), "{file:?} has no header");
    }
}

#[test]
fn a_layer_imports_only_from_those_below_it() {
    let height = |(layer, _): &Module| LAYERS.iter().position(|it| it == layer);
    let (imports, report) = (imports(), ("report".to_owned(), "view".to_owned()));
    assert!(imports.iter().any(|(from, to)| *from == report && to.0 == "results"), "the imports were not found");
    let upward: Vec<_> = imports.iter().filter(|(from, to)| height(to) > height(from)).collect();
    assert!(upward.is_empty(), "{upward:?}");
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut imports = imports();
    imports.retain(|(from, to)| from != to && !from.1.is_empty());
    // An import is part of no circle if what it names imports nothing that is left.
    loop {
        let (importers, count): (BTreeSet<_>, _) =
            (imports.iter().map(|(from, _)| from.clone()).collect(), imports.len());
        imports.retain(|(_, to)| importers.contains(to));
        if imports.len() == count {
            break;
        }
    }
    assert!(imports.is_empty(), "these imports are in a circle, or lead to one: {imports:?}");
}
