"""Which camera a photo came from, judged by its folders."""

import re
from collections.abc import Sequence

import pandas as pd

from trapline.data.camera_names import is_made_by_camera
from trapline.data.time_faults import find_time_faults
from trapline_schema.errors import TraplineError

ONE_CAMERA = "."

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _PART = r"(?:19|20)\d\d", rf"(?:\d{{1,2}}|{_MONTH})"
_DAY = (
    rf"(?:{_YEAR}(?:[-_. ]?{_PART}){{0,2}}|(?:{_PART}[-_. ]?){{1,2}}{_YEAR}|\d\d[-_.]\d\d[-_.]\d\d)"
)
_DATE = re.compile(rf"(?i){_DAY}(?:[-_ ]*(?:to)?[-_ ]*{_DAY})?")
_VISIT = re.compile(
    rf"(?i)(?:(?:sd[-_ ]?)?card|sd|check|visit|roll|dep|deployment|download|service)[-_ #]*\d+"
    rf"|{_MONTH}"
)


def is_date(folder: str) -> bool:
    return bool(_DATE.fullmatch(folder))


def name_cameras(folders: pd.Series, times: pd.Series, level: int | None = None) -> pd.Series:
    """Name each photo's camera from its folder, which is like `north/2016-04/DCIM/100EK113`.

    Cards whose folders differ only by a date or a number are one camera, unless they were in use
    at the same time. With `level`, the folder that many down is the camera; 0 makes all one.
    """
    parts: dict[str, list[str]] = {
        folder: folder.split("/") if folder else [] for folder in folders.unique()
    }
    if level is None:
        cards = {folder: _above_dcim(each) for folder, each in parts.items()}
        proposed = {folder: _without_visits(card) for folder, card in cards.items()}
    else:
        if abs(level) > max(map(len, parts.values())):
            raise TraplineError(
                f"--camera-level is {level}, and no photo is that many folders down."
            )
        cards = {
            folder: each[: level if level >= 0 else len(each) + level + 1]
            for folder, each in parts.items()
        }
        proposed = {folder: card[-1:] for folder, card in cards.items()}
    card, camera = (
        folders.map({folder: "/".join(each) or ONE_CAMERA for folder, each in names.items()})
        for names in (cards, proposed)
    )
    return camera.mask(camera.isin(_with_overlapping_cards(camera, card, times)), card).astype(
        "str"
    )


def card_of(folder: str) -> str:
    """The folder that a whole card was copied into."""
    parts = _above_dcim(folder.split("/") if folder else [])
    return "/".join(part for part in parts if not is_made_by_camera(part)) or ONE_CAMERA


def _above_dcim(parts: list[str]) -> list[str]:
    upper = [part.upper() for part in parts]
    return parts[: upper.index("DCIM")] if "DCIM" in upper else parts


def _without_visits(parts: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for part in parts:
        # `card1` may be a camera's name at the top, but below a name it is one of its cards.
        is_visit = kept and (
            _VISIT.fullmatch(part) or re.fullmatch(rf"{re.escape(kept[-1])}_R\d+", part)
        )
        if not (is_visit or is_date(part) or is_made_by_camera(part)):
            kept.append(part)
    return kept


def _with_overlapping_cards(cameras: pd.Series, cards: pd.Series, times: pd.Series) -> pd.Index:
    exact = times.where(find_time_faults(times, cards).eq(""))
    spans = exact.groupby([cameras, cards]).agg(["min", "max"]).dropna().sort_values("min")
    ended = spans["max"].groupby(level=0).cummax().groupby(level=0).shift()
    return spans.index.get_level_values(0)[spans["min"] < ended]
