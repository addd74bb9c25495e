import pytest

from tests.assets_sql.simulation import SCENARIOS, SUITES, coverage, suite_coverage


@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_hold_the_truth_about_95_times_in_100(name):
    # With 400 trials, the simulation's own standard error is 0.011.
    for share in coverage(SCENARIOS[name], trials=400):
        assert 0.91 <= share <= 0.99


@pytest.mark.parametrize("name", SUITES)
def test_a_suites_interval_does_too(name):
    assert 0.91 <= suite_coverage(SUITES[name], trials=400) <= 0.99
