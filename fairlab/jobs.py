"""The registry of jobs. Each is imported on first use, so that a command loads only its own."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from fairlab.core.parallel import ExecutionContext
from fairlab.data.dataset import Dataset
from fairlab.models.additive import AdditiveModel
from fairlab.reporting.result import Result
from fairlab.spec.requirements import ColumnRequirements
from fairlab.spec.types import Spec, Task

if TYPE_CHECKING:
    import pandas as pd


class Runner(Protocol):
    """A job's `runner` module. `model` is the user's own model, if one was given."""

    def declare_columns(self, spec: Spec, /) -> ColumnRequirements:
        """Return what the job needs of the table."""

    def check_inputs(self, spec: Spec, dataset: Dataset, model: AdditiveModel | None, /) -> None:
        """Raise the errors that `run` would raise, without fitting anything."""

    def run(
        self,
        spec: Spec,
        dataset: Dataset,
        context: ExecutionContext,
        model: AdditiveModel | None,
        /,
    ) -> Result:
        """Run the job."""


class Simulator(Protocol):
    """A job's `synthetic` module."""

    def generate(self, epsilon: float, row_count: int, seed: int, /) -> "pd.DataFrame":
        """Return a simulated table."""

    def get_default_options(self, row_count: int, /) -> dict[str, Any]:
        """Return the options that suit the simulated table."""


@dataclass(frozen=True)
class Job:
    """The modules that implement one task."""

    runner: Runner
    simulator: Simulator | None = None


def load_job(task: Task) -> Job:
    """Import and return the job of `task`."""
    match task:
        case "audit":
            import fairlab.audit.runner

            return Job(fairlab.audit.runner)
        case "classifier":
            import fairlab.classifier.runner
            import fairlab.classifier.synthetic

            return Job(fairlab.classifier.runner, fairlab.classifier.synthetic)
        case "proxy":
            import fairlab.proxy.runner
            import fairlab.proxy.synthetic

            return Job(fairlab.proxy.runner, fairlab.proxy.synthetic)
        case "repair":
            import fairlab.repair.runner
            import fairlab.repair.synthetic

            return Job(fairlab.repair.runner, fairlab.repair.synthetic)
        case "strategic":
            import fairlab.strategic.runner
            import fairlab.strategic.synthetic

            return Job(fairlab.strategic.runner, fairlab.strategic.synthetic)


def add_column_requirements(spec: Spec, *, has_model: bool = False) -> Spec:
    """Return `spec` with the columns that its job declares."""
    assert spec.task is not None
    columns = load_job(spec.task).runner.declare_columns(spec)
    return replace(spec, columns=replace(columns, has_model_inputs=has_model))
