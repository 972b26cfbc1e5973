//! The text of a PDF. A page holds only glyphs at positions, so words and lines are made from their gaps.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro_interpret::hayro_syntax::object::{self, Dict, Name, Object};
use hayro_interpret::hayro_syntax::{LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, InterpreterWarning, SoftMask, interpret_page,
};
use unicode_normalization::UnicodeNormalization;

use super::Unreadable;

/// Glyphs are measured in thousandths of the font's size.
const EM: f64 = 1000.0;
/// The gap between words. All gaps are fractions of the font's size.
const WORD_GAP: f64 = 0.1;
/// The gap between words after an index or an exponent, as in a formula.
const GAP_AFTER_A_MARK: f64 = 0.05;
/// In a line that draws its spaces, a smaller gap than this is only the spacing of letters.
const GAP_BESIDE_SPACES: f64 = 0.25;
const WIDEST_LETTER_SPACING: f64 = 0.5;
const LINE_GAP: f64 = 0.5;
const SAME_PLACE: f64 = 0.1;

const UNKNOWN: &str = "\u{fffd}";
const UNKNOWN_TEXT: &str = "[\u{fffd}\u{fffd}\u{fffd} text that could not be decoded]\n";

/// The text of a PDF. A glyph whose letter the file does not give becomes U+FFFD.
pub fn read(bytes: Vec<u8>) -> Result<String, Unreadable> {
    let pdf = Pdf::new(bytes).map_err(|cause| match cause {
        LoadPdfError::Decryption(_) => Unreadable::Unsupported("it is locked".to_owned()),
        LoadPdfError::Invalid => Unreadable::Damaged("it is no valid PDF".to_owned()),
    })?;
    let (cache, mut text) = (InterpreterCache::new(), String::new());
    for page in pdf.pages().iter() {
        let lacks_a_font = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&lacks_a_font);
        let warning_sink =
            Arc::new(move |it| _ = flag.fetch_or(matches!(it, InterpreterWarning::UnsupportedFont), Ordering::Relaxed));
        let settings = InterpreterSettings { warning_sink, ..InterpreterSettings::default() };
        let everywhere = Rect::new(-1e9, -1e9, 1e9, 1e9);
        let mut context = Context::new(Affine::IDENTITY, everywhere, &cache, pdf.xref(), settings);
        let mut letters = Letters::default();
        interpret_page(page, &mut context, &mut letters);
        for letters in letters.all.chunk_by(Letter::is_on_the_line_of) {
            append(&mut text, &line(letters));
        }
        let is_undecoded = page.raw().contains_key("Contents") && page.page_stream().is_none();
        if is_undecoded || lacks_a_font.load(Ordering::Relaxed) {
            text += UNKNOWN_TEXT;
        }
        text.push('\n');
    }
    text.extend(pdf.objects().into_iter().filter_map(|object| filled_field(&object.into_dict()?)));
    // A scan shows words that no search would find.
    if text.trim().is_empty() {
        return Err(Unreadable::Unsupported("it holds no text, and may be a scan".to_owned()));
    }
    Ok(text)
}

/// A line for a field of a form, since what was filled in need not be drawn on the page.
fn filled_field(field: &Dict) -> Option<String> {
    let [name, value] = ["T", "V"].map(|key| match field.get::<Object>(key)? {
        Object::Name(state) => Some(Name::as_str(&state).to_owned()),
        other => Some(decode(&other.into_string()?)),
    });
    Some(format!("{}: {}\n", name?, value?))
}

fn decode(string: &object::String) -> String {
    encoding_rs::WINDOWS_1252.decode(string.as_bytes()).0.into_owned()
}

/// What one glyph stands for, which may be several characters.
struct Letter {
    text: String,
    start: Point,
    end: Point,
    /// A vector in the direction of writing, whose length is the font's size.
    em: Vec2,
}

impl Letter {
    /// How far `point` is along the line from this letter's end, and how far off the line, in font sizes.
    fn offset(&self, point: Point) -> Vec2 {
        let step = point - self.end;
        Vec2::new(step.dot(self.em), step.cross(self.em)) / self.em.hypot2()
    }

    fn is_on_the_line_of(&self, next: &Self) -> bool {
        self.offset(next.start).y.abs() <= LINE_GAP * (next.em.hypot() / self.em.hypot()).max(1.0)
            && self.em.dot(next.em) > 0.0
    }

    /// The gap to `next` in font sizes. It may be on either side, since some scripts run from right to left.
    fn gap_to(&self, next: &Self) -> f64 {
        self.offset(next.start).x.max(next.offset(self.start).x)
    }

    fn runs_right_to_left(&self) -> bool {
        let is_of_such_a_script =
            |c| matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
        self.text.chars().any(|c| is_of_such_a_script(c) && !c.is_numeric())
    }
}

fn line(letters: &[Letter]) -> String {
    let mut letters: Vec<_> = letters.iter().collect();
    if letters.iter().any(|letter| letter.runs_right_to_left()) {
        let em = letters[0].em;
        letters.sort_by(|a, b| b.start.to_vec2().dot(em).total_cmp(&a.start.to_vec2().dot(em)));
        // Numbers and Latin words still run from left to right.
        let runs_left_to_right = |it: &Letter| it.text.contains(char::is_alphanumeric) && !it.runs_right_to_left();
        letters.chunk_by_mut(|a, b| runs_left_to_right(a) && runs_left_to_right(b)).for_each(<[_]>::reverse);
    }
    let (mut line, word_gap) = (String::new(), word_gap(&letters));
    let is_one_word = |a: &&Letter, b: &&Letter| {
        a.gap_to(b) <= if a.offset(b.start).y.abs() > SAME_PLACE { GAP_AFTER_A_MARK } else { word_gap }
    };
    for word in letters.chunk_by(is_one_word) {
        if !line.is_empty() && !line.ends_with(' ') && !word[0].text.starts_with(' ') {
            line.push(' ');
        }
        line.extend(word.iter().map(|letter| letter.text.as_str()));
    }
    line.trim().nfc().collect()
}

/// The gap beyond which two letters of a line belong to different words. A heading may have its letters set apart.
fn word_gap(letters: &[&Letter]) -> f64 {
    let mut gaps: Vec<_> = letters.windows(2).map(|pair| pair[0].gap_to(pair[1])).collect();
    gaps.sort_by(f64::total_cmp);
    let spacing = gaps.get(gaps.len() / 4).filter(|gap| gaps.len() > 2 && (0.0..WIDEST_LETTER_SPACING).contains(*gap));
    let draws_spaces = letters.iter().any(|letter| letter.text == " ");
    spacing.unwrap_or(&0.0) + if draws_spaces { GAP_BESIDE_SPACES } else { WORD_GAP }
}

/// Adds `line` to `text`. A word that a hyphen splits between the two is made whole.
fn append(text: &mut String, line: &str) {
    let before_hyphen = text.strip_suffix("-\n").filter(|start| start.ends_with(char::is_alphabetic));
    if let Some(start) = before_hyphen.filter(|_| line.starts_with(char::is_lowercase)) {
        text.truncate(start.len());
    }
    if !line.is_empty() {
        text.extend([line, "\n"]);
    }
}

/// Collects the letters of a page, in the order in which they are drawn.
#[derive(Default)]
struct Letters {
    all: Vec<Letter>,
    /// For each marked span that is open and says what its glyphs stand for: that text, and its first letter's index.
    spans: Vec<Option<(String, usize)>>,
}

fn text_of(glyph: &Glyph) -> String {
    let text = match glyph.as_unicode() {
        Some(BfString::Char(character)) => character.to_string(),
        Some(BfString::String(text)) => text,
        None => UNKNOWN.to_owned(),
    };
    // A typesetter makes one character of letters such as "ffi", which no pattern would match.
    let is_a_shape = |c| matches!(c, '\u{fb00}'..='\u{fefc}' | '\u{2f00}'..='\u{2fdf}');
    let text = if text.contains(is_a_shape) { text.nfkc().collect() } else { text };
    text.replace(char::is_whitespace, " ").replace(char::is_control, UNKNOWN)
}

impl Device<'_> for Letters {
    fn draw_glyph_run(&mut self, run: &GlyphRun, props: DrawProps, _: &DrawMode) {
        let mut letters = Vec::new();
        for glyph in run.glyphs() {
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            let (direction, advance) = match run.writing_mode() {
                WritingMode::Horizontal => (Vec2::new(1.0, 0.0), width.map_or(EM / 2.0, f64::from)),
                WritingMode::Vertical => (Vec2::new(0.0, -1.0), EM),
            };
            let at = |distance: f64| props.transform * glyph.transform() * (direction * distance).to_point();
            letters.push(Letter { text: text_of(glyph), start: at(0.0), end: at(advance), em: at(EM) - at(0.0) });
        }
        // Text is drawn twice to give it an outline, or to make it bold.
        let is_redrawn = |(old, new): (&Letter, &Letter)| {
            old.text == new.text && old.start.distance(new.start) < SAME_PLACE * new.em.hypot()
        };
        let earlier = self.all.len().checked_sub(letters.len()).map(|start| &self.all[start..]);
        if !earlier.is_some_and(|earlier| earlier.iter().zip(&letters).all(is_redrawn)) {
            self.all.extend(letters);
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict>) {
        let meaning = properties.and_then(|properties| properties.get::<object::String>("ActualText"));
        self.spans.push(meaning.map(|text| (decode(&text), self.all.len())));
    }

    fn end_marked_content(&mut self) {
        if let Some((text, first)) = self.spans.pop().flatten()
            && let [Letter { start, em, .. }, ..] = self.all[first..]
        {
            let end = self.all.drain(first..).next_back().map_or(start, |last| last.end);
            self.all.push(Letter { text, start, end, em });
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image, _: ImageDrawProps) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}
