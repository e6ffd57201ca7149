"""Parameter types that several commands share."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from trapline_schema.platforms import DEFAULT_PROCESSOR, PROCESSORS
from trapline_train.datasets.source import Source

Decorator = Callable[[Any], Any]

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
AVERAGING = click.Choice(["mean", "gmean", "class-aware"])

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}


def duration(text: str) -> float:
    """Seconds in `8h`, `1h30m` or `90s`."""
    part = r"(\d+(?:\.\d+)?)([dhms]|$)"
    if not re.fullmatch(f"({part})+", text):
        raise ValueError(f"{text!r} is not a duration such as 8h, 1h30m or 90s")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, text))


def duration_with_unit(text: str) -> float:
    """The same, where a bare 30 would more likely mean minutes than seconds."""
    if text[-1:].isdigit() and text != "0":
        raise ValueError(f"{text!r} needs a unit, as in 30m or 7d")
    return duration(text)


def names(text: str) -> tuple[str, ...]:
    """The names in `A,B`."""
    return tuple(name.strip() for name in text.split(",") if name.strip())


def numbers(text: str) -> tuple[float, ...]:
    """The weights in `0.4,0.05`."""
    values = tuple(map(float, text.split(",")))
    if not all(0 <= value < float("inf") for value in values):
        raise ValueError("weights cannot be negative or infinite")
    return values


def size(text: str) -> int:
    """Bytes in `8g` or `512m`."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)([mg])b?", text.lower())):
        raise ValueError(f"{text!r} is not a size such as 8g or 512m")
    return int(float(found[1]) * (2**30 if found[2] == "g" else 2**20))


def parse_file_size(text: str) -> int:
    """Return the bytes in `500MB`, `1.5GB` or `512MiB`."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmg])(ib|b|)", text.lower())):
        raise ValueError(f"{text!r} is not a size such as 500MB, 1.5GB or 512MiB")
    number, prefix, suffix = match.groups()
    base = 1024 if suffix == "ib" else 1000
    return round(float(number) * math.pow(base, "kmg".index(prefix) + 1))


def clock_offset(text: str) -> tuple[str, float]:
    """The files' name and the seconds in `north=-1h30m` or `north=WRONG_TIME to RIGHT_TIME`."""
    camera, equals, shift = text.rpartition("=")
    if not equals:
        raise ValueError(f"{text!r} should be like north=-1h30m")
    if " to " in shift:
        try:
            wrong_time, right_time = (
                datetime.fromisoformat(part.strip()).replace(tzinfo=None)
                for part in shift.split(" to ")
            )
        except ValueError:
            raise ValueError(
                f"{shift!r} should be like 2000-01-01 04:12 to 2024-05-21 09:30"
            ) from None
        return camera, (right_time - wrong_time).total_seconds()
    return camera, duration(shift.lstrip("+-")) * (-1 if shift.startswith("-") else 1)


def column(text: str) -> tuple[str, str]:
    """trapline's name for a column and the user's heading, in `label=Art`."""
    name, _, heading = (part.strip() for part in text.partition("="))
    if not heading:
        raise ValueError(f"{text!r} should be like label=Art")
    return {"file": "file_name", "species": "label"}.get(name, name), heading


def _with(*options: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_WEIGHTS: dict[str, Any] = {"type": numbers, "show_default": True, "metavar": "W,W"}
blend = _with(
    click.option("--weight", default="1", help="Of each run, or one for all.", **_WEIGHTS),
    click.option("--mirror-weight", default="0", help="Of mirrored passes.", **_WEIGHTS),
    click.option(
        "--average-frames", type=AVERAGING, help="By default one run's own, else class-aware."
    ),
)
average_passes = click.option("--average-passes", type=AVERAGING, default="mean", show_default=True)
detections = click.option(
    "--detections",
    type=EXISTING_FILE,
    help="MegaDetector's or SpeciesNet's JSON, if not beside the data.",
)
ray = _with(
    click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster, or on `local`."),
    click.option("--workers", type=click.IntRange(1), help="For --ray; one per GPU or machine."),
)
engine = click.option(
    "--engine",
    type=click.Choice(["auto", "docker", "podman", "process"]),
    default="auto",
    show_default=True,
    help="What to run the zip in: a container, or a plain process.",
)
gpu = click.option("--gpu", is_flag=True, help="The image with CUDA.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
camera_level = click.option(
    "--camera-level",
    type=int,
    metavar="N",
    help="The cameras are the folders this many down: 1 for the top ones, 0 for one camera.",
)
columns = click.option(
    "--column",
    "columns",
    type=column,
    multiple=True,
    metavar="label=Art",
    help="Your table's heading for file_name, label, camera, datetime or another column.",
)
date_order = click.option(
    "--date-order",
    type=click.Choice(["day-first", "month-first", "year-first"]),
    help="How to read 01/02/24, where neither the table nor the photos say.",
)
decided_by = click.option("--by", metavar="NAME", help="Who decides; by default your user name.")
_reading = _with(
    click.argument("path", metavar="DATA", type=EXISTING),
    detections,
    click.option("--images", type=EXISTING_FOLDER, help="The photos, if not beside their table."),
    columns,
    date_order,
    camera_level,
    click.option(
        "--species-level",
        type=int,
        metavar="N",
        help="The species are the folders this many down; -1 is each photo's own folder.",
    ),
)


def labelled_data(command: Callable[..., None]) -> Any:
    """Add DATA and the options that say how to read it. The command gets them as one `data`."""

    @functools.wraps(command)
    def with_source(**arguments: Any) -> None:
        given = {
            each.name: arguments.pop(each.name) for each in fields(Source) if each.name in arguments
        }
        given["columns"] = dict(given["columns"])
        command(data=Source(**given), **arguments)

    return _reading(with_source)


changes = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting of the recipe."
)
_recipe = _with(
    click.option("--recipe", default="default", show_default=True, help="A name or a TOML file."),
    click.option(
        "--epochs", type=click.IntRange(0), help="On the default recipe, this fine-tunes."
    ),
    click.option("--weights", type=EXISTING_FILE, help="Local pretrained weights (safetensors)."),
    click.option(
        "--names",
        "spellings",
        type=EXISTING_FILE,
        help="Lines like `VUVU = red fox`, for labels that are not plain English.",
    ),
    changes,
)


def recipe(command: Callable[..., None]) -> Any:
    """Add the options that choose and change a recipe. The command gets them as one `recipe`."""

    @functools.wraps(command)
    def with_recipe(**arguments: Any) -> None:
        from trapline_harness.jobs import chosen_recipe

        names = ("recipe", "changes", "epochs", "weights", "spellings")
        command(recipe=chosen_recipe(*map(arguments.pop, names)), **arguments)

    return _recipe(with_recipe)


holdout = _with(
    click.option("--holdout-season", "seasons", type=names, default="", metavar="S4"),
    click.option("--holdout-locations", "locations", type=names, default="", metavar="A,B"),
)
max_size = click.option(
    "--max-size",
    type=parse_file_size,
    metavar="500MB",
    help="Fail if the zip is larger. MB and GB are decimal; MiB and GiB are binary.",
)
_packing = _with(
    click.option(
        "--precision",
        type=click.Choice(["auto", "float32", "int8"]),
        default="auto",
        show_default=True,
        help="On a CPU. auto keeps what each run was validated in.",
    ),
    click.option(
        "--time-limit",
        type=duration,
        default="8h",
        show_default=True,
        help="The server's limit, which the zip sheds work to keep.",
    ),
    max_size,
    click.option(
        "--processor",
        type=click.Choice(PROCESSORS),
        default=DEFAULT_PROCESSOR,
        show_default=True,
        help="The server's processor.",
    ),
)


def packing(command: Callable[..., None]) -> Any:
    """Add the options that say what a zip is for. The command gets them as one `packing`."""

    @functools.wraps(command)
    def with_packing(**arguments: Any) -> None:
        from trapline_harness.packing import Packing

        values = {field.name: arguments.pop(field.name) for field in fields(Packing)}
        command(packing=Packing(**values), **arguments)

    return _packing(with_packing)
