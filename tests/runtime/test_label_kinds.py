import pandas as pd
import pytest

from trapline.data.labels import label_key, label_kind, label_name, merge_spellings

NAMES_BY_KIND = {
    "empty": ["Blank", "None", "NOTHINGHERE", "False Positive", "misfires", "No detection", "vide"],
    "person": [
        *("Humans", "hiker", "STAFF", "park_ranger", "Human-Camera Trapper", "Homo sapiens"),
        *("dog with person", "mountainBiker", "Persons", "humain"),
        *("Human non-staff", "Person (no face)", "horse and rider"),
    ],
    "vehicle": ["Vehicles", "pickup truck", "ATV", "Vehicle - other", "Véhicule", "bus"],
    "unknown": ["Unknown", "Unsure", "?", "undefined", "No CV Result", "Unknown species"],
    "animal": [
        *("Hunter's hartebeest", "roadrunner", "road runner", "spiderhunter", "ghost bat"),
        *("non-human primate", "caracal", "mandrill", "unknown bird", "animal", "007", "s"),
        *("dog without human", "water strider"),
    ],
}


@pytest.mark.parametrize("kind", NAMES_BY_KIND)
def test_label_kind(kind):
    names = NAMES_BY_KIND[kind]
    assert {name: label_kind(name) for name in names} == dict.fromkeys(names, kind)


def test_labels_of_one_kind_keep_separate_columns():
    labels = ["unknown", "unidentifiable", "human", "ranger", "humans", "empty", "misfire", "none"]
    assert list(map(label_key, labels)) == list(map(label_name, labels)) == labels
    assert merge_spellings(pd.DataFrame(columns=labels)).columns.tolist() == labels
