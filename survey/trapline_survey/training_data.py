"""A survey's checked photos, as data to train on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from trapline.data.frames import make_frames
from trapline.data.labels import UNKNOWN
from trapline_schema.errors import TraplineError
from trapline_survey.decisions.ledger import Ledger, apply_corrected_times
from trapline_survey.ids import make_ids
from trapline_survey.opening import open_survey
from trapline_survey.person_flags import list_flagged_files
from trapline_train.datasets.dataset import MAY_SHOW_PERSON, Dataset, label_frames


def read_checked(survey: Path, images: Path | None = None) -> Dataset:
    """The photos that a person named, with a detector's boxes. `images` has them, if they moved."""
    snapshot = open_survey(survey)
    snapshot = replace(snapshot, folder=images.resolve()) if images else snapshot
    decided = apply_corrected_times(Ledger(survey, snapshot).decided)
    snapshot = decided.snapshot
    named = [[] if UNKNOWN in answer else list(answer) for answer in decided.answers]
    rows = np.flatnonzero(np.array([*map(bool, named)])[decided.codes] & snapshot.usable)
    if not len(rows):
        raise TraplineError(
            f"{survey} has no checked photos, and a model cannot learn from its own guesses. "
            "Check some with `trapline review`, or set `checked` to TRUE in images.csv."
        )
    photos = snapshot.photos.take(rows)
    names = photos["file_name"]
    paths = pd.Series(map(snapshot.path, rows.tolist()), photos.index, object)
    firsts = snapshot.firsts["file_name"].take(photos["burst"])
    bursts = make_ids("burst", firsts).to_series(index=photos.index)
    frames = make_frames(names, paths, bursts, photos["datetime"], photos["camera"])
    recorded = names[photos["has_record"]].items()
    boxes = {name: tuple(snapshot.boxes_of(row)) for row, name in recorded}
    frames["boxes"] = pd.Series(map(boxes.get, frames["id"]), dtype=object)
    frames[MAY_SHOW_PERSON] = frames["id"].isin(list_flagged_files(survey, decided))
    labels = pd.Series([named[code] for code in decided.codes[rows]], names).explode()
    pairs = labels.astype("str").reset_index(name="label")
    return label_frames(survey.resolve(), "survey", frames, pairs["file_name"], pairs["label"])
