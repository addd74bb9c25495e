"""The Dagster entry point, for the project in $KORBENCH_PROJECT or else the current folder."""

import dagster as dg

from korbench_dagster.core.errors import KorbenchError
from korbench_dagster.defs.graph import build_definitions
from korbench_dagster.project import Project, find_root

try:
    defs = build_definitions(Project(find_root(), pin=False))
except KorbenchError as error:  # The UI would show any other kind of error below a traceback.
    raise dg.DagsterInvalidDefinitionError(str(error)) from None
