"""Why a zip failed: from its entries before the run, and from its log after it."""

import posixpath
import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise

from trapline.system.progress import format_duration
from trapline_harness.smoke.job import Job, Outcome, is_regular_file
from trapline_schema.errors import TraplineError, name_some

_NETWORK = "Network use: the server has no network, so pack all that the zip needs"
_DATA = "Write to data/: it is read-only on the server"
_MEMORY = "Out of memory"
# These fail the rehearsal even if the zip caught the error and went on.
_FATAL_SIGNS = {
    r"\[smoke guard\] network": _NETWORK,
    r"\[smoke guard\] data": _DATA,
}
_CRASH_SIGNS = {
    r"ModuleNotFoundError|ImportError": "Missing import: the runtime lacks a package",
    r"URLError|Connection\w*Error|gaierror|Network is unreachable|resolve host": _NETWORK,
    r"\bdata/.*(Read-only file|Permission denied)|Read-only file.*\bdata/": _DATA,
    r"Read-only file system": "Write outside the working folder: only it and /tmp are writable",
    r"PermissionError|Permission denied": "Permission denied: the server does not run it as root",
    r"MemoryError|ResourceExhaustedError|\bKilled\b": _MEMORY,
}
_TRACEBACK_HEADER = "Traceback (most recent call last)"
_FRAME = re.compile(r'[\s|]*File "(?P<path>[^"]+)", (?P<position>line \d+.*)')
_MAX_FRAME_COUNT = 6


def check_entries(archive: object, names: Sequence[str]) -> None:
    names = [name.removeprefix("./") for name in names]
    if "main.py" not in names:
        if nested := [name for name in names if name.endswith("/main.py")]:
            raise TraplineError(
                f"Enclosing folder: {archive} has {name_some(nested)}, but main.py must be at its "
                "root. Zip the folder's contents, not the folder."
            )
        raise TraplineError(f"{archive} has no main.py.")
    if "submission.csv" in names:
        raise TraplineError(
            f"Stale output: {archive} holds a submission.csv, which the server would hand in "
            "after a crash. Leave it out."
        )
    if any(name.split("/")[0] == "data" for name in names):
        raise TraplineError(f"{archive} holds data/, which the server's own data/ would hide.")


def check_outcome(job: Job, outcome: Outcome) -> None:
    with job.log.open(encoding="utf-8", errors="replace") as log:
        lines = [line.rstrip()[:400] for line in log if line.strip()]
    if cause := _cause(job, outcome, lines):
        raise TraplineError(f"{cause}\nThe log is {job.log}")


def _cause(job: Job, outcome: Outcome, lines: list[str]) -> str | None:
    if seen := _first_sign(_FATAL_SIGNS, lines):
        return seen
    if outcome.changed_data:
        return f"{_DATA}. It changed its copy of {name_some(outcome.changed_data)}."
    if outcome.timed_out:
        return f"Time-out: it was stopped at the time limit of {format_duration(job.seconds)}."
    if outcome.out_of_memory:
        return f"{_MEMORY}: it was killed at the limit of {job.memory_bytes / 2**20:,.0f} MiB."
    written = is_regular_file(outcome.output)
    if written and not outcome.exit_code:
        return None
    # Organizers' entrypoints exit with 0 after a crash.
    if outcome.exit_code or any(_FRAME.match(line) for line in lines):
        frames = _find_own_frames(job, outcome, lines)
        if sign := _first_sign(_CRASH_SIGNS, lines[-10:]):
            return "\n  ".join([sign, *frames])
        crash = f"Crash: main.py failed (exit code {outcome.exit_code})."
        return "\n  ".join([crash, *frames, *_find_error_message(lines)])
    nothing = "No output: main.py ended without writing ./submission.csv."
    return "\n  ".join([nothing, *lines[-3:]])


def _find_own_frames(job: Job, outcome: Outcome, lines: list[str]) -> list[str]:
    """Return the frames in the zip's own files, of the last traceback that has any."""
    own_files = {path.relative_to(job.work).as_posix() for path in job.work.rglob("*.py")}
    frames: list[str] = []
    for line, next_line in reversed(list(pairwise([*lines, ""]))):
        if frames and _TRACEBACK_HEADER in line:
            break
        if not (match := _FRAME.match(line)):
            continue
        name = match["path"].removeprefix(outcome.working_directory).replace("\\", "/")
        name = posixpath.normpath(name).lstrip("/")
        # Some organizers' entrypoints unpack the zip into src/.
        entry = name if name in own_files else name.removeprefix("src/")
        if entry in own_files:
            has_source = next_line.startswith("    ") and not _FRAME.match(next_line)
            source = f": {next_line.strip()}" if has_source else ""
            frames.insert(0, f"{entry}, {match['position']}{source}")
    if len(frames) > _MAX_FRAME_COUNT:
        frames[1 : 2 - _MAX_FRAME_COUNT] = ["..."]
    return frames


def _find_error_message(lines: list[str]) -> list[str]:
    """Return the start of the exception that ends the log's last traceback, or else its tail."""
    frame_indices = [index for index, line in enumerate(lines) if _FRAME.match(line)]
    following = lines[frame_indices[-1] :] if frame_indices else []
    message = list(dropwhile(lambda line: line.startswith(" "), following))
    # A traceback that was logged earlier may not be why the process ended.
    return message[:3] + message[3:][-3:] or lines[-3:]


def _first_sign(signs: dict[str, str], lines: list[str]) -> str | None:
    for pattern, cause in signs.items():
        for line in filter(re.compile(pattern).search, reversed(lines)):
            return f"{cause}.\n  {line.strip()}"
    return None
