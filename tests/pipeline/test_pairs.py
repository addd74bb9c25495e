from pytest import approx

from korbench_dagster.pipeline.pairs import own_tests
from korbench_dagster.pipeline.plan import Planner
from korbench_dagster.project import Cell, Project
from tests.projects import CHANCE, build, haerae_project


def test_a_named_pair_is_tested_as_in_comparisons_from_its_own_files(tmp_path):
    project = build(haerae_project(tmp_path, {f"m{k}": CHANCE | {"seed": k} for k in range(3)}, rows=40))
    published = project.sql("FROM comparisons WHERE model_a = 'm0' AND model_b = 'm1'")
    store = Project(tmp_path).store
    store.path(store.load(Cell("m2", "gk", 0).key("scores")).files["scores"]).unlink()
    planner = Planner(Project(tmp_path))
    first, second, damaged = (planner.cell(Cell(f"m{k}", "gk", 0)) for k in range(3))
    forward, backward = own_tests(planner, first, second), own_tests(planner, second, first)
    assert any(row["difference"] for row in forward)
    for row, turned, expected in zip(forward, backward, published, strict=True):
        assert row == approx({name: expected[name] for name in row})
        assert (-turned["ci_high"], turned["n_b_better"]) == approx((row["ci_low"], row["n_a_better"]))
    assert own_tests(planner, first, damaged) == []
