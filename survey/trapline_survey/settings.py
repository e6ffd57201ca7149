"""What a user says about how a survey is read and counted. A survey remembers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trapline.data.sequences import EVENT_GAP_SECONDS
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Bursts

DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Settings:
    """The times are in seconds. `detections` and `deployments` are the paths of users' files."""

    camera_level: int | None = None
    # By camera, directory, file or range of files, as are `trusted_clocks`.
    clock_offsets: dict[str, float] = field(default_factory=dict)
    detections: str | None = None
    event_gap: float = float(EVENT_GAP_SECONDS)
    occasion: float = 7.0 * DAY_SECONDS
    deployments: str | None = None
    date_order: str | None = None
    # Whether the report may show people.
    with_people: bool = False
    trusted_clocks: tuple[str, ...] = ()
    burst_gap: float = Bursts.gap_seconds
    # The headings of `deployments`, by trapline's column names.
    columns: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.event_gap <= 366 * DAY_SECONDS:
            raise TraplineError("The gap between events must be from nothing to a year, like 30m.")
        if not 3600 <= self.occasion <= 366 * DAY_SECONDS:
            raise TraplineError("An occasion must be from an hour to a year long, like 7d.")
        if not 0 <= self.burst_gap <= 3600:
            raise TraplineError(f"--burst-gap must be from 0s to 1h, not {self.burst_gap:g}s.")

    def changed(self, changes: Mapping[str, Any]) -> "Settings":
        """A change that is None leaves its setting alone, and an offset leaves other cameras'."""
        given = {name: each for name, each in changes.items() if each is not None}
        if "detections" in given:
            given["detections"] = str(Path(given["detections"]).resolve())
        trusted = (*self.trusted_clocks, *given.get("trusted_clocks", ()))
        given["trusted_clocks"] = tuple(dict.fromkeys(trusted))
        table = given.get("deployments")
        is_other_table = table and str(Path(table).resolve()) != self.deployments
        given["columns"] = ({} if is_other_table else self.columns) | dict(given.get("columns", {}))
        offsets = self.clock_offsets | dict(given.pop("clock_offsets", {}))
        return replace(self, **given, clock_offsets={n: float(s) for n, s in offsets.items() if s})
