"""korbench init"""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from korbench_dagster import demo as sample
from korbench_dagster.cli.common import ProjectOption
from korbench_dagster.cli.terminal import say
from korbench_dagster.core.errors import KorbenchError


def init(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: the current folder.")
    ] = None,
    demo: Annotated[
        bool, typer.Option("--demo", help="Use the model-written sample, not a download.")
    ] = False,
    project: ProjectOption = None,
) -> None:
    """Write a commented korbench.yaml."""
    root = (folder or project or Path(os.environ.get("KORBENCH_PROJECT") or ".")).expanduser()
    config = root / "korbench.yaml"
    if config.exists():
        raise KorbenchError(
            f"{config} already exists, and was left as it is. Edit it, or name another folder."
        )
    root.mkdir(parents=True, exist_ok=True)
    if demo:
        sample.copy_sample(root)
    config.write_bytes((sample.FOLDER / ("demo.yaml" if demo else "starter.yaml")).read_bytes())
    if not (root / ".gitignore").exists():
        (root / ".gitignore").write_text(sample.IGNORED, encoding="utf-8")
    where = "" if root.resolve() == Path.cwd() else f" --project {shlex.quote(str(root))}"
    say(f"Wrote {config}. Next: korbench run{where}")
