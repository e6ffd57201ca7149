"""A survey as Camtrap DP 1.0: a whole package from cards, or observations for a package's media."""

import mimetypes
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY, PERSON, is_wildlife, label_kind
from trapline.io.clips import is_clip
from trapline.io.files import write_json
from trapline.system.console import log
from trapline_schema.errors import name_some
from trapline_schema.tables import DP_DEPLOYMENT_FIELDS, DP_MEDIA_FIELDS, DP_OBSERVATION_FIELDS
from trapline_survey.columns import map_distinct
from trapline_survey.ecology.effort import split_deployments, while_working
from trapline_survey.edited_files import is_as_written, replacing
from trapline_survey.exports.event_windows import build_event_windows
from trapline_survey.exports.observation_boxes import BOX_FIELDS, attach_boxes
from trapline_survey.exports.project import Project, UnansweredError, read_project
from trapline_survey.folder import PROJECT
from trapline_survey.ids import make_ids
from trapline_survey.survey import Survey
from trapline_train.datasets.camtrap_dp import DESCRIPTOR, label_tag
from trapline_train.datasets.spreadsheets import iso_times, write_large_table

PACKAGE, OBSERVATIONS = "camtrap-dp", "observations.csv"
_STANDARD = "https://raw.githubusercontent.com/tdwg/camtrap-dp/1.0.2"
_TYPES, _ROWS_AT_ONCE = {EMPTY: "blank", PERSON: "human"}, 50_000
_FIELDS = {
    "deployments": DP_DEPLOYMENT_FIELDS,
    "media": DP_MEDIA_FIELDS,
    "observations": DP_OBSERVATION_FIELDS,
}


def write_observations(path: Path, survey: Survey) -> None:
    """Media-level observations for the package that the survey is of."""
    assert survey.snapshot.media is not None
    media = survey.snapshot.media.set_index("filePath").loc[survey.images["file_name"]]
    media["timestamp"] = iso_times(media["instant"].dt.tz_localize(None), "Z")
    parts = (_of_media(survey, part, {}) for part in _in_parts(media.reset_index()))
    write_large_table(path, parts, DP_OBSERVATION_FIELDS)


def write_package(out: Path, survey: Survey) -> None:
    """Raises `UnansweredError` until project.toml is filled in."""
    deployed, package = survey.answers.deployed, out / PACKAGE
    table = deployed.table.dropna(subset=["start", "end"])
    labels = survey.answers.species["label"]
    species, places = (
        labels[is_wildlife(labels)],
        table.groupby("station")[["latitude", "longitude"]].first(),
    )
    try:
        if table.empty:
            raise UnansweredError("Camtrap DP needs times, and no photo has one.")
        project = read_project(
            out / PROJECT, list(places.index[places.isna().any(axis=1)]), species
        )
    except UnansweredError:
        for path in package.glob("[!.]*.*"):  # What is there is outdated.
            if is_as_written(path, out):
                path.unlink()
        raise
    if unnamed := [label for label in species if not project.species.get(label)]:
        log.warning(
            "%s has no scientific name for %s; the label stands in.", PROJECT, name_some(unnamed)
        )
    for station, place in project.stations.items():
        if len(place) == 2 and station in places.index and places.loc[station].hasnans:
            places.loc[station] = place
    if not project.get_licenses():
        log.warning("%s has no data_license and media_license, which GBIF requires.", PROJECT)
    intervals = _split_at_problems(table, deployed.of_photos)
    deployments = _deployments(intervals, places, project.utc_offset)
    files = _files(survey, intervals.assign(deploymentID=deployments["deploymentID"]))
    has_time_fault = survey.snapshot.photos["time_fault"].ne("")[files.index]
    faulty_ids = files["deploymentID"][has_time_fault].unique()
    deployments["timestampIssues"] = deployments["deploymentID"].isin(faulty_ids)
    # Readers compute rates from the events, so these have only the records that ours count.
    stations = deployed.stations_of_photos[files.index]
    is_counted = while_working(survey.answers.periods, stations, files["datetime"])
    events, files["window_id"] = build_event_windows(survey, files[is_counted & ~has_time_fault])

    is_withheld = survey.people.mark_withheld() & survey.images.index.isin(files.index)
    files["filePublic"] = project.photos_are_public & ~is_withheld[files.index]
    if project.photos_are_public and is_withheld.any():
        log.warning(
            "Of Camtrap DP's public files, %s", survey.people.describe_withheld(is_withheld)
        )
    files["mediaID"] = make_ids("media", files["file_name"].tolist())
    files["timestamp"] = iso_times(files["datetime"], project.utc_offset)
    media = (_media(part, project) for part in _in_parts(files))
    observations = chain(
        (_of_media(survey, part, project.species) for part in _in_parts(files)),
        (_of_events(survey, part, project) for part in _in_parts(events)),
    )
    for name, each in zip(_FIELDS, ([deployments], media, observations), strict=True):
        with replacing(package / f"{name}.csv", out) as draft:
            write_large_table(draft, each, _FIELDS[name])
    with replacing(package / DESCRIPTOR, out) as draft:
        write_json(draft, _descriptor(project, deployments, species))


def _split_at_problems(table: pd.DataFrame, file_rows: np.ndarray) -> pd.DataFrame:
    """Return a row for each working interval of `table`, with its row there as `source_row`.

    A deployment that never worked has one of zero length if `file_rows` refer to it.
    """
    intervals = split_deployments(table)[["start", "end"]]
    idle = table[~table.index.isin(intervals.index) & table.index.isin(file_rows)]
    intervals = pd.concat([intervals, idle[["start"]].assign(end=idle["start"])])
    intervals = intervals.sort_index(kind="stable").join(table.drop(columns=["start", "end"]))
    return intervals.reset_index(names="source_row")


def _deployments(table: pd.DataFrame, places: pd.DataFrame, offset: str) -> pd.DataFrame:
    names = table["deployment"].mask(table["deployment"].eq(""), table["station"])
    numbers = " #" + (names.groupby(names).cumcount() + 1).astype("str")
    at_station = places.loc[table["station"]].set_axis(table.index)
    columns = {
        "deploymentID": names.mask(names.duplicated(keep=False), names + numbers),
        "locationID": table["station"],
        "locationName": table["station"],
        "latitude": table["latitude"].fillna(at_station["latitude"]),
        "longitude": table["longitude"].fillna(at_station["longitude"]),
        "deploymentStart": iso_times(table["start"], offset),
        "deploymentEnd": iso_times(table["end"], offset),
        "cameraID": table["camera"],
        "deploymentComments": table["estimated"].map({True: "Dated by its first and last photo."}),
    }
    return pd.DataFrame(columns)


def _in_parts(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (table.iloc[at : at + _ROWS_AT_ONCE] for at in range(0, len(table), _ROWS_AT_ONCE))


def _find_nearest_intervals(files: pd.DataFrame, intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the `deploymentID` of the interval nearest to each file, and `outside_seconds`."""
    files = files.dropna(subset="datetime").sort_values("datetime").rename_axis("row").reset_index()
    candidates = intervals[["source_row", "deploymentID", "start", "end"]].sort_values("start")
    candidates = candidates.astype({"start": "M8[us]"})
    neighbours = []
    for direction in ("backward", "forward"):
        joined = pd.merge_asof(
            files[["row", "source_row", "datetime"]],
            candidates,
            left_on="datetime",
            right_on="start",
            by="source_row",
            direction=direction,
        ).set_index("row")
        distance = np.maximum(
            joined["start"] - joined["datetime"], joined["datetime"] - joined["end"]
        )
        seconds = distance.dt.total_seconds().clip(0).fillna(np.inf)
        neighbours.append(joined[["deploymentID"]].assign(outside_seconds=seconds))
    previous, following = neighbours
    is_previous = previous["outside_seconds"].le(following["outside_seconds"])
    return pd.concat([previous[is_previous], following[~is_previous]])


def _files(survey: Survey, intervals: pd.DataFrame) -> pd.DataFrame:
    """The files that the standard can hold, under their row numbers, with their `deploymentID`."""
    files = survey.images[["file_name", "datetime"]].astype({"datetime": "M8[us]"})
    source_rows = survey.answers.deployed.of_photos
    files = files.join(_find_nearest_intervals(files.assign(source_row=source_rows), intervals))
    fits = files.notna().all(axis=1) & ~files["file_name"].str.contains("..", regex=False)
    if fits.all():
        return files
    names = name_some(files["file_name"][~fits])
    log.warning("Camtrap DP cannot hold files with no time, or with '..' in a name: %s.", names)
    return files[fits]


def _media(files: pd.DataFrame, project: Project) -> pd.DataFrame:
    names = files["file_name"]
    return files.assign(
        captureMethod=project.capture_method,
        filePath="media/" + names,
        fileName=names.str.replace(r"^.*/", "", regex=True),
        fileMediatype=map_distinct(
            names.str.replace(r"^.*\.", "", regex=True).str.lower(), _media_type
        ),
    )


def _media_type(suffix: str) -> str:
    kind = "video" if is_clip(f".{suffix}") else "image"
    known = mimetypes.guess_type(f"a.{suffix}")[0] or ""
    return known if known.startswith(kind) else f"{kind}/{suffix}"


def _of_media(survey: Survey, media: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """An observation for each file and label, or for each of their boxes."""
    rows = media.filter(["mediaID", "deploymentID", "timestamp", "window_id"])
    rows = rows.join(survey.images[["checked_by", "checked_at", "note"]])
    rows = rows.join(survey.sightings.loc[rows.index[0] : rows.index[-1]])
    rows = attach_boxes(rows, survey.snapshot)
    if "window_id" in rows:
        rows["event_id"] = rows["window_id"]
    numbers = (rows.groupby(level=0).cumcount() + 1).astype("int64[pyarrow]").astype("str")
    rows = rows.assign(id=rows["mediaID"] + "_trapline_" + numbers).reset_index(drop=True)
    return _observations(survey, rows, names).assign(
        mediaID=rows["mediaID"],
        eventStart=rows["timestamp"],
        eventEnd=rows["timestamp"],
        observationLevel="media",
        classificationTimestamp=rows["checked_at"],
        observationComments=rows["note"],
        **rows[BOX_FIELDS],
    )


def _of_events(survey: Survey, events: pd.DataFrame, project: Project) -> pd.DataFrame:
    return _observations(survey, events, project.species).assign(
        eventStart=iso_times(events["start"], project.utc_offset),
        eventEnd=iso_times(events["end"], project.utc_offset),
        observationLevel="event",
    )


def _observations(survey: Survey, rows: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """The fields that both levels have. A row with no label is a file that could not be used."""
    labels, by_person = rows["label"], rows["checked"].eq(True)
    kinds = map_distinct(labels, lambda each: _TYPES.get(label_kind(each), label_kind(each)))
    program = f"trapline {survey.snapshot.model_name}".strip()
    methods = pd.Series("machine", rows.index, "str").mask(by_person, "human")
    columns = {
        "observationID": rows["id"],
        "deploymentID": rows["deploymentID"],
        "eventID": rows["event_id"],
        "observationType": kinds.fillna("unclassified"),
        "scientificName": map_distinct(labels, lambda each: names.get(each) or each).where(
            kinds.eq("animal")
        ),
        "count": rows["count"].where(rows["count"] > 0).astype("Int64"),
        "classificationMethod": methods.where(labels.notna()),
        "classifiedBy": rows["checked_by"].where(by_person, program).where(labels.notna()),
        "classificationProbability": rows["confidence"].astype(float).round(4).mask(by_person, 1),
        "observationTags": map_distinct(labels, label_tag),
    }
    return pd.DataFrame(columns)


def _descriptor(
    project: Project, deployments: pd.DataFrame, species: Sequence[str]
) -> dict[str, Any]:
    resources = [
        {
            "name": name,
            "path": f"{name}.csv",
            "profile": "tabular-data-resource",
            "format": "csv",
            "mediatype": "text/csv",
            "encoding": "utf-8",
            "schema": f"{_STANDARD}/{name}-table-schema.json",
        }
        for name in _FIELDS
    ]
    contact = {"title": project.contact, "role": "contact"}
    points = deployments[["longitude", "latitude"]].drop_duplicates().to_numpy().tolist()
    taxa = sorted({project.species.get(label) or label for label in species})
    licenses = [
        {"path" if "://" in value else "name": value, "scope": scope}
        for scope, value in project.get_licenses().items()
    ]
    return {
        "profile": f"{_STANDARD}/camtrap-dp-profile.json",
        "resources": resources,
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "title": project.title,
        "contributors": [contact | {"email": project.email} if project.email else contact],
        **({"licenses": licenses} if licenses else {}),
        "project": {
            "title": project.title,
            "samplingDesign": project.sampling_design,
            "captureMethod": [project.capture_method],
            "individualAnimals": project.individual_animals,
            "observationLevel": ["media", "event"],
        },
        "spatial": {"type": "MultiPoint", "coordinates": points},
        "temporal": {
            "start": deployments["deploymentStart"].min()[:10],
            "end": deployments["deploymentEnd"].max()[:10],
        },
        "taxonomic": [{"scientificName": name} for name in taxa],
    }
