"""Strategic regression as a scikit-learn estimator."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, suggest_name
from fairlab.core.rows import ColumnLayout, EncodedRows, InputTerm, normalize_name
from fairlab.spec.types import ManipulationSpec, StrategicSpec
from fairlab.stats.sample_weight import convert_sample_weight
from fairlab.strategic.fitting.models import MODEL_NAMES, ModelFits
from fairlab.strategic.game.market import LinearModel
from fairlab.strategic.game.outcome import ModelOutcome, evaluate_model
from fairlab.strategic.game.population import CustomerPopulation
from fairlab.strategic.game.response import compute_best_response, is_incentive_compatible
from fairlab.strategic.inputs.binary import find_binary_terms, flag_binary_values
from fairlab.strategic.inputs.settings import build_market, resolve_rules, validate_settings

_RULE_KEYS = ("cost", "verified", "min", "max", "integer")


class StrategicRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Linear regression for customers who misreport their inputs to move their quote.

    `fit` takes true inputs, and `predict` takes reported ones. Every column must be numeric and
    complete: for missing values and categorical inputs, use `fairlab.run`.

    Parameters
    ----------
    method : {"robust", "incentive_compatible", "recovered", "vanilla"}, default="robust"
        The model to fit. "robust" minimises the error on customers' best responses to it.
    cost : {"squared", "euclidean"}, default="squared"
        Reporting z for x costs `Σ k (z − x)²` or `‖k ∘ (z − x)‖`.
    cost_scale : float, default=1.0
        The cost of a change of one standard deviation, in standard deviations of the target.
    unit_cost : float or None, default=None
        One `k` for all columns in their own units, in place of `cost_scale`.
    share : float, default=1.0
        The share of customers who misreport.
    prize : {"low", "high"}, default="low"
        The prediction that customers prefer.
    manipulation : dict or None, default=None
        Maps a column's name or index to a dict with any of `cost`, `verified`, `min`, `max` and
        `integer`. A column of 0 and 1 is verified unless it is listed. If listed, it defaults to
        an integer between 0 and 1; `"integer": False` makes it continuous.

    Attributes
    ----------
    coef_, intercept_ : ndarray of shape (n_features,) and float
        The published model.
    costs_ : ndarray of shape (n_features,)
        Each column's `k`, infinite where it is verified.
    incentive_compatible_ : bool
        Whether nobody can gain by misreporting to the model.
    proved_optimal_ : bool
        Whether the model is the global optimum of its problem. With bounds or integer inputs,
        "robust" comes from a local search.

    Examples
    --------
    >>> from fairlab import StrategicRegressor
    >>> X, y = [[20.0], [30.0], [40.0]], [200.0, 300.0, 400.0]
    >>> model = StrategicRegressor(unit_cost=1).fit(X, y)
    >>> model.respond(X).round().tolist()
    [[15.0], [25.0], [35.0]]
    >>> model.predict(model.respond(X)).round().tolist()
    [200.0, 300.0, 400.0]
    """

    def __init__(
        self,
        method: str = "robust",
        *,
        cost: Literal["squared", "euclidean"] = "squared",
        cost_scale: float = 1.0,
        unit_cost: float | None = None,
        share: float = 1.0,
        prize: Literal["low", "high"] = "low",
        manipulation: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> None:
        self.method = method
        self.cost = cost
        self.cost_scale = cost_scale
        self.unit_cost = unit_cost
        self.share = share
        self.prize = prize
        self.manipulation = manipulation

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to true inputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The true inputs.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a row of weight 2 counts as two rows. Weights whose mean is below
            1, such as those that sum to 1, are normalised to mean 1.

        Returns
        -------
        StrategicRegressor
            The fitted estimator.
        """
        self._check_parameters()
        train = self._build_population(X, y, sample_weight, reset=True)
        assert train.rows is not None
        spec = self._build_spec(find_binary_terms(flag_binary_values(train.rows)))
        validate_settings(spec)
        self._market = build_market(spec, resolve_rules(spec, train.layout, [train.rows]), train)
        fits = ModelFits(train, self._market)
        (self.coef_, self.intercept_), self.proved_optimal_ = fits[self.method]
        self._baseline = fits.vanilla.model
        self.costs_ = np.full(train.column_count, np.inf)
        self.costs_[self._market.numeric_columns] = self._market.numeric_costs
        self.incentive_compatible_ = is_incentive_compatible(self._market, self.coef_)
        return self

    def predict(self, X: Any) -> Floats:
        """Compute the quote for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The reported inputs.

        Returns
        -------
        ndarray of shape (n_samples,)
            The quotes.
        """
        return np.asarray(self._validate_inputs(X) @ self.coef_ + self.intercept_)

    def respond(self, X: Any) -> Floats | pd.DataFrame:
        """Compute a misreporting customer's best response for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The true inputs.

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The reported inputs, as a DataFrame if `X` is one.

        Raises
        ------
        InputError
            If the gain from misreporting is unbounded.
        """
        rows = self._build_rows(self._validate_inputs(X))
        response = compute_best_response(self._market, self.coef_, rows)
        if response.is_unbounded:
            raise InputError(
                "No best response exists: with cost='euclidean' the gain against this model is "
                "unbounded. Give the columns a min and a max, or use method='robust'."
            )
        reports = np.column_stack(response.compute_reported_numbers(rows))
        return pd.DataFrame(reports, X.index, X.columns) if isinstance(X, pd.DataFrame) else reports

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> ModelOutcome:
        """Evaluate the model when customers misreport.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The true inputs.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Frequency weights: a row of weight 2 counts as two rows. Weights whose mean is below
            1, such as those that sum to 1, are normalised to mean 1.

        Returns
        -------
        ModelOutcome
            `mse_truthful`, `mse_strategic`, `regret`, `revenue_lost` and `honest_extra`, as in
            `summary.csv`.
        """
        check_is_fitted(self)
        population = self._build_population(X, y, sample_weight, reset=False)
        model = LinearModel(self.coef_, self.intercept_)
        return evaluate_model(population, self._market, model, self._baseline)

    def _check_parameters(self) -> None:
        if self.method not in MODEL_NAMES:
            raise InputError(
                f"method is {self.method!r}. {suggest_name(str(self.method), MODEL_NAMES)}"
            )
        for name, allowed_type, description in (
            ("cost_scale", Real, "a number"),
            ("unit_cost", Real | None, "a number or None"),
            ("share", Real, "a number"),
            ("manipulation", Mapping | None, "a dict or None"),
        ):
            if not isinstance(value := getattr(self, name), allowed_type):
                raise InputError(f"{name} is {value!r}, expected {description}.")

    def _validate_inputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False))

    def _build_population(self, X: Any, y: Any, weight: Any, *, reset: bool) -> CustomerPopulation:
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=reset)
        if y.dtype.kind not in "biuf":
            raise InputError(f"y contains text, such as {str(y[0])!r}. It must be numeric.")
        weight = convert_sample_weight(weight, len(X))
        if weight is not None and not weight.all():
            X, y, weight = (array[weight > 0] for array in (X, y, weight))
        return CustomerPopulation.from_rows(self._build_rows(X, np.asarray(y, float), weight))

    def _build_rows(
        self, X: Floats, y: Floats | None = None, weight: Floats | None = None
    ) -> EncodedRows:
        layout = ColumnLayout(
            tuple(map(InputTerm, self._get_feature_names())), weight_type="frequency"
        )
        return EncodedRows(layout, np.arange(len(X)), tuple(X.T), y, weight=weight)

    def _get_feature_names(self) -> list[str]:
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default_names))

    def _build_spec(self, binary_terms: list[int]) -> StrategicSpec:
        names = self._get_feature_names()
        binary_keys = {normalize_name(names[index]) for index in binary_terms}
        rules = {}
        for column, rule in (self.manipulation or {}).items():
            is_index = isinstance(column, Integral) and -len(names) <= int(column) < len(names)
            name = names[column] if is_index else str(column)
            if name in rules:
                raise InputError(f"manipulation: {name!r} is listed twice. Merge the two entries.")
            rules[name] = _parse_rule(name, rule)
            if normalize_name(name) in binary_keys and rule.get("integer", True):
                rules[name] = ManipulationSpec(**{"min": 0, "max": 1, "integer": True, **rule})
        stated_keys = set(map(normalize_name, rules))
        for index in binary_terms:
            if normalize_name(names[index]) not in stated_keys:
                rules[names[index]] = ManipulationSpec(verified=True)
        return StrategicSpec(
            cost=self.cost,
            cost_scale=self.cost_scale,
            unit_cost=self.unit_cost,
            share=self.share,
            prize=self.prize,
            manipulation=rules,
        )


def _parse_rule(name: str, rule: Any) -> ManipulationSpec:
    if not isinstance(rule, Mapping):
        raise InputError(
            f"manipulation: {name!r} has {rule!r}. Give a dict, such as {{'cost': 2}}."
        )
    for key, value in rule.items():
        if key == "switch_cost":
            raise InputError(
                f"manipulation: {name!r} has a switch_cost, but the estimator takes numbers only. "
                "For a 0/1 column give cost, integer, min and max; otherwise use fairlab.run."
            )
        if key not in _RULE_KEYS:
            raise InputError(
                f"manipulation: {name!r} has {key!r}. {suggest_name(str(key), _RULE_KEYS)}"
            )
        if not isinstance(value, Real | np.bool_ | None):
            raise InputError(
                f"manipulation: the {key} of {name!r} is {value!r}. Give a number, True or False."
            )
    return ManipulationSpec(**rule)
