"""Runs the measures that are named, or all of them, and prints a Markdown table."""

import sys

import attempts
import collection
import commands
import conversations
import growth
import load
import logs
import page
import peer
import price
import sandbox
import workdirs

MEASURES = {
    "commands": commands.quick_commands,
    "attempts": attempts.judged_attempts,
    "peer": peer.both_arms,
    "price": price.first_run,
    "prefix": price.first_requests,
    "waiting": attempts.cpu_while_waiting,
    "sandbox": sandbox.added_time,
    "load": load.many_attempts,
    "collection": collection.whole_collection,
    "neighbours": growth.large_collection,
    "transcripts": growth.long_transcripts,
    "conversations": conversations.long_conversations,
    "page": page.large_page,
    "workdirs": workdirs.large_repository,
    "logs": logs.many_logs,
    "history": load.long_history,
}


def main() -> int:
    names = sys.argv[1:] or list(MEASURES)
    if unknown := set(names) - set(MEASURES):
        sys.exit(f"unknown measure {min(unknown)}; there are: {', '.join(MEASURES)}")
    print("| Measure | caliper | Set against | Target | Met |\n|---|--:|--:|---|---|")
    missed = False
    for name in names:
        for row in MEASURES[name]():
            met = ("yes" if row.met else "NO") if row.target else ""
            print(f"| {row.measure} | {row.ours} | {row.other} | {row.target} | {met} |", flush=True)
            missed |= not row.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
