"""The two tables that R's camtrapR works from."""

import pandas as pd

from trapline_survey.ecology.answers import Answers
from trapline_survey.ecology.deployments import COORDINATES, MINUTE, format_camtrapr_column
from trapline_survey.ecology.effort import number_overlap_groups
from trapline_survey.ecology.events import convert_to_utc
from trapline_train.datasets.cards import folders_of
from trapline_train.datasets.spreadsheets import iso_times

_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86400}


def record_table(answers: Answers, media: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row for each event that rates count. `delta` is the time since that species' last there."""
    events = answers.named_events[answers.named_events["counted"]]
    events = events.assign(instant=convert_to_utc(events["start"], events["first_file"], media))
    events = events.sort_values(["station", "label", "instant"])
    since = events.groupby(["station", "label"])["instant"].diff().dt.total_seconds().fillna(0)
    stamps = iso_times(events["start"], "")
    columns = {
        "Station": events["station"],
        "Species": events["label"],
        "DateTimeOriginal": events["start"],
        "Date": stamps.str[:10],
        "Time": stamps.str[11:],
        **{f"delta.time.{unit}": (since / seconds).round(1) for unit, seconds in _UNITS.items()},
        "Directory": folders_of(events["first_file"]),
        "FileName": events["first_file"].str.replace(r"^.*/", "", regex=True),
        "n_images": events["photos"],
        "Count": events["count"],
        "Checked": events["checked"].astype(int),
    }
    return pd.DataFrame(columns)


def camera_table(answers: Answers) -> pd.DataFrame:
    """A row for each station. The gaps between its working periods are its problems."""
    periods = answers.periods
    # Times are written in whole seconds, and cameraOperation refuses a problem of zero length.
    periods = periods.assign(start=periods["start"].dt.floor("s"), end=periods["end"].dt.floor("s"))
    periods = periods.groupby(number_overlap_groups(periods, "station")).agg(
        {"station": "first", "start": "min", "end": "max"}
    )
    by_station = periods.groupby("station")
    table = by_station.agg(Setup_date=("start", "min"), Retrieval_date=("end", "max"))
    # It also refuses a setup that equals its retrieval.
    table.loc[table["Retrieval_date"].eq(table["Setup_date"]), "Retrieval_date"] += MINUTE
    table = table.join(answers.deployed.table.groupby("station")[list(COORDINATES)].first())
    gaps = periods.assign(stopped=by_station["end"].shift(), number=by_station.cumcount())
    for number, each in gaps[gaps["number"] > 0].set_index("station").groupby("number"):
        names = [format_camtrapr_column(f"Problem{number}_{bound}") for bound in ("from", "to")]
        table = table.join(each[["stopped", "start"]].set_axis(names, axis=1))
    return table.rename_axis("Station").reset_index()
