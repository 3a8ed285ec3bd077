"""Random markets, and a row-by-row oracle that does not use the moment formulas."""

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st

from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm
from fairlab.spec.types import ManipulationSpec, StrategicSpec
from fairlab.strategic.fitting.models import ModelFits
from fairlab.strategic.game.market import MarketAssumptions
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.game.response import compute_best_response
from fairlab.strategic.inputs.settings import build_market

seeds = st.integers(0, 2**32 - 1)
costs = st.sampled_from(["squared", "euclidean"])

LAYOUT = ColumnLayout(
    (
        InputTerm("years"),
        InputTerm("mass", has_missing=True),
        InputTerm("income"),
        InputTerm("flag"),
        InputTerm("region", ("east", "north", "south")),
    )
)


@dataclass
class RandomGame:
    rows: EncodedRows
    market: MarketAssumptions
    rng: np.random.Generator

    def __post_init__(self):
        self.population = CustomerPopulation.from_rows(self.rows)
        self.fits = ModelFits(self.population, self.market)

    def compute_mean(self, values):
        return np.average(values, axis=0, weights=self.rows.weight)

    def build_design(self, rows=None):
        return (self.rows if rows is None else rows).build_design_matrix(
            self.rows.compute_fill_values()
        )

    def compute_reports(self, coefficients):
        """Return the rows as a misreporter would report them against `coefficients`."""
        response = compute_best_response(self.market, coefficients, self.rows)
        inputs = response.compute_reported_numbers(self.rows)
        for categorical, (source_columns, reported_column) in response.switches.items():
            first_column = min(categorical.columns)
            levels = inputs[categorical.term_index]
            is_source = np.isin(levels + first_column, source_columns)
            inputs[categorical.term_index] = np.where(
                is_source, reported_column - first_column, levels
            )
        return replace(self.rows, inputs=tuple(inputs))

    def compute_strategic_mse(self, model):
        share = self.market.share
        truthful, misreported = (
            self.compute_mean(
                (self.build_design(rows) @ model.coefficients + model.intercept - self.rows.y) ** 2
            )
            for rows in (self.rows, self.compute_reports(model.coefficients))
        )
        return (1 - share) * truthful + share * misreported

    def compute_objective(self, coefficients, reported):
        """Return each customer's objective: the signed quote plus the cost of the report."""
        market = self.market
        true = self.rows.inputs
        total = market.sign * self.build_design(reported) @ coefficients
        misreporting_cost = np.zeros(len(self.rows))
        for numeric in market.numeric_inputs:
            move = np.nan_to_num(reported.inputs[numeric.term_index] - true[numeric.term_index])
            misreporting_cost += (
                (numeric.cost * move) ** 2 if market.is_euclidean else numeric.cost * move**2
            )
        for categorical in market.categorical_inputs:
            total += categorical.cost * (
                reported.inputs[categorical.term_index] != true[categorical.term_index]
            )
        return total + (np.sqrt(misreporting_cost) if market.is_euclidean else misreporting_cost)

    def sample_reports(self, center, count=60):
        """Yield feasible reports at random distances from `around`."""
        size = len(self.rows)
        for _ in range(count):
            inputs, step_scale = list(center.inputs), 10 ** self.rng.uniform(-3, 1)
            for numeric in self.market.numeric_inputs:
                move_std = self.population.std[numeric.column] * step_scale
                move = self.rng.normal(0, move_std, size) * (self.rng.random(size) < 0.6)
                moved = inputs[numeric.term_index] + (np.rint(move) if numeric.is_integer else move)
                inputs[numeric.term_index] = np.clip(moved, numeric.lower, numeric.upper)
            for categorical in self.market.categorical_inputs:
                other = self.rng.integers(len(categorical.columns), size=size)
                inputs[categorical.term_index] = np.where(
                    self.rng.random(size) < 0.3, other, inputs[categorical.term_index]
                )
            yield EncodedRows(center.layout, center.row_index, tuple(inputs))


def make_random_game(seed, cost="squared", constrained=False, share=None, size=60):
    """Return a game with correlated inputs, missing values, a category and, at random, weights."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=size)
    years = np.rint(np.clip(40 + 6 * common + rng.normal(0, 6, size), 18, 65))
    mass = np.clip(27 + 2 * common + rng.normal(0, 3, size), 15, 40)
    income = rng.lognormal(10, 0.4, size)
    flag = (rng.permutation(size) < size / 3).astype(float)
    region = rng.permutation(size) % 3
    standard = np.column_stack(
        [years / 8, mass / 4, income / 1e4, flag * 2, region == 1, region == 2]
    )
    y = 100 * (standard @ rng.normal(size=6) + rng.normal(size=size))
    mass[rng.permutation(size) < size / 5] = np.nan
    weight = rng.uniform(0.5, 3, size) if rng.random() < 0.5 else None
    rows = EncodedRows(
        LAYOUT, np.arange(size), (years, mass, income, flag, region), y, weight=weight
    )

    rules = {int(rng.integers(4)): ManipulationSpec(verified=rng.random() < 0.5)}
    if constrained:
        candidate_rules = {
            0: ManipulationSpec(min=18, max=65, integer=rng.random() < 0.7),
            1: ManipulationSpec(min=15, max=40),
            2: ManipulationSpec(min=0, max=income.max() if cost == "euclidean" else None),
            3: ManipulationSpec(min=0, max=1, integer=True),
            4: ManipulationSpec(switch_cost=rng.uniform(10, 200)),
        }
        rules |= {term: rule for term, rule in candidate_rules.items() if rng.random() < 0.85}
    spec = StrategicSpec(
        cost=cost,
        cost_scale=10 ** rng.uniform(-1.3, 0.3),
        share=rng.choice([0.2, 0.5, 1.0]) if share is None else share,
        prize=rng.choice(["low", "high"]),
    )
    return RandomGame(rows, build_market(spec, rules, CustomerPopulation.from_rows(rows)), rng)
