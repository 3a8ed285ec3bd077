"""`fairlab predict`."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from fairlab.cli import flags
from fairlab.cli.console import ConsoleReporter, format_counts_by_cause
from fairlab.core.errors import InputError, format_count
from fairlab.core.types import FamilyName
from fairlab.reporting.text import escape_control_characters

if TYPE_CHECKING:
    from fairlab.models.scoring import PredictionSummary


@click.command("predict")
@click.argument("path", metavar="MODEL", type=click.Path(path_type=Path))
@flags.data_option()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A .csv or .parquet file for the rows and their predictions. Default: standard output.",
)
@click.option(
    "--reasons",
    type=int,
    default=0,
    metavar="N",
    help="Name the N inputs that count most against each row.",
)
@click.option(
    "--select-scores",
    type=click.Choice(["high", "low"]),
    help="Which scores are favourable, for --reasons. Default: as the model states.",
)
@click.option(
    "--family",
    type=click.Choice(get_args(FamilyName)),
    help="The family of a model whose file states no link. Default: gaussian.",
)
@click.option("--exposure", metavar="COL", help="Multiply the rates by this column.")
@flags.read_options
@flags.jobs_option
@flags.quiet_option
def command(
    path: Path,
    out: Path | None,
    reasons: int,
    select_scores: str | None,
    jobs: int | None,
    quiet: bool,
    **flag_values: Any,
) -> None:
    """Apply a model to raw new rows.

    MODEL is a model.json, a coefficient table, a scorecard, or a LightGBM or XGBoost file.
    Each row comes back in order, with its prediction or the reason why it has none.

    \b
    Example:
      fairlab predict results/classify-adult/model.json --data adult.csv --out scored.csv
    """

    from fairlab.core.cluster import open_execution_context
    from fairlab.data.readers.origin import DataOrigin
    from fairlab.models.inputs import load_model
    from fairlab.models.scoring import PredictionOptions, predict
    from fairlab.reporting.output_directory import translate_write_errors
    from fairlab.reporting.predictions import (
        CsvBuffer,
        ParquetBuffer,
        stage_predictions,
        write_predictions,
    )
    from fairlab.spec.load import build_read_spec

    console = ConsoleReporter(quiet)
    spec = build_read_spec(flags.convert_to_options(flag_values))
    options = PredictionOptions.from_arguments(reasons, select_scores)
    output_path = None if out == Path("-") else out
    is_parquet = output_path is not None and output_path.suffix.lower() in (".parquet", ".pq")
    with (
        open_execution_context(jobs, None) as context,
        stage_predictions(output_path) as staged_path,
    ):
        model = load_model(path / "model.json" if path.is_dir() else path, context.jobs)
        origin = DataOrigin.from_spec(spec)
        for note in origin.notes:
            console.print_note(note)
        input_paths = [item.content for item in origin.sources if isinstance(item.content, Path)]
        existing_file = output_path if output_path and output_path.is_file() else None
        if existing_file and any(map(existing_file.samefile, input_paths)):
            raise InputError(f"--out {output_path} is the data itself. Choose another file.")
        sink_type = ParquetBuffer if is_parquet else CsvBuffer
        with (
            translate_write_errors(output_path or staged_path.parents[1]),
            closing(sink_type(staged_path)) as sink,
        ):
            outcome = predict(
                model, origin, spec, options, sink, every_column=True, jobs=context.jobs
            )
        unscored_counts = outcome.unscored_counts
        scored_count = outcome.row_count - unscored_counts.total()
        # Rows that all lack a prediction never replace earlier predictions.
        if scored_count or not existing_file:
            write_predictions(staged_path, output_path)

    for note in _format_notes(outcome, has_family=spec.family is not None):
        console.print_note(note)
    summary = f"Scored {scored_count:,} of {format_count(outcome.row_count, 'row')}"
    causes = f" Left blank: {format_counts_by_cause(unscored_counts)}." if unscored_counts else ""
    if not scored_count:
        unchanged = f" {existing_file} is unchanged." if existing_file else ""
        raise InputError(f"{summary}.{causes}{unchanged} Correct the data, or use another model.")
    if unscored_counts or not quiet:
        destination = f" into {output_path}" if output_path else ""
        click.echo(
            escape_control_characters(f"{summary}{destination}.{causes}"), err=output_path is None
        )


def _format_notes(outcome: "PredictionSummary", *, has_family: bool) -> Iterator[str]:
    from fairlab.models.features import Bins
    from fairlab.stats.support import OTHER_LEVEL

    model = outcome.model
    for feature in model.linear.features if model.linear else ():
        bins = feature.bins if isinstance(feature, Bins) else ()
        if any(item.is_fallback and item.label == OTHER_LEVEL for item in bins):
            yield (
                f"A level of {feature.design_term.name!r} that the model does not list is scored "
                f"as {OTHER_LEVEL!r}, the pool of the levels that were rare in training."
            )
    for entry in outcome.unmatched_missing_values:
        yield f"The missing value {entry!r} matches no cell in the model's inputs."
    if model.info.link is None and not has_family:
        yield (
            "The model states no link, so the prediction is the sum of its terms. For a logistic "
            "or log-link model, pass --family."
        )
    if outcome.exposure:
        yield f"The prediction is a total: the rate times {outcome.exposure!r}."
    elif model.info.exposure:
        yield f"The prediction is a rate per unit of {model.info.exposure!r}, which the data lacks."
    if rule := outcome.factor_rule:
        effect, other = ("lower", "low") if rule.favors_high_scores else ("raise", "high")
        yield (
            f"The factors are the inputs that {effect} the score most, against their mean over "
            f"{rule.reference.value}. If {other} scores are the favourable ones, pass "
            f"--select-scores {other}."
        )
