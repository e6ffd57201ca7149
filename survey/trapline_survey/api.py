"""`trapline.predict`, the way to label a folder of photos from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from trapline_survey.predicting import predicted
from trapline_survey.writing import write_survey

AnyPath = str | os.PathLike[str]


def predict(
    model: AnyPath,
    folder: AnyPath,
    out: AnyPath | None = None,
    *,
    detections: AnyPath | None = None,
    clock_offsets: Mapping[str, float] | None = None,
    camera_level: int | None = None,
    event_gap: float | None = None,
    occasion: float | None = None,
    deployments: AnyPath | None = None,
    columns: Mapping[str, str] | None = None,
    trusted_clocks: Sequence[str] | None = None,
    burst_gap: float | None = None,
) -> pd.DataFrame:
    """Label the photos under `folder` with a run or a zip, and return a row for each.

    With `out`, the CSVs are written there and a repeat resumes, with the same options.
    `clock_offsets` has the seconds to add to the times of each named camera, directory or range
    `FIRST..LAST`; `trusted_clocks` names those whose times are accepted despite a jump.
    `camera_level` says how many folders down the cameras are. `burst_gap`, `event_gap` and
    `occasion` are in seconds too. `columns` has the headings of `deployments`, as --column does.
    A fault in the files raises `TraplineError`.
    """
    target = Path(out) if out else None
    changes = {
        "detections": detections,
        "clock_offsets": clock_offsets,
        "camera_level": camera_level,
        "event_gap": event_gap,
        "occasion": occasion,
        "deployments": deployments,
        "columns": columns,
        "trusted_clocks": trusted_clocks,
        "burst_gap": burst_gap,
    }
    with predicted(Path(model), Path(folder), target, changes) as survey:
        if target:
            write_survey(target, survey)
    return survey.snapshot.add_duplicate_rows(survey.images)
