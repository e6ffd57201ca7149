"""What a command leaves behind when it is stopped."""

import signal
import sys
import time

import pytest
from tests.helpers import TRAPLINE, finish, photo, start, zip_of

# `trapline`, halting until the file `go` exists, once pack's zip is written but not yet in place.
PAUSING = """
import os, pathlib, time
from trapline_harness.cli import main

signs, flush = pathlib.Path(os.environ["SIGNS"]), os.fsync
def pause(descriptor):
    flush(descriptor)
    if os.fstat(descriptor).st_size > 5_000_000:
        (signs / str(os.getpid())).touch()
        while not (signs / "go").exists():
            time.sleep(0.05)
os.fsync = pause
main()
"""


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)
    return process


@pytest.fixture
def paused_pack(head_run, tmp_path):
    started = []

    def run(out):
        arguments = ("pack", head_run, "--out", out, "--precision=float32")
        pack = start(*arguments, program=[sys.executable, "-c", PAUSING], SIGNS=str(tmp_path))
        started.append(pack)
        return wait_for(pack, (tmp_path / str(pack.pid)).exists)

    yield run
    (tmp_path / "go").touch()
    for pack in started:
        with pack:
            pack.wait()


@pytest.fixture
def running_smoke(tmp_path):
    """Start a rehearsal whose zip runs until the file `go` exists."""
    photo(tmp_path / "data/a.jpg")
    (tmp_path / "data/submission_format.csv").write_text("seq_id,fox\na,0.5\n")
    (tmp_path / "temporary").mkdir()
    code = f"""
import os, shutil, time
print("running")
while not os.path.exists({str(tmp_path / "go")!r}): time.sleep(0.05)
shutil.copyfile("data/submission_format.csv", "submission.csv")
"""
    archive, started = zip_of(tmp_path / "a.zip", {"main.py": code}), []

    def run(name, program=TRAPLINE):
        options = ("--data", tmp_path / "data", "--out", tmp_path / name, "--engine=process")
        options += ("--full-size=data",)
        temporary, log = str(tmp_path / "temporary"), tmp_path / name / "log.txt"
        smoke = start("smoke", archive, *options, program=program, TMPDIR=temporary)
        started.append(smoke)
        return wait_for(smoke, lambda: log.exists() and "running" in log.read_text())

    yield run
    (tmp_path / "go").touch()
    for smoke in started:
        with smoke:
            smoke.wait()


def test_a_terminated_pack_leaves_nothing(paused_pack, tmp_path):
    pack = paused_pack(tmp_path / "zips/a.zip")
    pack.terminate()
    assert pack.wait() == 128 + signal.SIGTERM
    assert list((tmp_path / "zips").iterdir()) == []


def test_pack_clears_up_after_a_killed_pack_and_spares_a_running_one(paused_pack, tmp_path):
    zips = tmp_path / "zips"
    (zips / ".pack-notes").mkdir(parents=True)
    running, killed = paused_pack(zips / "a.zip"), paused_pack(zips / "b.zip")
    killed.kill()
    killed.wait()
    later = paused_pack(zips / "c.zip")
    (tmp_path / "go").touch()
    finish(running)
    finish(later)
    assert sorted(path.name for path in zips.iterdir()) == [".pack-notes", "a.zip", "c.zip"]
    assert (zips / "a.zip").read_bytes() == (zips / "c.zip").read_bytes()


def test_smoke_clears_up_after_a_killed_smoke(running_smoke, tmp_path):
    killed = running_smoke("first")
    killed.kill()
    killed.wait()
    later = running_smoke("second")
    later.terminate()
    assert later.wait() == 128 + signal.SIGTERM
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_command_under_nohup_outlives_its_terminal(running_smoke, tmp_path):
    smoke = running_smoke("out", program=["nohup", *TRAPLINE])
    smoke.send_signal(signal.SIGHUP)
    (tmp_path / "go").touch()
    assert "Passed" in finish(smoke)
