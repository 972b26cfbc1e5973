//! `mocks:`, written out or as a folder in the layout of `claude plugin eval`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Parts, servers};
use crate::base::diagnostic::{Place, Problems, Rule, Source};
use crate::base::yaml::{self, Fields, Node, Value};
use crate::base::{host, json, redact, text};
use crate::input::mock::{self, Expected, FileSlot, Mock, Mocks, Tools};
use crate::input::skill;
use crate::sys::bundle::{self, Listing};

/// Reads the `mocks` of a spec or a task. They replace the `inherited` ones, tool by tool.
pub(super) fn read(owner: &Fields, inherited: &Mocks, parts: &mut Parts, problems: &mut Problems) -> Mocks {
    let nodes = match owner.get("mocks") {
        Some(Node { value: Value::List(nodes), .. }) => nodes,
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    let mut mocks = inherited.clone();
    for node in nodes {
        let own = match node.as_text() {
            Some(path) => in_folder(parts.add(path), &node.place, problems),
            None => written_out(node, parts.folder, problems).unwrap_or_default(),
        };
        for (server, tools) in own.into_iter().filter(|(_, tools)| !tools.is_empty()) {
            mocks.entry(server).or_default().extend(tools);
        }
    }
    mocks
}

fn written_out(node: &Node, folder: &Path, problems: &mut Problems) -> Option<Mocks> {
    let mut mocks = Mocks::new();
    for (server, tools) in node.entries("`mocks`", problems)? {
        servers::check_name(server, problems);
        for (tool, node) in tools.entries("a mocked server", problems).unwrap_or_default() {
            let mock = match node.as_text() {
                Some(result) => Some(Mock { result: Some(result.to_owned()), ..Mock::default() }),
                None => detailed(node, problems),
            };
            mock.iter().for_each(|mock| check_schema(mock, tool, &node.place, problems));
            let mock = mock.and_then(|mock| with_files(mock, folder, &node.place, problems));
            mocks.entry(server.value.clone()).or_default().extend(mock.map(|mock| (tool.value.clone(), mock)));
        }
    }
    Some(mocks)
}

fn detailed(node: &Node, problems: &mut Problems) -> Option<Mock> {
    let fields = node.fields("a mock", &["result", "error", "expect", "description", "input_schema"], problems)?;
    let schema =
        fields.get("input_schema").and_then(|node| node.entries("`input_schema`", problems).map(|_| node.to_json()));
    Some(Mock {
        result: Some(fields.required("result", "the mock", problems)?.value),
        description: fields.text("description", problems).map(|text| text.value).unwrap_or_default(),
        input_schema: schema,
        ..conditions(&fields, problems)
    })
}

fn check_schema(mock: &Mock, tool: &str, place: &Place, problems: &mut Problems) {
    if mock.input_schema.as_ref().is_some_and(|schema| schema["type"] != "object") {
        problems
            .error(place, format!("the schema of the mock `{tool}` lacks `type: object`"))
            .hint("MCP requires that of every tool's input, and some agents do not start without it");
    }
}

/// A mock with only `error` and `expect`.
fn conditions(fields: &Fields, problems: &mut Problems) -> Mock {
    let is_error = fields.flag("error", problems).unwrap_or(false);
    let mut mock = Mock { is_error, ..Mock::default() };
    for (path, node) in fields.get("expect").and_then(|node| node.entries("`expect`", problems)).unwrap_or_default() {
        let what = format!("`{}`", path.value);
        let expected = match &node.value {
            Value::List(_) => {
                node.texts(&what, problems).map(|all| Expected::OneOf(all.into_iter().map(|it| it.value).collect()))
            }
            _ => node.string(&what, problems).and_then(|text| problems.absorb(Some(&text.place), Expected::new(&text))),
        };
        mock.expect.extend(expected.map(|expected| (path.value.clone(), expected)));
    }
    mock
}

/// Reads the files that the result can name now, so that every attempt gets the same. The agent could get at any of
/// them, so specs and credentials are left out. So is a file that is not text.
fn with_files(mut mock: Mock, folder: &Path, place: &Place, problems: &mut Problems) -> Option<Arc<Mock>> {
    for FileSlot { root, paths, depth } in mock::file_slots(mock.result.as_deref().unwrap_or_default()) {
        let start = folder.join(&root);
        if !start.exists() {
            let message = format!("the mock names {}, which does not exist", host::shown(&start));
            problems.warn(Rule::MissingMockFile, place, message).hint("a call of it gives an error");
            continue;
        }
        let is_wanted = |relative: &Path, path: &Path| {
            let name = Path::new(&root).join(relative);
            let is_secret = redact::is_private(path) || skill::has_spec_name(path) || bundle::is_generated(path);
            let fits = paths.is_match(&*name.to_string_lossy()).unwrap_or(false);
            Ok(!is_secret && if path.is_dir() { name.iter().count() <= depth } else { fits })
        };
        for file in problems.absorb(Some(place), Listing::of(&start, root.as_ref(), is_wanted))?.files {
            mock.files.extend(text::read(&file.source).ok().map(|text| (file.name.display().to_string(), text)));
            mock.sources.push(host::real(&file.source));
        }
    }
    Some(Arc::new(mock))
}

/// The entries of `folder` by their names, but for hidden ones.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut named: Vec<_> = host::entries(folder).map(|path| (host::file_name(&path).into_owned(), path)).collect();
    named.retain(|(name, _)| !name.starts_with('.'));
    named.sort();
    named
}

/// Each `SERVER/TOOL.md` in `folder`.
fn in_folder(folder: &Path, place: &Place, problems: &mut Problems) -> Mocks {
    if !folder.is_dir() {
        problems
            .error(place, format!("{} is not a folder", host::shown(folder)))
            .hint("it holds each mock as SERVER/TOOL.md");
    }
    let mut mocks = Mocks::new();
    for (server, folder) in entries(folder).into_iter().filter(|(_, path)| path.is_dir()) {
        servers::check_name(&place.holding(server.clone()), problems);
        mocks.insert(server, of_server(&folder, place, problems));
    }
    mocks
}

fn of_server(folder: &Path, place: &Place, problems: &mut Problems) -> Tools {
    let saved = Some(folder.join("_tools.json")).filter(|file| file.exists());
    let saved = saved.and_then(|file| problems.absorb(Some(place), json::read_object(&file)));
    let saved = serde_json::Value::from(saved.unwrap_or_default());
    let listed = saved.get("result").unwrap_or(&saved)["tools"].as_array().cloned().unwrap_or_default();

    let mut tools = Tools::new();
    for (name, file) in entries(folder) {
        let Some(stem) = name.strip_suffix(".md") else { continue };
        let Some(source) = problems.absorb(Some(place), Source::read(&file)) else { continue };
        let Some((mock, names)) = in_file(&source, stem, problems) else { continue };
        for name in names {
            let mut mock = mock.clone();
            if let Some(tool) = listed.iter().find(|tool| tool["name"] == *name) {
                tool["description"].as_str().unwrap_or_default().clone_into(&mut mock.description);
                mock.input_schema = tool.get("inputSchema").cloned();
                check_schema(&mock, &name, place, problems);
            }
            // A tool's own file goes before `_server.md`.
            if name == stem || !tools.contains_key(&name) {
                tools.extend(with_files(mock, folder, &Place::new(&source, 0..0), problems).map(|mock| (name, mock)));
            }
        }
    }
    tools
}

/// The mock in the file `stem.md`, and the tools that it is for.
fn in_file(source: &Arc<Source>, stem: &str, problems: &mut Problems) -> Option<(Mock, Vec<String>)> {
    let (head, body) = yaml::parse_markdown(source, problems)?;
    let fields = head.fields("a mock", &["type", "expect", "error", "abort_when", "tools"], problems)?;
    let (kind, mock) = (fields.text("type", problems), conditions(&fields, problems));
    let is_for_server = stem == "_server";
    let names = match is_for_server {
        true => fields.texts("tools", problems).unwrap_or_default().into_iter().map(|name| name.value).collect(),
        false => vec![stem.to_owned()],
    };
    match kind.as_ref().map_or(if is_for_server { "agent" } else { "fixed" }, |kind| kind.trim()) {
        "fixed" => return Some((Mock { result: Some(body.value), ..mock }, names)),
        "agent" => {
            let message =
                format!("a model would have to play the mock of {}, so that tool gives an error", text::list(&names));
            problems
                .warn(Rule::NotHonoured, fields.place, message)
                .hint("an attempt that calls it and fails has no verdict; write a fixed result in its place");
        }
        _ => _ = problems.error(&kind?.place, "the `type` of a mock is fixed or agent"),
    }
    Some((mock, names))
}
