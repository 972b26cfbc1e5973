use std::io::{self, Write};
use std::path::PathBuf;

use super::Status;
use super::output::{self, PlainFormat};
use crate::base::{Blamed, Error, Result, host, text};
use crate::report::{Depth, Document, view};
use crate::results::analysis::review::Review;
use crate::results::record::Labeller;
use crate::results::store::{self, Store};
use crate::workflow::review::{self, Reviewable};

#[derive(clap::Args)]
pub struct Args {
    /// A results or experiment file, a spec (its latest run), or SPEC@previous, @ablated, @against, @full or @RUN_ID
    run: String,
    /// Take the labels from this YAML or JSON file, and ask nothing
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Print a file for --labels, with the attempts in it and the labels to fill in
    #[arg(long, conflicts_with = "labels")]
    template: bool,
    /// Also offer the attempts that have a label
    #[arg(long, conflicts_with = "labels")]
    again: bool,
    /// How to print the judge's agreement with the labels
    #[arg(short, long, value_enum, default_value_t)]
    format: PlainFormat,
}

impl Args {
    pub fn execute(self) -> Result<Status> {
        let path = Store::discover()?.resolve(&self.run)?;
        let (store, runs) = (Store::of_file(&path)?, store::load_runs(&path)?);
        let mut offered = review::offered(&runs);
        if offered.is_empty() {
            return Err(Error::input("the run has no attempt for a judge to decide")
                .hint("only `expect` is labelled, on attempts that passed their other checks"));
        }
        offered.retain(|reviewable| self.labels.is_some() || self.again || reviewable.attempt.label.is_none());
        if self.template {
            let blanks: Vec<_> = offered.iter().map(Reviewable::blank).collect::<Result<_>>()?;
            return output::json(&blanks, None).map(|()| Status::Done);
        }
        let saved = match &self.labels {
            Some(file) => {
                let labels = review::read_labels(file, &offered)?;
                labels.iter().try_for_each(|(key, label)| store.save_label(key, label.clone()))?;
                labels.len()
            }
            None => ask(&offered, &store)?,
        };
        output::note(&match saved {
            0 if offered.is_empty() => "Every attempt has a label. --again offers them once more.".to_owned(),
            0 => "No label was given.".to_owned(),
            _ => format!("Saved {} in {}\n", text::count(saved, "label"), host::shown(&store.labels_path())),
        });
        let runs = store::load_runs(&path)?;
        let reviews: Vec<_> = runs.iter().map(Review::of).collect();
        let document = || {
            let mut document = Document::default();
            view::review::add_each(&runs, Depth::Summary, &mut document);
            document
        };
        match &reviews[..] {
            [only] => self.format.print(only, document),
            all => self.format.print(&all, document),
        }
        .map(|()| Status::Done)
    }
}

/// Shows each attempt and saves its label at once. Tells how many were given.
fn ask(offered: &[Reviewable], store: &Store) -> Result<usize> {
    let mut saved = 0;
    for (number, reviewable) in (1..).zip(offered) {
        let evidence = reviewable.evidence()?;
        let folder = tempfile::Builder::new().prefix("caliper-review-").tempdir().cannot("make a temporary folder")?;
        let mut images = Vec::new();
        for image in &evidence.images {
            std::fs::write(images.push_mut(folder.path().join(&image.name)), &image.bytes).cannot("copy an image")?;
        }
        let place = format!("{number} of {}", offered.len());
        output::tell_document(&view::review::attempt(&place, reviewable.task, &evidence, &images));
        let Some(verdict) = read_verdict()? else { break };
        if let Some(passed) = verdict {
            store.save_label(&reviewable.key, reviewable.label(passed, Labeller::Person))?;
            saved += 1;
        }
    }
    Ok(saved)
}

/// As [`review::verdict_in`], but `None` when the reviewer has had enough.
fn read_verdict() -> Result<Option<Option<bool>>> {
    loop {
        let _ = write!(io::stderr(), "[p]ass, [f]ail, [s]kip or [q]uit, then Enter: ");
        let mut answer = String::new();
        let has_ended = io::stdin().read_line(&mut answer).cannot("read the answer")? == 0;
        output::note("");
        if has_ended || matches!(answer.trim().to_lowercase().as_str(), "q" | "quit") {
            return Ok(None);
        } else if let Some(verdict) = review::verdict_in(&answer) {
            return Ok(Some(verdict));
        }
    }
}
