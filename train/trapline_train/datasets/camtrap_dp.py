"""Camtrap DP 1.0 packages."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

import pandas as pd

from trapline.data.frames import make_frames, under
from trapline.data.labels import EMPTY
from trapline.data.sequences import burst_ids
from trapline.data.time_faults import find_time_faults
from trapline.io.documents import read_records, stream_document
from trapline.io.tables import read_header, read_table
from trapline.io.times import parse_clock, parse_instant
from trapline.system.console import log
from trapline_schema.documents import DP_RESOURCES
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Bursts
from trapline_schema.tables import DP_DEPLOYMENTS, DP_MEDIA, DP_OBSERVATIONS
from trapline_train.datasets.dataset import MAY_SHOW_PERSON, Dataset, label_frames
from trapline_train.datasets.file_list import SURVEY_RECORD, photo_root
from trapline_train.datasets.source import Source
from trapline_train.datasets.spreadsheets import is_false

DESCRIPTOR = "datapackage.json"
_LABEL_OF_TYPE = {"blank": EMPTY, "human": "human", "vehicle": "vehicle"}
# A machine may list several guesses for one animal, and at most one can be this likely.
_LIKELY = 0.5
_LABEL_TAG = "traplineLabel:"


def label_tag(label: str) -> str:
    """The tag in which trapline keeps its own label beside the scientific name."""
    return _LABEL_TAG + quote(label, " ")


def resource(package: Path, name: str) -> Path:
    (resources,) = read_records(package / DESCRIPTOR, [DP_RESOURCES])
    paths = resources["path"][resources["name"].eq(name)]
    if paths.empty:
        raise TraplineError(f"{package / DESCRIPTOR} lists no {name!r} table.")
    return package / str(paths.iloc[0])


def _require_version_1(package: Path) -> None:
    profile = dict(stream_document(package / DESCRIPTOR)).get("profile")
    if stated := re.search(r"camtrap-dp/v?(\d[\w.-]*)/", str(profile)):
        version = stated[1]
    else:
        version = "0.x" if "sequenceID" in read_header(resource(package, "media")) else "1.0"
    if not version.startswith("1."):
        raise TraplineError(
            f"{package} is a package of Camtrap DP {version}, and trapline reads version 1.0. "
            "Export it again as 1.0."
        )


def read_media(package: Path, root: Path | None = None) -> pd.DataFrame:
    """The photos on this disk, below `root`: each one's `path`, `clock` time and `instant`."""
    _require_version_1(package)
    path = resource(package, "media")
    media = read_table(path, DP_MEDIA)
    media = media[~media["fileMediatype"].str.match("audio")]
    remote = media["filePath"].str.contains("://")
    if remote.any():
        log.warning(
            "%d photos are web addresses, and are skipped: nothing is downloaded.", remote.sum()
        )
    media = media[~remote].drop_duplicates("filePath")
    if media.empty:
        raise TraplineError(f"{path} names no photo on this disk. Download them and set filePath.")
    # A survey's own package leaves the photos where they are, until the user copies them in.
    if package.with_name(SURVEY_RECORD).exists() and not (package / "media").exists():
        root = root or photo_root(package)
    paths = _photo_paths(media["filePath"], root) if root else under(package, media["filePath"])
    clock = parse_clock(media["timestamp"], path, paths=paths)
    instant = parse_instant(media["timestamp"])
    if (other := instant.isna() & clock.notna()).any():
        row = other.idxmax()
        raise TraplineError(f"{path}, row {row}: {media['timestamp'][row]!r} is not ISO 8601.")
    return media.assign(path=paths, clock=clock, instant=instant)


def _photo_paths(names: pd.Series, root: Path) -> pd.Series:
    """Find the photos below `root`, which stands for the package or for its media/ folder."""
    whole, inner = under(root, names), under(root, names.str.replace(r"^[^/]*/", "", regex=True))
    return max((whole, inner), key=lambda paths: sum(Path(each).exists() for each in paths[:50]))


def make_media_frames(media: pd.DataFrame, bursts: Bursts) -> pd.DataFrame:
    names, cameras = media["filePath"], media["deploymentID"]
    instants = media["instant"].where(find_time_faults(media["clock"], cameras).eq(""))
    sequences = burst_ids(names, cameras, instants, bursts)
    return make_frames(names, media["path"], sequences, media["clock"], cameras)


def list_private_files(package: Path, media: pd.DataFrame) -> pd.Series:
    """Return the `filePath` of each file that is not public, or is observed to show people."""
    names = [media["filePath"][media["filePublic"].ne("") & is_false(media["filePublic"])]]
    with suppress(TraplineError):  # A package that awaits classification may have no observations.
        if (path := resource(package, "observations")).exists():
            rows = read_table(path, DP_OBSERVATIONS)
            rows = rows[
                rows["observationType"].isin(["human", "vehicle"])
                | rows["scientificName"].str.match(r"(?i)homo\b")
            ]
            names.append(media["filePath"][media["mediaID"].isin(rows["mediaID"])])
            events = rows[rows["observationLevel"].eq("event")]
            names.append(_covered_photos(events, media)["filePath"])
    return pd.concat(names)


def read_training(source: Source) -> Dataset:
    package = source.path
    media = read_media(package, source.images)
    frames = make_media_frames(media, Bursts())
    deployments = read_table(resource(package, "deployments"), DP_DEPLOYMENTS)
    places = deployments[deployments["locationID"].ne("")].set_index("deploymentID")["locationID"]
    frames["location"] = frames["location"].map(places).astype("str").fillna(frames["location"])
    if len(private_files := list_private_files(package, media)):
        frames[MAY_SHOW_PERSON] = frames["id"].isin(private_files)
    seen = _observed(resource(package, "observations"), media)
    return label_frames(
        package,
        "camtrap-dp",
        frames,
        seen["filePath"],
        seen["label"],
        seen["by_machine"].astype(bool),
    )


def _observed(path: Path, media: pd.DataFrame) -> pd.DataFrame:
    """A row per photo and label. People outrank machines, and a photo's own label its event's."""
    rows = read_table(path, DP_OBSERVATIONS)
    kind = rows["observationType"]
    rows["label"] = rows["scientificName"].where(kind.eq("animal"), kind.map(_LABEL_OF_TYPE))
    tags = rows["observationTags"].str.extract(rf"(?:^|\| ?){_LABEL_TAG}([^|]+)")[0]
    rows["tagged"] = tags.notna()
    rows["label"] = rows["label"].mask(rows["tagged"], tags.str.strip().map(unquote, "ignore"))
    rows["by_machine"] = rows["classificationMethod"].eq("machine")
    rows["of_event"] = rows["observationLevel"].eq("event")
    linked = rows.merge(media[["mediaID", "filePath"]], on="mediaID")
    in_events = _own_events(_covered_photos(rows[rows["of_event"]], media), linked)
    seen = pd.concat([linked[~linked["of_event"]], in_events], ignore_index=True)
    chance = pd.to_numeric(seen["classificationProbability"].str.replace(",", "."), errors="coerce")
    is_a_guess = seen["by_machine"] & chance.lt(_LIKELY) & ~seen["tagged"]
    # trapline gives every photo its one answer, and its events only sum those up.
    is_a_summary = seen["tagged"] & seen["of_event"]
    seen = seen[seen["label"].fillna("").ne("") & ~is_a_guess & ~is_a_summary]
    rank = 2 * seen["by_machine"] + seen["of_event"]
    return seen[rank.eq(rank.groupby(seen["filePath"]).transform("min"))]


def _covered_photos(events: pd.DataFrame, media: pd.DataFrame) -> pd.DataFrame:
    """A row per event-level observation and photo in its deployment and time window."""
    events = events.assign(
        start=parse_instant(events["eventStart"]), end=parse_instant(events["eventEnd"])
    ).dropna(subset=["start", "end"])
    found = [events[:0].assign(filePath="")]
    dated = media.dropna(subset="instant").sort_values("instant")
    for deployment, photos in dated.groupby("deploymentID"):
        own, files = events[events["deploymentID"].eq(deployment)], photos["filePath"].to_numpy()
        first = photos["instant"].searchsorted(own["start"])
        last = photos["instant"].searchsorted(own["end"], side="right")
        covered = [files[start:stop] for start, stop in zip(first, last, strict=True)]
        found.append(own.assign(filePath=pd.Series(covered, own.index, object)).explode("filePath"))
    return pd.concat(found, ignore_index=True).dropna(subset="filePath").astype({"filePath": "str"})


def _own_events(covering: pd.DataFrame, linked: pd.DataFrame) -> pd.DataFrame:
    """Where events overlap, keep the one that a photo is linked to, or else the innermost."""
    key = ["filePath", "eventID"]
    links = pd.MultiIndex.from_frame(linked.loc[linked["eventID"].ne(""), key])
    is_linked = pd.Series(pd.MultiIndex.from_frame(covering[key]).isin(links), covering.index)
    covering = covering[is_linked | ~is_linked.groupby(covering["filePath"]).transform("any")]
    peers = [covering["filePath"], covering["by_machine"]]
    innermost = covering["start"].eq(covering["start"].groupby(peers).transform("max"))
    innermost &= covering["end"].eq(covering["end"].groupby(peers).transform("min"))
    # Species of one event may each have a window of their own.
    same_event = innermost.groupby([*peers, covering["eventID"]]).transform("any")
    innermost |= same_event & covering["eventID"].ne("")
    return covering[innermost | ~innermost.groupby(peers).transform("any")]
