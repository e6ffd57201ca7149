"""One rehearsal from start to end: unpack, run, validate, and project the time."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from trapline.io.files import atomic_path
from trapline.models.model import MANIFEST
from trapline.prediction.template import find_template
from trapline.system.console import log
from trapline.system.progress import format_duration
from trapline_harness.smoke.diagnosis import check_entries, check_outcome
from trapline_harness.smoke.job import Job, Outcome
from trapline_harness.smoke.projection import (
    Measurement,
    Projection,
    describe_sample,
    list_test_images,
    project_run_time,
)
from trapline_harness.smoke.runners import select_runner
from trapline_harness.smoke.validation import validate_submission
from trapline_harness.smoke.verdict import judge_predictions
from trapline_harness.smoke.zip_report import ZipReport, read_zip_report
from trapline_harness.zip_size import check_zip_size, format_size
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import Manifest
from trapline_train.storage.archives import open_archive
from trapline_train.storage.scratch import scratch_folder
from trapline_train.storage.stored_models import read_manifest, write_manifest

SUBMISSION, LOG = "submission.csv", "log.txt"


@dataclass(frozen=True)
class Server:
    """The scoring server to imitate. With no `full_size`, the test data is its whole test set."""

    tool: str = "auto"
    image: str | None = None
    gpu: bool = False
    seconds: float = 8 * 3600
    memory_bytes: int = 8 * 2**30
    full_size: int | None = 500_000
    max_zip_size: int | None = None


@dataclass(frozen=True)
class SmokeResult:
    """The findings of a run that wrote a valid CSV. `failure` is that of its projected run time."""

    lines: list[str]
    failure: str | None


def rehearse(archive: Path, data: Path, out: Path, server: Server) -> SmokeResult:
    """Leave submission.csv and log.txt in `out`. Raise TraplineError if there is no valid CSV."""
    template = find_template(data)
    if out.resolve().is_relative_to(data.resolve()):
        raise TraplineError(f"{out} is inside {data}, which must stay as it is.")
    _set_aside_earlier_results(out)
    with scratch_folder("trapline-smoke-") as scratch:
        manifest = _find_manifest(archive)
        # Given the full size, a zip times its degraded speed, which matters only for this limit.
        can_degrade = manifest and manifest.time_limit_seconds <= server.seconds
        limits = (server.seconds, server.memory_bytes, server.full_size if can_degrade else None)
        job = Job(archive, data, scratch.resolve(), out / LOG, *limits)
        with open_archive(archive) as opened:
            check_entries(archive, opened.namelist())
            check_zip_size(archive, server.max_zip_size)
            opened.extractall(job.work)
        runner = select_runner(job, server.tool, server.image, server.gpu)
        log.info("Running %s; follow it in %s.", archive, job.log)
        outcome = runner.run(job)
        check_outcome(job, outcome)
        report = read_zip_report(job)
        try:
            row_count = validate_submission(outcome.output, template)
            warnings = judge_predictions(outcome.output, template, report)
        except TraplineError:
            shutil.copyfile(outcome.output, out / "rejected.csv")
            raise
        with atomic_path(out / SUBMISSION) as draft:
            shutil.copyfile(outcome.output, draft)
    if manifest:
        write_manifest(out, manifest)
    warnings += [f"Warning: {warning}" for warning in runner.warnings]
    seconds = outcome.seconds - (report.timing.benchmark_seconds if report.timing else 0)
    projection = _build_projection(data, seconds, report, row_count, server)
    lines = [
        f"{_format_status(projection, warnings)}: {row_count:,} valid rows in {out / SUBMISSION}",
        *warnings,
        f"Ran in {outcome.setting}, for {format_duration(seconds)}.",
        *([f"Engine: {'; '.join(report.backends)}."] if report.backends else []),
        _describe_resources(archive, outcome, server),
        *projection.lines,
    ]
    return SmokeResult(lines, projection.failure)


def _find_manifest(archive: Path) -> Manifest | None:
    try:
        return read_manifest(archive)
    except TraplineError:  # Other competitors' zips have none.
        return None


def _format_status(projection: Projection, warnings: list[str]) -> str:
    if projection.failure:
        return "Failed on projected time"
    if projection.will_degrade:
        return "Passed, but the zip will degrade to meet its time limit"
    return "Passed, but read the warnings" if warnings else "Passed"


def _describe_resources(archive: Path, outcome: Outcome, server: Server) -> str:
    peak = f"{outcome.peak_memory_bytes / 2**20:,.0f} MiB of {server.memory_bytes / 2**20:,.0f} MiB"
    size_limit = f" of {format_size(server.max_zip_size)}" if server.max_zip_size else ""
    return (
        f"Peak memory: {peak if outcome.peak_memory_bytes else 'not measured'}. "
        f"Zip size: {format_size(archive.stat().st_size)}{size_limit}."
    )


def _build_projection(
    data: Path, seconds: float, report: ZipReport, row_count: int, server: Server
) -> Projection:
    images = list_test_images(data)
    image_count = report.timing.image_count if report.timing else len(images)
    if not image_count:
        return Projection([f"The run time was not projected: {data} has no photos."])
    unpredicted_fraction = report.unpredicted_row_count / row_count
    measurement = Measurement(seconds, image_count, report.timing, unpredicted_fraction)
    projection = project_run_time(measurement, server.full_size, server.seconds)
    return replace(projection, lines=describe_sample(measurement, images) + projection.lines)


def _set_aside_earlier_results(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    names = (SUBMISSION, LOG, MANIFEST, "rejected.csv")
    if earlier := [out / name for name in names if (out / name).exists()]:
        folder = Path(tempfile.mkdtemp(prefix="earlier-", dir=out))
        for path in earlier:
            path.rename(folder / path.name)
        log.info("%s held earlier results; they are now in %s.", out, folder)
