"""Running a zip as a plain process, where there is no container engine."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from trapline.system.console import log
from trapline_harness.smoke.environment import bare_python
from trapline_harness.smoke.job import Job, Outcome

# Programs on Windows cannot start, or open a socket, without these.
_SYSTEM_VARIABLES = ("SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE")
_NO_SANDBOX = (
    "This mode is no sandbox: the zip runs as you, with your package versions, and can read your "
    "files. Network use and writes outside its folder are caught only in Python code, memory is "
    "sampled and not capped, and /inference does not exist. Run only zips that you trust."
)


def run_as_process(job: Job, extra_packages: tuple[str, ...] = ()) -> Outcome:
    log.warning("Running as a plain process. %s", _NO_SANDBOX)
    python = bare_python(job.scratch / "python", extra_packages)
    data, temporary = job.copy_data(job.work / "data", "Without a container"), job.scratch / "tmp"
    temporary.mkdir()
    before = _snapshot(data)
    environment = {
        **{name: os.environ[name] for name in _SYSTEM_VARIABLES if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(temporary)),
        "PATH": os.pathsep.join([str(python.parent), os.defpath]),
        **job.prepare_reports(job.report_directory),
        "CUDA_VISIBLE_DEVICES": "",
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONPATH": str(job.copy_guard()),
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "SMOKE_DATA": str(data),
        "SMOKE_WRITABLE": os.pathsep.join([str(job.work), str(temporary), "/dev", os.devnull]),
    }
    started = time.monotonic()
    timed_out = out_of_memory = False
    peak_memory_bytes = 0
    with job.log.open("wb") as output:
        main = psutil.Popen(
            [python, "main.py"],
            cwd=job.work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while main.poll() is None and not (timed_out or out_of_memory):
                timed_out = time.monotonic() - started > job.seconds
                peak_memory_bytes = max(peak_memory_bytes, _memory(main))
                out_of_memory = peak_memory_bytes > job.memory_bytes
                time.sleep(0.1)
        finally:
            seconds = time.monotonic() - started
            _stop_all(main, job.scratch)
    peak_memory_bytes = max(peak_memory_bytes, job.read_peak_memory())
    changed = sorted({name for name, *_ in before ^ _snapshot(data)})
    return Outcome(
        "a plain process with the seven packages",
        str(job.work),
        job.work / "submission.csv",
        seconds,
        main.wait(),
        peak_memory_bytes,
        timed_out,
        peak_memory_bytes > job.memory_bytes,
        tuple(changed),
    )


def _snapshot(folder: Path) -> set[tuple[str, int, int]]:
    files = ((path, path.stat()) for path in folder.rglob("*") if path.is_file())
    return {(str(path.relative_to(folder)), stat.st_size, stat.st_mtime_ns) for path, stat in files}


def _memory(main: psutil.Process) -> int:
    used = 0
    with suppress(psutil.Error):
        for process in (main, *main.children(recursive=True)):
            used += process.memory_info().rss
    return used


def _stop_all(main: psutil.Process, scratch: Path) -> None:
    """Kill all that the zip started.

    A child that detached itself still has the zip's working folder or environment.
    """
    stopped = []
    for process in psutil.process_iter(["cwd", "environ"]):
        marks = (process.info["cwd"], (process.info["environ"] or {}).get("SMOKE_DATA"))
        with suppress(psutil.Error, OSError):
            inside = any(mark and Path(mark).is_relative_to(scratch) for mark in marks)
            if inside or _started_by(main, process):
                process.kill()
                if process.pid != main.pid:
                    stopped.append(process)
    psutil.wait_procs(stopped, timeout=2)


def _started_by(main: psutil.Process, process: psutil.Process) -> bool:
    if sys.platform == "win32":
        return main in (process, *process.parents())
    return bool(os.getsid(process.pid) == main.pid)
