"""project.toml: what a Camtrap DP package needs, and only the user can know."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd

from trapline.io.files import atomic_path
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.settings import parse_settings
from trapline_train.recipes.recipe import read_toml

_QUESTIONS = """\
# Fill this in, and repeat the command.

title = ""
contact = ""       # a person's or an organisation's name
email = ""         # may stay empty
utc_offset = ""    # what the cameras' clocks were set to, like "+01:00"

# simpleRandom, systematicRandom, clusteredRandom, experimental, targeted or opportunistic
sampling_design = ""
capture_method = "activityDetection"    # or timeLapse
individual_animals = false              # whether marked or known animals are part of the project
photos_are_public = false               # those that may show people never are

# An SPDX identifier, like "CC0-1.0" or "CC-BY-4.0", or a URL. GBIF requires both.
data_license = ""
media_license = ""
"""


@dataclass(frozen=True)
class Project:
    title: str
    contact: str
    utc_offset: str
    sampling_design: Literal[
        "simpleRandom",
        "systematicRandom",
        "clusteredRandom",
        "experimental",
        "targeted",
        "opportunistic",
        "",
    ]
    email: str = ""
    capture_method: Literal["activityDetection", "timeLapse"] = "activityDetection"
    individual_animals: bool = False
    photos_are_public: bool = False
    stations: dict[str, tuple[float, ...]] = field(default_factory=dict)
    species: dict[str, str] = field(default_factory=dict)
    data_license: str = ""
    media_license: str = ""

    def get_licenses(self) -> dict[str, str]:
        """Return the licences that are filled in, by Camtrap DP's scope."""
        licenses = {"data": self.data_license, "media": self.media_license}
        return {scope: value for scope, value in licenses.items() if value}


class UnansweredError(TraplineError):
    """The package must wait for the user. Everything else can be written meanwhile."""


def read_project(path: Path, unplaced: list[str], species: pd.Series) -> Project:
    """Read the answers, after asking the questions if this is the first time.

    The `unplaced` stations have no coordinates in the table of deployments.
    """
    if not path.exists():
        lines = [_QUESTIONS, "[stations]    # latitude and longitude, like [52.7, -1.2]"]
        lines += [f"{json.dumps(name, ensure_ascii=False)} = []" for name in unplaced]
        lines += ["", '[species]    # scientific names, like "Vulpes vulpes"']
        lines += [f'{json.dumps(name, ensure_ascii=False)} = ""' for name in sorted(species)]
        with atomic_path(path) as draft:
            draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
    try:
        project = parse_settings(Project, read_toml(path), path)
    except TraplineError as error:
        raise UnansweredError(error) from None
    wanted = [key for key in ("title", "contact", "sampling_design") if not getattr(project, key)]
    if not re.fullmatch(r"[+-](0\d|1[0-4]):[0-5]\d", project.utc_offset):
        wanted.append('utc_offset, like "+01:00"')
    if lost := [name for name in unplaced if not _is_a_place(project.stations.get(name, ()))]:
        wanted.append(f"under [stations], the latitude and longitude of {name_some(lost)}")
    if licenses := project.get_licenses():  # The standard allows both scopes or neither.
        wanted += [
            f'{scope}_license, as an identifier like "CC-BY-4.0" or a URL'
            for scope in ("data", "media")
            if not re.fullmatch(r"[-a-zA-Z0-9._]+|https?://\S+", licenses.get(scope, ""))
        ]
    if misplaced := [key for key in ("data_license", "media_license") if key in project.species]:
        wanted.append(f"{' and '.join(misplaced)} above [stations], not under [species]")
    if wanted:
        raise UnansweredError(f"Camtrap DP needs more in {path}: {'; '.join(wanted)}.")
    return project


def _is_a_place(numbers: tuple[float, ...]) -> bool:
    return len(numbers) == 2 and abs(numbers[0]) <= 90 and abs(numbers[1]) <= 180
