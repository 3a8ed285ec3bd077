"""One experiment, from its spec to its result. The commands and the Python API both call this."""

import platform
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairlab import __version__
from fairlab.core.errors import InputError
from fairlab.core.parallel import ExecutionContext, limit_blas_threads
from fairlab.data.dataset import Dataset
from fairlab.data.inference.roles import list_expected_columns
from fairlab.data.readers.origin import DataOrigin
from fairlab.data.readers.source import DataSource
from fairlab.data.record import DataRecord
from fairlab.jobs import Job, add_column_requirements, load_job
from fairlab.models.additive import AdditiveModel, ModelSource
from fairlab.models.contributions import Contributions
from fairlab.models.inputs import load_model, resolve_model
from fairlab.reporting.result import Result
from fairlab.simulation.scenarios import generate_scenario, get_scenario_options
from fairlab.spec.load import build_spec
from fairlab.spec.types import Spec

if TYPE_CHECKING:
    import pandas as pd

ReadCallback = Callable[[DataRecord], None]
"""Receives the record of the data before the job fits anything."""

_NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "pyarrow", "cvxopt")


def run(
    spec: Spec,
    context: ExecutionContext,
    frame: "pd.DataFrame | None" = None,
    on_read: ReadCallback | None = None,
    model: ModelSource | None = None,
) -> Result:
    """Run the job of `spec`. `frame` replaces its data file, and `model` its model file."""
    assert spec.task is not None
    job = load_job(spec.task)
    spec, origin = _locate_data(spec, job, frame)
    # The cores go to blocks and folds, whose sums do not depend on how many cores there are.
    with limit_blas_threads():
        dataset, given_model = _open_dataset(spec, origin, context, on_read, model)
        result = job.runner.run(dataset.roles.spec, dataset, context, given_model)
    options = _resolve_options(dataset.roles.spec, origin)
    is_repeatable = "synthetic" in options or options.get("file", "-") != "-"
    details = dict(result.details)
    if spec.model is not None:
        details["model_checksum"] = DataSource(str(spec.model), spec.model).compute_checksum()
    return replace(
        result,
        details=details,
        data=dataset.record,
        options=options,
        versions=_get_versions(),
        command=f"fairlab run options.json{'' if is_repeatable else ' --data FILE'}",
    )


def check_spec(
    spec: Spec, context: ExecutionContext, on_read: ReadCallback | None = None
) -> DataRecord:
    """Raise the errors that `run` would raise for `spec` and its data, and fit nothing."""
    assert spec.task is not None
    job = load_job(spec.task)
    spec, origin = _locate_data(spec, job, None)
    dataset, model = _open_dataset(spec, origin, context, on_read, None)
    job.runner.check_inputs(dataset.roles.spec, dataset, model)
    return dataset.record


def _locate_data(spec: Spec, job: Job, frame: "pd.DataFrame | None") -> tuple[Spec, DataOrigin]:
    if frame is not None:
        options = {key: value for key, value in spec.options.items() if key != "synthetic"}
        return replace(spec, synthetic=None, options=options), DataOrigin.from_frame(
            "the data", frame
        )
    if spec.synthetic is None:
        return spec, DataOrigin.from_spec(spec)
    if scenario := spec.synthetic.scenario:
        defaults = get_scenario_options(scenario, str(spec.task))
        table = generate_scenario(scenario, spec.synthetic.rows, spec.seed)
    elif job.simulator is not None:
        defaults = job.simulator.get_default_options(spec.synthetic.rows)
        table = job.simulator.generate(spec.synthetic.epsilon, spec.synthetic.rows, spec.seed)
    else:
        raise InputError(f"synthetic: the {spec.task} task needs a --scenario, or a file.")
    spec = build_spec({**defaults, **spec.stated}, spec.base_directory)
    return spec, DataOrigin.from_frame("simulated data", table)


def _open_dataset(
    spec: Spec,
    origin: DataOrigin,
    context: ExecutionContext,
    on_read: ReadCallback | None,
    source: ModelSource | None,
) -> tuple[Dataset, AdditiveModel | None]:
    source = _load_model_source(spec, context) or source
    has_model = source is not None
    expected_columns = list_expected_columns(add_column_requirements(spec, has_model=has_model))
    table = origin.sources[0].open_table(spec.read, expected_columns)
    model = None
    if source is not None:
        model, spec = resolve_model(source, spec, table.header.names, table.name)
    spec = add_column_requirements(spec, has_model=has_model)  # the model may set the family

    def notify_read(dataset: Dataset) -> None:
        if model is not None:
            model.check_dataset(dataset)
        if on_read is not None:
            on_read(dataset.record)

    dataset = Dataset(spec, origin.sources, origin.name, context, table, origin.notes, notify_read)
    return dataset, model


def _load_model_source(spec: Spec, context: ExecutionContext) -> ModelSource | None:
    if spec.task == "proxy" and spec.proxy.contributions:
        if spec.model:
            raise InputError("Give either --model (model) or --contributions (contributions).")
        return Contributions(spec.proxy.contributions)
    return load_model(spec.model, context.jobs) if spec.model else None


def _resolve_options(spec: Spec, origin: DataOrigin) -> Mapping[str, Any]:
    """Return options that depend on neither the working directory nor the column order."""
    resolved: dict[str, Any] = {
        "data_set": None,
        "file": None,
        **origin.option_values,
        "tag": spec.tag,
    }
    resolved["model"] = spec.model and str(spec.model.resolve())
    leading = {key: spec.options.get(key) for key in ("format_version", "description", "task")}
    options = {**leading, **resolved, **spec.options, **resolved}
    return {key: value for key, value in options.items() if value is not None}


def _get_versions() -> dict[str, str]:
    """Return the versions of fairlab, Python and the numerical libraries that this run loaded."""
    loaded = (name for name in _NUMERICAL_LIBRARIES if name in sys.modules)
    libraries = {name: sys.modules[name].__version__ for name in loaded}
    return {"fairlab": __version__, "python": platform.python_version(), **libraries}
