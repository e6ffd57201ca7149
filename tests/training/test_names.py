import json

import pytest
from tests.helpers import read

from trapline_schema.errors import TraplineError
from trapline_train.datasets.serengeti import SERENGETI_LABELS
from trapline_train.names.spelling import read_names, spell_out
from trapline_train.recipes.recipe import load_recipe


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("lionfemale", "lioness"),
        ("gazelleThomsons", "Thomson's gazelle"),
        ("1.02-Red_Fox", "Red Fox"),
        ("wildBoar", "wild Boar"),
        ("VUVU", "red fox"),
        ("007", "007"),
    ],
)
def test_spelling_out(label, words):
    assert spell_out(label, {"vuvu": "red fox"}) == words


def test_no_two_serengeti_labels_are_spelled_alike():
    assert len({spell_out(label, {}) for label in SERENGETI_LABELS}) == 54


def test_a_list_of_species_as_people_save_it(tmp_path):
    text = "\ufeff# Mammals\r\nRed  Fox \r\n\r\nMEME = badger\r\nred_fox\r\nBlank"
    (path := tmp_path / "species.txt").write_bytes(text.encode())
    assert read_names(path) == {"Red Fox": "", "MEME": "badger", "empty": ""}
    for text, cause in (("fox, hare, lynx", "line 1: expected one label"), ("\n", "must name")):
        path.write_text(text)
        with pytest.raises(TraplineError, match=cause):
            read_names(path)


def test_repeated_label_keeps_its_spelling_and_conflict_is_refused(tmp_path):
    (path := tmp_path / "names.txt").write_text("VUVU\nvuvu = red fox\n")
    assert read_names(path) == {"VUVU": "red fox"}
    path.write_text("VUVU = fox\nvuvu = red fox\n")
    with pytest.raises(TraplineError, match="line 2: 'vuvu' is both"):
        read_names(path)


def test_the_finder_and_the_names_are_settings():
    assert load_recipe("default", ["names=false"]).names is None
    assert load_recipe("demo").finder is None
    assert load_recipe("demo", ["finder=true"]).finder == load_recipe("default").finder
    own = load_recipe("default", ["backbone=mine:NET", "finder=true"])
    assert own.finder and not own.names


def test_a_model_from_names_alone_labels_real_photos(cli, samples, tmp_path):
    labels = read(samples / "serengeti/train_labels.csv").set_index("seq_id").idxmax(axis=1)
    files = read(samples / "serengeti/train_metadata.csv").set_index("seq_id")["file_name"]
    chosen = labels[labels.isin(["zebra", "elephant", "giraffe"])].groupby(labels).head(4)
    (tmp_path / "cards").mkdir()
    for at, (sequence, label) in enumerate(chosen.items()):
        (tmp_path / f"cards/{label}-{at}.jpg").symlink_to(
            samples / "serengeti" / files[[sequence]].iloc[0]
        )
    (tmp_path / "species.txt").write_text("zebra\nLOAF = African elephant\ngiraffe\nlion\n")
    said = cli("train", tmp_path / "species.txt", "--out", tmp_path / "run").stdout
    assert "7 labels by name alone" in said and "Trust it little" in said
    cli(
        "predict", tmp_path / "run", tmp_path / "cards", "--out", tmp_path / "out", "--megadetector"
    )
    images = read(tmp_path / "out/images.csv")
    actual = images["file_name"].str.partition("-")[0].replace("elephant", "LOAF")
    # It gets about 7 in 10 of the whole sample right, and chance is 1 in 7.
    assert images["label"].eq(actual).mean() > 0.5 and images["needs_review"].all()
    assert {"empty", "person", "vehicle"} < set(read(tmp_path / "out/sequences.csv"))
    records = json.loads((tmp_path / "out/classifications.json").read_text())["images"]
    boxes = [each["bbox"] for record in records for each in record["detections"]]
    assert sum(box != [0, 0, 1, 1] for box in boxes) >= 9
