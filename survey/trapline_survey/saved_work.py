"""Predicting only what a survey has not saved: the bursts that are new, or nothing at all."""

import hashlib
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.data.frames import sequence_edges
from trapline.data.time_faults import exact_times
from trapline.models.model import Model
from trapline.prediction.pipeline import Predictions, predict_frames
from trapline.prediction.work import Runner
from trapline.system.console import log
from trapline_survey.decisions.placing import match_unique
from trapline_survey.detector_boxes import VIDEO_BOXES
from trapline_survey.files import FILE_COLUMNS
from trapline_survey.folder import SAVED, Record, write_record
from trapline_train.runs.description import installed_versions
from trapline_train.storage.saved_results import replace_saved_keys, saving_in
from trapline_train.storage.stored_models import model_digest


def digest_of_job(model: Model, folder: Path, frames: pd.DataFrame) -> str:
    """Changes with anything that a snapshot's labels depend on."""
    digest = hashlib.sha256(ascii((installed_versions(), model_digest(model), folder)).encode())
    digest.update(_burst_keys(frames).tobytes())
    for name in ("id", "location", "time", *FILE_COLUMNS):
        digest.update(pd.util.hash_pandas_object(frames[name], index=False).to_numpy().tobytes())
    if VIDEO_BOXES in frames:
        digest.update(repr(frames[VIDEO_BOXES].dropna().to_dict()).encode())
    return digest.hexdigest()


def predict_and_save(
    model: Model, frames: pd.DataFrame, runner: Runner, out: Path, record: Record
) -> Predictions:
    """Do only what is not saved, and then drop what another model had saved."""
    saved, digest = out / SAVED, model_digest(model)
    if digest == record.version_1_model:  # Those results go by path, and have no features.
        return predict_frames(model, frames, runner, saving_in(saved))
    others = [path for path in saved.glob("[0-9a-f]*") if path.name != digest]
    if others:
        log.info("This is another model than before. All decisions stand.")
    gather = saving_in(saved / digest, _burst_keys(frames))
    predictions = predict_frames(model, frames, runner, gather, keep_features=True)
    write_record(out, replace(record, version_1_model=None))
    for path in others:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return predictions


def migrate_saved_results(
    directory: Path, model: Model, frames: pd.DataFrame, previous: pd.DataFrame
) -> None:
    """Key by content hash the results that `model` saved for the format 2 photos `previous`."""
    if not (saved := directory / SAVED / model_digest(model)).is_dir():
        return
    keys = ["picture", "taken", "size"]
    rows = match_unique(
        frames.assign(picture=frames["tail_hash"]),
        previous.drop_duplicates([*keys, "contents"]),
        keys,
    )
    contents = frames["contents"].copy()
    contents[rows.index] = previous["contents"][rows].to_numpy()
    # The keys hash the times' raw integers, which depend on the unit.
    old_frames = frames.assign(contents=contents).astype({"time": previous["datetime"].dtype})
    new_keys = pd.Series(_burst_keys(frames), _burst_keys(old_frames))
    replace_saved_keys(saved, new_keys[new_keys.index != new_keys])


def _burst_keys(frames: pd.DataFrame) -> NDArray[np.int64]:
    """A number for each burst, from what its results depend on. Its files' names are not that."""
    edges = sequence_edges(frames)
    facts = frames[["contents", "position"]].assign(
        time=exact_times(frames),
        boxes=[0 if each is None else zlib.crc32(repr(each).encode()) for each in frames["boxes"]],
        place=np.arange(len(frames)) - np.repeat(edges[:-1], np.diff(edges)),
    )
    hashes = pd.util.hash_pandas_object(facts, index=False).to_numpy()
    keys = pd.Series(np.add.reduceat(hashes, edges[:-1]).view(np.int64))
    return np.asarray(keys + keys.groupby(keys).cumcount())  # Copies of a burst differ too.
