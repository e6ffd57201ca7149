from pathlib import Path

import click

from trapline_harness import options, output_kinds
from trapline_harness.commands.score import score
from trapline_harness.output_guard import output_option
from trapline_schema.errors import TraplineError


def parse_full_size(text: str) -> int | None:
    """Return the image count, or None for `data`."""
    if text == "data":
        return None
    if not text.isdecimal() or not int(text):
        raise ValueError(f"{text!r} is neither a positive number nor `data`")
    return int(text)


@click.command()
@click.argument("archive", metavar="ZIP", type=options.EXISTING_FILE)
@click.option("--data", type=options.EXISTING_FOLDER, required=True, help="The server's data/.")
@output_option(
    "--out", output_kinds.SMOKE_OUTPUT, required=True, help="For submission.csv and log.txt."
)
@click.option("--labels", type=options.EXISTING_FILE, help="Also score against these.")
@options.engine
@click.option("--image", help="An organizer's own image, in place of trapline's.")
@options.gpu
@click.option("--time-limit", type=options.duration, default="8h", show_default=True)
@click.option("--memory", type=options.size, default="8g", show_default=True)
@click.option(
    "--full-size",
    type=parse_full_size,
    default="500000",
    metavar="N|data",
    show_default=True,
    help="The number of photos in the real test set, or `data` if --data is all of it.",
)
@options.max_size
@click.pass_context
def smoke(
    context: click.Context,
    archive: Path,
    data: Path,
    out: Path,
    labels: Path | None,
    engine: str,
    image: str | None,
    gpu: bool,
    time_limit: float,
    memory: int,
    full_size: int | None,
    max_size: int | None,
) -> None:
    """Run any submission zip as the scoring server would."""
    from trapline_harness.smoke.rehearsal import SUBMISSION, Server, rehearse

    server = Server(engine, image, gpu, time_limit, memory, full_size, max_size)
    result = rehearse(archive, data, out, server)
    click.echo("\n".join(result.lines))
    if labels:
        context.invoke(score, submission=out / SUBMISSION, labels=labels)
    if result.failure:
        raise TraplineError(result.failure)
