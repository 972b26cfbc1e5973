"""A scratch project, and what a command costs in it."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
FIXTURES = REPO / "tests/fixtures/python"
OURS = REPO / "target/release/caliper"
EARLIER = REPO / "target/earlier/target/debug/caliper"
THEIRS = REPO / "target/tools/bin/caliper-eval"
CLAUDE = REPO / "target/tools/bin/claude"
BWRAP = shutil.which("bwrap") or REPO / "target/tools/bin/bwrap"


@dataclass
class Row:
    measure: str
    ours: str
    other: str
    target: str
    met: bool


class Ratio:
    """One series of measurements over another, round by round, so that a slow spell weighs on both sides."""

    def __init__(self, above: Sequence[float], below: Sequence[float]) -> None:
        ratios = [one / other for one, other in zip(above, below, strict=True)]
        self.median, self.least, self.most = statistics.median(ratios), min(ratios), max(ratios)

    def __format__(self, style: str) -> str:
        return f"{self.median:{style}} ({self.least:{style}} to {self.most:{style}})"


class Project:
    """The Python tool's example project, which both tools can run."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / "project"
        shutil.copytree(FIXTURES / "project", self.folder)
        for name in ("bin", "home", "tmp"):
            (root / name).mkdir()
        (root / "bin/bwrap").symlink_to(BWRAP)
        self.env = {
            "CALIPER_SANDBOX": "bubblewrap",
            "PATH": f"{root}/bin:/usr/bin:/bin",
            "HOME": f"{root}/home",
            "TMPDIR": f"{root}/tmp",
            "ANTHROPIC_API_KEY": "sk-dummy-key-for-the-benchmark",
        }

    def claude_is(self, script: str) -> Path:
        path = self.root / "bin/claude"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def claude_prints(self, events: Sequence[object]) -> None:
        """Stands in for Claude Code, and prints the same events every time."""
        (self.root / "bin/transcript").write_text("".join(json.dumps(event) + "\n" for event in events))
        self.claude_is('[ "$1" != --version ] || exec echo 1.0\nexec cat "${0%/*}/transcript"')

    def spec(self, tasks: int, check: str) -> None:
        entries = "".join(f"  - {{name: task {number}, prompt: Greet Dana., {check}}}\n" for number in range(tasks))
        (self.folder / "bench.eval.yaml").write_text(f"skills: [./greeter/SKILL.md]\ntasks:\n{entries}")

    def wall(self, program: Path, args: str, watch: Callable[[int], None] | None = None) -> float:
        """The seconds that a command takes, which must succeed. `watch` gets its process id while it runs."""
        log = self.root / "log"
        with log.open("w") as output:
            started = time.perf_counter()
            child = subprocess.Popen(
                [program, *args.split()],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            if watch:
                watch(child.pid)
            child.wait()
            wall = time.perf_counter() - started
        if child.returncode != 0:
            raise RuntimeError(f"{program.name} {args} exited {child.returncode}:\n{log.read_text()[-2000:]}")
        return wall

    def warm_wall(self, program: Path, args: str, repeats: int) -> float:
        """The median wall time, after one run that is not counted."""
        self.wall(program, args)
        return statistics.median(self.wall(program, args) for _ in range(repeats))


@contextmanager
def scratch_project() -> Iterator[Project]:
    with tempfile.TemporaryDirectory(prefix="caliper-bench-") as root:
        yield Project(Path(root))


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def own_cpu(pid: int) -> float:
    """The seconds of user and system time that a process has taken, without its children."""
    return sum(map(int, stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def peak_size(pid: int) -> int:
    """Waits for a process to end, and gives its peak resident size. `ru_maxrss` would count its parent's peak too."""
    peak = 0
    while stat(pid)[0] != "Z":
        with suppress(IndexError):  # It is ending.
            peak = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024
        time.sleep(0.005)
    return peak


def own_processes(tool: int) -> list[int]:
    """A tool's process, and its children that run the same program: caliper's supervisors."""
    found = [tool]
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        try:
            if int(stat(pid)[1]) == tool and os.path.samefile(f"/proc/{pid}/exe", f"/proc/{tool}/exe"):
                found.append(pid)
        except OSError:  # It has ended.
            continue
    return found
