import json
import os
import re
import shutil
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
from tests.helpers import finish, photo, start, zip_of

from trapline_harness.smoke.container import run_in_container
from trapline_harness.smoke.images import ensure_image, find_container_tool
from trapline_harness.smoke.job import GUARD, Job
from trapline_train.storage import archives

GOOD = "seq_id,fox,empty\\na,0.5,0.5\\nb,0.0,1.0\\n"
WRITE = f"\nopen('submission.csv', 'w').write('{GOOD}')"


@pytest.fixture(scope="module", params=["process", "container"])
def engine(request):
    if request.param == "process":
        return "process"
    if not (found := find_container_tool("auto")):
        pytest.skip("neither Docker nor Podman answers")
    return found


@pytest.fixture
def smoke(cli, tmp_path):
    data = tmp_path / "data"
    photo(data / "a.jpg")
    (data / "submission_format.csv").write_text("seq_id,fox,empty\na,0.0,0.0\nb,0.0,0.0\n")
    original = (data / "a.jpg").read_bytes()

    def run(entries, engine, *options, fails=True, has_csv=False):
        archive = zip_of(
            tmp_path / "a.zip", {"main.py": entries} if isinstance(entries, str) else entries
        )
        options = ("--data", data, "--out", tmp_path / "out", "--engine", engine, *options)
        result = cli("smoke", archive, "--full-size=100", *options, fails=fails)
        assert (tmp_path / "out/submission.csv").exists() == (has_csv or not fails)
        assert (data / "a.jpg").read_bytes() == original and len(list(data.iterdir())) == 2
        return result.output

    return run


def test_any_competitors_zip_passes_and_gets_a_projection(smoke, engine, tmp_path):
    output = smoke("import os, pandas; print('uid', os.getuid())" + WRITE, engine, fails=False)
    assert "Passed: 2 valid rows" in output and "for 100 photos" in output and "160x120" in output
    assert ("no sandbox" in output) == (engine == "process")
    assert engine == "process" or "uid 0" not in (tmp_path / "out/log.txt").read_text()


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"folder/main.py": WRITE}, "Enclosing folder"),
        ({"main.py": WRITE, "../out.txt": ""}, "leave the folder"),
        ({"main.py": "", "submission.csv": GOOD}, "Stale output"),
    ],
)
def test_faults_of_the_archive(smoke, entries, message):
    assert message in smoke(entries, "process")


def test_an_archive_past_the_limit(smoke, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    assert "limit of 1,000 bytes" in smoke({"main.py": WRITE, "big": "0" * 2000}, "process")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import trapline", "Missing import"),
        ("import jinja2", "Missing import"),
        ("open('data/a.jpg', 'w')", "Write to data/"),
        ("try: open('data/new', 'w')\nexcept OSError: pass" + WRITE, "Write to data/"),
        (
            "import subprocess; subprocess.run('echo > data/a.jpg', shell=True, check=True)",
            "Write to data/",
        ),
        (WRITE + "\n1 / 0", "Crash"),
        ("pass", "No output"),
        (
            "open('submission.csv', 'w').write('seq_id,fox,empty\\na,0,1\\nb,0,1\\n')",
            "Integer columns",
        ),
        ("import time; held = b'x' * 900_000_000; time.sleep(30)", "Out of memory"),
    ],
)
def test_faults_of_the_run(smoke, engine, code, message):
    assert message in smoke(code, engine, "--memory=300m")


def test_a_projected_overrun_fails_and_leaves_the_csv_to_score(smoke, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("seq_id,fox,empty\na,1,0\nb,0,1\n")
    options = ("--full-size=5000", "--time-limit=10m", "--labels", labels)
    output = smoke("import time; time.sleep(0.2)" + WRITE, "process", *options, has_csv=True)
    assert "Too slow" in output and "past the limit of 10 min" in output and "Passed" not in output
    assert "AggLogLoss" in output


HOLD_MEMORY = "import time; held = b'x' * 150 * 2**20; time.sleep(3)"


@pytest.mark.parametrize(
    "code",
    [
        "len(b'x' * 300 * 2**20)",
        "import subprocess, sys\n"
        f"for child in [subprocess.Popen([sys.executable, '-c', {HOLD_MEMORY!r}]) for _ in 'ab']:"
        " child.wait()",
    ],
    ids=["a short spike", "two processes"],
)
def test_peak_memory_and_zip_size_are_reported(smoke, engine, tmp_path, code):
    output = smoke(code + WRITE, engine, "--memory=1g", fails=False)
    assert 300 < int(re.search(r"Peak memory: (\d+) MiB of 1,024 MiB", output)[1]) < 400
    assert f"Zip size: {(tmp_path / 'a.zip').stat().st_size} bytes" in output


def test_max_size_is_enforced(smoke):
    entries = {"main.py": WRITE, "weights.pt": "0" * 2_000_000}
    assert "largest parts: weights.pt (2.0 MB)" in smoke(entries, "process", "--max-size=2MB")
    assert "2.0 MB of 2.1 MB" in smoke(entries, "process", "--max-size=2MiB", fails=False)


def test_a_plain_process_sees_no_gpu(smoke):
    code = "import os; assert os.environ['CUDA_VISIBLE_DEVICES'] == ''"
    assert "Passed" in smoke(code + WRITE, "process", fails=False)


def test_changing_another_directory_named_data_passes(smoke, engine):
    code = """
import os, tempfile
with tempfile.TemporaryDirectory() as root:
    descriptor = os.open(root, os.O_RDONLY)
    os.mkdir("data", dir_fd=descriptor)
    os.close(os.open("data/a.jpg", os.O_CREAT | os.O_WRONLY, dir_fd=descriptor))
    os.chmod("data/a.jpg", 0o600, dir_fd=descriptor)
    os.rename("data/a.jpg", "data/b.jpg", src_dir_fd=descriptor, dst_dir_fd=descriptor)
    os.symlink(os.path.abspath("data"), root + "/data/link")
    os.symlink(os.path.abspath("data/a.jpg"), root + "/a.jpg")
"""
    assert "Passed" in smoke(code + WRITE, engine, fails=False)


def test_a_write_to_data_through_a_descriptor_is_caught(smoke, engine):
    code = "import os\ntry: os.remove('a.jpg', dir_fd=os.open('data', 0))\nexcept OSError: pass"
    assert "Write to data/" in smoke(code + WRITE, engine)


def test_a_crash_shows_the_zips_own_frames(smoke, engine):
    entries = {
        "main.py": "from package import table\n\ntable.read_column()",
        "package/table.py": "import pandas\ndef read_column():\n    pandas.DataFrame()['species']",
    }
    lines = smoke(entries, engine).splitlines()
    assert lines[-5:-1] == [
        "Error: Crash: main.py failed (exit code 1).",
        "  main.py, line 3, in <module>: table.read_column()",
        "  package/table.py, line 3, in read_column: pandas.DataFrame()['species']",
        "  KeyError: 'species'",
    ]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("\nimport absent", "main.py, line 2, in <module>: import absent"),
        ("\nx = (", "main.py, line 2: x = (\n  SyntaxError"),
    ],
)
def test_an_import_or_syntax_error_shows_its_line(smoke, code, expected):
    assert expected in smoke(code, "process")


def test_the_output_may_not_be_a_run(cli, head_run, head_zip, held):
    before = sorted(head_run.iterdir())
    error = cli("smoke", head_zip, "--data", held / "data", "--out", head_run, fails=True).stderr
    assert "Pass another path" in error and sorted(head_run.iterdir()) == before


def test_writing_outside_the_working_folder(smoke, engine, tmp_path):
    target = tmp_path / "stray" if engine == "process" else "/opt/stray"
    assert "outside the working folder" in smoke(f"open('{target}', 'w')", engine)
    assert not (tmp_path / "stray").exists()


def test_network_use_never_reaches_the_host(smoke, engine):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()}, 2)"
        assert "Network use" in smoke(code + WRITE, engine)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_time_out_leaves_nothing_running(smoke, engine):
    mark = uuid.uuid4().hex
    child = f"[sys.executable, '-c', 'import time; time.sleep(99)', '{mark}']"
    code = f"import subprocess, sys; subprocess.run({child}, start_new_session=True)"
    assert "Time-out" in smoke(code, engine, "--time-limit=3s")
    assert not [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


UNPACKING = """
cd /inference && python -m zipfile -e submission/submission.zip . && python main.py
cp submission.csv submission/; exit 0
"""


@pytest.mark.parametrize(
    ("script", "instructions"),
    [
        (UNPACKING, 'COPY entrypoint.sh .\nCMD ["sh", "entrypoint.sh"]'),
        (UNPACKING, "WORKDIR /\nCOPY entrypoint.sh /home/competitor/\nCMD sh ~/entrypoint.sh"),
        ('exec "$@"', 'COPY entrypoint.sh /opt/\nENTRYPOINT ["sh", "/opt/entrypoint.sh"]'),
    ],
    ids=["in the working folder", "in the user's home", "only activating"],
)
def test_an_organizers_image_with_its_own_entrypoint(smoke, engine, tmp_path, script, instructions):
    if engine == "process":
        assert "--image needs Docker or Podman" in smoke(WRITE, engine, "--image=theirs")
        return

    smoke(WRITE, engine, fails=False)  # which builds the image that theirs starts from
    (context := tmp_path / "image").mkdir()
    (context / "entrypoint.sh").write_text(f"export ACTIVATED=1\n{script}")
    (context / "Dockerfile").write_text(f"FROM trapline-runtime:cpu\n{instructions}\n")
    name = f"trapline-test-{uuid.uuid4().hex}"
    subprocess.run([engine, "build", "--quiet", f"--tag={name}", context], check=True)
    try:
        code = "import os; os.environ['ACTIVATED']" + WRITE
        assert "Passed" in smoke(code, engine, f"--image={name}", fails=False)
        assert "Crash" in smoke("1 / 0", engine, f"--image={name}")
    finally:
        subprocess.run([engine, "rmi", name], check=True)


def test_private_photos_are_read_and_stay_private(smoke, engine, tmp_path):
    (tmp_path / "data/a.jpg").chmod(0o600)
    assert "Passed" in smoke("open('data/a.jpg', 'rb').read()" + WRITE, engine, fails=False)
    assert (tmp_path / "data/a.jpg").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("engine", ["container"], indirect=True)
def test_what_the_containers_user_wrote_can_be_deleted_by_another(engine, tmp_path):
    if os.getuid():
        pytest.skip("the zip runs as the user who deletes its files")
    job = Job(Path(), tmp_path / "data", tmp_path / "scratch", tmp_path / "log", 60, 2**30)
    job.data.mkdir()
    job.work.mkdir(parents=True)
    (job.work / "main.py").write_text("import os; os.mkdir('private', 0o700)")
    run_in_container(job, engine, ensure_image(engine, gpu=False), gpu=False)
    assert (job.work / "private").stat().st_mode & 0o777 == 0o777


def test_a_process_needs_no_links_to_packages_and_keeps_their_metadata(smoke, monkeypatch):
    def refuse_folders(source, target, *_, link=os.symlink):
        assert not Path(source).is_dir(), "Windows wants a privilege for this"
        link(source, target)

    monkeypatch.setattr(os, "symlink", refuse_folders)
    code = """
import importlib.metadata, importlib.util, six, google.protobuf
assert importlib.metadata.version("numpy") and not importlib.util.find_spec("ai_edge_litert")
"""
    assert "Passed" in smoke({"main.py": code + WRITE, "six/notes": ""}, "process", fails=False)


def test_the_guard_loads_where_there_is_no_uname(tmp_path):
    code = f"""
import os, runpy
del os.uname
runpy.run_path({str(GUARD)!r})
open({str(tmp_path / "new")!r}, "w")
"""
    guarded = {"SMOKE_DATA": str(tmp_path / "data"), "SMOKE_WRITABLE": str(tmp_path)}
    guarded["SMOKE_REPORTS"] = str(tmp_path)
    finish(start(program=[sys.executable, "-B", "-c", code], **guarded))
    assert (tmp_path / "new").exists()


def test_our_zip_runs_on_the_seven_packages_and_is_scored(cli, engine, head_zip, held, tmp_path):
    options = ("--data", held / "data", "--out", tmp_path, "--labels", held / "test_labels.csv")
    output = cli("smoke", head_zip, *options, "--engine", engine, "--full-size=1000").stdout
    assert "within the limit" in output and "start-up included" not in output
    assert "Engine: LiteRT on the CPU" in output and "AggLogLoss" in output
    figures = json.loads(
        cli("score", tmp_path / "submission.csv", held / "test_labels.csv", "--json").stdout
    )
    assert figures["agg_log_loss"] < figures["priors"]["agg_log_loss"] / 2


def test_the_fast_engine_is_used_and_priors_are_never_handed_in(cli, head_run, held, tmp_path):
    cli("pack", head_run, "--out", tmp_path / "a.zip", "--precision=float32", "--time-limit=1s")
    data = shutil.copytree(held / "data", tmp_path / "data")
    options = ("--data", data, "--out", tmp_path / "out", "--engine=process")
    output = cli("smoke", tmp_path / "a.zip", *options, fails=True).output
    assert "time limit of 1 s ran out" in output
    assert "Engine: LiteRT" in (tmp_path / "out/log.txt").read_text()
