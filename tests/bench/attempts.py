"""Attempts on the real Claude Code CLI."""

import json
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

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


class Call:
    """One call that caliper made to the CLI, with its workspace as it was just before."""

    RECORDER = (
        'call=$(mktemp -d "${0%/*}/call.XXXXXX"); printf "%s\\0" "$@" >"$call/args"; env -0 >"$call/env"\n'
        'cp -R "$HOME/.." "$call/workspace"; cat >"$call/input"; exec <"$call/input"\n'
    )

    def __init__(self, saved: Path) -> None:
        self.saved = saved
        self.args = (saved / "args").read_text().split("\0")[:-1]
        self.env = dict(pair.split("=", 1) for pair in (saved / "env").read_text().split("\0")[:-1])
        self.workspace = Path(self.env["HOME"]).parent

    def restore(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)
        shutil.copytree(self.saved / "workspace", self.workspace)

    def repeat(self, claude: Path) -> None:
        with (self.saved / "input").open() as prompt:
            subprocess.run(
                [claude, *self.args],
                env=self.env,
                cwd=self.workspace / "work",
                stdin=prompt,
                capture_output=True,
                check=False,
                # As under caliper. Linux shares the CPU between sessions first, which changes the order of finishing.
                start_new_session=True,
            )


def bare_wall(calls: list[Call], claude: Path, model: Model) -> float:
    """The same calls with no tool around them: a judge follows each agent, and each kind has its own slots."""
    agents = [call for call in calls if "--input-format" in call.args]
    judges = [call for call in calls if "--json-schema" in call.args]
    for call in agents + judges:
        call.restore()
    model.request_sizes.clear()
    started = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as judging, ThreadPoolExecutor(WORKERS) as working:

        def attempt(agent: Call, judge: Call) -> None:
            agent.repeat(claude)
            judging.submit(judge.repeat, claude)

        list(working.map(attempt, agents, judges))
    wall = time.perf_counter() - started
    if len(model.request_sizes) != 2 * TASKS * K:
        raise RuntimeError(f"the bare calls made {len(model.request_sizes)} requests")
    return wall


def judged_attempts() -> Iterator[Row]:
    with scratch_project() as project, serving(latency=1.0) as model:
        project.spec(TASKS, f"expect: {EXPECTATION}")
        project.claude_is(Call.RECORDER + launcher(model))
        timed_run(project, OURS, model)
        calls = [Call(saved) for saved in project.root.glob("bin/call.*")]
        claude = project.claude_is(launcher(model))
        rounds = [
            (*timed_run(project, OURS, model), *timed_run(project, THEIRS, model), bare_wall(calls, claude, model))
            for _ in range(ROUNDS)
        ]
    ours, our_bytes, theirs, their_bytes, bare = zip(*rounds, strict=True)
    wall, sent, overhead = Ratio(ours, theirs), Ratio(our_bytes, their_bytes), Ratio(ours, bare)
    yield Row(
        f"{TASKS * K} judged attempts: wall time",
        f"{median(ours):.2f} s, {wall:.2f} of it",
        f"caliper-eval: {median(theirs):.2f} s",
        "at most 0.8",
        wall.median <= 0.8,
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
    with scratch_project() as project, serving(latency=WINDOW + 3) as model:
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
