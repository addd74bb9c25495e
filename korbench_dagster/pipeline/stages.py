"""The table of stages, from which the plan, the assets and the sensors are all built."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.code_versions import sql_version
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Kind, kind_of
from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.pipeline import (
    aggregation,
    curation,
    drafting,
    judging,
    prediction,
    reviewing,
    scoring,
    sources,
)
from korbench_dagster.pipeline.conversation import build_prompts
from korbench_dagster.pipeline.inputs import Inputs, code_of, named, of_code, of_settings
from korbench_dagster.pipeline.work import Step, Work
from korbench_dagster.project import Cell, Project
from korbench_dagster.warehouse.store import Key, Result

ModelInputs = Callable[[str, Kind, str], Inputs]  # from a model's name, a kind of request and its role


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    description: str  # of the asset; {title} is the benchmark's
    parents: tuple[str, ...]
    as_input: str  # what its children call it
    compute: Callable[[Work, Step], Result[Any]]
    inputs: Callable[[Any], Inputs]  # from its benchmark or draft, the settings and code: its code version
    # What it takes from outside the store, which is looked at again each time.
    observed: Callable[[Project, Cell, ModelInputs], Inputs] = lambda project, cell, of_model: {}
    asks: Callable[[Project, Cell], tuple[str, ...]] = lambda project, cell: ()  # the models, and so its lane
    applies: Callable[[AnyBenchmark], bool] = lambda benchmark: True
    scope: Literal["draft", "benchmark", "cell"] = "cell"  # what it has one result for
    table: str | None = None

    @property
    def per_cell(self) -> bool:
        return self.scope == "cell"

    def key(self, cell: Cell) -> Key:
        return (self.name, cell.benchmark) if self.scope == "benchmark" else cell.key(self.name)

    def subject(self, project: Project, cell: Cell) -> AnyBenchmark | AnyDraft:
        return project.drafts[cell.benchmark] if self.scope == "draft" else project.benchmarks[cell.benchmark]


def _drafting(draft: AnyDraft) -> Inputs:
    code = of_code("the draft's code", code_of(draft, drafting.write_drafts))
    return named("the setting", asdict(draft.settings) | {"reviews": None}) | code


def _reviewing(draft: AnyDraft) -> Inputs:
    code = of_code("the checks' code", code_of(draft, reviewing.review))
    return named("the setting", asdict(draft.settings)) | code


def _drafter(project: Project, cell: Cell) -> tuple[str, ...]:
    model = project.drafts[cell.benchmark].settings.model
    return (model,) if model else ()


def _drafted_from(project: Project, cell: Cell, of_model: ModelInputs) -> Inputs:
    found = drafting.source_versions(project, project.drafts[cell.benchmark])
    for name in _drafter(project, cell):
        found |= of_model(name, "generate", "drafter")
    return found


def _reading(benchmark: AnyBenchmark) -> Inputs:
    code = code_of(benchmark, curation.read_items, curation.store_items, also=benchmark.reading_code)
    steps = {f"{name}.sql": sql_version(name) for name in benchmark.reading_sql}
    return of_settings(benchmark, "items", "selection") | of_code("the benchmark's code", code) | steps


def _prompting(benchmark: AnyBenchmark) -> Inputs:
    # A setting of the items could reach the prompts without changing any item, so those count too.
    code = code_of(
        benchmark, build_prompts, curation.load_items, prediction.predict, also=benchmark.prompt_code
    )
    return of_settings(benchmark, "items", "prompts") | of_code("the prompt code", code)


def _judging(benchmark: AnyBenchmark) -> Inputs:
    code = code_of(benchmark, judging.judge, also=benchmark.scoring_code)
    return of_settings(benchmark, "scores") | of_code("the judging code", code, *benchmark.scoring_libraries)


def _scoring(benchmark: AnyBenchmark) -> Inputs:
    code = code_of(benchmark, scoring.score, also=benchmark.scoring_code)
    steps = (
        {"the scoring SQL": sql_version(f"steps/{benchmark.scoring_sql}")} if benchmark.scoring_sql else {}
    )
    settings = of_settings(benchmark, "items", "prompts", "scores")
    return settings | of_code("the scoring code", code, *benchmark.scoring_libraries) | steps


def _aggregating(benchmark: AnyBenchmark) -> Inputs:
    # Its record shows the settings and the prompt's name.
    shown = fingerprint(of_settings(benchmark, "items", "prompts", "scores"))
    code = of_code("the metrics' code", code_of(benchmark, aggregation.aggregate))
    return {"the metrics' SQL": sql_version("metrics"), "the settings": shown} | code


def _candidate(project: Project, cell: Cell, of_model: ModelInputs) -> Inputs:
    protocol = project.protocol_of(cell)
    return {"the protocol": protocol, **of_model(cell.model, kind_of(protocol), "model")}


def _helpers(project: Project, cell: Cell) -> tuple[str, ...]:
    """The reference model comes first, as it is asked first."""
    scorer = project.benchmarks[cell.benchmark].judging
    if scorer is None or project.protocol_of(cell) != "generate":
        return ()
    return (scorer.reference, *scorer.judges) if scorer.reference else scorer.judges


def _judges(project: Project, cell: Cell, of_model: ModelInputs) -> Inputs:
    return {
        f"the model {name}": fingerprint(of_model(name, "generate", "judge"))
        for name in _helpers(project, cell)
    }


_TABLE = (
    Stage(
        name="drafts",
        description="Drafts ({title}): new items as they were written. Cached requests cost nothing.",
        parents=(),
        as_input="the drafts",
        compute=drafting.write_drafts,
        inputs=_drafting,
        observed=_drafted_from,
        asks=_drafter,
        scope="draft",
    ),
    Stage(
        name="reviews",
        description="Reviews ({title}): each item's status, after its checks and the filled sheets.",
        parents=("drafts",),
        as_input="the draft's items",
        compute=reviewing.review,
        inputs=_reviewing,
        observed=lambda project, cell, of_model: reviewing.review_versions(project, cell.benchmark),
        scope="draft",
        table="draft_items",
    ),
    Stage(
        name="raw",
        description="Raw: the source files of {title}, pinned and hashed.",
        parents=(),
        as_input="the source files",
        compute=sources.fetch,
        inputs=sources.download_settings,
        scope="benchmark",
    ),
    Stage(
        name="curated",
        description="Curated: the typed, checked items of {title}.",
        parents=("raw", "reviews"),
        as_input="the items",
        compute=curation.curate,
        inputs=_reading,
        scope="benchmark",
        table="items",
    ),
    Stage(
        name="predictions",
        description="Predictions: what each model returned for {title}, unjudged. "
        "Cached requests cost nothing.",
        parents=("curated",),
        as_input="the predictions",
        compute=prediction.predict,
        inputs=_prompting,
        observed=_candidate,
        asks=lambda project, cell: (cell.model,),
        table="predictions",
    ),
    Stage(
        name="judgements",
        description="Judgements: what a judge or an answer matcher says of each response to {title}.",
        parents=("curated", "predictions"),
        as_input="the judgements",
        compute=judging.judge,
        inputs=_judging,
        observed=_judges,
        asks=_helpers,
        applies=lambda benchmark: benchmark.judging is not None,
        table="judgements",
    ),
    Stage(
        name="scores",
        description="Scores: the answer and value of each prediction.",
        parents=("curated", "predictions", "judgements"),
        as_input="the scores",
        compute=scoring.score,
        inputs=_scoring,
        table="scores",
    ),
    Stage(
        name="metrics",
        description="Metrics: by subset, each with a 95% interval.",
        parents=("scores",),
        as_input="the metrics",
        compute=aggregation.aggregate,
        inputs=_aggregating,
        table="metrics",
    ),
)
STAGES = {stage.name: stage for stage in _TABLE}
DRAFT_STAGES = [stage for stage in _TABLE if stage.scope == "draft"]


def stages_of(benchmark: AnyBenchmark) -> list[Stage]:
    """Its own chain, in order. Its draft may serve others too."""
    return [stage for stage in _TABLE if stage.scope != "draft" and stage.applies(benchmark)]
