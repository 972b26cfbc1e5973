"""The calls that caliper makes to the CLI, recorded and then replayed with no tool around them."""

import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue

# This goes in front of the launcher's command, and feeds it.
RECORDER = (
    'call=$(mktemp -d "${0%/*}/call.XXXXXX"); printf "%s\\0" "$@" >"$call/args"; env -0 >"$call/env"\n'
    'cp -R "$HOME/.." "$call/workspace"; tee "$call/input" | '
)


class Call:
    """One process that caliper started, with its workspace as it was just before."""

    def __init__(self, saved: Path) -> None:
        self.saved = saved
        self.args = (saved / "args").read_text().split("\0")[:-1]
        self.env = dict(pair.split("=", 1) for pair in (saved / "env").read_text().split("\0")[:-1])
        self.input = (saved / "input").read_text()
        self.workspace = Path(self.env["HOME"]).parent

    def restore(self) -> None:
        shutil.rmtree(self.workspace, ignore_errors=True)
        shutil.copytree(self.saved / "workspace", self.workspace)

    def start(self, claude: Path) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [claude, *self.args],
            env=self.env,
            cwd=self.workspace / "work",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            # As under caliper. Linux shares the CPU between sessions first, which changes the order of finishing.
            start_new_session=True,
        )


class Judge:
    """A process that starts with its first question, and is rewound before each further one."""

    def __init__(self, call: Call, claude: Path) -> None:
        self.call, self.claude = call, claude
        self.process: subprocess.Popen[str] | None = None
        self.last_id = ""

    def ask(self, question: str) -> None:
        if self.process is None:
            self.process = self.call.start(self.claude)
        else:
            rewind = {"subtype": "rewind_conversation", "target_message_uuid": self.last_id}
            request = {"type": "control_request", "request_id": self.last_id, "request": rewind}
            self.send(json.dumps(request), until="control_response")
        self.send(question, until="result")
        self.last_id = json.loads(question)["uuid"]

    def send(self, line: str, until: str) -> None:
        assert self.process and self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        for event in self.process.stdout:
            if json.loads(event)["type"] == until:
                return

    def end(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()


def replay(calls: list[Call], claude: Path, workers: int) -> float:
    """The wall time of the calls, when a verdict follows each agent and each kind has its own slots."""
    agents = [call for call in calls if "--allowedTools" in call.args]
    judges = [Judge(call, claude) for call in calls if "--json-schema" in call.args]
    questions = []
    # The judge that was last used is taken first, so that none is started while another is idle.
    idle: LifoQueue[Judge] = LifoQueue()
    for judge in judges:
        questions += [line for line in judge.call.input.splitlines() if json.loads(line)["type"] == "user"]
        judge.call.restore()
        idle.put(judge)
    for agent in agents:
        agent.restore()

    def grade(question: str) -> None:
        judge = idle.get()
        try:
            judge.ask(question)
        finally:
            idle.put(judge)

    started = time.perf_counter()
    with ThreadPoolExecutor(workers) as judging, ThreadPoolExecutor(workers) as working:

        def attempt(agent: Call, question: str) -> None:
            agent.start(claude).communicate(agent.input)
            judging.submit(grade, question)

        list(working.map(attempt, agents, questions))
    for judge in judges:
        judge.end()
    return time.perf_counter() - started
