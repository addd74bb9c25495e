"""Hub models through the real client, against a stand-in Hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.backends.transformers.support import direct_logprobs, scoring
from tests.tiny_models import save_tiny_model, tiny_model, tiny_tokenizer

OLD, NEW = "a" * 40, "b" * 40
# The Hub's client reads its address when it is imported, so it runs in a process of its own.
CLIENT = """
import json, sys
from pathlib import Path
from korbench_dagster.core.errors import KorbenchError
from tests.backends.transformers.support import ask, make_backend, scoring
for line in sys.stdin:
    root, settings = json.loads(line)
    try:
        backend = make_backend(Path(root), **settings)
        answer = [backend.identity("likelihood")["weights"], ask(backend, scoring())[0].logprobs]
    except KorbenchError as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.server.is_up:
            return None
        repo, _, rest = self.path.strip("/").partition("/resolve/")
        revision, _, name = rest.partition("/")
        commit = self.server.branches.get(revision, revision)
        if repo == "lab/gated":
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if not repo.startswith("lab/tiny"):
            return self.reply(404, {"X-Error-Code": "RepoNotFound" if rest else "EntryNotFound"})
        if commit not in (OLD, NEW):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        file = self.server.folder / commit / name
        if not file.is_file():
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        body = file.read_bytes()
        return self.reply(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(body).hexdigest()}, body)

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def running_hub(tmp_path_factory):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.folder = tmp_path_factory.mktemp("hub")
    for seed, commit in enumerate((OLD, NEW)):
        save_tiny_model(server.folder / commit, seed=seed)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "TRANSFORMERS_", "HUGGING"))} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HOME": str(server.folder / "home"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "127.0.0.1",
    }
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "encoding": "utf-8"}
    with subprocess.Popen(
        [sys.executable, "-c", CLIENT], env=env, cwd=Path(__file__).parents[3], **options
    ) as client:

        def evaluate(root, **settings):
            print(json.dumps([str(root), settings]), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        server.evaluate = evaluate
        yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def hub(running_hub):
    running_hub.is_up, running_hub.branches = True, {"main": OLD, "v2": NEW}
    return running_hub


def answer_at(commit, repo="lab/tiny"):
    logprobs = direct_logprobs(tiny_model(seed=int(commit == NEW)), tiny_tokenizer(), scoring())
    return [f"{repo}@{commit}", pytest.approx(logprobs, abs=1e-3)]


def test_a_branch_is_pinned_until_the_lock_file_lets_it_move(hub, tmp_path):
    assert hub.evaluate(tmp_path, model="lab/tiny") == answer_at(OLD)
    assert hub.evaluate(tmp_path, model="lab/tiny", revision="v2") == answer_at(NEW)
    hub.branches["main"] = NEW
    assert hub.evaluate(tmp_path, model="lab/tiny") == answer_at(OLD)
    (tmp_path / "korbench.lock").unlink()
    assert hub.evaluate(tmp_path, model="lab/tiny") == answer_at(NEW)


def test_a_downloaded_model_runs_while_the_hub_is_down(hub, tmp_path):
    assert hub.evaluate(tmp_path / "first", model="lab/tiny-2") == answer_at(OLD, "lab/tiny-2")
    hub.is_up = False
    assert hub.evaluate(tmp_path / "second", model="lab/tiny-2") == answer_at(OLD, "lab/tiny-2")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "lab/gated"}, "it is gated"),
        ({"model": "lab/misspelt"}, "it was not found"),
        ({"model": "lab/tiny", "revision": "v9"}, "no revision 'v9'"),
    ],
)
def test_a_refusal_says_what_to_do(hub, tmp_path, settings, message):
    assert message in hub.evaluate(tmp_path, **settings)


def test_a_commit_pinned_on_another_machine_may_be_gated_on_this_one(hub, tmp_path):
    pins = {"format": 1, "models": {"lab/gated@main": OLD}}
    (tmp_path / "korbench.lock").write_text(json.dumps(pins), encoding="utf-8")
    assert "it is gated" in hub.evaluate(tmp_path, model="lab/gated")
