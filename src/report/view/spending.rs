//! What a run consumed.

use crate::base::spend::Spend;
use crate::base::text;
use crate::report::document::{Block, Document, Text, Tone};
use crate::report::numbers;
use crate::results::analysis::scores::{Totals, Usage};
use crate::results::record::Run;

pub fn spent(spend: Spend, is_partial: bool) -> String {
    let tokens =
        spend.tokens().map_or("tokens unknown".to_owned(), |count| format!("{} tokens", numbers::tokens(count)));
    let at_least = if is_partial { "at least " } else { "" };
    let cost = spend.cost_usd.map_or("cost unknown".to_owned(), |cost| format!("{at_least}{}", numbers::dollars(cost)));
    format!("{tokens} · {cost}")
}

pub fn of_drafts(spend: Spend, is_rehearsal: bool) -> String {
    format!("Drafting is done. {}: {}", if is_rehearsal { "As scripted" } else { "Paid for" }, spent(spend, false))
}

fn line(usage: Usage, noun: &str) -> Text {
    let mut parts = vec![text::count(usage.count, noun), spent(usage.spend, usage.unpriced > 0)];
    parts.extend((usage.seconds > 0.0).then(|| numbers::seconds(usage.seconds)));
    parts.join(" · ").into()
}

pub fn add(run: &Run, document: &mut Document) {
    let totals = Totals::of(run);
    let noun = if run.decay.is_some() { "conversation" } else { "attempt" };
    let mut facts = vec![("Agent", line(totals.usable, noun))];
    if let Some(tokens) = totals.usable.spend.usage {
        let kinds = [
            (tokens.input_tokens, "input"),
            (tokens.cache_read_tokens, "cache read"),
            (tokens.cache_creation_tokens, "cache write"),
            (tokens.output_tokens, "output"),
        ];
        let parts = kinds.iter().filter_map(|(count, kind)| Some(format!("{} {kind}", numbers::tokens((*count)?))));
        facts.push(("Tokens", Tone::Dim.on(text::list(parts))));
    }
    if totals.judge.count > 0 {
        let judge = Tone::Dim.on(run.meta.judge_label().map(|judge| format!(" · {judge}")).unwrap_or_default());
        let noun = match run.decay {
            _ if run.meta.judge.panel.is_empty() => "call",
            // The plan is among them.
            Some(_) => "question",
            None => "verdict",
        };
        facts.push(("Judge", line(totals.judge, noun) + judge));
    }
    if totals.user.count > 0 {
        let engine = run.meta.setup.user_engine.as_ref().map(|engine| format!(" · {}", run.meta.helper_name(engine)));
        let reused =
            (totals.reused_user_calls > 0).then(|| format!(" · {} paid for by earlier runs", totals.reused_user_calls));
        let notes: String = engine.into_iter().chain(reused).collect();
        facts.push(("Simulated user", line(totals.user, "call") + Tone::Dim.on(notes)));
    }
    if totals.unusable.count > 0 {
        facts.push(("Unusable", Tone::Warn.on(line(totals.unusable, noun).plain())));
    }
    if totals.reused.count > 0 {
        facts.push(("Reused", line(totals.reused, noun) + Tone::Dim.on(" of the above, paid for by earlier runs")));
    }
    if run.meta.completion.discarded.tokens() > Some(0) {
        let note = Tone::Dim.on(" on attempts that were cut short or replaced");
        facts.push(("Discarded", Text::from(spent(run.meta.completion.discarded, false)) + note));
    }
    if totals.retries > 0 {
        facts.push((
            "Retries",
            format!("{} after throttling, in {}", totals.retries, text::count(totals.retried, noun)).into(),
        ));
    }
    if let Some((used, tested)) = run.meta.agent.cli_version.as_ref().zip(run.meta.agent.tested_cli_version.as_ref()) {
        facts.push((
            "CLI",
            Text::from(used.as_str()) + Tone::Dim.on(format!(" · untested; caliper was tested with {tested}")),
        ));
    }
    let heading = if run.meta.rehearsal { "Usage, as scripted: nothing was spent" } else { "Usage" };
    document.section(heading, Block::Facts(facts));
}
