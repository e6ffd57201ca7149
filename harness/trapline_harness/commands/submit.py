from pathlib import Path
from typing import Any

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option


@click.command()
@click.argument("models", metavar="RUN...|ZIP", nargs=-1, required=True, type=options.EXISTING)
@click.argument("data", type=options.EXISTING_FOLDER)
@output_option("--out", output_kinds.SUBMISSION_CSV, required=True, help="The CSV to write.")
@options.blend
@options.average_passes
@options.ray
def submit(
    models: tuple[Path, ...],
    data: Path,
    out: Path,
    weight: tuple[float, ...],
    mirror_weight: tuple[float, ...],
    average_frames: Any,
    average_passes: Any,
    ray: str | None,
    workers: int | None,
) -> None:
    """Write the CSV that the zip would, for a competition that takes a CSV."""
    from trapline_harness.submitting import write_submission
    from trapline_train.machines.choice import machines_at
    from trapline_train.runs.ensemble import Blend, parts_of, weighted

    parts = weighted(parts_of(models, weight, mirror_weight))
    with machines_at(ray, workers) as machines:
        blend = Blend(parts, average_passes, average_frames)
        click.echo(write_submission(blend, data, out, machines.runner))
