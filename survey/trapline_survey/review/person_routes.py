"""The flag "may show a person" on the review page: its indicator, its keys and its filter."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import flask

from trapline.arrays import Flags
from trapline_schema.errors import TraplineError
from trapline_schema.settings import parse_settings
from trapline_survey.decisions.ledger import NO, SHOWS_PERSON, YES, Decided
from trapline_survey.learning.guesses import Guesses
from trapline_survey.person_evidence import (
    Evidence,
    collect_label_evidence,
    collect_refit_evidence,
)
from trapline_survey.person_flags import PersonFlags, PersonStatus, compute_person_status
from trapline_survey.review.outlook import Filters, Outlook
from trapline_survey.review.session import Session

_SOURCE_NAMES = {
    Evidence.DETECTOR: "the detector",
    Evidence.MODEL: "the model",
    Evidence.IMPORT: "an import",
    Evidence.LABEL: "a label",
    Evidence.EARLIER_TABLE: "earlier results",
    Evidence.PACKAGE: "the package",
}


@dataclass(frozen=True)
class _ShowsPersonRequest:
    tab: str
    burst: int
    shows_person: bool
    row: int | None = None


class PersonReview:
    """Stores the evidence of each refit that the page is shown. Threads may share it."""

    REASON = "may show a person"

    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._flags = PersonFlags(session.survey, session.snapshot)
        self._cached: tuple[Decided, Guesses, PersonStatus] | None = None

    def annotate(self, outlook: Outlook, bursts: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Add `person` to each photo of `bursts`, which `outlook` described."""
        status = self._get_status(outlook)
        for photo in (photo for burst in bursts for photo in burst["photos"]):
            is_flagged = bool(status.is_flagged[photo["row"]])
            photo["person"] = {
                "is_flagged": is_flagged,
                "text": self._format_status(status, photo["row"]),
            }
        return bursts

    def split_filters(self, filters: Filters) -> tuple[Filters, Flags | None]:
        """Replace the reason `REASON` by a mask of the flagged bursts."""
        if filters.reason != self.REASON:
            return filters, None
        is_flagged = self._get_status(self._session.outlook()).is_flagged
        return replace(filters, reason=""), self._session.snapshot.in_any_photo(is_flagged)

    def add_routes(
        self, routes: flask.Blueprint, describe_bursts: Callable[[list[int]], dict[str, Any]]
    ) -> None:
        @routes.post("/api/shows-person")
        def set_shows_person() -> dict[str, Any]:
            request = parse_settings(_ShowsPersonRequest, flask.request.get_json(), "The request")
            value = YES if request.shows_person else NO
            self._session.set_field(request.tab, self._select_rows(request), SHOWS_PERSON, value)
            return describe_bursts([request.burst])

    def _select_rows(self, request: _ShowsPersonRequest) -> list[int]:
        snapshot = self._session.snapshot
        if not 0 <= request.burst < len(snapshot.chances):
            raise TraplineError(f"The survey has no burst {request.burst}.")
        rows = list(snapshot.rows_of(request.burst))
        if request.row is not None:
            if request.row not in rows:
                raise TraplineError(f"Burst {request.burst} has no photo {request.row}.")
            return [request.row]
        # The page cannot show a damaged file, which another program may still decode in part.
        return rows if request.shows_person else [row for row in rows if snapshot.usable[row]]

    def _get_status(self, outlook: Outlook) -> PersonStatus:
        with self._lock:
            decided, guesses, status = self._cached or (None, None, None)
            if outlook.guesses is not guesses:
                self._flags.add_evidence(
                    collect_refit_evidence(self._session.snapshot, outlook.guesses)
                )
            if status is None or outlook.guesses is not guesses or outlook.decided is not decided:
                self._flags.add_evidence(collect_label_evidence(outlook.decided))
                self._flags.save()
                status = compute_person_status(self._flags.evidence, outlook.decided)
                self._cached = outlook.decided, outlook.guesses, status
            return status

    def _format_status(self, status: PersonStatus, row: int) -> str:
        if status.is_confirmed[row]:
            return "Shows a person: withheld"
        if status.is_denied[row]:
            return "Labelled as a person: withheld" if status.is_flagged[row] else "Shows no one"
        if not status.is_flagged[row]:
            return "Not screened for people" if status.is_unscreened[row] else ""
        sources = [_SOURCE_NAMES[source] for source in Evidence(int(self._flags.evidence[row]))]
        return f"May show a person ({', '.join(sources) or 'another photo does'}): withheld"
