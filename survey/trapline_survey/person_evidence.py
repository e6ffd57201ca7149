"""Evidence that an image may show a person, and whether anything screened it for people.

Evidence is a bit mask of `Evidence` for each image. Vehicles count, because they carry people.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from enum import IntFlag
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags, Floats
from trapline.data.detections import PERSON_DETECTED, PERSON_SEARCHED
from trapline.data.labels import PERSON, VEHICLE, label_kind
from trapline.io.tables import read_by_id, read_table
from trapline.prediction.pipeline import Predictions
from trapline_schema.manifest import Manifest
from trapline_schema.tables import SEQUENCE_PROBABILITIES, Column, Table
from trapline_survey.decisions.ledger import SHOWS_PERSON, Decided
from trapline_survey.edited_files import is_as_written
from trapline_survey.folder import IMAGES, SEQUENCES
from trapline_survey.learning.guesses import Guesses
from trapline_survey.snapshot import Snapshot
from trapline_train.datasets.spreadsheets import unquote_formulas

# The total probability of people and vehicles, or a suggestion's confidence, that is evidence.
PROBABILITY_THRESHOLD = 0.2
# A model without a zero-shot network needs this many training sequences of people to screen.
MIN_TRAINING_SEQUENCES = 5
# The cell `shows_person` of an image that evidence has flagged.
MAYBE = "maybe"

_LABEL_COLUMNS = ("label", "model_label", "other_labels")
_LABEL_SEPARATOR = re.compile(r"[+;|]|\(\d+\)")
_IMAGES_SCHEMA = Table(
    tuple(
        Column(name, required=False)
        for name in ("file_name", "seq_id", SHOWS_PERSON, *_LABEL_COLUMNS)
    )
)

EvidenceMasks = NDArray[np.uint8]


class Evidence(IntFlag):
    """The values are stored in people.sqlite."""

    DETECTOR = 1
    MODEL = 2
    IMPORT = 4
    LABEL = 8
    EARLIER_TABLE = 16
    PACKAGE = 32


def encode_evidence(is_evidence: Flags | pd.Series, evidence: Evidence) -> EvidenceMasks:
    return np.asarray(is_evidence, np.uint8) * np.uint8(evidence)


def is_person_or_vehicle(label: str) -> bool:
    return label_kind(label) in (PERSON, VEHICLE)


def mark_person_labels(labels: pd.Series) -> Flags:
    return np.asarray(labels.isin(list(filter(is_person_or_vehicle, labels.dropna().unique()))))


def mark_probable_people(probabilities: Floats | pd.DataFrame, labels: Iterable[str]) -> Flags:
    """Mark the rows of `probabilities` that exceed the threshold. NaN rows do not."""
    columns = [index for index, label in enumerate(labels) if is_person_or_vehicle(label)]
    return np.asarray(np.asarray(probabilities)[:, columns].sum(axis=1) > PROBABILITY_THRESHOLD)


def can_predict_people(manifest: Manifest) -> bool:
    """Whether the model has a label for people that it learned or recognises by name."""
    priors = [
        prior
        for label, prior in zip(manifest.labels, manifest.priors, strict=True)
        if label_kind(label) == PERSON and label not in manifest.unnameable_labels()
    ]
    # A model that crops by a detector's boxes sees only the people that the detector found.
    if not priors or manifest.crops_by_boxes():
        return False
    if not manifest.trained_on or any(member.names for member in manifest.members):
        return True
    sequence_count = max(run.sequences for run in manifest.trained_on)
    # Inverts the half count that `Dataset.priors` adds.
    example_count = sum(prior * (sequence_count + 1) - 0.5 for prior in priors)
    return round(example_count) >= MIN_TRAINING_SEQUENCES


def attach_model_evidence(snapshot: Snapshot, predictions: Predictions) -> Snapshot:
    """Add `model_evidence` to the photos, from probabilities that the snapshot does not keep.

    A person in one frame is diluted in the sequence's mean, and a detector overrules the model.
    """
    labels = predictions.sequences.columns
    is_evidence = mark_probable_people(predictions.sequences, labels)[snapshot.bursts]
    if predictions.by_frame is not None:
        first_frames = np.flatnonzero(predictions.frames["position"].eq(0))
        by_frame = mark_probable_people(predictions.by_frame, labels)
        is_evidence |= np.logical_or.reduceat(by_frame, first_frames)
    photos = snapshot.photos.assign(model_evidence=is_evidence & snapshot.usable)
    return replace(snapshot, photos=photos)


def attach_screening(snapshot: Snapshot, frames: pd.DataFrame, manifest: Manifest) -> Snapshot:
    """Add `detector_evidence`, `package_evidence` and `is_screened`, from the files in `frames`."""

    def mark_files(column: str) -> pd.Series:
        names = frames["id"][frames[column]] if column in frames else []
        return snapshot.photos["file_name"].isin(names)

    photos = snapshot.photos.assign(
        detector_evidence=mark_files(PERSON_DETECTED),
        package_evidence=mark_files("is_private"),
        is_screened=mark_files(PERSON_SEARCHED) | (snapshot.usable & can_predict_people(manifest)),
    )
    return replace(snapshot, photos=photos)


def mark_screened_images(snapshot: Snapshot) -> Flags:
    """Mark the images in which a detector or the model could have found a person."""
    if "is_screened" in snapshot.photos:
        return np.asarray(snapshot.photos["is_screened"])
    # An older snapshot records neither the detector's categories nor the model's manifest.
    # A detector's person boxes add a label `person`, which then says nothing of the model.
    if snapshot.boxes["kind"].eq(PERSON).any():
        return np.asarray(snapshot.photos["has_record"])
    labels = snapshot.chances.columns.difference(snapshot.unnameable)
    is_version_1 = not snapshot.model_name  # It does not list the unnameable labels.
    return snapshot.usable & (PERSON in map(label_kind, labels) and not is_version_1)


def collect_snapshot_evidence(snapshot: Snapshot) -> EvidenceMasks:
    photos, boxes = snapshot.photos, snapshot.boxes
    by_detector = np.zeros(len(photos), bool)
    by_detector[boxes["row"][boxes["kind"].isin([PERSON, VEHICLE])]] = True
    by_detector |= np.asarray(photos.get("detector_evidence", False))
    if "model_evidence" in photos:
        by_model = np.asarray(photos["model_evidence"])
    else:
        by_model = mark_probable_people(snapshot.chances, snapshot.chances)[snapshot.bursts]
    by_model = by_model | (mark_person_labels(photos["label"]) & ~photos["by_detector"].to_numpy())
    return (
        encode_evidence(by_detector, Evidence.DETECTOR)
        | encode_evidence(by_model & snapshot.usable, Evidence.MODEL)
        | encode_evidence(np.asarray(photos.get("package_evidence", False)), Evidence.PACKAGE)
    )


def collect_refit_evidence(snapshot: Snapshot, guesses: Guesses) -> EvidenceMasks:
    is_probable = mark_probable_people(guesses.chances, guesses.labels)[snapshot.bursts]
    is_evidence = is_probable | mark_person_labels(guesses.photos["label"])
    by_model = snapshot.usable & ~snapshot.photos["by_detector"].to_numpy()
    return encode_evidence(is_evidence & by_model, Evidence.MODEL)


def collect_label_evidence(decided: Decided) -> EvidenceMasks:
    """Every label in the log counts, also one that was replaced, renamed or undone."""
    is_evidence = np.array([any(map(is_person_or_vehicle, labels)) for labels in decided.answers])
    is_evidence = is_evidence[decided.codes]
    texts = decided.entries["labels"]
    person_texts = [
        text for text in texts.dropna().unique() if any(map(is_person_or_vehicle, json.loads(text)))
    ]
    is_evidence[decided.entries["row"][texts.isin(person_texts)]] = True
    return encode_evidence(is_evidence, Evidence.LABEL)


def collect_table_evidence(directory: Path, snapshot: Snapshot) -> EvidenceMasks:
    """Recover evidence from the tables, which outlast the snapshot and any refit they came from."""
    if not (directory / IMAGES).exists():
        return np.zeros(len(snapshot.photos), np.uint8)
    table = read_table(directory / IMAGES, _IMAGES_SCHEMA)
    is_evidence = table[SHOWS_PERSON].eq(MAYBE)
    for column in _LABEL_COLUMNS:
        cells = table[column].unique()
        is_evidence |= table[column].isin(
            [cell for cell in cells if any(map(is_person_or_vehicle, _LABEL_SEPARATOR.split(cell)))]
        )
    if (directory / SEQUENCES).exists() and is_as_written(directory / SEQUENCES):
        sequences = read_by_id(directory / SEQUENCES, SEQUENCE_PROBABILITIES)
        is_probable = mark_probable_people(sequences, sequences.columns)
        is_evidence |= table["seq_id"].isin(sequences.index[is_probable])
    names = unquote_formulas(table["file_name"][is_evidence])
    return encode_evidence(snapshot.photos["file_name"].isin(names), Evidence.EARLIER_TABLE)
