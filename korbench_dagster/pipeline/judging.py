"""judgements/<benchmark>: what other models say of a cell's responses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from korbench_dagster.backends.base import Backend, Job
from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.core.records import Judged, Request, Response
from korbench_dagster.pipeline.conversation import Ask, converse, with_room_to_think
from korbench_dagster.pipeline.facts import JudgementFacts
from korbench_dagster.pipeline.prediction import (
    address_of,
    count_imported,
    fitted,
    load_cases,
    response_columns,
)
from korbench_dagster.scorers.base import Case, JudgingScorer, UnusableVerdictError, Verdict, reply_of
from korbench_dagster.warehouse.schema import as_stored, build_table
from korbench_dagster.warehouse.store import Result, Store

if TYPE_CHECKING:
    from korbench_dagster.pipeline.work import Step, Work

_ASKS_PER_RUN = 2
_RETRY_TEMPERATURE = 0.7
_PROBLEMS = {
    "unreadable": "is unreadable. The table judgements shows what it wrote",
    "off_scale": "is off the scale. The table judgements shows what it wrote",
    "cut_off": "was cut off. Raise the judge's `max_tokens`",
    "too_long": "does not fit its window. Use a judge with a longer one",
    "refused": "was refused",
    "failed": "was lost",
}


@dataclass
class Question:
    """One request to one judge, and where it stands."""

    case: Case
    request: Request
    response: Response | None = None
    score: float | None = None
    problem: str | None = "missing"  # why there is no verdict
    attempts: int = 0  # those that have had a reply
    cost: float = 0.0

    def next_request(self, backend: Backend[Any]) -> Request:
        # A greedy local model would give the very same reply again. A server may not, and is tried twice.
        is_stuck = self.attempts > (backend.lane != "gpu") and not backend.samples(self.request)
        return replace(
            self.request,
            attempt=self.attempts,
            temperature=_RETRY_TEMPERATURE if is_stuck else self.request.temperature,
        )

    def hear(self, scorer: JudgingScorer, response: Response) -> None:
        self.response, self.cost = response, self.cost + response.cost
        self.attempts += response.status != "failed"
        self.problem = "failed" if response.status == "failed" else None
        if scorer.is_judge and response.status not in ("ok", "cut_off"):
            self.problem = response.status
        elif self.problem is None:
            try:
                self.score = scorer.read(self.case, self.request, response)
            except UnusableVerdictError as error:
                self.problem = str(error)


def judge(work: "Work", step: "Step") -> Result[JudgementFacts]:
    project, cell, scorer = work.project, step.cell, step.benchmark.judging
    assert scorer is not None
    for _, name in step.benchmark.named_models():
        project.remember_checkpoint(name)
    caveats: list[str] = []
    job = work.job(step, caveats)
    cases, lost = cases_to_judge(work, step, job)
    heard = {name: hear_judge(work, step, job, name, cases) for name in scorer.judges}
    rows = [_row(name, question) for name, questions in heard.items() for question in questions]
    constants = {"protocol": job.protocol, "is_sample": step.curated.facts["is_sample"], **cell._asdict()}
    file = project.store.put(build_table("judgements", rows, **constants))
    role = "judge" if scorer.is_judge else "answer matcher"
    failures = [f"the reference model {scorer.reference}: {response.detail}" for response in lost]
    failures += [f"the {role} {row['judge']}: {_describe(row)}" for row in rows if row["status"] != "ok"]
    if scorer.is_judge and any(
        _is_same_model(project.backends[cell.model], project.backends[n]) for n in heard
    ):
        caveats.append("judged by itself")
    facts = JudgementFacts(
        n_verdicts=len(rows),
        n_failed=len(failures),
        failure=next(iter(failures), None),
        cost=sum(row["cost"] for row in rows),
        caveats=list(dict.fromkeys(caveats)),
        imported=count_imported(question.response for own in heard.values() for question in own),
        caches=[project.cache_name(name, "generate") for name in heard],
        judges={name: project.backends[name].identity("generate") for name in heard},
    )
    files = {"judgements" if scorer.is_judge else "matches": file}
    return Result(step.inputs, fingerprint([file, facts]), files, facts)


def cases_to_judge(work: "Work", step: "Step", job: Job) -> tuple[list[Case], list[Response]]:
    """With the reference model's responses that were lost, which hold their cases up."""
    scorer, cases = step.benchmark.judging, load_cases(work, step)
    if scorer is None or (reference := scorer.reference) is None:
        return cases, []
    paired = with_rivals(work, step, cases, lambda requests: work.ask(reference, requests, step.cell, job))
    return paired, [case.rival.response for case in paired if case.rival and _is_lost(case.rival)]


def _is_lost(case: Case) -> bool:
    """Its model never had its say, so the other cannot be said to have done better."""
    return case.response.status in ("failed", "missing")


def with_rivals(work: "Work", step: "Step", cases: Sequence[Case], ask_reference: Ask) -> list[Case]:
    """The reference model gets the candidate's prompts, so its own cell and this one share a cache."""
    scorer = step.benchmark.judging
    assert scorer is not None and scorer.reference is not None
    cell = step.cell._replace(model=scorer.reference)
    prompts = fitted(work, cell, work.materials.prompts(cell, step.curated, "generate"))
    rivals = converse(prompts, ask_reference)
    return [
        case._replace(rival=Case(case.item, *rival, "generate"))
        for case, rival in zip(cases, rivals, strict=True)
    ]


def questions_for(work: "Work", step: "Step", name: str, cases: Sequence[Case]) -> list[Question]:
    scorer, model, questions = step.benchmark.judging, step.cell.model, []
    assert scorer is not None
    is_only_model = set(work.project.models) <= {model, scorer.reference, *scorer.judges}
    for case in cases:
        sides = [own for own in (case, case.rival) if own]
        requests = () if any(map(_is_lost, sides)) else scorer.requests(case)
        if scorer.is_judge:
            requests = with_room_to_think(work.project.backends[name], requests)
        replies = tuple(reply_of(own.response).text for own in sides)
        for place, request in enumerate(requests):
            judged = Judged(model, case.request, place == 1, replies, is_only_model)
            questions.append(Question(case, replace(request, judged=judged)))
    return questions


def recall_verdicts(
    work: "Work", scorer: JudgingScorer, name: str, questions: Sequence[Question]
) -> list[Question]:
    """Goes through the attempts that are cached. Returns the questions that are still open."""
    backend, still_open = work.project.backends[name], []
    while questions:
        cached = work.asker.cached(name, [question.next_request(backend) for question in questions])
        for question, response in zip(questions, cached, strict=True):
            question.hear(scorer, response) if response else still_open.append(question)
        questions = [q for q, response in zip(questions, cached, strict=True) if response and q.problem]
    return still_open


def hear_judge(work: "Work", step: "Step", job: Job, name: str, cases: Sequence[Case]) -> list[Question]:
    """An unusable verdict stays in the cache, so that a mended reader costs no call, and is asked anew."""
    scorer, backend = step.benchmark.judging, work.project.backends[name]
    assert scorer is not None
    questions = questions_for(work, step, name, cases)
    job, asks = replace(job, protocol="generate"), work.verdicts_asked
    if not backend.cached:
        for question, response in zip(
            questions, work.ask(name, [q.request for q in questions], step.cell, job), strict=True
        ):
            question.hear(scorer, response)
        return questions
    work.asker.take_over_former(name, "generate")
    still_open = recall_verdicts(work, scorer, name, questions)
    keys = {id(question): (name, backend.request_key(question.request)) for question in still_open}
    while due := [q for q in still_open if q.response is None or asks[keys[id(q)]] < _ASKS_PER_RUN]:
        responses = work.ask(name, [question.next_request(backend) for question in due], step.cell, job)
        asks.update({keys[id(question)] for question in due})
        for question, response in zip(due, responses, strict=True):
            question.hear(scorer, response)
        # The client has already retried what was lost in transport.
        still_open = [question for question in due if question.problem not in (None, "failed")]
    return questions


def load_verdicts(
    store: Store, judgements: Result[JudgementFacts], cases: Sequence[Case]
) -> list[list[Verdict]]:
    """Those on each case."""
    (file,) = judgements.files.values()
    columns = ["item_id", "variant", "judge", "status", "response", "score", "is_swapped"]
    found = defaultdict(list)
    for row in store.get(file, columns).to_pylist():
        response = Response(status="ok" if row["status"] == "ok" else "failed", text=row["response"])
        found[row["item_id"], row["variant"]].append(
            Verdict(row["judge"], response, row["score"], row["is_swapped"])
        )
    return [found[as_stored(case.item.item_id), case.request.variant] for case in cases]


def _row(name: str, question: Question) -> dict[str, Any]:
    assert question.response is not None and question.request.judged is not None
    return {
        **response_columns(question.request, question.response),
        **address_of(question.case.request),
        "judge": name,
        "is_swapped": question.request.judged.is_swapped,
        "score": question.score,
        "status": question.problem or "ok",
        "attempts": question.attempts,
        "cost": question.cost,
    }


def _describe(row: dict[str, Any]) -> str:
    problem = _PROBLEMS.get(row["status"], f"is {row['status']}")
    return f"its verdict on {row['item_id']} {problem}. {row['detail'] or ''}".strip()


def _is_same_model(candidate: Backend[Any], other: Backend[Any]) -> bool:
    """Whatever their decoding. Two servers that give one name are taken to serve one model."""
    if not (candidate.cached and other.cached):
        return False
    identities = candidate.identity("likelihood"), other.identity("likelihood")
    names = [[own.get(part) for part in ("model", "weights", "adapter")] for own in identities]
    return identities[0] == identities[1] or (any(names[0]) and names[0] == names[1])
