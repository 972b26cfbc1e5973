//! A CLI's own interface, in a terminal that tmux provides.

use std::time::Duration;

use crate::harness::{Project, Server, eventually};

pub struct Terminal<'a> {
    project: &'a Project,
    _server: Server,
}

impl<'a> Terminal<'a> {
    pub fn start(project: &'a Project, command: &str) -> Self {
        let server =
            Server(project.command("tmux").args(["-u", "-D", "-S", "../tmp/tmux", "-f", "/dev/null"]).spawn().unwrap());
        eventually("tmux", || project.path("../tmp/tmux").exists());
        let terminal = Self { project, _server: server };
        terminal.tmux(&["new-session", "-d", "-x", "130", "-y", "100", &format!("{command}; sleep 60")]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let output = self.project.command("tmux").args(["-u", "-S", "../tmp/tmux"]).args(args).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(text, || {
            std::thread::sleep(Duration::from_millis(100));
            self.tmux(&["capture-pane", "-p"]).contains(text)
        });
    }

    pub fn press(&self, key: &str) {
        // A key that follows others at once would be taken for a part of a paste.
        std::thread::sleep(Duration::from_millis(700));
        self.tmux(&["send-keys", key]);
    }

    /// Sends `prompt`, and waits until the screen shows `reply`.
    #[track_caller]
    pub fn say(&self, prompt: &str, reply: &str) {
        std::thread::sleep(Duration::from_secs(1));
        self.tmux(&["send-keys", "-l", prompt]);
        self.wait_for(prompt);
        self.press("Enter");
        self.wait_for(reply);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p"]).trim());
        }
    }
}
