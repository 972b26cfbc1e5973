//! Each backend's parser, on the streams in `tests/fixtures/streams`.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::base::transcript::{self, Step, ToolKind};
use crate::sys::process::{Ending, Exit, Output};
use crate::sys::workspace::Workspaces;

fn recorded(backend: &dyn Backend) -> Vec<Value> {
    stream(backend.facts().name)
}

pub fn stream(name: &str) -> Vec<Value> {
    let path = crate::testing::fixture(&format!("streams/{name}.jsonl"));
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The reply of a CLI that prints `events` and exits with `code`.
pub fn replay(backend: &dyn Backend, events: &[Value], code: i32) -> Reply {
    let workspaces = Workspaces::new(&inherited_names(), false).unwrap();
    let login = Login::scripted(Some("scripted/scripted"), Vec::new(), json!({}));
    let (program, servers) = (Path::new("absent"), &Servers::new());
    let launch = Launch {
        role: Role::Task,
        program,
        version: backend.facts().tested_version.unwrap_or_default(),
        login: &login,
        policy: &ManagedPolicy::default(),
        skills: &[],
        plugins: &[],
        claude_code: &ClaudeCode::default(),
        servers,
        env: &IndexMap::new(),
        history: &[],
        own: None,
    };
    let mut workspace = workspaces.for_subject(None, None).unwrap();
    let mut dialogue = backend.open(&launch, &mut workspace).unwrap().dialogue;
    let usage = crate::testing::fixture(&format!("streams/{}.usage.json", backend.facts().name));
    if usage.exists() {
        std::fs::copy(usage, workspace.home.join("usage.json")).unwrap();
    }

    let mut reply = Reply::default();
    let output = |stdout| Output { ending: Ending::Exited(Exit::Code(code)), stdout, stderr: String::new() };
    events.iter().for_each(|event| _ = dialogue.hear(event, &mut reply));
    dialogue.conclude(&output(String::new()), &mut reply);
    if dialogue.after().is_some() {
        dialogue.side_call_done(&output(json_lines(events.to_vec())), &mut reply);
    }
    reply
}

#[test]
fn every_cli_gives_the_same_neutral_turn() {
    for backend in NATIVE {
        let (name, reply) = (backend.facts().name, replay(backend, &recorded(backend), 0));
        assert_eq!((reply.complete, &reply.fault, &*reply.answer), (true, &None, "Ahoy Dana!"), "{name}");
        assert_eq!(reply.spend.usage, Some(Tokens::new(300, 30, 120, 0)), "{name}");
        // Copilot CLI has prices only for GitHub's own models.
        assert_eq!(reply.spend.cost_usd.is_some(), backend.facts().reports_cost && name != "copilot", "{name}");

        let [_, (call, Some(result))] = transcript::exchanges(&reply.steps)[..] else {
            panic!("{name} has not two calls that returned: {:?}", reply.steps)
        };
        assert_eq!((call.kind, call.command()), (ToolKind::Shell, Some("cat absent.txt")), "{name}");
        assert!(result.output.contains("No such file"), "{name}");
        // Gemini CLI reports a command that fails as a success.
        assert_eq!(result.failed, name != "gemini", "{name}");
    }
}

#[test]
fn a_stream_that_breaks_off_is_never_complete() {
    for backend in NATIVE {
        let events = recorded(backend);
        let answer = events.iter().position(|event| event.to_string().contains("Ahoy Dana!")).unwrap();
        for length in 0..=answer {
            assert!(!replay(backend, &events[..length], 0).complete, "{} at {length}", backend.facts().name);
        }
    }
}

#[test]
fn a_real_models_turns_are_read_as_they_went() {
    for (name, calls, tokens, answer) in [
        ("write-2", &["write"][..], 3183, "The file `hello.txt` has been created"),
        ("write-3", &["write"], 3244, "The file /w/work/hello.txt has been created"),
        ("read-1", &["read"], 3193, "The number in the file number.txt is 5813."),
        ("read-2", &["read"], 3221, "The number in the file number.txt is 5813."),
        ("read-3", &["read", "read"], 4995, "The file number.txt contains:"),
        ("count-1", &["bash"], 3194, "The folder 'data' contains 1 file."),
        ("count-2", &["bash"], 3224, "The bash command"),
        ("count-3", &["bash"], 3200, "The number of files"),
        ("skill-1", &[], 1626, "I'm unable"),
        // It names the skill and writes out a call, but makes none.
        ("skill-2", &[], 1734, "The task is to find"),
    ] {
        let reply = replay(&pi::Pi, &stream(&format!("smollm3/{name}")), 0);
        assert_eq!((reply.complete, &reply.fault, reply.spend.tokens()), (true, &None, Some(tokens)), "{name}");
        assert_eq!(Vec::from_iter(transcript::calls(&reply.steps).map(|call| &call.name)), calls, "{name}");
        assert!(reply.answer.starts_with(answer) && reply.spend.cost_usd.is_none(), "{name}");
    }
    let too_long = replay(&pi::Pi, &stream("smollm3/skill-3"), 0);
    assert_eq!((too_long.complete, too_long.fault), (false, Some(Fault::cut_short())));
    let unanswered = replay(&pi::Pi, &stream("smollm3/write-1"), 143);
    assert_eq!((unanswered.complete, unanswered.spend.tokens()), (false, None));
}

#[test]
fn an_engine_is_a_backend_a_model_or_both() {
    let read = |written: &str| written.parse::<Engine>().map(|engine| engine.to_string());
    assert_eq!(read("claude").unwrap(), "claude-code");
    assert_eq!(read("opus").unwrap(), "claude-code:opus");
    assert_eq!(read("pi:ollama/qwen3:8b").unwrap(), "pi:ollama/qwen3:8b");
    for slip in ["codx:gpt", "codx", "Codex"] {
        assert!(read(slip).unwrap_err().contains("did you mean `codex`?"));
    }
}

fn damaged_stream() -> impl Strategy<Value = (usize, Value)> {
    (0..NATIVE.len()).prop_flat_map(|index| (Just(index), crate::testing::damaged(recorded(NATIVE[index]).into())))
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_stream_gives_a_transcript_that_can_be_saved((index, events) in damaged_stream(), code in select(&[0, 1, 173][..])) {
        let steps = replay(NATIVE[index], events.items(), code).steps;
        let read_back: Vec<Step> = serde_json::from_str(&json!(steps).to_string()).unwrap();
        prop_assert_eq!(json!(read_back), json!(steps));
    }
}
