"""`usage` on gigabytes of logs. A real CLI writes one conversation, which is then copied under other ids and dates."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path

from load import MIB
from rig import OURS, REPO, Project, Row, peak_size, scratch_project

FULL_BYTES, ROUNDS = 2048 * MIB, 3
COMMANDS = 4
OUTPUT = "seq -f 'Line %g of a source file, which a tool has printed.' 100"


@contextmanager
def provider(project: Project, calls: list[object]) -> Iterator[str]:
    """The address of a model that makes `calls`. A request for a title lists no skill, and gets none of them."""
    folder = project.root / "provider"
    folder.mkdir()
    (folder / "replies.json").write_text(json.dumps([{"when": "greeter", "call": call} for call in calls]))
    command = [sys.executable, str(REPO / "tests/fixtures/provider.py"), str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def converse(project: Project, backend: str) -> None:
    """Has the CLI load a skill and run a few commands."""
    home = Path(project.env["HOME"])
    skill = home / (".agents" if backend == "codex" else ".claude") / "skills/greeter"
    shutil.copytree(project.folder / "greeter", skill)
    load, run = {
        "claude-code": (["Skill", {"skill": "greeter"}], ["Bash", {"command": OUTPUT}]),
        "codex": (["exec_command", {"cmd": f"cat {skill}/SKILL.md"}], ["exec_command", {"cmd": OUTPUT}]),
        "opencode": (["skill", {"name": "greeter"}], ["bash", {"command": OUTPUT}]),
    }[backend]
    with provider(project, [load, *[run] * COMMANDS]) as url:
        served = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": {"m": {}}}
        env = project.env | {
            "PATH": f"{REPO}/target/tools/bin:{project.env['PATH']}",
            "ANTHROPIC_BASE_URL": url,
            "OPENCODE_CONFIG_CONTENT": json.dumps({"model": "mine/m", "provider": {"mine": served}}),
        }
        settings = f"-c model_provider=mine -c \"model_providers.mine={{name='mine',base_url='{url}/v1'}}\""
        command = {
            "claude-code": "claude --allowedTools=Bash,Skill -p",
            "codex": f"codex exec --skip-git-repo-check -s danger-full-access -m m {settings}",
            "opencode": "opencode run",
        }[backend]
        shell = ["sh", "-c", f"{command} 'Welcome Dana'"]
        subprocess.run(shell, cwd=project.folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)


def file_copier(home: Path) -> Callable[[int], int]:
    """A function that adds copies until the logs have the given size, and gives the number of conversations."""
    seed = max([*home.glob(".claude/projects/*/*.jsonl"), *home.glob(".codex/sessions/**/*.jsonl")])
    text, today = seed.read_text(), time.strftime("%Y-%m-%dT", time.gmtime())

    def grow(size: int) -> int:
        count = size // len(text) + 1
        for number in range(1, count):
            copy = seed.with_stem(f"{seed.stem}-{number}")
            if not copy.exists():
                day, new_id = date(2100, 1, 1) + timedelta(number), str(uuid.uuid4())
                copy.write_text(text.replace(today, f"{day}T").replace(seed.stem[-len(new_id) :], new_id))
        return count

    return grow


def row_copier(home: Path) -> Callable[[int], int]:
    """The same for OpenCode's database, with the table of events in which it keeps a second copy of everything."""
    file = home / ".local/share/opencode/opencode.db"

    def grow(size: int) -> int:
        with closing(sqlite3.connect(file)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            count: int = database.execute("SELECT count(*) FROM session").fetchone()[0]
            copies = []
            for table in ("session", "message", "part", "event"):
                names = [column[1] for column in database.execute(f"PRAGMA table_info({table})")]
                changed = {name: f"'~' || :n || {name}" for name in ("id", "session_id", "message_id", "aggregate_id")}
                values = [(changed | {"time_created": "time_created - :n * 60000"}).get(name, name) for name in names]
                copies.append(f"INSERT INTO {table} SELECT {', '.join(values)} FROM {table} WHERE id < '~'")
            while file.stat().st_size < size:
                for copy in copies:
                    database.execute(copy, {"n": count})
                database.commit()
                count += 1
        return count

    return grow


def survey(project: Project, conversations: int) -> tuple[float, int]:
    """The median wall time of `usage`, and its peak memory. It must count each conversation and each load."""
    walls, sizes = [], []
    for _ in range(ROUNDS):
        with (project.root / "usage.json").open("w+") as output:
            started = time.perf_counter()
            child = subprocess.Popen([OURS, "usage", "--format", "json"], cwd=project.folder, env=project.env, stdout=output)
            sizes.append(peak_size(child.pid))
            child.wait()
            walls.append(time.perf_counter() - started)
            output.seek(0)
            found = json.load(output)
        assert (found["conversations"], found["skills"][0]["loaded"]) == (conversations, conversations), found
    return sorted(walls)[ROUNDS // 2], max(sizes)


def many_logs() -> Iterator[Row]:
    for backend, copier in [("claude-code", file_copier), ("codex", file_copier), ("opencode", row_copier)]:
        with scratch_project() as project:
            converse(project, backend)
            grow = copier(Path(project.env["HOME"]))
            tenth, _ = survey(project, grow(FULL_BYTES // 10))
            conversations = grow(FULL_BYTES)
            wall, memory = survey(project, conversations)
        yield Row(
            f"`usage` on 2 GiB of logs of {backend}, {conversations:,} conversations",
            f"{wall:.1f} s, {memory / MIB:.0f} MiB",
            f"a tenth of them: {tenth:.2f} s",
            "under 10 s and 100 MiB, and at most 12 times the tenth",
            wall < 10 and memory < 100 * MIB and wall <= 12 * tenth,
        )
