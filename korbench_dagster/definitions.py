"""The Dagster entry point, for the project in $KORBENCH_PROJECT or else the current folder."""

from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.project import Project, find_root

defs = build_definitions(Project(find_root(), pin=False))
