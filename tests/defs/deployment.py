"""What Dagster's daemon does with a project, done in this process against the project's real instance."""

from contextlib import contextmanager

import dagster as dg

from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.defs.instance import LOCATION, open_instance
from korbench_dagster.defs.internals import last_evaluation, make_runs_reexecutable
from korbench_dagster.defs.observation import sync_partitions
from korbench_dagster.project import Project

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def plain(value):
    return [row.data for row in value.records] if isinstance(value, dg.TableMetadataValue) else value.value


class Deployment:
    def __init__(self, project, instance):
        self.instance, self.definitions, self._cursors = instance, build_definitions(project), {}

    def tick(self, sensor):
        """The runs that the sensor asks for."""
        definition = self.definitions.resolve_sensor_def(sensor)
        options = {
            "cursor": self._cursors.get(sensor),
            "definitions": self.definitions,
            "sensor_name": sensor,
        }
        with dg.build_sensor_context(instance_ref=self.instance.get_ref(), **options) as context:
            self.last_tick = definition.evaluate_tick(context)
        self._cursors[sensor] = self.last_tick.cursor
        return self.last_tick.run_requests

    def follow(self, sensor):
        """Executes what the sensor asks for. Returns whether each partition succeeded."""
        return {
            str(run.partition_key): self.execute(
                run.partition_key, run.asset_selection, tags=run.tags
            ).success
            for run in self.tick(sensor)
        }

    def execute(self, partition, selection=None, job="evaluate", tags=None):
        return self.definitions.resolve_job_def(job).execute_in_process(
            _QUIET, self.instance, partition, asset_selection=selection, raise_on_error=False, tags=tags
        )

    def shown(self, asset, partition=None):
        """The metadata on an asset's page: the last materialization's, under that of later observations."""
        wanted = dg.AssetRecordsFilter(dg.AssetKey.from_user_string(asset), partition and [partition])
        fetches = (self.instance.fetch_materializations, self.instance.fetch_observations)
        records = [record for fetch in fetches for record in fetch(wanted, limit=1).records]
        metadata = {}
        for record in sorted(records, key=lambda record: record.storage_id):
            made, observed = record.asset_materialization, record.asset_observation
            metadata = dict(made.metadata) if made else metadata | observed.metadata
        assert not any(isinstance(value, dg.MarkdownMetadataValue) for value in metadata.values())
        return {name: plain(value) for name, value in metadata.items()}

    def check(self, asset, name):
        key = dg.AssetCheckKey(dg.AssetKey.from_user_string(asset), name)
        return last_evaluation(self.instance, key)[0]

    def create_run(self, partition, **options):
        tags = {"dagster/partition": partition, **options.pop("tags", {})}
        job = self.definitions.resolve_job_def("evaluate")
        return self.instance.create_run_for_job(job, tags=tags, **options)


@contextmanager
def deployed(folder):
    folder.save()
    project = Project(folder.root, pin=False)
    with open_instance(project) as instance:
        sync_partitions(instance, project)
        make_runs_reexecutable(instance, LOCATION)
        yield Deployment(project, instance)
