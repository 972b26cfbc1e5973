"""A model on loopback that takes its time and counts what it is sent. All the tools talk to this one."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EXPECTATION = "The greeting is nautical."


class Model(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), Reply)
        self.latency = latency
        self.request_sizes: list[int] = []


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
        time.sleep(self.server.latency)
        text = answer(request)
        usage = {"input_tokens": len(request) // 4, "output_tokens": 5}
        opening = {
            "id": "msg",
            "role": "assistant",
            "model": json.loads(request)["model"],
            "content": [],
            "usage": usage,
        }
        events: dict[str, dict[str, object]] = {
            "message_start": {"message": opening},
            "content_block_start": {"index": 0, "content_block": {"type": "text", "text": ""}},
            "content_block_delta": {"index": 0, "delta": {"type": "text_delta", "text": text}},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        frames = (f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n" for name, fields in events.items())
        self.wfile.write("".join(frames).encode())


@contextmanager
def serving(latency: float) -> Iterator[Model]:
    with Model(latency) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
