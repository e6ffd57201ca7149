"""Listing the photos that a survey is of: cards from the field, or a Camtrap DP package."""

from pathlib import Path

import pandas as pd

from trapline.data.frames import make_frames
from trapline.data.sequences import group_photos
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Bursts
from trapline_survey.capture_times import resolve_capture_times
from trapline_survey.clock_jumps import mask_doubtful_times
from trapline_survey.duplicates import split_duplicates
from trapline_survey.file_order import parse_file_order
from trapline_survey.files import FILE_COLUMNS, describe_files
from trapline_survey.settings import Settings
from trapline_train.datasets import camtrap_dp
from trapline_train.datasets.cameras import card_of, name_cameras
from trapline_train.datasets.cards import find_photos, folders_of

# The columns of `read_photos` that only clocks.py needs.
CLOCK_COLUMNS = ["folder", "card", "series", "number", "rank", "is_parallel", "is_copy_date"]


def read_photos(
    folder: Path,
    settings: Settings,
    previous: pd.DataFrame | None,
    previous_duplicates: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Return the frames, a package's media table, and the files that duplicate a frame's.

    `previous` and `previous_duplicates` are the last snapshot's. The frames also have
    `FILE_COLUMNS`, `CLOCK_COLUMNS` and `time_source`, and a package's have `is_private`. Sequences
    depend on `settings` alone, so that they are the same for any model.
    """
    cached_files = previous
    if previous is not None and previous_duplicates is not None:
        cached_files = pd.concat([previous, previous_duplicates], join="inner", ignore_index=True)
    bursts = Bursts(settings.burst_gap)
    if (folder / camtrap_dp.DESCRIPTOR).exists():
        if settings.camera_level is not None:
            raise TraplineError(
                "--camera-level does not apply to a package, which names its cameras."
            )
        media = camtrap_dp.read_media(folder)
        frames = camtrap_dp.make_media_frames(media, bursts)
        files = describe_files(frames["id"], frames["path"], cached_files)
        frames = frames.join(files).join(parse_file_order(frames["id"], folders_of(frames["id"])))
        frames = frames.assign(
            folder=frames["location"],
            card=frames["location"],
            is_copy_date=False,
            is_private=frames["id"].isin(camtrap_dp.list_private_files(folder, media)),
            time_source=pd.Series("table", frames.index).mask(frames["time"].isna(), ""),
        )
        return frames, media[["filePath", "mediaID", "deploymentID", "instant", "clock"]], None
    photos = find_photos(folder).assign(season="", sequence="")
    directories = photos["folder"]
    photos["card"] = directories.map({name: card_of(name) for name in directories.unique()})
    photos = photos.join(describe_files(photos["name"], photos["path"], cached_files))
    photos, duplicates = split_duplicates(
        photos, None if previous is None else previous["file_name"]
    )
    directories = photos["folder"]
    photos = photos.join(parse_file_order(photos["name"], directories))
    photos = photos.join(resolve_capture_times(photos))
    # A wrong time would make a camera's successive cards overlap, and so split the camera.
    times = mask_doubtful_times(photos)
    photos["camera"] = name_cameras(directories, times, settings.camera_level)
    sequences = group_photos(photos, bursts)
    frames = make_frames(
        photos["name"], photos["path"], sequences, photos["time"], photos["camera"]
    )
    details = photos.set_index("name")[[*FILE_COLUMNS, *CLOCK_COLUMNS, "time_source"]]
    return frames.join(details, on="id"), None, duplicates
