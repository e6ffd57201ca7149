"""The `trapline` command. Each module of `commands` holds the subcommand of its name."""

import importlib
import pkgutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from trapline.system.console import command_line
from trapline_harness import commands

if sys.platform == "win32":
    _STOP_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
else:
    _STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def _unwinding_when_stopped() -> Iterator[None]:
    """Let a stopped command clean up. By default these signals skip every `finally`."""
    # One that is ignored, as under nohup, stays ignored.
    fatal = [number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]

    def stop(received: int, _: object) -> None:
        # `timeout` and `make` send it twice, and the second must not cut the cleaning short.
        for number in fatal:
            signal.signal(number, lambda *_: None)
        sys.exit(128 + received)

    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"{commands.__name__}.{name}")
        command: click.Command = getattr(module, name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with command_line(), _unwinding_when_stopped():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trapline")
def main() -> None:
    """Train, pack, rehearse and score camera-trap species classifiers."""
