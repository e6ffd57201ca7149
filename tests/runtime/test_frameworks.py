"""What TensorFlow and LiteRT may say, send and store, each in a process of its own."""

import re
import subprocess
import sys

import pytest
from tests.helpers import ROOT, TINY, TRAPLINE, run_main
from tests.hosts import new_host

CHATTER = re.compile(
    r"absl::|XNNPACK|\b[IWE]0000 |oneDNN|cuInit|XLA|Source Location|:tensorflow:|:absl:"
)
PREAMBLE = "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR"


@pytest.fixture
def talkative(monkeypatch):
    """As on a CPU that gets oneDNN, in the child of a process that has imported TensorFlow."""
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def stderr_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_training_and_exporting_show_no_chatter(talkative, synthetic, tmp_path):
    run, recipe = tmp_path / "run", "--recipe=efficientnet-b3"
    training = stderr_of(*TRAPLINE, "train", synthetic, "--out", run, recipe, *TINY)
    assert "Training on" in training and not CHATTER.search(training), training
    assert stderr_of(*TRAPLINE, "export", run, "--out", tmp_path / "lite") == ""


def test_the_zips_log_has_no_chatter(talkative, head_zip, held, tmp_path):
    lines = run_main(head_zip, held / "data", tmp_path / "zip").stderr.splitlines()
    log = "\n".join(line for line in lines if not line.startswith("import time:"))
    assert "Engine: LiteRT" in log and "Wrote" in log and not CHATTER.search(log), log


@pytest.mark.parametrize(
    ("ending", "last_words"), [("os.abort()", ""), ("import absent", "No module named 'absent'")]
)
def test_an_error_while_tensorflow_loads_gets_through(talkative, tmp_path, ending, last_words):
    fatal = "F0000 00:00:1.2 3 cpu_feature_guard.cc:4] This CPU lacks AVX."
    said = f"{PREAMBLE}\nI0000 00:00:1.2 3 port.cc:4] oneDNN is on.\n{fatal}\n".encode()
    (tmp_path / "keras.py").write_text(f"import os; os.write(2, {said!r}); {ending}")
    command = [sys.executable, "-c", "from trapline.models.frameworks import *; import_keras()"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode and result.stderr.startswith(fatal) and last_words in result.stderr


LIBRARY_CALLER = """
import sys

def refuse_the_network(event, details):
    if event in ("urllib.Request", "socket.getaddrinfo", "socket.connect"):
        print("It tried to send:", details)
        raise OSError

sys.addaudithook(refuse_the_network)
import trapline

print("Photos:", len(trapline.predict(*sys.argv[1:])))
"""


def test_a_library_caller_sends_and_stores_nothing(head_run, synthetic):
    with new_host() as host:
        output = host.run("python", "-c", LIBRARY_CALLER, head_run, synthetic, CI="")
        assert not list(host.home.iterdir())
    assert "Photos:" in output and "tried to send" not in output
