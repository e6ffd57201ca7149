import click

from trapline_harness import options
from trapline_schema.errors import TraplineError


@click.command()
@click.option("--engine", type=click.Choice(["auto", "docker", "podman"]), default="auto")
@options.gpu
def image(engine: str, gpu: bool) -> None:
    """Build the organizer-style runtime image."""
    from trapline_harness.smoke.images import build_image, find_container_tool

    if not (found := find_container_tool(engine)):
        raise TraplineError(
            "Neither Docker nor Podman answers. `trapline smoke` runs your own zips without."
        )
    click.echo(build_image(found, gpu))
