"""Frames with their labels."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trapline.arrays import Flags
from trapline.data.frames import sequence_edges
from trapline.data.labels import EMPTY, label_key, label_name
from trapline.data.sequences import EVENT_GAP_SECONDS
from trapline.data.time_faults import exact_times
from trapline.system.console import log
from trapline_schema.errors import TraplineError, name_some
from trapline_schema.manifest import Bursts
from trapline_train.datasets.clips import mark_clips, with_clip_frames

# The layouts whose tables have a column for each label: Hakuna Ma-data's, and any other's.
HAKUNA, COMPETITION = "hakuna", "competition"
# The optional column of `frames` that keeps an image out of the run's report.
MAY_SHOW_PERSON = "may_show_person"
Metric = Literal["agg_log_loss", "log_loss", "accuracy"]


@dataclass(frozen=True)
class Dataset:
    """Frames and their labels. `targets` has a 0/1 row per frame and a column per label.

    `by_model` marks the frames whose labels a model gave. Where it is None, people gave them all.

    `drawn_boxes` are those that people drew: a row each, with the photo's `id`, a `label`, and `x`,
    `y`, `width` and `height` as fractions. They are answers, so prediction never sees them.
    """

    source: Path
    layout: str
    frames: pd.DataFrame
    labels: tuple[str, ...]
    targets: NDArray[np.uint8]
    multi_label: bool
    category_ids: dict[str, str] = field(default_factory=dict)
    drawn_boxes: pd.DataFrame | None = None
    by_model: Flags | None = None
    # A competition's own words for the id column and for labels, by trapline's.
    headings: dict[str, str] = field(default_factory=dict)
    # The labels of a species list, which a model keeps even if no frame has them.
    declared_labels: tuple[str, ...] = ()

    @property
    def leaderboard(self) -> Metric | None:
        """What its competition is scored by, if its layout tells."""
        if self.layout in (HAKUNA, COMPETITION):
            return "agg_log_loss" if self.multi_label else "log_loss"
        return None

    def subset(self, keep: Flags) -> "Dataset":
        if keep.all():
            return self
        frames = self.frames[keep].reset_index(drop=True)
        by_model = None if self.by_model is None else self.by_model[keep]
        return replace(self, frames=frames, targets=self.targets[keep], by_model=by_model)

    def with_clip_frames(self) -> "Dataset":
        """The same data as a model is shown it, with several frames of each video clip."""
        if (frames := with_clip_frames(self.frames)) is self.frames:
            return self
        by_model = None if self.by_model is None else self.by_model[frames.index]
        targets = self.targets[frames.index]
        return replace(
            self, frames=frames.reset_index(drop=True), targets=targets, by_model=by_model
        )

    def with_labels(self, labels: Sequence[str]) -> "Dataset":
        """The same data in the order and spelling of `labels`, which must have all of its own."""
        places = pd.Index(map(label_key, labels)).get_indexer(list(map(label_key, self.labels)))
        targets = np.zeros((len(self.targets), len(labels)), np.uint8)
        targets[:, places] = self.targets
        return replace(self, labels=tuple(labels), targets=targets)

    def with_declared_labels(self, labels: Sequence[str]) -> "Dataset":
        """Append those of `labels` that are new, and keep all of them through training."""
        spellings = {label_key(label): label for label in self.labels}
        declared = tuple(spellings.setdefault(label_key(label), label) for label in labels)
        return replace(self.with_labels(list(spellings.values())), declared_labels=declared)

    def with_category_ids(self, names: pd.Series, ids: pd.Series) -> "Dataset":
        """Record the competition's id of each label, from parallel `names` and `ids`."""
        spellings = {label_key(label): label for label in self.labels}
        id_by_name = dict(zip(names, ids, strict=True))
        category_ids = {spellings[label_key(name)]: id for name, id in id_by_name.items()}
        return replace(self, category_ids=category_ids)

    def without_absent_labels(self) -> "Dataset":
        """Forget labels that no frame has, unless a table's columns or a species list have them.

        A label that only held-out rows have is part of the answers, and a model must not know it.
        """
        present = np.asarray(self.targets.any(axis=0)) | np.isin(self.labels, self.declared_labels)
        if self.layout in (HAKUNA, COMPETITION) or present.all():
            return self
        labels = tuple(compress(self.labels, present))
        return replace(self, labels=labels, targets=self.targets[:, present])

    def has_box(self) -> pd.Series:
        """Mark the photos with a detector's box, or one that a person drew."""
        drawn = () if self.drawn_boxes is None else self.drawn_boxes["id"]
        return self.frames["boxes"].map(bool).astype(bool) | self.frames["id"].isin(drawn)

    def sequence_labels(self) -> pd.DataFrame:
        """A 0/1 row per sequence. A sequence with an animal in any frame is not empty."""
        starts = sequence_edges(self.frames)[:-1]
        present = np.maximum.reduceat(self.targets, starts)
        if EMPTY in self.labels:
            present[present.sum(axis=1, dtype=np.int32) > 1, self.labels.index(EMPTY)] = 0
        index = pd.Index(self.frames["sequence"].iloc[starts], name="seq_id")
        return pd.DataFrame(present, index=index, columns=list(self.labels), copy=False)

    def priors(self) -> NDArray[np.float64]:
        """Each label's share of sequences, with half a count added so that none is 0 or 1."""
        present = self.sequence_labels().to_numpy()
        return np.asarray((present.sum(axis=0) + 0.5) / (len(present) + 1))

    def locations_by_season(self) -> dict[str, tuple[str, ...]]:
        cells = self.frames[["season", "location"]].drop_duplicates()
        return {season: tuple(sorted(rows["location"])) for season, rows in cells.groupby("season")}

    def touching(self, seasons: tuple[str, ...], locations: tuple[str, ...]) -> Flags:
        """Mark every sequence that touches the named seasons or locations."""
        held = np.zeros(len(self.frames), bool)
        for column, names in (("season", seasons), ("location", locations)):
            known = sorted(set(self.frames[column].unique()) - {""}) if names else []
            if unknown := [name for name in names if name not in known]:
                raise TraplineError(
                    f"{self.source} has no {column} {name_some(unknown)}. "
                    f"It has {name_some(known, 20) or f'no {column}s'}."
                )
            held |= self.frames[column].isin(names).to_numpy()
        edges = sequence_edges(self.frames)
        return np.repeat(np.logical_or.reduceat(held, edges[:-1]), np.diff(edges))

    def held_out(self, seasons: tuple[str, ...], locations: tuple[str, ...]) -> Flags:
        if (held := self.touching(seasons, locations)).all():
            raise TraplineError(
                f"That holds out all of {self.source}; nothing is left to train on."
            )
        return held


def label_frames(
    source: Path,
    layout: str,
    frames: pd.DataFrame,
    ids: pd.Series,
    names: pd.Series,
    by_model: pd.Series | None = None,
) -> Dataset:
    """Join a row per photo and label to the frames. Photos with no label are left out.

    `by_model` marks the rows that a model gave.
    """
    codes, spellings = names.factorize()
    commonest_last = names.value_counts().sort_index().sort_values(kind="stable").index
    spelled = {label_key(name): label_name(name) for name in commonest_last}
    labels = sorted(set(spelled.values()))
    columns = np.array([labels.index(spelled[label_key(name)]) for name in spellings], int)[codes]
    rows = pd.Index(frames["id"]).get_indexer(ids)
    if (rows < 0).any():
        log.warning("%s labels photos that it does not list: %s.", source, name_some(ids[rows < 0]))
    targets = np.zeros((len(frames), len(labels)), np.uint8)
    targets[rows[rows >= 0], columns[rows >= 0]] = 1
    counts = targets.sum(axis=1, dtype=np.int32)
    if not counts.any():
        raise TraplineError(f"{source} has no labelled photos.")
    if not counts.all():
        log.warning("Left out for want of a label: %s.", name_some(frames["id"][counts == 0]))
    # A template that asks for names takes the data's own word for `empty`, such as `blank`.
    empty_name = {label_key(name): name for name in commonest_last}.get(EMPTY, EMPTY)
    answers = {} if empty_name == EMPTY else {EMPTY: empty_name}
    multi_label = bool(counts.max() > 1)
    dataset = Dataset(source, layout, frames, tuple(labels), targets, multi_label, answers)
    if by_model is not None and by_model.any():
        dataset = replace(dataset, by_model=~frames["id"].isin(ids[~by_model]).to_numpy())
    return dataset.subset(counts > 0)


def frames_digest(frames: pd.DataFrame, *more: NDArray[Any]) -> str:
    """A hash of which photos a table lists, and how they are grouped and boxed."""
    digest = hashlib.sha256()
    for start in range(0, len(frames), 500_000):
        part = frames.iloc[start : start + 500_000]
        digest.update("\n".join((part["id"] + "\t" + part["sequence"]).tolist()).encode())
        digest.update(repr(part["boxes"].dropna().to_dict()).encode())
    for array in more:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def placement_digest(frames: pd.DataFrame) -> str:
    """A hash of the photos' cameras, times and seasons."""
    hashes = pd.util.hash_pandas_object(frames[["location", "time", "season"]], index=False)
    return hashlib.sha256(hashes.to_numpy().data).hexdigest()[:16]


def learn_bursts(frames: pd.DataFrame) -> Bursts:
    """The rule that would group loose photos as these are grouped."""
    if (clips := mark_clips(frames["path"])).any():  # They say nothing of how photos are grouped.
        frames = frames[~clips].reset_index(drop=True)
    if frames.empty:
        return Bursts()
    edges = sequence_edges(frames)
    gaps = exact_times(frames).diff().dt.total_seconds().drop(edges[:-1]).dropna()
    # Hakuna's frames share one time, which says nothing of a camera's real pace.
    gap = max(Bursts.gap_seconds, float(gaps.quantile(0.99)) if len(gaps) else 0)
    longest = int(np.quantile(np.diff(edges), 0.99, method="higher"))
    return Bursts(min(gap, EVENT_GAP_SECONDS), longest)
