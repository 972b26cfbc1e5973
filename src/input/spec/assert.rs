//! What `assert:` names: Python code, a Python file or an executable.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ruff_python_ast::{Expr, Stmt};

use crate::base::diagnostic::{Located, Place, Problems, Rule, Source};
use crate::base::host;

#[derive(Clone, Debug)]
pub enum Assert {
    Inline(Located<String>),
    /// The file's path, and its code.
    Python(PathBuf, Located<String>),
    Executable(PathBuf),
}

impl Assert {
    pub(super) fn read(text: Located<String>, folder: &Path, problems: &mut Problems) -> Option<Self> {
        let line = text.trim();
        let path = host::resolve(folder, line);
        let is_one_word = !line.contains(char::is_whitespace);
        let names_file = !line.contains('\n')
            && (line.ends_with(".py")
                || path.is_file()
                || ["./", "../", "/", "~/"].iter().any(|start| line.starts_with(start))
                || (is_one_word && !line.contains('(') && (line.contains('/') || line.ends_with(".sh"))));
        if !names_file {
            check_python(&text, problems);
            return Some(Self::Inline(text));
        }
        let shown = host::shown(&path);
        let Some(metadata) = path.metadata().ok().filter(std::fs::Metadata::is_file) else {
            problems
                .error(&text.place, format!("the assert file {shown} does not exist"))
                .hint("the path is relative to the spec, and takes no arguments");
            return None;
        };
        if line.ends_with(".py") {
            let source = problems.absorb(Some(&text.place), Source::read(&path))?;
            let code = Place::new(&source, 0..source.text.len()).holding(source.text.clone());
            check_python(&code, problems);
            return Some(Self::Python(path, code));
        }
        if metadata.permissions().mode() & 0o111 == 0 {
            problems.error(&text.place, format!("{shown} is not executable")).hint(format!("chmod +x {shown}"));
        } else if let Some(problem) = first_line_problem(&path) {
            problems
                .error(&text.place, format!("{shown} {problem}"))
                .hint("start it with a line such as `#!/bin/sh`, ended by LF");
        }
        Some(Self::Executable(path))
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Inline(_) => None,
            Self::Python(path, _) | Self::Executable(path) => Some(path),
        }
    }

    pub fn python(&self) -> Option<&Located<String>> {
        match self {
            Self::Inline(code) | Self::Python(_, code) => Some(code),
            Self::Executable(_) => None,
        }
    }
}

/// Why the system would not start this file, if it is a script.
fn first_line_problem(path: &Path) -> Option<&'static str> {
    let mut line = Vec::new();
    BufReader::new(File::open(path).ok()?.take(256)).read_until(b'\n', &mut line).ok()?;
    if line.starts_with(b"#!") {
        line.ends_with(b"\r\n").then_some("has CRLF line ends, which break its `#!` line")
    } else {
        (!line.contains(&0) && str::from_utf8(&line).is_ok()).then_some("does not start with `#!`")
    }
}

/// Parses the code without starting Python, which would take longer than all the rest of `validate`.
fn check_python(code: &Located<String>, problems: &mut Problems) {
    let line_at = |offset: usize| {
        let offset = code.floor_char_boundary(offset.min(code.trim_end().len().saturating_sub(1)));
        let start = code[..offset].rfind('\n').map_or(0, |end| end + 1);
        code.place.narrowed_to(code[start..].lines().next().unwrap_or_default().trim())
    };
    match ruff_python_parser::parse_module(code) {
        Err(error) => problems
            .error(&line_at(error.location.start().into()), format!("the assert has a syntax error: {}", error.error))
            .hint("`assert:` is Python code, a .py file, or the path of an executable script; a shell command goes under `checks:`, as `- run: COMMAND`"),
        Ok(module) => {
            if let [.., Stmt::Expr(last)] = &module.syntax().body[..]
                && matches!(
                    *last.value,
                    Expr::Compare(_) | Expr::BoolOp(_) | Expr::UnaryOp(_) | Expr::BooleanLiteral(_)
                )
            {
                problems
                    .warn(
                        Rule::UnassertedExpression,
                        &line_at(last.range.start().into()),
                        "this expression is not asserted, so it passes when false",
                    )
                    .hint("write `assert` in front of it");
            }
        }
    }
}
