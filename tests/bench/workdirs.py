"""Attempts on a large repository, with dependencies that `prepare` has built."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator

from load import MIB, metered
from rig import OURS, Project, Row, scratch_project, stat

FILES, FILE_BYTES = 20_000, 4_000
DEPENDENCIES, DEPENDENCY_BYTES = 30_000, 300 * MIB
COMMITS, WORKERS = 2, 4

# Each file is different, so that the cache can store none of them once for several.
WRITE_FILES = """
import os, sys
folder, count, size = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for number in range(count):
    os.makedirs(f"{folder}/part{number // 20}", exist_ok=True)
    with open(f"{folder}/part{number // 20}/file{number}.js", "w") as file:
        file.write((f"// Line of {folder} {number}.\\n" * size)[:size])
"""

AGENT = """[ "$1" != --version ] || exec echo 1.0
date +%s.%N >> "${0%/*}/times"
echo changed >> src/part1/file20.js; rm -r node_modules/part1; touch new
cat "${0%/*}/transcript"
date +%s.%N >> "${0%/*}/times"
"""


def write_repository(project: Project) -> None:
    script = project.root / "bin/write_files.py"
    script.write_text(WRITE_FILES)
    commit = "git add -A; git -c user.name=a -c user.email=a@a.example -c gc.auto=0 commit -qm change"
    history = f"git init -q; python3 {script} src {FILES} {FILE_BYTES}; {commit}; echo 1 > src/part0/file0.js; {commit}"
    subprocess.run(["sh", "-ec", history], cwd=project.folder, env=project.env, check=True)
    check = {"run": "grep -q changed src/part1/file20.js"}
    spec = {
        "prepare": f"python3 {script} node_modules {DEPENDENCIES} {DEPENDENCY_BYTES // DEPENDENCIES}",
        "tasks": [
            {"name": f"task {back}", "repo": {"ref": f"HEAD~{back}"}, "prompt": "Change it.", "checks": [check]}
            for back in range(COMMITS)
        ],
    }
    (project.folder / "bench.eval.yaml").write_text(json.dumps(spec))
    project.claude_prints([{"type": "system", "subtype": "init", "model": "instant"}, {"type": "result", "result": "Done."}])
    project.claude_is(AGENT)
    project.env["CALIPER_SANDBOX_WRITABLE"] = str(project.root / "bin")


def peak_disk(project: Project, attempts: int) -> int:
    """The most that a run adds to the use of the disk."""
    used = [shutil.disk_usage(project.root).used]

    def watch(tool: int) -> None:
        while stat(tool)[0] != "Z":
            used.append(shutil.disk_usage(project.root).used)
            time.sleep(0.1)

    project.wall(OURS, f"run bench.eval.yaml --k {attempts // COMMITS} --workers {WORKERS} --min-score 1", watch)
    return max(used) - used[0]


def large_repository() -> Iterator[Row]:
    with scratch_project() as project:
        write_repository(project)
        _, _, building_memory = metered(project, "run bench.eval.yaml --k 1 --workers 1 --min-score 1")
        (project.root / "bin/times").unlink()
        started = time.time()
        project.wall(OURS, "run bench.eval.yaml --k 6 --workers 1 --min-score 1")
        times = [float(line) for line in (project.root / "bin/times").read_text().split()]
        _, _, memory = metered(project, f"run bench.eval.yaml --k 8 --workers {WORKERS} --min-score 1")
        few, many = peak_disk(project, 8), peak_disk(project, 40)
    gaps = [start - end for end, start in zip(times[1::2], times[2::2], strict=False)]
    yield Row(
        f"{FILES:,} files and {DEPENDENCY_BYTES // MIB} MiB of dependencies: from one agent's end to the next one's start",
        f"{statistics.median(gaps):.1f} s ({min(gaps):.1f} to {max(gaps):.1f})",
        f"to the first agent's start: {times[0] - started:.1f} s",
        "each under 2 s",
        max(gaps) < 2,
    )
    memory = max(memory, building_memory)
    yield Row("the same: peak memory", f"{memory / MIB:.0f} MiB", "", "under 150 MiB", memory < 150 * MIB)
    yield Row(
        "the same: peak use of the disk by 40 attempts",
        f"{many / MIB:,.0f} MiB, {many / few:.2f} times",
        f"8 attempts: {few / MIB:,.0f} MiB",
        "flat: at most 1.1 times",
        many <= 1.1 * few,
    )
