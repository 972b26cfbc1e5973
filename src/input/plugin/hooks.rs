//! Finds the hooks of a plugin that cannot run. Claude Code would go on without them, and mostly not say so.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use super::manifest::{MANIFEST_FILE, Manifest};
use crate::base::diagnostic::{Place, Problems, Rule, Source};
use crate::input::code;

pub fn check(manifest: &Manifest, problems: &mut Problems) {
    for path in manifest.hook_files().into_iter().chain([MANIFEST_FILE.into()]) {
        let Ok(source) = Source::read_found(&manifest.folder.join(&path)) else { continue };
        let (whole, file) = (
            Place::new(&source, 0..source.text.len()),
            serde_json::from_str::<Value>(&source.text).unwrap_or_default(),
        );
        if file.get("hooks").is_none()
            && file.as_object().is_some_and(|keys| keys.values().any(Value::is_array))
            && path != *MANIFEST_FILE
        {
            problems
                .error(&Place::new(&source, 0..1), "the file has no `hooks`")
                .hint(r#"write {"hooks": {"EVENT": […]}}"#);
        }
        for command in code::commands(&file["hooks"]) {
            // The script is the program, or what an interpreter is given first.
            for (index, word) in shlex::split(&command).unwrap_or_default().iter().take(2).enumerate() {
                let inside =
                    ["${CLAUDE_PLUGIN_ROOT}/", "$CLAUDE_PLUGIN_ROOT/"].iter().find_map(|root| word.strip_prefix(root));
                let Some(script) = inside.filter(|script| !script.contains(['$', '*', ';', '&', '|'])) else {
                    continue;
                };
                if let Some(flaw) = flaw(&manifest.folder.join(script), index == 0) {
                    problems.warn(
                        Rule::BrokenHook,
                        &whole.narrowed_to(script),
                        format!("a hook runs {script}, which {flaw}"),
                    );
                }
            }
        }
    }
}

fn flaw(script: &Path, is_program: bool) -> Option<&'static str> {
    let Ok(metadata) = script.metadata() else { return Some("does not exist") };
    if !is_program {
        None
    } else if metadata.permissions().mode() & 0o100 == 0 {
        Some("is not executable")
    } else {
        let bytes = std::fs::read(script).ok().filter(|bytes| bytes.starts_with(b"#!"))?;
        bytes.split(|byte| *byte == b'\n').next()?.ends_with(b"\r").then_some("has Windows line ends")
    }
}
