from pathlib import Path

import click

from trapline_harness import options
from trapline_train.datasets.source import Source


@click.command()
@click.argument("survey", type=options.EXISTING_FOLDER)
@click.argument("file", type=options.EXISTING_FILE)
@click.option("--by-model", is_flag=True, help="A model filled the table in, and not a person.")
@options.decided_by
@options.columns
def import_labels(
    survey: Path, file: Path, by_model: bool, by: str | None, columns: tuple[tuple[str, str], ...]
) -> None:
    """Add another program's labels to a survey.

    A table, such as Timelapse's, gives decisions. Its unverified rows, a model's table, and
    SpeciesNet's or MegaDetector's JSON give suggestions.
    """
    from trapline_harness.survey_outputs import rewrite_outputs
    from trapline_survey.decisions.importing import import_labels
    from trapline_survey.decisions.ledger import Ledger
    from trapline_survey.opening import open_survey

    ledger = Ledger(survey, open_survey(survey))
    click.echo(import_labels(survey, ledger, Source(file, columns=dict(columns)), by_model, by))
    click.echo(rewrite_outputs(survey))
