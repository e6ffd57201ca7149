"""Camtrap DP's events: time windows that do not overlap within a deployment.

Readers join media to events by deployment and time. A survey's events are per species and station,
so those that overlap share one window here.
"""

import pandas as pd

from trapline.data.labels import EMPTY
from trapline_survey.ecology.effort import number_overlap_groups
from trapline_survey.survey import Survey


def build_event_windows(survey: Survey, files: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Return the event-level observations, and the `event_id` of the window of each of `files`.

    `files` has `deploymentID`, `datetime` and `outside_seconds`, under the files' row numbers. An
    observation has the columns of `survey.events`, with the `event_id`, `start` and `end` of its
    window, and also `id`, `deploymentID` and `checked_by`.
    """
    events = survey.events
    codes, deployment_ids = files["deploymentID"].factorize()
    times = pd.DataFrame({"deployment": codes, "time": files["datetime"].dt.floor("s")})
    records = survey.sightings[["checked"]].assign(
        event=pd.Index(events["event_id"]).get_indexer(survey.sightings["event_id"])
    )
    records = records.join(times.join(files["outside_seconds"]), how="inner")
    records = records.rename_axis("row").reset_index()
    is_blank = events["label"].eq(EMPTY).to_numpy()[records["event"]]

    # A run of blank files is cut wherever anything else was seen, so it joins no two events.
    nonblank_parts = _compute_parts(records[~is_blank].assign(segment=0))
    blanks = _join_windows(records[is_blank], _merge_parts(nonblank_parts))
    blanks = blanks[~blanks["is_covered"]].assign(segment=lambda rows: rows["window"].fillna(0))
    parts = pd.concat([nonblank_parts, _compute_parts(blanks)], ignore_index=True)

    # An event that several cameras recorded is counted once, preferably where one was deployed.
    parts = parts.sort_values(["event", "outside_seconds", "start"], ignore_index=True)
    numbers = parts.groupby("event").cumcount()
    ids = events["event_id"].take(parts["event"]).set_axis(parts.index)
    suffixes = "_" + (numbers + 1).astype("int64[pyarrow]").astype("str")
    parts["id"] = ids.mask(numbers > 0, ids + suffixes)
    is_blank_part = events["label"].eq(EMPTY).to_numpy()[parts["event"]]
    parts["is_observation"] = numbers.eq(0) | is_blank_part
    windows = _merge_parts(parts)

    observed = parts[parts["is_observation"]].rename(columns={"start": "time"})
    observed = _join_windows(observed[["event", "id", "deployment", "time"]], windows)
    observed = observed.sort_values(["deployment", "time", "id"], ignore_index=True)
    checked_rows = survey.sightings.loc[survey.sightings["checked"], "event_id"].drop_duplicates()
    checked_by = survey.images["checked_by"].take(checked_rows.index).set_axis(checked_rows)
    observations = events.take(observed["event"]).reset_index(drop=True)
    observations = observations.assign(
        checked_by=checked_by.reindex(observations["event_id"]).array,
        deploymentID=deployment_ids.take(observed["deployment"]),
        **observed[["id", "event_id", "start", "end"]],
    )
    file_windows = _join_windows(times.rename_axis("row").reset_index(), windows).set_index("row")
    return observations, file_windows["event_id"].where(file_windows["is_covered"])


def _compute_parts(records: pd.DataFrame) -> pd.DataFrame:
    """Return the time span of each event in each deployment and `segment`."""
    parts = records.groupby(["event", "deployment", "segment"]).agg(
        start=("time", "min"), end=("time", "max"), outside_seconds=("outside_seconds", "min")
    )
    return parts.reset_index().assign(id="")


def _merge_parts(parts: pd.DataFrame) -> pd.DataFrame:
    """Merge the overlapping `parts` of each deployment into windows, named after their first."""
    parts = parts.sort_values(["deployment", "start"], kind="stable")
    windows = parts.groupby(number_overlap_groups(parts, "deployment").rename("window")).agg(
        deployment=("deployment", "first"),
        event_id=("id", "first"),
        start=("start", "min"),
        end=("end", "max"),
    )
    return windows.reset_index()


def _join_windows(rows: pd.DataFrame, windows: pd.DataFrame) -> pd.DataFrame:
    """Add the last window of a row's deployment that starts by its `time`, and `is_covered`."""
    joined = pd.merge_asof(
        rows.sort_values("time"),
        windows.sort_values("start"),
        left_on="time",
        right_on="start",
        by="deployment",
    )
    return joined.assign(is_covered=joined["time"].le(joined["end"]))
