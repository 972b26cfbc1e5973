"""Judged attempts with and without a skill, beside Claude Code's own `claude plugin eval`."""

import ctypes
import json
import os
import resource
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import median

from attempts import launcher
from model import EXPECTATION, Model, serving
from rig import OURS, Project, Ratio, Row, scratch_project

TASKS, K, WORKERS = 3, 2, 4
ATTEMPTS = 2 * TASKS * K
ROUNDS = 7
PR_SET_CHILD_SUBREAPER = 36


def run_caliper(project: Project) -> int:
    """Runs both arms, and gives the number of attempts that passed."""
    project.wall(OURS, f"run bench.eval.yaml --control --k {K} --workers {WORKERS} --output runs.json")
    runs = json.loads((project.folder / "runs.json").read_text())["runs"]
    return sum(run["aggregate"]["success"]["passed"] for run in runs)


def run_peer(project: Project) -> int:
    """The same for `claude plugin eval`, which has both arms by default."""
    args = f"plugin eval peer/greeter --runs {K} -j {WORKERS} --trust-plugin --no-publish --json peer.json"
    project.wall(project.root / "bin/claude", args)
    passed = 0
    for case in json.loads((project.folder / "peer.json").read_text())["cases"]:
        passed += sum(run["passed"] for run in case["arms"]["with"] + case["arms"]["without"])
    return passed


def write_cases(project: Project) -> None:
    """The spec's tasks as cases, in a copy of the skill, since they live in its folder."""
    skill = shutil.copytree(project.folder / "greeter", project.folder / "peer/greeter")
    for number in range(TASKS):
        case = skill / f"evals/task-{number}"
        (case / "graders").mkdir(parents=True)
        (case / "prompt.md").write_text("Greet Dana.\n")
        (case / "graders/tone.md").write_text(f"---\ntype: llm\n---\n{EXPECTATION}\n")


def adopt_orphans() -> None:
    """A process's CPU time counts only once it is waited for, and a tool might leave one behind."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise RuntimeError("cannot become a subreaper")


def descendants_cpu() -> float:
    """The user and system time of all the processes that were started from this one, once they have ended."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(run: Callable[[Project], int], project: Project, model: Model) -> tuple[float, int]:
    """The CPU time of a run in which every attempt passes, and the bytes that the model got."""
    model.request_sizes.clear()
    before = descendants_cpu()
    passed = run(project)
    if passed != ATTEMPTS:
        raise RuntimeError(f"{passed} of {ATTEMPTS} attempts passed in {run.__name__}")
    return descendants_cpu() - before, sum(model.request_sizes)


def both_arms() -> Iterator[Row]:
    adopt_orphans()
    with scratch_project() as project, serving(Model(latency=1.0)) as model:
        project.spec(TASKS, f"expect: {EXPECTATION}")
        write_cases(project)
        # Linux drops the CPU time of the processes that end along with a sandbox of bubblewrap's.
        project.env["CALIPER_SANDBOX"] = "landlock"
        project.claude_is(launcher(model))
        rounds = [(*cost(run_caliper, project, model), *cost(run_peer, project, model)) for _ in range(ROUNDS)]
    ours, our_bytes, theirs, their_bytes = zip(*rounds, strict=True)
    cpu, sent = Ratio(ours, theirs), Ratio(our_bytes, their_bytes)
    yield Row(
        f"{ATTEMPTS} judged attempts in two arms: CPU time",
        f"{median(ours):.2f} s, {cpu:.2f} of it",
        f"`claude plugin eval`: {median(theirs):.2f} s",
        "at most 1.0",
        cpu.median <= 1.0,
    )
    yield Row(
        "the same: bytes sent to the model",
        f"{median(our_bytes) / 1000:,.0f} kB, {sent:.2f} of it",
        f"`claude plugin eval`: {median(their_bytes) / 1000:,.0f} kB",
        "at most 0.8",
        sent.median <= 0.8,
    )
