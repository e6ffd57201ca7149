"""COCO Camera Traps files, of which iWildCam 2020 is one."""

from dataclasses import replace

import pandas as pd

from trapline.data.coco import frames_of_images, ids_by_name, photo_root, require_unique_ids
from trapline.data.labels import category_numbers, label_key
from trapline.io.documents import read_records
from trapline_schema.documents import COCO_ANNOTATIONS, COCO_CATEGORIES, COCO_IMAGES
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_train.datasets.dataset import Dataset, label_frames
from trapline_train.datasets.source import Source

IWILDCAM_DETECTIONS = "iwildcam2020_megadetector_results.json"

# LILA's Snapshot Safari files give the season only there, as in SER_S1#B04#1#1.
_SEASON_IN_SEQUENCE = r"^[A-Za-z]+_(S\d+)#.*$"
_EDGES = ("x", "y", "width", "height")


def read_training(source: Source) -> Dataset:
    path = source.path
    images, categories, annotations = read_records(
        path, (COCO_IMAGES, COCO_CATEGORIES, COCO_ANNOTATIONS)
    )
    categories["id"] = category_numbers(categories["id"])
    require_unique_ids(path, categories)
    names = category_numbers(annotations["category_id"]).map(categories.set_index("id")["name"])
    if names.hasnans:
        raise TraplineError(
            f"{path}, record {names.isna().idxmax()} of 'annotations': category "
            f"{name_some(annotations['category_id'][names.isna()].unique())} is not defined."
        )
    images["season"] = _seasons(images, annotations)
    root = source.images or photo_root(path, images, "train")
    frames = frames_of_images(path, images, root, Bursts(), source.date_order)
    dataset = label_frames(path, "coco", frames, annotations["image_id"], names)
    spelled = {label_key(label): label for label in dataset.labels}
    ids = {spelled.get(label_key(name), name): id for name, id in ids_by_name(categories).items()}
    drawn = _drawn_boxes(images, annotations.assign(label=names))
    drawn["label"] = drawn["label"].map(lambda name: spelled[label_key(name)])
    return replace(dataset, category_ids=ids, drawn_boxes=drawn)


def _seasons(images: pd.DataFrame, annotations: pd.DataFrame) -> pd.Series:
    """An image's own season, else its annotation's, else the one in its sequence id."""
    seasons, sequences = images["season"], images["seq_id"]
    stated = annotations[annotations["season"].ne("")].drop_duplicates("image_id")
    if len(stated):
        annotated = images["id"].map(stated.set_index("image_id")["season"])
        seasons = seasons.mask(seasons.eq("") & annotated.notna(), annotated)
    in_id = seasons.eq("") & sequences.str.match(_SEASON_IN_SEQUENCE)
    return seasons.mask(in_id, sequences[in_id].str.replace(_SEASON_IN_SEQUENCE, r"\1", regex=True))


def _drawn_boxes(images: pd.DataFrame, annotations: pd.DataFrame) -> pd.DataFrame:
    """The annotations' boxes, as `Dataset.drawn_boxes`. One in pixels needs its image's size."""
    boxed = annotations[annotations["bbox_x"].notna() | annotations["bbox_relative_x"].notna()]
    boxed = boxed.join(images.set_index("id")[["width", "height"]], on="image_id", how="inner")
    boxes = pd.DataFrame({"id": boxed["image_id"], "label": boxed["label"]})
    for edge, side in zip(_EDGES, ("width", "height") * 2, strict=True):
        in_pixels = boxed[f"bbox_{edge}"] / boxed[side].where(boxed[side] > 0)
        boxes[edge] = boxed[f"bbox_relative_{edge}"].fillna(in_pixels)
    return boxes[boxes["width"].gt(0) & boxes["height"].gt(0)].dropna().reset_index(drop=True)
