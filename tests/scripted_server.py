"""An OpenAI-compatible server on loopback that answers as a test tells it to, and records every call.

    with ScriptedServer(error(429, "slow down"), chat("B")) as server:
        ...  # use server.url as base_url
        assert len(server.calls) == 2

Each step answers one completion call, and the last step answers all the rest. A step is a Reply, or a
function from the Call to one. The Batch API's routes are served too, with lines answered by the same steps.
"""

import email
import itertools
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from tests.loopback import LoopbackServer


@dataclass
class Call:
    method: str
    path: str
    headers: dict  # by lower-case name
    body: Any
    at: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"]


@dataclass
class Reply:
    body: Any  # JSON, or bytes to send as they are
    status: int = 200
    headers: dict = field(default_factory=dict)
    trickle: float = 0  # seconds of spaces before the body


HANG_UP = Reply(None, status=0)


def completion(choice, usage=(10, 2), model="served-model"):
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Reply({"id": "reply", "model": model, "choices": [{"index": 0, **choice}], "usage": counts})


def chat(content, finish_reason="stop", usage=(10, 2), model="served-model", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return completion({"message": message, "finish_reason": finish_reason}, usage, model)


def error(status, message, code=None, headers=None):
    return Reply({"error": {"message": message, "code": code}}, status, headers or {})


def echo(prompt, tokens, logprobs):
    """What vLLM returns for `echo`: no value for the first token, and one generated token at the end."""
    table = {"tokens": [*tokens, "!"], "token_logprobs": [None, *logprobs[1:], -50.0]}
    return completion({"text": f"{prompt}!", "logprobs": table, "finish_reason": "length"}, (len(tokens), 1))


class ScriptedServer(LoopbackServer):
    def __init__(self, *steps, port=0):
        self.steps = list(steps) or [chat("A")]
        self.calls = []  # the completion calls made directly
        self.batched_calls = []  # those made as lines of a batch
        self.all_calls = []  # every HTTP request
        self.most_at_once = 0
        self.files = {}
        self.batches = {}
        self.batch_state = {"status": "completed"}  # laid over every batch that is looked up
        self.intercept = lambda call, serve: serve()  # wraps every route, to break or watch it
        self._at_once = 0
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._http = _Http(("127.0.0.1", port), _Handler)
        self._http.script = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def serve(self, call):
        self.all_calls.append(call)
        return self.intercept(call, lambda: self._route(call))

    def _route(self, call):
        match call.method, call.path.split("/")[1:]:
            case "POST", ["v1", "chat", "completions"] | ["v1", "completions"]:
                return self._complete(call, self.calls)
            case "POST", ["v1", "files"]:
                form = email.message_from_bytes(
                    f"Content-Type: {call.headers['content-type']}\r\n\r\n".encode() + call.body
                )
                upload = next(part for part in form.walk() if part.get_filename())
                return Reply({"id": self._store(upload.get_payload(decode=True))})
            case "GET", ["v1", "files", file_id, "content"] if file_id in self.files:
                return Reply(self.files[file_id])
            case "POST", ["v1", "batches"]:
                return Reply(self._run_batch(call.body))
            case "GET", ["v1", "batches"]:
                return Reply({"object": "list", "data": list(self.batches.values()), "has_more": False})
            case "GET", ["v1", "batches", batch_id] if batch_id in self.batches:
                return Reply(self.batches[batch_id] | self.batch_state)
        return error(404, f"Nothing is at {call.path}")

    def _complete(self, call, record):
        with self._lock:
            record.append(call)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return step(call) if callable(step) else step
        finally:
            with self._lock:
                self._at_once -= 1

    def _store(self, content):
        file_id = f"file-{next(self._ids)}"
        self.files[file_id] = content
        return file_id

    def _run_batch(self, order):
        lines = {"output_file_id": [], "error_file_id": []}
        for entry in map(json.loads, self.files[order["input_file_id"]].splitlines()):
            reply = self._complete(Call(entry["method"], entry["url"], {}, entry["body"]), self.batched_calls)
            if reply is not HANG_UP:
                response = {"status_code": reply.status, "body": reply.body}
                line = json.dumps({"custom_id": entry["custom_id"], "response": response, "error": None})
                # Backwards, since the order of results is not promised.
                lines["output_file_id" if reply.status == 200 else "error_file_id"].insert(0, line)
        files = {name: self._store("\n".join(part).encode()) for name, part in lines.items() if part}
        batch = {"id": f"batch-{next(self._ids)}", "status": "validating", **order, **files}
        self.batches[batch["id"]] = batch
        return batch


class _Http(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client gave up, or was killed
            super().handle()

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        content = self.rfile.read(int(headers.get("content-length", 0)))
        body = json.loads(content) if content and "json" in headers.get("content-type", "") else content
        reply = self.server.script.serve(Call(self.command, urlsplit(self.path).path, headers, body))
        if reply is HANG_UP:
            self.close_connection = True
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        spaces = round(reply.trickle / 0.02)
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": spaces + len(content),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(spaces):
            self.wfile.write(b" ")
            time.sleep(0.02)
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass
