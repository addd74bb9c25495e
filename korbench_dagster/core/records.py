"""The records that benchmarks, back ends and the warehouse pass to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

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
SAVED_SCORE = (
    "saved score"  # the `engine` of a replayed verdict whose text is its score, and no judge's words
)


def kind_of(protocol: Protocol) -> Kind:
    return "generate" if protocol == "generate" else "likelihood"


def rotated(choices: tuple[str, ...], rotation: int) -> tuple[str, ...]:
    return choices[rotation:] + choices[:rotation]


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
    """One user turn and one assistant turn: a worked example, or an earlier turn of a conversation."""

    prompt: str
    answer: str


class Judged(NamedTuple):
    """Whose reply a judge is asked about. It is never sent; it finds a saved verdict."""

    model: str
    request: "Request"
    is_swapped: bool = False  # of two replies that are compared, this model's comes second
    replies: tuple[str, ...] = ()  # those that the judge is shown
    is_only_model: bool = False  # so that a saved verdict need not name it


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
    system_prompt: str | None = None  # the benchmark's; it follows the model's own
    temperature: float | None = None  # the benchmark's, for a model that would otherwise be greedy
    history: tuple[Shot, ...] = ()  # the conversation so far. Unlike shots, it is never dropped.
    repeat: int = 0  # which sample of the same request this is
    attempt: int = 0  # how often it has been asked before, with no usable reply
    variant: int = 0  # numbers the requests of one item, over all its repeats and turns
    first_variant: int | None = None  # the variant of its repeat 0 and turn 0, if it is not that request
    wording: int = 0  # which of the benchmark's instructions is used
    rotation: int = 0  # position p shows option (p + rotation) % number of options
    labels: tuple[str, ...] = ()  # what the prompt calls each position: "(A)", "1", ...
    judged: Judged | None = None

    @property
    def turn(self) -> int:
        return len(self.history)

    @property
    def draw(self) -> int:
        """What to mix into a seed, so that asking again gives another sample."""
        return self.repeat + self.attempt

    @property
    def kind(self) -> Kind:
        return "likelihood" if self.continuations else "generate"

    @property
    def text(self) -> str:
        """The whole context as plain text."""
        before, _, after = self.plain_format.partition("{prompt}")
        turns = "".join(f"{before}{t.prompt}{after} {t.answer}\n\n" for t in (*self.shots, *self.history))
        preface = f"{self.system_prompt}\n\n" if self.system_prompt else ""
        return f"{preface}{turns}{before}{self.prompt}{after}"

    def messages(self, system_prompt: str | None = None) -> list[dict[str, str]]:
        """The whole context as chat turns. `system_prompt` is the model's own."""
        prefaces = [text for text in (system_prompt, self.system_prompt or None) if text is not None]
        turns = [{"role": "system", "content": "\n\n".join(prefaces)}] if prefaces else []
        for turn in (*self.shots, *self.history):
            turns += [{"role": "user", "content": turn.prompt}, {"role": "assistant", "content": turn.answer}]
        return [*turns, {"role": "user", "content": self.prompt}]


@dataclass(frozen=True, kw_only=True)
class RawReply:
    """A generation as it came, before thinking and stop strings are looked for."""

    text: str | None
    reached_cap: bool = False  # its finish reason: the token cap, or else an end of its own
    is_plain: bool = False  # no chat template was used, so the request's `plain_stop` applies
    special_tokens: tuple[str, ...] = ()  # those in the text


@dataclass(frozen=True, kw_only=True)
class Response:
    """What a model returned, unjudged."""

    status: Status = "ok"
    text: str | None = None
    reasoning: str | None = None  # thinking, where it came apart from the answer
    logprobs: tuple[float, ...] | None = None  # one sum per continuation
    prompt: str | None = None  # the exact context, where it is not the request's plain text
    choice_labels: tuple[str, ...] | None = None  # what that context called the options, if not `labels`
    shots_dropped: int = 0  # shots left out to fit the model's window
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0  # in the currency of the configured prices
    engine: str | None = None  # the code path, or the server's own name for the model
    detail: str | None = None  # why the status is not "ok"
    raw: RawReply | None = None  # what the cache keeps, where the back end gives it
    ended_by: tuple[str, ...] = ()  # the model's stop strings without which the reply might have gone on
    imported_from: str | None = None  # the project or bundle that it came from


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

    # Metric -> a fraction: 0 when there is no usable answer, and None while a judge has given no verdict.
    values: Mapping[str, float | None]
    outcome: Outcome = "answered"
    answer: int | None = None  # index into the item's choices
    answer_text: str | None = None
    position: int | None = None  # where the prompt showed that choice
    confidence: float | None = None  # its share of the options' probability
    weights: Mapping[str, float] = field(default_factory=dict)  # metric -> weight, where it is not 1
    points: Mapping[str, float] = field(default_factory=dict)  # metric -> what the item counts for, if not 1
    checks: tuple[InstructionCheck, ...] = ()
    matched_by: str | None = None  # the model that read the reply, where the rules could not


@dataclass(frozen=True)
class Defect:
    """A fault in a benchmark's data. It is reported, and the text is left as it is."""

    item_id: str
    kind: str  # a key of the benchmark's `defect_kinds`
    reason: str
