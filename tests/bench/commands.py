"""The commands that start no agent."""

import shutil
import statistics
from collections.abc import Iterator

from rig import FIXTURES, OURS, THEIRS, Ratio, Row, scratch_project

ROUNDS = 10


def quick_commands() -> Iterator[Row]:
    with scratch_project() as project:
        shelf = project.folder / ".caliper/results/greeter"
        shelf.mkdir(parents=True)
        runs = [shelf / f"2026-01-0{day}T00-00-00Z.json" for day in (1, 2, 3)]
        for name, run in zip(("ablated", "full", "edited"), runs, strict=True):
            shutil.copy(FIXTURES / f"results/v0.21/{name}.json", run)
        for args in ("validate greeter.eval.yaml", "list greeter", f"compare {runs[0]} {runs[1]}"):
            project.wall(THEIRS, args)
            ours, theirs = [], []
            for _ in range(ROUNDS):
                ours.append(project.warm_wall(OURS, args, 20))
                theirs.append(project.wall(THEIRS, args))
            speedup = Ratio(theirs, ours)
            yield Row(
                f"`{args.split()[0]}`",
                f"{statistics.median(ours) * 1000:.1f} ms, {speedup:.0f} times faster",
                f"caliper-eval: {statistics.median(theirs) * 1000:.0f} ms",
                "50 times faster",
                speedup.median >= 50,
            )
