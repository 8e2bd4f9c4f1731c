"""A provider's endpoint on loopback, whose replies a test scripts."""

import json
import threading
from typing import NamedTuple

from support.loopback import Loopback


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


class Provider(Loopback):
    """`answer` takes a `Seen` and gives a `Reply` or a text. `released` is set when it stops."""

    def __init__(self, answer=lambda seen: "yes"):
        super().__init__()
        self.answer = answer
        self.seen = []
        self.released = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def questions(self):
        return [seen.question for seen in self.seen]

    def reply_to(self, path, headers, body):
        self.seen.append(seen := Seen(path, headers, json.loads(body)))
        reply = self.answer(seen)
        status, body, headers = completion(reply) if isinstance(reply, str) else reply
        return status, body if isinstance(body, bytes) else json.dumps(body).encode(), headers

    def __exit__(self, *exception):
        self.released.set()
        super().__exit__()
