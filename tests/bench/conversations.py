"""Many long conversations of `decay`, from an agent that answers at once."""

import json
from collections.abc import Iterator

from load import MIB, metered
from rig import Project, Row, scratch_project

TURNS, ANSWER_BYTES = 50, 10_000
ROUNDS = 3


def instant_talker(project: Project) -> None:
    """Stands in for Claude Code: one long answer to each line that it reads, and as a judge a pass."""

    def result(text: str) -> dict[str, object]:
        return {
            "type": "result",
            "result": text,
            "total_cost_usd": 0,
            "usage": {"input_tokens": 90, "output_tokens": 10},
        }

    answer = "A sentence of an answer, which goes on for some hundreds of words. " * (ANSWER_BYTES // 67 + 1)
    turn = [
        {"type": "system", "subtype": "init", "model": "instant", "skills": ["greeter"]},
        {"type": "assistant", "message": {"model": "instant", "content": [{"type": "text", "text": answer}]}},
        result(answer),
    ]
    (project.root / "bin/turn").write_text("".join(json.dumps(event) + "\n" for event in turn))
    (project.root / "bin/verdict").write_text(json.dumps(result('{"passed": true}')) + "\n")
    project.claude_is(
        'case " $* " in *" --version "*) exec echo 1.0;; *" --json-schema "*) exec cat "${0%/*}/verdict";; esac\n'
        'while read -r _; do cat "${0%/*}/turn"; done'
    )


def peak_memory(conversations: int) -> int:
    with scratch_project() as project:
        instant_talker(project)
        (project.folder / "plan.json").write_text(json.dumps({"rubric": ["Greets."], "follow_ups": ["Again."] * 3}))
        args = f"decay greeter -p Greet --invoke slash --plan plan.json --turns {TURNS} --k {conversations}"
        return max(metered(project, f"{args} --min-retention 1")[2] for _ in range(ROUNDS))


def long_conversations() -> Iterator[Row]:
    hundred, more = peak_memory(100), peak_memory(400)
    measure = f"100 conversations of {TURNS} turns: peak memory"
    yield Row(measure, f"{hundred / MIB:.0f} MiB", "", "under 100 MiB", hundred < 100 * MIB)
    yield Row(
        "400 of them: peak memory",
        f"{more / MIB:.0f} MiB, {more / hundred:.1f} times",
        "100 of them",
        "flat: at most 1.5 times",
        more <= 1.5 * hundred,
    )
