"""Benchmarks that are declared in YAML: `multiple_choice` or `short_answer`, with a source and a prompt."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from korbench_dagster.benchmarks.base import AnyBenchmark, BenchmarkSettings, HubSource, Listing
from korbench_dagster.benchmarks.choice import EXPLANATION
from korbench_dagster.benchmarks.declared.declaration import Declaration, Headline, listed
from korbench_dagster.benchmarks.declared.files import declared_files, example_files
from korbench_dagster.benchmarks.groups import groups_in
from korbench_dagster.benchmarks.item_ids import subset_key, subset_named
from korbench_dagster.benchmarks.multiple_choice import MultipleChoice, MultipleChoiceSettings
from korbench_dagster.benchmarks.multiple_choice.columns import Columns
from korbench_dagster.benchmarks.option_lists import PLAIN_OPENINGS, option_lines, plain_prompt
from korbench_dagster.benchmarks.own_files import LONE_SUBSET, OwnFolder, single_value
from korbench_dagster.benchmarks.short_answer import SCORERS, ShortAnswer, ShortAnswerSettings
from korbench_dagster.benchmarks.templates import filled, listed_labels, next_question
from korbench_dagster.core.errors import suggest
from korbench_dagster.core.records import Item, Protocol, Request, Response, Score, Shot
from korbench_dagster.core.settings import Effect, require
from korbench_dagster.readers import Row
from korbench_dagster.readers.splits import file_by_name
from korbench_dagster.scorers.base import Scorer
from korbench_dagster.scorers.choice import ChoiceScorer

_POINTS, _LISTING = "points", "listing"  # in an item's `extra`
_SHORT_REPLY = 256  # tokens
S = TypeVar("S", bound=BenchmarkSettings)


class _Declared(OwnFolder[S]):
    declaration: ClassVar[Declaration]

    def __init__(self, name: str, settings: S) -> None:
        """The entry's own settings win over the declaration's."""
        source, fields = self.declaration.source, self.declaration.fields
        own = vars(settings)
        given = {role: name for role, name in vars(own["columns"]).items() if name is not None}
        columns = {field.name: getattr(fields, field.name) for field in dataclasses.fields(Columns)}
        spellings = {subset_key(subset): subset for subset in self.published_rows}
        changes: dict[str, Any] = {
            "path": settings.path or source.path,
            "columns": Columns(**columns | given),
            "subsets": settings.subsets and tuple(spellings.get(subset_key(s), s) for s in settings.subsets),
        }
        if own.get("gold_format") == "auto":
            changes["gold_format"] = fields.gold_format
        if "match" in own:
            changes["match"] = self.declaration.scorer
            require(own["match"] in ("text", changes["match"]), "match is the declaration's `scorer`")
        super().__init__(name, replace(settings, **changes))

    def declared(self, effect: Effect) -> Mapping[str, Any]:
        own = self.declaration
        parts: dict[Effect, dict[str, Any]] = {
            "selection": {"source": asdict(own.source) | {"path": None}, "fields": asdict(own.fields)},
            "prompts": {"prompt": asdict(own.prompt)},
            "scores": {"official": own.official, "headline": asdict(_headline_of(own))},
        }
        return parts.get(effect, {})

    @property
    def _names_its_files(self) -> bool:
        source = self.declaration.source
        return bool(source.hub or source.files or source.examples or source.config or source.split != "test")

    def select_files(self, listing: Listing) -> list[str]:
        if listing.is_single_file or not self._names_its_files:
            return super().select_files(listing)
        return declared_files(self.declaration.source, listing, self.title)

    def read_each(self, files: Mapping[str, Path], items_in: Callable[[Path], Iterable[Item]]) -> list[Item]:
        if not self._names_its_files:
            return super().read_each(files, items_in)
        examples = example_files(self.declaration.source, files) if len(files) > 1 else []
        configs = {name: subset_named(file_by_name(name).config) or LONE_SUBSET for name in files}
        tests = [name for name in files if name not in examples]
        is_lone = len({configs[name] for name in tests}) == 1
        partners = {name: [e for e in examples if configs[e] == configs[name]] or examples for name in tests}
        subsets = {name: LONE_SUBSET if is_lone else configs[name] for name in tests}
        return self.read_with_examples(files, items_in, partners, subsets)

    def annotated(self, item: Item, row: Row) -> Item:
        fields, extra = self.declaration.fields, dict(item.extra)
        if fields.points:
            extra[_POINTS] = _points_in(row, fields.points)
        if explanation := single_value(row, fields.explanation).strip():
            extra[EXPLANATION] = explanation
        if fields.choices is False and fields.question:
            extra[_LISTING] = single_value(row, fields.question).removeprefix(item.question).strip()
        groups = groups_in(row, listed(fields.group_by))
        return super().annotated(replace(item, extra=extra, groups=groups), row)

    def opening_requests(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, protocol: Protocol
    ) -> list[Request]:
        requests = super().opening_requests(items, pool, shots, protocol)
        if self.settings.system_prompt is not None or not self._is_written_for(protocol):
            return requests
        return [replace(request, system_prompt=self.declaration.prompt.system) for request in requests]

    def _is_written_for(self, protocol: Protocol) -> bool:
        declared = self.declaration.prompt.protocol
        return protocol == declared if declared else protocol != "option_text"

    def _capped(self, request: Request) -> Request:
        """A reply that has room to reason does not end at a blank line, but at the next question."""
        cap = self.declaration.prompt.max_tokens
        if self.settings.is_cot:
            return replace(request, max_tokens=max(cap or 0, request.max_tokens))
        if cap is None or cap <= _SHORT_REPLY:
            return replace(request, max_tokens=cap or request.max_tokens)
        template = self.settings.template or self.declaration.prompt.template
        return replace(
            request, max_tokens=cap, plain_stop=next_question(template) if template else PLAIN_OPENINGS
        )

    def score(self, item: Item, request: Request, response: Response, protocol: Protocol) -> Score:
        score = super().score(item, request, response, protocol)
        if _POINTS not in item.extra:
            return score
        values = {**score.values, "accuracy_unweighted": score.values["accuracy"]}
        return replace(score, values=values, points=dict.fromkeys(score.values, item.extra[_POINTS]))

    def headline_metric(self, items: Sequence[Item], protocol: Protocol) -> str:
        return _headline_of(self.declaration).metric


class DeclaredChoice(_Declared[MultipleChoiceSettings], MultipleChoice):
    def usual_protocols(self) -> tuple[Protocol, ...]:
        first = self.declaration.prompt.protocol
        return tuple(sorted(super().usual_protocols(), key=lambda protocol: protocol != first))

    def usual_labels(self, item: Item, protocol: Protocol) -> tuple[str, ...]:
        prompt = self.declaration.prompt
        if prompt.labels is None and prompt.template is None:
            return super().usual_labels(item, protocol)
        return self.enough_of(listed_labels(prompt.labels or "letters"), item)

    def prompt(self, item: Item, protocol: Protocol, wording: int) -> str:
        own, labels = self.declaration.prompt, self.labels(item, protocol)
        if template := self.settings.template or (self._is_written_for(protocol) and own.template):
            text = filled(template, item, labels, own.option)
            listing, written = option_lines(labels, item.choices, own.option), item.extra.get(_LISTING, "")
            # The makers send a question as it is written, with any stray space in its list.
            is_same = [*map(str.split, listing.split("\n"))] == [*map(str.split, written.split("\n"))]
            return text.replace(listing, written) if is_same else text
        return plain_prompt(item, protocol, labels)

    def request_for(self, item: Item, protocol: Protocol, wording: int) -> Request:
        return self._capped(super().request_for(item, protocol, wording))

    def shot(self, example: Item, protocol: Protocol, wording: int) -> Shot:
        shot, form = super().shot(example, protocol, wording), self.declaration.prompt.answer
        if form is None or protocol != "generate" or self.settings.template or self.settings.is_cot:
            return shot
        return Shot(shot.prompt, form.replace("{answer}", shot.answer))

    @property
    def scorer(self) -> Scorer:
        # The makers' rule reads only the form of answer that their prompt asks for.
        settings = self.settings
        is_theirs = not (settings.template or settings.labels or settings.is_cot)
        return ChoiceScorer(self.declaration.official if is_theirs else None)


class DeclaredShortAnswer(_Declared[ShortAnswerSettings], ShortAnswer):
    def request(self, item: Item) -> Request:
        request, template = super().request(item), self.declaration.prompt.template
        return self._capped(replace(request, prompt=filled(template, item)) if template else request)

    def model_answer(self, item: Item) -> str:
        form = self.declaration.prompt.answer
        return form.replace("{answer}", item.gold_text or "") if form else super().model_answer(item)


def declared_class(name: str, declaration: Declaration) -> type[AnyBenchmark]:
    """Raises ValueError for a scorer or a headline that does not exist."""
    source, headline, scorer = declaration.source, _headline_of(declaration), declaration.scorer
    bases = {"choice": DeclaredChoice} | dict.fromkeys(SCORERS, DeclaredShortAnswer)
    require(scorer in bases, f"scorer: there is no '{scorer}'. {suggest(scorer, bases)}")
    metrics = {
        "accuracy": True,
        "accuracy_official": declaration.official,
        "accuracy_unweighted": declaration.fields.points,
        "accuracy_norm": declaration.prompt.protocol == "option_text",
        "char_f1": scorer == "text",
    }
    given = [metric for metric, is_given in metrics.items() if is_given]
    require(
        headline.metric in given,
        f"headline: it has no '{headline.metric}'. {suggest(headline.metric, given)}",
    )
    attributes = {
        # Named as its base is, since a version of code is found by a class's module and name.
        "__module__": __name__,
        "declaration": declaration,
        "title": declaration.title or name,
        "licence": declaration.licence,
        "source": source.hub and HubSource(source.hub, source.revision or "main"),
        "published_rows": source.rows if isinstance(source.rows, dict) else {},
        "published_total": source.rows if isinstance(source.rows, int) else None,
        "headline_subset": headline.subset,
    }
    return type(bases[scorer].__name__, (bases[scorer],), attributes)


def _headline_of(declaration: Declaration) -> Headline:
    given = declaration.headline
    return Headline(metric=given) if isinstance(given, str) else given


def _points_in(row: Row, column: str) -> float:
    written = single_value(row, column).strip()
    try:
        points = float(written.removesuffix("점"))
    except ValueError:
        points = math.nan
    if not 0.001 <= points <= 10_000:
        raise row.error(
            f"'{column}' is {written[:40]!r}, but must be the question's points, from 0.001 to 10000."
        )
    return points
