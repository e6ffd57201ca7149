"""The best guess at every burst, from the model, other models' suggestions and the decisions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Floats, Indices
from trapline.data.labels import EMPTY, UNKNOWN
from trapline_survey.columns import map_distinct
from trapline_survey.decisions.ledger import Decided
from trapline_survey.decisions.placing import Placer
from trapline_survey.learning.audit import Estimate, estimate_accuracy
from trapline_survey.learning.looks import Looks
from trapline_survey.learning.queue import review_queue
from trapline_survey.learning.review_reasons import update_review_reasons
from trapline_survey.learning.sampling import (
    Sample,
    draw_sample,
    get_check_actions,
    shuffle_bursts,
)
from trapline_survey.snapshot import Snapshot

# The share of the belief that another model gets when it is quite sure.
_SHARE_OF_A_SUGGESTION = 0.7
# Decisions that raise a label's score by this much show that a burst is no longer unfamiliar.
_RECOGNISED = 0.3
# Beside the sample, this many of the latest decisions are predicted again from earlier ones.
_MAX_HISTORY_LENGTH = 2048


@dataclass(frozen=True)
class Guesses:
    """`chances` has a column for each of `labels`, and `queue` the bursts that are left to check.

    `photos` has each one's `label`, `confidence` and `doubts`, and its `model_label` before any
    learning. Checked photos are guessed at too, as if they were not. `bursts` has the label
    and the doubts of the photo that speaks for each. `pending_sample` has the random sample's
    unchecked bursts, drawn in `sample_order`.
    """

    labels: pd.Index
    nameable: Flags
    chances: Floats
    photos: pd.DataFrame
    bursts: pd.DataFrame
    queue: Indices
    estimate: Estimate | None
    sample_order: Indices
    pending_sample: Indices


def guess(
    decided: Decided, suggestions: pd.DataFrame | None = None, learn: bool = True, seed: int = 0
) -> Guesses:
    """Without `learn` nothing is refitted, which is quick. `seed` draws the sample."""
    snapshot, spell = decided.snapshot, decided.spelling
    suggested = _by_burst(suggestions, decided)
    own = [spell(label) for label in snapshot.chances]
    added = [label for label in (*decided.labels, *suggested["label"].unique()) if label != UNKNOWN]
    labels = pd.Index(dict.fromkeys([*own, *added]), dtype="str")
    nameable = ~labels.isin([spell(label) for label in snapshot.unnameable]) | labels.isin(added)
    columns = labels.get_indexer(own)
    first = np.zeros((len(snapshot.chances), len(labels)), np.float32)
    for column, (_, values) in zip(columns, snapshot.chances.items(), strict=True):
        first[:, column] = np.minimum(first[:, column] + values.to_numpy(), 1)
    chances = _with_suggestions(first, labels, suggested)

    truth = decided.present(labels) & (labels != UNKNOWN)
    judged = snapshot.in_any_photo(snapshot.usable)
    known = judged & decided.checked_bursts & truth.any(axis=1)
    waiting = judged & ~decided.checked_bursts
    sample_order, check_actions = shuffle_bursts(snapshot, seed), get_check_actions(decided)
    sample = draw_sample(sample_order, check_actions)
    rows = np.flatnonzero(known)[np.argsort(check_actions[known], kind="stable")]
    replayed, decision_counts = _select_history(sample, check_actions, rows)
    gains, familiarity = np.zeros_like(chances), np.zeros(len(chances), np.float32)
    earlier_chances, earlier_gains = chances[replayed], gains[replayed]
    if learn and known.any():
        from trapline_survey.learning.refit import History, refit  # SciPy is slow to import.

        looks = snapshot.looks or _looks_of_chances(chances)
        looks = looks._replace(example_labels=columns[looks.example_labels])
        chances, gains, familiarity, earlier_chances, earlier_gains = refit(
            chances, looks, snapshot.firsts, rows, truth[rows], History(replayed, decision_counts)
        )

    model_labels = map_distinct(snapshot.photos["label"], decided.spelling)
    predictions = _summarize_scores(labels, nameable, first, chances, gains)
    photos = _label_photos(snapshot, model_labels, predictions)
    by_burst = photos[["label", "doubts"]].take(_telling_rows(snapshot, photos["label"]))

    # Leave-one-out errors are too few if a user goes on to check the neighbours of each error that
    # the sample shows. Errors of predictions from earlier decisions alone are free of that.
    current_labels = by_burst["label"].reset_index(drop=True)
    earlier_labels, image_rows = current_labels.copy(), _telling_rows(snapshot, model_labels)
    earlier = _summarize_scores(labels, nameable, first[replayed], earlier_chances, earlier_gains)
    earlier = earlier.set_axis(image_rows[replayed])
    earlier_labels[replayed] = _choose_labels(snapshot, model_labels, earlier).to_numpy()
    error_masks = [
        (indices < 0) | ~truth[np.arange(len(truth)), indices]
        for indices in map(labels.get_indexer, (current_labels, earlier_labels))
    ]
    is_non_empty = np.where(
        known, (truth & (labels != EMPTY)).any(axis=1), waiting & current_labels.ne(EMPTY)
    )
    estimate = estimate_accuracy(sample, waiting, known, error_masks, int(is_non_empty.sum()))
    queue = review_queue(
        chances,
        familiarity,
        snapshot.firsts["camera"].factorize()[0],
        waiting,
        int((judged & ~waiting).sum()),
        sample.pending,
        needs_sample=estimate is not None and estimate.needs_sample,
    )
    return Guesses(
        labels,
        np.asarray(nameable),
        chances,
        photos,
        by_burst,
        queue,
        estimate,
        sample_order,
        sample.pending,
    )


def _select_history(
    sample: Sample, check_actions: Indices, decided: Indices
) -> tuple[Indices, Indices]:
    """Return the bursts to predict again, and how many of `decided` each may be predicted from.

    A sample burst may use the decisions made before it was drawn, and any other those made before
    it was checked.
    """
    last_actions, is_selected = check_actions - 1, np.zeros(len(check_actions), bool)
    is_selected[decided[-_MAX_HISTORY_LENGTH:]] = bool(sample.rounds)
    for drawn, start_action in zip(sample.rounds, sample.start_actions, strict=True):
        last_actions[drawn], is_selected[drawn] = start_action, True
    bursts = decided[is_selected[decided]]
    return bursts, check_actions[decided].searchsorted(last_actions[bursts], side="right")


def _summarize_scores(
    labels: pd.Index, nameable: Flags, model_chances: Floats, chances: Floats, gains: Floats
) -> pd.DataFrame:
    """Return each burst's top `label` and `confidence`, and how they differ from the model's."""
    rows, best = np.arange(len(chances)), (chances * nameable).argmax(axis=1)
    columns = {
        "label": labels[best],
        "confidence": chances[rows, best].astype(np.float32),
        "is_rescored": (chances != model_chances).any(axis=1),
        "is_changed": best != (model_chances * nameable).argmax(axis=1),
        "is_recognised": gains[rows, best] > _RECOGNISED,
    }
    return pd.DataFrame(columns)


def _telling_rows(snapshot: Snapshot, labels: pd.Series) -> Indices:
    """The photo that speaks for each burst: the first that is not empty, if there is one."""
    rank = labels.notna().to_numpy(np.intp) + (labels.notna() & labels.ne(EMPTY)).to_numpy()
    keys = rank * len(labels) + np.arange(len(labels))[::-1]
    return np.asarray(
        len(labels) - 1 - np.maximum.reduceat(keys, snapshot.edges[:-1]) % len(labels)
    )


def _choose_labels(
    snapshot: Snapshot, model_labels: pd.Series, predictions: pd.DataFrame
) -> pd.Series:
    """The model's label stands, with its rules, unless the top label of its burst changed.

    `predictions` is as from `_summarize_scores`, indexed by image row.
    """
    rows = predictions.index.to_numpy()
    previous = model_labels.take(rows)
    is_replaced = predictions["is_changed"] | (previous.eq(UNKNOWN) & predictions["is_recognised"])
    is_replaced &= snapshot.usable[rows] & ~snapshot.photos["by_detector"].to_numpy()[rows]
    return previous.mask(is_replaced, predictions["label"])


def _label_photos(
    snapshot: Snapshot, model_labels: pd.Series, burst_predictions: pd.DataFrame
) -> pd.DataFrame:
    """An image with its burst's top label gets that label's confidence and review reasons."""
    photos = snapshot.photos
    predictions = burst_predictions.take(snapshot.bursts).reset_index(drop=True)
    labels = _choose_labels(snapshot, model_labels, predictions)
    is_updated = predictions["is_rescored"] & labels.eq(predictions["label"])
    is_updated &= ~photos["by_detector"]
    confidence = photos["confidence"].mask(is_updated, predictions["confidence"])
    table = pd.DataFrame({"label": labels, "confidence": confidence, "model_label": model_labels})
    reasons = update_review_reasons(
        snapshot, table, is_updated.to_numpy(), predictions["is_recognised"].to_numpy()
    )
    return table.assign(doubts=reasons)


def _by_burst(suggestions: pd.DataFrame | None, decided: Decided) -> pd.DataFrame:
    """Each burst's surest suggestion of something, or else of `empty`, under its number."""
    if suggestions is None:
        return pd.DataFrame({"label": [], "confidence": []}, np.zeros(0, np.intp))
    rows = Placer(decided.snapshot.photos).place(suggestions)
    placed = suggestions.take(rows.index).set_axis(decided.snapshot.bursts[rows])
    placed["label"] = placed["label"].map(
        {k: decided.spelling(k) for k in placed["label"].unique()}
    )
    placed = placed.assign(shows=placed["label"].ne(EMPTY)).sort_values(["shows", "confidence"])
    return placed[~placed.index.duplicated(keep="last")]


def _with_suggestions(chances: Floats, labels: pd.Index, suggested: pd.DataFrame) -> Floats:
    if suggested.empty:
        return chances
    mixed, shares = chances.copy(), _SHARE_OF_A_SUGGESTION * suggested["confidence"].to_numpy()
    mixed[suggested.index] *= 1 - shares[:, None]
    mixed[suggested.index, labels.get_indexer(suggested["label"])] += shares
    return mixed


def _looks_of_chances(chances: Floats) -> Looks:
    """For a model without features, bursts look alike if it says the same of them."""
    return Looks(np.sqrt(chances), chances.sum(axis=1), np.zeros(0, np.intp))
