"""The one table that every input layout becomes: a row per frame.

id          text, unique: the image id, or else the file name as the user's table has it
path        where the file is
position    which picture of that file it is, from 0; a photo has only one, and a video many
sequence    text, never missing; a photo on its own is a sequence of one
location    the camera, as text; "" where unknown
time        the camera's local clock, without a zone; NaT where unknown
time_fault  why that time cannot be used to group frames (see time_faults.py); "" if it can
season      text; "" where unknown
boxes       a tuple of a detector's confident boxes, best first; None where it has no record

The index is 0..n-1. A sequence's rows are adjacent and in the order they were taken.
"""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline.data.time_faults import UNDATED, find_time_faults

COLUMNS = ("id", "path", "sequence", "location", "time", "season", "boxes")


class Box(NamedTuple):
    """A rectangle in fractions of the upright photo."""

    x: float
    y: float
    width: float
    height: float
    confidence: float = 1.0
    kind: Literal["animal", "person", "vehicle", "motion"] = "animal"


def sequence_edges(frames: pd.DataFrame) -> Indices:
    """Row numbers such that sequence k is rows edges[k] to edges[k + 1]."""
    sequence = frames["sequence"].array
    changes = np.flatnonzero(sequence[1:] != sequence[:-1]) + 1
    return np.concatenate([[0], changes, [len(frames)]]) if len(frames) else np.zeros(1, np.intp)


def make_frames(
    ids: pd.Series,
    paths: pd.Series,
    sequences: pd.Series,
    times: pd.Series,
    locations: pd.Series | str = "",
    seasons: pd.Series | str = "",
    frame_numbers: pd.Series | int = 0,
    positions: pd.Series | int = 0,
) -> pd.DataFrame:
    """Assemble and sort the table, so that the order of the user's rows changes nothing.

    Where no season is given, the year stands in.
    """
    columns = (ids, paths, sequences, locations, times, seasons, None)
    frames = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    frames["position"] = pd.Series(positions, frames.index, "int32")
    if (unnamed := frames["season"].eq("") & frames["time"].notna()).any():
        frames.loc[unnamed, "season"] = frames["time"][unnamed].dt.year.astype("str")
    # Sorting names by rank needs no hash table of them, which would be a gigabyte on the Serengeti.
    ranks = np.empty(len(frames), np.intp)
    ranks[frames["id"].argsort()] = np.arange(len(frames))
    numbers = np.broadcast_to(np.asarray(frame_numbers, np.float32), len(frames))
    sequence_numbers = frames["sequence"].factorize(sort=True)[0]
    keys = (ranks, frames["position"], numbers, frames["time"].to_numpy(), sequence_numbers)
    return with_time_faults(frames.take(np.lexsort(keys)).reset_index(drop=True))


def with_time_faults(frames: pd.DataFrame) -> pd.DataFrame:
    edges = sequence_edges(frames)
    firsts = frames[["time", "location"]].iloc[edges[:-1]]
    faults = find_time_faults(firsts["time"], firsts["location"]).array.repeat(np.diff(edges))
    faults[frames["time"].isna().to_numpy()] = UNDATED
    return frames.assign(time_fault=faults)


def under(root: Path, names: pd.Series) -> pd.Series:
    """The paths of files that a table names, with either kind of slash."""
    names = names.str.replace("\\", "/")
    paths, absolute = f"{root.resolve()}/" + names, names.str.match("/|[A-Za-z]:/")
    return paths.mask(absolute, names) if absolute.any() else paths
