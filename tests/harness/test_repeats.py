"""Commands that are repeated after a change, or run twice at once."""

import json
import shutil

import numpy as np
import pytest
from filelock import FileLock
from tests.helpers import TINY, finish, frames_of, photo, read, start

import trapline
from trapline.prediction.work import STATUS, TEXT, Work
from trapline_train.storage import saved_results


@pytest.fixture
def data(synthetic, tmp_path):
    return shutil.copytree(synthetic, tmp_path / "data")


def first_photo(data, season):
    return data / f"{season}/C01/C01_R1/{season}_C01_R1_IMAG0001.JPG"


def test_two_trainings_at_once_share_their_features(synthetic, head_run, tmp_path):
    command = ("train", synthetic, *TINY, "--holdout-season")
    seasons, cache = ("S3", "S1"), str(tmp_path / "cache")
    both = [start(*command, s, "--out", tmp_path / s, TRAPLINE_CACHE=cache) for s in seasons]
    for process in both:
        assert "Not usable: 4 of 288" in finish(process)
    weights = (
        np.load(run / "head.npz")["regression.coefficients"] for run in (tmp_path / "S3", head_run)
    )
    np.testing.assert_allclose(*weights, atol=1e-5)


def test_a_second_predict_waits_for_the_first(head_run, synthetic, tmp_path):
    with FileLock(tmp_path / "out/.lock"):
        second = start("predict", head_run, synthetic, "--out", tmp_path / "out")
        assert any(line.startswith("Waiting for another") for line in second.stdout)
        assert not (tmp_path / "out/saved").exists()
    assert "432 photos" in finish(second)


class Counter:
    task_size, threads = 1, 1

    def __init__(self, _):
        pass

    def __call__(self, frames):
        return {STATUS: np.array(["ok"], TEXT), "value": frames["id"].astype(int).to_numpy() + 1}


@pytest.mark.parametrize("fault", ["lost", "damaged"])
def test_a_missing_row_is_redone_and_never_zeros(tmp_path, monkeypatch, fault):
    frames = frames_of(list("abc"), paths=[photo(tmp_path / "a.jpg")] * 3)
    assemble, first = saved_results._assemble, tmp_path / "saved/00000001.npz"

    def after_a_fault(*arguments):
        monkeypatch.setattr(saved_results, "_assemble", assemble)
        first.unlink() if fault == "lost" else first.write_bytes(first.read_bytes()[:99])
        return assemble(*arguments)

    monkeypatch.setattr(saved_results, "_SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(saved_results, "_assemble", after_a_fault)
    arrays = saved_results.gather_saved(tmp_path / "saved", Work("Counting", Counter), frames)
    assert arrays["value"].tolist() == [1, 2, 3]


def test_a_run_is_not_finished_once_its_data_is_corrected(cli, data, tmp_path):
    def repeat(fails):
        return cli("train", data, "--out", tmp_path / "run", *TINY, fails=fails).stderr

    lost = first_photo(data, "S1")
    aside = lost.rename(tmp_path / "aside")
    repeat(fails=False)
    aside.rename(lost)
    assert "other photo files" in (refusal := repeat(fails=True)) and "delete" not in refusal
    lost.unlink()
    lost.with_name("S1_C01_R1_IMAG0002.JPG").touch()  # as a copy of the folder would
    assert "already finished" in repeat(fails=False)
    table = data / "train_metadata.csv"
    table.write_text(table.read_text().replace(",2020-", ",2019-"))
    assert "other cameras or times" in repeat(fails=True)


def test_a_refused_training_leaves_its_folder_free(cli, data, tmp_path):
    labels = (table := data / "train_labels.csv").read_text()
    one_label = read(table).set_index("seq_id") * 0
    one_label.assign(zebra=1).to_csv(table)
    command = ("train", data, "--out", tmp_path / "run", *TINY)
    assert "at least two labels" in cli(*command, fails=True).stderr
    assert not (tmp_path / "run").exists()
    table.write_text(labels)
    assert "Trained by" in cli(*command).stdout


def flip_a_byte(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 0x7F
    path.write_bytes(contents)


@pytest.mark.parametrize("name", ["network.keras", "network.tflite"])
def test_a_damaged_network_is_rebuilt_in_the_cache_and_refused_in_a_run(
    cli, train, synthetic, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("TRAPLINE_CACHE", str(tmp_path / "cache"))
    first = train(tmp_path / "a", "default")
    flip_a_byte(cached := next((tmp_path / "cache").rglob(name)))
    damaged = cached.read_bytes()
    assert (train(tmp_path / "b", "default") / name).read_bytes() != damaged
    flip_a_byte(first / name)
    for command in (("predict", first, synthetic), ("pack", first)):
        assert "is damaged" in cli(*command, "--out", tmp_path / "out", fails=True).stderr


def test_a_repeated_holdout_follows_its_photos(cli, data, tmp_path):
    command = ("holdout", data, "--season=S3", "--out", tmp_path / "held")
    cli(*command)
    names = read(tmp_path / "held/id_map.csv").set_index("original_id")["file_name"]
    replaced, removed = (data / name for name in names.index[:2])
    replaced.unlink(), removed.unlink(), photo(replaced)
    cli(*command)
    assert (tmp_path / "held/data" / names.iloc[0]).read_bytes() == replaced.read_bytes()
    assert not (tmp_path / "held/data" / names.iloc[1]).exists()


def test_a_repeated_predict_leaves_nothing_outdated(cli, head_run, tmp_path):
    cards, out = tmp_path / "cards", tmp_path / "out"
    photo(cards / "a.jpg")
    cli("predict", head_run, cards, "--out", out, "--megadetector")
    photo(cards / "b.jpg", seed=1)
    trapline.predict(head_run, cards, out)
    assert len(json.loads((out / "classifications.json").read_text())["images"]) == 2
    assert (
        not (out / "report.html").exists() or "<b>2</b>Photos" in (out / "report.html").read_text()
    )


@pytest.mark.parametrize(
    ("stamps", "fault"),
    [
        ([None] * 4, "no time"),
        (["2020:01:01 12:00:00"] * 8, "a stuck clock"),
        (["2020:01:01 00:00:00", "2020:01:02 00:00:00"] * 2, "a date but no time of day"),
    ],
)
def test_photos_without_a_usable_time_are_counted_and_flagged(
    cli, seasons_run, tmp_path, stamps, fault
):
    for at, stamp in enumerate(stamps):
        photo(tmp_path / f"cards/{at}.jpg", taken=stamp, seed=at)
    said = cli("predict", seasons_run, tmp_path / "cards", "--out", tmp_path / "out").stderr
    for text in (said, (tmp_path / "out/report.html").read_text()):
        assert f"{len(stamps)} photos have {fault}" in text
    images = read(tmp_path / "out/images.csv")
    assert images["seq_id"].is_unique and images["event_id"].is_unique
    assert images["needs_review"].all() and images["reason"].str.contains(fault).all()
