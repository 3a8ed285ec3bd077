"""Load a given model, and adapt a spec to it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.data.readers.signature import SIGNATURE_BYTES, FileFormat, detect_format
from fairlab.models.additive import AdditiveModel, ModelSource, get_family_link
from fairlab.models.importers.coefficients import CoefficientTable
from fairlab.models.importers.lightgbm_model import parse_lightgbm_model
from fairlab.models.importers.xgboost_model import parse_xgboost_model
from fairlab.models.saved import SavedModel, load_saved_model
from fairlab.spec.types import Spec

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib")
_LIGHTGBM_HEAD = re.compile(rb"(\xef\xbb\xbf)?tree\r?\nversion=")
_XGBOOST_HEAD = re.compile(rb'\{(\s*"|L\x00{7}\x07)learner|binf')
_TREE_DUMP_HEAD = re.compile(rb'booster\[0\]|\[\s*\{\s*"nodeid"|\{\s*"name":\s*"tree"')


def load_model(path: Path, thread_count: int = 1) -> ModelSource:
    """Read a model file of any supported kind. Trees score on `thread_count` threads."""
    head = _read_bytes(path, SIGNATURE_BYTES)
    if detect_format(head) is FileFormat.PICKLE or path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(
            f"{path} is a Python pickle, which fairlab never loads because loading one runs its "
            "code. Save the model with its library's save_model or as a table of coefficients, "
            "or pass the model itself to fairlab.find_proxies."
        )
    if _LIGHTGBM_HEAD.match(head):
        text = _read_bytes(path).decode("utf-8-sig", "replace")
        return parse_lightgbm_model(text, str(path), thread_count)
    if _XGBOOST_HEAD.match(head):
        return parse_xgboost_model(_read_bytes(path), str(path), thread_count)
    if _TREE_DUMP_HEAD.match(head):
        raise InputError(
            f"{path} is the output of dump_model, which no library can load. Save the model with "
            "save_model."
        )
    if path.suffix.lower() == ".json":
        return load_saved_model(path)
    return CoefficientTable.from_file(path)


def resolve_model(
    source: ModelSource, spec: Spec, columns: Sequence[str], table_name: str
) -> tuple[AdditiveModel, Spec]:
    """Return the model for a table of `columns`, and `spec` with its inputs and its family."""
    columns = [*columns, *(step.output for step in spec.operations)]
    model = source.resolve_inputs(columns, table_name)
    info = model.info
    if spec.family and info.link and get_family_link(spec) != info.link:
        raise InputError(
            f"family: {spec.family} has the {get_family_link(spec)} link, and {info.source} "
            f"has the {info.link} link. Remove --family, or name a family of that link."
        )
    if info.family:
        spec = replace(spec, family=spec.family or info.family)
    elif info.link == "logit":
        spec = replace(spec, family="binomial")
    if info.tweedie_power is not None and "tweedie_power" not in spec.stated:
        spec = replace(spec, tweedie_power=info.tweedie_power)
    resolver = ColumnResolver(columns, table_name)
    if info.exposure and not spec.exposure and resolver.find_matches(info.exposure):
        spec = replace(spec, exposure=info.exposure)
    return model, model.adapt_spec(_separate_binned_attributes(spec, model))


def _separate_binned_attributes(spec: Spec, model: AdditiveModel) -> Spec:
    """Write the bins of a protected column to a new column if `model` reads it as a number."""
    quantities = {
        normalize_name(name) for name, has_levels in model.inputs.items() if not has_levels
    }
    if isinstance(model, SavedModel):
        quantities -= {normalize_name(step.output) for step in model.operations}
    protected = {normalize_name(name): name for name in spec.protected}
    operations = []
    for step in spec.operations:
        key = normalize_name(step.output)
        if step.verb == "bins" and key in protected and key in quantities:
            protected[key] = f"{step.output} group"
            operations.append(replace(step, output=protected[key]))
        else:
            operations.append(step)
    return replace(spec, operations=tuple(operations), protected=tuple(protected.values()))


def _read_bytes(path: Path, count: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
