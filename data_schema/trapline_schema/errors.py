"""The errors that users are meant to read."""

from collections.abc import Iterable
from itertools import islice


class TraplineError(Exception):
    """A fault in the user's files or options. Shown as one message, without a traceback."""


def name_some(values: Iterable[object], shown: int = 5) -> str:
    """List the first few offenders for a message: `'a', 'b' and 3 more`."""
    remaining = iter(values)
    first = ", ".join(repr(str(value)) for value in islice(remaining, shown))
    more = sum(1 for _ in remaining)
    return f"{first} and {more:,} more" if more else first
