"""A model on loopback that takes its time and counts what it is sent. All the tools talk to this one."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeVar

EXPECTATION = "The greeting is nautical."

Block = dict[str, object]


class Model(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Reply)
        self.latency = latency
        self.request_sizes: list[int] = []

    def reply_to(self, request: bytes) -> Block:
        return {"type": "text", "text": answer(request)}


def answer(request: bytes) -> str:
    """A greeting for an agent, and a pass for a judge, in the form that it is asked for."""
    if EXPECTATION.encode() not in request:
        return "Ahoy Dana!"
    if b"PASS or FAIL" in request:
        return "PASS"
    return json.dumps({"passed": True, "reasoning": "It is."})


class Reply(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: Model

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        self.server.request_sizes.append(len(request))
        block = self.server.reply_to(request)
        time.sleep(self.server.latency)
        delta: Block
        if block["type"] == "text":
            empty, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        stop_reason = "end_turn" if block["type"] == "text" else "tool_use"
        usage = {"input_tokens": len(request) // 4, "output_tokens": 5}
        opening = {
            "id": f"msg_{time.monotonic_ns()}",
            "role": "assistant",
            "model": json.loads(request)["model"],
            "content": [],
            "usage": usage,
        }
        events: dict[str, dict[str, object]] = {
            "message_start": {"message": opening},
            "content_block_start": {"index": 0, "content_block": empty},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
            "message_stop": {},
        }
        frames = (f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n" for name, fields in events.items())
        # A CLI that is stopped leaves without its reply.
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(frames).encode())


AnyModel = TypeVar("AnyModel", bound=Model)


@contextmanager
def serving(model: AnyModel) -> Iterator[AnyModel]:
    with model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
