"""The animal finder: on a tiny backbone with drawn animals, and the built-in one on real photos."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tests.helpers import TINY, finish, photo, read, run_main, start
from tests.hosts import new_host

import trapline
from trapline.data.frames import Box
from trapline.imaging import views
from trapline.imaging.boxes import Located, subjects_of
from trapline.imaging.finding import boxes_in_map, overlaps
from trapline.imaging.motion import STILL, Motion
from trapline.imaging.photos import Photo
from trapline.prediction.work import run_here
from trapline_train.datasets.reading import read_dataset
from trapline_train.finder.adapting import finder_head_for
from trapline_train.finder.boxed_photos import drawn_edges, read_patches
from trapline_train.finder.fitting import best_overlaps, fit_head
from trapline_train.finder.network import build_head
from trapline_train.finder.weights import BUILT_IN, write_heads
from trapline_train.recipes.recipe import FinderSettings
from trapline_train.storage.stored_models import read_manifest

SMALL = FinderSettings("tests.tiny:BACKBONE", 164, 124)


@pytest.fixture(scope="module")
def drawn(synthetic):
    """The synthetic data, as if people had drawn its boxes and no detector had seen it."""
    dataset = read_dataset(synthetic)
    rows = [(f.id, "animal", *box[:4]) for f in dataset.frames.itertuples() for box in f.boxes]
    boxes = pd.DataFrame(rows, columns=["id", "label", "x", "y", "width", "height"])
    return replace(dataset, frames=dataset.frames.assign(boxes=None), drawn_boxes=boxes)


@pytest.fixture(scope="module")
def boxed(drawn):
    return read_patches(drawn, drawn_edges(drawn), SMALL)


@pytest.fixture(scope="module")
def with_finder(boxed, shared):
    """The options of a tiny finder that has not seen S3."""
    head = fit_head(boxed.grids, boxed.boxes, np.flatnonzero(boxed.frames["season"].ne("S3")))
    write_heads(path := shared / "finder.npz", {SMALL.backbone: head})
    settings = {"backbone": SMALL.backbone, "width": 164, "height": 124, "weights": path}
    return [f"--set=finder.{key}={value}" for key, value in settings.items()]


@pytest.fixture(scope="module")
def finder_run(train, with_finder, shared):
    return train(shared / "finder-run", "default", *with_finder)


@pytest.mark.parametrize(
    ("confidence", "has_moved", "kind"),
    [(0.9, True, "animal"), (0.1, True, "motion"), (0.1, False, "animal")],
)
def test_a_burst_gets_one_crop_and_motion_replaces_an_unsure_guess(confidence, has_moved, kind):
    motion = Motion(Box(0.5, 0.5, 0.2, 0.2, kind="motion"), 2.0) if has_moved else STILL
    frame = Located(0, Photo("ok"), None, motion, (Box(0.1, 0.1, 0.2, 0.2, confidence),))
    assert [subject.box.kind for subject in subjects_of([frame])] == [kind]


def test_each_animal_gets_one_box_and_an_unsure_guess_only_if_it_is_the_best():
    cells = np.zeros((9, 12, 5), np.float32)
    cells[1:4, 1:4], cells[2, 2, 0] = (0.5, 0.1, 0.1, 0.3, 0.4), 0.9
    cells[2, 4] = (0.6, 0.11, 0.1, 0.31, 0.4)  # A second peak, on the same animal.
    cells[6, 9], cells[7, 1] = (0.7, 0.7, 0.6, 0.9, 0.8), (0.2, 0.0, 0.7, 0.2, 0.9)
    expected = [(0.1, 0.1, 0.2, 0.3, 0.9), (0.7, 0.6, 0.2, 0.2, 0.7)]
    np.testing.assert_allclose([box[:5] for box in boxes_in_map(cells)], expected, atol=0.005)
    cells[..., 0] /= 10
    assert [box.confidence for box in boxes_in_map(cells)] == [pytest.approx(0.09)]


def test_it_finds_animals_in_single_photos_without_a_record(cli, finder_run, drawn, tmp_path):
    held = drawn.subset(drawn.touching(("S3",), ()))
    edges = drawn_edges(held)
    for row in edges.index:
        (tmp_path / f"cards/{row}").mkdir(parents=True)
        (tmp_path / f"cards/{row}/a.jpg").symlink_to(held.frames["path"][row])
    cli("predict", finder_run, tmp_path / "cards", "--out", tmp_path / "out", "--megadetector")
    images = read(tmp_path / "out/images.csv").dropna(subset="label")
    rows = images["camera"].astype(int)
    right = held.targets[rows, pd.Index(held.labels).get_indexer(images["label"])]
    assert right.mean() > 0.55 and images["reason"].str.contains("no detector record").all()
    close = []
    for record in json.loads((tmp_path / "out/classifications.json").read_text())["images"]:
        for detection in (record["detections"] or ())[:1]:
            x, y, width, height = detection["bbox"]
            own = edges[int(record["file"].partition("/")[0])]
            close.append(overlaps(np.array([x, y, x + width, y + height]), own).max() > 0.3)
    assert sum(close) > 0.4 * len(images)  # The tiny backbone is random, and the bar low.


def test_it_runs_inside_the_zip_and_an_ensemble_carries_it_once(
    cli, train, finder_run, with_finder, held, tmp_path
):
    other = train(tmp_path / "other", "default", *with_finder, "--set=head.ridge=1")
    cli("pack", finder_run, other, "--out", tmp_path / "a.zip", "--precision=float32")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert sum("finder" in name and ".keras" in name for name in archive.namelist()) == 1
    data = tmp_path / "data"
    data.mkdir()
    for path in (held / "data").iterdir():
        if path.name != "detections.json":
            (data / path.name).symlink_to(path)
    assert run_main(tmp_path / "a.zip", data, tmp_path / "s").returncode == 0
    tables = (tmp_path / "s/submission.csv", held / "test_labels.csv")
    assert json.loads(cli("score", *tables, "--json").stdout)["accuracy"] > 0.8
    cli("export", finder_run, "--out", tmp_path / "lite")
    assert (tmp_path / "lite/finder.tflite").exists()


def test_a_published_recipe_can_crop_by_it(cli, with_finder, synthetic, tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    for name in ("train_labels.csv", "train_metadata.csv"):
        (data / name).symlink_to(synthetic / name)
    recipe = ("--recipe=inceptionv3", "--epochs=8", "--set=view.min_crop=128", *TINY)
    recipe += ("--set=training.batch_size=8", "--holdout-season=S3", "--images", synthetic)

    def loss(run, *options):
        cli("train", data, "--out", run, *recipe, *options)
        rows = json.loads(cli("compare", data, run, "--images", synthetic, "--json").stdout)["rows"]
        return rows[0]["agg_log_loss"]

    assert loss(tmp_path / "found", *with_finder) < 0.9 * loss(
        tmp_path / "centred", "--set=finder=false"
    )


def test_square_view_without_detections_crops_by_built_in_finder(cli, tmp_path):
    for index in range(12):
        photo(tmp_path / f"data/{('fox', 'hare')[index % 2]}/{index}.jpg", seed=index)
    command = ("train", tmp_path / "data", "--recipe=inceptionv3", "--epochs=1", *TINY)
    output = cli(*command, "--out", tmp_path / "run").stderr
    assert "12 of 12 images have no detector record. The built-in finder crops them" in output
    assert "Finding animals" in output
    cli("pack", tmp_path / "run", "--out", tmp_path / "a.zip")
    (member,) = read_manifest(tmp_path / "a.zip").members
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert f"model/{member.finder.network}.tflite" in archive.namelist()
    output = cli(*command, "--set=finder=false", "--out", tmp_path / "centred").stderr
    assert "they train as centre squares" in output


def test_a_small_animal_in_a_large_photo_is_decoded_again_in_detail(
    finder_run, tmp_path, monkeypatch
):
    decoded, load = [], views.load_photo

    def spy(*arguments):
        decoded.append(load(*arguments))
        return decoded[-1]

    monkeypatch.setattr(views, "load_photo", spy)
    monkeypatch.setattr(
        "trapline.prediction.searching.boxes_in_map", lambda _: (Box(0.5, 0.5, 0.01, 0.01),)
    )
    photo(tmp_path / "a.jpg", size=(1600, 1200))
    trapline.predict(finder_run, tmp_path)
    assert [each.image.width for each in decoded] == [200, 400]


def test_it_learns_from_a_users_boxes_where_it_disagrees_with_them(drawn, boxed, tmp_path):
    untaught = build_head(boxed.grids.shape[1:]).get_weights()
    write_heads(tmp_path / "untaught.npz", {SMALL.backbone: untaught})
    settings = replace(SMALL, weights=str(tmp_path / "untaught.npz"))
    every = np.arange(len(boxed.boxes))

    def agreement(settings):
        head = finder_head_for(drawn, settings, None, run_here)
        return np.mean(best_overlaps(head, boxed.grids, boxed.boxes, every) > 0.3)

    assert agreement(settings) > agreement(replace(settings, learn=False)) + 0.3


def test_the_built_in_weights_are_small():
    assert BUILT_IN.stat().st_size < 2_000_000


@pytest.mark.parametrize("how", ["ray", "jax"])
def test_it_trains_alike_on_ray_and_under_jax(finder_run, with_finder, synthetic, tmp_path, how):
    pytest.importorskip(how)
    command = ["train", synthetic, "--out", tmp_path / "run", "--holdout-season=S3", *TINY]
    apart = {"TRAPLINE_CACHE": str(tmp_path / "cache")}
    if how == "jax":
        finish(start(*command, *with_finder, KERAS_BACKEND="jax", **apart))
    else:
        with new_host() as host:
            host.run("trapline", *command, *with_finder, "--ray=local", **apart)
    own, usual = (trapline.predict(run, synthetic / "S3") for run in (tmp_path / "run", finder_run))
    # JAX draws the tiny backbone's random weights otherwise, and the finder was fitted to these.
    assert own["label"].eq(usual["label"]).mean() > (0.6 if how == "jax" else 0.95)
