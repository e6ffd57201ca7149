import json
import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tests.helpers import TINY, finish, imported_modules, read, run_main, start

from trapline.models.engines import open_engine
from trapline.prediction import observer
from trapline_train.export import precision
from trapline_train.runs import assembly
from trapline_train.storage.run_folder import read_sample
from trapline_train.storage.stored_models import read_manifest


def test_a_zip_is_reproducible_and_says_what_it_was_trained_on(cli, voting_run, tmp_path):
    moved = shutil.copytree(
        voting_run, tmp_path / "moved", ignore=shutil.ignore_patterns("*.tflite")
    )
    other = start("pack", moved, "--out", tmp_path / "b.zip", "--precision=int8")
    output = cli("pack", voting_run, "--out", tmp_path / "a.zip", "--precision=int8").stdout
    finish(other)
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    assert "seasons 'S1', 'S2'" in output.splitlines()[-1] and "Held out: S3" in output
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {
            "engine",
            "main.py",
            "model",
            "trapline",
            "trapline_schema",
        }
        assert str(tmp_path.parent).encode() not in archive.read("model/manifest.json")


@pytest.mark.parametrize(("worse", "chosen"), [(0.01, "int8"), (0.03, "float32")])
def test_auto_takes_a_faster_form_only_within_two_percent(
    cli, head_run, tmp_path, monkeypatch, worse, chosen
):
    # As a run that was trained under JAX, which leaves the choice to `pack`.
    head_run = shutil.copytree(
        head_run, tmp_path / "run", ignore=shutil.ignore_patterns("*.tflite")
    )
    truth = read_sample(head_run / "validation.json").sequence_labels()

    def predict(model, *_, **__):
        """Every cell costs 0.1 in float32, and `worse` more in any other form."""
        is_exact = model.manifest.members[0].precision == "float32"
        right = np.exp(-0.1 * (1 if is_exact else 1 + worse))
        return SimpleNamespace(sequences=np.where(truth, right, 1 - right))

    monkeypatch.setattr(precision, "predict_frames", predict)
    output = cli("pack", head_run, "--out", tmp_path / "a.zip").stdout
    assert read_manifest(tmp_path / "a.zip").members[0].precision == chosen
    assert f": {chosen}, since" in output and f"int8 changes the loss by {worse:+.1%}" in output


def test_max_size_is_enforced_before_an_earlier_zip_is_replaced(cli, head_run, head_zip, tmp_path):
    earlier = shutil.copyfile(head_zip, tmp_path / "a.zip")
    options = ("--out", earlier, "--time-limit=1h")
    error = cli("pack", head_run, *options, "--max-size=1MB", fails=True).stderr
    assert "--max-size is 1,000,000 bytes" in error
    assert "largest parts: engine/linux-x86_64/libLiteRt.so (9.2 MB)" in error
    assert earlier.read_bytes() == head_zip.read_bytes() and list(tmp_path.iterdir()) == [earlier]
    cli("pack", head_run, *options, "--max-size=0.5GiB")
    assert read_manifest(earlier).time_limit_seconds == 3600
    assert "not a size" in cli("pack", head_run, *options, "--max-size=500", fails=True).stderr


def test_a_fine_tuned_run_is_packed_in_the_form_that_it_predicts_in(cli, voting_run, tmp_path):
    cli("pack", voting_run, "--out", tmp_path / "a.zip")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        packed = archive.read("model/network-1.tflite")
    assert packed == (voting_run / "network.tflite").read_bytes()


def test_the_zip_holds_only_modules_that_the_server_runs(head_zip, held, tmp_path):
    imported = imported_modules(run_main(head_zip, held / "data", tmp_path).stderr)
    with zipfile.ZipFile(head_zip) as archive:
        code = [name for name in archive.namelist() if name.endswith(".py")]
    code = [name for name in code if not name.startswith("engine/")]
    modules = {name[:-3].removesuffix("/__init__").replace("/", ".") for name in code}
    torch_modules = {f"trapline.models.torch_{name}" for name in ("engine", "graph", "operators")}
    assert modules - imported == {"main", "trapline.layers", *torch_modules}  # for other backends


def test_an_ensemble_scores_as_compare_says(
    cli, seasons_run, voting_run, synthetic, held, tmp_path, monkeypatch
):
    runs = (seasons_run / "checkpoints/01-S1", voting_run)
    weights = ("--weight=0.1,0.5", "--mirror-weight=0,0.4")
    cli(
        "pack",
        *runs,
        *weights,
        "--average-passes=gmean",
        "--out",
        tmp_path / "a.zip",
        "--precision=float32",
    )
    run_main(tmp_path / "a.zip", held / "data", tmp_path / "s")
    scored = json.loads(
        cli("score", tmp_path / "s/submission.csv", held / "test_labels.csv", "--json").stdout
    )
    assert "voting + mirror" in cli("compare", synthetic, *runs).stdout
    with monkeypatch.context() as patch:
        patch.setattr(observer, "decode", None)  # Another weighting opens no photo.
        rows = json.loads(cli("compare", synthetic, *runs, *weights, "--json").stdout)["rows"]
    assert [row["name"] for row in rows[4:]] == [
        f"ensemble, {how}" for how in ("mean", "gmean", "class-aware")
    ]
    assert rows[5]["agg_log_loss"] == pytest.approx(scored["agg_log_loss"], rel=0.01)
    low, high = rows[5]["difference_interval"]
    assert low < rows[5]["agg_log_loss"] - rows[0]["agg_log_loss"] < high


def test_fitted_weights_favour_the_better_model(cli, seasons_run, voting_run, synthetic):
    command = ("compare", synthetic, seasons_run / "checkpoints/01-S1", voting_run)
    results = json.loads(cli(*command, "--fit-weights", "--json").stdout)
    assert results["weight"][1] + results["mirror_weight"][1] > 0.8
    assert "trained on all of that data" in cli(*command, "--season=S1", fails=True).stderr


def test_one_command_trains_and_packs_the_winners_ensemble(cli, synthetic, held, tmp_path):
    cli(
        "ensemble",
        synthetic,
        "--out",
        tmp_path / "e",
        *TINY,
        "--holdout-season=S3",
        "--precision=float32",
    )
    members = read_manifest(tmp_path / "e/submission.zip").members
    assert [(m.weight, m.mirror_weight) for m in members] == [(0.4, 0.4)] + [(0.05, 0)] * 4
    assert run_main(tmp_path / "e/submission.zip", held / "data", tmp_path / "s").returncode == 0
    before = (tmp_path / "e/seresnext50-seasons/checkpoints/01-S1/network.keras").read_bytes()
    assert (tmp_path / "s/model/network-2.keras").read_bytes() == before
    assert len(read(tmp_path / "s/submission.csv")) == 48


def test_litert_gives_the_same_features(cli, head_run, tmp_path):
    cli("export", head_run, "--out", tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (1, 40, 40, 3), np.uint8)
    lite = tf.lite.Interpreter(str(tmp_path / "network.tflite")).get_signature_runner(
        "serving_default"
    )
    (features,) = lite(pixels=pixels).values()
    np.testing.assert_allclose(features, open_engine(head_run, "network")(pixels)[0], atol=1e-4)
    assert (tmp_path / "head.npz").exists()


def test_an_ensembles_review_threshold_is_measured_or_else_flags_everything(
    cli, train, head_run, tmp_path, monkeypatch
):
    other = train(tmp_path / "other", "default", "--set=head.ridge=1")
    tried = []
    monkeypatch.setattr(assembly, "review_thresholds", lambda *a: tried.append(a) or (0.7, 0.8))
    cli("pack", head_run, other, "--out", tmp_path / "a.zip")
    manifest = read_manifest(tmp_path / "a.zip")
    assert (manifest.review_below, manifest.review_empty_below) == (0.7, 0.8)
    assert tried[0][0].equals(read_sample(head_run / "validation.json").sequence_labels())
    (other / "validation.json").unlink()
    assert "flag every photo" in cli("pack", head_run, other, "--out", tmp_path / "a.zip").stderr
    assert read_manifest(tmp_path / "a.zip").review_below == 1
