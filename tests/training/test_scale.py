"""Several devices and several machines give what one does.

Ray runs only on test hosts, which have no way out.
"""

import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import psutil
import pytest
from tests.helpers import ROOT, SAVING_OFTEN, TINY, finish, read, start
from tests.hosts import linked_hosts, new_host
from tests.training.test_fine_tuning import weights

from trapline_train.storage.run_folder import read_history

# Adam would hide a gradient that is scaled wrongly.
SGD = ["--recipe=efficientnet-b3", *TINY, "--holdout-season=S2,S3", "--set=training.optimizer=sgd"]
SGD += ["--set=training.dropout=0", "--set=training.schedule.peak=0.01"]
HEAD, OTHER = "10.77.0.1", "10.77.0.2"
RAY = f"--ray={HEAD}:6379"
TOKEN = ".ray/auth_token"
# As on a CPU for which TensorFlow turns oneDNN on, and says so.
ONE_DNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")


@pytest.mark.parametrize("accumulation", [1, 3])
def test_two_devices_train_as_one(cli, synthetic, tmp_path, accumulation):
    command = ["train", synthetic, *SGD, f"--set=training.accumulation={accumulation}", "--out"]
    spread = start(
        *command, tmp_path / "two", program=[sys.executable, "-m", "tests.training.two_devices"]
    )
    cli(*command, tmp_path / "one")
    assert "Training on 2 devices" in finish(spread)
    np.testing.assert_allclose(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-5)


# The caller's Ray is spied on where a patch would be in force: while it starts or connects.
UNPATCHED_CALLER = """
import os
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
import ray
from ray._private.node import Node

def init(*arguments, init=ray.init, method=Node.start_api_server, **options):
    assert Node.start_api_server is method, "Ray is patched"
    return init(*arguments, **options)

ray.init = init
import trapline_harness.__main__
"""


def test_a_worker_keeps_to_the_share_of_cores_that_it_is_given_after_its_imports():
    script = (
        "import os, trapline_train.machines.cluster, trapline.system.hardware as hardware;"
        "os.environ['TRAPLINE_THREADS'] = '1'; print(hardware.cpu_count())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"


@needs_ray
def test_ray_local_predicts_alike_in_private_and_leaves_nothing(cli, head_run, synthetic, tmp_path):
    cli("predict", head_run, synthetic, "--out", tmp_path / "plain")
    command = ["predict", head_run, synthetic, "--out", tmp_path / "ray", "--ray=local"]
    with new_host() as host:
        process, listening = host.start("python", "-c", UNPATCHED_CALLER, *command), set()
        while process.poll() is None:
            table = host.run("ss", "-Hltn")
            listening |= {line.split()[3].rpartition(":")[0] for line in table.splitlines()}
            assert not host.processes("dashboard.py")
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        finish(process)
        assert not list(host.home.iterdir()) and not host.processes("gcs_server")
    assert listening and listening <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}
    for name in ("images.csv", "sequences.csv", "events.csv"):
        assert read(tmp_path / "ray" / name).equals(read(tmp_path / "plain" / name))


def documented():
    """The commands of the page's three blocks: for the first machine, the others, and any."""
    page = (ROOT / "docs/scaling.md").read_text().replace("HEAD", HEAD)
    blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    return [list(map(shlex.split, block.splitlines())) for block in blocks]


def failure(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 1 and "Traceback" not in output, output
    return output


@pytest.fixture(scope="module")
def hosts():
    with linked_hosts(HEAD, OTHER) as pair:
        yield pair


@pytest.fixture(scope="module")
def cluster(hosts):
    """Two new machines, set up as documented."""
    pytest.importorskip("ray")
    (head, other), (on_head, on_others, _) = hosts, documented()
    for command in on_head:
        head.run(*command, **ONE_DNN)
    (other.home / TOKEN).parent.mkdir()
    shutil.copy(head.home / TOKEN, other.home / TOKEN)
    for command in on_others:
        other.run(*command, **ONE_DNN)
    return hosts


def test_an_overflow_on_the_second_machine_skips_the_update(hosts):
    workers = {"worker": [f"{HEAD}:7000", f"{OTHER}:7000"]}
    processes = [
        host.start(
            *("python", "-m", "tests.training.overflow"),
            TF_CONFIG=json.dumps({"cluster": workers, "task": {"type": "worker", "index": at}}),
        )
        for at, host in enumerate(hosts)
    ]
    assert all("was skipped" in finish(process) for process in reversed(processes))


def test_the_cluster_has_no_dashboard_process(cluster):
    head, _ = cluster
    assert head.processes("gcs_server") and not head.processes("dashboard.py")


@pytest.mark.parametrize("token", [{}, {"RAY_AUTH_TOKEN": "wrong"}], ids=["missing", "wrong"])
def test_a_missing_or_wrong_token_is_explained(cluster, head_run, synthetic, tmp_path, token):
    (_, other), (_, (join,), _) = cluster, documented()
    predict = ["trapline", "predict", head_run, synthetic, "--out", tmp_path / "out", RAY]
    for command in (join, predict):
        output = failure(other.start(*command, HOME=str(tmp_path), **token))
        assert f"Copy ~/{TOKEN} here" in output.splitlines()[-1]


def test_the_documented_commands_give_what_one_machine_does(
    cli, cluster, head_run, synthetic, tmp_path
):
    (_, other), (*_, (train, predict)) = cluster, documented()
    for name in ("DATA", "cards"):
        (tmp_path / name).symlink_to(synthetic)
    there = {"cwd": tmp_path, "TRAPLINE_CACHE": str(tmp_path / "cache")}
    assert "Extracting features" in other.run(*train, *TINY, "--holdout-season=S3", **there)
    spread, plain = (
        np.load(run / "head.npz")["regression.coefficients"] for run in (tmp_path / "run", head_run)
    )
    np.testing.assert_allclose(spread, plain, atol=1e-5)
    assert "Using 2 Ray workers" in other.run(*predict, **there)
    cli("predict", tmp_path / "run", tmp_path / "cards", "--out", tmp_path / "plain")
    assert read(tmp_path / "survey/images.csv").equals(read(tmp_path / "plain/images.csv"))


def test_a_killed_worker_and_a_killed_driver_lose_nothing(
    cli, cluster, voting_run, synthetic, tmp_path
):
    cli("predict", voting_run, synthetic, "--out", tmp_path / "plain")
    (head, other), out = cluster, tmp_path / "ray"
    command = ("python", "-c", SAVING_OFTEN, "predict", voting_run, synthetic, "--out", out, RAY)
    driver = head.start(*command)
    while not any(out.glob("saved/*/0*.npz")):
        assert driver.poll() is None, driver.stdout.read()
    psutil.Process(driver.pid).children()[0].kill()  # The parent is only nsenter.
    driver.communicate()
    assert not (out / "images.csv").exists()
    saved, driver = len(list(out.glob("saved/*/0*.npz"))), head.start(*command)
    while len(list(out.glob("saved/*/0*.npz"))) == saved:
        assert driver.poll() is None, driver.stdout.read()
    workers = head.processes("MapWorker") + other.processes("MapWorker")
    max(workers, key=psutil.Process.create_time).kill()
    assert "done before" in finish(driver)
    for name in ("images.csv", "sequences.csv"):
        assert read(out / name).equals(read(tmp_path / "plain" / name))


@pytest.mark.parametrize("accumulation", [1, 3])
def test_two_machines_train_as_one(cli, cluster, synthetic, tmp_path, accumulation):
    head, _ = cluster
    command = ["train", synthetic, *SGD, f"--set=training.accumulation={accumulation}"]
    command += ["--epochs=2"] if accumulation == 1 else []  # The cluster then crops too.
    spread = head.start("trapline", *command, "--out", tmp_path / "two", RAY, **ONE_DNN)
    cli(*command, "--out", tmp_path / "one")
    output = finish(spread)
    assert "Using 2 Ray workers" in output
    assert not re.search(r"absl::|\b[IWE]0000 |INFO:tensorflow|Traceback|State API", output), output
    np.testing.assert_allclose(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-5)
    assert (
        read_history(tmp_path / "two").skipped_frames
        == read_history(tmp_path / "one").skipped_frames
        > 0
    )
