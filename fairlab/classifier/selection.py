"""Fit each method's model on the training rows, and select a method on held-out folds of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairlab.classifier.alternatives.frontier import FrontierModel, search_alternatives
from fairlab.classifier.calibration import (
    calibrate_rule,
    calibrate_through_cutoff,
    compute_base_log_odds,
)
from fairlab.classifier.counts import count_decisions
from fairlab.classifier.criterion import find_stable_argmin
from fairlab.classifier.folds import iterate_folds
from fairlab.classifier.operating_point import CutoffType
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.refinement import refine_rules
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.search import LinearRule, ModelSearch
from fairlab.classifier.signs import SignConstraints
from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.glm.data import ModelData
from fairlab.glm.path import DEFAULT_TOLERANCE, PathSolution, solve_path
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.metrics.rates import compute_accuracy

PENALTIES = ("abs", "squared")

_FOLD_TOLERANCE = 1e-5
_REFINEMENT_TOLERANCE = 2e-4
_FOLD_REFINEMENT_TOLERANCE = 3e-3
_VALIDATION_WEIGHT = 1 / 3
_BASELINE_MARGIN = 0.4  # times the sum of 1 / denominator over the compared rates
_REFINEMENT_MARGIN = 0.0015  # refinement wins near-ties


@dataclass(frozen=True)
class SelectionSettings:
    """The options of `select_models`. Column indices are in the solver's order."""

    ranking: ModelRanking
    refine: bool = True
    signed_columns: Ints | None = None
    """The columns whose coefficients must keep the baseline's sign."""
    input_columns: Sequence[Ints] | None = None
    """The columns of each input. If set, the frontier of alternatives is searched."""
    seed: int = 0
    tolerance: float = DEFAULT_TOLERANCE


@dataclass(frozen=True)
class FittedPath:
    """A solved grid at the operating point."""

    solution: PathSolution
    rules: Floats
    """The decision coefficients of each fit."""
    counts: Floats
    """The training confusion counts of each fit."""

    def get_rule(self, index: int) -> LinearRule:
        return LinearRule.from_log_odds(self.solution.coefficients[index], self.rules[index], index)


@dataclass(frozen=True)
class ModelSelection:
    """The path, the model of each method, and the selected method."""

    path: FittedPath
    rules: dict[str, LinearRule]
    selected_method: str
    validation_costs: dict[str, float]
    """Each method's objective on the held-out folds. Empty if the training rows decided."""
    frontier: list[FrontierModel]


def fit_path(
    data: ModelData, settings: SelectionSettings, grid: PenaltyGrid, exact_basis: bool = True
) -> tuple[ModelSearch, FittedPath]:
    """Solve `grid`, whose first entry is the baseline. Refinement needs an `exact_basis`."""
    ranking = settings.ranking
    penalty_matrix = ranking.criterion.build_penalty_matrix(data.stratum_sums)
    problem = PenalizedProblem.from_data(data, penalty_matrix, exact_basis)
    solution = solve_path(problem, grid, settings.tolerance)
    signs = None
    if settings.signed_columns is not None:
        signs = SignConstraints.from_baseline(solution.coefficients[0], settings.signed_columns)
        solution = signs.constrain_path(problem, grid, solution)
    scorer = RowScorer.from_data(data)
    path = FittedPath(
        solution, *ranking.operating_point.apply_cutoff(scorer, solution.coefficients)
    )
    return ModelSearch(problem, scorer, ranking, signs, path.get_rule(0), path.counts[0]), path


def select_models(
    data: ModelData, settings: SelectionSettings, grid: PenaltyGrid, is_selectable: Mask
) -> ModelSelection:
    """Solve `grid`, whose first entry is the baseline, and select among `is_selectable`.

    An unconverged fit is never selected. A method with no eligible fit is omitted.
    """
    ranking = settings.ranking
    search, path = fit_path(data, settings, grid)
    ranking.operating_point.check_rate(data, search.baseline_counts)
    rules = _select_path_rules(search, path, grid, is_selectable)
    if not rules:
        raise RuntimeError(
            "No fit converged: the smallest optimality residual was "
            f"{path.solution.residual.min():.2g}. Increase gamma."
        )
    if settings.refine and ranking.min_impact_ratio is None:
        rules["refined"] = _calibrate_refined(
            search, _find_refined_rule(search, path, _REFINEMENT_TOLERANCE)
        )

    validation_counts = None
    if not ranking.has_limit and ranking.criterion.is_enabled.any() and _can_overfit(search):
        validation_counts = _cross_validate(search, settings, grid, rules)
    validation_costs = {}
    if validation_counts is not None:
        costs = ranking.compute_cost(validation_counts).tolist()
        validation_costs = dict(zip(rules, costs, strict=True))
    method = _select_method(search, rules, validation_counts)

    frontier: list[FrontierModel] = []
    if settings.input_columns is not None:
        path_fits = path.solution.coefficients[path.solution.converged]
        frontier, alternative = search_alternatives(
            search, float(grid.gamma[0]), settings.input_columns, path_fits
        )
        if alternative is not None:
            method = "alternative"
            rules[method] = alternative
    rules = {"constant": _build_constant_rule(search), **rules}
    return ModelSelection(path, rules, method, validation_costs, frontier)


def _select_path_rules(
    search: ModelSearch, path: FittedPath, grid: PenaltyGrid, is_selectable: Mask
) -> dict[str, LinearRule]:
    """Return the baseline, and each penalty's best rule on the training rows."""
    costs = search.ranking.compute_cost(path.counts)
    candidates = {
        "baseline": (np.arange(len(grid)) == 0) & (grid.weight == 0),
        "abs": is_selectable & ~grid.is_squared,
        "squared": is_selectable & grid.is_squared,
    }
    rules = {}
    for method, is_candidate in candidates.items():
        method_costs = np.where(is_candidate & path.solution.converged, costs, np.inf)
        if (index := search.find_best_rule(path.rules, path.counts, method_costs)) is not None:
            rules[method] = path.get_rule(index)
    return rules


def _find_refined_rule(search: ModelSearch, path: FittedPath, tolerance: float) -> Floats:
    """Return the best of the path and of the refinements of its first and its best model."""
    ranking = search.ranking
    rules = path.rules[path.solution.converged]
    counts = path.counts[path.solution.converged]
    min_accuracy = ranking.compute_min_accuracy(counts[0])

    def compute_cost(counts: Floats) -> Floats:
        return np.where(
            compute_accuracy(counts) >= min_accuracy, ranking.compute_expected_cost(counts), np.inf
        )

    best = search.find_best_rule(rules, counts, compute_cost(counts)) or 0
    refined, refined_counts = refine_rules(
        search, rules[sorted({0, best})], compute_cost, tolerance
    )
    rules = np.concatenate([rules[[best]], refined])
    counts = np.concatenate([counts[[best]], refined_counts])
    return np.asarray(rules[search.find_best_rule(rules, counts, compute_cost(counts)) or 0])


def _can_overfit(search: ModelSearch) -> bool:
    """Return False if the rows are so many that the training cost is near that on new rows."""
    is_subsampled = search.refinement_rows is not search.scorer
    return not (is_subsampled and search.has_rows_for(search.problem.dimension))


def _cross_validate(
    search: ModelSearch,
    settings: SelectionSettings,
    grid: PenaltyGrid,
    rules: dict[str, LinearRule],
) -> Floats | None:
    """Fit each method again without each fold, and return its counts on all held-out rows.

    A penalty keeps the weight per row that it has in `rules`. None means that no fold is usable.
    """
    settings = replace(settings, tolerance=max(settings.tolerance, _FOLD_TOLERANCE))
    grid = grid[[0, *(rule.path_index for rule in rules.values() if rule.path_index is not None)]]
    fold_counts = []
    for train, holdout in iterate_folds(search.scorer, search.baseline.log_odds, settings.seed):
        share = train.total_weight / search.data.total_weight
        fold_search, path = fit_path(train, settings, replace(grid, weight=grid.weight * share))
        if not path.solution.converged.all():
            continue
        coefficients = path.rules[1:]
        if "refined" in rules:
            refined = _find_refined_rule(fold_search, path, _FOLD_REFINEMENT_TOLERANCE)
            coefficients = np.vstack([coefficients, refined])
        fold_counts.append(count_decisions(holdout, coefficients))
    return np.sum(fold_counts, axis=0) if fold_counts else None


def _select_method(
    search: ModelSearch, rules: dict[str, LinearRule], validation_counts: Floats | None
) -> str:
    """Return the method of the least estimated cost on new rows.

    The training cost is too low. The held-out cost is too high and noisy, as its models were
    fitted on half of the rows. The estimate is a weighted mean of both. If the baseline's
    differences are insignificant, another method must win by more the fewer rows the rates have.
    """
    ranking = search.ranking
    if ranking.min_impact_ratio is not None:
        return next(iter(rules))
    coefficients = np.array([rule.decision_coefficients for rule in rules.values()])
    counts = count_decisions(search.data, coefficients)
    if ranking.has_limit or not ranking.criterion.is_enabled.any():
        return list(rules)[find_stable_argmin(ranking.compute_cost(counts))]
    costs = ranking.compute_expected_cost(counts)
    if validation_counts is not None:
        costs += _VALIDATION_WEIGHT * (ranking.compute_expected_cost(validation_counts) - costs)
    if not ranking.criterion.has_significant_difference(search.baseline_counts):
        sizes = ranking.criterion.list_denominators(search.data.stratum_weights)
        costs -= _BASELINE_MARGIN * (1 / sizes).sum() * np.equal(list(rules), "baseline")
    costs -= _REFINEMENT_MARGIN * np.equal(list(rules), "refined")
    return list(rules)[find_stable_argmin(costs)]


def _calibrate_refined(search: ModelSearch, rule: Floats) -> LinearRule:
    operating_point = search.ranking.operating_point
    if operating_point.cutoff_type is CutoffType.THRESHOLD:
        cutoff = operating_point.threshold_log_odds
        return LinearRule(rule, calibrate_through_cutoff(search.scorer, rule, cutoff), cutoff)
    return LinearRule(rule, *calibrate_rule(search.data, rule))


def _build_constant_rule(search: ModelSearch) -> LinearRule:
    log_odds = np.zeros(len(search.problem.basis))
    log_odds[-1] = compute_base_log_odds(search.data)
    return LinearRule.from_log_odds(
        log_odds, search.ranking.operating_point.apply_threshold(log_odds)
    )
