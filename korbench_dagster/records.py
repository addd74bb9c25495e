"""The records that benchmarks, back ends and the warehouse pass to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Protocol = Literal["label", "option_text", "generate"]
Kind = Literal["likelihood", "generate"]

Status = Literal[
    "ok",
    "cut_off",  # generation reached the token cap
    "refused",  # the provider declined or filtered the request
    "too_long",  # the prompt does not fit the model's window, even without shots
    "missing",  # a replay file has no row for it
    "failed",  # lost in transport: never cached, and retried by the next run
]
Outcome = Literal["answered", "invalid", "cut_off", "refused", "too_long", "missing", "failed"]


@dataclass(frozen=True, kw_only=True)
class Item:
    """One question of a benchmark."""

    item_id: str  # <subset>/<key>
    subset: str
    question: str
    passage: str | None = None
    choices: tuple[str, ...] = ()
    gold: int | None = None  # index into choices
    gold_text: str | None = None
    distribution: tuple[float, ...] | None = None  # a survey's share for each choice
    groups: Mapping[str, str] = field(default_factory=dict)  # {"domain": "history"} adds `domain:history`
    extra: Mapping[str, Any] = field(default_factory=dict)  # the benchmark's own data; must be JSON
    is_example: bool = False  # from a development split: shown as a shot, never scored


@dataclass(frozen=True)
class Shot:
    """A worked example: one user turn and one assistant turn."""

    prompt: str
    answer: str


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call to a model: score each continuation or, if there are none, generate."""

    item_id: str
    prompt: str  # the item's own text, without shots
    shots: tuple[Shot, ...] = ()
    continuations: tuple[str, ...] = ()
    max_tokens: int = 256  # the benchmark's cap; a model's own `max_tokens` replaces it
    plain_format: str = "{prompt}"  # wraps each prompt for a model that has no chat template
    plain_stop: tuple[str, ...] = ()  # where such a model has finished and begins a new question
    variant: int = 0  # numbers the requests of one item
    wording: int = 0  # which of the benchmark's instructions is used
    rotation: int = 0  # position p shows option (p + rotation) % number of options
    labels: tuple[str, ...] = ()  # what the prompt calls each position: "(A)", "1", ...

    @property
    def kind(self) -> Kind:
        return "likelihood" if self.continuations else "generate"

    @property
    def text(self) -> str:
        """The whole context as plain text."""
        before, _, after = self.plain_format.partition("{prompt}")
        examples = "".join(f"{before}{shot.prompt}{after} {shot.answer}\n\n" for shot in self.shots)
        return f"{examples}{before}{self.prompt}{after}"

    def messages(self, system_prompt: str | None = None) -> list[dict[str, str]]:
        """The whole context as chat turns."""
        turns = [] if system_prompt is None else [{"role": "system", "content": system_prompt}]
        for shot in self.shots:
            turns += [{"role": "user", "content": shot.prompt}, {"role": "assistant", "content": shot.answer}]
        return [*turns, {"role": "user", "content": self.prompt}]


@dataclass(frozen=True, kw_only=True)
class Response:
    """What a model returned, unjudged."""

    status: Status = "ok"
    text: str | None = None
    reasoning: str | None = None  # thinking, where it came apart from the answer
    logprobs: tuple[float, ...] | None = None  # one sum per continuation
    prompt: str | None = None  # the exact context, where it is not the request's plain text
    shots_dropped: int = 0  # shots left out to fit the model's window
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0  # in the currency of the configured prices
    engine: str | None = None  # the code path, or the server's own name for the model
    detail: str | None = None  # why the status is not "ok"


@dataclass(frozen=True, kw_only=True)
class InstructionCheck:
    """The verdicts on one sub-instruction of a prompt."""

    position: int
    instruction_id: str
    strict: bool
    loose: bool
    corrected: bool
    reason: str  # why the corrected verdict is what it is
    groups: tuple[str, ...] = ()  # further groupings in `metrics`, each as "<prefix>:<name>"


@dataclass(frozen=True, kw_only=True)
class Score:
    """The judgement of one response."""

    values: Mapping[str, float]  # metric -> a fraction; 0 when there is no usable answer
    outcome: Outcome = "answered"
    answer: int | None = None  # index into the item's choices
    answer_text: str | None = None
    position: int | None = None  # where the prompt showed that choice
    confidence: float | None = None  # its share of the options' probability
    weights: Mapping[str, float] = field(default_factory=dict)  # metric -> weight, where it is not 1
    checks: tuple[InstructionCheck, ...] = ()


@dataclass(frozen=True)
class Defect:
    """A fault in a benchmark's data. It is reported, and the text is left as it is."""

    item_id: str
    kind: str  # a key of the benchmark's `defect_kinds`
    reason: str
