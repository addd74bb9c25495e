"""Made-up results, taken through the real SQL assets."""

from collections import defaultdict
from pathlib import Path

from korbench_dagster.warehouse import database
from korbench_dagster.warehouse.schema import BASE_TABLES, build_table
from korbench_dagster.warehouse.sql_assets import built_in, sql_assets, sql_checks

ASSETS = sql_assets(Path(__file__).parent)
CELL_FLAGS = {"is_complete": True} | dict.fromkeys(
    ("is_stale", "is_sample", "is_limited", "is_partial", "is_unreviewed"), False
)


def item(number, subset="s", gold=0, options=4, **more):
    row = {"item_id": f"{subset}/{number}", "subset": subset, "question": f"문제 {number}", "gold": gold}
    return row | {"choices": [f"보기 {k}" for k in range(options)], "groups": []} | more


def score(of, value, metric="accuracy", **more):
    row = {"item_id": of["item_id"], "subset": of["subset"], "metric": metric, "value": float(value)}
    return row | {"weight": 1, "outcome": "answered", "variant": 0, "wording": 0, "rotation": 0} | more


def pick(of, answer, rotation=0, **more):
    """The score of picking an option, or None for no answer."""
    place = {"rotation": rotation, "variant": rotation}
    if answer is None:
        return score(of, 0, outcome="invalid", **place) | more
    position = (int(answer) - rotation) % len(of["choices"])
    return score(of, answer == of["gold"], answer=int(answer), position=position, **place) | more


def instruction_rows(items, verdicts, types=("a:x", "a:y", "b:z")):
    """Scores and checks, from each prompt's list of verdicts."""
    scores, checks = [], []
    for of, passed in zip(items, verdicts, strict=True):
        scores.append(score(of, sum(passed) / len(passed), "instruction_strict", weight=len(passed)))
        scores.append(score(of, all(passed), "prompt_strict"))
        checks += [
            {"item_id": of["item_id"], "position": k, "instruction_id": types[k % len(types)], "groups": []}
            | dict.fromkeys(("strict", "loose", "corrected"), bool(verdict))
            for k, verdict in enumerate(passed)
        ]
    return scores, checks


def metrics_of(items, scores, checks=(), macro_f1=False):
    given = {"items": items, "scores": scores, "instruction_checks": checks}
    tables = {name: build_table(name, rows) for name, rows in given.items()}
    return database.run_step(built_in("metrics").text, tables, {"reports_macro_f1": macro_f1}).to_pylist()


class Results:
    def __init__(self):
        self.rows = defaultdict(list)
        self.items = {}
        self.models = {}

    def benchmark(self, items, name="b", dataset=None, **cell):
        self.items[name] = items, {"dataset": dataset or name, "benchmark_type": "multiple_choice"} | cell
        self.rows["items"] += [row | {"benchmark": name, "dataset": dataset or name} for row in items]
        return items

    def cell(
        self, model, scores, checks=(), *, benchmark="b", shots=0, protocol="label", metrics=True, **flags
    ):
        items, shared = self.items[benchmark]
        key = {
            "model": model,
            "benchmark": benchmark,
            "shots": shots,
            "protocol": protocol,
            "is_sample": False,
        }
        self.models.setdefault(model, {"backend": "replay"})
        self.rows["scores"] += [row | key for row in scores]
        self.rows["instruction_checks"] += [row | key for row in checks]
        self.rows["metrics"] += [row | key for row in metrics_of(items, scores, checks)] if metrics else []
        facts = {
            "headline_metric": scores[0]["metric"],
            "n_requests": len({(s["item_id"], s["variant"]) for s in scores}),
        }
        self.rows["cells"].append(CELL_FLAGS | shared | facts | key | flags)

    def build(self, *wanted):
        """A database with the wanted tables and what they read; by default with all."""
        self.rows["models"] = [facts | {"model": model} for model, facts in self.models.items()]
        connection = database.builder()
        for name in BASE_TABLES:
            connection.register(name, build_table(name, self.rows[name]))
        needed = set(wanted or ASSETS)
        for name in reversed(ASSETS):
            needed |= set(ASSETS[name].reads) if name in needed else set()
        for name, asset in ASSETS.items():
            if name in needed:
                connection.execute(f"CREATE TABLE {name} AS {asset.text}")
                if needs := asset.directives.get("needs"):  # Or the warehouse would leave rows out.
                    assert not rows_of(connection, f"FROM {name} ANTI JOIN ({needs}) USING (benchmark)"), name
        return connection

    def table(self, name, where="true"):
        return rows_of(self.build(name), f"FROM {name} WHERE {where}")

    def warnings(self, name):
        (check,) = (check for check in sql_checks() if check.name == name)
        return rows_of(self.build(check.annotations["asset"]), check.text)


def rows_of(connection, query):
    return connection.sql(query).to_arrow_table().to_pylist()
