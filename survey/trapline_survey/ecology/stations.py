"""Finding each photo's deployment, and estimating the deployments that no table gives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_survey.ecology.card_ids import (
    find_current_cards,
    format_image_ids,
    select_distinctive_hashes,
)
from trapline_survey.ecology.deployments import COORDINATES, MINUTE, format_times, problem_columns
from trapline_survey.ecology.effort import DAY
from trapline_survey.ecology.matching import NO_ROW, mark_overlapping, match_rows
from trapline_train.datasets.cameras import ONE_CAMERA, card_of
from trapline_train.datasets.cards import folders_of


@dataclass(frozen=True)
class Deployed:
    """`table` is as deployments.py has it, with its blanks filled in from the photos.

    It marks the rows that are `estimated`, and those that are the survey's `own` and not the user's
    table's. `of_photos` has each photo's row of it. `inactive` has the edited own rows that no
    image uses at present, which add no effort.
    """

    table: pd.DataFrame
    of_photos: Indices
    inactive: pd.DataFrame

    @cached_property
    def stations_of_photos(self) -> pd.Series:
        return self.table["station"].take(self.of_photos).reset_index(drop=True)

    @cached_property
    def estimated_stations(self) -> pd.Index:
        return pd.Index(self.table["station"][self.table["estimated"]].unique())


def cards_of(photos: pd.DataFrame, is_package: bool) -> pd.DataFrame:
    """Each photo's `folder`, `card` and `camera`, and its `time` and `hash` if they are usable."""
    folders = photos["camera"] if is_package else folders_of(photos["file_name"])
    cameras = photos["camera"].groupby(folders).first()
    cards = cameras.index.to_series().map(card_of)
    # --camera-level may select the directories inside a card, and each then needs its own row.
    is_divided = cameras.groupby(cards).transform("nunique").gt(1) & (cards.index != "")
    cards = folders.map(cards.mask(is_divided, cards.index.to_series())).astype("str")
    times = photos["datetime"].where(photos["time_fault"].eq(""))
    return pd.DataFrame(
        {"folder": folders, "card": cards, "camera": photos["camera"], "time": times}
    ).assign(hash=select_distinctive_hashes(photos))


def list_directory_names(cards: pd.DataFrame) -> set[str]:
    return {name for directory in cards["folder"].unique() for name in directory.split("/")}


def require_a_match(path: object, table: pd.DataFrame, cards: pd.DataFrame) -> None:
    """Raise TraplineError unless `table` identifies its stations, and at least one directory."""
    unnamed = table[table["station"].eq(table["deployment"]) & table["camera"].eq("")]
    repeated = unnamed[unnamed["station"].duplicated(keep=False)]
    for deployment, rows in repeated.groupby("deployment"):
        if mark_overlapping(rows).any():
            raise TraplineError(
                f"{path} has {len(rows)} simultaneous rows for the deployment {deployment!r}, and "
                "no station column that distinguishes them. Pass --column station=HEADING."
            )
    if (match_rows(table, cards) == NO_ROW).all():
        raise TraplineError(
            f"{path} names none of the photos' folders. It has the stations "
            f"{name_some(table['station'].unique())}, and the cameras are "
            f"{name_some(cards['camera'].unique())}. If another column has those names, "
            "pass --column station=HEADING."
        )


def mark_deployed_times(table: pd.DataFrame, cards: pd.DataFrame) -> pd.Series:
    """Mark the images that are within a day of the period of their row in `table`."""
    periods = table[["start", "end"]].reindex(match_rows(table, cards)).set_axis(cards.index)
    return cards["time"].between(periods["start"] - DAY, periods["end"] + DAY)


def deploy(cards: pd.DataFrame, given: pd.DataFrame | None, own: pd.DataFrame | None) -> Deployed:
    """Go by the user's `given` table, then by the survey's `own`, then by each card's photos."""
    table, rows = _estimates(cards[:0], None).assign(own=True), np.full(len(cards), NO_ROW)

    def add(more: pd.DataFrame, is_own: bool) -> None:
        nonlocal table
        left = np.flatnonzero(rows == NO_ROW)
        found = match_rows(more, cards.take(left), is_own)
        rows[left] = np.where(found == NO_ROW, NO_ROW, found + len(table))
        table = pd.concat([table, more.assign(own=is_own)], ignore_index=True)

    if given is not None:
        add(given, False)
    if own is not None:
        add(own := _update_default_names(own, cards), True)
    if (rows == NO_ROW).any():
        if given is not None:
            cameras = name_some(cards["camera"][rows == NO_ROW].unique())
            log.warning("The table of deployments lacks %s, so each is its own station.", cameras)
        add(_estimates(cards[rows == NO_ROW], own), True)
    table = _estimate_periods(table, cards["time"].groupby(rows).agg(["min", "max"]))
    image_ids = table["deployment"].map(format_image_ids(cards)).astype("str")
    table["image_ids"] = image_ids.fillna(table["image_ids"].astype("str"))
    has_photos = table.index.isin(rows)
    is_superseded = table["own"] & (given is not None)
    is_absent = table["own"] & table["deployment"].ne("") & ~has_photos & ~is_superseded
    kept = has_photos | ~(table["estimated"] | is_superseded | is_absent)
    if silent := set(table["station"][kept]) - set(table["station"][has_photos]):
        log.warning(
            "No photos are from %s, which count as having seen nothing.", name_some(sorted(silent))
        )
    is_inactive = table["own"] & ~kept & _mark_edited_rows(table)
    if (is_inactive & is_absent).any():
        log.warning(
            "The cards %s are absent and add no effort; deployments.csv keeps their rows. "
            "If one recorded nothing, clear its cell in the column Card.",
            name_some(table["deployment"][is_inactive & is_absent]),
        )
    active = table[kept].reset_index(drop=True)
    return Deployed(active, (kept.cumsum().to_numpy() - 1)[rows], table[is_inactive])


def _estimate_periods(table: pd.DataFrame, spans: pd.DataFrame) -> pd.DataFrame:
    """Fill each blank `start` and `end` from `spans`, the `min` and `max` time of each row.

    An estimated period lasts at least one day, as a card with one visit would otherwise have none.
    """
    spans, start, end = spans.reindex(table.index), table["start"], table["end"]
    first = start.fillna(spans["min"].mask(spans["min"] > end, end))
    last = end.fillna(spans["max"].mask(spans["max"] < start, start))
    is_short = (last - first).lt(DAY) & (start.isna() | end.isna())
    earliest_end = start.fillna(first.dt.normalize()) + DAY
    last = last.mask(is_short & end.isna() & last.lt(earliest_end), earliest_end)
    return table.assign(
        start=first.mask(is_short & start.isna(), last - DAY),
        end=last,
        start_estimated=start.isna(),
        end_estimated=end.isna(),
        estimated=start.isna() | end.isna(),
        is_minimum_period=is_short,
    )


def _has_default_station(table: pd.DataFrame) -> pd.Series:
    return table["station"].str.casefold().eq(table["camera"].str.casefold())


def _mark_edited_rows(table: pd.DataFrame) -> pd.Series:
    problems = [name for pair in problem_columns(table) for name in pair]
    has_details = table[[*COORDINATES, *problems]].notna().any(axis=1)
    has_dates = ~(table["start_estimated"] & table["end_estimated"])
    return has_details | has_dates | ~_has_default_station(table)


def _update_default_names(own: pd.DataFrame, cards: pd.DataFrame) -> pd.DataFrame:
    """Give the cards of `own` their current names, and so too the unedited cameras and stations."""
    card_names = find_current_cards(own, cards)
    cameras = card_names.map(cards.groupby("card")["camera"].first())
    is_default = [
        set(camera.split("/")) <= {*card.split("/"), ONE_CAMERA}
        for camera, card in zip(own["camera"], own["deployment"], strict=True)
    ]
    has_default_station = _has_default_station(own)
    # A station to which the user assigned another camera keeps its name.
    is_shared = own["station"].isin(own["station"][~has_default_station])
    is_renamed = np.array(is_default) & cameras.notna() & cameras.ne(own["camera"])
    return own.assign(
        deployment=card_names,
        camera=own["camera"].mask(is_renamed, cameras),
        station=own["station"].mask(is_renamed & has_default_station & ~is_shared, cameras),
    )


def _estimates(cards: pd.DataFrame, own: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each card, without times. A camera's new card stands where its last one did."""
    new = cards[["card", "camera"]].drop_duplicates("card").rename(columns={"card": "deployment"})
    unknown = pd.Series(pd.NaT, new.index, "datetime64[us]")
    new = new.assign(station=new["camera"], start=unknown, end=unknown, slack=MINUTE)
    new = new.assign(estimated_as="", image_ids="", **dict.fromkeys(COORDINATES, np.nan))
    if own is not None:
        last = own.drop_duplicates("camera", keep="last").set_index("camera")
        new.update(last[["station", *COORDINATES]].reindex(new["camera"]).set_axis(new.index))
    return new.reset_index(drop=True)


def table_to_correct(deployed: Deployed) -> pd.DataFrame:
    """The survey's own rows, in camtrapR's words."""
    own = pd.concat([deployed.table[deployed.table["own"]], deployed.inactive], ignore_index=True)
    own = own.sort_values(["station", "start", "deployment"])
    problems = [name for pair in problem_columns([*own, "Problem1_to"]) for name in pair]
    texts = format_times(own, ["start", "end", *problems])
    names = {"station": "Station", "camera": "Camera", "deployment": "Card"}
    table = own[list(names)].rename(columns=names).join(texts).join(own[list(COORDINATES)])
    start, end = (
        own[name].where(own[f"{name}_estimated"]).dt.strftime("%F %R").astype("str").fillna("")
        for name in ("start", "end")
    )
    table["estimated_as"] = (start + " to " + end).str.strip().where(start.ne("") | end.ne(""))
    table["image_ids"] = own["image_ids"]
    return table.rename(columns={"start": "Setup_date", "end": "Retrieval_date"})
