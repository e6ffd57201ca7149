"""iWildCam as WILDS distributes it: `metadata.csv`, `categories.csv` and `train/`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from trapline.data.categories import CATEGORIES_FILE
from trapline.data.image_index import resolve_image_paths
from trapline.data.labels import category_numbers
from trapline.io.tables import column_key, read_header, read_table
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.tables import WILDS_CATEGORIES, WILDS_METADATA
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.file_list import from_rows
from trapline_train.datasets.source import Source

METADATA_FILE = "metadata.csv"


def is_wilds_directory(directory: Path) -> bool:
    signatures = {METADATA_FILE: "locationremapped", CATEGORIES_FILE: "y"}
    return (directory / METADATA_FILE).is_file() and any(
        key in map(column_key, read_header(directory / name))
        for name, key in signatures.items()
        if (directory / name).is_file()
    )


def read_training(source: Source) -> Dataset:
    """Each `split` becomes a season."""
    metadata_path, categories_path = source.path / METADATA_FILE, source.path / CATEGORIES_FILE
    metadata = read_table(metadata_path, WILDS_METADATA)
    indices = category_numbers(metadata["y"])
    categories = read_table(categories_path, WILDS_CATEGORIES).drop_duplicates()
    categories["y"] = category_numbers(categories["y"])
    # All the categories that have no image share one `y`.
    categories = categories[categories["y"].isin(indices)].set_index("y")
    if categories.index.has_duplicates:
        repeated = name_some(categories.index[categories.index.duplicated()].unique())
        raise TraplineError(f"{categories_path} defines y {repeated} more than once.")
    labels = indices.map(categories["name"])
    if labels.hasnans:
        row = labels.isna().idxmax()
        raise TraplineError(
            f"{metadata_path}, row {row}: y {indices[row]!r} is not defined in {CATEGORIES_FILE}."
        )
    rows = pd.DataFrame(
        {
            "name": metadata["filename"],
            "path": resolve_image_paths(
                metadata["filename"], source.images or source.path, "train"
            ),
            "label": labels,
            "camera": metadata["location"],
            "stamp": metadata["datetime"],
            "sequence": metadata["seq_id"],
            "season": metadata["split"].str.lower(),
        }
    )
    dataset = from_rows(replace(source, path=metadata_path), "wilds", rows)
    dataset = replace(dataset, source=source.path)
    if categories["category_id"].eq("").any():
        return dataset
    return dataset.with_category_ids(
        categories["name"], category_numbers(categories["category_id"])
    )
