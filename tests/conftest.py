import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from playwright.sync_api import sync_playwright
from tests.helpers import TINY
from tests.skip_policy import MISSING_SAMPLES_REASON

from trapline_harness.cli import main
from trapline_harness.synthetic import generate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("TRAPLINE_SAMPLES"):
        pytest.skip(MISSING_SAMPLES_REASON)
    return Path(os.environ["TRAPLINE_SAMPLES"]).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process. It must succeed, unless `fails` is set."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["TRAPLINE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def synthetic(shared):
    generate(shared / "synthetic", bursts=8)
    return shared / "synthetic"


@pytest.fixture(scope="session")
def train(cli, synthetic):
    """Train a recipe on a tiny backbone, with S3 held out."""

    def run(out, recipe, *more):
        cli(
            "train",
            synthetic,
            "--out",
            out,
            "--recipe",
            recipe,
            "--holdout-season=S3",
            *TINY,
            *more,
        )
        return out

    return run


@pytest.fixture(scope="session")
def voting_run(train, shared):
    quick = ("--set=view.min_crop=128", "--set=training.batch_size=8")
    return train(shared / "voting", "inceptionv3", "--epochs=8", *quick)


@pytest.fixture(scope="session")
def seasons_run(train, shared):
    return train(shared / "seasons", "efficientnet-b1", "--set=training.schedule.peak=0.01")


@pytest.fixture(scope="session")
def head_run(train, shared):
    return train(shared / "head", "default")


@pytest.fixture(scope="session")
def held(cli, synthetic, shared):
    cli("holdout", synthetic, "--season", "S3", "--out", shared / "held", "--with-detections")
    return shared / "held"


@pytest.fixture(scope="session")
def head_zip(cli, head_run, shared):
    cli("pack", head_run, "--out", shared / "head.zip", "--precision", "float32")
    return shared / "head.zip"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
