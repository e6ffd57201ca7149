"""Keeping the engines' start-up notes off stderr, while everything else gets through."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# absl's preamble, and its and LiteRT's lines of information. Warnings and errors start otherwise.
CHATTER = r"^(WARNING: All log messages before absl::InitializeLog|I0000 \d|INFO: Created )"
_FILTER = """
import re, sys
for line in sys.stdin.buffer:
    if not re.match(sys.argv[1].encode(), line):
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()
"""
_STDERR = 2


@contextmanager
def without_chatter() -> Iterator[None]:
    """Filter what native code writes while it loads, before it obeys any log level.

    The filter is a process of its own, so that the last words of a crash still arrive.
    """
    command = [sys.executable, "-I", "-S", "-c", _FILTER, CHATTER]
    sieve = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    assert sieve.stdin
    original = os.dup(_STDERR)
    with sieve.stdin:
        os.dup2(sieve.stdin.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)
        # A process that another thread started meanwhile may go on writing through the filter.
        with suppress(subprocess.TimeoutExpired):
            sieve.wait(timeout=2)
