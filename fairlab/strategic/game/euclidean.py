"""Best responses under the Euclidean cost, which couples the inputs.

In units of cost, u_j = k_j |z_j − x_j|, a customer maximises a·u − ‖u‖ over 0 ≤ u ≤ max_step,
where a_j = |w_j| / k_j is `gain_per_cost`. Matrices have shape (inputs, customers).
"""

import numpy as np

from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.strategic.game.market import TIE_TOLERANCE


def is_profitable(gain_per_cost: Floats) -> bool:
    """Return whether ‖a‖ > 1, so that a customer who is at no bound gains by misreporting."""
    return float(np.linalg.norm(gain_per_cost)) > 1 + TIE_TOLERANCE


def is_gain_unbounded(gain_per_cost: Floats, unbounded_mask: Mask) -> bool:
    """Return whether no best response exists when the masked inputs have infinite `max_step`."""
    unbounded_norm = float(np.linalg.norm(gain_per_cost[unbounded_mask]))
    return is_profitable(gain_per_cost) and unbounded_norm >= 1 - TIE_TOLERANCE


def compute_best_steps(gain_per_cost: Floats, max_step: Floats, step_size: Floats) -> Floats:
    """Return the optimal u per customer. Where `step_size` is positive, u_j is a multiple of it."""
    steps = np.zeros_like(max_step)
    active = np.flatnonzero(gain_per_cost**2 @ (max_step > 0) > (1 + TIE_TOLERANCE) ** 2)
    if len(active) and step_size.any():
        steps[:, active] = _solve_mixed_integer(gain_per_cost, max_step[:, active], step_size)
    elif len(active):
        steps[:, active] = _solve_continuous(
            gain_per_cost, max_step[:, active], np.zeros(len(active))
        )
    return steps


def _solve_continuous(gain_per_cost: Floats, max_step: Floats, fixed_square: Floats) -> Floats:
    """Maximise a·u − √(fixed_square + ‖u‖²).

    The optimum is u = min(max_step, t a), where t² is the largest root of the concave, piecewise
    linear function fixed_square + Σ min(max_step², t² a²) − t². Newton's method converges from
    above, and releases at least one input from its bound in each iteration.
    """
    squared_gain = gain_per_cost**2
    at_bound = np.isfinite(max_step)
    squared_bounds = np.where(at_bound, max_step, 0.0) ** 2
    while True:
        slack = np.maximum(1 - squared_gain @ ~at_bound, TIE_TOLERANCE)
        t_squared = (fixed_square + np.einsum("ij,ij->j", squared_bounds, at_bound)) / slack
        next_at_bound = at_bound & (
            squared_bounds <= squared_gain[:, None] * t_squared * (1 + 1e-14)
        )
        if np.array_equal(next_at_bound, at_bound):
            return np.asarray(np.minimum(max_step, gain_per_cost[:, None] * np.sqrt(t_squared)))
        at_bound = next_at_bound


def _solve_mixed_integer(gain_per_cost: Floats, max_step: Floats, step_size: Floats) -> Floats:
    """Return the exact optimum with integer inputs, by branch and bound on t.

    As ‖u‖ = min over t of ‖u‖²/2t + t/2, the best gain is the maximum over t of V(t) − t/2,
    where V(t) = max a·u − ‖u‖²/2t has a closed form per input. V is convex in 1/t, so a chord
    bounds it on an interval. An interval is bisected until that bound prunes it, or until both
    ends give the same integer steps, which leaves a continuous problem.
    """
    is_integer = step_size > 0
    integer_gain = gain_per_cost[is_integer]
    continuous_gain = gain_per_cost[~is_integer]
    unit = step_size[is_integer, None]
    max_integer = max_step[is_integer]
    max_continuous = max_step[~is_integer]
    best_gain = np.zeros(max_step.shape[1])
    best_steps = np.zeros_like(max_step)

    def update_incumbent(customers: Ints, integer_steps: Floats) -> None:
        """Optimise the continuous steps given `integer_steps`, and store any improvement."""
        fixed_square = (integer_steps**2).sum(axis=0)
        continuous_steps = _solve_continuous(
            continuous_gain, max_continuous[:, customers], fixed_square
        )
        cost = np.sqrt(fixed_square + (continuous_steps**2).sum(axis=0)) * (1 + TIE_TOLERANCE)
        gain = integer_gain @ integer_steps + continuous_gain @ continuous_steps - cost
        improved = gain > best_gain[customers]
        np.maximum.at(best_gain, customers, gain)
        improved &= gain == best_gain[customers]
        best_steps[np.ix_(is_integer, customers[improved])] = integer_steps[:, improved]
        best_steps[np.ix_(~is_integer, customers[improved])] = continuous_steps[:, improved]

    def evaluate_endpoint(customers: Ints, t: Floats) -> Floats:
        """Return the rows t, V(t) and the count of integer steps, which is monotone in t."""
        integer_steps = np.minimum(
            max_integer[:, customers], unit * np.rint(integer_gain[:, None] * t / unit)
        )
        continuous_steps = np.minimum(max_continuous[:, customers], continuous_gain[:, None] * t)
        update_incumbent(customers, integer_steps)
        squared_norm = (integer_steps**2).sum(axis=0) + (continuous_steps**2).sum(axis=0)
        gain = integer_gain @ integer_steps + continuous_gain @ continuous_steps
        return np.array(
            [t, gain - squared_norm / (2 * t), np.rint(integer_steps / unit).sum(axis=0)]
        )

    customers = np.arange(max_step.shape[1])
    update_incumbent(customers, np.zeros_like(max_integer))
    # A nonzero integer step has ‖u‖ ≥ its step size, and a profitable one has ‖u‖ ≤ a·u.
    is_bounded = np.isfinite(max_step)
    slack = np.maximum(1 - np.sqrt(gain_per_cost**2 @ ~is_bounded), TIE_TOLERANCE)
    max_t = np.maximum(gain_per_cost @ np.where(is_bounded, max_step, 0.0) / slack, unit.min())
    low = evaluate_endpoint(customers, np.full(len(customers), unit.min()))
    high = evaluate_endpoint(customers, max_t)
    while True:
        is_open = (low[2] != high[2]) & (high[0] > low[0] * (1 + 1e-12))
        customers = customers[is_open]
        low = low[:, is_open]
        high = high[:, is_open]
        slope = np.maximum((high[1] - low[1]) / (1 / low[0] - 1 / high[0]), 0.0)
        best_t = np.clip(np.sqrt(2 * slope), low[0], high[0])
        upper_bound = high[1] - slope * (1 / best_t - 1 / high[0]) - best_t / 2
        is_open = upper_bound > best_gain[customers] + 2 * TIE_TOLERANCE * best_t
        customers = customers[is_open]
        low = low[:, is_open]
        high = high[:, is_open]
        if not len(customers):
            return best_steps
        middle = evaluate_endpoint(customers, np.sqrt(low[0] * high[0]))
        customers = np.tile(customers, 2)
        low = np.hstack([low, middle])
        high = np.hstack([middle, high])
