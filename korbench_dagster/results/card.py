"""A suite's model-card table: benchmarks down, models across."""

from dataclasses import dataclass

from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.results.selection import Row, Selection


@dataclass(frozen=True)
class CardLine:
    benchmark: str
    shots: int
    results: list[Row | None]  # each model's row of the leaderboard, current or not

    def settings(self) -> dict[str, list[str]]:
        """How its scores were made. An aspect has several values where the models differ in it."""
        rows = [row for row in self.results if row]
        aspects = {
            "metric": [row["metric"] for row in rows],
            "protocol": [row["protocol"] for row in rows],
            "prompt": [row["prompt_name"] for row in rows if row["prompt_name"]],
            "repeats": [str(row["repeats"]) for row in rows if row["repeats"] > 1],
            "judge": [" and ".join(row["judged_by"]) for row in rows if row["judged_by"]],
        }
        return {name: list(dict.fromkeys(values)) for name, values in aspects.items() if values}

    def described(self) -> list[str]:
        """Its shots and settings in words, without the metric."""
        words = {"protocol": "{}", "prompt": "prompt {}", "repeats": "{} repeats", "judge": "judged by {}"}
        own = [words[name].format(" or ".join(of)) for name, of in self.settings().items() if name in words]
        return [f"{self.shots}-shot", *own]


@dataclass(frozen=True)
class Card:
    suite: str
    models: list[str]
    lines: list[CardLine]
    means: list[Row]  # each model's row of suite_scores


def suites_in(selection: Selection) -> list[str]:
    return [
        row["suite"] for row in selection.rows("SELECT DISTINCT suite FROM main.suite_members ORDER BY 1")
    ]


def card_of(selection: Selection, suite: str) -> Card:
    """Models are in the order of korbench.yaml. One with no result on any member is left out."""
    members = selection.rows("FROM main.suite_members WHERE suite = ? ORDER BY place", [suite])
    if not members:
        raise KorbenchError(f"korbench.yaml has no suite '{suite}'. {suggest(suite, suites_in(selection))}")
    results = {
        (row["model"], row["benchmark"], row["shots"]): row for row in selection.rows("FROM leaderboard")
    }
    means = {row["model"]: row for row in selection.rows("FROM suite_scores WHERE suite = ?", [suite])}
    keys = [(member["benchmark"], member["shots"]) for member in members]
    models = [
        row["model"]
        for row in selection.rows("FROM main.models")
        if row["model"] in means and any((row["model"], *key) in results for key in keys)
    ]
    lines = [CardLine(*key, [results.get((model, *key)) for model in models]) for key in keys]
    return Card(suite, models, lines, [means[model] for model in models])
