"""The commands as Python functions, which return data frames."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fairlab import pipeline
from fairlab.core.cluster import open_execution_context
from fairlab.core.errors import InputError
from fairlab.core.parallel import limit_blas_threads
from fairlab.data.readers.origin import DataOrigin
from fairlab.models.inputs import load_model
from fairlab.models.saved import SavedModel
from fairlab.models.scoring import PredictionOptions, predict_frame
from fairlab.reporting.output_directory import OutputDirectory
from fairlab.reporting.result import Result
from fairlab.reporting.result_files import write_results
from fairlab.spec.load import (
    build_file_option,
    build_read_spec,
    build_spec,
    convert_to_json,
    find_option_file,
    load_spec,
    merge_options,
)

PathName = str | PathLike[str]


def run(
    spec: Mapping[str, Any] | PathName,
    data: pd.DataFrame | PathName | None = None,
    *,
    out: PathName | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Result:
    """Run a job, as `fairlab run` does.

    Parameters
    ----------
    spec : mapping or path
        The keys of an option file, or the path of one.
    data : DataFrame or path, optional
        Replaces the `file` of `spec`.
    out : path, optional
        The results directory. By default nothing is written.
    jobs : int, optional
        The number of threads. By default, one for each core.
    scheduler : str, optional
        The address of a Dask scheduler to run on.

    Returns
    -------
    Result
        `result["summary"]` is the table of `summary.csv`, and likewise for each CSV file.

    Raises
    ------
    InputError
        If the options or the data are invalid or ambiguous.

    Examples
    --------
    >>> import fairlab
    >>> result = fairlab.run({"task": "proxy", "file": "adult.csv", "protected": "sex"})
    >>> result.flagged
    True
    """
    frame = data if isinstance(data, pd.DataFrame) else None
    overrides = (
        {}
        if data is None or isinstance(data, pd.DataFrame)
        else build_file_option(_convert_to_path(data))
    )
    if isinstance(spec, Mapping):
        typed_spec = build_spec(
            merge_options(convert_to_json(spec), overrides), needs_file=frame is None
        )
    else:
        typed_spec = load_spec(find_option_file(Path(spec)), overrides, needs_file=frame is None)
    output_directory = None if out is None else OutputDirectory(Path(out), is_explicit=True)
    if output_directory:
        output_directory.check_usable(typed_spec.paths)
    with limit_blas_threads():
        with open_execution_context(jobs, scheduler) as context:
            result = pipeline.run(typed_spec, context, frame)
        if output_directory:
            write_results(result, output_directory)
    return result


def predict(
    model: SavedModel | PathName,
    data: pd.DataFrame | PathName,
    *,
    read: Mapping[str, Any] | None = None,
    reasons: int = 0,
    select_scores: str | None = None,
    family: str | None = None,
    exposure: str | None = None,
) -> pd.DataFrame:
    """Score raw rows with a saved or imported model.

    Parameters
    ----------
    model : SavedModel or path
        The `model` of a result, or the path of a `model.json` or of any other model file.
    data : DataFrame or path
        Rows that have the model's input columns.
    read : mapping, optional
        The option key `read`, which says how to read a file.
    reasons : int
        The number of inputs to name that count most against each row.
    select_scores : "high" or "low", optional
        Which scores are favourable, for `reasons`. By default, as the model states.
    family : str, optional
        The family whose link applies, where the file states none. By default gaussian.
    exposure : str, optional
        The column by which rates are multiplied. By default the model's own, if `data` has it.

    Returns
    -------
    DataFrame
        `prediction`, a classifier's `score`, with an exposure the `rate`, `factor_1` to
        `factor_N`, and the `reason` why a row has no prediction, on the index of `data`.

    Examples
    --------
    >>> import fairlab
    >>> from fairlab.strategic.synthetic import generate
    >>> customers = generate(0.1, 500, 0)
    >>> model = fairlab.run({"task": "strategic"}, customers).model
    >>> list(fairlab.predict(model, customers))
    ['prediction', 'reason']
    """
    prediction_options = PredictionOptions.from_arguments(reasons, select_scores)
    source = model if isinstance(model, SavedModel) else load_model(Path(model))
    stated = {"family": family, "exposure": exposure}
    options: dict[str, Any] = {key: value for key, value in stated.items() if value is not None}
    if isinstance(data, pd.DataFrame):
        origin = DataOrigin.from_frame("the data", data)
        frame = predict_frame(source, origin, build_read_spec(options), prediction_options)
        return frame.set_axis(data.index)
    spec = build_read_spec({"file": _convert_to_path(data), "read": dict(read or {}), **options})
    return predict_frame(source, DataOrigin.from_spec(spec), spec, prediction_options)


def _convert_to_path(data: object) -> str:
    if not isinstance(data, str | PathLike):
        raise InputError(f"data is a {type(data).__name__}. Give a pandas DataFrame or a path.")
    return str(data)
