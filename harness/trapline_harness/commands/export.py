from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option


@click.command()
@click.argument("run", type=options.EXISTING_FOLDER)
@output_option("--out", output_kinds.EXPORT, required=True)
def export(run: Path, out: Path) -> None:
    """Export a run's network as LiteRT, with its head and manifest."""
    from trapline_train.export.litert import export_for_devices

    click.echo("\n".join(map(str, export_for_devices(run, out))))
