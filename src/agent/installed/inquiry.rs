//! Runs the questions that a backend has for its CLI.
//!
//! A backend asks them in plain, blocking code. That code gets a thread of its own, and the
//! processes are run here, so that a signal ends them like any other.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::SIDE_CALL_TIME;
use crate::agent::backend::{Cli, CliQuestion};
use crate::sys::process::{Command, Ending, Event, Exit, Output, Process};

pub struct CliQuery {
    program: PathBuf,
    /// The CLI, with its environment and no arguments.
    command: Command,
    answers: Mutex<HashMap<CliQuestion, Arc<Output>>>,
}

struct Asked {
    question: CliQuestion,
    keep: bool,
    answer_to: oneshot::Sender<Arc<Output>>,
}

impl CliQuery {
    pub fn new(program: &Path, command: Command) -> Self {
        Self { program: program.to_owned(), command, answers: Mutex::default() }
    }

    /// Gives `work` a CLI to ask.
    pub async fn consult<T: Send + 'static>(
        &self,
        stop: &CancellationToken,
        work: impl FnOnce(&dyn Cli) -> T + Send + 'static,
    ) -> T {
        let (sender, mut questions) = mpsc::channel(1);
        let relay = Relay { program: self.program.clone(), sender };
        let work = tokio::task::spawn_blocking(move || work(&relay));
        while let Some(Asked { question, keep, answer_to }) = questions.recv().await {
            let known = self.answers.lock().await.get(&question).cloned();
            let answer = match known {
                Some(answer) if keep => answer,
                _ => Arc::new(self.run(&question, stop).await),
            };
            if keep {
                self.answers.lock().await.insert(question, Arc::clone(&answer));
            }
            let _ = answer_to.send(answer);
        }
        work.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
    }

    /// Drops the answers that were kept.
    pub async fn forget(&self) {
        self.answers.lock().await.clear();
    }

    async fn run(&self, question: &CliQuestion, stop: &CancellationToken) -> Output {
        let command = super::with_program(&self.command, question.program.as_deref());
        let mut process = match Process::spawn(&command.args(&question.args).envs(question.env.clone())).await {
            Ok(process) => process,
            Err(cause) => return silent(Ending::Exited(Exit::NotStarted(cause.to_string()))),
        };
        process.write(&question.input).await;
        let mut stdout = String::new();
        if let Some(until) = question.until {
            let read = async {
                while !stdout.contains(until)
                    && let Event::Line(line) = process.next().await
                {
                    stdout += &line;
                }
            };
            stop.run_until_cancelled(tokio::time::timeout(SIDE_CALL_TIME, read)).await;
        }
        let mut output = process.finish("", SIDE_CALL_TIME, stop).await;
        process.end().await;
        output.stdout.insert_str(0, &stdout);
        output
    }
}

fn silent(ending: Ending) -> Output {
    Output { ending, stdout: String::new(), stderr: String::new() }
}

struct Relay {
    program: PathBuf,
    sender: mpsc::Sender<Asked>,
}

impl Relay {
    fn pass_on(&self, question: CliQuestion, keep: bool) -> Arc<Output> {
        let (answer_to, answer) = oneshot::channel();
        let _ = self.sender.blocking_send(Asked { question, keep, answer_to });
        answer.blocking_recv().unwrap_or_else(|_| Arc::new(silent(Ending::Cancelled)))
    }
}

impl Cli for Relay {
    fn program(&self) -> &Path {
        &self.program
    }

    fn run(&self, question: CliQuestion) -> Arc<Output> {
        self.pass_on(question, false)
    }

    fn ask(&self, question: CliQuestion) -> Arc<Output> {
        self.pass_on(question, true)
    }
}
