//! Runs a program, and ends everything that it started.
//!
//! Each program runs under a [`supervisor`], a second copy of this binary that takes orders
//! over a socket. When the socket closes, because the [`Process`] is dropped or because caliper was
//! killed, the supervisor kills all its descendants.

mod descendants;
mod files;
mod pool;
pub mod supervisor;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io};

use anstream::adapter::strip_str;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::base::limits::TURN_OUTPUT_BYTES;
use crate::base::redact::Redactor;
use crate::base::{log, redact, text};
use crate::sys::sandbox::{Confinement, Denial, Isolation};
pub use files::{allow_many_files, room_for};
use pool::Supervisor;
pub use pool::dismiss_idle;
pub use supervisor::{Exit, Signal};
use supervisor::{Order, Report};

/// How long a program has to leave by itself after a signal.
pub const GRACE: Duration = Duration::from_secs(3);
/// A shell's exit code for a program that it cannot find.
pub const COMMAND_NOT_FOUND: i32 = 127;
const STDERR_KEPT: usize = 64 * 1024;

/// The path by which to start a second copy of this binary.
pub fn own_program() -> io::Result<PathBuf> {
    // Unlike its path, this link outlives a rebuild or an upgrade in mid-run.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// A program to run, with its whole environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: OsString,
    /// The sandbox to run in. `None` for a program that may do all that the user may.
    pub confinement: Option<Confinement>,
}

impl Command {
    /// A command with an empty environment.
    pub fn new(program: impl AsRef<OsStr>, cwd: &Path) -> Self {
        Self { argv: vec![program.as_ref().into()], env: Vec::new(), cwd: cwd.into(), confinement: None }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Adds variables; a later value for a name replaces an earlier one.
    pub fn envs(mut self, vars: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        self.env.extend(vars.into_iter().map(|(k, v)| (k.as_ref().into(), v.as_ref().into())));
        self
    }

    /// The first path that its `output` shows the sandbox to have kept from it.
    pub fn denial(&self, output: &str) -> Option<Denial> {
        self.confinement.as_ref()?.denial(&[], output)
    }

    /// Runs to the end with `input` on stdin, and leaves nothing behind.
    pub async fn output(&self, input: &str, limit: Duration) -> io::Result<Output> {
        let mut process = Process::spawn(self).await?;
        let output = process.finish(input, limit, &CancellationToken::new()).await;
        process.end().await;
        Ok(output)
    }
}

/// The command line, its folder, and the names of its variables.
impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for word in &self.argv {
            // A secret that was cut or quoted first would not be recognised.
            let word = redact::ALL_SECRETS.cleaned(word.to_string_lossy());
            write!(formatter, "{} ", text::shell_word(&text::excerpt(&word, 300)))?;
        }
        let names: BTreeSet<_> = self.env.iter().map(|(name, _)| name.to_string_lossy()).collect();
        let under = self.confinement.as_ref().map(|it| format!(", under {}", it.isolation)).unwrap_or_default();
        write!(formatter, "(in {}{under}; variables: {})", self.cwd.display(), text::list(names))
    }
}

/// How a wait for a program ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(Exit),
    TimedOut(Duration),
    Cancelled,
}

impl Ending {
    pub fn is_a_hang_or_a_crash(&self) -> bool {
        use rustix::process::Signal;
        let crashes = [Signal::ABORT, Signal::BUS, Signal::FPE, Signal::ILL, Signal::SEGV].map(Signal::as_raw);
        matches!(self, Self::TimedOut(_)) || matches!(self, Self::Exited(Exit::Signal(it)) if crashes.contains(it))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(Exit::Code(code)) => write!(formatter, "exited {code}"),
            Self::Exited(Exit::Signal(signal)) => write!(formatter, "was killed by signal {signal}"),
            Self::Exited(Exit::NotStarted(why)) => write!(formatter, "could not start: {why}"),
            Self::TimedOut(limit) => write!(formatter, "did not finish in {} s", limit.as_secs()),
            Self::Cancelled => formatter.write_str("was interrupted"),
        }
    }
}

#[derive(Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(Exit::Code(0))
    }

    /// Both streams, with the one that usually says why last.
    pub fn merged(&self) -> String {
        format!("{}\n{}", self.stdout.trim_end(), self.stderr).trim().to_owned()
    }

    /// The end of each stream, without colours or secrets, in about `limit` bytes.
    pub fn last_words(&self, redactor: &Redactor, limit: usize) -> String {
        let streams = [&self.stdout, &self.stderr].map(|it| redactor.cleaned(strip_str(it.trim_end()).to_string()));
        let share = text::fair_share(streams.iter().map(String::len), limit);
        streams.map(|stream| text::tail(&stream, share)).join("\n").trim().to_owned()
    }
}

pub enum Event {
    Line(String),
    /// The program has exited, and all that it printed has been delivered.
    Exited(Exit),
    /// It printed more than the limit for one turn.
    Flooded,
}

pub struct Process {
    /// Identifies the process in the debug log.
    number: u64,
    isolation: Option<Isolation>,
    supervisor: Supervisor,
    orders: OwnedWriteHalf,
    reports: Lines<BufReader<OwnedReadHalf>>,
    stdout: Option<Receiver>,
    stderr: Option<Receiver>,
    /// Output that has not been delivered. Its first `scanned` bytes hold no line end.
    pending: bytes::BytesMut,
    scanned: usize,
    received: u64,
    errors: Vec<u8>,
    exit: Option<Exit>,
    left_nothing: bool,
}

impl Process {
    pub async fn spawn(command: &Command) -> io::Result<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed) + 1;
        log::debug(format_args!("#{number} starts: {command}"));
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        let supervisor = Supervisor::with_job([theirs.as_fd(), their_stdout.as_fd(), their_stderr.as_fd()]).await?;
        ours.set_nonblocking(true)?;
        let (reports, orders) = UnixStream::from_std(ours)?.into_split();
        // With their end still open here, an order to a supervisor that is gone could wait for ever.
        drop(theirs);
        let mut process = Self {
            number,
            isolation: command.confinement.as_ref().map(|confinement| confinement.isolation),
            supervisor,
            orders,
            reports: BufReader::with_capacity(256, reports).lines(),
            stdout: Some(Receiver::from_owned_fd(stdout.into())?),
            stderr: Some(Receiver::from_owned_fd(stderr.into())?),
            pending: bytes::BytesMut::new(),
            scanned: 0,
            received: 0,
            errors: Vec::new(),
            exit: None,
            left_nothing: false,
        };
        process.order(&Order::Start(command.clone())).await;
        Ok(process)
    }

    async fn order(&mut self, order: &Order) {
        let line = serde_json::to_string(order).unwrap_or_default() + "\n";
        // A supervisor that is gone shows up as an exit in `next`.
        let _ = self.orders.write_all(line.as_bytes()).await;
    }

    /// Writes to the program's stdin, which begins a new turn for the output limit.
    pub async fn write(&mut self, input: &str) {
        self.received = 0;
        self.order(&Order::Write(input.to_owned())).await;
    }

    pub async fn close_input(&mut self) {
        self.order(&Order::CloseInput).await;
    }

    pub async fn signal(&mut self, signal: Signal) {
        self.order(&Order::Signal(signal)).await;
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    /// Whether the program has exited, and is known to have left no job in the background.
    pub fn has_left_nothing(&self) -> bool {
        self.left_nothing
    }

    /// The end of what the program has written to stderr.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.errors).into_owned()
    }

    /// Logs how the program ended, with its stderr. Stdout is never logged, since a command may print an API key there.
    fn log_ending(&self) {
        let ending = self.exit.clone().map_or(Ending::Cancelled, Ending::Exited);
        if self.errors.is_empty() {
            log::debug(format_args!("#{} {ending}", self.number));
        } else {
            log::debug(format_args!("#{} {ending}, with this on stderr:\n{}", self.number, strip_str(&self.stderr())));
        }
    }

    fn take_line(&mut self) -> Option<String> {
        let end = match memchr::memchr(b'\n', &self.pending[self.scanned..]) {
            Some(offset) => self.scanned + offset + 1,
            None if self.exit.is_some() && !self.pending.is_empty() => self.pending.len(),
            None => {
                self.scanned = self.pending.len();
                return None;
            }
        };
        self.scanned = 0;
        Some(String::from_utf8_lossy(&self.pending.split_to(end)).into_owned())
    }

    /// The next thing that happens. Cancel-safe.
    pub async fn next(&mut self) -> Event {
        loop {
            if self.received > TURN_OUTPUT_BYTES {
                return Event::Flooded;
            } else if let Some(line) = self.take_line() {
                return Event::Line(line);
            } else if let Some(exit) = &self.exit {
                return Event::Exited(exit.clone());
            }
            if self.errors.len() > 2 * STDERR_KEPT {
                // The cut falls between words, since the end of a secret would not be recognised.
                let cut = self.errors.len() - STDERR_KEPT;
                let rest_of_word = self.errors[cut..].iter().position(u8::is_ascii_whitespace).unwrap_or(0);
                self.errors.drain(..cut + rest_of_word);
            }
            self.pending.reserve(16 * 1024);
            tokio::select! {
                count = read_some(&mut self.stdout, &mut self.pending) => self.received += count as u64,
                _ = read_some(&mut self.stderr, &mut self.errors) => {}
                report = self.reports.next_line() => {
                    let report: Option<Report> = report.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
                    self.left_nothing = report.as_ref().is_some_and(|report| report.left_nothing);
                    drain(self.stdout.take(), &mut self.pending);
                    drain(self.stderr.take(), &mut self.errors);
                    self.exit = Some(self.programs_own(report.map_or(Exit::Signal(9), |report| report.exit)));
                    self.log_ending();
                }
            }
        }
    }

    /// How the program ended, given the `exit` of the sandbox's launcher that may stand in front of it.
    fn programs_own(&self, exit: Exit) -> Exit {
        const KILLED: i32 = 128 + 9;
        match (self.isolation, exit) {
            (Some(isolation), Exit::Code(1..)) if isolation.is_author_of(&self.errors) => {
                Exit::NotStarted(text::excerpt(&self.stderr(), 300))
            }
            // The status for any other signal may as well be a shell's, for a program that the agent wrote.
            (Some(isolation), Exit::Code(KILLED)) if isolation.stays_as_parent() => Exit::Signal(9),
            (_, exit) => exit,
        }
    }

    /// Gives the program its input and waits for it. Its background jobs live on until [`Self::end`].
    pub async fn finish(&mut self, input: &str, limit: Duration, stop: &CancellationToken) -> Output {
        self.write(input).await;
        self.close_input().await;
        let deadline = Instant::now() + limit;
        let mut stdout = String::new();
        let ending = loop {
            tokio::select! {
                event = self.next() => match event {
                    Event::Line(line) => stdout.push_str(&line),
                    Event::Exited(exit) => break Ending::Exited(exit),
                    // A program that is only being waited for may print all it likes; the end is kept.
                    Event::Flooded => {
                        stdout.clear();
                        self.pending.clear();
                        (self.scanned, self.received) = (0, 0);
                    }
                },
                () = tokio::time::sleep_until(deadline) => break Ending::TimedOut(limit),
                () = stop.cancelled() => break Ending::Cancelled,
            }
        };
        self.interrupt(Signal::Terminate, |_| {}).await;
        Output { ending, stdout, stderr: self.stderr() }
    }

    /// Asks the program to leave if it has not, passes on the lines that are still unread, and kills it if it
    /// outstays the grace period.
    pub async fn interrupt(&mut self, signal: Signal, mut last_line: impl FnMut(String)) {
        if !self.has_exited() {
            self.signal(signal).await;
        }
        let last_lines = async {
            while let Event::Line(line) = self.next().await {
                last_line(line);
            }
        };
        if timeout(GRACE, last_lines).await.is_err() || !self.has_exited() {
            self.signal(Signal::Kill).await;
        }
    }

    /// Kills whatever is left of the program's descendants, and waits until they are gone.
    pub async fn end(self) {
        if !self.has_exited() {
            self.log_ending();
        }
        drop((self.orders, self.reports));
        self.supervisor.release().await;
    }
}

/// Reads once. A pipe that has closed is forgotten, and then never ready.
async fn read_some(pipe: &mut Option<Receiver>, into: &mut impl bytes::BufMut) -> usize {
    let Some(open) = pipe else { return std::future::pending().await };
    let count = open.read_buf(into).await.unwrap_or(0);
    if count == 0 {
        *pipe = None;
    }
    count
}

/// Takes what an exited program left in a pipe. Its background jobs may hold the pipe open, so
/// the end of the file cannot be waited for; what they print later is thrown away.
fn drain(pipe: Option<Receiver>, into: &mut impl bytes::BufMut) {
    let Some(mut pipe) = pipe else { return };
    let mut left = vec![0; rustix::io::ioctl_fionread(&pipe).unwrap_or(0) as usize];
    let count = rustix::io::read(&pipe, &mut left[..]).unwrap_or(0);
    into.put_slice(&left[..count]);
    tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
}
