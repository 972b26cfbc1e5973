"""The commands that start no agent."""

import shutil
from collections.abc import Iterator

from rig import FIXTURES, OURS, THEIRS, Row, scratch_project


def quick_commands() -> Iterator[Row]:
    with scratch_project() as project:
        shelf = project.folder / ".caliper/results/greeter"
        shelf.mkdir(parents=True)
        runs = [shelf / f"2026-01-0{day}T00-00-00Z.json" for day in (1, 2, 3)]
        for name, run in zip(("ablated", "full", "edited"), runs, strict=True):
            shutil.copy(FIXTURES / f"results/v0.21/{name}.json", run)
        for args in ("validate greeter.eval.yaml", "list greeter", f"compare {runs[0]} {runs[1]}"):
            ours, theirs = project.warm_wall(OURS, args, 200), project.warm_wall(THEIRS, args, 10)
            yield Row(
                f"`{args.split()[0]}`",
                f"{ours * 1000:.1f} ms, {theirs / ours:.0f} times faster",
                f"caliper-eval: {theirs * 1000:.0f} ms",
                "50 times faster",
                theirs / ours >= 50,
            )
