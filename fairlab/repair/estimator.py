"""The repair as scikit-learn estimators."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import Any, ClassVar, Self, get_args

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.errors import InputError, format_list
from fairlab.core.parallel import limit_blas_threads
from fairlab.core.rows import EncodedRows
from fairlab.core.types import FamilyName, WeightType
from fairlab.glm.families import Family, get_family
from fairlab.glm.fit import SeparationError, fit_glm
from fairlab.glm.links import Link
from fairlab.proxy_analysis.inputs import ProxyInputs
from fairlab.proxy_analysis.row_statistics import RowStatistics, compute_moments
from fairlab.repair.arrays import build_rows
from fairlab.repair.constraints import apply_margin, build_design_problem
from fairlab.repair.objective import DevianceObjective, LeastSquaresObjective, TrainingObjective
from fairlab.repair.solver import Certificate, find_certificate, verify_no_proxy
from fairlab.spec.types import ProxySpec
from fairlab.stats.sample_weight import validate_sample_weight

_SEPARATION_RIDGE = 1.0

_PARAMETERS_DOC = """epsilon : float or None, default=None
        The association that makes a proxy. None is 0.05, lowered for a small group.
    delta : float, default=0.05
        The influence that makes a proxy.
    margin : float, default=2.0
        The standard errors by which the fit stays below the thresholds.
    terms : sequence of hashable or None, default=None
        A label for each column of X. Columns with one label, such as the one-hot columns of a
        categorical input, form one term. None makes each column a term, labelled by its name
        in a DataFrame and otherwise by its index.
    exempt : sequence of hashable, default=()
        The labels of the terms that a business need justifies.
    exempt_tolerance : float, default=0.05
        How far a component's association may exceed that of the exempt terms.
    keep_signs : bool, default=False
        Whether each coefficient must keep the sign of the unconstrained fit, or be 0.
    weight_type : {"sampling", "frequency"}, default="sampling"
        With "frequency", the margin counts a weight of 2 as two rows.
    random_state : int, default=0
        The seed of the search's random starts."""


class _ProxyFreeModel(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share: a linear score with no proxy."""

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 0.05,
        margin: float = 2.0,
        terms: Sequence[Hashable] | None = None,
        exempt: Sequence[Hashable] = (),
        exempt_tolerance: float = 0.05,
        keep_signs: bool = False,
        weight_type: WeightType = "sampling",
        random_state: int = 0,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.margin = margin
        self.terms = terms
        self.exempt = exempt
        self.exempt_tolerance = exempt_tolerance
        self.keep_signs = keep_signs
        self.weight_type = weight_type
        self.random_state = random_state

    def _fit_model(
        self, X: Floats, y: Floats, family: Family, sample_weight: Any, sensitive_features: Any
    ) -> tuple[Floats, Floats]:
        """Return the repaired model and the unconstrained one, each with its intercept last."""
        self._validate_parameters()
        order, spans, is_exempt = self._group_columns(X.shape[1])
        weight, _ = validate_sample_weight(sample_weight, len(X))
        rows = build_rows(X[:, order], y, weight, self.weight_type, sensitive_features)
        with limit_blas_threads():
            objective, original = _fit_unconstrained(rows, family)
            self.certificate_: Certificate | None = None
            model = original
            if sensitive_features is not None:
                model = self._repair_model(rows, spans, is_exempt, objective, original)
        self.is_unchanged_ = model is original
        inverse = np.append(np.argsort(order), -1)
        return model[inverse], original[inverse]

    def _repair_model(
        self,
        rows: EncodedRows,
        spans: Sequence[slice],
        is_exempt: Mask,
        objective: TrainingObjective,
        original: Floats,
    ) -> Floats:
        settings = ProxySpec(
            epsilon=() if self.epsilon is None else (self.epsilon,),
            delta=self.delta,
            exempt_tolerance=self.exempt_tolerance,
        )
        statistics = RowStatistics.from_rows(rows)
        inputs = ProxyInputs.from_statistics(settings, rows.layout, statistics, original[:-1])
        problem = build_design_problem(inputs, spans, is_exempt, np.zeros(len(rows.inputs), bool))
        if self.keep_signs:
            if any(map(problem.has_collinear_columns, spans)):
                raise InputError(
                    "keep_signs: the columns of one term are collinear, so their signs are not "
                    "determined. Drop a reference level from each one-hot input."
                )
            problem = replace(problem, signs=np.sign(original[:-1]))
        model = original
        self.certificate_ = find_certificate(problem, original)
        if self.certificate_ is None:
            lowered = apply_margin(problem, inputs, self.margin)
            result = objective.solve_repair(lowered, original, self.random_state)
            self.certificate_ = result.certificate
            model = objective.complete_model(result.coefficients)
        if not verify_no_proxy(problem, model):
            raise RuntimeError("The exact search did not confirm the certified model.")
        return model

    def _validate_parameters(self) -> None:
        for name in ("delta",) if self.epsilon is None else ("delta", "epsilon"):
            value = getattr(self, name)
            check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries="right")
        check_scalar(self.exempt_tolerance, "exempt_tolerance", Real, min_val=0, max_val=1)
        check_scalar(self.margin, "margin", Real, min_val=0)
        check_scalar(self.keep_signs, "keep_signs", (bool, np.bool_))
        check_scalar(self.random_state, "random_state", Integral, min_val=0)
        for name in ("epsilon", "delta", "exempt_tolerance", "margin"):
            if not np.isfinite(getattr(self, name) or 0):
                raise InputError(f"{name} must be finite, not {getattr(self, name)}.")
        _validate_choice("weight_type", self.weight_type, get_args(WeightType))

    def _group_columns(self, column_count: int) -> tuple[Ints, list[slice], Mask]:
        """Return the column order that makes each term adjacent, the spans, and the exempt mask."""
        labels = self.terms
        if labels is None:
            labels = getattr(self, "feature_names_in_", range(column_count))
        if len(labels) != column_count:
            raise InputError(f"terms has {len(labels)} labels, but X has {column_count} columns.")
        columns: dict[Hashable, list[int]] = {}
        for index, label in enumerate(labels):
            columns.setdefault(label, []).append(index)
        exempt = [self.exempt] if isinstance(self.exempt, str) else list(self.exempt)
        if unknown := [label for label in exempt if label not in columns]:
            raise InputError(
                f"exempt: {format_list(unknown)} is not a term. Choose from {format_list(columns)}."
            )
        stops = accumulate(map(len, columns.values()), initial=0)
        spans = [slice(start, stop) for start, stop in pairwise(stops)]
        is_exempt = np.array([label in exempt for label in columns])
        return np.concatenate(list(columns.values())), spans, is_exempt

    def _compute_scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return np.asarray(X @ np.ravel(self.coef_) + self.intercept_)


class ProxyFreeRegressor(RegressorMixin, _ProxyFreeModel):  # type: ignore[misc]
    __doc__ = f"""A linear model or GLM that has no proxy for the sensitive features.

    `fit` returns only a model that both a certificate and the exact search clear on the training
    rows. Prediction needs no sensitive feature. Without any, `fit` is an ordinary regression.

    Parameters
    ----------
    {_PARAMETERS_DOC}
    family : {{"gaussian", "binomial", "poisson", "gamma", "tweedie"}}, default="gaussian"
        The distribution of y. With exposure, pass `y / exposure`, weighted by the exposure.
    tweedie_power : float, default=1.5
        The variance power of the "tweedie" family.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_features,) and float
        The score, on the scale of the link.
    original_coef_, original_intercept_ : ndarray of shape (n_features,) and float
        The unconstrained fit.
    is_unchanged_ : bool
        Whether the unconstrained fit had no proxy.
    certificate_ : Certificate or None
        The proofs, over the terms in order of first appearance.

    Examples
    --------
    >>> import numpy as np
    >>> from fairlab import ProxyFreeRegressor
    >>> rng = np.random.default_rng(0)
    >>> group = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 3)) + np.outer(group, [2, 0, 0])
    >>> y = X.sum(axis=1) + rng.normal(size=2000)
    >>> model = ProxyFreeRegressor().fit(X, y, sensitive_features=group)
    >>> bool(model.coef_[0] < 0.5 * model.original_coef_[0])
    True
    """

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 0.05,
        margin: float = 2.0,
        terms: Sequence[Hashable] | None = None,
        exempt: Sequence[Hashable] = (),
        exempt_tolerance: float = 0.05,
        keep_signs: bool = False,
        weight_type: WeightType = "sampling",
        random_state: int = 0,
        family: FamilyName = "gaussian",
        tweedie_power: float = 1.5,
    ) -> None:
        super().__init__(
            epsilon,
            delta=delta,
            margin=margin,
            terms=terms,
            exempt=exempt,
            exempt_tolerance=exempt_tolerance,
            keep_signs=keep_signs,
            weight_type=weight_type,
            random_state=random_state,
        )
        self.family = family
        self.tweedie_power = tweedie_power

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numeric inputs, in any units.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights of the rows.
        sensitive_features : array-like of shape (n_samples,) or (n_samples, n_attributes)
            Group labels, or a quantity if a numeric column has over 50 distinct values. Each
            attribute is constrained separately.

        Returns
        -------
        self : ProxyFreeRegressor
            The fitted estimator.
        """
        _validate_choice("family", self.family, get_args(FamilyName))
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        family = get_family(self.family, self.tweedie_power)
        model, original = self._fit_model(X, y, family, sample_weight, sensitive_features)
        self._link = family.link
        self.coef_ = model[:-1]
        self.intercept_ = float(model[-1])
        self.original_coef_ = original[:-1]
        self.original_intercept_ = float(original[-1])
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predicted mean of each row of `X`."""
        scores = self._compute_scores(X)
        return self._link.compute_mean(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


class ProxyFreeClassifier(ClassifierMixin, _ProxyFreeModel):  # type: ignore[misc]
    __doc__ = f"""A logistic regression whose log odds have no proxy for the sensitive features.

    `fit` returns only a model that both a certificate and the exact search clear on the training
    rows. Prediction needs no sensitive feature. Without any, `fit` is an ordinary regression.

    Parameters
    ----------
    {_PARAMETERS_DOC}

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (1, n_features) and (1,)
        The log odds of `classes_[1]`.
    original_coef_, original_intercept_ : ndarray of shape (1, n_features) and (1,)
        The unconstrained fit.
    is_unchanged_ : bool
        Whether the unconstrained fit had no proxy.
    certificate_ : Certificate or None
        The proofs, over the terms in order of first appearance.

    Examples
    --------
    >>> import numpy as np
    >>> from fairlab import ProxyFreeClassifier
    >>> rng = np.random.default_rng(0)
    >>> group = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 3)) + np.outer(group, [2, 0, 0])
    >>> y = X.sum(axis=1) + rng.logistic(size=2000) > 1
    >>> ProxyFreeClassifier().fit(X, y, sensitive_features=group).is_unchanged_
    False
    """

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> Self:
        """Fit the model to two classes. The parameters are those of `ProxyFreeRegressor.fit`."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) > 2:
            target_type = type_of_target(y)
            raise InputError(f"Only binary classification is supported, and y is {target_type}.")
        weight, _ = validate_sample_weight(sample_weight, len(X))
        if np.count_nonzero(np.bincount(labels, weight)) < 2:
            raise InputError("y has one class only, among rows of positive weight. It needs two.")
        family = get_family("binomial")
        model, original = self._fit_model(
            X, labels.astype(float), family, weight, sensitive_features
        )
        self.coef_ = model[None, :-1]
        self.intercept_ = model[-1:]
        self.original_coef_ = original[None, :-1]
        self.original_intercept_ = original[-1:]
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds of `classes_[1]`."""
        return self._compute_scores(X)

    def predict(self, X: Any) -> Any:
        """Return the more probable class of each row of `X`."""
        is_positive = self._compute_scores(X) > 0
        return self.classes_[is_positive.astype(np.intp)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of `classes_`, of shape (n_samples, 2)."""
        return Link.LOGIT.compute_mean(np.outer(self._compute_scores(X), [-1.0, 1.0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _validate_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {format_list(choices)}, not {value!r}.")


def _fit_unconstrained(rows: EncodedRows, family: Family) -> tuple[TrainingObjective, Floats]:
    column_count = len(rows.inputs)
    moments = compute_moments(rows)
    if family.link is Link.IDENTITY:
        is_constant = np.zeros(column_count, bool)
        objective = LeastSquaresObjective(moments, rows.layout, is_constant)
        return objective, objective.fit_model()
    try:
        fit = fit_glm(rows, family)
    except SeparationError:
        message = f"X separates y, so the fit uses a ridge of {_SEPARATION_RIDGE:g}."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
        fit = fit_glm(rows, family, ridge=_SEPARATION_RIDGE)
    covariance = moments.covariance[:column_count, :column_count]
    deviance = DevianceObjective(rows, family, np.zeros(column_count), covariance)
    return deviance, np.append(fit.coefficients, fit.intercept)
