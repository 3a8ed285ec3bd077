"""The classifier as a scikit-learn estimator."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlab.classifier.arrays import RowRoles, encode_groups, validate_incumbent
from fairlab.classifier.counts import count_decisions
from fairlab.classifier.criterion import MEASURES, PARITY_ONLY, FairnessCriterion
from fairlab.classifier.evaluation import (
    SplitEvaluator,
    evaluate_frontier,
    evaluate_incumbent,
)
from fairlab.classifier.groups import ProtectedGroups
from fairlab.classifier.operating_point import CutoffType, OperatingPoint, compute_positive_rate
from fairlab.classifier.plan import DEFAULT_GAMMA, build_default_strengths
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.report.columns import DIFFERENCE_COLUMNS, build_alternatives_table
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.selection import (
    PENALTIES,
    FittedPath,
    ModelSelection,
    SelectionSettings,
    fit_path,
    select_models,
)
from fairlab.classifier.signs import SignConstraints
from fairlab.core.arrays import Floats, Ints
from fairlab.core.errors import InputError
from fairlab.glm.data import ModelData
from fairlab.glm.problem import PenaltyGrid
from fairlab.metrics.rates import compute_accuracy
from fairlab.stats.sample_weight import validate_sample_weight

_OPTIONAL_NUMBERS = (
    "strength",
    "max_difference",
    "selection_rate",
    "threshold",
    "min_impact_ratio",
)


class FairLogisticRegression(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression with a penalty on the differences between groups' error rates.

    It minimises `log loss + n · strength · Σ φ(d·w) + gamma · ‖coef‖²`, where each `d` is a
    difference between two groups' mean rows. Predictions are deterministic, and need no
    sensitive features. Without `sensitive_features`, `fit` is plain logistic regression.

    Parameters
    ----------
    strength : float or None, default=None
        The penalty's weight per row. None fits a path of strengths under both penalties, and
        selects among them and their refinement on held-out folds, as `fairlab classify` does.
    penalty : {"abs", "squared"}, default="abs"
        `φ`, where `strength` is given.
    gamma : float, default=0.5
        The ridge, on the columns as given and not on the intercept. It equals `1 / 2C`.
    fp, fn, parity : bool, default=True, True, False
        Whether false positive, false negative and selection rates are compared.
    objective_weight : float, default=1.0
        Selection minimises `error + objective_weight · Σ differences`.
    max_difference : float or None, default=None
        Select instead the most accurate model whose training differences are within this.
        `fit` raises InputError if there is none.
    selection_rate : float or None, default=None
        The share of training rows that every model selects. If this and `threshold` are None,
        it is the selected class's share of `y`; without `sensitive_features`, `threshold` is 0.5.
    threshold : float or None, default=None
        In place of a rate: decide `classes_[1]` above this probability.
    selected : label or None, default=None
        The favourable class, which selection rates count. None means `classes_[1]`.
    min_impact_ratio : float or None, default=None
        Select instead the model of the highest training AUC whose lowest impact ratio reaches
        this. `fit` raises InputError if it finds none. `X` must not hold the sensitive features.
    keep_signs : bool, default=False
        Whether every coefficient must have the sign of plain logistic regression's, or be 0.
    refine : bool, default=True
        Whether a model optimized further on the selection objective is a candidate.
    min_group_size : int, default=30
        Smaller groups are fitted, but not compared.
    tol : float, default=1e-5
        The optimality residual at which a fit takes its last step. It leaves less than about
        `tol² / 2` of objective per row.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log odds of `classes_[1]`.
    threshold_ : float
        `predict` gives `classes_[1]` above this probability.
    method_ : str
        "baseline", "abs", "squared", "refined" or "alternative".
    groups_, small_groups_ : list of str
        All the groups, and those left out of some comparison for their size.
    differences_ : dict
        On the training rows, the largest minus the smallest rate of each measure.
    auc_, selection_rate_, impact_ratio_ : float
        On the training rows. The ratio is NaN without `sensitive_features`.
    reversed_features_ : list of str
        The features whose sign is opposite to that in plain logistic regression.
    frontier_ : DataFrame or None
        With `min_impact_ratio` or `incumbent`: the rows of `frontier.csv`, on the training rows.
    path_ : DataFrame
        Each fit's penalty, strength, residual, training accuracy and differences.

    Examples
    --------
    >>> import numpy as np
    >>> from fairlab import FairLogisticRegression
    >>> rng = np.random.default_rng(0)
    >>> group = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 3)) + np.outer(group, [1, 0, 0])
    >>> y = X[:, 0] + X[:, 1] + rng.logistic(size=2000) > 0
    >>> model = FairLogisticRegression(max_difference=0.05)
    >>> model.fit(X, y, sensitive_features=group).differences_["fpr"] <= 0.05
    True
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        strength: float | None = None,
        *,
        penalty: str = "abs",
        gamma: float = DEFAULT_GAMMA,
        fp: bool = True,
        fn: bool = True,
        parity: bool = False,
        objective_weight: float = 1.0,
        max_difference: float | None = None,
        selection_rate: float | None = None,
        threshold: float | None = None,
        selected: Any = None,
        min_impact_ratio: float | None = None,
        keep_signs: bool = False,
        refine: bool = True,
        min_group_size: int = 30,
        tol: float = 1e-5,
    ) -> None:
        self.strength = strength
        self.penalty = penalty
        self.gamma = gamma
        self.fp = fp
        self.fn = fn
        self.parity = parity
        self.objective_weight = objective_weight
        self.max_difference = max_difference
        self.selection_rate = selection_rate
        self.threshold = threshold
        self.selected = selected
        self.min_impact_ratio = min_impact_ratio
        self.keep_signs = keep_signs
        self.refine = refine
        self.min_group_size = min_group_size
        self.tol = tol

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        incumbent: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Numeric inputs. The ridge applies in their units, so standardize them first. In a
            sparse matrix, complete one-hot encodings of many levels stay sparse. Its other
            columns are copied to a dense array, of at most 2²⁸ cells.
        y : array-like of shape (n_samples,)
            The target, with two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            As in scikit-learn, a weight of 2 equals a repeated row. If the nonzero weights
            average below 1, `min_group_size` applies to the weights rescaled to a mean of 1.
        sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
            Group labels. Several attributes are intersected. If None, no penalty applies.
        incumbent : array-like of shape (n_samples,), default=None
            The current model's scores, for `frontier_`.

        Returns
        -------
        self : FairLogisticRegression
            The fitted estimator.
        """
        self._validate_parameters()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=[np.float64, np.float32])
        labels = self._encode_target(y)
        weights, weight_scale = validate_sample_weight(sample_weight, len(y))
        group_indices, self.groups_ = encode_groups(sensitive_features, len(y))
        roles = RowRoles(labels, group_indices, len(self.groups_), weights)
        has_alternatives = self.min_impact_ratio is not None or incumbent is not None
        data = roles.build_data(X, needs_dense_hessian=self.keep_signs or has_alternatives)
        settings = self._build_settings(data, sensitive_features is not None, has_alternatives)
        ranking = settings.ranking

        selection = self._select_model(data, settings, self.gamma * weight_scale)
        self.method_ = selection.selected_method
        rule = selection.rules[self.method_]
        evaluator = SplitEvaluator(RowScorer.from_data(data))
        if rule.path_index is None:
            counts = count_decisions(data, rule.decision_coefficients[None])[0]
        else:
            counts = selection.path.counts[rule.path_index]
        self._record_metrics(ranking, counts)
        self.auc_ = float(evaluator.scorer.compute_aucs(rule.decision_coefficients[None])[0])
        coefficients = data.scaler.unscale_coefficients(rule.log_odds)
        self.coef_ = coefficients[None, :-1]
        self.intercept_ = coefficients[-1:]
        self._cutoff = rule.cutoff
        self.threshold_ = rule.threshold

        names = list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(X.shape[1]))))
        baseline = selection.path.solution.coefficients[0]
        signs = SignConstraints.from_baseline(baseline, np.arange(len(names)))
        reversed_columns = np.sort(
            data.scaler.column_order[signs.find_reversals(rule.log_odds)[:-1]]
        )
        self.reversed_features_ = [names[column] for column in reversed_columns]
        self.frontier_ = None
        if selection.frontier:
            points = evaluate_frontier(selection.frontier, evaluator, evaluator)
            if incumbent is not None:
                scores = roles.build_data(validate_incumbent(incumbent, len(y)))
                evaluator = SplitEvaluator(RowScorer.from_data(scores))
                points.append(evaluate_incumbent(ranking.operating_point, evaluator, evaluator))
            self.frontier_ = build_alternatives_table(ranking, points, names)
        return self

    def _validate_parameters(self) -> None:
        for name in ("gamma", "objective_weight", "tol", *_OPTIONAL_NUMBERS):
            value = getattr(self, name)
            if value is None and name in _OPTIONAL_NUMBERS:
                continue
            is_fraction = name in _OPTIONAL_NUMBERS and name != "strength"
            check_scalar(value, name, Real, min_val=0, max_val=1 if is_fraction else None)
            if not np.isfinite(value) or (name in ("tol", "min_impact_ratio") and value == 0):
                raise InputError(f"{name} must be positive and finite, not {value}.")
        for name in ("fp", "fn", "parity", "keep_signs", "refine"):
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        check_scalar(self.min_group_size, "min_group_size", Integral, min_val=0)
        if self.penalty not in PENALTIES:
            raise InputError(f"penalty must be 'abs' or 'squared', not {self.penalty!r}.")

    def _encode_target(self, y: Any) -> Ints:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) > 2:
            target_type = type_of_target(y)
            raise InputError(f"Only binary classification is supported, and y is {target_type}.")
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {self.classes_[0]}. A classifier needs two.")
        return np.asarray(y == self.classes_[1]).astype(np.uint8)

    def _build_settings(
        self, data: ModelData, has_groups: bool, has_alternatives: bool
    ) -> SelectionSettings:
        classes = self.classes_.tolist()
        if self.selected is not None and self.selected not in classes:
            raise InputError(f"selected must be one of {classes}, not {self.selected!r}.")
        operating_point = OperatingPoint.from_options(
            self.selection_rate,
            self.threshold,
            is_positive_selected=self.selected is None or self.selected == classes[1],
            default_type=CutoffType.BASE_RATE if has_groups else CutoffType.PUBLISHED,
        )
        if has_alternatives:
            if not has_groups or self.strength is not None:
                raise InputError(
                    "min_impact_ratio and incumbent need sensitive_features, and strength=None."
                )
            operating_point.check_fixed_rate()
        criterion = self._build_criterion(data, has_groups, operating_point.threshold)
        columns = np.argsort(data.scaler.column_order)
        return SelectionSettings(
            ranking=ModelRanking(
                criterion, self.max_difference, operating_point, self.min_impact_ratio
            ),
            refine=self.refine and bool(criterion.is_enabled.any()),
            signed_columns=columns if self.keep_signs else None,
            input_columns=list(columns[:, None]) if has_alternatives else None,
            tolerance=self.tol,
        )

    def _build_criterion(
        self, data: ModelData, has_groups: bool, threshold: float
    ) -> FairnessCriterion:
        if not data.stratum_weights.sum(axis=0).all():
            raise InputError("sample_weight is zero for a whole class. A classifier needs two.")
        is_enabled = np.array([self.fp, self.fn, self.parity]) & has_groups
        if self.min_impact_ratio is not None:
            is_enabled = PARITY_ONLY
        classes = [str(label) for label in self.classes_]
        groups = ProtectedGroups(
            "sensitive_features", self.groups_, "y", classes, data.stratum_weights
        )
        if has_groups:
            groups.check_variation()
        criterion = groups.build_criterion(
            is_enabled, self.min_group_size, self.objective_weight, threshold
        )
        is_small = ~criterion.is_compared[is_enabled].all(axis=0)
        self.small_groups_ = [self.groups_[index] for index in np.flatnonzero(is_small)]
        return criterion

    def _select_model(
        self, data: ModelData, settings: SelectionSettings, gamma: float
    ) -> ModelSelection:
        has_penalty = bool(settings.ranking.criterion.is_enabled.any())
        if self.strength is None and (has_penalty or settings.input_columns is not None):
            weights = build_default_strengths() * data.total_weight
            grid = PenaltyGrid.from_broadcast([[False], [True]], weights, gamma)
            selection = select_models(data, settings, grid, np.ones(len(grid), bool))
        else:
            weight = self.strength * data.total_weight if self.strength and has_penalty else 0.0
            grid = PenaltyGrid.from_broadcast(
                self.penalty == "squared", np.unique([0.0, weight]), gamma
            )
            search, path = fit_path(data, settings, grid, exact_basis=False)
            settings.ranking.operating_point.check_rate(data, search.baseline_counts)
            method = self.penalty if weight else "baseline"
            selection = ModelSelection(path, {method: path.get_rule(len(grid) - 1)}, method, {}, [])
        self._record_path(data, grid, selection.path, settings.ranking.criterion)
        return selection

    def _record_path(
        self, data: ModelData, grid: PenaltyGrid, path: FittedPath, criterion: FairnessCriterion
    ) -> None:
        solution = path.solution
        differences = criterion.compute_differences(path.counts).T
        columns = {
            "penalty": np.where(grid.is_squared, "squared", "abs"),
            "strength": grid.weight / data.total_weight,
            "residual": solution.residual,
            "converged": solution.converged,
            "accuracy": compute_accuracy(path.counts),
            **dict(zip(DIFFERENCE_COLUMNS, differences, strict=True)),
        }
        first_row = 0 if self.strength is None else len(grid) - 1
        self.path_ = pd.DataFrame({name: values[first_row:] for name, values in columns.items()})
        if not solution.converged.all():
            message = f"A fit stopped at a residual of {solution.residual.max():.2g}, above tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if solution.separated.any():
            message = "Some rows are separable, so at gamma=0 the coefficients have no optimum."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def _record_metrics(self, ranking: ModelRanking, counts: Floats) -> None:
        """Set the training metrics, or raise InputError if they miss the limit."""
        has_differences = ranking.criterion.is_enabled.any()
        if has_differences and not ranking.meets_limit(counts):
            if self.min_impact_ratio is not None:
                raise InputError(
                    f"min_impact_ratio: no model found reaches {self.min_impact_ratio} at this "
                    "selection rate. Lower it, or add inputs."
                )
            raise InputError(
                f"max_difference: no model keeps its differences within {self.max_difference}; "
                f"the nearest has {ranking.criterion.compute_max_difference(counts):.4f}. Raise "
                "the limit."
            )
        differences = ranking.criterion.compute_differences(counts).tolist()
        self.differences_ = dict(zip(MEASURES, differences, strict=True)) if has_differences else {}
        positive_rate = float(compute_positive_rate(counts))
        self.selection_rate_ = ranking.operating_point.convert_rate(positive_rate)
        self.impact_ratio_ = float(ranking.compute_impact_ratio(counts))

    def _compute_log_odds(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32])
        return np.asarray(X @ self.coef_[0] + self.intercept_[0])

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds minus those of `threshold_`, positive for `classes_[1]`."""
        return self._compute_log_odds(X) - self._cutoff

    def predict(self, X: Any) -> Any:
        """Return the predicted class of each row of `X`."""
        decision = self.decision_function(X) > 0
        return self.classes_[decision.astype(np.intp)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of `classes_`, of shape (n_samples, 2)."""
        return np.asarray(expit(np.outer(self._compute_log_odds(X), [-1.0, 1.0])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
