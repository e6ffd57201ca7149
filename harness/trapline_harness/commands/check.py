import json
from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option
from trapline_train.datasets.source import Source


@click.command()
@options.labelled_data
@output_option("--out", output_kinds.PROBLEMS_CSV, help="Write every problem to this CSV.")
@options.as_json
def check(data: Source, out: Path | None, as_json: bool) -> None:
    """Count a data set, and find damaged or duplicated photos."""
    from trapline_harness.inspection import count_dataset, describe_dataset, find_problems
    from trapline_harness.labelled_data import read_labelled
    from trapline_schema.errors import TraplineError
    from trapline_train.datasets.spreadsheets import write_spreadsheet

    dataset = read_labelled(data)
    problems = find_problems(dataset)
    if out:
        write_spreadsheet(out, problems)
    click.echo(
        json.dumps(count_dataset(dataset)) if as_json else describe_dataset(dataset, problems)
    )
    if problems["problem"].isin(["missing", "unreadable"]).sum() > len(dataset.frames) / 2:
        raise TraplineError(
            "Most photos cannot be used. If they are elsewhere, name it with --images."
        )
