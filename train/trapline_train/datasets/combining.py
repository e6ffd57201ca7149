"""Several sets of labelled photos as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trapline.data.frames import with_time_faults
from trapline.data.labels import label_key
from trapline.system.console import log
from trapline_train.datasets.dataset import Dataset


def combine(datasets: Sequence[Dataset]) -> Dataset:
    """The first set keeps its layout, its names and its spellings, and the others are added.

    Their photos, sequences and cameras get their set's number wherever a name is already taken.
    """
    spelled: dict[str, str] = {}
    for label in (label for each in datasets for label in each.labels):
        spelled.setdefault(label_key(label), label)
    parts: list[Dataset] = []
    for number, dataset in enumerate(datasets, 1):
        if (part := _apart_from(parts, dataset, f"{number}:")) is not None:
            parts.append(part.with_labels(list(spelled.values())))
    by_model = [np.zeros(len(p.frames), bool) if p.by_model is None else p.by_model for p in parts]
    drawn = [part.drawn_boxes for part in parts if part.drawn_boxes is not None]
    return replace(
        parts[0],
        frames=with_time_faults(pd.concat([part.frames for part in parts], ignore_index=True)),
        targets=np.vstack([part.targets for part in parts]),
        multi_label=any(part.multi_label for part in parts),
        drawn_boxes=pd.concat(drawn, ignore_index=True) if drawn else None,
        by_model=np.concatenate(by_model) if any(each.any() for each in by_model) else None,
    )


def _apart_from(earlier: Sequence[Dataset], dataset: Dataset, prefix: str) -> Dataset | None:
    if not earlier:
        return dataset
    taken = pd.concat([each.frames for each in earlier])
    if (again := dataset.frames["path"].isin(taken["path"]).to_numpy()).any():
        log.warning(
            "%d photos of %s keep the labels of an earlier set.", again.sum(), dataset.source
        )
        if again.all():
            return None
    dataset = dataset.subset(~again)
    frames, drawn = dataset.frames.copy(), dataset.drawn_boxes
    for column in ("id", "sequence", "location"):
        named = frames[column].ne("")
        if frames[column][named].isin(taken[column]).any():
            frames[column] = frames[column].mask(named, prefix + frames[column])
            if column == "id" and drawn is not None:
                drawn = drawn.assign(id=prefix + drawn["id"])
    return replace(dataset, frames=frames, drawn_boxes=drawn)
