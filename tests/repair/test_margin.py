import numpy as np

from tests.repair.population import check_population_verdict


def test_default_margin_holds_in_the_population(monkeypatch):
    monkeypatch.setattr("fairlab.repair.solver.repair._choose_start_count", lambda problem: 0)
    is_cleared = {
        margin: np.mean([check_population_verdict(seed, 2000, margin)[1] for seed in range(20)])
        for margin in (0, 2)
    }
    assert is_cleared[0] < 0.7 and is_cleared[2] >= 0.9
