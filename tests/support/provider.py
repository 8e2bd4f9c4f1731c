"""A provider's endpoint on loopback, whose replies a test scripts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Reply(NamedTuple):
    """`body` is JSON, or bytes as they are. With no `status` the connection is dropped."""

    status: int | None
    body: object = b""
    headers: dict = {}


class Seen(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def question(self):
        return (self.body.get("messages") or self.body["input"])[-1]["content"]


def completion(content, *, model="m", finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 7, "completion_tokens": 2}
    body = {"model": model, "choices": [choice | {"finish_reason": finish}], "usage": usage}
    return Reply(200, body)


def error(status, message="no", headers=None, **members):
    return Reply(status, {"error": {"message": message, **members}}, headers or {})


def response(*items, status="completed", **members):
    """A reply of the Responses API. An item may be just a text."""
    output = [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": item}]}
        if isinstance(item, str)
        else item
        for item in items
    ]
    usage = {"input_tokens": 7, "output_tokens": 2}
    body = {"model": "m", "status": status, "output": output, "error": None, "usage": usage}
    return Reply(200, body | members)


def message(*blocks, stop="end_turn"):
    """A reply of the Messages API. A block may be just a text."""
    content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 2}
    body = {"type": "message", "role": "assistant", "model": "m", "content": content}
    return Reply(200, body | {"stop_reason": stop, "usage": usage})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        seen = Seen(self.path, {name.lower(): v for name, v in self.headers.items()}, body)
        self.server.seen.append(seen)
        reply = self.server.answer(seen)
        status, body, headers = completion(reply) if isinstance(reply, str) else reply
        if status is None:
            self.close_connection = True
            return
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Provider(ThreadingHTTPServer):
    """`answer` takes a `Seen` and gives a `Reply` or a text. `released` is set when it stops."""

    request_queue_size = 128

    def __init__(self, answer=lambda seen: "yes"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.seen = []
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def questions(self):
        return [seen.question for seen in self.seen]

    def handle_error(self, request, address):
        """A client that gave up is part of many tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()
