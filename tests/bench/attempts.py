"""Attempts on the real Claude Code CLI."""

import json
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bare import RECORDER, Call, replay
from model import EXPECTATION, Model, serving
from rig import CLAUDE, OURS, THEIRS, Project, Ratio, Row, own_cpu, own_processes, scratch_project, stat

TASKS, K, WORKERS = 4, 3, 4
RUN = f"run bench.eval.yaml --k {K} --workers {WORKERS} --output run.json"
ROUNDS = 11
WINDOW = 10.0


def launcher(model: Model) -> str:
    """caliper-eval passes no base URL to the agent, so both tools start it through this."""
    url = f"http://127.0.0.1:{model.server_port}"
    return f'ANTHROPIC_BASE_URL={url} CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 exec {shlex.quote(str(CLAUDE))} "$@"'


def timed_run(project: Project, tool: Path, model: Model) -> tuple[float, int]:
    """The wall time of a run in which every attempt passes, and the bytes that the model got."""
    model.request_sizes.clear()
    wall = project.wall(tool, RUN)
    tasks = json.loads((project.folder / "run.json").read_text())["task_results"]
    if [task["successes"] for task in tasks] != [K] * TASKS:
        raise RuntimeError(f"not every attempt of {tool.name} passed")
    return wall, sum(model.request_sizes)


def timed_replay(calls: list[Call], claude: Path, model: Model) -> float:
    model.request_sizes.clear()
    wall = replay(calls, claude, WORKERS)
    if len(model.request_sizes) != 2 * TASKS * K:
        raise RuntimeError(f"the bare calls made {len(model.request_sizes)} requests")
    return wall


def judged_attempts() -> Iterator[Row]:
    with scratch_project() as project, serving(Model(latency=1.0)) as model:
        project.spec(TASKS, f"expect: {EXPECTATION}")
        project.claude_is(RECORDER + launcher(model))
        # The recorder copies each workspace out, which no sandbox would let it do.
        project.wall(OURS, f"{RUN} --no-sandbox")
        calls = [Call(saved) for saved in project.root.glob("bin/call.*")]
        claude = project.claude_is(launcher(model))
        rounds = [
            (*timed_run(project, OURS, model), *timed_run(project, THEIRS, model), timed_replay(calls, claude, model))
            for _ in range(ROUNDS)
        ]
    ours, our_bytes, theirs, their_bytes, bare = zip(*rounds, strict=True)
    wall, sent, overhead = Ratio(ours, theirs), Ratio(our_bytes, their_bytes), Ratio(ours, bare)
    yield Row(
        f"{TASKS * K} judged attempts: wall time",
        f"{median(ours):.2f} s, {wall:.2f} of it",
        f"caliper-eval: {median(theirs):.2f} s",
        "at most 0.65",
        wall.median <= 0.65,
    )
    yield Row(
        "the same: bytes sent to the model",
        f"{median(our_bytes) / 1000:,.0f} kB, {sent:.2f} of it",
        f"caliper-eval: {median(their_bytes) / 1000:,.0f} kB",
        "at most half",
        sent.median <= 0.5,
    )
    yield Row(
        "the same: against the bare CLI calls",
        f"{overhead:.2f} of it",
        f"bare: {median(bare):.2f} s",
        "at most 1.05",
        overhead.median <= 1.05,
    )


def waiting_share(tool: Path) -> float:
    """The share of a core that a tool's own processes take while every agent waits for the model."""
    with scratch_project() as project, serving(Model(latency=WINDOW + 3)) as model:
        project.spec(WORKERS, "activates: []")
        project.claude_is(launcher(model))
        taken = []

        def watch(pid: int) -> None:
            while len(model.request_sizes) < WORKERS and stat(pid)[0] != "Z":
                time.sleep(0.05)
            own = own_processes(pid)
            for pause in (0.5, WINDOW):
                time.sleep(pause)
                taken.append(sum(map(own_cpu, own)))

        project.wall(tool, f"run bench.eval.yaml --k 1 --workers {WORKERS}", watch)
    return (taken[1] - taken[0]) / WINDOW


def cpu_while_waiting() -> Iterator[Row]:
    ours, theirs = waiting_share(OURS), waiting_share(THEIRS)
    yield Row(
        "CPU while waiting on agents", f"{ours:.1%} of a core", f"caliper-eval: {theirs:.1%}", "under 1%", ours < 0.01
    )
