//! Writes the manual's page of commands from the flags, and checks that the page is up to date.

use clap::{Arg, Command, CommandFactory};
use indexmap::IndexMap;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/commands.md");
const OPENING: &str = "# Commands

<!-- Generated from the flags by `INSTA_UPDATE=always cargo test reference`. Edit the help in src/cli, not this page. -->

`caliper COMMAND --help` prints the same. A flag that several commands take is described once, under
[Shared flags](#shared-flags).
";
const TABLE_HEAD: &str = "\n| Flag | Meaning |\n|---|---|\n";

fn row(arg: &Arg) -> String {
    let value = arg.get_value_names().filter(|_| arg.get_action().takes_values()).map(|names| names[0].to_string());
    let short = arg.get_short().map(|letter| format!("-{letter},"));
    let name = Vec::from_iter([short, arg.get_long().map(|long| format!("--{long}")), value].into_iter().flatten());
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    let choices = Vec::from_iter(arg.get_possible_values().iter().map(|choice| format!("`{}`", choice.get_name())));
    if arg.get_action().takes_values() {
        if !choices.is_empty() {
            meaning += &format!(" (one of {})", choices.join(", "));
        }
        meaning.extend(arg.get_default_values().iter().map(|default| format!(" [default: {}]", default.display())));
    }
    let [name, meaning] = [name.join(" "), meaning.trim().to_owned()].map(|cell| cell.replace('|', "\\|"));
    format!("| `{name}` | {meaning} |\n")
}

fn shown_args(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help")
}

fn page() -> String {
    let mut caliper = super::Cli::command();
    caliper.build();
    let commands = Vec::from_iter(caliper.get_subcommands().filter(|command| command.get_name() != "help"));
    let mut uses = IndexMap::<String, usize>::new();
    for flag in commands.iter().flat_map(|command| shown_args(command)).filter(|arg| !arg.is_positional()) {
        *uses.entry(row(flag)).or_default() += 1;
    }
    // One flag may have two shared descriptions, and then only the commoner one can go by the flag's name.
    uses.sort_by(|_, a, _, b| b.cmp(a));
    let mut shared = IndexMap::new();
    for (row, _) in uses.iter().filter(|(_, count)| **count > 1) {
        shared.entry(row.split([' ', '`']).find(|word| word.starts_with("--")).unwrap()).or_insert(row);
    }
    shared.sort_keys();

    let mut page = OPENING.to_owned();
    for command in commands {
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        page += &format!("\n## {}\n\n{}.\n\n    {usage}\n", command.get_name(), command.get_about().unwrap());
        let (common, own): (Vec<_>, Vec<_>) =
            shown_args(command).partition(|arg| shared.values().any(|it| **it == row(arg)));
        if !own.is_empty() {
            page += &(TABLE_HEAD.to_owned() + &String::from_iter(own.into_iter().map(row)));
        }
        if !common.is_empty() {
            let names = Vec::from_iter(common.iter().map(|arg| format!("`--{}`", arg.get_long().unwrap())));
            page += &format!("\nShared flags: {}.\n", names.join(", "));
        }
    }
    page + "\n## Shared flags\n" + TABLE_HEAD + &String::from_iter(shared.into_values().cloned())
}

#[test]
fn the_page_of_commands_matches_the_flags() {
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(PAGE, page()).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page(), "run `INSTA_UPDATE=always cargo test reference`");
}
