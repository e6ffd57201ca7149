"""A download from Wildlife Insights, with the photos fetched into a folder."""

import re
from pathlib import Path

import pandas as pd

from trapline.data.detection_matching import NO_RECORD, match_files
from trapline.data.frames import under
from trapline.data.labels import EMPTY
from trapline.io.tables import column_key, read_header, read_table
from trapline_schema.errors import TraplineError
from trapline_schema.tables import WILDLIFE_INSIGHTS_IMAGES, WILDLIFE_INSIGHTS_SEQUENCES
from trapline_train.datasets.cards import find_photos
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.file_list import from_rows
from trapline_train.datasets.source import Source
from trapline_train.datasets.spreadsheets import is_true

_SEQUENCES = "sequences.csv"
_NO_ANSWER = ("no cv result", "no cv needed", "unknown", "unknown species")


def image_tables(path: Path) -> list[Path]:
    """The tables of photos at `path`, if it is such a download. A large one comes in parts."""
    named = r"(?i)images(_\w+)?\.csv"
    if path.is_dir():
        tables = [each for each in sorted(path.iterdir()) if re.fullmatch(named, each.name)]
    else:
        tables = [path] if path.suffix.lower() == ".csv" else []
    telling = {"deploymentid", "imageid", "location"}
    return [table for table in tables if telling <= set(map(column_key, read_header(table)))]


def read_training(source: Source) -> Dataset:
    tables = image_tables(source.path)
    folder = tables[0].parent
    table = pd.concat([read_table(each, WILDLIFE_INSIGHTS_IMAGES) for each in tables])
    table = table.reset_index(drop=True) if len(tables) > 1 else table
    table["label"] = _labels(table)
    if table["label"].eq("").all() and (folder / _SEQUENCES).exists():
        sequences = read_table(folder / _SEQUENCES, WILDLIFE_INSIGHTS_SEQUENCES)
        key = ["deployment_id", "sequence_id"]
        labels = sequences[[*key, "identified_by"]].assign(label=_labels(sequences))
        table = (
            table.drop(columns=["label", "identified_by"])
            .merge(labels, on=key, how="left")
            .fillna("")
        )
    root = source.images or folder
    names = _file_names(table, root)
    rows = pd.DataFrame(
        {
            "name": names,
            "path": under(root, names),
            "label": table["label"],
            "camera": table["deployment_id"],
            "stamp": table["timestamp"],
            "sequence": table["sequence_id"],
            "season": "",
            "by_model": table["identified_by"].str.casefold().eq("computer vision"),
        }
    )
    return from_rows(source, "wildlife-insights", rows)


def _labels(table: pd.DataFrame) -> pd.Series:
    """The common name, else the narrowest taxon. `species` alone is only an epithet."""
    taxa = table[["common_name", "genus", "species", "family", "order"]]
    taxa = taxa.apply(lambda names: names.mask(names.str.casefold().isin(_NO_ANSWER), ""))
    labels = taxa["common_name"]
    binomial = (taxa["genus"] + " " + taxa["species"]).str.strip().where(taxa["genus"].ne(""), "")
    for wider in (binomial, taxa["family"], taxa["order"]):
        labels = labels.mask(labels.eq(""), wider)
    return labels.mask(is_true(table["is_blank"]), EMPTY)


def _file_names(table: pd.DataFrame, root: Path) -> pd.Series:
    """Where each photo is below `root`, under whichever of its names the download gave it."""
    on_disk = find_photos(root)
    photos = table.drop_duplicates(["deployment_id", "image_id", "filename"])
    stored = photos["location"].str.replace(r"^.*/|[?].*$", "", regex=True)
    extension = photos["filename"].str.replace(r"^.*\.", ".", regex=True)
    folder = photos["deployment_id"] + "/"
    spellings = [folder + photos["filename"], photos["filename"], folder + stored, stored]
    spellings += [photos["image_id"] + extension]
    found = pd.Series("", photos.index, "str")
    for names in spellings:
        unique = names[~names.duplicated(keep=False) & found.eq("") & names.ne("")]
        unclaimed = on_disk[~on_disk["name"].isin(found)]
        if len(unique) and len(unclaimed):
            matches = pd.Series(match_files(unclaimed["path"], unique), unclaimed["name"])
            matches = matches[matches.ne(NO_RECORD)]
            found[unique.index[matches]] = matches.index
    if found.eq("").all():
        raise TraplineError(
            f"None of the listed photos is in {root} under a name that tells it from the others, "
            f"such as {spellings[0].iloc[0]!r}. If they are elsewhere, name it with --images."
        )
    key = ["deployment_id", "image_id", "filename"]
    named = photos[key].assign(name=found.mask(found.eq(""), spellings[0]))
    return table[key].merge(named, on=key, how="left")["name"].set_axis(table.index)
