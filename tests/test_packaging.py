"""korbench as users get it: built from the repository, and run far from it."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
SHIPPED = {"korbench_dagster": "korbench_dagster", "assets_sql": "korbench_dagster/assets_sql"}


def test_an_install_has_every_file_and_runs(tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for name in SHIPPED:
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    expected = [
        Path(place) / file.relative_to(source / name)
        for name, place in SHIPPED.items()
        for file in (source / name).rglob("*.*")
    ]
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "--python", environment, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True
    )
    assert [file for file in expected if not (packages / file).is_file()] == []

    # It borrows the dependencies. The hook of the editable install is not run from a borrowed folder.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    korbench = environment / "bin/korbench"
    subprocess.run([korbench, "init", "lab", "--demo"], cwd=tmp_path, check=True)
    ran = subprocess.check_output(
        [korbench, "run", "-m", "chance", "-b", "haerae_sample"], cwd=tmp_path / "lab"
    )
    assert b"2 cells evaluated" in ran
