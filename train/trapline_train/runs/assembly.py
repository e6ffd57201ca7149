"""Laying several runs out in one folder as one model, with a review threshold of its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trapline.models.model import Model
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.work import require_photos
from trapline.system.console import log
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Manifest
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import sample_sequences
from trapline_train.evaluation.review import review_thresholds
from trapline_train.runs.ensemble import Blend, Part
from trapline_train.storage import run_folder
from trapline_train.storage.checksums import file_digest
from trapline_train.storage.forms import link_or_copy
from trapline_train.storage.networks import network_files

_MAX_FRAMES = 2000


def assemble(blend: Blend, models: Sequence[Model], folder: Path) -> Model:
    """Link the parts' `models` into a new scratch `folder`. A network they share goes in once."""
    folder.mkdir()
    merged, members = blend.merged([model.manifest for model in models]), []
    placed: dict[tuple[str, ...], str] = {}

    def place(model: Model, network: str, name: str) -> str:
        files = network_files(model.folder, network)
        contents = tuple(map(file_digest, files))
        if contents not in placed:
            placed[contents] = name
            for path in files:
                link_or_copy(path, folder / f"{name}{path.suffix}")
        return placed[contents]

    for number, (model, member) in enumerate(zip(models, merged.members, strict=True), 1):
        finder, names = (
            each and replace(each, network=place(model, each.network, f"{each.network}-{number}"))
            for each in (member.finder, member.names)
        )
        if head := member.head and f"head-{number}":
            link_or_copy(model.head_file(member), folder / f"{head}.npz")
        network = place(model, member.network, f"network-{number}")
        members.append(replace(member, network=network, head=head, finder=finder, names=names))
    return Model(folder, replace(merged, members=tuple(members)))


def with_measured_thresholds(model: Model, parts: Sequence[Part]) -> Manifest:
    """The manifest of an assembled ensemble, after trying it on what no part learned from."""
    try:
        shared = shared_validation(parts).with_labels(model.manifest.labels)
        require_photos(shared.frames)
    except TraplineError as error:
        log.warning("In a survey, this ensemble will flag every photo for review. %s", error)
        return model.manifest
    log.info("Measuring the ensemble's review threshold.")
    members = []
    for part, member in zip(parts, model.manifest.members, strict=True):
        if member.head:
            member = replace(member, head=f"{member.head}-validation")
            link_or_copy(part.folder / f"{run_folder.VALIDATION_HEAD}.npz", model.head_file(member))
        members.append(member)
    trial = Model(model.folder, replace(model.manifest, members=tuple(members)))
    sample = sample_sequences(shared, np.ones(len(shared.frames), bool), _MAX_FRAMES)
    # On the CPU, so that the zip's bytes do not depend on the machine having a GPU.
    chances = predict_frames(trial, sample.frames, use_gpu=False).sequences.to_numpy()
    cameras = sample.frames.drop_duplicates("sequence")["location"]
    animal, empty = review_thresholds(sample.sequence_labels(), chances, cameras)
    return replace(model.manifest, review_below=animal, review_empty_below=empty)


def shared_validation(parts: Sequence[Part]) -> Dataset:
    """The sequences that every run set aside for validation."""
    runs = [run_folder.run_of(part.folder.resolve()) for part in parts]
    first, *others = (run_folder.read_sample(run / run_folder.VALIDATION) for run in runs)
    common = np.ones(len(first.frames), bool)
    for other in others:
        common &= first.frames["sequence"].isin(other.frames["sequence"]).to_numpy()
    if not common.any():
        raise TraplineError("These runs share no validation data. Train them with the same seed.")
    return first.subset(common)
