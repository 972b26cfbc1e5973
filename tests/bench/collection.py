"""One command over a whole collection, with every skill a neighbour and an agent that answers at once."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from load import MIB, metered
from rig import Project, Ratio, Row, scratch_project

SKILLS, TASKS, ARMS, K = 50, 6, 2, 3
ATTEMPTS = SKILLS * TASKS * ARMS * K
FILE_BYTES = 5_000
ROUNDS = 3


@dataclass
class Measured:
    cpu: float
    memory: int
    copies: int


def skill_names(count: int) -> list[str]:
    return [f"skill-{number:02}" for number in range(count)]


def mark(name: str) -> str:
    """A sentence that only this skill's text holds."""
    return f"These are the words of {name} alone."


def write_collection(project: Project, names: list[str], file_bytes: int, tasks: int) -> None:
    """Each skill is a SKILL.md and a reference file of that size, and has a spec beside them."""
    line = "Do this step with care, and check what it gave before going on to the next one.\n"
    filler = line * (file_bytes // len(line))
    for name in names:
        folder = project.folder / "collection" / name
        folder.mkdir(parents=True)
        front = f"---\nname: {name}\ndescription: Use for the work that {name} knows.\n---\n"
        (folder / "SKILL.md").write_text(f"{front}{mark(name)}\n{filler}")
        (folder / "reference.md").write_text(f"More on {name}.\n{filler}")
        task = f"prompt: Greet Dana as {name} would., activates: [], checks: [output: Ahoy]"
        entries = "".join(f"  - {{name: task {number}, {task}}}\n" for number in range(tasks))
        (folder / f"{name}.eval.yaml").write_text(f"skills: [.]\ntasks:\n{entries}")


def instant_agent(project: Project, names: list[str]) -> None:
    events = [
        {"type": "system", "subtype": "init", "model": "instant", "skills": names},
        {"type": "result", "result": "Ahoy Dana!", "usage": {"input_tokens": 90, "output_tokens": 10}},
    ]
    project.claude_prints(events)


def measure(file_bytes: int) -> Measured:
    with scratch_project() as project:
        names = skill_names(SKILLS)
        instant_agent(project, names)
        write_collection(project, names, file_bytes, TASKS)
        args = f"run collection --neighbours all --control --k {K} --min-score 1 --output all.json"
        _, cpu, memory = metered(project, args)
        if (paid := json.loads((project.folder / "all.json").read_text())["paid"]["attempts"]) != ATTEMPTS:
            raise RuntimeError(f"{paid} attempts were made, not {ATTEMPTS}")
        saved = (path for path in (project.folder / ".caliper").rglob("*") if path.is_file())
        return Measured(cpu / ATTEMPTS, memory, sum(path.read_text().count(mark(names[0])) for path in saved))


def whole_collection() -> Iterator[Row]:
    small, large = zip(*((measure(FILE_BYTES), measure(10 * FILE_BYTES)) for _ in range(ROUNDS)), strict=True)
    cpu, memory = statistics.median(run.cpu for run in small), max(run.memory for run in small)
    what = f"{SKILLS} skills, {ATTEMPTS:,} attempts: own CPU an attempt"
    yield Row(what, f"{cpu * 1000:.1f} ms", "", "at most 10 ms", cpu <= 0.01)
    yield Row("the same: peak memory", f"{memory / MIB:.0f} MiB", "", "at most 150 MiB", memory <= 150 * MIB)
    copies = max(run.copies for run in small)
    yield Row(
        "the same: copies saved of a skill's text", str(copies), f"{SKILLS * ARMS} runs", "at most 2", copies <= 2
    )
    for what, growth in (
        ("own CPU", Ratio([run.cpu for run in large], [run.cpu for run in small])),
        ("peak memory", Ratio([run.memory for run in large], [run.memory for run in small])),
    ):
        measured = f"the same with skills ten times the size: {what}"
        yield Row(measured, f"{growth:.1f} times", "", "linear: at most 10 times", growth.median <= 10)
