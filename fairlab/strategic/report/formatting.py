"""Terms and target-unit formats shared by the summary, the tables and the plots."""

from dataclasses import dataclass
from math import floor, log10, sqrt
from typing import NamedTuple

from fairlab.core.errors import format_count
from fairlab.reporting.numbers import format_number
from fairlab.strategic.analysis.results import StrategicAnalysis


class ReportTerms(NamedTuple):
    """The terms that depend on whether customers prefer a low quote or a high score."""

    quote: str
    revenue_lost: str
    revenue_recovered: str
    surcharge: str
    surcharge_saved: str


_QUOTE_TERMS = ReportTerms(
    "quote", "Revenue lost", "Revenue recovered", "Surcharge", "Surcharge saved"
)
_SCORE_TERMS = ReportTerms(
    "score", "Score inflation", "Inflation removed", "Score penalty", "Penalty removed"
)


@dataclass(frozen=True)
class ReportFormatter:
    """Formats the values of one analysis."""

    analysis: StrategicAnalysis

    @property
    def terms(self) -> ReportTerms:
        return _QUOTE_TERMS if self.analysis.market.sign > 0 else _SCORE_TERMS

    @property
    def baseline(self) -> str:
        """The name of the `vanilla` model in a sentence."""
        return "given model" if self.analysis.has_tariff else "ordinary model"

    @property
    def amount_basis(self) -> str:
        exposure = self.analysis.layout.exposure
        return f"per unit of {exposure!r}" if exposure else "per customer"

    @property
    def error_name(self) -> str:
        return "mean deviance" if self.analysis.is_log_link else "root mean squared error"

    @property
    def error_label(self) -> str:
        return "Deviance" if self.analysis.is_log_link else "RMSE"

    @property
    def evaluation_rows(self) -> str:
        """The rows that errors are measured on, such as "120 held-out rows"."""
        noun = "held-out row" if self.analysis.portfolio.test else "training row"
        return format_count(self.analysis.portfolio.evaluation_population.moments.rows, noun)

    def format_amount(self, value: float) -> str:
        """Format `value`, in target units, to four digits of the analysis's `amount_scale`."""
        decimals = max(3 - floor(log10(self.analysis.amount_scale)), 0)
        return (
            f"{value:z,.{decimals}f}"
            if abs(value) < 1e15 and decimals <= 10
            else format_number(value)
        )

    def format_rms(self, mean_square: float) -> str:
        return self.format_amount(sqrt(mean_square))

    def convert_to_error(self, deviance: float) -> float:
        """Return the measure that `error_name` names, from a mean deviance."""
        return deviance if self.analysis.is_log_link else sqrt(deviance)

    def format_error(self, deviance: float) -> str:
        if not self.analysis.is_log_link:
            return self.format_rms(deviance)
        largest = max(outcome.deviance_strategic for outcome in self.analysis.outcomes.values())
        # Claims are mostly noise, so the models differ in the later digits.
        decimals = max(4 - floor(log10(largest)), 0) if largest > 1e-10 else 4
        return f"{deviance:z,.{decimals}f}" if deviance < 1e15 else format_number(deviance)
