//! The links in the manual, and the pages that the program's messages name, exist.

use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::harness::repo;

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(repo(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    files.filter(|file| file.extension().is_some_and(|own| own == extension)).collect()
}

/// The anchors that GitHub gives the headings of `page`.
fn anchors(page: &Path) -> Vec<String> {
    let (text, mut anchors, mut heading) = (std::fs::read_to_string(page).unwrap(), Vec::new(), String::new());
    for event in Parser::new(&text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(words) | Event::Code(words) => heading += &words.to_lowercase().replace(' ', "-"),
            Event::End(TagEnd::Heading(_)) => {
                anchors.push(heading.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [files_in("docs", "md"), vec![repo("README.md"), repo("CHANGELOG.md")]].concat() {
        for event in Parser::new_ext(&std::fs::read_to_string(&page).unwrap(), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (path, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let works = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor));
            if !works && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_source_names_exists() {
    let mut count = 0;
    for file in files_in("src", "rs") {
        let text = std::fs::read_to_string(&file).unwrap();
        let words = text.split("#[cfg(test)]\nmod tests").next().unwrap().split([' ', '"', '\n']);
        for page in words.map(|word| word.trim_end_matches(['.', ','])).filter(|word| word.starts_with("docs/")) {
            assert!(repo(page).is_file(), "{} names {page}", file.display());
            count += 1;
        }
    }
    assert!(count > 10);
}
