"""Translating an instruction, choice or short-answer set, as KITE General was made from IFEval."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Literal

from korbench_dagster.benchmarks.base import AnyBenchmark, Listing
from korbench_dagster.benchmarks.detection import type_of
from korbench_dagster.benchmarks.multiple_choice.columns import Columns
from korbench_dagster.benchmarks.multiple_choice.gold import GoldFormat
from korbench_dagster.core.errors import KorbenchError, suggest
from korbench_dagster.core.records import Request
from korbench_dagster.core.settings import require
from korbench_dagster.drafts.asking import json_in, request_about
from korbench_dagster.drafts.base import (
    Column,
    DoubtfulReplyError,
    Draft,
    DraftItem,
    DraftSettings,
    Fields,
    Finding,
    Record,
    Source,
)
from korbench_dagster.drafts.translation.exams import ChoiceForm, ShortAnswerForm
from korbench_dagster.drafts.translation.form import Form
from korbench_dagster.drafts.translation.instructions import InstructionForm
from korbench_dagster.drafts.translation.languages import LANGUAGES

_FORMS: dict[str, type[Form]] = {
    "instructions": InstructionForm,
    "multiple_choice": ChoiceForm,
    "short_answer": ShortAnswerForm,
}
_TOKENS_STEP = 1024


@dataclass(frozen=True, kw_only=True)
class TranslationSettings(DraftSettings):
    language: str = "ko"
    source_type: Literal["instructions", "multiple_choice", "short_answer"] | None = None  # else detected
    columns: Columns = field(default_factory=Columns)
    gold_format: GoldFormat = "auto"
    match: Literal["text", "number", "math"] = "text"


class Translation(Draft[TranslationSettings]):
    settings_type = TranslationSettings
    title = "Translation"
    guide = (
        "번역이 원문의 뜻과 조건을 모두 담고 있는지, 검사 조건과 정답이 번역문과 맞는지 확인해 주세요.",
        "Check that the translation asks all that the source does, and that its checks or answer still fit.",
    )

    def __init__(self, name: str, settings: TranslationSettings) -> None:
        super().__init__(name, settings)
        require(settings.path is not None, "path is required: the set to translate")
        require(settings.model is not None, "model is required: the one that translates")
        language = settings.language
        require(language in LANGUAGES, f"language '{language}' is unknown. {suggest(language, LANGUAGES)}")
        self._forms = {kind: form(LANGUAGES[language], settings.match) for kind, form in _FORMS.items()}

    def sources(self) -> list[Source]:
        settings, path, files = self.settings, self.file(), self.source_files()
        hints = {} if settings.match == "text" else {"match": settings.match}
        kind = settings.source_type or type_of(
            path, hints, has_judge=False, columns=settings.columns, options=settings
        )
        if kind not in _FORMS:
            raise KorbenchError(
                f"{path} holds {kind}, which cannot be translated. Use one of: {', '.join(_FORMS)}."
            )
        reader = self._reader(kind)
        names = reader.select_files(Listing(list(files), files.__getitem__, str(path), True, path.is_file()))
        items = [item for item in reader.read({name: files[name] for name in names}) if not item.is_example]
        uses = Counter(item.item_id.removeprefix(f"{item.subset}/") for item in items)
        sources = []
        for item in items:
            key, data = item.item_id.removeprefix(f"{item.subset}/"), self._forms[kind].data_of(item)
            sources.append(
                Source(
                    key=key if len(uses) == len(items) else f"{item.subset}-{key}",
                    text=self._forms[kind].shown(data),
                    data={**data, "type": kind, "category": item.subset},
                )
            )
        return sources

    def _reader(self, kind: str) -> AnyBenchmark:
        """The set is read as a benchmark of its type would read it."""
        reader = _FORMS[kind].reader
        own = {own.name for own in fields(reader.settings_type)} - {"type", "limit", "max_tokens"}
        given = {name: value for name, value in vars(self.settings).items() if name in own}
        try:
            return reader(self.name, reader.settings_type(type=kind, **given))
        except ValueError as error:
            raise KorbenchError(f"drafts.{self.name}: {error}.") from None

    def _form(self, source: Source) -> Form:
        return self._forms[source.data["type"]]

    def columns(self, source: Source) -> Sequence[Column]:
        return self._form(source).columns(source.data)

    def purpose(self, source: Source) -> str:
        return self.settings.language

    def screen(self, source: Source) -> str | None:
        return self._form(source).screen(source.data)

    def requests(self, source: Source) -> list[Request]:
        form = self._form(source)
        material = form.material(source.data)
        guidelines = (
            f"Translate a test item into natural {form.language.name}. Translate all of it, add nothing, "
            f"and keep every number, formula, piece of code and markup as it is. {form.guidelines} "
            "Reply with one JSON object that has the same keys as the material, and nothing else."
        )
        # A token for each character is ample, even where a letter takes several.
        cap = (len(str(material)) // _TOKENS_STEP + 1) * _TOKENS_STEP
        return [request_about(source, guidelines, material, cap)]

    def drafted(self, source: Source, replies: Sequence[str]) -> list[Fields]:
        form, (reply,) = self._form(source), replies
        key = form.columns(source.data)[0].name
        if form.language.is_in(reply) and not re.search(r'\{\s*"', reply):
            raise DoubtfulReplyError(
                f"The reply is not JSON, so it is shown as the {key}. It may be an answer or a refusal.",
                form.fields_of(source.data, {**form.material(source.data), key: reply}),
            )
        found = json_in(reply, source, key, "instruction", "translation", material=form.material(source.data))
        return [form.fields_of(source.data, found)]

    def check(self, item: DraftItem) -> Iterable[Finding]:
        return self._form(item.source).check(item.source.data, item.fields)

    def check_together(self, items: Sequence[DraftItem]) -> Iterator[tuple[str, Finding]]:
        first: dict[tuple[str, ...], DraftItem] = {}
        for item in items:
            twin = first.setdefault(tuple(item.fields.values()), item)
            if twin.source.text != item.source.text:
                yield (
                    item.item_id,
                    Finding(f"Item {twin.item_id} has the same translation of another source."),
                )

    def benchmark_type(self, sources: Sequence[Source]) -> str:
        return str(sources[0].data["type"])

    def rows(self, items: Sequence[DraftItem]) -> list[Record]:
        return [self._form(item.source).row(item) for item in items]
