//! The names of the warnings and notes about a user's files. docs/reference/validate.md lists them all.

use std::fmt;

use clap::ValueEnum;

use super::Severity;

/// A rule's name is that of its variant, in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Rule {
    /// White space stands before a skill's front matter.
    LeadingSpace,
    /// A skill's front matter is not valid YAML.
    InvalidYaml,
    /// A skill's name breaks the Agent Skills rule for names.
    NameFormat,
    /// A skill's name differs from that of its folder.
    NameMismatch,
    /// Two skills have the same name.
    DuplicateName,
    /// A description has over 1,024 characters.
    LongDescription,
    /// A `SKILL.md` has over 500 lines, or a rules file over 32 KiB.
    LongBody,
    /// A skill's folder holds another skill.
    NestedSkill,
    /// A `SKILL.md` is a symbolic link.
    SymlinkedSkill,
    /// A skill's file is called `skill.md`, or the like.
    FileNameCase,
    /// A skill has nothing after its front matter.
    EmptyBody,
    /// A skill or a rules file names a file that is missing or is not installed.
    BrokenLink,
    /// A skill links to a file outside its folder, or a rules file imports one from outside its project.
    OutsideLink,
    /// The front matter of a skill or a command has a hook.
    FrontMatterHook,
    /// A skill or a command has a shell command that runs as it loads.
    InlineCommand,
    /// A template's TODO is still in a skill or a task.
    Todo,
    /// A task expects a skill to activate that only the user may invoke.
    UserOnlySkill,
    /// A prompt names the skill that it expects to activate.
    PromptNamesSkill,
    /// An expectation asks whether a skill loaded, which the judge does not see.
    BlindToLoads,
    /// A task's attempts would share a path in the machine's temp folder.
    SharedTempPath,
    /// A YAML comment cuts a text short.
    CutByComment,
    /// An assert ends with a comparison that is not asserted.
    UnassertedExpression,
    /// A `file` check looks like a glob, but is none.
    InvalidGlob,
    /// `max_turns` does not fit the task's `replies` and `user`.
    MaxTurns,
    /// A history or a reply invokes a skill that is not declared.
    UndeclaredInvocation,
    /// A task's `files` hand the agent a skill's own text.
    SkillInFiles,
    /// An entry of `extra_path` is not a folder.
    MissingExtraPath,
    /// An MCP server's argument names a file that the server will not find.
    ServerPath,
    /// A skill needs its plugin, and is installed without it.
    OutsidePlugin,
    /// A hook of a plugin names a script that cannot run.
    BrokenHook,
    /// A skill in a plugin has no description.
    NoDescription,
    /// A mock names a file that does not exist.
    MissingMockFile,
    /// A marketplace lists plugins that are kept somewhere else.
    RemotePlugin,
    /// A case or a mock of `claude plugin eval` asks for something that caliper does not do.
    NotHonoured,
    /// A git source could not be fetched, so its cached commit is used.
    StaleCache,
    /// An eval file's `skill_name` is not the name of its skill.
    SkillNameMismatch,
    /// An eval file holds something that caliper runs it without.
    NotCarriedOver,
    /// An entry of an eval file is not run.
    SkippedEval,
    /// A mechanical check in an eval file is only read by the judge.
    JudgedAsText,
    /// A path in an eval file fits more than one file.
    AmbiguousFile,
    /// An eval's prompt names its files by an absolute path, where they will not be.
    AbsolutePath,
    /// An eval file has keys that only describe it, such as `tags`.
    UnusedLabel,
}

impl Rule {
    /// A note is a matter of taste or something to know, so it fails nothing.
    pub fn severity(self) -> Severity {
        let notes = [Self::LongBody, Self::FrontMatterHook, Self::InlineCommand, Self::UnusedLabel];
        if notes.contains(&self) { Severity::Note } else { Severity::Warning }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_list_every_rule_with_its_kind() {
        let (_, table) = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/validate.md"))
            .split_once("## Rules")
            .unwrap();
        let rows = table.lines().filter_map(|line| line.strip_prefix("| `"));
        let mut listed: Vec<_> = rows.map(|row| row.split(" | ").take(2).collect::<Vec<_>>().join(" ")).collect();
        let kind = |rule: &Rule| if rule.severity() == Severity::Note { "note" } else { "warning" };
        let mut rules: Vec<_> = Rule::value_variants().iter().map(|rule| format!("{rule}` {}", kind(rule))).collect();
        listed.sort();
        rules.sort();
        assert_eq!(listed, rules);
    }
}
