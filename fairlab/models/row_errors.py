"""The rows that a model cannot score."""

from collections.abc import Callable

import numpy as np

from fairlab.core.arrays import Ints, Mask
from fairlab.core.errors import InputError, format_list

TextGetter = Callable[[Ints], list[str]]
"""Returns a column's cells, as text, at the given row indices."""


class RowErrorHandler:
    """Receives the rows that a model cannot score. This base class raises `InputError`."""

    def reject_missing(self, name: str, mask: Mask) -> None:
        if mask.any():
            raise build_missing_input_error(name)

    def reject_unseen(self, name: str, mask: Mask, get_texts: TextGetter) -> None:
        """Reject the rows whose value of input `name` is in no level or bin of the model."""
        if mask.any():
            values = list(dict.fromkeys(get_texts(np.flatnonzero(mask))))
            raise InputError(
                f"The model has no coefficient for {format_list(values)} in {name!r}. "
                "Drop those rows with a filter, or examine a model that knows them."
            )

    def reject_undefined(self, expression: str, mask: Mask) -> None:
        if mask.any():
            raise InputError(
                f"The model's term {expression} is not finite in some rows. Drop those rows with "
                "a filter, or correct their values."
            )


RAISE_ROW_ERRORS = RowErrorHandler()


def build_missing_input_error(name: str) -> InputError:
    """Build the error for missing values in input `name`, for which the model has no fill."""
    return InputError(
        f"The input {name!r} has missing values, and the model does not say how to score them. "
        "Supply the values, or drop those rows with --missing drop."
    )
