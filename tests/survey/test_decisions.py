import json
import shutil

import pandas as pd
import pytest
from tests.helpers import TINY, photo, read

import trapline


def checked(field):
    images = field.images()
    return images["label"][images["checked"]].to_dict()


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"encoding": "utf-8-sig"}])
def test_correcting_one_frame_decides_its_burst_in_every_output(field, form):
    burst = field.bursts()[0]
    before = field.images()["label"][burst[0]]
    field.edit({burst[1]: {"label": "Hare ", "count": 4}}, **form)
    field.predict("--megadetector")
    images = field.images()
    assert checked(field) == dict.fromkeys(burst, "hare")
    own = images.loc[burst]
    assert own["count"].eq(4).all() and own["model_label"].eq(before).all()
    assert own["review_order"].isna().all() and not own["needs_review"].any()
    assert own["checked_by"].notna().all() and pd.to_datetime(own["checked_at"]).notna().all()
    turns = images["review_order"].dropna().groupby(images["seq_id"]).first()
    assert sorted(turns) == list(range(1, images["seq_id"][images["label"].notna()].nunique()))
    chances = read(field.out / "sequences.csv").set_index("seq_id").loc[own["seq_id"].iloc[0]]
    assert chances["hare"] == chances.sum() == 1
    event = read(field.out / "events.csv").set_index("event_id").loc[own["event_id"].iloc[0]]
    assert (event["label"], event["count"], event["checked"]) == ("hare", 4, True)
    document = json.loads((field.out / "classifications.json").read_text())
    (record,) = (each for each in document["images"] if each["file"] == burst[0])
    best, sure = record["detections"][0]["classifications"][0]
    assert (document["classification_categories"][best], sure) == ("hare", 1)


def test_each_kind_of_edit(field):
    apart, ticked, both, unsure, noted = field.bursts()[:5]
    label = field.images()["label"][ticked[0]]
    changes = {apart[0]: {"label": "fox"}, apart[1]: {"label": "hare"}, ticked[0]: {"checked": "x"}}
    changes |= {both[0]: {"label": "fox (2) + hare"}, unsure[2]: {"label": "unsure"}}
    field.edit(changes | {noted[0]: {"note": "=1+1, lens fogged"}})
    field.predict()
    assert checked(field) == {
        apart[0]: "fox",
        apart[1]: "hare",
        **dict.fromkeys(ticked, label),
        **dict.fromkeys(both, "fox"),
        **dict.fromkeys(unsure, "unknown"),
    }
    images, events = field.images(), read(field.out / "events.csv")
    assert images.loc[both[2], ["count", "other_labels"]].tolist() == [2, "hare"]
    assert events["checked"][events["label"].eq("hare")].sum() == 2
    assert images["note"][noted[0]] == "'=1+1, lens fogged" and images["needs_review"][unsure].all()
    field.edit({ticked[1]: {"checked": False}})
    field.predict()
    assert not field.images()["checked"][ticked].any()


def test_saving_the_table_without_editing_it_decides_nothing(field):
    field.edit({field.bursts()[0][0]: {"label": "007"}})
    field.predict()
    stored = (field.out / "decisions.sqlite").read_bytes()
    table = field.images().replace({"label": {"007": 7}}).sample(frac=1, random_state=0)
    table["checked"] = table["checked"].map({True: "WAHR", False: "FALSCH"})
    times = pd.to_datetime(table["datetime"]).dt.strftime("%d.%m.%Y %H:%M")
    table.assign(datetime=times).to_csv(field.table, sep=";", decimal=",")
    field.predict()
    assert (field.out / "decisions.sqlite").read_bytes() == stored


def test_an_old_copy_of_the_table_never_undoes_a_newer_decision(field):
    first, second = field.bursts()[:2]
    copies = [field.table.read_bytes()]
    for label in ("hare", "lynx"):
        field.edit({first[0]: {"label": label}})
        copies.append(field.table.read_bytes())
        field.predict()
    for copy in copies[:2]:
        field.table.write_bytes(copy)
        field.predict()
        assert checked(field) == dict.fromkeys(first, "lynx")
    field.table.write_bytes(copies[1])
    field.edit({second[0]: {"label": "stoat"}})
    assert "is older than the decisions" in field.predict()
    assert checked(field) == dict.fromkeys(first, "lynx") | dict.fromkeys(second, "stoat")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [({"count": "two"}, "count should be a whole"), ({"checked": "maybe"}, "TRUE or FALSE")],
)
def test_a_faulty_edit_is_named_and_left_in_place(field, cells, cause):
    field.edit({field.bursts()[0][0]: cells})
    edited = field.table.read_bytes()
    assert cause in field.predict(fails=True) and field.table.read_bytes() == edited


def test_decisions_follow_their_photos_and_outlast_the_model(field, voting_run, synthetic):
    burst = field.bursts()[0]
    field.edit({burst[0]: {"label": "hare"}})
    # The card is renamed, another takes its place under the same file names, and all of it moves.
    (field.cards / "north").rename(field.cards / "old")
    for name in (path.name for path in (field.cards / "old").iterdir()):
        source = synthetic / "S3/C04/C04_R1" / name.replace("C01", "C04")
        (field.cards / "north").mkdir(exist_ok=True)
        shutil.copy(source, field.cards / "north" / name)
    field.cards = field.cards.rename(field.cards.with_name("elsewhere"))
    expected = {name.replace("north", "old"): "hare" for name in burst}
    said = field.predict()
    assert "72 photos were done before, 24 are new" in said and "not taken" not in said
    assert checked(field) == expected
    field.run = voting_run
    assert "another model" in field.predict() and checked(field) == expected
    away = (field.cards / "old").rename(field.cards.with_name("away"))
    assert "kept for their return" in field.predict() and not checked(field)
    away.rename(field.cards / "old")
    field.predict()
    assert checked(field) == expected


def test_lost_decisions_are_recovered_from_the_table(field):
    burst = field.bursts()[0]
    field.edit({burst[0]: {"label": "hare"}})
    field.predict()
    (field.out / "decisions.sqlite").unlink()
    field.predict()
    assert checked(field) == dict.fromkeys(burst, "hare")


@pytest.mark.parametrize("run", ["head_run", "voting_run"])
def test_a_new_species_is_learned(field, synthetic, request, run):
    field.cards, field.out, field.run = synthetic, field.out / "all", request.getfixturevalue(run)
    field.table = field.out / "images.csv"
    field.predict()
    zebras, empties = field.bursts("zebra"), field.bursts("empty")
    taught = {each[0]: {"label": "quagga"} for each in zebras[::2]}
    field.edit(taught | {each[0]: {"checked": True} for each in empties[:10]})
    images = trapline.predict(field.run, field.cards, field.out).set_index("file_name")
    rest = images.loc[[each[0] for each in zebras[1::2]]]
    assert rest["label"].eq("quagga").mean() > 0.7 and not rest["checked"].any()
    assert rest["needs_review"][rest["label"].eq("quagga")].all()
    assert images["label"][[each[0] for each in empties]].eq("empty").mean() > 0.95


def test_only_checked_photos_are_trained_on(cli, field, synthetic, tmp_path):
    refused = cli("train", field.out, "--out", tmp_path / "no", *TINY, fails=True)
    assert "no checked photos" in refused.stderr
    names = [each[0] for each in field.bursts()[:5]]
    labels = ["'=quagga", "'=quagga", "Zebra", "Zebra", "unsure"]
    field.edit({name: {"label": label} for name, label in zip(names, labels, strict=True)})
    for data in (field.out, field.table):
        counts = json.loads(cli("check", data, "--json").stdout)
        assert counts["labels"] == {"=quagga": 6, "zebra": 6}
    field.predict()
    copy = shutil.copy(field.table, field.cards / "copy.csv")
    assert json.loads(cli("check", copy, "--json").stdout)["labels"] == counts["labels"]
    said = cli("train", field.out, synthetic, "--out", tmp_path / "run", *TINY).stderr
    assert "Found 444 labelled photos" in said and "=quagga (6)" in said


def test_a_detectors_boxes_are_trained_on_too(cli, field, synthetic):
    field.cards, field.out = synthetic, field.out / "all"
    field.table = field.out / "images.csv"
    field.predict()
    field.edit({each[0]: {"checked": True} for each in field.bursts("zebra")})
    counts = json.loads(cli("check", field.out, "--json").stdout)
    assert counts["photos"] >= counts["with_box"] > 0.6 * counts["photos"]


def test_importing_a_persons_and_a_models_labels(cli, field, tmp_path):
    mine, theirs, suggested, classified = field.bursts()[:4]
    field.edit({mine[0]: {"label": "hare"}})
    rows = "".join(
        f"{name},{folder},fox,2\n" for folder, name in (b[0].split("/") for b in (mine, theirs))
    )
    (table := tmp_path / "Timelapse.csv").write_text(f"File,RelativePath,Species,Count\n{rows}")
    assert "3 were checked already" in cli("import-labels", field.out, table, "--by=team").stdout
    guess = {"filepath": f"/old/cards/{suggested[0]}", "prediction_score": 0.95}
    documents = [{"predictions": [guess | {"prediction": "1;mammalia;;;lynx;lynx;eurasian lynx"}]}]
    box = {"category": "1", "conf": 0.9, "bbox": [0, 0, 1, 1], "classifications": [["7", 0.97]]}
    record = {"file": classified[1].replace("/", "\\"), "detections": [box]}
    documents.append({"images": [record], "classification_categories": {"7": "wolf"}})
    for document in documents:
        (tmp_path / "labels.json").write_text(json.dumps(document))
        cli("import-labels", field.out, tmp_path / "labels.json")
    field.predict()
    images = field.images()
    assert checked(field) == dict.fromkeys(mine, "hare") | dict.fromkeys(theirs, "fox")
    assert images.loc[theirs[2], ["count", "checked_by"]].tolist() == [2, "team"]
    assert images["label"][[suggested[2], classified[0]]].tolist() == ["eurasian lynx", "wolf"]
    assert images["needs_review"][suggested].all()


def test_copies_of_one_photo_share_a_decision(field):
    for camera in ("a", "b"):
        photo(field.cards / camera / "1.jpg", taken="2020:01:01 12:00:00")
    field.predict()
    field.edit({"a/1.jpg": {"label": "hare"}})
    field.predict()
    assert checked(field) == {"a/1.jpg": "hare", "b/1.jpg": "hare"}


def test_a_table_cut_down_to_its_labels_cannot_turn_guesses_into_decisions(field):
    burst = field.bursts()[0]
    table = field.images()[["label"]]
    table.loc[burst[0], "label"] = "hare"
    table.to_csv(field.table)
    field.predict()
    assert checked(field) == dict.fromkeys(burst, "hare")
    field.images()[["label"]].to_csv(field.table)
    field.predict()
    assert checked(field) == dict.fromkeys(burst, "hare")
