"""The check that every output option passes before its command does any work.

An output may replace only an earlier output of the same kind. It may not be an input, and it may
not be created where it would change how a run, a survey or a data set is read.
"""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from trapline_harness import output_locations
from trapline_harness.output_kinds import OutputKind
from trapline_schema.errors import TraplineError


class OutputPath(click.Path):
    """The parameter type that marks an option as an output of `kind`."""

    def __init__(self, kind: OutputKind) -> None:
        is_directory = kind.is_directory
        super().__init__(file_okay=not is_directory, dir_okay=is_directory, path_type=Path)
        self.kind = kind


def output_option(name: str, kind: OutputKind, **attributes: Any) -> Callable[[Any], Any]:
    """Like `click.option`, for a path that the command writes. `check_output` runs first."""

    def add_option(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        def run_guarded(*arguments: Any, **keyword_arguments: Any) -> None:
            outputs = _get_outputs(click.get_current_context())
            if path := outputs.pop(name):
                _check_distinct(name, path, outputs)
                check_output(name, path, kind)
            command(*arguments, **keyword_arguments)

        return click.option(name, type=OutputPath(kind), **attributes)(run_guarded)

    return add_option


def check_output(option: str, path: Path, kind: OutputKind) -> None:
    """Raise TraplineError unless the current command may write `path` as an output of `kind`.

    The command's inputs are its other parameters of type `Path`. Call this directly only for a
    path that is derived from an option, such as a file inside `--out`.
    """
    inputs = list(_get_inputs(click.get_current_context()))
    conflict = _find_replacement_conflict(path, kind, inputs)
    if conflict := conflict or output_locations.find_conflict(path, kind, inputs):
        raise TraplineError(f"{option} {path} {conflict}. Pass another path.")


def _get_outputs(context: click.Context) -> dict[str, Path | None]:
    return {
        parameter.opts[0]: context.params[str(parameter.name)]
        for parameter in context.command.params
        if isinstance(parameter.type, OutputPath)
    }


def _get_inputs(context: click.Context) -> Iterator[Path]:
    for parameter in context.command.params:
        if not isinstance(parameter.type, OutputPath):
            value = context.params.get(str(parameter.name))
            values = value if isinstance(value, tuple) else (value,)
            yield from (path for path in values if isinstance(path, Path))


def _check_distinct(option: str, path: Path, other_outputs: Mapping[str, Path | None]) -> None:
    for other_option, other_path in other_outputs.items():
        if other_path and other_path.resolve().is_relative_to(path.resolve()):
            raise TraplineError(
                f"{option} {path} and {other_option} {other_path} overlap. Pass separate paths."
            )


def _find_replacement_conflict(path: Path, kind: OutputKind, inputs: Iterable[Path]) -> str | None:
    if not path.exists():
        if os.path.lexists(path):
            return "is a symbolic link to a path that does not exist"
        ancestor = next(filter(os.path.lexists, path.absolute().parents))
        return None if ancestor.is_dir() else f"is inside {ancestor}, which is not a directory"
    has_entries = path.is_dir() and any(path.glob("[!.]*"))
    if has_entries and not kind.matches(path):
        return f"already holds other files, and is not {kind.description}"
    for input_path in inputs:
        for read_path in (input_path, *output_locations.list_dataset_tables(input_path)):
            if read_path.exists() and path.samefile(read_path):
                return f"is also an input of this command ({read_path})"
    if path.is_dir() or (path.is_file() and (not path.stat().st_size or kind.matches(path))):
        return None
    return f"exists and is not {kind.description}, so it is not replaced"
