"""What the review page can ask of its server."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flask

from trapline.data.labels import EMPTY, UNKNOWN
from trapline.io.clips import is_clip
from trapline.io.files import locate
from trapline_schema.errors import TraplineError
from trapline_schema.settings import parse_settings
from trapline_survey.decisions.ledger import LONGEST_NOTE, MOST_ANIMALS, clean_label
from trapline_survey.decisions.store import Labels
from trapline_survey.review import pictures
from trapline_survey.review.outlook import Filters
from trapline_survey.review.person_routes import PersonReview
from trapline_survey.review.session import ChangedElsewhereError, Session

_PAGE, _MOST_BURSTS = Path(__file__).with_name("page"), 200
# Windows may have registered other types for these, and a browser would then refuse them.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


@dataclass(frozen=True)
class _Asking:
    tab: str
    filters: Filters = field(default_factory=Filters)
    passed: tuple[int, ...] = ()
    most: int = 1


@dataclass(frozen=True)
class _Shown:
    burst: int
    revision: int


@dataclass(frozen=True)
class _Label:
    name: str
    count: int | None = None


@dataclass(frozen=True)
class _Deciding:
    tab: str
    bursts: tuple[_Shown, ...]
    labels: tuple[_Label, ...]
    note: str | None = None
    row: int | None = None


@dataclass(frozen=True)
class _Renaming:
    tab: str
    old: str
    new: str


def make_routes(session: Session) -> flask.Blueprint:
    routes, snapshot = flask.Blueprint("review", __name__), session.snapshot
    cameras = sorted(snapshot.firsts["camera"].unique())
    time_faults = sorted(set(snapshot.firsts["time_fault"].unique()) - {""})
    people = PersonReview(session)

    def described(bursts: list[int]) -> dict[str, Any]:
        outlook = session.outlook()
        descriptions = [outlook.describe(burst) for burst in bursts[:_MOST_BURSTS]]
        return {"bursts": people.annotate(outlook, descriptions)}

    def existing(numbers: list[int], count: int) -> list[int]:
        if not all(0 <= number < count for number in numbers):
            flask.abort(404, "The survey has no such photo.")
        return numbers

    @routes.get("/")
    @routes.get("/<name>")
    def page(name: str = "index.html") -> flask.Response:
        return flask.send_from_directory(_PAGE, name, mimetype=_TYPES.get(Path(name).suffix))

    @routes.get("/photo/<int:row>")
    def photo(row: int) -> flask.Response:
        return _picture(pictures.whole_photo(snapshot, *existing([row], len(snapshot.photos))))

    @routes.get("/crop/<int:burst>")
    def crop(burst: int) -> flask.Response:
        return _picture(pictures.crop_of_burst(snapshot, *existing([burst], len(snapshot.chances))))

    @routes.get("/clip/<int:row>/<any(original, converted):form>")
    def clip(row: int, form: str) -> flask.Response:
        from trapline_survey.review.clips import as_webm  # PyAV is slow to import.

        if not is_clip(path := locate(snapshot.path(*existing([row], len(snapshot.photos))))):
            flask.abort(404, "That is not a clip.")
        if form == "original":
            return flask.send_file(path, "video/mp4")
        try:
            return flask.send_file(io.BytesIO(as_webm(path)), "video/webm")
        except ValueError as error:
            raise pictures.NoPictureError(f"{path.name} cannot be played: {error}.") from None

    @routes.get("/api/progress")
    def progress() -> dict[str, Any]:
        facts = session.outlook().progress()
        return facts | {
            "title": snapshot.folder.name,
            "cameras": cameras,
            "reasons": [*facts["reasons"], *time_faults, people.REASON],
            "learning": session.is_learning(),
            "trouble": pictures.explain_missing_folder(snapshot),
        }

    @routes.post("/api/next")
    def next_bursts() -> dict[str, Any]:
        asked = _read(_Asking)
        passed = existing(list(asked.passed), len(snapshot.chances))
        most = min(max(asked.most, 1), _MOST_BURSTS)
        filters, candidates = people.split_filters(asked.filters)
        return described(session.next_bursts(asked.tab, filters, passed, most, candidates))

    @routes.post("/api/decide")
    def decide() -> Any:
        asked = _read(_Deciding)
        revisions = {each.burst: each.revision for each in asked.bursts}
        bursts = existing(list(revisions), len(snapshot.chances))
        if asked.row is not None and not any(asked.row in snapshot.rows_of(at) for at in bursts):
            raise TraplineError("That photo is not in that burst.")
        if len(asked.note or "") > LONGEST_NOTE:
            raise TraplineError(f"A note may have at most {LONGEST_NOTE:,} characters.")
        try:
            session.decide(asked.tab, revisions, _labels(asked.labels), asked.note, asked.row)
        except ChangedElsewhereError as changed:
            said = "That was decided in another tab or table meanwhile, so yours is not saved."
            return described(changed.bursts) | {"error": said}, 409
        return described(bursts[:1])

    @routes.post("/api/undo")
    def undo() -> dict[str, Any]:
        bursts = session.undo(_read(_Asking).tab)
        if bursts is None:
            raise TraplineError("There is nothing to undo.")
        return described(bursts[:1]) | {"count": len(bursts)}

    @routes.post("/api/rename")
    def rename() -> dict[str, Any]:
        asked = _read(_Renaming)
        old, new = clean_label(asked.old), clean_label(asked.new)
        if old in (EMPTY, UNKNOWN) or new == UNKNOWN:
            raise TraplineError(f"Neither {EMPTY!r} nor {UNKNOWN!r} is a species to rename.")
        session.rename(asked.tab, old, new)
        return {}

    @routes.post("/api/write")
    def write() -> dict[str, Any]:
        _read(_Asking)
        session.write()
        return {"folder": str(session.survey.resolve())}

    people.add_routes(routes, described)
    return routes


def _read[Message](kind: type[Message]) -> Message:
    message = flask.request.get_json()
    try:
        flask.json.dumps(message, ensure_ascii=False).encode()
    except UnicodeError:
        raise TraplineError("That text has a broken character.") from None
    return parse_settings(kind, message, "The request")


def _labels(given: tuple[_Label, ...]) -> Labels:
    if not all(each.count is None or 0 < each.count <= MOST_ANIMALS for each in given):
        raise TraplineError(f"A count must be from 1 to {MOST_ANIMALS:,}.")
    return {clean_label(each.name): each.count for each in given}


def _picture(contents: bytes) -> flask.Response:
    headers = {"Cache-Control": "private, max-age=600"}
    return flask.Response(contents, mimetype="image/jpeg", headers=headers)
