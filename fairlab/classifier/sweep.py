"""The experiment. Each run validates gamma on its folds, refits, selects, and then tests."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from fairlab.classifier.counts import count_decisions
from fairlab.classifier.criterion import find_stable_argmin
from fairlab.classifier.evaluation import (
    FrontierPoint,
    ModelMetrics,
    SplitEvaluator,
    evaluate_frontier,
    evaluate_incumbent,
)
from fairlab.classifier.groups import ProtectedGroups
from fairlab.classifier.options import has_alternatives
from fairlab.classifier.partitions import FittedPreprocessing, PartitionedTable
from fairlab.classifier.plan import SweepPlan
from fairlab.classifier.ranking import ModelRanking
from fairlab.classifier.reference import compute_reference_row
from fairlab.classifier.scores import RowScorer
from fairlab.classifier.selection import ModelSelection, SelectionSettings, select_models
from fairlab.core.arrays import Floats, Ints, Mask
from fairlab.core.parallel import ExecutionContext, map_parallel
from fairlab.glm.path import DEFAULT_TOLERANCE, solve_path
from fairlab.glm.problem import PenalizedProblem, PenaltyGrid
from fairlab.stats.holdout import split_indices

_FOLD_TOLERANCE = 1e-5  # a residual of r leaves a suboptimality of about r² / 2 per row
_EXACT_FOLD_ROWS = 30_000  # from this size, gammas differ so little that only exact fits rank them
_LARGE_TABLE_ROWS = 20_000
_LARGE_TABLE_TOLERANCE = 1e-6  # for the default weights; far below the sampling error
_SEQUENTIAL_RUN_ROWS = 4_000_000  # each concurrent run holds its own copy of the design
_IS_SQUARED = np.array([False, True])


@dataclass(frozen=True)
class SplitMetrics:
    """The path and each method's model, evaluated on the training or the test rows."""

    path_counts: Floats
    """Confusion counts, as (fit, group, label, decision)."""
    relaxed_differences: Floats
    """`φ(d·w)`, as (fit, measure)."""
    methods: dict[str, ModelMetrics]


@dataclass(frozen=True)
class RunResult:
    """The results of one train/test split."""

    preprocessing: FittedPreprocessing
    grid: PenaltyGrid
    """Every weight with the `abs` penalty, then every weight with `squared`."""
    is_selectable: Mask
    selection: ModelSelection
    train: SplitMetrics
    test: SplitMetrics
    test_path_aucs: Floats
    frontier: list[FrontierPoint]
    """The alternatives, in run 0 only."""
    reference_row: Floats | None
    """The selected model's mean training row just on the favourable side of its cutoff."""
    test_group_sizes: Floats
    train_row_count: int
    test_row_count: int
    unconverged_fold_fits: int


@dataclass(frozen=True)
class PreparedRun:
    """A run's split, and the preprocessing of its training rows."""

    index: int
    is_train: Mask
    preprocessing: FittedPreprocessing


@dataclass(frozen=True)
class ClassifierExperiment:
    """The inputs of every task of the sweep."""

    table: PartitionedTable
    groups: ProtectedGroups
    ranking: ModelRanking
    plan: SweepPlan

    def split_run(self, run_index: int) -> tuple[Ints, Ints]:
        """Return the training and test indices. If `test_size` is 0, both are all the rows."""
        train, test = self._split_rows(
            np.arange(len(self.table.y)), self.plan.spec.test_size, run_index
        )
        self._check_split(train, f"training set of run {run_index}")
        if not len(test):
            return train, train
        self._check_split(test, f"test set of run {run_index}")
        return train, test

    def split_fold(self, indices: Ints, fold_index: int) -> tuple[Ints, Ints]:
        """Split a run's training `indices` into the training and validation sets of a fold."""
        train, validation = self._split_rows(indices, self.plan.spec.val_size, fold_index)
        if self.plan.has_explicit_gamma:
            self._check_split(train, f"training set of fold {fold_index}")
            self._check_split(validation, f"validation set of fold {fold_index}")
        return train, validation

    def _split_rows(self, indices: Ints, fraction: float, seed_offset: int) -> tuple[Ints, Ints]:
        strata = self.table.strata[indices] if self.plan.is_stratified else None
        train, holdout = split_indices(len(indices), fraction, self.plan.seed + seed_offset, strata)
        return indices[train], indices[holdout]

    def _check_split(self, indices: Ints, name: str) -> None:
        self.groups.check_split(self.ranking.criterion, self.table.count_people(indices), name)

    def prepare_run(self, run_index: int) -> PreparedRun:
        spec = self.plan.spec
        is_train = self.table.build_mask(self.split_run(run_index)[0])
        preprocessing = self.table.fit_preprocessing(
            is_train,
            self.plan.has_unscaled_ridge,
            needs_dense_hessian=spec.keep_signs or has_alternatives(spec),
        )
        return PreparedRun(run_index, is_train, preprocessing)

    def build_settings(self, preprocessing: FittedPreprocessing) -> SelectionSettings:
        spec = self.plan.spec
        is_large = self.plan.weights_are_per_row and len(self.table.y) >= _LARGE_TABLE_ROWS
        return SelectionSettings(
            ranking=self.ranking,
            refine=spec.refine and bool(self.ranking.criterion.is_enabled.any()),
            signed_columns=preprocessing.list_numeric_columns() if spec.keep_signs else None,
            input_columns=preprocessing.list_input_columns() if has_alternatives(spec) else None,
            seed=self.plan.seed,
            tolerance=_LARGE_TABLE_TOLERANCE if is_large else DEFAULT_TOLERANCE,
        )

    def validate_fold(self, task: tuple[PreparedRun, int]) -> Floats:
        """Return a fold's validation costs, as (penalty, weight, gamma); infinite if unconverged.

        At weight 0 the cost is the log loss. Without an explicit gamma that is the only weight.
        """
        run, fold_index = task
        plan = self.plan
        criterion = self.ranking.criterion
        splits = self.split_fold(self.split_run(run.index)[0], fold_index)
        train, validation = (
            self.table.build_data(self.table.build_mask(indices), run.preprocessing)
            for indices in splits
        )
        weights = plan.scale_weights(train.total_weight) if plan.has_explicit_gamma else np.zeros(1)
        path = solve_path(
            PenalizedProblem.from_data(train, criterion.build_penalty_matrix(train.stratum_sums)),
            PenaltyGrid.from_broadcast(_IS_SQUARED[:, None, None], weights[:, None], plan.gammas),
            _FOLD_TOLERANCE if len(splits[0]) < _EXACT_FOLD_ROWS else DEFAULT_TOLERANCE,
        )
        operating_point = self.ranking.operating_point
        if operating_point.has_fixed_rate:
            rules, _ = operating_point.apply_cutoff(RowScorer.from_data(train), path.coefficients)
        else:
            rules = operating_point.apply_threshold(path.coefficients)
        counts = count_decisions(validation, rules)
        costs = criterion.evaluate_objective(counts).reshape(2, len(weights), -1)
        baseline_loss = validation.compute_loss(path.coefficients[: len(plan.gammas)])
        costs[:, 0] = baseline_loss / max(validation.total_weight, 1)
        return np.where(path.converged.reshape(costs.shape), costs, np.inf)

    def complete_run(self, task: tuple[PreparedRun, Floats]) -> RunResult:
        """Refit every weight at its best gamma on all training rows, select models, and test."""
        run, fold_costs = task
        plan = self.plan
        preprocessing = run.preprocessing
        is_train = run.is_train
        is_test = is_train if is_train.all() else ~is_train
        train = self.table.build_data(is_train, preprocessing)
        gamma_indices = (
            np.apply_along_axis(find_stable_argmin, 2, fold_costs.mean(axis=0))
            if len(fold_costs)
            else 0
        )
        grid = PenaltyGrid.from_broadcast(
            _IS_SQUARED[:, None], plan.scale_weights(train.total_weight), plan.gammas[gamma_indices]
        )
        is_selectable = (grid.weight > 0) | plan.is_zero_selectable
        settings = self.build_settings(preprocessing)
        if run.index and self.ranking.min_impact_ratio is None:
            settings = replace(settings, input_columns=None)
        selection = select_models(train, settings, grid, is_selectable)

        train_evaluator = SplitEvaluator(RowScorer.from_data(train), has_intervals=False)
        operating_point = self.ranking.operating_point
        rate = operating_point.get_positive_rate(train) if operating_point.has_fixed_rate else None
        train_metrics = self._evaluate_split(
            train_evaluator, grid, selection, selection.path.counts, rate
        )
        reference_row = compute_reference_row(
            train_evaluator.scorer,
            selection.rules[selection.selected_method],
            operating_point.is_positive_selected,
        )
        has_frontier = run.index == 0 and bool(selection.frontier)
        if not has_frontier:  # free the training rows before the test rows are built
            del train, train_evaluator

        test_evaluator = _build_evaluator(self.table, is_test, preprocessing)
        test_counts = count_decisions(test_evaluator.scorer.data, selection.path.rules)
        frontier = []
        if has_frontier:
            frontier = evaluate_frontier(selection.frontier, train_evaluator, test_evaluator)
            if plan.spec.incumbent is not None:
                frontier.append(self._evaluate_incumbent(is_train, is_test))
        return RunResult(
            preprocessing=preprocessing,
            grid=grid,
            is_selectable=is_selectable,
            selection=selection,
            train=train_metrics,
            test=self._evaluate_split(test_evaluator, grid, selection, test_counts, rate),
            test_path_aucs=test_evaluator.scorer.compute_aucs(selection.path.rules),
            frontier=frontier,
            reference_row=reference_row,
            test_group_sizes=self.table.count_people(is_test).sum(axis=1),
            train_row_count=int(is_train.sum()),
            test_row_count=int(is_test.sum()),
            unconverged_fold_fits=int(np.isinf(fold_costs).sum()),
        )

    def _evaluate_incumbent(self, is_train: Mask, is_test: Mask) -> FrontierPoint:
        table = self.table.select_incumbent()
        preprocessing = table.fit_preprocessing(is_train, unscaled_ridge=False)
        return evaluate_incumbent(
            self.ranking.operating_point,
            SplitEvaluator(RowScorer.from_data(table.build_data(is_train, preprocessing))),
            _build_evaluator(table, is_test, preprocessing),
        )

    def _evaluate_split(
        self,
        evaluator: SplitEvaluator,
        grid: PenaltyGrid,
        selection: ModelSelection,
        path_counts: Floats,
        positive_rate: float | None,
    ) -> SplitMetrics:
        data = evaluator.scorer.data
        path = selection.path
        differences = self.ranking.criterion.compute_score_differences(
            data.stratum_sums, path.solution.coefficients
        )
        metrics = evaluator.evaluate_rules(list(selection.rules.values()))
        methods = dict(zip(selection.rules, metrics, strict=True))
        if positive_rate is not None:
            methods["random"] = methods["constant"].to_random_choice(positive_rate)
        return SplitMetrics(
            path_counts=path_counts,
            relaxed_differences=np.where(grid.is_squared[:, None], differences**2, differences),
            methods=methods,
        )


def _build_evaluator(
    table: PartitionedTable, is_included: Mask, preprocessing: FittedPreprocessing
) -> SplitEvaluator:
    """Return the rows `is_included`, with the squared weights that their intervals need."""
    weight_power = 1 if table.weights.are_counts else 2
    pooled_squares = None
    if not table.weights.are_counts:
        pooled_squares = table.build_data(is_included, preprocessing, weight_power)
    group_squares = pooled_squares
    if table.probabilities is not None:
        group_squares = table.build_data(
            is_included, preprocessing, weight_power, probability_power=2
        )
    scorer = RowScorer.from_data(table.build_data(is_included, preprocessing))
    return SplitEvaluator(scorer, group_squares, pooled_squares)


def run_sweep(experiment: ClassifierExperiment, context: ExecutionContext) -> list[RunResult]:
    """Run the folds, then the runs, in parallel. The results do not depend on `context`."""
    partitions = experiment.table.partitions
    if partitions.client is not None:
        # The rows stay on the workers. A task only coordinates them, so it runs locally.
        return _run_tasks(experiment, replace(context, client=None, jobs=min(context.jobs, 2)))
    if context.client is not None or context.jobs == 1:
        return _run_tasks(experiment, context)
    with ThreadPoolExecutor(context.jobs) as pool:
        # Parallelism over partitions uses the idle cores when few tasks remain.
        table = replace(experiment.table, partitions=replace(partitions, pool=pool))
        return _run_tasks(replace(experiment, table=table), context)


def _run_tasks(experiment: ClassifierExperiment, context: ExecutionContext) -> list[RunResult]:
    run_indices = range(experiment.plan.spec.num_of_runs)
    fold_count = experiment.plan.fold_count
    step_count = len(run_indices) * (fold_count + 1)
    context.progress(0, step_count)
    runs = list(map_parallel(experiment.prepare_run, run_indices, context))

    partitions = experiment.table.partitions
    if (
        partitions.pool
        and len(partitions.parts) > 1
        and len(experiment.table.y) >= _SEQUENTIAL_RUN_ROWS
    ):
        context = replace(context, jobs=1)
    fold_tasks = [(run, fold) for run in runs for fold in range(fold_count)]
    costs = []
    for cost in map_parallel(experiment.validate_fold, fold_tasks, context):
        costs.append(cost)
        context.progress(len(costs), step_count)

    run_tasks = [
        (run, np.array(costs[run.index * fold_count : (run.index + 1) * fold_count]))
        for run in runs
    ]
    results = []
    for result in map_parallel(experiment.complete_run, run_tasks, context):
        results.append(result)
        context.progress(len(costs) + len(results), step_count)
    return results
