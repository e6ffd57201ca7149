import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tests.helpers import TINY, dataset_of, frames_of, photo, read, run_main

import trapline
from trapline.models.head_files import HEAD_KINDS
from trapline.models.heads import Features, Verdicts, unit
from trapline.models.kernel import KernelHead
from trapline.prediction import observer
from trapline.prediction.pipeline import predict_frames
from trapline_train.datasets.reading import read_dataset
from trapline_train.evaluation.metrics import cell_losses
from trapline_train.heads import sequence_model
from trapline_train.heads.sequence_model import fit_sequence_model
from trapline_train.recipes.recipe import HeadSettings
from trapline_train.storage.stored_models import open_model, read_manifest

LABELS = ["empty", "fox", "hare", "lynx", "owl", "never seen"]
LOOKS = unit(np.random.default_rng(0).normal(size=(6, 40)))


def bursts(labels, seed, noise=0.12):
    looks = unit(LOOKS[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 40)))
    unknown = np.full((len(labels), 3), np.nan)
    return Features(
        looks, looks, looks, np.ones(len(labels)), unknown[:, 0], unknown, unknown[:, 0]
    )


def fitted(labels, features, change=lambda dataset: dataset, captions=None):
    dataset = change(
        dataset_of(frames_of([f"{at:04}" for at in range(len(labels))]), labels, LABELS)
    )
    arrays = features._asdict() | {"scenes": np.zeros((len(labels), 48))}
    return fit_sequence_model(dataset, arrays, HeadSettings(), 0, captions=captions).head


def test_probabilities_are_calibrated_and_never_certain():
    labels, later = np.arange(600) % 5, np.arange(3000) % 5
    chances, _ = fitted(labels, bursts(labels, 1, 0.4))(bursts(later, 2, 0.4))
    accuracy = np.mean(chances.argmax(axis=1) == later)
    assert 0.6 < accuracy < 0.95 and chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert chances.min() > 0 and chances.max() < 1


def test_a_new_species_is_unfamiliar_and_goes_to_the_unseen_label():
    labels = np.arange(200) % 5
    head = fitted(labels, bursts(labels, 1))
    (known, known_flags), (new, new_flags) = head(bursts(labels, 2)), head(bursts([5] * 50, 3))
    assert known_flags.mean() < 0.05 and new_flags.mean() > 0.8
    assert new[:, 5].mean() > 20 * known[:, 5].mean()


def test_two_species_in_one_burst_are_both_likely():

    labels = np.arange(400) % 5
    features, paired = bursts(labels, 1), np.flatnonzero(labels == 1)[:30]
    features.crops[paired] = unit(features.crops[paired] + LOOKS[2])

    def with_pairs(dataset):
        dataset.targets[paired, 2] = 1
        return replace(dataset, multi_label=True)

    chances, _ = fitted(labels, features, with_pairs)(features.rows(paired))
    assert (chances[:, 1:3] > 0.5).all(axis=1).mean() > 0.8


def test_the_default_beats_the_priors_on_bursts_and_on_lone_frames(
    cli, head_run, synthetic, tmp_path
):

    dataset = read_dataset(synthetic)
    held = dataset.subset(dataset.touching(("S3",), ()))
    truth = held.sequence_labels().to_numpy()
    with open_model(head_run) as model:
        priors = cell_losses(truth, np.array(model.manifest.priors)).mean()
        for frames, most in ((held.frames, 0.4), (held.frames[::3].assign(boxes=None), 0.9)):
            chances = predict_frames(model, frames.reset_index(drop=True)).sequences.to_numpy()
            assert cell_losses(truth, chances).mean() < most * priors


def test_a_second_try_decodes_nothing(train, head_run, tmp_path, monkeypatch):
    monkeypatch.setattr(observer, "decode", None)
    run = train(tmp_path / "run", "default", "--set=head.ridge=1")
    assert (run / "head.npz").read_bytes() != (head_run / "head.npz").read_bytes()


def test_the_head_on_a_fine_tuned_run(cli, voting_run, synthetic, tmp_path):
    options = ("--on-top-of", voting_run, "--holdout-season")
    cli("train", synthetic, "--out", tmp_path / "run", *options, "S3")
    manifest = read_manifest(tmp_path / "run")
    assert manifest.members[0].view == read_manifest(voting_run).members[0].view
    assert "network's validation data" in manifest.trained_on[-1].validation
    assert (
        "was trained on 'S2'"
        in cli("train", synthetic, "--out", tmp_path / "b", *options, "S2", fails=True).stderr
    )


def test_fine_tuning_is_a_setting_of_the_default(train, head_run, tmp_path):
    run = train(tmp_path / "run", "default", "--epochs=1")
    assert read_manifest(run).members[0].head
    assert (run / "network.tflite").read_bytes() != (head_run / "network.tflite").read_bytes()


def test_cv_by_season_equals_training_without_that_season(
    cli, head_run, head_zip, synthetic, held, tmp_path
):

    figures = json.loads(
        cli("cv", synthetic, *TINY, "--by=season", "--json", "--out", tmp_path / "cv").stdout
    )
    run_main(head_zip, held / "data", tmp_path / "s")
    scored = json.loads(
        cli("score", tmp_path / "s/submission.csv", held / "test_labels.csv", "--json").stdout
    )
    assert figures["folds"]["S3"]["agg_log_loss"] == pytest.approx(
        scored["agg_log_loss"], rel=0.005
    )
    assert len(read(tmp_path / "cv/predictions.csv")) == figures["count"] == 144


def test_cv_fine_tunes_on_a_folds_file(cli, synthetic, tmp_path):
    ids = read(synthetic / "train_labels.csv")["seq_id"]
    folds = pd.DataFrame({"seq_id": ids, "fold": ids.index % 2})
    folds.to_csv(tmp_path / "folds.csv", index=False)
    command = (
        "cv",
        synthetic,
        *TINY,
        "--recipe=bit",
        "--folds",
        tmp_path / "folds.csv",
        "--out",
        tmp_path / "cv",
    )
    assert list(json.loads(cli(*command, "--json").stdout)["folds"]) == ["0", "1"]
    folds[1:].to_csv(tmp_path / "folds.csv", index=False)
    assert f"no fold for '{ids[0]}'" in cli(*command, fails=True).stderr


@pytest.mark.parametrize("recipe", ["default", "efficientnet-b1"])
def test_the_held_out_labels_change_nothing_that_is_fitted(cli, synthetic, tmp_path, recipe):
    data = shutil.copytree(synthetic, tmp_path / "data")

    def fit(run):
        cli("train", data, "--out", run, "--recipe", recipe, *TINY, "--holdout-season=S3")
        return read_manifest(run), trapline.predict(run, data / "S3")["confidence"]

    manifest, confidences = fit(tmp_path / "before")
    labels = read(data / "train_labels.csv").set_index("seq_id")
    held = labels.index.str.contains("_S3#")
    labels[held] = np.roll(labels[held], 7, axis=1)
    labels.to_csv(data / "train_labels.csv")
    changed, others = fit(tmp_path / "after")
    assert changed == manifest and others.equals(confidences)


def test_neighbours_are_weighed_on_whole_days_of_a_large_set(monkeypatch):
    """Herds of five bursts, a herd a day. Of 100 random bursts, hardly two would be neighbours."""
    monkeypatch.setattr(sequence_model, "MAX_SCORED", 100)
    herd = np.arange(5000) // 5
    times = pd.Timestamp("2020-01-01 10:00") + pd.to_timedelta(
        herd * 1440 + np.arange(5000) % 5, "m"
    )
    frames = frames_of([f"{at:04}" for at in range(5000)], list(times), "N")
    arrays = bursts(herd % 5, 1, 0.5)._asdict() | {"scenes": np.full((5000, 48), 48**-0.5)}
    model = fit_sequence_model(dataset_of(frames, herd % 5, LABELS), arrays, HeadSettings(), 0)
    scored = ~np.isnan(model.out_of_fold[:, 0])
    assert set(np.bincount(herd, scored)) == {0, 5} and model.context.neighbours >= 1.5


def test_a_head_of_another_kind_needs_only_its_name(head_run, synthetic, tmp_path, monkeypatch):
    def always_zebra(features):
        labels = np.array(read_manifest(head_run).labels)
        return Verdicts(
            np.tile(labels == "zebra", (len(features.whole), 1)) * 1.0, features.hour < 0
        )

    run = shutil.copytree(head_run, tmp_path / "run", ignore=shutil.ignore_patterns("checksums*"))
    np.savez(run / "head.npz", kind="fixed")
    monkeypatch.setitem(HEAD_KINDS, "fixed", lambda _: always_zebra)
    assert set(trapline.predict(run, synthetic / "S1/C01")["label"]) == {"zebra"}


def accuracy(head, labels, noise):
    return np.mean(head(bursts(labels, 2, noise)).probabilities.argmax(axis=1) == labels)


def test_names_help_where_examples_are_few_and_meaningless_ones_do_no_harm():
    labels, later = np.arange(40) % 5, np.arange(2000) % 5
    nonsense = unit(np.random.default_rng(9).normal(size=LOOKS.shape))
    without, apt, meaningless = (
        accuracy(fitted(labels, bursts(labels, 1, 0.45), captions=captions), later, 0.45)
        for captions in (None, 0.1 * LOOKS, 0.1 * nonsense)
    )
    assert apt > without + 0.1 and meaningless > without - 0.03


def test_labels_without_examples_are_told_apart_by_their_names():
    labels, unseen = np.arange(200) % 4, np.array([4, 5] * 50)
    assert accuracy(fitted(labels, bursts(labels, 1), captions=0.1 * LOOKS), unseen, 0.12) > 0.9
    chances, _ = fitted(labels, bursts(labels, 1))(bursts(unseen, 2))
    assert chances[:, 4] == pytest.approx(chances[:, 5])


def test_a_label_that_only_held_out_rows_have_is_unknown_to_the_model(cli, tmp_path):
    rows = "file,label,camera\n"
    for at in range(30):
        label, colour = ("lynx", "green") if at == 0 else (("fox", "red"), ("hare", "blue"))[at % 2]
        photo(tmp_path / f"data/{at}.jpg", colour)
        rows += f"{at}.jpg,{label},{'NSE'[at // 10]}\n"
    (tmp_path / "data/list.csv").write_text(rows)
    cli("train", tmp_path / "data", "--out", tmp_path / "run", *TINY, "--holdout-locations=N")
    assert read_manifest(tmp_path / "run").labels == ("fox", "hare")
    figures = json.loads(cli("cv", tmp_path / "data", *TINY, "--json").stdout)
    loss = figures["unseen_species"]["agg_log_loss"]
    assert figures["unseen_species"]["count"] == 1 and loss > -np.log(0.001) / 3
    assert (figures["seen_species"]["count"], figures["seen_species"]["accuracy"]) == (29, 1)
    compared = json.loads(cli("compare", tmp_path / "data", tmp_path / "run", "--json").stdout)
    assert compared["rows"][0]["accuracy"] == 0.9


def test_an_unfamiliar_animal_is_unknown_in_every_file(
    cli, head_run, synthetic, tmp_path, monkeypatch
):
    def all_unfamiliar(arrays):
        head = KernelHead.from_arrays(arrays)
        return lambda features: head(features)._replace(unfamiliar=features.is_usable())

    monkeypatch.setitem(HEAD_KINDS, "kernel", all_unfamiliar)
    cli("predict", head_run, synthetic, "--out", tmp_path, "--megadetector")
    images = read(tmp_path / "images.csv").dropna(subset="label")
    assert (
        set(images["label"]) == set(read(tmp_path / "events.csv")["label"]) == {"empty", "unknown"}
    )
    best = read(tmp_path / "sequences.csv").set_index("seq_id").idxmax(axis=1)
    assert best[images["seq_id"]].tolist() == images["label"].tolist()
    assert images["reason"][images["label"].eq("unknown")].str.contains("unlike any species").all()


def test_a_detectors_confidence_means_nothing_to_a_head_that_never_had_one():
    labels = np.arange(200) % 5
    plain = bursts(labels, 1)._replace(found=np.ones(200))
    head, detected = fitted(labels, plain), plain._replace(detected=np.tile([0.95, 0, 0], (200, 1)))
    np.testing.assert_allclose(head(detected).probabilities, head(plain).probabilities)
