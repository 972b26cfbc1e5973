//! What a `package.json` says about its tests. The rest of that file may be part of the agent's work.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::base::{host, limits, text};
use crate::sys::untrusted;

pub const PACKAGE_FILE: &str = "package.json";
/// The keys under which test runners keep their settings.
const RUNNERS: [&str; 3] = ["ava", "jest", "mocha"];

#[derive(Serialize)]
pub struct TestSettings {
    /// The path of the `package.json`, from the top of the repository.
    file: PathBuf,
    runners: Map<String, Value>,
    scripts: Map<String, Value>,
}

impl TestSettings {
    pub fn read(top: &Path, file: &Path) -> Option<Self> {
        let mut package = read_package(top, file)?;
        let scripts = package.get("scripts").and_then(Value::as_object);
        let mut scripts = scripts.cloned().unwrap_or_default();
        scripts.retain(|name, _| is_test_script(name));
        package.retain(|key, _| RUNNERS.contains(&&**key));
        Some(Self { file: file.to_owned(), runners: package, scripts })
    }

    /// If the file in `workdir` has other settings, writes a copy with these ones to the same path under `folder`.
    pub fn restore(&self, workdir: &Path, folder: &Path) -> io::Result<()> {
        let Some(found) = read_package(workdir, &self.file) else { return Ok(()) };
        let mut package = found.clone();
        package.retain(|key, _| !RUNNERS.contains(&&**key));
        package.extend(self.runners.clone());
        if let Some(Value::Object(scripts)) = package.get_mut("scripts") {
            scripts.retain(|name, _| !is_test_script(name));
            scripts.extend(self.scripts.clone());
        } else if !self.scripts.is_empty() {
            package.insert("scripts".to_owned(), self.scripts.clone().into());
        }
        if package == found {
            return Ok(());
        }
        let path = folder.join(&self.file);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, format!("{:#}\n", Value::Object(package)))
    }
}

/// Such as `test`, `pretest`, `test:unit` or `unit-tests`.
fn is_test_script(name: &str) -> bool {
    name.split([':', '-', '_']).any(|word| ["test", "tests", "pretest", "posttest"].contains(&word))
}

fn read_package(top: &Path, file: &Path) -> Option<Map<String, Value>> {
    let path = host::real(top).join(file);
    let bytes = untrusted::read(&path, limits::TEXT_FILE_BYTES).ok()?;
    serde_json::from_str(&text::decode(&bytes, &path).ok()?).ok()
}
