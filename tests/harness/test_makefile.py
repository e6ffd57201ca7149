"""The commands that make would run, for paths that have spaces."""

import shlex
import subprocess

from tests.helpers import ROOT


def planned(target, **variables):
    """Each trapline command's arguments, by its name."""
    settings = [f"{name}={value}" for name, value in variables.items()]
    command = ["make", "--dry-run", "--no-print-directory", target, *settings]
    plan = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    lines = map(shlex.split, plan.replace("\\\n", "").splitlines())
    return {words[1]: words[2:] for words in lines if words[0].endswith("/trapline")}


def option(arguments, name):
    return arguments[arguments.index(name) + 1]


def test_real_data_never_gets_the_demos_settings():
    commands = planned("pack", DATA="my photos", OUT="my results")
    assert list(commands) == ["train", "pack"]
    assert option(commands["train"], "--recipe") == "default"
    assert option(commands["train"], "--holdout-season") == ""
    assert option(commands["pack"], "--out") == "my results/my-photos-runs/default.zip"


def test_the_demo_keeps_its_paths_whole():
    commands = planned("demo", OUT="v1.2  my results")
    assert option(commands["train"], "--recipe") == "demo"
    assert commands["smoke"][0] == option(commands["pack"], "--out")
    assert option(commands["smoke"], "--out") == commands["smoke"][0].replace(".zip", "-smoke")


def test_limits_reach_pack_and_smoke():
    commands = planned("smoke", MAX_SIZE="500m", FULL_SIZE="2000", TIME_LIMIT="3h")
    for command in ("pack", "smoke"):
        assert option(commands[command], "--max-size") == "500m"
        assert option(commands[command], "--time-limit") == "3h"
    assert option(commands["smoke"], "--full-size") == "2000"
    assert not {"--max-size", "--full-size"} & set(planned("smoke")["smoke"])


def test_score_does_not_project_to_a_larger_test_set_unless_asked():
    for target in ("score", "demo"):
        assert option(planned(target)["smoke"], "--full-size") == "data"
    assert option(planned("score", FULL_SIZE="2000")["smoke"], "--full-size") == "2000"
