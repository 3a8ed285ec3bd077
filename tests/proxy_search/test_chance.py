import numpy as np
import pytest
from scipy import stats
from scipy.optimize import nnls

from fairlab.proxy_search.chance import compute_chance_association


def test_one_input_gives_the_critical_value_of_a_correlation():
    critical = stats.beta.ppf(0.95, 0.5, 49)
    assert compute_chance_association(np.eye(1), 100, 2, 0) == pytest.approx(critical, rel=1e-9)


@pytest.mark.parametrize("two_valued", [False, True])
def test_false_positive_rate_is_five_percent(two_valued):
    random = np.random.default_rng(1)
    terms = random.normal(size=(60, 8)) + random.normal(size=(60, 1)) * random.normal(size=8)
    terms -= terms.mean(axis=0)
    level = compute_chance_association(terms.T @ terms, 60, 1, 0)
    noise = random.normal(size=(4000, 60))
    noise = stats.zscore(noise > 0 if two_valued else noise, axis=1) / np.sqrt(60)
    exceeds_level = [1 - nnls(terms, z)[1] ** 2 > level for z in noise]
    assert np.mean(exceeds_level) == pytest.approx(0.05, abs=0.012)


def test_chance_level_increases_with_searches_and_decreases_with_rows():
    level = compute_chance_association(np.eye(5), 100, 2, 0)
    assert (
        compute_chance_association(np.eye(5), 1000, 2, 0)
        < level
        < compute_chance_association(np.eye(5), 100, 40, 0)
    )


def test_chance_level_is_invariant_to_input_order():
    gram = np.cov(np.random.default_rng(2).normal(size=(7, 12)))
    level = compute_chance_association(gram, 80, 2, 0)
    assert compute_chance_association(gram[::-1, ::-1], 80, 2, 0) == pytest.approx(level, rel=1e-12)


def test_chance_level_saturates_if_inputs_exceed_rows():
    terms = np.random.default_rng(0).normal(size=(6, 40))
    assert compute_chance_association(np.cov(terms.T), 6, 2, 0) == 1


def test_interruptible_fit_gives_the_same_level(monkeypatch):
    gram = np.cov(np.random.default_rng(2).normal(size=(60, 200)))
    expected = compute_chance_association(gram, 2000, 2, 0)
    monkeypatch.setattr("fairlab.proxy_search.chance.MAX_ACTIVE_SET_TERMS", 0)
    assert compute_chance_association(gram, 2000, 2, 0) == pytest.approx(expected, rel=0.02)
