"""The hyperparameter grid and the splits of a sweep, from the options or from the data size."""

from dataclasses import dataclass

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.spec.types import ClassifierSpec, GridRange

MAX_FITS = 2_000_000
DEFAULT_GAMMA = 0.5
"""The ridge of scikit-learn's default logistic regression."""

_DEFAULT_WEIGHT_COUNT = 14
_EXPLICIT_WEIGHT_COUNT = 21
_DEFAULT_GAMMA_COUNT = 5
_EXPLICIT_GAMMA_COUNT = 6
_LARGE_SAMPLE_ROWS = 30_000


@dataclass(frozen=True)
class SweepPlan:
    """The fits of a sweep, and how the rows are split for them."""

    weights: Floats
    """Ascending from 0, which is always fitted as the baseline."""
    is_zero_selectable: bool
    """Whether 0 is on the requested grid, so that a penalty may select it."""
    weights_are_per_row: bool
    """Whether `weights` must be multiplied by the number of rows fitted."""
    gammas: Floats
    has_explicit_gamma: bool
    """If true, each weight gets its own gamma. Otherwise all use the baseline's."""
    has_unscaled_ridge: bool
    """Whether the ridge applies to the columns as given, rather than to standardized ones."""
    is_stratified: bool
    fold_count: int
    """0 if there is only one gamma, and so nothing to validate."""
    spec: ClassifierSpec
    seed: int

    @staticmethod
    def from_spec(
        spec: ClassifierSpec, row_count: float, column_count: int, seed: int
    ) -> "SweepPlan":
        """Plan the sweep for a design matrix of `row_count` rows and `column_count` columns."""
        weight_count, gamma_count = _get_grid_shape(spec)
        weights = (
            _expand_range(spec.weight, weight_count)
            if spec.weight
            else build_default_strengths(weight_count)
        )
        if spec.gamma:
            gammas = _expand_range(spec.gamma, gamma_count)
        else:
            # In a large sample the ridge has little effect, and validating it dominates the time.
            min_rows = min(100 * (column_count + 1), max(_LARGE_SAMPLE_ROWS, 10 * column_count))
            if row_count * (1 - spec.test_size) >= min_rows and spec.gamma_res is None:
                gamma_count = 1
            gammas = DEFAULT_GAMMA * np.geomspace(1, 256, gamma_count)
        return SweepPlan(
            weights=np.union1d(weights, [0.0]),
            is_zero_selectable=bool((weights == 0).any()),
            weights_are_per_row=spec.weight is None,
            gammas=gammas,
            has_explicit_gamma=spec.gamma is not None,
            has_unscaled_ridge=spec.weight is not None and spec.gamma is not None,
            is_stratified=spec.weight is None,
            fold_count=spec.num_of_folds if len(gammas) > 1 else 0,
            spec=spec,
            seed=seed,
        )

    def scale_weights(self, row_count: float) -> Floats:
        return self.weights * row_count if self.weights_are_per_row else self.weights

    @property
    def fit_count(self) -> int:
        """The number of fits in the sweep, including identical ones."""
        path_fits = 2 * len(self.weights)
        fold_fits = len(self.gammas) * (path_fits if self.has_explicit_gamma else 1)
        return self.spec.num_of_runs * (self.fold_count * fold_fits + path_fits)


def build_default_strengths(count: int = _DEFAULT_WEIGHT_COUNT) -> Floats:
    """Return the default penalty weights per row: 0, then log-spaced from 0.001 to 1."""
    return np.append(0.0, np.geomspace(1, 0.001, count - 1)[::-1])


def check_grid_size(spec: ClassifierSpec) -> None:
    """Raise InputError if the sweep needs more than `MAX_FITS` fits."""
    weight_count, gamma_count = _get_grid_shape(spec)
    fold_fits = gamma_count * (2 * weight_count if spec.gamma else 1)
    fit_count = spec.num_of_runs * (spec.num_of_folds * fold_fits + 2 * weight_count)
    if fit_count > MAX_FITS:
        raise InputError(
            f"weight_res {weight_count:,}, gamma_res {gamma_count:,}, num_of_folds "
            f"{spec.num_of_folds:,} and num_of_runs {spec.num_of_runs:,} require {fit_count:,} "
            f"fits, and the limit is {MAX_FITS:,}. Lower one of them."
        )


def _get_grid_shape(spec: ClassifierSpec) -> tuple[int, int]:
    return (
        spec.weight_res or (_EXPLICIT_WEIGHT_COUNT if spec.weight else _DEFAULT_WEIGHT_COUNT),
        spec.gamma_res or (_EXPLICIT_GAMMA_COUNT if spec.gamma else _DEFAULT_GAMMA_COUNT),
    )


def _expand_range(bounds: GridRange, count: int) -> Floats:
    return np.linspace(bounds.gt, bounds.lt, count if bounds.gt != bounds.lt else 1)
