"""Detect rows of totals: rows whose numbers equal the sums of an adjacent run of rows.

Each block is reduced to a few candidate rows and the column sums between them. Runs inside a block
are tested at once. Runs that reach the first or last row of the file are tested after the scan.
A match counts only if a coincidence is improbable, given the precision of the matching columns.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask

_MAX_COLUMNS = 32
_EDGE_ROWS = 256
_SAMPLE_ROWS = 64
_MAX_RELATIVE_ERROR = 1e-3
# A run that ends anywhere has many more opportunities to match than one that ends with the file.
_MAX_CHANCE_ANCHORED = 5e-5
_MAX_CHANCE_UNANCHORED = 1e-7
_LABEL_FACTOR = 1e-5
"""Multiplies the chance of a coincidence in a row that is labelled as a total."""


@dataclass(frozen=True)
class TotalRow:
    row_index: int
    """Among the data rows of the file, from 0."""
    columns: tuple[str, ...] = ()
    """The columns whose sums match. Empty if the label alone identifies the row."""
    run_length: int = 0


@dataclass(frozen=True)
class BlockSums:
    """A block split into segments of consecutive rows. Each candidate row is its own segment."""

    columns: tuple[str, ...]
    lengths: Ints
    sums: Floats
    """(segments, columns)."""
    maxima: Floats
    """(segments, columns): the largest absolute values."""
    is_candidate: Mask
    is_labeled: Mask
    sample: Floats
    """(rows, columns), from which the precision of each column is estimated."""
    detected: tuple[TotalRow, ...]


@dataclass(frozen=True)
class _Run:
    """A row, and the statistics by column of the rows that it may be the total of."""

    row: Floats
    sums: Floats
    maxima: Floats
    length: int
    is_labeled: bool
    is_anchored: bool
    """Whether the run starts or ends with the file."""
    spans_file: bool = False
    """Whether the run has every other row of the file."""


@np.errstate(all="ignore")
def summarize_block(
    first_row: int,
    numbers: Mapping[str, Floats],
    kept: Mask,
    labels: Mapping[int, bool],
) -> BlockSums:
    """Summarize the numeric columns of one block. Only `kept` rows can be reported.

    `labels` maps the index of each row that is labelled as a total to whether that label is
    conclusive without arithmetic.
    """
    names = list(numbers)
    if len(names) > _MAX_COLUMNS:
        names = names[: _MAX_COLUMNS // 2] + names[-_MAX_COLUMNS // 2 :]
    columns = [_zero_non_finite(numbers[name]) for name in names]
    row_count = len(kept)
    labelled = [index for index in labels if kept[index]]
    detected = [TotalRow(first_row + index) for index in labelled if labels[index]][:1]
    labelled = labelled[:4]
    sample = _stack([column[:: row_count // _SAMPLE_ROWS + 1] for column in columns])

    leading = [0, 1][:row_count]
    candidates = {*leading, *labelled, *range(row_count)[-3:]}
    runs: set[tuple[int, int, int]] = set()
    for column in columns:
        extreme = max(int(column.argmax()), int(column.argmin()), key=lambda i: abs(column[i]))
        candidates.add(extreme)
        candidates.update(row_count - 1 - _find_prefix_totals(column[::-1]))
        if not first_row:
            candidates.update(_find_prefix_totals(column))
        for index in {extreme, *labelled, *(() if first_row else leading)}:
            if kept[index]:
                runs.update(_find_matching_runs(column, index))
    for index, start, stop in sorted(runs):
        run = _Run(
            row=np.array([column[index] for column in columns]),
            sums=np.array([column[start:stop].sum() for column in columns]),
            maxima=np.array([np.abs(column[start:stop]).max() for column in columns]),
            length=stop - start,
            is_labeled=index in labels,
            is_anchored=False,
        )
        if matched := _match_columns(run, names, sample):
            detected.append(TotalRow(first_row + index, matched, run.length))
            break

    rows = np.array([index for index in candidates if kept[index]], int)
    starts = np.unique([0, *rows, *rows[rows + 1 < row_count] + 1])
    highs = _stack([np.maximum.reduceat(column, starts) for column in columns])
    lows = _stack([np.minimum.reduceat(column, starts) for column in columns])
    return BlockSums(
        columns=tuple(names),
        lengths=np.diff(starts, append=row_count),
        sums=_stack([np.add.reduceat(column, starts) for column in columns]),
        maxima=np.maximum(highs, -lows),
        is_candidate=np.isin(starts, rows),
        is_labeled=np.isin(starts, labelled),
        sample=sample,
        detected=tuple(detected),
    )


@np.errstate(all="ignore")
def find_total_row(blocks: Sequence[BlockSums]) -> TotalRow | None:
    """Return the first detected row of totals, given the blocks of one file in order."""
    detected = [row for block in blocks for row in block.detected]
    if blocks[0].columns:
        detected.extend(_find_anchored_totals(blocks))
    return min(detected, key=lambda row: (row.row_index, -row.run_length), default=None)


def _find_anchored_totals(blocks: Sequence[BlockSums]) -> Iterator[TotalRow]:
    """Yield the candidates that equal the sum of all rows above them, or of all rows below."""
    first = blocks[0]
    lengths = np.concatenate([block.lengths for block in blocks])
    sums = np.concatenate([block.sums for block in blocks])
    maxima = np.concatenate([block.maxima for block in blocks])
    is_candidate = np.concatenate([block.is_candidate for block in blocks])
    is_labeled = np.concatenate([block.is_labeled for block in blocks])
    sample = np.concatenate([block.sample for block in blocks[:_SAMPLE_ROWS]])[:_EDGE_ROWS]
    row_indices = lengths.cumsum() - lengths
    for order in (np.arange(len(lengths)), np.arange(len(lengths))[::-1]):
        run_lengths = lengths[order].cumsum()
        run_maxima = np.maximum.accumulate(maxima[order])
        cumulative = sums[order].cumsum(axis=0)
        # Beside subtotals, a grand total is half of the sum.
        for run_sums in (cumulative, cumulative / 2):
            is_close = _is_close(sums[order[1:]], run_sums[:-1]).any(axis=1)
            for previous in np.flatnonzero(is_close & is_candidate[order[1:]]):
                segment = order[previous + 1]
                run = _Run(
                    row=sums[segment],
                    sums=run_sums[previous],
                    maxima=run_maxima[previous],
                    length=int(run_lengths[previous]),
                    is_labeled=bool(is_labeled[segment]),
                    is_anchored=True,
                    spans_file=bool(segment == order[-1]),
                )
                if matched := _match_columns(run, first.columns, sample):
                    yield TotalRow(int(row_indices[segment]), matched, run.length)


def _find_prefix_totals(column: Floats) -> Ints:
    """Return the indices of the first few values that are close to the sum of all before them."""
    head = column[:_EDGE_ROWS]
    return np.flatnonzero(_is_close(head[2:], head.cumsum()[1:-1]))[:3] + 2


def _find_matching_runs(column: Floats, index: int) -> Iterator[tuple[int, int, int]]:
    """Yield (index, start, stop) for each adjacent run whose sum is close to `column[index]`."""
    total = column[index]
    for is_above, neighbors in ((True, column[:index][::-1]), (False, column[index + 1 :])):
        sums = neighbors[:_EDGE_ROWS].cumsum()
        if len(neighbors) > _EDGE_ROWS and abs(sums[-1]) < abs(total):
            sums = neighbors.cumsum()
        if len(sums) < 2:
            continue
        length = int(np.abs(sums - total).argmin()) + 1
        if length > 1 and _is_close(total, sums[length - 1]):
            start = index - length if is_above else index + 1
            yield index, start, start + length


def _match_columns(run: _Run, names: Sequence[str], sample: Floats) -> tuple[str, ...]:
    """Return the columns in which `run.row` is the sum, or none if that may be a coincidence.

    The chance of a coincidence is estimated as the product of three factors: the chance of a value
    that far above the run's maximum under a Pareto tail of index 1, the relative precision of each
    matching column, and the number of ways to choose the matching columns.
    """
    matched = []
    chances: dict[float, float] = {}  # by maximum / total, so proportional columns count once
    for index in np.flatnonzero(_is_close(run.row, run.sums)).tolist():
        total = abs(float(run.row[index]))
        error = abs(float(run.row[index] - run.sums[index]))
        ratio = min(float(run.maxima[index]) / total, 1e6)
        step = _estimate_step(sample[:, index], total)
        if error > max(step * math.sqrt(run.length), 5e-6 * total):  # more than rounding
            continue
        chance = max(2 * error, step) / total
        # A repeated value, a doubling series and 1, 2, 3 match at any precision.
        fraction = Fraction(ratio).limit_denominator(3)
        if fraction and abs(ratio - fraction) < 2 * _MAX_RELATIVE_ERROR:
            chance = max(chance, 1 / fraction.denominator)
        if not run.is_anchored:
            chance *= run.length
        matched.append(names[index])
        chances[round(ratio, 3) or ratio] = chance
    if not matched or run.length < 2:
        return ()
    factors = sorted(chances.values())
    if not run.is_anchored:  # the first matching column determines the length of the run
        factors[1:] = [factor / run.length for factor in factors[1:]]
    chance = min(*chances, 1.0) * math.prod(min(factor, 1.0) for factor in factors)
    chance *= math.comb(int(np.count_nonzero(run.row)), len(matched))
    if run.spans_file and min(chances) < 0.4:
        # The first or last row is rarely the largest by chance.
        chance /= run.length
    if run.is_labeled:
        chance *= _LABEL_FACTOR
    max_chance = _MAX_CHANCE_ANCHORED if run.is_anchored else _MAX_CHANCE_UNANCHORED
    return tuple(matched) if chance < max_chance else ()


def _estimate_step(sample: Floats, total: float) -> float:
    """Return the spacing of the values that a column can take, such as 0.01, 1 or 500."""
    values = np.abs(sample[sample != 0])
    distinct = np.unique(values)
    if not len(distinct):
        return total
    min_gap = float(np.diff(distinct, prepend=0).min())
    multiples = distinct / min_gap
    if len(distinct) < 0.75 * len(values) or np.abs(multiples - np.rint(multiples)).max() < 0.01:
        return min_gap
    for decimals in range(7):
        scaled = distinct * 10**decimals
        if scaled[-1] < 1e15 and np.allclose(scaled, np.rint(scaled), rtol=1e-12, atol=0):
            return float(np.gcd.reduce(np.rint(scaled).astype(np.int64)) / 10**decimals)
    return 1e-9 * total


def _is_close(total: Floats, sums: Floats) -> Mask:
    return np.asarray(np.abs(total - sums) < _MAX_RELATIVE_ERROR * np.abs(total))


def _zero_non_finite(column: Floats) -> Floats:
    return column if np.isfinite(column.sum()) else np.where(np.isfinite(column), column, 0.0)


def _stack(columns: Sequence[Floats]) -> Floats:
    return np.column_stack(columns) if columns else np.empty((0, 0))
