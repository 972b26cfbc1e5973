//! What a plugin has Claude Code execute, apart from its skills and its MCP servers.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::manifest::{MANIFEST_FILE, Manifest};
use crate::base::diagnostic::{Problems, Source};
use crate::base::host;
use crate::input::code::{Code, CodeKind};
use crate::input::skill;
use crate::sys::bundle::Bundle;

/// Each kind with its key in the manifest, and the file that is read without being named there.
const PARTS: [(CodeKind, &str, &str); 3] = [
    (CodeKind::Hook, "hooks", "hooks/hooks.json"),
    (CodeKind::LanguageServer, "lspServers", ".lsp.json"),
    (CodeKind::Monitor, "monitors", "monitors/monitors.json"),
];

/// The code in a plugin's installed `files`. Code in Markdown files is also noted in `problems`, as it is for a skill.
pub fn read(manifest: &Manifest, files: &Bundle, problems: &mut Problems) -> Vec<Code> {
    let place = |path: &Path| PathBuf::from(host::shown(&manifest.folder.join(path)));
    let text_of = |path: &Path| Some(encoding_rs::UTF_8.decode(&files.files.get(path)?.bytes).0.replace("\r\n", "\n"));
    let mut found = Vec::new();
    for (kind, key, usual) in PARTS {
        let experimental = manifest.keys.get("experimental").map(|keys| &keys[key]);
        let mut paths = vec![PathBuf::from(usual)];
        for entry in manifest.entries(key).iter().chain(experimental) {
            paths.extend(entry.as_str().map(|path| Path::new(path).iter().filter(|part| *part != ".").collect()));
            found.extend(in_settings(kind, entry, &place(MANIFEST_FILE.as_ref())));
        }
        for path in paths {
            let settings = text_of(&path).and_then(|text| serde_json::from_str(&text).ok());
            found.extend(in_settings(kind, &settings.unwrap_or_default(), &place(&path)));
        }
    }

    // A manifest may give each command by its name, with its text or with the path of that.
    let mut documents = Vec::new();
    for command in manifest.entries("commands").iter().filter_map(Value::as_object).flat_map(|named| named.values()) {
        documents.extend(command["content"].as_str().map(|text| (MANIFEST_FILE.into(), text.to_owned())));
        let path = command["source"].as_str().map(|path| PathBuf::from(path.trim_start_matches("./")));
        documents.extend(path.and_then(|path| text_of(&path).map(|text| (path, text))));
    }
    for (_, path, _) in ["commands", "agents"].into_iter().flat_map(|key| super::documents(manifest, key, files)) {
        documents.extend(text_of(path).map(|text| (path.clone(), text)));
    }
    for (path, text) in documents {
        let source = Source::new(&place(&path), text);
        let code = skill::code::in_markdown(&source);
        skill::code::note(&code, &source, files, problems);
        found.extend(code);
    }

    for program in files.files.keys().filter(|path| path.parent() == Some("bin".as_ref())) {
        found.push(Code::new(CodeKind::OnPath, &program.to_string_lossy(), &manifest.folder, ""));
    }
    found
}

/// The code in one file of settings. A file of hooks has them under `hooks`, and may name JavaScript under `modules`.
fn in_settings(kind: CodeKind, settings: &Value, file: &Path) -> Vec<Code> {
    if kind != CodeKind::Hook {
        return Code::in_settings(kind, settings, file);
    }
    let mut found = Code::in_settings(kind, settings.get("hooks").unwrap_or(settings), file);
    for module in settings["modules"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        found.push(Code::new(kind, module, file, "modules"));
    }
    found
}
