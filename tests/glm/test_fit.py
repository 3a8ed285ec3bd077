from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from fairlab.core.errors import InputError
from fairlab.core.parallel import Partitions
from fairlab.glm import newton
from fairlab.glm.families import get_family
from fairlab.glm.fit import SeparationError, fit_glm

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "tweedie"]
POISSON = get_family("poisson")


def compute_scores(fit, rows):
    return rows.compute_scores(fit.coefficients, fit.fill_values) + fit.intercept


def fit_statsmodels(rows, name, power=1.5):
    """Return the fit on the design without the first level of each input, and its scores."""
    import statsmodels.api as sm

    log = sm.families.links.Log()
    family = {
        "gaussian": sm.families.Gaussian(),
        "binomial": sm.families.Binomial(),
        "poisson": sm.families.Poisson(),
        "gamma": sm.families.Gamma(log),
        "tweedie": sm.families.Tweedie(log, var_power=power),
    }[name]
    pairs = zip(rows.layout.terms, rows.layout.spans, strict=True)
    references = [span.start for term, span in pairs if term.levels]
    design = np.delete(rows.build_design_matrix(rows.compute_fill_values()), references, axis=1)
    design = sm.add_constant(design[:, design.std(axis=0) > 0])
    model = sm.GLM(rows.y, design, family, var_weights=rows.weight)
    result = model.fit(tol=1e-10, tol_criterion="params")
    return result, design @ result.params


def split_rows(rows, block_count):
    """Return unequal blocks, of which the first is empty."""
    edges = np.linspace(0, len(rows) ** 0.5, block_count) ** 2
    return [rows.take(index) for index in np.split(np.arange(len(rows)), edges[:-1].astype(int))]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(("seed", "zone_count"), [(0, 4), (1, 4), (2, 40), (3, 101)])
def test_fit_matches_statsmodels(make_policies, encode_table, name, seed, zone_count):
    table, y, weight = make_policies(name, seed, 1000 + 25 * zone_count, zone_count)
    rows = encode_table(table, y, weight)
    power = 1.1 + 0.25 * seed
    fit = fit_glm(rows, get_family(name, power))
    expected, expected_scores = fit_statsmodels(rows, name, power)
    np.testing.assert_allclose(compute_scores(fit, rows), expected_scores, rtol=1e-7, atol=1e-7)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)
    assert fit.null_deviance == pytest.approx(expected.null_deviance, rel=1e-9)
    assert fit.format_notes() == []
    assert rows.compute_term(2, fit.coefficients, fit.fill_values) @ weight == pytest.approx(
        0, abs=1e-8 * np.abs(fit.coefficients).max() * len(y)
    )


@pytest.mark.parametrize(
    ("name", "target", "exposure", "deviance", "ageph", "bm"),
    [
        ("poisson", "nclaims", "expo", 87_299.012, -0.0075087, 0.0639598),
        ("gamma", "amount", "nclaims", 41_209.831, -0.0011789, 0.0085616),
        ("tweedie", "amount", "expo", 11_290_490.94, -0.0077632, 0.0745516),
    ],
)
def test_fit_matches_bemtpl97_values(
    public_data, encode_table, name, target, exposure, deviance, ageph, bm
):
    table = pd.read_csv(public_data("insurance-pricing/beMTPL97.csv.gz"), dtype={"postcode": str})
    table = table[table[exposure] > 0]
    inputs = ["ageph", "bm", "coverage", "power", "agec", "fuel", "use", "fleet"]
    encode_inputs = partial(encode_table, y=table[target], exposure=table[exposure].to_numpy(float))
    fit = fit_glm(encode_inputs(table[inputs]), get_family(name))
    assert fit.deviance == pytest.approx(deviance, rel=1e-7)
    assert fit.coefficients[:2].round(7).tolist() == [ageph, bm]
    if name == "poisson":
        assert fit.null_deviance == pytest.approx(89_880.240, rel=1e-7)

    with_postcode = fit_glm(encode_inputs(table[[*inputs, "postcode"]]), get_family(name))
    totals = table.groupby("postcode")[target].sum()
    assert with_postcode.separated_levels == tuple("postcode=" + totals.index[totals == 0])
    assert with_postcode.deviance < fit.deviance


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_exposure_equals_weighted_rate(make_policies, encode_table, name):
    table, counts, weight = make_policies("poisson", 4)
    exposure = counts + np.random.default_rng(0).integers(1, 4, len(counts))
    rows = encode_table(table, counts, weight, exposure)
    fit = fit_glm(rows, get_family(name))
    expected, scores = fit_statsmodels(
        encode_table(table, counts / exposure, weight * exposure), name
    )
    np.testing.assert_allclose(compute_scores(fit, rows), scores, atol=1e-8)
    assert fit.deviance == pytest.approx(expected.deviance, rel=1e-10)


@pytest.mark.parametrize(("row_count", "zone_count"), [(40_000, 4), (6_000, 120)])
def test_streamed_fit_matches_in_memory_fit(make_policies, encode_table, row_count, zone_count):
    table, y, weight = make_policies("tweedie", 5, row_count, zone_count)
    rows = encode_table(table, y, weight)
    family = get_family("tweedie")
    expected = fit_glm(rows, family)
    partitions = Partitions(split_rows(rows, 4))
    passes = []

    def map_reduce(function):
        passes.append(function)
        return partitions.map_reduce(function)

    fits = [fit_glm(partitions, family), fit_glm(map_reduce, family)]
    assert len(passes) == 2
    fits.append(fit_glm(map_reduce, family, max_cached_cells=0))
    assert len(passes) <= 2 + 10
    for fit in fits:
        np.testing.assert_allclose(fit.coefficients, expected.coefficients, rtol=1e-8, atol=1e-10)
        assert fit.deviance == pytest.approx(expected.deviance, rel=1e-12)


def test_cluster_fit_equals_local_fit(make_policies, encode_table):
    distributed = pytest.importorskip("distributed")
    table, y, weight = make_policies("poisson", 6, 3000, 110)
    blocks = split_rows(encode_table(table, y * (table.zone != "z007"), weight), 3)
    expected = fit_glm(Partitions(blocks), POISSON)
    options = {"n_workers": 1, "processes": False, "host": "127.0.0.1"}
    with distributed.Client(
        protocol="tcp://", dashboard_address="127.0.0.1:0", **options
    ) as client:
        fit = fit_glm(Partitions(client.scatter(blocks), client), POISSON)
    np.testing.assert_allclose(fit.coefficients, expected.coefficients, atol=1e-12)


@pytest.mark.parametrize("zone_count", [4, 110])
def test_collinear_terms_are_named_and_share_their_effect(make_policies, encode_table, zone_count):
    table, y, weight = make_policies("poisson", 7, 4000, zone_count)
    rows = encode_table(table, y, weight)
    expected = fit_glm(rows, POISSON)
    region = np.where(table.zone < "z002", "north", "south")
    wide = encode_table(table.assign(region=region, months=12 * table.age, one=0.1), y, weight)
    fit = fit_glm(wide, POISSON)
    assert fit.collinear_terms == ("age", "zone", "region", "months")
    np.testing.assert_allclose(compute_scores(fit, wide), compute_scores(expected, rows), atol=1e-8)
    age = expected.coefficients[0]
    np.testing.assert_allclose(fit.coefficients[[0, -2, -1]], [age / 2, age / 24, 0], rtol=1e-7)


@pytest.mark.parametrize("name", ["binomial", "poisson", "tweedie"])
@pytest.mark.parametrize("zone_count", [8, 101])
def test_level_without_events_gets_finite_coefficient(
    make_policies, encode_table, name, zone_count
):
    table, y, weight = make_policies(name, 8, 3500, zone_count)
    is_separated = (table.zone == "z001").to_numpy()
    rows = encode_table(table.drop(columns="value"), y * ~is_separated, weight)
    fit = fit_glm(rows, get_family(name))
    assert fit.separated_levels == ("zone=z001",)
    assert "'zone=z001'" in fit.format_notes()[0]
    assert fit.collinear_terms == ()
    kept_rows = rows.take(~is_separated)
    _, expected_scores = fit_statsmodels(kept_rows, name)
    np.testing.assert_allclose(compute_scores(fit, kept_rows), expected_scores, atol=1e-7)
    expected_events = np.count_nonzero(rows.y) * weight[is_separated].sum() / weight.sum()
    relativity = np.exp(fit.coefficients[rows.layout.columns.index("zone=z001")])
    assert relativity == pytest.approx(0.5 / (expected_events + 0.5))


def test_binomial_level_of_ones_and_missing_indicator_are_separated(make_policies, encode_table):
    table, y, _ = make_policies("binomial", 9)
    y[table.zone == "z002"] = 1
    y[table.value.isna()] = 0
    fit = fit_glm(encode_table(table, y), get_family("binomial"))
    assert fit.separated_levels == ("zone=z002", "value=(missing)")
    assert fit.coefficients[6] > 0 > fit.coefficients[-1]


@pytest.mark.parametrize("name", ["binomial", "poisson", "tweedie"])
@pytest.mark.parametrize("zone_count", [4, 101])
@pytest.mark.parametrize("max_marked", [6, 10_000])
def test_separating_input_is_named(make_policies, encode_table, name, zone_count, max_marked):
    table, y, weight = make_policies(name, 10, 3000, zone_count)
    leak = (y == 0) & (np.cumsum(y == 0) <= max_marked)
    rows = encode_table(table.assign(leak=leak), y, weight)
    with pytest.raises(SeparationError, match="Separation: 'leak' can"):
        fit_glm(rows, get_family(name))
    assert fit_glm(rows, get_family(name), ridge=1.0).coefficients[-1] < 0


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("poisson", -1, "'claims' is negative in 2 rows"),
        ("tweedie", -0.5, "'claims' is negative in 2 rows"),
        ("gamma", 0, "'claims' is 0 in 2 rows.*--family tweedie"),
        ("binomial", 2, r"'claims' is outside \[0, 1\] in 2 rows"),
    ],
)
def test_invalid_target_is_named(make_policies, encode_table, name, value, message):
    table, y, _ = make_policies(name, 11)
    y[[3, 900]] = value
    with pytest.raises(InputError, match=message):
        fit_glm(Partitions(split_rows(encode_table(table, y), 3)), get_family(name))


def test_target_without_events_is_refused(make_policies, encode_table):
    table, y, _ = make_policies("poisson", 12)
    with pytest.raises(InputError, match="is 0 in every training row"):
        fit_glm(encode_table(table, 0 * y), POISSON)


def test_non_convergence_is_reported(make_policies, encode_table, monkeypatch):
    table, y, _ = make_policies("gamma", 13)
    monkeypatch.setattr(newton, "_MAX_FALLBACK_ITERATIONS", 2)
    with pytest.raises(InputError, match="gamma fit of 'claims' did not converge"):
        fit_glm(encode_table(table, y), get_family("gamma"), tolerance=1e-30)


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("row_count", [600, 40_000])
@pytest.mark.parametrize("seed", range(3))
def test_extreme_rates_satisfy_score_equations(encode_table, name, row_count, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=row_count)
    zone = np.minimum(rng.geometric(0.5, row_count), 12)
    y = rng.poisson(np.exp(2 * x + zone)) + rng.random(row_count) * (name == "gamma")
    table = pd.DataFrame({"x": x, "tail": rng.pareto(1.5, row_count), "zone": zone.astype(str)})
    rows = encode_table(table, y)
    family = get_family(name)
    fit = fit_glm(rows, family)
    slopes, curvatures = family.compute_derivatives(rows.y, compute_scores(fit, rows))
    design = rows.build_design_matrix(fit.fill_values)
    assert (np.abs(slopes @ design) < 1e-7 * curvatures @ np.abs(design)).all()


def test_fit_is_invariant_to_units(make_policies, encode_table):
    table, y, weight = make_policies("tweedie", 14)
    rows = encode_table(table, y, weight)
    family = get_family("tweedie")
    rescaled = encode_table(table.assign(age=table.age + 1e8, value=table.value * 1e-12), y * 1e15)
    rescaled = replace(rescaled, weight=weight * 1e-9)
    expected = compute_scores(fit_glm(rows, family), rows) + np.log(1e15)
    np.testing.assert_allclose(
        compute_scores(fit_glm(rescaled, family), rescaled), expected, atol=1e-7
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_fit_without_varying_inputs_is_null_model(make_policies, encode_table, name):
    table, y, weight = make_policies(name, 15)
    family = get_family(name)
    for inputs in (table[[]], table[[]].assign(one=3.0, zone="a")):
        fit = fit_glm(encode_table(inputs, y, weight), family)
        assert family.link.compute_mean(fit.intercept) == pytest.approx(y @ weight / weight.sum())
        assert fit.deviance == pytest.approx(fit.null_deviance)
