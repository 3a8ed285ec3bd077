"""Confusion counts of linear decision rules."""

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.glm.block import RowBlock
from fairlab.glm.data import ModelData


def count_decisions(data: ModelData, coefficients: Floats) -> Floats:
    """Return the confusion counts of `x·w > 0`, as (model, group, label, decision)."""
    return data.blocks.map_reduce(_count_block, coefficients)


def _count_block(block: RowBlock, coefficients: Floats) -> Floats:
    counts = np.zeros((2 * block.group_count, 2, len(coefficients)))
    for stratum, rows in block.iterate_tiles(len(coefficients)):
        scores = block.X[rows].compute_scores(coefficients)
        decisions = np.greater(scores, 0, out=scores)
        counts[stratum, 1] += decisions.dot(block.weights[rows])
        counts[stratum, 0] += np.subtract(1, decisions, out=decisions).dot(block.weights[rows])
    return counts.reshape(2, block.group_count, 2, -1).transpose(3, 1, 0, 2)
