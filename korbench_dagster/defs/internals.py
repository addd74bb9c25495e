"""Every use of a part that Dagster does not promise to keep. Each has a test in tests/defs/test_internals.py.

pyproject.toml admits only the versions of Dagster on which those tests have passed.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

import dagster as dg
import sqlalchemy
from dagster._core.definitions.data_version import (
    CODE_VERSION_TAG,
    DATA_VERSION_IS_USER_PROVIDED_TAG,
    DATA_VERSION_TAG,
    NULL_EVENT_POINTER,
    extract_data_provenance_from_entry,
    get_input_data_version_tag,
    get_input_event_pointer_tag,
)
from dagster._core.execution.backfill import BULK_ACTION_TERMINAL_STATUSES
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteRepositoryOrigin
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlPollingEventWatcher
from dagster._core.storage.event_log import migration as event_migration
from dagster._core.storage.event_log.schema import SqlEventLogStorageMetadata
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.runs import migration as run_migration
from dagster._core.storage.runs.schema import RunStorageSqlMetadata
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.schedules import migration as tick_migration
from dagster._core.storage.schedules.schema import ScheduleStorageSqlMetadata
from dagster._core.storage.sqlite import create_db_conn_string
from dagster_shared.check import CheckError

SETTINGS_ERRORS = (dg.DagsterError, CheckError)  # what a bad dagster.yaml raises
NO_COMPUTE_LOGS = {
    "module": "dagster._core.storage.noop_compute_log_manager",
    "class": "NoOpComputeLogManager",
}
_REVISION = "29b539ebc72a"  # the last of Dagster's migrations
_REVISION_TABLE = (
    "CREATE TABLE alembic_version "
    "(version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
)


class _Database:
    """One of Dagster's SQLite files, with its connections kept open.

    Dagster would connect anew for each event, and load all its migrations for each file that it opens. That
    takes several times as long as the rest of a small run.
    """

    _conn_string: str

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(self._conn_string, max_overflow=-1, connect_args={"timeout": 60})
        # With a write-ahead log, this still survives kill -9 whole. A power cut may lose the last events.
        sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
        return engine

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()

    def _create_if_empty(self, folder: str, schema: sqlalchemy.MetaData, migrations: Iterable[str]) -> None:
        """In one transaction, so that a kill leaves no half of it. `migrations` have no data to move yet."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        with self.connect() as connection:
            execute, first_table = connection.exec_driver_sql, "SELECT name FROM sqlite_master LIMIT 1"
            if execute(first_table).scalar():
                return
            execute("PRAGMA journal_mode = WAL").close()
            execute("BEGIN IMMEDIATE")
            if execute(first_table).scalar():
                return
            schema.create_all(connection, checkfirst=False)
            execute(_REVISION_TABLE)
            execute("INSERT INTO alembic_version VALUES (?)", (_REVISION,))
            done = [{"name": name, "migration_completed": datetime.now()} for name in migrations]
            connection.execute(schema.tables["secondary_indexes"].insert(), done)


class RunLog(_Database, SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        folder = config_value["base_dir"]
        log = cls(create_db_conn_string(folder, "runs"), inst_data)
        migrations = [*run_migration.REQUIRED_DATA_MIGRATIONS, *run_migration.OPTIONAL_DATA_MIGRATIONS]
        log._create_if_empty(folder, RunStorageSqlMetadata, migrations)
        return log


class TickLog(_Database, SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        folder = config_value["base_dir"]
        log = cls(create_db_conn_string(folder, "schedules"), inst_data)
        migrations = [
            *tick_migration.REQUIRED_SCHEDULE_DATA_MIGRATIONS,
            *tick_migration.OPTIONAL_SCHEDULE_DATA_MIGRATIONS,
        ]
        log._create_if_empty(folder, ScheduleStorageSqlMetadata, migrations)
        log.dispose()  # Only the UI goes on to use it, and an instance never closes it.
        return log


class EventLog(_Database, ConsolidatedSqliteEventLogStorage):
    """The events of all runs in one file. The default log makes a file for each run."""

    _connect = _Database.connect

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        super().__init__(base_dir, inst_data)
        migrations = [*event_migration.EVENT_LOG_DATA_MIGRATIONS, *event_migration.ASSET_DATA_MIGRATIONS]
        self._create_if_empty(base_dir, SqlEventLogStorageMetadata, migrations)

    def _init_db(self) -> None:
        """Dagster calls this only if there is no file, and a kill may have left an empty one."""

    # Dagster asks for the schema several times for each event. Only a migration changes it.
    @cached_property
    def _schema(self) -> sqlalchemy.Inspector:
        return sqlalchemy.inspect(self._engine)

    def has_table(self, table_name: str) -> bool:
        return table_name in self._schema.get_table_names()

    def _has_asset_key_col_on_connection(self, conn: sqlalchemy.Connection, column_name: str) -> bool:
        return any(column["name"] == column_name for column in self._schema.get_columns("asset_keys"))

    def upgrade(self) -> None:
        super().upgrade()  # type: ignore[no-untyped-call]
        self._schema.clear_cache()

    # The parent class watches the database file, which an open write-ahead log leaves unchanged.
    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        if watcher := vars(self).pop("_watcher", None):
            watcher.close()
        super().dispose()


def storage_settings(home: Path) -> dict[str, Any]:
    """For dagster.yaml. The files lie where Dagster's own classes would put them."""
    parts = {
        "event_log_storage": (EventLog, "history"),
        "run_storage": (RunLog, "history"),
        "schedule_storage": (TickLog, "schedules"),
    }
    return {
        key: {"module": __name__, "class": kind.__name__, "config": {"base_dir": str(home / folder)}}
        for key, (kind, folder) in parts.items()
    }


def version_tags(data_version: str, code_version: str | None = None) -> dict[str, str]:
    """For an event that is reported outside a run."""
    tags = {DATA_VERSION_TAG: data_version, DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
    return tags if code_version is None else tags | {CODE_VERSION_TAG: code_version}


def versions_of(materialization: dg.AssetMaterialization) -> tuple[str, str]:
    """Its data version and its code version."""
    tags = materialization.tags or {}
    return tags.get(DATA_VERSION_TAG, ""), tags.get(CODE_VERSION_TAG, "")


def input_tags(versions: Mapping[dg.AssetKey, str], positions: Mapping[dg.AssetKey, int]) -> dict[str, str]:
    """What a materialization was made from: an input's version, or a partitioned one's last event."""
    tags = {get_input_data_version_tag(key): version for key, version in versions.items()}
    return tags | {
        get_input_event_pointer_tag(key): str(at or NULL_EVENT_POINTER) for key, at in positions.items()
    }


def stale_while_versioned(flags: dg.AssetKey, ignored: Iterable[dg.AssetKey]) -> dict[str, str]:
    """Tags for a materialization that is to be stale while its partition of `flags` has a data version.

    Dagster compares a partition's version with the one it had at a given event. At the log's first event it
    had none, and without an event, as for `ignored`, it is compared with itself.
    """
    return input_tags({}, {flags: 1} | dict.fromkeys(ignored, 0))


def observed_versions(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, str]:
    """Of each partition whose last observation has one, in one query."""
    kind = dg.DagsterEventType.ASSET_OBSERVATION
    found = instance.event_log_storage.get_latest_tags_by_partition(key, kind, [DATA_VERSION_TAG])
    return {partition: tags[DATA_VERSION_TAG] for partition, tags in found.items()}


def materialization_ids(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, int]:
    """Where in the log each partition was last materialized."""
    return dict(instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION))


def last_evaluation(
    instance: dg.DagsterInstance, check: dg.AssetCheckKey
) -> tuple[dg.AssetCheckEvaluation | None, float]:
    """With its time."""
    record = instance.get_latest_asset_check_evaluation_record(check)
    data = record and record.event and record.event.dagster_event
    found = data.event_specific_data if data else None
    if record and isinstance(found, dg.AssetCheckEvaluation):
        return found, record.create_timestamp
    return None, 0


class AssetEvent(NamedTuple):
    id: int
    run_id: str  # empty outside a run
    asset: str
    partition: str | None
    kind: str  # the event's type, or a check's name and how far it got

    @property
    def model(self) -> str:
        return (self.partition or "").partition("|")[0]


def has_own_storage(instance: dg.DagsterInstance) -> bool:
    return isinstance(instance.event_log_storage, EventLog) and isinstance(instance.run_storage, RunLog)


def asset_events(instance: dg.DagsterInstance) -> list[AssetEvent]:
    """The oldest first. The log's last event is among them, since SQLite would use its id again."""
    query = """
        SELECT id, run_id, coalesce(asset_key, ''), "partition", dagster_event_type FROM event_logs
        WHERE asset_key IS NOT NULL OR id = (SELECT max(id) FROM event_logs)
        UNION ALL
        SELECT
            coalesce(evaluation_event_storage_id, (SELECT min(id) FROM event_logs WHERE run_id = own.run_id)),
            coalesce(run_id, ''), asset_key, NULL, check_name || (execution_status = 'PLANNED')
        FROM asset_check_executions own
        ORDER BY 1
    """
    with cast(EventLog, instance.event_log_storage).connect() as connection:
        return [AssetEvent(*row) for row in connection.exec_driver_sql(query) if row[0]]


def input_positions(instance: dg.DagsterInstance) -> set[tuple[str, int]]:
    """The event at which each asset's last materialization took each of its inputs."""
    last = instance.get_latest_materialization_events(instance.get_asset_keys()).values()
    made_from = [extract_data_provenance_from_entry(event) for event in last if event]
    return {
        (key.to_string(), at) for own in made_from if own for key, at in own.input_storage_ids.items() if at
    }


def is_backfill_going(instance: dg.DagsterInstance, backfill_id: str) -> bool:
    backfill = instance.get_backfill(backfill_id)
    return backfill is not None and backfill.status not in BULK_ACTION_TERMINAL_STATUSES


def purge_ticks(instance: dg.DagsterInstance, before: float) -> None:
    for sensor in instance.all_instigator_state():
        instance.purge_ticks(sensor.instigator_origin_id, sensor.selector_id, before)


def delete_events_and_shrink(instance: dg.DagsterInstance, ids: Sequence[int]) -> None:
    """With them goes all that deleted runs and events have left behind."""
    events, runs = cast(EventLog, instance.event_log_storage), cast(RunLog, instance.run_storage)
    with events.connect() as connection:
        execute = connection.exec_driver_sql
        execute("DELETE FROM event_logs WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(ids),))
        execute("DELETE FROM asset_event_tags WHERE event_id NOT IN (SELECT id FROM event_logs)")
        execute(
            "DELETE FROM asset_check_executions "
            "WHERE evaluation_event_storage_id NOT IN (SELECT id FROM event_logs) "
            "OR (run_id <> '' AND run_id NOT IN (SELECT DISTINCT run_id FROM event_logs))"
        )
    left = instance.get_runs()
    jobs = {run.job_snapshot_id for run in left if run.job_snapshot_id}
    subsets = [
        instance.get_job_snapshot(job).lineage_snapshot for job in jobs if instance.has_job_snapshot(job)
    ]
    used = {*jobs, *(subset.parent_snapshot_id for subset in subsets if subset)}
    used |= {run.execution_plan_snapshot_id for run in left if run.execution_plan_snapshot_id}
    with runs.connect() as connection:
        connection.exec_driver_sql(
            "DELETE FROM snapshots WHERE snapshot_id NOT IN (SELECT value FROM json_each(?))",
            (json.dumps([*used]),),
        )
    for database in (events, runs, instance.schedule_storage):
        if isinstance(database, _Database):
            with database.connect() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def make_runs_reexecutable(instance: dg.DagsterInstance, location: str) -> None:
    """The UI re-executes only runs that name their code location, which in-process ones do not."""
    create = instance.create_run_for_job
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")

    def create_with_origin(job_def: dg.JobDefinition, **options: Any) -> dg.DagsterRun:
        options["remote_job_origin"] = repository.get_job_origin(job_def.name)
        return create(job_def, **options)

    vars(instance)["create_run_for_job"] = create_with_origin


def configure_logging_once(instance: dg.DagsterInstance) -> None:
    """Each run would reset Python's logging, which closes the program's handlers and deadlocks threads."""
    is_wanted = instance.get_python_log_dagster_handler_config()
    handlers = list(instance.get_yaml_python_handlers()) if is_wanted else []
    vars(instance)["get_yaml_python_handlers"] = lambda: handlers


def location_of(run: dg.DagsterRun) -> str | None:
    return run.remote_job_origin.location_name if run.remote_job_origin else None


def quicken_backfills() -> None:
    """The daemon advances a backfill every 30 s and has no setting for it. One takes up to four steps."""
    if controller := sys.modules.get("dagster._daemon.controller"):
        vars(controller)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = 5


def run_id_in(celery_arguments: dict[str, Any]) -> str:
    from dagster._grpc.types import ExecuteRunArgs
    from dagster._serdes import unpack_value

    return unpack_value(celery_arguments, ExecuteRunArgs).run_id


def add_celery_task(celery: Any, **options: Any) -> None:
    """Registers the task by which Dagster's Celery launcher starts a run."""
    from dagster_celery.tasks import create_execute_job_task

    create_execute_job_task(celery, **options)
