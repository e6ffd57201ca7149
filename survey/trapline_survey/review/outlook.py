"""How a review stands at one moment, in the forms that the page asks for."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from trapline.arrays import Flags, Indices
from trapline.data.labels import EMPTY, UNKNOWN
from trapline.io.clips import is_clip
from trapline_schema.errors import TraplineError
from trapline_survey.decisions.ledger import DATETIME, Decided, apply_corrected_times
from trapline_survey.learning.guesses import Guesses
from trapline_survey.learning.sampling import draw_sample, get_check_actions
from trapline_survey.snapshot import Snapshot

GUESSES_SHOWN = 5


@dataclass(frozen=True)
class Filters:
    """Which bursts are wanted. What is empty does not filter; dates are like 2024-05-14."""

    checked: Literal["no", "yes", "any", "sample"] = "no"
    camera: str = ""
    species: str = ""
    reason: str = ""
    first_day: str = ""
    last_day: str = ""
    surest_first: bool = False


@dataclass(frozen=True)
class _Calls:
    """The guess at each burst, as numbers: its place among `labels` and among `doubts`."""

    labels: pd.Index
    of_bursts: Indices
    doubts: pd.Index
    doubts_of_bursts: Indices


class Outlook:
    """The guesses may be a few seconds older than the decisions, which always come first."""

    def __init__(self, decided: Decided, guesses: Guesses, before: Outlook | None = None) -> None:
        self.decided, self.guesses = decided, guesses
        # Correcting the times copies the table of images, which is too slow for each decision.
        if before and _have_same_times(decided, before.decided):
            self._snapshot: Snapshot = before._snapshot
        else:
            self._snapshot = apply_corrected_times(decided).snapshot
        if before and before.guesses is guesses:
            self._calls: _Calls = before._calls
        else:
            of_bursts, labels = guesses.bursts["label"].factorize()
            of_doubts, doubts = guesses.bursts["doubts"].factorize()
            self._calls = _Calls(labels, of_bursts, doubts, of_doubts)

    @cached_property
    def _waiting(self) -> Flags:
        return (self._calls.of_bursts >= 0) & ~self.decided.checked_bursts

    @cached_property
    def _pending_sample(self) -> Indices:
        """From the decisions, so that the next round does not wait for a refit."""
        return draw_sample(self.guesses.sample_order, get_check_actions(self.decided)).pending

    @cached_property
    def _is_pending_sample(self) -> Flags:
        return np.asarray(np.bincount(self._pending_sample, minlength=len(self._waiting)) > 0)

    def find(
        self, filters: Filters, passed: list[int], most: int, candidates: Flags | None = None
    ) -> list[int]:
        """The first that fit: the unchecked in the queue's order, then the latest checked."""
        wanted = self._fitting(filters)
        if candidates is not None:
            wanted &= candidates
        wanted[passed] = False
        waiting, queue = wanted & self._waiting, self.guesses.queue
        if filters.checked == "sample":  # A closed round's last burst precedes the next round.
            queue = self._pending_sample
        found = queue[waiting[queue]]
        if filters.surest_first and filters.species in self.guesses.labels:
            chances = self.guesses.chances[found, self.guesses.labels.get_loc(filters.species)]
            found = found[np.argsort(-chances, kind="stable")]
        waiting[queue] = False  # What is left was undone since the queue was made.
        found = np.concatenate([np.flatnonzero(waiting), found[:most]])
        if len(found) < most:
            checked = np.flatnonzero(wanted & self.decided.checked_bursts)
            latest = np.argsort(-self.decided.burst_revisions[checked], kind="stable")[:most]
            found = np.concatenate([found, checked[latest]])
        return [int(burst) for burst in found[:most]]

    def _fitting(self, filters: Filters) -> Flags:
        firsts, calls, checked = self._snapshot.firsts, self._calls, self.decided.checked_bursts
        by_state = {"no": self._waiting, "yes": checked, "any": self._waiting | checked}
        is_sample = filters.checked == "sample"
        wanted = (self._is_pending_sample if is_sample else by_state[filters.checked]).copy()
        if filters.camera:
            wanted &= firsts["camera"].eq(filters.camera).to_numpy()
        if filters.species:
            seen = self.decided.present(pd.Index([filters.species]))[:, 0]
            guessed = np.append(calls.labels == filters.species, False)[calls.of_bursts]
            wanted &= np.where(checked, seen, guessed)
        if filters.reason:
            has_it = np.array([filters.reason in each.split("; ") for each in calls.doubts])
            wanted &= (
                has_it[calls.doubts_of_bursts] | firsts["time_fault"].eq(filters.reason).to_numpy()
            )
        days = firsts["datetime"].to_numpy()
        if filters.first_day:
            wanted &= days >= _day(filters.first_day)
        if filters.last_day:
            wanted &= days < _day(filters.last_day) + np.timedelta64(1, "D")
        return wanted

    def describe(self, burst: int) -> dict[str, Any]:
        snapshot, decided, guesses = self._snapshot, self.decided, self.guesses
        chances = pd.Series(guesses.chances[burst], guesses.labels)[guesses.nameable]
        best = chances.nlargest(GUESSES_SHOWN).to_dict()
        # The burst's own label comes first, even where a rule overrode the probabilities.
        if (label := guesses.bursts["label"].iat[burst]) in chances:
            best = {label: chances[label]} | best
        first = snapshot.firsts.iloc[burst]
        return {
            "burst": burst,
            "revision": int(decided.burst_revisions[burst]),
            "camera": first["camera"],
            "checked": bool(decided.checked_bursts[burst]),
            "doubts": "; ".join(
                filter(None, [guesses.bursts["doubts"].iat[burst], first["time_fault"]])
            ),
            "guesses": [[label, float(chance)] for label, chance in best.items()][:GUESSES_SHOWN],
            "photos": [self._describe_photo(row) for row in snapshot.rows_of(burst)],
        }

    def _describe_photo(self, row: int) -> dict[str, Any]:
        photos, decision = self._snapshot.photos, self.decided.of(row)
        time = photos["datetime"].iat[row]
        return {
            "row": row,
            "name": photos["file_name"].iat[row],
            "is_clip": is_clip(photos["file_name"].iat[row]),
            "time": "" if pd.isna(time) else f"{time:%Y-%m-%d %H:%M:%S}",
            "damage": "" if self._snapshot.usable[row] else photos["damage"].iat[row],
            "boxes": [box[:4] for box in self._snapshot.boxes_of(row)],
            "labels": list(decision.labels.items()),
            "note": decision.note,
        }

    def progress(self) -> dict[str, Any]:
        """How much is done, and the species list: each label's checked and unchecked bursts."""
        decided, calls, estimate = self.decided, self._calls, self.guesses.estimate
        labels = pd.Index(decided.labels, dtype="str")
        checked = dict(
            zip(labels, decided.present(labels)[decided.checked_bursts].sum(0), strict=True)
        )
        counts = np.bincount(calls.of_bursts[self._waiting], minlength=len(calls.labels))
        guessed = dict(zip(calls.labels, counts, strict=True))
        every = dict.fromkeys([*self.guesses.labels, *checked, *guessed, EMPTY, UNKNOWN])
        species = [[name, int(checked.get(name, 0)), int(guessed.get(name, 0))] for name in every]
        return {
            "checked": int(decided.checked_bursts.sum()),
            "waiting": int(self._waiting.sum()),
            "species": species,
            "reasons": sorted({part for each in calls.doubts for part in each.split("; ")} - {""}),
            "estimate": estimate and estimate.in_words(),
            "can_stop": bool(estimate and estimate.can_stop),
        }


def _have_same_times(decided: Decided, other: Decided) -> bool:
    unset = pd.Series(dtype="str")
    return bool(decided.fields.get(DATETIME, unset).equals(other.fields.get(DATETIME, unset)))


def _day(text: str) -> np.datetime64:
    try:
        return np.datetime64(date.fromisoformat(text))
    except ValueError:
        raise TraplineError(f"{text!r} is not a date like 2024-05-14.") from None
