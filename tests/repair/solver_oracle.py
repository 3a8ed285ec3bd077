"""Random repair problems, and reference answers that share no code with the solver."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import differential_evolution

from fairlab.repair.solver import QuadraticLoss, RepairProblem

KINDS = ("numeric", "categorical", "collinear", "groups")


@dataclass(frozen=True)
class Sample:
    """Rows, with a target of unit variance so that R² is 1 − MSE."""

    design: np.ndarray
    widths: list
    attributes: np.ndarray
    target: np.ndarray
    epsilon: float

    def build_problem(self, **options):
        width = self.design.shape[1]
        joint = np.cov(np.column_stack([self.design, self.attributes]).T, bias=True)
        stops = np.cumsum(self.widths).tolist()
        return RepairProblem(
            covariance=joint[:width, :width],
            spans=[slice(stop - size, stop) for stop, size in zip(stops, self.widths, strict=True)],
            attribute_covariances=joint[width:, :width] / self.attributes.std(axis=0)[:, None],
            epsilons=np.full(self.attributes.shape[1], self.epsilon),
            **options,
        )

    def fit_coefficients(self, is_kept=True):
        centered = (self.design - self.design.mean(axis=0)) * is_kept
        std = np.where(centered.any(axis=0), centered.std(axis=0), np.inf)
        return np.linalg.lstsq(centered / std, self.target, rcond=1e-9)[0] / std

    def build_loss(self):
        joint = np.cov(np.column_stack([self.design, self.target]).T, bias=True)
        return QuadraticLoss.from_least_squares(
            self.fit_coefficients(), joint[:-1, :-1], joint[-1, :-1], joint[-1, -1]
        )

    def compute_r2(self, coefficients):
        return 1 - np.var(self.target - self.design @ coefficients)


def draw_sample(seed, row_count=400):
    generator = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    term_count = int(generator.integers(3, 6))
    factors = generator.normal(size=(row_count, 2))
    inputs = generator.normal(size=(row_count, term_count))
    inputs += factors @ generator.normal(size=(2, term_count)) * 0.6
    blocks = list(inputs.T[:, :, None])
    if kind == "collinear":
        blocks[-1] = blocks[0] - 2 * blocks[1]
    if kind in ("categorical", "groups"):
        blocks[0] = np.eye(3)[np.digitize(inputs[:, 0], [-0.5, 0.5])]
    design = np.hstack(blocks)
    latent = factors + generator.normal(size=(row_count, 2)) * generator.uniform(0.5, 1.5)
    if kind == "groups":
        attributes = np.eye(3)[np.column_stack([latent, np.zeros(row_count)]).argmax(axis=1)]
    else:
        attributes = (latent[:, :1] > 0).astype(float)
    target = design @ generator.normal(size=design.shape[1]) + factors[:, 0]
    target += generator.normal(size=row_count)
    widths = [block.shape[1] for block in blocks]
    epsilon = float(generator.choice([0.02, 0.05, 0.1]))
    return Sample(design, widths, attributes, (target - target.mean()) / target.std(), epsilon)


def compute_proxy_influence(problem, models, epsilons=None, included=True):
    """Return an influence for each row of `models`, at least δ if and only if it has a proxy."""
    epsilons = problem.epsilons if epsilons is None else epsilons
    weights = np.atleast_2d(models)[:, :, None] * problem.membership
    gram = weights.transpose(0, 2, 1) @ problem.covariance @ weights
    variance = np.maximum(gram.sum(axis=(1, 2)), 1e-300)
    gram = gram / variance[:, None, None]
    largest = np.zeros(len(gram))
    for attribute, epsilon in zip(problem.attribute_covariances, epsilons, strict=True):
        covariances = attribute @ weights / np.sqrt(variance)[:, None] * included
        signs = [1 if direction == "pos" else -1 for direction in problem.directions]
        max_covariance = np.maximum(covariances.clip(0).sum(1), -covariances.clip(None, 0).sum(1))
        rows = (max_covariance**2 >= 0.99 * epsilon * problem.delta) & (largest < problem.delta)
        if rows.any():
            influence = compute_face_influence(
                gram[rows] * np.outer(included, included), covariances[rows], epsilon, signs
            )
            largest[rows] = np.maximum(largest[rows], influence)
    return largest


def compute_face_influence(gram, covariances, epsilon, signs):
    """Visit every face of the box, and take the stationary points of f on the cone's surface."""
    count, size = covariances.shape
    form = epsilon * gram - covariances[:, :, None] * covariances[:, None, :]
    largest = np.zeros(count)
    for is_free in map(np.array, product((False, True), repeat=size)):
        fixed_count = size - is_free.sum()
        if not fixed_count:
            continue
        corners = np.zeros((2**fixed_count, size))
        corners[:, ~is_free] = list(product((0.0, 1.0), repeat=fixed_count))
        points = np.tile(corners, (count, 1, 1))
        if is_free.any():
            # On the free sides, form·α = s·c; α'·form·α = 0 then gives s.
            block = form[:, is_free][:, :, is_free] + 1e-13 * np.eye(is_free.sum())
            inverse = np.linalg.inv(block)
            points[:, :, is_free] = -(corners @ form)[:, :, is_free] @ inverse
            direction = np.zeros((count, 1, size))
            direction[:, :, is_free] = covariances[:, None, is_free] @ inverse
            excess = np.sum(points @ form * points, axis=2, keepdims=True)
            growth = np.sum(direction @ form * direction, axis=2, keepdims=True)
            scale = np.sqrt(np.abs(excess) / np.maximum(np.abs(growth), 1e-100))
            points = np.hstack([points + scale * direction, points - scale * direction]).clip(0, 1)
        influence = np.sum(points @ gram * points, axis=2)
        covariance = np.sum(points * covariances[:, None], axis=2)
        is_associated = covariance**2 >= epsilon * influence * (1 - 1e-7)
        is_associated &= np.isin(np.sign(covariance), signs)
        largest = np.maximum(largest, (influence * is_associated).max(axis=1))
    return largest


def compute_best_subset_r2(sample):
    problem = sample.build_problem()
    masks = product((False, True), repeat=len(sample.widths))
    models = np.array([sample.fit_coefficients(np.repeat(mask, sample.widths)) for mask in masks])
    is_valid = compute_proxy_influence(problem, models) < problem.delta
    return max(map(sample.compute_r2, models[is_valid]))


def run_differential_evolution(sample, max_iterations=200):
    """The best R² of a model with no proxy. Only a model's direction is searched."""
    problem = sample.build_problem()
    std = sample.design.std(axis=0)
    target_covariances = sample.target @ sample.design / len(sample.target)

    def evaluate_population(population):
        models = population.T / std
        variances = np.sum(models @ problem.covariance * models, axis=1)
        r2 = (models @ target_covariances) ** 2 / np.maximum(variances, 1e-12)
        influence = compute_proxy_influence(problem, models)
        return np.where(influence < problem.delta, -r2, influence)

    result = differential_evolution(
        evaluate_population,
        [(-1, 1)] * len(std),
        popsize=10,
        maxiter=max_iterations,
        tol=1e-4,
        seed=0,
        polish=False,
        vectorized=True,
        updating="deferred",
    )
    return max(0.0, -result.fun)
