"""BFGS with a bounded step length, for descent near the start of a nonconvex function."""

from collections.abc import Callable

import numpy as np

from fairlab.core.arrays import Floats

_ARMIJO_CONSTANT = 1e-4
_MAX_STEP_NORM = 0.5


def minimize_bfgs(
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    gradient_tolerance: float,
    max_steps: int,
) -> Floats:
    """Return the last accepted point. Each trial step evaluates `objective` once."""
    point, step_scale = start, 1.0
    value, gradient = objective(point)
    inverse_hessian = np.eye(len(start))
    for _ in range(max_steps):
        if np.linalg.norm(gradient) <= gradient_tolerance or step_scale <= 1e-6:
            break
        step = -inverse_hessian @ gradient
        step *= step_scale / max(float(np.linalg.norm(step)) / _MAX_STEP_NORM, 1.0)
        trial_value, trial_gradient = objective(point + step)
        if not trial_value <= value + _ARMIJO_CONSTANT * (gradient @ step) + 1e-14:
            step_scale /= 4
            continue
        gradient_change = trial_gradient - gradient
        if step @ gradient_change > 1e-6 * (step @ step):
            inverse_hessian = update_inverse_hessian(inverse_hessian, step, gradient_change)
        else:  # without positive curvature, only lengthen the next step
            inverse_hessian *= 2
        point, value, gradient, step_scale = point + step, trial_value, trial_gradient, 1.0
    return point


def update_inverse_hessian(
    inverse_hessian: Floats, step: Floats, gradient_change: Floats
) -> Floats:
    """Return the BFGS update. `step · gradient_change` must be positive."""
    curvature = step @ gradient_change
    product = inverse_hessian @ gradient_change
    scale = (1 + gradient_change @ product / curvature) / 2
    update = ((scale * step - product) / curvature)[:, None] * step
    return np.asarray(inverse_hessian + (update + update.T))
