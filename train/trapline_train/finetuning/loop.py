"""The training loop. Repeating it goes on from the last saved update, even in mid-epoch."""

import json
import math
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from trapline.io.files import atomic_path
from trapline.models.engines import KerasEngine, keras_file
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline.system.progress import Progress
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.splits import Split
from trapline_train.evaluation.metrics import cell_losses, top_is_right
from trapline_train.finetuning.batches import Feed
from trapline_train.finetuning.learners import DistributedLearner, Learner, local_strategy
from trapline_train.finetuning.network import (
    TRUNK,
    build_classifier,
    build_trunk,
    with_probabilities,
)
from trapline_train.finetuning.order import Order, Update
from trapline_train.finetuning.schedules import learning_rates
from trapline_train.finetuning.tiles import Tiles
from trapline_train.recipes.recipe import NETWORK, Recipe
from trapline_train.storage import run_folder
from trapline_train.storage.run_folder import History
from trapline_train.storage.stored_models import save_network

_CURVE_POINTS = 200


@dataclass(frozen=True)
class FineTuning:
    dataset: Dataset
    split: Split
    tiles: Tiles
    recipe: Recipe
    seed: int
    run: Path


@dataclass
class _Position:
    """How far training has come. `best` is the kept epoch's (accuracy, -loss)."""

    updates: int = 0
    frames: int = 0
    recent: list[float] = field(default_factory=lambda: [0.0, 0.0])
    best: list[float] = field(default_factory=list)
    seasons_done: int = 0
    skipped_updates: int = 0
    loss_scaling: tuple[float, int] | None = None


def fine_tune(job: FineTuning, strategy: Any = None) -> None:
    """Train the network, and leave it and its history in the run. Every worker calls this."""
    _Loop(job, strategy or local_strategy()).run()


class _Loop:
    def __init__(self, job: FineTuning, strategy: Any) -> None:
        self._job, self._training = job, job.recipe.training
        self._state = job.run / run_folder.SCRATCH / "state.npz"
        self._best = keras_file(job.run / run_folder.SCRATCH, "best")
        self._position, self._history = _Position(), History()
        self._rows = np.flatnonzero(job.split.training)
        self._priors = (
            job.dataset.targets.sum(axis=0, where=job.split.training[:, None]) + 0.5
        ) / (len(self._rows) + 1)
        keras.utils.set_random_seed(job.seed)
        parts = (
            lambda: self._build(not self._state.exists()),
            self._training,
            job.dataset.multi_label,
        )
        self._learner = DistributedLearner(*parts, strategy) if strategy else Learner(*parts)
        # What is validated and saved is always a plain float32 network on one device.
        plain = not strategy and not self._learner.mixed
        self._twin = self._learner.model if plain else self._build(False)
        self._network = with_probabilities(self._twin, job.dataset.multi_label)
        if self._state.exists():
            self._restore()

    def _build(self, pretrained: bool) -> keras.Model:
        trunk = build_trunk(self._job.recipe, pretrained)
        multi_label = self._job.dataset.multi_label
        return build_classifier(trunk, self._training.dropout, self._priors, multi_label)

    def run(self) -> None:
        job, learner, position = self._job, self._learner, self._position
        order = Order(job.dataset.frames, self._rows, self._training, job.seed)
        rate = learning_rates(self._training, order.updates_per_epoch)
        feed = Feed(
            job.tiles, job.dataset.targets, job.recipe, job.seed, learner.replicas, learner.own
        )
        total, saved = order.updates_per_epoch * self._training.epochs, time.monotonic()
        if learner.replicas > 1 or learner.mixed:
            log.info(
                "Training on %d devices in %s.", learner.replicas, learner.model.dtype_policy.name
            )
        with Progress(
            f"Training {self._job.run.name}",
            len(self._rows) * self._training.epochs,
            position.frames,
        ) as bar:
            for update, batches in feed(order.updates(position.updates)):
                loss, used = learner.update(batches, rate(update.number))
                if not learner.is_chief:
                    continue
                self._record(update, loss, used, math.ceil(total / _CURVE_POINTS))
                note = f", epoch {update.epoch + 1}, loss {loss / len(update.rows):.3f}"
                bar.advance(len(update.rows), note)
                if update.ends_season is not None and update.epoch == self._training.epochs - 1:
                    self._keep_checkpoint(update.ends_season)
                if ends_epoch := position.updates % order.updates_per_epoch == 0:
                    self._end_epoch(update.epoch + 1)
                if ends_epoch or time.monotonic() - saved >= self._training.save_every_seconds:
                    self._save()
                    saved = time.monotonic()
        if learner.is_chief:
            self._finish()

    def _record(self, update: Update, loss: float, used: int, updates_per_point: int) -> None:
        position, history = self._position, self._history
        position.updates, position.frames = update.number + 1, position.frames + len(update.rows)
        history.skipped_frames += (len(update.rows) - used) * (update.epoch == 0)
        if history.skipped_frames > max(position.frames, min(len(self._rows), 200)) / 2:
            raise TraplineError(
                f"Most photos of {self._job.dataset.source} cannot be read. "
                "`trapline check` names them, and why."
            )
        if math.isfinite(loss):  # Otherwise it overflowed, and the update was skipped.
            position.recent = [position.recent[0] + loss, position.recent[1] + len(update.rows)]
        if position.updates % updates_per_point == 0 and position.recent[1]:
            mean = position.recent[0] / position.recent[1]
            history.training_loss.append((position.frames / len(self._rows), mean))
            position.recent = [0.0, 0.0]

    def _current(self) -> keras.Model:
        """The network to validate or to save."""
        self._learner.require_finite()
        if self._twin is not self._learner.model:
            self._twin.set_weights(self._learner.model.get_weights())
        return self._network

    def _deliverable(self) -> keras.Model:
        network = self._current()
        return network.get_layer(TRUNK) if self._job.recipe.head else network

    def _keep_checkpoint(self, season: str) -> None:
        self._position.seasons_done += 1
        name = f"{self._position.seasons_done:02}-{re.sub(r'[^A-Za-z0-9]+', '_', season)}"
        if not self._job.recipe.head:
            folder = self._job.run / run_folder.CHECKPOINTS / name
            save_network(self._current(), keras_file(folder, NETWORK))

    def _end_epoch(self, epoch: int) -> None:
        if self._training.epochs == 1 and self._training.keep == "last":
            return
        if (scores := self._validate()) is None:
            return
        accuracy, loss = scores
        self._history.validation_accuracy.append((epoch, accuracy))
        self._history.validation_loss.append((epoch, loss))
        log.info("Epoch %d: validation accuracy %.1f%%, loss %.3f.", epoch, 100 * accuracy, loss)
        if self._training.keep == "best" and [accuracy, -loss] > self._position.best:
            save_network(self._deliverable(), self._best)
            self._position.best, self._history.kept_epoch = [accuracy, -loss], epoch

    def _validate(self) -> tuple[float, float] | None:
        job, engine = self._job, KerasEngine(self._current())
        rows = np.flatnonzero(job.split.validation)

        def judge(part: Sequence[int]) -> NDArray[np.float64]:
            tiles = {row: tile for row in part if (tile := job.tiles(row)) is not None}
            if not tiles:
                return np.zeros(3)
            truth, chances = (
                job.dataset.targets[list(tiles)],
                engine(np.stack(list(tiles.values())))[0],
            )
            losses = cell_losses(truth, chances) * (1 if job.dataset.multi_label else truth)
            return np.array([top_is_right(truth, chances).sum(), losses.sum(), len(truth)])

        size = engine.batch_size
        parts = (rows[start : start + size].tolist() for start in range(0, len(rows), size))
        right, loss, count = sum(in_threads(judge, parts, cpu_count()), np.zeros(3))
        return (float(right / count), float(loss / count)) if count else None

    def _save(self) -> None:
        learner, position = self._learner, self._position
        learner.require_finite()
        position.skipped_updates = position.updates - learner.applied_updates
        position.loss_scaling = learner.loss_scaling()
        notes = json.dumps([run_folder.FORMAT_VERSION, asdict(position), asdict(self._history)])
        with atomic_path(self._state) as draft:
            np.savez(draft, *learner.state(), notes=notes, allow_pickle=False)

    def _restore(self) -> None:
        with np.load(self._state) as stored:
            _, position, history = json.loads(stored["notes"].item())
            self._position, self._history = _Position(**position), History(**history)
            values = [stored[f"arr_{at}"] for at in range(len(stored) - 1)]
        applied_updates = self._position.updates - self._position.skipped_updates
        self._learner.restore(values, applied_updates, self._position.loss_scaling)
        self._learner.require_finite()
        log.info("Resuming after update %d.", self._position.updates)

    def _finish(self) -> None:
        history, network = self._history, keras_file(self._job.run, NETWORK)
        if history.skipped_frames:
            log.warning("Skipped %d training photos that cannot be read.", history.skipped_frames)
        history.kept_epoch = history.kept_epoch or self._training.epochs
        run_folder.write_history(self._job.run, history)
        if self._position.best:
            log.info("Keeping epoch %d, the most accurate on validation.", history.kept_epoch)
            self._best.replace(network)
        else:
            save_network(self._deliverable(), network)
