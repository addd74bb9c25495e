"""What each stage's record says of its result, besides naming its files."""

from typing import Any, Literal, NotRequired, TypedDict

from korbench_dagster.core.records import Protocol


class SourceFacts(TypedDict):
    sha256: dict[str, str]
    revision: str | None
    is_sample: bool


class Finding(TypedDict):
    severity: Literal["warning", "error"]
    count: int  # 0 when the check passes
    message: str


class Coverage(TypedDict):
    dataset: str
    is_sample: bool
    is_limited: bool
    is_partial: bool
    is_unreviewed: bool


class ItemFacts(Coverage):
    rows: dict[str, int]  # by subset
    checks: dict[str, Finding]
    data_revision: str | None
    data_hashes: dict[str, str]


class AskingFacts(TypedDict):
    """Of a stage that asks models."""

    n_failed: int  # the requests that the next run asks again
    failure: str | None  # the first one's reason
    cost: float
    caveats: list[str]
    imported: NotRequired[dict[str, int]]  # how many responses came from each other project or bundle


class DraftFacts(AskingFacts):
    cache: str | None
    n_requests: int
    origins: list[str]  # of each item, as its verdicts name it
    feeds: str  # a benchmark type


class ReviewFacts(TypedDict):
    n_taken: int
    n_awaiting: int
    summary: str  # the counts, and what needs someone's attention
    is_unreviewed: bool
    feeds: str
    written: dict[str, Any]  # the further files, by name


class PredictionFacts(AskingFacts):
    protocol: Protocol
    asked: str  # a digest of all that decides the responses
    cache: str
    n_requests: int
    n_shortened: int
    n_missing: int
    input_tokens: int
    output_tokens: int
    engine: str | None
    model_identity: dict[str, Any]
    versions: dict[str, str | None]


class JudgementFacts(AskingFacts):
    n_verdicts: int
    caches: list[str]
    judges: dict[str, dict[str, Any]]  # each one's identity


class ScoreFacts(TypedDict):
    outcomes: dict[str, int]
    headline_metric: str
    n_matched: int


class Headline(TypedDict):
    value: float | None  # None where no verdict has come
    ci_low: float | None
    ci_high: float | None
    n: float
    n_unanswered: float


class MetricFacts(TypedDict):
    """The cell's row in `cells`, which stays readable when its parents have moved on."""

    cell: dict[str, Any]
    headline: Headline


class WarehouseFacts(TypedDict):
    views: dict[str, dict[str, Any]]
    problems: dict[str, str]  # table -> why it could not be built
    warnings: dict[str, list[str]]  # SQL check -> its messages
    reads_files: bool  # a user's table reads a file, whose changes are not followed
    derived: dict[str, Any]  # what each table's parts were made from, so that the next build can keep them
