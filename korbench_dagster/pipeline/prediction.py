"""predictions/<benchmark>: what a model returns for a cell's requests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from korbench_dagster.core.code_versions import installed_version
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Request, Response, kind_of
from korbench_dagster.core.thinking import split_thinking
from korbench_dagster.pipeline.conversation import Prompts, converse, with_room_to_think
from korbench_dagster.pipeline.facts import PredictionFacts
from korbench_dagster.project import Cell
from korbench_dagster.scorers.base import Case
from korbench_dagster.warehouse.schema import as_stored, build_table
from korbench_dagster.warehouse.store import Result

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work

_LIBRARIES = {"transformers": ("torch", "transformers", "tokenizers"), "openai": ("openai",)}


def predict(work: "Work", step: "Step") -> Result[PredictionFacts]:
    project, cell, is_sample = work.project, step.cell, step.curated.facts["is_sample"]
    protocol, backend = project.protocol_of(cell), project.backends[cell.model]
    project.remember_checkpoint(cell.model)
    prompts = fitted(work, cell, work.materials.prompts(cell, step.curated, protocol))
    # Other items or settings may have given the same requests. A replay checks its rows against the items.
    asked = fingerprint(
        [prompts.digest, is_sample, {k: v for k, v in step.inputs.items() if not _is_in_prompts(k)}]
    )
    previous: Result[PredictionFacts] | None = step.previous
    if previous and previous.facts["asked"] == asked and backend.cached and not previous.facts["n_failed"]:
        return replace(previous, inputs=step.inputs)
    caveats: list[str] = []
    job = work.job(step, caveats)
    exchanges = converse(prompts, lambda requests: work.ask(cell.model, requests, cell, job))
    responses = [response for _, response in exchanges]
    for caveat in backend.caveats([request for request, _ in exchanges], responses):
        work.log(f"Warning: {cell}: {caveat}.")
        caveats.append(caveat)
    rows = (_row(*exchange) for exchange in exchanges)
    file = project.store.put(
        build_table("predictions", rows, **cell._asdict(), protocol=protocol, is_sample=is_sample)
    )
    failed = [response for response in responses if response.status == "failed"]
    libraries = ("korbench", *_LIBRARIES.get(backend.settings.backend, ()))
    facts = PredictionFacts(
        protocol=protocol,
        asked=asked,
        cache=project.cache_name(cell.model, kind_of(protocol)),
        n_requests=len(responses),
        n_failed=len(failed),
        failure=failed[0].detail if failed else None,
        n_shortened=sum(bool(r.shots_dropped) or r.status == "too_long" for r in responses),
        n_missing=sum(response.status == "missing" for response in responses),
        input_tokens=sum(response.input_tokens for response in responses),
        output_tokens=sum(response.output_tokens for response in responses),
        cost=sum(response.cost for response in responses),
        engine=", ".join(sorted({response.engine for response in responses if response.engine})) or None,
        caveats=list(dict.fromkeys(caveats)),
        imported=count_imported(responses),
        model_identity={"backend": backend.settings.backend, **backend.identity(kind_of(protocol))},
        versions={name: installed_version(name) for name in libraries},
    )
    version = fingerprint([file, prompts.digest, facts["model_identity"], facts["caveats"]])
    return Result(step.inputs, version, {"predictions": file}, facts)


def fitted(work: "Work", cell: Cell, prompts: Prompts) -> Prompts:
    """The prompts as this model is to get them."""
    backend, settings = work.project.backends[cell.model], work.project.benchmarks[cell.benchmark].settings
    if settings.n_repeats > 1 and not any(map(backend.samples, prompts.requests)):
        raise KorbenchError(
            f"{cell.benchmark} has `repeats: {settings.n_repeats}`, but {cell.model} decodes greedily, so "
            "every repeat would be the same reply. Give it a `temperature` above 0, or remove `repeats`."
        )
    if settings.max_tokens or not backend.thinks:
        return prompts
    roomy = with_room_to_think(backend, prompts.requests)
    # Format 1 left no room to think, and what it paid for is not asked again. Its replies have no raw text.
    cached = filter(None, work.asker.cached(cell.model, prompts.requests))
    former = [found for found in cached if found.raw is None and found.status in ("ok", "cut_off")]
    if backend.workspace.has_format_1_caches and any(not found.imported_from for found in former):
        return prompts
    if any(found.imported_from for found in former) and not any(work.asker.cached(cell.model, roomy)):
        return prompts
    return replace(prompts, requests=roomy, digest=f"{prompts.digest}+")


def count_imported(responses: Iterable[Response | None]) -> dict[str, int]:
    return dict(Counter(own.imported_from for own in responses if own and own.imported_from))


def load_cases(work: "Work", step: "Step") -> list[Case]:
    """Each stored response, as far as scoring needs it, with its item and its request."""
    protocol = step.predictions.facts["protocol"]
    columns = ["item_id", "variant", "status", "response", "reasoning", "choice_logprobs", "choice_labels"]
    table = work.project.store.get(step.predictions.files["predictions"], columns)
    # By position, since a plug-in may give two requests one variant.
    stored: dict[tuple[str, int], list[Response]] = {}
    for row in table.to_pylist():
        scores, labels = row["choice_logprobs"], row.get("choice_labels")  # Earlier files lack the labels.
        response = Response(
            status=row["status"],
            text=row["response"],
            reasoning=row["reasoning"],
            logprobs=scores and tuple(scores),
            choice_labels=labels and tuple(labels),
        )
        stored.setdefault((row["item_id"], row["variant"]), []).append(response)

    def recall(requests: Sequence[Request]) -> list[Response]:
        return [stored[as_stored(request.item_id), request.variant].pop(0) for request in requests]

    items = {item.item_id: item for item in work.materials.items(step.cell.benchmark, step.curated).scored}
    exchanges = converse(work.materials.prompts(step.cell, step.curated, protocol), recall)
    return [
        Case(items[asked.item_id], _as_labelled(asked, reply), reply, protocol) for asked, reply in exchanges
    ]


def _as_labelled(request: Request, response: Response) -> Request:
    """A replayed reply answers its own prompt, which may have called the options otherwise."""
    return replace(request, labels=response.choice_labels) if response.choice_labels else request


def address_of(request: Request) -> dict[str, Any]:
    """The columns that say which request a row is about."""
    return {
        name: getattr(request, name)
        for name in ("item_id", "variant", "wording", "rotation", "repeat", "turn")
    }


def response_columns(request: Request, response: Response) -> dict[str, Any]:
    return vars(response) | {
        "prompt": request.text if response.prompt is None else response.prompt,
        "response": response.text,
        "reasoning": response.reasoning or (response.text and split_thinking(response.text).thinking) or None,
    }


def _row(request: Request, response: Response) -> dict[str, Any]:
    return response_columns(request, response) | address_of(request) | {"choice_logprobs": response.logprobs}


def _is_in_prompts(input_name: str) -> bool:
    return input_name.startswith(("the items", "the setting", "the file", "the declared"))
