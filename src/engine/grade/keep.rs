//! Keeps the files that an attempt made or changed, within the limits and without credentials.

use std::path::Path;
use std::time::Duration;

use similar::TextDiff;
use tokio_util::sync::CancellationToken;

use super::changes::FileChange;
use super::contents::{Picture, Reader};
use crate::base::limits::{KEPT_ATTEMPT_BYTES, KEPT_FILE_BYTES, KEPT_FILES, MIB, UNPACKED_BYTES};
use crate::base::redact::{self, Redactor};
use crate::base::text;
use crate::results::record::{ChangedFile, KeptFiles};
use crate::results::store::files::hash_of;
use crate::sys::document::Unreadable;
use crate::sys::{archive, untrusted};

/// How much of the files' text stands in the results file itself.
const CONTENT_PER_FILE: usize = 8 * 1024;
const CONTENT_IN_ALL: usize = 40 * 1024;
const DIFF_PER_FILE: usize = 32 * 1024;
const DIFFS_IN_ALL: usize = 128 * 1024;
/// After this long, a diff is finished in a way that is correct but longer.
const TIME_FOR_A_DIFF: Duration = Duration::from_millis(200);

pub struct Keeper<'a> {
    pub workdir: &'a Path,
    pub kept: &'a KeptFiles,
    pub redactor: &'a Redactor,
    pub abandon: &'a CancellationToken,
}

impl Keeper<'_> {
    pub async fn keep(&self, mut changes: Vec<FileChange>) -> Vec<ChangedFile> {
        let unlisted = changes.len().saturating_sub(KEPT_FILES);
        changes.truncate(KEPT_FILES);
        let reader = Reader::new(self.abandon);
        let (mut files, mut room, mut room_for_diffs) = (Vec::new(), CONTENT_IN_ALL, DIFFS_IN_ALL);
        for (change, fits) in changes.iter().zip(within_limit(&changes)) {
            let path = self.redactor.cleaned(change.path.to_string_lossy());
            let mut file = ChangedFile { path, change: change.verb.into(), bytes: change.bytes, ..Default::default() };
            if change.bytes.is_some() {
                match self.read(change, fits) {
                    Ok(bytes) => {
                        self.keep_one(&mut file, &change.path, &bytes, &reader, room).await;
                        file.diff = self.diff(change, &bytes, room_for_diffs).filter(|_| file.text_hash.is_some());
                    }
                    Err(why) => {
                        file.change += &format!("; could not be read: {why}");
                        file.not_kept = Some(why);
                    }
                }
            }
            room = room.saturating_sub(file.content.as_ref().map_or(0, String::len));
            room_for_diffs = room_for_diffs.saturating_sub(file.diff.as_ref().map_or(0, String::len));
            files.push(file);
        }
        if unlisted > 0 {
            let change = format!("{unlisted} more files are not listed");
            files.push(ChangedFile { path: "…".into(), change, ..ChangedFile::default() });
        }
        files
    }

    /// Both sides are redacted first, since the marks of a diff could break up a credential of several lines.
    fn diff(&self, change: &FileChange, bytes: &[u8], room: usize) -> Option<String> {
        let before = change.earlier_text.as_deref().filter(|_| room > 0)?;
        let [before, after] = [before, str::from_utf8(bytes).ok()?].map(|text| self.redactor.cleaned(text));
        let diff =
            TextDiff::configure().timeout(TIME_FOR_A_DIFF).diff_lines(&before, &after).unified_diff().to_string();
        Some(text::abridge(&diff, room.min(DIFF_PER_FILE)).into_owned()).filter(|diff| !diff.is_empty())
    }

    fn read(&self, change: &FileChange, fits: bool) -> Result<Vec<u8>, String> {
        let path = self.workdir.join(&change.path);
        // A link is never followed, since it could point at any of the user's files.
        if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            Err("it is a link or a special file".to_owned())
        } else if redact::is_private(&path) {
            Err("a file of that name may hold credentials".to_owned())
        } else if change.bytes > Some(KEPT_FILE_BYTES) {
            Err(format!("it is over the limit of {} MiB for a file", KEPT_FILE_BYTES / MIB))
        } else if !fits {
            Err(format!("the attempt's files are over the limit of {} MiB", KEPT_ATTEMPT_BYTES / MIB))
        } else {
            untrusted::read(&path, KEPT_FILE_BYTES).map_err(|error| self.redactor.cleaned(error.message))
        }
    }

    /// `room` is what is left for `content`.
    async fn keep_one(&self, file: &mut ChangedFile, path: &Path, bytes: &[u8], reader: &Reader<'_>, room: usize) {
        let read = reader.text(path, bytes).await;
        let holds_credential =
            self.redactor.finds_in(bytes) || read.as_ref().is_ok_and(|text| self.redactor.finds_in(text));
        let is_plain = read.as_ref().is_ok_and(|text| text.as_bytes() == bytes);
        let read = read.map(|text| self.redactor.cleaned(text));
        let kept = match &read {
            Ok(text) if is_plain => self.kept.keep(text.as_bytes()).map_err(|cause| cause.to_string()),
            _ if holds_credential => Err("it holds a credential".to_owned()),
            _ => self.keep_unless_packed_credential(bytes),
        };
        (file.hash, file.not_kept) = (kept.clone().ok(), kept.err());
        match (read, Picture::of(bytes)) {
            (Ok(text), _) => {
                let content = text::abridge(&text, room.min(CONTENT_PER_FILE));
                if content != text {
                    // If this fails, the judge is given `content`, and the record says so.
                    let _ = self.kept.keep(text.as_bytes());
                }
                file.content = (room > 0).then(|| content.into_owned());
                file.text_hash = Some(hash_of(&text));
            }
            (Err(Unreadable::Unsupported(_)), Some(Picture { width, height, .. })) => {
                file.change += &format!("; an image, {width}×{height}")
            }
            (Err(why), _) => file.change += &format!("; {}", self.redactor.cleaned(why.to_string())),
        }
    }

    /// A document can hold more than its text, such as the address of a link.
    fn keep_unless_packed_credential(&self, bytes: &[u8]) -> Result<String, String> {
        let unpacked = archive::unpack(bytes, UNPACKED_BYTES);
        if unpacked.len() as u64 > UNPACKED_BYTES {
            Err(format!("it unpacks to over {} MiB, which is too much to search for credentials", UNPACKED_BYTES / MIB))
        } else if self.redactor.finds_in(unpacked) {
            Err("it holds a credential".to_owned())
        } else {
            self.kept.keep(bytes).map_err(|cause| cause.to_string())
        }
    }
}

/// Whether each file fits under the limit for an attempt. Small files come first, so that few are left out.
fn within_limit(changes: &[FileChange]) -> Vec<bool> {
    let mut by_size: Vec<_> = changes.iter().map(|change| change.bytes.unwrap_or(0)).zip(0..).collect();
    by_size.sort();
    let (mut fits, mut total) = (vec![false; changes.len()], 0_u64);
    for (bytes, index) in by_size {
        total = total.saturating_add(bytes);
        fits[index] = total <= KEPT_ATTEMPT_BYTES;
    }
    fits
}
