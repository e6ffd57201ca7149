import re
import sys

import click


def _host_and_port(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
    if not re.fullmatch(r".+:\d+", text):
        raise click.BadParameter(f"expected a host and a port, as in 10.0.0.1:6379, not {text!r}")
    return text


_ADDRESS = click.argument("address", metavar="HEAD:PORT", callback=_host_and_port)
_RAY_OPTIONS = click.argument("ray_options", nargs=-1, type=click.UNPROCESSED)
_PASSING_ON = {"ignore_unknown_options": True}


@click.group()
def cluster() -> None:
    """Make a Ray cluster for --ray. `ray stop` ends it on each machine."""


@cluster.command(context_settings=_PASSING_ON)
@_ADDRESS
@_RAY_OPTIONS
def start(address: str, ray_options: tuple[str, ...]) -> None:
    """Start a cluster on this machine, whose address is HEAD. Options go to `ray start`."""
    from trapline_train.machines.ray_nodes import start_node

    host, _, port = address.rpartition(":")
    own = ["--head", f"--node-ip-address={host.strip('[]')}", f"--port={port}"]
    sys.exit(start_node([*own, "--include-dashboard=false", *ray_options]))


@cluster.command(context_settings=_PASSING_ON)
@_ADDRESS
@_RAY_OPTIONS
def join(address: str, ray_options: tuple[str, ...]) -> None:
    """Add this machine to the cluster that was started on HEAD. Options go to `ray start`."""
    from trapline_train.machines.ray_nodes import start_node

    sys.exit(start_node([f"--address={address}", *ray_options]))
