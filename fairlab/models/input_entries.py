"""The `inputs` of `model.json`: an entry for each feature, with its coefficients."""

from collections.abc import Mapping, Sequence
from math import inf, isfinite
from typing import Any

from fairlab.core.rows import InputTerm
from fairlab.models.features import Bin, Bins, Feature, Indicator, Interval, Numeric, Product


def encode_entry(
    term: InputTerm, coefficients: Sequence[float], fill: float, feature: Feature | None
) -> dict[str, Any]:
    """Return the entry of `term`. `feature` is None if the term is a prepared column itself."""
    entry: dict[str, Any] = {"name": term.name}
    if isinstance(feature, Bins):
        return entry | {"bins": list(map(_encode_bin, feature.bins, coefficients))}
    if term.levels is not None:
        return entry | {"levels": dict(zip(term.levels, coefficients, strict=True))}
    entry["coefficient"] = coefficients[0]
    if term.has_missing:
        entry |= {"fill": fill, "if_missing": coefficients[1]}
    if feature is not None:
        factors = feature.factors if isinstance(feature, Product) else (feature,)
        entry["factors"] = list(map(_encode_factor, factors))
    return entry


def decode_entry(entry: Mapping[str, Any]) -> tuple[InputTerm, list[float], Feature | None]:
    """Return the arguments of `encode_entry`, other than the fill value."""
    name = entry["name"]
    if "bins" in entry:
        bins = Bins(name, tuple(map(_decode_bin, entry["bins"])))
        return bins.design_term, [item["coefficient"] for item in entry["bins"]], bins
    if "levels" in entry:
        return InputTerm(name, tuple(entry["levels"])), list(entry["levels"].values()), None
    term = InputTerm(name, has_missing="fill" in entry)
    coefficients = [entry[key] for key in ("coefficient", "if_missing") if key in entry]
    factors = tuple(_decode_factor(item, term.has_missing) for item in entry.get("factors", ()))
    if len(factors) == 1 and isinstance(factors[0], Numeric):
        return term, coefficients, factors[0]
    return term, coefficients, Product(factors) if factors else None


def _encode_factor(factor: Numeric | Indicator) -> dict[str, Any]:
    if isinstance(factor, Indicator):
        return {"input": factor.input, "level": factor.level}
    return {
        "input": factor.input,
        **_encode_bounds(factor),
        "scale": factor.scale,
        "shift": factor.shift,
        "function": factor.function,
        "power": factor.power,
    }


def _decode_factor(entry: Mapping[str, Any], has_missing: bool) -> Numeric | Indicator:
    if "level" in entry:
        return Indicator(entry["input"], entry["level"])
    return Numeric(
        input=entry["input"],
        function=entry["function"],
        power=entry["power"],
        scale=entry["scale"],
        shift=entry["shift"],
        has_missing=has_missing,
        **_decode_bounds(entry),
    )


def _encode_bin(item: Bin, coefficient: float) -> dict[str, Any]:
    return {
        "label": item.label,
        "coefficient": coefficient,
        "intervals": [
            {
                **_encode_bounds(interval),
                "includes_low": interval.includes_low,
                "includes_high": interval.includes_high,
            }
            for interval in item.intervals
        ],
        "levels": list(item.levels),
        "includes_missing": item.includes_missing,
        "is_fallback": item.is_fallback,
    }


def _decode_bin(entry: Mapping[str, Any]) -> Bin:
    return Bin(
        label=entry["label"],
        intervals=tuple(
            Interval(
                **_decode_bounds(interval),
                includes_low=interval["includes_low"],
                includes_high=interval["includes_high"],
            )
            for interval in entry["intervals"]
        ),
        levels=tuple(entry["levels"]),
        includes_missing=entry["includes_missing"],
        is_fallback=entry["is_fallback"],
    )


def _encode_bounds(bounded: Numeric | Interval) -> dict[str, float | None]:
    """JSON has no infinity, so an absent bound is null."""
    bounds = {"low": bounded.low, "high": bounded.high}
    return {key: value if isfinite(value) else None for key, value in bounds.items()}


def _decode_bounds(entry: Mapping[str, Any]) -> dict[str, float]:
    defaults = {"low": -inf, "high": inf}
    return {key: value if entry[key] is None else entry[key] for key, value in defaults.items()}
