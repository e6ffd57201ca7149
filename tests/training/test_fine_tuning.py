import importlib.util
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from tests.helpers import TINY, finish, kill_when, photo, read, start

from trapline.imaging import views
from trapline.imaging.photos import load_photo
from trapline.models.engines import load_network
from trapline_train import checkpoints
from trapline_train.datasets.reading import read_dataset
from trapline_train.evaluation.figures import Evaluation
from trapline_train.finetuning import learners
from trapline_train.runs.reporting import warn_if_worse_than_priors
from trapline_train.storage.run_folder import checkpoints_of, read_history, read_sample
from trapline_train.storage.stored_models import read_manifest

ONE_EPOCH = ["--recipe=efficientnet-b3", *TINY, "--set=training.batch_size=2"]


def weights(run):
    return np.concatenate(
        [each.ravel() for each in load_network(run / "network.keras").get_weights()]
    )


def test_a_killed_epoch_goes_on_as_if_unbroken(cli, synthetic, tmp_path):
    command = ["train", synthetic, *ONE_EPOCH, "--set=training.save_every_seconds=0", "--out"]
    cli(*command, tmp_path / "whole")
    run, state = tmp_path / "killed", tmp_path / "killed/unfinished/state.npz"

    def saved_updates():
        return json.loads(np.load(state)["notes"].item())[1]["updates"] if state.exists() else 0

    kill_when(start(*command, run), lambda: saved_updates() >= 10)
    assert [path.name for path in state.parent.glob("[!.]*")] == ["state.npz"]  # and no cache
    assert 10 <= (updates := saved_updates()) < 50
    assert f"Resuming after update {updates}" in cli(*command, run).stderr
    np.testing.assert_allclose(weights(run), weights(tmp_path / "whole"), atol=1e-6)
    assert read_history(run).skipped_frames == read_history(tmp_path / "whole").skipped_frames > 0


def test_the_optimizer_gets_each_updates_rate(train, tmp_path, monkeypatch):
    seen, update = [], learners.Learner.update

    def spy(self, batches, rate):
        loss = update(self, batches, rate)
        seen.append(
            (int(self.optimizer.iterations), float(self.optimizer.learning_rate), len(batches))
        )
        return loss

    monkeypatch.setattr(learners.Learner, "update", spy)
    train(tmp_path / "run", "efficientnet-b3", "--set=training.schedule.warmup_batches=6")
    counts, rates, batches = zip(*seen, strict=True)
    assert counts == tuple(range(1, len(seen) + 1)) and set(batches) == {3}
    assert (rates[0], rates[1], rates[-1]) == pytest.approx((5e-5, 1e-4, 1e-6))


def test_many_epochs_decode_each_original_once(train, tmp_path, monkeypatch):
    opened, load = [], views.load_photo
    monkeypatch.setattr(
        views, "load_photo", lambda path, *more: opened.append(path) or load(path, *more)
    )
    run = train(tmp_path / "run", "inceptionv3", "--epochs=3")
    validation = read_sample(run / "validation.json").frames["path"]
    # These also go through the pipeline: in each precision, and then in the chosen one.
    assert len(opened) == len(set(opened)) + 3 * len(validation)
    assert not any("/S3/" in path for path in opened)


def test_the_best_epoch_is_kept(voting_run):
    history = read_history(voting_run)
    accuracies = dict(history.validation_accuracy)
    assert accuracies[history.kept_epoch] == max(accuracies.values())
    assert history.training_loss[-1][1] < history.training_loss[0][1]


def list_readable_training_frames(data_directory):
    frames = read_dataset(data_directory).frames
    is_readable = frames["path"].map(lambda path: load_photo(path).image is not None)
    return frames[is_readable & frames["season"].ne("S3")]


def test_fine_tuned_run_counts_only_readable_training_images(voting_run, synthetic):
    frames = list_readable_training_frames(synthetic)
    validation = read_sample(voting_run / "validation.json").frames
    expected = frames[~frames["id"].isin(validation["id"])]
    (provenance,) = read_manifest(voting_run).trained_on
    assert provenance.frames == len(expected) < len(frames)
    assert provenance.sequences == expected["sequence"].nunique()


def test_head_run_counts_all_readable_images(head_run, synthetic):
    (provenance,) = read_manifest(head_run).trained_on
    assert provenance.frames == len(list_readable_training_frames(synthetic)) == 284


def test_training_reports_excluded_images_and_loss_to_priors(cli, tmp_path):
    for index in range(24):
        photo(tmp_path / f"data/{('fox', 'hare')[index % 2]}/{index}.jpg", seed=index)
    for index in range(3):
        (tmp_path / f"data/fox/damaged-{index}.jpg").write_bytes(b"not an image" * (index + 1))
    # The labels are random and the learning rate far too high.
    options = (*ONE_EPOCH, "--set=training.schedule.peak=1", "--out", tmp_path / "run")
    result = cli("train", tmp_path / "data", *options)
    validation = read_sample(tmp_path / "run/validation.json").frames
    unreadable_count = 3 - validation["id"].str.contains("damaged").sum()
    image_count = 27 - len(validation) - unreadable_count
    assert (
        f"Trained on {image_count} of 27 images. Excluded: {len(validation)} used for validation; "
        f"{unreadable_count} unreadable."
    ) in result.stderr
    assert f"{image_count} photos in {image_count} sequences" in result.stdout
    assert "no better than the class priors" in result.stderr


def test_model_that_beats_priors_gets_no_warning(caplog):
    y_true = pd.DataFrame({"fox": [1, 0], "hare": [0, 1]})
    probabilities = np.array([[0.6, 0.4], [0.4, 0.6]])
    warn_if_worse_than_priors(Evaluation("", y_true, probabilities, np.full(2, 0.5)))
    assert not caplog.records


def test_a_checkpoint_is_kept_after_each_season(seasons_run):
    first, last = checkpoints_of(seasons_run)
    assert (first.name, last.name) == ("01-S1", "02-S2")
    assert np.array_equal(weights(last), weights(seasons_run))
    assert not np.array_equal(weights(first), weights(last))


def test_the_held_out_season_is_not_in_the_priors(seasons_run, synthetic):
    labels = read(synthetic / "train_labels.csv")
    rest = labels[~labels["seq_id"].str.contains("_S3#")].drop(columns="seq_id")
    assert read_manifest(seasons_run).priors == pytest.approx(
        ((rest.sum() + 0.5) / (len(rest) + 1)).tolist()
    )


def test_a_finished_run_is_neither_redone_nor_overwritten(cli, train, head_run, synthetic):
    before = (head_run / "head.npz").stat().st_mtime_ns
    train(head_run, "default")
    assert "different job" in cli("train", synthetic, "--out", head_run, *TINY, fails=True).stderr
    assert (head_run / "head.npz").stat().st_mtime_ns == before


def test_a_wrong_folder_and_a_wrong_season_stop_training(cli, synthetic, tmp_path):
    tables = shutil.copytree(synthetic, tmp_path / "tables", ignore=shutil.ignore_patterns("S?"))
    options = ("--out", tmp_path / "run", *ONE_EPOCH)
    assert "Most photos cannot be used" in cli("train", tables, *options, fails=True).stderr
    assert (
        "It has 'S1', 'S2', 'S3'"
        in cli("train", synthetic, *options, "--holdout-season=S9", fails=True).stderr
    )


def test_without_the_weights_it_stops_and_says_how_to_name_them(
    cli, synthetic, tmp_path, monkeypatch
):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    result = cli("train", synthetic, "--out", tmp_path / "run", "--recipe=seresnext50", fails=True)
    assert "Cannot download" in result.stderr and "--weights FILE" in result.stderr
    assert not (tmp_path / "run").exists()  # so that the same command with --weights can use it


def test_mixed_precision_trains_and_is_saved_in_float32(train, tmp_path, monkeypatch):
    monkeypatch.setattr(learners, "keras_gpu_count", lambda: 1)
    run = train(
        tmp_path / "run", "efficientnet-b1", "--epochs=2", "--set=training.schedule.peak=0.01"
    )
    network, losses = load_network(run / "network.keras"), read_history(run).training_loss
    assert {layer.compute_dtype for layer in checkpoints.weighted_layers(network)} == {"float32"}
    assert losses[-1][1] < losses[0][1]


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_training_on_jax(cli, synthetic, tmp_path):
    command = ["train", synthetic, "--recipe=efficientnet-b3", *TINY, "--out", tmp_path / "run"]
    assert "Engine: Keras" in finish(start(*command, KERAS_BACKEND="jax"))
    assert (
        "Packed"
        in cli("pack", tmp_path / "run", "--out", tmp_path / "a.zip", "--precision=float32").stdout
    )
