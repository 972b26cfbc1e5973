//! The user of a spec's task.

use std::path::Path;

use super::conversation::{HeldTurn, Message, User};
use crate::backend::Reply;
use crate::schedule::Handle;

#[derive(Default)]
pub struct TaskUser {
    /// All that the agent has done.
    pub whole: Reply,
    pub was_cut: bool,
}

impl User for TaskUser {
    async fn hear(&mut self, turn: HeldTurn, _workdir: &Path) {
        (self.whole, self.was_cut) = (turn.reply, turn.was_cut);
    }

    async fn speak(&mut self, _handle: &mut Handle) -> Option<Message> {
        None
    }
}
