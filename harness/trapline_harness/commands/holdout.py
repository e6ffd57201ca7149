from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option
from trapline_train.datasets.source import Source


@click.command()
@options.labelled_data
@click.option("--season", "seasons", type=options.names, default="", metavar="S4")
@click.option("--locations", type=options.names, default="", metavar="A,B")
@output_option("--out", output_kinds.HOLDOUT, required=True)
@click.option("--limit", type=click.IntRange(1), help="Take at most this many random sequences.")
@click.option(
    "--with-detections/--without-detections",
    default=None,
    help="Whether the competition gives the zip a detections file. By default only iWildCam's own.",
)
def holdout(
    data: Source,
    seasons: tuple[str, ...],
    locations: tuple[str, ...],
    out: Path,
    limit: int | None,
    with_detections: bool | None,
) -> None:
    """Turn a season or some locations into a server-style folder."""
    from trapline.system.console import log
    from trapline_harness.holdout import DATA, LABELS, has_organizer_detections, hold_out
    from trapline_harness.labelled_data import read_labelled
    from trapline_train.datasets.clips import mark_clips

    if not (seasons or locations):
        raise click.UsageError("Say what to hold out, with --season or --locations.")
    if mark_clips((dataset := read_labelled(data)).frames["path"]).any():
        raise click.UsageError("A zip cannot read video. To score a model on clips, use `cv`.")
    has_detections = dataset.frames["boxes"].notna().any()
    if with_detections and not has_detections:
        raise click.UsageError("--with-detections needs a file beside DATA, or --detections.")
    if with_detections is None:
        with_detections = has_organizer_detections(data)
        if has_detections and not with_detections:
            log.info(
                "The detections are left out, as a server would not have them. If this "
                "competition supplies them, pass --with-detections."
            )
    test = hold_out(dataset, seasons, locations, out, limit, with_detections)
    click.echo(
        f"Held out {len(test.frames):,} photos in {out / DATA}; the labels are {out / LABELS}"
    )
