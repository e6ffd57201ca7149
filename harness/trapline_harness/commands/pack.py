from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option

if TYPE_CHECKING:
    from trapline_harness.packing import Packing


@click.command()
@click.argument("runs", nargs=-1, required=True, type=options.EXISTING_FOLDER)
@output_option("--out", output_kinds.SUBMISSION_ZIP, required=True, help="The zip to write.")
@output_option(
    "--notebook",
    output_kinds.NOTEBOOK,
    help="Also write this .ipynb, which runs the zip on Kaggle.",
)
@options.packing
@options.blend
@options.average_passes
@click.option(
    "--labels-by",
    type=click.Choice(["sequence", "vote", "frame"]),
    help="How a photo gets its one label. By default as the recipe says.",
)
def pack(
    runs: tuple[Path, ...],
    out: Path,
    notebook: Path | None,
    packing: "Packing",
    weight: tuple[float, ...],
    mirror_weight: tuple[float, ...],
    average_passes: Any,
    average_frames: Any,
    labels_by: Any,
) -> None:
    """Pack runs or checkpoints into a self-contained submission zip."""
    from trapline_harness.kaggle_notebook import write_notebook
    from trapline_harness.packing import pack_runs
    from trapline_train.runs.ensemble import Blend, parts_of, weighted

    parts = weighted(parts_of(runs, weight, mirror_weight))
    blend = Blend(parts, average_passes, average_frames, labels_by)
    click.echo("\n".join(pack_runs(blend, out, packing)))
    if notebook:
        write_notebook(notebook)
        click.echo(f"Wrote {notebook}. On Kaggle, import it and attach the zip as a data set.")
