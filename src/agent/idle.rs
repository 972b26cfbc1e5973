//! Graders that have answered and wait for another question, since starting a CLI takes ten times
//! the CPU of asking it. One is used again only once it has confirmed that it forgot the last.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::runtime::Handle;

use super::paused::Paused;
use super::{Agent, Installation, Services, Session};
use crate::backend::{Engine, Role};
use crate::error::Result;
use crate::sys::workspace::Workspace;

/// The longest idle comes first. Dropping this ends them all.
#[derive(Default)]
pub struct IdleGraders(Mutex<Vec<IdleGrader>>);

struct IdleGrader {
    engine: Engine,
    /// A CLI is given its schema when it starts.
    schema: Value,
    paused: Paused,
    workspace: Workspace,
}

/// A grader whose conversation is empty.
pub struct Grader<'a> {
    pub session: Session<'a>,
    agent: &'a Agent,
    schema: &'a Value,
    workspace: Workspace,
}

impl IdleGraders {
    fn list(&self) -> MutexGuard<'_, Vec<IdleGrader>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One that fits, or else the longest idle, which is to make way for a new one. So there are
    /// never more graders than were once busy together, and the limits that allowed those still hold.
    fn take(&self, engine: &Engine, schema: &Value) -> Option<IdleGrader> {
        let mut list = self.list();
        let index = list.iter().position(|idle| idle.fits(engine, schema)).unwrap_or(0);
        (index < list.len()).then(|| list.remove(index))
    }
}

impl IdleGrader {
    fn fits(&self, engine: &Engine, schema: &Value) -> bool {
        self.engine == *engine && self.schema == *schema
    }
}

impl<'a> Grader<'a> {
    /// An idle grader that has forgotten its last question, or else a new one in a new workspace.
    pub async fn find(services: &'a Services, agent: &'a Agent, schema: &'a Value) -> Result<Self> {
        if let Some(mut idle) = services.idle_graders.take(&agent.engine, schema) {
            if idle.fits(&agent.engine, schema) && idle.paused.forget(&services.stop).await {
                let session = Session::resume(services, agent, idle.paused);
                return Ok(Self { session, agent, schema, workspace: idle.workspace });
            }
            idle.paused.end().await;
        }
        let mut workspace = services.workspaces.for_side_call()?;
        let session =
            Session::open(services, agent, &Installation::default(), Role::Grader(schema), &[], &mut workspace)?;
        Ok(Self { session, agent, schema, workspace })
    }

    /// Keeps the CLI for another question, if it is still running.
    pub async fn keep(self, idle_graders: &IdleGraders) {
        let Self { session, agent, schema, workspace } = self;
        if let Some(paused) = session.pause().await {
            let (engine, schema) = (agent.engine.clone(), schema.clone());
            idle_graders.list().push(IdleGrader { engine, schema, paused, workspace });
        }
    }

    pub async fn close(self) {
        self.session.close().await;
    }
}

impl Drop for IdleGraders {
    /// Waits for them to end, so that none outlives the command or writes in a folder that is being removed.
    fn drop(&mut self) {
        let graders = std::mem::take(&mut *self.list());
        // A task may be dropped by a runtime that can no longer wait. Their supervisors then end them unwatched.
        if graders.is_empty() || tokio::task::try_id().is_some() {
            return;
        }
        let Ok(runtime) = Handle::try_current() else { return };
        let end = async |idle: IdleGrader| idle.paused.end().await;
        tokio::task::block_in_place(|| runtime.block_on(futures_util::future::join_all(graders.into_iter().map(end))));
    }
}
