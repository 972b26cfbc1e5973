//! A session whose CLI waits for another turn. It borrows nothing, and so can outlast its caller.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::listener::parse_event;
use crate::agent::backend::Dialogue;
use crate::agent::rehearsal::Endpoint;
use crate::base::log;
use crate::sys::process::{Command, Event, Process};

/// How long a CLI has to confirm that it has forgotten a turn.
const FORGETTING_TIME: Duration = Duration::from_secs(5);

pub struct Paused {
    pub command: Command,
    pub dialogue: Box<dyn Dialogue>,
    pub home: PathBuf,
    pub credentials: Vec<(String, String)>,
    pub endpoint: Option<Arc<Endpoint>>,
    pub process: Process,
}

impl Paused {
    /// Asks the CLI to forget its last turn, and tells whether it confirmed that nothing is left.
    pub async fn forget(&mut self, stop: &CancellationToken) -> bool {
        let answer = stop.run_until_cancelled(timeout(FORGETTING_TIME, self.ask_to_forget())).await;
        let has_forgotten = answer == Some(Ok(true));
        if !has_forgotten {
            log::debug("a CLI did not confirm that it had forgotten its last turn");
        }
        has_forgotten
    }

    async fn ask_to_forget(&mut self) -> bool {
        let Some(request) = self.dialogue.forget() else { return false };
        self.process.write(&request).await;
        while let Event::Line(line) = self.process.next().await {
            if let Some(answer) = parse_event(&line).and_then(|event| self.dialogue.has_forgotten(&event)) {
                return answer;
            }
        }
        false
    }
}
