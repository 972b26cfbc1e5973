//! The document that every view builds and every format renders. All its text is plain: each format escapes it for
//! itself.

use std::ops::Add;

use indexmap::{IndexMap, IndexSet};

use super::chart::Curve;
use super::numbers;
use crate::results::analysis::stats::{Interval, Tally};
use crate::results::analysis::warnings::Warning;

/// No more warnings of one kind than this are spelled out.
const MOST_OF_A_KIND: usize = 8;

/// How much a document holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Summary,
    Verbose,
    /// The overview of a page, which shows the attempts apart from the document.
    Page,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Dim,
    Good,
    Bad,
    Warn,
}

impl Tone {
    pub fn on(self, text: impl Into<String>) -> Text {
        Text(vec![(self, text.into())])
    }
}

/// Stretches of text, each in its tone.
#[derive(Clone, Debug, Default)]
pub struct Text(pub Vec<(Tone, String)>);

impl Text {
    pub fn plain(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.on(text)
    }
}

impl<T: Into<Self>> Add<T> for Text {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl FromIterator<Self> for Text {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().fold(Self::default(), Add::add)
    }
}

#[derive(Default)]
pub struct Cell {
    pub text: Text,
    /// A rate, for a format that can draw it with its interval beside the text.
    pub gauge: Option<Tally>,
    /// The anchor of a task, for a format that has links.
    pub link: Option<String>,
}

impl Cell {
    pub fn linked(text: impl Into<Text>, link: Option<String>) -> Self {
        Self { link, ..Self::from(text.into()) }
    }
}

/// A table's row, from anything that converts to cells.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::report::document::Cell::from($cell)),*] };
}
pub(super) use row;

impl<T: Into<Text>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// How a column behaves when space is short.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Wraps,
    /// Kept on one line.
    Whole,
    /// Kept on one line, and aligned on the right.
    Number,
}

pub struct Table {
    pub columns: Vec<(String, Fit)>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(columns: &[(&str, Fit)], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let columns = columns.iter().map(|&(name, fit)| (name.to_owned(), fit)).collect();
        Self { columns, rows: rows.into_iter().collect() }
    }

    /// Drops the columns in which no row has anything to say.
    pub fn without_empty_columns(mut self) -> Self {
        for index in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[index].text.plain().is_empty()) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| _ = row.remove(index));
            }
        }
        self
    }
}

/// A headline rate.
pub struct ScoreRow {
    pub label: String,
    pub tally: Tally,
    pub interval: Option<Interval>,
    /// What the rate could be, if some attempts have no verdict.
    pub range: Option<Interval>,
    pub note: String,
}

impl ScoreRow {
    /// The range if there is one, and otherwise the rate.
    pub fn figure(&self) -> Option<String> {
        self.range.map(numbers::range).or(self.tally.rate().map(numbers::percent))
    }
}

/// Labelled passages under a title: the evidence for a failure, or a transcript.
pub struct Entry {
    pub title: Text,
    pub passages: Vec<Passage>,
    /// The anchor of a task, for a format that has links.
    pub link: Option<String>,
}

impl Entry {
    pub fn new(title: impl Into<Text>, passages: Vec<Passage>) -> Self {
        Self { title: title.into(), passages, link: None }
    }
}

pub struct Passage {
    pub label: String,
    pub text: String,
    /// Whether it is there to be copied, and so must stay on one line.
    pub is_command: bool,
    /// Who said it, for a format that can set a dialogue apart from the work between its lines.
    pub speaker: Option<Speaker>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    User,
    Agent,
}

impl Passage {
    pub fn new(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { label: label.into(), text: text.into(), is_command: false, speaker: None }
    }

    pub fn command(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { is_command: true, ..Self::new(label, text) }
    }

    pub fn by_user(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { speaker: Some(Speaker::User), ..Self::new(label, text) }
    }

    pub fn by_agent(text: impl Into<String>) -> Self {
        Self { speaker: Some(Speaker::Agent), ..Self::new("agent", text) }
    }
}

/// One point of a list, with a command that goes with it.
#[derive(Clone)]
pub struct Item {
    pub text: Text,
    pub command: Option<String>,
}

/// What the reader wanted to know, in a sentence or two.
#[derive(Clone)]
pub struct Answer {
    pub tone: Tone,
    pub text: String,
}

impl Answer {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }
}

pub enum Block {
    Heading(String),
    Subheading(Text),
    Paragraph(Text),
    /// Something that the reader must not miss.
    Callout(Tone, String),
    Facts(Vec<(&'static str, Text)>),
    Scores(Vec<ScoreRow>),
    Table(Table),
    Entries(Vec<Entry>),
    List(Vec<Item>),
    Diff(String),
    Curve(Curve),
}

impl Block {
    pub fn table(columns: &[(&str, Fit)], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        Self::Table(Table::new(columns, rows))
    }
}

/// Every format shows the answer, then the blocks, and last the warnings and the next steps.
#[derive(Default)]
pub struct Document {
    pub title: String,
    pub subtitle: String,
    pub answer: Option<Answer>,
    pub blocks: Vec<Block>,
    /// How many attempts went wrong for each cause. This is for the JSON, since the blocks say more.
    pub failures_by_cause: IndexMap<String, usize>,
    pub warnings: Vec<Warning>,
    pub next_steps: Vec<Item>,
}

impl Document {
    pub fn new(title: impl Into<String>, subtitle: &[String]) -> Self {
        Self { title: title.into(), subtitle: subtitle.join(" · "), ..Self::default() }
    }

    pub fn add(&mut self, block: Block) {
        self.blocks.push(block);
    }

    /// Adds `block` under a heading, unless it is empty.
    pub fn section(&mut self, heading: impl Into<String>, block: Block) {
        let is_empty = match &block {
            Block::Entries(entries) => entries.is_empty(),
            Block::Facts(facts) => facts.is_empty(),
            Block::Table(table) => table.rows.is_empty(),
            _ => false,
        };
        if !is_empty {
            self.blocks.extend([Block::Heading(heading.into()), block]);
        }
    }

    pub fn say(&mut self, text: impl Into<Text>) {
        self.add(Block::Paragraph(text.into()));
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.add(Block::Callout(Tone::Warn, text.into()));
    }

    /// The sections with which the document ends. The warnings of one kind are one item.
    pub fn closing(&self) -> Vec<Block> {
        let mut kinds = IndexMap::<_, IndexSet<_>>::new();
        for Warning { text, remedy } in &self.warnings {
            kinds.entry(*remedy).or_default().insert(text.clone());
        }
        let item = |(remedy, texts): (&str, IndexSet<String>)| {
            let more = (texts.len() > MOST_OF_A_KIND).then(|| format!("and {} more", texts.len() - MOST_OF_A_KIND));
            let texts: Vec<_> = texts.into_iter().take(MOST_OF_A_KIND).chain(more).collect();
            Item { text: Tone::Warn.on(format!("{}.", texts.join("; "))) + " " + remedy, command: None }
        };
        let sections =
            [("Warnings", kinds.into_iter().map(item).collect()), ("What to do next", self.next_steps.clone())];
        let sections = sections.into_iter().filter(|(_, items): &(_, Vec<_>)| !items.is_empty());
        sections.flat_map(|(heading, items)| [Block::Heading(heading.into()), Block::List(items)]).collect()
    }
}
