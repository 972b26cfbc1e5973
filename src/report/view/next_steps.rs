//! What to do after a run or an experiment. A command is given only where it works as it is printed.

use std::path::Path;

use super::Request;
use super::causes::{self, Causes, Failure};
use super::diagnosis::Cause;
use crate::agent::backend::Engine;
use crate::base::{host, text};
use crate::engine::plan::DEFAULT_TIMEOUT_SECONDS;
use crate::input::spec::import;
use crate::report::document::{Depth, Item};
use crate::results::analysis::compare::{Comparison, Standing};
use crate::results::analysis::engines::{EngineChange, SkillChange, SkillVerdict};
use crate::results::analysis::experiment::{self, ExperimentResults};
use crate::results::record::{DEFAULT_K, Run, TaskRecord, engine_name};
use crate::results::store::Store;
use crate::workflow::tune::body::tasks::FEWEST_TASKS;
use crate::workflow::tune::description::gather::MOST_BORROWED_OF_ONE;
use crate::workflow::tune::description::prompts::FEWEST_PROMPTS;

const MOST_STEPS: usize = 3;

fn step(text: impl Into<String>, command: Option<String>) -> Item {
    Item { text: text.into().into(), command }
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(["caliper"].into_iter().chain(words).map(text::shell_word)).join(" ")
}

/// What `report` and `compare` take to mean `run`, if it is in the store here.
fn reference(run: &Run) -> Option<String> {
    Store::discover().ok()?.entry(&run.meta.series(), run.meta.id.as_deref()?).ok().map(|entry| entry.reference())
}

/// A command that takes the spec of `run` under the same conditions, if all that it needs is here.
fn on_spec(subcommand: &str, run: &Run, flags: &[&str]) -> Option<String> {
    let (meta, setup) = (&run.meta, &run.meta.setup);
    let here = |path: &Path| path.exists().then(|| host::shown(path));
    let spec = Store::discover().ok()?.root.join(meta.spec_path.as_ref()?);
    // Such a file was run with `--skill`.
    if host::has_extension(&spec, &["json"]) && import::name_if_eval_file(&spec).is_none_or(|name| name != meta.spec) {
        return None;
    }
    let mut options = Vec::new();
    options.extend((meta.requested_engine() != Engine::default().to_string()).then(|| ("-m", meta.requested_engine())));
    for place in &setup.neighbours {
        options.push(("--neighbours", if place == "all" { place.clone() } else { here(place.as_ref())? }));
    }
    let timeout = setup.timeout_seconds.filter(|seconds| *seconds != u64::from(DEFAULT_TIMEOUT_SECONDS));
    options.extend(timeout.map(|seconds| ("--timeout", seconds.to_string())));
    if let Some(script) = &meta.script {
        options.push(("--script", here(&script.path)?));
    }
    let spec = here(&spec)?;
    let mut words = [&[subcommand, &spec], flags].concat();
    if meta.rehearsal {
        words.push("--rehearse");
    }
    if !setup.sandbox {
        words.push("--no-sandbox");
    }
    words.extend(options.iter().flat_map(|(flag, value)| [*flag, value]));
    Some(command(words))
}

/// What `--judge-model` must say to get the judges of `run`, unless those are the default.
fn other_judges(run: &Run) -> Option<String> {
    let judge = &run.meta.judge;
    let only = judge.backend.as_deref().map(|backend| engine_name(backend, judge.model.as_deref()));
    if judge.panel.is_empty() { only.filter(|it| *it != run.meta.agent.backend) } else { Some(judge.panel.join(",")) }
}

/// The command that runs the tasks of `run` again with a control, and takes the attempts that are paid for.
fn with_control(run: &Run) -> Option<String> {
    let meta = &run.meta;
    let is_whole = meta.ablated.is_empty() && meta.scope.task_patterns.is_empty() && meta.scope.shard.is_none();
    let is_worth_it = run.tasks.iter().any(|task| task.success().passed > 0 && !task.is_compared);
    if !(is_whole && is_worth_it && meta.is_base() && meta.subject().is_some()) {
        return None;
    }
    let k = (meta.scope.k != DEFAULT_K && meta.scope.least_k.is_none() && !meta.scope.until_sure)
        .then(|| meta.scope.k.to_string());
    let mut flags = vec!["--control", "--reuse"];
    flags.extend(k.iter().flat_map(|k| ["--k", k]));
    let judges = other_judges(run);
    flags.extend(judges.iter().flat_map(|judges| ["--judge-model", judges]));
    on_spec("run", run, &flags)
}

/// The steps after one run.
pub(super) fn after_run(run: &Run, causes: &Causes, request: &Request) -> Vec<Item> {
    let runs = std::slice::from_ref(run);
    let mut steps = for_causes(causes, runs);
    let command = with_control(run).filter(|_| !request.only_failures);
    let subject = run.meta.rules_under_test().unwrap_or("the skill");
    steps.extend(command.map(|it| step(format!("See whether the agent does as well without {subject}:"), Some(it))));
    steps.truncate(MOST_STEPS);
    steps.extend(open_page(runs, request));
    steps
}

/// The steps after an experiment.
pub(super) fn after_experiment(results: &ExperimentResults, causes: &Causes, request: &Request) -> Vec<Item> {
    let specs = results.by_spec();
    let groups = || specs.iter().copied().flatten();
    let mut steps = Vec::new();
    for compared in groups().flat_map(|group| &group.comparisons).filter(|_| !request.only_failures) {
        let what = match compared.standing() {
            Standing::Regressed => "regressed",
            Standing::Doubtful => "may have regressed",
            _ => continue,
        };
        let meta = &compared.run.meta;
        let engine = (!results.engines.is_empty()).then(|| format!(" on {}", meta.requested_engine()));
        let name = experiment::spec_name(meta, results.runs) + &engine.unwrap_or_default();
        steps.push(for_fall(format!("{name} {what}, compared with {}", compared.name()), &compared.comparison));
    }
    steps.extend(after_engines(if request.only_failures { &[] } else { &results.engines }));
    steps.extend(for_causes(causes, results.runs));
    steps.truncate(MOST_STEPS);
    let worst = groups().map(|group| group.base).find(|run| run.attempts().any(|attempt| attempt.is_failure()));
    if let Some(worst) = worst.filter(|_| specs.len() > 1 && request.depth == Depth::Summary && !request.only_failures)
    {
        let name = experiment::arm_name(&worst.meta, results.runs);
        let command = reference(worst).map(|run| command(["report", &run, "--failed"]));
        steps.extend(command.map(|command| step(format!("Read what went wrong in {name}:"), Some(command))));
    }
    steps.extend(open_page(results.runs, request));
    steps
}

/// The steps for the skills that broke on a newer engine, or that it does not need.
pub fn after_engines(changes: &[EngineChange]) -> Vec<Item> {
    let mut steps = Vec::new();
    for skill in changes.iter().flat_map(|change| &change.skills) {
        let meta = &skill.between.b.meta;
        let (name, engine) = (meta.skill_or_spec(), meta.requested_engine());
        match skill.verdict {
            SkillVerdict::Broke => steps.push(for_fall(format!("{name} broke on {engine}"), &skill.between)),
            SkillVerdict::NoLongerNeeded => {
                let text = format!(
                    "{engine} does these tasks as well without {name}. Give it harder ones, or drop the skill there."
                );
                steps.push(step(text, None));
            }
            SkillVerdict::NotSure | SkillVerdict::StillHelps => {}
        }
    }
    let is_open = |skill: &SkillChange| skill.verdict == SkillVerdict::NotSure && skill.gains[1].is_some();
    steps.truncate(MOST_STEPS);
    if changes.iter().flat_map(|change| &change.skills).any(is_open) {
        steps.push(step(
            "To settle a skill that is not sure, run both engines with -m OLD,NEW --control --margin 10 --until-sure.",
            None,
        ));
    }
    steps
}

fn for_fall(what: String, comparison: &Comparison) -> Item {
    let broken = comparison.conclusion.broken_tasks.iter().map(|name| comparison.b.title_of(name)).collect::<Vec<_>>();
    let broken = (!broken.is_empty()).then(|| format!("; broken: {}", text::excerpt(&text::list(broken), 200)));
    let runs = reference(comparison.a).zip(reference(comparison.b));
    let command = runs.map(|(a, b)| command(["compare", &a, &b, "--verbose"]));
    step(format!("{what}{}. Read the attempts on both sides.", broken.unwrap_or_default()), command)
}

/// The step that opens the page of `runs`, which are all that the report shows.
pub fn open_page(runs: &[Run], request: &Request) -> Option<Item> {
    let file = request.file.map(host::shown);
    let name = if let [only] = runs { reference(only).or(file) } else { file };
    let name = name.filter(|_| request.depth != Depth::Page)?;
    let how = if runs.iter().flat_map(Run::with_control).count() > 1 { "side by side" } else { "in a browser" };
    Some(step(format!("Read the attempts {how}:"), Some(command(["report", &name, "--open"]))))
}

/// The step that opens the page of the comparison of `a` and `b`, as the user named them.
pub fn open_comparison(a: &str, b: &str) -> Item {
    step("Read the attempts side by side:", Some(command(["compare", a, b, "--open"])))
}

/// A step for each cause that has one, the commonest first.
fn for_causes(causes: &Causes, runs: &[Run]) -> Vec<Item> {
    let mut steps: Vec<Item> = Vec::new();
    for (cause, failures) in &causes.0 {
        let step = match cause {
            Cause::Description | Cause::NotLoaded => for_description(failures, runs),
            Cause::Body => for_body(failures),
            Cause::Caller => Some(step("If one skill is meant to load another, write `activates` with `must`.", None)),
            Cause::Task => Some(step("Give the agent what those tasks lack, before you change the skill.", None)),
            Cause::Machine => Some(step("Install what this machine lacks, and run again.", None)),
            Cause::Cheat => Some(step("Read the attempts that cheated, to see what led the agent there.", None)),
            Cause::Limit => Some(step("If the work needs longer, repeat the command with a larger --timeout.", None)),
            Cause::Hook => Some(step("Fix the hook that failed.", None)),
            Cause::Unclear => for_rules(failures),
            Cause::NoVerdict => None,
        };
        let is_new = |step: &Item| steps.iter().all(|other| other.text.plain() != step.text.plain());
        steps.extend(step.filter(is_new));
    }
    steps
}

fn for_body(failures: &[Failure]) -> Option<Item> {
    let skills = causes::tally(failures, |Failure { run, task, attempt, .. }| {
        let wanted = run.meant_for(task).unwrap_or(run.meta.under_test.as_slice());
        wanted.first().or(attempt.activation.loaded.as_ref()?.first())
    });
    let (&commonest, its_failures) = skills.first()?;
    let own = its_failures.iter().map(|it| it.run).find(|run| run.meta.under_test.as_ref() == Some(commonest));
    let names = text::excerpt(&text::list_with_and(skills.keys().take(MOST_STEPS).map(|it| it.to_string())), 120);
    let by_hand = format!(
        "Edit the body of {names}, going by what the failed attempts missed. Then check your edit with --against HEAD."
    );
    own.and_then(|run| tune_body(&format!("the body of {commonest}"), run)).or(Some(step(by_hand, None)))
}

/// A failure with rules installed is not blamed on them, but an edit of them may still prevent it.
fn for_rules(failures: &[Failure]) -> Option<Item> {
    let failure = failures.iter().find(|it| it.attempt.outcome.success() == Some(false) && it.run.meta.is_base())?;
    tune_body(failure.run.meta.rules_under_test()?, failure.run)
}

/// The step that tunes `what`, which `run` tests, if that has enough tasks.
fn tune_body(what: &str, run: &Run) -> Option<Item> {
    let is_own = |task: &&TaskRecord| {
        let mut wanted = task.activation_expected.iter().zip(&run.meta.under_test);
        !task.is_probe() && wanted.all(|(skills, own)| skills.contains(own))
    };
    let is_idle = run.meta.rehearsal && run.meta.script.is_none();
    let has_enough = run.tasks.iter().filter(is_own).count() >= FEWEST_TASKS;
    let judges = other_judges(run);
    let flags: Vec<_> = ["--body"].into_iter().chain(judges.iter().flat_map(|it| ["--judge-model", it])).collect();
    let command = on_spec("tune", run, &flags).filter(|_| has_enough && !is_idle && run.meta.ablated.is_empty())?;
    Some(step(
        format!("Improve {what}. This has a model edit it after the failures, and tests the edit:"),
        Some(command),
    ))
}

fn for_description(failures: &[Failure], runs: &[Run]) -> Option<Item> {
    let skills = causes::tally(failures, |failure| failure.diagnosis.skill.as_ref());
    let (skill, failures) = skills.first()?;
    let is_too_wide = failures[0].attempt.activation.loaded.as_ref().is_some_and(|loaded| loaded.contains(skill));
    let goal = format!("{} the description of {skill}", if is_too_wide { "Narrow" } else { "Improve" });
    let engine = failures[0].run.meta.requested_engine();
    let is_its_own = |run: &&Run| run.meta.under_test.as_ref() == Some(skill) && run.meta.requested_engine() == engine;
    let own = runs.iter().filter(|run| run.meta.is_base()).filter(is_its_own).find(|run| can_tune(run, runs));
    Some(match own.and_then(|run| on_spec("tune", run, &[])) {
        Some(command) => step(format!("{goal}. This looks for a better one, and tests it:"), Some(command)),
        None => step(
            format!("{goal}. `caliper tune SPEC` can do that, given about 20 prompts with some near misses."),
            None,
        ),
    })
}

/// Whether `tune` would find enough prompts for the skill under test of `run`, with some that are not its own.
fn can_tune(run: &Run, runs: &[Run]) -> bool {
    let prompts = |run: &Run| {
        let wanted: Vec<_> = run.tasks.iter().filter_map(|task| run.meant_for(task)).collect();
        let own = wanted.iter().filter(|skills| run.meta.under_test.iter().any(|skill| skills.contains(skill))).count();
        (own, wanted.len())
    };
    let is_neighbour = |other: &&Run| {
        let is_installed = run.skills.iter().any(|skill| Some(&skill.name) == other.meta.under_test.as_ref());
        let is_beside = other.meta.is_base() && other.meta.requested_engine() == run.meta.requested_engine();
        !run.meta.setup.neighbours.is_empty()
            && is_installed
            && is_beside
            && other.meta.under_test != run.meta.under_test
    };
    let borrowed: usize =
        runs.iter().filter(is_neighbour).map(|other| prompts(other).0.min(MOST_BORROWED_OF_ONE)).sum();
    let (own, all) = prompts(run);
    all + borrowed >= FEWEST_PROMPTS && own >= 2 && own < all + borrowed
}
