"""Remembering why a cell or a benchmark last failed, for `korbench status`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from korbench_dagster.core.errors import WaitingError, explain
from korbench_dagster.project import Cell, NotApplicableError
from korbench_dagster.warehouse.store import Key, Result, Store


@contextmanager
def remembering_failure(store: Store, subject: Cell | str) -> Iterator[None]:
    try:
        yield
    except (NotApplicableError, WaitingError):
        raise
    except Exception as error:
        with suppress(OSError):  # The disk may be full.
            store.save(_key(subject), Result({}, "", {}, {"message": explain(error)}))
        raise
    store.drop(_key(subject))


def last_failure(store: Store, subject: Cell | str) -> str | None:
    record = store.load(_key(subject))
    return str(record.facts["message"]) if record else None


def _key(subject: Cell | str) -> Key:
    return subject.key("failures") if isinstance(subject, Cell) else ("failures", subject)
