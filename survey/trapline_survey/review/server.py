"""Serving the review page to this computer's own browser, and to nothing else."""

import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import flask
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from trapline_schema.errors import TraplineError
from trapline_survey.review.pictures import NoPictureError
from trapline_survey.review.routes import make_routes
from trapline_survey.review.session import Session

_LOOPBACK, _MOST_REQUEST_BYTES = "127.0.0.1", 10_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(session: Session, port: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """Listen, and yield the page's address and a function that serves until it is interrupted."""
    token = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A grid asks for many at once.
    try:
        server: Any = create_server(make_app(session, token), host=_LOOPBACK, port=port, threads=8)
    except OSError as error:
        raise TraplineError(
            f"Port {port} cannot be used: {error.strerror}. Leave --port out."
        ) from None
    try:
        yield f"http://{_LOOPBACK}:{server.effective_port}/{token}/", server.run
    finally:
        server.close()


def make_app(session: Session, token: str) -> flask.Flask:
    """Every address starts with the token, which no other page can guess."""
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MOST_REQUEST_BYTES
    app.register_blueprint(make_routes(session), url_prefix=f"/{token}")

    @app.before_request
    def refuse_strangers() -> None:
        request = flask.request
        # Another site's name can be pointed at this computer, so the name is checked too.
        is_here = request.host.rsplit(":", 1)[0] in (_LOOPBACK, "localhost")
        is_own = request.origin in (None, f"http://{request.host}")
        is_own &= request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        given = request.path.split("/")[1].encode(errors="replace")
        if not (is_here and is_own and secrets.compare_digest(given, token.encode())):
            flask.abort(
                403, "Open the address that `trapline review` printed when it last started."
            )

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(TraplineError)
    @app.errorhandler(OSError)
    @app.errorhandler(NoPictureError)
    def failed(error: Exception) -> Any:
        return {"error": str(error)}, 404 if isinstance(error, NoPictureError) else 400

    return app
