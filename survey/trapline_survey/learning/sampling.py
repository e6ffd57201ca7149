"""The random sample behind the accuracy estimate, replayed from the log of decisions.

Each round takes the first bursts, in a hidden random order, of those that were unchecked when the
previous round closed. Only the open round is shown to users, so nothing that they choose to check
can depend on a later round, and every round is a simple random sample of its population.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from trapline.arrays import Indices
from trapline_survey.decisions.ledger import Decided
from trapline_survey.snapshot import Snapshot

# Small rounds keep the population current. After a bulk action, such as a saved table, a round
# costs the user a save and a `predict`, so it is larger.
ROUND_SIZE, BULK_ROUND_SIZE = 10, 50
# A round closes at this fraction, so that a burst that cannot be displayed does not block it.
MIN_ANSWERED_FRACTION = 0.9
UNCHECKED_ACTION = np.iinfo(np.intp).max


class Sample(NamedTuple):
    """The closed `rounds`, each with the last action before it was drawn in `start_actions`.

    Burst b was in the population of the first `population_counts[b]` rounds. `pending` has the
    drawn bursts that are unchecked, the open round's included.
    """

    rounds: list[Indices]
    start_actions: list[int]
    population_counts: Indices
    pending: Indices


def shuffle_bursts(snapshot: Snapshot, seed: int = 0) -> Indices:
    """Return the usable bursts in a random order that does not depend on file names.

    Other images or other model labels give an independent order: earlier rounds could not have
    drawn an added card's bursts, and a new model may have been trained on their answers.
    """
    first_images = snapshot.firsts[["picture", "label"]]
    salt = pd.util.hash_pandas_object(first_images, index=False).to_numpy().sum()
    inputs = first_images[["picture"]].assign(
        occurrence=first_images.groupby("picture").cumcount(), salt=salt, seed=seed
    )
    keys = pd.util.hash_array(pd.util.hash_pandas_object(inputs, index=False).to_numpy())
    order = np.argsort(keys)
    return np.asarray(order[snapshot.in_any_photo(snapshot.usable)[order]])


def get_check_actions(decided: Decided) -> Indices:
    """Return the action since which each burst has been checked, or `UNCHECKED_ACTION`."""
    entries = decided.entries.loc[~decided.entries["action"].isin(decided.undone_by)]
    rows, actions = entries["row"].to_numpy(np.intp), entries["action"].to_numpy(np.intp)
    cleared_at = np.zeros(len(decided.checked), np.intp)
    is_cleared = entries["labels"].eq("{}").to_numpy()
    np.maximum.at(cleared_at, rows[is_cleared], actions[is_cleared])
    is_current = ~is_cleared & (actions >= cleared_at[rows])
    checked_at = np.full(len(cleared_at), UNCHECKED_ACTION)
    np.minimum.at(checked_at, rows[is_current], actions[is_current])
    by_burst = np.maximum.reduceat(checked_at * decided.checked, decided.snapshot.edges[:-1])
    return np.where(decided.checked_bursts, by_burst, UNCHECKED_ACTION)


def draw_sample(order: Indices, check_actions: Indices) -> Sample:
    """Replay the rounds, given the results of `shuffle_bursts` and `get_check_actions`."""
    rounds, start_actions = [], []
    population_counts = np.zeros(len(check_actions), np.intp)
    population, start_action, round_size = order, 0, ROUND_SIZE
    while len(drawn := population[:round_size]):
        required_count = math.ceil(MIN_ANSWERED_FRACTION * len(drawn))
        end_action = np.sort(check_actions[drawn])[required_count - 1]
        if end_action == UNCHECKED_ACTION:
            break
        rounds.append(drawn.copy())  # A view would keep the whole population in memory.
        start_actions.append(start_action)
        population_counts[population] += 1
        population = population[round_size:]
        population, start_action = population[check_actions[population] > end_action], end_action
        is_bulk = np.count_nonzero(check_actions == end_action) > 1
        round_size = BULK_ROUND_SIZE if is_bulk else ROUND_SIZE
    drawn = np.concatenate([*rounds, drawn])
    pending = drawn[check_actions[drawn] == UNCHECKED_ACTION]
    return Sample(rounds, start_actions, population_counts, pending)
