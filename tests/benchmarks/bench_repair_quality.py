"""The repair solver against enumeration and differential evolution, on random problems."""

from fairlab.repair.solver import repair_model
from tests.benchmarks.harness import main, table
from tests.repair.population import check_population_verdict
from tests.repair.solver_oracle import (
    KINDS,
    compute_best_subset_r2,
    compute_proxy_influence,
    draw_sample,
    run_differential_evolution,
)

PROBLEM_COUNT = 200


def evaluate_problem(seed):
    sample = draw_sample(seed)
    problem = sample.build_problem()
    result = repair_model(problem, sample.build_loss())
    r2 = sample.compute_r2(result.coefficients)
    evolution_r2 = run_differential_evolution(sample)
    return (
        True,
        result.is_unchanged,
        compute_proxy_influence(problem, result.coefficients)[0] >= problem.delta,
        r2 < compute_best_subset_r2(sample) - 1e-9,
        evolution_r2 > 1.01 * r2 + 1e-9,
        r2 > 1.01 * evolution_r2 + 1e-9,
    )


def compare_random_problems():
    def generate_rows():
        for index, kind in enumerate(KINDS):
            outcomes = map(evaluate_problem, range(index, PROBLEM_COUNT, len(KINDS)))
            yield kind, *(int(sum(column)) for column in zip(*outcomes, strict=True))

    header = ["Kind", "Problems", "Unchanged", "With a proxy", "Worse than the best subset"]
    header += ["Evolution better by 1%", "Repair better by 1%"]
    table("Repairs of random problems", header, generate_rows())


def measure_population_verdicts():
    def generate_rows():
        for row_count, margin in ((500, 2), (5000, 2), (5000, 0)):
            outcomes = [check_population_verdict(seed, row_count, margin) for seed in range(100)]
            yield row_count, margin, *(int(sum(column)) for column in zip(*outcomes, strict=True))

    header = ["Rows", "Margin", "Repaired", "No proxy in the population"]
    table("Of 100 samples from random populations", header, generate_rows())


if __name__ == "__main__":
    main(compare_random_problems, measure_population_verdicts)
