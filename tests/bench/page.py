"""The HTML report of a large experiment, in Chromium."""

import json
import statistics
import subprocess
from collections.abc import Iterator

from rig import OURS, REPO, Row, scratch_project

ROUNDS = 5
TASKS, K = 100, 10
SECTION = """## Step {0}

Start with **the outcome** that the reader wants, and name `one` number that proves it. Keep each sentence short.

- Cut the jargon, and use the words of your customers.
- Ask for one thing, and say what happens next.

| Part | Suggestion |
|---|---|
| Opening | Lead with the result |

"""


def events() -> list[object]:
    """Twenty calls with results of 1 kB, and then an answer of 5 kB in Markdown."""
    steps: list[object] = [{"type": "system", "subtype": "init", "model": "bench", "skills": ["greeter"]}]
    for number in map(str, range(20)):
        call = {"type": "tool_use", "id": number, "name": "Bash", "input": {"command": f"cat notes/{number}.md"}}
        result = {"type": "tool_result", "tool_use_id": number, "content": "A line of the notes.\n" * 48}
        steps.append({"type": "assistant", "message": {"model": "bench", "content": [call]}})
        steps.append({"type": "user", "message": {"content": [result]}})
    answer = "".join(SECTION.format(number) for number in range(16))
    return [*steps, {"type": "result", "result": answer, "usage": {"input_tokens": 90, "output_tokens": 10}}]


def large_page() -> Iterator[Row]:
    with scratch_project() as project:
        project.claude_prints(events())
        project.spec(TASKS, "checks: [" + ", ".join(f"output: Step {number}" for number in range(12, 18)) + "]")
        project.wall(OURS, f"run bench.eval.yaml --control --k {K}")
        project.wall(OURS, "report --format html --output page.html")
        page = project.folder / "page.html"
        tools = REPO / "target/tools"
        env = {**project.env, "PATH": f"{tools}/bin:/usr/bin:/bin", "NODE_PATH": f"{tools}/playwright/node_modules"}
        command = ["node", str(REPO / "tests/bench/page.js"), str(page)]
        rounds = [json.loads(subprocess.check_output(command, env=env)) for _ in range(ROUNDS)]
        assert all(seen["attempts"] == 2 * TASKS * K for seen in rounds), rounds
        ready, search = (statistics.median(seen[name] for seen in rounds) / 1000 for name in ("ready", "search"))
        size = page.stat().st_size / 2**20
        yield Row("A page of 2,000 attempts: until a task is shown", f"{ready:.1f} s", "", "under 2 s", ready < 2)
        yield Row("the same: the first search", f"{search:.1f} s", "", "", True)
        yield Row("the same: its size", f"{size:.0f} MiB", "", "under 25 MiB", size < 25)
