"""What a very large collection and very long transcripts take, in memory and on disk."""

from collections.abc import Iterator

from collection import FILE_BYTES, instant_agent, skill_names, write_collection
from load import MIB, metered
from rig import OURS, Project, Row, peak_size, scratch_project

SKILLS = 500
LONG_ATTEMPTS, LONG_CALLS, RESULT_BYTES = 2, 1_000, 50_000


def store_size(project: Project) -> int:
    return sum(path.stat().st_size for path in (project.folder / ".caliper").rglob("*") if path.is_file())


def html_report(project: Project, name: str) -> tuple[int, int]:
    """The size of the page, and the peak of caliper's memory as it makes that."""
    peaks: list[int] = []
    project.wall(OURS, f"report {name} --format html --output page.html", lambda tool: peaks.append(peak_size(tool)))
    return (project.folder / "page.html").stat().st_size, max(peaks)


def under(measure: str, size: int, limit: int) -> Row:
    return Row(measure, f"{size / MIB:.0f} MiB", "", f"under {limit} MiB", size < limit * MIB)


def large_collection() -> Iterator[Row]:
    with scratch_project() as project:
        names = skill_names(SKILLS)
        instant_agent(project, names)
        write_collection(project, names, FILE_BYTES, tasks=1)
        _, _, memory = metered(project, "run collection --neighbours all --k 1 --min-score 1")
        stored = store_size(project)
        [experiment] = project.folder.glob(".caliper/experiments/*.json")
        _, page_memory = html_report(project, str(experiment))
    yield under(f"{SKILLS} skills, each with all as neighbours: peak memory", memory, 150)
    yield under("the same: the store", stored, 30)
    yield under("the same: peak memory of the HTML report", page_memory, 150)


def long_transcripts() -> Iterator[Row]:
    events: list[object] = [{"type": "system", "subtype": "init", "model": "instant", "skills": ["greeter"]}]
    for number in range(LONG_CALLS):
        call = {"type": "tool_use", "id": str(number), "name": "Bash", "input": {"command": "cat log"}}
        result = {"type": "tool_result", "tool_use_id": str(number), "content": "x" * RESULT_BYTES}
        events.append({"type": "assistant", "message": {"model": "instant", "content": [call]}})
        events.append({"type": "user", "message": {"content": [result]}})
    events.append({"type": "result", "result": "Hello.", "usage": {"input_tokens": 90, "output_tokens": 10}})
    with scratch_project() as project:
        project.claude_prints(events)
        project.spec(LONG_ATTEMPTS, "checks: [output: Ahoy]")
        project.wall(OURS, "run bench.eval.yaml --k 1")
        stored, (page, _) = store_size(project), html_report(project, "bench")
    megabytes = LONG_CALLS * RESULT_BYTES / 1e6
    yield under(f"{LONG_ATTEMPTS} failed transcripts of {megabytes:.0f} MB: the store", stored, 10)
    yield under("the same: the page", page, 10)
