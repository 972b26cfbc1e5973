"""Prices the input of requests as a provider's prefix cache would, in tokens at the price of uncached input."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

READ, WRITE = 0.1, 1.25
BYTES_PER_TOKEN = 4


def blocks(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The prompt in the order in which a provider reads it: the tools, the system prompt, and then the messages."""
    yield from request.get("tools", [])
    for message in [{"role": "system", "content": request.get("system", [])}, *request["messages"]]:
        content = message["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            # This line is for the provider's accounts, and the model never reads it.
            if not block.get("text", "").startswith("x-anthropic-billing-header"):
                yield block | {"role": message["role"]}


class Cache:
    """A request writes the prefixes that end at its `cache_control` marks, and reads the longest that was written."""

    def __init__(self) -> None:
        self.written: set[bytes] = set()
        self.priced = 0.0

    def charge(self, request: dict[str, Any]) -> None:
        prefix, marks = hashlib.sha256(request["model"].encode()), []
        size = known = read = marked = 0
        for block in blocks(request):
            text = json.dumps({key: block[key] for key in sorted(block) if key != "cache_control"}).encode()
            prefix.update(text)
            size += len(text)
            if prefix.digest() in self.written:
                known = size
            if "cache_control" in block:
                marks.append(prefix.digest())
                read, marked = known, size
        self.written.update(marks)
        self.priced += (READ * read + WRITE * (marked - read) + size - marked) / BYTES_PER_TOKEN
