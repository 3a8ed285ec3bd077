"""The protected groups, and which of them are large enough to compare on each measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairlab.classifier.criterion import DENOMINATOR_LABELS, LONG_NAMES, FairnessCriterion
from fairlab.core.arrays import Floats, Mask
from fairlab.core.errors import InputError
from fairlab.stats.grouping import select_compared_groups
from fairlab.stats.support import MIN_SUPPORT

_MIN_DENOMINATOR = 4  # one row each for fitting, validation and testing, plus one
_DISABLING_OPTIONS = ("fp to false (--no-fp)", "fn to false (--no-fn)", "parity to false")


@dataclass(frozen=True)
class ProtectedGroups:
    """The groups of the protected attribute, and their sizes."""

    attribute: str
    labels: Sequence[str]
    target: str
    classes: Sequence[str]
    """The negative label, then the positive."""
    sizes: Floats
    """The number of people, as (group, label)."""
    unknown_groups: tuple[int, ...] = ()
    """The indices of labels such as "Unknown", whose rows are fitted but never compared."""

    def build_criterion(
        self, is_enabled: Mask, min_group_size: int, objective_weight: float, threshold: float = 0.5
    ) -> FairnessCriterion:
        """Compare the groups with `min_group_size` rows, a third of that in the rate's denominator.

        If fewer than two qualify, compare every group with `_MIN_DENOMINATOR` rows in it.
        """
        denominators = DENOMINATOR_LABELS @ self.sizes.T
        min_denominator = max(min_group_size / 3, 1e-9)
        is_large = self.sizes.sum(axis=1) >= max(min_group_size, MIN_SUPPORT)
        is_reported = self.sizes.sum(axis=1) >= MIN_SUPPORT
        is_large[list(self.unknown_groups)] = False
        is_reported[list(self.unknown_groups)] = False
        is_compared = select_compared_groups(
            is_large & (denominators >= min_denominator),
            is_reported & (denominators >= min(_MIN_DENOMINATOR, min_denominator)),
        )

        errors = []
        for measure in np.flatnonzero(is_enabled):
            has_too_few = is_compared[measure].sum() < 2
            empty_groups = np.flatnonzero((denominators[measure] == 0) & (is_large | has_too_few))
            empty_groups = np.setdiff1d(empty_groups, self.unknown_groups)
            errors += [
                f"{self.attribute}: group {self.labels[group]!r} has no "
                f"{self._describe_denominator(measure)}, so its {LONG_NAMES[measure]} is "
                f"undefined. Merge or filter out the group, or set {_DISABLING_OPTIONS[measure]}."
                for group in empty_groups[:10]
            ]
            if has_too_few and not len(empty_groups):
                errors.append(
                    f"{self.attribute}: fewer than two groups of {MIN_SUPPORT} or more "
                    f"people have {_MIN_DENOMINATOR} {self._describe_denominator(measure)}, too "
                    f"few to compare {LONG_NAMES[measure]}s. Use more rows, merge groups, or set "
                    f"{_DISABLING_OPTIONS[measure]}."
                )
        if errors:
            raise InputError(*errors)
        return FairnessCriterion(is_enabled, is_compared, objective_weight, threshold)

    def check_variation(self) -> None:
        """Raise InputError if there is only one class or only one group."""
        if not (has_rows := self.sizes.sum(axis=0) > 0).all():
            raise InputError(
                f"{self.target}: every row has the class {self.classes[has_rows.argmax()]!r}, and "
                "a classifier needs two. Check the target, the positive value and the filters."
            )
        if len(self.labels) < 2:
            raise InputError(
                f"{self.attribute}: every row is in one group, {self.labels[0]!r}, so there is "
                "nothing to compare. Check the protected column and the filters."
            )

    def check_split(self, criterion: FairnessCriterion, sizes: Floats, split_name: str) -> None:
        """Raise InputError if a compared rate is undefined on a split with these `sizes`."""
        remedy = (
            "Raise min_group_size, set test_size and val_size closer to 0.5, or omit weight so "
            "that the splits are stratified. A weighted row is never divided: for a table of "
            "counts with few rows, set test_size to 0."
        )
        for label in np.flatnonzero(sizes.sum(axis=0) == 0):
            raise InputError(
                f"The {split_name} has no {self._describe_denominator(label)}. {remedy}"
            )
        is_required = criterion.is_compared & criterion.is_enabled[:, None]
        for measure, group in np.argwhere(is_required & (DENOMINATOR_LABELS @ sizes.T == 0)):
            raise InputError(
                f"{self.attribute}: in the {split_name}, group {self.labels[group]!r} has no "
                f"{self._describe_denominator(measure)}, so its {LONG_NAMES[measure]} is "
                f"undefined. {remedy}"
            )

    def format_notes(self, criterion: FairnessCriterion, min_group_size: int) -> list[str]:
        """Return notes that name the small groups, whether they are excluded or compared."""
        totals = self.sizes.sum(axis=1)
        is_excluded = np.asarray(
            ~criterion.is_compared[criterion.is_enabled].any(axis=0) & criterion.is_enabled.any()
        )
        is_unknown = np.isin(np.arange(len(totals)), self.unknown_groups)
        notes = []
        if is_unknown.any():
            notes.append(
                "Read as unknown, and so excluded from the penalty and the differences, though "
                f"their rows are still fitted and scored: {self._format_sizes(is_unknown, totals)}."
            )
        if (is_too_small := is_excluded & ~is_unknown).any():
            notes.append(
                "Too small to estimate, and so excluded from the penalty and the differences, "
                "though their rows are still fitted and scored: "
                f"{self._format_sizes(is_too_small, totals)}. min_group_size is {min_group_size}."
            )
        for measure in np.flatnonzero(criterion.is_enabled):
            denominators = self.sizes @ DENOMINATOR_LABELS[measure]
            row_description = self._describe_denominator(measure)
            if (is_omitted := ~criterion.is_compared[measure] & ~is_excluded).any():
                notes.append(
                    f"Excluded from the {LONG_NAMES[measure]} difference for having too few "
                    f"{row_description}: {self._format_sizes(is_omitted, denominators)}."
                )
            is_small = (totals < min_group_size) | (denominators < min_group_size / 3)
            if (is_imprecise := criterion.is_compared[measure] & is_small).any():
                notes.append(
                    f"The {LONG_NAMES[measure]} difference is estimated from very few "
                    f"{row_description}, so read it with its confidence interval: "
                    f"{self._format_sizes(is_imprecise, denominators)}."
                )
        return notes

    def _describe_denominator(self, measure: int | np.integer) -> str:
        if measure == 2:
            return "rows"
        class_name = "positives" if measure else "negatives"
        return f"{class_name} (rows where {self.target} is {self.classes[int(measure)]})"

    def _format_sizes(self, mask: Mask, counts: Floats) -> str:
        is_withheld = self.sizes.sum(axis=1) < MIN_SUPPORT
        texts = np.where(is_withheld, f"under {MIN_SUPPORT}", [f"{n:,.0f}" for n in counts])
        return ", ".join(f"{self.labels[int(g)]} ({texts[g]})" for g in np.flatnonzero(mask))
