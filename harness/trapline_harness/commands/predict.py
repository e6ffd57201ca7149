from pathlib import Path
from typing import Any

import click

from trapline_harness import options, output_kinds
from trapline_harness.output_guard import output_option


@click.command()
@click.argument("model", metavar="RUN|ZIP", type=options.EXISTING)
@click.argument("folder", type=options.EXISTING_FOLDER)
@output_option("--out", output_kinds.SURVEY, required=True)
@options.detections
@options.camera_level
@click.option(
    "--clock-offset",
    "clock_offsets",
    type=options.clock_offset,
    multiple=True,
    metavar="CAMERA=-1h",
    help="Add this to the times of a camera, a folder or the files FIRST..LAST. 0s takes it back. "
    'Or give a wrong and a right time: "CAMERA=2000-01-01 04:12 to 2024-05-21 09:30".',
)
@click.option(
    "--trust-clock",
    "trusted_clocks",
    multiple=True,
    metavar="CAMERA",
    help="Accept the times of a camera, a folder or the files FIRST..LAST despite a warning.",
)
@click.option(
    "--burst-gap",
    type=options.duration_with_unit,
    metavar="10s",
    help="A longer interval between two photos starts a new burst.",
)
@click.option(
    "--megadetector", is_flag=True, help="Also write classifications.json, for Timelapse."
)
@click.option(
    "--camtrap-dp", is_flag=True, help="Also write a package or, for one, its observations.csv."
)
@click.option(
    "--event-gap",
    type=options.duration_with_unit,
    metavar="30m",
    help="A longer pause parts two events.",
)
@click.option(
    "--deployments", type=options.EXISTING_FILE, help="A table of where and when cameras stood."
)
@click.option(
    "--column",
    "columns",
    type=options.column,
    multiple=True,
    metavar="station=Site",
    help="The heading in --deployments for station, camera, deployment, start, end or another.",
)
@click.option(
    "--occasion",
    type=options.duration_with_unit,
    metavar="7d",
    help="The length of a detection history's columns.",
)
@options.date_order
@click.option("--with-people", is_flag=True, help="Let the report show photos of people.")
@options.ray
def predict(
    model: Path,
    folder: Path,
    out: Path,
    megadetector: bool,
    camtrap_dp: bool,
    ray: str | None,
    workers: int | None,
    **settings: Any,
) -> None:
    """Label a folder of photos and clips, and count what was seen. Repeat the command to resume.

    A survey remembers its options, apart from --with-people and those for a cluster.
    """
    from trapline_harness.survey_outputs import write_outputs
    from trapline_survey.predicting import predicted
    from trapline_train.machines.choice import machines_at

    asked = {"megadetector": megadetector, "camtrap_dp": camtrap_dp}
    with (
        machines_at(ray, workers) as machines,
        predicted(model, folder, out, settings, machines.runner) as survey,
    ):
        click.echo(write_outputs(out, survey, [name for name in asked if asked[name]]))
