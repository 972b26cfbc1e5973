"""Many attempts and many runs, from an agent that answers at once."""

import statistics
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rig import OURS, THEIRS, Project, Ratio, Row, own_cpu, own_processes, scratch_project, stat

TASKS, WORKERS = 10, 64
TRANSCRIPT_BYTES, TOOL_CALLS = 100_000, 10
ROUNDS = 3
MIB = 1 << 20


def instant_agent(project: Project) -> None:
    """Stands in for Claude Code, and prints the same transcript every time."""
    line = "A line that some command printed, about as long as one of a log or of a source file.\n"

    def transcript(lines: int) -> list[object]:
        events: list[object] = [{"type": "system", "subtype": "init", "model": "instant", "skills": ["greeter"]}]
        for number in range(TOOL_CALLS):
            call = {
                "type": "tool_use",
                "id": str(number),
                "name": "Bash",
                "input": {"command": f"cat part{number}.txt"},
            }
            result = {"type": "tool_result", "tool_use_id": str(number), "content": line * lines}
            events.append({"type": "assistant", "message": {"model": "instant", "content": [call]}})
            events.append({"type": "user", "message": {"content": [result]}})
        events.append({"type": "result", "result": "Ahoy Dana!", "usage": {"input_tokens": 90, "output_tokens": 10}})
        return events

    project.claude_prints(transcript(TRANSCRIPT_BYTES // TOOL_CALLS // len(line) + 1))


def proportional_size(pid: int) -> int:
    """A process's memory in bytes, with each shared page divided among those that share it."""
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) * 1024


def metered(project: Project, args: str) -> tuple[float, float, int]:
    """The wall time of a command, caliper's own CPU time in it, and the peak of its memory."""
    sizes, cpu = [], {}

    def watch(tool: int) -> None:
        while stat(tool)[0] != "Z":
            with suppress(OSError, IndexError):  # One of them has ended.
                own = own_processes(tool)
                cpu.update({pid: own_cpu(pid) for pid in own})
                sizes.append(sum(map(proportional_size, own)))
            time.sleep(0.2)
        cpu[tool] = own_cpu(tool)

    wall = project.wall(OURS, args, watch)
    return wall, sum(cpu.values()), max(sizes)


def under_load(attempts: int, runs: int) -> tuple[float, float, int]:
    """The mean wall time of a run, caliper's own CPU time for an attempt, and the peak of its memory."""
    with scratch_project() as project:
        instant_agent(project)
        project.spec(TASKS, "activates: [], checks: [output: Ahoy]")
        args = f"run bench.eval.yaml --k {attempts // TASKS} --workers {WORKERS} --min-score 1"
        walls, cpus, memories = zip(*(metered(project, args) for _ in range(runs)), strict=True)
    return statistics.mean(walls), statistics.mean(cpus) / attempts, max(memories)


def many_attempts() -> Iterator[Row]:
    few, rounds = [], []
    for _ in range(ROUNDS):
        # Both sides save as many bytes, since a virtual machine can be slow to give the page cache new memory.
        few.append(under_load(1_000, runs=10)[0])
        rounds.append(under_load(10_000, runs=1))
    many, cpus, memories = zip(*rounds, strict=True)
    cpu, memory, growth = statistics.median(cpus), max(memories), Ratio(many, few)
    yield Row("10,000 instant attempts: own CPU an attempt", f"{cpu * 1000:.1f} ms", "", "under 5 ms", cpu < 0.005)
    yield Row("the same: peak memory", f"{memory / MIB:.0f} MiB", "", "under 100 MiB", memory < 100 * MIB)
    yield Row(
        "the same: wall time",
        f"{statistics.median(many):.1f} s, {growth:.1f} times",
        f"1,000 attempts: {statistics.median(few):.1f} s",
        "linear: at most 12 times",
        growth.median <= 12,
    )


def long_history() -> Iterator[Row]:
    with scratch_project() as project:
        instant_agent(project)
        project.spec(5, "activates: []")
        project.wall(OURS, "run bench.eval.yaml --k 1")
        [first] = project.folder.glob(".caliper/results/bench/*.json")
        run = first.read_text()
        for number in range(2, 1001):
            first.with_stem(f"{first.stem}-{number}").write_text(run)
        cold = project.wall(OURS, "list bench")
        ours, theirs = project.warm_wall(OURS, "list bench", 20), project.warm_wall(THEIRS, "list bench", 1)
    yield Row(
        f"`list` over 1,000 runs of {len(run) / 1e6:.1f} MB",
        f"{ours * 1000:.0f} ms ({cold:.1f} s the first time)",
        f"caliper-eval: {theirs:.1f} s",
        "under 100 ms once warm",
        ours < 0.1,
    )
