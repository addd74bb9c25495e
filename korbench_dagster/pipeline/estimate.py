"""What a run would ask of the models. It rehearses the run, with stand-ins for new replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from korbench_dagster.backends.base import GeneratingSettings
from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.errors import KorbenchError, WaitingError
from korbench_dagster.core.records import Request, Response
from korbench_dagster.drafts.base import AnyDraft
from korbench_dagster.pipeline import curation, judging, reviewing, sources
from korbench_dagster.pipeline.conversation import converse
from korbench_dagster.pipeline.downloads import download_of
from korbench_dagster.pipeline.drafting import orders_of
from korbench_dagster.pipeline.facts import ItemFacts
from korbench_dagster.pipeline.plan import CellPlan, Planner
from korbench_dagster.pipeline.prediction import fitted
from korbench_dagster.pipeline.work import Step, Work
from korbench_dagster.project import DraftCell
from korbench_dagster.scorers.base import Case, JudgingScorer
from korbench_dagster.warehouse.store import Result

_BYTES_PER_TOKEN = 2
_STAND_IN = "stand-in"


@dataclass
class Estimate:
    model_calls: int | None = None  # None before the source has been downloaded or drafted
    cost: float | None = None  # None without prices
    problem: str | None = None  # why the run would fail


class Estimator:
    """Of two cells that ask the same, only the first is counted."""

    def __init__(self, planner: Planner, work: Work | None = None) -> None:
        self._planner = planner
        self._project = planner.project
        self._work = work or Work(planner.project)
        self._curated: dict[str, Result[ItemFacts] | None] = {}

    def of(self, plan: CellPlan) -> Estimate:
        if not {"drafts", "predictions", "judgements"} & set(plan.stages):
            return Estimate(0)
        if plan.outdated and plan.outdated.is_error:
            return Estimate()
        try:
            if "drafts" in plan.stages:
                return self._rehearse_drafting(self._project.drafts[plan.cell.benchmark])
            curated = self._items_of(plan.cell.benchmark)
            if curated is None:
                return Estimate()
            return self._rehearse(
                Step(plan.cell, self._project.benchmarks[plan.cell.benchmark], {"curated": curated})
            )
        except WaitingError:
            return Estimate(0)
        except KorbenchError as error:
            return Estimate(problem=str(error))

    def _rehearse_drafting(self, draft: AnyDraft) -> Estimate:
        requests = [request for order in orders_of(self._project, draft) for request in order.requests]
        if not requests:
            return Estimate(0)
        calls, cost, _ = self._work.asker.estimate(draft.settings.model, requests)
        return Estimate(calls, cost)

    def _rehearse(self, step: Step) -> Estimate:
        work, cell, scorer, total = self._work, step.cell, step.benchmark.judging, Estimate(0)
        protocol = self._project.protocol_of(cell)
        prompts = fitted(work, cell, work.materials.prompts(cell, step.curated, protocol))
        is_read = bool(prompts.follow_ups or scorer)  # Its replies go into further prompts.
        exchanges = converse(prompts, lambda requests: self._ask(step, cell.model, requests, total, is_read))
        if scorer is not None:
            items = {item.item_id: item for item in work.materials.items(cell.benchmark, step.curated).scored}
            cases = [
                Case(items[request.item_id], request, response, protocol) for request, response in exchanges
            ]
            self._rehearse_judging(step, scorer, cases, total)
        return total

    def _rehearse_judging(
        self, step: Step, scorer: JudgingScorer, cases: list[Case], total: Estimate
    ) -> None:
        if reference := scorer.reference:
            cases = judging.with_rivals(
                self._work, step, cases, lambda requests: self._ask(step, reference, requests, total, True)
            )
        if not scorer.is_judge:  # Which new replies will need it cannot be known.
            cases = [case for case in cases if case.response.engine != _STAND_IN]
        for name in scorer.judges:
            backend = self._project.backends[name]
            if backend.cached:
                questions = judging.questions_for(self._work, step, name, cases)
                still_open = judging.recall_verdicts(self._work, scorer, name, questions)
                self._ask(
                    step, name, [question.next_request(backend) for question in still_open], total, False
                )

    def _ask(
        self, step: Step, model: str, requests: Sequence[Request], total: Estimate, is_read: bool
    ) -> list[Response]:
        backend = self._project.backends[model]
        if is_read and not backend.cached:  # It costs nothing.
            return self._work.asker.ask(model, requests, self._work.job(step, []))
        calls, cost, cached = self._work.asker.estimate(model, requests)
        total.model_calls = (total.model_calls or 0) + calls
        total.cost = total.cost if cost is None else (total.cost or 0) + cost

        def stand_in(request: Request) -> Response:
            """Unlike any other reply, and as long as one can be."""
            settings = backend.settings
            cap = (
                settings.token_cap(request)
                if isinstance(settings, GeneratingSettings)
                else request.max_tokens
            )
            name = self._project.cache_name(model, "generate")[:8] + backend.request_key(request)
            return Response(text=name.ljust(cap * _BYTES_PER_TOKEN, "x"), engine=_STAND_IN)

        unread = Response(engine=_STAND_IN)
        return [
            found or (stand_in(r) if is_read else unread) for r, found in zip(requests, cached, strict=True)
        ]

    def _items_of(self, name: str) -> Result[ItemFacts] | None:
        if name not in self._curated:
            project, curated = self._project, self._planner.benchmark(name)
            if isinstance(curated, Result):
                self._curated[name] = curated
            elif download_of(project, name) or curated.stage == "drafts":
                self._curated[name] = None
            else:
                self._work.materials.assume(name, "unstored", self._read_unstored(project.benchmarks[name]))
                self._curated[name] = Result[Any]({}, "unstored", {}, {})
        return self._curated[name]

    def _read_unstored(self, benchmark: AnyBenchmark) -> curation.Items:
        import pyarrow.parquet as pq

        project, files = self._project, sources.files_of(self._project, benchmark.name)
        if not benchmark.draft:
            return curation.read_items(benchmark, files)
        draft = project.drafts[benchmark.draft]
        drafts = project.store.load(DraftCell.named(draft.name).key("drafts"))
        items = reviewing.finished_items(
            draft, reviewing.standings_now(project, draft, drafts) if drafts else ()
        )
        if not items:
            raise WaitingError
        with TemporaryDirectory() as folder:
            pq.write_table(
                reviewing.rows_table(draft.rows(items)), path := Path(folder, benchmark.draft_file)
            )
            return curation.read_items(benchmark, files | {benchmark.draft_file: path})
