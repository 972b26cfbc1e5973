"""The stages of tests/model/run, which starts this in an empty results folder with a scratch home."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / "target/model"
EXAMPLE = ROOT / "examples/local-model"
ENGINE = "pi:local/smollm3"
PORT = 8099


def set_up_pi() -> None:
    lengths = {"smollm3": 200, "smollm3-long": 1500}
    models = [{"id": name, "contextWindow": 8192, "maxTokens": most} for name, most in lengths.items()]
    provider = {"baseUrl": f"http://127.0.0.1:{PORT}/v1", "api": "openai-completions", "apiKey": "none"}
    folder = Path.home() / ".pi/agent"
    folder.mkdir(parents=True)
    (folder / "models.json").write_text(json.dumps({"providers": {"local": provider | {"models": models}}}))


def is_ready() -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{PORT}/health", timeout=5).close()
    except OSError:
        return False
    return True


@contextmanager
def serving(template: str) -> Iterator[None]:
    command = [f"{CACHE}/llama-server", "--model", f"{CACHE}/smollm3.gguf", "--alias", "smollm3", "--port", str(PORT)]
    command += ["--jinja", "--chat-template-file", f"{CACHE}/{template}.jinja", "--ctx-size", "8192", "--parallel", "1"]
    command += ["--threads", str(os.cpu_count()), "--temp", "0.6", "--top-p", "0.95", "--cache-reuse", "64"]
    with open("server.log", "a") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not is_ready():
                if server.poll() is not None:
                    sys.exit(f"llama-server did not start: see {Path('server.log').resolve()}")
                time.sleep(1)
            yield
        finally:
            server.terminate()


def caliper(*args: str) -> None:
    print(f"\n$ caliper {shlex.join(args)}", flush=True)
    subprocess.run(["caliper", *args], check=True)


def run(spec: Path, k: int, *flags: str) -> None:
    engines = ["--model", ENGINE, "--judge-model", ENGINE, "--workers", "1"]
    caliper("run", str(spec), "--k", str(k), *engines, "--timeout", "300", "--judge-timeout", "300", *flags)


def example() -> None:
    """With the skill, without it, and the comparison."""
    with serving("without-tools"):
        run(EXAMPLE / "ticket-id.eval.yaml", 5)
        run(EXAMPLE / "ticket-id.eval.yaml", 5, "--ablate", "ticket-id")
    caliper("compare", "ticket-id@ablated", "ticket-id@full")


def judge() -> None:
    """The model as judge: its audit, and its verdicts against whether the answer really holds the id."""
    with serving("without-tools"):
        run(EXAMPLE / "judged.eval.yaml", 2, "--output", "judged-full.json")
        run(EXAMPLE / "judged.eval.yaml", 2, "--output", "judged-ablated.json", "--ablate", "ticket-id")
        for arm in ["full", "ablated"]:
            flags = ["--workers", "1", "--judge-timeout", "300", "--verbose", "--output", f"audit-{arm}.json"]
            caliper("regrade", f"judged-{arm}.json", "--audit", *flags)
    verdicts: Counter[str] = Counter()
    for results in Path().glob("judged-*.json"):
        for task in json.loads(results.read_text())["task_results"]:
            [wanted] = re.findall(r"KW-\d+-Z", task["expect"])
            for attempt in task["attempts"]:
                verdicts[f"{'right' if wanted in attempt['output'] else 'wrong'} answer, {attempt['outcome']}"] += 1
    print("\nWhat the judge made of the answers:")
    for kind, count in sorted(verdicts.items()):
        print(f"{count:4}  {kind}")


def user() -> None:
    """The model as the simulated user. The dialogues are printed, to be read."""
    with serving("without-tools"):
        run(ROOT / "tests/model/user.eval.yaml", 3, "--verbose")


def tools() -> None:
    """With tools on. What pi prints is kept in streams/, to read beside the outcomes."""
    streams = Path("streams").resolve()
    streams.mkdir()
    recorder = Path("recording-pi").resolve()
    recorder.write_text(f'#!/bin/bash\nexec pi "$@" > >(exec tee "$(mktemp -p {shlex.quote(str(streams))})")\n')
    recorder.chmod(0o755)
    os.environ["PI_CLI_PATH"] = str(recorder)
    with serving("with-tools"):
        run(ROOT / "tests/model/tools.eval.yaml", 3, "--verbose")
    del os.environ["PI_CLI_PATH"]


def writer() -> None:
    """The model as the writer of a draft and of descriptions. Both are printed, to be read."""
    slowly = ["--timeout", "900"]
    with serving("without-tools"):
        skill = str(ROOT / "examples/tutorial/commit-message")
        caliper("init", skill, "--draft", "--model", f"{ENGINE}-long", *slowly)
        print(Path("commit-message.eval.yaml").read_text())
        engines = ["--model", ENGINE, "--rewriter-model", f"{ENGINE}-long", "--workers", "1"]
        caliper("tune", str(ROOT / "tests/model/tune.eval.yaml"), *engines, *slowly, "--verbose")


STAGES = {stage.__name__: stage for stage in [example, judge, user, tools, writer]}
if unknown := set(sys.argv[1:]) - STAGES.keys():
    sys.exit(f"unknown stage {', '.join(unknown)}; the stages are {', '.join(STAGES)}")
set_up_pi()
for name in sys.argv[1:]:
    STAGES[name]()
