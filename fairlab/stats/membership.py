"""Group membership: a group index for each row, or a row of probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlab.core.arrays import Floats
from fairlab.core.rows import EncodedRows


@dataclass(frozen=True)
class GroupMembership:
    """Each row's membership of `group_count` groups. Labels are probabilities of 0 and 1."""

    values: NDArray[Any]
    """Group indices of shape (rows,), where -1 is no group; or probabilities (rows, groups)."""
    group_count: int

    @staticmethod
    def from_rows(rows: EncodedRows, column: int) -> "GroupMembership":
        """Return the membership under the protected attribute of index `column`."""
        labels = rows.layout.protected[column].labels or ()
        return GroupMembership(rows.protected[column], len(labels))

    @property
    def is_probability(self) -> bool:
        return self.values.ndim == 2

    def to_matrix(self) -> Floats:
        """Return the probabilities, of shape (rows, groups)."""
        if self.is_probability:
            return self.values
        return np.asarray(self.values[:, None] == np.arange(self.group_count), float)

    def sum_by_group(self, weights: Floats) -> Floats:
        """Return `weights @ to_matrix()` for one weight per row, without building the matrix."""
        if self.is_probability:
            return np.asarray(weights @ self.values)
        totals = np.bincount(self.values.astype(np.intp) + 1, weights, self.group_count + 1)
        return np.asarray(totals[1:], float)
