//! What a judge, or a person in its place, is shown of an attempt.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::blind::Blindfold;
use super::images::{self, ImagePart};
use super::trace::Trace;
use crate::agent::backend::Image;
use crate::base::limits::EVIDENCE_BYTES;
use crate::base::text::{self, fair_share};
use crate::base::transcript::{self, Step};
use crate::results::record::{ChangedFile, Detail, KeptFiles, Snapshot, TaskRecord};
use crate::sys::document;

/// Starts the last line of what a `render` hook printed, if it failed.
pub const RENDER_FAILED: &str = "the rendering step failed";

/// An attempt, with all that it takes to show it.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub task: &'a TaskRecord,
    pub detail: &'a Detail,
    /// The skills that were installed, with their texts.
    pub skills: &'a [Arc<Snapshot>],
    pub files: &'a KeptFiles,
}

#[derive(Default)]
pub struct Evidence {
    pub history: String,
    pub prompt: String,
    pub trace: String,
    pub files: Vec<ShownFile>,
    /// What the `render` hook printed.
    pub rendering: String,
    pub answer: String,
    pub images: Vec<Image>,
    /// What was cut, or could not be read.
    pub gaps: Vec<String>,
    /// Whether it leaves out the signs of skills.
    pub is_blind: bool,
    /// Whether the agent made a file that no program could open.
    pub has_damaged_work: bool,
    /// Whether an image could not be sent.
    pub lacks_an_image: bool,
    /// The texts in the tools' inputs, which the trace has as JSON.
    inputs: Vec<String>,
}

pub struct ShownFile {
    /// One line, with its path and what happened to it.
    pub heading: String,
    pub text: String,
}

impl Evidence {
    /// `most_images` is how many the judge can be sent.
    pub fn of(case: Case, is_blind: bool, most_images: usize) -> Self {
        Self::within(EVIDENCE_BYTES, case, is_blind, most_images)
    }

    /// The same, with about `budget` bytes of text at most.
    pub fn within<'a>(budget: usize, case: Case<'a>, is_blind: bool, most_images: usize) -> Self {
        let Case { task, detail, skills, files: kept } = case;
        let blindfold = is_blind.then(|| Blindfold::new(skills));
        let steps = match detail.steps() {
            [earlier @ .., Step::Assistant(last)] if last.trim() == detail.output.trim() => earlier,
            all => all,
        };
        let steps = blindfold.as_ref().map_or(Cow::Borrowed(steps), |blindfold| blindfold.apply(steps).into());
        let inputs = transcript::calls(&steps).flat_map(|call| call.strings()).map(|(_, text)| text.to_owned());
        let mut evidence = Self { is_blind, inputs: inputs.collect(), ..Self::default() };
        if let [Step::Cut(what), ..] = detail.steps() {
            evidence.gaps.push(what.clone());
        }

        let mut files: Vec<_> = detail.changed_files.iter().map(|file| (file, kept.whole_text(file))).collect();
        if let Some(blindfold) = &blindfold {
            files.retain(|(_, text)| !text.as_ref().is_some_and(|text| blindfold.is_copy(text)));
        }
        // What `render` made is there to be looked at, so its images go first.
        files.sort_by_key(|(file, _)| !file.rendered);
        // The files under one entry of the workdir share as one, so that a folder of libraries cannot crowd out a report.
        let top = |file: &'a ChangedFile| file.path.split('/').next().unwrap_or_default();
        let mut sizes: HashMap<&str, Vec<usize>> = HashMap::new();
        for (file, text) in &files {
            let parts = [file.diff.as_deref(), text.as_deref().or(file.content.as_deref())];
            sizes.entry(top(file)).or_default().extend(parts.map(|part| part.map_or(0, str::len)));
        }
        let totals = || sizes.values().map(|sizes| sizes.iter().sum::<usize>());

        let (history, trace) = (Trace::of_history(&task.history), Trace::of(&steps));
        let (prompt, rendering) = (task.prompt.as_deref().unwrap_or_default(), &detail.render_output);
        let parts = [history.size(), prompt.len(), trace.size(), totals().sum(), rendering.len(), detail.output.len()];
        let share = fair_share(parts, budget);
        evidence.history = history.within(share, "the earlier conversation", &mut evidence.gaps);
        evidence.prompt = evidence.cut("the prompt", prompt, share);
        evidence.trace = trace.within(share, "the transcript", &mut evidence.gaps);
        evidence.rendering = evidence.cut("the output of `render`", rendering, share);
        evidence.answer = evidence.cut("the answer", &detail.output, share);
        let share = fair_share(totals(), share);
        let images = files.iter().map(|(file, _)| *file).filter(|file| file.is_image());
        let attached = evidence.attach(images, kept, most_images);
        for (file, text) in &files {
            let share = fair_share(sizes[top(file)].iter().copied(), share);
            if let Some(diff) = &file.diff {
                let heading = format!("[{}: the agent's changes, as a unified diff]", text::excerpt(&file.path, 300));
                let text = evidence.cut(&format!("the diff of {}", file.path), diff, share);
                evidence.files.push(ShownFile { heading, text });
            }
            let shown = evidence.show(file, text.as_deref(), attached.get(&*file.path), share);
            evidence.files.push(shown);
        }
        evidence
    }

    fn cut(&mut self, what: &str, whole: &str, share: usize) -> String {
        if whole.len() > share {
            self.gaps.push(format!("{what} was cut from {} bytes to {share}", whole.len()));
        }
        text::abridge(whole, share).into_owned()
    }

    fn show(
        &mut self,
        file: &ChangedFile,
        whole: Option<&str>,
        image: Option<&Result<String, String>>,
        share: usize,
    ) -> ShownFile {
        let path = text::excerpt(&file.path, 300);
        let mut facts =
            if file.rendered { "made from the agent's work by a rendering step" } else { file.verb() }.to_owned();
        let mut text = String::new();
        if let Some(whole) = whole {
            text = self.cut(&path, whole, share);
            if document::is_document(file.path.as_ref()) && document::lacks_words(whole) {
                facts += "; each \u{fffd} is a letter that could not be decoded";
                self.gaps.push(format!("{path}: some of its letters could not be decoded"));
            }
        } else if file.content.is_some() || file.text_hash.is_some() {
            self.gaps.push(format!("{path} was shown only in part, since the rest of its text is not kept here"));
            text = text::abridge(file.content.as_deref().unwrap_or("[… all bytes cut …]"), share).into_owned();
        } else if let Some(image) = image {
            match image {
                Ok(which) => facts += &format!("; it is attached {which}"),
                Err(why) => {
                    self.lacks_an_image = true;
                    facts += "; an image that could not be shown";
                    self.gaps.push(format!("the image {path} was not shown: {why}"));
                }
            }
        } else if file.is_damaged() {
            facts = text::squash(&file.change) + "; no program could open it";
            self.has_damaged_work |= !file.rendered && file.verb() != "unchanged";
        } else if !file.is_deleted() {
            facts = text::squash(&file.change);
            self.gaps.push(file.remark().map_or_else(|| facts.clone(), |why| format!("{path}: {why}")));
        }
        ShownFile { heading: format!("[{path}: {facts}]"), text }
    }

    /// Adds the first `most` images that differ. Tells for each of `files`, by its path, which of the attached images
    /// it is, or why it is none.
    fn attach<'a>(
        &mut self,
        files: impl Iterator<Item = &'a ChangedFile>,
        kept: &KeptFiles,
        most: usize,
    ) -> HashMap<&'a str, Result<String, String>> {
        let (mut distinct, mut places) = (Vec::new(), Vec::new());
        for file in files {
            let place = match file.hash.as_ref().and_then(|hash| kept.read(hash)) {
                None => Err("it is not kept here".to_owned()),
                Some(bytes) if let Some(same) = distinct.iter().position(|other| *other == bytes) => Ok(same),
                Some(_) if distinct.len() >= most => Err(format!("the judge takes {}", text::count(most, "image"))),
                Some(bytes) => {
                    distinct.push(bytes);
                    Ok(distinct.len() - 1)
                }
            };
            places.push((file.path.as_str(), place));
        }
        let attached: Vec<_> = images::fit(&distinct, most).into_iter().map(|parts| Ok(self.add(parts?))).collect();
        places.into_iter().map(|(path, place)| (path, place.and_then(|index| attached[index].clone()))).collect()
    }

    /// Adds the `parts` of one image, and names them.
    fn add(&mut self, parts: Vec<ImagePart>) -> String {
        let first = self.images.len() + 1;
        for ImagePart { format, bytes } in parts {
            self.images.push(Image { name: format!("image-{}.{format}", self.images.len() + 1), format, bytes });
        }
        match self.images.len() {
            last if last == first => format!("image {first}"),
            last => format!("images {first} to {last}, from top to bottom"),
        }
    }

    /// Whether the attempt has the words of `quote`. An ellipsis in it may stand for any others, and neither
    /// case nor white space counts.
    pub fn has(&self, quote: &str) -> bool {
        // The trace has a bar before each further line of a step.
        let bare = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '|', "").to_lowercase();
        let files = self.files.iter().flat_map(|file| [&file.heading, &file.text]);
        let texts = [&self.trace, &self.rendering, &self.answer].into_iter().chain(files).chain(&self.inputs);
        let texts: Vec<_> = texts.map(|text| bare(text)).collect();
        let quote = quote.trim().trim_matches(['"', '\'', '`', '“', '”']).replace("...", "…");
        let parts: Vec<_> = quote.split('…').map(bare).filter(|part| !part.is_empty()).collect();
        // Single letters with gaps between them could be found in any text.
        let is_telling = |part: &String| parts.len() == 1 || part.chars().count() >= 3;
        parts.iter().all(|part| is_telling(part) && texts.iter().any(|text| text.contains(part)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_must_be_of_the_attempt_and_not_of_the_task() {
        let (prompt, answer) = ("Say Ahoy".to_owned(), "Hello,\n  Dana, and welcome aboard".to_owned());
        let evidence = Evidence { prompt, answer, ..Evidence::default() };
        assert_eq!(
            ["\"hello, Dana\"", "Hello ... aboard", "Ahoy", "Hello … Ahoy", "a…h…o"].map(|quote| evidence.has(quote)),
            [true, true, false, false, false]
        );
    }
}
