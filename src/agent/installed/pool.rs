//! Graders that have answered and wait for another question, since starting a CLI takes several
//! times the CPU of asking it. One is used again only once it has confirmed that it forgot the last.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::paused::Paused;
use super::{Agent, Installation, Services, Session};
use crate::agent::backend::{Engine, Image, Role};
use crate::base::{Blamed, Result};
use crate::sys::workspace::Workspace;

/// How long a question waits for a busy grader before another is started. On a busy machine, a start takes as long.
const PATIENCE: Duration = Duration::from_secs(1);

/// The graders that can be used again. Dropping the pool ends those that are idle.
#[derive(Default)]
pub struct GraderPool {
    state: Mutex<State>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    /// The longest idle comes first.
    idle: Vec<IdleGrader>,
    busy: usize,
}

struct IdleGrader {
    engine: Engine,
    /// A CLI is given its schema when it starts.
    schema: Value,
    paused: Paused,
    workspace: Workspace,
}

/// Counts a grader as busy until this is dropped.
struct Lease<'a>(&'a GraderPool);

/// A grader whose conversation is empty.
pub struct GraderSession<'a> {
    pub session: Session<'a>,
    agent: &'a Agent,
    schema: &'a Value,
    workspace: Workspace,
    /// Its place in the pool. `None` for a CLI that cannot forget, and so is never used again.
    lease: Option<Lease<'a>>,
}

impl GraderPool {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes an idle grader that fits, or else the longest idle, which is to make way for a new one. So there are never
    /// more graders than were once busy together, and the limits that allowed those still hold.
    async fn take(&self, engine: &Engine, schema: &Value) -> (Lease<'_>, Option<IdleGrader>) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let freed = self.freed.notified();
            {
                let mut state = self.state();
                let fitting = state.idle.iter().position(|idle| idle.fits(engine, schema));
                if fitting.is_some() || state.busy == 0 || Instant::now() >= deadline {
                    state.busy += 1;
                    let taken = (!state.idle.is_empty()).then(|| state.idle.remove(fitting.unwrap_or(0)));
                    return (Lease(self), taken);
                }
            }
            let _ = timeout_at(deadline, freed).await;
        }
    }
}

impl IdleGrader {
    fn fits(&self, engine: &Engine, schema: &Value) -> bool {
        self.engine == *engine && self.schema == *schema
    }
}

impl<'a> GraderSession<'a> {
    /// An idle grader that has forgotten its last question, or else a new one in a new workspace.
    pub async fn find(services: &'a Services, agent: &'a Agent, schema: &'a Value) -> Result<Self> {
        if !agent.engine.backend.can_forget(&agent.version) {
            return Self::new(services, agent, schema, None);
        }
        let (lease, taken) = services.graders.take(&agent.engine, schema).await;
        if let Some(mut idle) = taken {
            if idle.fits(&agent.engine, schema) && idle.paused.forget(&services.stop).await {
                let session = Session::resume(services, agent, idle.paused);
                return Ok(Self { session, agent, schema, workspace: idle.workspace, lease: Some(lease) });
            }
            idle.paused.process.end().await;
        }
        Self::new(services, agent, schema, Some(lease))
    }

    fn new(services: &'a Services, agent: &'a Agent, schema: &'a Value, lease: Option<Lease<'a>>) -> Result<Self> {
        let mut workspace = services.workspaces.for_side_call(None)?;
        let session =
            Session::open(services, agent, &Installation::default(), Role::Grader(schema), &[], &mut workspace)?;
        Ok(Self { session, agent, schema, workspace, lease })
    }

    pub fn attach(&mut self, images: &[Image]) -> Result<()> {
        for image in images {
            std::fs::write(self.workspace.work.join(&image.name), &image.bytes).cannot("give the judge an image")?;
        }
        self.session.attach(images);
        Ok(())
    }

    /// Keeps the CLI for another question if it can take one, and otherwise ends it.
    pub async fn release(self) {
        let Some(Lease(pool)) = &self.lease else { return self.close().await };
        if let Some(paused) = self.session.pause().await {
            let (engine, schema) = (self.agent.engine.clone(), self.schema.clone());
            pool.state().idle.push(IdleGrader { engine, schema, paused, workspace: self.workspace });
        }
    }

    pub async fn close(self) {
        self.session.close().await;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.state().busy -= 1;
        self.0.freed.notify_waiters();
    }
}

impl Drop for GraderPool {
    /// Waits for the idle graders to end, so that none outlives the command or writes in a folder that is being
    /// removed.
    fn drop(&mut self) {
        let graders = std::mem::take(&mut self.state().idle);
        // A task may be dropped by a runtime that can no longer wait. Their supervisors then end them unwatched.
        if graders.is_empty() || tokio::task::try_id().is_some() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let end = async |idle: IdleGrader| idle.paused.process.end().await;
        tokio::task::block_in_place(|| runtime.block_on(futures_util::future::join_all(graders.into_iter().map(end))));
    }
}
