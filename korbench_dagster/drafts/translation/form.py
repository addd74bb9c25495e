"""What differs between the kinds of set that can be translated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from korbench_dagster.benchmarks.base import AnyBenchmark
from korbench_dagster.core.records import Item
from korbench_dagster.drafts.base import Column, DraftItem, Fields, Finding, Record, UnusableReplyError
from korbench_dagster.drafts.translation.languages import Language

Data = Mapping[str, Any]  # of a source


class Form(ABC):
    """Its methods mean what those of `Draft` do."""

    reader: ClassVar[type[AnyBenchmark]]
    guidelines: ClassVar[str]

    def __init__(self, language: Language, match: str) -> None:
        self.language = language
        self.match = match

    @abstractmethod
    def data_of(self, item: Item) -> Data: ...

    @abstractmethod
    def shown(self, data: Data) -> str: ...

    @abstractmethod
    def columns(self, data: Data) -> list[Column]: ...

    def screen(self, data: Data) -> str | None:
        return None

    @abstractmethod
    def material(self, data: Data) -> Data:
        """What the model is given, and gives back translated."""

    @abstractmethod
    def fields_of(self, data: Data, reply: Data) -> Fields: ...

    @abstractmethod
    def check(self, data: Data, fields: Fields) -> Iterator[Finding]: ...

    @abstractmethod
    def row(self, item: DraftItem) -> Record: ...


def text_in(value: Any, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UnusableReplyError(f"The reply gives no text for {what}.")
    return str(value)
