"""What each photo shows, and how many: a person's word where there is one, and else the model's."""

import numpy as np
import pandas as pd

from trapline.data.labels import EMPTY, PERSON, UNKNOWN, VEHICLE, is_wildlife, label_kind
from trapline_survey.decisions.ledger import Decided
from trapline_survey.learning.guesses import Guesses
from trapline_survey.snapshot import Snapshot

PRESENT_ABOVE = 0.5


def find_sightings(decided: Decided, guesses: Guesses) -> pd.DataFrame:
    """A row per photo and label, under the photo's row number, its main label first.

    The columns are `label`, `confidence`, `checked`, `count`, and `count_from`: whether a
    person, a detector or the finder counted.
    """
    own = guesses.photos.loc[~decided.checked, ["label", "confidence"]].dropna(subset="label")
    guessed = pd.concat([own, _second_species(decided.snapshot, own["label"], guesses)])
    guessed = guessed.assign(checked=False, count=np.nan)
    both = pd.concat([_by_people(decided), guessed]).sort_index(kind="stable")
    return _with_counts(both.rename_axis("row"), decided.snapshot)


def _by_people(decided: Decided) -> pd.DataFrame:
    listed = [
        (code, *each) for code, answer in enumerate(decided.answers) for each in answer.items()
    ]
    answers = pd.DataFrame(listed, columns=["code", "label", "count"]).set_index("code")
    rows = np.flatnonzero(decided.checked)
    seen = pd.DataFrame({"code": decided.codes[rows]}, rows).join(answers, on="code")
    seen = seen.drop(columns="code").astype({"label": "str", "count": float})
    return seen.assign(confidence=np.float32(1), checked=True)


def _second_species(snapshot: Snapshot, labels: pd.Series, guesses: Guesses) -> pd.DataFrame:
    """For photos of an animal, any other species that is likely in their burst."""
    species = guesses.nameable & is_wildlife(guesses.labels.to_series()).to_numpy()
    bursts, columns = np.nonzero((guesses.chances > PRESENT_ABOVE) & species)
    likely = pd.DataFrame(
        {"label": guesses.labels[columns], "confidence": guesses.chances[bursts, columns]}, bursts
    )
    animals = labels[is_wildlife(labels)]
    photos = pd.DataFrame({"own": animals, "burst": snapshot.bursts[animals.index]})
    others = photos.join(likely, on="burst", how="inner")
    others = others[others["label"].ne(others["own"])].sort_values("confidence", ascending=False)
    return others[["label", "confidence"]].astype({"confidence": "float32"})


def _with_counts(seen: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Where no person counted, boxes do. They do not say whose they are, so a further species is
    taken to be one animal, and the main one the rest.
    """
    rows, boxes = seen.index.to_numpy(), snapshot.boxes[snapshot.boxes["counts"]]
    kinds = seen["label"].map({label: label_kind(label) for label in seen["label"].unique()})
    kinds = kinds.astype("str").replace(UNKNOWN, "animal")
    has_record, boxed = snapshot.photos["has_record"].to_numpy(), np.zeros(len(seen))
    for kind in ("animal", PERSON, VEHICLE):
        per_photo = np.bincount(boxes["row"][boxes["kind"].eq(kind)], minlength=len(has_record))
        # The finder looks at one frame of a burst, which speaks for the others.
        most = np.maximum.reduceat(per_photo, snapshot.edges[:-1])[snapshot.bursts]
        is_kind = kinds.eq(kind).to_numpy()
        boxed[is_kind] = np.where(has_record, per_photo, most)[rows[is_kind]]
    is_further = seen.index.duplicated()
    further = seen["count"].fillna(1) * (is_further & kinds.eq("animal"))
    boxed = np.where(is_further, 0, boxed - np.bincount(rows, further, len(has_record))[rows])
    source = np.select([seen["count"].notna(), boxed < 1, has_record[rows]], [1, 0, 2], 3)
    counts = seen["count"].where(seen["count"].notna(), boxed.clip(1))
    counts = counts.mask(seen["label"].eq(EMPTY), 0)
    sources = pd.array(["", "person", "detector", "finder"], "str")
    return seen.assign(count=counts.astype(int), count_from=sources.take(source))
