"""The three promises, under seeded random edits. KORBENCH_TEST_SEEDS sets how many seeds are tried."""

import copy
import json
import os
import random
import shutil
import zlib

import pytest

from korbench_dagster.backends.transformers.backend import TransformersBackend
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Project
from tests.projects import ProjectFolder, api_model, as_csv, build, haerae_rows
from tests.scripted_server import chat
from tests.tiny_models import save_tiny_model

STEPS = 24
DATA = "data/HAERAE-Bench-v1-KGK.csv"
SETTINGS = {
    ("models", "api"): {
        "temperature": [0.0, 0.5],
        "max_tokens": [256, 9],
        "stop": [["번"], []],
        "timeout": [9],
    },
    ("models", "run"): {
        "temperature": [0.0, 0.9],
        "seed": [0, 1],
        "dtype": ["float32"],
        "max_tokens": [2, 3],
    },
    ("benchmarks", "gk"): {
        "limit": [2, 3],
        "protocol": ["generate"],
        "shots": [[0], [1]],
        "fewshot_seed": [7],
    },
}


class Lab:
    def __init__(self, root, server, seed):
        self.random, self.root, self.rows = random.Random(seed), root, haerae_rows(3)
        glob = {"backend": "transformers", "model": "ck/step-*", "max_tokens": 2}
        self.project = ProjectFolder(
            root / "lab",
            models={"api": api_model(server), "run": glob},
            benchmarks={"gk": {"type": "haerae", "path": "data"}},
        )
        self.weights = {}  # checkpoint -> the seed of its weights, kept after it is deleted
        self.paid = set()  # (who was asked, what)
        self.is_counting = True
        self.owed = []  # what deleted checkpoints once showed, with the state that it was made in
        self.from_nothing = {}
        self.add_checkpoint()
        self.add_checkpoint()

    def pay(self, who, what):
        if self.is_counting:
            assert (who, what) not in self.paid, "paid for twice"
            self.paid.add((who, what))

    def weights_folder(self, seed):
        folder = self.root / f"weights-{seed}"
        return folder if folder.exists() else save_tiny_model(folder, seed=seed)

    def living(self):
        return sorted(path.name for path in self.project.root.glob("ck/*"))

    def add_checkpoint(self, name=None):
        name = name or f"step-{len(self.weights)}"
        self.weights[name] = max(self.weights.values(), default=0) + 1
        shutil.copytree(
            self.weights_folder(self.weights[name]), self.project.root / "ck" / name, dirs_exist_ok=True
        )

    def overwrite_weights(self):
        self.add_checkpoint(self.random.choice(self.living()))

    def leave_a_note(self):
        self.project.write(f"ck/{self.random.choice(self.living())}/notes.txt", str(self.random.random()))

    def delete_checkpoint(self):
        self.run()
        name = self.living()[0]
        shown = {cell: numbers for cell, numbers in self.current().items() if cell.model == f"run@{name}"}
        self.owed.append((copy.deepcopy((self.project.config, self.rows)), shown))
        shutil.rmtree(self.project.root / "ck" / name)
        if not self.living():
            self.add_checkpoint()

    def edit_config(self):
        section, name = self.random.choice(list(SETTINGS))
        key, values = self.random.choice(list(SETTINGS[section, name].items()))
        entry, value = self.project.config[section][name], self.random.choice(values)
        if entry.get(key) == value and (name, key) != ("run", "max_tokens"):
            del entry[key]
        else:
            entry[key] = value

    def edit_data(self):
        row = self.random.choice(self.rows)
        row.update(
            self.random.choice([{"answer": self.random.choice("abcde")}, {"question": row["question"] + "?"}])
        )

    def gc(self):
        if self.random.random() < 0.5:
            self.project.korbench("gc", "--keep-responses")
            return
        self.project.korbench("gc")
        # It may drop the responses of settings and weights that the project no longer has.
        kept = {
            self.who(name, kind) for name in ("api", *self.weights) for kind in ("generate", "likelihood")
        }
        gone = {seed for name, seed in self.weights.items() if name not in self.living()}
        self.paid = {(who, what) for who, what in self.paid if who in kept or who[0] in gone}

    def who(self, name, kind):
        settings = self.project.config["models"]["api" if name == "api" else "run"]
        warmth = settings.get("temperature", 0) if kind == "generate" else 0
        return self.weights.get(name, name), kind, warmth, warmth and settings.get("seed", 0)

    def run(self):
        self.project.write(DATA, as_csv(self.rows))
        build(self.project)
        current = self.current()
        assert all(
            cell in current
            for cell in Project(self.project.root).cells()
            if cell.model[4:] in ("", *self.living())
        )

    def current(self, project=None):
        (project or self.project).write(DATA, as_csv(self.rows))
        (project or self.project).save()
        opened, found = Project((project or self.project).root, pin=False), {}
        for plan in (plan for plan in Planner(opened).cells() if plan.state == "fresh"):
            tables = {name: opened.store.get(file) for name, file in plan.result.files.items()}
            columns = {
                "predictions": ["item_id", "prompt", "response"],
                "scores": ["answer", "value"],
                "metrics": ["value", "n"],
            }
            found[plan.cell] = [tables[name].select(own).to_pylist() for name, own in columns.items()]
        return found

    def check_against_a_build_from_nothing(self):
        config, self.is_counting = self.project.config, False
        for cell, numbers in self.current().items():
            entry, _, checkpoint = cell.model.partition("@")
            state = json.dumps(
                [cell, config["models"][entry], config["benchmarks"], self.rows, self.weights.get(checkpoint)]
            )
            if state not in self.from_nothing:
                clean = ProjectFolder(self.root / f"clean-{len(self.from_nothing)}", **config)
                clean.write(DATA, as_csv(self.rows))
                if checkpoint:
                    shutil.copytree(
                        self.weights_folder(self.weights[checkpoint]), clean.root / "ck" / checkpoint
                    )
                self.from_nothing[state] = self.current(build(clean, [cell]))[cell]
            assert numbers == self.from_nothing[state], cell
        self.is_counting = True


@pytest.mark.parametrize("seed", range(int(os.environ.get("KORBENCH_TEST_SEEDS", 1))))
def test_what_is_current_is_true_and_nothing_is_paid_twice_or_lost(tmp_path, server, monkeypatch, seed):
    lab, answer = Lab(tmp_path, server, seed), TransformersBackend.answer

    def answer_on_account(backend, requests, job):
        for request in requests:
            cap = request.kind == "generate" and backend.settings.max_tokens
            lab.pay(lab.who(backend.name[4:], request.kind), (request.text, request.continuations, cap))
        return answer(backend, requests, job)

    def reply(call):
        sent = json.dumps(call.body)
        lab.pay(lab.who("api", "generate"), sent)
        return chat(f"{zlib.crc32(sent.encode()) % 5 + 1}번입니다.")

    monkeypatch.setattr(TransformersBackend, "answer", answer_on_account)
    server.steps = [reply]
    edits = [lab.edit_config] * 5 + [
        lab.edit_data,
        lab.overwrite_weights,
        lab.leave_a_note,
        lab.add_checkpoint,
    ]
    edits += [lab.delete_checkpoint, lab.gc, lab.gc]
    lab.run()
    for edit in lab.random.sample(edits * 2, STEPS):
        edit()
        lab.check_against_a_build_from_nothing()
        if lab.random.random() < 0.4:
            lab.run()
            lab.check_against_a_build_from_nothing()

    lab.project.korbench("gc")
    assert lab.owed
    for state, shown in lab.owed:
        lab.project.config, lab.rows = state
        lab.project.write(DATA, as_csv(lab.rows))
        build(lab.project, list(shown))
        assert shown and shown.items() <= lab.current().items()
