"""What a zip reports of its run: in a status file if trapline packed it, and in its log."""

import re
from dataclasses import dataclass

from trapline.prediction.status import Timing, read_status
from trapline_harness.smoke.job import STATUS_FILE, Job, is_regular_file

_MAX_WARNING_COUNT, _MAX_LINE_LENGTH = 50, 1000
# A line that starts with the word, the warnings module's format, and the logging module's.
_WARNING = re.compile(r"(?i:warning\W+)(.+)|.*?\b(\w+Warning: .+)|(.*\bWARNING\b.*)")
_TENSORFLOW_GREETING = "before absl::InitializeLog()"
# The documented way for a zip without a status file to state this count.
_UNPREDICTED_ROW_COUNT = re.compile(r"(?m)^Rows without a prediction: (\d+)")
# Zips of format 2 log this, and advise an option of `pack` that no longer exists.
_LEGACY_ENGINE_WARNING = re.compile(
    r"The zip is packed for another Python or processor, .* It is for (.*); pack it with .*"
)
_LEGACY_ENGINE_EXPLANATION = (
    r"The zip was packed by an earlier release, for \1 only, so its engine was not tested. It ran "
    "on Keras: the time and memory below are those of a server with another Python or processor. "
    "Pack the run again to get a zip for every Python, or pass an --image that matches it."
)


@dataclass(frozen=True)
class ZipReport:
    warnings: list[str]
    unpredicted_row_count: int
    backends: tuple[str, ...] = ()
    timing: Timing | None = None


def read_zip_report(job: Job) -> ZipReport:
    log = job.log.read_text(encoding="utf-8", errors="replace")
    logged_warnings = _find_logged_warnings(log)
    if not is_regular_file(path := job.report_directory / STATUS_FILE):
        match = _UNPREDICTED_ROW_COUNT.search(log)
        return ZipReport(_deduplicate_warnings(logged_warnings), int(match[1]) if match else 0)
    status = read_status(path)
    return ZipReport(
        # Libraries write their warnings only to the log.
        _deduplicate_warnings([*map(_sanitize_line, status.warnings), *logged_warnings]),
        status.unpredicted_row_count,
        tuple(map(_sanitize_line, status.backends)),
        status.timing,
    )


def _sanitize_line(line: str) -> str:
    return "".join(filter(str.isprintable, line)).strip()[:_MAX_LINE_LENGTH]


def _find_logged_warnings(log: str) -> list[str]:
    lines = (line[: 2 * _MAX_LINE_LENGTH] for line in log.splitlines())
    matches = (_WARNING.match(line.strip()) for line in lines if _TENSORFLOW_GREETING not in line)
    warnings = (_sanitize_line(match[1] or match[2] or match[3]) for match in matches if match)
    return [_LEGACY_ENGINE_WARNING.sub(_LEGACY_ENGINE_EXPLANATION, each) for each in warnings]


def _deduplicate_warnings(warnings: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(warnings))
    if (omitted_count := len(distinct) - _MAX_WARNING_COUNT) > 0:
        distinct[_MAX_WARNING_COUNT:] = [f"The log has {omitted_count:,} more."]
    return distinct
