"""What a first run with a control costs at a provider that has a prefix cache."""

import json
import os
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path

from attempts import launcher
from cache import Cache
from model import EXPECTATION, Block, Model, serving
from rig import EARLIER, OURS, REPO, THEIRS, Project, Row, scratch_project

TASKS, PROBES, K, REQUESTS = 6, 10, 3, 9
NEAR_MISS = "Count the guests"
# Each result differs from every other. A long one has about 500 tokens.
SHORT_RESULT, LONG_RESULT = (f"head -c {size} /dev/urandom | base64" for size in (30, 1500))
BACKENDS = ("claude-code", "codex", "pi", "hermes", "opencode", "gemini", "copilot")
PROMPT_PARTS = ("tools", "system", "instructions", "systemInstruction", "messages", "input", "contents")


class Worker(Model):
    """An agent that loads the skill in its first request, if that is there and fits, and that needs nine in all."""

    def __init__(self, command: str) -> None:
        super().__init__(latency=0.2)
        self.command, self.cache, self.lock = command, Cache(), threading.Lock()

    def reply_to(self, request: bytes) -> Block:
        body = json.loads(request)
        with self.lock:
            self.cache.charge(body)
        replies = sum(message["role"] == "assistant" for message in body["messages"])
        if EXPECTATION.encode() in request or not body.get("tools") or replies == REQUESTS - 1:
            return super().reply_to(request)
        loads = replies == 0 and b"- greeter: " in request and NEAR_MISS.encode() not in request
        name, given = ("Skill", {"skill": "greeter"}) if loads else ("Bash", {"command": self.command})
        return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given}


def write_spec(project: Project) -> None:
    tasks = [f"Greet guest {number}., activates: [greeter], expect: {EXPECTATION}" for number in range(TASKS)]
    tasks += [f"Welcome visitor {number}., activates: [greeter]" for number in range(PROBES)]
    tasks += [f"{NEAR_MISS} in room {number}., activates: []" for number in range(PROBES)]
    entries = "".join(f"  - {{name: task {number}, prompt: {task}}}\n" for number, task in enumerate(tasks))
    (project.folder / "bench.eval.yaml").write_text(f"skills: [./greeter/SKILL.md]\ntasks:\n{entries}")


def cost(tool: Path, arms: list[str], command: str) -> tuple[int, float]:
    """The requests and the priced input of a command for each of `arms`. The first must get every verdict right."""
    with scratch_project() as project, serving(Worker(command)) as model:
        write_spec(project)
        project.claude_is(launcher(model))
        for index, flags in enumerate(arms):
            project.wall(tool, f"run bench.eval.yaml --k {K} --workers 4 --output {index}.json {flags}")
        if "--control" in arms:
            project.wall(tool, "report bench@full --format json --output 0.json")
        tasks = json.loads((project.folder / "0.json").read_text())["task_results"]
        passed = [sum(task[field] for task in tasks) for field in ("successes", "activation_successes")]
        if passed != [TASKS * K, (TASKS + 2 * PROBES) * K]:
            raise RuntimeError(f"with {tool}, the successes and the right activations were {passed}")
        return len(model.request_sizes), model.cache.priced


def costs(command: str) -> tuple[tuple[int, float], ...]:
    tools = ((OURS, ["--control"]), (EARLIER, ["--control"]), (THEIRS, ["", "--ablate greeter"]))
    return tuple(cost(tool, arms, command) for tool, arms in tools)


def priced_row(measure: str, figures: tuple[tuple[int, float], ...], target: float | None) -> Row:
    ours, earlier, theirs = (priced / 1e6 for _, priced in figures)
    return Row(
        measure,
        f"{ours:.2f}M, {ours / earlier:.2f} of `987ee38`",
        f"`987ee38`: {earlier:.2f}M; caliper-eval: {theirs:.2f}M",
        f"at most {target}" if target else "",
        target is None or ours / earlier <= target,
    )


def first_run() -> Iterator[Row]:
    figures = costs(SHORT_RESULT)
    ours, earlier, theirs = (requests for requests, _ in figures)
    yield Row(
        f"{TASKS} graded tasks and {2 * PROBES} probes, with a control: requests",
        f"{ours:,}, {ours / earlier:.2f} of `987ee38`",
        f"`987ee38`: {earlier:,}; caliper-eval: {theirs:,}",
        "at most half",
        ours / earlier <= 0.5,
    )
    yield priced_row("the same: priced input tokens", figures, 0.4)
    yield priced_row("the same, if each tool result has 500 tokens", costs(LONG_RESULT), None)


def without_id(item: dict[str, object]) -> dict[str, object]:
    """Codex gives each item of its input an id, which is no part of the prompt."""
    return {key: value for key, value in item.items() if key != "id"}


def shared_share(tool: Path, backend: str) -> float:
    """How much of one attempt's first request, from its start, is the same in the next attempt's."""
    with scratch_project() as project:
        project.env["PATH"] = f"{REPO}/target/tools/bin:{project.env['PATH']}"
        project.spec(1, "activates: []")
        (project.folder / "script.yaml").write_text("record: requests.jsonl\n")
        project.wall(tool, f"run bench.eval.yaml -m {backend} --k 2 --workers 1 --rehearse --script script.yaml")
        lines = (project.folder / "requests.jsonl").read_text().splitlines()
    requests = [json.loads(line, object_hook=without_id)["request"] for line in lines]
    prompts = [json.dumps([request.get(part) for part in PROMPT_PARTS]) for request in requests]
    first, second = (prompt for prompt in prompts if "greeter" in prompt)
    return len(os.path.commonprefix([first, second])) / len(second)


def first_requests() -> Iterator[Row]:
    for backend in BACKENDS:
        ours, earlier = shared_share(OURS, backend), shared_share(EARLIER, backend)
        is_promised = backend == "claude-code"
        yield Row(
            f"The start of a first request that two attempts share, on {backend}",
            "all of it" if ours == 1 else f"{ours:.1%}",
            f"`987ee38`: {earlier:.1%}",
            "all of it" if is_promised else "",
            ours == 1 or not is_promised,
        )
