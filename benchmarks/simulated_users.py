"""Simulated users, who check a survey in different orders."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from trapline.data.labels import UNKNOWN
from trapline_survey.decisions.ledger import Ledger
from trapline_survey.decisions.store import Author, Decision
from trapline_survey.learning.guesses import guess
from trapline_survey.learning.sampling import draw_sample, get_check_actions
from trapline_survey.snapshot import Snapshot

STEP_FRACTION, ANSWERS_PER_REFIT, GRID_SIZE, FOLLOW_UP_COUNT = 0.1, 30, 24, 8


class Simulation:
    """One review of `snapshot`, whose bursts have the labels `y_true`.

    Hard bursts are 60% of the model's errors and 5% of the others. A skipping user who is asked
    for the random sample cannot identify a quarter of them.
    """

    def __init__(self, directory: Path, snapshot: Snapshot, y_true: np.ndarray, seed: int) -> None:
        self.snapshot, self.y_true, self.seed = snapshot, y_true, seed
        self.ledger, self.rng = Ledger(directory, snapshot), np.random.default_rng(seed)
        self.step_size = int(STEP_FRACTION * len(y_true))
        self.is_viewed = np.zeros(len(y_true), bool)
        self.cameras = self.rng.permutation(len(y_true))[snapshot.firsts["camera"].factorize()[0]]
        self.update_predictions()
        draws, hard_fraction = self.rng.random(len(y_true)), np.where(self.is_correct, 0.05, 0.6)
        self.is_hard, self.is_unidentifiable = draws < hard_fraction, draws < hard_fraction / 4

    def update_predictions(self) -> None:
        self.ledger.refresh()
        self.guesses = guess(self.ledger.decided, seed=self.seed)
        self.y_pred = self.guesses.bursts["label"].to_numpy()
        self.is_correct = self.y_pred == self.y_true

    def select_unseen_bursts(self, bursts: np.ndarray) -> np.ndarray:
        """Return one step's worth of `bursts`, without those that were viewed or checked before."""
        is_new = ~(self.is_viewed | self.ledger.decided.checked_bursts)
        bursts = bursts[is_new[bursts]][: self.step_size]
        self.is_viewed[bursts] = True
        return bursts

    def save_bulk(self, bursts: np.ndarray, labels: np.ndarray | None = None) -> None:
        """Store one action, as a grid, a saved table or an import does."""
        labels = self.y_true if labels is None else labels
        rows = ((row, burst) for burst in bursts for row in self.snapshot.rows_of(burst))
        if decisions := [Decision(row, {labels[burst]: None}) for row, burst in rows]:
            self.ledger.store.add(Author("benchmark"), self.snapshot.photos, decisions)

    def save_singly(self, bursts: np.ndarray) -> None:
        """Store each sample burst as its own action. Those between share one, which is faster."""
        indices = np.flatnonzero(np.isin(bursts, self.guesses.pending_sample))
        for part in np.split(bursts, np.union1d(indices, indices + 1)):
            self.save_bulk(part)

    def check_sample(self, min_count: int, is_bulk: bool, labels: np.ndarray) -> int:
        """Check whole rounds until `min_count` bursts are done, and return how many were."""
        count, pending = 0, self.guesses.pending_sample
        while count < min_count and len(pending):
            for part in [pending] if is_bulk else pending[:, None]:
                self.save_bulk(part, labels)
            count += len(pending)
            self.ledger.refresh()
            check_actions = get_check_actions(self.ledger.decided)
            pending = draw_sample(self.guesses.sample_order, check_actions).pending
        return count

    def get_sample_answers(self, is_skipping: bool) -> np.ndarray:
        return np.where(self.is_unidentifiable & is_skipping, UNKNOWN, self.y_true)


def check_queue(run: Simulation) -> None:
    for start in range(0, run.step_size, ANSWERS_PER_REFIT):
        if start:
            run.update_predictions()
        run.save_singly(run.guesses.queue[: min(ANSWERS_PER_REFIT, run.step_size - start)])


def skip_hard_bursts(run: Simulation) -> None:
    bursts = run.select_unseen_bursts(run.guesses.queue)
    run.save_singly(bursts[~run.is_hard[bursts]])


def check_grid(run: Simulation) -> None:
    """Go through each species, the most confident first, and leave the errors unchecked."""
    species = run.guesses.bursts["label"].factorize(sort=True)[0]
    bursts = run.select_unseen_bursts(np.lexsort((-run.guesses.chances.max(axis=1), species)))
    for screen in np.split(bursts, range(GRID_SIZE, len(bursts), GRID_SIZE)):
        run.save_bulk(screen[run.is_correct[screen]])


def check_most_correct_rows(run: Simulation) -> None:
    """Confirm correct labels in any order, fast enough to leave mostly errors."""
    for _ in range(2):
        bursts = run.select_unseen_bursts(run.rng.permutation(len(run.y_true)))
        run.save_bulk(bursts[run.is_correct[bursts]])


def filter_by_species(run: Simulation) -> None:
    queue = run.guesses.queue
    run.save_singly(run.select_unseen_bursts(queue[np.argsort(run.y_pred[queue], kind="stable")]))


def filter_by_camera(run: Simulation) -> None:
    queue = run.guesses.queue
    run.save_singly(run.select_unseen_bursts(queue[np.argsort(run.cameras[queue], kind="stable")]))


def filter_by_confidence(run: Simulation) -> None:
    queue = run.guesses.queue
    run.save_singly(run.select_unseen_bursts(queue[run.guesses.chances[queue].max(axis=1) < 0.8]))


def check_review_order(run: Simulation) -> None:
    run.save_bulk(run.select_unseen_bursts(run.guesses.queue))


def check_wrong_rows(run: Simulation) -> None:
    bursts = run.select_unseen_bursts(run.guesses.queue)
    run.save_bulk(bursts[~run.is_correct[bursts]])


def check_correct_rows(run: Simulation) -> None:
    bursts = run.select_unseen_bursts(run.guesses.queue)
    run.save_bulk(bursts[run.is_correct[bursts]])


def check_adjacent_rows(run: Simulation) -> None:
    """Check the sample's rows, and the adjacent rows of each one that is wrong."""
    sample = run.guesses.pending_sample
    offsets = np.arange(-FOLLOW_UP_COUNT // 2, FOLLOW_UP_COUNT // 2 + 1)
    adjacent = (sample[~run.is_correct[sample], None] + offsets).clip(0, len(run.y_true) - 1)
    run.save_bulk(run.select_unseen_bursts(np.append(sample, np.setdiff1d(adjacent, sample))))


def import_cameras(run: Simulation) -> None:
    run.save_bulk(run.select_unseen_bursts(np.argsort(run.cameras, kind="stable")))


def run_random_strategy(run: Simulation) -> None:
    strategies = [*PAGE_USERS.values(), *TABLE_USERS.values()]
    strategies.remove(run_random_strategy)
    strategies[run.rng.integers(len(strategies))](run)


Strategy = Callable[[Simulation], None]
PAGE_USERS: dict[str, Strategy] = {
    "Queue": check_queue,
    "Queue, skipping hard bursts": skip_hard_bursts,
    "Grid, right ones only": check_grid,
    "Filter by species": filter_by_species,
    "Filter by camera": filter_by_camera,
    "Low confidence only": filter_by_confidence,
    "Mixture": run_random_strategy,
}
TABLE_USERS: dict[str, Strategy] = {
    "Table, by `review_order`": check_review_order,
    "Table, wrong rows only": check_wrong_rows,
    "Table, right rows only": check_correct_rows,
    "Table, most of the right rows": check_most_correct_rows,
    "Table, rows around the sample's errors": check_adjacent_rows,
    "Import of whole cameras": import_cameras,
}
