"""Tables that are stored benchmark by benchmark, so that a change to one leaves the others' files alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from korbench_dagster.core.hashing import fingerprint
from korbench_dagster.warehouse.database import View
from korbench_dagster.warehouse.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

Parts = dict[str, list[str]]  # benchmark -> files


@dataclass(frozen=True)
class Source:
    """A table, as the SQL that reads it sees it."""

    view: View
    parts: Parts | None = None  # None where it is not divided
    versions: Mapping[str, str] | None = None  # by benchmark, where its parts do not tell

    def version(self, benchmarks: Collection[str] | None) -> str:
        """Of all that these benchmarks' results can depend on. None stands for the whole table."""
        shares = self.parts if self.versions is None else self.versions
        if benchmarks is None or shares is None:
            return fingerprint([self.view.files, self.view.marked, self.view.version])
        return fingerprint([shares.get(benchmark) for benchmark in benchmarks])

    def narrowed(self, benchmarks: Collection[str] | None) -> View:
        """Without the marks of its cells, since built-in SQL joins `cells` itself."""
        view = replace(self.view, marked={})
        if benchmarks is None or self.parts is None:
            return view
        return self.of_files([file for benchmark in benchmarks for file in self.parts.get(benchmark, ())])

    def of_files(self, files: list[str]) -> View:
        query = self.view.query or "FROM {files}"
        return View(files or self.view.files[:1], query=query if files else f"FROM ({query}) LIMIT 0")


def put_in_parts(store: Store, table: "pa.Table", column: str = "benchmark") -> Parts:
    import pyarrow.compute as pc

    return {
        name: [store.put(table.filter(pc.field(column) == name).combine_chunks())]
        for name in sorted(table[column].unique().to_pylist())
    }
