//! What happens during a run, for whoever shows progress.

use std::sync::Arc;

use super::outcome::Outcome;
use super::spend::Spend;

#[derive(Clone, Debug)]
pub enum Event {
    /// This many pieces of work are about to start.
    Planned {
        total: u64,
        what: &'static str,
    },
    /// This much of the work is done. It is for work whose pieces have no names.
    Advanced {
        position: u64,
    },
    Started {
        label: String,
    },
    ReachedTurn {
        label: String,
        turn: u32,
    },
    /// What the work so far has cost, and how many times that the whole of it is likely to.
    Spent {
        spend: Spend,
        projection: f64,
        is_scripted: bool,
    },
    /// `outcome` is `None` for work that was cut short or is not graded.
    Finished {
        label: String,
        outcome: Option<Outcome>,
        detail: String,
    },
    Warning(String),
    Note(String),
}

#[derive(Clone)]
pub struct Events(Arc<dyn Fn(Event) + Send + Sync>);

impl Events {
    pub fn new(consumer: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Arc::new(consumer))
    }

    pub fn emit(&self, event: Event) {
        (self.0)(event);
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.emit(Event::Warning(message.into()));
    }

    pub fn note(&self, message: impl Into<String>) {
        self.emit(Event::Note(message.into()));
    }
}
