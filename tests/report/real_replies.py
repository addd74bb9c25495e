"""A project that replays five real models' replies to HAE-RAE, which are matched to the items by position."""

import csv
import shutil
from collections import Counter

from tests.projects import ProjectFolder, as_csv, haerae_rows
from tests.reference import reference
from tests.replays import write_lines

CODES = {
    "general_knowledge": "KGK",
    "history": "HI",
    "loan_words": "LW",
    "rare_words": "RW",
    "reading_comprehension": "RC",
    "standard_nomenclature": "SN",
}


def _rows(path):
    seen = Counter()
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            subset = row["category"].lower().replace(" ", "_")
            yield row | {"subset": subset, "item_id": f"{subset}/{seen[subset]}"}
            seen[subset] += 1


def real_project(root):
    """Two tasks have their real items. The other four have stand-ins with the real answer key."""
    replies = {
        path.stem: list(_rows(path)) for path in sorted(reference("data/haerae_replies").glob("*.csv"))
    }
    project = ProjectFolder(
        root,
        shots=[0],
        models={name: {"backend": "replay", "path": f"{name}.jsonl"} for name in replies},
        benchmarks={"haerae": {"path": "data"}},
    )
    for subset, code in CODES.items():
        keys = [row["answer"].lower() for row in next(iter(replies.values())) if row["subset"] == subset]
        rows = [row | {"answer": key} for row, key in zip(haerae_rows(len(keys), code), keys, strict=True)]
        project.write(f"data/HAERAE-Bench-v1-{code}.csv", as_csv(rows))
    for path in reference("data/haerae").glob("*.csv"):
        shutil.copyfile(path, project.root / "data" / path.name)
    for name, rows in replies.items():
        lines = [{"benchmark": "haerae", "item_id": r["item_id"], "response": r["response"]} for r in rows]
        write_lines(project.root / f"{name}.jsonl", lines)
    return project
