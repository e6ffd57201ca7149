import numpy as np
import pytest
from tests.helpers import TINY, read
from tests.stored_work import extract_fixture
from tests.tiny import BACKBONE

from trapline_train.backbones import siglip
from trapline_train.names import captions
from trapline_train.storage.stored_models import read_manifest


@pytest.fixture
def zero_shot_options(tmp_path):
    """Options for tiny networks. The stored fixture has weights for a tiny detector."""
    weights = extract_fixture(2, tmp_path / "stored") / "finder.npz"
    settings = ["backbone=tests.tiny:BACKBONE", "width=84", "height=68", f"weights={weights}"]
    return [*TINY, *(f"--set=finder.{setting}" for setting in settings), "--set=names.side=40"]


@pytest.fixture
def class_prompts(monkeypatch):
    """Replace the zero-shot networks with tiny ones, and collect the texts that are embedded."""
    prompts = []

    def embed_texts(texts, _):
        prompts.extend(texts)
        return np.eye(len(texts), 48)

    monkeypatch.setitem(siglip.BACKBONES, "siglip", BACKBONE)
    monkeypatch.setattr(captions, "download", lambda *_, **__: "")
    monkeypatch.setattr(captions, "_describe_names", embed_texts)
    return prompts


def test_model_of_a_survey_keeps_every_listed_species(
    cli, head_run, synthetic, class_prompts, zero_shot_options, tmp_path
):
    cards, survey, run = synthetic / "S3/C01", tmp_path / "survey", tmp_path / "run"
    cli("predict", head_run, cards, "--out", survey)
    images = read(survey / "images.csv").dropna(subset="label")
    labels = np.array(["zebra", "hare"])[images["seq_id"].factorize()[0] % 2]
    images[["file_name"]].assign(label=labels).to_csv(table := tmp_path / "labels.csv", index=False)
    cli("import-labels", survey, table)
    (species := tmp_path / "species.txt").write_text("Zebra\nVUVU = red fox\nlynx\n")
    cli("train", survey, species, "--out", run, *zero_shot_options)
    manifest = read_manifest(run)
    assert set(manifest.unseen_labels) == {"VUVU", "lynx", "empty", "person", "vehicle"}
    assert set(manifest.labels) == {"zebra", "hare", *manifest.unseen_labels}
    assert not manifest.unnameable_labels()
    assert {"red fox", "car or truck"} <= set(class_prompts)
    result = cli("train", species, survey, "--out", run, *zero_shot_options)
    assert "already finished" in result.stderr
    cli("predict", run, cards, "--out", survey)
    assert set(manifest.labels) < set(read(survey / "sequences.csv"))


def test_species_list_needs_a_zero_shot_recipe(cli, synthetic, tmp_path):
    (species := tmp_path / "species.txt").write_text("lynx\n")
    result = cli("train", synthetic, species, "--out", tmp_path / "run", *TINY, fails=True)
    assert "cannot predict a label without examples" in result.stderr
    assert not (tmp_path / "run").exists()


def test_specific_person_label_does_not_replace_person(
    cli, class_prompts, zero_shot_options, tmp_path
):
    (species := tmp_path / "species.txt").write_text("hiker\ncar\nmisfire\n")
    cli("train", species, "--out", tmp_path / "run", *zero_shot_options)
    assert read_manifest(tmp_path / "run").labels == ("car", "empty", "hiker", "misfire", "person")
