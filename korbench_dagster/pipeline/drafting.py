"""drafts/<draft>: sources become draft items, through a model or without one."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from korbench_dagster.backends.base import Job
from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Request, Response
from korbench_dagster.drafts.base import (
    AnyDraft,
    DoubtfulReplyError,
    DraftItem,
    Fields,
    Finding,
    Source,
    UnusableReplyError,
)
from korbench_dagster.drafts.review import Drafted
from korbench_dagster.drafts.verdicts import OWN_COLUMNS, origin_of, tidy
from korbench_dagster.pipeline.conversation import with_room_to_think
from korbench_dagster.pipeline.facts import DraftFacts
from korbench_dagster.pipeline.inputs import Inputs
from korbench_dagster.project import Project
from korbench_dagster.readers import column_key
from korbench_dagster.scorers.base import reply_of
from korbench_dagster.warehouse.store import Result, Store

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work

_NO_REPLY = {
    "failed": "The request failed, and the next run retries it.",
    "refused": "The model refused.",
    "too_long": "The source does not fit the model's window.",
    "cut_off": "The reply was cut off. Raise `max_tokens`, on the model if it has one, or else on the draft.",
}


class Order(NamedTuple):
    """What is to be made of one source."""

    source: Source
    filtered_because: str | None
    requests: Sequence[Request]


def source_versions(project: Project, draft: AnyDraft) -> Inputs:
    return {
        "the sources" if setting == "path" else f"the file of {setting}": fingerprint(
            {name: project.hashes.of(path) for name, path in draft.source_files(setting).items()}
        )
        for setting in draft.file_settings()
    }


def orders_of(project: Project, draft: AnyDraft) -> list[Order]:
    settings, orders = draft.settings, []
    sources = draft.sources()[: settings.limit]
    if not sources:
        raise KorbenchError(f"{draft.name} has nothing to draft from. Check drafts.{draft.name}.path.")
    for source in sources:
        reason = draft.screen(source)
        requests = [] if reason else list(draft.requests(source))
        if requests and settings.model is None:
            raise KorbenchError(f"{draft.name} needs a model to draft {source.key}. Set its `model`.")
        if settings.max_tokens:
            requests = [replace(request, max_tokens=settings.max_tokens) for request in requests]
        elif requests:
            requests = with_room_to_think(project.backends[settings.model], requests)
        orders.append(Order(source, reason, requests))
    return orders


def write_drafts(work: "Work", step: "Step") -> Result[DraftFacts]:
    import pyarrow as pa

    project, draft, model = work.project, step.draft, step.draft.settings.model
    draft.keep_choices()
    orders, caveats = orders_of(project, draft), list[str]()
    if not source_versions(project, draft).items() <= step.inputs.items():
        raise KorbenchError(f"The sources of {draft.name} changed while they were being read. Run again.")
    requests = [request for order in orders for request in order.requests]
    job = Job(launch_id=work.launch_id, log=work.log, mark=caveats.append, cancelled=work.cancelled)
    responses = work.ask(model, requests, step.cell, job) if requests else []
    drafts = list(_all_drafted(project, draft, orders, iter(responses)))
    for item_id, count in Counter(drafted.item.item_id for drafted in drafts).items():
        if count > 1:
            raise KorbenchError(f"Two items of {draft.name} would have the id '{item_id}'. Rename a source.")
    lost = [response for response in responses if response.status == "failed"]
    # ASCII escapes keep the text exact, whatever it holds.
    file = project.store.put(pa.table({"drafted": [json.dumps(asdict(d), default=dict) for d in drafts]}))
    facts = DraftFacts(
        n_failed=len(lost),
        failure=lost[0].detail if lost else None,
        cost=sum(response.cost for response in responses),
        caveats=list(dict.fromkeys(caveats)),
        cache=project.cache_name(model, "generate") if requests else None,
        n_requests=len(requests),
        origins=[drafted.origin for drafted in drafts],
        feeds=draft.benchmark_type([order.source for order in orders]),
    )
    return Result(step.inputs, fingerprint([file, facts["feeds"]]), {"drafted": file}, facts)


def load_drafts(store: Store, result: Result[DraftFacts]) -> list[Drafted]:
    drafts = []
    for text in store.get(result.files["drafted"])["drafted"].to_pylist():
        values = json.loads(text)
        item = DraftItem(**values["item"] | {"source": Source(**values["item"]["source"])})
        problem = values["problem"] and Finding(*values["problem"])
        drafts.append(Drafted(**values | {"item": item, "problem": problem}))
    return drafts


def _all_drafted(
    project: Project, draft: AnyDraft, orders: Sequence[Order], responses: Iterator[Response]
) -> Iterator[Drafted]:
    twins = Counter[str]()
    for source, filtered_because, requests in orders:
        own, names = [next(responses) for _ in requests], _column_names(draft, source)
        written, problem = (
            ([{}], Finding(filtered_because, "filter")) if filtered_because else _written(draft, source, own)
        )
        provenance: dict[str, Any] = {"written_by": "nobody" if filtered_because else source.author}
        if requests:
            model = draft.settings.model
            provenance = {
                "written_by": model,
                "model_id": str(getattr(project.backends[model].settings, "model", model)),
                "response": "\n\n".join(response.text or "" for response in own),
                "is_lost": any(response.status == "failed" for response in own),
            }
        for number, given in enumerate(written, 1):
            fields = {name: tidy(given.get(name, "")) for name in names}
            item_id = source.key if len(written) == 1 else f"{source.key}-{number}"
            shown = source.text, draft.purpose(source), fields
            first = origin_of(*shown, 0)
            origin, twins[first] = origin_of(*shown, twins[first]), twins[first] + 1
            item = DraftItem(item_id=item_id, source=source, fields=fields)
            yield Drafted(item=item, origin=origin, problem=problem, **provenance)


def _written(
    draft: AnyDraft, source: Source, responses: Sequence[Response]
) -> tuple[Sequence[Fields], Finding | None]:
    """The source's items, or one blank or doubtful item and why."""
    replies = list(map(reply_of, responses))
    try:
        for response, reply in zip(responses, replies, strict=True):
            if reply.problem:
                raise UnusableReplyError(f"{_NO_REPLY[reply.problem]} {response.detail or ''}".strip())
        if written := draft.drafted(source, [reply.text for reply in replies]):
            return written, None
        raise UnusableReplyError("No item was written.")
    except UnusableReplyError as error:
        is_cut_off = any(response.status == "cut_off" for response in responses)
        if isinstance(error, DoubtfulReplyError) and not is_cut_off:
            return [error.fields], Finding(str(error))
        return [{}], Finding(_NO_REPLY["cut_off"] if is_cut_off else str(error), "unusable")


def _column_names(draft: AnyDraft, source: Source) -> list[str]:
    names = [column.name for column in draft.columns(source)]
    keys = [column_key(name) for name in (*names, *OWN_COLUMNS)]
    if not names or len(set(keys)) < len(keys):
        raise KorbenchError(
            f"The type {draft.settings.type} has the columns {names}. They must differ from each other, "
            f"and from {', '.join(OWN_COLUMNS)}."
        )
    return names
