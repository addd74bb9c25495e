"""predictions/<benchmark>: what a model returns for a cell's requests."""

from dataclasses import replace
from typing import Any

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Protocol, Request, Response
from korbench_dagster.core.thinking import split_thinking
from korbench_dagster.pipeline import answering, curation, inputs
from korbench_dagster.pipeline.session import Session
from korbench_dagster.project import Cell, Project, kind_of
from korbench_dagster.project.pruned import remember_checkpoint
from korbench_dagster.warehouse.schema import build_table
from korbench_dagster.warehouse.store import Result

_LIBRARIES = {"transformers": ("torch", "transformers", "tokenizers"), "openai": ("openai",)}


def prediction_inputs(
    project: Project, cell: Cell, protocol: Protocol, curated: Result, model: inputs.Inputs
) -> inputs.Inputs:
    own = inputs.of_prompting(project.benchmarks[cell.benchmark])
    return {"the items": curated.version, "the protocol": protocol, **own, **model}


def predict(session: Session, cell: Cell, *, may_call: bool = True) -> tuple[Result, Result, dict[str, Any]]:
    """The current items and predictions, and what it took to get them."""
    project, key = session.project, cell.key("predictions")
    protocol, backend = project.protocol_of(cell), project.backends[cell.model]
    curated = curation.curate(project, cell.benchmark)
    curation.refuse_failed_checks(curated)
    with session.locked(key, cell):
        now = prediction_inputs(project, cell, protocol, curated, inputs.of_model(backend))
        stored = project.store.load(key)
        if stored and stored.facts["n_failed"] and may_call:
            stored = None
        if stored and stored.inputs == now:
            return curated, stored, idle_activity(stored)
        if "@" in cell.model:
            remember_checkpoint(project.store, backend, project.config.models[cell.model.partition("@")[0]])
        prompts = session.prompts(cell, curated, protocol)
        cache = answering.cache_name(backend, kind_of(protocol))
        asked = fingerprint([prompts.digest, cache, protocol, curated.facts["is_sample"]])
        # A replay model checks its rows against the items, and costs nothing to ask again.
        if stored and stored.facts["asked"] == asked and backend.cached:
            return curated, project.store.save(key, replace(stored, inputs=now)), idle_activity(stored)
        answers = answering.answer(session, cell, curated, protocol, prompts.requests, may_call=may_call)
        responses = answers.responses
        rows = map(_row, prompts.requests, responses)
        table = build_table(
            "predictions", rows, **cell._asdict(), protocol=protocol, is_sample=curated.facts["is_sample"]
        )
        failed = [response for response in responses if response.status == "failed"]
        libraries = ("korbench", *_LIBRARIES.get(backend.settings.backend, ()))
        facts = {
            "protocol": protocol,
            "asked": asked,
            "cache": cache,
            "n_requests": len(responses),
            "n_failed": len(failed),
            "failure": failed[0].detail if failed else None,
            "n_shortened": sum(bool(r.shots_dropped) or r.status == "too_long" for r in responses),
            "input_tokens": sum(response.input_tokens for response in responses),
            "output_tokens": sum(response.output_tokens for response in responses),
            "cost": sum(response.cost for response in responses),
            "engine": ", ".join(sorted({response.engine for response in responses if response.engine}))
            or None,
            "model_identity": {"backend": backend.settings.backend, **backend.identity(kind_of(protocol))},
            "versions": {name: inputs.installed_version(name) for name in libraries},
        }
        file = project.store.put(table)
        result = Result(now, fingerprint([file, asked]), {"predictions": file}, facts)
        return curated, project.store.save(key, result), answers.activity()


def load_responses(project: Project, predictions: Result) -> list[Response]:
    """As much of each response as scoring needs, in the order of the requests."""
    table = project.store.get(
        predictions.files["predictions"], ["status", "response", "reasoning", "choice_logprobs"]
    )
    return [
        Response(
            status=status, text=text, reasoning=reasoning, logprobs=None if scores is None else tuple(scores)
        )
        for status, text, reasoning, scores in zip(
            *(column.to_pylist() for column in table.columns), strict=True
        )
    ]


def idle_activity(result: Result) -> dict[str, Any]:
    return {
        "model_calls": 0,
        "cache_hits": result.facts["n_requests"],
        "tokens_per_second": 0.0,
        "spent": 0.0,
    }


def _row(request: Request, response: Response) -> dict[str, Any]:
    return vars(response) | {
        "item_id": request.item_id,
        "variant": request.variant,
        "wording": request.wording,
        "rotation": request.rotation,
        "prompt": request.text if response.prompt is None else response.prompt,
        "response": response.text,
        "reasoning": response.reasoning or (response.text and split_thinking(response.text).thinking) or None,
        "choice_logprobs": response.logprobs,
    }
