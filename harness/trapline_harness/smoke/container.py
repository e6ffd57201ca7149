"""Running a zip in a container, under the scoring server's restrictions."""

import os
import shutil
import stat
import subprocess
import sys
import time
import uuid
from pathlib import Path, PurePosixPath

from trapline_harness.smoke.entrypoints import Start, read_start
from trapline_harness.smoke.images import ISOLATION, ask
from trapline_harness.smoke.job import Job, Outcome
from trapline_schema.errors import TraplineError

_TOOL_FAILED, _KILLED = 125, 137
_REPORT_DIRECTORY = "/smoke"


def run_in_container(job: Job, tool: str, image: str, gpu: bool) -> Outcome:
    start = read_start(tool, image)
    # As oneself, the zip reads one's private photos in place. An organizer's script needs its user.
    as_oneself = [] if start.unpacks else _as_oneself(tool)
    user = as_oneself or _as_servers_user(start)
    data = job.data if as_oneself else _readable_by_anyone(job)
    prepare = _hand_over_zip if start.unpacks else _run_main
    exchange, how = prepare(job, start, image)
    name = f"trapline-smoke-{uuid.uuid4().hex[:12]}"
    command = [tool, "run", "--rm", f"--name={name}", *user, *_restrictions(job, tool, gpu)]
    command += [_mount(data, f"{start.folder}/data", "ro")]
    command += [_mount(job.copy_guard(), "/guard", "ro"), "--env=PYTHONPATH=/guard"]
    command += ["--env=PYTHONUNBUFFERED=1", "--env=SMOKE_ISOLATED=1"]
    variables = job.prepare_reports(PurePosixPath(_REPORT_DIRECTORY))
    command += [f"--env={variable}={value}" for variable, value in variables.items()]
    command += [_mount(job.report_directory, _REPORT_DIRECTORY)]
    command += [f"--env=SMOKE_DATA={start.folder}/data", *how]
    for path in job.scratch.rglob("*"):
        path.chmod(0o777)
    try:
        exit_code, seconds = _wait(command, job, tool, name)
    finally:
        if not as_oneself:
            _open_up([exchange, job.report_directory], tool, image, user)
    if exit_code == _TOOL_FAILED:
        raise TraplineError(f"{tool} could not start the container; see {job.log}.")
    return Outcome(
        f"{tool}, image {image}",
        start.folder,
        exchange / "submission.csv",
        seconds,
        exit_code or 0,
        job.read_peak_memory(),
        timed_out=exit_code is None,
        out_of_memory=exit_code == _KILLED,
    )


def _hand_over_zip(job: Job, start: Start, image: str) -> tuple[Path, list[str]]:
    """The folder where the output will be, and the arguments that start the image's own script."""
    exchange = job.scratch / "submission"
    exchange.mkdir()
    shutil.copyfile(job.archive, exchange / "submission.zip")
    mount = _mount(exchange, f"{start.folder}/submission")
    return exchange, [mount, "--env=SMOKE_WRITABLE=/", image]


def _run_main(job: Job, start: Start, image: str) -> tuple[Path, list[str]]:
    """The folder where the output will be, and the arguments that start main.py."""
    (job.work / "data").mkdir()
    how = ["--read-only", "--tmpfs=/tmp:exec,mode=1777", "--env=HOME=/tmp"]
    how += [_mount(job.work, start.folder), f"--workdir={start.folder}"]
    how += [f"--env=SMOKE_WRITABLE={start.folder}:/tmp:/dev"]
    python = [image, "python"] if start.wraps else ["--entrypoint=python", image]
    return job.work, [*how, *python, "main.py"]


def _mount(source: Path, target: str, mode: str = "rw") -> str:
    return f"--volume={source.resolve()}:{target}:{mode}"


def _as_oneself(tool: str) -> list[str]:
    """The options that run a container as this user. None do where that would take being root."""
    if sys.platform == "win32":
        return []
    user, group = os.getuid(), os.getgid()
    if user == 0:
        return []
    if tool == "podman":
        return [f"--user={user}:{group}", "--userns=keep-id"]
    # Rootless or remapped, Docker turns every id but root's into a stranger's.
    security = ask(tool, "info", "--format", "{{json .SecurityOptions}}")
    if security is None or "name=rootless" in security or "name=userns" in security:
        return []
    return [f"--user={user}:{group}"]


def _as_servers_user(start: Start) -> list[str]:
    has_own_user = start.unpacks and start.user.partition(":")[0] not in ("0", "root")
    return [] if has_own_user else ["--user=1000:1000"]


def _readable_by_anyone(job: Job) -> Path:
    """The data, or a copy if some of it is private. The scratch folder keeps that from others."""
    for path in filter(Path.exists, (job.data, *job.data.rglob("*"))):
        needed = stat.S_IROTH | stat.S_IXOTH if path.is_dir() else stat.S_IROTH
        if path.stat().st_mode & needed != needed:
            reason = f"As the container's user may not read {path}"
            return job.copy_data(job.scratch / "data", reason)
    return job.data


def _open_up(directories: list[Path], tool: str, image: str, user: list[str]) -> None:
    """Let this user read and delete what the container's user wrote, which only that one can."""
    mounts = [_mount(path, f"/written/{index}") for index, path in enumerate(directories)]
    options = [*user, *ISOLATION, *mounts, "--entrypoint=chmod"]
    ask(tool, "run", "--rm", *options, image, "-R", "a+rwX", "/written")


def _restrictions(job: Job, tool: str, gpu: bool) -> list[str]:
    options = [*ISOLATION, "--shm-size=8g"]
    options += [f"--memory={job.memory_bytes}", f"--memory-swap={job.memory_bytes}"]
    if tool == "podman":
        options.append(f"--timeout={int(job.seconds) + 30}")  # in case this process is killed
    if gpu:
        options.append("--gpus=all" if tool == "docker" else "--device=nvidia.com/gpu=all")
    return options


def _wait(command: list[str], job: Job, tool: str, name: str) -> tuple[int | None, float]:
    started = time.monotonic()
    with job.log.open("wb") as log:
        # Podman leaves a file in its working folder when the memory runs out.
        client = subprocess.Popen(
            command, cwd=job.scratch, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            return client.wait(job.seconds), time.monotonic() - started
        except subprocess.TimeoutExpired:
            return None, time.monotonic() - started
        finally:
            if client.poll() is None:
                ask(tool, "kill", name)
                client.kill()
                client.wait()
                ask(tool, "rm", "--force", name)
