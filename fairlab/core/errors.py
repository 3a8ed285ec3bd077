"""The exception types, and formatting helpers for their messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Invalid or ambiguous input.

    Attributes
    ----------
    problems : tuple of str
        One message for each error, naming the invalid value and the remedy.
    """

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ClusterError(RuntimeError):
    """The Dask cluster cannot finish the run."""


def format_list(names: Iterable[object], max_count: int = 8) -> str:
    """Quote the first `max_count` names and count the others."""
    quoted = [repr(name) for name in names]
    remainder = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + remainder


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `known_names`, or else lists them."""
    names_by_key = {option.casefold(): option for option in known_names}
    nearest = get_close_matches(name.casefold(), names_by_key, n=1)
    if nearest:
        return f"Did you mean {names_by_key[nearest[0]]!r}?"
    return f"Choose from {format_list(names_by_key.values(), 12)}."


def format_count(number: int, noun: str) -> str:
    """Return `number` with `noun`, as in '1 row' and '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
