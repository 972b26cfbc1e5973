//! The list prices that Claude Code shows in its menu of models. It shows none to a subscriber.

use super::policy;
use crate::agent::backend::question::json_line;
use crate::agent::backend::{Cli, Fields, model};
use crate::base::spend::Prices;

pub fn of(wanted: Option<&str>, cli: &dyn Cli) -> Option<Prices> {
    let answer = json_line(&cli.ask(policy::control("initialize")), |line| line["type"] == "control_response");
    let wanted = wanted.unwrap_or("default");
    let mut models = answer["response"]["response"]["models"].items().iter();
    let entry = models.find(|it| {
        it["value"] == wanted || it["resolvedModel"].as_str().is_some_and(|id| model::is_same(id, wanted))
    })?;
    in_description(entry["description"].text())
}

fn in_description(description: &str) -> Option<Prices> {
    let (before, _) = description.split_once(" per Mtok")?;
    let (input, output) = before.rsplit_once(" $")?.1.split_once("/$")?;
    Prices::new(input.parse().ok(), output.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_pair_of_prices_is_taken() {
        let description = "Haiku 5.5 · Fastest · $0.10/$0.50 per Mtok ($0.50/$2.50 for prompts over 100k)";
        assert_eq!(in_description(description), Some(Prices { input: 0.1, output: 0.5 }));
        assert_eq!(in_description("Haiku 5.5 · Fastest"), None);
    }
}
