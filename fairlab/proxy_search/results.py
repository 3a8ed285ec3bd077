"""The components that a proxy search reports, and the verdicts that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fairlab.core.arrays import Floats
from fairlab.proxy_search.problem import OPTIMALITY_GAP, InfluenceBounds

Verdict = Literal["proxy", "undecided", "exempt", "none"]
VERDICTS: tuple[Verdict, ...] = ("proxy", "undecided", "exempt", "none")
"""The most severe first."""

CLEARED_VERDICTS: tuple[Verdict, ...] = ("exempt", "none")


class CaseKey(NamedTuple):
    attribute: int
    direction: str
    epsilon: float


@dataclass(frozen=True)
class BestComponent:
    """The strongest component that one search found, with an ``α`` for every term.

    ``search`` is ``all``, ``without_exempt`` or ``above_exempt``.
    """

    search: str
    threshold: float
    alpha: Floats
    association: float
    influence: float
    upper: float

    @property
    def optimal(self) -> bool:
        return InfluenceBounds(self.alpha, self.influence, self.upper).is_within_gap(OPTIMALITY_GAP)

    def get_verdict(self, delta: float) -> Verdict:
        if self.influence >= delta * (1 - 1e-12):  # the whole model must pass at δ = 1
            return "proxy"
        return "none" if self.upper < delta else "undecided"


@dataclass(frozen=True)
class CaseResult:
    """One attribute, direction and threshold. The verdict rests on ``reported_component``."""

    attribute: int
    direction: str
    epsilon: float
    max_association: float
    searches: tuple[BestComponent, ...]
    reported_component: BestComponent
    verdict: Verdict

    @property
    def key(self) -> CaseKey:
        return CaseKey(self.attribute, self.direction, self.epsilon)

    @property
    def rank(self) -> tuple[float, ...]:
        """Sorts the most severe case first."""
        sort_values = (
            self.reported_component.influence,
            self.reported_component.association,
            self.max_association,
        )
        return VERDICTS.index(self.verdict), *(-round(value, 9) for value in sort_values)


@dataclass(frozen=True)
class SearchResult:
    """``curves`` is by attribute and direction. ``timed_out``: the time limit was reached."""

    cases: list[CaseResult]
    curves: dict[tuple[int, str], list[BestComponent]]
    chance: float
    timed_out: bool


def decide_verdict(
    searches: Sequence[BestComponent], delta: float
) -> tuple[BestComponent, Verdict]:
    """Return the component that decides a case, and the verdict. `searches` starts with `all`."""
    unrestricted, *restricted_searches = searches
    verdict = unrestricted.get_verdict(delta)
    if not restricted_searches or verdict == "none":
        return unrestricted, verdict
    worst = min(
        restricted_searches,
        key=lambda item: (VERDICTS.index(item.get_verdict(delta)), -item.influence),
    )
    if worst.get_verdict(delta) != "none":
        return worst, worst.get_verdict(delta)
    return unrestricted, "exempt" if verdict == "proxy" else verdict
