"""One test for each private part of Dagster that korbench uses. Run them before admitting a new version."""

import logging
import re
import sqlite3
import threading
import tomllib
from contextlib import closing
from pathlib import Path

import dagster as dg
import pytest
from packaging.requirements import Requirement

import korbench_dagster
from korbench_dagster.defs import internals

PACKAGE = Path(korbench_dagster.__file__).parent


@dg.asset(code_version="code")
def thing():
    return dg.MaterializeResult(data_version=dg.DataVersion("data"))


@pytest.fixture
def instance(tmp_path):
    overrides = internals.storage_settings(tmp_path) | {"compute_logs": internals.NO_COMPUTE_LOGS}
    overrides |= {"python_logs": {"python_log_level": "INFO"}, "telemetry": {"enabled": False}}
    with dg.DagsterInstance.local_temp(str(tmp_path), overrides=overrides) as opened:
        yield opened


def test_no_other_module_uses_a_private_part():
    private = re.compile(
        r"dagster(_\w+)?\.(\w+\.)*_[a-z]|dagster_shared|dagster_celery\.tasks|vars\(instance\)"
    )
    texts = {path: path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}
    users = [path for path, text in texts.items() if private.search(text.replace("korbench_dagster", ""))]
    assert users == [Path(internals.__file__)]


def test_no_untested_version_is_admitted():
    wanted = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (dagster,) = (found for found in map(Requirement, wanted["dependencies"]) if found.name == "dagster")
    assert {bound.operator for bound in dagster.specifier} == {">=", "<="}


def test_the_event_log_keeps_its_connection_and_tells_watchers(instance):
    heard, log = threading.Event(), instance.event_log_storage
    result = dg.materialize([thing], instance=instance)
    assert log._engine.pool.checkedin() > 0

    def hear(event, cursor):
        heard.set()

    log.watch(result.run_id, None, hear)
    assert heard.wait(60)
    log.end_watch(result.run_id, hear)
    assert type(instance.compute_log_manager).__name__ == internals.NO_COMPUTE_LOGS["class"]


def contents(home):
    """Of each database: its journal, its schema, its revision and the data migrations that are done."""
    queries = (
        "PRAGMA journal_mode",
        "SELECT replace(replace(replace(sql, char(10), ''), char(9), ''), ' ', '') FROM sqlite_master",
        "SELECT version_num FROM alembic_version",
        "SELECT name FROM secondary_indexes WHERE migration_completed IS NOT NULL",
    )
    found = {}
    for path in home.glob("*/*.db"):
        with closing(sqlite3.connect(path)) as connection:
            found[path.relative_to(home).as_posix()] = [set(connection.execute(sql)) for sql in queries]
    return found


def test_the_databases_are_made_as_dagster_makes_them(instance, tmp_path):
    from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage

    (theirs := tmp_path / "theirs").mkdir()
    dg.DagsterInstance.local_temp(str(theirs)).dispose()
    ConsolidatedSqliteEventLogStorage(str(theirs / "history"))
    expected = contents(theirs)
    expected["history/event_log.db"][2] = expected["history/runs.db"][
        2
    ]  # Dagster forgets to commit this one.
    assert len(expected) == 3 and contents(tmp_path) == expected
    instance.upgrade()
    assert contents(tmp_path) == expected


def test_a_database_whose_making_was_interrupted_is_made_again(instance, tmp_path, monkeypatch):
    (home := tmp_path / "interrupted").mkdir()
    overrides = internals.storage_settings(home)
    with monkeypatch.context() as patch, pytest.raises(Exception, match="syntax error"):
        patch.setattr(internals, "_REVISION_TABLE", "the last table fails")
        dg.DagsterInstance.local_temp(str(home), overrides=overrides)
    dg.DagsterInstance.local_temp(str(home), overrides=overrides).dispose()
    assert contents(home) == contents(tmp_path)


def test_versions_are_tagged_as_a_run_tags_them(instance):
    dg.materialize([thing], instance=instance)
    made = instance.get_latest_materialization_event(thing.key).asset_materialization
    assert internals.versions_of(made) == ("data", "code")
    assert internals.version_tags("data", "code").items() <= made.tags.items()


def test_inputs_are_tagged_as_a_run_tags_them(instance):
    @dg.asset(deps=[thing])
    def below(): ...

    dg.materialize([thing, below], instance=instance)
    (record,) = instance.fetch_materializations(thing.key, limit=1).records
    made = instance.get_latest_materialization_event(below.key).asset_materialization
    assert (
        internals.input_tags({thing.key: "data"}, {thing.key: record.storage_id}).items() <= made.tags.items()
    )


def test_a_flag_makes_a_partition_stale_while_it_has_a_version(instance):
    from dagster._core.definitions.data_version import CachingStaleStatusResolver
    from dagster._core.loader import LoadingContextForTest

    grid = dg.StaticPartitionsDefinition(["a"])
    flags, ignored = (dg.AssetSpec(name, partitions_def=grid) for name in ("flags", "ignored"))

    @dg.asset(deps=[flags, ignored], partitions_def=grid)
    def cell():
        return dg.MaterializeResult(tags=internals.stale_while_versioned(flags.key, [ignored.key]))

    def status_after(spec, version):
        tags = version and internals.version_tags(version)
        instance.report_runless_asset_event(dg.AssetObservation(spec.key, partition="a", tags=tags))
        graph = dg.Definitions([flags, ignored, cell]).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return resolver.get_status(cell.key, "a").value, internals.observed_versions(instance, flags.key)

    dg.materialize([flags, ignored, cell], instance=instance, partition_key="a")
    (record,) = instance.fetch_materializations(cell.key, limit=1).records
    assert internals.materialization_ids(instance, cell.key) == {"a": record.storage_id}
    assert status_after(ignored, "new") == ("FRESH", {})
    assert status_after(flags, "due") == ("STALE", {"a": "due"})
    assert status_after(flags, None) == ("FRESH", {})


def test_a_checks_last_result_is_found(instance):
    evaluation = dg.AssetCheckEvaluation(thing.key, "good", passed=False, description="no")
    assert internals.last_evaluation(instance, evaluation.asset_check_key) == (None, 0)
    instance.report_runless_asset_event(evaluation)
    found, when = internals.last_evaluation(instance, evaluation.asset_check_key)
    assert found == evaluation and when > 0


def test_an_in_process_run_names_its_code_location(instance):
    assert internals.location_of(dg.materialize([thing], instance=instance).dagster_run) is None
    internals.make_runs_reexecutable(instance, "here")
    assert internals.location_of(dg.materialize([thing], instance=instance).dagster_run) == "here"


def test_a_run_leaves_the_programs_log_handlers_open(instance, tmp_path):
    handler = logging.FileHandler(tmp_path / "own.log", encoding="utf-8")
    internals.configure_logging_once(instance)
    dg.materialize([thing], instance=instance)
    assert handler.stream is not None
    handler.close()


def test_backfills_advance_by_the_interval_that_is_patched(monkeypatch):
    from dagster._daemon import backfill, controller

    monkeypatch.setattr(controller, "DEFAULT_DAEMON_INTERVAL_SECONDS", 30)
    monkeypatch.setattr(backfill, "execute_backfill_iteration", lambda *_, **__: iter(()))
    internals.quicken_backfills()
    waits, stop = [], threading.Event()
    stop.wait = waits.append
    until = backfill.get_current_timestamp() + 0.01
    list(backfill.execute_backfill_iteration_loop(None, logging.getLogger(), stop, until))
    assert waits and all(0 <= seconds <= 5 for seconds in waits)


@pytest.mark.parametrize("text", ["no_such_key: 1", "run_launcher: {module: no_such_module, class: X}"])
def test_bad_settings_raise_the_errors_that_are_explained(tmp_path, text):
    (tmp_path / "dagster.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(internals.SETTINGS_ERRORS):
        _ = dg.DagsterInstance.from_config(str(tmp_path)).run_launcher


def test_celerys_task_is_registered_and_its_run_is_found():
    from celery import Celery
    from dagster._core.code_pointer import ModuleCodePointer
    from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin
    from dagster._grpc.types import ExecuteRunArgs
    from dagster._serdes import pack_value
    from dagster_celery.config import TASK_EXECUTE_JOB_NAME

    celery = Celery(set_as_current=False)
    internals.add_celery_task(celery, project="ours")
    assert celery.tasks[TASK_EXECUTE_JOB_NAME].project == "ours"
    origin = JobPythonOrigin("job", RepositoryPythonOrigin("python", ModuleCodePointer("m", "f", None)))
    assert internals.run_id_in(pack_value(ExecuteRunArgs(origin, "run-1", None))) == "run-1"
