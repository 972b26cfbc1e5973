"""What confinement adds to an attempt."""

from collections.abc import Iterator
from statistics import median

from load import instant_agent
from rig import OURS, Row, scratch_project

ATTEMPTS, ROUNDS = 300, 7
ISOLATIONS = ("bubblewrap", "Landlock")


def added_time() -> Iterator[Row]:
    seconds: dict[str, list[float]] = {choice: [] for choice in ("off", *ISOLATIONS)}
    with scratch_project() as project:
        instant_agent(project)
        project.spec(1, "activates: []")
        for _ in range(ROUNDS):
            for choice, rounds in seconds.items():
                project.env["CALIPER_SANDBOX"] = choice
                rounds.append(project.wall(OURS, f"run bench.eval.yaml --k {ATTEMPTS} --workers 1") / ATTEMPTS)
    for isolation in ISOLATIONS:
        added = [(confined - free) * 1000 for confined, free in zip(seconds[isolation], seconds["off"], strict=True)]
        yield Row(
            f"Time that {isolation} adds to an attempt",
            f"{median(added):.1f} ms ({min(added):.1f} to {max(added):.1f})",
            f"unconfined: {median(seconds['off']) * 1000:.1f} ms",
            "at most 15 ms",
            median(added) <= 15,
        )
