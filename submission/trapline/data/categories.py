"""The names of a competition's numeric category ids."""

from pathlib import Path

import pandas as pd

from trapline.data.coco import read_test_categories
from trapline.data.labels import category_numbers
from trapline.data.templates import are_integers
from trapline.io.documents import as_text, stream_document
from trapline.io.tables import column_key, find_table, read_header, read_table
from trapline_schema.errors import TraplineError
from trapline_schema.tables import CATEGORIES

CATEGORIES_FILE = "categories.csv"
_CATEGORY_TABLES = (CATEGORIES_FILE, "classes.csv", "class_names.csv", "label_map.csv")
# iWildCam 2019 lists these on its web page and in none of its files. The index is the id.
_IWILDCAM_2019_NAMES = (
    *("empty", "deer", "moose", "squirrel", "rodent", "small_mammal", "elk", "pronghorn_antelope"),
    *("rabbit", "bighorn_sheep", "fox", "coyote", "black_bear", "raccoon", "skunk", "wolf"),
    *("bobcat", "cat", "dog", "opossum", "bison", "mountain_goat", "mountain_lion"),
)
_IWILDCAM_2019_COLUMNS = {"datecaptured", "filename", "location", "rightsholder", "seqid"}


def read_category_names(data: Path) -> dict[str, str]:
    """Each category's name by its id, from a file in `data`; empty if no file defines them."""
    if names_by_id := read_test_categories(data):
        return names_by_id
    if path := find_table(data, _CATEGORY_TABLES):
        table = read_table(path, CATEGORIES)
        return dict(zip(category_numbers(table["category_id"]), table["name"], strict=True))
    for path in sorted(data.glob("label*map*.json")):
        return _read_label_map(path)
    for path in filter(None, (find_table(data, [name]) for name in ("test.csv", "train.csv"))):
        if _IWILDCAM_2019_COLUMNS.issubset(map(column_key, read_header(path))):
            return {str(index): name for index, name in enumerate(_IWILDCAM_2019_NAMES)}
    return {}


def _read_label_map(path: Path) -> dict[str, str]:
    pairs = [(key.strip(), as_text(value).strip()) for key, value in stream_document(path)]
    table = pd.DataFrame(pairs, columns=["key", "value"], dtype="str")
    for id_column, name_column in (("key", "value"), ("value", "key")):
        ids, names = category_numbers(table[id_column]), table[name_column]
        if are_integers(ids) and ids.is_unique and names.ne("").all():
            return dict(zip(ids, names, strict=True))
    raise TraplineError(f'{path} must map each integer id to one name, as in {{"0": "empty"}}.')
