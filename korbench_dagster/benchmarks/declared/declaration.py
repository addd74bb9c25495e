"""What the YAML file of a declared benchmark holds."""

from dataclasses import dataclass, field
from typing import Literal

from korbench_dagster.benchmarks.multiple_choice.columns import Columns
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat
from korbench_dagster.benchmarks.templates import Labels, check_template, fields_of, listed_labels
from korbench_dagster.core.records import Protocol
from korbench_dagster.core.settings import Settings, require


@dataclass(frozen=True, kw_only=True)
class Source(Settings):
    hub: str | None = None
    revision: str | None = None
    path: str | None = None
    files: tuple[str, ...] | str = ()  # globs of those to score
    examples: tuple[str, ...] | str = ()  # globs of those that hold few-shot examples
    config: str | None = None  # with `split`, it picks files from the dataset card
    split: str = "test"
    rows: int | dict[str, int] | None = None  # as published: in all, or by subset

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not (self.hub and self.path), "give hub or path, not both")
        require(bool(self.hub or not self.revision), "revision goes with hub")


@dataclass(frozen=True, kw_only=True)
class Fields(Columns):
    points: str | None = None  # what the question counts for in the headline
    explanation: str | None = None  # an example's reasoning, for `prompt: cot`
    gold_format: GoldFormat = "auto"
    group_by: tuple[str, ...] | str = ()


@dataclass(frozen=True, kw_only=True)
class Prompt(Settings):
    template: str | None = None
    system: str | None = None
    labels: Labels | None = None
    option: str | None = None  # one line of {options}
    answer: str | None = None  # the reply that an example shows
    protocol: Protocol | None = None  # the one that the template is written for
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template is not None:
            check_template(self.template)
        if self.labels is not None:
            listed_labels(self.labels)
        require(self.max_tokens is None or self.max_tokens > 0, "max_tokens must be at least 1")
        require(self.answer is None or "{answer}" in self.answer, "answer must hold {answer}")
        if self.option is not None:
            require(self.template is not None, "option needs a template")
            is_plain = sorted(fields_of(self.option)) == ["label", "text"]
            braces = self.option.count("{") + self.option.count("}")
            require(is_plain and braces == 4, "option must hold {label} and {text}, and no other braces")


@dataclass(frozen=True, kw_only=True)
class Headline(Settings):
    metric: str = "accuracy"
    subset: Literal["all", "macro"] = "all"


@dataclass(frozen=True, kw_only=True)
class Declaration(Settings):
    title: str | None = None
    licence: str | None = None
    source: Source = field(default_factory=Source)
    fields: Fields = field(default_factory=Fields)
    prompt: Prompt = field(default_factory=Prompt)
    scorer: str = "choice"
    official: Literal["kobalt", "kmmlu_pro"] | None = None  # the makers' rule, for `accuracy_official`
    headline: Headline | str = "accuracy"

    def __post_init__(self) -> None:
        super().__post_init__()
        prompt = self.prompt
        if self.scorer == "choice":
            shows_options = prompt.template is None or "options" in fields_of(prompt.template)
            require(
                shows_options or prompt.protocol == "option_text",
                "prompt.template must hold {options}, unless prompt.protocol is option_text",
            )
            return
        of_choices = {
            "fields.choices": self.fields.choices,
            "fields.explanation": self.fields.explanation,
            "fields.gold_format": self.fields.gold_format != "auto",
            "prompt.labels": prompt.labels,
            "prompt.option": prompt.option,
            "prompt.protocol": prompt.protocol not in (None, "generate"),
            "official": self.official,
        }
        for key, value in of_choices.items():
            require(not value, f"{key} is for `scorer: choice`")


def listed(value: tuple[str, ...] | str) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value
