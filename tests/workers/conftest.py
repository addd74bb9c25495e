import os
from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def plug_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (info := folder / "noted-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: noted\nVersion: 1\n", encoding="utf-8")
    points = "[korbench.backends]\nnoted = tests.workers.backends:Noted\necho = tests.workers.backends:Echo\n"
    (info / "entry_points.txt").write_text(points, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("PYTHONPATH", os.pathsep.join([str(folder), str(Path(__file__).parents[2])]))
        patch.delenv("KORBENCH_SLURM", raising=False)
        yield
