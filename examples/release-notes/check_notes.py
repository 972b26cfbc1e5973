"""NOTES.md has the template's headings, in its order, and nothing internal."""

from pathlib import Path

notes: str = Path("NOTES.md").read_text()
headings: list[str] = [line for line in notes.splitlines() if line.startswith("## ")]
assert headings == ["## Breaking", "## New", "## Fixed"], f"the headings are {headings}"
assert "cache" not in notes, "the notes mention the CI cache"
