"""How every trapline process talks: notes on stderr, and one message for a user's mistake."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from trapline_schema.errors import TraplineError

log = logging.getLogger("trapline")


class _MarkingWarnings(logging.Formatter):
    """Makes warnings stand out, to a reader and to the smoke test, which repeats them."""

    def format(self, record: logging.LogRecord) -> str:
        message = super().format(record)
        return f"Warning: {message}" if record.levelno == logging.WARNING else message


@contextmanager
def command_line() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_MarkingWarnings())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    except BrokenPipeError:
        raise
    except (TraplineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        log.removeHandler(handler)
        log.propagate = True
