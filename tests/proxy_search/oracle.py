"""Random problems, and reference solutions that share no code with the solvers."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from fairlab.proxy_search.problem import SearchProblem

KINDS = ("independent", "factors", "collinear", "scales", "wide", "uncorrelated")


class RandomProblem(NamedTuple):
    terms: np.ndarray
    z: np.ndarray

    @property
    def problem(self):
        joint = np.cov(np.column_stack([self.z, self.terms]).T)
        variance = joint[1:, 1:].sum()
        return SearchProblem(
            joint[1:, 1:] / variance, joint[0, 1:] / np.sqrt(variance * joint[0, 0])
        )

    def measure_component(self, alpha):
        """Return the correlation and influence, from the rows."""
        component = self.terms @ alpha
        return np.corrcoef(component, self.z)[0, 1], component.var() / self.terms.sum(axis=1).var()


def draw_problem(seed, size):
    random = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    rows = max(4, size - 2) if kind == "wide" else 20 * size
    x = random.normal(size=(rows, size))
    if kind != "independent":
        x += random.normal(size=(rows, 2)) @ random.normal(size=(2, size))
    if kind == "collinear":
        x[:, -1] = x[:, 0]
        x[:, -2] = x[:, 0] - x[:, 1] if size > 3 else x[:, -2]
    z = x @ random.normal(size=size) + random.normal(size=rows) * np.sqrt(size)
    if kind == "uncorrelated":
        centered = z - z.mean()
        x[:, ::3] -= np.outer(centered, centered @ x[:, ::3]) / (centered @ centered)
    scales = 10 ** random.uniform(-3, 1, size) if kind == "scales" else 1
    return RandomProblem(x * random.normal(size=size) * scales, z)


def solve_by_edges(problem, epsilon):
    """Return the greatest influence at a feasible corner, or where an edge leaves the cone."""
    gram = problem.gram
    protected_covariance = problem.protected_covariance
    corners = np.array(list(product((0.0, 1.0), repeat=len(protected_covariance))))
    half_gradients = corners @ gram
    t = corners @ protected_covariance
    f = np.sum(half_gradients * corners, axis=1)
    best = f[(t > 0) & (t * t >= epsilon * f)].max(initial=0.0)
    for side, (curvature, covariance_change) in enumerate(
        zip(np.diag(gram), protected_covariance, strict=True)
    ):
        low = corners[:, side] == 0
        f0 = f[low]
        t0 = t[low]
        half_gradient = half_gradients[low, side]
        a = covariance_change**2 - epsilon * curvature
        b = t0 * covariance_change - epsilon * half_gradient
        c = t0**2 - epsilon * f0
        real = b * b >= a * c
        for sign in (1, -1):
            u = (-b + sign * np.sqrt(np.abs(b * b - a * c))) / a
            on_edge = real & (u >= 0) & (u <= 1) & (t0 + covariance_change * u > 0)
            best = max(
                best, (f0 + 2 * half_gradient * u + curvature * u * u)[on_edge].max(initial=0.0)
            )
    return best


def solve_by_local_search(problem, epsilon, start):
    """Return the influence that SLSQP reaches from a feasible point, or 0 if it ends outside."""
    gram = problem.gram
    protected_covariance = problem.protected_covariance
    unit = start @ gram @ start

    def compute_slack(alpha):
        return (
            protected_covariance @ alpha - np.sqrt(max(epsilon * (alpha @ gram @ alpha), 0))
        ) / np.sqrt(unit)

    alpha = minimize(
        lambda alpha: -(alpha @ gram @ alpha) / unit,
        start,
        jac=lambda alpha: -2 * gram @ alpha / unit,
        method="SLSQP",
        bounds=[(0, 1)] * len(protected_covariance),
        constraints={"type": "ineq", "fun": lambda alpha: compute_slack(alpha) - 1e-8},
        options={"ftol": 1e-11, "maxiter": 200},
    ).x.clip(0, 1)
    return alpha @ gram @ alpha if compute_slack(alpha) >= 0 else 0.0
