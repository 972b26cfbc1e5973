//! A card for each attempt, cut so that all of them together fit a page.

use std::cmp::Reverse;
use std::collections::HashMap;

use askama::Template;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::{class, prose};
use crate::base::limits::{MIB, PAGE_BYTES, TRANSCRIPT_BYTES};
use crate::base::text::{self, Escape};
use crate::base::{Blamed, Result, host};
use crate::engine::grade::contents::Picture;
use crate::report::document::Speaker;
use crate::report::view::attempt::{AttemptView, FileView};
use crate::report::view::figures;
use crate::report::view::gallery::{Column, Gallery};
use crate::results::record::Attempt;

/// The most of the room, in percent, that pictures can take away from text.
const PICTURES_SHARE: usize = 40;
/// The cards past this many bytes are packed, since a browser would take seconds to build them all.
const UNPACKED_BYTES: usize = 2 * MIB as usize;
/// However many cards there are, each may take this much. The cards that then do not fit are left out.
const LEAST_CARD_BYTES: usize = 4000;
const LEAST_TEXT_BYTES: usize = 500;
/// What the page adds around a card, and what a card adds around a file.
const FRAME_BYTES: usize = 200;
const PLACE_BYTES: usize = 120;
/// The most that one byte takes once it is escaped.
const ESCAPED_BYTES: usize = 6;

/// The cards of a page, and what had to go.
#[derive(Default)]
pub struct Cards {
    by_attempt: HashMap<*const Attempt, String>,
    shortened: usize,
    left_out: usize,
    files_left_out: usize,
}

#[derive(Template)]
#[template(path = "card.html", config = "src/report/html/askama.toml")]
struct Card<'a> {
    slot: &'a Slot<'a>,
    view: &'a AttemptView,
    /// One for each of the view's files.
    embedded: Vec<Embedded>,
    is_packed: bool,
}

/// A file as it stands in the page.
enum Embedded {
    Image(String),
    Download(String),
    /// There was no room for it. This is where it is kept, if it is on this machine.
    LeftOut(Option<String>),
    Nothing,
}

struct Slot<'a> {
    arm: &'a str,
    column: &'a Column<'a>,
    attempt: &'a Attempt,
}

/// The bytes that are left for files. Other files take only what the pictures do not need.
struct FileRoom {
    all: usize,
    for_downloads: usize,
}

fn encoded_size(bytes: usize) -> usize {
    bytes.div_ceil(3).saturating_mul(4).saturating_add(FRAME_BYTES)
}

impl Slot<'_> {
    fn view(&self, room: usize) -> AttemptView {
        AttemptView::of(self.column.run, self.column.task, self.attempt, room)
    }

    fn render(&self, view: &AttemptView, is_packed: bool, embed: impl FnMut(&FileView) -> Embedded) -> Result<String> {
        let card = Card { slot: self, view, embedded: view.files.iter().map(embed).collect(), is_packed };
        let card = card.render().cannot("write the HTML report")?;
        Ok(text::without_log_commands(&text::printable(&card), Escape::Reference))
    }

    /// The size of the card with none of its files in it.
    fn size(&self, view: &AttemptView) -> Result<usize> {
        // A download repeats the file's name, and a file that is left out may be given by its place.
        let repeats = view.files.iter().map(|file| ESCAPED_BYTES * file_name(&file.path).len().max(PLACE_BYTES));
        Ok(self.render(view, true, |_| Embedded::Nothing)?.len() + FRAME_BYTES + repeats.sum::<usize>())
    }

    /// The fullest view whose card takes no more than `allowed`, or else the smallest, with its size.
    fn fitted(&self, whole: usize, allowed: usize) -> Result<(AttemptView, usize)> {
        let mut room = if whole <= allowed { TRANSCRIPT_BYTES } else { allowed };
        loop {
            let view = self.view(room);
            let size = self.size(&view)?;
            if size <= allowed || room <= LEAST_TEXT_BYTES {
                return Ok((view, size));
            }
            room = (room * allowed / size * 9 / 10).max(LEAST_TEXT_BYTES);
        }
    }

    /// Only a picture is shown. Anything else is given a type that no browser would open, so that an agent's HTML or
    /// SVG cannot run.
    fn embed(&self, file: &FileView, room: &mut FileRoom) -> Embedded {
        let (Some((hash, bytes)), kept) = (&file.kept, &self.column.run.files) else { return Embedded::Nothing };
        let most = if file.is_image { room.all } else { room.all.min(room.for_downloads) };
        let bytes = (encoded_size(*bytes) <= most).then(|| kept.read(hash)).flatten();
        let Some(bytes) = bytes.filter(|bytes| encoded_size(bytes.len()) <= most) else {
            return Embedded::LeftOut(kept.path(hash).map(|path| text::tail(&host::shown(&path), PLACE_BYTES)));
        };
        room.all -= encoded_size(bytes.len());
        if !file.is_image {
            room.for_downloads -= encoded_size(bytes.len());
        }
        let encoded = BASE64_STANDARD.encode(&bytes);
        match Picture::of(&bytes) {
            Some(Picture { format, .. }) => Embedded::Image(format!("data:image/{format};base64,{encoded}")),
            None => Embedded::Download(format!("data:application/octet-stream;base64,{encoded}")),
        }
    }
}

impl Cards {
    /// Cards that take no more than `room` bytes in all. Where something must go, each task's first attempts stay.
    pub fn of(gallery: &Gallery, room: usize) -> Result<Self> {
        let mut slots = Vec::new();
        for column in gallery.tasks().flat_map(|task| &task.columns) {
            slots.extend(column.task.attempts.iter().map(|attempt| Slot {
                arm: &gallery.arms[column.arm],
                column,
                attempt,
            }));
        }
        slots.sort_by_key(|slot| (slot.attempt.number, Reverse(slot.attempt.is_failure())));
        let (mut sizes, mut pictures) = (Vec::new(), 0_usize);
        for slot in &slots {
            let view = slot.view(TRANSCRIPT_BYTES);
            sizes.push(slot.size(&view)?);
            let kept = view.files.iter().filter(|file| file.is_image).filter_map(|file| file.kept.as_ref());
            pictures = kept.fold(pictures, |sum, (_, bytes)| sum.saturating_add(encoded_size(*bytes)));
        }
        let mut text_room = sizes.iter().sum::<usize>().min(room - pictures.min(room / 100 * PICTURES_SHARE));
        let allowed = text::fair_share(sizes.iter().copied(), text_room).max(LEAST_CARD_BYTES);
        let all = room - text_room;
        let mut file_room = FileRoom { all, for_downloads: all.saturating_sub(pictures) };

        let (mut cards, mut unpacked) = (Self::default(), 0);
        for (slot, whole) in slots.iter().zip(sizes) {
            let fitted = (text_room >= FRAME_BYTES).then(|| slot.fitted(whole, allowed)).transpose()?;
            let Some((view, size)) = fitted.filter(|(_, size)| *size <= text_room) else {
                cards.left_out += 1;
                continue;
            };
            text_room -= size;
            cards.shortened += usize::from(view.is_cut);
            unpacked += size;
            let card = slot.render(&view, unpacked > UNPACKED_BYTES, |file| {
                let embedded = slot.embed(file, &mut file_room);
                cards.files_left_out += usize::from(matches!(embedded, Embedded::LeftOut(_)));
                embedded
            })?;
            cards.by_attempt.insert(slot.attempt, card);
        }
        Ok(cards)
    }

    pub fn get(&self, attempt: &Attempt) -> Option<&str> {
        self.by_attempt.get(&std::ptr::from_ref(attempt)).map(String::as_str)
    }

    /// Says what was cut, if anything was.
    pub fn notice(&self) -> Option<String> {
        let cuts = [
            (self.shortened, "shortens", "attempt"),
            (self.left_out, "leaves out", "attempt"),
            (self.files_left_out, "leaves out", "file"),
        ];
        let cuts = cuts.into_iter().filter(|(count, ..)| *count > 0);
        let cuts = text::list_with_and(cuts.map(|(count, verb, noun)| format!("{verb} {}", text::count(count, noun))));
        (!cuts.is_empty()).then(|| {
            format!(
                "To stay under {} MiB, this page {cuts}. The figures count them all. A page of fewer \
                 tasks, chosen with --task, has room for more.",
                PAGE_BYTES / MIB as usize
            )
        })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
