"""Type aliases for plain values."""

from typing import Literal

Cell = str | float | bool
FamilyName = Literal["gaussian", "binomial", "poisson", "gamma", "tweedie"]
WeightType = Literal["sampling", "frequency"]
