import json

import frictionless
import pytest
from tests.helpers import read

from trapline_schema.tables import DP_DEPLOYMENT_FIELDS, DP_MEDIA_FIELDS, DP_OBSERVATION_FIELDS
from trapline_train.datasets.reading import read_dataset

TIME = {"type": "datetime", "format": "%Y-%m-%dT%H:%M:%S%z"}
KINDS = "animal human vehicle blank unknown unclassified".split()  # noqa: SIM905
# The standard's schemas are on the web, so their rules for the fields that trapline fills are here.
RULES = {
    **dict.fromkeys(
        ["deploymentStart", "deploymentEnd", "timestamp", "eventStart", "eventEnd"],
        (TIME, {"required": True}),
    ),
    "classificationTimestamp": (TIME, {}),
    "deploymentID": ({}, {"required": True}),
    "latitude": ({"type": "number"}, {"required": True, "minimum": -90, "maximum": 90}),
    "longitude": ({"type": "number"}, {"required": True, "minimum": -180, "maximum": 180}),
    "filePath": ({}, {"required": True, "pattern": r"^(?=^[^./~])(^((?!\.{2}).)*$).*$"}),
    "filePublic": ({"type": "boolean"}, {"required": True}),
    "fileMediatype": ({}, {"required": True, "pattern": "^(image|video|audio)/.*$"}),
    "observationLevel": ({}, {"required": True, "enum": ["media", "event"]}),
    "observationType": ({}, {"required": True, "enum": KINDS}),
    "count": ({"type": "integer"}, {"minimum": 1}),
    "classificationMethod": ({}, {"enum": ["human", "machine"]}),
    "classificationProbability": ({"type": "number"}, {"minimum": 0, "maximum": 1}),
}


def schema(names, *references):
    rules = {name: RULES.get(name, ({}, {})) for name in names}
    fields = [
        {"name": n, "type": "string", **own, "constraints": c} for n, (own, c) in rules.items()
    ]
    keys = [
        {"fields": key, "reference": {"resource": table, "fields": key}}
        for table, key in references
    ]
    return {"fields": fields, "primaryKey": names[0], "foreignKeys": keys}


def validate(package):
    descriptor = json.loads((package / "datapackage.json").read_text())
    deployment, media = ("deployments", "deploymentID"), ("media", "mediaID")
    schemas = (
        schema(DP_DEPLOYMENT_FIELDS),
        schema(DP_MEDIA_FIELDS, deployment),
        schema(DP_OBSERVATION_FIELDS, deployment, media),
    )
    for resource, own in zip(descriptor["resources"], schemas, strict=True):
        resource["schema"] = own
    descriptor["profile"] = "data-package"
    report = frictionless.Package.from_descriptor(descriptor, basepath=str(package)).validate()
    assert report.valid, report.flatten(["rowNumber", "message"])[:5]


def test_a_whole_camtrap_dp_package_from_plain_cards(field):
    pair, person, unsure = field.bursts()[:3]
    labels = {pair[0]: "fox (2) + a/b", person[0]: "person", unsure[0]: "unsure"}
    field.edit({name: {"label": label} for name, label in labels.items()})
    said = field.predict("--camtrap-dp", fails=True)
    assert "project.toml: title; contact" in said and field.images()["checked"].sum() == 9
    text = (field.out / "project.toml").read_text().replace("[]", "[51.5, -4.7]")
    answers = {
        "title": "Wood",
        "contact": "The team",
        "utc_offset": "-03:30",
        '"fox"': "Vulpes vulpes",
    }
    for key, answer in (answers | {"sampling_design": "targeted"}).items():
        text = text.replace(f'{key} = ""', f'{key} = "{answer}"')
    (field.out / "project.toml").write_text(text.replace("public = false", "public = true"))
    field.predict("--camtrap-dp")
    validate(package := field.out / "camtrap-dp")
    observations, images = read(package / "observations.csv"), field.images()
    events = observations[observations["observationLevel"].eq("event")].set_index("scientificName")
    assert len(events) == len(read(field.out / "events.csv"))
    assert events.loc["Vulpes vulpes", ["count", "classificationMethod"]].tolist() == [2, "human"]
    media = read(package / "media.csv").set_index("filePath")
    assert (
        media["timestamp"][f"media/{pair[0]}"]
        == images["datetime"][pair[0]].replace(" ", "T") + "-03:30"
    )
    # The model has no label for people and there is no detector, so only checked files are public.
    assert set(media.index[media["filePublic"]]) == {f"media/{name}" for name in pair + unsure}
    back = read_dataset(package)
    found = {
        path.removeprefix(f"{field.cards}/"): {back.labels[at] for at in row.nonzero()[0]}
        for path, row in zip(back.frames["path"], back.targets, strict=True)
    }
    ours = images.dropna(subset="label")[["label", "other_labels"]]
    assert found == {name: set(row.dropna()) for name, row in ours.iterrows()}


def test_cameras_of_a_package_that_share_a_location_count_an_animal_once(cli, head_run, seen):
    survey = seen(("1.jpg", "05-14 06:00", "elk"), ("2.jpg", "05-14 06:00", "elk"))
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("deployments", "media")]
    (survey.cards / "datapackage.json").write_text(json.dumps({"resources": resources}))
    (survey.cards / "deployments.csv").write_text("deploymentID,locationID\nd1,L1\nd2,L1\n")
    rows = "".join(f"m{n},d{n},2024-05-14T06:00:00Z,{n}.jpg\n" for n in (1, 2))
    (survey.cards / "media.csv").write_text(f"mediaID,deploymentID,timestamp,filePath\n{rows}")
    survey.predict()
    assert survey.rows("events.csv", "station", "label", "photos") == [["L1", "elk", 2]]


@pytest.mark.parametrize("options", [(), ("--link",)])
def test_sorting(cli, seen, tmp_path, options):
    survey = seen(
        ("north/card1/1.jpg", "05-01 06:00", "fox + <b>&", 2),
        ("north/card2/1.jpg", "05-09 06:00", "fox"),
        ("south/1.jpg", "05-01 06:00", "Human"),
    )
    originals = {path: path.read_bytes() for path in survey.cards.rglob("*.jpg")}
    out = tmp_path / "sorted"
    (out / "fox/north").mkdir(parents=True)
    (out / "fox/north/card2_1.jpg").write_text("mine")
    said = cli("sort", survey.out, "--out", out, *options).stdout
    assert "1 that may show people were left out" in said
    names = {"fox/north/card1_1.jpg", "fox/north/card2_1 (2).jpg", "_b_&/north/card1_1.jpg"}
    assert {path.relative_to(out).as_posix()[:-4] for path in out.rglob("*.xmp")} == names
    assert (out / "fox/north/card2_1.jpg").read_text() == "mine"
    assert (out / "fox/north/card1_1.jpg").read_bytes() == originals[
        survey.cards / "north/card1/1.jpg"
    ]
    assert read_dataset(out / "_b_&").labels == ("<b>&", "fox")
    assert "1 files" in cli("sort", survey.out, "--out", out, "--with-people", *options).stdout
    assert (
        "among the cards" in cli("sort", survey.out, "--out", survey.cards / "x", fails=True).stderr
    )
    assert originals == {
        path: path.read_bytes() for path in survey.cards.rglob("*") if path.is_file()
    }


def test_the_report_pictures_people_only_if_asked(seen):
    survey = seen(("a/1.jpg", "05-01 06:00", "dog + person"))
    assert "image/jpeg" not in (survey.out / "report.html").read_text()
    survey.predict("--with-people")
    assert "image/jpeg" in (survey.out / "report.html").read_text()
