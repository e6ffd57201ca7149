"""What a table's columns and a folder's name say about a camera."""

import re

import pandas as pd

# A camera starts a new folder, such as 101EK113, when one is full.
_OVERFLOW = re.compile(r"[1-9]\d\d(?=.*[A-Z_])[0-9A-Z_]{5}")


def is_made_by_camera(folder: str) -> bool:
    return folder.upper() == "DCIM" or bool(_OVERFLOW.fullmatch(folder))


def name_cameras_at_sites(table: pd.DataFrame) -> pd.Series:
    """From a table's `camera` and `site`: either, or both where a camera is at several sites."""
    cameras, sites = table["camera"], table["site"]
    both = cameras.ne("") & sites.ne("")
    if both.any() and sites[both].groupby(cameras[both]).nunique().gt(1).any():
        cameras = cameras.mask(both, sites + "/" + cameras)
    return cameras.mask(cameras.eq(""), sites)
