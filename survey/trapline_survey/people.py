"""Photos in which a detector found people or vehicles and no animal. They are not wildlife."""

from dataclasses import replace

import numpy as np
import pandas as pd

from trapline.data.frames import Box
from trapline.data.labels import PERSON, VEHICLE, label_key
from trapline.prediction.pipeline import MARGIN, Predictions

# Below this, a detector often takes an animal for a person.
SURE_ABOVE = 0.8


def find_people(frames: pd.DataFrame) -> pd.DataFrame:
    """The `label` and `confidence` of each such photo, under its row number.

    In a burst with no animal box, photos without a box show the same passer-by or nothing. The
    model's species is no answer for them either, so they take the burst's best box.
    """
    boxes = frames["boxes"].dropna()
    boxes = boxes[boxes.map(bool).astype(bool)]
    has_animal = boxes.map(_has_animal).astype(bool)
    best = [(own[0].kind, own[0].confidence) for own in boxes[~has_animal]]
    people = pd.DataFrame(best, boxes.index[~has_animal], ["label", "confidence"])
    sequences = frames["sequence"]
    by_burst = people.sort_values("confidence").groupby(sequences[people.index]).last()
    by_burst = by_burst.drop(sequences[boxes.index[has_animal]], errors="ignore")
    others = sequences.drop(boxes.index).to_frame().join(by_burst, on="sequence", how="inner")
    found = pd.concat([people, others.drop(columns="sequence")]).sort_index()
    return found.astype({"label": "str", "confidence": "float32"})


def _has_animal(boxes: tuple[Box, ...]) -> bool:
    return any(box.kind == "animal" for box in boxes)


def without_their_votes(predictions: Predictions, people: pd.DataFrame) -> Predictions:
    if predictions.by_frame is None or people.empty:
        return predictions
    by_frame = predictions.by_frame.copy()
    by_frame[people.index] = np.nan
    return replace(predictions, by_frame=by_frame)


def with_people(predictions: Predictions, people: pd.DataFrame) -> pd.DataFrame:
    """The sequences' probabilities, with a column for each kind of passer-by that was found."""
    if people.empty:
        return predictions.sequences
    table, sequences = predictions.sequences.copy(), predictions.frames["sequence"]
    table.loc[~table.index.isin(sequences.drop(people.index))] = MARGIN
    surest = people["confidence"].groupby([people["label"], sequences[people.index]]).max()
    for kind in (kind for kind in (PERSON, VEHICLE) if kind in surest):
        table = table.rename(columns={name: kind for name in table if label_key(name) == kind})
        own = surest[kind].clip(upper=1 - MARGIN).reindex(table.index, fill_value=MARGIN)
        table[kind] = np.maximum(own, table.get(kind, MARGIN)).astype("float32")
    return table
