"""A stand-in for the Hugging Face Hub on loopback, with the routes that its client uses for datasets."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.loopback import LoopbackServer


class StandInHub(LoopbackServer):
    def __init__(self):
        self.commits = {}  # commit -> file name -> content
        self.head = None
        self.refusal = None  # an HTTP status and the Hub's error code
        self.paths = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.hub = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def push(self, files, commit=None):
        self.head = commit or hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[self.head] = {name: text.encode() for name, text in files.items()}
        return self.head

    def respond(self, path):
        self.paths.append(path)
        if self.refusal:
            return self.refusal[0], {"X-Error-Code": self.refusal[1]}, b"{}"
        info = re.fullmatch(r"/api/datasets/([^/]+/[^/]+)/revision/(.+)", path)
        file = re.fullmatch(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        revision = (info or file or [None] * 3)[2]
        commit = self.head if revision == "main" else revision
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b"{}"
        if info:
            siblings = [{"rfilename": name} for name in self.commits[commit]]
            return 200, {}, json.dumps({"id": info[1], "sha": commit, "siblings": siblings}).encode()
        content = self.commits[commit].get(file[3])
        if content is None:
            return 404, {"X-Error-Code": "EntryNotFound"}, b"{}"
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}, content


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, content = self.server.hub.respond(unquote(urlsplit(self.path).path))
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
