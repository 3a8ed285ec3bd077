"""The frontier of AUC against impact ratio, and the alternative for a required ratio.

The model for a ratio depends on that ratio alone, and not on the one that was requested. So a
second run with a frontier point's ratio saves exactly that point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from fairlab.classifier.alternatives.candidates import Candidate, evaluate_candidates
from fairlab.classifier.alternatives.elimination import drop_each_input, eliminate_backward
from fairlab.classifier.alternatives.loss import RidgeLogLoss
from fairlab.classifier.alternatives.ratio_search import RatioSearch
from fairlab.classifier.alternatives.smoothed_ratio import SmoothedRatioProblem
from fairlab.classifier.criterion import find_stable_argmin
from fairlab.classifier.search import LinearRule, ModelSearch
from fairlab.core.arrays import Floats, Ints
from fairlab.optimize.sqp import SqpState

TARGET_RATIOS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)


class FrontierMethod(StrEnum):
    BASELINE = "baseline"
    DROPPED_INPUT = "dropped_input"
    ELIMINATION = "elimination"
    ALTERNATIVE = "alternative"
    INCUMBENT = "incumbent"


@dataclass(frozen=True)
class FrontierModel:
    method: FrontierMethod
    rule: LinearRule
    dropped_inputs: tuple[int, ...] = ()
    min_impact_ratio: float = np.nan
    """For an alternative: the option value that selects it."""


def search_alternatives(
    search: ModelSearch, gamma: float, input_columns: Sequence[Ints], path_fits: Floats
) -> tuple[list[FrontierModel], LinearRule | None]:
    """Return the frontier, and the model for `min_impact_ratio` if one was found.

    The alternative for a ratio has the best training AUC of the models that reach it: the
    solutions of the smoothed problem, the refits without inputs, and the log odds `path_fits`.
    """
    search = replace(search, scorer=search.scorer.to_column_major())
    loss = RidgeLogLoss.from_scorer(search.scorer, gamma)
    baseline = SqpState(
        search.baseline.log_odds, loss.compute_inverse_hessian(search.baseline.log_odds)
    )
    single_drops = drop_each_input(search, loss, baseline, input_columns)
    elimination_steps = eliminate_backward(search, loss, baseline, input_columns)
    frontier = [FrontierModel(FrontierMethod.BASELINE, search.baseline)]
    for index, candidate in enumerate(single_drops):
        frontier.append(FrontierModel(FrontierMethod.DROPPED_INPUT, candidate.rule, (index,)))
    for dropped_inputs, candidate in elimination_steps:
        frontier.append(FrontierModel(FrontierMethod.ELIMINATION, candidate.rule, dropped_inputs))

    required_ratio = search.ranking.min_impact_ratio
    solutions = _solve_targets(search, loss, baseline)
    candidates = [
        *(candidate for target, candidate in solutions.items() if target in TARGET_RATIOS),
        *evaluate_candidates(search, path_fits),
        *single_drops,
        *(candidate for _, candidate in elimination_steps),
    ]
    if search.signs is not None:
        candidates = [
            candidate
            for candidate in candidates
            if (search.signs.signs * candidate.rule.log_odds >= 0).all()
        ]
    alternative = None
    for target, solution in sorted(solutions.items()):
        rule = _find_most_accurate([*candidates, solution], target)
        if rule is not None:
            frontier.append(FrontierModel(FrontierMethod.ALTERNATIVE, rule, (), target))
            if target == required_ratio:
                alternative = rule
    return frontier, alternative


def _solve_targets(
    search: ModelSearch, loss: RidgeLogLoss, baseline: SqpState
) -> dict[float, Candidate]:
    """Solve for each ratio above the baseline's, from the last of `TARGET_RATIOS` that was met."""
    ratio_search = RatioSearch(search, SmoothedRatioProblem.from_search(search, loss))
    start = ratio_search.build_start(baseline)
    baseline_candidate = start.candidate
    solutions = {}
    for target in sorted({*TARGET_RATIOS, search.ranking.min_impact_ratio or TARGET_RATIOS[0]}):
        if baseline_candidate.meets_ratio(target):
            continue
        solution = ratio_search.reach_ratio(start, target)
        solutions[target] = solution.candidate
        if target in TARGET_RATIOS and solution.candidate.meets_ratio(target):
            start = solution
    return solutions


def _find_most_accurate(candidates: Sequence[Candidate], target: float) -> LinearRule | None:
    """Return the rule of the highest AUC above 0.5 that meets `target`, if there is one."""
    aucs = np.array([candidate.auc for candidate in candidates])
    is_eligible = np.array([candidate.meets_ratio(target) for candidate in candidates])
    is_eligible &= aucs > 0.5
    if not is_eligible.any():
        return None
    return candidates[find_stable_argmin(np.where(is_eligible, -aucs, np.inf))].rule
