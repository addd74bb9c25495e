"""Takes vLLM's command line, and says in each reply what it was started with and what it was asked."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from tests.scripted_server import ScriptedServer, chat, completion, echo, error

arguments = sys.argv[1:]
script = json.loads(os.environ.get("STAND_IN", "{}"))
signal.signal(signal.SIGTERM, signal.SIG_IGN if script.get("is_stubborn") else signal.SIG_DFL)
worker = subprocess.Popen(["sleep", "600"])
start = {"arguments": arguments, "pids": [os.getpid(), worker.pid], "gpus": os.getenv("CUDA_VISIBLE_DEVICES")}
with Path("starts.jsonl").open("a", encoding="utf-8") as starts:
    starts.write(json.dumps(start) + "\n")
if "failure" in script:
    sys.exit(f"(Core pid=7) ValueError: {script['failure']}\n" + "".join(f"  frame {n}\n" for n in range(99)))
time.sleep(script.get("delay", 0))


def answer(call):
    if call.headers.get("authorization") != f"Bearer {os.environ['VLLM_API_KEY']}":
        return error(401, "Unauthorized")
    if call.prompt == script.get("fatal_prompt"):
        print("RuntimeError: CUDA out of memory", flush=True)
        os._exit(1)
    with Path("calls.jsonl").open("a", encoding="utf-8") as calls:
        calls.write(json.dumps(call.body) + "\n")
    if call.body.get("echo"):
        usual = -2.0 if call.body["model"] == "base" and not script.get("ignores_adapter") else -1.0
        return echo(call.prompt, list(call.prompt), [-0.5 if c == "B" else usual for c in call.prompt])
    text, ending = script.get("text", "(A)"), script.get("ending", "stop")
    if "messages" in call.body:
        return chat(text, ending, reasoning=script.get("reasoning"))
    return completion({"text": text, "finish_reason": ending})


with ScriptedServer(answer, port=int(arguments[arguments.index("--port") + 1])):
    threading.Event().wait()
