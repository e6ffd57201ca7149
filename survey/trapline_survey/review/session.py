"""A survey under review: it stores decisions, and learns from them in the background."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from threadpoolctl import threadpool_limits

from trapline.arrays import Flags
from trapline.system.console import log
from trapline.system.hardware import cpu_count
from trapline_survey.decisions.importing import read_suggestions
from trapline_survey.decisions.ledger import Ledger, apply_corrected_times, for_the_burst
from trapline_survey.decisions.store import PAGE, Author, Decision, FieldEdit, Labels
from trapline_survey.edited_files import is_as_written
from trapline_survey.folder import IMAGES
from trapline_survey.learning.guesses import guess
from trapline_survey.opening import open_survey
from trapline_survey.review.outlook import Filters, Outlook

# A burst that one tab was sent is not sent to another for this long.
_LENT_SECONDS = 120
# A survey this small is relabelled before the page opens, which takes no time to speak of.
_BURSTS_LEARNED_AT_ONCE = 10_000
# The first refit of a larger one lets the page load first.
_SECONDS_TO_OPEN = 1.5
# A refit leaves a core to the page.
BLAS_THREADS = max(cpu_count() - 1, 1)


class ChangedElsewhereError(Exception):
    """A burst was decided in another tab or table since it was shown."""

    def __init__(self, bursts: list[int]) -> None:
        self.bursts = bursts


class Session:
    """Several threads may call it at once. `write` brings the survey's files up to date."""

    def __init__(self, survey: Path, write: Callable[[], str], name: str | None = None) -> None:
        self.survey, self.snapshot = survey, open_survey(survey)
        self._write, self._name = write, name
        self._ledger, self._suggestions = Ledger(survey, self.snapshot), read_suggestions(survey)
        self._actions_before = self._ledger.store.count_actions()
        self._lock, self._learning = threading.RLock(), threading.Lock()
        self._is_wanted, self._is_over = threading.Event(), threading.Event()
        self._lent: dict[str, tuple[float, list[int]]] = {}
        decided = self._written = self._ledger.decided
        at_once = len(self.snapshot.chances) <= _BURSTS_LEARNED_AT_ONCE
        self._guesses = guess(apply_corrected_times(decided), self._suggestions, learn=at_once)
        self._learned_from = decided if at_once or not decided.checked.any() else None
        self._outlook = Outlook(decided, self._guesses)
        self._learner = threading.Thread(target=self._keep_learning, daemon=True)

    def __enter__(self) -> Session:
        self._is_wanted.set()
        self._learner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._is_wanted.set()
        self._learner.join()

    def outlook(self) -> Outlook:
        """How things stand, with what another process may have stored."""
        with self._lock:
            self._ledger.refresh()
            decided, before = self._ledger.decided, self._outlook
            if decided is not before.decided or self._guesses is not before.guesses:
                self._outlook = Outlook(decided, self._guesses, before)
                self._is_wanted.set()
            return self._outlook

    def is_learning(self) -> bool:
        return self._learned_from is not self._ledger.decided

    def learn(self) -> None:
        with self._learning:
            if (decided := self._ledger.decided) is not self._learned_from:
                self._guesses = guess(apply_corrected_times(decided), self._suggestions)
                self._learned_from = decided

    def _keep_learning(self) -> None:
        pause = _SECONDS_TO_OPEN if self.is_learning() else 0.0
        # Resting for as long as a refit took leaves half of a laptop to its owner.
        while self._is_wanted.wait() and not self._is_over.wait(pause):
            self._is_wanted.clear()
            started = time.monotonic()
            try:
                with threadpool_limits(BLAS_THREADS, user_api="blas"):
                    self.learn()
            except Exception:  # Deciding must go on whatever happens here.
                log.exception("Learning from the decisions failed.")
            pause = min(time.monotonic() - started, 5)

    def next_bursts(
        self,
        tab: str,
        filters: Filters,
        passed: list[int],
        most: int,
        candidates: Flags | None = None,
    ) -> list[int]:
        """The next to check, but for those that this tab has `passed` or another is looking at."""
        with self._lock:
            now, outlook = time.monotonic(), self.outlook()
            others = (own for key, own in self._lent.items() if key != tab)
            lent = [burst for at, bursts in others if now - at < _LENT_SECONDS for burst in bursts]
            found = outlook.find(filters, passed + lent, most, candidates)
            found = found or outlook.find(filters, passed, most, candidates)
            # A tab asks ahead, while it shows the first of those that it was sent before.
            self._lent[tab] = now, found + passed[-1:]
            return found

    def decide(
        self,
        tab: str,
        revisions: Mapping[int, int],
        labels: Labels,
        note: str | None,
        row: int | None,
    ) -> None:
        """Decide the bursts, which were shown at these `revisions`, or only the photo at `row`.

        With no `labels`, only the `note` changes. With no `note`, each keeps its own.
        """
        with self._lock:
            decided = self.outlook().decided
            if stale := [
                at for at, seen in revisions.items() if decided.burst_revisions[at] != seen
            ]:
                raise ChangedElsewhereError(stale)
            wanted = [Decision(row, labels, one_photo=True)] if row is not None else []
            for burst in revisions if row is None else ():
                wanted += for_the_burst(decided, burst, labels)
            decisions = []
            for each in wanted:
                before = decided.of(each.row)
                text = before.note if note is None else note
                decisions.append((each if labels else before)._replace(note=text))
            self._ledger.add(self._author(tab), decisions)

    def set_field(self, tab: str, rows: Iterable[int], name: str, value: str) -> None:
        """Set the field `name` of the images at `rows`, as one undoable action."""
        with self._lock:
            self._ledger.add(self._author(tab), [], [FieldEdit(row, name, value) for row in rows])

    def rename(self, tab: str, old: str, new: str) -> None:
        with self._lock:
            self._ledger.store.rename(self._author(tab), old, new)
            self._ledger.refresh()
        self.learn()

    def undo(self, tab: str) -> list[int] | None:
        """Undo this tab's last action, or else the last of an earlier sitting.

        Returns the bursts that it was about, or None if there was nothing to undo.
        """
        with self._lock:
            store = self._ledger.store
            if not (action := store.last_action(self._author(tab).place, self._actions_before)):
                return None
            store.undo(action)
            self._ledger.refresh()
            bursts = self._ledger.bursts_of(action)
        if not bursts:  # It was a rename.
            self.learn()
        return bursts

    def has_unwritten_changes(self) -> bool:
        table = self.survey / IMAGES
        if self._written is not self._ledger.decided or not (
            table.exists() and is_as_written(table)
        ):
            return True
        # A review that was killed left decisions that are newer than the table.
        return self._ledger.store.modified() > table.stat().st_mtime

    def write(self) -> str:
        decided = self._ledger.decided
        with self._learning:  # Two refits at once would take twice the memory.
            summary = self._write()
        self._written = decided
        return summary

    def _author(self, tab: str) -> Author:
        return Author(PAGE + tab, self._name)
