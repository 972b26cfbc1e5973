//! `init --from-log`: a task that repeats one turn of a conversation, after the turns that led up to it.

use serde_json::{Value, json};

use super::{means, origin};
use crate::agent::backend::log::{Chooser, Conversation, Turn, mention};
use crate::base::transcript::Planted;
use crate::base::{Error, Result, host, text, transcript};
use crate::input::git::{CommitId, WorkTree};
use crate::input::skill::Skill;
use crate::input::spec::starter::TaskGroup;

/// How much of a command's output is kept.
const OUTPUT_BYTES: usize = 4_000;
/// The size of the whole history, which then fits a context of 128,000 tokens. The earliest turns are left out first.
const HISTORY_BYTES: usize = 300_000;

pub struct Regression<'a> {
    pub conversation: &'a Conversation,
    pub turn: &'a Turn,
    /// It is `None` for a rules file.
    pub skill: Option<&'a Skill>,
    /// The repository and the commit at which the conversation was held, if both are known and still there.
    pub start: Option<(WorkTree, CommitId)>,
    /// The turns that the history has.
    earlier: Vec<&'a Turn>,
    /// How many turns before those are left out.
    cut: usize,
}

impl<'a> Regression<'a> {
    pub fn new(conversation: &'a Conversation, number: usize, skill: Option<&'a Skill>) -> Result<Self> {
        let turn = conversation.turn(number).ok_or_else(|| {
            let turns = text::count(conversation.turns.len(), "turn");
            Error::input(format!("the conversation has {turns}, so there is no turn {number}"))
                .hint("leave out --turn to list them")
        })?;
        // The log may come from another machine, on which the repository had another path.
        let mut trees =
            [&*conversation.folder, ".".as_ref()].into_iter().filter(|it| it.is_dir()).filter_map(WorkTree::around);
        let start =
            turn.commit.as_ref().and_then(|commit| trees.find_map(|tree| Some((tree.resolve(commit).ok()?, tree))));
        let start = start.map(|(commit, tree)| (tree, commit));
        let mut regression = Self { conversation, turn, skill, start, earlier: Vec::new(), cut: 0 };
        if regression.prompt().is_empty() {
            let why = format!("turn {number} has no words but the name of another skill");
            return Err(Error::input(why).hint("name that skill, or choose another turn"));
        }
        let mut size = 0;
        for turn in std::iter::successors(Some(turn), |turn| conversation.turn(turn.follows?)).skip(1) {
            size += json!(regression.entries(turn)).to_string().len();
            if size <= HISTORY_BYTES { regression.earlier.insert(0, turn) } else { regression.cut += 1 }
        }
        Ok(regression)
    }

    /// The turns that came after it, in which the user may have corrected the agent.
    pub fn later_turns(&self) -> impl Iterator<Item = &'a Turn> {
        let turns = &self.conversation.turns;
        std::iter::successors(Some(self.turn), |turn| turns.iter().find(|next| next.follows == Some(turn.number)))
            .skip(1)
    }

    /// The name by which the log says that `turn` used the skill.
    fn own_use(&self, turn: &'a Turn) -> Option<&'a str> {
        let mut uses = turn.uses.iter().filter(|it| it.chosen_by != Chooser::Subagent);
        uses.find(|it| self.skill.is_some_and(|skill| means(&it.skill, skill))).map(|it| it.skill.as_str())
    }

    /// The prompt of `turn` as a command for the skill, if the turn used that.
    fn as_command(&self, turn: &'a Turn) -> Option<String> {
        let words = mention::without(&turn.prompt, self.own_use(turn)?);
        Some(format!("/{} {words}", self.skill?.name()).trim_end().to_owned())
    }

    pub fn prompt(&self) -> String {
        let Turn { prompt, uses, .. } = self.turn;
        let is_command = |name: &str| {
            transcript::invocation(prompt).is_some_and(|it| it.0 == name) || prompt.contains(&format!("${name}"))
        };
        let prompt = match uses.iter().find(|it| it.chosen_by == Chooser::User && is_command(&it.skill)) {
            Some(it) if self.own_use(self.turn) == Some(&it.skill) => self.as_command(self.turn).unwrap_or_default(),
            Some(it) => mention::without(prompt, &it.skill),
            None => prompt.clone(),
        };
        self.relocated(&prompt)
    }

    /// `text` with the paths in the user's checkout made relative, since an attempt works in a copy of that.
    fn relocated(&self, text: &str) -> String {
        match &self.start {
            Some((tree, _)) => text.replace(&format!("{}/", tree.top.display()), "./"),
            None => text.to_owned(),
        }
    }

    fn entries(&self, turn: &'a Turn) -> Vec<Value> {
        // A command is replaced by the skill's text, so each attempt sees the version that it tests.
        let prompt = self.as_command(turn).unwrap_or_else(|| turn.prompt.clone());
        let prompt = Planted::User(if prompt.is_empty() { "[no text]".to_owned() } else { prompt });
        let entry = |step: &Planted| match step {
            Planted::User(text) => json!({ "user": self.relocated(text) }),
            Planted::Assistant(text) => json!({ "assistant": self.relocated(text) }),
            Planted::Shell { run, output } => {
                let [run, output] = [run, output].map(|text| self.relocated(&text::abridge(text, OUTPUT_BYTES)));
                json!({ "shell": [{ "run": run, "output": output }] })
            }
        };
        [&prompt].into_iter().chain(&turn.reply).map(entry).collect()
    }

    pub fn history(&self) -> Vec<Value> {
        self.earlier.iter().flat_map(|turn| self.entries(turn)).collect()
    }

    /// The task. `history` is the value of that key, and `expect` is empty unless a model has drafted it.
    pub fn task(&self, history: Option<Value>, expect: &[String]) -> TaskGroup {
        let prompt = self.prompt();
        let mut task = json!({ "name": text::excerpt(&text::printable(&prompt), 48), "prompt": prompt });
        let mut comment = format!("This is {}.", origin(self.conversation, self.turn));
        if let Some(history) = history {
            task["history"] = history;
            comment += " The history has what was said and the shell commands, and no other tool's calls.";
        }
        if self.cut > 0 {
            comment += &format!(" It leaves out the first {}, for length.", text::count(self.cut, "turn"));
        }
        comment += &self.about_workdir();
        let is_given =
            transcript::invocation(&prompt).is_some() || self.earlier.iter().any(|it| self.own_use(it).is_some());
        if let Some(skill) = self.skill.filter(|skill| !is_given && !skill.is_for_users_only()) {
            task["activates"] = json!({ "must": [**skill.name()] });
            comment += " If the skill should have stayed out, change `must` to `never`.";
        }
        if let Some(next) = self.later_turns().next() {
            comment += &format!(" You said next: \"{}\"", text::excerpt(&next.prompt, 300));
        }
        task["expect"] = match expect {
            [] => json!("TODO say what the agent should have done. A judge model grades this."),
            drafted => json!(drafted),
        };
        TaskGroup::new(comment, vec![task])
    }

    /// What the user must know about the files that an attempt starts with.
    pub fn about_workdir(&self) -> String {
        match (&self.start, &self.turn.commit) {
            (Some((tree, _)), _) => {
                let below =
                    host::real(&self.conversation.folder).strip_prefix(&tree.top).map(|it| it.display().to_string());
                let below = below.ok().filter(|it| !it.is_empty()).map(|it| format!(" You worked in its folder {it}."));
                let lacks = "and lacks what was uncommitted then or was changed in earlier turns";
                format!(
                    " The workdir is the commit at which the conversation began, {lacks}.{}",
                    below.unwrap_or_default()
                )
            }
            (None, Some(commit)) => {
                format!(" The workdir is empty, since the commit {commit} was not found. Add `repo` or `files`.")
            }
            (None, None) => " The workdir is empty, since the log names no commit. Add `repo` or `files`.".to_owned(),
        }
    }
}
