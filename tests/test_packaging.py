"""korbench as users get it: built from the repository, and run far from it."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.reference import ROOT
from tests.tiny_models import save_tiny_model

REPOSITORY = Path(__file__).parents[1]
SHIPPED = {"korbench_dagster": "korbench_dagster", "assets_sql": "korbench_dagster/assets_sql"}
PIP = [sys.executable, "-m", "pip", "--quiet"]
ALONE = ["--no-deps", "--no-build-isolation", "--no-index"]
SCORES = "SELECT item_id, choice_logprobs FROM predictions ORDER BY item_id"


def installed(requirement, environment):
    """Returns where its packages are. It borrows the dependencies."""
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    # The hook of the editable install is not run from a borrowed folder.
    borrowed = [sysconfig.get_path("purelib"), *(path for path in sys.path if path.endswith("site-packages"))]
    (packages / "borrowed.pth").write_text("\n".join(borrowed), encoding="utf-8")
    subprocess.run(
        [*PIP, "--python", environment, "install", "--ignore-installed", *ALONE, requirement], check=True
    )
    return packages


def test_a_wheel_and_a_git_url_have_every_file_and_the_command_and_python_agree(tmp_path):
    source = tmp_path / "source"
    for name in SHIPPED:
        shutil.copytree(REPOSITORY / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    expected = [
        Path(place) / file.relative_to(source / name)
        for name, place in SHIPPED.items()
        for file in (source / name).rglob("*.*")
        if file.parent.name != "korbench"  # That folder is the package `korbench`.
    ]
    expected += [Path("korbench/__init__.py"), Path("korbench/py.typed")]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for step in (["init", "-q"], ["add", "-A"], [*author, "commit", "-qm", "All"]):
        subprocess.run(["git", *step], cwd=source, check=True)
    subprocess.run([*PIP, "wheel", *ALONE, "-w", tmp_path, source], check=True)
    for requirement, name in ((next(tmp_path.glob("*.whl")), "wheel"), (f"git+{source.as_uri()}", "git")):
        packages = installed(requirement, tmp_path / name)
        assert [file for file in expected if not (packages / file).is_file()] == []

    real = ROOT / "data/haerae"
    items = real if real.exists() else REPOSITORY / "korbench_dagster/demo/data/haerae"
    save_tiny_model(tmp_path / "tiny")
    command = [
        tmp_path / "wheel/bin/korbench",
        "eval",
        "tiny",
        "-b",
        items,
        "--limit",
        "3",
        "--format",
        "json",
    ]
    ran = json.loads(subprocess.check_output(command, cwd=tmp_path))
    program = f"""
import korbench, sys
assert korbench.__file__.startswith(sys.prefix)
results = korbench.evaluate("tiny", [{str(items)!r}], limit=3, project="from-python")
assert results.last_run.ledger.model_calls == {ran["model_calls"]} > 0
assert results.sql({SCORES!r}).fetchall() == korbench.open().sql({SCORES!r}).fetchall()
print(results.leaderboard()[0]["value"])
"""
    printed = subprocess.check_output([tmp_path / "git/bin/python", "-c", program], cwd=tmp_path)
    assert float(printed) == ran["leaderboard"][0]["value"]
