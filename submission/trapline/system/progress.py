"""Progress and time left on stderr: one rewritten line at a terminal, occasional lines in a log."""

import sys
import time


def format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {whole_seconds:02} s" if minutes else f"{whole_seconds} s"


class Progress:
    def __init__(self, task: str, total: int, done: int = 0) -> None:
        self._task, self._total = task, total
        self._done = self._done_before = done
        self._started = self._shown = time.monotonic()
        self._at_terminal = sys.stderr.isatty()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._done > self._done_before and time.monotonic() - self._started >= 0.5:
            self._show(f"in {format_duration(time.monotonic() - self._started)}", end="\n")

    def advance(self, count: int, note: str = "") -> None:
        self._done += count
        if count and time.monotonic() - self._shown >= (0.5 if self._at_terminal else 20):
            left = format_duration((self._total - self._done) / self._rate())
            self._show(f"{left} left{note}", end="" if self._at_terminal else "\n")

    def _rate(self) -> float:
        return (self._done - self._done_before) / max(time.monotonic() - self._started, 1e-6)

    def _show(self, ending: str, end: str) -> None:
        self._shown = time.monotonic()
        line = f"{self._task}: {self._done:,}/{self._total:,}, {self._rate():.1f}/s, {ending}"
        print(
            f"\r{line}\x1b[K" if self._at_terminal else line, end=end, file=sys.stderr, flush=True
        )
