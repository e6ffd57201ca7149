"""Other tools' exports and folder trees, as people really keep them."""

import json

import numpy as np
import pytest
from PIL import Image
from tests.datasets.test_layouts import labels_of
from tests.helpers import TINY, photo

from trapline_harness.summaries import describe_findings
from trapline_schema.errors import TraplineError
from trapline_train.datasets.reading import read_dataset
from trapline_train.datasets.source import Source
from trapline_train.storage.stored_models import read_manifest


@pytest.fixture
def tree(tmp_path):
    """Make photos, each an hour after the last, and the named text files."""

    def make(*names, **texts):
        for at, name in enumerate(names):
            photo(tmp_path / "data" / name, taken=f"2020:01:{at + 1:02} 10:00:00", seed=at)
        for name, text in texts.items():
            (tmp_path / "data").mkdir(exist_ok=True)
            (tmp_path / "data" / f"{name}.csv").write_text(text)
        return tmp_path / "data"

    return make


@pytest.fixture
def check(cli):
    def run(*arguments):
        counts = json.loads(cli("check", *arguments, "--json").stdout)
        return counts["labels"], counts["cameras"]

    return run


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "FALSE"), ("WAHR", "FALSCH"), ("x", "")])
def test_a_copied_surveys_table_keeps_the_guesses_that_were_ticked(tree, yes, no):
    rows = f"file_name,label,model_label,checked\na.jpg,fox,fox,{yes}\nb.jpg,fox,fox,{no}\n"
    data = tree("a.jpg", "b.jpg", "c.jpg", images=f"{rows}c.jpg,hare,fox,{no}\n")
    assert labels_of(read_dataset(data)) == {"a.jpg": {"fox"}, "c.jpg": {"hare"}}


WI = "deployment_id,image_id,filename,location,is_blank,family,genus,species,common_name\n"


@pytest.mark.parametrize(
    "files",
    [("D1/1.JPG", "D1/2.JPG", "D2/1.JPG", "D2/2.JPG"), ("a.jpg", "b.jpg", "c.jpg", "x/d.jpg")],
)
def test_wildlife_insights(tree, check, files):
    rows = WI + (
        "D1,a,1.JPG,gs://b/D1/a.jpg,0,Mustelidae,Martes,americana,American Marten\n"
        "D1,b,2.JPG,gs://b/D1/b.jpg,0,Cervidae,Mazama,americana,\n"
        "D2,c,1.JPG,gs://b/D2/c.jpg,0,Cracidae,,,\n"
        "D2,d,2.JPG,gs://b/D2/d.jpg,1,,,,Blank\n"
        "D2,e,3.JPG,gs://b/D2/e.jpg,0,No CV Result,No CV Result,No CV Result,No CV Result\n"
    )
    data = tree(*files, images_2001=rows, deployments="deployment_id\nD1\nD2\n")
    labels = ["American Marten", "Mazama americana", "Cracidae", "empty"]
    assert labels_of(read_dataset(data)) == {f: {n} for f, n in zip(files, labels, strict=True)}
    assert check(data)[1] == {"D1": 2, "D2": 2}


def test_wildlife_insights_with_labels_by_sequence(tree):
    images = "deployment_id,image_id,filename,location,sequence_id\nD,a,1.JPG,,s\nD,b,2.JPG,,s\n"
    sequences = "deployment_id,sequence_id,common_name\nD,s,Paca\nD,s,Margay\n"
    dataset = read_dataset(tree("1.JPG", "2.JPG", images=images, sequences=sequences))
    assert list(labels_of(dataset).values()) == [{"Paca", "Margay"}] * 2


def test_timelapse_with_its_own_species_column(cli, tree, check):
    rows = (
        "File,RelativePath,Date,Time,Tierart,Empty\n"
        "1.JPG,North\\Dep1,14-May-2024,07:06:40,fox,false\n"
        "1.JPG,South\\Dep1,14-May-2024,07:06:40,badger,false\n"
        "2.JPG,South\\Dep1,14-May-2024,09:00:00,,true\n"
    )
    data = tree("North/Dep1/1.JPG", "South/Dep1/1.JPG", "South/Dep1/2.JPG", export=rows)
    assert check(data, "--column", "label=Tierart") == (
        {"badger": 1, "empty": 1, "fox": 1},
        {"North": 1, "South": 2},
    )
    frames = read_dataset(Source(data, columns={"label": "Tierart"})).frames
    assert str(frames["time"][0]) == "2024-05-14 07:06:40"
    refusal = cli("check", data, fails=True).stderr
    assert "--column label=HEADING" in refusal and "title" not in refusal


@pytest.mark.parametrize(
    "header", ["filepath,species,site,timestamp", "Image,Common Name,Station,DateTimeOriginal"]
)
def test_usual_column_names(tree, header):
    frames = read_dataset(tree(list=f"{header}\na.jpg,fox,N,2020-01-02 03:04:05\n")).frames
    assert (frames["location"][0], frames["time"][0].hour) == ("N", 3)


def test_a_column_of_another_name_is_named_with_an_option(cli, tree, check):
    data = tree("a.jpg", list="Bild,Art,Ort\na.jpg,fox,N\n")
    refusal = cli("check", data, fails=True).stderr
    assert "--column file_name=HEADING" in refusal and "title" not in refusal
    options = ("--column=file_name=Bild", "--column=label=Art", "--column=camera=Ort")
    assert check(data, *options) == ({"fox": 1}, {"N": 1})
    assert (
        "no column 'Platz'"
        in cli("check", data, *options, "--column=site=Platz", fails=True).stderr
    )


def test_namesakes_at_two_cameras_are_two_photos(tree, check):
    rows = "file,label,station,camera\n1.JPG,fox,N,A\n1.JPG,hare,S,A\n"
    with pytest.raises(TraplineError, match="does not say which file is whose"):
        read_dataset(tree(list=rows))
    assert check(tree("N/A/1.JPG", "S/A/1.JPG")) == ({"fox": 1, "hare": 1}, {"N/A": 1, "S/A": 1})


@pytest.mark.parametrize(
    ("pattern", "cameras"),
    [
        ("{camera}/{species}", ["A1", "B1"]),
        ("{species}/{camera}", ["A1", "B1"]),
        ("{camera}/left/{species}", ["A1/left", "B1/left"]),
        ("train/{species}/{camera}/DCIM/100RECNX", ["A1", "B1"]),
    ],
)
@pytest.mark.parametrize("species", [("civet", "leopardcat"), ("Dachs", "Fuchs")])
def test_the_species_level_is_found(tree, check, pattern, cameras, species):
    folders = [pattern.format(camera=c, species=s) for c in ("A1", "B1") for s in species]
    data = tree(*(f"{folder}/a.jpg" for folder in folders))
    options = ["--species-level=2"] if "DCIM" in pattern and species[0] == "Dachs" else []
    assert check(data, *options) == (dict.fromkeys(species, 2), dict.fromkeys(cameras, 2))


def test_ambiguous_levels_stop_and_name_the_option(cli, tree, check):
    data = tree("Eiche/Dachs/a.jpg", "Eiche/Fuchs/b.jpg", "Buche/Dachs/c.jpg")
    assert "--species-level N" in cli("check", data, fails=True).stderr
    for level in (2, -1):
        found = check(data, f"--species-level={level}")
        assert found == ({"Dachs": 2, "Fuchs": 1}, {"Buche": 1, "Eiche": 2})


@pytest.mark.parametrize(
    "names",
    [
        ("north/a.jpg", "south/b.jpg"),
        ("cam01/a.jpg", "cam02/b.jpg"),
        ("Fox Creek/a.jpg", "Bear Lake/b.jpg"),
        ("Eiche/DCIM/100RECNX/a.jpg", "Buche/DCIM/100RECNX/b.jpg"),
        ("Eiche/IMG_0001.JPG", "Eiche/IMG_0002.JPG", "Buche/IMG_0001.JPG"),
    ],
)
def test_unlabelled_cards_are_not_learned_as_species(cli, tree, tmp_path, names):
    result = cli("train", tree(*names), "--out", tmp_path / "run", *TINY, fails=True)
    assert "unlabelled cards" in result.stderr and "--species-level 1" in result.stderr


def test_folders_that_each_show_one_scene_are_cameras(tmp_path):
    for seed, folder in enumerate(("Eiche", "Buche")):
        for name in "abc":
            photo(tmp_path / f"{folder}/{name}.jpg", seed=seed)
    with pytest.raises(TraplineError, match="unlabelled cards"):
        read_dataset(tmp_path)


def test_a_test_folder_is_a_season_and_is_held_out(cli, tree, check, tmp_path):
    folders = [f"{part}/{name}" for part in ("train", "train", "test") for name in ("fox", "hare")]
    data = tree(*(f"{folder}/{at}.jpg" for at, folder in enumerate(folders)))
    assert check(data) == ({"fox": 3, "hare": 3}, {})
    said = cli("train", data, "--out", tmp_path / "a", *TINY).stderr
    assert said.startswith("Found 6 labelled photos") and "fox (3), hare (3)" in said
    cli("train", data, "--out", tmp_path / "b", *TINY, "--holdout-season=none")
    assert [read_manifest(tmp_path / run).trained_on[0].frames for run in "ab"] == [4, 6]


def xmp(field, *keywords):
    items = "".join(f"<rdf:li>{keyword}</rdf:li>" for keyword in keywords)
    spaces = 'xmlns:x="adobe:ns:meta/" xmlns:rdf="rdf" xmlns:a="any"'
    return f"<x:xmpmeta {spaces}><a:{field}><rdf:Bag>{items}</rdf:Bag></a:{field}></x:xmpmeta>"


@pytest.mark.parametrize("in_sidecar", [False, True])
@pytest.mark.parametrize(
    ("field", "other", "prefix", "options"),
    [
        ("hierarchicalSubject", "Sex|male", "Species|", ()),
        ("TagsList", "Sex/male", "Species/", ()),
        ("hierarchicalSubject", "Sex|male", "Art|", ("--column=label=Art",)),
        ("subject", "male", "", ()),
    ],
)
def test_keywords(tree, check, in_sidecar, field, other, prefix, options):
    names = {"A/1.JPG": "civet", "A/2.JPG": "Leopard Cat", "B/1.JPG": "civet"}
    data = tree(*names)
    for name, species in names.items():
        packet = xmp(field, other, prefix + species)
        if in_sidecar:
            (data / f"{name}.xmp").write_text(packet)
        else:
            Image.open(data / name).copy().save(data / name, xmp=packet.encode())
    assert check(data, *options) == ({"Leopard Cat": 1, "civet": 2}, {"A": 2, "B": 1})


def test_coco_seasons_boxes_and_categories_written_as_floats(cli, tree):
    size = {"width": 200, "height": 100}
    document = {
        "images": [
            {"id": "a", "file_name": "a.jpg", "seq_id": "SER_S10#B03#1#1", **size},
            {"id": "b", "file_name": "b.jpg", "seq_id": "x", "datetime": "2015-01-01 10:00"},
        ],
        "categories": [{"id": "2.0", "name": "mountain_lion"}, {"id": 3, "name": "Mountain Lion"}],
        "annotations": [
            {"image_id": "a", "category_id": 2, "bbox": [50, 50, 100, 25]},
            {"image_id": "b", "category_id": "3.0", "season": "S9", "bbox": None},
        ],
    }
    data = tree("a.jpg", "b.jpg")
    (data / "any.json").write_text(json.dumps(document))
    assert json.loads(cli("check", data, "--json").stdout) == {
        "photos": 2,
        "sequences": 2,
        "with_time": 1,
        "with_box": 1,
        "labels": {"mountain_lion": 2},
        "cameras": {},
        "seasons": {"S10": 1, "S9": 1},
    }
    dataset = read_dataset(data)
    assert dataset.drawn_boxes.to_numpy().tolist() == [["a", "mountain_lion", 0.25, 0.5, 0.5, 0.25]]
    assert dataset.frames["boxes"].isna().all()  # They would give the answers away.


def package(tree, observations, profile="1.0"):
    """Three photos ten seconds apart. An observation is: photo, event, seconds, label and more."""
    media = "".join(f"m{at},d,2020-01-01T10:00:{at}0Z,media/{at}.jpg\n" for at in range(3))
    rows = "observationID,deploymentID,mediaID,eventID,eventStart,eventEnd,observationLevel,"
    rows += "observationType,scientificName,classificationMethod,classificationProbability\n"
    for at, (photo_id, event, (start, end), label, *rest) in enumerate(observations):
        window = ",".join(f"2020-01-01T10:00:{second:02}Z" for second in (start, end))
        kind = f"{'media' if photo_id else 'event'},{'animal' if label else 'unclassified'}"
        rows += (
            f"{at},d,{photo_id},{event},{window},{kind},{label},{rest[0] if rest else 'human,'}\n"
        )
    tables = {"media": "mediaID,deploymentID,timestamp,filePath\n" + media, "observations": rows}
    data = tree(**tables, deployments="deploymentID\nd\n")
    resources = [{"name": name, "path": f"{name}.csv"} for name in (*tables, "deployments")]
    descriptor = {"profile": f"https://example.org/camtrap-dp/{profile}/profile.json"}
    (data / "datapackage.json").write_text(json.dumps(descriptor | {"resources": resources}))
    return data


FOX = ("", "e1", (0, 20), "fox")


@pytest.mark.parametrize(
    ("observations", "middle"),
    [
        ([FOX, ("m1", "", (10, 10), "hare")], {"hare"}),
        ([FOX, ("m1", "", (10, 10), "hare", "machine,0.99")], {"fox"}),
        ([FOX, ("", "e2", (10, 10), "hare")], {"hare"}),
        ([FOX, ("", "e2", (10, 10), "hare", "machine,0.9")], {"fox"}),
        ([FOX, ("", "e1", (10, 10), "hare")], {"fox", "hare"}),
        ([FOX, ("", "e2", (5, 15), "hare"), ("m1", "e1", (10, 10), "")], {"fox"}),
        (
            [
                (*FOX, "machine,0.9"),
                ("m1", "", (10, 10), "hare", "machine,0.97"),
                ("m1", "", (10, 10), "fox", "machine,0.02"),
            ],
            {"hare"},
        ),
    ],
)
def test_which_observation_labels_a_photo(tree, observations, middle):
    labels = labels_of(read_dataset(package(tree, observations)))
    assert list(labels.values()) == [{"fox"}, middle, {"fox"}]


@pytest.mark.parametrize("folder", ["photos", "photos/media"])
def test_a_packages_photos_may_be_elsewhere(cli, tree, tmp_path, folder):
    for at in range(3):
        photo(tmp_path / f"photos/media/{at}.jpg", seed=at)
    output = cli("check", package(tree, [FOX]), "--images", tmp_path / folder).stdout
    assert "No missing" in output


def test_an_older_package_is_refused_by_its_version(tree):
    with pytest.raises(TraplineError, match=r"Camtrap DP 0\.1\.6, and trapline reads version 1"):
        read_dataset(package(tree, [FOX], profile="0.1.6"))


def test_label_columns_that_spell_one_label_are_merged(tree):
    labels = "seq_id,elk,blank,elk.,empty,Elk\na,0,0,1,0,0\nb,0,1,0,0,0\nc,0,0,0,1,0\n"
    metadata = "file_name,seq_id,site\n1,a,N\n2,b,N\n3,c,S\n"
    dataset = read_dataset(tree(train_labels=labels, train_metadata=metadata))
    assert labels_of(dataset) == {"1": {"elk"}, "2": {"empty"}, "3": {"empty"}}
    assert dataset.frames["location"].tolist() == ["N", "N", "S"]


def test_a_label_knows_whether_a_model_gave_it(tree):
    observations = [(*FOX, "machine,0.9"), ("m1", "", (10, 10), "hare")]
    dataset = read_dataset(package(tree, observations))
    assert dataset.by_model.tolist() == [True, False, True]
    assert "A model labelled 1 of them" in describe_findings(dataset.subset(np.arange(3) > 0))
