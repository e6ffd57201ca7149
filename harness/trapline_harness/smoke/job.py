"""What a rehearsal is given and what comes of it, whichever way it is run."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from trapline.prediction import status
from trapline_schema.errors import TraplineError

GUARD = Path(__file__).with_name("guard") / "sitecustomize.py"
STATUS_FILE = "status.json"


def is_regular_file(path: Path) -> bool:
    """A zip's output could be a link to one of the host's files."""
    return path.is_file() and not path.is_symlink()


@dataclass(frozen=True)
class Job:
    """What one rehearsal is given.

    `scratch` is an empty folder that is deleted afterwards.
    """

    archive: Path
    data: Path
    scratch: Path
    log: Path
    seconds: float
    memory_bytes: int
    full_size: int | None = None

    @property
    def work(self) -> Path:
        return self.scratch / "inference"

    @property
    def report_directory(self) -> Path:
        """Where the zip writes its status file, and the guard its memory measurements."""
        return self.scratch / "report"

    def prepare_reports(self, path_seen_by_zip: PurePath) -> dict[str, str]:
        """Create `report_directory`, and return the environment variables that point to it."""
        self.report_directory.mkdir()
        return {
            "SMOKE_REPORTS": str(path_seen_by_zip),
            status.PATH_VARIABLE: str(path_seen_by_zip / STATUS_FILE),
            status.FULL_SIZE_VARIABLE: str(self.full_size or 0),
        }

    def read_peak_memory(self) -> int:
        """Return the guard's largest measurement in bytes, or 0 if it made none."""
        peak = 0
        for path in filter(is_regular_file, self.report_directory.glob("memory-*")):
            with suppress(ValueError):  # Its process was killed while it wrote.
                peak = max(peak, int(path.read_bytes()))
        return peak

    def copy_guard(self) -> Path:
        folder = self.scratch / "guard"
        folder.mkdir()
        shutil.copyfile(GUARD, folder / GUARD.name)
        return folder

    def copy_data(self, target: Path, reason: str) -> Path:
        """Copy the data for the zip. A link would let a write through to the user's photos."""
        size = sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file())
        if size > shutil.disk_usage(self.scratch).free:
            raise TraplineError(
                f"{reason}, the zip gets a copy of {self.data}, and there is no room for its "
                f"{size / 1e9:.1f} GB. Make a smaller one with `trapline holdout --limit`."
            )
        shutil.copytree(self.data, target, ignore_dangling_symlinks=True)
        return target


@dataclass(frozen=True)
class Outcome:
    """`working_directory` is the path as the zip saw it. `peak_memory_bytes` is 0 if unknown."""

    setting: str
    working_directory: str
    output: Path
    seconds: float
    exit_code: int
    peak_memory_bytes: int
    timed_out: bool = False
    out_of_memory: bool = False
    changed_data: tuple[str, ...] = ()
