"""The proxy search as a Python function."""

from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd

from fairlab import pipeline
from fairlab.core.errors import InputError, format_count
from fairlab.core.parallel import ExecutionContext
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.models.importers.objects import import_model_object
from fairlab.reporting.result import Result
from fairlab.spec.load import build_spec, convert_to_json

_SINGLE_COLUMN_KEYS = {"y": "tag", "sample_weight": "sample_weight", "exposure": "exposure"}


def find_proxies(
    X: Any,
    protected: Any = None,
    model: Any = None,
    *,
    y: Any = None,
    contributions: Any = None,
    group_probabilities: Any = None,
    family: str | None = None,
    tweedie_power: float | None = None,
    exposure: Any = None,
    sample_weight: Any = None,
    weight_type: str | None = None,
    epsilon: float | Sequence[float] | None = None,
    delta: float = 0.05,
    direction: str = "both",
    method: str = "exact",
    exempt: str | Sequence[str] = (),
    exempt_tolerance: float = 0.05,
    time_limit: float | None = None,
    categorical: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    features: str | Sequence[str] = (),
    missing_values: Sequence[str | float] = (),
    seed: int = 0,
) -> Result:
    """Find the strongest proxy in a model, with a bound on every other.

    Parameters
    ----------
    X : DataFrame or array of shape (rows, inputs)
        The columns of an array are called `x0`, `x1` and so on.
    protected : name or names of columns of `X`, or values with one row for each of `X`
        Groups or quantities. Values are matched to the rows by position.
    model : coefficients, a fitted model, a table or a path
        Coefficients are a mapping or Series by name (`column=level` for a level), or a sequence
        in the order of the columns of `X`. A fitted model is a statsmodels result, a glum,
        LightGBM or XGBoost model, the `model` of a fairlab result, or a scikit-learn linear
        model, which may be inside searches and pipelines that prepare each column on its own.
        It is refused unless its terms reproduce its own predictions on `X`. A DataFrame is a
        coefficient table or a scorecard, and a path is any file that `--model` takes.
    y : name or values, in place of `model`
        A target, to which a model of `family` is fitted.
    contributions : names or values of shape (rows, terms), in place of `model`
        Per-row terms that add up to a model's score.
    group_probabilities : names or values of shape (rows, groups), in place of `protected`
        Each row's probability of belonging to each group.
    family : "gaussian", "binomial", "poisson", "gamma" or "tweedie"
        The family to fit, by default gaussian. It also sets the link of a `model` that has none.
    tweedie_power : float
        The variance power of the family "tweedie", by default 1.5.
    exposure : name or values
        The exposure of each row, which weights it. `y` is a total over this exposure.
    sample_weight : name or values
        The weight of each row.
    weight_type : "sampling" (the default) or "frequency"
        Whether `sample_weight` holds sampling weights or counts of identical rows.
    epsilon : float or floats
        The association threshold. By default 0.05, lowered for a group that is not half of
        the rows.
    delta : float
        The influence threshold: a component's variance divided by the model's.
    direction : str
        The sign of the correlation to search for; by default both.
    method : str
        The search method, as in the option key `method`.
    exempt : name or names
        Inputs whose use is justified.
    exempt_tolerance : float
        The association permitted above that of the exempt inputs.
    time_limit : float, optional
        The seconds that the search may use to tighten its bounds. By default it does a fixed
        amount of work.
    categorical, numeric : name or names
        Columns whose inferred type is overridden.
    drop, features : name or names, with `y`
        The columns to leave out of the fit, or the only ones to use. Either confirms the omission
        of a column that fairlab would leave out itself, which otherwise prevents a verdict of
        `none`. `result.details["omitted_columns"]` lists the unconfirmed ones.
    missing_values : sequence of str or float
        Additional values to read as missing.
    seed : int
        The random seed.

    Returns
    -------
    Result
        `result["proxies"]` and the other tables are data frames, `result.finding` gives the
        verdict in words, and `result.flagged` says that a proxy was found or cannot be ruled out.

    Examples
    --------
    >>> import fairlab, numpy as np, pandas as pd
    >>> z, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> X = pd.DataFrame({"x": z + noise, "z": z})
    >>> fairlab.find_proxies(X, "z", {"x": 1.0}).flagged
    True
    """
    if sum(value is not None for value in (model, y, contributions)) != 1:
        raise InputError("Give either a model to examine, its contributions, or y to fit one to.")
    if y is None and len(features):
        raise InputError("features: a given model determines its own inputs. Use features with y.")
    given = _convert_to_frame(X)
    arguments = {
        "protected": protected,
        "group_probabilities": group_probabilities,
        "y": y,
        "sample_weight": sample_weight,
        "exposure": exposure,
    }
    roles = {key: _resolve_columns(given, value, key) for key, value in arguments.items()}
    roles["contributions"] = _resolve_contributions(given, contributions, roles)
    if bool(roles["protected"]) == bool(roles["group_probabilities"]):
        raise InputError(
            "protected: name a column of X, or give a value for each row. For estimated groups, "
            "give group_probabilities in its place."
        )
    role_columns = {name: values for columns in roles.values() for name, values in columns.items()}
    model_path = fspath(model) if isinstance(model, str | PathLike) else None
    inputs = given
    examined = None
    if contributions is not None:  # the terms keep their names, which may be those of X's columns
        inputs = pd.DataFrame(index=given.index)
    elif model is not None and model_path is None:
        is_named = isinstance(X, pd.DataFrame)
        inputs, examined = import_model_object(model, given, set(role_columns), named=is_named)
    added = {name: values for name, values in role_columns.items() if name not in inputs}
    frame = pd.concat([inputs, pd.DataFrame(added, index=inputs.index)], axis=1)

    options: dict[str, Any] = {
        "task": "proxy",
        "protected": list(roles["protected"]),
        "group_probabilities": list(roles["group_probabilities"]),
        "contributions": list(roles["contributions"]),
        "model": model_path,
        "family": family,
        "tweedie_power": tweedie_power,
        "epsilon": epsilon,
        "delta": delta,
        "direction": direction,
        "method": method,
        "exempt": exempt,
        "exempt_tolerance": exempt_tolerance,
        "time_limit": time_limit,
        "categorical": categorical,
        "numeric": numeric,
        "drop": drop,
        "data_headers": features,
        "missing_values": missing_values,
        "weight_type": weight_type,
        "seed": seed,
    }
    for argument, key in _SINGLE_COLUMN_KEYS.items():
        if len(roles[argument]) > 1:
            raise InputError(f"{argument} takes one column, not {len(roles[argument])}.")
        options[key] = next(iter(roles[argument]), None)
    stated = {
        key: value for key, value in convert_to_json(options).items() if value not in (None, [])
    }
    spec = build_spec(stated, needs_file=False)
    return pipeline.run(spec, ExecutionContext(), frame, model=examined)


def _convert_to_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        frame = X.set_axis(list(map(str, X.columns)), axis=1).reset_index(drop=True)
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"X has several columns named {name!r}. Rename or remove one.")
        return frame
    values = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
    if values.ndim != 2:
        raise InputError(f"X has shape {values.shape}. Give a table of rows and columns.")
    return pd.DataFrame(values).add_prefix("x")


def _resolve_columns(frame: pd.DataFrame, value: Any, key: str) -> dict[str, Any]:
    """The columns that an argument names or holds, by name."""
    if value is None:
        return {}
    names = [value] if isinstance(value, str) else value
    listed = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if listed and (isinstance(value, str) or len(names) != len(frame) or {*names} <= {*frame}):
        resolver = ColumnResolver(frame.columns, "X")
        resolved = resolver.resolve_names(names, key)
        resolver.raise_errors()
        return {name: frame[name] for name in resolved}
    if np.ndim(value) not in (1, 2) or len(value) != len(frame):
        raise InputError(
            f"{key} has shape {np.shape(value)}, and X has {format_count(len(frame), 'row')}. "
            "Give a value for each row, or the name of a column."
        )
    table, columns = pd.DataFrame(value).reset_index(drop=True), {}
    for index, (label, values) in enumerate(table.items()):
        name = label if isinstance(label, str) else f"{key}{index if table.shape[1] > 1 else ''}"
        same = name in frame and frame[name].equals(values)
        columns[name if same or name not in frame else f"{name} ({key})"] = values
    return columns


def _resolve_contributions(
    frame: pd.DataFrame, value: Any, roles: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    """Return the terms by name. A term is renamed only if another role has a column of its name."""
    if isinstance(value, pd.DataFrame):
        if value.columns.has_duplicates:
            raise InputError("contributions has several columns of one name. Rename or remove one.")
        role_columns = {name: values for role in roles.values() for name, values in role.items()}
        frame = pd.DataFrame(role_columns, index=frame.index)
    return _resolve_columns(frame, value, "contributions")
